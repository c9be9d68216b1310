"""The commands for protocols, and the keys and signals that steer a run."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from neurocli.api import protocols
from neurocli.api.protocols.world import Controls
from neurocli.cli import options as opt
from neurocli.cli.commands import protocol_advice
from neurocli.cli.keyboard import is_in_background, reading_keys, single_keys
from neurocli.cli.output import Output, print_path
from neurocli.errors import NeuroError, UsageError
from neurocli.protocols.library import MAX_BYTES
from neurocli.records.notices import tell
from neurocli.records.types import Record
from neurocli.stages.base import parse_pairs
from neurocli.views import protocols as views

_REDRAW_SECONDS = 0.1

app = opt.new_app(
    "Guided practices. Bare, it lists them; with a name, it runs that one.", default="run", bare="list"
)

Which = Annotated[str, typer.Argument(metavar="NAME|FILE|-", help="A listed protocol, a file, or stdin.")]
Params = Annotated[
    list[str] | None, typer.Option("--param", "-p", metavar="NAME=VALUE", help="Set one of its parameters.")
]
Length = Annotated[
    str | None, opt.duration_option("--for", help="Change its length to this, where that is safe.")
]


@contextlib.contextmanager
def signals_stop(controls: Controls) -> Iterator[None]:
    """The signal takes its usual course once the run has been recorded, or at once if it comes twice."""
    caught: list[int] = []

    def stop(number: int, _frame: object) -> None:
        if number in caught:
            raise KeyboardInterrupt
        caught.append(number)
        controls.stop("interrupted")

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    usual = {n: signal.signal(n, stop) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
    if caught:
        signal.raise_signal(caught[0])


@contextlib.contextmanager
def keys_steer(controls: Controls) -> Iterator[bool]:
    """Whether there is a keyboard. Stdin may have held the protocol, so stdout's terminal is read then."""
    fd = next((fd for fd in (0, 1) if os.isatty(fd)), None)
    if fd is None or is_in_background(fd):
        yield False
        return

    def press(key: bytes) -> None:
        if key in (b"\r", b"\n"):
            controls.next()
        elif key in (b"q", b"Q"):
            controls.stop("you pressed q")

    with single_keys(fd, keep_typed=True), reading_keys(fd, press):
        yield True


@app.command("list")
def list_(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[WORDS]", help="What you want, or how you feel.")
    ] = None,
    category: Annotated[str | None, typer.Option(metavar="NAME", help="Only this category.")] = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """List the protocols by category, or search them.

    Examples:
      neuro protocol list
      neuro protocol list cannot sleep
      neuro protocol list --category breathing
    """
    Output(json, text).emit_table(
        protocols.listed(words or (), category), lambda found: views.protocol_list(found, not words)
    )


@app.command()
def show(
    which: Which, param: Params = None, length: Length = None, json: opt.Json = False, text: opt.Text = False
) -> None:
    """Show a protocol's purpose, cautions, parameters and steps.

    Examples:
      neuro protocol show alpha-training
    """
    record = protocols.show(protocols.resolve(_given(which), parse_pairs(param, "-p"), opt.seconds(length)))
    Output(json, text).emit_table([record], lambda found: views.protocol_page(found[0]))


@app.command()
def check(
    which: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]...", help="Without any: yours, and the catalogue.")
    ] = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Check protocol files, and name the step and the cause of each fault.

    It also tries each parameter at its limits, and looks for each stim target in the settings.

    Examples:
      neuro protocol check
    """
    output = Output(json, text)
    given = [_given(one) for one in which] if which else [None]
    checks = [record for one in given for record in protocols.check(one)]
    output.emit_table(checks, views.check_lines)
    if faults := [record for record in checks if not record["ok"]]:
        if output.drawn:
            raise NeuroError(
                "bad-protocol", f"{len(faults)} of {len(checks)} failed", "Correct what is marked."
            )
        more = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
        raise NeuroError("bad-protocol", faults[0]["reason"] + more, faults[0]["hint"])


@app.command()
def run(
    which: Which,
    param: Params = None,
    length: Length = None,
    feedback: Annotated[
        bool, typer.Option("--feedback", help="Play a tone while the target metric is at its best.")
    ] = False,
    yoke: Annotated[
        str | None,
        typer.Option("--yoke", metavar="RECORDING", help="Give the feedback in this recording, as a sham."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print the timeline.")] = False,
    control: Annotated[
        bool, typer.Option("--control", help="Run either this or a quiet rest, chosen at random.")
    ] = False,
    notify: Annotated[
        bool | None,
        typer.Option("--notify/--no-notify", help="A notification at each step; the default off a terminal."),
    ] = None,
    speak: Annotated[bool, typer.Option("--speak", help="Say each step aloud.")] = False,
    no_gestures: Annotated[
        bool, typer.Option("--no-gestures", help="Let no gesture move the run on or stop it.")
    ] = False,
    subject: opt.Subject = None,
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Run a protocol, measured if a session is running. Enter or a nod moves on; q or a held bite stops.

    It exits with 0 when completed or stopped, 130 on Ctrl-C, and 4 if a pulse is refused. Its last label is
    'protocol completed', 'protocol stopped' or 'protocol failed'. A gesture is ignored if it is not
    deliberate, is replayed, began before the step, or is the movement that the step asks for.

    --for sets the parameter minutes if there is one. Otherwise it scales the plain steps of 30 s or more to
    between a third and ten times their length, or else sets the parameter rounds. Breaths and rounds stay
    whole, so see --dry-run for the exact length.

    Examples:
      neuro protocol sit --for 20m --feedback --dry-run
      neuro protocol run alpha-training -p minutes=3 --dry-run
      printf '[[step]]\\ntext = "Breathe out."\\nduration = "2s"\\n' | neuro protocol run -
    """
    output = Output(json, text)
    protocol = protocols.resolve(_given(which), parse_pairs(param, "-p"), opt.seconds(length), feedback)
    if dry_run:
        output.emit_table(protocols.dry_run(protocol), views.timeline_page)
        return
    from neurocli.api.protocols.one_run import warming_up
    from neurocli.views.progress import progress_bar
    from neurocli.views.protocols import draw_run

    controls, is_live = protocols.controls(), output.drawn and os.isatty(1)
    if is_live and protocol.target:
        with progress_bar(f"Sit still: measuring {protocol.target} before the practice") as update:
            for waited, _ in enumerate(warming_up(protocol.target, session)):
                update(0, None, f"{waited} s")
    records = protocols.run(
        protocol,
        session=session,
        subject=subject,
        control=control,
        yoke=yoke,
        notify=not os.isatty(1) if notify is None else notify,
        speak=speak,
        gestures=not no_gestures,
        tick=_REDRAW_SECONDS if is_live else None,
        steered_by=controls,
        progress_bar=progress_bar,
    )
    keys = keys_steer(controls) if is_live else contextlib.nullcontext(False)
    with signals_stop(controls), keys as has_keys, contextlib.closing(records):
        if output.drawn:
            draw_run(output.terminal.console, records, has_keys)
        else:
            _write(output, records)


@app.command()
def copy(
    which: Which,
    name: Annotated[str, typer.Argument(metavar="MINE", help="The copy's name.")],
    json: opt.Json = False,
) -> None:
    """Copy a protocol into a file of your own, and print its path.

    The copy's evidence is kept under its own name, which cannot be one from the catalogue.

    Examples:
      neuro protocol copy sit evening-sit
    """
    print_path("protocol_copied", str(protocols.copy(_given(which), name)), json)


app.command()(protocol_advice.suggest)
app.command()(protocol_advice.avoid)
app.command()(protocol_advice.evidence)


def _write(output: Output, records: Iterable[Record]) -> None:
    """The person must hear of cautions and of a lost signal, whatever reads the pipe."""
    from neurocli.views.protocols import measuring_note

    for record in records:
        for caution in record.get("cautions", ()):
            tell(f"neuro: caution: {caution}")
        if record["type"] == "measuring":
            tell(f"neuro: {measuring_note(record)}")
        output.emit(record)


def _given(which: str) -> str | Path | bytes:
    """A listed name wins over a file that merely shares it."""
    if which == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise UsageError("usage", "'-' reads a protocol from stdin", "Pipe one in, or name a file.")
        return sys.stdin.buffer.read(MAX_BYTES + 1)
    if "/" in which or "." in which:
        return Path(which)
    is_file = os.path.isfile(which)  # noqa: PTH113 - pathlib raises for a name that is too long
    return Path(which) if is_file and which not in (found["name"] for found in protocols.listed()) else which

import math
import os
import time
from collections import deque
from typing import Annotated

import typer

from neurocli.api import sending
from neurocli.api import stim as api
from neurocli.api.pipeline import declaration
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.cli.stages import add_stage
from neurocli.errors import UsageError, printable
from neurocli.records.durations import format_duration, parse_duration
from neurocli.records.notices import tell, warn
from neurocli.records.types import Record
from neurocli.stim import Refusal
from neurocli.stim.ledger import blind_sessions, read_log
from neurocli.stim.targets import Target
from neurocli.stim.trains import Train, fresh_seed

app = opt.new_app(
    "Send pulses. Every one passes a gate, which logs it first. Before any hardware, read: neuro help safety"
)

NO_SIGNAL_CHECK = "this target waives the signal check, so the clench stop is lost too: only disarm stops it"
TargetName = Annotated[str, opt.typer_form(sending.TARGET, "target")]
OneTarget = Annotated[str | None, typer.Option("--target", metavar="NAME", help="Only this target.")]
Params = Annotated[list[str] | None, opt.typer_form(sending.PARAMS)]
DryRun = Annotated[bool, opt.typer_form(sending.DRY_RUN, "dry-run")]
Sham = Annotated[float, opt.typer_form(sending.SHAM, "sham")]
Seed = Annotated[int | None, opt.typer_form(sending.SEED, "seed", min=0, max=2**31)]


@app.command()
def targets(json: opt.Json = False, text: opt.Text = False) -> None:
    """List the targets, with their parameters and ceilings, and why any cannot be used.

    Examples:
      neuro stim targets
    """
    from neurocli.views.stim import target_table

    Output(json, text).emit_table(api.targets(), target_table)


@app.command()
def arm(
    target: TargetName = "log",
    duration: Annotated[
        str, opt.duration_option("--for", help="How long it stays armed; at most 1h.")
    ] = "300s",
    pulses: Annotated[
        int | None,
        typer.Option(metavar="N", max=10**9, help="Allow fewer pulses than the target's max_pulses."),
    ] = None,
    charge: Annotated[
        float | None, typer.Option(metavar="MC", help="Allow less charge than its max_charge, in mC.")
    ] = None,
    allow_replay: Annotated[
        bool, typer.Option("--allow-replay", help="Let a file or the simulator drive it.")
    ] = False,
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Let one target fire for a while, on this session. Hardware asks for a typed confirmation.

    A serial port is opened and locked, which keeps out other programs that also lock it. The stop command, or
    a zero byte, is sent first. A port that vanishes, or does not take a whole command at once, disarms the
    target.

    Examples:
      neuro stim arm
      neuro stim arm --target box --for 10m --pulses 200
    """
    output = Output(json, text)
    budget = {name: value for name, value in (("pulses", pulses), ("charge", charge)) if value is not None}
    status = api.arm(
        target,
        session,
        seconds=parse_duration(duration),
        budget=budget,
        allow_replay=allow_replay,
        confirm=ask_to_arm,
    )
    if any(arm["target"] == target and not arm["check_signal"] for arm in status["arms"]):
        warn(NO_SIGNAL_CHECK)
    output.emit(status)


@app.command()
def disarm(
    target: OneTarget = None, session: opt.Session = None, json: opt.Json = False, text: opt.Text = False
) -> None:
    """Stop and disarm the devices, and stop every running loop, train and waiting pulse, on every session.

    Examples:
      neuro stim disarm
    """
    status = api.disarm(target)
    if target and not (status["disarmed"] or status.get("stopped")) and status["armed"]:
        warn(f"{target} was not armed, but {', '.join(arm['target'] for arm in status['arms'])} still is")
    Output(json, text).emit(status)


@app.command()
def status(session: opt.Session = None, json: opt.Json = False, text: opt.Text = False) -> None:
    """Show what is armed on any session, what is left of its time and budget, and which loops run.

    Examples:
      neuro stim status
    """
    Output(json, text).emit(api.status())


@app.command()
def log(
    target: OneTarget = None,
    last: Annotated[str | None, opt.duration_option(help="Only this far back, like 10m or 7d.")] = None,
    count: Annotated[
        int | None, typer.Option("--count", "-n", metavar="N", min=1, help="Only the newest N.")
    ] = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Show every attempt, sent or not, and every arm and disarm.

    Examples:
      neuro stim log -n 20
      neuro stim log --last 1h | jq -c 'select(.ok == false) | .reason'
    """
    output = Output(json, text)
    since = time.time() - parse_duration(last) if last else 0.0
    if blind_sessions():
        tell("neuro: the pulses of a blind study are logged, but not shown until: neuro study unblind")
    records = (record for record in read_log(since) if target in (None, record.get("target")))
    if count or output.drawn:
        listed = deque(records, maxlen=count)
        if not listed:
            tell("Nothing has been logged. Try: neuro stim send --now")
        output.emit_all({**r, "t": r["logged"]} if output.drawn else r for r in listed)
    else:
        output.emit_all(records)


add_stage(app, declaration("stim send"))


@app.command()
def train(
    count: Annotated[
        int,
        typer.Option(
            "--count", "--pulses", "-n", metavar="N", max=10**9, help="How many; at most 1000, within 60 s."
        ),
    ],
    rate: Annotated[float | None, typer.Option(metavar="HZ", help="Pulses a second.")] = None,
    interval: Annotated[str | None, opt.duration_option(help="Or the time from one to the next.")] = None,
    target: TargetName = "log",
    param: Params = None,
    dry_run: DryRun = False,
    sham: Sham = 0.0,
    seed: Seed = None,
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Send evenly spaced pulses. A refusal, a disarm, a clench, Ctrl-C or Ctrl-Z stops it before the next.

    Pulses are at least 5 ms apart. If one is late, by max_age at most, the rest move back with it.

    Examples:
      neuro stim train --count 20 --rate 10
      neuro stim train --target box --count 5 --interval 500ms -p value=2
    """
    output = Output(json, text)
    if (rate is None) == (interval is None) or not (rate is None or 1e-3 < rate < math.inf):
        raise UsageError(
            "usage", "a train needs either --rate above 0 or --interval", "Like: --count 20 --rate 10"
        )
    seed = fresh_seed() if seed is None else seed
    plan = Train(count, 1 / rate if rate else opt.seconds(interval) or 0.0, sending.sham_share(sham), seed)
    with api.logging_bad_input(target):
        output.emit_all(api.train(target, sending.pulse_params(param), plan, session, dry_run))


def ask_to_arm(target: Target, terms: Record) -> bool:
    """On the terminal itself, so that no pipe can answer."""
    try:
        terminal = os.open("/dev/tty", os.O_RDWR)
    except OSError:
        raise Refusal(
            "no-terminal", f"arming {target.name} needs a typed confirmation, and there is no terminal"
        ) from None
    ceilings = ", ".join(f"{name} {value:g}" for name, value in target.ceilings.items() if name not in terms)
    charge = f" and {terms['charge']:g} mC" if math.isfinite(terms["charge"]) else ""
    lines = [
        f"Arm {target.name} ({target.backend} on {target.options['port']}), driven by {terms['source']}?",
        f"  for {format_duration(terms['seconds'])}, and at most {terms['pulses']:g} pulses{charge}",
        f"  ceilings: {ceilings}",
        *([] if target.check_signal else [f"  {NO_SIGNAL_CHECK}"]),
        f"Type its name, {target.name}, to arm it: ",
    ]
    try:
        os.write(terminal, "\n".join(map(printable, lines)).encode())
        return os.read(terminal, 1000).decode(errors="replace").strip() == target.name
    finally:
        os.close(terminal)

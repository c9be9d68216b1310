"""The entry point: runs one command, and turns whatever ends it into a message and an exit status."""

import contextlib
import os
import signal
import sys
from typing import NoReturn

import typer

from neurocli import __version__
from neurocli.cli.root import Root, load_command
from neurocli.cli.tree import PlainCommand
from neurocli.errors import Exit, NeuroError, UsageError, printable, unexpected
from neurocli.records.codec import encode
from neurocli.records.notices import tell
from neurocli.table import NAMES

_LEADING_FLAGS = ("--json", "--text")


class _Signals:
    """SIGTERM and SIGHUP unwind as Ctrl-C does, so that files are finished."""

    def __init__(self) -> None:
        self.caught: int = signal.SIGINT
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            # nohup ignores SIGHUP, and that is respected.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._interrupt)

    def _interrupt(self, number: int, _frame: object) -> NoReturn:
        self.caught = number
        raise KeyboardInterrupt


def _run(arguments: list[str]) -> int:
    if arguments == ["--version"]:
        print(f"neuro {__version__}")
        return Exit.DONE
    if set(arguments) <= set(_LEADING_FLAGS):
        _show_overview("--json" in arguments, "--text" in arguments)
        return Exit.DONE
    root = Root()
    while arguments[0] in _LEADING_FLAGS:
        arguments = [*arguments[1:], arguments[0]]
    try:
        with root.make_context("neuro", list(arguments)) as context:
            root.invoke(context)
    except typer.Exit as leaving:
        return leaving.exit_code
    except typer.TyperException as error:
        raise UsageError("usage", error.format_message(), _usage_hint(error)) from error
    return Exit.DONE


def _show_overview(as_json: bool, as_text: bool) -> None:
    from neurocli.api.overview import overview
    from neurocli.cli.output import Output
    from neurocli.views.manual import overview_screen

    Output(as_json, as_text).emit_table([overview()], overview_screen)


def _usage_hint(error: typer.TyperException) -> str:
    """Whoever left an argument out is shown a whole line to type."""
    context = getattr(error, "ctx", None)
    see = f"See: {getattr(context, 'command_path', 'neuro')} --help"
    if not context or type(error).__name__ != "MissingParameter":
        return see
    from neurocli.api.pipeline import example_for

    return example_for(context.command.help or "")


def report(error: NeuroError, as_record: bool) -> None:
    """Tells the person once, however many stages of a pipeline fail with the same error."""
    here = None
    with contextlib.suppress(OSError):
        here = f"{os.getpgrp()}:{os.fstat(2).st_ino}"
    if error.shown_on != here:
        tell(f"neuro: {printable(error.message)}")
        if error.hint:
            tell(f"  {error.hint}")
    if as_record:
        with contextlib.suppress(OSError):
            os.write(1, encode({**error.to_record(), "shown_on": here}))


def _writes_records(arguments: list[str]) -> bool:
    with contextlib.suppress(Exception):  # loading the command may be the very thing that failed
        if arguments[0] in NAMES and isinstance(command := load_command(arguments[0]), PlainCommand):
            return command.writes_records(arguments)
    return not os.isatty(1) and "--text" not in arguments


def main() -> NoReturn:
    # The arrays here are small: a pool of BLAS threads would only slow start-up and burn a core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    arguments = sys.argv[1:]
    signals = _Signals()
    try:
        status = _run(arguments)
    except KeyboardInterrupt:
        status = 128 + signals.caught
    except BrokenPipeError:
        status = Exit.DONE
    except Exception as error:
        if os.environ.get("NEURO_DEBUG", "0") != "0":
            import traceback

            traceback.print_exc()
        failure = error if isinstance(error, NeuroError) else unexpected(error)
        report(failure, as_record=_writes_records(arguments))
        status = failure.status
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, AttributeError, ValueError):
            stream.flush()
    os._exit(status)  # everything is written; taking the interpreter apart would add a fifth to `status`

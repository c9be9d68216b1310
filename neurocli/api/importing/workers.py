"""Several files at once, each in a process of its own, so that one that crashes takes no other with it."""

import contextlib
import io
import multiprocessing
import signal
import time
from collections.abc import Callable, Iterator
from multiprocessing import forkserver
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from neurocli.api.importing.one_file import NEW_OUTCOMES, Job, failure, import_file
from neurocli.errors import NeuroError
from neurocli.records.types import Record

_REPORT_SECONDS = 0.2
_LOADED_ONCE = [__name__, "neurocli.formats.binary.edf", "neurocli.formats.text.reader"]


def in_parallel(
    paths: list[Path], job: Job, jobs: int, advance: Callable[[Path, float], None]
) -> Iterator[Record]:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_LOADED_ONCE)
    _start_server()
    waiting = paths[::-1]
    running: dict[Any, tuple[Path, Any]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                ours, theirs = context.Pipe(duplex=False)
                worker = context.Process(target=_work, args=(waiting[-1], job, theirs), daemon=True)
                worker.start()
                theirs.close()
                running[ours] = waiting.pop(), worker
            for pipe in wait(list(running)):
                path, worker = running[pipe]
                if isinstance(news := _receive(pipe, path), float):
                    advance(path, news)
                    continue
                worker.join()
                del running[pipe]
                advance(path, 1.0)
                yield news
    finally:
        for _, worker in running.values():
            worker.kill()
            worker.join()


def _start_server() -> None:
    """It inherits that Ctrl-C is ignored; otherwise one that came while it loads would print a traceback."""
    with contextlib.suppress(ValueError):  # not the main thread
        before = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            forkserver.ensure_running()
        finally:
            signal.signal(signal.SIGINT, before)


def _receive(pipe: Any, path: Path) -> Record | float:
    try:
        news: Record | float = pipe.recv()
    except (EOFError, OSError):
        return failure(path, NeuroError("crashed", "its worker died", "Import that file alone to see why."))
    return news


def _work(path: Path, job: Job, pipe: Connection) -> None:
    """If the command is killed, the next report fails, and that ends the worker."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    reported = 0.0

    def report(share: float) -> None:
        nonlocal reported
        if time.monotonic() - reported > _REPORT_SECONDS:
            reported = time.monotonic()
            pipe.send(float(share))

    # What the stages warn of goes with the result: on stderr, nobody could tell which file it is about.
    with contextlib.suppress(BrokenPipeError), contextlib.redirect_stderr(io.StringIO()) as said:
        result = import_file(path, job, report)
        if result.get("outcome") in NEW_OUTCOMES:
            lines = [line.removeprefix("neuro: warning: ") for line in said.getvalue().splitlines()]
            result = {**result, "warnings": list(dict.fromkeys([*result["warnings"], *lines]))}
        pipe.send(result)

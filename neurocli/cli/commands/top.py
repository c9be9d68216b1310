"""Runs `top` on a terminal, and gives the terminal back however it ends."""

import codecs
import contextlib
import io
import os
import signal
import sys
import termios
import threading
from collections.abc import Iterable, Iterator
from typing import Annotated

import typer

from neurocli import config
from neurocli.api import files, sessions, streams
from neurocli.api.inputs import Source, stdin_is_piped
from neurocli.cli import options as opt
from neurocli.cli.keyboard import is_in_background, reading_keys, single_keys
from neurocli.errors import no_session
from neurocli.records.types import SAMPLE_TYPES, Record
from neurocli.sources.spec import parse_source, parse_speed
from neurocli.views.top.board import EVENTS, Board, Feed, ask_daemon, measured, sessions_own, until_waited
from neurocli.views.top.frame import Frames
from neurocli.views.top.screen import Controls, Screen

_FRAME_SECONDS = 0.15
_REQUEST_SECONDS = 5.0
app = opt.new_app()

_PAST_SECONDS = 20.0
_ONCE_DATA_SECONDS = 12.0  # the ambient line needs ten
_ONCE_WAIT_SECONDS = 3.0
_ONCE_STALL_SECONDS = 5.0


class _Warnings(io.StringIO):
    """Stands in for stderr, which would write across the picture."""

    def __init__(self, controls: Controls) -> None:
        super().__init__()
        self._controls = controls

    def write(self, text: str) -> int:
        if text.strip():
            self._controls.say(text.strip())
        return super().write(text)


def show(feed: Feed, frames: Frames, controls: Controls, screen: Screen) -> None:
    """Until q is pressed or the feed ends."""
    suspended, warnings = threading.Event(), _Warnings(controls)
    signal.signal(signal.SIGTSTP, lambda *_: suspended.set())
    try:
        with contextlib.redirect_stderr(warnings):
            feed.start()
            while not (controls.quit or feed.done.is_set()):
                with screen.taken(), _keys_go_to(controls):
                    while not (controls.quit or feed.done.is_set() or suspended.is_set()):
                        controls.pressed.clear()
                        size = screen.size()
                        screen.update(frames.draw(*size), size)
                        controls.pressed.wait(_FRAME_SECONDS)
                if suspended.is_set():
                    suspended.clear()
                    os.kill(os.getpid(), signal.SIGSTOP)
    finally:
        for request in controls.requests:  # a disarm just before q must not be lost
            request.join(_REQUEST_SECONDS)
        with contextlib.suppress(OSError, AttributeError):
            sys.stderr.write(warnings.getvalue())


@contextlib.contextmanager
def _keys_go_to(controls: Controls) -> Iterator[None]:
    """They are read apart from the drawing, so that a disarm does not wait for a slow terminal."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def press(keys: bytes) -> None:
        if keys:
            controls.press(decoder.decode(keys))
        else:
            controls.quit = True  # the terminal has gone

    with contextlib.suppress(termios.error), contextlib.ExitStack() as stack:
        try:
            terminal = os.open("/dev/tty", os.O_RDONLY)
            stack.callback(os.close, terminal)
        except OSError:
            terminal = 0 if os.isatty(0) else 1
        controls.has_keys = not is_in_background(terminal)
        if controls.has_keys:
            stack.enter_context(single_keys(terminal))
            stack.enter_context(reading_keys(terminal, press, most=1024))
        yield


@app.command()
@opt.reads_files
def top(
    reading: dict[str, str],
    file: opt.File = None,
    session: opt.Session = None,
    once: Annotated[bool, typer.Option("--once", help="Print one frame, as it does into a pipe.")] = False,
    duration: opt.For = None,
    speed: opt.Speed = None,
) -> None:
    """Watch traces, bands, scores, quality, events, and recording and arm state, on one screen.

    Keys, which also work in a pipe: q quits, m marks a label, d disarms, f or Space freezes, ↑ ↓ j k PgUp and
    PgDn scroll the channels, + and - change the scale, a makes it automatic, and s shows the next stream.

    On the time axis, ◆ is a label, ◇ a gesture, ▶ a trigger, ! a pulse and ✂ a gap. A missing value is –, and
    ? follows a value that an artefact spoiled, or that was measured with under half of the channels good.

    With --once, or into a pipe, it prints one frame, sized by COLUMNS and LINES: the session as it is now, a
    file or pipe after 12 s of data (or --for), or a live pipe after about 3 s.

    Examples:
      neuro top --for 2s
      neuro top sample.jsonl --once
      neuro replay sim --for 3s | neuro filter --band 8-13 | neuro top
    """
    once = once or not os.isatty(1) or os.environ.get("TERM") == "dumb"
    seconds, pace = opt.seconds(duration), parse_speed(speed or ("max" if once else 1))
    is_session = file is None and not reading and not stdin_is_piped()
    name = config.session_name(session)
    if is_session and sessions.status(name)["state"] == "none":
        raise no_session(name)

    @contextlib.contextmanager
    def opened() -> Iterator[Iterable[Record]]:
        limit = _ONCE_DATA_SECONDS if once and seconds is None else seconds
        if is_session:
            yield _session_records(name, 0.1 if once and seconds is None else seconds)
        elif file not in (None, "-"):
            yield measured(files.replay(parse_source(str(file), reading, pace, boards=False), limit))
        else:
            with Source(file, reading).open(needs_header=True) as piped:
                records = until_waited(piped, _ONCE_WAIT_SECONDS) if limit != seconds else piped
                yield measured(records if limit is None else files.take_seconds(records, limit))

    ending = f"the {'session' if is_session else 'file' if file not in (None, '-') else 'input'} is over"
    board = Board(file or (name if is_session else "stdin"))
    _watch(Feed(board, opened, None if once or seconds else ending), once, is_session)


def _session_records(name: str, seconds: float | None) -> Iterator[Record]:
    types = (*SAMPLE_TYPES, "metrics", "quality", "decision", *EVENTS)
    return sessions_own(streams.watch(*types, session=name, duration=seconds, last=_PAST_SECONDS))


def _watch(feed: Feed, once: bool, is_session: bool) -> None:
    board, screen = feed.board, Screen()
    controls = Controls(board)
    frames = Frames(board, controls)
    if once:
        feed.start()
        feed.wait(1.0 if is_session else _ONCE_STALL_SECONDS)
    else:
        show(feed, frames, controls, screen)
    if feed.failure:
        raise feed.failure
    if not controls.quit:  # the last frame stays behind
        ask_daemon(board)
        controls.has_keys = controls.frozen = False
        width, height = screen.size()
        screen.print(frames.draw(width, max(1, height - 1)))

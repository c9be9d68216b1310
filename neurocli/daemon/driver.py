"""The process that runs one source, so that no driver can hang or crash the daemon.

Stdin brings the source's spec and then controls. Stdout takes records, and notes for the daemon alone,
whose types begin with an underscore.
"""

import contextlib
import math
import os
import select
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from neurocli.daemon.wire import LineBuffer
from neurocli.errors import NeuroError, refuse_merged, unexpected
from neurocli.records.codec import decode, encode
from neurocli.records.files import write_all
from neurocli.records.types import Record
from neurocli.sources.live import LiveSource
from neurocli.sources.spec import SourceSpec

if TYPE_CHECKING:
    from neurocli.sources.sim import SimRecording

RELEASE_SECONDS = 8.0  # on macOS, a Muse takes over 4 s to let go
_REPORT_SECONDS = 0.25


class Link:
    """The pipes to the daemon."""

    def __init__(self) -> None:
        self._out = os.dup(1)
        os.dup2(2, 1)  # native drivers print; that belongs in the log
        self._in = os.dup(0)
        self._buffer = LineBuffer()
        self._lines: deque[bytes] = deque()
        self.on_control: Callable[[Record], None] = lambda _: None
        while not self._lines:
            self._read()
        self.spec = SourceSpec(**decode(self._lines.popleft())["spec"])
        threading.Thread(target=self._leave_with_the_daemon, daemon=True).start()

    def _read(self) -> None:
        if not (data := os.read(self._in, 1 << 16)):
            raise SystemExit(0)
        self._lines += self._buffer.whole_lines(data).splitlines()

    def _leave_with_the_daemon(self) -> None:
        """Controls do not wake this thread: there is one for every pulse."""
        hang_up = select.poll()
        hang_up.register(self._in, select.POLLHUP)
        while not hang_up.poll():
            time.sleep(_REPORT_SECONDS)
        time.sleep(RELEASE_SECONDS if self.spec.is_device else 0.5)
        os._exit(0)  # the main thread is stuck

    def send(self, record: Record) -> None:
        write_all(self._out, encode(record))

    def wait(self, seconds: float) -> bool:
        """Sleeps, unless a control comes: then carries it out and returns True."""
        if not self._lines and select.select([self._in], [], [], None if seconds == math.inf else seconds)[0]:
            self._read()
        if not self._lines:
            return False
        self.on_control(decode(self._lines.popleft()))
        return True


class Playback:
    def __init__(self, link: Link) -> None:
        from neurocli.formats.finding import identified
        from neurocli.sources.player import Player, open_playable

        spec = link.spec
        self._link = link
        self._recording = open_playable(spec)
        refuse_merged(self._recording.header)
        _check_filters(spec, self._recording.header)
        if spec.kind == "sim":
            next(self._recording.records())  # the first second is slow to make, and its clock would lag
            self._recording.start = time.time()
        self._noted: Record = {}
        if spec.kind == "file":
            with contextlib.suppress(OSError):  # without a stamp, a report does not draw the file
                stamp = identified(Path(spec.name))["stamp"]
                self._noted["played_file"] = {"path": spec.name, "reading": spec.options, "stamp": stamp}
        began = time.monotonic()
        self._player = Player(self._recording, spec.speed, spec.loop, wait=link.wait)
        self._player.paused = spec.paused
        if spec.kind == "sim":  # so that its data clock is Unix time, as a device's is
            self._player.pace_from(began, self._recording.start)
        self._reported = 0.0
        link.on_control = self._control

    def run(self) -> None:
        self._link.send({**self._player.header, **self._noted})
        self._report()
        while True:
            for record in self._player.play():
                self._link.send({**record, **self._noted} if record["type"] == "header" else record)
                if time.monotonic() - self._reported > _REPORT_SECONDS:
                    self._report()
            self._report(ended=True)
            while not self._player.seeking:
                self._link.wait(math.inf)

    def _control(self, control: Record) -> None:
        player, action = self._player, control["action"]
        if action == "pause":
            player.pause()
        elif action == "resume":
            player.resume()
        elif action == "speed":
            player.set_speed(control["speed"])
        elif action == "seek":
            player.seek(control["position"])
        elif action == "instruct":
            cast("SimRecording", self._recording).instruct(**control["instruction"])
        if "id" in control:  # what is meant for a device, such as a label, has no answer
            self._report(answers=control["id"])

    def _report(self, **more: Any) -> None:
        self._reported = time.monotonic()
        player = self._player
        state = {"position": round(player.position, 6), "duration": self._recording.duration}
        state |= {"speed": player.speed, "loop": player.loop, "paused": player.paused}
        note = {"type": "_player", "player": state, "start": self._recording.start, "seeking": player.seeking}
        self._link.send({**note, "warnings": self._recording.warnings, **more})


def _check_filters(spec: SourceSpec, header: Record) -> None:
    """Only the source can say which channels and frequencies there are. A session that fails here never begins."""
    if spec.measuring and "eeg" in header["streams"]:
        from neurocli.stages.filter import Filter

        Filter.from_record(spec.measuring).start(header)


def _live_source(spec: SourceSpec) -> LiveSource:
    if spec.kind == "emotiv":
        from neurocli.sources.cortex import CortexSource

        return CortexSource(spec)
    if spec.kind == "lsl":
        from neurocli.sources.lsl import LslSource

        return LslSource(spec)
    from neurocli.sources.muse import open_board

    return open_board(spec)


def _stream_device(link: Link) -> None:
    device = _live_source(link.spec)
    try:
        device.open()
        _check_filters(link.spec, device.header)
        link.on_control = device.control
        link.send(device.header)
        for record in device.records(link.wait):
            link.send(record)
    finally:
        device.close()


def main() -> None:
    link = Link()
    status = 0
    try:
        if link.spec.is_device:
            _stream_device(link)
        else:
            Playback(link).run()
    except (BrokenPipeError, SystemExit):
        pass
    except Exception as error:
        status = 1
        if not isinstance(error, NeuroError):
            traceback.print_exc()
        with contextlib.suppress(BrokenPipeError):
            link.send((error if isinstance(error, NeuroError) else unexpected(error)).to_record())
    sys.stderr.flush()
    os._exit(status)  # a native driver's threads may never join


if __name__ == "__main__":
    main()

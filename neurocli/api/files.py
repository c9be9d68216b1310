"""Reading, writing and replaying files. None of it needs the daemon."""

import math
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from neurocli.errors import NeuroError, file_error, given_twice
from neurocli.records import notices
from neurocli.records.codec import encode, sample_count, samples_before, slice_chunk
from neurocli.records.files import GrowingFile, write_all
from neurocli.records.reader import RecordReader
from neurocli.records.types import SAMPLE_TYPES, Record, is_from_running_session, is_number
from neurocli.sources.spec import SourceSpec, checked_file, parse_source, parse_speed
from neurocli.stages.base import FOR, LOOP, PACKED, REQUIRED, SOURCE_OPTIONS, SPEED, Input, Option, Stage

if TYPE_CHECKING:
    from neurocli.formats.recording import Recording

StrPath = str | os.PathLike[str]


def read(path: StrPath = "-", **options: Any) -> Iterator[Record]:
    """The records of a recording in any format, header first; or those on stdin, for `-`.

    `options` are for a file that cannot say: `rate`, `unit`, `channels`, `columns`, `member` and `board`.
    """
    if path != "-":
        yield from replay(
            SourceSpec("file", str(checked_file(Path(path))), reading_as_text(options), speed=None)
        )
        return
    for record in RecordReader(sys.stdin.buffer, "stdin", notices.warn, needs_header=False):
        if record["type"] == "error":
            raise NeuroError.from_record(record)
        yield record


def reading_as_text(options: dict[str, Any]) -> dict[str, str]:
    """The options of a file, from Python's values to those that are typed."""
    return {
        name: ",".join(v) if isinstance(v, list | tuple) else str(v)
        for name, v in options.items()
        if v is not None
    }


def write(
    records: Iterable[Record], path: StrPath = "-", *, packed: bool = False, force: bool = False
) -> int:
    """Writes JSON Lines, flushed at each record, to a new file or to stdout. Returns how many.

    With `force`, a file is replaced once the records have ended, or Ctrl-C has ended a running session's.
    """
    rest = iter(records)
    records = chain(list(islice(rest, 1)), rest)  # a source that cannot be opened costs no file
    if path == "-":
        sys.stdout.flush()
    file = None if path == "-" else GrowingFile(Path(path), force)
    count, is_live, is_finished = 0, False, False
    try:
        for record in records:
            try:
                write_all(file.fd if file else 1, encode(record, packed))
            except BrokenPipeError:
                break
            except OSError as error:
                raise file_error(path, error, "write") from error
            count += 1
            is_live = is_live or is_from_running_session(record)
        is_finished = True
    except KeyboardInterrupt:
        is_finished = is_live
        raise
    finally:
        if file:
            file.close(is_finished)
    return count


def replay(spec: SourceSpec, duration: float | None = None, chunk: int | None = None) -> Iterator[Record]:
    """Plays a file or the simulator, header first, for `duration` seconds of data or to its end."""
    from neurocli.sources.player import open_playable

    return play(open_playable(spec), spec.speed, spec.loop, duration, chunk)


def play(
    recording: "Recording",
    speed: float | None = None,
    loop: bool = False,
    duration: float | None = None,
    chunk: int | None = None,
) -> Iterator[Record]:
    """As `replay`, for a recording that is open. With no `speed`, it does not wait."""
    from neurocli.sources.player import Player

    player = Player(recording, speed, loop, chunk)
    lengths = [n for n in (duration, None if loop else recording.duration) if n and n < math.inf]
    until = {"until": round(recording.start + min(lengths), 6)} if lengths else {}
    records = _with_header({**player.header, **until}, player.play(), recording)
    return records if duration is None else take_seconds(records, duration, recording.start)


@dataclass
class Replay(Stage):
    """Play a file or the simulator into a pipe, at its own pace or any other. It needs no daemon.

    Saved to a file with --for, the simulator runs at full speed. It takes -o seed=N, and -o
    script=ONSET:ACT[:DURATION],… in place of its routine; script=none is rest with eyes open.

    The acts are closed, blink, double_blink, wink_left, wink_right, clench, held_clench, nod, shake,
    turn_left, turn_right, tilt_left and tilt_right; the thoughts left_hand, right_hand, shove and sums; and
    the faults flat and railed, on the first channel.

    In a session, -o after_pulse=shove (beta) or sums (frontal theta) gives each real pulse an effect of 6 s,
    for a study to find.

    Examples:
      neuro replay sim --for 60s > sample.jsonl
      neuro replay sample.jsonl --speed max | neuro metrics | jq '.alpha // empty'
    """

    file: str = Option(REQUIRED, "A recording, or sim.", "FILE", is_argument=True)
    speed: str | None = SPEED
    loop: bool = LOOP
    seconds: float | None = FOR
    chunk: int | None = Option(None, "At most this many samples a record.", "N", int, within=(1, 10**9))
    options: dict[str, str] | None = SOURCE_OPTIONS

    role = "source"
    takes: ClassVar = {"packed": PACKED}

    def run(self, source: Input) -> Iterator[Record]:
        is_sim, is_saved = (
            self.file.partition(":")[0] == "sim",
            self.emit and stat.S_ISREG(os.fstat(1).st_mode),
        )
        pace = parse_speed(self.speed or ("max" if is_sim and is_saved and self.seconds is not None else 1))
        spec = parse_source(
            self.file, with_reading(self.options, source.reading), pace, self.loop, boards=False
        )
        yield from replay(spec, self.seconds, self.chunk)


def with_reading(options: dict[str, str] | None, reading: dict[str, str]) -> dict[str, str]:
    """`--rate 256` and `-o rate=256` say the same."""
    for name in reading.keys() & (options or ()):
        raise given_twice(f"--{name}")
    return (options or {}) | reading


def _with_header(header: Record, records: Iterator[Record], recording: "Recording") -> Iterator[Record]:
    recording.on_warning(notices.warn)
    yield header
    yield from records


def take_seconds(records: Iterable[Record], duration: float, start: float | None = None) -> Iterator[Record]:
    """Exactly `duration` seconds of each stream, from `start` or else from the first timed record."""
    streams: Record = {}
    unfinished: set[str] = set()
    for record in records:
        kind, t = record["type"], record.get("t")
        if kind == "header":
            streams = record["streams"]
            unfinished = set(streams)
        if t is None or not is_number(t):
            yield record
            continue
        if start is None and (kind in streams or kind not in ("label", "state", "gap", "stim")):
            start = t
        end = t + 1 if start is None else start + duration
        if kind in SAMPLE_TYPES and kind in streams:
            count = sample_count(record["data"], len(streams[kind]["channels"]))
            keep = min(count, samples_before(end, t, streams[kind]["rate"]))
            if keep:
                yield record if keep == count else slice_chunk(record, streams[kind], 0, keep)
            if samples_before(end, t, streams[kind]["rate"]) <= count:
                unfinished.discard(kind)
        elif t < end:
            yield record
        if (streams and not unfinished) or (
            t >= end + (1 if kind in SAMPLE_TYPES else 0) and kind != "label"
        ):
            return


def inspect(
    path: StrPath,
    progress: Callable[[float, float | None], None] | None = None,
    labels: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """The `recording` record of a file. `progress` is told the seconds read, and the total if known."""
    from neurocli.formats.options import ReadOptions
    from neurocli.formats.readers import open_recording
    from neurocli.formats.summary import summarise

    recording = open_recording(checked_file(Path(path)), ReadOptions.parse(reading_as_text(options)))
    summary = summarise(recording, progress and (lambda done: progress(done, recording.duration)), labels)
    return {**summary, "path": str(path)}

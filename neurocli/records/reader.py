"""Checked records from a byte stream, with the line number of any that is broken."""

from collections.abc import Callable, Iterator
from typing import IO, Any

from neurocli.errors import NeuroError
from neurocli.records import checks
from neurocli.records.codec import MAX_LINE_BYTES, decode
from neurocli.records.types import DERIVED_TYPES, EVENT_TYPES, SAMPLE_TYPES

_STAMPED = frozenset((*SAMPLE_TYPES, *EVENT_TYPES, *DERIVED_TYPES))


class BadRecordError(NeuroError):
    """A record that parsed but turned out unusable. `RecordReader.broken` adds where it was."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            "bad-record", f"a record is broken: {reason}", "For the format, see: neuro help records"
        )
        self.reason = reason


class RecordReader:
    """Iterates over the records of `stream`. Only with `needs_header` must samples follow a header."""

    def __init__(
        self, stream: IO[bytes], name: str, warn: Callable[[str], None], needs_header: bool = True
    ) -> None:
        self.name = name
        self.line_number = 0
        self.count = 0
        self.is_cut_short = False
        self._stream = stream
        self._line = b""
        self._warn = warn
        self._needs_header = needs_header
        self._channels: dict[str, int] | None = None

    def __iter__(self) -> Iterator[dict[str, Any]]:
        import jsonlines  # what only raises BadRecordError need not load it

        records = jsonlines.Reader(self._lines(), loads=decode)
        while True:
            try:
                record: Any = records.read()
            except EOFError:
                return
            except jsonlines.InvalidLineError as error:
                self._pass_over(self._line, error.__cause__)
                continue
            try:
                self._check(record)
            except ValueError as error:
                raise self.broken(str(error)) from None
            self.count += 1
            yield record

    def _lines(self) -> Iterator[bytes]:
        while line := self._stream.readline(MAX_LINE_BYTES + 1):
            self.line_number += 1
            self._line = line
            if len(line) > MAX_LINE_BYTES:
                raise self.broken(f"it is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
            yield line

    def _pass_over(self, line: bytes, cause: BaseException | None) -> None:
        """Raises, unless the line is blank, or is the last and was cut short."""
        if not line.strip(b" \t\r\n\0\x1a\xef\xbb\xbf"):
            return
        if self.count and line.startswith(b"{") and not line.endswith(b"\n"):
            self._warn(f"{self.name} is cut short in line {self.line_number}; read up to there")
            self.is_cut_short = True
        elif line.startswith(b"{") and b"}\r{" in line:
            raise self.broken("its lines end in a carriage return alone, not a line feed") from None
        elif line.startswith(b'{"type"'[: len(line)]) and not line.endswith((b"\n", b"}")):
            raise self.broken("it is cut short") from None
        elif isinstance(cause, UnicodeDecodeError) or line.startswith(b"{\0"):
            raise self.broken("it is not UTF-8 text", "Save it as UTF-8, or convert it with iconv.") from None
        else:
            raise self.broken(str(cause)) from None

    def broken(self, reason: str, hint: str = "") -> NeuroError:
        """The error for the line that was read last."""
        return NeuroError(
            "bad-record",
            f"line {self.line_number} of {self.name} is broken: {reason}",
            hint or "Each line must be one JSON record (neuro help records); mend or remove that one.",
        )

    def _check(self, record: dict[str, Any]) -> None:
        kind = record["type"]
        if kind == "header":
            checks.check_header(record)
            self._channels = {name: len(info["channels"]) for name, info in record["streams"].items()}
        if kind not in _STAMPED:
            return
        if type(n := record.get("n")) is float and n.is_integer():
            record["n"] = int(n)  # as pandas and R write it
        checks.check_stamp(record)
        if kind not in SAMPLE_TYPES:
            return
        if self._channels is not None and kind in self._channels:
            checks.check_chunk(record, self._channels[kind])
        elif self._needs_header:
            raise NeuroError(
                "no-header",
                f"line {self.line_number} of {self.name} has {kind} samples, but no header that describes them",
                "Keep the first line of the stream: it gives the rate and channels.",
            )

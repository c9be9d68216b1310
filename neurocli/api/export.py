"""Converts a file, or records, to another format: a file, an MNE Raw or a pandas DataFrame."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, ClassVar

from neurocli.api import files
from neurocli.api.inputs import file_or_records
from neurocli.errors import NeuroError, UsageError, missing_extra, refuse_merged
from neurocli.formats import writers
from neurocli.formats.options import ReadOptions
from neurocli.formats.readers import open_recording
from neurocli.formats.recording import Recording
from neurocli.formats.writers import ExportOptions
from neurocli.formats.writers.signals import Grid, Signal, arrange
from neurocli.formats.writers.spool import Spool
from neurocli.formats.writers.tables import record_table, signal_table
from neurocli.formats.writers.target import bids_label, refuse_sources
from neurocli.records.notices import warn
from neurocli.records.results import Exported
from neurocli.records.types import SAMPLE_TYPES, Record, is_number, make_header
from neurocli.sources.spec import checked_file
from neurocli.stages.base import FORCE, PACKED, REQUIRED, SUBJECT, Input, Option, Stage

if TYPE_CHECKING:
    import mne
    import pandas

_LOOKAHEAD = 200  # records searched for the first time, which marks the start


@dataclass
class Export(Stage):
    """Convert a recording for another program. Labels, pulses and gaps become annotations.

    EDF and BDF hold channel names of 16 ASCII characters and labels of 512 bytes, and pad their last data
    record under BAD_ACQ_SKIP. FIF holds ASCII channel names. If the EEG's rate or channels change, it
    continues in a second file, like NAME.eeg2.edf.

    BIDS names take only letters and digits, and --force replaces only that run. Its filters and reference are
    in SoftwareFilters, EEGReference and channels.tsv.

    Samples wait in a hidden .neuro-export-* folder beside the target, at 8 bytes a value. If a killed export
    leaves one, the next export there removes it.

    Examples:
      neuro export sample.jsonl sample.edf
      neuro export sample.jsonl study/ --subject 01 --ses 1 --task rest --run 1
      neuro metrics sample.jsonl | neuro export - metrics.csv
    """

    file: str = Option(REQUIRED, "A recording, or - for the records on stdin.", "FROM", is_argument=True)
    target: str = Option(
        REQUIRED,
        "A .fif, .edf, .bdf, .vhdr, .csv, .tsv, .parquet, .jsonl or .jsonl.gz file, or a folder for BIDS.",
        "TO",
        is_argument=True,
    )
    format: str | None = Option(None, "The format, if TO's suffix is not to decide.", "NAME")
    bids: bool = Option(False, "Write a BIDS tree, as --format bids does.")
    subject: str | None = SUBJECT
    ses: str | None = Option(None, "The visit, for BIDS.", "NAME")
    task: str | None = Option(None, "The task, for BIDS.", "NAME")
    number: str | None = Option(None, "The number of the run, for BIDS.", "N", flags="--run")
    packed: bool = PACKED
    force: bool = FORCE

    role = "sink"
    writes = ("exported",)
    takes: ClassVar = {}

    def run(self, source: Input) -> Iterator[Record]:
        if self.bids and self.format not in (None, "bids"):
            raise UsageError(
                "usage", f"--bids and --format {self.format} contradict each other", "Give one of them."
            )
        if source.kind == "stdin" and os.isatty(0):
            hint = "For example: neuro metrics FILE | neuro export - out.csv"
            raise UsageError("usage", "nothing is piped to stdin", hint)
        format = "bids" if self.bids else self.format
        options = ExportOptions(
            self.force, self.subject, self.task, self.number, self.packed, format, self.ses
        )
        with ExitStack() as reading, ExitStack() as bar:
            update = bar.enter_context(self.progress_bar(f"Writing {self.target}"))
            piped = (
                None if source.file else _noticing_a_batch(reading.enter_context(source.open()), bar.close)
            )
            exported = export(
                source.file or "-", self.target, options, ReadOptions.parse(source.reading), update, piped
            )
        yield exported


def _noticing_a_batch(records: Iterable[Record], end_bar: Callable[[], None]) -> Iterator[Record]:
    """A batch draws its own progress, on the same line."""
    for record in records:
        if "file" in record:
            end_bar()
        yield record


def export(
    source: files.StrPath,
    target: files.StrPath,
    options: ExportOptions | None = None,
    reading: ReadOptions | None = None,
    progress: Callable[[float, float | None], None] | None = None,
    stdin: Iterable[Record] | None = None,
) -> Exported:
    """The `exported` record. For a `source` of `-` it reads `stdin`, which by default is the process's.

    `progress` is told the seconds done, and the total if known.
    """
    options, reading = options or ExportOptions(), reading or ReadOptions()
    if target == "-":
        raise UsageError(
            "usage", "export writes files, not stdout", "For a pipe: neuro replay FILE --speed max"
        )
    if os.fspath(target).endswith("/") and options.format is None:
        options = replace(options, format="bids")
    path = Path(target).expanduser()
    origin = Path("/dev/stdin") if source == "-" else checked_file(Path(source))
    refuse_sources([path], [origin])
    is_bids = writers.format_of(path, options) == "bids"
    if not is_bids:  # before a slow or silent input is opened; a tree must wait for the header's subject
        writers.check_target(path, options)
    recording = (
        _Piped(stdin or files.read())
        if source == "-"
        else _corrected(open_recording(origin, reading), origin)
    )
    if "people" in recording.header and (is_bids or options.subject or "metrics" not in recording.header):
        refuse_merged(recording.header)
    if is_bids and not (options.subject or recording.header.get("subject")):
        options = replace(options, subject=bids_label(os.environ.get("NEURO_SUBJECT", "")) or None)
    tell = progress or (lambda done, total: None)
    return writers.export(recording, path, options, lambda done: tell(done, recording.duration), [origin])


def _corrected(recording: Recording, path: Path) -> Recording:
    """With the labels that its session has now, if any were edited, removed or added afterwards."""
    from neurocli.api.history import history_to_read
    from neurocli.history.labels import Corrections
    from neurocli.history.recordings import catalogued, shift_of
    from neurocli.history.sessions import entries
    from neurocli.history.store import store_path

    if not store_path().exists():
        return recording
    try:
        with history_to_read() as db:
            rows = catalogued(db, "path = ? AND session NOTNULL", os.path.realpath(path))
            if own := entries(db, "sid = ?", str(recording.header.get("sid"))):
                corrections = Corrections(db, own[0].id)
            elif len(rows) == 1:  # an archive of several does not say here which is meant
                corrections = Corrections(db, rows[0]["session"], shift_of(rows[0], recording.start))
            else:
                return recording
    except NeuroError as error:
        warn(f"the labels are exported as they were recorded: {error.message}")
        return recording
    if corrections:
        as_recorded = recording.records

        def records(offset: float = 0.0) -> Iterator[Record]:
            return corrections.applied(as_recorded(offset), recording.start + offset)

        recording.records = records  # type: ignore[method-assign]  # all else stays its format's own
    return recording


def to_mne(data: Any, *, subject: str | None = None, **reading: Any) -> "mne.io.RawArray":
    """The signal as an MNE `Raw`, in volts, with labels, pulses and gaps as annotations.

        raw = neurocli.to_mne("last")
        filtered = neurocli.to_mne(neurocli.run("filter --band 1-40", "rest.edf"))

    `data`, `subject` and `reading` are as for `run`. A gap is filled with the sample before it, and marked
    `BAD_gap`. A stream at another rate than the EEG is left out, with a warning.
    """
    from neurocli.formats.writers.fif import raw_in_memory

    with _spooled(data, subject, reading) as spool:
        if not spool.tracks:
            raise NeuroError(
                "no-samples", "the input has no samples", "For metrics and the like, use to_frame."
            )
        return raw_in_memory(Grid(_main_signal(spool)))


def to_frame(
    data: Any, type: str | None = None, *, subject: str | None = None, **reading: Any
) -> "pandas.DataFrame":
    """The table that `neuro export` would write, as a pandas `DataFrame`. It needs the extra `pandas`.

        frame = neurocli.to_frame(neurocli.run("metrics", raw))
        frame.plot(x="t", y=["alpha", "TP9.alpha"])

    Samples give a row each, with `time`, a column for each channel, and `label`. Other records give a row each,
    with a channel's values in columns like `TP9.alpha`, and labels in `label`. Null is NaN, and a value that an
    artefact spoils is named in `spoiled`. With `type`, only records of that type make rows.
    `data`, `subject` and `reading` are as for `run`.
    """
    try:
        import pandas
    except ImportError:
        raise missing_extra("pandas", "to_frame") from None
    with _spooled(data, subject, reading, type) as spool:
        if spool.tracks:
            table = signal_table(_main_signal(spool))
        elif next(spool.others(), None):
            table = record_table(spool)
        else:
            return pandas.DataFrame()
        blocks = [pandas.DataFrame(dict(zip(table.columns, block, strict=True))) for block in table.blocks]
    numbers = {name: float for name, kind in table.columns.items() if kind is float}
    return pandas.concat(blocks, ignore_index=True).astype(numbers)


@contextmanager
def _spooled(
    data: Any, subject: str | None, options: dict[str, Any], only: str | None = None
) -> Iterator[Spool]:
    if data is None:
        raise UsageError(
            "usage", "there is nothing to convert", "Give a file, a stretch such as 'last', or records."
        )
    reading = files.reading_as_text(options)
    file, records = file_or_records(data, subject, reading)
    given = files.read(file, **reading) if file is not None else records or ()
    kept = (record for record in given if only is None or record["type"] in ("header", "label", "gap", only))
    with TemporaryDirectory(prefix="neuro-") as folder, ExitStack() as opened:
        recording = _Piped(chain([make_header("records", "jsonl", {})] * (data == []), kept))
        spool = Spool(recording, Path(folder), opened)
        spool.fill(lambda seconds: None)
        yield spool


def _main_signal(spool: Spool) -> Signal:
    main, *others = arrange(spool, warn)
    for other in others:
        warn(
            f"{other.clock.stream} at {other.rate:g} Hz is not in step with the main signal, and was left out"
        )
    return main


class _Piped(Recording):
    """Records that can be read only once."""

    format = "jsonl"

    def __init__(self, records: Iterable[Record]) -> None:
        super().__init__()
        rest = self._checked(records)
        opening: list[Record] = []
        for record in islice(rest, _LOOKAHEAD):
            opening.append(record)
            if is_number(record.get("t")) and record["type"] not in ("state", "label"):
                break
        if not opening:
            raise NeuroError(
                "empty-input", "stdin closed without a single record", "Check what writes to it."
            )
        self.header = opening.pop(0) if opening[0]["type"] == "header" else make_header("stdin", "jsonl", {})
        times = [record["t"] for record in opening if is_number(record.get("t"))]
        is_sampled = bool(opening) and opening[-1]["type"] in SAMPLE_TYPES
        self.start = times[-1] if is_sampled else min(times, default=0.0)
        self._records = chain(opening, rest)

    @staticmethod
    def _checked(records: Iterable[Record]) -> Iterator[Record]:
        streams: Record = {}
        for record in records:
            kind = record["type"]
            if kind == "error":
                raise NeuroError.from_record(record)
            if kind == "header":
                streams = record["streams"]
            elif kind in SAMPLE_TYPES and kind not in streams:
                raise NeuroError(
                    "no-header",
                    f"stdin has {kind} samples, but no header that describes them",
                    "Keep the first line of the stream: it gives the rate and channels.",
                )
            yield record

    def records(self, offset: float = 0.0) -> Iterator[Record]:
        return self._records

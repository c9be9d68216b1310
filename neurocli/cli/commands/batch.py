import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Annotated

import typer

from neurocli import batches
from neurocli.batches import Tally
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.errors import Exit, NeuroError
from neurocli.records.notices import tell
from neurocli.records.types import FILE_FAILED, Record
from neurocli.views.progress import Update, progress_bar, tell_failure

app = opt.new_app()
_LINE_SECONDS = 10.0


class Report:
    def __init__(self, bar: Update | None) -> None:
        self.tally = Tally()
        self._bar, self._last_line = bar, time.monotonic()

    def update(self, tally: Tally) -> None:
        self.tally = tally
        if self._bar:
            self._bar(tally.finished, tally.total, _counts(tally))
        elif time.monotonic() - self._last_line > _LINE_SECONDS:
            self._last_line = time.monotonic()
            tell(f"neuro: {_counts(tally)}")

    def noted(self, record: Record) -> Record:
        if record["type"] == FILE_FAILED:
            tell_failure(record)
        return record

    def close(self) -> None:
        tell(f"neuro: {_counts(self.tally)}")


@contextmanager
def reporting(with_bar: bool) -> Iterator[Report]:
    """A bar would run through records drawn on the same screen; there, and in a log, it is a line now and then."""
    with_bar = with_bar and sys.stderr.isatty()
    with progress_bar("Batch", with_bar) as bar:
        yield Report(bar if with_bar else None)


def for_reading(records: Iterable[Record]) -> Iterator[Record]:
    """Each file's records under its name. Stderr has already told of those that failed."""
    for record in records:
        if record["type"] != FILE_FAILED:
            yield {**record, "source": record["file"]} if record["type"] == "header" else record


def _counts(tally: Tally) -> str:
    parts = [f"{tally.computed + tally.reused} of {tally.total} file{'s' * (tally.total != 1)} done"]
    parts += [f"{tally.reused} from an earlier run"] if tally.reused else []
    return ", ".join(parts + ([f"{tally.failed} failed"] if tally.failed else []))


@app.command()
@opt.reads_files
def batch(
    reading: dict[str, str],
    pipeline: opt.Stages,
    files: Annotated[
        list[str], typer.Argument(metavar="FILE…", help="Recordings, or folders and zips to search.")
    ],
    name: Annotated[
        str | None,
        typer.Option(metavar="PATTERN", help="Take fields from the files' names, like '{subject}_{task}'."),
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option("--jobs", "-j", metavar="N", help="Files at a time. The default is all cores."),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Use this Dask cluster, like tcp://HOST:8786.")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Redo files that an earlier run finished.")] = False,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Run stages on many files. Each record gets its file, subject, task, run and ses; a second run resumes.

    --name '{subject}_{task}' reads p01_eyes_open.edf as subject p01 and task eyes_open. A field may have any
    name that records do not use, * skips text, the suffix may be left out, and {arm}/{subject} includes the
    folder's name. A file whose name does not fit fails.

    In a folder, it skips hidden files, unknown suffixes, prose, tables exported from a batch, and a BIDS
    tree's derivatives, sourcedata, code, stimuli and phenotype. A zip that holds one table, or any zip with
    --member, counts as one file.

    A failed file gives a file_failed record. Use set -o pipefail to see the exit status in a pipe.

    Examples:
      neuro batch 'metrics --summary' sample.jsonl
      neuro batch --name '{task}' 'metrics --summary --only bands' sample.jsonl
      neuro batch 'filter --band 1-40 | metrics --summary --by label' sample.jsonl | neuro export - study.csv
    """
    output = Output(json, text)
    with reporting(with_bar=not output.drawn) as report:
        records = batches.batch(
            pipeline,
            files,
            name=name,
            jobs=jobs,
            scheduler=scheduler,
            fresh=fresh,
            reading=reading,
            progress=report.update,
        )
        with closing(records):
            noted = map(report.noted, records)
            output.emit_all(for_reading(noted) if output.drawn else noted)
    _finish(report)


def _finish(report: Report) -> None:
    if report.tally.failed == report.tally.total:
        raise NeuroError("batch-failed", "no file gave a result", "Each one's reason is above.")
    report.close()
    if report.tally.failed:
        raise typer.Exit(Exit.FAILED)  # without an error record, so that export still writes the rest

"""Hands out the files, and gives their records back in order."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import IO

from neurocli.api.batch import rows
from neurocli.api.batch.cache import Cache, key_of
from neurocli.api.batch.cluster import ClusterWorkers
from neurocli.api.batch.job import Job, make_job
from neurocli.api.batch.local import LocalWorkers
from neurocli.api.batch.pipeline import split_pipeline
from neurocli.api.cores import core_count
from neurocli.errors import NeuroError, UsageError, file_error
from neurocli.formats.finding import find_recordings
from neurocli.formats.options import ReadOptions
from neurocli.records import notices
from neurocli.records.types import Record
from neurocli.sources.spec import checked_file

_AHEAD = 64  # finished files that may wait, on disk, for a slow one before them


@dataclass
class Tally:
    total: int = 0
    computed: int = 0
    reused: int = 0
    failed: int = 0

    @property
    def finished(self) -> int:
        return self.computed + self.reused + self.failed


def batch(
    pipeline: str,
    files: Iterable[str | os.PathLike[str]],
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    fresh: bool = False,
    reading: Mapping[str, str] | None = None,
    progress: Callable[[Tally], None] = lambda tally: None,
) -> Generator[Record, None, None]:
    """Each file's records with `file`, `subject`, `task` and `run`; or one `file_failed` in their place."""
    stages = split_pipeline(pipeline)
    ReadOptions.parse(reading or {})
    stages[0][1:1] = [f"--{name}={value}" for name, value in (reading or {}).items()]
    if jobs is not None and jobs < 1:
        raise UsageError(
            "usage", f"--jobs cannot be {jobs}", "Give 1 or more, or leave it out for all cores."
        )
    with ExitStack() as ending:
        local = ending.enter_context(closing(LocalWorkers()))
        job, paths = make_job(stages, local.check(stages)), find_recordings(files)
        cluster = ending.enter_context(closing(ClusterWorkers(scheduler))) if scheduler else None
        slots = min(jobs or (cluster.slots if cluster else core_count()), len(paths))
        yield from _Run(job, cluster or local, fresh, progress).records(paths, slots)


class _Run:
    def __init__(
        self, job: Job, workers: LocalWorkers | ClusterWorkers, fresh: bool, progress: Callable[[Tally], None]
    ) -> None:
        self._job, self._workers, self._fresh, self._progress = job, workers, fresh, progress
        self._cache, self._tally, self._counting = Cache(), Tally(), Lock()

    def records(self, paths: list[Path], slots: int) -> Iterator[Record]:
        self._tally.total = len(paths)
        self._progress(self._tally)
        self._cache.prune(keep={key_of(self._job, path) for path in paths})
        threads = ThreadPoolExecutor(slots)
        begun = ((path, threads.submit(self._result, path)) for path in paths)
        try:
            waiting = deque(islice(begun, slots + _AHEAD))
            while waiting:
                yield from _records(*waiting.popleft())
                waiting.extend(islice(begun, 1))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            self._cache.drop_unfinished()
        self._cache.prune()

    def _result(self, path: Path) -> IO[bytes]:
        outcome = "failed"
        try:
            path = checked_file(path)
            key = key_of(self._job, path)
            kept = None if self._fresh else self._cache.open(key)
            entry = kept or self._cache.fill(key, lambda to: self._workers.run(self._job, path, to))
            outcome = "reused" if kept else "computed"
            return entry
        except OSError as error:
            raise file_error(self._cache.folder, error, "write") from error
        finally:
            with self._counting:
                setattr(self._tally, outcome, getattr(self._tally, outcome) + 1)
                self._progress(self._tally)


def _records(path: Path, result: Future[IO[bytes]]) -> Iterator[Record]:
    try:
        lines = result.result()
    except NeuroError as error:
        yield rows.failure(path, error)
        return
    with lines:
        yield from rows.rows_of(path, lines, notices.warn)

"""What all stages share: passing records on, failing with the pipeline, and resetting."""

from collections.abc import Iterable, Iterator

from neurocli.errors import NeuroError
from neurocli.records.types import SAMPLE_TYPES, Record


class Stage:
    reads: tuple[str, ...] = ()
    """Types to ask a session for, when the stage reads one directly; none means the usual ones."""
    needs_header = True
    done = False

    def start(self, header: Record) -> Record:
        """Begins afresh on a stream. Returns the header to pass on."""
        return header

    def consumes(self, record: Record) -> bool:
        return record["type"] in SAMPLE_TYPES

    def feed(self, record: Record) -> Iterable[Record]:
        """What the stage makes of any record but a header."""
        raise NotImplementedError

    def flush(self) -> Iterable[Record]:
        """What the stage still holds of a stream, when the next one's header comes."""
        return ()

    def finish(self) -> Iterable[Record]:
        return ()


def run_stage(stage: Stage, records: Iterable[Record], pass_all: bool = False) -> Iterator[Record]:
    for record in records:
        kind = record["type"]
        if kind == "error":
            raise NeuroError.from_record(record)
        if kind == "header":
            yield from stage.flush()
            yield stage.start(record)
            continue
        if not stage.consumes(record) or (pass_all and kind not in ("trigger", "stim")):
            yield record
        yield from stage.feed(record)
        if stage.done:
            break
    yield from stage.finish()

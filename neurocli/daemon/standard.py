"""The standard pipeline: a child of the daemon that turns a session's samples into gestures, quality and metrics."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator

from neurocli.errors import NeuroError
from neurocli.records.codec import encode
from neurocli.records.files import write_all
from neurocli.records.notices import warn
from neurocli.records.reader import RecordReader
from neurocli.records.types import MIN_EEG_RATE, Record
from neurocli.stages.base import Stage
from neurocli.stages.baseline import load_baseline
from neurocli.stages.gestures.stage import Gestures, push_is_on
from neurocli.stages.metrics import Metrics, registry
from neurocli.stages.quality import Quality

HOP_SECONDS = 0.5
HEAVY_SAMPLES_PER_SECOND = 16 * 500


def stages_for(header: Record) -> list[Stage]:
    """Each is given every record, in this order. Gestures and quality are first: pulses depend on them."""
    eeg = header["streams"].get("eeg")
    if not eeg or eeg["rate"] < MIN_EEG_RATE:
        return [Gestures(_push_is_on()), Metrics(hop=HOP_SECONDS)]
    is_heavy = len(eeg["channels"]) * eeg["rate"] > HEAVY_SAMPLES_PER_SECOND
    slow = [key for key, metric in registry.BY_KEY.items() if metric.slow and "eeg" in metric.streams]
    return [
        Gestures(_push_is_on()),
        Quality(hop=HOP_SECONDS),
        Metrics(hop=HOP_SECONDS, use_baseline=_baseline_loads(header), without=slow if is_heavy else ()),
    ]


def _push_is_on() -> bool:
    """A broken config must not cost the session its clench stop."""
    try:
        return push_is_on()
    except NeuroError as error:
        warn(f"{error.message}; the push command stays off")
        return False


def _baseline_loads(header: Record) -> bool:
    try:
        load_baseline(header)
    except NeuroError as error:
        warn(f"{error.message}; the scores go without it")
        return False
    return True


def derive(records: Iterable[Record]) -> Iterator[Record]:
    stages: list[Stage] = []
    for record in records:
        if record["type"] == "error":
            raise NeuroError.from_record(record)
        if record["type"] != "header":
            for stage in stages:
                yield from stage.feed(record)
            continue
        for stage in stages:
            yield from stage.flush()
        stages = stages_for(record)
        for stage in stages:
            record = stage.start(record)
        yield record
    for stage in stages:
        yield from stage.finish()


def main() -> None:
    os.nice(5)  # the user's own loop comes first
    try:
        with contextlib.suppress(BrokenPipeError):
            for record in derive(RecordReader(sys.stdin.buffer, "the session", warn)):
                if "seq" not in record:
                    write_all(1, encode(record))
    except NeuroError as error:
        sys.exit(error.message)


if __name__ == "__main__":
    main()

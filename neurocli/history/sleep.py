"""What the store has of a night: the causal estimate's epochs."""

import orjson

from neurocli.dsp.sleep_features import EPOCH_SECONDS
from neurocli.history.store import Store
from neurocli.history.stretch import Span
from neurocli.records.types import Record


def holds_epoch(span: Span, t: float) -> bool:
    """An epoch belongs where its middle is."""
    return span.begin <= t + EPOCH_SECONDS / 2 < span.end


def stored_epochs(db: Store, span: Span) -> list[Record]:
    rows = db.execute(
        "SELECT t, detail FROM sleep_epochs WHERE session = ? AND t BETWEEN ? AND ? ORDER BY t",
        (span.session.id, span.begin - EPOCH_SECONDS, span.end),
    )
    return [{**orjson.loads(detail or "{}"), "t": t} for t, detail in rows if holds_epoch(span, t)]

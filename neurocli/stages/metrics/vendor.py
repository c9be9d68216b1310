"""The metrics that a source without EEG brings along."""

from collections.abc import Collection

from neurocli.records.types import Record
from neurocli.stages.metrics.averaging import clean_values


class VendorMetrics:
    def __init__(self, only: Collection[str] | None) -> None:
        self._only = only
        self._supplied: set[str] = set()

    def narrowed(self, record: Record) -> Record | None:
        """The source's record with just the keys asked for; None if it has none of them."""
        if self._only is None:
            return record
        keys = {key for (_, key), _ in clean_values(record)} - {"quality"}
        wanted = keys.intersection(self._only)
        self._supplied |= wanted
        return _without(record, keys - wanted) if wanted else None

    def beside(self, own: Record) -> Record | None:
        """Our record without its nulls for what the source supplies, which would restart `when --for`."""
        if self._only is None or not self._supplied:
            return own
        nulls = {key for key in self._supplied if own.get(key) is None}
        return None if nulls.issuperset(self._only) else _without(own, nulls)


def _without(record: Record, keys: set[str]) -> Record:
    """Also in its `channels` and `missing`."""
    return {
        key: _without(value, keys) if isinstance(value, dict) else value
        for key, value in record.items()
        if key not in keys
    }

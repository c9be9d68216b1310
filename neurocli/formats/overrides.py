"""Applies the user's `ReadOptions` to a format that describes itself, but wrongly or too little."""

from collections.abc import Iterator

from neurocli.errors import NeuroError, UsageError
from neurocli.formats.channels import normalise
from neurocli.formats.options import MICROVOLTS_IN, ReadOptions
from neurocli.formats.recording import Recording
from neurocli.records.types import Record


class Overridden(Recording):
    """`--unit` says what the numbers that would have been taken for µV really are."""

    def __init__(self, inner: Recording, options: ReadOptions) -> None:
        super().__init__()
        self._inner, self._options = inner, options
        self._scale = MICROVOLTS_IN[options.unit or "uV"]
        self.format, self.start, self.duration = inner.format, inner.start, inner.duration
        self.measured_rates = inner.measured_rates
        self.header = self._changed(inner.header)
        inner.on_warning(self.warn)

    def records(self, offset: float = 0.0) -> Iterator[Record]:
        for record in self._inner.records(offset):
            if record["type"] == "header":
                yield self._changed(record)
            elif record["type"] == "eeg" and self._scale != 1:
                yield {**record, "data": record["data"] * self._scale}
            else:
                yield record

    def _changed(self, header: Record) -> Record:
        options, streams = self._options, header["streams"]
        if options.rate and all(abs(info["rate"] - options.rate) > 1e-6 for info in streams.values()):
            raise UsageError(
                "bad-option", "this file states its rate, and it is not that", "Leave out --rate."
            )
        if "eeg" not in streams:
            if options.channels or options.unit:
                raise NeuroError("no-eeg", "this file has no EEG", "Leave out --channels and --unit.")
            return header
        eeg = dict(streams["eeg"])
        if options.channels:
            if len(options.channels) != len(eeg["channels"]):
                raise UsageError(
                    "bad-option",
                    f"--channels has {len(options.channels)} names for {len(eeg['channels'])} EEG channels",
                    f"Give one for each of: {', '.join(eeg['channels'][:64])}",
                )
            eeg.setdefault("original", eeg["channels"])
            eeg["channels"] = normalise(options.channels)
        if options.unit:
            limits = eeg.get("range")
            eeg["unit"] = "uV"
            eeg["range"] = [limit * self._scale for limit in limits] if isinstance(limits, list) else None
        return {**header, "streams": {**streams, "eeg": eeg}}

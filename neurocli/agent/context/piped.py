"""What was piped in: records are summarised, and other text is left as it is."""

from dataclasses import dataclass

from neurocli.agent.context.digest import summarise
from neurocli.errors import NeuroError
from neurocli.records.codec import decode
from neurocli.records.types import SAMPLE_TYPES, Record


@dataclass(frozen=True)
class Piped:
    text: str
    records: list[Record]

    @classmethod
    def read(cls, text: str) -> "Piped":
        """Raises the error that an earlier command of the pipeline sent."""
        records: list[Record] = []
        others = []
        for line in filter(str.strip, text.lstrip("\ufeff").split("\n")):
            try:
                records.append(decode(line.encode(errors="replace")) if line.lstrip()[0] == "{" else {})
            except ValueError:
                records.append({})
            if not records[-1]:
                records.pop()
                others.append(line)
        has_signal = any(record["type"] in SAMPLE_TYPES and "data" in record for record in records)
        if len(others) > len(records) and not has_signal:  # a text that merely quotes some records
            return cls(text, [])
        for record in records:
            if record["type"] == "error" and "code" in record and "message" in record:
                raise NeuroError.from_record(record)
        # A line that was cut short may hold samples.
        records += [{"type": "text", "text": line} for line in others if not line.lstrip().startswith("{")]
        return cls(text, records)

    def within(self, tokens: int) -> str:
        """May still be longer, and must then be clipped."""
        return summarise(self.records, tokens) if self.records else self.text

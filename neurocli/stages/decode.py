"""The `decode` stage."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from neurocli.errors import NeuroError, UsageError, refuse_other_subject
from neurocli.records.notices import warn
from neurocli.records.types import Record
from neurocli.stages.base import PASS, SUBJECT, Option, Stage, duration
from neurocli.stages.decoder import EXCERPT_SAMPLES, Decider, existing_path, load_decoder, score_of
from neurocli.stages.flicker import Flicker, parse_frequencies
from neurocli.stages.gestures.push import Push
from neurocli.stages.lookback import Lookback


class _Excerpts:
    """Looks out for the few samples that a decoder keeps of each run, since a pipe or a copy has no name."""

    def __init__(self, excerpts: list[Record], eeg: Record) -> None:
        self._due, self._lookback = sorted(excerpts, key=lambda one: -one["t"]), Lookback(eeg, 1)
        self.found = False

    def see(self, chunk: Record) -> None:
        self._lookback.add(chunk)
        while self._due and (cut := self._lookback.cut(self._due[-1]["t"], 0, EXCERPT_SAMPLES - 1)):
            samples = self._due.pop()["samples"]
            if not isinstance(cut, str):
                self.found |= bool((np.abs(cut.samples - samples).max(1) < 0.1 * np.std(samples)).any())


@dataclass
class Decode(Stage):
    """Say which class the signal is in, by a decoder that `neuro train` has made. Bad signal gives null.

    The input needs the decoder's channels. It must be sampled above 80 Hz for a state decoder, and above 40
    Hz for an evoked one, or above twice the decoder's highest frequency if that is lower. A label may arrive
    a minute late.

    --score counts the windows that lie wholly within a label. With --flicker, it takes labels like 20Hz, 20
    Hz or 20.

    Examples:
      neuro train eyes open='sample.jsonl#label:eyes open' closed='sample.jsonl#label:eyes closed'
      neuro decode eyes sample.jsonl | neuro when 'p.closed > 0.8' --for 2s
      neuro stream --for 5s | neuro decode eyes --hop 0.5s
      neuro decode --flicker 20,30 sample.jsonl --text
    """

    name: str | None = Option(None, "The decoder.", "[NAME]", is_argument=True, unless="flicker")
    flicker: Sequence[float] | None = Option(
        None, "In place of NAME: which of these flickers is looked at.", "HZ,HZ", parse_frequencies
    )
    window: float | None = duration(None, "With --flicker, how much EEG a decision looks at; 2s by default.")
    hop: float = duration("0.25s", "For a state, the time from one decision to the next.")
    labels: Sequence[str] = Option(
        (), "For a response, decide at this label; repeatable.", "TEXT", flags="--label", repeated="listed"
    )
    score: bool = Option(False, "Judge the decisions by the input's labels, and write only that.")
    anyway: bool = Option(False, "Use a decoder that did no better than chance.")
    push: str | None = Option(None, "Also give the push gesture, once this class is held for 2 s.", "CLASS")
    subject: str | None = SUBJECT
    pass_all: bool = PASS

    writes = ("decision", "decoder_score", "gesture")
    agent_may_set = "name flicker window hop label score subject pass"

    def __post_init__(self) -> None:
        if self.hop <= 0:
            raise UsageError("bad-window", f"--hop cannot be {self.hop:g} s", "Give a duration above 0.")
        if self.score and self.labels:
            raise UsageError("usage", "--score goes by the decoder's own labels", "Leave out --label.")
        if self.flicker and (self.name or self.labels):
            raise UsageError("usage", "--flicker takes no decoder and no --label", "Leave one of them out.")
        if self.window is not None and not self.flicker:
            raise UsageError("usage", "a trained decoder keeps its own window", "Leave out --window.")
        self._flicker = Flicker(self.flicker, self.hop, self.window) if self.flicker else None
        if self.push and (self.score or self.flicker):
            raise UsageError("usage", "--push goes with neither --score nor --flicker", "Leave one out.")
        self._push: Push | None = None
        self._decider: Decider | Flicker | None = None
        self._kept: list[Record] = []
        self._count = 0
        self._excerpts: _Excerpts | None = None

    def start(self, header: Record) -> Record:
        if self._flicker:
            self._decider, self._priors = self._flicker, None
            return self._flicker.start(header)
        if self.name is None:
            raise UsageError(
                "usage", "decode needs a decoder", "See those there are with: neuro train --list"
            )
        if "sid" in header:
            refuse_other_subject(header.get("session"), header.get("subject"), self.subject)
        record, model = load_decoder(existing_path(self.name, self.subject or header.get("subject")))
        self._push = Push(record, self.push, self.hop, header) if self.push else None
        self._check(record)
        if self.score and (eeg := header["streams"].get("eeg")):
            self._excerpts = self._excerpts or _Excerpts(model.get("excerpts", []), eeg)
        self._decider, self._priors = Decider(record, model, header, self.hop, self.labels), model["priors"]
        described = {key: record[key] for key in ("name", "kind", "classes", "verdict", "window", "created")}
        return {**header, "decode": described | {"hop": self.hop}}

    def _check(self, record: Record) -> None:
        if record["verdict"] == "chance" and not (self.anyway or self.score):
            raise NeuroError(
                "chance-decoder",
                f"{self.name} did no better than chance (AUC {record['auc']:.2f}), so its decisions mean nothing",
                "Train it on more data, or add --anyway.",
            )
        if record["verdict"] == "confounded":
            warn(f"{self.name} is confounded: it may have learnt the time or the fit, and not the classes")
        if self.labels and record["kind"] == "state":
            message = f"{self.name} decodes a state at each hop, and --label is for evoked responses"
            raise UsageError("usage", message, "Leave it out.")

    def consumes(self, record: Record) -> bool:
        return self.score or super().consumes(record)

    def feed(self, record: Record) -> Iterator[Record]:
        if self.score and record["type"] == "label":
            self._kept.append(self._flicker.as_class(record) if self._flicker else record)
        elif self._excerpts and record["type"] == "eeg":
            self._excerpts.see(record)
        return self._given(self._decider.feed(record) if self._decider else iter(()))

    def _given(self, decisions: Iterable[Record]) -> Iterator[Record]:
        for decision in decisions:
            self._count += 1
            if self.score:
                self._kept.append(decision)
            else:
                yield decision
                yield from self._push.feed(decision) if self._push else ()

    def flush(self) -> Iterator[Record]:
        if not self._decider:
            return
        yield from self._given(self._decider.flush())
        if self.score:
            record, kept, self._kept = self._decider.record, self._kept, []
            score = score_of(record["name"], record["classes"], kept, self._priors)
            if is_known := bool(self._excerpts and self._excerpts.found):
                held_out = f"held out, its AUC is {record['auc']:.2f} and its verdict {record['verdict']}"
                warn(f"{self.name} was trained on this recording, so the score flatters it; {held_out}")
            yield {**score, "trained_on_it": is_known}

    def finish(self) -> Iterator[Record]:
        yield from self.flush()
        if self._decider and not self._count:
            record = self._decider.record
            wanted = f"label {' or '.join(map(repr, self.labels or record['classes']))}"
            warn(
                f"nothing was decided: the input has no {wanted if record['kind'] == 'evoked' else 'full window'}"
            )

"""A reader's bounded queue."""

import pytest
from harness import of_type, strict_json
from hypothesis import given
from hypothesis import strategies as st

from neurocli.daemon import reader as readers
from neurocli.daemon.bus import Bus, Selection


class Rig:
    """A bus with one reader, standing in for that reader's socket and for the clock."""

    def __init__(self, lossless=False):
        self.records, self.closed, self.now, self.n = [], False, 0.0, 0
        self.bus = Bus({"type": "header", "streams": {"eeg": {"rate": 1, "channels": ["a"]}}})
        self.reader = readers.Reader(self, Selection(), lambda: lossless, lambda: None)
        self.bus.attach(self.reader, 0)

    def write(self, line):
        self.records.append(strict_json(line))

    def is_closing(self):
        return self.closed

    def close(self):
        self.closed = True

    def do(self, *steps):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(readers, "steady", lambda: self.now)
            for step in steps:
                if step == "eeg":
                    self.bus.post({"type": "eeg", "t": self.n, "n": self.n, "data": [[self.n]]}, self.now)
                    self.n += 1
                    self.now += 1
                elif step == "label":
                    self.bus.post({"type": "label", "t": self.n, "text": "x"}, self.now)
                else:
                    getattr(self.reader, step)()
        return self.records


@given(st.lists(st.sampled_from([["eeg"], ["eeg"] * 7, ["label"], ["pause"], ["resume"]])), st.booleans())
def test_each_sample_arrives_or_lies_in_a_gap_and_no_event_is_lost(runs, lossless):
    steps = [step for run in runs for step in run]
    rig = Rig(lossless)
    records = rig.do(*steps, "end", "resume")
    reached = 0
    for record in records:
        if record["type"] in ("eeg", "gap"):
            assert record["t"] == reached
            reached += record.get("duration", 1)
    assert reached == steps.count("eeg")
    assert len(of_type(records, "label")) == steps.count("label")
    order = [record["seq"] for record in records if "seq" in record]
    assert order == sorted(order)
    assert not (lossless and of_type(records, "gap"))
    assert (records[-1], rig.closed) == ({"type": "end"}, True)


def test_a_reader_that_wakes_is_back_near_the_present():
    records = Rig().do("pause", *["eeg"] * 100, "resume")
    assert [record["type"] for record in records[1:]] == ["gap"] + ["eeg"] * int(readers.QUEUE_SECONDS)


def test_the_queue_is_bounded_in_bytes_too(monkeypatch):
    monkeypatch.setattr(readers, "QUEUE_BYTES", 120)
    assert len(of_type(Rig().do("pause", *["eeg"] * 4, "resume"), "eeg")) == 2


def test_one_that_cannot_even_take_events_is_cut_off():
    rig = Rig()
    records = rig.do("pause", *["label"] * (readers.QUEUE_EVENTS + 2), "resume")
    assert [record.get("code") for record in records[1:]] == ["too-slow"]
    assert rig.closed
    assert not rig.bus.listeners

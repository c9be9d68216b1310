from types import SimpleNamespace

import pytest

from neurocli.daemon.bus import Bus, Selection
from neurocli.daemon.reader import Reader
from neurocli.daemon.timing import Timing
from neurocli.records.codec import decode

NOW = 1.8e9
STREAMS = {"eeg": {"rate": 250, "channels": ["a"]}}


def test_a_sample_is_as_old_as_its_newest_arrival_even_after_the_index_went_back(monkeypatch):
    monkeypatch.setattr("neurocli.daemon.timing.time", SimpleNamespace(time=lambda: NOW))
    monkeypatch.setattr("neurocli.daemon.timing.steady", lambda: 100.0)
    timing = Timing(STREAMS, is_device=False)
    for n, age in [(10, 25), (12, 20), (14, 15), (12, 10), (14, 5)]:
        timing.heard({"type": "eeg", "t": n / 250, "n": n, "rx": NOW - age, "data": [[0, 0]]})
    assert [timing.age_of(n) for n in (11, 12, 13, 15)] == pytest.approx([25, 10, 10, 5])
    assert timing.age_of(9) is None and timing.age_of(1000) is None


def test_records_posted_together_reach_a_reader_in_one_write():
    writes = []
    transport = SimpleNamespace(write=writes.append, is_closing=lambda: False)
    bus = Bus({"type": "header", "streams": STREAMS})
    bus.attach(Reader(transport, Selection(), lambda: False, lambda: None), 0)
    with bus.together():
        bus.post({"type": "eeg", "t": 0, "data": [[1]]}, 0)
        bus.post({"type": "label", "t": 0}, 0)
    bus.post({"type": "stim", "t": 0}, 0)
    kinds = [[decode(line)["type"] for line in block.splitlines()] for block in writes]
    assert kinds == [["header"], ["eeg", "label"], ["stim"]]

"""After a long silence: were the samples held back, or lost?"""

from types import SimpleNamespace

import pytest
from harness import of_type

from neurocli.daemon import clock, timing

RATE, COUNT, START = 250, 10, 1.8e9


@pytest.fixture
def deliver(monkeypatch):
    """Takes each chunk's index and arrival, and gives the daemon's records."""
    machine = SimpleNamespace(elapsed=0.0, time=lambda: START + machine.elapsed)
    for module in (clock, timing):
        monkeypatch.setattr(module, "time", machine)
        monkeypatch.setattr(module, "steady", lambda: machine.elapsed)

    def run(chunks):
        session, records = timing.Timing({"eeg": {"rate": RATE, "channels": ["Cz"]}}, True), []
        for index, machine.elapsed in chunks:
            chunk = {"type": "eeg", "n": index * COUNT, "rx": machine.time(), "data": [[0] * COUNT]}
            records += session.stamped(chunk)
        machine.elapsed += 1
        records += session.released()
        assert sum(len(chunk["data"][0]) for chunk in of_type(records, "eeg")) == COUNT * len(chunks)
        return records

    return run


def due(index):
    return ((index + 1) * COUNT - 1) / RATE


@pytest.mark.parametrize("pace", [1000, 10, 2])
@pytest.mark.parametrize("held", [1.7, 4.5])
def test_samples_held_back_keep_their_times(deliver, held, pace):
    def arrival(t):
        return max(t, 20 + held + (t - 20) / pace) if t > 20 else t

    records = deliver([(index, arrival(due(index))) for index in range(1200)])
    assert not of_type(records, "gap")
    assert max(abs(chunk["t"] - START - chunk["n"] / RATE) for chunk in records) < 0.01


@pytest.mark.parametrize(("lost", "held", "chunks"), [(3, 0, 800), (3, 2, 800), (3, 0, 502), (3600, 0, 800)])
def test_samples_lost_are_one_gap_of_their_length(deliver, lost, held, chunks):
    def arrival(t):
        return max(t, 20 + held) + lost if t > 20 else t

    records = deliver([(index, arrival(due(index))) for index in range(chunks)])
    assert [gap["duration"] for gap in of_type(records, "gap")] == [pytest.approx(lost, abs=0.01)]

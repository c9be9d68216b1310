import numpy as np
import pytest

from neurocli.records.codec import pack
from neurocli.stages.joining import joined

STREAMS = {key: {"rate": 250, "channels": ["a", "b"]} for key in ("eeg", "motion")}
LABEL = {"type": "label", "t": 0.0, "text": "1"}
PULSE = {"type": "stim", "sent": 1.0, "onset": 0.0, "blanking": 0.0}


def chunk(n, **changes):
    return {"type": "eeg", "t": n / 250, "n": n, "rx": 100 + n, "data": [[n], [-n]], **changes}


@pytest.mark.parametrize("data", [[[1], [-1]], pack([[1], [-1]]), np.array([[1.0], [-1.0]])])
def test_chunks_that_follow_on_become_one_with_the_newest_arrival(data):
    whole, *events = joined([chunk(0), LABEL, chunk(1, data=data), PULSE, chunk(2)], STREAMS, 1e-4)
    assert whole.pop("data").tolist() == [[0, 1, 2], [0, -1, -2]]
    assert whole == {"type": "eeg", "t": 0, "n": 0, "rx": 102}
    assert events == [LABEL, PULSE]


@pytest.mark.parametrize(
    "after",
    [
        [chunk(2)],
        [chunk(1, t=0.005)],
        [chunk(1, bad={"a": "flat"})],
        [{**PULSE, "blanking": 0.01}, chunk(1)],
        [{"type": "gap", "t": 0.004}, chunk(1)],
    ],
)
def test_nothing_is_joined_across_a_break_or_a_pulse_that_blanks(after):
    assert list(joined([chunk(0), *after], STREAMS, 1e-4)) == [chunk(0), *after]


def test_each_stream_is_joined_and_the_eeg_comes_last():
    mixed = [chunk(n, type=kind) for n in range(3) for kind in ("eeg", "motion")]
    found = [(record["type"], record["data"][0].tolist()) for record in joined(mixed, STREAMS, 1e-4)]
    assert found == [("motion", [0, 1, 2]), ("eeg", [0, 1, 2])]

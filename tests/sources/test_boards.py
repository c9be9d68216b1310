import fcntl
import os
import pty

import pytest
from harness import wait_for
from signals import joined

from neurocli.errors import UsageError
from neurocli.sources import boards


def test_the_synthetic_board_streams_through_the_real_driver(neuro):
    neuro("start", "synthetic")
    records = neuro("stream", "--for", "1s").records
    assert records[0]["driver"].startswith("brainflow") and records[0]["live"] is False
    samples = joined(records)
    assert len(samples) == len(records[0]["streams"]["eeg"]["channels"]) == 16
    assert samples.shape[1] > 100 and samples.std(axis=1).all()
    assert "Did you mean 'cyton'" in neuro("start", "cytno", "-s", "other", status=1).stderr


def test_names_ids_and_options():
    assert boards.find_board("-1") == boards.find_board("SYNTHETIC_BOARD") == ("synthetic", -1)
    params = boards.input_params("muse-s", "00:11:22:33:44:55", {"timeout": "9"})
    assert (params.mac_address, params.timeout) == ("00:11:22:33:44:55", 9)
    for name, options in (("cyton", {}), ("muse-s", {"timeuot": "1"}), ("muse-s", {"timeout": "x"})):
        with pytest.raises(UsageError):
            boards.input_params(name, "", options)


def test_a_busy_port_is_named_and_wait_outlasts_it(neuro):
    ours, theirs = pty.openpty()
    port = os.ttyname(theirs)
    try:
        fcntl.flock(theirs, fcntl.LOCK_EX)
        assert f"{port} is busy" in neuro("start", f"cyton:{port}", status=3).stderr
        waiting = neuro.spawn("start", "synthetic", "-o", f"serial_port={port}", "--wait", "60s")
        wait_for(lambda: "trying again" in waiting.stderr, "the first refusal")
        fcntl.flock(theirs, fcntl.LOCK_UN)
        result = waiting.finish()
        assert (result.status, result.record["state"]) == (0, "streaming")
    finally:
        os.close(ours)
        os.close(theirs)

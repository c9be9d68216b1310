import signal
from itertools import pairwise

import pytest
from harness import again_if_stalled, wait_for
from stim_rig import STOP, Rig

from neurocli.api import sessions, stim
from neurocli.api.events import publish
from neurocli.errors import RefusedError
from neurocli.stim.ledger import read_log
from neurocli.stim.trains import Train, is_sham

PULSE = b"F 1\n"
LONG = Train(500, 0.1)


def pulses_logged():
    return sum(record["type"] == "stim" and bool(record["sent"]) for record in read_log())


@again_if_stalled
def test_trains_through_the_daemon(neuro):
    with Rig(neuro) as rig:
        rig.configure(max_rate=200)
        rig.start()
        rig.arm(budget={"pulses": 300})
        for plan, why in (
            (Train(1001, 0.01), "1 to 1000"),
            (Train(62, 1.0), "within 60 s"),
            (Train(5, 0.004), "rate ceiling"),
            (Train(301, 0.01), "budget"),
        ):
            with pytest.raises(RefusedError, match=why):
                list(stim.train("box", {}, plan))
        assert all(record["ok"] for record in stim.train("box", {}, Train(3, 0.01), dry_run=True))
        assert rig.received() == b""

        at_the_ceiling = [record["sent"] for record in stim.train("box", {}, Train(200, 0.005))]
        assert min(later - earlier for earlier, later in pairwise(at_the_ceiling)) > 0.00499
        assert rig.received(200 * PULSE) == 200 * PULSE

        withheld = [is_sham(0.5, 3, index) for index in range(20)]
        mixed = list(stim.train("box", {}, Train(20, 0.01, sham=0.5, seed=3)))
        assert [bool(record.get("sham")) for record in mixed] == withheld and 0 < sum(withheld) < 20
        assert all("onset" in record for record in mixed)
        assert rig.received(withheld.count(False) * PULSE) == withheld.count(False) * PULSE

        clench = [{"type": "gesture", "gesture": "clench"}]
        for stop, why in ((stim.disarm, "by request"), (lambda: publish(clench, via="test"), "clench")):
            rig.arm()
            train, sent = stim.train("box", {}, LONG), 0
            with pytest.raises(RefusedError, match=why):
                for record in train:
                    sent += record["ok"]
                    if record["index"] == 1:
                        stop()
            assert rig.received(STOP) == sent * PULSE + STOP

        rig.arm()
        before = pulses_logged()
        running = neuro.spawn("stim", "train", "--target", "box", "--count", 500, "--rate", 10)
        running.next("stim")
        running.process.send_signal(signal.SIGINT)
        running.finish()
        wait_for(lambda: list(read_log())[-1].get("code") == "cancelled")
        sent = pulses_logged() - before
        rig.send(params={"value": 2})
        sessions.stop()
        assert rig.received(STOP).replace(b"F 2\n", b"") == sent * PULSE + STOP


def test_a_held_up_train_never_hurries_to_catch_up():
    plan = Train(10, 0.1)
    assert plan.next_due(due=5.0, sent=5.001, rest_until=5.02) == pytest.approx(5.1)
    assert plan.next_due(due=5.0, sent=5.08, rest_until=5.1) == pytest.approx(5.18)
    assert plan.next_due(due=5.0, sent=5.001, rest_until=5.101) == 5.101

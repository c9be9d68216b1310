import numpy as np
import pytest
from harness import of_type, wait_for
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from signals import joined, replayed
from stim_rig import STOP, Rig

from neurocli.api import stim
from neurocli.api.streams import subscribe
from neurocli.errors import NeuroError, RefusedError
from neurocli.stages.base import run_stage
from neurocli.stages.gestures import Gestures
from neurocli.stages.gestures.stage import Prompt
from neurocli.stages.gestures.vocabulary import BlinkPairs, Found
from neurocli.stages.metrics import Metrics
from neurocli.stim.trains import Train

SCRIPT = (
    "2:blink,3:blink,5.5:double_blink,9:wink_left,12:wink_right,14:clench:5,20:clench:0.5,"
    "22:nod,24.5:shake,27:turn_left,29.5:turn_right,32:tilt_left,34.5:tilt_right"
)
# The gestures that it must give: onset, the seconds within which the record is due, name and action.
ROUTINE = [
    (2, 0.4, "blink", None),
    (3, 0.4, "blink", None),
    (5.5, 0.4, "blink", None),
    (5.5, 0.8, "double_blink", "confirm"),
    (9, 0.5, "wink_left", "yes"),
    (12, 0.5, "wink_right", "yes"),
    (14, 0.3, "clench", None),
    (14, 1.1, "held_clench", "cancel"),
    (20, 0.3, "clench", None),
    (22, 1.1, "nod", "acknowledge"),
    (24.5, 1.1, "shake", "no"),
    (27, 1.1, "turn_left", "previous"),
    (29.5, 1.1, "turn_right", "next"),
    (32, 1.1, "tilt_left", None),
    (34.5, 1.1, "tilt_right", None),
]
MUSE = ["TP9", "AF7", "AF8", "TP10"]
ACC, GYRO = ([f"{sensor}_{axis}" for axis in "xyz"] for sensor in ("acc", "gyro"))


def found(records, **options):
    return of_type(run_stage(Gestures(**options), records), "gesture")


def names(records, **options):
    return [record["gesture"] for record in found(records, **options)]


def actions(records):
    return [record["action"] for record in found(records) if record["action"]]


def stream(x, kind="eeg", channels=MUSE, rate=256, size=64, **fields):
    header = {"type": "header", "streams": {kind: {"rate": rate, "channels": channels}}}
    starts = range(0, x.shape[1], size)
    return [
        header,
        *({"type": kind, "t": n / rate, "n": n, "data": x[:, n : n + size], **fields} for n in starts),
    ]


def simulated(script, seconds):
    return joined(replayed("sim", seconds, script=script))


def start_of(records):
    return of_type(records, "eeg")[0]["t"]


@pytest.fixture(scope="module")
def face():
    return simulated(SCRIPT, 22)


@pytest.mark.parametrize(("source", "seed"), [("sim", "7"), ("sim:epoc", "1")])
def test_each_act_gives_one_record_in_time(source, seed):
    records = replayed(source, 36, script=SCRIPT, seed=seed)
    gestures, start = found(records), start_of(records)
    assert [(g["gesture"], g["action"]) for g in gestures] == [row[2:] for row in ROUTINE]
    for record, (onset, due, *_) in zip(gestures, ROUTINE, strict=True):
        assert onset < record["t"] - start <= onset + due
        assert record["onset"] - start == pytest.approx(onset, abs=0.1)
        assert record["from"] == ("eeg" if onset < 22 else "motion")
        assert record["n"] == pytest.approx((record["t"] - start) * 256, abs=1)


def test_a_simulated_rest_gives_nothing():
    assert not found(replayed("sim", 120, script="10:closed:40"))


@settings(max_examples=4)
@given(size=st.integers(3, 3000), sign=st.sampled_from([1, -1]), offset=st.floats(-1e4, 1e4))
def test_chunks_polarity_offset_and_mains_do_not_matter(face, size, sign, offset):
    hum = 200 * np.sin(2 * np.pi * 50 * np.arange(face.shape[1]) / 256)
    assert found(stream(sign * (face + hum) + offset, size=size)) == found(stream(face + hum))
    assert names(stream(face + hum)) == [row[2] for row in ROUTINE[:9]]


@pytest.mark.parametrize("hertz", [49.95, 60.03])
def test_hum_off_its_nominal_frequency_changes_nothing(face, hertz):
    humming = face + 100 * np.sin(2 * np.pi * hertz * np.arange(face.shape[1]) / 256)
    assert (names(stream(humming)), actions(stream(humming))) == (names(stream(face)), actions(stream(face)))
    assert rates(humming)[-1] == rates(face)[-1]


@pytest.mark.parametrize(
    ("script", "gesture", "expected"),
    [
        ("2:blink,3:blink,7:blink,7.4:blink", "double_blink", []),
        ("2:blink,3:blink,6:blink,7:double_blink", "double_blink", []),
        ("2:blink,3:blink,5:clench:0.5,7:double_blink", "double_blink", []),
        ("2:blink,3:blink,7:double_blink,7.8:blink,8.2:blink", "double_blink", ["confirm"]),
        # With no ordinary blink to compare with, it takes two.
        ("4:double_blink", "double_blink", []),
        ("4:double_blink,5.6:double_blink", "double_blink", ["confirm"]),
        ("2:blink,3.2:wink_left", "wink_left", []),
        ("3:clench:0.7,5:clench:0.7", "clench", []),
        ("3:clench:6", "held_clench", ["cancel"]),
        ("3:held_clench,3.5:blink,7:held_clench", "held_clench", ["cancel", "cancel"]),
        ("3:tilt_left,4.6:nod", "nod", []),
    ],
)
def test_an_action_takes_more_than_its_gesture(script, gesture, expected):
    records = replayed("sim", 10, script=script)
    assert gesture in names(records)
    assert actions(records) == expected


def test_confirming_often_does_not_raise_the_bar():
    script = "2:blink,3:blink," + ",".join(f"{onset}:double_blink" for onset in range(6, 60, 4))
    assert actions(replayed("sim", 60, script=script)) == ["confirm"] * 14


def test_an_electrode_that_pops_is_no_yes():
    x, calm = simulated("4:wink_right", 6), simulated("none", 6)
    x[[0, 1, 3]] = calm[[0, 1, 3]]
    assert [(g["gesture"], g["action"]) for g in found(stream(x))] == [("wink_right", None)]


def test_a_second_of_muscle_with_a_jolt_is_no_held_bite():
    x = simulated("3:clench:1.3", 6)
    assert actions(stream(x)) == ["cancel"]
    x[:, round(3.3 * 256) :] += 300
    assert names(stream(x)) == ["clench"]


def test_nothing_comes_from_bad_channels_or_across_a_gap(face):
    assert not found(stream(face, bad=dict.fromkeys(MUSE, "railed")))
    assert not found(replayed("sim", 12, script="2:flat:2,7:railed:0.3"))
    loose = simulated("none", 6)
    loose[0, 768:] += np.random.default_rng(0).normal(0, 200, 768)
    assert not found(stream(loose))
    records = stream(simulated("2:blink,4:blink,4.4:blink", 5), size=16)
    for at, left in ((2.125, ["blink", "double_blink"]), (4.4375, ["blink", "blink"])):
        cut = 1 + round(at * 16)
        assert names([*records[:cut], {"type": "gap", "stream": "eeg"}, *records[cut:]]) == left
        assert names(records[:cut] + records[cut + 1 :]) == left


def test_thresholds_follow_the_person():
    weak = 0.55 * simulated("8:blink", 10)
    strong = simulated("2:blink,4:blink,6:blink", 10)
    assert names(stream(weak)) == ["blink"]
    assert names(stream(np.hstack([2 * strong[:, :1792], weak[:, 1792:]]))) == ["blink"] * 3


def test_pulses_are_no_clench_and_hide_none():
    x, onsets = simulated("4:clench:0.7", 6), np.arange(2, 5.9, 0.0625)
    for onset in onsets:
        x[:, round(onset * 256) :][:, :2] += [900, -900]
    header, *chunks = stream(x)
    pulses = [{"type": "stim", "sent": 1.0, "onset": float(onset), "blanking": 0.008} for onset in onsets]
    assert found([header, *chunks])[0]["onset"] < 2.2
    (clench,) = found([header, *pulses, *chunks])
    assert clench["gesture"] == "clench" and 4 < clench["t"] < 4.3


def moving(sensors, axis, keyframes, rate=32):
    """A head that eases from one angle to the next, under a band that slopes by 20°."""
    times, degrees = zip(*keyframes, strict=True)
    angle = np.interp(np.arange(0, times[-1] + 1, 1 / rate), times, degrees)
    angle = np.convolve(np.pad(angle, 1, "edge"), np.ones(3) / 3, "valid")
    pose = Rotation.from_euler(axis, angle[:, None], degrees=True) * Rotation.from_euler(
        "y", 20, degrees=True
    )
    x, channels = pose.inv().apply([0, 0, 9.81]).T, ACC
    if sensors == "gyro":
        speeds = (pose[:-1].inv() * pose[1:]).as_rotvec(degrees=True).T * rate
        x, channels = np.vstack([x[:, 1:], speeds + 3]), ACC + GYRO
    elif sensors == "quaternion":
        flips = (-1) ** np.arange(len(angle))
        x, channels = np.vstack([x, np.roll(pose.as_quat().T, 1, 0) * flips]), [*ACC, "q0", "q1", "q2", "q3"]
    return stream(x, "motion", channels, rate, size=5)


@pytest.mark.parametrize("sensors", ["gyro", "quaternion", "gravity"])
def test_the_head_by_any_sensor(sensors):
    there_and_back = [(1, 0), (1.4, 35), (4, 35), (4.4, 0), (6, 0), (6.4, -35), (7, -35)]
    swings = [(1, 0), (1.2, 18), (1.5, -18), (1.8, 18), (2.1, -18), (2.3, 0)]
    sees_yaw = sensors != "gravity"
    assert names(moving(sensors, "z", there_and_back)) == ["turn_left", "turn_right"] * sees_yaw
    assert names(moving(sensors, "z", swings)) == ["shake"] * sees_yaw
    assert names(moving(sensors, "x", there_and_back)) == ["tilt_right", "tilt_left"]
    assert names(moving(sensors, "y", swings)) == ["nod"]
    assert not names(moving(sensors, "y", there_and_back))


def vendor(kind, seconds, rate, *spells):
    def fields(t):
        return next((said for begin, end, said in spells if begin <= t < end), {})

    calm = {"eyes": "neutral", "lower": "neutral", "lower_power": 0, "command": "neutral", "power": 0}
    return [{"type": kind, "t": t, **calm, **fields(t)} for t in np.arange(0, seconds, 1 / rate).tolist()]


def test_the_vendors_face_comes_first_and_nothing_comes_twice(face):
    header, *chunks = stream(face, size=8)
    header["vendor_streams"] = ["face"]
    said = vendor(
        "face",
        22,
        32,
        *((at, at + 0.2, {"eyes": eyes}) for at, eyes in [(5.5, "blink"), (5.9, "blink"), (9, "winkL")]),
        (14, 19, {"lower": "clench", "lower_power": 0.8}),
    )
    gestures = found([header, *sorted(chunks + said, key=lambda record: record["t"])])
    assert [(g["gesture"], g["action"], g["from"]) for g in gestures] == [
        ("blink", None, "vendor"),
        ("double_blink", None, "vendor"),
        ("double_blink", "confirm", "eeg"),  # only the raw signal shows that it was firm
        ("wink_left", None, "vendor"),
        ("clench", None, "vendor"),
        ("held_clench", "cancel", "eeg"),
        ("clench", None, "eeg"),
    ]
    off = {"type": "quality", "t": 5.0, "channels": {"AF3": {"state": "flat"}}}
    assert names([header, off, *said]) == ["clench", "held_clench"]


@pytest.mark.parametrize(
    ("eyes", "onsets", "expected"),
    [
        ("blink", (3, 3.4), []),
        ("blink", (3, 3.4, 4.6, 5), ["confirm"]),
        ("blink", (2, 3, 3.4, 4.6, 5), []),
        ("blink", (3, 3.4, 3.8, 4.8, 5.2), []),
        ("blink", (3, 3.4, 7, 7.4), []),
        ("winkL", (3,), []),
        ("winkL", (3, 4, 5), ["yes"]),
    ],
)
def test_the_vendors_eyes_have_no_size_so_they_act_the_second_time(eyes, onsets, expected):
    said = vendor("face", 9, 32, *((at, at + 0.2, {"eyes": eyes}) for at in onsets))
    assert actions([{"type": "header", "streams": {}, "vendor_streams": ["face"]}, *said]) == expected


def test_push_is_opt_in_and_sustained():
    spells = [(1, 1.5, 0.9), (3, 5, 0.4), (6, 6.5, 0.8), (6.5, 9, 0.35)]
    said = vendor("command", 10, 8, *((a, b, {"command": "push", "power": power}) for a, b, power in spells))
    records = [{"type": "header", "streams": {}, "vendor_streams": ["command"]}, *said]
    assert not found(records)
    assert [(g["action"], g["onset"], g["t"]) for g in found(records, push=True)] == [("go_ahead", 6, 7)]


def rates(x, size=2000):
    stage = Metrics(hop=1, only=["blink_rate", "jaw_clench_rate"])
    kept = ("t", "blink_rate", "jaw_clench_rate", "missing")
    return [
        {key: m.get(key) for key in kept} for m in of_type(run_stage(stage, stream(x, size=size)), "metrics")
    ]


def test_rates_count_each_blink_and_a_held_bite_once_and_wait_for_signal(face):
    first, *_, last = rates(face)
    assert first["blink_rate"] is None and "10 s" in first["missing"]["blink_rate"]
    assert (last["blink_rate"], last["jaw_clench_rate"]) == pytest.approx(
        (4 * 60 / 22, 2 * 60 / 22), rel=0.05
    )
    assert rates(face, 13) == rates(face)


def test_real_blinks_from_one_channel(shared_data):
    records = replayed(shared_data / "gestures/ear_eog_raw.fif")
    blinks = np.array([g["t"] for g in found(records) if "blink" in g["gesture"]])
    unmatched, labels = np.ones(len(blinks), bool), of_type(records, "label")
    for label in labels:
        in_time = unmatched & (blinks >= label["t"]) & (blinks <= label["t"] + label["duration"] + 0.1)
        unmatched[np.flatnonzero(in_time)[:1]] = False
    assert 2 * (~unmatched).sum() / (len(blinks) + len(labels)) >= 0.85


def test_real_clenches_and_negative_blinks_on_unnamed_channels(shared_data):
    records = replayed(shared_data / "gestures/OpenBCI_GUI-v6-blinks-jawClench-alpha.txt")
    times = [(g["gesture"], g["t"] - start_of(records)) for g in found(records)]
    assert [t for name, t in times if name == "clench"] == pytest.approx(
        [8.45, 11.75, 82.15, 84.55], abs=0.15
    )
    assert not [t for _, t in times if 18 < t < 76]
    for begin, end in ((4.2, 6.4), (15.3, 16.7), (79.6, 81.1)):
        assert sum("blink" in name and begin < t < end for name, t in times) >= 2


def test_real_rest_gives_no_clench_and_no_wink(shared_data):
    paths = [*shared_data.glob("eyes/eegmmidb/*.edf"), *shared_data.glob("arithmetic/*.edf")]
    assert len(paths) == 10
    assert {name for path in paths for name in names(replayed(path))} == {"blink", "double_blink"}


def test_a_prompt_is_settled_by_the_first_answer(face):
    def outcome(wanted, timeout=None, records=None):
        try:
            return Prompt(wanted, timeout, push=False).answer(records or stream(face))["gesture"]
        except NeuroError as error:
            return error.code

    assert [outcome("confirm", 7), outcome("wink_right"), outcome("clench"), outcome("cancel")] == [
        "double_blink",
        "wink_right",
        "clench",
        "held_clench",
    ]
    by_chance = stream(simulated("2:blink,3:blink,6:blink,6.4:blink,8:clench:0.5", 10))
    assert outcome("confirm", records=by_chance) == "no-gesture"
    assert [outcome("confirm", 4), outcome("nod"), outcome("go_ahead")] == ["timed-out", "declined", "usage"]
    old = {"type": "gesture", "gesture": "nod", "action": "acknowledge", "replayed": True}
    assert outcome("nod", records=[old]) == "no-gesture"


def test_the_command(neuro):
    neuro.sh("neuro replay sim -o script=1.5:blink,2.5:blink,5:double_blink --for 6s > two.jsonl")
    assert "double blink → confirm" in neuro("gestures", "two.jsonl", "--text").stdout
    assert (
        neuro("gestures", "two.jsonl", "--wait", "confirm", "--timeout", "6s").record["action"] == "confirm"
    )
    assert "confirm" in neuro("gestures", "two.jsonl", "--wait", "confrim", status=2).stderr
    neuro("start", "two.jsonl", "--loop", "-s", "file")
    assert neuro("gestures", "--wait", "confirm", "-s", "file", status=1).record["code"] == "replayed"
    neuro("stop", "-s", "file")
    script = ",".join(f"{t + 1.5}:blink,{t + 2.5}:blink,{t + 5}:double_blink" for t in range(0, 300, 6))
    neuro("start", "sim", "-o", f"script={script}", "--speed", 2)
    assert neuro("gestures", "--wait", "confirm", "--timeout", "60s").record["via"] == "standard"
    neuro("player", "pause")
    assert "no nod within" in neuro("gestures", "--wait", "nod", "--timeout", "0.3s", status=1).stderr


def test_a_held_clench_stops_a_train_on_a_pty(neuro):
    with Rig(neuro) as rig:
        rig.configure(check_signal=None)
        rig.start(",".join(f"{onset}:clench:5" for onset in range(4, 60, 8)))

        def train_was_stopped():
            """At first the signal's quality is unknown, and a clench or a stall may come before a pulse."""
            sent = 0
            with pytest.raises(RefusedError) as refusal:
                stim.arm("box", allow_replay=True)
                for record in stim.train("box", {}, Train(60, 0.25)):
                    sent += record["ok"]
            return "clench" in refusal.value.message and sent

        assert wait_for(train_was_stopped) < 60
        assert rig.received(STOP).endswith(b"F 1\n" + STOP)
        assert "clench" in rig.refuses("not-armed")
        clench = of_type(subscribe("gesture", last=60, duration=0.1), "gesture")[0]
        assert (clench["gesture"], clench["via"]) == ("clench", "standard")
        assert clench["t"] - clench["onset"] <= 0.3


def test_only_two_quick_and_separate_blinks_are_double(shared_data):
    """This resting volunteer has slow swings, and one that reaches the channels at different times."""
    blinks = found(replayed(shared_data / "eyes/eegmmidb/S002R01.edf"))
    assert np.diff([blink["t"] for blink in blinks]).min() > 0.1
    assert sum(blink["gesture"] == "double_blink" for blink in blinks) <= 4


@pytest.mark.parametrize(
    ("lengths", "second"), [((0.3, 0.3), "double_blink"), ((0.5, 0.3), "blink"), ((0.3, 0.5), "blink")]
)
def test_a_slow_swing_is_no_half_of_a_double_blink(lengths, second):
    pairs = BlinkPairs()
    blinks = [Found("blink", at, {"t": at + length}) for at, length in zip((1, 1.6), lengths, strict=True)]
    assert [pairs.named(blink).gesture for blink in blinks] == ["blink", second]

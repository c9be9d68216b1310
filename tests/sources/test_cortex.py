import ast
import csv
import math
import stat
from contextlib import closing
from itertools import pairwise

import pytest
import trustme
from cortex_emulator import (
    CLIENT_ID,
    COLUMNS,
    FLEX,
    HEADSET,
    MN8,
    MOTION,
    SCORES,
    SECRET,
    SENSORS,
    TOKEN,
    Cortex,
    eeg_values,
)
from harness import again_if_stalled, of_type, wait_for
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from stim_rig import Rig

from neurocli import keys
from neurocli.api import doctor, emotiv, past_sessions, sessions
from neurocli.daemon.latest import Latest
from neurocli.errors import NeuroError
from neurocli.sources.cortex import CortexSource
from neurocli.sources.cortex.translator import Translator
from neurocli.sources.spec import parse_source
from neurocli.stages.base import run_stage
from neurocli.stages.fields import FieldCheck
from neurocli.stages.gestures import Gestures

SETTINGS = {"eegRate": 128, "memsRate": 32}


@pytest.fixture(autouse=True)
def no_keys_of_the_developer(monkeypatch):
    for service in keys.SERVICES:
        for name in keys.variables(service):
            monkeypatch.delenv(name, raising=False)


@pytest.fixture
def cortex(tmp_path, home):
    """The config points at the emulator, so that nothing here can reach a real Cortex."""
    with closing(Cortex(tmp_path)) as emulator:
        keys.store("emotiv", {"client_id": CLIENT_ID, "client_secret": SECRET})
        (home / "config.toml").write_text(f'[emotiv]\nurl = "{emulator.url}"\nca = "{emulator.ca}"\n')
        yield emulator


def read(until, name="emotiv", **options):
    """The header, and the records up to the first that meets `until`."""
    with closing(CortexSource(parse_source(name, options))) as source:
        source.open()
        records = [source.header]
        for record in source.records(lambda _: False):
            records.append(record)
            if until(record):
                break
    return records


def failure(name="emotiv", **options):
    with pytest.raises(NeuroError) as caught:
        read(lambda _: True, name, **options)
    return caught.value


def fed(translator, stream, values, t):
    return list(translator.feed({stream: values, "time": t, "rx": t + 0.02}))


def test_every_stream_becomes_its_record(cortex):
    cortex.contact |= {"T7": 1, "T8": 0}
    cortex.face = ["winkL", "frown", 0.25, "clench", 0.75]
    cortex.lost = {("eeg", n) for n in (20, 21, 22)}
    cortex.foreign_markers = {30: [{"label": "tone", "value": 3, "port": "other"}]}
    header, *records = read(lambda record: record["type"] == "eeg" and record["n"] > 70)
    assert header["vendor_streams"] == ["face", "command", "metrics", "quality"]
    assert (header["live"], header["headset"], header["streams"]["eeg"]["channels"]) == (
        True,
        HEADSET,
        SENSORS,
    )
    assert "takes_labels" not in header and not cortex.called("createRecord")
    assert [call["status"] for call in cortex.called("updateSession")] == ["active", "active", "close"]

    chunks = of_type(records, "eeg")
    samples = {c["n"] + i: list(row) for c in chunks for i, row in enumerate(zip(*c["data"], strict=True))}
    assert samples == {n: eeg_values(n) for n in range(max(samples) + 1) if n not in (20, 21, 22)}
    assert [(c["n"] + i, text) for c in chunks for i, text in c.get("marks", ())] == [(30, "tone")]

    info, motion = header["streams"]["motion"], of_type(records, "motion")[0]["data"]
    moved = {
        name: (row[0], unit) for name, row, unit in zip(info["channels"], motion, info["units"], strict=True)
    }
    assert (moved["acc_y"], moved["q2"], moved["mag_z"]) == ((-0.28, "g"), (-0.5, ""), (76, "uT"))

    quality, metrics = of_type(records, "quality")[-1], of_type(records, "metrics")[-1]
    assert quality["quality"] == metrics["quality"] == 12 / 14
    states = [
        (quality["channels"][name]["state"], quality["channels"][name]["contact"])
        for name in ("O1", "T7", "T8")
    ]
    assert states == [("good", 1), ("noisy", 0.25), ("flat", 0)]
    wanted = {"vendor": "emotiv", "focus": 0.7, "engagement": 0.6, "excitement": 0.3, "stress": 0.2}
    wanted |= {
        "relaxation": 0.4,
        "interest": None,
        "missing": {"interest": "inactive"},
        "alpha": 0.5,
        "beta_abs": 2.5,
    }
    assert metrics.items() >= wanted.items() and "delta" not in metrics
    assert metrics["channels"]["T7"]["missing"]["alpha"] == "poor contact"
    assert {frozenset(record) for record in of_type(records, "metrics")} == {frozenset(metrics)}
    face = {"eyes": "winkL", "upper": "frown", "upper_power": 0.25, "lower": "clench", "lower_power": 0.75}
    assert of_type(records, "face")[0].items() >= face.items()
    assert of_type(records, "command")[0]["command"] == "neutral"
    assert of_type(records, "_device")[-1]["battery"] == 81


def test_no_quota_is_spent_unless_raw_eeg_is_wanted(cortex):
    header, *_ = read(lambda record: record["type"] == "metrics", streams="met")
    assert (header["streams"], header["vendor_streams"]) == ({}, ["metrics", "quality"])
    assert [call["status"] for call in cortex.called("updateSession")] == ["close"]


@pytest.mark.parametrize(
    ("state", "options", "code", "status", "words"),
    [
        ({"approved": False}, {}, "not-approved", 3, "approved"),
        ({"signed_in": False}, {}, "not-signed-in", 3, "signed in"),
        ({"headsets": {}}, {}, "no-device", 3, "no headset"),
        ({"headsets": {"A": "discovered", "B": "discovered"}}, {}, "which-headset", 2, "A, B"),
        ({}, {"headset": "INSIGHT"}, "no-device", 3, f"only {HEADSET}"),
        ({"licensed": False}, {"streams": "eeg"}, "streams-refused", 1, "paid licence"),
        ({}, {"profile": "desk"}, "no-profile", 1, "desk"),
        ({}, {"ca": ""}, "untrusted-cortex", 1, "cannot trust"),
        ({}, {"ca": __file__}, "bad-certificate", 1, "no certificate"),
        ({}, {"streams": "eeg,motion"}, "bad-option", 2, "motion"),
        ({}, {"marker": "true"}, "bad-option", 2, "marker"),
    ],
)
def test_a_failure_names_its_cause(cortex, state, options, code, status, words):
    vars(cortex).update(state)
    error = failure(**options)
    assert (error.code, error.status) == (code, status)
    assert words in error.message


def test_credentials_go_only_to_a_trusted_cortex_and_are_never_repeated(cortex, tmp_path, monkeypatch):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    assert failure(ca=str(tmp_path / "other.pem")).code == "untrusted-cortex"
    assert failure(url=cortex.url.replace("wss", "ws")).code == "bad-option"
    assert cortex.calls == []
    monkeypatch.setenv("EMOTIV_CLIENT_ID", CLIENT_ID)
    monkeypatch.setenv("EMOTIV_CLIENT_SECRET", "mistyped")
    error = failure()
    assert (error.code, error.status) == ("bad-key", 1)
    assert "mistyped" not in error.message and CLIENT_ID not in error.message


def test_a_headset_is_picked_by_part_of_its_id_and_only_its_own_loss_counts(cortex):
    cortex.headsets["INSIGHT-1"] = "connected"
    with closing(CortexSource(parse_source("emotiv:epocx"))) as source:
        source.open()
        assert source.header["headset"] == HEADSET
        cortex.warn(103, {"headsetId": "INSIGHT-1"})
        cortex.warn(0, {"sessionId": "session-1"})
        with pytest.raises(NeuroError, match="stopped the streams"):
            list(source.records(lambda _: False))


@pytest.mark.parametrize("has_motion", [True, False])
def test_everything_works_without_an_eeg_licence(cortex, neuro, has_motion):
    cortex.licensed, cortex.motion = False, has_motion
    sessions.start("emotiv")
    piped = neuro.spawn_sh("neuro stream | neuro metrics | neuro when 'focus > 0.5' --for 3.5s --once")
    if has_motion:
        direct = neuro.spawn("when", "focus > 0.5 and O1.alpha > 0.4", "--for", "3.5s", "--once")
        neuro("record", "free.jsonl", "--for", "3s")
        assert direct.next("trigger")["values"] == {"focus": 0.7, "O1.alpha": 0.5}
        recorded = neuro("when", "stress < 0.5", "free.jsonl", "--once")
        assert recorded.of("trigger")[0]["values"] == {"stress": 0.2}
        wait_for(lambda: "stillness" in (sessions.status()["metrics"] or {}))
    assert piped.next("trigger")["values"] == {"focus": 0.7}

    def once_measured():
        status = sessions.status()
        return (status["metrics"] or {}).get("focus") and (status["quality"] or {}).get("quality") and status

    status = wait_for(once_measured)
    assert (status["state"], status["reconnections"], status["battery"]) == ("streaming", 0, 81)
    assert (status["metrics"]["focus"], status["quality"]["quality"]) == (0.7, 1)
    assert "refused the stream eeg" in status["warnings"][0] and "paid licence" in status["warnings"][0]
    assert len(status["warnings"]) == (1 if has_motion else 2)
    fixes = [check["fix"] for check in doctor.signal(None) if check["detail"] in status["warnings"]]
    assert "work without it" in fixes[0] and all("help sources emotiv" in fix for fix in fixes)


def test_labels_go_back_and_a_lost_connection_rejoins_the_session(cortex, neuro, home):
    started = neuro("start", "emotiv", "-o", "markers=true").record
    stream = neuro.spawn("stream")
    before = stream.next("eeg")
    label = neuro("label", "eyes closed").record
    ((text, moment),) = wait_for(lambda: cortex.markers)
    assert (text, moment) == ("eyes closed", pytest.approx(label["t"], abs=0.05))
    stream.next("eeg", lambda chunk: chunk["t"] > label["t"] + 0.5)
    cortex.hang_up()
    stream.next("gap", lambda gap: gap["stream"] == "eeg" and "reconnected" in gap["reason"])
    after = stream.next("eeg")
    assert after["sid"] == started["sid"] and after["n"] > before["n"]
    assert [len(of_type(stream.records, kind)) for kind in ("header", "label")] == [1, 1]
    sessions.stop_daemon()
    assert cortex.called("updateSession")[-1]["status"] == "close"
    files = [path for path in home.rglob("*") if path.is_file() and path != keys.path()]
    written = str([started, stream.records, *(path.read_bytes() for path in files)])
    assert [secret for secret in (CLIENT_ID, SECRET, TOKEN) if secret in written] == []


def test_a_lost_headset_is_not_replaced_by_someone_elses(cortex, neuro):
    sessions.start("emotiv", options={"streams": "met"})
    (ours,) = cortex.headsets
    cortex.headsets = {ours: "discovered", "EPOCX-0THER": "connected"}
    cortex.hang_up()
    wait_for(lambda: len(cortex.called("createSession")) > 1)
    assert {params["headset"] for params in cortex.called("createSession")} == {ours}


def test_training_saves_a_profile_that_a_session_can_load(cortex, neuro):
    cortex.failing_rounds = 3
    with pytest.raises(NeuroError, match="failed 3 times"):
        list(emotiv.train(rest=0))
    assert cortex.profiles == {"neuro": []}
    cortex.failing_rounds = 1
    shown = neuro("emotiv", "train", "--profile", "desk", "--rounds", 2, "--rest", 0, "--text").stdout
    assert "too poor" in shown and "push 2/2" in shown and "profile=desk" in shown
    assert cortex.profiles["desk"] == ["neutral", "push"] * 2
    cortex.loaded = None
    command = read(lambda record: record["type"] == "command", profile="desk")[-1]
    assert (command["command"], command["power"]) == ("push", 0.8)


def test_keys_are_private_and_never_shown(neuro):
    said = [
        neuro("key", "add", "emotiv", input=f"\ufeff{CLIENT_ID}\r\n{SECRET} \r\n\r\n"),
        neuro("key", "add", "emotiv", input=SECRET, status=1),
        neuro("key", "add", "emotiv", f"--secret={SECRET}", status=2),
        neuro("key", "list", env={"OPENAI_API_KEY": SECRET}),
    ]
    assert keys.find("emotiv") == {"client_id": CLIENT_ID, "client_secret": SECRET}
    assert stat.S_IMODE(keys.path().stat().st_mode) == 0o600
    assert [(key["name"], key["from"]) for key in said[-1].records] == [
        ("emotiv", "file"),
        ("openai", "environment"),
    ]
    assert SECRET not in str(said) and CLIENT_ID not in str(said)
    assert "not stored" in neuro("key", "remove", "emotiv", "--text").stdout
    assert keys.find("emotiv") is None
    keys.path().chmod(0o644)
    with pytest.raises(NeuroError, match="other users"):
        keys.find("emotiv")


def test_scores_are_held_until_stale_or_contact_is_poor():
    renamed = [name.replace("foc", "attention") for name in COLUMNS["met"]]
    translator = Translator({"met": renamed, "dev": COLUMNS["dev"]}, SETTINGS)

    def focus(t, grade):
        metrics = fed(translator, "dev", [4, 1, [grade] * 14 + [100], 90], t)[-1]
        return metrics["focus"], metrics["missing"].get("focus")

    assert focus(0, 4) == (None, "not sent yet")
    fed(translator, "met", list(SCORES.values()), 1)
    assert [focus(9, 4), focus(10, 1), focus(17, 4)] == [(0.7, None), (None, "poor contact"), (None, "stale")]


@given(st.lists(st.integers(1, 400), min_size=1, max_size=30), st.integers(0, 127))
def test_any_loss_is_counted_exactly(steps, n):
    translator, first, sent = Translator({"eeg": COLUMNS["eeg"]}, SETTINGS), n, []
    for step in steps:
        fed(translator, "eeg", [n % 128, 0, *[n] * 14, 0, 0, []], 1000 + n / 128)
        sent.append((n - first, n))
        n += step
    assert [(c["n"] + i, value) for c in translator.flush() for i, value in enumerate(c["data"][0])] == sent


@pytest.mark.parametrize("order", [1, -1])
def test_a_field_is_not_called_misspelt_before_both_kinds_of_metrics_came(order):
    both = [
        {"type": "metrics", "t": 0, "stillness": 1},
        {"type": "metrics", "t": 5, "vendor": "emotiv", "stress": 0},
    ]
    first, second = both[::order]
    check = FieldCheck([("stress",), ("stillness",), ("stres",)])
    check.start({"streams": {"motion": {}}, "vendor_streams": ["metrics"]})
    check.see(first)
    with pytest.raises(NeuroError, match="'stres'"):
        check.see(second)


def test_a_real_headsets_messages(shared_data):
    """The log's writer had unpacked `fac` and `dev`; they are put back as they were on the wire."""
    with (shared_data / "devices/emotiv/cortex_stream_log.csv").open() as file:
        rows = [row["Message"] for row in csv.DictReader(file)][:2500]
    translator, records = Translator({k: v for k, v in COLUMNS.items() if k != "eeg"}, SETTINGS), []
    for message in (ast.literal_eval(row) for row in rows if row != "Message"):
        if "eyeAct" in message:
            message["fac"] = [message[name] for name in COLUMNS["fac"]]
        if "dev" in message:
            message["dev"] = [4, message["signal"], message["dev"], message["batteryPercent"]]
        records += translator.feed({**message, "rx": message["time"] + 0.02})
    runs = list(translator.flush())
    assert translator.unreadable == 0 and len(runs) > 1
    for run, following in pairwise(runs):  # split only where the logging paused, and by as long
        newest = [chunk["n"] + len(chunk["data"][0]) for chunk in (run, following)]
        assert following["n"] - newest[0] > 32
        assert (newest[1] - newest[0]) / 32 == pytest.approx(following["stamp"] - run["stamp"], abs=0.5)
    assert next(r["focus"] for r in of_type(records, "metrics") if r["focus"]) == 0.202981
    assert of_type(records, "metrics")[0]["channels"]["AF3"]["beta_abs"] == 2.609
    assert of_type(records, "quality")[0]["quality"] == 1


@pytest.mark.parametrize("licensed", [True, False])
@again_if_stalled
def test_a_clench_that_cortex_reports_disarms(cortex, neuro, licensed):
    cortex.licensed, cortex.face = licensed, ["neutral", "neutral", 0.0, "neutral", 0.0]
    with Rig(neuro) as rig:
        sessions.start("emotiv", options=cortex.options)
        rig.arm()
        cortex.face = ["neutral", "neutral", 0.0, "clench", 0.8]
        rig.is_stopped_by("clench")


def test_band_powers_alone_reach_the_history(cortex, neuro):
    sessions.start("emotiv", options={**cortex.options, "streams": "pow"})
    wait_for(lambda: any(session["measured"] for session in past_sessions.list_sessions()))
    sessions.stop()
    assert past_sessions.describe_session()["metrics"]["alpha_abs"] == pytest.approx(5.0)


def test_scores_stamped_behind_the_bands_do_not_restart_the_ambient_line():
    translator, latest = Translator({name: COLUMNS[name] for name in ("met", "pow")}, SETTINGS), Latest()
    for step in range(200):
        records = fed(translator, "pow", [1.0] * len(COLUMNS["pow"]), step / 8)
        if step % 80 == 0:
            records += fed(translator, "met", list(SCORES.values()), step / 8 - 0.01)
        assert records[0]["t"] <= records[-1]["t"]
        for rounding, record in enumerate(records):  # as when the daemon puts them on the data clock
            latest.note({**record, "t": record["t"] - 1e-6 * rounding})
    values = latest.ambient.summary()["values"]
    assert (values["focus"], values["stress"]) == pytest.approx((0.7, 0.2))


WIRED = {"CMS": "TP9", "DRL": "TP10", "LA": "C3", "RA": "C4"}


def test_a_flex_is_connected_with_the_users_mappings_or_cortexs_and_never_a_guess(cortex, home):
    def channels(**options):
        header = read(lambda record: record["type"] == "eeg", **options)[0]
        assert header["mappings"] == WIRED
        return header["streams"]["eeg"]["channels"]

    cortex.headsets = {FLEX: "discovered"}
    assert failure().code == "no-mappings" and not cortex.called("controlDevice")
    assert channels(mappings="cms=TP9, DRL=TP10,LA=C3,RA=C4") == ["C3", "C4"]
    assert "LA at C3, but mappings has it at O1" in failure(mappings="CMS=TP9,DRL=TP10,LA=O1,RA=C4").message
    cortex.headsets[FLEX] = "discovered"
    assert channels() == ["C3", "C4"]

    cortex.headsets, cortex.mappings = {FLEX: "discovered"}, {}
    with (home / "config.toml").open("a") as config:
        config.write('mappings = { CMS = "TP9", DRL = "TP10", LA = "C3", RA = "C4" }\n')
    assert channels() == ["C3", "C4"]
    cortex.headsets = {HEADSET: "discovered"}
    assert "mappings" not in read(lambda _: True)[0]
    for text, fault in {
        "C3": "WIRE=SITE",
        "LI=C3": "no wire",
        "LA=C3,la=C4": "LA twice",
        "LA=C3,LB=c3": "c3 twice",
    }.items():
        assert fault in failure(mappings=text).message


def test_a_flex_that_the_launcher_connected_comes_back_with_the_same_mappings(cortex, neuro):
    cortex.headsets, cortex.mappings = {FLEX: "connected"}, WIRED
    neuro("start", "emotiv")
    cortex.headsets, cortex.mappings = {FLEX: "discovered"}, {}
    cortex.hang_up()
    wait_for(lambda: len(cortex.called("subscribe")) > 1)
    assert cortex.mappings == WIRED


def test_an_mn8_gives_its_attention_and_stress(cortex):
    cortex.headsets = {MN8: "discovered"}
    metrics = read(lambda record: record.get("focus"))[-1]
    assert (metrics["focus"], metrics["stress"], list(metrics["channels"])) == (0.8, 0.4, ["T7", "T8"])


def test_a_nod_is_found_in_the_quaternions():
    translator = Translator({"mot": COLUMNS["mot"]}, SETTINGS)
    for n in range(96):
        pitch = 20 * math.sin(math.pi * (n - 32) / 24) ** 2 * (32 <= n < 56)
        pose = Rotation.from_euler("y", pitch - 70, degrees=True)
        x, y, z, w = pose.as_quat().tolist()
        values = [w, x, y, z, *pose.inv().apply([0, 0, 1]).tolist(), *list(MOTION.values())[7:]]
        fed(translator, "mot", [n % 32, 0, *values], 1000 + n / 32)
    records = [
        {"type": "header", "streams": translator.streams},
        *({**c, "t": c["n"] / 32} for c in translator.flush()),
    ]
    assert [found["gesture"] for found in of_type(run_stage(Gestures(), records), "gesture")] == ["nod"]

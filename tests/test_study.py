"""`neuro study`: its file, its allocation, its visits, and that nothing shown tells a blind study's arms apart."""

import csv
import json
import re
import signal
from collections import Counter

import pytest
from desktops import stand_in
from formats.test_export import validator_errors
from harness import of_type, to_jsonl, wait_for
from mcp_rig import in_process
from scipy import stats
from stim_rig import Rig
from views.test_monitor import next_of, socket_of

from neurocli.api import evidence, processors, sessions, stim, streams
from neurocli.api import study as studies
from neurocli.api.study import Study, lines_of, visit
from neurocli.api.study.design import Arm, Design
from neurocli.api.study.report import report
from neurocli.bridges import monitor
from neurocli.errors import NeuroError
from neurocli.records.notices import collected
from neurocli.stim.ledger import read_log

LOOP = "metrics --only alpha | when 'alpha > 0' --each --cooldown 2s | stim send --target {}"
FILE = """people = ["a", "b", "c", "d"]
block = 2
source = "sim"
calibration = "0s"
duration = "8s"
outcome = {{ metric = "beta_abs", secondary = ["theta_abs"] }}
[arms.control]
{control}
[arms.treated]
{treated}
"""


def written(folder, target="log", control=None, treated=None, **changes):
    loop = LOOP.format(target)
    text = FILE.format(
        control=control or f'pipeline = "{loop} --sham 1"', treated=treated or f'pipeline = "{loop}"'
    )
    for key, value in changes.items():
        text = f"{key} = {value}\n" + re.sub(f"(?m)^{key} = .*\n", "", text)
    if not folder.exists():
        studies.new(str(folder), seed=2)
    (folder / "study.toml").write_text(text)
    return folder


def attend(folder, subject, **setting):
    return visit.run(Study(folder), subject, visit.Setting(**{"speed": 8.0} | setting))


def test_every_block_is_split_evenly_and_every_order_comes():
    design = Design(block=6, arms=dict.fromkeys("xyz", Arm()))
    blocks = [
        tuple(design.arm_at(6 * block + place, seed) for place in range(6))
        for seed in range(30)
        for block in range(30)
    ]
    assert all(Counter(block) == dict.fromkeys("xyz", 2) for block in blocks)
    assert len(set(blocks)) == 90 and stats.chisquare(list(Counter(blocks).values())).pvalue > 0.01


@pytest.mark.parametrize(
    ("changes", "faults"),
    [
        ({"vists": 2, "block": '"4"'}, ["no setting vists", "block cannot be '4'"]),
        ({"people": '["a", "A", "../x"]', "block": 3}, ["listed twice", "'../x' cannot", "split evenly"]),
        ({"duration": '"1s"', "treated": 'pipeline = "metrcs"'}, ["duration: ", "arms.treated: 'metrcs'"]),
        ({"outcome": '{ metric = "alfa" }', "target": "nowhere"}, ["no metric 'alfa'", "nowhere"]),
        ({"treated": 'pipeline = "metrics"'}, ["can be told apart"]),
        ({"control": 'protocol = "sit"', "treated": 'protocol = "alpha-training"'}, ["can be told apart"]),
        ({"control": 'pipeline = "metrics | notify"'}, ["notify would show the arm"]),
        ({"control": 'protocol = "alpha-training"\nyoke = "none.jsonl"'}, ["none.jsonl"]),
        ({"title": "[["}, ["not valid TOML"]),
    ],
)
def test_a_file_is_checked_whole_before_anyone_is_enrolled(home, tmp_path, changes, faults):
    folder = written(tmp_path / "s", **changes)
    with pytest.raises(NeuroError) as caught:
        attend(folder, "a")
    assert [fault for fault in faults if fault not in caught.value.message] == []
    assert [entry["event"] for entry in lines_of(folder / studies.LOG)] == ["sealed"]
    assert sessions.status()["state"] == "none"


def words(shown):
    """All that it says but its numbers, ids and the person's name."""
    text = shown if isinstance(shown, str) else json.dumps(shown)
    return set(re.findall(r"[^\W\d_]{2,}", re.sub(r"\b[0-9a-f]{12}\b|\de-\d", "", text)))


def test_nothing_shown_tells_the_arms_apart_while_the_gate_keeps_its_log(neuro):
    folder, seen, fired, counts = written(neuro.cwd / "s", "box"), {}, {}, {}
    with Rig(neuro) as rig, in_process() as agent:
        dashboard = monitor.start(read_only=True)
        rig.configure(blanking='"20ms"')
        for who in "ab":
            sid = sessions.start("sim", options={"script": "none"}, subject=who, speed=4)["sid"]
            with pytest.raises(NeuroError, match="box is not armed"):
                attend(folder, who)
            rig.arm(budget={"pulses": 50})
            assert [one["pulses_left"] for one in stim.status()["arms"]] == [
                50
            ]  # no visit has touched it yet
            running = neuro.spawn("study", "run", who, "--study", folder, "--text")
            wait_for(lambda: of_type(list(streams.watch("stim", session=None, last=60, duration=0)), "stim"))
            live = {"processors": [one["name"] for one in processors.attached()], "gate": stim.status()}
            done = running.finish()
            assert done.status == 0, done.stderr
            kinds = ("stim", "label", "trigger", "feedback", "tone", "pipeline", "state")
            bus = list(streams.watch(*kinds, session=None, last=60, duration=0))
            spent = [(one["pulses_left"], one["today"]) for one in sessions.status()["stim"]["arms"]]
            assert spent == [(None, {})]
            with socket_of(dashboard) as page:
                told = [next_of(page, "status", where=lambda one: one.get("sid") == sid)["stim"]]  # noqa: B023
                told.append(next_of(page, "event", where=lambda one: '"stim"' in json.dumps(one)))
            top = neuro("top", "--once", folder / Study(folder).attempts()[-1]["recording"]).stdout
            asked = neuro("ask", "--show-context", "--subject", who, "how many pulses did I get?").stdout
            pulses = [
                line for line in (top + asked).splitlines() if re.search(r"box|(?i:sham\b|pulse)", line)
            ]
            assert "box" in top and "sham" not in str(pulses)
            fired[who] = rig.received().count(b"F")
            sessions.stop()
            files = [*folder.glob(f"**/sub-{who}_*.[jt]s*"), *neuro.home.glob(f"events/*{sid}*")]
            assert len(files) > 4
            seen[who] = {
                **live,
                "monitor": told,
                "top and the companion": pulses,
                "terminal": done.stdout + done.stderr,
                "bus": bus,
                "files": "".join(re.sub(r'"data":"[^"]*"', "", path.read_text()) for path in files),
                "log": [one for one in read_log() if one.get("sid") == sid and one["type"] == "stim"],
                "mcp": [one for one in agent("get_stim_status")["log"] if one["type"] == "stim"],
                "session": neuro("session", sid, "--subject", who).record["pulses"],
                "status": next(p for p in studies.status(Study(folder))["people"] if p["subject"] == who),
            }
            counts[who] = len(of_type(bus, "stim"))
        monitor.stop()
        rig.start()
        rig.arm(budget={"pulses": 7})  # outside the study, but the day's dose has its pulses
        assert [(one["pulses_left"], one["today"]) for one in stim.status()["arms"]] == [(7, {})]
    for what, own in seen["a"].items():
        assert words(own) == words(seen["b"][what]), what
    assert not re.search(r"control|treated|sham:box|--sham|sham_share", json.dumps(seen))
    assert all(own["log"] == own["mcp"] == [] for own in seen.values())
    assert min(counts.values()) >= 2 and abs(counts["a"] - counts["b"]) <= 1
    assert report(Study(folder))["arms"] == [] and validator_errors(folder) == []

    assert "--reason" in neuro("study", "unblind", "--study", folder, status=2).stderr
    shown = neuro("study", "unblind", "--study", folder, "--reason", "funds ran out").records
    who = {one["arm"]: one["subject"] for one in shown}
    logged = Counter(bool(one.get("sham")) for one in read_log() if one["type"] == "stim")
    assert (fired[who["control"]], fired[who["treated"]]) == (0, counts[who["treated"]])
    assert logged == {False: counts[who["treated"]], True: counts[who["control"]]}
    for arm, mark in (("control", "sham:box"), ("treated", "stim:box")):
        (events,) = folder.glob(f"sub-{who[arm]}/ses-1/eeg/*_events.tsv")
        assert Counter(re.findall(r"\t(\w+:box)\t", events.read_text())) == {mark: counts[who[arm]]}
    batched = neuro("batch", "metrics --summary --only alpha", folder).of("metrics")
    assert {one["arm"]: one["subject"] for one in batched} == who
    assert "treated" in (folder / "participants.tsv").read_text() and validator_errors(folder) == []
    assert "funds ran out" in neuro("study", "report", "--study", folder).record["methods"]


def test_a_visit_that_is_killed_or_disarmed_is_kept_and_done_again(neuro):
    folder = written(neuro.cwd / "s", duration='"30s"')
    for attempt in (1, 2):
        running = neuro.spawn("study", "run", "a", "--study", folder, "--speed", 3)
        wait_for(lambda: len(Study(folder).attempts()) == attempt and stim.status()["loops"])  # noqa: B023
        if attempt == 1:
            with pytest.raises(NeuroError, match="under way"):
                attend(folder, "a", session="other")
            running.process.send_signal(signal.SIGKILL)
            running.finish()
            wait_for(lambda: not stim.status()["loops"])
        else:
            stim.disarm()
            assert "was disarmed" in running.finish().stderr
    assert attend(folder, "a", speed=30.0)["attempt"] == 3
    assert [one["state"] for one in Study(folder).attempts()] == ["interrupted", "interrupted", "completed"]
    assert len(list(folder.glob("sub-a/ses-1/eeg/*_run-?_eeg.vhdr"))) == 3
    with pytest.raises(NeuroError, match="every visit"):
        attend(folder, "a")
    with pytest.raises(NeuroError, match="TP9 is flat"):
        attend(folder, "b", speed=60.0, options={"script": "0:flat:10m"})
    assert Study(folder).enrolled() == ["a"]
    lacking = LOOP.format("log").replace("> 0", "> O1.alpha")
    other = written(neuro.cwd / "other", treated=f'pipeline = "{lacking}"')
    with pytest.raises(NeuroError, match=r"arms\.treated.*O1"):
        attend(other, "c")
    assert Study(other).enrolled() == []
    with pytest.raises(NeuroError, match="outcome changed"):
        attend(written(folder, duration='"30s"', outcome='{ metric = "alpha" }'), "b")


def test_a_planted_effect_is_found_and_a_person_who_withdraws_is_left_out(neuro):
    folder = written(neuro.cwd / "s", duration='"20s"')
    for seed, who in enumerate("abcd"):
        attend(folder, who, speed=12.0, options={"seed": str(seed), "script": "none", "after_pulse": "shove"})
    study = Study(folder)
    assert len(studies.unblind(study, "a", "a headache")) == 1 and study.is_blind
    studies.unblind(study)
    result = report(study)
    control, treated = ([*arm["people"].values()] for arm in result["arms"])
    primary, secondary = result["effects"]
    assert min(treated) > 1.3 * max(control)
    assert abs(secondary["delta"]) < primary["delta"] / 2  # with two a side, its verdict is left to chance
    assert primary["ci"] == pytest.approx(
        stats.ttest_ind(treated, control, equal_var=False).confidence_interval()
    )
    table, metric = folder / studies.OUTCOMES, primary["metric"]
    values = {who: value for arm in result["arms"] for who, value in arm["people"].items()}
    rows = csv.DictReader(table.read_text().splitlines())
    assert {row["subject"]: float(row[metric]) for row in rows} == pytest.approx(values)
    again = neuro("metrics", "--summary", "--by", "label", next(folder.glob("sub-a/*/eeg/*.vhdr"))).records
    assert [one[metric] for one in again if one.get("label") == "intervention"] == [
        pytest.approx(values["a"], rel=0.1)
    ]
    deleted = neuro("sessions", "delete", "--subject", "d", "--all", "--yes").records
    assert {str(folder / "sub-d"), str(table)} <= {path for one in deleted for path in one["left"]}
    assert not list(neuro.home.glob("studies/*/*/*.d.*")) and list(report(study)["left_out"]) == ["d"]
    assert "\nd," not in table.read_text()


def test_a_yoked_arm_hears_its_partner_or_else_the_pilot(neuro, monkeypatch):
    monkeypatch.setenv(
        "PATH", stand_in(neuro.cwd / "bin", "pw-play", '[ "$1" = --help ] || exec cat >/dev/null')
    )
    arm = 'protocol = "train.toml"'
    folder = written(
        neuro.cwd / "s", control=f'{arm}\nyoke = "pilot.jsonl"\nyoke_to = "treated"', treated=arm
    )
    step = 'text = "Listen."\nduration = "14s"\nfeedback = { field = "alpha" }'
    (folder / "train.toml").write_text(f'name = "mine"\n[[step]]\n{step}\n')
    pilot = {"type": "feedback", "field": "alpha", "value": 0.123, "threshold": 0.1, "level": 0.5}
    (folder / "pilot.jsonl").write_text(to_jsonl([pilot] * 10))
    study, shown = Study(folder), {}
    study.seal_up()
    order = [study.design.arm_at(place, 2) for place in range(4)]
    for seed, who in enumerate("abcd"):
        with collected() as said:
            options = {"seed": str(seed), "script": "none"}
            done = attend(folder, who, options=options, show=shown.setdefault(who, []).extend)
        shown[who] += said
        assert "feedback" not in {record["type"] for record in lines_of(folder / done["recording"])}
    assert {run["arm"] for who in "abcd" for run in evidence.past_runs("mine", who)} == {"blind"}
    assert len({frozenset(words(own)) for own in shown.values()}) == 1
    heard = [
        [
            one["value"]
            for one in lines_of(study.given(attempt))
            if one["type"] == "feedback" and one["threshold"]
        ]
        for attempt in study.attempts()
    ]
    yoked, real = ([place for place in range(4) if order[place] == arm] for arm in study.design.arms)
    assert {mine < theirs for mine, theirs in zip(yoked, real, strict=True)} == {True, False}
    for mine, theirs in zip(yoked, real, strict=True):
        assert heard[mine] and set(heard[mine]) <= ({0.123} if mine < theirs else set(heard[theirs]))

"""`neuro recipes`, what all the scripts have in common, and the closed loops."""

import re
import subprocess
from itertools import pairwise
from statistics import mean

import pytest
from harness import BIN, of_type, wait_for
from recipe_runs import RECIPES, needs, records_in, run, start_sim

from neurocli.api import recipes


def test_recipes_are_listed_and_a_printed_copy_runs(neuro):
    listed = neuro("recipes").records
    assert {each["name"] for each in listed} == {path.stem for path in RECIPES.glob("*.sh")}
    assert all(10 < len(each["summary"]) < 60 and each["needs"] for each in listed)
    result = neuro.sh("neuro recipes drowsiness-alarm > mine.sh && sh mine.sh", status=3)
    assert "neuro start" in result.stderr
    assert (neuro.cwd / "mine.sh").read_text() == (RECIPES / "drowsiness-alarm.sh").read_text()
    assert "smart-alarm" in neuro("recipes", "run", "smart-alrm", status=2).stderr


def test_run_hands_over_flags_and_finds_neuro_on_the_path_of_cron(neuro):
    line = f"PATH=/usr/bin:/bin {BIN}/neuro recipes run weekly-digest --show-context"
    assert "there is no session in" in neuro.sh(line, status=1).stderr


@pytest.mark.parametrize("name", recipes.names())
def test_a_recipe_explains_itself_and_is_documented(neuro, name):
    assert run(neuro, name, "--help").stdout.startswith(recipes.recipe(name)["summary"])
    assert f"`{name}`" in (RECIPES.parent / "docs" / "loops.md").read_text()


@pytest.mark.parametrize(
    "words", ["smart-alarm", "smart-alarm 7", "smart-alarm 07:00 soon", "two-headsets sim", "tmux-bar up"]
)
def test_wrong_arguments_get_the_usage(neuro, words):
    assert re.search(f"neuro recipes run {words.split()[0]}", run(neuro, *words.split(), status=2).stderr)


def test_every_script_passes_shellcheck():
    needs("shellcheck")
    root = RECIPES.parent
    scripts = [*RECIPES.rglob("*.sh"), *(root / "scripts").glob("*.sh"), root / ".ci" / "run"]
    done = subprocess.run(["shellcheck", *scripts], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_alpha_pulses_reach_the_log_and_ending_the_recipe_disarms(neuro):
    neuro("start", "sim")
    assert neuro("stim", "arm", "--allow-replay").record["armed"]
    before = set(neuro.processes())
    settings = {"LEAD": "500ms", "MIN_INTERVAL": "0.5s", "DURATION": "10m"}
    recipe = neuro.spawn_sh(f"exec sh '{RECIPES}/alpha-locked-pulses.sh'", env=settings)
    pulses = [recipe.next("stim", lambda pulse: pulse["ok"]) for _ in range(2)]
    assert {(pulse["target"], pulse["why"]) for pulse in pulses} == {("log", "TP9 8-12 Hz at 0°")}
    recipe.process.terminate()
    assert recipe.finish().status == 143
    assert not neuro("stim", "status").record["armed"]
    wait_for(lambda: set(neuro.processes()) <= before, "the recipe's pipeline to end")


def test_slow_wave_sounds_are_rehearsed_on_the_log(neuro):
    neuro("start", "sim", "--speed", "8")
    # The simulated person is awake, so the thresholds for deep sleep are lowered.
    settings = {"MIN_AMPLITUDE": "0", "CONDITION": "delta > 0", "CHANNEL": "TP9", "LEAD": "1s"}
    result = neuro.sh(f"sh '{RECIPES}/slow-wave-sound.sh'", status=None, env=settings | {"DURATION": "40s"})
    pulses = result.of("stim")
    assert result.status == (0 if all(pulse["ok"] for pulse in pulses) else 4)  # a busy machine is late
    assert {(pulse["target"], pulse["why"]) for pulse in pulses} == {("log", "TP9 0.5-2 Hz at 0°")}
    assert all(b - a > 2 for a, b in pairwise(sorted(pulse["t"] for pulse in pulses if pulse["ok"])))


def test_the_sham_loop_withholds_some_pulses_and_sums_up_each_half(neuro):
    needs("jq")
    start_sim(neuro, speed=10)
    settings = {"CONDITION": "alpha > 0", "COOLDOWN": "4.5s", "SEED": "1", "LOG": "run.jsonl"}
    result = run(neuro, "sham-loop", "24s", status=None, **settings)
    logged = records_in(neuro.cwd / "run.jsonl")
    assert not (neuro.cwd / "run.jsonl").stat().st_mode & 0o077
    pulses = [pulse for pulse in of_type(logged, "stim") if pulse["ok"] or pulse.get("sham")]
    assert result.status == (0 if pulses == of_type(logged, "stim") else 4)  # a busy machine is late
    windows = [window for window in of_type(logged, "metrics") if not window["artifact"]]
    assert [outcome["half"] for outcome in result.records] == ["real", "sham"]
    for outcome in result.records:
        times = [pulse["t"] for pulse in pulses if pulse["ok"] == (outcome["half"] == "real")]
        after = [[window["alpha"] for window in windows if t + 2 <= window["t"] <= t + 4] for t in times]
        means = [mean(values) for values in after if values]
        assert (outcome["pulses"], outcome["mean"]) == (len(means), pytest.approx(mean(means)))
    assert "exists" in run(neuro, "sham-loop", status=1, **settings).stderr

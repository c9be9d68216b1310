from itertools import pairwise
from pathlib import Path

from harness import wait_for

RECIPES = Path(__file__).resolve().parents[1] / "recipes"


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

"""What `neuro setup` finds and saves. It keeps no progress of its own: the settings and baselines say what is done."""

from neurocli import config


def is_simulator(source: str) -> bool:
    return source.partition(":")[0] == "sim"


def steps_left() -> list[str]:
    """Which of `source` and `calibration` are still to do, in that order. A model is optional, so it is no step."""
    if not (source := config.default_source()):
        return ["source", "calibration"]
    baselines = config.subject_folder("baselines", None).glob("*.json")
    is_calibrated = any(path.name.startswith("sim-") == is_simulator(source) for path in baselines)
    return [] if is_calibrated else ["calibration"]

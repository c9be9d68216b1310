"""A study's result by arm, its methods as they were recorded, and its answers to the CRED-nf checklist."""

import csv
import io
import re
import time
from collections import Counter
from collections.abc import Iterator
from statistics import fmean, median, stdev

from neurocli.api.study import OUTCOMES, REPORT, Study, lines_of
from neurocli.api.study.design import MEASURES, Arm
from neurocli.errors import NeuroError, file_error, printable
from neurocli.history.comparison import RISK
from neurocli.history.groups import between
from neurocli.history.statistics import half_width
from neurocli.records.files import replace_file
from neurocli.records.practice import ArmEffect, ArmResult, StudyReport
from neurocli.records.types import Record, unchecked

# Ros et al. 2020, Brain 143: 1674. The numbers are theirs, and the words are not.
_CHECKLIST = {
    "1a": "Preregistration",
    "1b": "Reason for the sample size",
    "2a": "Control group",
    "2b": "Double blinding",
    "2c": "Blinding of raters and analysts",
    "2d": "Check that the blinding held",
    "2e": "Usual care as a benchmark",
    "3a": "Psychosocial factors",
    "3b": "Strategy that was suggested",
    "3c": "Strategies that were used",
    "3d": "Processing and artefact handling, live",
    "3e": "Artefacts by group",
    "4a": "Feature that was fed back",
    "4b": "Schedule of reward",
    "4c": "Form of the feedback",
    "4d": "Activity and feedback as given",
    "4e": "Hardware and software",
    "5a": "Success of regulation",
    "5b": "Course over the visits",
    "5c": "Comparison with the control",
    "6a": "Clinical or behavioural outcome",
    "6b": "Relation of regulation to behaviour",
    "7a": "Open materials and data",
}


def report(study: Study) -> StudyReport:
    """It is also written to the study's folder, with each visit's values. While blind, it has nothing by arm."""
    study.require_unchanged()
    if not any(visit["state"] == "completed" for visit in study.attempts()):
        raise NeuroError("no-visits", "no visit has been completed", "Begin with: neuro study run SUBJECT")
    arms, effects, left_out = ([], [], {}) if study.is_blind else _results(study)
    methods = _methods(study)
    answers = _answers(study, methods, arms, effects)
    result: StudyReport = {
        "type": "study_report",
        "title": study.design.title or study.folder.name,
        "path": str(study.folder / REPORT),
        "blind": study.is_blind,
        "arms": arms,
        "effects": effects,
        "left_out": left_out,
        "methods": " ".join(filter(None, methods.values())),
        "checklist": [
            {"item": i, "topic": topic, "answer": answers.get(i)} for i, topic in _CHECKLIST.items()
        ],
    }
    replace_file(study.folder / REPORT, "\n".join(_markdown(result)).encode())
    return result


def _results(study: Study) -> tuple[list[ArmResult], list[ArmEffect], dict[str, str]]:
    design, allocated = study.design, study.arms()
    measured: dict[str, dict[int, Record]] = {who: {} for who in allocated}
    for visit in (one for one in study.attempts() if one["state"] == "completed"):
        for outcome in (one for one in lines_of(study.given(visit)) if one["type"] == "visit_outcome"):
            measured[visit["subject"]][visit["visit"]] = {**outcome, "clean": visit.get("clean")}
    if len(formulas := {one["formula"] for own in measured.values() for one in own.values()} - {None}) > 1:
        message = f"the visits were measured in different ways: {', '.join(sorted(formulas))}"
        raise NeuroError("different-formulas", message, "Measure the BIDS tree afresh, with neuro batch.")
    _write_outcomes(study, allocated, measured)

    def values(arm: str, metric: str) -> dict[str, float]:
        found = {
            who: _of_person(study, own, metric) for who, own in measured.items() if allocated[who] == arm
        }
        return {who: value for who, value in found.items() if value is not None}

    arms: list[ArmResult] = []
    primary, (control, *others) = design.outcome.metric, design.arms
    for arm in design.arms:
        visits = [pair for who, own in measured.items() if allocated[who] == arm for pair in own.items()]
        people = values(arm, primary)
        mean, n = _mean(list(people.values())), len(people)
        reach = half_width(stdev(people.values()) ** 2 / n, n - 1, RISK) if n > 1 else None
        by_visit = [
            _mean([one["values"][primary] for number, one in visits if number == wanted])
            for wanted in range(1, design.visits + 1)
        ]
        ci = None if mean is None or reach is None else [mean - reach, mean + reach]
        clean = _mean([one["clean"] for _, one in visits])
        given = dict(sum((Counter(one["given"]) for _, one in visits), Counter[str]()))
        arms.append(
            ArmResult(
                arm=arm,
                metric=primary,
                n=n,
                mean=mean,
                ci=ci,
                people=people,
                by_visit=by_visit,
                clean=clean,
                given=given,
            )
        )
    effects: list[ArmEffect] = []
    for metric in design.metrics:
        tests = len(others) * (1 if metric == primary else len(design.metrics) - 1)
        for arm in others:
            effect = between(values(control, metric), values(arm, metric), tests)
            effects.append(
                {
                    "metric": metric,
                    "primary": metric == primary,
                    "arm": arm,
                    "control": control,
                    **unchecked(vars(effect)),
                    "tests": tests,
                    "verdict": effect.verdict,
                }
            )
    analysed = {who for arm in arms for who in arm["people"]}
    left_out = {
        who: f"no clean {primary} at a visit that counts" if own else "no completed visit, or it was deleted"
        for who, own in measured.items()
        if who not in analysed
    }
    return arms, effects, left_out


def _write_outcomes(study: Study, allocated: dict[str, str], measured: dict[str, dict[int, Record]]) -> None:
    """A row for each completed visit: the very values that the arms are compared on."""
    metrics, path = study.design.metrics, study.folder / OUTCOMES
    table = csv.writer(text := io.StringIO(), lineterminator="\n")
    table.writerow(["subject", "arm", "visit", "clean", *metrics])
    for who, own in measured.items():
        for number, one in own.items():
            table.writerow([who, allocated[who], number, one["clean"], *map(one["values"].get, metrics)])
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise file_error(path.parent, error, "write") from error
    replace_file(path, text.getvalue().encode())


def _mean(values: list[float | None]) -> float | None:
    return fmean(known) if (known := [value for value in values if value is not None]) else None


def _of_person(study: Study, visits: dict[int, Record], metric: str) -> float | None:
    values: dict[int, float | None] = {number: one["values"][metric] for number, one in visits.items()}
    first, last, measure = values.get(1), values.get(study.design.visits), study.design.outcome.measure
    if measure == "change":
        return None if first is None or last is None else last - first
    return last if measure == "last" else _mean(list(values.values()))


def _arm_words(name: str, arm: Arm) -> str:
    params = "".join(f", {key} {value}" for key, value in arm.params.items())
    what = f"the protocol {arm.protocol}{params}" if arm.protocol else f"the pipeline “{arm.pipeline}”"
    partner = f"a partner's same visit in arm {arm.yoke_to}, or else to " * bool(arm.yoke_to)
    yoke = f", with feedback yoked to {partner}the recording {arm.yoke}" * bool(arm.yoke)
    return f"Arm {name} had {what if arm.protocol or arm.pipeline else 'no loop'}{yoke}."


def _day(t: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(t))


def _methods(study: Study) -> dict[str, str]:
    """The paragraph's sentences, by topic."""
    design, attempts, sealed = study.design, study.attempts(), study.events("sealed")[0]
    done = [visit for visit in attempts if visit["state"] == "completed"]
    headsets = {f"{v['source']} ({', '.join(v['eeg']['channels'])}; {v['eeg']['rate']:g} Hz)" for v in done}
    clean = [visit["clean"] for visit in done if visit.get("clean") is not None]
    calibrated = sum(visit["calibrated"] for visit in done)
    blinding = ["The study was not blind."]
    if design.blind:
        blinding = [
            f"The software hid the arm from operator and participant in {sum(v['blind'] for v in done)}"
            f" of the {len(done)} completed visits."
        ]
    for entry in study.events("unblinded"):
        who = f"Participant {entry['subject']}" if entry["subject"] else "The study"
        why = f" (reason given: {entry['reason']})" if entry["reason"] else ""
        left = entry["visits_left"]
        when = f"with {left} visit{'s' * (left > 1)} to come" if left else "after the last visit"
        blinding.append(f"{who} was unblinded on {_day(entry['time'])}, {when}{why}.")
    seed = "a sealed seed" if study.is_blind else f"the seed {study.seed}"
    others = ", ".join(design.metrics[1:])
    first, last = _day(done[0]["time"]), _day(done[-1]["time"])
    dates = f"on {first}" if first == last else f"from {first} to {last}"
    return {
        "allocation": f"Of {len(design.people)} people planned, {len(study.enrolled())} were enrolled, and were"
        f" allocated in that order to {len(design.arms)} arms in permuted blocks of {design.block}, from {seed},"
        f" which was {'chosen by the researcher' if sealed['chosen'] else 'drawn at random'}.",
        "visits": f"Each person was to have {design.visits} visit{'s' * (design.visits > 1)}. In all, {len(done)}"
        f" {'were' if len(done) > 1 else 'was'} completed, {dates}."
        + f" Attempts that were not completed ({len(attempts) - len(done)}) are not analysed."
        * (len(attempts) > len(done)),
        "equipment": f"EEG was recorded from {' and '.join(sorted(headsets))} with neuro"
        f" {' and '.join(sorted({visit['version'] for visit in done}))}.",
        "procedure": f"Visits began once {design.least_good:.0%} of the electrodes were good."
        + f" A calibration with eyes open and closed ({design.calibration} each) came first in {calibrated} of them."
        * bool(calibrated)
        + " The intervention lasted a median of"
        f" {median(v['end'] - v['begin'] for v in done):.0f} s.",
        "arms": " ".join(_arm_words(name, arm) for name, arm in design.arms.items()),
        "blinding": " ".join(blinding),
        "outcome": f"The primary outcome, fixed on {_day(study.events('fixed')[0]['time'])} at the first enrolment,"
        f" was the mean of {design.outcome.metric} over the clean 2 s windows of the intervention, without a"
        f" personal baseline, {MEASURES[design.outcome.measure]}.",
        "quality": f"On average {fmean(clean):.0%} of the windows had no artefact or bad electrode."
        if clean
        else "",
        "statistics": f"Each arm is compared with {next(iter(design.arms))} by Welch's t test, with the person as"
        " the unit and 95% intervals, widened by Bonferroni's rule for the number of comparisons"
        + (f", separately for the secondary outcomes ({others})." if others else "."),
    }


def _answers(
    study: Study, methods: dict[str, str], arms: list[ArmResult], effects: list[ArmEffect]
) -> dict[str, str]:
    """Only what the recordings and the log can say."""
    design, folder = study.design, study.folder
    answers = {
        "2a": f"{methods['allocation']} The control is {next(iter(design.arms))}.",
        "2b": methods["blinding"],
        "2c": "No rater: the software measured the outcome at the end of each visit. " + methods["outcome"],
        "4e": methods["equipment"],
    }
    if fields := sorted({name for arm in design.arms.values() for name in arm.feedback(folder)[0]}):
        steps = [step for arm in design.arms.values() if arm.protocol for step in arm.practice(folder).steps]
        rewarded = [(step.text, step.feedback) for step in steps if step.feedback]
        rules = {
            f"the best {one.share:.0%} of the last 30 s of {one.field} ({one.direction})"
            for _, one in rewarded
        }
        answers |= {
            "3d": "Feedback was silent in windows with a blink, muscle or bad electrodes. " + methods["arms"],
            "4a": f"{', '.join(fields)}, as neuro metrics --list defines it.",
            "4b": f"Rewarded: {'; '.join(sorted(rules))}." if rules else "Continuous, with no threshold.",
            "4c": "Sound: a tone whose pitch follows the value.",
        }
        if rewarded:
            answers["3b"] = "The instruction was: " + " ".join(dict.fromkeys(text for text, _ in rewarded))
    if arms:
        given = (
            f"{a['arm']}: {', '.join(f'{n} {k}' for k, n in a['given'].items()) or 'nothing'}" for a in arms
        )
        course = (f"{arm['arm']}: {', '.join(map(_figure, arm['by_visit']))}" for arm in arms)
        clean = (f"{arm['arm']} {_figure(arm['clean'])}" for arm in arms)
        answers |= {
            "3e": f"The share of clean windows was: {', '.join(clean)}.",
            "4d": f"{'; '.join(given)}. Each is in the recordings, with the raw EEG.",
            "5b": f"Mean {design.outcome.metric} at each visit. {'; '.join(course)}.",
            "5c": " ".join(effect_words(effect) for effect in effects if effect["primary"]),
        }
        if design.outcome.metric in fields:
            answers["5a"] = " ".join(map(arm_words, arms))
    return answers


def _figure(value: float | None) -> str:
    return "–" if value is None else f"{value:.3g}"


def _interval(ci: list[float] | None) -> str:
    return f" ({_figure(ci[0])} to {_figure(ci[1])})" if ci else ""


def arm_words(arm: Record) -> str:
    """One arm's primary outcome, as a sentence."""
    return f"{arm['arm']}: {arm['metric']} {_figure(arm['mean'])}{_interval(arm['ci'])}, n = {arm['n']}."


def effect_words(effect: Record) -> str:
    """One comparison, as a sentence."""
    test = effect["reason"] or f"corrected p = {effect['p_corrected']:.2g}"
    size = f"{_figure(effect['delta'])}{_interval(effect['ci'])}"
    return (
        f"{effect['metric']}, {effect['arm']} minus {effect['control']}: {size}, {test}: {effect['verdict']}."
    )


def _markdown(result: StudyReport) -> Iterator[str]:
    def text(words: str) -> str:
        return re.sub(r"([\\`*_<>\[\]|#&])", r"\\\1", printable(words))

    yield f"# {text(result['title'])}\n\n## Result\n"
    if result["blind"]:
        yield "The study is still blind, so nothing is given by arm."
    yield from (f"- {text(arm_words(arm))}" for arm in result["arms"])
    for effect in result["effects"]:
        yield f"- {'Primary' if effect['primary'] else 'Secondary'}: {text(effect_words(effect))}"
    yield from (f"- {who} is left out: {text(why)}." for who, why in result["left_out"].items())
    yield f"\n## Methods\n\n{text(result['methods'])}\n\n## CRED-nf checklist\n"
    yield "| Item | Topic | Answer |\n| --- | --- | --- |"
    for item in result["checklist"]:
        yield f"| {item['item']} | {item['topic']} | {text(item['answer'] or 'For the authors to answer.')} |"
    yield ""

"""How metrics move over weeks, and how they differ on the days that have a label."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from statistics import fmean

import numpy as np

from neurocli import config
from neurocli.api.compare import chosen_metrics
from neurocli.api.history import file_behind, history
from neurocli.api.setup import END_LABEL
from neurocli.errors import NeuroError, UsageError, suggest
from neurocli.history.labels import labels_of
from neurocli.history.metrics import SessionMeans, is_of_eeg, montage_of, preferred_formula, session_means
from neurocli.history.references import of_task, parse_period, sessions_of, without_calibration
from neurocli.history.regression import Array, Fit, fit
from neurocli.history.sessions import ACTIVITIES, Entry, Span, Stretch, activity_of
from neurocli.history.statistics import half_width
from neurocli.history.store import Store
from neurocli.records.blocks import folded
from neurocli.records.formulas import FIRST_VERSION, OWN_BAND, is_share
from neurocli.records.results import Trend, TrendContrast, TrendPoint, TrendSummary
from neurocli.records.types import Record

PERIODS = ("day", "week", "session")
USUAL = {"waking": ("relaxation", "focus", "drowsiness", "stress"), "night": ("delta", "hr")}
RISK = 0.05
"""Of any false verdict among all those of one run."""
LEAST_SECONDS, LEAST_DAYS, LEAST_DAYS_A_SIDE = 20.0, 5, 3
NO_CAUSE = "This shows no cause: days with the label may differ in sleep, work, time of day and much else."
_LONGEST_BY_DAY, _LEAST_CALENDAR_DAYS = 92, 3
_EVER = "5200w"
_PLURALS = {"waking": "waking sessions", "night": "nights", "replay": "replays", "simulation": "simulations"}


def trend(
    metrics: Sequence[str] | str = (),
    over: str = "8w",
    *,
    by: str | None = None,
    task: str | None = None,
    with_label: str | None = None,
    series: str | None = None,
    subject: str | None = None,
) -> list[Record]:
    """`trend_point` records, a `trend` for each series and metric, any `trend_contrast`, and one `trend_summary`.

    `over` is a period, like `8w` or `2026-03-01..2026-03-31`. `by` is `day`, `week` or `session`, and changes only
    the points. `with_label` sets the days that have that label against the others. Waking sessions and nights are
    each a series; `series` chooses one, or `replay` or `simulation`. Where sessions are too few or cannot be
    compared, `verdict` is None and `reason` says why.
    """
    for what, given, known in (("--by", by, PERIODS), ("--series", series, ACTIVITIES)):
        if given is not None and given not in known:
            raise UsageError("usage", f"{what} cannot be {given!r}", suggest(given, known))
    if not (period := parse_period(over)):
        hint = "Write it like 8w, 30d, last-week or 2026-03-01..2026-03-31."
        raise UsageError("bad-reference", f"{over!r} is not a period", hint)
    given_names = [metrics] if isinstance(metrics, str) else metrics
    names = [name.strip() for words in given_names for name in words.split(",") if name.strip()]
    with history() as db:
        own = sessions_of(db, subject := config.subject(subject))
        query = "SELECT session FROM labels WHERE folded = ? AND author = 'protocol'"
        setups = {session for (session,) in db.execute(query, (END_LABEL,))}
        ever = [Span.whole(entry) for entry in reversed(own) if entry.id not in setups]
        ever = of_task(db, task, ever) if task is not None and own else ever
        # A session that reaches into the period counts whole, so that its mean does not move with the clock.
        spans = [span for span in ever if span.cut(*map(span.session.data_time, period))]
        practised = _days_practised(db, ever, series or "waking")
        known_keys = list(dict.fromkeys(key for entry in own for key in entry.keys))
        keys = chosen_metrics(names, known_keys, "no session") if names and own else names
        wanted = keys or [key for usual in USUAL.values() for key in usual]
        found = session_means(Stretch(over, db, without_calibration(db, spans)), wanted)
        label = None if with_label is None else with_label.removeprefix("label:")
        marked = set[int]() if label is None else _days_with(db, own, subject, label)

    shown = [series] if series else [name for name in USUAL if any(one.activity == name for one in found)]
    courses = [course for name in shown or ["waking"] for course in _courses(name, found, keys)]
    kept = [one for one in found if one.activity in shown]
    warnings = [
        f"the {count} {name}(s) are left out: see neuro trend --series {name}"
        for name, count in Counter(one.activity for one in found if one.activity not in shown).items()
        if not series
    ]
    warnings += dict.fromkeys(warning for course in courses for warning in course.warnings)
    days = [_day(one) for one in kept]
    last = date.fromtimestamp(min(period[1] - 1, datetime.now().timestamp())).toordinal()
    first, last = min(days, default=last), max([last, *days])
    by = by or ("day" if last - first < _LONGEST_BY_DAY else "week")

    lines = [course.line() for course in courses]
    contrasts = [course.contrast(marked) for course in courses] if label is not None else []
    tested = sum(isinstance(one, Fit) for one in (*lines, *contrasts))
    risk = RISK / max(tested, 1)
    practice = _practice([one for one in kept if one.activity != "night"])
    streak, longest = _streaks({day for day in practised if day <= last}, last)
    summary: TrendSummary = {
        "type": "trend_summary",
        "over": over,
        "by": by,
        "task": task,
        "first_day": _iso(first),
        "last_day": _iso(last),
        "sessions": sum(one.activity != "night" for one in kept),
        "sids": [one.session.sid for one in kept],
        "nights": sum(one.activity == "night" for one in kept),
        "minutes": round(sum(practice.values()), 1),
        "practice": {_iso(day): round(minutes, 1) for day, minutes in practice.items()},
        "streak": streak,
        "longest_streak": longest,
        "tested": tested,
        "level": 1 - RISK,
        "warnings": warnings,
    }
    return [
        *(point for course, line in zip(courses, lines, strict=True) for point in course.points(by, line)),
        *(course.trend_record(line, risk) for course, line in zip(courses, lines, strict=True)),
        *(
            course.contrast_record(one, risk, label or "", marked)
            for course, one in zip(courses, contrasts, strict=False)
        ),
        summary,
    ]


def trend_of(reference: str, metrics: Sequence[str] = (), subject: str | None = None) -> list[Record]:
    """The trend in a period, in `task:NAME`, or in both, as in `task:sit#8w`."""
    parts = reference.split("#", 1)
    task = next((part for part in parts if part.startswith("task:")), None)
    over = "#".join(part for part in parts if part is not task) or _EVER
    return trend(metrics, over, task=task and task.removeprefix("task:"), subject=subject)


def over_days(reference: str, metrics: Sequence[str] = (), subject: str | None = None) -> list[Record] | None:
    """`trend_of`, if the reference names sessions on enough days that a calendar is the way to see them."""
    if file_behind(reference) or not all(
        part.startswith("task:") or parse_period(part) for part in reference.split("#", 1)
    ):
        return None
    with suppress(NeuroError):  # whoever reads the reference next says what is wrong with it
        records = trend_of(reference, metrics, subject)
        if any(record["type"] == "trend" and record["days"] >= _LEAST_CALENDAR_DAYS for record in records):
            return records
    return None


def _days_practised(db: Store, spans: list[Span], series: str) -> set[int]:
    """In the whole history, since a streak may be longer than the period."""
    return {
        date.fromtimestamp(span.session.unix_time(span.begin)).toordinal()
        for span in spans
        if span.end - span.begin >= LEAST_SECONDS and activity_of(db, span.session) == series != "night"
    }


def _days_with(db: Store, own: list[Entry], subject: str | None, text: str) -> set[int]:
    if not (labels := labels_of(db, own, subject, text=text) if text.strip() else []):
        known = list(dict.fromkeys(label["text"][:60] for label in labels_of(db, own, subject)[::-1]))[:2000]
        hint = suggest(text, known, "Labels") if known else "There are none. Add one with: neuro label TEXT"
        raise NeuroError("unknown-reference", f"no label reads {text!r}", hint)
    return {date.fromtimestamp(label["time"]).toordinal() for label in labels}


def _day(one: SessionMeans) -> int:
    """A night belongs to the day of its evening."""
    evening = timedelta(hours=12 if one.activity == "night" else 0)
    return (datetime.fromtimestamp(one.began) - evening).toordinal()


def _iso(day: int) -> str:
    return date.fromordinal(day).isoformat()


def _midnight(day: int) -> float:
    return datetime.combine(date.fromordinal(day), time()).timestamp()


def _practice(sessions: list[SessionMeans]) -> dict[int, float]:
    """The minutes of each day, whatever the signal was like."""
    minutes: dict[int, float] = defaultdict(float)
    for one in sessions:
        if one.duration >= LEAST_SECONDS:
            minutes[_day(one)] += one.duration / 60
    return dict(sorted(minutes.items()))


def _streaks(days: set[int], last: int) -> tuple[int, int]:
    """The days in a row up to the last, which may still be to come; and the most ever in a row."""
    runs: dict[int, int] = {}
    for day in sorted(days):
        runs[day] = runs.get(day - 1, 0) + 1
    return runs.get(last, runs.get(last - 1, 0)), max(runs.values(), default=0)


def _courses(series: str, found: list[SessionMeans], keys: list[str]) -> list["_Course"]:
    own = [one for one in found if one.activity == series]
    usual = USUAL.get(series, USUAL["waking"])
    # The first formulas took `stress` from the EEG. Beside newer sessions it is shown only when asked for.
    newer = {
        key for one in own for key, made in one.formulas.items() if made.partition(";")[0] != FIRST_VERSION
    }
    for known in (newer, {key for one in own for key in one.means}, usual[:1]):
        keys = keys or [key for key in usual if key in known]
    return [_Course.of(series, key, own) for key in keys]


@dataclass(frozen=True)
class _Course:
    """One metric in the sessions of one series that can be compared, and the mean of each day's sessions."""

    series: str
    key: str
    sessions: list[SessionMeans]
    apart: int
    warnings: list[str]
    days: Array
    values: Array
    tasks: Array
    """Each task's share of each day's sessions."""

    @classmethod
    def of(cls, series: str, key: str, found: list[SessionMeans]) -> "_Course":
        measured = [one for one in found if one.seconds.get(key, 0) >= LEAST_SECONDS]
        formula = preferred_formula(measured, key)
        alike = [one for one in measured if one.formulas[key] == formula]
        montages = Counter(montage_of(one.session) for one in reversed(alike))
        usual = max(montages, key=montages.__getitem__, default=None)
        kept = [one for one in alike if montage_of(one.session) == usual or not is_of_eeg(key)]
        left_out = {
            f"have under {LEAST_SECONDS:g} s of good signal": sum(
                one.usable < LEAST_SECONDS for one in found
            ),
            "were measured by other formulas, filters or programs"
            + ", or with other edges" * (OWN_BAND in (formula or "")): len(measured) - len(alike),
            "were recorded with other electrodes": len(alike) - len(kept),
        }
        warnings = [
            f"the trend leaves out {n} of the {_PLURALS[series]}, which {why}"
            for why, n in left_out.items()
            if n
        ]
        days, day = np.unique(np.array([_day(one) for one in kept], float), return_inverse=True)
        names, task = np.unique([folded(one.session.task or "") for one in kept], return_inverse=True)
        counts, tasks = np.bincount(day), np.zeros((len(days), len(names)))
        np.add.at(tasks, (day, task), 1 / counts[day])
        values = np.bincount(day, [one.means[key] for one in kept]) / counts
        if len(names) > 1:
            warnings.append(
                f"the {_PLURALS[series]} are of {len(names)} tasks, and verdicts compare within each"
            )
        return cls(series, key, kept, len(measured) - len(kept), warnings, days, values, tasks)

    def line(self) -> Fit | str:
        """The slope for each week, or why there is none."""
        if len(self.days) < LEAST_DAYS:
            count = f"{len(self.sessions)} on {len(self.days)} day(s), and {LEAST_DAYS} days are needed"
            if self.apart:
                return (
                    f"too few sessions can be compared: {count}; {self.apart} more were measured differently"
                )
            return (
                f"too few sessions: {count}"
                if self.sessions
                else f"too few sessions: none in this period has {self.key}"
            )
        return (
            fit(self.days, self.values, self.tasks, (self.days - self.days[0]) / 7)
            or "the sessions cannot be compared, as too few share a task: choose one with --task"
        )

    def contrast(self, marked: set[int]) -> Fit | str:
        """What the `marked` days add to a line through all of them, or why that cannot be told."""
        has = np.isin(self.days, list(marked))
        if min(has.sum(), (~has).sum()) < LEAST_DAYS_A_SIDE:
            return (
                f"too few days: {has.sum()} with the label and {(~has).sum()} without,"
                f" and {LEAST_DAYS_A_SIDE} of each are needed"
            )
        others = np.column_stack([self.tasks, self.days - self.days[0]])
        return (
            fit(self.days, self.values, others, has.astype(float))
            or "the days cannot be compared, as the label cannot be told apart from the task"
        )

    def trend_record(self, line: Fit | str, risk: float) -> Trend:
        record: Trend = {
            "type": "trend",
            "series": self.series,
            "metric": self.key,
            "slope": None,
            "ci": None,
            "verdict": None,
            "mean": _mean(self.values),
            "line": None,
            "sessions": len(self.sessions),
            "days": len(self.days),
            "sessions_apart": self.apart,
        }
        if isinstance(line, str):
            return {**record, "reason": line}
        weeks = (self.days - self.days.mean()) / 7
        low, slope, high = self._limited(line, risk, 1 / np.ptp(weeks))
        ends = self.values.mean() + slope * weeks[[0, -1]]
        ends = ends.clip(0, 1) if self._is_share else ends
        record["line"] = {_iso(int(self.days[place])): float(ends[place]) for place in (0, -1)}
        record["verdict"] = "rising" if low > 0 else "falling" if high < 0 else "unclear"
        return {**record, "slope": slope, "ci": [low, high]}

    def contrast_record(self, found: Fit | str, risk: float, label: str, marked: set[int]) -> TrendContrast:
        has = np.isin(self.days, list(marked))
        record: TrendContrast = {
            "type": "trend_contrast",
            "series": self.series,
            "metric": self.key,
            "label": label,
            "with_label": _mean(self.values[has]),
            "without": _mean(self.values[~has]),
            "days_with": int(has.sum()),
            "days_without": int((~has).sum()),
            "delta": None,
            "ci": None,
            "verdict": None,
            "note": NO_CAUSE,
        }
        if isinstance(found, str):
            return {**record, "reason": found}
        low, delta, high = self._limited(found, risk, 1)
        record["verdict"] = "higher" if low > 0 else "lower" if high < 0 else "unclear"
        return {**record, "delta": delta, "ci": [low, high]}

    @property
    def _is_share(self) -> bool:
        return is_share(self.key, self.sessions[0].formulas[self.key] if self.sessions else "")

    def _limited(self, found: Fit, risk: float, most: float) -> list[float]:
        """The estimate between its limits. A share cannot change by more than `most`."""
        (low, high), most = found.interval(risk), most if self._is_share else math.inf
        return [float(min(max(value, -most), most)) for value in (low, found.estimate, high)]

    def points(self, by: str, line: Fit | str) -> Iterator[TrendPoint]:
        """An interval comes from the scatter between days, of which one session by itself shows nothing."""
        groups: dict[int, list[SessionMeans]] = defaultdict(list)
        for number, one in enumerate(self.sessions):
            day = _day(one)
            groups[{"session": number, "day": day, "week": day - (day - 1) % 7}[by]].append(one)
        unit = half_width(1, line.freedom, RISK) if isinstance(line, Fit) else 0
        for start, own in sorted(groups.items()):
            days = sorted({_day(one) for one in own})
            mean = fmean(fmean(one.means[self.key] for one in own if _day(one) == day) for day in days)
            reach = unit * line.variance_of_mean(np.array(days)) ** 0.5 if isinstance(line, Fit) else None
            is_one = by == "session"
            yield {
                "type": "trend_point",
                "series": self.series,
                "metric": self.key,
                "date": _iso(days[0] if is_one else start),
                "start": own[0].began if is_one else _midnight(start),
                "end": own[0].began + own[0].duration
                if is_one
                else _midnight(start + (7 if by == "week" else 1)),
                "mean": mean,
                "ci": None if reach is None else self._around(mean, reach),
                "minutes": round(sum(one.seconds[self.key] for one in own) / 60, 1),
                "sessions": len(own),
            }

    def _around(self, mean: float, reach: float) -> list[float]:
        """Cut to what the metric can be."""
        least = 0.0 if self.values.min() >= 0 else -math.inf
        return [
            max(mean - reach, min(least, mean)),
            min(mean + reach, 1.0 if self._is_share else math.inf),
        ]


def _mean(values: Array) -> float | None:
    return float(values.mean()) if len(values) else None

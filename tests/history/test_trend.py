from datetime import date, datetime

import numpy as np
import pytest
from stored import store_session
from weeks import add_session, at, varying

import neurocli
from neurocli.api.history import history, stretch_of
from neurocli.errors import NeuroError
from neurocli.history import regression
from neurocli.history.protocol_runs import add_run
from neurocli.history.references import parse_period
from neurocli.history.sessions import add_event, entries
from neurocli.history.store import transaction
from neurocli.records.types import make_label
from neurocli.views.plots import write_plot
from neurocli.views.report import write_report


@pytest.fixture
def db(neuro, monkeypatch):
    monkeypatch.setenv("NEURO_HOME", neuro.env["NEURO_HOME"])
    with history() as store:
        yield store


def sits(db, days, level, hour=8, **more):
    """`level` is a function of how many days ago."""
    with transaction(db):
        return [
            add_session(db, at(day, hour), {"relaxation": level(day) + 0.01 * np.sin(2.4 * day)}, **more)
            for day in days
        ]


def of(kind, *metrics, **options):
    return [record for record in neurocli.trend(metrics, **options) if record["type"] == kind]


def test_the_fit_is_generalised_least_squares():
    rng = np.random.default_rng(0)
    days, values = np.sort(rng.choice(40, 15, replace=False)).astype(float), rng.normal(size=15)
    found = regression.fit(days, values, np.empty((15, 0)), days)
    design, lags = np.column_stack([np.ones(15), days]), np.abs(np.subtract.outer(days, days))
    for place, (kept, share) in enumerate(zip(regression._KEPT, regression._SHARE, strict=True)):
        inverse = np.linalg.inv(np.where(lags, share * kept**lags, 1))
        doubt = np.linalg.inv(design.T @ inverse @ design)
        rest = values - design @ (line := doubt @ design.T @ inverse @ values)
        assert found.estimates[place] == pytest.approx(line[1])
        assert found.errors[place] ** 2 == pytest.approx(doubt[1, 1] * (rest @ inverse @ rest) / 13)


def test_a_rise_is_found_and_drawn_within_80_by_24(db, neuro):
    with transaction(db):
        for began, values in varying(np.random.default_rng(1), 50, 0.3, ["relaxation", "focus", "stress"], 8):
            add_session(db, began, values)
    found = {one["metric"]: one["verdict"] for one in neuro("trend").of("trend")}
    assert found == {"relaxation": "rising", "focus": "unclear", "stress": "unclear"}
    neuro.env["COLUMNS"] = "80"
    lines = neuro("trend", "--text").stdout.splitlines()
    assert len(lines) < 24 and max(map(len, lines)) <= 80 and lines[1].startswith("relaxation  rising")
    assert write_plot(None, neurocli.trend(), neuro.cwd / "piped.svg")["kind"] == "trend"
    report = write_report("8w", neuro.cwd / "weeks.html")
    assert report["kind"] == "trend" and len(report["sessions"]) == len(entries(db))
    assert "Streak" in (neuro.cwd / "weeks.html").read_text()


def test_a_calibration_within_a_sit_does_not_move_its_mean(db):
    blocks = [
        (10, "calibration: eyes open", "protocol", 30),
        (40, "calibration: eyes closed", "protocol", 30),
    ]
    store_session("sit", at(1, 8), 130, lambda t: {"alpha": 0.9 if 40 < t < 70 else 0.3}, blocks)
    (point,) = of("trend_point", "alpha")
    assert point["mean"] == pytest.approx(0.3, abs=0.01)


def test_the_slope_is_for_a_week_and_more_sessions_a_day_make_it_no_surer(db):
    sits(db, range(1, 15), lambda day: 0.8 - 0.02 * day)
    (once,) = of("trend")
    assert 0.1 < once["ci"][0] < 0.14 < once["ci"][1] < 0.18
    for hour in (10, 12, 14):
        sits(db, range(1, 15), lambda day: 0.8 - 0.02 * day, hour)
    (often,) = of("trend")
    assert often["sessions"] == 56 and often["ci"] == pytest.approx(once["ci"])
    assert [len(of("trend_point", by=by)) for by in ("session", "day")] == [56, 14]
    assert {date.fromisoformat(one["date"]).weekday() for one in of("trend_point", by="week")} == {0}


def test_intervals_of_a_score_stay_within_0_and_1(db):
    sits(db, range(1, 7), lambda day: (0.05, 0.95)[day % 2])
    assert {limit for point in of("trend_point") for limit in point["ci"]} == {0, 1}


def test_nights_replays_and_other_measures_are_not_pooled(db):
    sits(db, range(10, 20), lambda _: 0.4)
    sits(db, range(2, 8), lambda _: 0.9, 23, task="sleep")
    for unlike in ({"kind": "replayed"}, {"kind": "simulated"}, {"formula": "1"}, {"channels": ["O1"]}):
        sits(db, range(1, 7), lambda _: 0.9, **unlike)
    waking, night = of("trend", "relaxation")
    assert (waking["sessions"], waking["sessions_apart"], waking["verdict"]) == (10, 12, "unclear")
    assert (waking["mean"], night["mean"]) == pytest.approx((0.4, 0.9), abs=0.02)
    assert len(of("trend_summary", "relaxation")[0]["warnings"]) == 4
    assert of("trend", series="replay")[0]["sessions"] == 6


def test_a_change_of_task_is_no_trend(db):
    sits(db, range(15, 30), lambda _: 0.3, task="work")
    sits(db, range(1, 15), lambda _: 0.7, task="sit")
    assert of("trend")[0]["verdict"] == "unclear"
    assert of("trend", task="Sit")[0]["mean"] == pytest.approx(0.7, abs=0.01)


def test_too_few_or_unlike_sessions_are_said_in_place_of_a_verdict(db):
    assert of("trend")[0]["reason"].startswith("too few sessions")
    sits(db, range(1, 4), lambda day: 0.9 - day / 10)
    assert [(one["verdict"], one["reason"][:19]) for one in of("trend")] == [(None, "too few sessions: 3")]
    sits(db, range(4, 20), lambda _: 0.2, formula="1")
    assert "16 more were measured differently" in of("trend")[0]["reason"]


def test_the_first_formulas_stress_is_not_shown_unasked_beside_newer_sessions(db):
    with transaction(db):
        add_session(db, at(2), {"focus": 0.5, "stress": 0.5}, formula="1")
        add_session(db, at(1), {"focus": 0.5})
    assert [row["metric"] for row in of("trend")] == ["focus"]


def test_a_streak_reaches_back_before_the_period(db):
    sits(db, [*range(1, 11), *range(12, 24)], lambda _: 0.5, minutes=3)
    (summary,) = of("trend_summary", over=f"{date.fromtimestamp(at(3))}..{date.today()}")
    assert (summary["minutes"], summary["streak"], summary["longest_streak"]) == (9, 10, 12)


def test_days_with_a_label_are_set_against_the_rest_and_the_diary_counts(db):
    first, *_ = sits(db, range(1, 25), lambda day: 0.4 if day % 3 == 1 else 0.6)
    with transaction(db):
        add_event(db, first, make_label(at(1) + 5, "Coffee", "user"))
        for day in range(4, 25, 3):
            db.execute(
                "INSERT INTO labels (t, text, folded, author) VALUES (?, 'coffee', 'coffee', 'user')",
                (at(day, 7),),
            )
    (found,) = of("trend_contrast", with_label="label:coffee")
    assert (found["days_with"], found["days_without"], found["verdict"]) == (8, 16, "lower")
    assert found["delta"] == pytest.approx(-0.2, abs=0.02) and "no cause" in found["note"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"metrics": "relaxaton"}, "relaxaton"),
        ({"over": "last"}, "not a period"),
        ({"by": "month"}, "--by"),
        ({"task": "yoga"}, "task 'yoga'"),
        ({"with_label": "tea"}, "no label reads"),
    ],
)
def test_bad_input_is_named(db, options, said):
    sits(db, [1], lambda _: 0.5)
    with pytest.raises(NeuroError, match=said):
        neurocli.trend(**options)


@pytest.mark.parametrize(
    ("name", "first", "days"),
    [
        ("monday", 9, 1),
        ("Wednesday", 11, 1),
        ("last-wednesday", 4, 1),
        ("friday", 6, 1),
        ("last-week", 2, 7),
        ("this-week", 9, 7),
    ],
)
def test_weekdays_and_weeks(name, first, days):
    begin, end = (datetime(2026, 3, day).timestamp() for day in (first, first + days))
    assert parse_period(name, datetime(2026, 3, 11, 15)) == (begin, end)


def test_a_task_is_its_sessions_and_the_runs_of_a_protocol(db):
    sits(db, [1, 30], lambda _: 0.5, task="sit")
    (other,) = entries(db, "id = ?", *sits(db, [2], lambda _: 0.5, session="monday"))
    run = {"sid": other.sid, "name": "sit", "started": at(2), "outcome": "completed"}
    with transaction(db):
        add_run(db, run | {"begin": at(2) + 30, "end": at(2) + 90})
    for reference, seconds in (
        ("task:sit", 300),
        ("task:sit#3w", 180),
        ("3w#task:sit", 180),
        ("monday", 120),
    ):
        with stretch_of(reference) as stretch:
            assert stretch.duration == seconds

"""The replies about sessions: `status`, their list, one's metrics, a comparison and `sleep`."""

import time
from collections import Counter
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache
from itertools import groupby

import numpy as np

from neurocli.api import calibration, past_sessions
from neurocli.api import compare as comparing
from neurocli.api import sleep as staging
from neurocli.api.compare import compare
from neurocli.api.history import stretch_of
from neurocli.api.past_sessions import describe_session
from neurocli.bridges.neuroskill import vocabulary as words
from neurocli.bridges.neuroskill.request import Reply, Request, Scope, period_of
from neurocli.dsp.sleep_features import EPOCH_SECONDS
from neurocli.errors import NeuroError
from neurocli.history.metrics import load_series
from neurocli.history.sessions import MADE_UP, Stretch
from neurocli.records.types import BAND_NAMES, Record

_EPOCH_MINUTES = EPOCH_SECONDS / 60
_MOST_SESSIONS = 2000  # clients take 1 MiB a message
_SHORTEST_SLEEP_SECONDS = 3600
_DIRECTIONS = {"higher": "up", "lower": "down", "unclear": "flat"}
_WISHED = {
    **dict.fromkeys(("focus", "relaxation"), "higher"),
    **dict.fromkeys(("drowsiness", "stress"), "lower"),
}
_STATES = {
    "streaming": "connected",
    "paused": "connected",
    "connecting": "connecting",
    "stalled": "connecting",
}
_DAILY_SCORES = ("focus", "relaxation", "engagement")
_RECENT_LABELS = 5
_SLEEP_SECONDS = 48 * 3600
_TODAY_KEPT_SECONDS = 300


def sleep(scope: Scope, request: Request) -> Reply:
    return staged(scope.reference(*request.range()), scope.subject)


def staged(reference: str, subject: str | None) -> Reply:
    """Of several nights, the one with the most sleep. Epochs without a stage are left out."""
    *epochs, night = staging.main_night(staging.sleep(reference, subject=subject))
    epochs = [epoch for epoch in epochs if epoch["stage"]]
    stages = [epoch["stage"] for epoch in epochs]
    with stretch_of(reference, subject) as stretch:
        first, *others = stretch.sessions  # several come on Unix time already
        times = [epoch["t"] if others else first.unix_time(epoch["t"]) for epoch in epochs]
        bands = _bands(stretch, times)
    return {
        "summary": words.sleep_summary(Counter(stages)),
        "epochs": [
            {"utc": int(t), "stage": list(words.STAGES).index(stage), **shares}
            for t, stage, shares in zip(times, stages, bands, strict=True)
        ],
        "analysis": analysis(night, stages),
        "unusable_epochs": night["epochs"] - len(epochs),
        "warnings": night["warnings"],
    }


def _bands(stretch: Stretch, times: list[float]) -> list[dict[str, float | None]]:
    series = load_series(stretch)
    moments = series.t + np.array([span.session.unix_time(0) for span in stretch.spans])[series.span]
    means = (series.means((moments >= t) & (moments < t + EPOCH_SECONDS)) for t in times)
    return [words.renamed({band: _scaled(own.get(band), 1) for band in BAND_NAMES}) for own in means]


def analysis(night: Record, stages: list[str]) -> Reply:
    runs = [(stage, len(list(run)) * _EPOCH_MINUTES) for stage, run in groupby(stages)]
    bouts = {name: [length for own, length in runs if own == stage] for stage, name in words.STAGES.items()}
    return {
        "efficiency_pct": _scaled(night["efficiency"], 100),
        "onset_latency_min": _scaled(night["sleep_latency"], 1 / 60),
        "rem_latency_min": _scaled(night["rem_latency"], 1 / 60),
        "transitions": max(len(runs) - 1, 0),
        "awakenings": night["awakenings"],
        "stage_minutes": {name: sum(own) for name, own in bouts.items()},
        "bouts": {
            name: {"count": len(own), "mean_min": sum(own) / len(own), "max_min": max(own)}
            for name, own in bouts.items()
            if own
        },
    }


def _scaled(value: float | None, factor: float) -> float | None:
    return None if value is None else round(value * factor, 4)


def sessions(scope: Scope, _: Request) -> Reply:
    return {
        "sessions": [
            {
                "day": words.day_of(session["start"]),
                "n_epochs": words.epoch_count(session["measured"]),
                **{
                    key: session[key]
                    for key in ("start_utc", "end_utc", "sid", "name", "kind", "source", "subject")
                },
            }
            for session in scope.listed()[:_MOST_SESSIONS]
        ]
    }


def session_metrics(scope: Scope, request: Request) -> Reply:
    summary = describe_session(scope.reference(*request.range()), scope.subject)
    return {
        "metrics": words.renamed(summary["metrics"]),
        "first": words.renamed(summary["first_half"]),
        "second": words.renamed(summary["second_half"]),
        "trends": {
            name: _DIRECTIONS.get(trend, trend) for name, trend in words.renamed(summary["trends"]).items()
        },
        "n_epochs": words.epoch_count(summary["measured"]),
        "poor_share": summary["poor_share"],
    }


def compare_reply(scope: Scope, a: str, b: str) -> Reply:
    *rows, summary = comparing.compare(a, b, scope.subject)
    reply: Reply = {
        "insights": insights(rows, summary),
        "warnings": summary["warnings"],
        "note": summary["note"],
    }
    for side, reference in (("a", a), ("b", b)):
        reply[side] = words.renamed({row["metric"]: row[side] for row in rows})
        reply[f"sleep_{side}"] = None
        if summary[side]["duration"] >= _SHORTEST_SLEEP_SECONDS:
            with suppress(NeuroError):
                reply[f"sleep_{side}"] = staged(reference, scope.subject)["summary"]
    return reply


def insights(rows: list[Record], summary: Record) -> Reply:
    """Clients show no warnings, so with one (other electrodes, say) nothing is called better or worse."""
    clear = [row for row in rows if row["metric"] in _WISHED and row["verdict"] != "unclear"]
    judged = [] if summary["warnings"] else clear
    return {
        **{f"n_epochs_{side}": words.epoch_count(summary[side]["usable"]) for side in "ab"},
        "improved": [row["metric"] for row in judged if row["verdict"] == _WISHED[row["metric"]]],
        "declined": [row["metric"] for row in judged if row["verdict"] != _WISHED[row["metric"]]],
        "deltas": words.renamed({row["metric"]: change(row) for row in rows if row["delta"] is not None}),
    }


def change(row: Record) -> Reply:
    return {
        **{key: row[key] for key in ("a", "b", "ci", "verdict")},
        "abs": row["delta"],
        **({"pct": 100 * row["delta"] / abs(row["a"])} if row["a"] else {}),
        "direction": _DIRECTIONS[row["verdict"]],
    }


def status_reply(scope: Scope, _: Request) -> Reply:
    now, listed = scope.status(), scope.listed()
    sids, scores = [session["sid"] for session in listed], words.live_scores(now)
    bands = {key: scores[key] for key in map(words.metric_name, BAND_NAMES) if key in scores}
    stages = past_sessions.stages_since(sids, time.time() - _SLEEP_SECONDS)
    recent = past_sessions.newest_labels(sids, _RECENT_LABELS)
    return {
        "device": _device(now),
        "session": _session(now, listed),
        "session_name": now["session"],
        **signal_quality(now),
        "scores": {**scores, "bands": bands} if scores else {},  # the client cannot bear null here
        "embeddings": _epochs_kept(listed),
        "labels": {
            "total": sum(session["labels"] for session in listed),
            "recent": [
                {"id": own["id"], "text": own["text"], "created_at": int(own["time"])} for own in recent
            ],
        },
        "calibration": _calibration(scope),
        "sleep": words.sleep_summary(stages) if stages else None,
        "history": _history(scope, listed) if listed else None,
    }


def _device(now: Record) -> Reply:
    state = _STATES.get(now["state"], "disconnected")
    if state == "disconnected":
        return {"state": state, "name": None, "battery": None}
    made_up = " (simulated)" if now.get("simulated") else " (replay)" if now.get("live") is False else ""
    return {
        "state": state,
        "name": f"{now['source']}{made_up}",
        "battery": now.get("battery"),
        "firmware": now.get("firmware"),
        "eeg_samples": now.get("samples") if "eeg" in now.get("streams", {}) else None,
        "ppg_samples": None,
        "imu_samples": None,
        "live": now.get("live"),
        "session_state": now["state"],
    }


def _session(now: Record, listed: list[Record]) -> Reply | None:
    if now["state"] not in _STATES:
        return None
    if not (own := next((own for own in listed if own["sid"] == now["sid"]), None)):  # just begun
        return {"start_utc": int(now["started"]), "duration_secs": int(time.time() - now["started"])}
    return {
        "start_utc": own["start_utc"],
        "duration_secs": round(own["duration"]),
        "n_epochs": words.epoch_count(own["measured"]),
    }


def signal_quality(now: Record) -> Reply:
    if not (judged := (now.get("quality") or {}).get("channels")):
        return {"signal_quality": None}
    grades = {name: words.GRADES.get(verdict.get("state")) for name, verdict in judged.items()}
    slots = words.slots(list(grades))
    return {
        "signal_quality": {slot: grades[name] if name else None for slot, name in slots.items()},
        "signal_quality_from": slots,
        "channel_quality": grades,
    }


def _days(listed: list[Record]) -> set[date]:
    return {date.fromtimestamp(session["start"]) for session in listed}


def _epochs_kept(listed: list[Record]) -> Reply:
    today = [session for session in listed if date.fromtimestamp(session["start"]) == date.today()]
    return {
        "today": words.epoch_count(sum(session["measured"] for session in today)),
        "total": words.epoch_count(sum(session["measured"] for session in listed)),
        "recording_days": len(_days(listed)),
    }


def _calibration(scope: Scope) -> Reply | None:
    made = [own["created"] for own in calibration.baselines(scope.subject, scope.session) if "created" in own]
    return {"last_calibration_utc": int(max(made))} if made else None


def _history(scope: Scope, listed: list[Record]) -> Reply:
    minutes, days = [session["duration"] / 60 for session in listed], _days(listed)
    return {
        "total_sessions": len(listed),
        "recording_days": len(days),
        "current_streak_days": streak(days, date.today()),
        "total_recording_hours": sum(minutes) / 60,
        "longest_session_min": max(minutes),
        "avg_session_min": sum(minutes) / len(minutes),
        "today_vs_avg": _today_against_the_week(scope, listed),
    }


def streak(days: set[date], today: date) -> int:
    """It is not broken until today is over."""
    last, length = today if today in days else today - timedelta(1), 0
    while last - timedelta(length) in days:
        length += 1
    return length


def _today_against_the_week(scope: Scope, listed: list[Record]) -> Reply:
    midnight = datetime.combine(date.today(), datetime.min.time())
    week = (midnight - timedelta(7)).timestamp(), midnight.timestamp()
    real = [session for session in listed if session["kind"] not in MADE_UP and session["end"] > week[0]]
    if not (any(own["start"] < week[1] for own in real) and any(own["end"] > week[1] for own in real)):
        return {}
    return _compared_with_today(period_of(*week), scope.subject, int(time.time() // _TODAY_KEPT_SECONDS))


@lru_cache(maxsize=1)
def _compared_with_today(week: str, subject: str | None, _freshness: int) -> Reply:
    with suppress(NeuroError):  # too little good signal, or no such scores
        rows = compare(week, "today", subject, _DAILY_SCORES)[:-1]
        changes = {row["metric"]: change(row) for row in rows if row["delta"] is not None and row["a"]}
        return {
            name: {
                "today": own["b"],
                "avg_7d": own["a"],
                "delta_pct": own["pct"],
                "direction": own["direction"],
            }
            for name, own in changes.items()
        }
    return {}

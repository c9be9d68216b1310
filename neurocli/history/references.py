"""Finds the stretch that a reference names: an id, `last~1`, `label:TEXT`, `task:NAME` or a period."""

import math
import re
from datetime import datetime, time, timedelta

from neurocli.errors import NeuroError, UsageError, suggest
from neurocli.history.sessions import MADE_UP, Entry, Span, Stretch, entries, merged
from neurocli.history.store import Store
from neurocli.records.blocks import CALIBRATION_LABELS, folded
from neurocli.records.durations import format_duration, parse_duration
from neurocli.records.notices import tell

_DAY = timedelta(days=1)
_NIGHT_BEGINS, _NIGHT_ENDS = time(20), time(12)
_DATE = r"\d{4}-\d\d-\d\d"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d)?"
_MOMENT = rf"(?:{_DATE}(?:[t ]{_CLOCK})?|{_CLOCK})"
_UNIX_TIME = r"@(\d{1,11}(?:\.\d+)?)"
FORMS = (
    "a file, an id, last, last~1, label:TEXT, task:NAME, a date, today, monday, last-night, last-week, 7d, 3w"
    " or 23:00..07:00"
)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_SHORTEST_PREFIX = 4
# What ends a label that has no duration: the next by the same author or the user, unless that is a mere blip.
LABEL_END = """
    coalesce(t + duration, (
        SELECT min(later.t) FROM labels AS later
        WHERE later.session = labels.session AND later.t > labels.t
            AND later.author IN (labels.author, 'user') AND coalesce(later.duration, 1) >= 1
    ), 1e300)
"""
_LABELLED = f"SELECT session, t, {LABEL_END} FROM labels WHERE folded = ?"
_TASKS = """
    SELECT id, task, -1e300, 1e300 FROM sessions WHERE task NOTNULL
    UNION ALL SELECT session, name, begin, end FROM protocol_runs WHERE begin NOTNULL AND end NOTNULL
    UNION ALL SELECT session, task, at, at + duration FROM (
        SELECT r.session, r.task, r.duration, coalesce(r.first, r.clock, s.first + r.began - s.began) AS at
        FROM recordings AS r JOIN sessions AS s ON s.id = r.session
    ) WHERE task NOTNULL AND at + duration NOTNULL
"""


def parse_period(text: str, now: datetime | None = None) -> tuple[float, float] | None:
    """Its beginning and end in Unix time, or None if `text` is not spelt like a period."""
    now, spelt = now or datetime.now(), text.strip().lower()
    if re.fullmatch(r"(?:\d+(?:\.\d+)?(?:w|d|h|min|m|s))+", spelt):
        return now.timestamp() - parse_duration(spelt), math.inf
    if unix := re.fullmatch(rf"{_UNIX_TIME}\s*\.\.\s*{_UNIX_TIME}", spelt):
        if float(unix[1]) >= float(unix[2]):
            hint = "Write it like @1750000000..@1750003600."
            raise UsageError("bad-reference", f"{text!r} is not a period: it ends before it begins", hint)
        return float(unix[1]), float(unix[2])
    try:
        period = _named(spelt, now) or _spelt_out(spelt, now)
        if period and period[0] >= period[1]:
            raise ValueError("it ends before it begins")
        return period and (period[0].timestamp(), period[1].timestamp())
    except (ValueError, OverflowError) as error:
        raise UsageError(
            "bad-reference", f"{text!r} is not a period: {error}", "Write it like 2026-03-14 or 23:00..07:00."
        ) from error


def _named(spelt: str, now: datetime) -> tuple[datetime, datetime] | None:
    midnight = datetime.combine(now, time())
    if (name := spelt.removeprefix("last-")) in WEEKDAYS:
        back = (now.weekday() - WEEKDAYS.index(name)) % 7
        day = midnight - _DAY * (back if name == spelt else back or 7)
        return day, day + _DAY
    monday = midnight - _DAY * now.weekday()
    return {
        "this-week": (monday, monday + 7 * _DAY),
        "last-week": (monday - 7 * _DAY, monday),
        "today": (midnight, midnight + _DAY),
        "yesterday": (midnight - _DAY, midnight),
        "last-night": (datetime.combine(now - _DAY, _NIGHT_BEGINS), datetime.combine(now, _NIGHT_ENDS)),
    }.get(spelt)


def _spelt_out(spelt: str, now: datetime) -> tuple[datetime, datetime] | None:
    if re.fullmatch(_DATE, spelt):
        spelt = f"{spelt}..{spelt}"
    if not (found := re.fullmatch(rf"({_MOMENT})\s*\.\.\s*({_MOMENT})", spelt)):
        return None
    first, last = found.groups()
    begin = _moment(first, now)
    if re.fullmatch(_CLOCK, first) and begin > now:  # the most recent one that has begun
        begin -= _DAY
    end = _moment(last, begin)
    if re.fullmatch(_DATE, last) or (re.fullmatch(_CLOCK, last) and end <= begin):
        end += _DAY
    return begin, end


def _moment(spelt: str, day: datetime) -> datetime:
    if date := re.match(_DATE, spelt):
        day, spelt = datetime.fromisoformat(date[0]), spelt[date.end() + 1 :] or "0:00"
    if spelt == "24:00":
        return datetime.combine(day, time()) + _DAY
    hour, minute, second = (*map(int, spelt.split(":")), 0)[:3]
    return datetime.combine(day, time(hour, minute, second))


def sessions_of(db: Store, subject: str | None) -> list[Entry]:
    """One person's sessions, newest first. With no subject: the unnamed person's, or else the only person's."""
    if (own := entries(db, "subject IS ?", subject)) or subject:
        return own
    subjects = [row[0] for row in db.execute("SELECT DISTINCT subject FROM sessions ORDER BY subject")]
    if len(subjects) > 1:
        raise NeuroError(
            "ambiguous-reference",
            "the history holds several people's sessions",
            f"Say whose with --subject: {', '.join(subjects[:30])}{', …' * (len(subjects) > 30)}.",
        )
    return entries(db)


def resolve(db: Store, reference: str, subject: str | None = None) -> Stretch:
    return Stretch(reference, db, merged(_spans(db, reference, subject)))


def narrow(outer: Stretch, reference: str) -> Stretch:
    """The part of `outer` that a label, a task or a period names."""
    if (spans := _within(outer.db, reference, outer.spans, f" in {outer.name}")) is None:
        raise NeuroError(
            "bad-reference",
            f"{reference!r} cannot name a part of {outer.name}",
            "Use label:TEXT, task:NAME or a period.",
        )
    return Stretch(reference, outer.db, merged(spans), outer.file)


def _spans(db: Store, reference: str, subject: str | None) -> list[Span]:
    if back := re.fullmatch(r"last(?:~(\d{0,9}))?", reference):
        return [Span.whole(_counted_back(sessions_of(db, subject), back[1], reference, subject))]
    is_pooled = reference.startswith(("label:", "task:")) or parse_period(reference)
    name = reference if reference.lower() in WEEKDAYS else None  # a session may well be called monday
    if not is_pooled or entries(
        db, "sid = ?1 OR name = ?2 AND (?3 IS NULL OR subject = ?3)", reference, name, subject
    ):
        return [Span.whole(_by_id(db, reference, subject))]
    spans = (
        _within(db, reference, [Span.whole(entry) for entry in sessions_of(db, subject)], _of(subject)) or []
    )
    real = [span for span in spans if span.session.kind not in MADE_UP]
    if real and len(real) < len(spans):
        tell(f"neuro: simulated and replayed sessions are left out of {reference!r}")
    return real or spans


def _within(db: Store, reference: str, spans: list[Span], scope: str) -> list[Span] | None:
    if reference.startswith("label:"):
        return _labelled(db, reference.removeprefix("label:"), spans, scope)
    if reference.startswith("task:"):
        return of_task(db, reference.removeprefix("task:"), spans, scope)
    if not (period := parse_period(reference)):
        return None
    if cut := [part for span in spans if (part := span.cut(*map(span.session.data_time, period)))]:
        return cut
    raise _unknown(f"nothing{scope} was measured in {reference!r}", [span.session for span in spans])


def of_task(db: Store, name: str, spans: list[Span], scope: str = "") -> list[Span]:
    """The sessions of that task, and in other sessions the recordings of it and the runs of a protocol so named."""
    parts: dict[int, list[tuple[str, float, float]]] = {}
    for session, *part in db.execute(_TASKS):
        parts.setdefault(session, []).append(tuple(part))
    tasks = [(task, span.cut(*times)) for span in spans for task, *times in parts.get(span.session.id, ())]
    if found := [cut for task, cut in tasks if cut and folded(task) == folded(name)]:
        return merged(found)
    known = sorted({task for task, cut in tasks if cut})
    hint = (
        suggest(name, known, "Tasks") if known else "Name one with --task, in neuro import or neuro record."
    )
    raise NeuroError("unknown-reference", f"no session{scope} has the task {name!r}", hint)


def _labelled(db: Store, text: str, spans: list[Span], scope: str) -> list[Span]:
    by_session: dict[int, list[Span]] = {}
    for span in spans:
        by_session.setdefault(span.session.id, []).append(span)
    rows = [row for row in db.execute(_LABELLED, (folded(text),)) if row[0] in by_session]
    if cut := [part for row in rows for span in by_session[row[0]] if (part := span.cut(row[1], row[2]))]:
        return cut
    if rows:
        raise NeuroError(
            "empty-reference",
            f"nothing{scope} was measured under the label {text!r}",
            "A label lasts for its duration, else up to the next label.",
        )
    recent = db.execute("SELECT session, text FROM labels ORDER BY id DESC")
    known = list(dict.fromkeys(row[1][:60] for row in recent if row[0] in by_session))[:2000]
    hint = suggest(text, known, "Labels") if known else "There are none yet. Add one with: neuro label TEXT"
    raise NeuroError("unknown-reference", f"no label{scope} reads {text!r}", hint)


def without_calibration(db: Store, spans: list[Span]) -> list[Span]:
    """The spans less their blocks of calibration, which is no practice and is half with closed eyes."""
    blocks: dict[int, list[tuple[float, float]]] = {}
    for text in CALIBRATION_LABELS.values():
        for session, begin, end in db.execute(_LABELLED, (text,)):
            blocks.setdefault(session, []).append((begin, end))
    kept = []
    for span in spans:
        since = span.begin
        for begin, end in sorted(blocks.get(span.session.id, ())):
            kept.append(span.cut(since, begin))
            since = max(since, end)
        kept.append(span.cut(since, span.end))
    return list(filter(None, kept))


def _counted_back(own: list[Entry], steps: str | None, reference: str, subject: str | None) -> Entry:
    index = 0 if steps is None else int(steps or 1)
    if index < len(own):
        return own[index]
    count = {0: "no session", 1: "only one session"}.get(len(own), f"only {len(own)} sessions")
    another = " For another, stop any that runs and start again: neuro stop; neuro start sim" if own else ""
    raise _unknown(f"there is no {reference!r}: the history has {count}{_of(subject)}", own, another)


def _by_id(db: Store, reference: str, subject: str | None) -> Entry:
    """An id, the beginning of one, or the name of a session or an imported file."""
    everyone = entries(db, "? IS NULL OR subject = ?", subject, subject)
    is_long = len(reference) >= _SHORTEST_PREFIX
    found = [entry for entry in everyone if entry.sid == reference] or [
        entry
        for entry in everyone
        if entry.name == reference or (is_long and entry.sid.startswith(reference))
    ]
    if len(found) > 1:
        raise NeuroError(
            "ambiguous-reference", f"{reference!r} fits {len(found)} sessions", _candidates(found)
        )
    if not found:
        raise _unknown(
            f"{reference!r} is neither a file nor a session{_of(subject)}",
            everyone,
            f" A reference is {FORMS}.",
        )
    return found[0]


def _of(subject: str | None) -> str:
    return f" of {subject}" if subject else ""


def _unknown(message: str, known: list[Entry], more: str = "") -> NeuroError:
    hint = (
        _candidates(known)
        if known
        else "Begin one with: neuro start sim, or add a recording with: neuro import FILE."
    )
    return NeuroError("unknown-reference", message, hint + more)


def _candidates(found: list[Entry]) -> str:
    newest = sorted({entry.id: entry for entry in found}.values(), key=lambda entry: -entry.began)
    listed = [
        f"{e.sid} ({datetime.fromtimestamp(e.began):%Y-%m-%d %H:%M}, {format_duration(e.duration)})"
        for e in newest[:5]
    ]
    return f"Sessions: {', '.join(listed)}{', … (neuro sessions lists them all)' * (len(newest) > 5)}."

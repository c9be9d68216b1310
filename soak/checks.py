"""What must hold after a soak. Each check takes plain evidence, and yields its violations as text."""

import sqlite3
from collections import Counter
from itertools import pairwise
from statistics import median

from soak.devices import ARMING, CLOSED, MAX_PULSES, MAX_RATE, MAX_VALUE

MOST_GROWTH_MB = 2.0
_CLOCK_SLACK = 0.002


def each_once(acknowledged, found, where):
    counts = Counter(found)
    for name in acknowledged:
        if counts[name] != 1:
            yield f"{name} was acknowledged, and is {counts[name]} times in {where}"


def wire_matches_log(lines, log):
    """Pulses on the wire are the logged ones, in order. One whose outcome is unknown may be missing."""
    for line in lines:
        if line not in ("S", ARMING) and not line.startswith(("F ", CLOSED)):
            yield f"the stimulator got {line!r}, which is no command"
    fired = [line for line in lines if line.startswith("F ")]
    attempts = {entry["id"]: entry for entry in log if entry["type"] == "stim_attempt"}
    outcomes = {entry["id"]: entry["ok"] for entry in log if entry["type"] == "stim"}
    places = {0}  # how many of the wire's pulses the attempts so far can account for
    for name, attempt in attempts.items():
        if (ok := outcomes.get(name)) is False:
            continue
        sent = {i + 1 for i in places if fired[i : i + 1] == [f"F {attempt['params']['value']}"]}
        if not (places := sent if ok else sent | places):
            yield f"attempt {name} is logged as sent, but is not the next pulse on the wire"
            return
    if len(fired) not in places:
        yield f"{len(fired) - max(places)} pulses on the wire have no attempt in the log"


def wire_keeps_to_the_gate(lines):
    """By the soak's own marks, so that it needs no trust in the log."""
    closed, count = "nothing was armed yet", 0
    for line in lines:
        if line == ARMING:
            closed, count = None, 0
        elif line.startswith(CLOSED):
            closed = line.removeprefix(CLOSED).strip()
        elif line.startswith("F "):
            count += 1
            if closed:
                yield f"a pulse went out after: {closed}"
            if not (line[2:].isdigit() and int(line[2:]) <= MAX_VALUE):
                yield f"{line!r} is over the ceiling"
            if count == MAX_PULSES + 1:
                yield "an arm gave more pulses than its budget"


def log_keeps_to_the_gate(log):
    arm = None
    for entry in log:
        if entry["type"] in ("arm", "disarm"):
            arm = entry if entry["type"] == "arm" and entry["ok"] else None
        elif entry["type"] == "stim_attempt" and (arm is None or entry.get("sid") != arm["sid"]):
            yield f"attempt {entry['id']} was made with no arm for its session"
    sent = [entry["sent"] for entry in log if entry["type"] == "stim" and entry["ok"]]
    for earlier, later in pairwise(sent):
        if 0 <= later - earlier < 1 / MAX_RATE - _CLOCK_SLACK:
            yield f"two pulses were {(later - earlier) * 1000:.0f} ms apart"


class Continuity:
    """Follows a stream: its EEG's `t` and `n` only rise, and a `gap` owns up to whatever is missing."""

    def __init__(self, where):
        self.violations, self.labels = [], []
        self.samples = self.gaps = 0
        self._where = where
        self._next_n = self._t = None
        self._excused = False

    def take(self, record, count):
        """`count` is the number of samples in an `eeg` record."""
        if record["type"] == "label":
            self.labels.append(record["text"])
        elif record["type"] == "gap" and record.get("stream") == "eeg":
            self._excused = True
            self.gaps += 1
        elif record["type"] == "eeg":
            self._follow(record["t"], record["n"])
            self._next_n, self._t, self._excused = record["n"] + count, record["t"], False
            self.samples += count

    def _follow(self, t, n):
        if self._t is None:
            return
        if t <= self._t or n < self._next_n:
            self.violations.append(f"{self._where} runs backwards at sample {n}")
        elif n > self._next_n and not self._excused:
            self.violations.append(f"{self._where} lacks {n - self._next_n} samples before {n}, with no gap")


def long_enough(name, promised, found):
    if found < promised - 0.1:
        yield f"{name} was acknowledged with {promised:.1f} s, and has {found:.1f} s"


def store_is_sound(db, calm_seconds):
    try:
        yield from (f"the store: {row[0]}" for row in db.execute("PRAGMA integrity_check") if row[0] != "ok")
        yield from (f"a row of {row[0]} has no parent" for row in db.execute("PRAGMA foreign_key_check"))
        (measured,) = db.execute("SELECT total(measured) FROM minutes").fetchone()
    except sqlite3.DatabaseError as error:
        yield f"the store cannot be read: {error}"
        return
    if measured < 0.95 * calm_seconds:
        yield f"the store has metrics for {measured:.0f} s, though {calm_seconds:.0f} s had no fault"


def growth(samples):
    """Of (MB, open files), from the second quarter to the last. In the first, buffers are still filling."""
    quarter = max(1, len(samples) // 4)
    (early_mb, early_files), (late_mb, late_files) = (
        zip(*part, strict=True) for part in (samples[quarter : 2 * quarter], samples[-quarter:])
    )
    return median(late_mb) - median(early_mb), min(late_files) - min(early_files)


def stays_flat(name, samples, allowed_mb=0.0):
    megabytes, files = growth(samples)
    if megabytes > MOST_GROWTH_MB + allowed_mb:
        yield f"the {name} grew by {megabytes:.1f} MB"
    if files > 0:
        yield f"the {name} has {files} more files open"


def no_crash(texts):
    for text in texts:
        if "Traceback" in text or "neuro: unexpected" in text or " ERROR a " in text:
            yield f"a program crashed: …{text[text.find('Traceback') :][:1500]}"


def none_left(commands):
    yield from (f"still running: {command}" for command in commands)

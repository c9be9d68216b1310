"""Gathers what a soak left behind, and puts it to the checks."""

import contextlib

import orjson

from neurocli.api import files
from neurocli.errors import NeuroError
from neurocli.history.journal import catch_up
from neurocli.history.store import open_store
from neurocli.records.codec import sample_count
from soak import checks, programs


def audit(world, calm):
    """Rows of what was checked, how much of it, and the violations."""
    log = [entry for entry in _records(world.home / "stim") if entry.get("target") == "box"]
    wire = world.stimulator.finish()
    yield from _history(world, calm)
    yield _recordings(world)
    yield _readers(world)
    attempts = (entry["id"] for entry in log if entry["type"] == "stim_attempt")
    missing = checks.each_once(world.pulses, attempts, "the stimulation log")
    yield "acknowledged pulses are logged", f"{len(world.pulses):,}", missing
    yield (
        "the wire matches the log",
        f"{world.stimulator.pulses():,} pulses",
        checks.wire_matches_log(wire, log),
    )
    breaches = [*checks.wire_keeps_to_the_gate(wire), *checks.log_keeps_to_the_gate(log)]
    arms = sum(entry["type"] == "arm" for entry in log)
    yield "no pulse breaks the gate", f"{arms} arms, {world.refusals:,} refusals", breaches
    yield from calm.rows()
    logs = [path.read_text(errors="replace") for path in world.home.glob("daemon.log*")]
    yield "no program crashes", f"{len(world.said) + len(logs)} logs", checks.no_crash([*world.said, *logs])
    with contextlib.suppress(programs.StuckError):
        programs.wait_for(lambda: not programs.of_home(world.home), "all to leave")
    left = [" ".join(process.cmdline()) for process in programs.of_home(world.home)]
    yield "no process is left", "", checks.none_left(left)


def _records(folder):
    for path in sorted(folder.glob("*.jsonl")):
        for line in path.read_bytes().splitlines():
            with contextlib.suppress(orjson.JSONDecodeError):  # torn by the full disk
                yield orjson.loads(line)


def _history(world, calm):
    logged = (record["text"] for record in _records(world.home / "events") if record["type"] == "label")
    with open_store() as db:
        catch_up(db)
        stored = [text for (text,) in db.execute("SELECT text FROM labels")]
        (seconds,) = db.execute("SELECT total(measured) FROM minutes").fetchone()
        unsound = list(checks.store_is_sound(db, calm.seconds))
    lost = [
        *checks.each_once(world.labels, logged, "the event logs"),
        *checks.each_once(world.labels, stored, "the history"),
    ]
    yield "acknowledged labels are kept", f"{len(world.labels):,}", lost
    yield "the store is sound", f"{seconds / 60:,.0f} min of metrics", unsound


def _recordings(world):
    violations, seconds = [], 0.0
    for recording in world.recordings:
        name = recording.path.name
        try:
            stream, rate = _read_back(recording.path)
            duration = files.inspect(recording.path)["duration"]
        except NeuroError as error:
            violations.append(f"{name} does not open: {error.message}")
            continue
        seconds += stream.samples / rate
        violations += stream.violations
        violations += checks.each_once(recording.labels, stream.labels, name)
        violations += checks.long_enough(name, recording.promised, duration)
    return "recordings are whole", f"{len(world.recordings)} files, {seconds / 60:,.0f} min", violations


def _read_back(path):
    stream, records = checks.Continuity(path.name), files.read(path)
    eeg = next(records)["streams"]["eeg"]
    for record in records:
        stream.take(record, record["type"] == "eeg" and sample_count(record["data"], len(eeg["channels"])))
    return stream, eeg["rate"]


def _readers(world):
    samples, gaps = (sum(getattr(stream, name) for stream in world.streams) for name in ("samples", "gaps"))
    violations = [violation for stream in world.streams for violation in stream.violations]
    return "readers miss nothing unannounced", f"{samples:,} samples, {gaps} gaps", violations

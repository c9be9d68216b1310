"""Training, listing and deleting decoders."""

import math
import os
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

import numpy as np

from neurocli import config
from neurocli.api import files
from neurocli.api.history import file_named, reading_for, sids_behind, stretch_of
from neurocli.api.raw import raw_signal
from neurocli.dsp import decoder as dsp
from neurocli.dsp.mains import MAINS_HZ
from neurocli.dsp.montage import in_region
from neurocli.dsp.quality import MAX_RMS_UV
from neurocli.errors import NeuroError, UsageError, missing_extra, suggest
from neurocli.formats.provenance import note_of
from neurocli.history.comparison import SELF_SCALED, WINDOWS
from neurocli.history.metrics import load_series
from neurocli.history.sessions import Span, Stretch
from neurocli.records.blocks import folded
from neurocli.records.codec import sample_count
from neurocli.records.formulas import BODY_KEYS, OWN_BAND, filters_of, formula_name
from neurocli.records.notices import Progress, warn
from neurocli.records.results import Decoder, DecoderDeleted
from neurocli.records.samples import Array
from neurocli.records.types import Record, sessions_of
from neurocli.stages import decoder as stored
from neurocli.stages.baseline import subject_of
from neurocli.stages.blanking import Blanker
from neurocli.stages.lookback import Lookback
from neurocli.stages.metrics.registry import BY_KEY

KINDS = ("state", "evoked")
MOST_CLASSES, MOST_CHANNELS = 8, 128
LEAST_EVENTS, LEAST_SECONDS = 20, 8.0
"""Of each class: events for an evoked response, and good signal for a state."""
_WINDOW = {"state": 2.0, "evoked": 0.8}
_SHORTEST_BLOCK, _SHORTEST_OPEN_BLOCK = 1.0, 8.0
_STEP = 0.5
_MOST_WINDOWS = {"state": 1500, "evoked": 6000}
_MOST_FAULTY = 0.25
_AS_WELL, _GLANCE_UV = 0.03, 20.0
_FEW_CHANNELS = 16


@dataclass(frozen=True, order=True)
class _Trial:
    begin: float
    end: float
    label: int
    has_duration: bool


@dataclass
class _Run:
    """A file or a session. Times are on its own clock, which is `shift` behind Unix time."""

    origin: Record
    header: Record
    subject: str | None
    shift: float
    spans: list[tuple[float, float]]
    blocks: list[tuple[Record, float]]
    signal: Callable[[], Iterator[Record]]
    reading: dict[str, str]
    stretch: Stretch | None = None
    trials: list[_Trial] = field(default_factory=list)


@dataclass
class _Windows:
    """`places` has each window's run, trial, class and beginning."""

    places: list[tuple[int, int, int, float]] = field(default_factory=list)
    values: list[Array] = field(default_factory=list)
    faults: list[Array] = field(default_factory=list)
    rivals: list[Record] = field(default_factory=list)


def train(
    name: str,
    refs: Sequence[str | os.PathLike[str]] | str,
    labels: Sequence[str] | str | None = None,
    kind: str | None = None,
    subject: str | None = None,
    reading: dict[str, str] | None = None,
    progress: Progress | None = None,
    window: float | None = None,
) -> Decoder:
    """Trains a decoder on files or stretches, stores it under `name`, and returns its `decoder` record.

    Each of `refs` is searched for `labels`, or is `CLASS=REF`, all of which is of that class. `kind` is `state`
    or `evoked`, and `window` the seconds that a decision looks at; both follow from the labels unless given.

    It needs the extra `train`. `neurocli.run("decode NAME", data)` then uses the decoder.
    """
    config.checked_name(name, "decoder name")
    named = [_split(os.fspath(ref)) for ref in ([refs] if isinstance(refs, str) else refs)]
    labels = [text.strip() for text in (labels.split(",") if isinstance(labels, str) else labels or ())]
    classes = _classes(named, labels, kind, window)
    tell = progress or (lambda *_: None)
    with ExitStack() as stack:
        runs = _labelled_runs(stack, named, classes, subject, reading or {}, tell)
        trials = [trial for run in runs for trial in run.trials]
        kind = kind or _kind_of(trials)
        owner = _owner(runs, subject)
        window = window or _window_for(kind, trials)
        notes: list[str] = []
        windows, model = _raw_windows(runs, kind, window, notes, tell)
        if kind == "state" and 2 * len({place[1] for place in windows.places}) < len(trials):
            with_metrics = _metric_windows(runs)
            if len({place[1] for place in with_metrics[0].places}) > len(
                {place[1] for place in windows.places}
            ):
                (windows, model), window = with_metrics, 2.0
                notes = ["the history has no raw EEG for most of these labels, so it was trained on metrics"]
    if not model:
        raise NeuroError(
            "no-raw-signal",
            "there is no EEG under these labels" + "".join(f"; {note}" for note in notes),
            "Raw signal is kept only while recording: next time, run neuro record.",
        )
    record: dict[str, Any] = {
        "type": "decoder",
        "name": name,
        "subject": owner,
        "kind": kind,
        "classes": classes,
        "window": window,
    }
    record |= {"created": time.time(), "warnings": notes}
    record |= {"made_from": [runs[index].origin for index in sorted({place[0] for place in windows.places})]}
    _fit(record, model, windows, runs, tell)
    _spare_usable(record)
    stored.save_decoder(record, model)
    return cast(Decoder, record)


def show(name: str, subject: str | None = None) -> Decoder:
    """The record of a stored decoder."""
    return cast(Decoder, stored.load_decoder(stored.existing_path(name, subject))[0])


def decoders(subject: str | None = None) -> Iterator[Decoder]:
    """A subject's decoders, by name; with no subject, everyone's."""
    whose = config.subject(subject) or "*"
    for path in sorted((config.home() / "decoders").glob(f"{whose}/*.json")):
        try:
            yield cast(Decoder, stored.load_decoder(path)[0])
        except NeuroError as error:
            warn(error.message)


def delete(name: str, subject: str | None = None) -> DecoderDeleted:
    """Removes a decoder, even a damaged one."""
    (path := stored.existing_path(name, subject)).unlink()
    return {"type": "decoder_deleted", "name": name, "subject": subject_of(path.parent)}


def _spare_usable(record: dict[str, Any]) -> None:
    """A usable decoder is not lost to a training that failed."""
    path = stored.decoder_path(record["name"], record["subject"])
    with suppress(NeuroError):
        if record["verdict"] != "usable" and stored.load_decoder(path)[0]["verdict"] == "usable":
            kept = path.replace(path.with_stem(f"{path.stem[:55]}.previous"))
            record["warnings"].append(f"the usable decoder that had this name is kept as {kept.stem}")


# What was asked for, as runs and their trials.


def _split(ref: str) -> tuple[str | None, str]:
    text, equals, rest = ref.partition("=")
    is_whole = not equals or file_named(ref) or "#" in text or text.startswith(("label:", "task:"))
    return (None, ref) if is_whole else (text.strip(), rest)


def _classes(
    named: list[tuple[str | None, str]], labels: list[str], kind: str | None, window: float | None
) -> list[str]:
    example = (
        "For example: neuro train NAME run1.edf run2.edf --labels A,B; or: neuro train NAME A=a.edf B=b.edf"
    )
    classes: dict[str, str] = {}
    for text in (*labels, *(label for label, _ in named if label is not None)):
        classes.setdefault(folded(text), text)
    if not named or not all(ref for _, ref in named):
        raise UsageError("usage", "train needs files or stretches to learn from", example)
    if twice := [ref for label, ref in named if any(ref == r and label != other for other, r in named)]:
        raise UsageError("usage", f"{twice[0]} is given for two classes", "Name other data for each.")
    if not labels and (bare := [ref for label, ref in named if label is None]):
        raise UsageError("usage", f"{bare[0]} needs --labels, or a class before it", example)
    if "" in classes or not 2 <= len(classes) <= MOST_CLASSES:
        raise UsageError("usage", f"a decoder needs 2 to {MOST_CLASSES} classes, each with a name", example)
    if kind not in (None, *KINDS):
        raise UsageError("usage", f"--kind cannot be {kind!r}", suggest(str(kind), KINDS))
    if window is not None and not 0.5 <= window <= 10:
        raise UsageError("bad-window", f"--window cannot be {window:g} s", "Give 0.5 to 10 s.")
    if not (find_spec("pyriemann") and find_spec("sklearn")):
        raise missing_extra("train", "neuro train")
    return list(classes.values())


def _labelled_runs(
    stack: ExitStack,
    named: list[tuple[str | None, str]],
    classes: list[str],
    subject: str | None,
    reading: dict[str, str],
    tell: Progress,
) -> list[_Run]:
    """In order of time. A file or session that is named twice is one run."""
    places, runs = {folded(text): place for place, text in enumerate(classes)}, dict[str, _Run]()
    seen: Counter[str] = Counter()
    for done, (label, ref) in enumerate(named):
        tell(done, len(named), f"finding labels in {ref}")
        for run in _runs_of(stack, ref, subject, reading):
            seen.update(str(one.get("text")) for one, _ in run.blocks)
            if label is not None:
                run.trials = [_Trial(*span, places[folded(label)], True) for span in run.spans]
            for one, end in run.blocks if label is None else ():
                if (place := places.get(folded(str(one.get("text"))))) is not None:
                    limit = min((stop for _, stop in run.spans if stop > one["t"]), default=one["t"])
                    run.trials.append(_Trial(one["t"], min(end, limit), place, bool(one.get("duration"))))
            if (first := runs.setdefault(run.origin["path"] or run.origin["sid"], run)) is not run:
                first.trials += run.trials
                first.signal = _joined(first, run)
            first.trials = sorted(set(first.trials))
    found = {trial.label for run in runs.values() for trial in run.trials}
    if absent := [text for place, text in enumerate(classes) if place not in found]:
        where = named[0][1] if len(named) == 1 else "the data"
        raise stored.unknown_label(absent[0], (text for text, _ in seen.most_common()), where)
    return sorted((run for run in runs.values() if run.trials), key=lambda run: run.shift + run.spans[0][0])


def _joined(first: _Run, other: _Run) -> Callable[[], Iterator[Record]]:
    """Two parts of one file or session are read as the whole of it."""
    if not (first.stretch and other.stretch):
        return other.signal if first.stretch else first.signal
    first.stretch = replace(first.stretch, spans=[Span.whole(first.stretch.sessions[0])])
    return partial(raw_signal, first.stretch, first.stretch.sessions[0], first.reading, warn)


def _runs_of(stack: ExitStack, ref: str, subject: str | None, reading: dict[str, str]) -> Iterator[_Run]:
    if (path := file_named(ref)) and (run := _file_run(path, subject, reading)):
        yield run
        return
    whole = stack.enter_context(stretch_of(ref, subject, reading)).of_activity()
    for session in whole.sessions:
        stretch = replace(whole, spans=[span for span in whole.spans if span.session.id == session.id])
        yield _Run(
            _origin(whole.file, session.header, subject)
            if whole.file
            else {"sid": session.sid, "path": None},
            {"simulated": session.kind == "simulated", **session.header},
            session.subject,
            session.unix_time(0),
            [(span.begin, span.end) for span in stretch.spans],
            stored.blocks_of(stretch.labels()),
            partial(raw_signal, stretch, session, reading, warn),
            reading,
            stretch,
        )


def _file_run(path: Path, subject: str | None, reading: dict[str, str]) -> _Run | None:
    """None if the file has no EEG. Unlike a stretch, it is not measured first."""
    signal = partial(files.read, path, **reading_for(path, reading))
    header: Record = {}
    labels, first, last, rate = [], math.inf, -math.inf, 1.0
    for record in signal():
        if record["type"] == "header" and "eeg" in record["streams"]:
            header, eeg = header or record, record["streams"]["eeg"]
            rate, channels = eeg["rate"], len(eeg["channels"])
        elif record["type"] == "label":
            labels.append(record)
        elif record["type"] == "eeg":
            first = min(first, record["t"])
            last = max(last, record["t"] + sample_count(record["data"], channels) / rate)
    if first > last:
        return None
    origin, blocks = _origin(path, header, subject), stored.blocks_of(labels)
    return _Run(origin, header, header.get("subject"), 0, [(first, last)], blocks, signal, reading)


def _origin(path: Path, header: Record, subject: str | None) -> Record:
    """So that the decoder is forgotten with the session that the file is of."""
    sids = [*sids_behind(str(path), subject), *sessions_of(note_of(path)), *sessions_of(header)]
    return {"sid": next((sid for sid in sids if sid != path.name), None), "path": os.path.realpath(path)}


def _owner(runs: list[_Run], subject: str | None) -> str | None:
    people = sorted({run.subject for run in runs if run.subject})
    if len(people) > 1:
        message = f"the data are of several people: {', '.join(people)}"
        raise NeuroError("other-subject", message, "A decoder fits one person. Train one for each.")
    return config.subject(subject or next(iter(people), None))


def _kind_of(trials: list[_Trial]) -> str:
    """A state, if the labels of any class last. One with no duration does if the next is far off."""
    lasts: dict[int, list[bool]] = {}
    for trial in trials:
        least = _SHORTEST_BLOCK if trial.has_duration else _SHORTEST_OPEN_BLOCK
        lasts.setdefault(trial.label, []).append(trial.end - trial.begin >= least - 1e-3)
    return "state" if any(np.mean(own) >= 0.5 for own in lasts.values()) else "evoked"


def _window_for(kind: str, trials: list[_Trial]) -> float:
    if kind == "evoked":
        return _WINDOW[kind]
    by_class = (
        [one.end - one.begin for one in trials if one.label == label] for label in {t.label for t in trials}
    )
    room = min(float(np.median(lengths)) for lengths in by_class) - stored.REACTION_SECONDS
    return min(_WINDOW[kind], max(0.5, math.floor(2 * room + 0.01) / 2))


# Their windows.


def _planned(runs: list[_Run], kind: str, window: float) -> Iterator[list[tuple[float, int, int]]]:
    """For each run, the beginning, trial and class of its windows. None reaches into another class's block."""
    trials = [trial for run in runs for trial in run.trials]
    seconds, counts = Counter[int](), Counter(trial.label for trial in trials)
    for trial in trials:
        seconds[trial.label] += math.ceil(trial.end - trial.begin)
    most, number = _MOST_WINDOWS[kind] / len(counts), 0
    for run in runs:
        planned, (begins, ends, labels) = [], np.array([(t.begin, t.end, t.label) for t in run.trials]).T
        for trial in run.trials:
            number += 1
            if kind == "evoked":
                planned += [(trial.begin, number, trial.label)] * (
                    number % math.ceil(len(trials) / 2 / most) == 0
                )
                continue
            step = max(_STEP, seconds[trial.label] / most)
            for t in np.arange(
                trial.begin + stored.REACTION_SECONDS, trial.end - window + 1e-3, step
            ).tolist():
                if not ((labels != trial.label) & (begins < t + window - 1e-3) & (ends > t)).any():
                    planned.append((t, number, trial.label))
        yield sorted(planned)


def _raw_windows(
    runs: list[_Run], kind: str, window: float, notes: list[str], tell: Progress
) -> tuple[_Windows, dict[str, Any]]:
    """The montage and the filters are those of the first run that has EEG."""
    found, model, digests = _Windows(), dict[str, Any](), set[int]()
    for index, (run, planned) in enumerate(zip(runs, _planned(runs, kind, window), strict=True)):
        where = run.origin["path"] or run.origin["sid"]
        tell(index, len(runs), f"reading {Path(where).name}")
        due, lookback, before = deque(planned), None, len(found.places)
        earlier = np.array([_sketch(z) for z in found.values])
        for record in run.signal():
            if lookback and not due:
                break
            if record["type"] == "header":
                if not (eeg := record["streams"].get("eeg")):
                    continue
                model = model or _raw_model(record, kind)
                rows = stored.rows_for(model["montage"], model["top"], eeg)
                if formula_name(filters_of(record)) != model["formula"]:
                    rows = "it was filtered in another way"
                if isinstance(rows, str):
                    if not run.stretch or run.stretch.file:
                        message = f"{where} does not fit the first recording: {rows}"
                        raise NeuroError("other-montage", message, "Train on recordings of one headset.")
                    notes.append(f"{where} is left out: {rows}")
                    break
                bank = dsp.filter_bank(kind, window, model["top"], eeg["rate"])
                lookback, blanker, fitting, info = Lookback(eeg, 2 * window + 60), Blanker(eeg), rows, eeg
            elif lookback and record["type"] == "stim":
                blanker.note(record)
            elif lookback and record["type"] == "gap" and record.get("stream", "eeg") == "eeg":
                lookback.interrupt()
            elif lookback and record["type"] == "eeg":
                lookback.add(record)
                while due and (cut := lookback.cut(due[0][0], 0, len(bank) - 1)):
                    t, trial, label = due.popleft()
                    if isinstance(cut, str):
                        continue
                    x = np.nan_to_num((cut := blanker.clean(cut)).samples[fitting])
                    # A copy would be tested on itself.
                    if (digest := hash(x.tobytes())) not in digests and not _is_among(z := x @ bank, earlier):
                        digests.add(digest)
                        if len(found.places) == before:
                            head = x[:, : stored.EXCERPT_SAMPLES]
                            model["excerpts"].append({"t": t, "samples": head[head.std(1).argmax()]})
                        found.places.append((index, trial, label, t))
                        found.values.append(z)
                        found.faults.append(
                            np.isin(range(len(x)), list(stored.faults_of(cut, fitting, info)))
                        )
                        found.rivals.append(_artifacts(x, info["rate"], model["montage"], kind))
        if len(found.places) == before and not (notes and notes[-1].startswith(where)):
            notes.append(f"{where} is left out: it has no raw EEG of its own under the labels")
    return found, model if found.places else {}


def _sketch(z: Array) -> Array:
    return z.ravel()[:: max(1, z.size // 48)]


def _is_among(z: Array, sketches: Array) -> bool:
    """Whether another run has this window, but for the rounding of another format."""
    own = _sketch(z)
    return bool(len(sketches)) and bool(np.abs(sketches - own).max(1).min() < 0.1 * np.median(np.abs(own)))


def _raw_model(header: Record, kind: str) -> dict[str, Any]:
    eeg = header["streams"]["eeg"]
    if len(eeg["channels"]) > MOST_CHANNELS or eeg["rate"] < 40:
        raise NeuroError(
            "other-montage",
            f"cannot train on {len(eeg['channels'])} channels at {eeg['rate']:g} Hz",
            f"A decoder takes up to {MOST_CHANNELS} channels (see neuro filter --pick), at 40 Hz or more.",
        )
    top, formula = min(dsp.TOP_HZ[kind], 0.45 * eeg["rate"]), formula_name(filters_of(header))
    return {
        "features": "eeg",
        "montage": eeg["channels"],
        "rate": eeg["rate"],
        "top": top,
        "formula": formula,
        "excerpts": [],
    }


def _artifacts(x: Array, rate: float, montage: list[str], kind: str) -> Record:
    """Log powers that are mostly of the eyes, of muscle and of the mains, for each channel."""
    power = np.abs(np.fft.rfft((x - x.mean(1, keepdims=True)) * np.hanning(x.shape[1]))) ** 2
    hz = np.fft.rfftfreq(x.shape[1], 1 / rate)
    off = np.abs(hz[:, None] - MAINS_HZ).min(1)
    front = np.isin(montage, in_region(montage, "front"))
    parts = {
        "blinks": power[front][:, (hz > 0) & (hz < 4)],
        "muscle": power[:, (hz > 42) & (hz < 95) & (off > 4)],
        "hum": power[:, off <= 1.25],
    }
    found = {name: np.log(part.mean(1) + 1e-9) for name, part in parts.items() if part.size}
    if kind == "evoked" and front.sum() > 1:  # glances to the left and the right have the same power
        sides = x[front] - x[front].mean(0)
        slow = np.array([part.mean(1) for part in np.array_split(sides, 4, 1)]) - sides.mean(1)
        found["glances"] = np.arcsinh(slow.ravel() / _GLANCE_UV)
    return found


def _metric_windows(runs: list[_Run]) -> tuple[_Windows, dict[str, Any]]:
    """Stored epochs. Metrics with a long window, or of the body, would tell the time or the posture."""
    found, model, passed_over = _Windows(), dict[str, Any](), {*WINDOWS, *SELF_SCALED, *BODY_KEYS}
    passed_over |= {key for key, metric in BY_KEY.items() if metric.slow}
    plans = list(zip(runs, _planned(runs, "state", 2.0), strict=True))
    for index, (run, planned) in reversed(list(enumerate(plans))):  # the newest says which formulas count
        if not run.stretch:
            continue
        series, channels = load_series(run.stretch, by_minute=False), run.stretch.sessions[0].channels
        good = series.usable > 0
        keys = [
            key
            for key in series.metric_keys
            if good.any()
            and np.isfinite(series.column(key)[good]).mean() > 0.8
            and OWN_BAND not in series.formulas[key]  # a decoder must outlast a change of the settings
        ]
        if not model and (keys := [key for key in keys if key not in passed_over] or keys):
            formulas = {key: series.formulas[key] for key in keys}
            model = {"features": "metrics", "montage": channels, "rate": None, "formulas": formulas}
        if not model or {*channels} != {*model["montage"]}:
            continue
        if any(series.formulas.get(key, formula) != formula for key, formula in model["formulas"].items()):
            continue
        table = np.column_stack([series.column(key) for key in model["formulas"]]).astype(float)
        # An epoch's windows reach back before it, so it is the first that begins a second or more after `t`.
        rows = np.searchsorted(series.t, [t + 1 for t, _, _ in planned]).tolist()
        for row, (t, trial, label) in dict(zip(rows, planned, strict=True)).items():
            if (
                row < len(good)
                and good[row]
                and series.t[row] < t + 2
                and np.isnan(table[row]).mean() < 1 / 3
            ):
                found.places.append((index, trial, label, float(series.t[row])))
                found.values.append(table[row])
    return found, model


# The fit.


def _fit(
    record: dict[str, Any], model: dict[str, Any], windows: _Windows, runs: list[_Run], tell: Progress
) -> None:
    """Adds the findings to `record`, and the arrays to `model`."""
    tell(0, None, "fitting")
    from neurocli.dsp import learning

    kind, window, notes = record["kind"], record["window"], record["warnings"]
    places, values = np.array(windows.places), np.array(windows.values)
    rows = np.lexsort((places[:, 3], places[:, 0]))
    if is_raw := model["features"] == "eeg":
        good, channels = _sound(values, np.array(windows.faults), model, notes)
        rows, values = rows[good[rows]], values[:, channels]
    run, trial, truth = (np.unique(places[rows, 0], return_inverse=True)[1], *places[rows, 1:3].T.astype(int))
    design = learning.Design(truth, np.unique(trial, return_inverse=True)[1], run, places[rows, 3], window)
    values, counts = values[rows], _counted(record, design.truth, design.trial, design.begin)
    if is_raw:
        model["views"] = learning.views_of(values, kind, window, model["top"], model["montage"])
        views = [dsp.features(values, view) for view in model["views"]]
        own = (dsp.levels(values[truth == one]) for one in range(len(counts)))
        model["levels"] = [part.mean(0) for each in own for part in np.array_split(each, 4)]
        if kind == "state":
            model["usual"] = [dsp.usual_powers(values[truth == one], window) for one in range(len(counts))]
        shared = [name for name in windows.rivals[0] if all(name in one for one in windows.rivals)]
        rivals = {name: np.array([windows.rivals[row][name] for row in rows]) for name in shared}
    else:
        logged = np.nanmin(values, 0) > 0
        scaled = np.where(logged, np.log(np.maximum(values, 1e-6)), values)
        view = {"logged": logged, "centre": np.nanmean(scaled, 0), "spread": np.nanstd(scaled, 0) + 1e-9}
        model |= {"views": [view], "limits": [], "levels": []}
        views, rivals = [dsp.metric_features(values, view)], {}
    findings, fitted = learning.learn(views, design, rivals, lambda share: tell(share, 1, "validating"))
    blocks = findings.pop("blocks")
    if findings["verdict"] == "usable" and _are_successive(runs, places[rows]):
        findings["verdict"], blocks = "confounded", 1
    if blocks < learning.LEAST_BLOCKS:
        notes.append(
            f"a class has only {blocks} stretch{'es' * (blocks > 1)} of time, so drift alone could tell the classes"
            f" apart; alternate them, with at least {learning.LEAST_BLOCKS} blocks of each"
        )
    as_well = max(min(findings["auc"] - _AS_WELL, findings["ci"][0]), learning.LEAST_AUC)
    for name, auc in findings["artifacts"].items():
        if findings["verdict"] != "chance" and auc >= as_well:
            notes.append(f"{name} alone would do as well (AUC {auc:.2f}), so it may not be reading the brain")

    leading = model["views"][fitted.pop("leading")]
    contrast = _contrast(values if is_raw else views[0][..., None], truth, kind if is_raw else None, leading)
    lasting = float(np.median([one.end - one.begin for each in runs for one in each.trials]))
    settling = 100.0 if kind == "evoked" else min(max(4 * lasting, 20), 600)
    shares = np.bincount(truth) / len(truth) if kind == "evoked" else np.full(len(counts), 1 / len(counts))
    model |= fitted | {"priors": shares, "settling": settling, "memory": 10 * settling}
    model |= {"importance": contrast**2 / (contrast @ contrast + 1e-12)}
    model |= {"simulated": any(each.header.get("simulated") for each in runs)}
    pattern = (contrast / (np.abs(contrast).max() + 1e-12)).round(3).tolist()
    record |= {
        "trials": counts,
        **findings,
        **{key: model.pop(key) for key in ("features", "montage", "rate")},
    }
    record["pattern"] = dict(zip(record["montage"] if is_raw else model["formulas"], pattern, strict=True))


def _sound(z: Array, faults: Array, model: dict[str, Any], notes: list[str]) -> tuple[Array, Array]:
    """Which windows and channels are used. Sets the size above which a channel is taken for bad."""
    sizes = np.sqrt(np.square(z).sum(2))
    limits = np.clip(10 * np.quantile(sizes, 0.75, axis=0), MAX_RMS_UV / 2, MAX_RMS_UV)
    faults = faults | (sizes > limits)
    channels = faults.mean(0) <= _MOST_FAULTY
    if not channels.any():
        raise NeuroError("too-little-signal", "every channel is mostly bad", "Check them with: neuro quality")
    if dropped := [name for name, is_kept in zip(model["montage"], channels, strict=True) if not is_kept]:
        notes.append(f"left out for bad signal: {', '.join(dropped)}")
    model |= {
        "montage": [name for name in model["montage"] if name not in dropped],
        "limits": limits[channels],
    }
    return ~faults[:, channels].any(1), channels


def _counted(record: Record, truth: Array, trial: Array, begin: Array) -> dict[str, int]:
    """The trials of each class that had good signal. Refuses too few."""
    counts = {}
    for place, text in enumerate(record["classes"]):
        counts[text] = count = len(set(trial[truth == place].tolist()))
        steps = np.abs(np.diff(begin[truth == place], prepend=-math.inf))
        seconds, least = np.minimum(steps, record["window"]).sum(), max(LEAST_SECONDS, 4 * record["window"])
        if record["kind"] == "evoked" and count < LEAST_EVENTS:
            lack = f"{count} events with good signal, and {LEAST_EVENTS} are needed"
        elif record["kind"] == "state" and seconds < least:
            needed = (
                f"about {math.ceil(count * least / seconds)} such trials" if seconds else "4 trials or more"
            )
            lack = (
                f"{int(seconds)} s of good signal in {count} trial(s), and {least:g} s are needed: {needed}"
            )
        else:
            continue
        message = "; ".join([f"{text!r} has {lack}", *record["warnings"]])
        raise NeuroError("too-few-trials", message, "Record more, or name more runs.")
    return counts


def _are_successive(runs: list[_Run], places: Array) -> bool:
    """Whether each class was all recorded before the next, though in several runs."""
    used = sorted({int(index) for index in places[:, 0]})
    if len({runs[index].shift + runs[index].spans[0][0] for index in used}) < len(used):
        return False  # files with no date, or a made-up one, cannot be put in order
    return len(set(places[:, 2].tolist())) > int(np.count_nonzero(np.diff(places[:, 2])))


def _contrast(z: Array, truth: Array, kind: str | None, view: dsp.View) -> Array:
    """For each channel, the last class less the first, in standard deviations.

    It is taken where they differ most within `view`, since the decoder may not use a difference elsewhere.
    """
    if kind == "state":
        width = max(2, z.shape[2] // 40 * 2)  # about 2 Hz
        z = z[..., slice(*view["columns"])]
        z = z - z.mean(1, keepdims=True) if z.shape[1] > _FEW_CHANNELS else z  # the reference's own rhythm
        width = min(width, z.shape[2])
        bins = np.square(z[..., : z.shape[2] // width * width]).reshape(*z.shape[:2], -1, width)
        z = np.log(bins.sum(3) + 1e-9)
    elif kind:
        waves = np.arange(z.shape[2])
        z = z @ np.cos(np.pi * (waves[:, None] + 1) * (waves + 0.5) / len(waves))
    means = np.array([z[truth == one].mean(0) for one in range(truth.max() + 1)]) / (z.std(0) + 1e-9)
    means = means[..., means.var(0)[view.get("rows", slice(None))].sum(0).argmax()]
    return np.asarray(np.ptp(means, axis=0) * (np.sign(means[1] - means[0]) if len(means) == 2 else 1))

"""Follows the session while a page is open, through its stops and starts, and never starts one."""

import contextlib
import math
import select
import socket
import threading
import time
from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain

import numpy as np

from neurocli.agent.scope import sense_of
from neurocli.api import sessions, stim
from neurocli.api.stim import ArmEvents
from neurocli.api.streams import selection, watch
from neurocli.bridges.monitor import Settings
from neurocli.bridges.monitor.controls import page_hint
from neurocli.daemon.client import Connection
from neurocli.daemon.latest import Latest
from neurocli.daemon.wire import absent_status
from neurocli.dsp import filters, spectrum
from neurocli.dsp.montage import site
from neurocli.dsp.spectrum import BANDS
from neurocli.errors import NeuroError, NoSessionError, no_session, printable
from neurocli.records.codec import decode, encode
from neurocli.records.formulas import own_bands, probabilities
from neurocli.records.samples import Array, as_array
from neurocli.records.types import Record, is_marker

_RING = 0.8  # through Fpz, T7, Oz and T8
_ON_RING = 4  # the column of the numbers 7 and 8
_ROWS_FRONT_TO_BACK = "Fp AFp AF AFF F FFC/FFT FC/FT FCC/FTT C/T CCP/TTP CP/TP CPP/TPP P PPO PO POO O OI I"
_STEPS_FORWARD = {
    row: 4 - place / 2 for place, rows in enumerate(_ROWS_FRONT_TO_BACK.split()) for row in rows.split("/")
}
_EARS = {"A1": (-1.12, 0.0), "A2": (1.12, 0.0), "M1": (-1.0, -0.5), "M2": (1.0, -0.5)}
EVENTS = ("label", "gesture", "stim", "gap", "state")
_MAX_TEXT = 500
_STATUS = "session sid state reason source subject live simulated t player recording stim battery last_error warnings"
_METRICS = (
    *BANDS,
    "focus",
    "relaxation",
    "stress",
    "drowsiness",
    "hr",
    "head_pitch",
    "head_roll",
    "stillness",
)
_EVENT = "t rx seq text by gesture action target ok sham reason state duration stream session stop_sent"
COLUMNS_PER_SECOND = 128
MAX_CHANNELS = 256
MAX_FRAME_BYTES = 48_000
STEP_UV = 0.25
MISSING = -32768
_LOW_HZ, _HIGH_HZ = 1.0, 40.0
_SPECTRUM_SECONDS, _SPECTRUM_HZ = 4, 65
FRAME_SECONDS = 1 / 20
EVENTS_PER_SECOND = 50
"""Of each type. A fast train of pulses would drown the page."""
_SECONDS_BETWEEN_SPECTRA = 0.4
MAX_MARKS = 1000
"""A person's own labels are counted apart from all other events, so that no file's markers crowd them out."""
_PAST_OF_EACH = 40
_STATUS_SECONDS = 0.4
_SILENT_SECONDS = 2.0
_SIGNAL_BACK, _ARMS_BACK, _EVENTS_BACK = 10.0, 3600.0, 1e9
_WHOSE = ("sid", "subject", "source", "live", "simulated", "streams")


# Where the head map draws each electrode: seen from above, nose up, with the scalp's rim at radius 1.


def positions(names: Sequence[str]) -> dict[str, tuple[float, float]]:
    """x to the right and y forward. A name that is not 10-20, or whose place is taken, is left out."""
    by_place: dict[tuple[float, float], str] = {}
    for name in names:
        if place := _EARS.get(name) or _position(name):
            by_place.setdefault((round(place[0], 3), round(place[1], 3)), name)
    return {name: place for place, name in by_place.items()}


def _position(name: str) -> tuple[float, float] | None:
    if not (found := site(name)) or found[0] not in _STEPS_FORWARD or found[1] > 10:
        return None
    steps, number = _STEPS_FORWARD[found[0]], found[1]
    midline = steps * _RING / 4
    if not number:
        return 0.0, midline
    side, column = -1 if number % 2 else 1, (number + 1) // 2 - 0.5 * name.endswith("h")
    angle = math.radians(18 * max(-4, min(4, steps)))
    if abs(steps) >= 4 or column >= _ON_RING:
        radius = max(abs(midline), _RING * max(column, _ON_RING) / _ON_RING)
        return side * radius * math.cos(angle), radius * math.sin(angle)
    share = column / _ON_RING
    return side * share * _RING * math.cos(angle), midline + share**2 * (_RING * math.sin(angle) - midline)


# Cuts the session's status and events down to what the page shows.


def status_message(status: Record, subject: str | None) -> Record:
    metrics, quality = status.get("metrics") or {}, status.get("quality") or {}
    sensed = sense_of(status, subject)
    return {
        "type": "status",
        **{key: status.get(key) for key in _STATUS.split()},
        "connected": "streams" in status,
        "ambient": sensed.line,
        "ambient_note": sensed.note and page_hint(sensed.note),
        "metrics": {key: metrics.get(key) for key in _METRICS},
        "own_bands": {_shown(name): metrics.get(name) for name in own_bands(metrics)},
        "decisions": [
            {
                "decoder": _shown(str(one.get("decoder"))),
                "reason": _shown(str(one.get("reason") or "")),
                "p": [[_shown(name), p] for name, p in probabilities(one).items()],
            }
            for one in status.get("decisions", ())
        ],
        "missing": {key: why for key, why in (metrics.get("missing") or {}).items() if key in _METRICS},
        "spoiled": [key for key in metrics.get("spoiled") or () if key in _METRICS],
        "quality": {
            name: {"state": channel.get("state"), "reason": channel.get("reason")}
            for name, channel in (quality.get("channels") or {}).items()
        },
    }


def event_message(record: Record) -> Record:
    """Any program can publish an event, so only plain values of a bounded size are passed on."""
    fields = {key: value for key in _EVENT.split() if isinstance(value := record.get(key), str | int | float)}
    texts = {key: _shown(value) for key, value in fields.items() if isinstance(value, str)}
    return {"type": "mark" if _kind(record) == "mark" else "event", "kind": record["type"], **fields, **texts}


def _kind(event: Record) -> str:
    return "mark" if event["type"] == "label" and event.get("by") == "user" else event["type"]


def arms_message(logged: list[Record]) -> Record:
    """The log has the wall clock's time alone."""
    stamped = ({**record, "t": record["logged"], "rx": record["logged"]} for record in logged)
    return {"type": "arms", "events": [event_message(record) for record in stamped]}


def _shown(text: str) -> str:
    return printable(text[:_MAX_TEXT]) + "…" * (len(text) > _MAX_TEXT)


# Boils the EEG down to what a screen can show: each column's lowest and highest value, and a spectrum.


class Reducer:
    def __init__(self, header: Record) -> None:
        self._header = header
        eeg = header["streams"]["eeg"]
        self.rate: float = eeg["rate"]
        self.channels: list[str] = eeg["channels"][:MAX_CHANNELS]
        self.band = [hz if hz < 0.45 * self.rate else None for hz in (_LOW_HZ, _HIGH_HZ)]
        notches = [hz for hz in filters.MAINS if hz < 0.49 * self.rate]
        self._sections = filters.design(self.rate, self.band[0], self.band[1], notches, 2, 1)
        self._per_column = math.ceil(self.rate / COLUMNS_PER_SECOND)
        self._bad: Record = {}
        self._end = 0.0
        self.restart()

    def restart(self) -> None:
        """After a gap."""
        count = len(self.channels)
        self._filter = filters.RunningFilter(self._sections, count)
        self._was_missing = np.ones((count, 1), bool)
        self._fresh: list[Array] = []
        self._raw, self._leftover = np.empty((count, 0)), np.empty((count, 0))

    def add(self, chunk: Record) -> None:
        samples = as_array(chunk, self._header)
        self._fresh.append(samples[:MAX_CHANNELS])
        self._end, self._bad = chunk["t"] + samples.shape[1] / self.rate, chunk.get("bad") or {}

    def frame(self, max_bytes: int = MAX_FRAME_BYTES) -> Record | None:
        """The columns since the last frame; the newest, if there are too many. `t` is the first one's."""
        if not (y := self._filtered()).shape[1]:
            return None
        count, spare = divmod(y.shape[1], self._per_column)
        self._leftover = y[:, y.shape[1] - spare :]
        columns = y[:, : y.shape[1] - spare].reshape(len(y), count, self._per_column)
        columns = columns[:, -max(1, max_bytes // (4 * len(y))) :]
        if not columns.size:
            return None
        extremes = np.stack([np.fmin.reduce(columns, 2).T, np.fmax.reduce(columns, 2).T], axis=-1)
        steps = np.nan_to_num(np.clip(np.round(extremes / STEP_UV), -32767, 32767), nan=MISSING)
        return {
            "type": "traces",
            "t": self._end - (spare + columns.shape[1] * self._per_column) / self.rate,
            "dt": self._per_column / self.rate,
            "data": b64encode(steps.astype("<i2").tobytes()).decode(),  # column, channel, low and high
        }

    def _filtered(self) -> Array:
        x, self._fresh = np.concatenate([self._raw[:, :0], *self._fresh], axis=1), []
        if not x.shape[1]:
            return x
        self._raw = np.concatenate([self._raw, x], axis=1)[:, -math.ceil(_SPECTRUM_SECONDS * self.rate) :]
        missing = np.concatenate([self._was_missing, np.isnan(x)], axis=1)
        self._was_missing = missing[:, -1:]
        y = self._filter.apply(x, missing[:, :-1] & ~missing[:, 1:])
        return np.concatenate([self._leftover, y], axis=1)

    def spectrum(self) -> Record:
        """Unfiltered, in dB: the median and the range of the channels that are whole and not faulty."""
        message: dict[str, object] = {"type": "spectrum", "channels": 0}
        x = self._raw[[name not in self._bad for name in self.channels]]
        if x.shape[1] < max(self.rate, 16) or not len(x := x[np.ptp(x, axis=1) > 0]):
            return message
        length = round(max(self.rate, 16))
        hz = spectrum.frequencies(length, self.rate)
        shown = (hz > 0) & (hz <= _SPECTRUM_HZ)
        decibels = 10 * np.log10(spectrum.welch(x, self.rate, length)[:, shown] + 1e-12)
        low, median, high = np.percentile(decibels, (0, 50, 100), axis=0).round(1).tolist()
        return message | {
            "channels": len(x),
            "hz": hz[shown].tolist(),
            "low": low,
            "median": median,
            "high": high,
        }


# Turns one subscription's records into the page's messages, at a bounded rate.


class Relay:
    def __init__(self, send: Callable[[Record], None], past_events: Sequence[Record]) -> None:
        self._send, self._past_events = send, past_events
        self._reducer: Reducer | None = None
        self._frame_due = self._spectrum_due = 0.0
        self._filled_at = 0.0
        self._told: set[int] = set()
        self._second, self._counts = 0, Counter[str]()

    def take(self, records: Iterable[Record]) -> None:
        for record in records:
            if record["type"] == "header":
                self._begin(record)
            elif record["type"] == "eeg" and self._reducer:
                self._reducer.add(record)
            elif record["type"] in EVENTS:
                self._tell(record)

    def until_next_frame(self) -> float:
        return max(0.0, self._frame_due - time.monotonic())

    def send_frame(self) -> None:
        now = time.monotonic()
        self._frame_due = now + FRAME_SECONDS
        room = MAX_FRAME_BYTES * (8 if now < self._filled_at else 1)
        if self._reducer and (frame := self._reducer.frame(room)):
            self._send(frame)
            if now >= self._spectrum_due or now < self._filled_at:
                self._spectrum_due = now + _SECONDS_BETWEEN_SPECTRA
                self._send(self._reducer.spectrum())

    def _begin(self, header: Record) -> None:
        eeg = header["streams"].get("eeg")
        self._reducer = reducer = Reducer(header) if eeg else None
        self._filled_at = time.monotonic() + 1  # the seconds gone by come at once, and need larger frames
        self._send(
            {
                "type": "layout",
                "sid": header.get("sid"),
                "streams": list(header["streams"]),
                "all_channels": eeg["channels"] if eeg else [],
                "positions": positions(eeg["channels"] if eeg else []),
                "channels": reducer.channels if reducer else [],
                "rate": reducer and reducer.rate,
                "band": reducer and reducer.band,
                "step_uv": STEP_UV,
            }
        )
        past, self._past_events = self._past_events, []
        kinds = defaultdict[str, list[Record]](list)
        for record in filter(_is_shown, past):
            kinds[_kind(record)].append(record)
        marks = kinds.pop("mark", [])[-MAX_MARKS:]
        for record in chain(marks, *(records[-_PAST_OF_EACH:] for records in kinds.values())):
            self._send(event_message(record))
        self._told = {record["seq"] for record in past if "seq" in record}

    def _tell(self, record: Record) -> None:
        if not _is_shown(record):
            return
        if record["type"] == "gap" and self._reducer:
            self.send_frame()
            self._reducer.restart()
        if record.get("seq") in self._told:
            return
        if (second := int(time.monotonic())) != self._second:
            self._second, self._counts = second, Counter()
        self._counts[_kind(record)] += 1
        if self._counts[_kind(record)] <= EVENTS_PER_SECOND:
            self._send(event_message(record))


def _is_shown(event: Record) -> bool:
    return bool(event.get("stream") == "eeg") if event["type"] == "gap" else not is_marker(event)


def _session_status(name: str) -> Record:
    try:
        return sessions.ask("status", name, timeout=_SILENT_SECONDS)
    except NoSessionError:
        return absent_status(name)


def _last_readings(status: Record) -> Record:
    """Those from just before a pause, which a status leaves out. Empty if there are none."""
    latest, kinds = Latest(), ("metrics", "quality", "decision")
    latest.has_eeg = "eeg" in status["streams"]
    with contextlib.suppress(NeuroError, OSError):
        for record in watch(*kinds, session=status["session"], duration=0, last=_SIGNAL_BACK):
            if record["type"] in kinds and record.get("sid") == status["sid"]:
                latest.note(record)
    found = {
        "metrics": latest.fresh_metrics(),
        "quality": latest.quality,
        "decisions": latest.fresh_decisions(),
    }
    return found if any(found.values()) else {}


def _identity(status: Record) -> tuple[object, ...] | None:
    """What tells one session from the next. `start --wait` makes one for each try, and those count as one."""
    if not status.get("sid"):
        return None
    return status["sid"] if status["connected"] else None, status["subject"], status["source"]


class Feed:
    """When another session begins it publishes `clear`, and from then on nothing of the one before."""

    def __init__(self, settings: Settings, publish: Callable[[Record], None]) -> None:
        self._settings, self._publish = settings, publish
        self._closed, self._due = threading.Event(), threading.Event()
        self._connection: Connection | None = None
        self._shown: tuple[object, ...] | None = None
        self._sending = threading.Lock()
        self._answered: Record = {}
        self._paused_at: tuple[str, float] | None = None
        self._paused_readings: Record = {}
        self._arm_events = ArmEvents(time.time() - _ARMS_BACK)
        self._arms_sent: list[Record] = []
        threading.Thread(target=self._poll, daemon=True).start()

    def refresh(self) -> None:
        self._due.set()

    def close(self) -> None:
        self._closed.set()
        self._hang_up()

    def _hang_up(self) -> None:
        if self._connection:
            with contextlib.suppress(OSError):
                self._connection.socket.shutdown(socket.SHUT_RDWR)

    def _send(self, of: tuple[object, ...] | None, message: Record) -> None:
        with self._sending:
            if of == self._shown and not self._closed.is_set():
                self._publish(message)

    def _poll(self) -> None:
        reader, followed = None, None
        while not self._closed.is_set():
            self._show(status := self._status())
            has_more = "samples" in status and (status["state"] != "stopped" or status["sid"] != followed)
            if has_more and not (reader and reader.is_alive()):
                followed = status["sid"]
                reader = threading.Thread(target=self._follow, args=(self._shown, followed), daemon=True)
                reader.start()
            self._due.wait(_STATUS_SECONDS)
            self._due.clear()

    def _show(self, status: Record) -> None:
        message = status_message(status, self._settings.subject)
        if (now := _identity(message)) not in (None, self._shown):
            with self._sending:
                self._shown = now
            self._hang_up()
            self._arm_events, self._arms_sent = ArmEvents(status["started"]), []
            self._send(now, {"type": "clear", "for": now})
        self._send(self._shown, message)
        if (arms := self._arm_events.newest(status["stim"])) != self._arms_sent:
            self._arms_sent = arms
            self._send(self._shown, arms_message(arms))

    def _status(self) -> Record:
        """With every session's arms, since the page disarms them all. Null means that they are unknown."""
        name = self._settings.session
        try:
            status = {**_session_status(name), "stim": stim.status()}
        except NeuroError as error:  # what the page shows is still that session's
            return {**absent_status(name), **self._answered, "state": "stalled", "reason": error.message}
        self._answered = {key: status[key] for key in _WHOSE if key in status}
        if status["state"] != "paused":
            return status
        if (at := (status["sid"], status["t"])) != self._paused_at or not self._paused_readings:
            self._paused_at, self._paused_readings = at, _last_readings(status)
        return {**status, **self._paused_readings}  # a pause is for looking

    def _follow(self, shown: tuple[object, ...], sid: str) -> None:
        """When it ends, for whatever reason, the next status says why and whether to begin again."""
        with contextlib.suppress(NeuroError, OSError):
            blocks = self._blocks(selection(EVENTS, duration=0), _EVENTS_BACK, sid)
            past = [decode(line) for block in blocks for line in block.splitlines()][1:]
            relay = Relay(partial(self._send, shown), past)
            try:
                for block in self._blocks(selection(("eeg", *EVENTS), packed=True), _SIGNAL_BACK, sid):
                    relay.take(map(decode, block.splitlines()))
                    if self._has_caught_up():  # waking for every chunk would vie with a closed loop
                        time.sleep(relay.until_next_frame())
                    if not relay.until_next_frame():
                        relay.send_frame()
            finally:
                relay.send_frame()

    def _has_caught_up(self) -> bool:
        return not (self._connection and select.select([self._connection.socket], [], [], 0)[0])

    def _blocks(self, wanted: Record, last: float, sid: str) -> Iterable[bytes]:
        """Sessions are asked for by name, so the header may show that another has begun meanwhile."""
        name = self._settings.session
        with sessions.connect_to(name) as self._connection:
            if not self._closed.is_set():
                self._connection.ask("subscribe", session=name, selection=wanted, last=last, source=None)
                if (header := self._connection.receive(None)).get("sid") != sid:
                    raise no_session(name)
                yield encode(header)
                yield from self._connection.blocks()

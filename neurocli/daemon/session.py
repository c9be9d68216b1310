"""One running source, its bus, and everything attached to it."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from typing import Any

from neurocli.daemon.bus import Bus, Listener, Selection
from neurocli.daemon.child import Child
from neurocli.daemon.clock import steady
from neurocli.daemon.driver import RELEASE_SECONDS
from neurocli.daemon.intake import GIVE_UP_SECONDS, Intake
from neurocli.daemon.latest import Latest
from neurocli.daemon.pipelines import Launch, Processor
from neurocli.daemon.reader import Reader
from neurocli.daemon.recorder import EventLog, Recorder
from neurocli.daemon.spawn import module_command
from neurocli.daemon.timing import Timing
from neurocli.daemon.wire import END, STANDARD
from neurocli.errors import NeuroError, NoSessionError, refuse_other_subject
from neurocli.records import checks
from neurocli.records.codec import encode
from neurocli.records.sessions import Pipeline
from neurocli.records.types import (
    MIN_EEG_RATE,
    SAMPLE_TYPES,
    Label,
    Record,
    SessionState,
    State,
    is_a,
    is_number,
    make_gap,
    unchecked,
)
from neurocli.sources.spec import SourceSpec

_NEVER_PUBLISHED = ("header", "gap", "state", "error", "end")
_TRIAL_SECONDS = 3.0


def could_loop(record: Record) -> bool:
    """Whether publishing the record could send it round for ever."""
    return record["type"] in _NEVER_PUBLISHED or "seq" in record


CLENCH = "a clench"


class Session:
    """Only its own methods change it. Others read its attributes, and assign none.

    `persistent` sessions last until stopped; the others end soon after their last reader. `on_alarm` hears
    whatever must stop stimulation: why, and whether that was read from the EEG.
    """

    # These exist once it is `connected`.
    bus: Bus
    timing: Timing
    events: EventLog

    def __init__(
        self,
        name: str,
        spec: SourceSpec,
        subject: str | None,
        persistent: bool,
        on_alarm: "Callable[[Session, str, bool], None]",
        guards_pulses: "Callable[[Session], bool]",
    ) -> None:
        self.name, self.spec, self.subject, self.persistent = name, spec, subject, persistent
        self.taken_by: str | None = None
        """If it has no subject: the first person whom it was recorded or labelled for."""
        self.sid = os.urandom(6).hex()
        self.started = time.time()
        self.state: SessionState = "connecting"
        self.reason: str | None = None
        self.last_error: NeuroError | None = None
        self.latest = Latest()
        self.recorder: Recorder | None = None
        self.processors: dict[str, Processor] = {}
        self.stages: dict[object, Record] = {}
        """The settings of each stage that runs on its signal, in any process."""
        self.seal: str | None = None
        """During a blind visit: the file that takes pulses, feedback and settings, which nobody is shown."""
        self.publishers: set[str] = set()
        self.unread_since = self._state_since = steady()
        self.connected = self.closed = False
        self._on_alarm, self._guards_pulses = on_alarm, guards_pulses
        self._is_trying = False
        """From an outage's first attempt to its end."""
        self._newest_t: float | None = None
        self._owes_a_gap = False
        self.intake = Intake(name, spec, self._from_driver, self._driver_died)
        self.remote = self.intake.remote
        self._reconnecting: asyncio.Task[None] | None = None
        self.opening = asyncio.create_task(self._open())
        self._turning: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None

    @property
    def driver(self) -> Child:
        return self.intake.driver

    async def _open(self) -> None:
        try:
            await self.intake.connect()
            await self._start_processors()
            await self.intake.first_samples()
        except Exception as error:
            if not self.closed:
                self.last_error = error if isinstance(error, NeuroError) else None
            raise
        logging.info("%s: started %s as %s", self.name, self.spec.name, self.sid)

    def _from_driver(self, record: dict[str, Any]) -> None:
        kind = record["type"]
        if kind == "header":
            self._take_header(record)
        elif kind == "_player":
            self._take_player_note(record)
        elif kind == "_device":
            self.remote.take_device_note(record)
        elif kind == "error":
            self.intake.failure = NeuroError.from_record(record)
        elif kind != "state" and self.state != "stopped":
            with self.bus.together() if "marks" in record else nullcontext():
                self._take_signal(self.timing.stamped(record))

    def _take_header(self, record: Record) -> None:
        header = {**record, "session": self.name, "sid": self.sid}
        if self.subject:
            header["subject"] = self.subject
        if self.spec.kind == "file":
            header["played"] = True
        if self.spec.measuring:
            header["measuring"] = self.spec.measuring
        self.latest.has_eeg = "eeg" in header["streams"]
        if not self.connected:
            try:
                self._begin(header)
            except NeuroError as error:
                self.intake.failure, self.state = error, "stopped"
                self.driver.kill()
                return
        elif not self.spec.is_device or header != self.bus.headers[None]:
            self._take_signal(self.timing.released(at_once=True))
            self.timing.change_streams(header["streams"])
            self.bus.set_header(header)
        self.intake.reached.set()

    def _take_signal(self, records: Iterable[dict[str, Any]]) -> None:
        for record in records:
            if self.timing.keeps_time(record):
                self._heard(record)
            self.post(record)
        if self.lossless() and any(listener.holds_source for listener in self.bus.listeners):
            self.driver.stdout.pause_reading()

    def _heard(self, record: Record) -> None:
        if self._owes_a_gap and self._newest_t is not None:
            missed = record["t"] - self._newest_t
            self.post({**make_gap(self._newest_t, "metrics", missed, "the device reconnected")})
        self._owes_a_gap, self._newest_t = False, record["t"]
        if self.state in ("connecting", "stalled"):
            self._set_state("streaming", t=record["t"])
            self.intake.has_begun.set()
        self.timing.heard(record)

    def _take_player_note(self, note: Record) -> None:
        paused = note["player"]["paused"]
        if not self.connected:
            return
        self.timing.begin_at(note["start"])
        if note["player"]["speed"] != self.timing.speed:
            self.timing.speed = note["player"]["speed"]
            self.timing.rest()
        if note.get("ended"):
            self._wind_down("the recording has ended")
        elif self.state == "stopped" and note["seeking"] and not self.closed:
            self._revive(paused)
        elif self.state != "stopped" and paused != (self.state == "paused"):
            why = "waiting for a reader" if self.remote.awaits_reader else None
            self._set_state("paused" if paused else "streaming", why)
        if self.state in ("paused", "stopped"):
            self.intake.has_begun.set()
        self.remote.take_note(note)

    def _driver_died(self) -> None:
        if self.closed or (self.intake.was_dismissed and self.state == "stalled"):
            return
        self.note_error(failure := self.intake.cause_of_death())
        if self.connected and not self.spec.is_device:
            self._wind_down(failure.message, failure)
        elif self.connected and self.state != "stalled":
            self._set_state("stalled", failure.message)

    def _reconnect_if_lost(self) -> None:
        """It tries for as long as the session lasts, unless the source says that trying is of no use."""
        if (self._reconnecting and not self._reconnecting.done()) or self.state != "stalled" or self.closed:
            return
        if not self.timing.backlogs and self.intake.is_lost(
            self.timing.heard_at
        ):  # a backlog: it is heard again
            self._reconnecting = asyncio.create_task(self._reconnect())

    async def _reconnect(self) -> None:
        await self.intake.dismiss(self.timing.heard_at)
        self.reason = f"reconnecting, attempt {self.intake.attempts}"
        logging.info("%s: %s", self.name, self.reason)
        if self.state == "stalled" and not self._is_trying:
            self._is_trying = True
            self.post(self.state_record())
        self._take_signal(self.timing.released(at_once=True))
        self.timing.expect_new_driver()
        self._owes_a_gap = not self.timing.streams  # streams of samples get theirs from their clocks
        if failure := await self.intake.reconnect(self.bus.headers[None]):
            self._wind_down(failure.message, failure)

    def _begin(self, header: Record) -> None:
        self.events = EventLog(self.sid)
        self.bus = Bus(header)
        self.timing = Timing(header["streams"], self.spec.is_device)
        self.bus.attach(self.events, steady())
        self.connected = True

    def claim(self, subject: str | None) -> None:
        """Refuses a second person, whose data could not be kept, compared or deleted apart from the first's."""
        owner = self.bus.headers[None].get("subject") or self.taken_by
        refuse_other_subject(self.name, owner, subject)
        self.taken_by = self.taken_by if owner else subject

    def _revive(self, paused: bool) -> None:
        """A file that had ended goes on from an earlier point."""
        self._set_state("paused" if paused else "streaming")
        self._turning = asyncio.create_task(self._start_processors())

    async def _start_processors(self) -> None:
        streams = self.bus.headers[None]["streams"]
        is_supplied = {"face", "command", "metrics"} & set(self.bus.headers[None].get("vendor_streams", ()))
        if (
            streams.get("eeg", {}).get("rate", 0) >= MIN_EEG_RATE
            or streams.keys() & {"ppg", "ecg", "motion"}
            or is_supplied
        ):
            launch = Launch(module_command("neurocli.daemon.standard"))
            self.processors.setdefault(STANDARD, Processor(self, STANDARD, launch))
        for processor in list(self.processors.values()):
            try:
                await processor.start(from_start=processor.run is None)
            except OSError as error:
                self.note_error(NeuroError("pipeline-failed", f"cannot start {processor.name}: {error}"))

    def _set_state(self, state: SessionState, reason: str | None = None, t: float | None = None) -> None:
        self.state, self.reason, self._is_trying = state, reason, False
        self._state_since = steady()
        if state != "streaming":
            self._on_alarm(self, f"the session {'is ' if state != 'stalled' else ''}{state}", False)
        if state != "stalled":
            self.timing.rest()
        logging.info("%s: %s%s", self.name, state, f" ({reason})" if reason else "")
        self.post(self.state_record(t))

    @property
    def shown_state(self) -> SessionState:
        """Within the daemon, a device that is being tried again is still `stalled`."""
        return "connecting" if self._is_trying else self.state

    def state_record(self, t: float | None = None) -> dict[str, Any]:
        reason = {"reason": self.reason} if self.reason else {}
        state: State = {
            "type": "state",
            "state": self.shown_state,
            **unchecked(reason),
            "t": t if is_number(t) else self.now(),
        }
        return self._stamp(dict(state))

    def now(self) -> float:
        return self.timing.now(moving=self.state == "streaming")

    def _stamp(self, record: dict[str, Any]) -> dict[str, Any]:
        record["session"], record["sid"] = self.name, self.sid
        if not is_number(record.get("t")):
            record["t"] = self.now()
        if "n" not in record:
            record["n"] = self.timing.index_at(record["t"])
        if "rx" not in record:
            record["rx"] = time.time()
        return record

    def post(self, record: dict[str, Any]) -> dict[str, Any]:
        """Puts a record on the bus, filling in what it lacks of its stamp."""
        is_clench = record["type"] == "gesture" and record.get("gesture") in ("clench", "held_clench")
        if is_clench and not record.get("replayed"):
            self._on_alarm(self, CLENCH, record.get("via") == STANDARD and record.get("from") != "vendor")
        self.bus.post(self._stamp(record), steady())
        if record["type"] in ("metrics", "quality", "sleep_epoch", "decision"):
            self.latest.note(record)
        elif (
            is_a(record, Label)
            and record.get("by") != "device"
            and self.bus.headers[None].get("takes_labels")
        ):
            self.remote.tell_device(
                "label", text=record.get("text"), time=record["t"] - self.now() + time.time()
            )
        return record

    def publish(self, record: dict[str, Any], via: str) -> bool:
        """Posts another program's record, unless that could make a loop. Raises ValueError if it is broken."""
        kind, bus = record["type"], self.bus
        if kind == "header":
            checks.check_header(record)
            header = {**record, "session": self.name, "sid": self.sid, "via": via}
            if header != bus.headers.get(via):
                bus.set_header(header, via)
        if could_loop(record):
            return False
        checks.check_stamp(record)
        if kind in SAMPLE_TYPES:
            info = bus.headers.get(via, {}).get("streams", {}).get(kind)
            if info is None:
                raise ValueError(f"it has {kind} samples, but no header described them")
            checks.check_chunk(record, len(info["channels"]))
        if "n" in record and record.get("sid") != self.sid:
            record["origin"] = record.get("sid") or "file"
        self.post({**record, "via": via})
        return True

    def add_publisher(self, via: str) -> None:
        self.publishers.add(via)

    def keep(self) -> None:
        """From now on it lasts until it is stopped."""
        self.persistent = True

    def record(self, recorder: Recorder, pre: float, from_start: bool) -> None:
        """Begins a recording, `pre` seconds back."""
        self.recorder = recorder
        self.attach(recorder, pre, from_start)

    def lossless(self) -> bool:
        return self.timing.speed is None

    def new_reader(
        self, transport: asyncio.WriteTransport, selection: Selection, farewell: bytes = END
    ) -> Reader:
        return Reader(transport, selection, self.lossless, self.release_source, farewell)

    def attach(self, listener: Listener, last: float = 0.0, from_start: bool = False) -> None:
        self.bus.attach(listener, steady(), last, from_start)
        if self.state == "stopped":
            self.bus.detach(listener, self.intake.failure if from_start else None)
        elif self.remote.awaits_reader and not listener.ended:
            self.remote.send("resume")
        elif self.state != "streaming" and not (last or from_start or listener.ended):
            if self._is_trying:  # stages give their nulls at a stall
                listener.write(encode({**self.state_record(), "state": "stalled"}))
            listener.write(encode(self.state_record()))

    def drop_reader(self, reader: Listener) -> None:
        self.bus.detach(reader)
        self.release_source()

    def release_source(self) -> None:
        """Lets a source that waits for its readers go on, if none of them is behind."""
        if not (self.lossless() and any(listener.holds_source for listener in self.bus.listeners)):
            self.driver.stdout.resume_reading()

    def feed(self, listener: Listener, from_start: bool) -> None:
        """Attaches a pipeline's input, which neither wakes a waiting player nor is told the state."""
        self.bus.attach(listener, steady(), from_start=from_start)

    def wants(self, processor: Processor) -> bool:
        return self.processors.get(processor.name) is processor and not self.closed

    async def attach_pipeline(self, name: str, launch: Launch) -> Processor:
        """Starts it. If it fails at once, this raises and leaves nothing attached."""
        self.processors[name] = processor = Processor(self, name, launch)
        earlier_error = self.last_error
        if cause := await self._trial(processor):
            await self._remove(processor)
            if self.last_error and self.last_error.code == "pipeline-failed":
                self.last_error = earlier_error
            raise NeuroError(
                "pipeline-failed",
                f"the {name} pipeline {cause}",
                "Nothing was attached. Try it by hand, after: neuro stream |",
            )
        self._note_in_recording(processor.note(), "attached")
        return processor

    async def detach_pipeline(self, processor: Processor) -> None:
        await self._remove(processor)
        self._note_in_recording(processor.note(), "detached")

    async def _trial(self, processor: Processor) -> str | None:
        """Starts it. Returns why, if it fails at once."""
        try:
            await processor.start()
        except (OSError, ValueError) as error:
            return f"could not start: {error}"
        cause = await processor.run.early_failure(_TRIAL_SECONDS) if processor.run else None
        return None if self.state == "stopped" and not processor.failures else cause

    async def _remove(self, processor: Processor) -> None:
        await processor.stop()
        if self.processors.get(processor.name) is not processor:
            return
        del self.processors[processor.name]
        self.latest.forget_decisions(processor.name)
        if processor.name not in self.publishers:
            self.bus.end_via(processor.name)

    def begin_stage(self, owner: object, stage: Record) -> None:
        self.stages[owner] = stage
        self._note_in_recording(stage, "started")

    def end_stage(self, owner: object) -> None:
        if stage := self.stages.pop(owner, None):
            self._note_in_recording({key: stage[key] for key in ("name", "command") if key in stage}, "ended")

    def note_feedback(self, record: dict[str, Any]) -> None:
        """It goes to no reader, since it says whether the feedback was the person's own."""
        checks.check_stamp(record)
        self.keep_off_bus(record)

    def seal_into(self, path: str | None) -> None:
        self.seal = path

    def keep_off_bus(self, record: dict[str, Any]) -> dict[str, Any]:
        """Stamps it and writes it to the seal, or else to the recording."""
        line = encode(self._stamp(record))
        if self.seal:
            # It is never made afresh, since it may have been forgotten.
            with suppress(OSError), os.fdopen(os.open(self.seal, os.O_WRONLY | os.O_APPEND), "wb") as file:
                file.write(line)
        elif self.recorder and not self.recorder.ended:
            self.recorder.write(line)
        return record

    def _note_in_recording(self, about: Record, change: str) -> None:
        """A recording's header has only those that were there when it began."""
        if self.recorder and not self.recorder.ended:
            note: Pipeline = {
                "type": "pipeline",
                "t": self.now(),
                "change": change,
                **unchecked(about),
            }
            self.keep_off_bus(dict(note)) if self.seal else self.recorder.write(encode(note))

    def processor_failed(self, processor: Processor) -> None:
        self.note_error(NeuroError("pipeline-failed", processor.activity.error or ""))
        self.forget_readings(processor)

    def forget_readings(self, processor: Processor) -> None:
        self.latest.forget_decisions(processor.name)
        if processor.name == STANDARD:
            self._on_alarm(self, "the standard pipeline ended", False)
            self.latest.forget_standard()

    def note_error(self, error: NeuroError) -> None:
        self.last_error = error
        logging.warning("%s: %s", self.name, error.message)

    def readers(self) -> int:
        return sum(listener.keeps_session and not listener.ended for listener in self.bus.listeners)

    def unjudged_seconds(self) -> float:
        """How far the samples reach past the newest `quality`."""
        quality, now = self.latest.quality, self.bus.now
        return float("inf") if quality is None or now is None else now - quality["t"]

    def is_awaited(self) -> bool:
        """Whether the gate or a reader is waiting on what the standard pipeline finds."""
        return self._guards_pulses(self) or any(
            isinstance(listener, Reader) and listener.selection.wants_published
            for listener in self.bus.listeners
        )

    def tick(self) -> None:
        if not self.opening.done() or self.readers():
            self.unread_since = steady()
        if not self.connected:
            return
        if self.state != "stopped" and self.lossless() and not self.driver.stdout.is_reading():
            self.timing.heard_at = steady()
            self.release_source()
        if self.timing.backlogs and self.state != "stopped":
            self._take_signal(self.timing.released())
        if self.state in ("connecting", "streaming") and self.timing.is_silent():
            self._set_state("stalled", "no samples for 2 s")
        if self.spec.is_device:
            self._reconnect_if_lost()
        standard = self.processors.get(STANDARD)
        self.bus.expire(steady(), self._outage(), STANDARD if standard and standard.running else None)

    def _outage(self) -> NeuroError | None:
        """A short stall often loses no sample, so a timed read waits for its end."""
        if self.state != "stalled" or steady() - self._state_since <= GIVE_UP_SECONDS:
            return None
        return NoSessionError(
            "no-signal",
            f"the signal of {self.spec.name} stopped before the time that was asked for was up",
            "Check the device's power and range. neuro status shows when it is back.",
        )

    def _wind_down(self, reason: str, error: NeuroError | None = None) -> None:
        """The source has no more. Pipelines finish what they have, and then readers are let go."""
        if self.state != "stopped":
            self._set_state("stopped", reason)
            self._turning = asyncio.create_task(self._end_listeners(self._turning, error))

    async def _end_listeners(self, earlier: "asyncio.Task[None] | None", error: NeuroError | None) -> None:
        await asyncio.wait([task for task in (earlier, self.opening) if task])
        # Decoders end first, since the standard pipeline keeps their decisions.
        decoders = [p for p in self.processors.values() if "decode" in self.bus.headers.get(p.name, ())]
        for processors in (decoders, self.processors.values()):
            await asyncio.gather(*(p.stop(drain=self._drains(p)) for p in processors))
        for listener in list(self.bus.listeners):
            if listener is not self.events:
                self.bus.detach(listener, error)
        if self.recorder:
            await self.recorder.finished.wait()

    def _drains(self, processor: Processor) -> bool:
        """At full speed, what still waits to be measured for the history can be minutes of signal."""
        return not self.closed or (processor.name == STANDARD and self.lossless())

    async def settled(self) -> None:
        if self._turning:
            await asyncio.wait([self._turning])

    async def close(self) -> None:
        """Finishes files and releases the device. Safe to call twice."""
        self.closed = True
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        if self._reconnecting:
            self._reconnecting.cancel()
            await asyncio.wait([self._reconnecting])
        await self.driver.spawned.wait()
        self.driver.stdin.close()
        self.driver.stdout.resume_reading()
        if self.connected:
            self.intake.has_begun.set()
            if self.state != "stopped":
                self._take_signal(self.timing.released(at_once=True))
            self._wind_down("stopped by request")
            await self.settled()
            self.bus.detach(self.events)
            await self.events.closing
        else:
            self.intake.fail(NoSessionError("stopped", "the session was stopped while connecting"))
            self.driver.kill()
        await self.driver.finish(RELEASE_SECONDS + 1)

"""One run of a protocol, wired to a session and kept as evidence however it ends."""

import contextlib
import math
import os
import random
import re
import shlex
import subprocess
import time
from array import array
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from neurocli import config
from neurocli.api import events, sessions
from neurocli.api.events import Instructions
from neurocli.api.history import history
from neurocli.api.protocols.world import Controls, SessionWorld
from neurocli.api.sending import Sender
from neurocli.daemon.notes import Notes
from neurocli.desktop import speech
from neurocli.desktop.notifications import notify
from neurocli.errors import NeuroError, NoSessionError, missing_extra, refuse_other_subject
from neurocli.history.protocol_runs import add_run, runs_like, runs_of
from neurocli.history.store import transaction
from neurocli.protocols.evidence import next_arm
from neurocli.protocols.model import CUE_FADE_SECONDS, Protocol, as_control
from neurocli.protocols.runner import Runner, Series
from neurocli.records.files import replace_file
from neurocli.records.notices import Progress, warn
from neurocli.records.results import Decoder
from neurocli.records.types import Record
from neurocli.stages.yoking import Yoke, as_recorded
from neurocli.stim import Refusal
from neurocli.stim.backends.pcm import RATE, SAMPLE_BYTES, find_player, see_out
from neurocli.stim.ledger import blind_sessions

PITCHES = {"standard": 1000, "oddball": 1500}
_SECONDS, _EDGE_SECONDS, _PADDING_SECONDS = 0.07, 0.01, 0.1
_PEAK = 0.25 * 32_767
_TONE_SECONDS = 2.0  # it fades by itself if the metrics stop
_BELL_SECONDS = 3.0
_BRIEF_SECONDS = 10.0
_SPARE_SECONDS = 60.0  # after which a recording ends by itself, if its run was killed
_SLOWEST, _FASTEST = 1.0, 120.0
_WARM_UP_SECONDS = 50.0  # heart-rate variability, the slowest target, has a mean by then


# Does what a run asks for: labels, notifications, speech, sounds and pulses. The slow ones get threads.


def beep(hertz: float) -> bytes:
    """The silence after it pushes it through the player's buffer."""
    count, edge = round(_SECONDS * RATE), _EDGE_SECONDS * RATE
    wave = (
        min(1, i / edge, (count - i) / edge) * math.sin(math.tau * hertz * i / RATE) for i in range(count)
    )
    samples = array("h", (int(_PEAK * value) for value in wave))
    return samples.tobytes() + bytes(round(_PADDING_SECONDS * RATE) * SAMPLE_BYTES)


def bell() -> bytes:
    """A small bowl: partials that are not harmonic, the higher ones fading sooner."""
    import numpy as np

    t = np.arange(round(_BELL_SECONDS * RATE)) / RATE
    wave = sum(
        np.sin(math.tau * 440 * ratio * t) * np.exp(-1.3 * ratio * t) / ratio for ratio in (1, 2.71, 5.15)
    )
    edges = np.minimum(1, np.minimum(t / _EDGE_SECONDS, _BELL_SECONDS - t))
    return bytes((_PEAK * wave * edges).astype(np.int16).tobytes())


class Beeper:
    def __init__(self) -> None:
        hint = "Install pw-play, paplay, aplay or SoX."
        if (command := find_player()) is None:
            raise NoSessionError("no-player", "there is no program to play sound with", hint)
        self._sounds = {name: beep(hertz) for name, hertz in PITCHES.items()}
        try:
            self._player = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        except OSError as error:
            raise NoSessionError("no-player", f"the player cannot be started: {error}", hint) from error
        assert self._player.stdin is not None
        self._pipe = self._player.stdin
        os.set_blocking(self._pipe.fileno(), False)

    def play(self, tone: str) -> bool:
        """Whether the player took it. This never waits."""
        with contextlib.suppress(OSError):
            return os.write(self._pipe.fileno(), self._sounds[tone]) == len(self._sounds[tone])
        return False

    def close(self) -> None:
        self._pipe.close()
        see_out(self._player, 1.0)


class Effects(contextlib.ExitStack):
    def __init__(
        self, protocol: Protocol, world: SessionWorld, subject: str | None, notifies: bool, speaks: bool
    ) -> None:
        super().__init__()
        self._protocol, self._world, self._notifies, self._speaks = protocol, world, notifies, speaks
        self._subject = subject
        self._call_off: Callable[[], None] = lambda: None
        self._warn_once = cache(warn)
        self._labeller, self._announcer = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._ringer = ThreadPoolExecutor(1)
        self._instructions = Instructions(world.header, world.session)
        self._announcement: Future[None] | None = None
        self._set_tone: Callable[..., None] | None = None
        self._beeper: Beeper | None = None
        self._senders: dict[str, Sender] = {}
        self._sent: list[Record] = []
        self._step = 0
        self._block: str | None = None
        self._shown: set[str] = set()
        self._cued: Record | None = None
        self.recording: Path | None = None

    def prepare(self) -> None:
        """Whatever is slow to open, or may be refused, before the clock starts."""
        steps = self._protocol.steps
        if self._protocol.train:
            self._record()  # first, so that it ends after the last label
        if self._speaks:
            speech.require()
            self.callback(speech.wait, 5.0)
        self.callback(self._announcer.shutdown)
        self.callback(self._ringer.shutdown)
        self.enter_context(self._instructions)
        self.callback(self._attend, None)
        self.callback(self._labeller.shutdown)
        for stim in (step.stim for step in steps if step.stim):
            if (key := repr((stim.target, stim.params))) not in self._senders:
                params = {
                    name: str(value) if name == "label" else value for name, value in stim.params.items()
                }
                self._senders[key] = Sender(stim.target, params, self._sent.append, self._world.session)
                self.callback(self._senders[key].close)
        if any(step.oddball for step in steps):  # without its tones, it would average responses to nothing
            self._beeper = Beeper()
            self.callback(self._beeper.close)
        with self._going_silent_on_failure():
            if self._world.header and any(step.feedback for step in steps):
                from neurocli.desktop.audio import Tone

                self._set_tone = self.enter_context(Tone()).set

    def _record(self) -> None:
        from neurocli.api.recording import Plan, destination, record_session
        from neurocli.formats.writers import ExportOptions

        session, path = self._world.session, destination(None, self._world.session)
        speed = (self._world.status.get("player") or {}).get("speed", 1)
        longest = speed and self._protocol.duration + _SPARE_SECONDS * speed
        options = ExportOptions(subject=self._subject, packed=True)
        record_session(Plan(path, options, longest), session, background=True)
        self.recording = path
        self.callback(self._stop_recording)

    def _stop_recording(self) -> None:
        from neurocli.api.recording import stop_recording

        with contextlib.suppress(NeuroError):  # it ended with its session
            if (sessions.status(self._world.session).get("recording") or {}).get("path") == str(
                self.recording
            ):
                stop_recording(self._world.session)

    def apply(self, record: Record) -> Iterator[Record]:
        """The record as the caller gets it, once its effects are under way."""
        kind = record["type"]
        if kind == "pulse":
            yield from self._pulse(record)
            return
        if kind == "step" and record.get("cued"):
            self._step, self._cued = record["step"], record
        elif kind == "step":
            self._begin(record)
        elif kind == "step_end" and self._cued:
            self.end_cued_block(record["at"])
        elif kind == "beep":
            record = {**record, "played": bool(self._beeper and self._beeper.play(record["tone"]))}
            if not record["played"]:
                self._warn_once("the player takes no more sound, so tones are missing")
            text = record["tone"] if record["played"] else "tone missed"
            self.label(text, record["at"], step=self._step, played=record["played"])
        elif kind == "step_end" and record["why"] == "time":
            self._block = None
            self._labeller.submit(self._attend, None)
        if kind in ("feedback", "step_end", "measuring") and self._set_tone:
            with self._going_silent_on_failure():
                self._set_tone(record.get("level"), lasting=_TONE_SECONDS)
        yield record

    def _begin(self, step: Record) -> None:
        self._step = step["step"]
        if self._step == 1:
            self.ring()
        longest = self._protocol.duration + _BRIEF_SECONDS
        self._labeller.submit(self._instructions.give, step["text"], longest, step.get("gesture"))
        is_block = "label" in step and not ("until" in step or "gesture" in step)
        length = step["duration"] if is_block else None
        self.label(step.get("label", step["text"]), step["at"], length, step=self._step, **self.cut_short())
        self._block = step["label"] if is_block else None
        self._labeller.submit(self._attend, self._block)
        # A quick cycle of steps is shown once, or it would bury the desktop.
        is_repeat = step["duration"] < _BRIEF_SECONDS and "label" not in step and step["text"] in self._shown
        self._shown.add(step["text"])
        title = f"{self._protocol.title} ({self._step}/{step['of']})"
        if "cues" in step:
            self.announce(title, step["text"], seconds=step["duration"] - CUE_FADE_SECONDS)
        else:
            self.announce(title, step["text"], not is_repeat)

    def end_cued_block(self, at: float) -> None:
        """It is labelled only now, so that the recording has its true length even if it was cut short."""
        block, self._cued = self._cued, None
        if block and at > block["at"] and not self._world.trouble:
            self.label(block["label"], block["at"], round(at - block["at"], 6), step=block["step"])

    def _attend(self, block: str | None) -> None:
        self._call_off()
        if block and self._world.is_open:
            self._call_off = events.attend_block(block, "protocol stopped", self._world.session)

    def cut_short(self) -> dict[str, Any]:
        """For the next label's context, if a block has ended before its planned time."""
        return {"ends": self._block} if self._block else {}

    def label(self, text: str, at: float, duration: float | None = None, **context: Any) -> None:
        self.label_at(text, self._world.data_time(at), duration, **context)

    def label_at(self, text: str, t: float | None, duration: float | None = None, **context: Any) -> None:
        if self._world.is_open:
            self._labeller.submit(self._post, text, t, duration, {"protocol": self._protocol.name, **context})

    def _post(self, text: str, t: float | None, duration: float | None, context: Record) -> None:
        try:
            events.label(
                text,
                self._world.session,
                at=t,
                duration=duration,
                context=context,
                by="protocol",
                subject=self._subject,
            )
        except NeuroError as error:
            if self._world.is_open:
                self._warn_once(f"a label was not kept ({error.code})")

    def announce(self, title: str, text: str, shown: bool = True, seconds: float | None = None) -> None:
        """One that is still waiting its turn is out of date, and is dropped."""
        shown = shown and self._notifies
        if shown or self._speaks:
            if self._announcement and self._step > 1:
                self._announcement.cancel()
            self._announcement = self._announcer.submit(self._deliver, title, text, shown, seconds)

    def ring(self) -> None:
        """Sounds the bell, if the protocol has one."""
        if self._protocol.bell:
            self._ringer.submit(self._play_bell)

    def _play_bell(self) -> None:
        if (command := find_player()) is None:
            self._warn_once("only a terminal's own bell can ring: install pw-play, paplay, aplay or SoX")
            return
        try:
            subprocess.run(command, input=bell(), capture_output=True, timeout=3 * _BELL_SECONDS, check=True)
        except (OSError, subprocess.SubprocessError):
            self._warn_once(f"{command[0]} could not play the bell")

    def caution(self) -> None:
        if self._notifies and self._protocol.cautions:
            title = f"{self._protocol.title}: take care"
            notify(title, "\n".join(self._protocol.cautions), fallback=False)

    def _deliver(self, title: str, text: str, shown: bool, seconds: float | None) -> None:
        if self._speaks:
            speech.say(text)
        if shown:
            notify(title, text, seconds=seconds)

    def _pulse(self, pulse: Record) -> Iterator[Record]:
        self._senders[repr((pulse["target"], pulse["params"]))].send_now()
        while self._sent:
            yield (result := self._sent.pop(0))
            if not result["ok"]:
                raise Refusal(result["code"], f"step {self._step}'s pulse was refused: {result['reason']}")

    @contextlib.contextmanager
    def _going_silent_on_failure(self) -> Iterator[None]:
        try:
            yield
        except NeuroError as error:
            self._set_tone = None
            self._warn_once(f"{error.message}, so this run is silent")


class Run:
    def __init__(
        self,
        protocol: Protocol,
        world: SessionWorld,
        subject: str | None,
        control: bool,
        yoke: Yoke | None = None,
    ) -> None:
        """`world` is connected already, since its session may say whose run this is."""
        self._world, self._randomised, self._yoke = world, control, yoke
        self._notes = Notes()
        refuse_other_subject(world.session, world.status.get("subject"), config.subject(subject))
        self._subject = config.subject(subject or world.status.get("subject"))
        self.arm = draw_arm(protocol.name, self._subject) if control else "practice"
        self.protocol = as_control(protocol) if self.arm == "control" else protocol
        self.outcome: str | None = None
        self._recording = ""
        if protocol.train:
            _require_trainable(protocol, world)

    def train(self, progress: Progress | None) -> Decoder:
        """The protocol's decoder, from the recording of this run."""
        from neurocli.api.training import train

        name, classes = str(self.protocol.train), self.protocol.classes
        try:
            return train(name, [self._recording], classes, "state", self._subject, progress=progress)
        except NeuroError as error:
            hint = f"{error.hint} The signal is kept in {self._recording}."
            raise NeuroError(error.code, error.message, hint) from error

    def records(self, opening: Record, notifies: bool, speaks: bool, tick: float | None) -> Iterator[Record]:
        world = self._world
        with Effects(self.protocol, world, self._subject, notifies, speaks) as effects, self._notes:
            effects.prepare()
            self._notes.open(world.header or {}, self._settings())
            runner = Runner(
                self.protocol,
                header=world.header,
                subject=self._subject,
                best_rate=stored_rate(self._subject),
                tick=tick * ((world.status.get("player") or {}).get("speed") or 1) if tick else math.inf,
                yoke=self._yoke,
            )
            if unmeasured := _why_unmeasured(self.protocol.target, world.status):
                warn(f"this run cannot measure its target, {self.protocol.target}: {unmeasured}")
            yield {**opening, "arm": self.arm, "gestures": world.takes_gestures, "unmeasured": unmeasured}
            effects.caution()
            runner.remember(world.begin())
            self._started, self._begin = time.time(), world.begin_time
            yield from self._through(runner, effects)

    def _settings(self) -> Record:
        """For the recording. `resolved` is the protocol as its file would have it."""
        protocol, yoke = self.protocol, self._yoke and str(self._yoke.path)
        settings = {"protocol": protocol.name, "params": dict(protocol.params), "arm": self.arm, "yoke": yoke}
        return {"name": "protocol", "settings": settings, "resolved": dict(protocol.table)}

    def _through(self, runner: Runner, effects: Effects) -> Iterator[Record]:
        try:
            if self._world.trouble:
                yield self._world.measuring()
            for record in runner.run(self._world):
                stamped = self._stamped(record)
                if record["type"] == "feedback":
                    self._notes.add(as_recorded(stamped, runner.own, self._yoke))
                yield from effects.apply(stamped)
                if effects.recording and not self._world.is_open:
                    raise NoSessionError(
                        "no-session", "the session has ended", "Start it, and run this again."
                    )
        except (GeneratorExit, KeyboardInterrupt):
            self._conclude(runner, effects, "stopped", "interrupted")
            raise
        except Exception as error:
            result = self._conclude(runner, effects, "failed", str(error))
            if isinstance(error, NeuroError):
                yield result
            raise
        yield self._conclude(
            runner, effects, "stopped" if runner.stop_reason else "completed", runner.stop_reason
        )

    def _stamped(self, record: Record) -> Record:
        """`t` is on the data clock, or the wall clock without one. `sent` shows how late it really is."""
        t = self._world.end_time(record["at"])
        stamp: dict[str, Any] = {"t": self._started + record["at"] if t is None else t, "sent": time.time()}
        if self._world.header and t is not None:
            stamp |= {"session": self._world.session, "sid": self._world.header.get("sid")}
        return {**record, **stamp}

    def _conclude(self, runner: Runner, effects: Effects, outcome: str, reason: str | None) -> Record:
        world, protocol = self._world, self.protocol
        length = runner.at if outcome == "completed" else max(runner.at, world.now)
        header, end = world.header or {}, world.end_time(length)
        result = {
            **{"type": "protocol_run", "name": protocol.name, "title": protocol.title},
            **{"target": protocol.target, "direction": protocol.direction, "params": dict(protocol.params)},
            **{"subject": self._subject, "sid": header.get("sid"), "started": self._started},
            **{"begin": self._begin, "end": end, "duration": round(length, 3)},
            **{"outcome": outcome, "reason": reason, "arm": self.arm, "randomised": self._randomised},
            **{"steps_done": runner.steps_done, "step_count": len(protocol.steps)},
            **runner.findings(length),
        }
        self.outcome = outcome
        if effects.recording:
            effects.end_cued_block(length)
            self._recording = str(effects.recording)
            words = [
                "neuro",
                "train",
                str(protocol.train),
                self._recording,
                "--labels",
                ",".join(protocol.classes),
            ]
            words += ["--subject", self._subject] if self._subject else []
            result |= {"recording": self._recording, "to_train": shlex.join(words)}
        if self._begin is not None and end is not None:
            text = protocol.name if self.arm == "practice" else "quiet rest"
            effects.label_at(text, self._begin, end - self._begin, outcome=outcome, title=protocol.title)
            effects.label(f"protocol {outcome}", length, reason=reason, **effects.cut_short())
        if not protocol.quiet_end:
            if outcome == "completed":
                effects.ring()
            effects.announce(protocol.title, "Finished." if outcome == "completed" else f"Stopped: {reason}.")
        if runner.found_rate and header.get("live") and outcome == "completed":
            store_rate(self._subject, runner.found_rate)
        return result | record_run(result, self._kept_as())

    def _kept_as(self) -> str:
        """The arm in the history. A blind study's runs are all alike there, or a count would tell them apart."""
        if (self._world.header or {}).get("sid") in blind_sessions():
            return "blind"
        return "yoked" if self._yoke else self.arm


def _require_trainable(protocol: Protocol, world: SessionWorld) -> None:
    """Whatever would stop the training is said before the person sits through the blocks."""
    if not all(map(find_spec, ("pyriemann", "sklearn"))):
        raise missing_extra("train", protocol.name)
    if world.header is None:
        hint = "Start one with: neuro start muse (or sim, to try it)"
        raise NoSessionError("no-session", f"{protocol.name} needs a session: {world.trouble}", hint)
    if world.header.get("played"):
        hint = "To train on a recording: neuro train NAME FILE --labels A,B"
        raise NeuroError("replayed", "the session plays a file, which follows no cue", hint)
    if "eeg" not in world.header["streams"]:
        hint = "Emotiv's own command is trained with: neuro emotiv train"
        raise NeuroError("no-eeg", f"{protocol.name} needs raw EEG, which this session lacks", hint)


def warming_up(target: str, session: str | None) -> Iterator[None]:
    """Yields each second while a session is too young for the target's mean before a run, which evidence needs."""
    with contextlib.closing(SessionWorld(session, Controls(), gestures=False)) as world:
        world.connect()
        for _ in range(round(_WARM_UP_SECONDS)):
            past, series = world.begin(), Series(target)
            for record in past:
                series.see(record)
            is_young = not past or past[0]["t"] > -_WARM_UP_SECONDS
            can_come = not (world.trouble or _why_unmeasured(target, world.status)) and world.speed == 1
            if not (is_young and can_come) or series.mean(-math.inf, math.inf) is not None:
                return
            yield
            time.sleep(1)


def _why_unmeasured(target: str | None, status: Record) -> str | None:
    """What the session lacks for it. A blink, or a heart that has not been heard for long enough, will pass."""
    from neurocli.stages.metrics.registry import BY_KEY

    if not target or "streams" not in status or (metric := BY_KEY.get(target.rpartition(".")[2])) is None:
        return None
    newest = status.get("metrics") or {}
    if (newest.get("vendor_metrics") or newest).get(target) is not None or newest.get(target) is not None:
        return None
    if status["streams"].keys().isdisjoint(metric.streams):
        needed = " or ".join(name if name == "motion" else name.upper() for name in metric.streams)
        return f"it needs {needed}, which {status['source']} does not give"
    why = (newest.get("missing") or {}).get(target)
    return None if why is None or re.search(r"artifact|\d s\b", why) else str(why)


# Keeps each person's best breathing rate between runs.


def _rate_path(subject: str | None) -> Path:
    return config.home() / "resonance" / f"{subject or '_'}.txt"  # no subject's name begins with "_"


def stored_rate(subject: str | None) -> float | None:
    with contextlib.suppress(OSError, ValueError):
        if _SLOWEST <= (rate := float(_rate_path(subject).read_text(encoding="utf-8"))) <= _FASTEST:
            return rate
    return None


def store_rate(subject: str | None, rate: float) -> None:
    try:
        config.folder("resonance")
        replace_file(_rate_path(subject), f"{rate:g}\n".encode())
    except NeuroError as error:
        warn(f"your best breathing rate is not kept: {error}")


def record_run(run: Record, arm: str | None = None) -> dict[str, Any]:
    """Returns its `earlier`, if it was measured. A store that cannot be written does not make it a failure."""
    try:
        with history() as db, transaction(db):
            is_measured = run.get("during") is not None and "duration" in run
            earlier = {"earlier": runs_like(db, run)} if is_measured else {}
            add_run(db, {**run, "arm": arm} if arm else run)
    except NeuroError as error:
        warn(f"this run is not kept: {error.message}")
        return {}
    return earlier


def draw_arm(name: str, subject: str | None) -> str:
    with history() as db:
        return next_arm(runs_of(db, subject, name), random.SystemRandom())

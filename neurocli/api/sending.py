"""The `stim send` stage: hands each trigger to the daemon's gate, or to one of its own for the log."""

import contextlib
import math
import re
import select
import socket
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, ClassVar, cast

from neurocli import config
from neurocli.api.stim import logging_bad_input
from neurocli.daemon import client
from neurocli.daemon.clock import steady
from neurocli.daemon.senders import LOOP_BEGAN, loop_began
from neurocli.errors import NeuroError, RefusedError, UsageError, printable
from neurocli.records.notices import warn
from neurocli.records.types import SAMPLE_TYPES, Record, Stim, is_a, is_number
from neurocli.stages.base import PASS, SESSION, Input, Option, Stage, parse_pairs, run_stage
from neurocli.stim import Refusal
from neurocli.stim.backends import Backend
from neurocli.stim.gate import Attempt, Gate
from neurocli.stim.targets import load_target
from neurocli.stim.trains import fresh_seed, is_sham, lottery

_IDS_KEPT = 4096


TARGET = Option("log", "A target from neuro stim targets.", "NAME")
PARAMS = Option(None, "A parameter of the pulse.", "NAME=VALUE", flags="--param -p", repeated="listed")
DRY_RUN = Option(False, "Run every check, and send nothing.")
SHAM = Option(0.0, "Withhold this share of the pulses at random, and log which.", "P")
SEED = Option(
    None, "Repeats an order of sham pulses. Without it, each run draws its own.", "N", int, within=(0, 2**31)
)


@dataclass
class Send(Stage):
    """Send a pulse for each trigger on stdin. After a refusal it goes on, and exits 4 in the end.

    A trigger with an `at` fires at that time. The default target, `log`, takes the parameters of every back
    end, so that any script can be rehearsed. For the parameters, see: neuro help back-ends

    Sound goes to the first found of pw-play, paplay, aplay, SoX's play and afplay, which is slower. The `lsl`
    target needs the extra lsl. Its stream appears when this command starts, lasts as long as the daemon, and
    is for your own programs on this machine unless the target has share = true.

    Examples:
      neuro stream --for 20s | neuro metrics | neuro when 'alpha > 0.4' --for 2s | neuro stim send
      neuro stim send --now -p label=test
      neuro stim send --now --target box -p value=3 --dry-run
    """

    target: str = TARGET
    now: bool = Option(False, "Send one pulse, and read no triggers.", ignores_input=True)
    params: Sequence[str] | None = PARAMS
    dry_run: bool = DRY_RUN
    sham: float = SHAM
    seed: int | None = SEED
    pass_all: bool = PASS

    role = "effect"
    writes = ("stim",)
    takes: ClassVar = {"session": SESSION}

    def run(self, source: Input) -> Iterator[Record]:
        if not self.now and source.kind == "session":
            hint = "For one pulse: neuro stim send --now"
            raise UsageError("usage", "stim send fires for triggers on stdin, and has none", hint)
        with logging_bad_input(self.target):
            params, sham = pulse_params(self.params), sham_share(self.sham)
            sender = Sender(self.target, params, self.emit, source.session, self.dry_run, sham, self.seed)
        sender.began = min(sender.began, float(self.environment.get(LOOP_BEGAN, "inf")))
        try:
            if self.now:
                sender.send_now()
                yield from sender.finish()
            else:
                with source.open(needs_header=False) as records:
                    yield from run_stage(sender, records, self.pass_all)
        except NeuroError:
            sender.abandon()
            yield from sender.reports()
            raise
        finally:
            sender.abandon()


def sham_share(sham: float) -> float:
    if not 0 <= sham <= 1:
        raise UsageError("usage", f"--sham cannot be {sham}", "Give a share from 0 to 1, like 0.5.")
    return sham


def pulse_params(given: Sequence[str] | None) -> dict[str, Any]:
    """What is no plain number stays text, for the gate to refuse and log."""
    params = parse_pairs(given, "-p")
    return {printable(name): _number_or_text(name, value) for name, value in params.items()}


def _number_or_text(name: str, text: str) -> str | float:
    if name != "label" and re.fullmatch(r"-?[0-9]{1,15}", text):
        return int(text)
    if (
        name != "label"
        and re.fullmatch(r"-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE]-?[0-9]{1,2})?", text)
        and math.isfinite(float(text))
    ):
        return float(text)
    return text.encode(errors="replace").decode()


class Sender(Stage):
    """Each trigger's `stim` record goes to `emit`: from another thread, if the pulse was for later.

    Without `emit`, the records are the output of `feed` and `finish`, as soon as one is next called.

    `sham` is the share of pulses to withhold. Without a `seed` to decide which, a fresh one is drawn.
    """

    needs_header = False

    def __init__(
        self,
        target: str,
        params: dict[str, Any],
        emit: Callable[[Record], None] | None,
        session: str | None = None,
        dry_run: bool = False,
        sham: float = 0.0,
        seed: int | None = None,
    ) -> None:
        self._reports: deque[Record] = deque()
        self._target, self._params, self._emit = load_target(target), params, emit or self._reports.append
        self._session = config.session_name(session)
        self._dry_run, self._sham, self._seed = dry_run, sham, fresh_seed() if seed is None else seed
        self.began = loop_began()
        self._connection: client.Connection | None = None
        self._listened_to: client.Connection | None = None
        self._local_gate = Gate(steady, lambda _: Backend())  # it has no arms, so it refuses all hardware
        self._count = self._refused = 0
        self._last_refusal: Record = {}
        self._should_warn = True
        self._decimation = 1
        self._own_ids: OrderedDict[str, None] = OrderedDict()
        self._unsettled: dict[str, Attempt] = {}
        self._settled = threading.Condition()
        self._emit_failure: BaseException | None = None
        self._is_driven = not (self._target.is_hardware or self._target.backend == "log")
        if self._is_driven:
            self._open(client.connect_or_spawn())

    def start(self, header: Record) -> Record:
        if "when" in header or "phase" in header:  # they may pass samples and metrics on
            self._should_warn = False
        self._decimation, filtered = 1, header.get("filter")
        while isinstance(filtered, dict):
            self._decimation *= filtered["decimate"] if type(filtered.get("decimate")) is int else 1
            filtered = filtered.get("previous")
        if "sid" in header or (header.get("people") and header.get("live")):
            self._connect()  # now, so that no pulse waits for it
        return header

    def consumes(self, record: Record) -> bool:
        if is_a(record, Stim):  # its own pulses come round again through `neuro stream`
            return isinstance(pulse_id := record.get("id"), str) and pulse_id in self._own_ids
        return record["type"] in ("trigger", "metrics", *SAMPLE_TYPES)

    def feed(self, record: Record) -> Iterable[Record]:
        kind = record["type"]
        if kind == "trigger":
            self._should_warn = False
            if self._decimation > 1 and "n" in record:  # the gate knows samples by the session's index
                record = {**record, "n": record["n"] * self._decimation}
            self._send(record, direct=False)
        elif self._should_warn and kind in ("metrics", *SAMPLE_TYPES):
            self._should_warn = False
            what = "samples" if kind in SAMPLE_TYPES else kind
            warn(f"stim send is being fed {what}, but fires only for triggers: put neuro when before it")
        return self.reports() if self._reports else ()

    def reports(self) -> list[Record]:
        return [self._reports.popleft() for _ in range(len(self._reports))]

    def send_now(self) -> None:
        self._connect()
        self._send({"why": "now", "rx": time.time()}, direct=True)

    def finish(self) -> Iterable[Record]:
        self._wait_until(lambda: not self._unsettled)
        self.close()
        if self._refused:
            last = Refusal(self._last_refusal["code"], self._last_refusal["reason"])
            counted = (
                "the pulse was refused"
                if self._count == 1
                else f"{self._refused} of {self._count} pulses were refused; the last"
            )
            raise RefusedError("refused", f"{counted}: {last.message}", last.hint)
        return self.reports()

    def abandon(self) -> None:
        """Closes with no word on the pulses that were waiting. The daemon cancels and logs them."""
        with self._settled:
            self._unsettled.clear()
        self.close()

    def close(self) -> None:
        """Lets go of the daemon, which cancels any pulse of this sender that is still waiting."""
        if connection := self._connection:
            with contextlib.suppress(OSError):
                connection.socket.shutdown(socket.SHUT_RDWR)
            if connection is not self._listened_to:
                self._forget(connection)

    def _connect(self) -> client.Connection | None:
        if (old := self._connection) and old is not self._listened_to and _has_hung_up(old):
            self._forget(old)
        # A driven target needs no arm, so its loop would start the daemon again and go on firing.
        if self._connection is None and not self._is_driven and (connection := client.connect()):
            self._open(connection)
        return self._connection

    def _open(self, connection: client.Connection) -> None:
        connection.request("stim_open", target=self._target.name)
        self._connection = connection

    def _forget(self, connection: client.Connection) -> None:
        self._connection = None
        connection.socket.close()

    def _send(self, trigger: Record, direct: bool) -> None:
        sham = is_sham(self._sham, self._seed, self._count)
        attempt = Attempt(self._target.name, self._params, trigger, direct, self._dry_run, sham)
        attempt.began, attempt.lottery = self.began, lottery(self._sham, self._seed, self._count)
        self._count += 1
        self._own_ids[attempt.id] = None
        if len(self._own_ids) > _IDS_KEPT:
            self._own_ids.popitem(last=False)
        is_offline = self._target.backend == "log" and not (
            direct or "sid" in trigger or "sessions" in trigger
        )
        connection = None if is_offline else self._connect()
        if connection is None:
            self._report(self._send_locally(attempt))
            return
        is_for_now = trigger.get("at") is None
        with self._settled:
            self._unsettled[attempt.id] = attempt
        try:
            connection.post(
                "stim_send", session=str(trigger.get("session", self._session)), attempt=vars(attempt)
            )
        except OSError:
            self._give_up(client.DaemonGoneError())
        else:
            self._hear_reply(connection, is_for_now)
        if is_for_now:  # so that the output keeps the order of the input
            self._wait_until(lambda: attempt.id not in self._unsettled)

    def _hear_reply(self, connection: client.Connection, is_for_now: bool) -> None:
        """Until a pulse is for later there is no listening thread, as handing over to one is slow."""
        if connection is self._listened_to:
            return
        if not is_for_now:
            self._listened_to = connection
            # In this context, so that its warnings go where the caller has them go.
            threading.Thread(target=copy_context().run, args=[self._listen, connection], daemon=True).start()
            return
        try:
            self._settle(cast(Stim, connection.receive(client.REPLY_SECONDS)))
        except NeuroError as error:
            self._forget(connection)
            self._give_up(error)
            if error.code == "daemon-silent":
                raise

    def _send_locally(self, attempt: Attempt) -> Stim:
        if is_number(at := attempt.trigger.get("at")):
            attempt.trigger = {**attempt.trigger, "t": at}
        try:
            if self._is_driven:
                raise Refusal("stopped", "its loop was stopped: the daemon ended")
            self._local_gate.admit(attempt, None)
        except Refusal as refusal:
            return self._local_gate.refuse(attempt, refusal)
        return self._local_gate.fire(attempt, None)

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        with self._settled:
            if not self._settled.wait_for(condition, client.REPLY_SECONDS):
                silence = NeuroError("daemon-silent", "the daemon did not answer", "It may be suspended.")
                self._give_up(silence)
                self.close()
                raise silence
        if self._emit_failure:
            raise self._emit_failure

    def _listen(self, connection: client.Connection) -> None:
        try:
            while True:
                self._settle(cast(Stim, connection.receive()))
        except NeuroError as error:
            self._forget(connection)
            self._give_up(error)

    def _give_up(self, error: NeuroError) -> None:
        with self._settled:
            for attempt in list(self._unsettled.values()):
                self._settle(self._local_gate.lose_track(attempt, error))

    def _settle(self, record: Stim) -> None:
        with self._settled:
            try:
                self._report(record)
            except Exception as error:  # raised again on the main thread, which would otherwise wait
                self._emit_failure = error
            self._unsettled.pop(record["id"], None)
            self._settled.notify_all()

    def _report(self, record: Stim) -> None:
        if not (record["ok"] or record.get("sham")):
            self._refused += 1
            self._last_refusal = record
            self.done = self.done or record["code"] == "stopped"
            if record.get("why") != "now" and not self.done:
                warn(f"a pulse was refused: {record['reason']}")
        self._emit(record)


def _has_hung_up(connection: client.Connection) -> bool:
    """With no reply due, only the end of the connection can be waiting to be read."""
    waiting = select.poll()
    waiting.register(connection.socket, select.POLLIN)
    return bool(waiting.poll(0))

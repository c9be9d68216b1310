"""Sending pulses: through the daemon's gate for a session, and a local one for a file."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from neurocli import config
from neurocli.daemon import client
from neurocli.errors import RefusedError
from neurocli.records.notices import warn
from neurocli.records.types import SAMPLE_TYPES, Record
from neurocli.stages.base import Stage
from neurocli.stim.gate import Gate, check_target


class Sender(Stage):
    """The `stim send` stage: one `stim` record for each trigger."""

    needs_header = False

    def __init__(self, target: str, params: dict[str, Any], session: str | None = None) -> None:
        check_target(target)
        self._target, self._params = target, params
        self._session = config.session_name(session)
        self._connection: client.Connection | None = None
        self._gate = Gate()
        self._refused = 0
        self._fed_directly = True
        self._on_the_bus: deque[tuple[object, object]] = deque(maxlen=4096)

    def start(self, header: Record) -> Record:
        if "when" in header:  # it passes samples on, and with --pass metrics too
            self._fed_directly = False
        if "sid" in header:
            self._connection = self._connection or client.connect()  # now, so that no pulse waits for it
        return header

    def consumes(self, record: Record) -> bool:
        if record["type"] == "stim":  # its own pulses come round again through `neuro stream`
            return (record.get("sid"), record.get("seq")) in self._on_the_bus
        return record["type"] in ("trigger", "metrics", *SAMPLE_TYPES)

    def feed(self, record: Record) -> Iterator[Record]:
        kind = record["type"]
        if kind == "trigger":
            self._fed_directly = False
            yield self._send(record, on_session="sid" in record)
        elif self._fed_directly and kind in ("metrics", *SAMPLE_TYPES):
            self._fed_directly = False
            what = "samples" if kind in SAMPLE_TYPES else kind
            warn(f"stim send is being fed {what}, but fires only for triggers: put neuro when before it")

    def send_now(self) -> Record:
        return self._send({"type": "trigger", "why": "now", "rx": time.time()}, on_session=True)

    def finish(self) -> Iterable[Record]:
        if self._refused:
            raise RefusedError(
                "refused", f"{self._refused} pulse(s) were refused", "Each stim record has its reason."
            )
        return ()

    def _send(self, trigger: Record, on_session: bool) -> Record:
        if on_session:
            self._connection = self._connection or client.connect()
        if on_session and self._connection:
            session = str(trigger.get("session", self._session))
            arguments = {"target": self._target, "trigger": trigger, "params": self._params}
            record = self._connection.request("stim_send", timeout=None, session=session, **arguments)
        else:
            record = self._gate.send(self._target, trigger, self._params)
        if "seq" in record:
            self._on_the_bus.append((record["sid"], record["seq"]))
        if not record["ok"]:
            self._refused += 1
            warn(f"a pulse was refused: {record['reason']}")
        return record

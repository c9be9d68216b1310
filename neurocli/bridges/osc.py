"""Records as Open Sound Control messages, over UDP."""

import ipaddress
import re
import socket
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from pythonosc.udp_client import SimpleUDPClient

from neurocli.bridges.values import LARGEST, Bridge, channel_values, overall_values
from neurocli.errors import NeuroError, RefusedError, UsageError
from neurocli.records.formulas import class_of, probabilities
from neurocli.records.notices import warn
from neurocli.records.samples import as_array
from neurocli.records.types import SAMPLE_TYPES, Record
from neurocli.socket_owners import listeners, user_name
from neurocli.stages.base import PASS, Option

Message = tuple[Sequence[str], Sequence[float | str]]
"""The parts of an address, and the arguments."""


def parse_destination(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:(?:\[(.+)\]|([^:\s]*)):)?([0-9]{1,5})", text)
    if not match or not 0 < int(match[3]) < 65536:
        raise UsageError("usage", f"--to takes HOST:PORT or PORT, not {text!r}", "Like: --to 127.0.0.1:9000")
    return match[1] or match[2] or "127.0.0.1", int(match[3])


def address(parts: Iterable[str]) -> str:
    """Percent-encoding leaves nothing that OSC reads as a pattern, and keeps different names apart."""
    return "".join(f"/{quote(part, safe='') or '%'}" for part in parts)


@dataclass
class OscBridge(Bridge):
    """Send metrics, decisions, gestures, labels and triggers as Open Sound Control, like /neuro/metrics/alpha.

    After the prefix, /metrics/KEY, /channels/CHANNEL/KEY and /decision/NAME/CLASS carry a float, and
    /samples/STREAM a float for each channel. /decision/NAME carries the class (empty on bad signal),
    /gesture/NAME its action, /label its text, and /trigger its reason. Names are percent-encoded, so EEG 1 is
    EEG%201. Triggers and gestures that are read back from a recording are not sent.

    Examples:
      neuro bridge osc --to 127.0.0.1:57120
      neuro replay sample.jsonl | neuro metrics --hop 0.1 --only alpha | neuro bridge osc
    """

    to: str = Option("127.0.0.1:9000", "Where to send, by UDP.", "HOST:PORT")
    prefix: str = Option("/neuro", "How every address begins.", "PATH")
    samples: bool = Option(False, "Also send a message for each sample.")
    share: bool = Option(False, "Send even if another user of this machine has that port.")
    pass_all: bool = PASS

    def __post_init__(self) -> None:
        self.reads = (
            "metrics",
            "decision",
            "gesture",
            "label",
            "trigger",
            *(SAMPLE_TYPES if self.samples else ()),
        )
        self.needs_header, self.doing = self.samples, f"sending OSC to {self.to}"
        self._prefix = [part for part in self.prefix.split("/") if part]
        self._header: Record = {}
        self._warned = False
        host, self._port = parse_destination(self.to)
        try:
            self._client = SimpleUDPClient(host, self._port)
            self._checks_owner = not self.share and _is_here(host)
        except (OSError, UnicodeError) as error:
            raise NeuroError(
                "bad-host", f"cannot send to {self.to}: {error}", "Check the host's name."
            ) from error

    def start(self, header: Record) -> Record:
        self._header = header
        return header

    def feed(self, record: Record) -> Iterable[Record]:
        if record["type"] in self.reads and not record.get("replayed"):
            self._check_owner()
            for parts, arguments in self._messages(record):
                self._send(address([*self._prefix, *parts]), arguments)
        return ()

    def _check_owner(self) -> None:
        """Each time, since a receiver may start at any moment."""
        for listener in listeners("udp", self._port) if self._checks_owner else ():
            if listener.is_another_persons:
                raise RefusedError(
                    "other-user",
                    f"the program that listens on port {self._port} belongs to user {user_name(listener.uid)}",
                    "Choose another port with --to, or add --share to send your signal to them.",
                )

    def _messages(self, record: Record) -> Iterator[Message]:
        kind = record["type"]
        if kind == "metrics":
            for key, value in overall_values(record).items():
                if value is not None:
                    yield ("metrics", key), [float(value)]
            for (channel, key), value in channel_values(record).items():
                yield ("channels", channel, key), [float(value)]
        elif kind == "decision":
            yield ("decision", _text(record, "decoder")), [_text({"class": class_of(record)}, "class")]
            for name, p in probabilities(record).items():
                if p is not None:
                    yield ("decision", _text(record, "decoder"), name), [float(p)]
        elif kind == "gesture":
            yield ("gesture", _text(record, "gesture")), [_text(record, "action")]
        elif kind in SAMPLE_TYPES:
            samples = as_array(record, self._header).T
            for sample in samples[(abs(samples) < LARGEST).all(axis=1)].tolist():
                yield ("samples", kind), sample
        else:
            yield (kind,), [_text(record, "text" if kind == "label" else "why")]

    def _send(self, to_address: str, arguments: Sequence[float | str]) -> None:
        try:
            self._client.send_message(to_address, list(arguments))
        except OSError as error:  # a network that is away for a moment must not end a performance
            if not self._warned:
                warn(f"OSC messages to {self.to} are being lost: {error.strerror or error}")
            self._warned = True


def _is_here(host: str) -> bool:
    found = [ipaddress.ip_address(info[4][0]) for info in socket.getaddrinfo(host, None)]
    return any(one.is_loopback or one.is_unspecified for one in found)


def _text(record: Record, key: str) -> str:
    return str(record.get(key) or "").replace("\0", " ")  # a zero ends an OSC string

"""JSON-RPC over Cortex's TLS WebSocket, on which replies, warnings and samples interleave."""

import contextlib
import itertools
import json
import socket
import ssl
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from neurocli.errors import Exit, NeuroError, NoSessionError, file_error
from neurocli.records.types import Record
from neurocli.sources.cortex.settings import Settings

QUOTA_EMPTY = -32019
HEADSET_HINT = "Switch it on, and check that EMOTIV Launcher sees it."
APPROVAL_HINT = "Approve it in EMOTIV Launcher, and try again (neuro start takes --wait 2m)."
_LICENCE_HINT = (
    "Without a raw EEG licence, register an app that does not ask for EEG, and add that app's key."
)
_CLOUD = ("no-cortex", "Check this machine's internet connection, and try again.")
_MEANINGS: dict[object, tuple[str, str]] = {
    -32000: _CLOUD,
    -32003: _CLOUD,
    -32002: ("no-licence", _LICENCE_HINT),
    -32027: ("no-licence", _LICENCE_HINT),
    -32004: ("no-device", HEADSET_HINT),
    -32021: ("bad-key", "The client ID or secret is wrong. Store them again with: neuro key add emotiv"),
    -32046: ("bad-profile", "Unload the profile in the program that uses it, or name another."),
    -32102: ("not-approved", APPROVAL_HINT),
}
_OTHERWISE = ("cortex-refused", "Check EMOTIV Launcher, and that no other neuro session uses the headset.")
_WORTH_RETRYING = ("no-cortex", "no-device", "not-approved")
_CONNECT_SECONDS = 10.0
_REPLY_SECONDS = 20.0  # authorising goes through Emotiv's cloud
_LARGEST_CA_FILE = 1 << 20
_CA_HINT = "Give Emotiv's rootCA.pem as -o ca=/FULL/PATH. For where it is, see: neuro help sources emotiv"
_LAUNCHER_HINT = "Check that EMOTIV Launcher is running, and that you are signed in."


class Refusal(NeuroError):
    def __init__(self, request: str, number: object, said: str) -> None:
        code, hint = _MEANINGS.get(number, _OTHERWISE)
        self.number, self.reason = number, f"{said.rstrip('.')} ({number})"
        super().__init__(code, f"Cortex refused {request}: {self.reason}", hint)
        if code in _WORTH_RETRYING:
            self.status = Exit.NO_SESSION


def tls_context(ca: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context() if ca is None else _trusting(ca)
    # Emotiv's root has no keyUsage, which Python 3.13 demands. The chain and the host's name are still checked.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # TLS 1.3's late session tickets race with the client's reading thread, and now and then hang the handshake.
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    return context


def _trusting(ca: Path) -> ssl.SSLContext:
    from neurocli.decoding import decode_text

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        with ca.open("rb") as file:
            raw = file.read(_LARGEST_CA_FILE)
        text = (
            decode_text(raw).encode("ascii", "ignore").decode()
        )  # ssl takes no other letters, even in a comment
        context.load_verify_locations(cadata=text if "-----BEGIN" in text else raw)
    except (ssl.SSLError, ValueError) as error:
        raise NeuroError("bad-certificate", f"{ca} holds no certificate", _CA_HINT) from error
    except OSError as error:
        problem = file_error(ca, error)
        raise NeuroError(problem.code, problem.message, _CA_HINT) from error
    return context


class Connection:
    def __init__(self, settings: Settings) -> None:
        self.secrets: list[str] = []
        """Taken out of whatever Cortex says, before anyone sees it."""
        self.backlog: deque[Record] = deque()
        self._ids = itertools.count(1)
        self._opened = contextlib.ExitStack()
        context = tls_context(settings.ca)
        try:
            # With a socket of our own, a proxy named in the environment is not used.
            link = self._opened.enter_context(socket.create_connection(settings.address, _CONNECT_SECONDS))
            link.settimeout(None)
            self._socket = self._opened.enter_context(
                connect(
                    settings.url, sock=link, ssl=context, compression=None, close_timeout=1, max_queue=1024
                )
            )
        except (OSError, UnicodeError, WebSocketException) as error:
            self.close()
            raise _unreached(settings.url, error) from error

    def send(self, method: str, **params: Any) -> int:
        """Does not wait: the reply comes from `receive`."""
        number = next(self._ids)
        with _loss_explained():
            self._socket.send(
                json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
            )
        return number

    def call(self, method: str, *, patience: float = _REPLY_SECONDS, **params: Any) -> Any:
        number, deadline = self.send(method, **params), time.monotonic() + patience
        while (left := deadline - time.monotonic()) > 0 and (message := self._read(left)) is not None:
            if message.get("id") != number:
                self.backlog.append(message)
            elif "error" in message:
                raise self.refusal(method, message["error"])
            else:
                return message.get("result")
        raise NoSessionError("no-cortex", f"Cortex did not answer {method}", _LAUNCHER_HINT)

    def refusal(self, request: str, error: Record) -> Refusal:
        said = str(error.get("message") or "no reason given")
        for secret in self.secrets:
            said = said.replace(secret, "…")
        return Refusal(request, error.get("code"), said[:300])

    def receive(self, timeout: float) -> Record | None:
        """The next message that no `call` waited for, with the time it came in `rx`."""
        return self.backlog.popleft() if self.backlog else self._read(timeout)

    def messages_within(self, seconds: float) -> Iterator[Record]:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and (message := self.receive(left)) is not None:
            yield message

    def _read(self, timeout: float) -> Record | None:
        with _loss_explained():
            try:
                text = self._socket.recv(timeout)
            except TimeoutError:
                return None
        try:
            return {**json.loads(text), "rx": time.time()}
        except (ValueError, TypeError):
            return {"rx": time.time()}

    def close(self) -> None:
        self._opened.close()


def _unreached(url: str, error: Exception) -> NeuroError:
    if isinstance(error, ssl.SSLCertVerificationError):
        return NeuroError("untrusted-cortex", f"cannot trust {url}: {error.verify_message}", _CA_HINT)
    why = getattr(error, "strerror", None) or error
    return NoSessionError("no-cortex", f"cannot reach Cortex at {url}: {why}", _LAUNCHER_HINT)


@contextlib.contextmanager
def _loss_explained() -> Iterator[None]:
    try:
        yield
    except (OSError, WebSocketException):
        raise NoSessionError("no-cortex", "Cortex closed the connection", _LAUNCHER_HINT) from None

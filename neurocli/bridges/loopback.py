"""What every local server needs: a port on loopback, and telling its own clients from other sites' pages."""

import errno
import socket
from collections.abc import Sequence

from neurocli.errors import NeuroError, UsageError

HOST = "127.0.0.1"
_OWN_NAMES = (HOST, "localhost")


def check_port(port: int) -> None:
    if not 0 <= port <= 65535:
        raise UsageError("usage", f"there is no port {port}", "Give 1 to 65535, or 0 for any free port.")


def listen(port: int) -> socket.socket:
    """A listening socket that only this machine can reach. Port 0 takes any free one."""
    check_port(port)
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        hint = "Choose another with --port N, or any free one with --port 0."
        if error.errno == errno.EADDRINUSE:
            raise NeuroError("port-in-use", f"port {port} is in use by another program", hint) from error
        raise NeuroError("bad-port", f"cannot listen on port {port}: {error.strerror}", hint) from error


def own_hosts(port: int) -> list[str]:
    return [f"{name}:{port}" for name in _OWN_NAMES] + [*_OWN_NAMES] * (port == 80)


def refusal(hosts: Sequence[str], origins: Sequence[str], port: int) -> str | None:
    """Why a request with these Host and Origin headers must be turned away, or None.

    A browser names the page that asks in Origin. A site that points its own name at 127.0.0.1 shows in Host.
    """
    if len(hosts) != 1 or hosts[0].lower() not in own_hosts(port):
        return f"the Host header must be {HOST}:{port} or localhost:{port}"
    # localhost may be another program, listening on ::1, so the page must be of the very host that it asks.
    if any(origin.lower() != f"http://{hosts[0].lower()}" for origin in origins):
        return "requests from web pages of another origin are refused"
    return None

"""Which addresses are on the public internet. Nothing here opens a connection."""

import ipaddress
import socket
from collections.abc import Callable

from neurocli.errors import NeuroError, RefusedError

Resolver = Callable[[str], list[str]]

_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Tunnels and special ranges that `is_global` lets by in some versions of Python, and Azure's own host address.
_SPECIAL = [
    ipaddress.ip_network(block)
    for block in ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2001::/23", "2002::/16", "3fff::/20")
]
_LOCAL_ENDINGS = (".localhost", ".local", ".internal", ".home.arpa", ".lan", ".localdomain")


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if ip in _NAT64:  # how a network without IPv4 reaches an IPv4 address
        ip = ipaddress.IPv4Address(ip.packed[-4:])
    if ip.version == 6 and (ip not in _GLOBAL_UNICAST or "%" in address):
        return False
    return ip.is_global and not ip.is_multicast and not any(ip in block for block in _SPECIAL)


def public_addresses(host: str, resolver: Resolver) -> list[str]:
    """Raises unless every address of the host is public."""
    name = host.lower().rstrip(".")
    if literal := _literal(name):
        addresses = [literal]
    elif "." not in name or name.endswith(_LOCAL_ENDINGS):
        addresses = []
    else:
        addresses = resolver(host)
    if not addresses or not all(map(is_public, addresses)):
        raise RefusedError(
            "private-address", f"{host} is a local or private address", "Only public pages are fetched."
        )
    return addresses


def resolve(host: str) -> list[str]:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise NeuroError("no-host", f"cannot find the host {host}", "The machine may be offline.") from None
    return list(dict.fromkeys(str(one[4][0]) for one in found))


def _literal(host: str) -> str | None:
    """Also in the old spellings that a resolver would take, like 0x7f.1 and 2130706433."""
    try:
        return str(ipaddress.ip_address(host)) if ":" in host else socket.inet_ntoa(socket.inet_aton(host))
    except (OSError, ValueError):
        return None

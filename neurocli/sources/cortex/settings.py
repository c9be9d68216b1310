"""How to reach Cortex and what to ask of it: `-o NAME=VALUE`, else `[emotiv]` in the config."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from neurocli import config
from neurocli.errors import UsageError, suggest

STREAMS = ("eeg", "mot", "dev", "eq", "met", "pow", "fac", "com")
_OPTIONS = config.keys_under("emotiv")
_FLEX_WIRES = ("CMS", "DRL", *(side + letter for side in "LR" for letter in "ABCDEFGHJKLMNOPQ"))
MAPPINGS_EXAMPLE = "-o mappings=CMS=TP9,DRL=TP10,LA=C3,RA=C4"
_SWITCH = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}
_DEFAULT_URL: str = config.SETTINGS["emotiv.url"][1]


@dataclass(frozen=True)
class Settings:
    url: str
    address: tuple[str, int]
    ca: Path | None
    streams: tuple[str, ...]
    markers: bool
    profile: str | None
    headset: str | None
    mappings: dict[str, str]
    """The site of each of an EPOC Flex's wires."""


def read_settings(headset: str | None, options: dict[str, str]) -> Settings:
    given = _configured() | options
    if unknown := [name for name in given if name not in _OPTIONS]:
        raise _bad(f"emotiv has no option {unknown[0]!r}", suggest(unknown[0], _OPTIONS, "Options"))
    if (markers := _SWITCH.get(given.get("markers", "false").lower())) is None:
        raise _bad(f"markers cannot be {given['markers']!r}", "Give true or false.")
    url = given.get("url") or _DEFAULT_URL
    exact = given.get("headset", "")  # a reconnection gives the whole id, of which the name may be a part
    return Settings(
        url,
        _address(url),
        Path(given["ca"]).expanduser() if given.get("ca") else None,
        _streams(given.get("streams", "")),
        markers,
        given.get("profile") or None,
        (exact if (headset or "").casefold() in exact.casefold() else headset) or None,
        _mappings(given.get("mappings", "")),
    )


def _configured() -> dict[str, str]:
    table = {name: _as_option(value) for name, value in (config.setting("emotiv") or {}).items()}
    if table.get("ca"):
        table["ca"] = str(config.home() / Path(table["ca"]).expanduser())
    return table


def _as_option(value: object) -> str:
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def _mappings(text: str) -> dict[str, str]:
    sites: dict[str, str] = {}
    for pair in filter(str.strip, text.split(",")):
        if not (match := re.fullmatch(r"\s*(\w+)\s*=\s*(\w+)\s*", pair)):
            raise _bad(f"{pair!r} in mappings is not WIRE=SITE", f"For example: {MAPPINGS_EXAMPLE}")
        wire, site = match[1].upper(), match[2]
        if wire not in _FLEX_WIRES:
            raise _bad(
                f"an EPOC Flex has no wire {wire!r}", "It has CMS, DRL, LA to LQ and RA to RQ, with no I."
            )
        if wire in sites or site.casefold() in map(str.casefold, sites.values()):
            raise _bad(
                f"mappings names {wire if wire in sites else site} twice", "Give each wire its own site."
            )
        sites[wire] = site
    return sites


def _address(url: str) -> tuple[str, int]:
    try:
        parts = urlsplit(url)
        if parts.scheme == "wss" and parts.hostname and parts.port and not parts.username:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise _bad("the url is not of the form wss://HOST:PORT", f"Cortex speaks only TLS, at {_DEFAULT_URL}.")


def _streams(text: str) -> tuple[str, ...]:
    names = text.lower().replace(",", " ").split() or STREAMS
    if unknown := [name for name in names if name not in STREAMS]:
        raise _bad(f"Cortex has no stream {unknown[0]!r}", suggest(unknown[0], STREAMS, "Streams"))
    # Contact gives every score its quality, and shows that the headset is still there.
    return tuple(name for name in STREAMS if name in names or name == "dev")


def _bad(message: str, hint: str) -> UsageError:
    return UsageError("bad-option", message, hint)

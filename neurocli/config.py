"""The home folder, what lies where in it, and its `config.toml`."""

import os
import sys
from functools import lru_cache
from pathlib import Path
from typing import Any

from neurocli.errors import NeuroError, RefusedError, UsageError, file_error

DEFAULT_SESSION = "default"
NOBODY = "_default"
BY_AGENT = "NEURO_BY_AGENT"
"""Set in the environment of a command that the companion runs."""
_MAX_SOCKET_PATH = 100  # sockaddr_un holds 104 bytes on macOS and 108 on Linux


_NUMBER, _DURATION = (int, float), (str, int, float)
SETTINGS: dict[str, tuple[type | tuple[type, ...], Any, str]] = {
    "source": (
        str,
        None,
        "The source for `start` without one, and for `stream` and `record` without a session.",
    ),
    "subject": (str, None, "Whose signal it is."),
    "daemon.idle": (_DURATION, "10s", "How long the daemon stays with nothing to do."),
    "filter": (dict, None, "What new sessions are measured through. Their samples stay raw."),
    "filter.band": (str, None, 'The band to keep, like `"1-40"`.'),
    "filter.highpass": (_NUMBER, None, "The lower edge alone, in Hz."),
    "filter.lowpass": (_NUMBER, None, "The upper edge alone, in Hz."),
    "filter.notch": ((*_NUMBER, list), None, "The frequencies to remove, in Hz."),
    "filter.reference": ((str, list), None, '`"average"`, or the channels whose mean is subtracted.'),
    "bands": (dict, None, 'Up to 16 bands of your own, like `smr = "12-15"` or `upper = "iaf..iaf+2"`.'),
    "gestures.push": (bool, False, "Whether Emotiv's trained command counts as the gesture `push`."),
    "search.model": (
        str,
        None,
        "A folder with the model for search by meaning, in place of the download. It needs `tokenizer.json`, "
        "and `model_quantized.onnx` or `model.onnx` there or under `onnx/`.",
    ),
    "status.format": (str, None, 'The form of the [status line](#status-line), like `"{relaxation} {hr}"`.'),
    "ask.model": (str, None, "The companion's model, as `PROVIDER/MODEL`. See [Providers](#providers)."),
    "ask.base_url": (str, None, "The address of that model's server."),
    "ask.window": (int, None, "Its window in tokens, in place of the provider's. It is at least 1,024."),
    "ask.timeout": (
        _NUMBER,
        None,
        "Seconds of silence before giving up: 120 unless set, or 600 on this machine.",
    ),
    "ask.web": (bool, True, "Whether the companion may search the web and fetch pages."),
    "ask.search_url": (str, None, "A SearXNG server with the JSON format on, in place of DuckDuckGo."),
    "ask.approve_by": (
        list,
        None,
        'The gestures that may approve a tool: `"push"`, `"double_blink"` or both. Unless it is set, they can '
        "only start a gentle protocol in `chat`, and with `[]` not even that.",
    ),
    "emotiv": (dict, None, "How to read an Emotiv headset. Each key is also an option, as `-o NAME=VALUE`."),
    "emotiv.url": (str, "wss://localhost:6868", "Where Cortex listens."),
    "emotiv.ca": (
        str,
        None,
        "The root certificate to trust, PEM or DER. A relative path begins in the home.",
    ),
    "emotiv.headset": (
        str,
        None,
        "Part of its id, as in `emotiv:HEADSET`. Unless set, the only one is taken.",
    ),
    "emotiv.mappings": (
        dict,
        None,
        'The site of each wire of an EPOC Flex, like `{ CMS = "TP9", LA = "C3" }`. The wires are `CMS`, `DRL`, '
        "`LA` to `LQ` and `RA` to `RQ`, with no `I`.",
    ),
    "emotiv.streams": (
        list,
        None,
        'Which streams to read, like `["met", "pow"]`; else all. `dev` is always read.',
    ),
    "emotiv.profile": (str, None, "A trained profile to load."),
    "emotiv.markers": (
        bool,
        False,
        "Send labels to Cortex. This starts a record that **Emotiv may upload**.",
    ),
    "stim.allow_hardware": (bool, False, "Whether hardware can be armed. Read [Safety](safety.md) first."),
    "stim.max_age": (_DURATION, None, "The `max_age` of the targets that do not set their own."),
    "stim.targets": (dict, None, "A table for each [target](#keys-of-a-target), as `[stim.targets.NAME]`."),
}
"""Every key of `config.toml`, with its kind, its default and its meaning. `make docs` lists them."""


def home() -> Path:
    """The folder that holds all state.

    XDG variables are ignored on purpose: cron does not set them, and must find the same daemon.
    """
    return _resolved_home(os.environ.get("NEURO_HOME"), os.environ.get("HOME"))


@lru_cache(maxsize=1)
def _resolved_home(chosen: str | None, _user_home: str | None) -> Path:
    if chosen:
        return Path(chosen).expanduser().resolve()
    data = "Library/Application Support" if sys.platform == "darwin" else ".local/share"
    return (Path.home() / data / "neuro").resolve()


def folder(name: str = "") -> Path:
    """A folder of the home, created private to the user if it is not there."""
    path = home() / name
    try:
        home().mkdir(mode=0o700, parents=True, exist_ok=True)
        path.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise NeuroError(
            "bad-home",
            f"cannot create {path}: {error.strerror}",
            "Set NEURO_HOME to a folder you can write to.",
        ) from error
    return path


def socket_path() -> Path:
    """Where this home's daemon listens. It follows from the home alone."""
    inside = home() / "run" / "daemon.sock"
    if len(os.fsencode(inside)) <= _MAX_SOCKET_PATH:
        return inside
    from hashlib import sha256

    digest = sha256(os.fsencode(inside)).hexdigest()[:24]
    return _private_tmp() / f"{digest}.sock"


def _private_tmp() -> Path:
    path = Path(f"/tmp/neuro-{os.getuid()}")  # not TMPDIR, which differs under cron
    path.mkdir(mode=0o700, exist_ok=True)
    info = path.lstat()
    if info.st_uid != os.getuid() or info.st_mode & 0o077:
        raise NeuroError(
            "bad-home", f"{path} is not private to you", "Remove it, or set NEURO_HOME to a shorter path."
        )
    return path


def log_path() -> Path:
    return home() / "daemon.log"


def settings_path() -> Path:
    return home() / "config.toml"


def settings_bytes() -> bytes:
    path = f"{home()}/config.toml"  # pulses wait for this, and pathlib is slow
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return b""
    except OSError as error:
        raise file_error(path, error) from error


def settings() -> dict[str, Any]:
    """The contents of `config.toml`; empty if there is none."""
    return _parsed(raw) if (raw := settings_bytes()) else {}


@lru_cache(maxsize=1)  # the gate looks at the file before each pulse
def _parsed(raw: bytes) -> dict[str, Any]:
    try:
        return parse_toml(raw)
    except ValueError as error:
        raise NeuroError(
            "bad-config", f"{settings_path()} is not valid TOML: {error}", "Correct that line."
        ) from error


def parse_toml(raw: bytes) -> dict[str, Any]:
    """TOML as editors really save it. Raises ValueError with the reason."""
    import tomllib

    if raw.isascii():  # most commands read the settings, and loading the decoder would add 70 ms to each
        text = raw.decode()
    else:
        from neurocli.decoding import decode_text

        text = decode_text(raw)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return tomllib.loads(text.replace("\xa0", " "))  # what a copy from a web page brings along


def keys_under(table: str) -> list[str]:
    """The keys that a table of `config.toml` may have."""
    return [name.removeprefix(f"{table}.") for name in SETTINGS if name.startswith(f"{table}.")]


def setting(name: str) -> Any:
    """One value of `config.toml` by its dotted name, or else its default."""
    kind, default, _ = SETTINGS[name]
    value: Any = settings()
    for part in name.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    if value is not None and not isinstance(value, kind):
        raise NeuroError(
            "bad-config", f"{name} in {settings_path()} cannot be {value!r}", "See: neuro help settings"
        )
    return default if value is None else value


def session_name(chosen: str | None = None) -> str:
    return checked_name(chosen or os.environ.get("NEURO_SESSION") or DEFAULT_SESSION, "session name")


def subject(chosen: str | None = None) -> str | None:
    name = chosen or os.environ.get("NEURO_SUBJECT") or setting("subject")
    return checked_name(name, "subject") if name else None


def subject_folder(area: str, chosen: str | None) -> Path:
    """Where one person's files of a kind lie. It may not exist yet."""
    return home() / area / (subject(chosen) or NOBODY)


def default_source() -> str | None:
    return os.environ.get("NEURO_SOURCE") or setting("source") or None


def refuse_for_agent(act: str) -> None:
    """This stops accidents only: a command can unset the variable."""
    if os.environ.get(BY_AGENT):
        raise RefusedError(
            "not-for-agents",
            f"a command run by the companion cannot {act}",
            "The user must run it themselves.",
        )


def checked_name(name: str, noun: str) -> str:
    """Names end up in file names and shell lines, so they are kept plain."""
    if not (0 < len(name) <= 64 and name[0].isalnum() and all(c.isalnum() or c in "_-." for c in name)):
        raise UsageError(
            "bad-name",
            f"{name!r} cannot be a {noun}",
            "Use up to 64 letters, digits, '_', '-' and '.', starting with a letter or digit.",
        )
    return name


def model_snapshots(repository: str) -> list[Path]:
    """The downloaded copies of a model, found where huggingface_hub would, since importing that is slow."""
    own = os.environ.get("HF_HOME") or f"{os.environ.get('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    hub = os.environ.get("HF_HUB_CACHE") or os.environ.get("HUGGINGFACE_HUB_CACHE") or f"{own}/hub"
    model = Path(os.path.expandvars(hub)).expanduser() / f"models--{repository.replace('/', '--')}"
    return sorted(model.glob("snapshots/*"))

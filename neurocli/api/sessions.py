"""Starting, stopping and asking after sessions and the daemon."""

import contextlib
import os
import re
import shlex
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zlib import crc32

from neurocli import config
from neurocli.daemon import client
from neurocli.daemon.wire import AMBIENT_KEYS, absent_status
from neurocli.errors import (
    NeuroError,
    NoSessionError,
    UsageError,
    file_error,
    no_session,
    printable,
    refuse_other_subject,
    suggest,
)
from neurocli.records.durations import format_duration
from neurocli.records.formulas import CLASS_PREFIX, class_metrics, class_of, probabilities
from neurocli.records.notices import Warn
from neurocli.records.types import Record

if TYPE_CHECKING:  # its classes would add 2 ms to every start
    from neurocli.records.sessions import Daemon

_RETRY_SECONDS = 1.0
_FILTER_KEYS = config.keys_under("filter")
_WITHOUT_SCORES = {
    "none": "no session",
    "connecting": "connecting · is the headset on?",
    "stalled": "stalled, no signal · check its power and range",
    "paused": "paused · neuro player resume",
    "streaming": "no scores · see neuro doctor",
}
_MENDING = {"flat": "no contact at {}", "railed": "reseat {}", "noisy": "wet or reseat {}"}
_MOST_NAMED = 4
_LEAST_LEAD = 0.1
_PLACEHOLDER = r"\{\{|\}\}|\{([^{}]*)\}|[{}]"
_ARROWS = {1: "↑", -1: "↓", 0: ""}


def connect_to(session: str) -> client.Connection:
    """A connection for a request that needs `session` to exist, and so never spawns a daemon."""
    connection = client.connect()
    if connection is None:
        raise no_session(session)
    return connection


def ask(op: str, session: str | None, **arguments: Any) -> dict[str, Any]:
    name = config.session_name(session)
    with connect_to(name) as connection:
        return connection.request(op, session=name, **arguments)


def start(
    source: str,
    session: str | None = None,
    *,
    options: dict[str, str] | None = None,
    speed: float | None = 1.0,
    loop: bool = False,
    paused: bool = False,
    subject: str | None = None,
    wait: float = 0.0,
    on_retry: Warn | None = None,
    markers: str | Sequence[str] = (),
    filters: Record | None = None,
) -> Record:
    """Starts a session that lasts until `stop`, and returns its status once samples flow.

    It succeeds if that session already runs that source. A missing device is tried for `wait` seconds.
    Each of `markers`, like `lsl:PsychoPy`, is a stream whose markers become labels.
    `filters` may have `band`, `highpass`, `lowpass`, `notch` and `reference`, as `neuro filter` takes them. They
    apply wherever the session is measured, in place of those in the settings; its samples stay raw.

    `speed=None` plays a file or the simulator at full speed.
    """
    from neurocli.sources.spec import parse_source

    spec = parse_source(source, options, speed, loop, paused).to_json()
    spec["measuring"] = measuring = session_filters(filters)
    arguments = {"session": config.session_name(session), "spec": spec, "subject": config.subject(subject)}
    marker_names = [marker_stream(text) for text in ([markers] if isinstance(markers, str) else markers)]
    if marker_names:
        from neurocli.sources.liblsl import load_pylsl

        load_pylsl("reading LSL markers")
    started = _start_when_there(arguments, wait, on_retry)
    if filters:
        _require_filters(started, measuring)
    return _with_markers(started, marker_names) if marker_names else started


def session_filters(given: Record | None = None) -> dict[str, Any] | None:
    """What a new session's header has as `measuring`: those `given`, else those under `[filter]` in the settings."""
    if not (chosen := given or config.setting("filter")):
        return None
    from neurocli.stages.base import declared_options
    from neurocli.stages.filter import Filter

    options, values = declared_options(Filter), dict[str, Any]()
    for key, value in chosen.items():
        if key not in _FILTER_KEYS:
            raise UsageError(
                "usage", f"a session has no filter {key!r}", suggest(key, _FILTER_KEYS, "Filters")
            )
        texts = [str(one) for one in (value if isinstance(value, list | tuple) else [value])]
        values[key] = options[key].read(texts, f"--{key}") if texts else None
    stage = Filter(**values)
    notches = None if stage.notch == "auto" else list(stage.notch or ())  # mains is removed in any case
    found = {key: getattr(stage, key) for key in _FILTER_KEYS} | {"notch": notches}
    return {key: value for key, value in found.items() if value} or None


def _require_filters(started: Record, measuring: Record | None) -> None:
    if not started["already_running"]:
        if "eeg" not in started["streams"]:
            stop(started["session"])
            raise UsageError("no-eeg", f"{started['source']} has no EEG to filter", "Leave out the filters.")
    elif measuring and started.get("measuring") != measuring:
        raise NeuroError(
            "session-busy",
            f"session {started['session']!r} is already running with other filters",
            "End it with neuro stop, or give the new one a name with -s NAME.",
        )


def marker_stream(text: str) -> str:
    """The name in `lsl:NAME`; a bare `lsl` means the type that marker streams have."""
    service, _, name = text.partition(":")
    if service != "lsl":
        raise UsageError(
            "usage", f"{text!r} is not a marker stream", "Give it as lsl:NAME, like lsl:PsychoPy."
        )
    return name or "Markers"


def _with_markers(started: Record, names: list[str]) -> Record:
    session, whose = started["session"], started["subject"]
    try:
        config.refuse_for_agent("attach a pipeline")
        for name in names:
            attached_as = f"markers-{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:50]}"
            line = f"neuro bridge markers {shlex.quote(f'lsl:{name}')}"
            run_on_session(attached_as, line, line, session, whose)
    except NeuroError:
        if not started["already_running"]:  # it would look as if it had its markers
            with contextlib.suppress(NeuroError):
                stop(session)
        raise
    return {**started, **status(session)}


def _start_when_there(arguments: dict[str, Any], wait: float, on_retry: Warn | None) -> Record:
    deadline = time.monotonic() + wait
    while True:
        try:
            with client.connect_or_spawn() as connection:
                return connection.request("start", timeout=None, **arguments)
        except NoSessionError as error:
            if time.monotonic() >= deadline or error.code == "stopped":
                raise
            if on_retry:
                on_retry(error.message)
            time.sleep(max(0.0, min(_RETRY_SECONDS, deadline - time.monotonic())))


def stop(session: str | None = None) -> Record:
    """Ends a session. Returns once its recording is finished and its device is free."""
    return ask("stop", session)


def status(session: str | None = None) -> Record:
    """The session's `status` record; its `state` is `none` if there is no such session."""
    name = config.session_name(session)
    try:
        return ask("status", name)
    except NoSessionError:
        return absent_status(name)


def require_own(session: str | None, subject: str | None = None) -> None:
    """Refuses a session of anyone but `subject`, or else the one in the environment or the settings."""
    if (asked := config.subject(subject)) and (now := status(session))["state"] != "stopped":
        refuse_other_subject(now["session"], now.get("subject") or now.get("taken_by"), asked)


def all_statuses() -> list[Record]:
    with contextlib.suppress(NoSessionError), connect_to("") as connection:
        return list(connection.request("statuses")["all"])
    return []


def control_player(
    action: str, session: str | None = None, value: float | None = None, relative: bool = False
) -> Record:
    return ask("player", session, action=action, value=value, relative=relative)


def daemon_status() -> Record:
    with contextlib.suppress(NoSessionError), connect_to("") as connection:
        return connection.request("daemon_status")
    absent: Daemon = {
        "type": "daemon",
        "running": False,
        "pid": None,
        "sessions": [],
        "log": str(config.log_path()),
    }
    return absent


def stop_daemon() -> Record:
    """Ends every session properly, and returns once the daemon has left."""
    with contextlib.suppress(NoSessionError), connect_to("") as connection:
        last = connection.request("daemon_stop")
        with contextlib.suppress(client.DaemonGoneError):
            connection.receive(client.REPLY_SECONDS)
        return {**last, "running": False, "sessions": [], "recording": []}
    return daemon_status()


# The ambient line: one honest line on how a session's person is doing.


def ambient_line(status: Record) -> str:
    parts = [*_parts(status), *map(decision_words, status.get("decisions", ()))]
    if "live" in status and not status["live"]:
        parts.append("simulated" if status.get("simulated") else "replayed")
    return printable(f"[brain: {' · '.join(parts)}]")


def decision_words(decision: Record) -> str:
    """Like `flow: distracted 0.83`. A class that barely leads is not named."""
    known = {name: p for name, p in probabilities(decision).items() if p is not None}
    best = max(known, key=known.__getitem__, default=None)
    if best is None:
        said = "no decision"
    elif decision.get("unsure"):
        said = "unsure"
    elif "onset" in decision and (chosen := class_of(decision) or "") in known:  # it may be the rarer
        said = f"{chosen[:40]} {known[chosen]:.2f}"
    else:
        said = f"{best[:40]} {known[best]:.2f}" if known[best] >= 1 / len(known) + _LEAST_LEAD else "unsure"
    return f"{str(decision.get('decoder') or 'decoder')[:40]}: {said}"


def _parts(status: Record) -> list[str]:
    state, ambient = status["state"], status.get("ambient")
    if state != "streaming" or not ambient:
        return [_WITHOUT_SCORES.get(state) or state]
    contact = [f"CQ {ambient['good_channels']}/{ambient['channels']} good"] if ambient["channels"] else []
    if ambient["signal"] == "poor":
        return ["poor signal", *contact, _what_to_mend(status)]
    if ambient["signal"] == "gathering":
        return [f"gathering {ambient['gathered']:.0f}/10s", *contact]
    values, arrows = ambient["values"], {key: _ARROWS[way] for key, way in ambient["trends"].items()}
    parts = [f"{key} {values[key]:.2f}{arrows[key]}" for key in ("focus", "stress") if key in values]
    parts = parts or ["no clean scores", _what_to_mend(status)]
    if dominant := ambient["dominant"]:
        parts.append(f"{dominant['band']} dominant {'/'.join(dominant['channels'])}")
    if "hr" in values:
        parts.append(f"hr {values['hr']:.0f}{arrows['hr']}")
    if (still := ambient["still"]) is not None:
        parts.append(f"still {format_duration(round(still))}" if still >= 2 else "moving")
    vendor = (status.get("metrics") or {}).get("vendor")
    return [*parts, *contact, *([f"scores by {vendor}"] if vendor else [])]


def _what_to_mend(status: Record) -> str:
    """The electrodes that are not good, by their fault. With none, it is the person who moves."""
    channels = (status.get("quality") or {}).get("channels") or {}
    advice = []
    for fault, words in _MENDING.items():
        if names := [name for name, channel in channels.items() if channel.get("state") == fault]:
            more = f" +{len(names) - _MOST_NAMED}" * (len(names) > _MOST_NAMED)
            advice.append(words.format("/".join(names[:_MOST_NAMED]) + more))
    is_poor = status["ambient"]["signal"] == "poor"
    return ", ".join(advice) or ("adjust the headset" if is_poor else "keep still, relax jaw and eyes")


def status_line(status: Record, format: str | None = None) -> str:
    """The line in `format`, else in that of the setting `status.format`, else the ambient line.

    `{NAME}` and `{NAME:.1f}` stand for values; all else is text. If the format names metrics and none of them
    has a value, the line says why.
    """
    if not (format := format or config.setting("status.format")):
        return ambient_line(status)
    ambient = (status["state"] == "streaming" and status.get("ambient")) or {}
    values, asked, decisions = dict(ambient.get("values", {})), [], status.get("decisions", ())
    values |= {key: p for one in decisions for key, p in class_metrics(one).items() if p is not None}
    origin = "live" if status.get("live") else "simulated" if status.get("simulated") else "replayed"
    words = {
        "state": status["state"],
        "session": status.get("session"),
        "contact": ambient.get("channels") and f"{ambient['good_channels']}/{ambient['channels']}",
        "origin": "live" in status and origin,
        "class": "/".join(class_of(one) or "–" for one in decisions),
    }

    def filled(found: re.Match[str]) -> str:
        if found[0] in ("{{", "}}"):
            return found[0][0]
        name, colon, digits = (found[1] or "").partition(":")
        if name in words and not colon:
            return str(words[name] or "–")
        if of_class := re.fullmatch(r"(p\..+?)(?:(:)(\.[0-9][f%]))?", found[1] or ""):  # it may have a colon
            name, colon, digits = of_class.groups("")
        if not (of_class or name in AMBIENT_KEYS) or (colon and not re.fullmatch(r"\.[0-9][f%]", digits)):
            hint = (
                f"Write {{NAME}} or {{NAME:.1f}}, with one of: {', '.join((*AMBIENT_KEYS, *words))}, p.CLASS."
            )
            raise UsageError("bad-format", f"the line's format cannot have {found[0][:60]!r}", hint)
        asked.append(name)
        usual = ".0f" if name in ("hr", "rmssd") else ".2f"
        return f"{values[name]:{digits or usual}}" if name in values else "–"

    line = re.sub(_PLACEHOLDER, filled, format)
    if not asked or values.keys() & asked:
        return printable(line)
    if "focus" not in values:
        return ambient_line(status)
    missing = (status.get("metrics") or {}).get("missing") or {}
    lacks_pulse = asked[0] in ("hr", "rmssd", "stress") and {"ppg", "ecg"}.isdisjoint(
        status.get("streams", ())
    )
    why = "it needs a pulse sensor" if lacks_pulse else missing.get(asked[0]) or _what_to_mend(status)
    if asked[0].startswith(CLASS_PREFIX) and not any(asked[0] in class_metrics(one) for one in decisions):
        why = "no attached decoder gives it"
    return printable(f"[brain: no {asked[0]} · {why}]")


def run_on_session(name: str, pipeline: str, line: str, session: str | None, subject: str | None) -> Record:
    """Has the daemon keep the shell's `line` running, as if typed here. `status` shows it as `pipeline`."""
    require_own(session, subject)
    caller = {**_caller(config.session_name(session), subject), "line": line}
    return ask("attach", session, name=name, pipeline=pipeline, caller=caller)


def _caller(session: str, subject: str | None) -> Record:
    env = {"PYTHONUNBUFFERED": "1", **os.environ, "NEURO_HOME": str(config.home()), "NEURO_SESSION": session}
    env["PATH"] = f"{_folder_with_this_neuro()}{os.pathsep}{env.get('PATH', os.defpath)}"
    env.pop("NEURO_SOURCE", None)
    if subject:
        env["NEURO_SUBJECT"] = subject
    os.umask(umask := os.umask(0o077))
    try:
        cwd = Path.cwd()
    except OSError as error:
        raise file_error("the working directory", error) from error
    return {
        "cwd": _as_latin_1(str(cwd)),
        "env": {_as_latin_1(name): _as_latin_1(value) for name, value in env.items()},
        "umask": umask,
    }


def _as_latin_1(text: str) -> str:
    return os.fsencode(text).decode("latin-1")


def _folder_with_this_neuro() -> Path:
    """It holds nothing else, so that `python` in a pipeline is still the caller's."""
    script = os.fsencode(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m neurocli "$@"\n')
    folder = config.folder("run") / f"bin-{crc32(script):08x}"
    with contextlib.suppress(OSError):
        if (folder / "neuro").read_bytes() == script:
            return folder
    partial = folder / f".{os.getpid()}"
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        partial.write_bytes(script)
        partial.chmod(0o700)
        partial.replace(folder / "neuro")
    except OSError as error:
        raise file_error(folder, error, "write") from error
    return folder

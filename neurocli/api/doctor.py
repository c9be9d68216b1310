"""Checks what a session needs, and says how to mend each thing. It changes nothing."""

import ctypes.util
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from neurocli import __version__, config
from neurocli.api import sessions
from neurocli.api.stim import targets
from neurocli.errors import NeuroError, missing_extra, suggest
from neurocli.records.durations import format_duration
from neurocli.records.formulas import UPGRADE
from neurocli.records.sessions import Check
from neurocli.records.types import Record, main_stream
from neurocli.sources import boards
from neurocli.sources.ports import holders, latency_timer, plugged_ports, port_error

OK, NOTE, WARN, FAIL = "ok", "note", "warn", "fail"
"""A note is about something that only some users need."""
_EXTRAS = {
    "yasa": ("sleep", "sleep staging"),
    "distributed": ("cluster", "Dask"),
    "pyriemann": ("train", "training decoders"),
    "umap-learn": ("umap", "embeddings"),
    "onnxruntime": ("search", "search by meaning"),
    "pylsl": ("lsl", "LSL"),
    "mcp": ("mcp", "the MCP server"),
    "pyarrow": ("parquet", "Parquet"),
    "pandas": ("pandas", "to_frame in Python"),
    "mffpy": ("readers", "MFF, ANT and Curry files"),
    "mne-bids": ("bids", "BIDS"),
}
_LOW_DISK_BYTES = 500 * 10**6
SYSTEM = Path("/sys/class")
_LEAST_THROUGHPUT = 0.95
_MOST_LOST = 0.01
_LOW_BATTERY = 20
_STRONG_MAINS = 0.5
_FIXES = {
    "flat": "Check that those electrodes are connected and touch the skin.",
    "railed": "Reseat them and the reference; wet them, or lower the gain.",
    "noisy": "Move hair aside, wet them, relax the jaw, and give it a minute to settle.",
}
_LINK_FIX = "Move closer to the receiver, and away from USB 3 ports and Wi-Fi routers."
_WARNING_FIXES = {
    "refused the stream eeg": "Emotiv's scores and gestures work without it. See: neuro help sources emotiv",
    "Cortex": "See: neuro help sources emotiv",
    "latency": "Set the serial latency timer to 1 ms. See: neuro help openbci",
    "declared": "Check that the board's name and its sampling rate match the device.",
}


def finding(name: str, result: str, detail: str, fix: str | None = None) -> Check:
    return {
        "type": "check",
        "name": name,
        "result": result,
        "ok": result != FAIL,
        "detail": detail,
        "fix": fix,
    }


def libraries() -> Iterator[Record]:
    if problem := boards.library_problem():
        yield finding("brainflow", WARN, problem.message, problem.hint)
    else:
        yield finding("brainflow", OK, f"{boards.driver_name()} loads")
    for package, (extra, purpose) in _EXTRAS.items():
        try:
            installed = f"{package} {version(package)}"
        except PackageNotFoundError:
            missing = missing_extra(extra, purpose)
            yield finding(extra, NOTE, missing.message, missing.hint)
            continue
        if (
            package == "pylsl"
            and subprocess.run([sys.executable, "-Pc", "import pylsl"], capture_output=True).returncode
        ):
            yield finding(
                extra, WARN, "pylsl cannot load liblsl", "Install liblsl: conda install -c conda-forge liblsl"
            )
        else:
            yield finding(extra, OK, installed)


def home() -> Iterator[Record]:
    path = config.home()
    existing = next(folder for folder in (path, *path.parents) if folder.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        yield finding(
            "home", FAIL, f"{existing} is no folder that you can write to", "Set NEURO_HOME to one."
        )
    elif existing == path and path.stat().st_mode & 0o077:
        yield finding("home", WARN, f"other users can look into {path}", f"Run: chmod 700 '{path}'")
    else:
        yield finding("home", OK, str(path))
    free = shutil.disk_usage(existing).free
    if free < _LOW_DISK_BYTES:
        yield finding(
            "disk", WARN, f"only {free / 1e6:.0f} MB are free", "Free some space before a long recording."
        )


def settings() -> Iterator[Record]:
    from neurocli.stages.metrics.bands import set_bands

    given = config.settings()
    set_bands()
    problems = list(_unread_keys(given))
    problems += [
        finding("config", WARN, f"{target['name']}: {target['reason']}", "See: neuro help keys-of-a-target")
        for target in targets()
        if not target["usable"]
    ]
    yield from problems or [
        finding("config", OK, "config.toml is valid" if given else "the defaults are in use")
    ]


def _unread_keys(given: Record) -> Iterator[Check]:
    tables = list(dict.fromkeys(name.partition(".")[0] for name in config.SETTINGS))
    for table, inner in given.items():
        if table not in tables:
            unread = {table: suggest(table, tables, "Settings")}
        elif isinstance(inner, dict) and (known := config.keys_under(table)):
            unread = {f"{table}.{key}": suggest(key, known, "Settings") for key in inner if key not in known}
        else:
            continue
        for key, fix in unread.items():
            yield finding("config", WARN, f"config.toml has {key!r}, which nothing reads", fix)


def ports() -> Iterator[Record]:
    found = list(plugged_ports())
    if not found:
        yield finding(
            "ports", NOTE, "no USB serial device is plugged in", "A Cyton or Ganglion needs its dongle."
        )
    for port in found:
        timer = latency_timer(port.path)
        if not os.access(port.path, os.R_OK | os.W_OK):
            denied = port_error(port.path, PermissionError(13, "denied"))
            yield finding("ports", WARN, denied.message, denied.hint)
        elif timer and timer[1] > 1:
            detail = f"the latency timer of {port.path} is {timer[1]} ms, so samples come in bursts"
            yield finding("ports", WARN, detail, f"Run: echo 1 | sudo tee {timer[0]}")
        elif others := holders(port.path):
            yield finding(
                "ports", NOTE, f"{port.path} is open in {others}", "Close that, unless it is your session."
            )
        else:
            yield finding("ports", OK, f"{port.path}: {port.description}")


def bluetooth() -> Iterator[Record]:
    if sys.platform == "darwin":
        yield finding(
            "bluetooth", NOTE, "macOS ends a program that may not use it", boards.BLUETOOTH_PERMISSION_HINT
        )
        return
    from neurocli.sources.bluez import BlueZ

    try:
        BlueZ().close()
    except NeuroError as error:
        has_adapter = error.code == "bluetooth-off" or any((SYSTEM / "bluetooth").glob("hci*"))
        yield finding("bluetooth", WARN if has_adapter else NOTE, error.message, error.hint)
        return
    if ctypes.util.find_library("dbus-1"):
        yield finding("bluetooth", OK, "there is an adapter, and it is on")
    else:
        yield finding("bluetooth", WARN, "libdbus is missing", "Run: sudo apt install libdbus-1-3")


# Checks of what is running: the daemon, and a session's signal.


def daemon() -> Iterator[Record]:
    now = sessions.daemon_status()
    if not now["running"]:
        yield finding("daemon", OK, "not running; it starts when it is needed")
    elif now["version"] != __version__:
        detail = f"it is version {now['version']}, and this is {__version__}"
        yield finding("daemon", WARN, detail, "When its recordings may end, run: neuro daemon stop")
    else:
        yield finding("daemon", OK, f"pid {now['pid']}, with {len(now['sessions'])} session(s)")


def signal(session: str | None) -> Iterator[Record]:
    status = sessions.status(session)
    if status.get("interrupted"):
        yield finding("recordings", WARN, f"{status['interrupted']} were interrupted", "Run: neuro recover")
    if status["state"] == "none":
        last = f" (the last one failed: {status['last_error']})" if status["last_error"] else ""
        yield finding("signal", NOTE, f"there is no session to check{last}", "Start one with: neuro start")
    elif status["state"] == "stalled" or (status["state"] == "connecting" and status.get("reconnections")):
        detail = f"{status['source']} sends nothing: {status['reason']}"
        yield finding(
            "signal", FAIL, detail, "Check that it is on, charged and in range. It reconnects by itself."
        )
    elif status["state"] != "streaming":
        yield finding("signal", NOTE, f"the session is {status['state']}", "See: neuro status")
    else:
        yield from _outages(status)
        yield from list(_link(status)) or [finding("link", OK, f"{status['source']} is streaming")]
        yield from _electrodes(status["quality"])


def _outages(status: Record) -> Iterator[Record]:
    if outages := status.get("outage_samples"):
        away = format_duration(round(outages / status["streams"][main_stream(status["streams"])]["rate"], 1))
        yield finding("outages", NOTE, f"it was away for {away} in all", "Recordings have a gap there.")


def _link(status: Record) -> Iterator[Record]:
    ratio, lost = status["throughput_ratio"], status.get("lost_samples", 0) - status.get("outage_samples", 0)
    if ratio is not None and ratio < _LEAST_THROUGHPUT:
        yield finding("link", WARN, f"only {ratio:.0%} of the samples are arriving", _LINK_FIX)
    elif lost > _MOST_LOST * status["samples"]:
        yield finding(
            "link", WARN, f"{lost / (lost + status['samples']):.1%} of the samples were lost", _LINK_FIX
        )
    if status.get("battery") is not None and status["battery"] < _LOW_BATTERY:
        yield finding(
            "battery", WARN, f"{status['battery']:.0f}% is left", "Charge it before a long session."
        )
    for warning in status["warnings"]:
        fix = next(
            (fix for word, fix in _WARNING_FIXES.items() if word in warning), "See: neuro help headsets"
        )
        yield finding("link", WARN, warning, fix)
    for pipeline in status["processors"]:
        if pipeline["state"] != "running":
            detail = f"{pipeline['name']} is {pipeline['state']}: {pipeline['error']}"
            yield finding("pipelines", WARN, detail, f"Run: neuro processors reset {pipeline['name']}")


def _electrodes(quality: Record | None) -> Iterator[Record]:
    if not quality:
        yield finding("signal", NOTE, "its quality is not known yet", "Ask again in a few seconds.")
        return
    channels = quality["channels"]
    good = sum(channel["state"] == "good" for channel in channels.values())
    for state, fix in _FIXES.items():
        if names := [name for name, channel in channels.items() if channel["state"] == state]:
            yield finding(
                "signal", WARN if good >= len(channels) / 2 else FAIL, f"{state}: {', '.join(names)}", fix
            )
    if humming := [name for name, channel in channels.items() if (channel.get("mains") or 0) > _STRONG_MAINS]:
        fix = "Metrics are measured without it, but recordings keep it. Unplug the charger, and check the reference."
        yield finding("signal", WARN, f"strong mains hum: {', '.join(humming)}", fix)
    if good == len(channels):
        yield finding("signal", OK, f"all {good} channels are good")


def old_sessions() -> Iterator[Record]:
    from neurocli.api.past_sessions import upgrade_notice
    from neurocli.history.store import store_path

    if store_path().exists() and (notice := upgrade_notice()):
        yield finding("history", WARN, notice, f"Measure them again with: {UPGRADE}")


def checks(session: str | None = None) -> Iterator[Record]:
    """One `check` record for each finding. A check that fails hides no other."""
    steps: dict[str, Callable[[], Iterator[Record]]] = {
        "libraries": libraries,
        "home": home,
        "config": settings,
        "history": old_sessions,
        "ports": ports,
        "bluetooth": bluetooth,
        "daemon": daemon,
        "signal": lambda: signal(session),
    }
    for name, step in steps.items():
        try:
            yield from step()
        except NeuroError as error:
            yield finding(name, FAIL, error.message, error.hint)

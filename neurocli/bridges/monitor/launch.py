"""Starts a monitor in the background, and opens one in a browser."""

import contextlib
import html
import os
import subprocess
import sys
from dataclasses import asdict

from neurocli import config
from neurocli.bridges.monitor.registry import entry_path, list_monitors, private_file
from neurocli.bridges.monitor.settings import Settings
from neurocli.daemon.spawn import module_command
from neurocli.errors import NeuroError
from neurocli.records.codec import decode, encode
from neurocli.records.types import Record


def start(
    session: str | None = None,
    *,
    port: int = 0,
    read_only: bool = False,
    subject: str | None = None,
    model: str | None = None,
    base_url: str | None = None,
) -> Record:
    """The `monitor` record, with its `url`, of one that runs until `stop`. An equal one is reused."""
    settings = Settings(
        config.session_name(session), port, read_only, config.subject(subject), model, base_url
    )
    for monitor in list_monitors():
        if all(monitor.get(key) == value for key, value in asdict(settings).items() if port or key != "port"):
            return {**monitor, "already_running": True}
    return {**_spawn(settings), "already_running": False}


def _spawn(settings: Settings) -> Record:
    """The process that is run here leaves a child behind, which closes its output once it listens."""
    done = subprocess.run(
        module_command("neurocli.bridges.monitor"),
        input=encode({"type": "settings", **asdict(settings)}),
        capture_output=True,
        env={"OPENBLAS_NUM_THREADS": "1", **os.environ, "NEURO_HOME": str(config.home())},
        start_new_session=True,
    )
    if not done.stdout:
        why = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise NeuroError(
            "monitor-failed", f"the monitor could not start: {why}", "Try it without --background."
        )
    if (record := decode(done.stdout))["type"] == "error":
        raise NeuroError.from_record(record)
    return record


def has_desktop() -> bool:
    if sys.platform == "darwin":
        return "SSH_CONNECTION" not in os.environ
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def open_in_browser(monitor: Record) -> None:
    """Through a private file that leads on to the URL, since anyone can read a process's arguments."""
    path = entry_path(monitor).with_suffix(".html")
    with contextlib.suppress(OSError):  # the URL has been printed
        with open(path, "w", encoding="utf-8", opener=private_file) as file:
            file.write(
                f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(monitor["url"])}">'
            )
        subprocess.Popen(
            [*module_command("webbrowser"), "-t", path.as_uri()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

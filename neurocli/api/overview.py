"""How things stand, and what to do next: what `neuro` says with no command. It changes nothing in the home."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from neurocli import __version__, config
from neurocli.api.setup import is_calibrated, is_simulator, steps_left
from neurocli.daemon import client
from neurocli.errors import NeuroError, NoSessionError
from neurocli.formats import captures
from neurocli.history.store import store_path
from neurocli.records.sessions import Overview
from neurocli.records.types import Record

_PATIENCE_SECONDS = 2.0


def overview() -> Overview:
    """A part that cannot be read is named in `problems`, and the others are still given."""
    now: Overview = {
        "type": "overview",
        "version": __version__,
        "subject": None,
        "source": None,
        "calibrated": False,
        "sessions": [],
        "armed": [],
        "past_sessions": None,
        "last_began": None,
        "problems": [],
        "next_step": "",
        "next_command": "",
    }
    with _noting(now["problems"]):
        now["sessions"], now["armed"] = _running()
    with _noting(now["problems"]):
        own = config.session_name()
        now["sessions"] = sorted(now["sessions"], key=lambda one: one["session"] != own)
        config.settings()
        now["subject"], now["source"] = config.subject(), config.default_source()
        now["calibrated"] = is_calibrated(now["source"] or "")
    with _noting(now["problems"]):
        now["past_sessions"], now["last_began"] = _history(now["subject"])
    now["next_step"], now["next_command"] = _next(now)
    return now


@contextmanager
def _noting(problems: list[str]) -> Iterator[None]:
    try:
        yield
    except NoSessionError:  # the daemon was just leaving
        pass
    except NeuroError as error:
        problems.append(error.message.replace(f"{config.home()}/", ""))
    except sqlite3.Error as error:
        problems.append(f"the history cannot be read: {error}")
    except OSError as error:
        problems.append(f"the home cannot be read: {error.strerror}")


def _running() -> tuple[list[Record], list[str]]:
    """The sessions, and the armed targets."""
    if (connection := client.connect()) is None:
        return [], []
    with connection:
        statuses = connection.request("statuses", _PATIENCE_SECONDS)["all"]
        arms = connection.request("stim_status", _PATIENCE_SECONDS)["arms"]
    sessions: list[Record] = [
        {key: status.get(key) for key in ("session", "state", "source", "subject")}
        | {"recording": bool(status["recording"])}
        for status in statuses
        if status["state"] != "stopped"
    ]
    return sessions, [arm["target"] for arm in arms]


def _history(subject: str | None) -> tuple[int, float | None]:
    """Not through `open_store`, which would create or migrate it."""
    if not store_path().exists():
        return 0, None
    with closing(sqlite3.connect(f"{store_path().as_uri()}?mode=rw", _PATIENCE_SECONDS, uri=True)) as db:
        if not db.execute("PRAGMA user_version").fetchone()[0]:
            return 0, None
        query = "SELECT count(*), max(began) FROM sessions WHERE :subject ISNULL OR subject = :subject"
        count, last = db.execute(query, {"subject": subject}).fetchone()
    return count, last


def _next(now: Overview) -> tuple[str, str]:
    if now["armed"]:
        return "End the stimulation when you are done", "neuro stim disarm"
    if now["problems"]:
        return "Find out what is wrong", "neuro doctor"
    if now["sessions"]:
        return _next_in(now["sessions"][0], now)
    if captures.interrupted():
        return "Finish a recording that was interrupted", "neuro recover"
    if not now["source"]:
        return "Set up a headset, or try the simulator", "neuro setup"
    if steps_left():
        return "Finish setting up, with a calibration", "neuro setup"
    if is_simulator(now["source"]):
        return "Start a session on the simulator", "neuro start"
    return "Put the headset on, and start a session", "neuro start"


def _next_in(session: Record, now: Overview) -> tuple[str, str]:
    flag = "" if session["session"] == config.session_name() else f" -s {session['session']}"
    if session["state"] == "paused":
        return "Play on", f"neuro player resume{flag}"
    if session["state"] != "streaming":
        return "Find out why no signal arrives", f"neuro doctor{flag}"
    if session["source"] == now["source"] and session["subject"] == now["subject"] and steps_left():
        return "Store your own baseline", f"neuro calibrate{flag}"
    return f"Watch the session; neuro stop{flag} ends it", f"neuro top{flag}"

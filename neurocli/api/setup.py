"""What `neuro setup` finds, judges and saves. It keeps no progress: the settings and baselines say what is done."""

import contextlib
import re
import stat
from collections.abc import Generator, Iterator
from typing import NamedTuple, cast

from neurocli import config
from neurocli.api import sessions
from neurocli.dsp.montage import in_region, place_words
from neurocli.errors import NeuroError
from neurocli.records.files import replace_file
from neurocli.records.types import Record, is_number
from neurocli.stages import baseline

END_LABEL = "end of setup"
"""Marks a session that was only fitting and calibration, which would skew the first day of a trend."""
_ADVICE = {
    "flat": "no signal: press it onto bare skin",
    "railed": "off the skin: reseat it, clear of hair",
    "noisy": "noisy: move hair aside and wet the skin",
    "hum": "mains hum: wet the skin, unplug chargers",
    "restless": "artefacts: sit still and loosen your jaw",
}


def is_simulator(source: str) -> bool:
    return source.partition(":")[0].lower() in ("sim", "synthetic", "-1")


def steps_left() -> list[str]:
    """Which of `source` and `calibration` are still to do, in that order. A model is optional, so it is no step."""
    if not (source := config.default_source()):
        return ["source", "calibration"]
    # Without a licence an Emotiv gives no EEG to calibrate on, which only a session can tell.
    return [] if is_calibrated(source) or source.startswith("emotiv") else ["calibration"]


def is_calibrated(source: str) -> bool:
    """Whether the subject has a baseline in force: the simulator's for the simulator, and else a real one."""
    for path in baseline.subject_folder(None).glob("*.json"):
        with contextlib.suppress(NeuroError):
            stored = baseline.describe(path)
            if not stored["outdated"] and bool(stored.get("simulated")) == is_simulator(source):
                return True
    return False


def save_source(source: str) -> None:
    """Sets `source` in `config.toml`, and keeps the rest of the file."""
    import tomlkit

    from neurocli.decoding import decode_text

    text = re.sub(r"\r(?!\n)", "\n", decode_text(config.settings_bytes()))
    if "source" in config.settings():
        document = tomlkit.parse(text.replace("\xa0", " "))  # as `config.parse_toml` reads it
        document["source"] = source
        text = document.as_string()
    else:  # at the top, where it parts no comment from its table
        text = tomlkit.dumps({"source": source}) + text
    config.folder()
    path = config.settings_path().resolve()  # it may be a link into the user's dotfiles
    replace_file(path, text.encode(), stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o600)


@contextlib.contextmanager
def connected(source: str | None, session: str | None, subject: str | None) -> Iterator[Record]:
    """Gives the header of a session on `source`, or with none of the running session, which is left running.

    A new session lasts only while it is read, so it ends even if this process is killed.
    """
    from neurocli.api.events import label
    from neurocli.api.streams import subscribe

    held = subscribe("state", session=session, source=source, subject=subject)
    with contextlib.closing(cast(Generator[Record, None, None], held)):
        if (header := next(held))["type"] == "error":
            raise NeuroError.from_record(header)
        try:
            if not (header.get("live") or header.get("simulated")):
                hint = "To calibrate from recordings, run: neuro calibrate OPEN CLOSED"
                raise NeuroError("replayed", "a recording cannot be set up as a headset", hint)
            yield header
        finally:
            with contextlib.suppress(NeuroError):
                now = sessions.status(session)
                is_ours = source and now.get("sid") == header["sid"]
                if is_ours and not (now["persistent"] or now["recording"]):
                    with contextlib.suppress(NeuroError):
                        label(END_LABEL, session=session, by="protocol", subject=subject)
                    sessions.stop(session)


def fitting_baseline(header: Record, subject: str | None) -> Record | None:
    """The baseline that this signal's scores would use, if there is one."""
    with contextlib.suppress(NeuroError):
        if found := baseline.load_baseline(header, subject):
            return dict(baseline.describe(found.path))
    return None


class Contact(NamedTuple):
    """One electrode. `advice` is None if it is good, and calibration needs one that `is_rear`."""

    name: str
    place: str
    advice: str | None
    is_rear: bool


def contacts(status: Record) -> list[Contact]:
    """Each electrode of a session; none while there is no signal or it has not been judged."""
    channels = ((status["state"] == "streaming" and status.get("quality")) or {}).get("channels") or {}
    rear = in_region(list(channels), "back or all")
    return [
        Contact(name, place_words(name), _ADVICE.get(_fault(verdict, name in rear)), name in rear)
        for name, verdict in channels.items()
    ]


def _is_over(verdict: Record, key: str, most: float) -> bool:
    return is_number(share := verdict.get(key)) and share > most


def _fault(verdict: Record, is_rear: bool) -> str:
    from neurocli.stages.quality import MOST_ARTIFACTS, MOSTLY_HUM  # bare `neuro` loads no NumPy

    fault = str(verdict["state"])
    if fault == "good" and is_rear and _is_over(verdict, "artifact_share", MOST_ARTIFACTS):
        fault = "restless"
    return "hum" if fault in ("noisy", "restless") and _is_over(verdict, "mains", MOSTLY_HUM) else fault

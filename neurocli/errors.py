"""Every failure a user can meet: a cause, what to do about it, and an exit status."""

import re
import sys
from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Any


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    USAGE = 2
    NO_SESSION = 3
    REFUSED = 4


class NeuroError(Exception):
    """`code` is stable and meant for scripts; `message` and `hint` are for people.

    usage: A command, option or value is wrong.
    no-session: No session of that name is running.
    other-subject: The session is another person's.
    missing-extra: The command needs an extra, and the hint says how to install it.
    no-bluetooth, no-adapter, bluetooth-off: BlueZ is not running, has no adapter, or has it switched off.
    no-device: The headset was not heard within its `timeout`, or it refused the connection.
    headset-busy: Another session or program on this machine reads the headset.
    wrong-model: A Muse S Athena was started as another model, or the reverse.
    driver-hung: BrainFlow deadlocked at the end of its scan. `start` tries three times.
    no-model, bad-model, unknown-model: There is no model at all; no such provider; or no such model at it.
    no-key, bad-key, no-credit: The provider's key is missing or refused, or the account is empty.
    bad-url, unreachable, redirected: The model's address is malformed, does not answer, or leads elsewhere.
    rate-limited, provider-error: The server refused or failed, or the request is larger than the plan allows
        in a minute.
    timeout, cut-stream: The model's answer stalled, or broke off.
    too-long: The model's window is smaller than assumed.
    model-refused, bad-tool-call: The model declined, or could not form a call.
    empty-reply: The model said nothing, or reached its token limit while thinking.
    bad-reply: The answer is not in the expected dialect, or has over 4 MiB in a line of JSON, 32 MiB in all
        or 500,000 characters of text.
    remote-model: Ollama could not be asked at first, and the model then proved to be a cloud one.
    """

    status: int = Exit.FAILED

    def __init__(self, code: str, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint
        self.shown_on: str | None = None

    def to_record(self) -> dict[str, Any]:
        return {
            "type": "error",
            "code": self.code,
            "message": printable(self.message),
            "hint": printable(self.hint),
            "status": int(self.status),
        }

    @staticmethod
    def from_record(record: Mapping[str, Any]) -> "NeuroError":
        kinds = (UsageError, NoSessionError, RefusedError)
        kind = next((kind for kind in kinds if kind.status == record.get("status")), NeuroError)
        error = kind(
            str(record.get("code") or "upstream"),
            str(record.get("message") or "an earlier command in the pipeline failed"),
            str(record.get("hint") or ""),
        )
        error.shown_on = record.get("shown_on")
        return error


class UsageError(NeuroError):
    status = Exit.USAGE


class NoSessionError(NeuroError):
    """No session, or no device."""

    status = Exit.NO_SESSION


class RefusedError(NeuroError):
    """Refused for safety."""

    status = Exit.REFUSED


def no_session(name: str, others: Iterable[str] = ()) -> NoSessionError:
    flag = "" if name == "default" else f" -s {name}"
    hint = f"Start your headset with: neuro start{flag}, or the simulator with: neuro start sim{flag}"
    if running := ", ".join(others):
        hint += f" (or pick one with -s: {running})"
    which = "no session is" if name == "default" and not running else f"no session named {name!r} is"
    return NoSessionError("no-session", f"{which} running", hint)


def refuse_merged(record: Mapping[str, Any]) -> None:
    """For whatever stores or measures one person's signal."""
    if "people" in record or record.get("type") == "merged":
        raise UsageError(
            "merged-stream",
            "this takes one person's signal, and was given a merged stream of several",
            "Give it each session by itself, with -s NAME. A merged stream is for metrics and when.",
        )


def refuse_other_subject(session: object, owner: object, asked: str | None) -> None:
    """Raises if the session is one person's, and the command is given for another."""
    if owner and asked and owner != asked:
        raise NeuroError(
            "other-subject",
            f"session {session!r} is running for {owner}, not for {asked}",
            f"If it is {owner} you mean, set NEURO_SUBJECT={owner}. For {asked}, start another session.",
        )


def given_twice(option: str) -> UsageError:
    return UsageError("usage", f"{option} is given twice", "Give it once.")


def file_error(path: object, error: OSError, doing: str = "read") -> NeuroError:
    code, hint = {
        FileNotFoundError: ("no-file", "Check the path."),
        FileExistsError: ("file-exists", "Choose another name, or add --force to replace it."),
        IsADirectoryError: ("not-a-file", "Name a file, not a folder."),
        PermissionError: ("no-permission", "Check its permissions and those of its folder."),
    }.get(type(error), (f"cannot-{doing}", "Check the path, and that the disk has room."))
    return NeuroError(code, f"cannot {doing} {path}: {(error.strerror or str(error)).lower()}", hint)


def missing_extra(extra: str, purpose: str) -> NeuroError:
    return NeuroError(
        "missing-extra",
        f"{purpose} needs the extra {extra!r}",
        f"Run: {_install_command(extra)}",
    )


def _install_command(extra: str) -> str:
    import shlex
    import shutil
    from importlib.util import find_spec

    if find_spec("pip"):
        installer = [sys.executable, "-m", "pip", "install"]
    elif shutil.which("uv"):  # uv and pipx make environments without pip
        installer = ["uv", "pip", "install", "--python", sys.executable]
    else:
        installer = ["python3", "-m", "pip", "--python", sys.executable, "install"]
    return shlex.join([*installer, *_packages_of(extra)])


def _packages_of(extra: str) -> list[str]:
    """Never `neurocli[extra]`: that name is on no index, and the wheel or URL it came from may be gone."""
    from importlib.metadata import requires
    from pathlib import Path

    if ((checkout := Path(__file__).resolve().parents[1]) / "pyproject.toml").exists():
        return ["--editable", f"{checkout}[{extra}]"]
    declared = (line.replace('"', "'").partition(";") for line in requires("neurocli") or ())
    return [package.strip() for package, _, marker in declared if f"extra == '{extra}'" in marker]


def unexpected(error: BaseException) -> NeuroError:
    return NeuroError(
        "internal",
        f"unexpected {type(error).__name__}: {error}",
        "This is a bug in neuro. Run again with NEURO_DEBUG=1 to see where.",
    )


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` is most likely a misspelling of."""
    from difflib import get_close_matches

    by_folded = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(word.casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str], noun: str = "Choices", most: int = 70) -> str:
    """A hint that gives the nearest choice, and the others if they are few enough to read."""
    choices = list(choices)
    guess = nearest(word, choices)
    listed = ", ".join(choices[:most]) + (", …" if len(choices) > most else "")
    return (f"Did you mean {guess!r}? " if guess else "") + f"{noun}: {listed}."


CONTROLS = r"\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u206f\ud800-\udfff\ufff9-\ufffb\ufffe\uffff"
"""As a set of a pattern: what steers a terminal, breaks a line, reorders text, or cannot be encoded."""
_INVISIBLE = r"\xad\u061c\u180e\u200b-\u200f\u2060-\u2064\ufeff\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
_TAGS = r"\U000e0000-\U000e007f"
_FLAG = r"\U0001f3f4[\U000e0061-\U000e007a]{5}\U000e007f"  # Scotland's, for one, is spelt in tags
_SCRIPT = rf"[^ -~{CONTROLS}{_INVISIBLE}{_TAGS}]"
_JOINER = rf"(?<={_SCRIPT})[{_INVISIBLE}]|[{_INVISIBLE}](?={_SCRIPT})"
_KEPT_OR_ESCAPED = rf"{_FLAG}|{_JOINER}|([{CONTROLS}{_INVISIBLE}{_TAGS}])"


def printable(text: object) -> str:
    """`text` on one line, with whatever could steer a terminal or mislead a reader spelt out.

    Spaces of any width stay, and so do the joiners and direction marks that other scripts and emoji are written
    with. Between ASCII characters those could only make two names look alike, and are spelt out.
    """
    if (shown := str(text)).isprintable():
        return shown
    return re.sub(_KEPT_OR_ESCAPED, lambda found: ascii(found[1])[1:-1] if found[1] else found[0], shown)

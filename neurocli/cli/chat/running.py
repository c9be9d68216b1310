"""`/neuro`: a command that the person runs, with the terminal to itself and no shell."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
from collections.abc import Iterator

from neurocli.agent.scope import Scope
from neurocli.cli.piped import MAX_BYTES
from neurocli.daemon.spawn import module_command
from neurocli.daemon.wire import ERROR_PREFIX
from neurocli.errors import Exit, NeuroError, UsageError

_INTO_ASK = re.compile(r"""((?:[^'"|]|'[^']*'|"[^"]*")*)\|\s*(?:neuro\s+)?ask\b(.*)""", re.DOTALL)
_OPERATORS = {"|", "||", "&", "&&", ";", ">", ">>", "<"}


def parsed(text: str) -> tuple[list[str], str | None]:
    """The command's words, and the question to ask about its output, if any."""
    piped = _INTO_ASK.fullmatch(text)
    try:
        words = shlex.split(piped[1] if piped else text)
    except ValueError:
        raise UsageError("usage", "a quote is not closed", 'Like: /neuro label "it\'s late"') from None
    words = words[1:] if words[:1] == ["neuro"] else words
    if operators := _OPERATORS.intersection(words):
        raise UsageError(
            "usage",
            f"/neuro has no shell, so {min(operators)} means nothing",
            "The one pipe is: | ask QUESTION",
        )
    if words[:1] == ["chat"]:
        raise UsageError("usage", "this is a chat already", "For another conversation: /new")
    return words or ["--help"], piped and (piped[2].strip() or "What do you make of this?")


def run(words: list[str], scope: Scope, captures: bool) -> str | None:
    """On the main thread. Returns what was captured, or None after an error or an interruption."""
    whose = {"NEURO_SESSION": scope.session or "", "NEURO_SUBJECT": scope.subject or ""}
    command = [*module_command("neurocli"), *words]
    stdout = subprocess.PIPE if captures else None
    with _ctrl_c_ignored(), subprocess.Popen(command, stdout=stdout, env=os.environ | whose) as child:
        try:
            output = child.stdout.read(MAX_BYTES + 1) if child.stdout else b""
            if len(output) > MAX_BYTES:
                raise NeuroError("too-long", "the command wrote over 32 MiB", "Give a stream --for D.")
            is_whole = child.wait() in list(Exit) and ERROR_PREFIX not in output
            return output.decode(errors="replace") if is_whole else None
        finally:
            child.terminate()


@contextlib.contextmanager
def _ctrl_c_ignored() -> Iterator[None]:
    """By a handler, which the child does not inherit as it would SIG_IGN."""
    usual = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)

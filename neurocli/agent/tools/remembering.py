"""The subject's memory."""

from neurocli.agent import memory
from neurocli.agent.tools.use import Use
from neurocli.errors import NeuroError

_LONGEST_NOTE = 1000


def memory_read(use: Use) -> str:
    return memory.read(use.scope.subject) or "The memory is empty."


def memory_write(use: Use, text: str, replace: str = "") -> str:
    """One note at a time, so that a model which saw only part of the memory cannot lose the rest."""
    subject = use.scope.subject
    if max(len(text), len(replace)) > _LONGEST_NOTE:
        raise NeuroError("bad-memory", f"a note has at most {_LONGEST_NOTE} characters", "Be briefer.")
    if not replace:
        memory.append(subject, text)
        return "Remembered."
    if (count := (kept := memory.read(subject)).count(replace)) != 1:
        raise NeuroError(
            "bad-memory", f"that text is in the memory {count} times, not once", "Read it first."
        )
    memory.write(subject, kept.replace(replace, text))
    return "Changed." if text else "Forgotten."

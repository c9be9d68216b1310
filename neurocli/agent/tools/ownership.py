"""Consent is one person's, so no tool reaches another's data, even where a command with no subject would."""

from neurocli import config
from neurocli.agent.tools.use import Use
from neurocli.api import sessions
from neurocli.api.history import history
from neurocli.errors import NeuroError, RefusedError
from neurocli.history.entry import entries
from neurocli.history.references import resolve
from neurocli.records.types import Record


def is_own(use: Use, status: Record) -> bool:
    return bool(status["state"] == "none" or status.get("subject") == config.subject(use.scope.subject))


def own_status(use: Use) -> Record:
    if not is_own(use, status := sessions.status(use.scope.session)):
        raise _refused("the running session is another subject's")
    return status


def check_history(use: Use, reference: str = "last") -> None:
    """With a subject, the history's own look-ups already keep to that person."""
    if config.subject(use.scope.subject):
        return
    with history() as db:
        if not entries(db, "subject IS NOT NULL"):
            return
        try:
            is_unnamed = all(entry.subject is None for entry in resolve(db, reference).sessions)
        except NeuroError:  # its hint would list the others' sessions
            is_unnamed = False
    if not is_unnamed:
        raise _refused(f"no subject was named, and no session without one fits {reference!r}")


def _refused(message: str) -> RefusedError:
    return RefusedError("other-subject", message, "The user can say who they are with --subject.")

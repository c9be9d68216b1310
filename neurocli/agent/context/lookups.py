"""Runs the look-ups that a prompt calls for, side by side, and waits only so long."""

import threading
import time
from collections.abc import Callable, Mapping

from neurocli.errors import NeuroError

QUICK_SECONDS = 0.25
ASKED_FOR_SECONDS = 4.0
"""For a look-up that is the very thing the prompt asks about."""

Lookup = tuple[Callable[[], str], float]
"""What finds the text, and the seconds that it may take."""


def run_all(lookups: Mapping[str, Lookup]) -> tuple[dict[str, str], list[str]]:
    """What was found, and a note on each that was late or failed."""
    results: dict[str, str | Exception] = {}

    def run(name: str) -> None:
        try:
            results[name] = lookups[name][0]()
        except Exception as error:  # whatever it is, the answer can do without
            results[name] = error

    began = time.monotonic()
    threads = {name: threading.Thread(target=run, args=(name,), daemon=True) for name in lookups}
    for thread in threads.values():
        thread.start()
    for name, thread in threads.items():
        thread.join(max(0.0, began + lookups[name][1] - time.monotonic()))
    found, notes = {}, []
    for name in lookups:
        if isinstance(result := results.get(name), str):
            found[name] = result
        else:
            notes.append(f"the look-up of {name} is left out: {_reason(result)}")
    return found, notes


def _reason(error: Exception | None) -> str:
    if error is None:
        return "it took too long"
    return error.message if isinstance(error, NeuroError) else f"{type(error).__name__}: {error}"

"""Checks what a session needs, and says how to mend each thing. It changes nothing."""

from collections.abc import Callable, Iterator

from neurocli.api.doctor import machine, running
from neurocli.api.doctor.findings import FAIL, finding
from neurocli.errors import NeuroError
from neurocli.records.types import Record


def checks(session: str | None = None) -> Iterator[Record]:
    """One `check` record for each finding. A check that fails hides no other."""
    steps: dict[str, Callable[[], Iterator[Record]]] = {
        "libraries": machine.libraries,
        "home": machine.home,
        "config": machine.settings,
        "ports": machine.ports,
        "bluetooth": machine.bluetooth,
        "daemon": running.daemon,
        "signal": lambda: running.signal(session),
    }
    for name, step in steps.items():
        try:
            yield from step()
        except NeuroError as error:
            yield finding(name, FAIL, error.message, error.hint)

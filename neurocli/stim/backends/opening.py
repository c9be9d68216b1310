"""Opens the back end that a target names."""

from collections.abc import Callable
from importlib import import_module

from neurocli.stim.backends.base import Backend
from neurocli.stim.targets import Target


def load_libraries(target: Target) -> None:
    """Imports what the back end needs. That may be slow, so the daemon does it on another thread."""
    if target.is_hardware:
        import_module("neurocli.stim.backends.serial_port")


def open_backend(target: Target, on_lost: Callable[[str], object]) -> Backend:
    """Hardware is put at rest as it opens. `on_lost` hears why, if the device later goes away."""
    if target.is_hardware:
        from neurocli.stim.backends.serial_port import SerialBackend

        return SerialBackend(target, on_lost)
    return Backend()

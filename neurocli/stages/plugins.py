"""What a user's own stage is written against: `Plugin`, `Option` and `Window`. See docs/processors.md."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar

from neurocli.records.samples import Array
from neurocli.records.types import SAMPLE_TYPES

__all__ = ["Option", "Plugin", "Window"]

_TAKEN = (
    *("file", "window", "hop", "once", "pass", "pass_all", "session", "json", "text", "help"),
    *("reading", "rate", "unit", "channels", "member", "board", "stream", "measure", "reset"),
)


@dataclass(frozen=True)
class Window:
    samples: Array
    """Channels × samples, in the stream's unit (µV for EEG). Bad channels are left out."""
    channels: list[str]
    rate: float
    t: float
    """Of the newest sample."""


@dataclass(frozen=True)
class Option:
    """A class attribute that becomes a flag of the default's type. An instance has the value in its place."""

    default: bool | int | float | str
    help: str = ""


class Plugin:
    """A window of signal in, a dict out. A subclass's docstring is its command's help."""

    stream: ClassVar[str] = "eeg"
    window: ClassVar[float] = 2.0
    hop: ClassVar[float] = 0.5

    def reset(self) -> None:
        """Called before the first window, and after each break in the signal."""

    def measure(self, window: Window) -> Mapping[str, Any]:
        """Values by name: each a number, text or None, or an array with a number for each channel."""
        raise NotImplementedError


def options_of(plugin: type[Plugin]) -> dict[str, Option]:
    return {name: value for name in dir(plugin) if isinstance(value := getattr(plugin, name), Option)}


def plugin_class(loaded: object) -> type[Plugin]:
    """The plugin that a class is, or that a module defines. Raises TypeError if it is unusable."""
    members = [loaded]
    if isinstance(loaded, ModuleType):
        members = [one for one in vars(loaded).values() if getattr(one, "__module__", "") == loaded.__name__]
    plugins = {
        one
        for one in members
        if isinstance(one, type) and issubclass(one, Plugin) and one.measure is not Plugin.measure
    }
    if len(plugins) != 1:
        raise TypeError(
            f"it must define one subclass of Plugin with a measure method, and has {len(plugins)}"
        )
    plugin = plugins.pop()
    for name, option in options_of(plugin).items():
        if name in _TAKEN:
            raise TypeError(f"an option cannot be called {name!r}")
        if type(option.default) not in (bool, int, float, str):
            raise TypeError(f"the default of {name!r} must be a number, text, True or False")
    if plugin.stream not in SAMPLE_TYPES:
        raise TypeError(f"its stream must be one of {', '.join(SAMPLE_TYPES)}")
    if not all(isinstance(seconds, int | float) for seconds in (plugin.window, plugin.hop)):
        raise TypeError("its window and hop must be numbers of seconds")
    return plugin

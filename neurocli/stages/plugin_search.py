"""Finds the user's own stages. Nothing of theirs runs until one is loaded."""

import contextlib
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib import metadata, util
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from neurocli import config, table
from neurocli.errors import NeuroError

if TYPE_CHECKING:
    from neurocli.stages.base import Stage

ENTRY_POINTS = "neurocli.stages"


@dataclass(frozen=True)
class Found:
    name: str
    origin: str
    importer: Callable[[], object]
    conflict: str | None = None
    """Why it cannot have its name."""

    def load(self) -> "type[Stage]":
        from neurocli.stages.plugin_host import stage_of

        config.refuse_for_agent("load a plugin")
        if self.conflict:
            raise self._failure(self.conflict)
        try:
            with contextlib.redirect_stdout(sys.stderr):  # stdout is for records
                return stage_of(self.name, self.importer())
        except (Exception, SystemExit) as error:
            raise self._failure(f"{type(error).__name__}: {error}") from error

    def _failure(self, cause: str) -> NeuroError:
        return NeuroError(
            "bad-plugin",
            f"cannot load the plugin {self.name} ({self.origin}): {cause}",
            "Mend or remove it. See: neuro help plugins",
        )


def usable_plugins() -> dict[str, Found]:
    return {found.name: found for found in find_plugins() if not found.conflict}


def find_plugins() -> Iterator[Found]:
    """The folder's come first, and so win a name that an installed one also has."""
    owners = dict.fromkeys(table.NAMES, "a built-in command")
    for found in (*_in_folder(), *_installed()):
        name = found.name.replace("_", "-")
        conflict = f"its name is taken by {owners[name]}" if name in owners else None
        if not re.fullmatch(r"\w[\w.-]*", name):
            conflict = "its name must be letters, digits, '-' and '_'"
        owners.setdefault(name, found.origin)
        yield replace(found, name=name, conflict=conflict)


def _in_folder() -> Iterator[Found]:
    for path in sorted((config.home() / "plugins").glob("*.py")):
        if not path.name.startswith(("_", ".")):
            yield Found(path.stem, str(path), partial(_import_file, path))


def _installed() -> Iterator[Found]:
    for point in metadata.entry_points(group=ENTRY_POINTS):
        yield Found(point.name, point.value, point.load)


def _import_file(path: Path) -> ModuleType:
    spec = util.spec_from_file_location(f"neuro_plugin_{path.stem}", path)
    assert spec and spec.loader
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # for its _helpers.py; last, so that it hides no library
    sys.modules[spec.name] = module = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module

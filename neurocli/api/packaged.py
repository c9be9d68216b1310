"""The folders that are installed with neuro, such as skills/ and recipes/."""

from pathlib import Path

from neurocli.errors import NeuroError

_PACKAGE = Path(__file__).resolve().parents[1]


def packaged_folder(name: str) -> Path:
    """A wheel has it inside the package, and a checkout beside it."""
    for parent in (_PACKAGE, _PACKAGE.parent):
        if (parent / name).is_dir():
            return parent / name
    raise NeuroError("incomplete-install", f"this copy of neuro has no {name} folder", "Install neuro again.")

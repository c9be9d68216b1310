"""Finds and prepares the files of a recording for readers that are particular about them."""

import shutil
import tempfile
import weakref
from functools import cached_property
from pathlib import Path

from neurocli.errors import NeuroError, file_error
from neurocli.formats.compression import open_bytes
from neurocli.records.notices import Warn

_COMPANIONS = (".eeg", ".dat", ".vmrk", ".fdt")


def damaged(path: Path, reason: object, hint: str = "Copy or export it again.") -> NeuroError:
    if isinstance(reason, Exception):
        reason = (str(reason).strip().splitlines() or [type(reason).__name__])[0][:300]
    return NeuroError("bad-file", f"cannot read {path}: {reason}", hint)


def companion(path: Path, suffix: str) -> Path | None:
    candidates = (path.with_suffix(suffix), path.with_suffix(suffix.upper()))
    return next((candidate for candidate in candidates if candidate.is_file()), None)


class Workspace:
    """A file, and a temporary folder for its stand-ins that lasts as long as this object."""

    def __init__(self, path: Path, packed: bool = False) -> None:
        self.path = path
        self._packed = packed

    @cached_property
    def _folder(self) -> Path:
        folder = tempfile.mkdtemp(prefix="neuro-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)

    def readable(self, warn: Warn, suffix: str | None = None) -> Path:
        """The file itself if it is unpacked and ends in `suffix`; otherwise a stand-in that is."""
        if not self._packed and suffix in (None, self.path.suffix):
            return self.path
        stand_in = self._folder / self.path.with_suffix(suffix or "").name
        try:
            if self._packed:
                with open_bytes(self.path, None, warn) as content, stand_in.open("wb") as copy:
                    shutil.copyfileobj(content, copy)
            else:
                stand_in.symlink_to(self.path.absolute())
            for other in self.path.absolute().parent.iterdir() if suffix in (".vhdr", ".set") else ():
                if other.suffix.lower() in _COMPANIONS:
                    (self._folder / other.name).symlink_to(other)
        except OSError as error:
            raise file_error(self.path, error) from error
        return stand_in

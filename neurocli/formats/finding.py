"""Which files of a study are recordings, and which only belong to one."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from neurocli.errors import NeuroError
from neurocli.formats.binary import FORMATS
from neurocli.formats.compression import ZIP_MAGIC, check_size, open_zip
from neurocli.formats.finished import identify
from neurocli.records.notices import warn

_SUFFIXES = "|".join(
    suffix[1:] for kind in FORMATS for suffix in kind.suffixes if suffix not in (".mat", ".data")
)
_RECORDING = re.compile(rf".*\.({_SUFFIXES}|jsonl|csv|tsv|txt|easy|zip)(\.gz)?", re.I | re.S)
_SIDE_FILE = re.compile(
    r"(.*[_.-])?(events|channels|electrodes|scans|sessions|participants|physio|stim|beh)\.(tsv|csv)(\.gz)?"
    r"|(.*_(eeg|events|channels|coordsystem|scans)|dataset_description|participants)\.json"
    r"|(readme|changes|license)(\.md|\.txt)?",
    re.I | re.S,
)
_NOT_RAW_IN_BIDS = ("code", "derivatives", "phenotype", "sourcedata", "stimuli")
_OUR_TABLE = re.compile(rb"file[,\t]subject[,\t]task[,\t]run[,\t]")


def find_recordings(given: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """In the order given, each folder's by name, and none twice."""
    found: dict[str, Path] = {}
    for path in map(Path, given):
        is_study = os.path.isdir(path) and not is_folder_recording(path)  # noqa: PTH112 - never raises
        inside = list(_search(path)) if is_study else [path]
        if not inside:
            warn(f"{path} holds no recordings")
        for file in inside:
            found.setdefault(os.path.realpath(file), file)
    paths = set(found.values())
    recordings = [path for path in found.values() if not _belongs_to_another(path, paths)]
    if not recordings:
        raise NeuroError(
            "no-recordings",
            "there are no recordings among those files",
            "Name recordings, or their folder. MATLAB and Parquet files must be named.",
        )
    return recordings


def is_folder_recording(path: Path) -> bool:
    """Whether it is one of EGI's MFF folders, each of which is one recording."""
    return path.suffix.lower() == ".mff" and os.path.isdir(path)  # noqa: PTH112 - never raises


def parts_of(path: Path) -> list[Path]:
    """Every file that is read along with `path`, itself first."""
    parts, suffix = [path], path.suffix.lower()
    for family in ((*kind.suffixes, *kind.sides) for kind in FORMATS if kind.sides):
        if suffix in family:
            parts += [path.with_suffix(spelt) for one in family for spelt in (one, one.upper())]
    if is_folder_recording(path):
        parts += sorted(path.glob("*"))
    if suffix in (".vhdr", ".ahdr"):
        names = re.findall(rb"(?m)^(?:Data|Marker)File=([^\r\n\0]+)", _head(path))
        parts += [path.parent / os.fsdecode(name) for name in names]
    if suffix == ".fif":
        parts += sorted(other for other in path.parent.glob("*.fif") if _first_split(other) == path)
    return parts


def identified(path: Path) -> dict[str, Any]:
    """A recording's files, and what tells whether they have changed."""
    parts = {
        (part.stat().st_dev, part.stat().st_ino): part for part in parts_of(path)[::-1] if part.is_file()
    }
    return identify([path, *sorted(part for part in parts.values() if part != path)])


def members_of(path: Path) -> list[Path]:
    """The recordings in a zip, as if it were a folder. Any other file is itself, and so is a zip of one table."""
    if path.suffix.lower() != ".zip" or not _head(path).startswith(ZIP_MAGIC):
        return [path]
    with (
        contextlib.suppress(NeuroError, OSError),
        open_zip(path) as (archive, entries),
    ):  # its reader says why
        inside = {path / name: entries[name] for name in sorted(entries)}
        trees = [member.parent for member in inside if member.name == "dataset_description.json"]
        skipped = {tree / name for tree in trees for name in _NOT_RAW_IN_BIDS}

        def head_of(member: Path) -> bytes:
            with archive.open(inside[member]) as file:
                return file.read(8192)

        found = [one for one in inside if skipped.isdisjoint(one.parents) and _is_recording(one, head_of)]
        every = set(found)
        found = [one for one in found if not _belongs_to_another(one, every)]
        if found and (len(inside) > 1 or found[0].suffix.lower() not in (".csv", ".tsv", ".txt", ".jsonl")):
            return found
    return [path]


def archive_of(path: Path) -> Path | None:
    """The zip that a path of `members_of` lies in."""
    return next((one for one in path.parents if one.suffix.lower() == ".zip" and one.is_file()), None)


@contextlib.contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """A file on disk. A zip's member lies in a private folder meanwhile, with the files that are read with it."""
    if not (source := archive_of(path)):
        yield path
        return
    with TemporaryDirectory(prefix="neuro-zip-") as folder:
        own, stem = Path(folder, path.relative_to(source)), path.name.partition(".")[0].removesuffix("_eeg")
        with open_zip(source) as (archive, entries):
            for is_first in (True, False):  # a header, once it is there, may name files of any name
                parts = parts_of(own)
                for name, entry in entries.items():
                    to = Path(folder, name)
                    is_side = to.parent == own.parent and to.name.startswith(stem)
                    is_side = is_side and _belongs_to_another(to, {own})
                    if (to in parts or (is_first and is_side)) and not to.exists():
                        check_size(entry.file_size, entry.compress_size, source / name)
                        archive.extract(entry, folder)
        yield own


def _search(root: Path) -> Iterator[Path]:
    seen = set()
    walk = os.walk(root, onerror=lambda error: warn(f"cannot search {error.filename}"), followlinks=True)
    for folder, folders, names in walk:
        if (real := os.path.realpath(folder)) in seen:  # a link that leads back
            folders.clear()
            continue
        seen.add(real)
        skipped = _NOT_RAW_IN_BIDS if "dataset_description.json" in names else ()
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in (*skipped, "__MACOSX"))
        whole = [name for name in folders if is_folder_recording(Path(folder, name))]
        folders[:] = [name for name in folders if name not in whole]
        yield from (
            path for name in sorted(names + whole) if _is_recording(path := Path(folder, name), _head)
        )


def _is_recording(path: Path, head_of: Callable[[Path], bytes]) -> bool:
    if path.name[0] != "." and path.suffix.lower() in (".dat", ".data", ".eeg"):  # many programs use these
        return any(kind.begins(head_of(path)) for kind in FORMATS) or bool(_head(path.with_suffix(".head")))
    if path.name[0] == "." or not _RECORDING.fullmatch(path.name):
        return False
    if path.suffix.lower() == ".txt":  # notes, unless it is largely numbers
        head = head_of(path)
        return len(re.findall(rb"\d", head)) > len(head) / 5
    return path.suffix.lower() not in (".csv", ".tsv") or not _OUR_TABLE.match(head_of(path))


def _belongs_to_another(path: Path, paths: set[Path]) -> bool:
    mains = [main for kind in FORMATS if path.suffix.lower() in kind.sides for main in kind.suffixes]
    if any({path.with_suffix(main), path.with_suffix(main.upper())} & paths for main in mains):
        return True
    return bool(_SIDE_FILE.fullmatch(path.name)) or _first_split(path) in paths


def _first_split(path: Path) -> Path | None:
    """The file that a later part of a split FIF follows on from."""
    name = re.sub(r"_split-\d+(?=_.*\.fif$)", "_split-01", path.name)
    name = re.sub(r"(raw|eeg|meg)-\d+\.fif$", r"\1.fif", name)
    return path.with_name(name) if name != path.name else None


def _head(path: Path) -> bytes:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(8192)
    return b""

"""Which files of a study are recordings, and which only belong to one."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from neurocli.errors import NeuroError
from neurocli.records.notices import warn

_RECORDING = re.compile(r".*\.(edf|bdf|gdf|xdfz?|fif|set|vhdr|cnt|jsonl|csv|tsv|txt|zip)(\.gz)?", re.I | re.S)
_SIDE_FILE = re.compile(
    r"(.*[_.-])?(events|channels|electrodes|scans|sessions|participants|physio|stim|beh)\.(tsv|csv)(\.gz)?"
    r"|(.*_(eeg|events|channels|coordsystem|scans)|dataset_description|participants)\.json"
    r"|(readme|changes|license)(\.md|\.txt)?",
    re.I | re.S,
)
_MAIN_SUFFIXES = {".vmrk": ".vhdr", ".eeg": ".vhdr", ".dat": ".vhdr", ".fdt": ".set"}
_NOT_RAW_IN_BIDS = ("code", "derivatives", "phenotype", "sourcedata", "stimuli")
_OUR_TABLE = re.compile(rb"file[,\t]subject[,\t]task[,\t]run[,\t]")


def find_recordings(given: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """In the order given, each folder's by name, and none twice."""
    found: dict[str, Path] = {}
    for path in map(Path, given):
        inside = list(_search(path)) if os.path.isdir(path) else [path]  # noqa: PTH112 - never raises
        if not inside:
            warn(f"{path} holds no recordings")
        for file in inside:
            found.setdefault(os.path.realpath(file), file)
    paths = set(found.values())
    recordings = [path for path in found.values() if not _belongs_to_another(path, paths)]
    if not recordings:
        raise NeuroError(
            "no-recordings", "there are no recordings among those files", "Name recordings, or their folder."
        )
    return recordings


def parts_of(path: Path) -> list[Path]:
    """Every file that is read along with `path`, itself first."""
    parts, suffix = [path], path.suffix.lower()
    family = _MAIN_SUFFIXES.get(suffix, suffix)
    if family in (".vhdr", ".set"):
        suffixes = [family, *(side for side, main in _MAIN_SUFFIXES.items() if main == family)]
        parts += [path.with_suffix(spelt) for one in suffixes for spelt in (one, one.upper())]
    if suffix == ".vhdr":
        names = re.findall(rb"(?m)^(?:Data|Marker)File=([^\r\n\0]+)", _head(path))
        parts += [path.parent / os.fsdecode(name) for name in names]
    if suffix == ".fif":
        parts += sorted(other for other in path.parent.glob("*.fif") if _first_split(other) == path)
    return parts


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
        yield from filter(_is_recording, (Path(folder, name) for name in sorted(names)))


def _is_recording(path: Path) -> bool:
    if path.name[0] == "." or not _RECORDING.fullmatch(path.name):
        return False
    if path.suffix.lower() == ".txt":  # notes, unless it is largely numbers
        head = _head(path)
        return len(re.findall(rb"\d", head)) > len(head) / 5
    return path.suffix.lower() not in (".csv", ".tsv") or not _OUR_TABLE.match(_head(path))


def _belongs_to_another(path: Path, paths: set[Path]) -> bool:
    main = _MAIN_SUFFIXES.get(path.suffix.lower())
    if main and {path.with_suffix(main), path.with_suffix(main.upper())} & paths:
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

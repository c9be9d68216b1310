"""Formats that are not text, recognised by content. A reader is imported only when its file turns up."""

import re
import zlib
from pathlib import Path

from neurocli.formats.binary.files import Workspace, companion, damaged
from neurocli.formats.compression import GZIP_MAGIC, ZIP_MAGIC
from neurocli.formats.options import ReadOptions
from neurocli.formats.recording import Recording

_SIGNATURES = {
    "edf": rb"0[ \0]{7}(?:.{160}(?:[ \d]\d\D[ \d]\d\D..){2}|[^\r\n]{244}[ \d\0]{4})",
    "bdf": rb"\xffBIOSEMI",
    "xdf": rb"XDF:",
    "gdf": rb"GDF \d\.\d",
    "fif": rb"\0\0\0\x64\0\0\0\x1f",
    "eeglab": rb"MATLAB \d\.\d MAT-file",
    "brainvision": rb"(\xef\xbb\xbf)?Brain ?Vision[ \w-]* Header File",
}
_MARKER_FILE = rb"(\xef\xbb\xbf)?Brain ?Vision[ \w-]* Marker File"
_HEADER_SUFFIX = {".eeg": ".vhdr", ".dat": ".vhdr", ".seg": ".vhdr", ".fdt": ".set"}
_OWN_SUFFIXES = {".edf", ".bdf", ".xdf", ".gdf", ".fif", ".set", ".vhdr"}
_OTHER_BINARY = {".bin", ".cdt", ".cnt", ".con", ".dat", ".data", ".eeg", ".nedf", ".ns3", ".nxe", ".sqd"}
_OTHER_HEADERS = {".ahdr", ".cef", ".dap", ".dpa", ".lay", ".rs3"}


def open_binary(path: Path, head: bytes, options: ReadOptions) -> Recording | None:
    """None if the file, which begins with `head`, is in none of these formats."""
    packed = head.startswith(GZIP_MAGIC)
    content = _unpacked_head(head) if packed else head
    kind = next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, content, re.DOTALL)), None)
    if kind:
        return _open(kind, Workspace(path, packed), options)
    if header := _header_beside(path, head):
        return _open(
            "eeglab" if header.suffix.lower() == ".set" else "brainvision", Workspace(header), options
        )
    suffix = path.suffix.lower()
    if suffix in _OTHER_HEADERS or (suffix in _OTHER_BINARY and _is_binary(head)):
        return _open(suffix[1:], Workspace(path), options)
    if suffix in _OWN_SUFFIXES and (_is_binary(head) or re.fullmatch(rb"0 {7}[^\r\n]*", head)):
        raise damaged(path, f"it does not begin as a {suffix} file does")
    return None


def _open(kind: str, workspace: Workspace, options: ReadOptions) -> Recording:
    if kind in ("edf", "bdf"):
        from neurocli.formats.binary.edf import EdfRecording

        return EdfRecording(workspace)
    if kind == "xdf":
        from neurocli.formats.binary.xdf import XdfRecording

        return XdfRecording(workspace, options.member)
    from neurocli.formats.binary.mne_raw import MneRecording

    return MneRecording(workspace, kind)


def _unpacked_head(head: bytes) -> bytes:
    try:
        return zlib.decompressobj(wbits=31).decompress(head, 4096)
    except zlib.error:
        return b""


def _is_binary(head: bytes) -> bool:
    """Archives and UTF-16 hold zero bytes too, but belong to the text readers."""
    wide = head.startswith((b"\xff\xfe", b"\xfe\xff")) or bool(re.match(rb"(?:[\t-~]\0){16}", head))
    return bool(re.search(rb"[\0-\x08]", head.rstrip(b"\0") or head)) and not (
        wide or head.startswith((GZIP_MAGIC, ZIP_MAGIC))
    )


def _header_beside(path: Path, head: bytes) -> Path | None:
    """The header, if `path` is the samples or the markers of a format that spans several files."""
    suffix = path.suffix.lower()
    markers = bool(re.match(_MARKER_FILE, head))
    wanted = ".vhdr" if markers else _HEADER_SUFFIX.get(suffix)
    header = companion(path, wanted) if wanted else None
    stands_alone = suffix in (".dat", ".seg") or head.startswith((b"EEG-", b"QI-", b"DAE-"))  # Nihon Kohden
    if wanted and not header and not stands_alone and (markers or _is_binary(head)):
        raise damaged(
            path,
            f"it is one part of a recording, and {path.with_suffix(wanted).name} is not beside it",
            "Keep the files of a recording in one folder, under the names they were saved with.",
        )
    return header

"""Formats that are not text, recognised by content."""

from pathlib import Path

from neurocli.formats.options import ReadOptions
from neurocli.formats.recording import Recording


def open_binary(path: Path, head: bytes, options: ReadOptions) -> Recording | None:
    """None if the file, which begins with `head`, is in none of these formats."""
    if path.suffix.lower() not in (".edf", ".bdf", ".fif", ".vhdr", ".set", ".gdf"):
        return None
    from neurocli.formats.binary.mne_raw import MneRecording

    return MneRecording(path)

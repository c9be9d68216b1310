"""Opens a recording with the reader that its content calls for."""

from pathlib import Path

from neurocli.errors import NeuroError, file_error
from neurocli.formats.recording import Recording


def open_recording(path: Path) -> Recording:
    try:
        with path.open("rb") as file:
            head = file.read(4096)
    except OSError as error:
        raise file_error(path, error) from error
    if not head.strip():
        raise NeuroError("empty-file", f"{path} is empty", "Check that the recording was saved.")
    if head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{") or path.suffix == ".jsonl":
        from neurocli.formats.jsonl import JsonlRecording

        return JsonlRecording(path)
    from neurocli.formats.mne_raw import MneRecording

    return MneRecording(path)

"""Opens a source that can be played: a file or the simulator."""

from pathlib import Path

from neurocli.formats.opening import open_recording
from neurocli.formats.options import ReadOptions
from neurocli.formats.recording import Recording
from neurocli.sources.spec import SourceSpec


def open_playable(spec: SourceSpec) -> Recording:
    if spec.kind == "sim":
        from neurocli.sources.sim import SimRecording

        return SimRecording(spec.name, spec.options)
    return open_recording(Path(spec.name), ReadOptions.parse(spec.options))

"""The sources that can be started."""

from collections.abc import Iterator

from neurocli.errors import NeuroError
from neurocli.records.notices import warn
from neurocli.records.types import Record
from neurocli.sources import boards
from neurocli.sources.sim import SimRecording


def devices() -> Iterator[Record]:
    for name in ("sim", "sim:epoc", "sim:64x1000"):
        eeg = SimRecording(name, {}).header["streams"]["eeg"]
        yield _device(name, "sim", None, eeg["rate"], eeg["channels"], None)
    try:
        ids = boards.board_ids()
    except NeuroError as error:
        warn(f"{error.message}. {error.hint}")
        return
    for name, board_id in sorted(ids.items()):
        rows = boards.describe(board_id)
        option = None if name == "synthetic" else boards.main_option(name)
        yield _device(name, "brainflow", board_id, rows.get("sampling_rate"), boards.eeg_names(rows), option)


def _device(
    name: str, driver: str, board_id: int | None, rate: float | None, channels: list[str], option: str | None
) -> Record:
    described = {"name": name, "driver": driver, "id": board_id, "rate": rate, "channels": channels}
    return {"type": "device", **described, "option": option}

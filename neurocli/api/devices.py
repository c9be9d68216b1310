"""The sources that can be started."""

from collections.abc import Iterator

from neurocli.errors import NeuroError
from neurocli.records.notices import warn
from neurocli.records.sessions import Device
from neurocli.records.types import Record
from neurocli.sources import boards, muse
from neurocli.sources.ports import plugged_ports
from neurocli.sources.sim import SimRecording

_LSL_SECONDS = 1.5
_BLUETOOTH_SECONDS = 2.0


def devices(with_lsl: bool = False) -> Iterator[Record]:
    """Every kind of source; then what is here now, with `plugged` and a name to start it by."""
    yield from _kinds()
    yield from present(with_lsl)


def present(with_lsl: bool = False) -> Iterator[Record]:
    """The serial ports that are plugged in, the Muses in range, and if asked the LSL streams."""
    for port in plugged_ports():
        name = f"{port.likely_board or 'BOARD'}:{port.path}"
        yield {
            **_device(name, "serial", None, None, [], None),
            "plugged": True,
            "description": port.description,
        }
    for headset in muse.in_range(_BLUETOOTH_SECONDS):
        found = _device(f"muse:{headset.address}", "bluetooth", None, None, [], None)
        state = "connected" if headset.connected else f"{headset.rssi} dBm"
        yield {**found, "plugged": True, "description": f"{headset.name}, {state}"}
    if with_lsl:
        from neurocli.sources.lsl_streams import visible_streams

        for stream in visible_streams(_LSL_SECONDS):
            found = _device(f"lsl:{stream['name']}", "lsl", None, stream["rate"], [], None)
            yield {**found, "plugged": True, "description": f"{stream['type']} from {stream['host']}"}


def _kinds() -> Iterator[Record]:
    yield _device("emotiv", "cortex", None, None, [], None)
    yield _device("lsl", "lsl", None, None, [], "name")
    for name in ("sim", "sim:epoc", "sim:64x1000"):
        eeg = SimRecording(name, {}).header["streams"]["eeg"]
        yield _device(name, "sim", None, eeg["rate"], eeg["channels"], None)
    try:
        ids = boards.board_ids()
    except NeuroError as error:
        warn(f"{error.message}. {error.hint}")
        return
    rows = boards.describe(ids["muse-2"])
    yield _device("muse", "brainflow", None, rows["sampling_rate"], boards.eeg_names(rows), "serial_number")
    for name, board_id in sorted(ids.items()):
        rows = boards.describe(board_id)
        option = None if name == "synthetic" else boards.main_option(name)
        yield _device(name, "brainflow", board_id, rows.get("sampling_rate"), boards.eeg_names(rows), option)


def _device(
    name: str, driver: str, board_id: int | None, rate: float | None, channels: list[str], option: str | None
) -> Device:
    return {
        "type": "device",
        "name": name,
        "driver": driver,
        "id": board_id,
        "rate": rate,
        "channels": channels,
        "option": option,
    }

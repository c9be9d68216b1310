"""Serial ports that are plugged in, and what can be told of them without opening any."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# By USB vendor and product. These chips are in other things too, so each is only a guess.
_LIKELY_BOARDS = {(0x0403, 0x6015): "cyton", (0x2458, 0x0001): "ganglion"}
_USB_SERIAL = Path("/sys/bus/usb-serial/devices")


@dataclass(frozen=True)
class Port:
    path: str
    description: str
    likely_board: str | None


def plugged_ports() -> Iterator[Port]:
    from serial.tools.list_ports import comports

    for port in sorted(comports()):
        if port.vid is not None:  # the others are the machine's own, and have nothing on them
            yield Port(port.device, port.description, _LIKELY_BOARDS.get((port.vid, port.pid)))


def latency_timer(port: str) -> tuple[Path, int] | None:
    """The file that sets how long an FTDI dongle holds data back, and its milliseconds (Linux)."""
    path = _USB_SERIAL / Path(port).resolve().name / "latency_timer"
    with contextlib.suppress(OSError, ValueError):
        return path, int(path.read_text())
    return None

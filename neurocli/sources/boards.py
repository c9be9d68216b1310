"""BrainFlow's boards: their names, connection options and descriptions."""

import platform
import signal
import sys
from functools import cache
from importlib.metadata import version
from typing import Any

from neurocli.errors import NeuroError, NoSessionError, UsageError, nearest, suggest

BLUETOOTH_PERMISSION_HINT = (
    "Allow your terminal in System Settings > Privacy & Security > Bluetooth; "
    "then run neuro daemon stop, and start again from that terminal."
)
_OWN_OPTIONS = ("channels", "streams")
_NO_BLUETOOTH = ("synthetic", "-1", "crown", "notion", "ant-neuro", "pieeg", "unicorn")
_NUMBERS = ("ip_port", "ip_port_aux", "ip_port_anc", "ip_protocol", "timeout")
_SERIAL = ("cyton", "ganglion", "bled", "freeeeg", "knight", "ironbci", "shimmer", "galea")


@cache
def board_shim() -> Any:
    """BrainFlow's `board_shim` module, with its native library loaded."""
    from neurocli.formats.text.brainflow_csv import import_board_shim

    try:
        shim = import_board_shim()
        shim.BoardShim.disable_board_logger()
    except (OSError, ImportError) as error:
        raise NoSessionError(
            "no-brainflow",
            f"BrainFlow's library does not load on this {platform.machine()} machine "
            f"(its Linux wheel is for x86-64 only): {error}",
            "Build BrainFlow from source (neuro help platforms); or, for a Muse, "
            "run muselsl stream and then: neuro start lsl:Muse",
        ) from error
    return shim


def library_problem() -> NeuroError | None:
    """Why no board can be used on this machine, if none can."""
    try:
        board_shim()
    except NeuroError as error:
        return error
    return None


def uses_bluetooth(name: str) -> bool:
    """Whether the board goes through the machine's own Bluetooth, and no dongle."""
    return main_option(name) == "serial_number" and not name.startswith(_NO_BLUETOOTH)


def permission_problem(source: str, exit_status: int) -> NeuroError | None:
    """macOS aborts a program that touches Bluetooth without leave, and tells it nothing."""
    name = source.partition(":")[0].lower().replace("_", "-")
    if sys.platform == "darwin" and exit_status == -signal.SIGABRT and uses_bluetooth(name):
        return NoSessionError(
            "bluetooth-denied",
            f"macOS ended the driver of {name}, most likely for want of Bluetooth permission",
            BLUETOOTH_PERMISSION_HINT,
        )
    return None


def driver_name() -> str:
    return f"brainflow {version('brainflow')}"


@cache
def board_ids() -> dict[str, int]:
    """`MUSE_S_BOARD` is `muse-s`."""
    members = (member for member in board_shim().BoardIds if member.name != "NO_BOARD")
    return {m.name.replace("_BOARD", "").lower().replace("_", "-"): int(m) for m in members}


def find_board(text: str) -> tuple[str, int]:
    """The name and id of a board given by either."""
    wanted = _squeezed(text).removesuffix("board")
    for name, board_id in board_ids().items():
        if text == str(board_id) or wanted == _squeezed(name):
            return name, board_id
    guess = nearest(text, [*board_ids(), "muse", "sim"])
    raise NeuroError(
        "unknown-source",
        f"{text!r} is not a file, a board or the simulator",
        (f"Did you mean {guess!r}? " if guess else "") + "List the boards with: neuro devices",
    )


def _squeezed(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")


def main_option(name: str) -> str:
    """The option that `BOARD:VALUE` sets."""
    if name == "playback-file":
        return "file"
    if "wifi" in name or name in ("streaming", "emotibit", "biolistener"):
        return "ip_address"
    if "native" not in name and any(part in name for part in _SERIAL):
        return "serial_port"
    return "serial_number"


def input_params(name: str, after_colon: str, options: dict[str, str]) -> Any:
    params = board_shim().BrainFlowInputParams()
    if name in ("ganglion", "ganglion-native"):
        params.other_info = "fw:auto"  # else BrainFlow decodes firmware 2 as firmware 3
    if after_colon:
        key = main_option(name)
        is_mac = key == "serial_number" and after_colon.count(":") == 5
        options = {"mac_address" if is_mac else key: after_colon, **options}
    for key, value in options.items():
        if key in _OWN_OPTIONS:
            continue
        if key not in vars(params):
            raise UsageError(
                "bad-option",
                f"a board has no option {key!r}",
                suggest(key, [*vars(params), *_OWN_OPTIONS], "Options"),
            )
        if key in _NUMBERS and not (value.isascii() and value.isdigit() and len(value) < 10):
            raise UsageError("bad-option", f"{key} cannot be {value!r}", "Give a whole number.")
        parsed = find_board(value)[1] if key == "master_board" else int(value) if key in _NUMBERS else value
        setattr(params, key, parsed)
    if sys.platform == "linux" and uses_bluetooth(
        name
    ):  # BrainFlow compares it with BlueZ's, letter for letter
        params.mac_address = params.mac_address.upper()
    if main_option(name) == "serial_port" and name != "galea" and not params.serial_port:
        raise UsageError(
            "no-port", f"{name} needs its serial port", f"For example: neuro start {name}:/dev/ttyUSB0"
        )
    return params


def describe(board_id: int, preset: int = 0) -> dict[str, Any]:
    """BrainFlow's map of a board's rows; empty for a board that takes another's."""
    shim = board_shim()
    try:
        return dict(shim.BoardShim.get_board_descr(board_id, preset))
    except shim.BrainFlowError:
        return {}


def eeg_names(description: dict[str, Any]) -> list[str]:
    count = len(description.get("eeg_channels", []))
    names = description.get("eeg_names", "").split(",")
    return names if len(names) == count and all(names) else [f"ch{i + 1}" for i in range(count)]

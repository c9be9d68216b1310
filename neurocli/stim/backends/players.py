"""Finds one of the system's players that takes raw 16-bit mono PCM on stdin."""

import contextlib
import shutil
import subprocess
from functools import cache

from neurocli.stim.backends.waveforms import RATE

_PLAYERS = {
    "pw-play": f"--format s16 --rate {RATE} --channels 1 --latency 10ms -",
    "paplay": f"--raw --format=s16le --rate={RATE} --channels=1 --latency-msec=20",
    "aplay": f"-q -t raw -f S16_LE -r {RATE} -c 1 --buffer-time=20000 -",
    "play": f"-q --buffer 512 -t raw -e signed -b 16 -r {RATE} -c 1 -",
}


def find_player() -> list[str] | None:
    name = next(filter(shutil.which, _PLAYERS), None)
    if name is None:
        return None
    return [name, *(_pipewire_raw_flag() if name == "pw-play" else ()), *_PLAYERS[name].split()]


@cache
def _pipewire_raw_flag() -> tuple[str, ...]:
    """Newer versions need it for raw input, and older ones refuse it."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        if b"--raw" in subprocess.run(["pw-play", "--help"], capture_output=True, timeout=5).stdout:
            return ("--raw",)
    return ()


def see_out(player: "subprocess.Popen[bytes]", seconds: float) -> None:
    """Gives it that long to finish."""
    try:
        player.wait(seconds)
    except subprocess.TimeoutExpired:
        player.kill()
        player.wait()

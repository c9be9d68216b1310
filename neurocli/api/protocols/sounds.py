"""The two tones of an auditory oddball."""

import contextlib
import math
import os
import subprocess
from array import array

from neurocli.errors import NoSessionError
from neurocli.stim.backends.players import find_player, see_out
from neurocli.stim.backends.waveforms import RATE, SAMPLE_BYTES

PITCHES = {"standard": 1000, "oddball": 1500}
_SECONDS, _EDGE_SECONDS, _PADDING_SECONDS = 0.07, 0.01, 0.1
_PEAK = 0.25 * 32_767


def beep(hertz: float) -> bytes:
    """The silence after it pushes it through the player's buffer."""
    count, edge = round(_SECONDS * RATE), _EDGE_SECONDS * RATE
    wave = (
        min(1, i / edge, (count - i) / edge) * math.sin(math.tau * hertz * i / RATE) for i in range(count)
    )
    samples = array("h", (int(_PEAK * value) for value in wave))
    return samples.tobytes() + bytes(round(_PADDING_SECONDS * RATE) * SAMPLE_BYTES)


class Beeper:
    def __init__(self) -> None:
        hint = "Install pw-play, paplay, aplay or SoX."
        if (command := find_player()) is None:
            raise NoSessionError("no-player", "there is no program to play sound with", hint)
        self._sounds = {name: beep(hertz) for name, hertz in PITCHES.items()}
        try:
            self._player = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        except OSError as error:
            raise NoSessionError("no-player", f"the player cannot be started: {error}", hint) from error
        assert self._player.stdin is not None
        self._pipe = self._player.stdin
        os.set_blocking(self._pipe.fileno(), False)

    def play(self, tone: str) -> bool:
        """Whether the player took it. This never waits."""
        with contextlib.suppress(OSError):
            return os.write(self._pipe.fileno(), self._sounds[tone]) == len(self._sounds[tone])
        return False

    def close(self) -> None:
        self._pipe.close()
        see_out(self._player, 1.0)

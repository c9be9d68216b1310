"""An OpenBCI Cyton on a pseudo-terminal, for BrainFlow's real driver to talk to."""

import contextlib
import os
import pty
import select
import struct
import threading
import time
import tty

import numpy as np

MICROVOLTS_PER_COUNT = 4.5 / (2**23 - 1) / 24 * 1e6
ACCELERATION = (80, -160, 8000)  # in counts of 0.000125 g


def counts(index, channels=8):
    """Channel 1 is the sample's own index. The others go all over the 24 bits, both ends included."""
    spread = [(index * 2654435761 * channel >> 7) % 2**24 - 2**23 for channel in range(2, channels)]
    return [index, 2**23 - 1 if index % 2 else -(2**23), *spread]


def indices(eeg):
    """Which of the emulator's samples these are, from an array of channels × samples."""
    return np.rint(eeg[0] / MICROVOLTS_PER_COUNT).astype(int)


class Cyton:
    """It samples by the clock from its creation. Set `lose`, `burst`, `holding` or `on` at any time."""

    def __init__(self, daisy=False, speed=1.0):
        self.lose = lambda index: False
        self.burst = 0.05
        self.holding = False
        self.on = True
        self.index = 0
        self._daisy, self._rate = daisy, (125 if daisy else 250) * speed
        self._ours, self._theirs = pty.openpty()
        tty.setraw(self._theirs)
        os.set_blocking(self._ours, False)
        self.port = os.ttyname(self._theirs)
        self.source = f"{'cyton-daisy' if daisy else 'cyton'}:{self.port}"
        self._streaming = self._closed = False
        self._unsent = b""
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closed = True
        self._thread.join()
        os.close(self._ours)
        os.close(self._theirs)

    def _run(self):
        began = time.monotonic()
        while not self._closed:
            if select.select([self._ours], [], [], self.burst)[0]:
                self._obey(os.read(self._ours, 64))
            self._streaming &= self.on
            due = int((time.monotonic() - began) * self._rate)
            if self._streaming:
                self._unsent += b"".join(self._sample(i) for i in range(self.index, due) if not self.lose(i))
            self.index = due
            if self._unsent and not self.holding:
                with contextlib.suppress(BlockingIOError):
                    self._unsent = self._unsent[os.write(self._ours, self._unsent) :]

    def _obey(self, commands):
        for command in commands.decode() if self.on else "":
            self._streaming = command == "b"
            self._unsent = {"v": b"OpenBCI V3 8-16 channel\n$$$", "d": b"defaults set$$$"}.get(command, b"")

    def _sample(self, index):
        if not self._daisy:
            return _packet(index, counts(index))
        values = counts(index, 16)
        return _packet(2 * index, values[8:]) + _packet(2 * index + 1, values[:8])


def _packet(counter, values):
    eeg = b"".join(value.to_bytes(3, "big", signed=True) for value in values)
    return bytes([0xA0, counter % 256]) + eeg + struct.pack(">3h", *ACCELERATION) + b"\xc0"

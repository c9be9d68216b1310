"""The `sound` back end: one of the system's players, kept running and fed raw PCM."""

import asyncio
import contextlib
import fcntl
import os
import shlex
import shutil
import struct
import subprocess
import tempfile
import termios
import threading
import wave
from collections.abc import Callable

from neurocli.errors import NeuroError, NoSessionError
from neurocli.stim.backends import Backend
from neurocli.stim.backends.pcm import RATE, SAMPLE_BYTES, find_player, pcm, pink_noise, see_out
from neurocli.stim.pulses import Pulse
from neurocli.stim.targets import Target

_HINT = "Install pw-play, paplay, aplay or SoX, or set the target's player. See: neuro help keys-of-a-target"
_LONGEST_PADDING_SECONDS = 0.1
_GRACE_SECONDS = 1.0


def get_ready(target: Target) -> None:
    """The slow part of opening."""
    pink_noise()
    _command(target)


def open_sound(target: Target, on_lost: Callable[[str], object]) -> Backend:
    if command := _command(target):
        return StreamedSound(command, on_lost)
    if shutil.which("afplay"):
        return FileSound()
    raise NoSessionError("no-player", "there is no program to play sound with", _HINT)


def _command(target: Target) -> list[str] | None:
    if "player" in target.options:
        with contextlib.suppress(ValueError):
            if command := shlex.split(target.options["player"]):
                return command
        raise NeuroError("bad-config", f"the player of {target.name} is not a command line", _HINT)
    return find_player()


def _sound_of(pulse: Pulse) -> bytes:
    return pcm(pulse.params["sound"], pulse.params["volume"], pulse.seconds)


class StreamedSound(Backend):
    def __init__(self, command: list[str], on_lost: Callable[[str], object]) -> None:
        self._name, self._on_lost = command[0], on_lost
        self._loop = asyncio.get_running_loop()
        self._ready = self._unwritten = b""
        self._given = 0
        try:
            self._player = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        except (OSError, ValueError) as error:
            raise NoSessionError("no-player", f"the player cannot be started: {error}", _HINT) from error
        assert self._player.stdin is not None
        self._pipe = self._player.stdin
        os.set_blocking(self._pipe.fileno(), False)

    def prepare(self, pulse: Pulse) -> None:
        status = self._player.poll()
        if status is not None or self._unwritten:
            what = "is not keeping up" if status is None else f"ended with status {status}"
            self._on_lost(why := f"the player {self._name} {what}")
            raise NoSessionError("no-player", why, "Check that it can play on this machine.")
        # Silence pushes a short sound through the player's buffer, and keeps queued sounds apart.
        padding = min(max(0.0, pulse.rest - pulse.seconds), _LONGEST_PADDING_SECONDS)
        self._ready = _sound_of(pulse) + bytes(int(padding * RATE) * SAMPLE_BYTES)

    def fire(self, pulse: Pulse) -> None:
        try:
            self._unwritten = self._ready[os.write(self._pipe.fileno(), self._ready) :]
        except OSError as error:
            self._on_lost(why := f"the player {self._name} takes no more sound")
            raise OSError(why) from error
        if self._unwritten:
            self._loop.add_writer(self._pipe, self._write_on)
        self._given += len(self._ready)
        seconds = len(self._ready) / SAMPLE_BYTES / RATE
        self._loop.call_later(seconds + _GRACE_SECONDS, self._check_taken, self._given)

    def _check_taken(self, due_bytes: int) -> None:
        """A player that hangs would play all that has piled up when it comes back, even after a disarm."""
        if self._pipe.closed:
            return
        (queued,) = struct.unpack("i", fcntl.ioctl(self._pipe, termios.FIONREAD, bytes(4)))
        if self._given - len(self._unwritten) - queued < due_bytes:
            self._player.kill()  # the next pulse is refused, and the one after it gets a new player

    def _write_on(self) -> None:
        try:
            self._unwritten = self._unwritten[os.write(self._pipe.fileno(), self._unwritten) :]
        except BlockingIOError:
            return
        except OSError:  # the next pulse finds that the player has ended
            self._unwritten = b""
        if not self._unwritten:
            self._loop.remove_writer(self._pipe)

    def close(self) -> bool:
        if not self._pipe.closed:
            self._loop.remove_writer(self._pipe)
            self._pipe.close()
            threading.Thread(target=see_out, args=(self._player, _GRACE_SECONDS)).start()
        return True


class FileSound(Backend):
    """For macOS's afplay, which reads only files: it starts afresh for each sound, and so is slower."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="neuro-sound-", ignore_cleanup_errors=True)
        self._path = ""

    def prepare(self, pulse: Pulse) -> None:
        sound = _sound_of(pulse)
        self._path = f"{self._folder.name}/{hash(sound):x}.wav"
        try:
            if not os.access(self._path, os.R_OK):
                with wave.open(self._path, "wb") as file:
                    file.setparams((1, SAMPLE_BYTES, RATE, 0, "NONE", ""))
                    file.writeframes(sound)
        except OSError as error:
            raise NoSessionError("no-player", f"the sound cannot be saved: {error}", _HINT) from error

    def fire(self, pulse: Pulse) -> None:
        player = subprocess.Popen(["afplay", self._path], stdin=subprocess.DEVNULL)
        threading.Thread(target=see_out, args=(player, pulse.seconds + 5 * _GRACE_SECONDS)).start()

    def close(self) -> bool:
        self._folder.cleanup()
        return True

"""A disk that can be filled and a wall clock that can be set, neither of them the machine's own."""

import contextlib
import os
import resource
import shutil
import subprocess
import time
from pathlib import Path

import psutil

UNSHARE = ["unshare", "--map-root-user", "--mount"]
_DISK_SIZE = "3g"
_DAY = 86_400


def can_mount():
    trial = [*UNSHARE, "mount", "-t", "tmpfs", "soak", "/dev/shm"]
    return bool(shutil.which("unshare")) and not subprocess.run(trial, capture_output=True).returncode


class Disk:
    """With `is_private`, this process is in a mount namespace of its own, and `folder` becomes a tmpfs."""

    def __init__(self, folder, is_private):
        self._folder, self.is_private = folder, is_private
        if is_private:
            for place in (folder, "/dev/shm"):  # libfaketime leaves files in the second at each kill -9
                subprocess.run(
                    ["mount", "-t", "tmpfs", "-o", f"size={_DISK_SIZE}", "soak", place], check=True
                )

    @contextlib.contextmanager
    def full(self, daemon):
        """With no tmpfs, only the daemon is denied space."""
        self._limit(daemon, is_full=True)
        try:
            yield
        finally:
            self._limit(daemon, is_full=False)

    def _limit(self, daemon, is_full):
        if not self.is_private:
            size = 0 if is_full else resource.RLIM_INFINITY
            psutil.Process(daemon).rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
            return
        filler = self._folder / "filler"
        self._resize(shutil.disk_usage(self._folder).used + 2**25 if is_full else _DISK_SIZE)
        if not is_full:
            filler.unlink()
            return
        with contextlib.suppress(OSError), filler.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(2**16))

    def _resize(self, size):
        options = ["--options-mode", "ignore", "-o", f"remount,size={size}"]
        subprocess.run(["mount", *options, self._folder], check=True)


class WallClock:
    """For processes given `env`. It begins at noon, so that no jump takes the stimulation log back a day."""

    def __init__(self, file):
        self._file = file
        self._noon = round(_DAY / 2 - time.time() % _DAY)
        self.shift = 0
        self.jump(0)
        library = find_libfaketime()
        paths = [str(Path(__file__).with_name("site")), os.environ.get("PYTHONPATH")]
        self.env = library and {
            "LD_PRELOAD": str(library),
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "FAKETIME_TIMESTAMP_FILE": str(file),
            "FAKETIME_NO_CACHE": "1",  # so that all processes jump at the same instant
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            "NO_FAKE_STAT": "1",
        }

    def jump(self, seconds):
        self.shift += seconds
        fresh = self._file.with_suffix(".new")
        fresh.write_text(f"{self._noon + self.shift:+d}\n")
        fresh.replace(self._file)


def find_libfaketime():
    patterns = ("lib*/faketime", "lib/*/faketime", "local/lib/faketime")
    found = (path for folder in patterns for path in Path("/usr").glob(f"{folder}/libfaketimeMT.so.1"))
    return next(found, None)

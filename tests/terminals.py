"""Runs a command line with a terminal for stdin, stdout and stderr."""

import contextlib
import os
import pty


def on_terminal(neuro, line, typed=""):
    """Its exit status, and all that it drew."""
    ours, theirs = pty.openpty()
    running = neuro.spawn_sh(line, env={"TERM": "xterm"}, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    os.write(ours, typed.encode())
    drawn = b""
    with contextlib.suppress(OSError):  # how Linux says that the other end has closed
        while block := os.read(ours, 65536):
            drawn += block
    os.close(ours)
    return running.finish().status, drawn.decode()

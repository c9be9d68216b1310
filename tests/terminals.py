"""Runs a command line with a terminal for stdin, stdout and stderr."""

import contextlib
import fcntl
import os
import pty
import termios


def take_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def on_terminal(neuro, line, typed="", after=""):
    """Its exit status, and all that it drew. The keys are typed once it has drawn `after`."""
    ours, theirs = pty.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    running = neuro.spawn_sh(line, env={"TERM": "xterm"}, preexec_fn=take_terminal, **streams)
    os.close(theirs)
    drawn = b""
    with contextlib.suppress(OSError):  # how Linux says that the other end has closed
        while True:
            if typed and after.encode() in drawn:
                os.write(ours, typed.encode())
                typed = ""
            if not (block := os.read(ours, 65536)):
                break
            drawn += block
    os.close(ours)
    return running.finish().status, drawn.decode()

"""The typed confirmation that arms hardware."""

import math
import os

from neurocli.errors import printable
from neurocli.records.durations import format_duration
from neurocli.records.types import Record
from neurocli.stim.refusal import Refusal
from neurocli.stim.targets import Target

NO_SIGNAL_CHECK = "this target waives the signal check, so the clench stop is lost too: only disarm stops it"


def ask_to_arm(target: Target, terms: Record) -> bool:
    """On the terminal itself, so that no pipe can answer."""
    try:
        terminal = os.open("/dev/tty", os.O_RDWR)
    except OSError:
        raise Refusal(
            "no-terminal", f"arming {target.name} needs a typed confirmation, and there is no terminal"
        ) from None
    ceilings = ", ".join(f"{name} {value:g}" for name, value in target.ceilings.items() if name not in terms)
    charge = f" and {terms['charge']:g} mC" if math.isfinite(terms["charge"]) else ""
    lines = [
        f"Arm {target.name} ({target.backend} on {target.options['port']}), driven by {terms['source']}?",
        f"  for {format_duration(terms['seconds'])}, and at most {terms['pulses']:g} pulses{charge}",
        f"  ceilings: {ceilings}",
        *([] if target.check_signal else [f"  {NO_SIGNAL_CHECK}"]),
        f"Type its name, {target.name}, to arm it: ",
    ]
    try:
        os.write(terminal, "\n".join(map(printable, lines)).encode())
        return os.read(terminal, 1000).decode(errors="replace").strip() == target.name
    finally:
        os.close(terminal)

"""Varies the companion's style a little, and keeps what suits the person."""

from neurocli.agent.style.manner import Manner, choose
from neurocli.agent.style.markers import stamp_reply, stamp_tool

__all__ = ["Manner", "choose", "stamp_reply", "stamp_tool"]

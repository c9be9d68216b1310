"""The server behind `neuro monitor`. Its page is in `views/monitor`."""

from neurocli.bridges.monitor.launch import start
from neurocli.bridges.monitor.registry import list_monitors, stop

__all__ = ["list_monitors", "start", "stop"]

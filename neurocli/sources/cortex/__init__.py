"""Emotiv headsets, through the Cortex service of EMOTIV Launcher."""

from neurocli.sources.cortex.source import CortexSource

__all__ = ["CortexSource"]

"""The reflex layer: blinks, winks, clenches and moves of the head, as they happen."""

from neurocli.stages.gestures.stage import Gestures
from neurocli.stages.gestures.vocabulary import ACTIONS

__all__ = ["ACTIONS", "Gestures"]

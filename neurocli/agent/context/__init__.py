"""What a model is told in one turn."""

from neurocli.agent.context.gathering import Context, gather
from neurocli.agent.context.summary import state_summary

__all__ = ["Context", "gather", "state_summary"]

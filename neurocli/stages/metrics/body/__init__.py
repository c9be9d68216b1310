"""Metrics of the heart and the head."""

from neurocli.stages.metrics.body.catalogue import METRICS
from neurocli.stages.metrics.body.follower import Body

__all__ = ["METRICS", "Body"]

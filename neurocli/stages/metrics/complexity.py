"""Metrics of a channel's waveform."""

from neurocli.stages.metrics.metric import Metric

METRICS: list[Metric] = []

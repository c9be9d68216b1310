"""The `metrics` stage. Each metric is one entry of the registry, which also writes the reference."""

from neurocli.stages.metrics.stage import Metrics

__all__ = ["Metrics"]

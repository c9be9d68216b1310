"""Student's t, for comparisons and for the evidence on protocols."""

import math
from collections.abc import Sequence


def joint_freedom(parts: Sequence[tuple[float, float]]) -> float:
    """Satterthwaite's degrees of freedom for a sum of variances, each given with its own."""
    doubt = sum(variance**2 / freedom for variance, freedom in parts)
    return sum(variance for variance, _ in parts) ** 2 / doubt if doubt else min(own for _, own in parts)


def half_width(variance: float, freedom: float, risk: float) -> float:
    """Of the two-sided interval round an estimate that has this variance."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - risk / 2)) * math.sqrt(variance)

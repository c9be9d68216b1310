"""Reads the head's tilt and stillness from a motion stream."""

import math

import numpy as np

from neurocli.dsp import pose
from neurocli.records.samples import Array
from neurocli.stages.metrics.body.track import Track
from neurocli.stages.metrics.metric import MissingError

SPAN = 2.0
_TILT_SECONDS = 0.2


class Head:
    def __init__(self, track: Track) -> None:
        self._track = track
        names = [name.lower() for name in track.channels]
        units = dict(enumerate(track.info.get("units") or [track.info.get("unit")] * len(names)))
        self._acc, self._gyro = (
            [names.index(name) for axis in "xyz" if (name := f"{sensor}_{axis}") in names]
            for sensor in ("acc", "gyro")
        )
        self._gyro = [row for row in self._gyro if units.get(row) != "counts"]
        self._to_degrees = np.array(
            [math.degrees(1) if "rad" in str(units.get(row)) else 1 for row in self._gyro]
        )
        self._kept: tuple[float, Array | None, Array] | None = None

    def gravity(self, t: float) -> Array:
        acceleration, _ = self._read(t)
        if acceleration is None:
            raise MissingError("it needs acc_x, acc_y and acc_z that show gravity, in g, mg or m/s²")
        gravity: Array = acceleration[:, -max(1, round(_TILT_SECONDS * self._track.rate)) :].mean(1)
        if abs(np.linalg.norm(gravity) - 1) > 0.3:
            raise MissingError("the head is accelerating too hard to find gravity")
        return gravity

    def stillness(self, t: float) -> float:
        acceleration, rotation = self._read(t)
        if acceleration is None and not rotation.any():
            raise MissingError("it needs an accelerometer that shows gravity, or a gyroscope")
        if rotation.shape[1] < max(2, self._track.rate * SPAN / 4):
            raise MissingError(f"it needs {SPAN / 4:g} s of motion")
        return pose.stillness(rotation[:0] if acceleration is None else acceleration, rotation)

    def _read(self, t: float) -> tuple[Array | None, Array]:
        """Acceleration in g, and rotation in °/s."""
        if self._kept is None or self._kept[0] != t:
            x = self._track.recent(t - self._track.lag, SPAN)
            alive = np.isfinite(x).sum(1) > 0
            x = x[:, ~np.isnan(x[alive]).any(0)]
            has_acc = x.size and len(self._acc) == 3 and alive[self._acc].all()
            rotation = (x[self._gyro] * self._to_degrees[:, None])[alive[self._gyro]]
            self._kept = t, pose.in_g(x[self._acc]) if has_acc else None, rotation
        return self._kept[1:]

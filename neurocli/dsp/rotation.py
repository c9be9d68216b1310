"""How fast the head turns, from whichever sensors there are. Plain floats: it runs sample by sample."""

import math
from collections.abc import Sequence

Vector = Sequence[float]
_ON_ITS_SIDE = 0.85


def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def unit(a: Vector) -> Vector:
    size = math.hypot(*a) or 1.0
    return [value / size for value in a]


def towards(old: Vector, new: Vector, share: float) -> Vector:
    (x, y, z), (new_x, new_y, new_z) = old, new
    return x + share * (new_x - x), y + share * (new_y - y), z + share * (new_z - z)


def between_quaternions(old: Vector, new: Vector) -> Vector:
    """The small rotation, in degrees about the sensor's axes. The scalar part comes first."""
    old, new = unit(old), unit(new)
    sign = math.copysign(2, old[0] * new[0] + dot(old[1:], new[1:]))  # q and −q are the same pose
    twist = cross(old[1:], new[1:])
    return [math.degrees(sign * (old[0] * new[i + 1] - new[0] * old[i + 1] - twist[i])) for i in range(3)]


def between_gravities(old: Vector, new: Vector) -> Vector:
    """The same from two unit vectors of gravity, which cannot show a turn about the vertical."""
    return [math.degrees(value) for value in cross(new, old)]


def roll_pitch_yaw(rotation: Vector, up: Vector) -> Vector:
    """About the level forward and left axes and the vertical, however the band slopes on the head."""
    if abs(up[1]) > _ON_ITS_SIDE:
        return 0.0, 0.0, dot(rotation, up)
    forward = unit(cross((0, 1, 0), up))
    return dot(rotation, forward), dot(rotation, cross(up, forward)), dot(rotation, up)

"""Vectors at run time. A predicate is a `Mask`. Both keep poison for each of their 64 bytes."""

from dataclasses import dataclass

from .numerics import Array
from .values import Mask, worst_of_each


@dataclass(slots=True)
class Vector:
    lanes: Array
    poison: Array | None = None


def whole_lanes(poison: Array | None, lane_bytes: int) -> Array | None:
    """One bad byte spoils its lane."""
    return None if poison is None else worst_of_each(poison, lane_bytes).repeat(lane_bytes)


def doubts(predicate: Mask, lane_bytes: int) -> Array | None:
    """For each byte, the poison of the bit that governs its lane."""
    return None if predicate.poison is None else predicate.poison[::lane_bytes].repeat(lane_bytes)


def active_bytes(predicate: Mask, lane_bytes: int) -> Array:
    return predicate.bits[::lane_bytes].repeat(lane_bytes)

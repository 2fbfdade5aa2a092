"""Run-time values.

Poison marks data that the chip leaves undefined. It is 0 for good data, and otherwise a number
that tells which read let it in. Earlier reads have greater numbers, so `maximum` keeps the first.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .numerics import Array

POISON_DTYPE = np.dtype(np.int32)
UNWRITTEN = 2**31 - 1
"""The poison of a byte that nothing has written or read."""


def joined(poisons: Iterable[Array | None]) -> Array | None:
    result = None
    for poison in poisons:
        if poison is not None:
            result = poison if result is None else np.maximum(result, poison)
    return result


def if_any(poison: Array | None) -> Array | None:
    return poison if poison is not None and poison.max(initial=0) else None


@dataclass(slots=True)
class Register:
    """Lanes on the last axis. While trips of a loop run together, they are the first axis."""

    lanes: Array
    poison: Array | None = None


class Mask:
    __slots__ = ("_active", "bits", "poison")

    def __init__(self, bits: Array, poison: Array | None = None):
        self.bits, self.poison = bits, poison
        self._active: dict[int, Array | None] = {}

    def active(self, lane_bytes: int) -> Array | None:
        """Which lanes of this width are active; None if all are."""
        if lane_bytes not in self._active:
            lanes = self.bits[..., ::lane_bytes]
            self._active[lane_bytes] = None if lanes.all() else lanes
        return self._active[lane_bytes]

    def lane_poison(self, lane_bytes: int) -> Array | None:
        return None if self.poison is None else self.poison[..., ::lane_bytes]


@dataclass(frozen=True, slots=True)
class PoisonScalar:
    """What `memref.load` gives for undefined bytes."""

    poison: int

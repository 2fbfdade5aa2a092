"""Run-time values.

Poison marks data that the chip leaves undefined. It is 0 for good data, and otherwise a number
that tells which read let it in. Earlier reads have greater numbers, so `maximum` keeps the first.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from .numerics import Array, DType

BYTE = np.dtype(np.uint8)
POISON_DTYPE = np.dtype(np.int32)
UNWRITTEN = 2**31 - 1
"""The poison of a byte that nothing has written or read."""
UNTRACED = UNWRITTEN - 1
"""The poison that native code stores. It outranks any whose origin is known."""


class Mark(IntEnum):
    """The poison of a byte as native code keeps it, in one byte."""

    CLEAN, UNWRITTEN = 0, 1
    TRACED = 2
    """As the reference engine left it, with its origin."""
    IN_PART = 3
    """Only some of its bits, which are noted elsewhere."""
    UNTRACED = 255


def joined(poisons: Iterable[Array | None]) -> Array | None:
    result = None
    for poison in poisons:
        if poison is not None:
            result = poison if result is None else np.maximum(result, poison)
    return result


def if_any(poison: Array | None) -> Array | None:
    return poison if poison is not None and poison.max(initial=0) else None


def worst_of_each(poison: Array, count: int) -> Array:
    """The poison of each run of `count` along the last axis."""
    return poison.reshape(*poison.shape[:-1], -1, count).max(axis=-1)


@dataclass(slots=True)
class Register:
    """Lanes on the last axis. While trips of a loop run together, they are the first axis."""

    lanes: Array
    poison: Array | None = None

    @property
    def lane_poison(self) -> Array:
        """The poison, with zeros if there is none."""
        return np.zeros(self.lanes.shape, POISON_DTYPE) if self.poison is None else self.poison

    def moved(self, function: Callable[[Array], Array]) -> "Register":
        """Rearrange the lanes, each with its poison."""
        poison = None if self.poison is None else if_any(function(self.poison))
        return Register(function(self.lanes), poison)

    def viewed(self, dtype: DType) -> "Register":
        """The same bytes as another type. A lane is poison if any of its bytes is."""
        lanes, poison = np.ascontiguousarray(self.lanes).view(dtype), self.poison
        if poison is not None and dtype.itemsize > self.lanes.itemsize:
            poison = worst_of_each(poison, dtype.itemsize // self.lanes.itemsize)
        elif poison is not None:
            poison = poison.repeat(self.lanes.itemsize // dtype.itemsize, axis=-1)
        return Register(lanes, poison)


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

    def as_register(self) -> Register:
        """With a lane for each bit."""
        return Register(self.bits, self.poison)

    @staticmethod
    def of(bits: Register) -> "Mask":
        return Mask(bits.lanes, bits.poison)


def masked(lanes: Array, poison: Array | None, mask: Mask, lane_bytes: int) -> Register:
    """Zero the inactive lanes, which clears their poison."""
    if (active := mask.active(lane_bytes)) is not None:
        lanes = np.where(active, lanes, np.zeros((), lanes.dtype))
        poison = None if poison is None else if_any(poison * active)
    if mask.poison is not None:
        poison = joined((poison, mask.lane_poison(lane_bytes)))
    if poison is not None and poison.shape != lanes.shape:
        lanes, poison = np.broadcast_arrays(lanes, poison)
    return Register(lanes, poison)


def selected(a: Register, b: Register, mask: Mask, lane_bytes: int) -> Register:
    active = mask.bits[..., ::lane_bytes]
    lanes = np.where(active, a.lanes, b.lanes)
    poison = joined(
        (
            None if a.poison is None else a.poison * active,
            None if b.poison is None else b.poison * ~active,
            mask.lane_poison(lane_bytes),
        )
    )
    poison = if_any(poison)
    return Register(lanes, None if poison is None else np.broadcast_to(poison, lanes.shape))


def shuffled(
    function: Callable[[Array, Array], tuple[Array, ...]], a: Register, b: Register
) -> tuple[Register, ...]:
    """Deal the lanes of two registers, each with its poison, into new ones."""
    lanes = function(a.lanes, b.lanes)
    if a.poison is None and b.poison is None:
        return tuple(map(Register, lanes))
    return tuple(map(Register, lanes, map(if_any, function(a.lane_poison, b.lane_poison))))


NO_BYTES = Register(np.zeros(0, BYTE))


@dataclass(frozen=True, slots=True)
class StoreStream:
    """The bytes that an unaligned register has yet to write, and where they end."""

    buffer: object
    end_bytes: int
    held: Register


@dataclass(frozen=True, slots=True)
class PoisonScalar:
    """What `memref.load` gives for undefined bytes."""

    poison: int

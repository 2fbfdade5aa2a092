"""Registers and masks in native code, each with its poison."""

from collections.abc import Iterable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from ..numerics import Array
from .assembly import Assembly, Value, like


class Register(NamedTuple):
    """Both are integer lanes. A lane of `poison` is all ones or 0."""

    bits: Value
    poison: Value


class Mask(NamedTuple):
    """A byte of 0 or 1 for each bit, and likewise for its poison if it may have any."""

    bits: Value
    poison: Value | None = None
    known: Array | None = None


def sound(bits: Value) -> Register:
    return Register(bits, like(bits, 0))


def filled(code: Assembly, source: Register | Value, lanes: int) -> Register:
    """A scalar goes to every lane."""
    return source if isinstance(source, Register) else sound(code.splat(source, lanes))


def joined(code: Assembly, poisons: Iterable[Value]) -> Value:
    return reduce(partial(code.op, "or"), poisons)


def lane_flags(code: Assembly, octets: Value, lane_bytes: int) -> Value:
    """Whether the first bit of each lane is set, in the bits or the poison of a mask."""
    return code.op("icmp ne", code.op("and", code.view(octets, f"i{8 * lane_bytes}"), 1), 0)


def active(code: Assembly, mask: Mask, lane_bytes: int) -> Value | None:
    """None if all lanes are known to be."""
    if mask.known is not None and mask.known[::lane_bytes].all():
        return None
    return lane_flags(code, mask.bits, lane_bytes)


def certain(code: Assembly, mask: Mask) -> Mask:
    """For the ops that give the call up if their mask has poison."""
    if mask.poison is not None:
        code.guard_zero(mask.poison)
    return mask


def chosen(code: Assembly, a: Register, b: Register | None, mask: Mask) -> Register:
    """`a` in the active lanes, and `b` or 0 in the others."""
    if (on := active(code, mask, a.bits.bits // 8)) is None:
        return a
    bits, poison = map(partial(code.select, on), a, b or (0, 0))
    if mask.poison is not None:
        doubt = lane_flags(code, mask.poison, bits.bits // 8)
        poison = code.op("or", poison, code.cast("sext", doubt, bits.element))
    return Register(bits, poison)


def moved(code: Assembly, numbers: Array, a: Register, b: Register | None = None) -> Register:
    """`numbers` name lanes of `a` and then `b`, from 1. Without `b`, number 0 gives a zero."""
    places = np.where(numbers, numbers - 1, a.bits.lanes).tolist()
    return Register(*(code.shuffle(x, places, y) for x, y in zip(a, b or (0, 0), strict=True)))


def numbered(count: int) -> Array:
    return np.arange(1, count + 1)


def viewed(code: Assembly, source: Register, element: str) -> Register:
    bits, poison = (code.view(each, element) for each in source)
    if bits.bits > source.bits.bits:
        poison = code.cast("sext", code.op("icmp ne", poison, 0), element)
    return Register(bits, poison)


def unpacked_mask(code: Assembly, source: Register, numbers: Array) -> Mask:
    """`numbers` name the bit of `source` that each bit of the mask takes."""
    flags = Register(*(code.cast("zext", code.view(each, "i1"), "i8") for each in source))
    return Mask(*moved(code, numbers, flags))

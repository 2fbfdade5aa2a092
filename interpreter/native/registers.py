"""Registers and masks in native code, each with its poison."""

from functools import partial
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


def active(code: Assembly, mask: Mask, lane_bytes: int) -> Value | None:
    """None if all lanes are known to be."""
    if mask.known is not None and mask.known[::lane_bytes].all():
        return None
    return code.op("icmp ne", code.op("and", code.view(mask.bits, f"i{8 * lane_bytes}"), 1), 0)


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
        doubt = code.op("icmp ne", code.op("and", code.view(mask.poison, bits.element), 1), 0)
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

"""Floats as lanes of bits, rounded as the reference engine rounds.

LLVM calls a runtime library, which we lack, for what the processor can't do. So 16-bit floats are
converted with integer ops, and a fused product is made in float64, unless there are instructions.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import bf16, f8E4M3FN, f8E5M2, f16, f32, f64
from xdsl.ir import Attribute

from ..conversions import lane_dtype
from ..numerics import float_info
from .assembly import Assembly, Value, like

EXPONENT_BITS: dict[Attribute, int] = {
    f64: 0x7FF << 52,
    f32: 0x7F80_0000,
    f16: 0x7C00,
    bf16: 0x7F80,
}

_OVERFLOW_AND_NAN: dict[Attribute, tuple[int, int]] = {
    f16: (0x7C00, 0x7E00),
    f8E5M2: (0x7C, 0x7E),
    f8E4M3FN: (0x7F, 0x7F),
}
_CONVERT_HALVES = frozenset(("f16c", "fp-armv8"))
_FUSE = frozenset(("fma", "fp-armv8"))


def specialised(function: Callable[..., Value], *settings: Any) -> Callable[..., Value]:
    """With its first arguments given, and a name by which `Assembly.shared` tells it apart."""
    bound: Any = partial(function, *settings)
    words = (getattr(each, "name", each) for each in settings)
    bound.__name__ = ".".join(map(str, (function.__name__, *words)))
    return bound


def as_float(code: Assembly, bits: Value) -> Value:
    return code.cast("bitcast", bits, "double" if bits.bits == 64 else "float")


def as_bits(code: Assembly, value: Value) -> Value:
    return code.cast("bitcast", value, f"i{value.bits}")


def _from_f16(code: Assembly, half: Value) -> Value:
    size = code.op("and", half, 0x7FFF)
    bias = code.select(code.op("icmp sge", size, 0x7C00), like(half, 0x7000_0000), 0x3800_0000)
    normal = code.op("add", code.op("shl", size, 13), bias)
    small = as_bits(code, code.op("fmul", code.cast("sitofp", size, "float"), 2.0**-24))
    sign = code.op("shl", code.op("and", half, 0x8000), 16)
    return code.op("or", code.select(code.op("icmp slt", size, 0x400), small, normal), sign)


def widened(code: Assembly, bits: Value, element: Attribute) -> Value:
    """As float32, unless it is float64."""
    if element == f16 and code.features & _CONVERT_HALVES:
        return code.cast("fpext", code.cast("bitcast", bits, "half"), "float")
    if element not in (f32, f64):
        bits = code.cast("zext", bits, "i32")
        bits = code.shared(_from_f16, bits) if element == f16 else code.op("shl", bits, 16)
    return as_float(code, bits)


def _nearest_even(code: Assembly, bits: Value, dropped: int) -> Value:
    odd = code.op("and", code.op("lshr", bits, dropped), 1)
    half = code.op("add", odd, 2 ** (dropped - 1) - 1)
    return code.op("lshr", code.op("add", bits, half), dropped)


def _to_small_float(element: Attribute, code: Assembly, bits: Value) -> Value:
    info, (overflow, nan) = float_info(lane_dtype(element)), _OVERFLOW_AND_NAN[element]
    dropped, least_normal = 23 - info.nmant, (127 + info.minexp) << 23
    size = code.op("and", bits, 0x7FFF_FFFF)
    normal = _nearest_even(code, code.op("sub", size, least_normal - (1 << 23)), dropped)
    # The last place of this number is that of a subnormal result, so the addition rounds.
    shifter = like(bits, least_normal + (dropped << 23))
    shifted = code.op("fadd", as_float(code, size), as_float(code, shifter))
    small = code.op("sub", as_bits(code, shifted), shifter)
    is_small = code.op("icmp slt", size, least_normal)
    result = code.select(is_small, small, code.intrinsic("smin", normal, overflow))
    payload = code.op("and", code.op("lshr", size, dropped), 0x3FF * (element == f16))
    is_number = code.op("icmp sle", size, EXPONENT_BITS[f32])
    result = code.select(is_number, result, code.op("or", payload, nan))
    return code.op("or", result, code.op("shl", code.op("lshr", bits, 31), info.bits - 1))


def _odd_single(code: Assembly, wide: Value) -> Value:
    """Rounded to odd at 13 bits, which float32 holds wherever a 16-bit float is not 0."""
    bits, lost = as_bits(code, wide), 2**40 - 1
    sticky = code.op("or", bits, code.op("add", code.op("and", bits, lost), lost))
    return code.cast("fptrunc", as_float(code, code.op("and", sticky, ~lost)), "float")


def narrowed(code: Assembly, value: Value, element: Attribute) -> Value:
    """The bits of the `element` nearest to a float32 or float64."""
    if element == f64:
        return as_bits(code, code.cast("fpext", value, "double"))
    if element == f32:
        return as_bits(code, code.cast("fptrunc", value, "float"))
    if value.element == "double":
        value = _odd_single(code, value)
    if element == f16 and code.features & _CONVERT_HALVES:
        return code.cast("bitcast", code.cast("fptrunc", value, "half"), "i16")
    bits = as_bits(code, value)
    if element == bf16:
        nan = code.op("or", code.op("and", code.op("lshr", bits, 16), 0x8000), 0x7FC0)
        bits = code.select(code.op("fcmp ord", value, value), _nearest_even(code, bits, 16), nan)
    else:
        bits = code.shared(specialised(_to_small_float, element), bits)
    return code.cast("trunc", bits, f"i{8 * lane_dtype(element).itemsize}")


def _is_outwards(code: Assembly, value: Value, rounding: str) -> Value:
    """Whether a directed rounding takes the value away from 0."""
    return code.op({"floor": "fcmp olt", "ceil": "fcmp ogt"}.get(rounding, "fcmp false"), value, 0)


def rounded(code: Assembly, value: Value, element: Attribute, rounding: str) -> Value:
    """As `narrowed`, by any rounding."""
    if rounding == "rint":
        return narrowed(code, value, element)
    size = code.intrinsic("fabs", value)
    if rounding == "round":
        # Setting the last bit pushes a tie away from zero, and moves no other value across one.
        nudged = as_float(code, code.op("or", as_bits(code, value), 1))
        is_finite = code.op("fcmp one", size, np.inf)
        return narrowed(code, code.select(is_finite, nudged, value), element)
    nearest = narrowed(code, value, element)
    back = code.intrinsic("fabs", code.cast("fpext", widened(code, nearest, element), size.element))
    is_over, is_inexact = code.op("fcmp ogt", back, size), code.op("fcmp one", back, size)
    inner = code.op("sub", nearest, code.cast("zext", is_over, nearest.element))
    if rounding == "to_odd":
        return code.op("or", inner, code.cast("zext", is_inexact, inner.element))
    steps = code.op("and", is_inexact, _is_outwards(code, value, rounding))
    return code.op("add", inner, code.cast("zext", steps, inner.element))


def integral(code: Assembly, value: Value, rounding: str) -> Value:
    """A float32 or float64 rounded to a whole one."""
    size, shifter = code.intrinsic("fabs", value), 2.0 ** (52 if value.bits == 64 else 23)
    nearest = code.op("fsub", code.op("fadd", size, shifter), shifter)
    whole = code.select(code.op("fcmp olt", size, shifter), nearest, size)
    if rounding != "rint":
        inner = code.select(code.op("fcmp ogt", whole, size), code.op("fsub", whole, 1), whole)
        if rounding == "round":
            steps = code.op("fcmp oge", code.op("fsub", size, inner), 0.5)
        else:
            is_inexact = code.op("fcmp olt", inner, size)
            steps = code.op("and", is_inexact, _is_outwards(code, value, rounding))
        whole = code.select(steps, code.op("fadd", inner, 1), inner)
    return code.intrinsic("copysign", whole, value)


def without_nan(code: Assembly, value: Value) -> Value:
    return code.select(code.op("fcmp ord", value, value), value, 0)


def at_most(code: Assembly, value: Value, limit: Value | float) -> Value:
    """NaN stays."""
    return code.select(code.op("fcmp ule", value, limit), value, limit)


def clamped(code: Assembly, value: Value, least: float, greatest: float) -> Value:
    """NaN stays."""
    return at_most(code, code.select(code.op("fcmp uge", value, least), value, least), greatest)


def flushed(code: Assembly, bits: Value, element: Attribute) -> Value:
    is_normal = code.op("icmp ne", code.op("and", bits, EXPONENT_BITS[element]), 0)
    return code.select(is_normal, bits, code.op("and", bits, 1 << (bits.bits - 1)))


def doubled(code: Assembly, bits: Value, element: Attribute) -> Value:
    """As float64."""
    return code.cast("fpext", widened(code, bits, element), "double")


def _fused_in_double(element: Attribute, code: Assembly, *operands: Value) -> Value:
    """Rounded to odd, after which a second rounding is correct."""
    a, b, addend = (doubled(code, each, element) for each in operands)
    product = code.op("fmul", a, b)
    total = code.op("fadd", product, addend)
    part = code.op("fsub", total, product)
    lost = code.op("fsub", product, code.op("fsub", total, part))
    error = code.op("fadd", lost, code.op("fsub", addend, part))
    bits = as_bits(code, total)
    inwards = code.op("lshr", code.op("xor", bits, as_bits(code, error)), 63)
    odd = code.op("or", code.op("sub", bits, inwards), 1)
    wide = as_float(code, code.select(code.op("fcmp one", error, 0.0), odd, bits))
    return narrowed(code, wide, element)


def can_fuse(code: Assembly) -> bool:
    return bool(code.features & _FUSE)


def fused_multiply_add(code: Assembly, element: Attribute, *operands: Value) -> Value:
    """Float64 needs a processor that `can_fuse`."""
    if element in (f32, f64) and can_fuse(code):
        return as_bits(code, code.intrinsic("fma", *(as_float(code, each) for each in operands)))
    return code.shared(specialised(_fused_in_double, element), *operands)

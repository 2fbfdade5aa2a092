"""Float arithmetic on lanes of bits, rounded as the reference engine rounds.

16-bit floats are converted with integer ops, so no processor needs instructions for them.
"""

import math

from xdsl.dialects.builtin import bf16, f16, f32
from xdsl.ir import Attribute

from .assembly import Assembly, Value, like

EXPONENT_BITS: dict[Attribute, int] = {f32: 0x7F80_0000, f16: 0x7C00, bf16: 0x7F80}
UNSURE = -1
"""In place of a result that lies too near a tie. No other result has these bits."""

_INFINITY, _QUIET_NAN, _MAGNITUDE = 0x7F80_0000, 0x7FC0_0000, 0x7FFF_FFFF
_TIE_MARGIN_ULPS = 8
"""Of float64. It exceeds our error and NumPy's together."""
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_EXP_DEGREE = 13


def as_float(code: Assembly, bits: Value) -> Value:
    return code.cast("bitcast", bits, "float")


def as_bits(code: Assembly, value: Value) -> Value:
    return code.cast("bitcast", value, f"i{value.bits}")


def _from_f16(code: Assembly, half: Value) -> Value:
    size = code.op("and", half, 0x7FFF)
    bias = code.select(code.op("icmp sge", size, 0x7C00), like(half, 0x7000_0000), 0x3800_0000)
    normal = code.op("add", code.op("shl", size, 13), bias)
    small = as_bits(code, code.op("fmul", code.cast("sitofp", size, "float"), 2.0**-24))
    sign = code.op("shl", code.op("and", half, 0x8000), 16)
    return code.op("or", code.select(code.op("icmp slt", size, 0x400), small, normal), sign)


def _nearest_even(code: Assembly, bits: Value, dropped: int) -> Value:
    odd = code.op("and", code.op("lshr", bits, dropped), 1)
    half = code.op("add", odd, 2 ** (dropped - 1) - 1)
    return code.op("lshr", code.op("add", bits, half), dropped)


def _to_f16(code: Assembly, bits: Value) -> Value:
    size = code.op("and", bits, _MAGNITUDE)
    normal = _nearest_even(code, code.op("sub", size, 0x3800_0000), 13)
    # The last place of 0.5 is that of a subnormal f16, so the addition rounds.
    small = code.op("sub", as_bits(code, code.op("fadd", as_float(code, size), 0.5)), 0x3F00_0000)
    is_small = code.op("icmp slt", size, 0x3880_0000)
    result = code.select(is_small, small, code.intrinsic("smin", normal, 0x7C00))
    result = code.select(code.op("icmp sle", size, _INFINITY), result, 0x7E00)
    return code.op("or", result, code.op("and", code.op("lshr", bits, 16), 0x8000))


def widened(code: Assembly, bits: Value, element: Attribute) -> Value:
    if element != f32:
        bits = code.cast("zext", bits, "i32")
        bits = code.shared(_from_f16, bits) if element == f16 else code.op("shl", bits, 16)
    return as_float(code, bits)


def narrowed(code: Assembly, value: Value, element: Attribute) -> Value:
    """The bits of the nearest `element`, in lanes of 32."""
    bits = as_bits(code, value)
    if element == bf16:
        is_number = code.op("fcmp ord", value, value)
        return code.select(is_number, _nearest_even(code, bits, 16), _QUIET_NAN >> 16)
    return code.shared(_to_f16, bits) if element == f16 else bits


def flushed(code: Assembly, bits: Value, element: Attribute) -> Value:
    is_normal = code.op("icmp ne", code.op("and", bits, EXPONENT_BITS[element]), 0)
    return code.select(is_normal, bits, code.op("and", bits, 1 << (bits.bits - 1)))


def _double(code: Assembly, bits: Value) -> Value:
    return code.cast("fpext", as_float(code, bits), "double")


def _rounded_if_sure(code: Assembly, wide: Value) -> Value:
    """Two float64 approximations round to the same f32 unless a tie lies between them."""
    low = code.cast("trunc", as_bits(code, wide), "i32")
    past = code.op("and", code.op("add", low, 2**28 + _TIE_MARGIN_ULPS), 2**29 - 1)
    single = code.cast("fptrunc", wide, "float")
    bits = code.select(code.op("fcmp ord", single, single), as_bits(code, single), _QUIET_NAN)
    return code.select(code.op("icmp sgt", past, 2 * _TIE_MARGIN_ULPS), bits, UNSURE)


def exp(code: Assembly, bits: Value) -> Value:
    """No f32 has an exp near the tie below the least normal, so subnormals are simply cut off."""
    given = as_float(code, bits)
    is_live = code.op("fcmp uge", given, -87.33654022216797)
    x = code.select(is_live, code.select(code.op("fcmp ule", given, 89.0), given, 89.0), 0.0)
    x, magic = code.cast("fpext", x, "double"), 1.5 * 2**52 + 1023
    biased = code.intrinsic("fmuladd", x, 1 / math.log(2), magic)
    power = code.op("fsub", biased, magic)
    for part in (_LN2_HIGH, _LN2_LOW):
        x = code.intrinsic("fmuladd", power, -part, x)
    series = like(x, 1 / math.factorial(_EXP_DEGREE))
    for degree in reversed(range(_EXP_DEGREE)):
        series = code.intrinsic("fmuladd", series, x, 1 / math.factorial(degree))
    scale = code.cast("bitcast", code.op("shl", as_bits(code, biased), 52), "double")
    return code.select(is_live, _rounded_if_sure(code, code.op("fmul", series, scale)), 0)


def ln(code: Assembly, bits: Value) -> Value:
    return _rounded_if_sure(code, code.intrinsic("log", _double(code, flushed(code, bits, f32))))


def fused_multiply_add(code: Assembly, *operands: Value) -> Value:
    """In float64, rounded to odd, after which the rounding to f32 is correct."""
    a, b, addend = (_double(code, each) for each in operands)
    product = code.op("fmul", a, b)
    total = code.op("fadd", product, addend)
    part = code.op("fsub", total, product)
    lost = code.op("fsub", product, code.op("fsub", total, part))
    error = code.op("fadd", lost, code.op("fsub", addend, part))
    bits = as_bits(code, total)
    inwards = code.op("lshr", code.op("xor", bits, as_bits(code, error)), 63)
    odd = code.op("or", code.op("sub", bits, inwards), 1)
    wide = code.cast("bitcast", code.select(code.op("fcmp one", error, 0.0), odd, bits), "double")
    return as_bits(code, code.cast("fptrunc", wide, "float"))

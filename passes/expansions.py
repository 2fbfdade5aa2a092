"""Scalar ops that the vector unit lacks, in terms of those that it has.

docs/linalg.md states the error of each. All take f32 unless they work on bits, and some f64 too.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

from xdsl.dialects.builtin import FixedBitwidthType, IntegerType, f32, i32

from ..analysis.formulas import Formula

Expansion = Callable[..., Formula | None]

_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
_MOST_MULTIPLIED_POWER = 32

# Our own minimax fits of x * P(x^2) / Q(x^2), highest power first, with Q's leading 1 left out.
# Each limit is the least f32 at which the rounded quotient is exactly 1.
_TANH = (
    7.9830647,
    (0.017658912, 25.929132, 4278.6294, 161852.88, 1205529.9),
    (406.7398, 31440.158, 563696.06, 1205529.9),
)
_ERF = (
    3.6595614,
    (0.054854464, 7.306385, 92.189476, 1333.996, 4749.6226, 28775.227),
    (28.94667, 374.0357, 2868.7007, 12709.693, 25501.38),
)


def _clamped(x: Formula, limit: float) -> Formula:
    return x.apply("arith.minimumf", limit).apply("arith.maximumf", -limit)


def horner(start: Formula, x: Formula, coefficients: Sequence[float]) -> Formula:
    for coefficient in coefficients:
        start = start.apply("math.fma", x, coefficient)
    return start


def _odd_rational(limit: float, above: Sequence[float], below: Sequence[float]) -> Expansion:
    def expand(x: Formula) -> Formula:
        x = _clamped(x, limit)
        square = x * x
        numerator = horner(square * above[0] + above[1], square, above[2:])
        return x * numerator / horner(square + below[0], square, below[1:])

    return expand


def _saturating(limit: float, above: Sequence[float], below: Sequence[float]) -> Expansion:
    """For a quotient that is not correctly rounded. A little further on, the fit is well past 1."""
    rational = _odd_rational(1.2 * limit, above, below)
    return _unary(lambda x: _clamped(cast(Formula, rational(x)), 1))


def bits_of(x: Formula) -> Formula:
    return x.convert("arith.bitcast", IntegerType(cast(FixedBitwidthType, x.type).bitwidth))


def _sign_bit(x: Formula) -> int:
    return -(2 ** (cast(FixedBitwidthType, x.type).bitwidth - 1))


def _exp2(x: Formula) -> Formula:
    """Exact at integers. Two factors reach the subnormals and infinity."""
    x, magic = _clamped(x, 160), x.constant(1.5 * 2**_MANTISSA_BITS)
    shifted = x + magic  # Its low bits are now the nearest integer.
    whole = bits_of(shifted) - bits_of(magic)
    half = whole.apply("arith.shrsi", 1)
    result = ((x - (shifted - magic)) * math.log(2)).apply("math.exp")
    for part in (half, whole - half):
        power = (part + _EXPONENT_BIAS).apply("arith.shli", _MANTISSA_BITS)
        result = result * power.convert("arith.bitcast", f32)
    return result


def _log2(x: Formula) -> Formula:
    """Exact at powers of two, so that its floor is an exponent."""
    mantissa_bits, bias = (_MANTISSA_BITS, _EXPONENT_BIAS) if x.type == f32 else (52, 1023)
    exponent = (bits_of(x) - bits_of(x.constant(math.sqrt(0.5)))).apply(
        "arith.shrsi", mantissa_bits
    )
    is_normal = x.compare("oge", 2.0 ** (1 - bias)) & x.compare("olt", math.inf)
    exponent = exponent.where(is_normal, 0)
    near_one = bits_of(x) - exponent.apply("arith.shli", mantissa_bits)
    fraction = near_one.convert("arith.bitcast", x.type).apply("math.log")
    return fraction.apply("math.fma", 1 / math.log(2), exponent.convert("arith.sitofp", x.type))


def _log1p(x: Formula) -> Formula:
    """The quotient makes up for the rounding of 1 + x."""
    rounded = x + 1
    result = rounded.apply("math.log") * (x / (rounded - 1))
    return x.where(rounded.compare("oeq", 1) | x.compare("oeq", math.inf), result)


def _expm1(x: Formula) -> Formula:
    series = [1 / math.factorial(power) for power in range(8 if x.type == f32 else 15, 0, -1)]
    near_zero = x * horner(x * series[0] + series[1], x, series[2:])
    return near_zero.where(x.apply("math.absf").compare("olt", 0.5), x.apply("math.exp") - 1)


def _whole_power(x: Formula, exponent: Formula) -> Formula | None:
    power = exponent.number
    if power is None or not abs(power) <= _MOST_MULTIPLIED_POWER or power != int(power):
        return None
    if power == 0:
        return x.constant(1)
    result = x
    for bit in bin(abs(int(power)))[3:]:
        result = result * result * x if bit == "1" else result * result
    return result if power > 0 else x.constant(1) / result


def real_power(
    x: Formula, y: Formula, exp: Callable[[Formula], Formula] = lambda x: x.apply("math.exp")
) -> Formula:
    if (whole := _whole_power(x, y)) is not None:
        return whole
    size = x.apply("math.absf")
    result = exp(size.apply("math.log") * y)
    result = x.constant(1).where(y.compare("oeq", 0) | size.compare("oeq", 1), result)
    is_whole, half = y.apply("math.trunc").compare("oeq", y), y * 0.5
    is_odd = is_whole & half.apply("math.trunc").compare("une", half)
    has_root = is_whole | x.compare("oge", 0) | x.compare("oeq", -math.inf)
    return _copy_sign(result, x).where(is_odd, result).where(has_root, math.nan)


def _copy_sign(size: Formula, sign: Formula) -> Formula:
    bit = _sign_bit(size)
    return (bits_of(size) & ~bit | bits_of(sign) & bit).convert("arith.bitcast", size.type)


def _ignoring_nan(name: str) -> Expansion:
    def expand(a: Formula, b: Formula) -> Formula:
        result = a.apply(name, b)
        for tested, other in ((a, b), (b, a)):
            if tested.number is None or math.isnan(tested.number):
                result = result.where(tested.compare("oeq", tested), other)
        return result

    return expand


def _power_of_two(divisor: Formula) -> int | None:
    number = int(divisor.number or 0)
    return number.bit_length() - 1 if number > 0 and number.bit_count() == 1 else None


def _remainder(division: str) -> Expansion:
    def expand(a: Formula, b: Formula) -> Formula:
        if division == "arith.divui" and (shift := _power_of_two(b)) is not None:
            return a & 2**shift - 1
        return a - a.apply(division, b) * b

    return expand


def _shift_for(name: str, otherwise: Expansion = lambda *_: None) -> Expansion:
    def expand(a: Formula, b: Formula) -> Formula | None:
        shift = _power_of_two(b)
        return otherwise(a, b) if shift is None else a.apply(name, shift)

    return expand


def _rounded_division(step: int) -> Expansion:
    """The truncated quotient moves by `step` if it is inexact and the exact one has that sign."""

    def expand(a: Formula, b: Formula) -> Formula:
        quotient = a.apply("arith.divsi", b)
        moves = (quotient * b).compare("ne", a) & (a ^ b).compare("slt" if step < 0 else "sge", 0)
        return (quotient + step).where(moves, quotient)

    return expand


def _ceiling_unsigned(a: Formula, b: Formula) -> Formula:
    return a.where(a.compare("eq", 0), (a - 1).apply("arith.divui", b) + 1)


def _from_unsigned(x: Formula) -> Formula:
    high, low = (
        part.convert("arith.sitofp", f32) for part in (x.apply("arith.shrui", 16), x & 0xFFFF)
    )
    return high.apply("math.fma", 2**16, low)


def _to_unsigned(x: Formula) -> Formula:
    is_high = x.compare("oge", 2**31)
    low = (x - 2**31).where(is_high, x).convert("arith.fptosi", i32)
    return (low ^ -(2**31)).where(is_high, low)


def _from_scale(x: Formula) -> Formula:
    """An e8m0 byte of 0 is the subnormal 2^-127, and one of 255 is NaN."""
    code = bits_of(x).convert("arith.extui", i32)
    bits = code.apply("arith.shli", _MANTISSA_BITS).apply("arith.maxsi", 1 << _MANTISSA_BITS - 1)
    return bits.convert("arith.bitcast", f32).where(code.compare("ne", 255), math.nan)


def _unary(function: Callable[[Formula], Formula]) -> Expansion:
    return function


IN_F32: dict[str, Expansion] = {
    "math.rsqrt": _unary(lambda x: x.constant(1) / x.apply("math.sqrt")),
    "math.tanh": _odd_rational(*_TANH),
    "math.erf": _odd_rational(*_ERF),
    "math.exp2": _exp2,
    "math.expm1": _expm1,
    "math.log2": _log2,
    "math.log10": _unary(lambda x: x.apply("math.log") * (1 / math.log(10))),
    "math.log1p": _log1p,
    "math.powf": real_power,
    "math.fpowi": _whole_power,
}

SATURATING = {"math.tanh": _saturating(*_TANH), "math.erf": _saturating(*_ERF)}

IN_ANY_WIDTH: dict[str, Expansion] = {
    "math.copysign": _copy_sign,
    "arith.maxnumf": _ignoring_nan("arith.maximumf"),
    "arith.minnumf": _ignoring_nan("arith.minimumf"),
    "arith.remsi": _remainder("arith.divsi"),
    "arith.remui": _remainder("arith.divui"),
    "arith.divui": _shift_for("arith.shrui"),
    "arith.floordivsi": _shift_for("arith.shrsi", _rounded_division(-1)),
    "arith.ceildivsi": _rounded_division(1),
    "arith.ceildivui": _ceiling_unsigned,
}

ON_BF16_BITS: dict[str, Expansion] = {
    "math.absf": _unary(lambda x: (bits_of(x) & ~_sign_bit(x)).convert("arith.bitcast", x.type)),
    "arith.negf": _unary(lambda x: (bits_of(x) ^ _sign_bit(x)).convert("arith.bitcast", x.type)),
}

CONVERSIONS: dict[tuple[str, str, str], Expansion] = {
    ("arith.uitofp", "i32", "f32"): _from_unsigned,
    ("arith.fptoui", "f32", "i32"): _to_unsigned,
    ("arith.extf", "f8E8M0FNU", "f32"): _from_scale,
}


def expanded(expansion: Expansion, formula: Formula) -> Formula | None:
    """What the expansion makes points at the line of `formula`, not at those of its operands."""
    return expansion(*(replace(each, origin=formula.origin) for each in formula.operands))

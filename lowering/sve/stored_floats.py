"""bf16 and the 8-bit floats, which the chip only stores, to and from f32 by integer ops.

Rounding is to nearest even, and NaN stays NaN.
"""

import math
from functools import partial
from typing import cast

from xdsl.dialects.builtin import AnyFloat, f16, f32, i8, i16, i32

from ...analysis.formulas import Formula
from ...passes.expansions import CONVERSIONS, Expansion, bits_of, expanded

_MANTISSA_BITS, _BIAS = 23, 127
_QUIETING = ("arith.addf", "arith.subf", "arith.mulf", "arith.divf", "math.fma")


def _rounded(bits: Formula, dropped: int, added: int = 0) -> Formula:
    """bits + added, rounded but for the low bits, which are yet to be dropped."""
    return bits + ((bits.apply("arith.shrui", dropped) & 1) + (2 ** (dropped - 1) - 1 + added))


def _from_bf16(x: Formula) -> Formula:
    wide = bits_of(x).convert("arith.extui", i32)
    return wide.apply("arith.shli", 16).convert("arith.bitcast", f32)


def _to_bf16(x: Formula) -> Formula:
    """A NaN that arithmetic made is quiet, so that its high half is a NaN too."""
    bits, is_number = bits_of(x), x.compare("oeq", x)
    nan = bits if x.name in _QUIETING else bits | 1 << _MANTISSA_BITS - 1
    code = _rounded(bits, 16).where(is_number, nan).apply("arith.shrui", 16)
    return code.convert("arith.trunci", i16)


def _from_e5m2(x: Formula) -> Formula:
    """It is the high byte of an f16."""
    half = bits_of(x).convert("arith.extui", i16).apply("arith.shli", 8)
    return half.convert("arith.bitcast", f16).convert("arith.extf", f32)


def _from_e4m3(x: Formula) -> Formula:
    """Its fields go into those of an f16, whose bias is greater by 8."""
    code = bits_of(x).convert("arith.extsi", i16)
    half = (code.apply("arith.shli", 7) & ~0x4000).convert("arith.bitcast", f16)
    return (half.convert("arith.extf", f32) * 2**8).where(
        (code & 0x7F).compare("ne", 0x7F), math.nan
    )


def _to_byte(mantissa_bits: int, bias: int, overflow: int, x: Formula) -> Formula:
    """`overflow` is the code of what is too large: infinity, or NaN if there is none."""
    size = x.apply("math.absf")
    dropped, rebias = _MANTISSA_BITS - mantissa_bits, bias - _BIAS << _MANTISSA_BITS
    code = _rounded(bits_of(size), dropped, rebias).apply("arith.shrui", dropped)
    # The sum's last place is that of a subnormal, so its low byte is the code.
    subnormal = bits_of(size + 2.0 ** (_MANTISSA_BITS + 1 - bias - mantissa_bits))
    code = subnormal.where(
        size.compare("olt", 2.0 ** (1 - bias)), code.apply("arith.minui", overflow)
    )
    if overflow != 0x7F:
        code = code.where(x.compare("oeq", x), 0x7E)
    return (code | bits_of(x).apply("arith.shrui", 24) & 0x80).convert("arith.trunci", i8)


_TO_F32: dict[str, Expansion] = {
    "bf16": _from_bf16,
    "f8E5M2": _from_e5m2,
    "f8E4M3FN": _from_e4m3,
    "f8E8M0FNU": CONVERSIONS["arith.extf", "f8E8M0FNU", "f32"],
}
_TO_BITS: dict[str, Expansion] = {
    "bf16": _to_bf16,
    "f8E5M2": partial(_to_byte, 2, 15, 0x7C),
    "f8E4M3FN": partial(_to_byte, 3, 7, 0x7F),
}
STORED_FLOATS = tuple(_TO_F32)


def bits_of_stored(scalar: Formula) -> Formula:
    """A constant becomes its code here, since C has no such type."""
    bits = bits_of(scalar)
    if scalar.number is None:
        return bits
    code = cast(AnyFloat, scalar.type).pack([scalar.number])
    return bits.constant(int.from_bytes(code, "little", signed=True))


def by_integer_ops(formula: Formula) -> Formula | None:
    if formula.is_uniform or not formula.operands or "roundingmode" in formula.properties:
        return None
    source, type_ = formula.operands[0].type, formula.type
    if formula.name == "arith.extf" and type_ == f32 and str(source) in _TO_F32:
        return expanded(_TO_F32[str(source)], formula)
    if formula.name == "arith.truncf" and source == f32 and str(type_) in _TO_BITS:
        code = expanded(_TO_BITS[str(type_)], formula)
        return code and code.convert("arith.bitcast", type_)
    return None

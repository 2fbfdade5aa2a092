"""Native conversions: of lanes of bits as in `conversions`, and of registers."""

from typing import Any

import numpy as np
from xdsl.dialects.builtin import f8E8M0FNU, f16, f32, i32
from xdsl.ir import Attribute

from ...dialects import ascv
from ...dialects.ascv.types import INTEGERS
from ...targets.chips import REGISTER_BYTES
from .. import conversions
from ..conversions import FP4_MAGNITUDES, lane_dtype
from ..numerics import Array, bits_of, float_info
from . import floats
from .arithmetic import is_float, lanewise, resized, sign_letter
from .assembly import Assembly, Value, like
from .lookups import looked_up
from .registers import Mask, Register, chosen, filled, joined, viewed

_GREATEST_BELOW_2_31 = 2.0**31 - 128


def _from_byte(code: Assembly, bits: Value, source: Attribute, result: Attribute) -> Value:
    octets = np.arange(256, dtype=np.uint8).view(lane_dtype(source))
    with np.errstate(all="ignore"):
        table = conversions.converter(source, result, "rint", False)(octets)
    entries = looked_up(code, table.view(f"u{table.nbytes // len(octets)}"), bits)
    return code.view(entries, f"i{8 * table.itemsize}")


def _between_integers(
    code: Assembly, bits: Value, source: Attribute, result: Attribute, saturate: bool
) -> Value:
    before, after = np.iinfo(lane_dtype(source)), np.iinfo(lane_dtype(result))
    if saturate or after.bits > before.bits:
        if after.min > before.min:
            bits = code.intrinsic("smax", bits, after.min)
        if after.max < before.max:
            bits = code.intrinsic(f"{sign_letter(source)}min", bits, after.max)
    return resized(code, bits, source, after.bits)


def _low_bits(code: Assembly, whole: Value) -> Value:
    """Of a finite float32 that is a whole number."""
    bits = floats.as_bits(code, whole)
    exponent = code.op("and", code.op("lshr", bits, 23), 0xFF)
    # With its leading 1 in bit 31, the significand is the number itself at this exponent.
    significand, excess = (
        code.op("or", code.op("shl", bits, 8), 2**31),
        code.op("sub", exponent, 158),
    )
    distance = code.intrinsic("smax", excess, code.op("sub", like(bits, 0), excess))
    count = code.op("and", distance, 31)
    left, right = code.op("shl", significand, count), code.op("lshr", significand, count)
    size = code.select(code.op("icmp sgt", excess, 0), left, right)
    size = code.select(code.op("icmp slt", distance, 32), size, 0)
    return code.select(code.op("icmp slt", bits, 0), code.op("sub", like(bits, 0), size), size)


def _to_integer(code: Assembly, whole: Value, result: Attribute, saturate: bool) -> Value:
    info = np.iinfo(lane_dtype(result))
    greatest = min(info.max, _GREATEST_BELOW_2_31)
    within = floats.clamped(code, floats.without_nan(code, whole), info.min, greatest)
    bits = code.cast("fptosi", within, "i32")
    if greatest < info.max:
        bits = code.select(code.op("fcmp ule", whole, greatest), bits, info.max)
    if not saturate:
        is_finite = code.op("fcmp one", code.intrinsic("fabs", whole), np.inf)
        bits = code.select(is_finite, _low_bits(code, whole), bits)
    return code.cast("trunc", bits, f"i{info.bits}")


def _to_fp4(code: Assembly, value: Value, magnitudes: Array, rounding: str) -> Value:
    """A value's place among the magnitudes is concave, so it is the least of a few lines."""
    value = floats.without_nan(code, value)
    size, place = code.intrinsic("fabs", value), like(value, len(magnitudes) - 1)
    slopes = 1 / np.diff(magnitudes)
    offsets = np.arange(len(slopes)) - slopes * magnitudes[:-1]
    for slope, offset in dict(zip(slopes, offsets, strict=True)).items():
        place = floats.at_most(code, place, code.intrinsic("fmuladd", size, slope, offset))
    whole = floats.integral(code, code.intrinsic("copysign", place, value), rounding)
    sign = code.op("shl", code.op("lshr", floats.as_bits(code, value), 31), 3)
    nibbles = code.op("or", code.cast("fptosi", code.intrinsic("fabs", whole), "i32"), sign)
    pairs = code.view(code.cast("trunc", nibbles, "i16"), "i32")
    return code.cast("trunc", code.op("or", pairs, code.op("lshr", pairs, 12)), "i8")


def _hybrid_threshold(code: Assembly, bits: Value, size: Value) -> Value:
    last, scale, offset = (0x3FFF, 2.0**-14, 0) if bits.bits == 32 else (1, 0.5, 0.25)
    random = code.cast("sitofp", code.op("and", bits, last), "float")
    is_small = code.op(
        "and", code.op("fcmp oge", size, 2.0**-23), code.op("fcmp olt", size, 2.0**-3)
    )
    is_far = code.op("or", is_small, code.op("fcmp oge", size, 2.0**4))
    return code.select(is_far, code.intrinsic("fmuladd", random, scale, offset), 0.5)


def _to_hifloat8(code: Assembly, bits: Value, value: Value, rounding: str, saturate: bool) -> Value:
    codes = conversions.hifloat8_magnitudes().argsort().astype(np.uint8)
    ladder = conversions.hifloat8_magnitudes()[codes].astype(np.float32)
    size = floats.at_most(code, code.intrinsic("fabs", floats.without_nan(code, value)), ladder[-1])
    # No rung has more than 3 fraction bits, so the others don't bear on which lies below.
    starts = np.arange(0, int(bits_of(ladder)[-1]) + 1, 2**20, dtype=np.uint32).view(np.float32)
    rungs = np.minimum(ladder.searchsorted(starts, side="right") - 1, len(ladder) - 2)
    below = looked_up(code, rungs.astype(np.uint8), code.op("lshr", floats.as_bits(code, size), 20))
    low, gap = (floats.as_float(code, looked_up(code, x, below)) for x in (ladder, np.diff(ladder)))
    cut = code.op("fdiv", code.op("fsub", size, low), gap)
    threshold = _hybrid_threshold(code, bits, size) if rounding == "hybrid" else 0.5
    rung = code.op("add", below, code.cast("zext", code.op("fcmp oge", cut, threshold), "i8"))
    if saturate:
        codes[codes == conversions.HIFLOAT8_INFINITY] = conversions.HIFLOAT8_GREATEST
    result = looked_up(code, codes, rung)
    is_negative = code.op("and", code.op("icmp slt", bits, 0), code.op("icmp ne", result, 0))
    result = code.select(is_negative, code.op("or", result, 0x80), result)
    nan = 0 if saturate else conversions.HIFLOAT8_NAN
    return code.select(code.op("fcmp ord", value, value), result, nan)


def converted(
    code: Assembly, bits: Value, source: Attribute, result: Attribute, rounding: str, saturate: bool
) -> Value:
    """As `conversions.converter`, on any number of lanes, without masks or poison."""
    if is_float(source):
        value = floats.widened(code, bits, source)
    elif source not in INTEGERS:
        return _from_byte(code, bits, source, result)
    elif is_float(result):
        real = "double" if source == i32 and rounding != "rint" else "float"
        value = code.cast(f"{sign_letter(source)}itofp", bits, real)
    else:
        return _between_integers(code, bits, source, result, saturate)
    if result in FP4_MAGNITUDES:
        return _to_fp4(code, value, FP4_MAGNITUDES[result], rounding)
    if result == ascv.hifloat8:
        return _to_hifloat8(code, bits, value, rounding, saturate)
    if result == f8E8M0FNU:
        return code.cast("trunc", code.op("lshr", bits, 7), "i8")
    if (dtype := lane_dtype(result)).kind in "iu":
        return _to_integer(code, floats.integral(code, value, rounding), result, saturate)
    if saturate:
        greatest = float(float_info(dtype).max)
        value = floats.clamped(code, floats.without_nan(code, value), -greatest, greatest)
    return floats.rounded(code, value, result, rounding)


def _conversion(code: Assembly, op: ascv.ConvertOperation, *operands: Value) -> Value:
    if isinstance(op, ascv.CastOp):
        return converted(code, operands[0], *op.pair, op.rounding.data, bool(op.sat))
    if op.narrows:
        return converted(code, lanewise(code, "mul", f32, *operands), f32, f16, "round", False)
    singles = (converted(code, each, f16, f32, "rint", False) for each in operands)
    return lanewise(code, "exp_sub", f32, *singles)


def _narrow(
    code: Assembly, op: ascv.ConvertOperation, sources: list[Register], mask: Mask
) -> Register:
    bits = _conversion(code, op, *(each.bits for each in sources))
    wide = f"i{8 * REGISTER_BYTES // bits.lanes}"
    poison = joined(code, (viewed(code, each, wide).poison for each in sources))
    result = chosen(code, Register(code.cast("zext", bits, wide), poison), None, mask)
    parts = result.bits, code.op("and", result.poison, 2**bits.bits - 1)
    placed = (code.op("shl", each, op.position * bits.bits) for each in parts)
    return Register(*(code.view(each, bits.element) for each in placed))


def _widen(
    code: Assembly, op: ascv.ConvertOperation, sources: list[Register], mask: Mask
) -> Register:
    lane_bytes = op.register.lane_bytes
    wide, skipped_bytes = f"i{8 * lane_bytes * ascv.CASTS[op.pair].ratio}", op.position * lane_bytes

    def lowered(lanes: Value) -> Value:
        """With the lane at the op's position first in each wide lane."""
        return code.op("lshr", code.view(lanes, wide), 8 * skipped_bytes)

    def picked(lanes: Value) -> Value:
        return code.cast("trunc", lowered(lanes), lanes.element)

    bits = _conversion(code, op, *(picked(each.bits) for each in sources))
    poison = code.cast("sext", picked(joined(code, (each.poison for each in sources))), wide)
    governing = Mask(
        lowered(mask.bits),
        None if mask.poison is None else lowered(mask.poison),
        None if mask.known is None else mask.known[skipped_bytes:],
    )
    result = chosen(code, Register(code.view(bits, wide), poison), None, governing)
    return viewed(code, result, bits.element)


def convert(code: Assembly, op: ascv.ConvertOperation, *operands: Any) -> Register:
    sources = [filled(code, each, op.register.lanes) for each in operands[:-1]]
    return (_narrow if op.narrows else _widen)(code, op, sources, operands[-1])

"""What `Cast` does to each element."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
from xdsl.dialects.builtin import bf16, f8E8M0FNU, f16, f32
from xdsl.ir import Attribute

from ..dialects import ascv
from .numerics import Array, DType, bits_of, dtype_of, float_info, is_float, narrow

FP4_MAGNITUDES: dict[Attribute, Array] = {
    ascv.fp4x2_e2m1: np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6]),
    ascv.fp4x2_e1m2: np.arange(8) / 4,
}

HIFLOAT8_INFINITY, HIFLOAT8_GREATEST, HIFLOAT8_NAN = 0x6F, 0x6E, 0x80
_BF16_NAN = 0x7FFF


def lane_dtype(element: Attribute) -> DType:
    """The types that only casts understand are held as their bytes."""
    dtype = dtype_of(element)
    return np.dtype(np.uint8) if dtype is None else dtype


def to_integral(values: Array, rounding: str) -> Array:
    """Round float64 values that have at most 32 significant bits."""
    if rounding == "round":
        return np.trunc(values + np.copysign(0.5, values))
    if rounding == "to_odd":
        whole = np.trunc(values)
        return np.where((whole != values) & (whole % 2 == 0), whole + np.sign(values), whole)
    return {"rint": np.rint, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc}[rounding](
        values
    )


def _saturated(values: Array, greatest: float) -> Array:
    return np.where(np.isnan(values), 0, values.clip(-greatest, greatest))


def _to_float(values: Array, dtype: DType, rounding: str, saturate: bool) -> Array:
    info, wide = float_info(dtype), values.astype(np.float64)
    greatest = float(info.max)
    if saturate:
        wide = _saturated(wide, greatest)
    last_place = np.maximum(np.frexp(wide)[1] - 1, info.minexp) - info.nmant
    rounded = np.ldexp(to_integral(np.ldexp(wide, -last_place), rounding), last_place)
    outwards = {"floor": wide < 0, "ceil": wide > 0}.get(rounding, rounding in ("rint", "round"))
    overflow = np.copysign(np.where(outwards | np.isinf(wide), np.inf, greatest), wide)
    return np.where(np.abs(rounded) > greatest, overflow, rounded).astype(np.float32).astype(dtype)


def _to_integer(values: Array, dtype: DType, rounding: str, saturate: bool) -> Array:
    info, whole = np.iinfo(dtype), to_integral(values.astype(np.float64), rounding)
    clamped = whole.clip(info.min, info.max)
    kept = clamped if saturate else np.where(np.isinf(whole), clamped, np.fmod(whole, 2.0**32))
    return np.where(np.isnan(whole), 0, kept).astype(np.int64).astype(dtype)


def _to_fp4(values: Array, magnitudes: Array, rounding: str) -> Array:
    wide = np.where(np.isnan(values), 0, values.astype(np.float64))
    place = np.copysign(np.interp(np.abs(wide), magnitudes, np.arange(8)), wide)
    # A value too small to survive the interpolation must still round away from 0.
    place = np.where(np.abs(place) < 1, wide / magnitudes[1], place)
    nibbles = np.abs(to_integral(place, rounding)).astype(np.uint8) | np.signbit(wide) << 3
    return (nibbles[..., ::2] | nibbles[..., 1::2] << 4).astype(np.uint8)


def _from_fp4(pairs: Array, magnitudes: Array) -> Array:
    nibbles = np.stack((pairs & 15, pairs >> 4), axis=-1).reshape(*pairs.shape[:-1], -1)
    return np.concatenate((magnitudes, -magnitudes))[nibbles].astype(lane_dtype(bf16))


def _hifloat8_magnitude(code: int) -> float:
    """After the sign, a prefix gives the exponent's width. The exponent has a sign, and then a
    magnitude without its leading 1. The code of infinity is read as if it were a number."""
    if code < 8:
        return 2.0 ** (code - 23) if code else 0.0
    exponent_bits = sum(code >= first for first in (0x10, 0x20, 0x40, 0x60))
    fraction_bits = min(3, 5 - exponent_bits)
    exponent = 0
    if exponent_bits:
        leading = 1 << (exponent_bits - 1)
        field = code >> fraction_bits & (2 * leading - 1)
        exponent = -field if field & leading else field | leading
    return 2.0**exponent * (1 + code % 2**fraction_bits / 2**fraction_bits)


@cache
def hifloat8_magnitudes() -> Array:
    return np.array([_hifloat8_magnitude(code) for code in range(128)])


def _from_hifloat8(codes: Array, dtype: DType) -> Array:
    values = np.concatenate((hifloat8_magnitudes(), -hifloat8_magnitudes()))
    values[[HIFLOAT8_INFINITY, HIFLOAT8_INFINITY | 0x80, HIFLOAT8_NAN]] = np.inf, -np.inf, np.nan
    return values[codes].astype(dtype)


def _to_hifloat8(values: Array, rounding: str, saturate: bool) -> Array:
    """Far from 1, `hybrid` compares what is cut off with the last bits of the source."""
    codes = hifloat8_magnitudes().argsort()
    ladder, wide = hifloat8_magnitudes()[codes], values.astype(np.float64)
    size = np.minimum(np.where(np.isnan(wide), 0, np.abs(wide)), ladder[-1])
    below = np.minimum(ladder.searchsorted(size, side="right") - 1, len(ladder) - 2)
    cut = (size - ladder[below]) / (ladder[below + 1] - ladder[below])
    threshold = np.array(0.5)
    if rounding == "hybrid":
        bits = bits_of(values)
        random = (bits & 0x3FFF) / 2**14 if values.itemsize == 4 else (2 * (bits & 1) + 1) / 4
        threshold = np.where((size < 2**-23) | ((size >= 2**-3) & (size < 2**4)), 0.5, random)
    code = codes[below + (cut >= threshold)]
    if saturate:
        code = np.where(code == HIFLOAT8_INFINITY, HIFLOAT8_GREATEST, code)
    code = np.where(code == 0, 0, code | np.signbit(wide) << 7)
    return np.where(np.isnan(wide), 0 if saturate else HIFLOAT8_NAN, code).astype(np.uint8)


def _to_e8m0(values: Array) -> Array:
    return (bits_of(values) >> 7).astype(np.uint8).view(lane_dtype(f8E8M0FNU))


def _from_e8m0(values: Array) -> Array:
    codes = bits_of(values).astype(np.uint16)
    return np.where(codes == 0xFF, np.uint16(_BF16_NAN), codes << 7).view(lane_dtype(bf16))


def converter(
    source: Attribute, result: Attribute, rounding: str, saturate: bool
) -> Callable[[Array], Array]:
    """Converts the last axis. It keeps its length, except that a byte of fp4 is two elements."""
    dtype = lane_dtype(result)
    if result in FP4_MAGNITUDES:
        return partial(_to_fp4, magnitudes=FP4_MAGNITUDES[result], rounding=rounding)
    if source in FP4_MAGNITUDES:
        return partial(_from_fp4, magnitudes=FP4_MAGNITUDES[source])
    if result == ascv.hifloat8:
        return partial(_to_hifloat8, rounding=rounding, saturate=saturate)
    if source == ascv.hifloat8:
        return partial(_from_hifloat8, dtype=dtype)
    if f8E8M0FNU in (source, result):
        return _to_e8m0 if result == f8E8M0FNU else _from_e8m0
    if not is_float(dtype):
        # Widening always saturates, which turns a negative i16 into 0 as a ui32.
        widens = dtype.itemsize > lane_dtype(source).itemsize and not is_float(lane_dtype(source))
        return partial(_to_integer, dtype=dtype, rounding=rounding, saturate=saturate or widens)
    if not ascv.CASTS[source, result].roundings:
        return partial(np.asarray, dtype=dtype)
    is_common = source == f32 and result in (f16, bf16) and rounding != "to_odd"
    return partial(
        narrow if is_common else _to_float, dtype=dtype, rounding=rounding, saturate=saturate
    )

"""Arm's floating-point instructions, after the pseudocode of its Architecture Reference Manual.

FPCR is 0: results round to nearest even, subnormals are kept and NaNs propagate.
"""

from collections.abc import Callable
from decimal import Context, Decimal
from functools import cache, wraps
from math import isqrt

import numpy as np

from .numerics import Array, DType, bits_of, float_info, fused_multiply_add, maximum, minimum
from .numerics import round_half_away as round_half_away

Function = Callable[..., Array]

_TRIG_TERMS = {
    2: ("3c00 b155 2030", "3c00 b800 293a"),
    4: (
        "3f800000 be2aaaab 3c088886 b95008b9 36369d6d",
        "3f800000 bf000000 3d2aaaa6 bab60705 37cd37cc",
    ),
    8: (
        "3ff0000000000000 bfc5555555555543 3f8111111110f30c bf2a01a019b92fc6 "
        "3ec71de351f3d22b be5ae5e2b60f7b91 3de5d8408868552f",
        "3ff0000000000000 bfe0000000000000 3fa5555555555536 bf56c16c16c13a0b "
        "3efa01a019b1e8d8 be927e4f7282f468 3e21ee96d2641b13 bda8f76380fbb401",
    ),
}
"""By lane width, the bits of the sine's and the cosine's (Arm: FPTrigMAddCoefficient)."""


def quiet_bit(dtype: DType) -> int:
    return 1 << (float_info(dtype).nmant - 1)


def _quieted(a: Array) -> Array:
    return np.where(np.isnan(a), (bits_of(a) | quiet_bit(a.dtype)).view(a.dtype), a)


def _is_quiet(a: Array) -> Array:
    return np.isnan(a) & (bits_of(a) & quiet_bit(a.dtype) != 0)


def with_nans(result: Array, *operands: Array) -> Array:
    """A NaN in `result` becomes the first signalling operand, first quiet one, or default NaN."""
    if not np.count_nonzero(is_nan := np.isnan(result)):
        return result
    chosen = np.full_like(result, np.nan)
    for each in reversed(operands):
        chosen = np.where(np.isnan(each), each, chosen)
    for each in reversed(operands):
        chosen = np.where(np.isnan(each) & ~_is_quiet(each), each, chosen)
    return np.where(is_nan, _quieted(chosen), result)


def propagating(function: Function) -> Function:
    @wraps(function)
    def compute(*operands: Array) -> Array:
        result = function(*operands)
        return with_nans(result, *operands) if result.dtype.kind == "f" else result

    return compute


def multiply_add(addend: Array, a: Array, b: Array) -> Array:
    result = fused_multiply_add(a, b, addend)
    if result.dtype.kind != "f" or not np.count_nonzero(np.isnan(result)):
        return result
    is_hidden = _is_quiet(addend) & _is_zero_times_infinity(a, b)
    return with_nans(result, np.where(is_hidden, a, addend), a, b)


def _is_zero_times_infinity(a: Array, b: Array) -> Array:
    return (np.isinf(a) & (b == 0)) | (np.isinf(b) & (a == 0))


def _preferring_numbers(function: Function) -> Function:
    def choose(a: Array, b: Array) -> Array:
        a_loses, b_loses = _is_quiet(a) & ~np.isnan(b), _is_quiet(b) & ~np.isnan(a)
        return with_nans(function(np.where(a_loses, b, a), np.where(b_loses, a, b)), a, b)

    return choose


maximum_number, minimum_number = _preferring_numbers(maximum), _preferring_numbers(minimum)


def scale(a: Array, power: Array) -> Array:
    powers = power.clip(-4096, 4096).astype(np.int32)
    return with_nans(np.ldexp(a.astype(np.float64), powers).astype(a.dtype), a)


def reciprocal_step(a: Array, b: Array) -> Array:
    result = with_nans(fused_multiply_add(-a, b, np.full_like(a, 2)), -a, b)
    return np.where(_is_zero_times_infinity(a, b), a.dtype.type(2), result)


def root_step(a: Array, b: Array) -> Array:
    # Halving the greater factor is exact, unless the product is too small to matter.
    is_greater = np.abs(a) > np.abs(b)
    halved, other = np.where(is_greater, a, b) / 2, np.where(is_greater, b, a)
    result = with_nans(fused_multiply_add(-halved, other, np.full_like(a, 1.5)), -a, b)
    return np.where(_is_zero_times_infinity(a, b), a.dtype.type(1.5), result)


RECIPROCALS = np.array([(2**19 // (2 * each + 1) + 1) // 2 for each in range(512)])
"""In 256ths, for the 512ths from a half up (Arm: RecipEstimate)."""
ROOTS = np.array(
    [
        (isqrt((2**28 - 1) // (2 * each + 1 if each < 256 else 2 * (each | 1))) + 1) // 2
        for each in range(512)
    ]
)
"""Likewise from a quarter up (Arm: RecipSqrtEstimate)."""


def _parts(a: Array) -> tuple[Array, Array, Array]:
    """Which lanes are finite and not zero; and their fractions, from a half up, and exponents."""
    is_plain = np.isfinite(a) & (a != 0)
    return is_plain, *np.frexp(np.where(is_plain, np.abs(a), 1).astype(np.float64))


def reciprocal_estimate(a: Array) -> Array:
    is_plain, fraction, exponent = _parts(a)
    estimate = np.ldexp(RECIPROCALS[(fraction * 512).astype(int)] / 256, -exponent)
    return np.where(is_plain, np.copysign(estimate.astype(a.dtype), a), 1 / a)


def root_estimate(a: Array) -> Array:
    is_plain, fraction, exponent = _parts(a)
    scaled = np.ldexp(fraction, 9 - exponent % 2).astype(int)
    estimate = np.ldexp(ROOTS[scaled] / 256, -((exponent + 1) // 2))
    return np.where(is_plain & (a > 0), estimate.astype(a.dtype), 1 / np.sqrt(a))


@cache
def power_fractions(lane_bytes: int) -> Array:
    """The fraction field of each 2^(i/n), to nearest."""
    count, exactly = 32 if lane_bytes == 2 else 64, Context(prec=40)
    one = 2 ** float_info(np.dtype(f"f{lane_bytes}")).nmant
    powers = (exactly.power(2, exactly.divide(each, count)) for each in range(count))
    fields = [round(exactly.multiply(each, Decimal(one))) - one for each in powers]
    return np.array(fields, f"u{lane_bytes}")


def exp_table(bits: Array) -> Array:
    table, info = power_fractions(bits.itemsize), float_info(np.dtype(f"f{bits.itemsize}"))
    exponent = bits // len(table) % 2**info.nexp
    return (exponent << info.nmant | table[bits % len(table)]).view(info.dtype)


def trig_square(a: Array, quadrant: Array) -> Array:
    return with_nans(np.where(quadrant & 1, -(a * a), a * a), a)


def trig_select(a: Array, quadrant: Array) -> Array:
    chosen = np.where(quadrant & 1, a.dtype.type(1), a)
    return np.where(quadrant & 2, -chosen, chosen)


@cache
def trig_terms(lane_bytes: int) -> Array:
    """The eight coefficients of the sine, and on a second row those of the cosine."""
    rows = [[int(word, 16) for word in row.split()] for row in _TRIG_TERMS[lane_bytes]]
    bits = np.array([row + [0] * (8 - len(row)) for row in rows], f"u{lane_bytes}")
    return bits.view(f"f{lane_bytes}")


def trig_step(term: int, a: Array, b: Array) -> Array:
    return multiply_add(trig_terms(a.itemsize)[np.signbit(b).astype(int), term], a, np.abs(b))


def convert(a: Array, dtype: DType) -> Array:
    if dtype.kind == "f":
        return (_quieted(a) if a.dtype.kind == "f" else a).astype(dtype)
    whole, limits = np.trunc(np.where(np.isnan(a), 0, a).astype(np.float64)), np.iinfo(dtype)
    is_above = whole >= float(limits.max + 1)
    within = np.where(is_above, 0, np.maximum(whole, limits.min)).astype(dtype)
    return np.where(is_above, dtype.type(limits.max), within)

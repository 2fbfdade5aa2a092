"""Element types as NumPy dtypes, and rounding between them."""

from functools import cache
from math import inf, isfinite
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import (
    Float8E4M3FNType,
    Float8E5M2Type,
    Float8E8M0FNUType,
    IndexType,
    IntegerType,
    Signedness,
    bf16,
    f16,
    f32,
    f64,
)
from xdsl.ir import Attribute

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

_NOT_IN_NUMPY: dict[Attribute, str] = {
    bf16: "bfloat16",
    Float8E4M3FNType(): "float8_e4m3fn",
    Float8E5M2Type(): "float8_e5m2",
    Float8E8M0FNUType(): "float8_e8m0fnu",
}


def _ml_dtypes() -> Any:
    import ml_dtypes  # Slow to import, so only kernels with its types pay for it.

    return ml_dtypes


def packed_e2m1_values(packed: Array) -> Array:
    """Rows of twice the length. The first of each byte is in its low bits."""
    octets = packed.view(np.uint8)
    codes = np.stack([octets & 15, octets >> 4], axis=-1).reshape(len(packed), 2 * packed.shape[1])
    return np.arange(16, dtype=np.uint8).view(_ml_dtypes().float4_e2m1fn).astype(np.float64)[codes]


def is_native(dtype: DType) -> bool:
    """Whether NumPy itself has the type, so that a file can hold it."""
    return dtype.type.__module__ == "numpy"


@cache
def dtype_of(element: Attribute) -> DType | None:
    """None for a type that the interpreter does not compute with."""
    if element in _NOT_IN_NUMPY:
        return np.dtype(getattr(_ml_dtypes(), _NOT_IN_NUMPY[element]))
    if isinstance(element, IndexType):
        return np.dtype(np.int64)
    if isinstance(element, IntegerType) and element.bitwidth in (1, 8, 16, 32, 64):
        sign = "u" if element == IntegerType(element.bitwidth, Signedness.UNSIGNED) else "i"
        return np.dtype(bool if element.bitwidth == 1 else f"{sign}{element.bitwidth // 8}")
    floats: dict[Attribute, str] = {f16: "f2", f32: "f4", f64: "f8"}
    return np.dtype(floats[element]) if element in floats else None


def is_float(dtype: DType) -> bool:
    return dtype.kind not in "biu"


def real_array(value: Any) -> Array | None:
    """A user's value as an array, if it is one of real numbers."""
    try:
        array = np.asarray(value)
    except ValueError:  # It is ragged.
        return None
    is_real = array.dtype.kind in "biuf" or array.dtype.name in _NOT_IN_NUMPY.values()
    return array if is_real else None


@cache
def float_info(dtype: DType) -> Any:
    return np.finfo(dtype) if is_native(dtype) else _ml_dtypes().finfo(dtype)


def bits_of(values: Array) -> Array:
    return values.view(f"u{values.dtype.itemsize}")


def _to_odd(rounded: Array, error: Array) -> Array:
    """Turn a rounding to nearest into one to odd, after which a second rounding is correct."""
    inexact_even = np.isfinite(rounded) & (error != 0) & (bits_of(rounded) & 1 == 0)
    towards = np.copysign(np.inf, error).astype(rounded.dtype)
    return np.where(inexact_even, np.nextafter(rounded, towards), rounded)


def round_once(values: Array, dtype: DType) -> Array:
    """Convert to a float type, to nearest even."""
    if not is_native(dtype):  # ml_dtypes goes through float32, and joins few of its own types.
        single = values.astype(np.float32)
        values = _to_odd(single, values - single) if values.dtype.itemsize > 4 else single
    return values.astype(dtype)


def _exact_multiply_add(a: float, b: float, addend: float) -> float:
    """In Python's integers, whose division rounds correctly."""
    if not (isfinite(a) and isfinite(b) and a and b):
        return a * b + addend
    if not isfinite(addend):
        return addend
    (p, q), (r, s), (t, u) = a.as_integer_ratio(), b.as_integer_ratio(), addend.as_integer_ratio()
    numerator = p * r * u + t * q * s
    try:
        return numerator / (q * s * u)
    except OverflowError:
        return inf if numerator > 0 else -inf


def fused_multiply_add(a: Array, b: Array, addend: Array) -> Array:
    """In float64 it is slow, and takes operands of one shape."""
    if not is_float(a.dtype):
        return a * b + addend
    if a.dtype.itemsize == 8:
        operands = (each.ravel().tolist() for each in (a, b, addend))
        return np.array(list(map(_exact_multiply_add, *operands))).reshape(a.shape)
    # The product is exact in float64, and Knuth's two-sum gives the error of the addition.
    product, wide = a.astype(np.float64) * b.astype(np.float64), addend.astype(np.float64)
    total = product + wide
    part = total - product
    return round_once(_to_odd(total, (product - (total - part)) + (wide - part)), a.dtype)


def narrow(values: Array, dtype: DType, rounding: str, saturate: bool) -> Array:
    """From float32 to a 16-bit float, as `Cast` does."""
    if saturate:
        greatest = np.float32(float_info(dtype).max)
        if not np.abs(values).max() <= greatest:
            values = np.where(np.isnan(values), np.float32(0), values.clip(-greatest, greatest))
    if rounding == "round":
        # Setting the last bit pushes a tie away from zero, and moves no other value across one.
        nudged = (bits_of(values) | np.uint32(1)).view(np.float32)
        return (nudged if saturate else np.where(np.isinf(values), values, nudged)).astype(dtype)
    nearest = values.astype(dtype)
    if rounding == "rint":
        return nearest
    back = nearest.astype(np.float32)
    overshot, towards = {
        "floor": (back > values, -np.inf),
        "ceil": (back < values, np.inf),
        "trunc": (np.abs(back) > np.abs(values), 0),
    }[rounding]
    return np.where(overshot, np.nextafter(nearest, dtype.type(towards)), nearest)


def round_half_away(x: Any) -> Any:
    return np.trunc(x) + np.copysign(np.abs(x - np.trunc(x)) >= 0.5, x)


def reciprocal_root(x: Any) -> Any:
    return 1 / np.sqrt(x)


def truncating_divide(a: Any, b: Any) -> Any:
    return (a - np.fmod(a, b)) // b


def maximum(a: Array, b: Array) -> Array:
    """NaN wins, and +0 is above -0."""
    result = np.maximum(a, b)
    return result if result.all() else np.where((a == 0) & (b == 0), a + b, result)


def minimum(a: Array, b: Array) -> Array:
    result = np.minimum(a, b)
    return result if result.all() else np.where((a == 0) & (b == 0), -(-a - b), result)

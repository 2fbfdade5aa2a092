"""The bounds of `error_bounds` for the commonest ops, in closed form and in float32.

They serve the pieces of large tensors, where floats narrower than f32 are held as f32. An operand
with no error is exact. A rule gives None where its form does not hold, and the general one applies.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import Operation

from .error_bounds import (
    RESCALES,
    SINGLE,
    ULPS_FLUSHING,
    ULPS_ROUNDED_ONCE,
    of_rescaled_narrowing,
    unit_error,
)
from .numerics import Array, DType, bits_of, float_info
from .scalar_semantics import required_dtype
from .tensors import Tensor

Rule = Callable[..., Tensor | None]

_EPSILON = unit_error(SINGLE, 1)
_TINY, _LEAST = float(float_info(SINGLE).tiny), float(float_info(SINGLE).smallest_subnormal)
_EXPONENT_BITS = np.uint32(0x7F800000)
_MOST_ROUNDABLE = 2.0**100
"""Rounding adds a number 2^16 times the size, which must not overflow."""
_SMALL_EXPONENT_ERROR = 2.0**-6
_LOG_OF_LEAST = 104


def is_zero(x: Tensor) -> bool:
    """Whether the whole piece is known to be exactly 0, as where a mask hides it."""
    return x.error is None and x.values.size == 1 and not x.values.item()


def size_of(values: Array) -> Array:
    """0 for infinities and NaN, since such values are compared exactly."""
    size = np.abs(values)
    return size if size.max() < np.inf else np.nan_to_num(size, posinf=0)


def _own(result: Array, ulps: int, underflow: float) -> Array:
    error = np.abs(result)
    error *= ulps * _EPSILON
    error += underflow
    return error


def _settled(result: Array, error: Array) -> Tensor | None:
    """The error of an infinity says only that it may have overflowed."""
    if not error.max() < np.inf:
        np.copyto(error, _LEAST, where=~np.isfinite(result))
        if not error.max() < np.inf:
            return None
    return Tensor(result, None, error)


def _sum(combine: np.ufunc, a: Tensor, b: Tensor) -> Tensor | None:
    error = _own(result := combine(a.values, b.values), ULPS_ROUNDED_ONCE, _LEAST)
    for operand in (a, b):
        if operand.error is not None:
            error += operand.error
    return _settled(result, error)


def _product(a: Tensor, b: Tensor) -> Tensor | None:
    error = _own(result := a.values * b.values, ULPS_ROUNDED_ONCE, _LEAST)
    for operand, other in ((a, b), (b, a)):
        if operand.error is not None:
            error += operand.error * np.abs(other.values)
    return _settled(result, error)


def _quotient(a: Tensor, b: Tensor) -> Tensor | None:
    of_a, of_b = (_TINY if x.error is None else x.error + _TINY for x in (a, b))  # Or flushed.
    size = np.abs(b.values)
    if not (least := size - of_b).min() > 0:
        return None
    error = _own(result := a.values / b.values, ULPS_FLUSHING, _TINY)
    error += of_a / size + np.abs(result) * (of_b / least)
    return _settled(result, error)


def _exp(x: Tensor) -> Tensor | None:
    result = np.exp(x.values)
    if x.error is None and x.values.max() == -np.inf:
        return Tensor(result)
    error = np.abs(x.values).clip(0, _LOG_OF_LEAST)
    error += ULPS_FLUSHING
    error *= _EPSILON
    most = 0 if x.error is None else float(x.error.max())
    if x.error is not None:  # Up to 1, e + e^2 is above expm1(e).
        error += x.error * (1 + min(most, _SMALL_EXPONENT_ERROR))
    error *= result
    if most > _SMALL_EXPONENT_ERROR:
        error = np.maximum(error, np.exp(x.values + x.errors) - result)
    error += _TINY
    return _settled(result, error)


def reach_past(extreme: Array, x: Tensor) -> Array:
    """How far the range of `x` passes a max or min that `x` took part in."""
    gap = np.abs(extreme - x.values)
    return np.fmax(gap.dtype.type(0) if x.error is None else x.error - gap, 0)


def extreme_of(choose: np.ufunc, a: Tensor, b: Tensor) -> Tensor:
    result = np.asarray(choose(a.values, b.values))
    if a.error is b.error is None:
        return Tensor(result)
    return Tensor(result, None, np.maximum(reach_past(result, a), reach_past(result, b)))


def _binade(values: Array, dtype: DType) -> Array:
    """The power of two that sets the step of `dtype` at each value."""
    powers = (bits_of(values) & _EXPONENT_BITS).view(SINGLE)
    return powers.clip(float(float_info(dtype).tiny), np.inf, out=powers)


def _rounded(values: Array, binade: Array, dtype: DType) -> Array:
    """Adding a number whose last bit is one step of `dtype` rounds to nearest even."""
    shift = binade * (1.5 * float(float_info(dtype).eps) / _EPSILON)
    result = values + shift
    result -= shift
    return result


def _narrowed(dtype: DType, x: Tensor) -> Tensor | None:
    """As `after_narrowing`. NumPy's own casts to f16 are many times slower."""
    if is_zero(x):
        return x
    info, values = float_info(dtype), x.values
    size = np.abs(values)
    high = size if x.error is None else size + x.error
    if not high.max() <= min(float(info.max), _MOST_ROUNDABLE):
        return None
    ours = _rounded(size, _binade(size, dtype), dtype)
    result, error = np.copysign(ours, values), np.abs(ours - size)
    if x.error is None:
        return Tensor(result, None, error)
    if RESCALES.get():
        return Tensor(result, None, error + x.error + of_rescaled_narrowing(high, dtype))
    low, binade = size - x.error, _binade(high, dtype)
    from_ours = _rounded(high, binade, dtype)
    from_ours -= ours
    ours -= _rounded(low, _binade(low, dtype), dtype)
    np.maximum(from_ours, ours, out=from_ours)
    error += x.error
    error += from_ours
    binade *= float(info.eps) / 2
    binade += x.error
    return Tensor(result, None, np.minimum(error, np.maximum(binade, from_ours), out=error))


def _widened(x: Tensor) -> Tensor:
    return x


_IN_SINGLE: dict[str, Rule] = {
    "arith.addf": partial(_sum, np.add),
    "arith.subf": partial(_sum, np.subtract),
    "arith.mulf": _product,
    "arith.divf": _quotient,
    "arith.maximumf": partial(extreme_of, np.maximum),
    "arith.minimumf": partial(extreme_of, np.minimum),
    "arith.extf": _widened,
    "math.exp": _exp,
}


def quick_rule(op: Operation) -> Rule | None:
    dtype = required_dtype(op.results[0].type, op)
    if isinstance(op, arith.TruncFOp):
        applies = dtype.itemsize == 2 and required_dtype(op.input.type, op) == SINGLE
        return partial(_narrowed, dtype) if applies else None
    return _IN_SINGLE.get(op.name) if dtype == SINGLE else None

"""For each element: how far a correct kernel's value may lie from the exact one, and from ours.

Each op passes on the errors of its operands, by being evaluated at both ends of their ranges, and
adds its own. So the bound grows just where a computation cancels, or decides on a near tie.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial, reduce
from typing import Any

import numpy as np
from xdsl.ir import Operation

from .numerics import Array, DType, float_info, is_float, round_once
from .scalar_semantics import Function, UndefinedError
from .tensors import Tensor

HALF, SINGLE = np.dtype(np.float16), np.dtype(np.float32)
F16_RUN: ContextVar[int | None] = ContextVar("f16_run", default=None)
"""What the compiled function says of its sums in f16; see `F16_SUMS_ATTR`."""
RESCALES: ContextVar[bool] = ContextVar("rescales", default=False)
"""Whether it has `RESCALES_ATTR`."""
_EXACT = {
    *("maximumf", "minimumf", "maxnumf", "minnumf", "absf", "negf", "copysign", "remf"),
    *("floor", "ceil", "round", "roundeven", "trunc", "bitcast", "extf"),
}
_ROUNDED_ONCE = {"addf", "subf", "mulf", "fma", "sitofp", "uitofp"}
_EXPONENTIAL = {"exp", "exp2", "powf", "fpowi"}
_FLUSHING = {"divf", "sqrt", "rsqrt", "log", "log2", "log10", *_EXPONENTIAL}
"""The chip has these, or their parts. They take subnormals for 0."""

ULPS_ROUNDED_ONCE, ULPS_FLUSHING, ULPS_EXPANDED = 2, 4, 12
_ABSOLUTE_ULPS_EXPANDED = 6
"""An approximation of erf or tanh errs by ulps of 1, whatever the size of its result."""


def _wide(values: Array) -> Array:
    return values.astype(np.float64)


def _gap(a: Array, b: Array) -> Array:
    """0 where both are infinite or either is NaN, since such values are compared exactly."""
    return np.fmax(np.abs(_wide(a) - _wide(b)), 0)


def _size(values: Array) -> Array:
    return np.nan_to_num(np.abs(_wide(values)), posinf=0)


def _ends(operand: Tensor) -> list[Array]:
    """The ends of an operand's range; floats come in float64."""
    values, errors = operand.values, operand.errors
    if values.dtype.kind == "b":
        return [values ^ (errors > 0)]
    if not is_float(values.dtype):
        step = np.minimum(np.ceil(errors), np.iinfo(values.dtype).max // 2).astype(values.dtype)
        return [np.minimum(values - step, values), np.maximum(values + step, values)]
    # An infinity with an error has overflowed, and stands for anything from the greatest float on.
    greatest, wide = float(float_info(values.dtype).max), _wide(values)
    overflowed, least = np.isinf(wide) & (errors > 0), np.copysign(greatest, wide)
    return [np.where(overflowed, least, wide + sign * errors) for sign in (-1, 1)]


def _inherited(function: Function, operands: Sequence[Tensor]) -> Array:
    centres = [_wide(x.values) if is_float(x.values.dtype) else x.values for x in operands]
    total, centre = np.zeros(()), None
    for position, operand in enumerate(operands):
        if operand.error is not None:
            try:
                centre = np.asarray(function(*centres)) if centre is None else centre
                ends = [
                    np.asarray(function(*centres[:position], end, *centres[position + 1 :]))
                    for end in _ends(operand)
                ]
                total = total + reduce(np.maximum, (_gap(end, centre) for end in ends))
            except UndefinedError as error:
                total = total + np.where(error.where | (operand.errors > 0), np.inf, 0)
    return total


def unit_error(dtype: DType, ulps: Any) -> Any:
    """The relative error of `ulps` in f32 or f64. Narrower floats are computed in f32, and then
    rounded by a whole ulp at most."""
    own = float(float_info(dtype).eps)
    return ulps * own if dtype.itemsize >= 4 else own + ulps * float(float_info(SINGLE).eps)


def _own(mnemonic: str, result: Array) -> Array:
    dtype, size, info = result.dtype, _size(result), float_info(result.dtype)
    if mnemonic in _ROUNDED_ONCE:
        error = size * unit_error(dtype, ULPS_ROUNDED_ONCE) + float(info.smallest_subnormal)
    elif mnemonic in _FLUSHING:
        # Scaling the operand of exp, as for exp2 and pow, errs in proportion to it.
        ulps = np.abs(np.log(size + (size == 0))) if mnemonic in _EXPONENTIAL else 0
        error = size * unit_error(dtype, ULPS_FLUSHING + ulps) + float(info.tiny)
    else:
        working = dtype if dtype.itemsize > 4 else SINGLE
        error = size * unit_error(dtype, ULPS_EXPANDED) + unit_error(
            working, _ABSOLUTE_ULPS_EXPANDED
        )
    return error


def _is_power_of_two(operand: Tensor) -> bool:
    return bool((np.frexp(_size(operand.values))[0] == 0.5).all() and not operand.errors.any())


def _only_scales(mnemonic: str, operands: Sequence[Tensor]) -> bool:
    factors = {"mulf": operands, "divf": operands[1:]}.get(mnemonic, ())
    return any(map(_is_power_of_two, factors))


def _of_scaling(mnemonic: str, result: Array, inherited: Array) -> Array:
    """A power of two changes no digit, unless the result may be subnormal."""
    size, info = _size(result), float_info(result.dtype)
    lost = float(info.tiny if mnemonic in _FLUSHING else info.smallest_subnormal)
    underflow = np.where(size - inherited <= float(info.tiny), lost, 0)
    return np.where(np.isinf(result), lost, underflow) + size * unit_error(
        SINGLE, ULPS_ROUNDED_ONCE
    )


def _flushed(operand: Tensor) -> Tensor:
    if not is_float(operand.values.dtype):
        return operand
    size = _size(operand.values)
    is_subnormal = (size < float(float_info(operand.values.dtype).tiny)) & (size > 0)
    if not is_subnormal.any():
        return operand
    return Tensor(operand.values, None, operand.errors + np.where(is_subnormal, size, 0))


def _half_step(size: Array, dtype: DType) -> Array:
    """The most that rounding to `dtype` changes a value up to `size`."""
    info = float_info(dtype)
    exponent = np.frexp(np.maximum(size, float(info.tiny)))[1]
    return np.where(size <= float(info.max), np.ldexp(float(info.eps) / 4, exponent), np.inf)


def of_rescaled_narrowing(size: Array, dtype: DType) -> Array:
    """The most that rounding any multiple of a value, from 1 up, changes that value."""
    info = float_info(dtype)
    return size * (float(info.eps) / 2) + float(info.smallest_subnormal) / 2


def after_narrowing(operand: Tensor, result: Array) -> Array:
    """A correct kernel rounds some value of the operand's range, or keeps it as it is."""
    error = operand.errors + _gap(result, operand.values)
    if operand.error is None:
        return error
    ends = _ends(operand)
    from_ours = reduce(np.maximum, (_gap(round_once(end, result.dtype), result) for end in ends))
    # Rounding moves a value by half a step at most. That is the better bound for a wide range.
    from_exact = operand.errors + _half_step(np.maximum(*map(np.abs, ends)), result.dtype)
    bound = np.minimum(error + from_ours, np.maximum(from_exact, from_ours))
    if not RESCALES.get():
        return bound
    size = _size(operand.values) + operand.errors
    return np.maximum(bound, error + of_rescaled_narrowing(size, result.dtype))


def _in_own_type(function: Function, dtype: DType, values: Array) -> Array:
    return function(values.astype(dtype))


def after_op(op: Operation, function: Function, operands: Sequence[Tensor], result: Array) -> Array:
    mnemonic = op.name.partition(".")[2]
    if mnemonic == "truncf":
        return after_narrowing(operands[0], result)
    if mnemonic == "extf":
        return operands[0].errors
    if mnemonic == "bitcast":
        return _inherited(partial(_in_own_type, function, operands[0].values.dtype), operands)
    error = _inherited(
        function, list(map(_flushed, operands)) if mnemonic in _FLUSHING else operands
    )
    if mnemonic == "tan":  # The ends of a range don't show a pole between them.
        to_pole = np.abs(np.cos(_wide(operands[0].values)))
        error = np.where(operands[0].errors >= to_pole, np.inf, error)
    if result.dtype.itemsize < 4 and _only_scales(mnemonic, operands):
        return error + _of_scaling(mnemonic, result, error)
    if is_float(result.dtype) and mnemonic not in _EXACT:
        error = error + _own(mnemonic, result)
    return error


def after_select(condition: Tensor, a: Tensor, b: Tensor) -> Array:
    either = _gap(a.values, b.values) + np.maximum(a.errors, b.errors)
    return np.where(condition.errors > 0, either, np.where(condition.values, a.errors, b.errors))


def summing_error(dtype: DType, count: Any) -> Any:
    """The relative error of `count` additions in any order. In a long sum, errors partly cancel.

    Narrow floats may be rounded a few times on the way. More would hide a dropped tail.
    """
    if dtype.itemsize < 4:
        levels = np.log2(np.maximum(count, 1))
        return summing_error(SINGLE, count) + unit_error(dtype, 1) * (1 + np.minimum(levels / 2, 2))
    return unit_error(dtype, 1) * (1 + np.minimum(count / 2, 4 * np.sqrt(count)))


def after_fold(
    combiner: str,
    fold: Callable[[np.ufunc, Array, Array], Array],
    combine: np.ufunc,
    initial: Tensor,
    terms: Tensor,
) -> Array:
    """`fold` takes a combining function, the initial values and the terms."""
    dtype = initial.values.dtype
    if combiner not in ("arith.addf", "arith.mulf"):
        return _inherited(partial(fold, combine), [initial, terms])
    counts = fold(np.add, np.zeros(initial.shape), np.broadcast_to(1.0, terms.shape))
    sizes = _size(initial.values), _size(terms.values)
    size = fold(combine, *sizes)
    if combiner == "arith.addf":
        return fold(combine, initial.errors, terms.errors) + size * summing_error(dtype, counts)
    greatest = fold(combine, sizes[0] + initial.errors, sizes[1] + terms.errors)
    return greatest * (1 + counts * unit_error(dtype, 1)) - size + float(float_info(dtype).tiny)


def _along_sum(factor: Array, total_of: Callable[[Array], Array]) -> list[Array]:
    """Its slices, along the first axis that `total_of` sums over."""
    probes = (np.ones(row) for row in 1 + np.eye(factor.ndim, dtype=int))
    axis = next((axis for axis, probe in enumerate(probes) if total_of(probe).size == 1), None)
    return [] if axis is None or not factor.size else np.split(factor, factor.shape[axis], axis)


def _of_f16_sums(
    multiply: Callable[[Array, Array], Array], left: Array, right: Array, start: Array, run: int
) -> Array:
    """Of sums that are rounded to f16 after each term, and begin anew after `run` terms.

    Each rounding errs by half a step of its partial sum at most. In a long sum they partly cancel,
    but for a drift, as when small terms are lost on a great sum. Summing in that way shows it.
    """
    lefts = _along_sum(_wide(left), lambda each: multiply(each, np.ones((1,) * right.ndim)))
    rights = _along_sum(_wide(right), lambda each: multiply(np.ones((1,) * left.ndim), each))
    total, greatest = _wide(start), float(float_info(HALF).max)
    drift = worst = squares = np.zeros(start.shape)
    for step, (a, b) in enumerate(zip(lefts, rights, strict=False), 1):
        # An overflow is no rounding error, and should show as a mismatch.
        exact = np.clip(np.nan_to_num(total + multiply(a, b)), -greatest, greatest)
        total, half_step = _wide(exact.astype(HALF)), _half_step(np.abs(exact), HALF)
        drift, worst, squares = drift + (total - exact), worst + half_step, squares + half_step**2
        total = total * (step % run > 0)
    return np.minimum(worst, np.abs(drift) + 4 * np.sqrt(squares))


def after_product(
    multiply: Callable[[Array, Array], Array],
    left: Tensor,
    right: Tensor,
    initial: Tensor,
    terms: int,
) -> Array:
    """`multiply` sums the products of two arrays like `left` and `right`."""
    a, b, dtype = _size(left.values), _size(right.values), initial.values.dtype
    error = initial.errors
    if left.error is not None or right.error is not None:
        error = error + multiply(a + left.errors, right.errors) + multiply(left.errors, b)
    if not is_float(dtype):
        return error
    size = multiply(a, b) + _size(initial.values)
    if (run := F16_RUN.get()) is not None:
        is_flushed = run > 0 and left.values.dtype == right.values.dtype == HALF
        if dtype == HALF or (is_flushed and dtype == SINGLE):
            start = np.zeros(initial.shape) if is_flushed else initial.values
            factors = left.values, right.values
            error = error + _of_f16_sums(multiply, *factors, start, run if is_flushed else terms)
    if dtype.itemsize >= 4:
        return error + size * summing_error(dtype, terms + 1) + float(float_info(dtype).tiny)
    own = of_narrow_product(
        multiply(_wide(left.values), _wide(right.values)), initial.values, dtype
    )
    return error + size * summing_error(SINGLE, terms + 1) + own


def of_narrow_product(total: Array, initial: Array, dtype: DType) -> Array:
    """It is summed in f32, and may be rounded before it joins the initial value."""
    rounded = _size(total) + _size(initial)
    return rounded * unit_error(dtype, 1) * 2 + float(float_info(dtype).smallest_subnormal)


def after_softmax(x: Tensor, axis: int, exact: Array, result: Array) -> Array:
    """Subtracting the greatest element rounds, and exp makes that error a relative one."""
    working = result.dtype if result.dtype.itemsize > 4 else SINGLE
    ulps = 2 * ULPS_FLUSHING + 2 * np.abs(np.log(exact + (exact == 0)))
    own = np.where(exact > 0, np.expm1(x.errors), 0) + unit_error(working, ulps)
    of_sum = (own * exact).sum(axis, keepdims=True) + summing_error(working, x.shape[axis])
    error = np.fmax(exact * (own + of_sum), 0) + float(float_info(working).tiny)
    return after_narrowing(Tensor(exact, None, error), result)


def of_number(value: Array, relative: float = 0) -> Array | None:
    """Of a constant or a scalar. An oracle may know it to more digits than its type holds."""
    if not is_float(value.dtype):
        return None
    size = _size(value)
    is_short = np.frexp(size)[0] * 16 % 1 == 0
    return size * np.maximum(
        relative, np.where(is_short, 0, float(float_info(value.dtype).eps) / 2)
    )

"""What each vector instruction computes, once, in NumPy. Lanes are the last axis.

Any axes before it are trips of a loop. Masks and poison are applied by the caller.
"""

import operator
from collections.abc import Callable
from functools import partial

import numpy as np
from xdsl.ir import Operation

from ..dialects import ascv
from ..targets.chips import REGISTER_BLOCKS
from .conversions import to_integral
from .numerics import Array, bits_of, float_info, fused_multiply_add, is_float, maximum, minimum

Function = Callable[..., Array]


def _flushed(values: Array) -> Array:
    return values * (~(np.abs(values) < float_info(values.dtype).tiny))


def _special(function: Function, *operands: Array) -> Array:
    """Computed in float64 and rounded once, with subnormals flushed to zero going in and out."""
    wide = (_flushed(operand).astype(np.float64) for operand in operands)
    return _flushed(function(*wide).astype(operands[0].dtype))


def _exp(values: Array) -> Array:
    result = np.exp(values, dtype=np.float64).astype(values.dtype)
    result[result < float_info(result.dtype).tiny] = 0
    return result


def _exp_sub(a: Array, b: Array) -> Array:
    return _exp(a - b)


def _with_subnormals(function: Function, *operands: Array) -> Array:
    return function(*(each.astype(np.float64) for each in operands)).astype(operands[0].dtype)


def _divide(a: Array, b: Array) -> Array:
    if is_float(a.dtype):
        return _special(np.divide, a, b)
    return np.trunc(a / np.where(b == 0, 1.0, b)).astype(np.int64).astype(a.dtype)


def truncate(rounding: str, a: Array) -> Array:
    return to_integral(a.astype(np.float64), rounding).astype(a.dtype)


def _relu(a: Array) -> Array:
    return maximum(a, np.zeros((), a.dtype))


def _abs_sub(a: Array, b: Array) -> Array:
    return np.abs(a - b)


def _not(a: Array) -> Array:
    return (~bits_of(a)).view(a.dtype)


def _shift_left(a: Array, count: Array) -> Array:
    return (a.astype(np.int64) << count.clip(0, 8 * a.itemsize)).astype(a.dtype)


def _shift_right(a: Array, count: Array) -> Array:
    return (a.astype(np.int64) >> count.clip(0, 8 * a.itemsize)).astype(a.dtype)


def _mul_add_dst(addend: Array, a: Array, b: Array) -> Array:
    return fused_multiply_add(a, b, addend)


LANEWISE: dict[type[Operation], Function] = {
    ascv.AddOp: np.add,
    ascv.AddsOp: np.add,
    ascv.SubOp: np.subtract,
    ascv.MulOp: np.multiply,
    ascv.MulsOp: np.multiply,
    ascv.DivOp: _divide,
    ascv.MaxOp: maximum,
    ascv.MaxsOp: maximum,
    ascv.MinOp: minimum,
    ascv.MinsOp: minimum,
    ascv.AbsOp: np.abs,
    ascv.NegOp: np.negative,
    ascv.ExpOp: _exp,
    ascv.ExpSubOp: _exp_sub,
    ascv.LnOp: partial(_special, np.log),
    ascv.SqrtOp: partial(_special, np.sqrt),
    ascv.MulAddDstOp: _mul_add_dst,
    ascv.AxpyOp: _mul_add_dst,
    ascv.MulDstAddOp: fused_multiply_add,
    ascv.ReluOp: _relu,
    ascv.AbsSubOp: _abs_sub,
    ascv.AndOp: np.bitwise_and,
    ascv.OrOp: np.bitwise_or,
    ascv.XorOp: np.bitwise_xor,
    ascv.NotOp: _not,
    ascv.ShiftLeftOp: _shift_left,
    ascv.ShiftLeftsOp: _shift_left,
    ascv.ShiftRightOp: _shift_right,
    ascv.ShiftRightsOp: _shift_right,
}

KEEPING_SUBNORMALS: dict[type[Operation], Function] = {
    ascv.DivOp: partial(_with_subnormals, np.divide),
    ascv.ExpOp: partial(_with_subnormals, np.exp),
    ascv.LnOp: partial(_with_subnormals, np.log),
    ascv.SqrtOp: partial(_with_subnormals, np.sqrt),
}


def lanewise_function(op: ascv.LanewiseOperation) -> Function | None:
    if isinstance(op, ascv.TruncateOp):
        return partial(truncate, op.rounding.data)
    if isinstance(op, ascv.ApproximateOperation) and op.keeps_subnormals:
        return KEEPING_SUBNORMALS[type(op)]
    return LANEWISE.get(type(op))


COMBINERS: dict[str, Function] = {"sum": np.add, "add": np.add, "max": maximum, "min": minimum}

COMPARISONS: dict[str, Function] = {
    name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}


def _running_sum(rows: Array) -> Array:
    if rows.dtype == np.float32:  # `reduce` adds whole rows in order, but widens 16-bit floats.
        return np.add.reduce(rows, initial=-0.0)
    return np.add.accumulate(rows, dtype=rows.dtype)[-1]


def _extreme(quick: np.ufunc, function: Function, rows: Array) -> Array:
    if (result := quick.reduce(rows)).all():  # NumPy differs only in the sign of a zero.
        return result
    while len(rows) > 1:
        count = (len(rows) + 1) // 2
        rows = function(rows[:count], rows[-count:])
    return rows[0]


FOLDS: dict[type[Operation], Function] = {
    ascv.AddOp: _running_sum,
    ascv.MaxOp: partial(_extreme, np.maximum, maximum),
    ascv.MinOp: partial(_extreme, np.minimum, minimum),
}
"""The result of applying the op down the first axis, one row after another."""


def duplicate(value: Array, lanes: int) -> Array:
    return value.repeat(lanes, axis=-1)


def arange(start: Array, lanes: int, decreasing: bool = False) -> Array:
    return start + np.arange(lanes)[:: -1 if decreasing else 1].astype(start.dtype)


def spread(values: Array, ratio: int, position: int = 0) -> Array:
    """Lane i goes to lane `ratio` * i + `position`, and the others are 0."""
    result = np.zeros((*values.shape[:-1], values.shape[-1] * ratio), values.dtype)
    result[..., position::ratio] = values
    return result


def interleave(a: Array, b: Array) -> tuple[Array, Array]:
    lanes = a.shape[-1]
    both = np.stack(np.broadcast_arrays(a, b), axis=-1)
    both = both.reshape(*both.shape[:-2], 2 * lanes)
    return both[..., :lanes], both[..., lanes:]


def deinterleave(a: Array, b: Array) -> tuple[Array, Array]:
    both = np.concatenate((a, b) if a.shape == b.shape else np.broadcast_arrays(a, b), axis=-1)
    return both[..., 0::2], both[..., 1::2]


def padded(values: Array, lanes: int, first: int = 0) -> Array:
    """The values from lane `first` on, and 0 in the other lanes."""
    result = np.zeros((*values.shape[:-1], lanes), values.dtype)
    result[..., first : first + values.shape[-1]] = values
    return result


def pack(values: Array, high: bool) -> Array:
    """The even lanes, side by side in one half."""
    lanes = values.shape[-1]
    return padded(values[..., ::2], lanes, lanes // 2 * high)


def half(values: Array, high: bool) -> Array:
    return np.split(values, 2, axis=-1)[high]


def take_lanes(values: Array, index: Array) -> Array:
    return np.take_along_axis(*np.broadcast_arrays(values, index), axis=-1)


def identity_of(kind: str, values: Array) -> Array:
    """What a reduction counts an inactive lane as."""
    dtype = values.dtype
    ends = (-np.inf, np.inf) if is_float(dtype) else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.array({"sum": 0, "max": ends[0], "min": ends[1]}[kind], dtype)


def reduce_tree(kind: str, values: Array, results: int) -> Array:
    """Combine adjacent lanes, level by level, until so many are left."""
    while values.shape[-1] > results:
        values = COMBINERS[kind](values[..., ::2], values[..., 1::2])
    return values


def first_holder(values: Array, extreme: Array, active: Array) -> Array:
    """The number of the first active lane that holds `extreme`, as raw bits of the lanes' type."""
    holds = ((bits_of(values) == bits_of(extreme)) | (values != values)) & active
    return holds.argmax(axis=-1, keepdims=True).astype(f"u{values.itemsize}").view(values.dtype)


def arranged(mode: str, elements: Array, lanes: int) -> Array:
    """The lanes that a load of this mode makes of the elements that it reads."""
    ratio = lanes // elements.shape[-1]
    match mode:
        case "unpack" | "unpack4":
            return spread(elements, ratio)
        case "broadcast" | "per_block" | "upsample":
            return elements.repeat(ratio, axis=-1)
        case "block":
            return np.tile(elements, REGISTER_BLOCKS)
        case "downsample":
            return elements[..., ::2]
        case _:
            return elements

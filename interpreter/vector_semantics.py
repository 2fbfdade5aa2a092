"""What each vector instruction computes, once, in NumPy. Lanes are the last axis.

Any axes before it are trips of a loop. Masks and poison are applied by the caller.
"""

import operator
from collections.abc import Callable
from functools import partial

import numpy as np
from xdsl.ir import Operation

from ..dialects import ascv
from .numerics import Array, float_info, fused_multiply_add, maximum, minimum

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


def _mul_add_dst(addend: Array, a: Array, b: Array) -> Array:
    return fused_multiply_add(a, b, addend)


LANEWISE: dict[type[Operation], Function] = {
    ascv.AddOp: np.add,
    ascv.AddsOp: np.add,
    ascv.SubOp: np.subtract,
    ascv.MulOp: np.multiply,
    ascv.MulsOp: np.multiply,
    ascv.DivOp: partial(_special, np.divide),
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
}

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
        half = (len(rows) + 1) // 2
        rows = function(rows[:half], rows[-half:])
    return rows[0]


FOLDS: dict[type[Operation], Function] = {
    ascv.AddOp: _running_sum,
    ascv.MaxOp: partial(_extreme, np.maximum, maximum),
    ascv.MinOp: partial(_extreme, np.minimum, minimum),
}
"""The result of applying the op down the first axis, one row after another."""


def duplicate(value: Array, lanes: int) -> Array:
    return value.repeat(lanes, axis=-1)


def arange(start: Array, lanes: int) -> Array:
    return start + np.arange(lanes).astype(start.dtype)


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

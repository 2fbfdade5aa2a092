"""What each `ascm` instruction computes. Values have a row for each repeat, of its active lanes."""

from collections.abc import Callable
from functools import partial

import numpy as np
from xdsl.dialects.builtin import f32
from xdsl.ir import Operation

from ..dialects import ascm, ascv
from ..targets.chips import REGISTER_BLOCKS
from . import vector_semantics as semantics
from .conversions import converter, lane_dtype
from .numerics import Array, is_float
from .values import Register, if_any, joined, worst_of_each

Meaning = Callable[..., Register]
"""Takes the numbers of the active lanes, what the instruction reads, and its scalar."""

_ON_REGISTERS: dict[type[Operation], type[Operation]] = {
    **{
        getattr(ascm, name): getattr(ascv, name)
        for name in ascm.__all__
        if name.endswith("Op") and getattr(ascv, name, None) in semantics.LANEWISE
    },
    ascm.FusedMulAddOp: ascv.MulDstAddOp,
}
"""The instructions that compute what one on registers does."""


def is_on_bits(op: ascm.Instruction, operand: ascm.Operand) -> bool:
    """Whether each bit has a poison of its own."""
    return operand.port.holds == "bits" or isinstance(op, ascm.AndOp | ascm.OrOp | ascm.NotOp)


def lane_function(op: ascm.Instruction) -> semantics.Function | None:
    if isinstance(op, ascm.CompareOperation):
        return semantics.COMPARISONS[op.predicate.data]
    if isinstance(op, ascm.NotOp):  # Like `And` and `Or`, it is given a lane for each bit.
        return np.logical_not
    if not isinstance(op, ascm.CastOp):
        return semantics.LANEWISE.get(_ON_REGISTERS.get(type(op), Operation))
    rounding = "rint" if op.keyword == ascm.NO_ROUNDING else op.rounding.data
    if op.element == op.target == f32:
        return partial(semantics.truncate, rounding)
    return converter(op.element, op.target, rounding, not is_float(lane_dtype(op.target)))


def _lanewise(function: semantics.Function, _: Array, *sources: Register) -> Register:
    lanes = function(*(each.lanes for each in sources))
    return Register(lanes, joined(each.poison for each in sources))


def folded(function: semantics.Function, _: Array, rows: Register, total: Register) -> Register:
    """Each repeat sees what the one before it wrote."""
    lanes = total.lanes[0]
    for row in rows.lanes:
        lanes = function(row, lanes)
    poison = joined((rows.poison, total.poison))
    return Register(lanes, None if poison is None else poison.max(axis=0))


def _select(_: Array, bits: Register, a: Register, b: Register) -> Register:
    poison = None
    if any(each.poison is not None for each in (bits, a, b)):
        poison = np.maximum(np.where(bits.lanes, a.lane_poison, b.lane_poison), bits.lane_poison)
    return Register(np.where(bits.lanes, a.lanes, b.lanes), if_any(poison))


def _reduce(op: ascm.ReduceOperation, active: Array, source: Register) -> Register:
    kind, count = op.kind.data, 1 if isinstance(op, ascm.ReduceRepeatOp) else REGISTER_BLOCKS
    written = np.unique(active * count // op.lanes)

    def whole(values: Array, fill: Array | int) -> Array:
        rows = np.full((len(values), op.lanes), fill, values.dtype)
        rows[:, active] = values
        return rows

    lanes = whole(source.lanes, semantics.identity_of(kind, source.lanes))
    poison = source.poison
    if poison is not None:
        poison = worst_of_each(whole(poison, 0), op.lanes // count)[:, written]
    return Register(semantics.reduce_tree(kind, lanes, count)[:, written], poison)


def _brcb(block_lanes: int, _: Array, source: Register) -> Register:
    return source.moved(lambda each: each.repeat(block_lanes, axis=-1))


def _ramp(active: Array, first: Register) -> Register:
    return Register(semantics.arange(first.lanes, len(active)))


def _transpose(_: Array, source: Register) -> Register:
    side = ascm.TransposeOp.SIDE
    return source.moved(lambda each: each.reshape(side, side).T.reshape(1, -1))


def meaning_of(op: ascm.Instruction) -> Meaning:
    """A gather's table is read by the caller, which leaves a move."""
    match op:
        case ascm.SelectOperation():
            return _select
        case ascm.ReduceOperation():
            return partial(_reduce, op)
        case ascm.BrcbOp():
            return partial(_brcb, op.lanes // REGISTER_BLOCKS)
        case ascm.RampOp():
            return _ramp
        case ascm.TransposeOp():
            return _transpose
        case _:
            return partial(_lanewise, lane_function(op) or np.asarray)

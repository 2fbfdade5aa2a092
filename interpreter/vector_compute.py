"""Executable forms of the instructions that touch no memory: semantics plus masks and poison."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..dialects import ascv
from ..targets.chips import REGISTER_BYTES
from . import vector_semantics as semantics
from .machine import Machine
from .numerics import Array, narrow
from .scalar_semantics import required_dtype
from .values import POISON_DTYPE, Mask, Register, if_any, joined

Instruction = Callable[..., Any]
"""Takes the machine and the op's operands, and returns its result or a tuple of them."""

_UINT32_MAX = 2**32 - 1


def masked(lanes: Array, poison: Array | None, mask: Mask, lane_bytes: int) -> Register:
    """Zero the inactive lanes, which clears their poison."""
    if (active := mask.active(lane_bytes)) is not None:
        lanes = np.where(active, lanes, lanes.dtype.type(0))
        poison = None if poison is None else if_any(poison * active)
    if mask.poison is not None:
        poison = joined((poison, mask.lane_poison(lane_bytes)))
    if poison is not None and poison.shape != lanes.shape:
        lanes, poison = np.broadcast_arrays(lanes, poison)
    return Register(lanes, poison)


def _lanes(operand: Any) -> Array:
    return operand.lanes if type(operand) is Register else np.asarray(operand)[..., None]


def _apply(function: semantics.Function, operands: tuple[Any, ...], lane_bytes: int) -> Register:
    *sources, mask = operands
    poison = joined(source.poison for source in sources if type(source) is Register)
    return masked(function(*map(_lanes, sources)), poison, mask, lane_bytes)


def _lanewise(op: ascv.LanewiseOperation) -> Instruction:
    function, lane_bytes = semantics.LANEWISE[type(op)], op.register.lane_bytes

    def compute(_: Machine, *operands: Any) -> Register:
        return _apply(function, operands, lane_bytes)

    return compute


def _compare(op: ascv.CompareOperation) -> Instruction:
    function, lane_bytes = semantics.COMPARISONS[op.predicate.data], op.register.lane_bytes

    def compare(_: Machine, *operands: Any) -> Mask:
        result = _apply(function, operands, lane_bytes)
        poison = None if result.poison is None else semantics.spread(result.poison, lane_bytes)
        return Mask(semantics.spread(result.lanes, lane_bytes), poison)

    return compare


def _select(op: ascv.SelectOp) -> Instruction:
    lane_bytes = op.register.lane_bytes

    def select(_: Machine, a: Register, b: Register, mask: Mask) -> Register:
        active = mask.bits[..., ::lane_bytes]
        lanes = np.where(active, a.lanes, b.lanes)
        poison = joined(
            (
                None if a.poison is None else a.poison * active,
                None if b.poison is None else b.poison * ~active,
                mask.lane_poison(lane_bytes),
            )
        )
        poison = if_any(poison)
        return Register(lanes, None if poison is None else np.broadcast_to(poison, lanes.shape))

    return select


def _cast(op: ascv.CastOp) -> Instruction:
    dtype, position = required_dtype(ascv.register_type(op.result).element, op), int(bool(op.odd))
    lane_bytes, rounding, saturate = op.register.lane_bytes, op.rounding.data, bool(op.sat)

    def narrowing(_: Machine, source: Register, mask: Mask) -> Register:
        result = masked(
            narrow(source.lanes, dtype, rounding, saturate), source.poison, mask, lane_bytes
        )
        poison = None if result.poison is None else semantics.spread(result.poison, 2, position)
        return Register(semantics.spread(result.lanes, 2, position), poison)

    def widening(_: Machine, source: Register, mask: Mask) -> Register:
        active = masked(source.lanes, source.poison, mask, lane_bytes)
        poison = None if active.poison is None else if_any(active.poison[..., position::2])
        return Register(active.lanes[..., position::2].astype(dtype), poison)

    return narrowing if op.narrows else widening


def _shuffle(op: ascv.ShuffleOperation) -> Instruction:
    function = semantics.interleave if isinstance(op, ascv.InterleaveOp) else semantics.deinterleave

    def shuffle(_: Machine, a: Register, b: Register) -> tuple[Register, ...]:
        lanes = function(a.lanes, b.lanes)
        if a.poison is None and b.poison is None:
            return tuple(map(Register, lanes))
        poisons = (
            np.zeros(r.lanes.shape, POISON_DTYPE) if r.poison is None else r.poison for r in (a, b)
        )
        return tuple(map(Register, lanes, map(if_any, function(*poisons))))

    return shuffle


def _fill(function: semantics.Function, lanes: int, _: Machine, scalar: Any) -> Register:
    return Register(function(_lanes(scalar), lanes))


def _fixed(mask: Mask, _: Machine) -> Mask:
    return mask


def _prefix_mask(count: Any, lane_bytes: int) -> Mask:
    lanes = np.arange(REGISTER_BYTES // lane_bytes) < np.asarray(count)[..., None]
    return Mask(semantics.spread(lanes, lane_bytes))


def _update_mask(op: ascv.UpdateMaskOp) -> Instruction:
    lane_bytes, lanes = op.lane_bytes, op.lanes

    def update_mask(machine: Machine, count: Any) -> tuple[Mask, Any]:
        if ((count < 0) | (count > _UINT32_MAX)).any():
            machine.fault(op, "field-range", f"the lane count {count} does not fit a uint32_t")
        return _prefix_mask(count, lane_bytes), np.maximum(count - lanes, 0)

    return update_mask


def compute_instruction(op: ascv.VectorOperation) -> Instruction | None:
    match op:
        case ascv.CompareOperation():
            return _compare(op)
        case ascv.LanewiseOperation():
            return _lanewise(op)
        case ascv.SelectOp():
            return _select(op)
        case ascv.CastOp():
            return _cast(op)
        case ascv.ShuffleOperation():
            return _shuffle(op)
        case ascv.DuplicateOp():
            return partial(_fill, semantics.duplicate, op.register.lanes)
        case ascv.ArangeOp():
            return partial(_fill, semantics.arange, op.register.lanes)
        case ascv.CreateMaskOp():
            return partial(_fixed, _prefix_mask(op.active_lanes, op.lane_bytes))
        case ascv.UpdateMaskOp():
            return _update_mask(op)
        case _:
            return None

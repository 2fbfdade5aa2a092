"""Executable forms of the instructions that touch no memory: semantics plus masks and poison."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from xdsl.dialects.builtin import IntegerType, f16, f32

from ..dialects import ascv
from ..targets.chips import REGISTER_BLOCKS, REGISTER_BYTES
from . import vector_semantics as semantics
from .conversions import FP4_MAGNITUDES, converter, lane_dtype
from .machine import Machine
from .numerics import Array, DType
from .values import (
    NO_BYTES,
    Mask,
    Register,
    StoreStream,
    if_any,
    joined,
    masked,
    selected,
    shuffled,
    worst_of_each,
)
from .vector_masks import mask_instruction, without_machine

Instruction = Callable[..., Any]
"""Takes the machine and the op's operands, and returns its result or a tuple of them."""


def _lanes(operand: Any, dtype: DType | None = None) -> Array:
    """A scalar becomes one lane. A signless one gives its bits to an unsigned `dtype`."""
    if type(operand) is Register:
        return operand.lanes
    lane = np.asarray(operand)[..., None]
    return lane if dtype is None else lane.astype(dtype, copy=False)


def _poison(sources: list[Any]) -> Array | None:
    return joined(source.poison for source in sources if type(source) is Register)


def _applier(op: ascv.ComputeOperation, function: semantics.Function) -> Instruction:
    lane_bytes, dtype = op.register.lane_bytes, lane_dtype(op.register.element)

    def compute(_: Machine, *operands: Any) -> Register:
        *sources, mask = operands
        lanes = function(*[_lanes(source, dtype) for source in sources])
        return masked(lanes, _poison(sources), mask, lane_bytes)

    return compute


def _partly_defined(op: ascv.LanewiseOperation, function: semantics.Function) -> Instruction:
    """An integer division or a shift. Junk lanes take part too, so nothing here is a fault."""
    divides, lane_bytes = isinstance(op, ascv.DivOp), op.register.lane_bytes
    cause = f"{op.name} {'divides by zero' if divides else 'has a negative count'} in lane"

    def compute(machine: Machine, a: Register, b: Any, mask: Mask) -> Register:
        right, poison = _lanes(b), _poison([a, b])
        lanes, undefined = function(a.lanes, right), right == 0 if divides else right < 0
        if machine.sanitize and undefined.any():
            bad = np.broadcast_to(undefined, lanes.shape) & mask.bits[..., ::lane_bytes]
            stamp = machine.new_poison(
                op, "undefined", bad, lambda lane: f"{cause} {lane % bad.shape[-1]}"
            )
            poison = if_any(joined((poison, stamp)))
        return masked(lanes, poison, mask, lane_bytes)

    return compute


def _lanewise(op: ascv.LanewiseOperation) -> Instruction | None:
    if (function := semantics.lanewise_function(op)) is None:
        return None
    divides = isinstance(op, ascv.DivOp) and isinstance(op.register.element, IntegerType)
    shifts = isinstance(op, ascv.ShiftOperation | ascv.ScalarShiftOperation)
    return (_partly_defined if divides or shifts else _applier)(op, function)


def _compare(op: ascv.CompareOperation) -> Instruction:
    holds = _applier(op, semantics.COMPARISONS[op.predicate.data])
    to_bits = partial(semantics.spread, ratio=op.register.lane_bytes)

    def compare(machine: Machine, *operands: Any) -> Mask:
        return Mask.of(holds(machine, *operands).moved(to_bits))

    return compare


def _conversion(op: ascv.ConvertOperation) -> semantics.Function:
    if isinstance(op, ascv.CastOp):
        return converter(*op.pair, op.rounding.data, bool(op.sat))
    to_f16, exp_sub = converter(f32, f16, "round", False), semantics.LANEWISE[ascv.ExpSubOp]

    def muls_cast(a: Array, scalar: Array) -> Array:
        return to_f16(a * scalar)

    def exp_sub_widen(a: Array, b: Array) -> Array:
        return exp_sub(a.astype(np.float32), b.astype(np.float32))

    return muls_cast if op.narrows else exp_sub_widen


def _convert(op: ascv.ConvertOperation) -> Instruction:
    function, position = _conversion(op), op.position
    ratio, source_bytes = ascv.CASTS[op.pair].ratio, op.register.lane_bytes
    pairs = 2 if FP4_MAGNITUDES.keys() & op.pair else 1

    def narrowing(_: Machine, *operands: Any) -> Register:
        *sources, mask = operands
        if (poison := _poison(sources)) is not None and pairs > 1:
            poison = worst_of_each(poison, pairs)
        result = masked(function(*map(_lanes, sources)), poison, mask, source_bytes * pairs)
        return result.moved(partial(semantics.spread, ratio=ratio, position=position))

    def governing(bits: Array) -> Array:
        """Gives each result lane the bit of its source lane."""
        wide_bytes = ratio * source_bytes
        return bits[..., position * source_bytes :: wide_bytes].repeat(wide_bytes, axis=-1)

    def widening(_: Machine, *operands: Any) -> Register:
        *sources, mask = operands
        pick = itemgetter((..., slice(position, None, ratio)))
        sources = [source.moved(pick) for source in sources]
        lanes, poison = function(*map(_lanes, sources)), _poison(sources)
        if pairs > 1:
            poison = None if poison is None else poison.repeat(pairs, axis=-1)
        if position or pairs > 1:
            mask = Mask.of(mask.as_register().moved(governing))
        return masked(lanes, poison, mask, lanes.itemsize)

    return narrowing if op.narrows else widening


def _reduce(op: ascv.ReduceOperation | ascv.ReducePairsOp) -> Instruction:
    result = ascv.register_type(op.result)
    kind = op.kind.data if isinstance(op, ascv.ReduceOperation) else "sum"
    count = {ascv.ReduceOp.name: 1, ascv.ReduceBlockOp.name: REGISTER_BLOCKS}.get(
        op.name, result.lanes // 2
    )
    dtype, lane_bytes = lane_dtype(result.element), op.register.lane_bytes
    fill = partial(semantics.padded, lanes=result.lanes)

    def reduce(source: Register, mask: Mask) -> Register:
        identity = Register(semantics.identity_of(kind, source.lanes))
        chosen = selected(source, identity, mask, lane_bytes)
        lanes, poison = (
            semantics.reduce_tree(kind, chosen.lanes.astype(dtype), count),
            chosen.poison,
        )
        if poison is not None:
            poison = worst_of_each(poison, poison.shape[-1] // count)
        if count == 1 and kind != "sum":
            holder = semantics.first_holder(chosen.lanes, lanes, mask.bits[..., ::lane_bytes])
            lanes = np.concatenate((lanes, holder), axis=-1)
            poison = None if poison is None else poison.repeat(2, axis=-1)
        return Register(lanes, poison).moved(fill)

    return partial(without_machine, reduce)


def _splat(register: ascv.RegisterType) -> Callable[[Any], Register]:
    """From a scalar, or from lane 0 of a register."""
    dtype, lanes = lane_dtype(register.element), register.lanes

    def splat(source: Any) -> Register:
        one = source if type(source) is Register else Register(_lanes(source, dtype))
        return one.moved(lambda each: semantics.duplicate(each[..., :1], lanes))

    return splat


def _merging(op: ascv.MergingOp, old: Register, a: Register, b: Register, mask: Mask) -> Register:
    new = Register(semantics.COMBINERS[op.kind.data](a.lanes, b.lanes), _poison([a, b]))
    return selected(new, old, mask, op.register.lane_bytes)


def _repack(op: ascv.HalfOperation, source: Register) -> Register:
    dtype, high = lane_dtype(ascv.register_type(op.result).element), op.half.data == "high"
    if isinstance(op, ascv.PackOp):
        return source.viewed(dtype).moved(partial(semantics.pack, high=high))
    half = source.moved(partial(semantics.half, high=high))
    return Register(half.lanes.astype(dtype), half.poison)


def _gather_lanes(source: Register, index: Register) -> Register:
    places = index.lanes.astype(np.intp) % index.lanes.shape[-1]
    taken = source.moved(partial(semantics.take_lanes, index=places))
    if index.poison is None:
        return taken
    return Register(taken.lanes, np.maximum(taken.lane_poison, index.poison))


def _squeeze(source: Register, mask: Mask) -> Register:
    """Where a lane goes depends on every mask bit before it."""
    lane_bytes = source.lanes.itemsize
    inactive, doubt = ~mask.bits[..., ::lane_bytes], mask.lane_poison(lane_bytes)
    order = inactive.argsort(axis=-1, kind="stable")
    kept = masked(source.lanes, source.poison, Mask(mask.bits), lane_bytes)
    result = kept.moved(partial(semantics.take_lanes, index=order))
    if doubt is None:
        return result
    sure = (~inactive & (np.maximum.accumulate(doubt, axis=-1) == 0)).sum(axis=-1, keepdims=True)
    unsure = np.where(np.arange(len(doubt.T)) < sure, 0, worst_of_each(doubt, len(doubt.T)))
    return Register(result.lanes, np.maximum(result.lane_poison, unsure))


def _rearranging(op: ascv.ComputeOperation) -> Callable[..., Any] | None:
    """The ops that need no machine."""
    register = op.register
    lane_bytes, splat = register.lane_bytes, _splat(register)

    def duplicate_masked(source: Any, mask: Mask) -> Register:
        full = splat(source)
        return masked(full.lanes, full.poison, mask, lane_bytes)

    def move_merging(old: Register, source: Register, mask: Mask) -> Register:
        return selected(source, old, mask, lane_bytes)

    def duplicate_merging(old: Register, source: Any, mask: Mask) -> Register:
        return move_merging(old, splat(source), mask)

    def arange(decreasing: bool, start: Any) -> Register:
        return Register(semantics.arange(_lanes(start), register.lanes, decreasing))

    match op:
        case ascv.ArangeOp():
            return partial(arange, op.order.data == "decreasing")
        case ascv.MergingOp():
            return partial(_merging, op)
        case ascv.HalfOperation():
            return partial(_repack, op)
        case _:
            plain: dict[type[ascv.ComputeOperation], Callable[..., Any]] = {
                ascv.SelectOp: partial(selected, lane_bytes=lane_bytes),
                ascv.InterleaveOp: partial(shuffled, semantics.interleave),
                ascv.DeinterleaveOp: partial(shuffled, semantics.deinterleave),
                ascv.DuplicateOp: splat,
                ascv.DuplicateMaskedOp: duplicate_masked,
                ascv.DuplicateMergingOp: duplicate_merging,
                ascv.MoveOp: partial(Register.moved, function=np.asarray),
                ascv.MoveMergingOp: move_merging,
                ascv.GatherLanesOp: _gather_lanes,
                ascv.SqueezeOp: _squeeze,
            }
            return plain.get(type(op))


def _undefined(op: ascv.UndefinedOp, machine: Machine) -> Register | Mask:
    type_ = op.result.type
    is_register = isinstance(type_, ascv.RegisterType)
    lanes = (
        np.zeros(type_.lanes, lane_dtype(type_.element))
        if is_register
        else np.zeros(REGISTER_BYTES, bool)
    )
    cause = f"{op.result.name_hint or 'this register'} is read before anything is written to it"
    bad = np.ones(lanes.shape, bool)
    poison = (
        machine.new_poison(op, "uninitialised", bad, lambda _: cause) if machine.sanitize else None
    )
    return Register(lanes, poison) if is_register else Mask(lanes, poison)


def compute_instruction(op: ascv.VectorOperation) -> Instruction | None:
    match op:
        case ascv.CompareOperation():
            return _compare(op)
        case ascv.LanewiseOperation():
            return _lanewise(op)
        case ascv.ConvertOperation():
            return _convert(op)
        case ascv.ReduceOperation() | ascv.ReducePairsOp():
            return _reduce(op)
        case ascv.BitcastOp():
            dtype = lane_dtype(ascv.register_type(op.result).element)
            return partial(without_machine, partial(Register.viewed, dtype=dtype))
        case ascv.UndefinedOp():
            return partial(_undefined, op)
        case ascv.EmptyStreamOp():
            return partial(without_machine, partial(StoreStream, None, 0, NO_BYTES))
        case ascv.ComputeOperation() if function := _rearranging(op):
            return partial(without_machine, function)
        case _:
            return mask_instruction(op)

"""Executable forms of the instructions that touch no memory: semantics, predicates and poison."""

from functools import partial
from typing import Any

import numpy as np

from ..dialects import sve
from ..targets.a64fx import VECTOR_BYTES
from . import sve_semantics as semantics
from .machine import Machine
from .numerics import Array
from .scalar_semantics import required_dtype
from .sve_floats import Function
from .sve_registers import Vector, active_bytes, doubts, whole_lanes
from .values import POISON_DTYPE, Mask, PoisonScalar, if_any, joined
from .vector_compute import Instruction

_CLEAN = np.zeros(VECTOR_BYTES, POISON_DTYPE)


def _stains(value: Vector | Mask) -> Array:
    return _CLEAN if value.poison is None else value.poison


def _chosen(predicate: Mask, lane_bytes: int, a: Vector, b: Vector) -> Vector:
    if predicate.active(lane_bytes) is None and predicate.poison is None:
        return a
    active = active_bytes(predicate, lane_bytes)
    lanes, poison = np.where(active[:: a.lanes.itemsize], a.lanes, b.lanes), None
    if a.poison is not None or b.poison is not None:
        poison = np.where(active, _stains(a), _stains(b))
    return Vector(lanes, if_any(joined((poison, doubts(predicate, lane_bytes)))))


def _unpredicated(op: sve.Instruction, function: Function) -> Instruction:
    lane_bytes = op.lane_bytes
    read: Any = 1
    if isinstance(op, sve.ConvertOp):
        read = np.arange(VECTOR_BYTES) % lane_bytes < sve.VectorType(op.source_element).lane_bytes

    def compute(_: Machine, *sources: Vector) -> Vector:
        lanes = function(*[each.lanes for each in sources])
        poison = joined([each.poison for each in sources])
        return Vector(lanes, None if poison is None else whole_lanes(poison * read, lane_bytes))

    return compute


def _predicated(op: sve.PredicatedOperation, function: Function) -> Instruction:
    everywhere, lane_bytes, mode = _unpredicated(op, function), op.lane_bytes, op.inactive_lanes
    zeros = Vector(np.zeros(op.vector.lanes, semantics.lane_dtype(op)))

    def cause(byte: int) -> str:
        return f"lane {byte // lane_bytes} of this {op.name} is inactive, so it may hold anything"

    def compute(machine: Machine, predicate: Mask, *sources: Vector) -> Vector:
        result = everywhere(machine, *sources)
        if predicate.active(lane_bytes) is None and predicate.poison is None:
            return result
        other = sources[0] if mode == "merge" else zeros
        if mode == "any" and machine.sanitize:
            inactive = ~active_bytes(predicate, lane_bytes)
            other = Vector(zeros.lanes, machine.new_poison(op, "inactive-lane", inactive, cause))
        return _chosen(predicate, lane_bytes, result, other)

    return compute


def _of_scalars(op: sve.Instruction, function: Function) -> Instruction:
    dtype = semantics.lane_dtype(op)

    def compute(_: Machine, *scalars: Any) -> Vector:
        if poison := max((x.poison for x in scalars if type(x) is PoisonScalar), default=0):
            return Vector(np.zeros(op.vector.lanes, dtype), _CLEAN + poison)
        return Vector(function(*(np.array([each]).view(dtype) for each in scalars)))

    return compute


def _compare(op: sve.CompareOp, function: Function) -> Instruction:
    everywhere, lane_bytes = _unpredicated(op, function), op.lane_bytes
    firsts = np.arange(VECTOR_BYTES) % lane_bytes == 0

    def compare(machine: Machine, predicate: Mask, a: Vector, b: Vector) -> Mask:
        holds, active = everywhere(machine, a, b), predicate.bits & firsts
        poison = np.maximum(_stains(holds) * active, _stains(predicate) * firsts)
        return Mask(holds.lanes.repeat(lane_bytes) & active, if_any(poison))

    return compare


def _logic(op: sve.LogicOperation, _: Machine, governing: Mask, *sources: Mask) -> Mask:
    bits = governing.bits & semantics.LOGIC[type(op)](*(each.bits for each in sources))
    poison = joined(each.poison for each in (governing, *sources))
    if poison is not None:  # A sound 0 settles an `and`.
        for each in (governing, *(sources if isinstance(op, sve.PredicateAndOp) else ())):
            poison = poison * (each.bits | (_stains(each) != 0))
    return Mask(bits, if_any(poison))


def _leading(op: sve.LeadingOperation) -> Instruction:
    lane_bytes, known = op.lane_bytes, dict[int, Mask]()
    lane, within = np.divmod(np.arange(VECTOR_BYTES), lane_bytes)

    def leading(_: Machine, start: Any = 0, stop: Any = VECTOR_BYTES) -> Mask:
        count = min(max(int(stop) - int(start), 0), VECTOR_BYTES)
        if count not in known:
            known[count] = Mask((lane < count) & (within == 0))
        return known[count]

    return leading


def _taken(source: Vector, places: Array) -> Vector:
    poison = source.poison
    if poison is not None:
        poison = if_any(poison.reshape(len(source.lanes), -1)[places].ravel())
    return Vector(source.lanes[places], poison)


def _end_to_end(a: Vector, b: Vector) -> Vector:
    is_clean = a.poison is None and b.poison is None
    poison = None if is_clean else np.concatenate((_stains(a), _stains(b)))
    return Vector(np.concatenate((a.lanes, b.lanes)), poison)


def _pair(order: Array, _: Machine, a: Vector, b: Vector) -> Vector:
    return _taken(_end_to_end(a, b), order)


def _table(_: Machine, a: Vector, index: Vector) -> Vector:
    padded = _end_to_end(a, Vector(np.zeros_like(a.lanes)))
    taken = _taken(padded, np.minimum(index.lanes, len(a.lanes)))
    return Vector(taken.lanes, joined((taken.poison, whole_lanes(index.poison, a.lanes.itemsize))))


def _unpack(op: sve.UnpackOp) -> Instruction:
    count, dtype = op.vector.lanes, semantics.lane_dtype(op)
    places = np.arange(count) + count * (op.part.data == "second")

    def unpack(_: Machine, a: Vector) -> Vector:
        half = _taken(a, places)
        poison = None if half.poison is None else half.poison.repeat(2)
        return Vector(half.lanes.astype(dtype), whole_lanes(poison, dtype.itemsize))

    return unpack


def _reduce(op: sve.ReduceOp) -> Instruction:
    identities = Vector(semantics.identity_of(op).repeat(op.vector.lanes))
    lane_bytes, dtype = op.lane_bytes, required_dtype(op.result.type, op)

    def reduce(_: Machine, predicate: Mask, a: Vector) -> Any:
        chosen = _chosen(predicate, lane_bytes, a, identities)
        if poison := int(_stains(chosen).max()):
            return PoisonScalar(poison)
        return semantics.reduce_lanes(op.kind.data, chosen.lanes).view(dtype)[0]

    return reduce


def _select(lane_bytes: int, _: Machine, predicate: Mask, a: Vector, b: Vector) -> Vector:
    return _chosen(predicate, lane_bytes, a, b)


def _reinterpret(dtype: Any, _: Machine, a: Vector) -> Vector:
    return Vector(a.lanes.view(dtype), a.poison)


def compute_instruction(op: sve.Instruction) -> Instruction | None:
    function = semantics.lanewise_function(op)
    match op:
        case sve.LeadingOperation():
            return _leading(op)
        case sve.LogicOperation():
            return partial(_logic, op)
        case sve.SelectOp():
            return partial(_select, op.lane_bytes)
        case sve.ReinterpretOp():
            return partial(_reinterpret, semantics.lane_dtype(op))
        case sve.PairOperation():
            return partial(_pair, semantics.pair_order(op))
        case sve.TableOp():
            return _table
        case sve.UnpackOp():
            return _unpack(op)
        case sve.ReduceOp():
            return _reduce(op)
        case sve.CompareOp():
            return function and _compare(op, function)
        case sve.PredicatedOperation():
            return function and _predicated(op, function)
        case sve.DuplicateOp() | sve.IndexOp():
            return function and _of_scalars(op, function)
        case _:
            return function and _unpredicated(op, function)

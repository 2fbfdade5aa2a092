"""Native forms of the instructions that touch no memory: arithmetic plus masks and poison."""

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.dialects.builtin import i16
from xdsl.ir import Operation

from ...dialects import ascv
from ...targets.chips import REGISTER_BYTES
from .. import vector_semantics as semantics
from ..conversions import lane_dtype
from ..numerics import bits_of
from .arithmetic import is_float, lanewise, resized
from .assembly import Assembly, Value, constant, like, listed
from .casts import convert
from .cross_lane import CROSS_LANE_FORMS
from .masks import MASK_FORMS
from .registers import Mask, Register, chosen, filled, joined, moved, sound, viewed


def _applied(
    code: Assembly, op: ascv.ComputeOperation, kind: str, *operands: Any, **options: Any
) -> Register:
    """In every lane."""
    sources = [filled(code, each, op.register.lanes) for each in operands]
    bits = lanewise(code, kind, op.register.element, *(each.bits for each in sources), **options)
    return Register(bits, joined(code, (each.poison for each in sources)))


def _lanewise(code: Assembly, op: ascv.LanewiseOperation, *operands: Any) -> Register:
    options: dict[str, Any] = {}
    if isinstance(op, ascv.TruncateOp):
        options["rounding"] = op.rounding.data
    if isinstance(op, ascv.ApproximateOperation):
        options["keeps_subnormals"] = op.keeps_subnormals
    bits, poison = _applied(code, op, op.name.removeprefix("ascv."), *operands[:-1], **options)
    if isinstance(op, ascv.DivOp) and not is_float(op.register.element):
        poison = code.select(code.op("icmp ne", operands[1].bits, 0), poison, -1)
    if isinstance(op, ascv.ShiftOperation | ascv.ScalarShiftOperation):
        poison = code.select(code.op("icmp sge", operands[1].bits, 0), poison, -1)
    return chosen(code, Register(bits, poison), None, operands[-1])


def _scalar_shift(
    code: Assembly, op: ascv.ScalarShiftOperation, a: Register, count: Value, mask: Mask
) -> Register:
    fitting = code.intrinsic("smax", code.intrinsic("smin", count, a.bits.bits), -1)
    counts = filled(code, resized(code, fitting, i16, a.bits.bits), a.bits.lanes)
    return _lanewise(code, op, a, counts, mask)


def _compare(code: Assembly, op: ascv.CompareOperation, a: Register, b: Any, mask: Mask) -> Mask:
    holds, poison = _applied(code, op, op.predicate.data, a, b)
    flags = chosen(code, Register(code.cast("zext", holds, a.bits.element), poison), None, mask)
    return Mask(code.view(flags.bits, "i8"), code.view(code.op("and", flags.poison, 1), "i8"))


def _merging(
    code: Assembly, op: ascv.MergingOp, old: Register, a: Register, b: Register, mask: Mask
) -> Register:
    return chosen(code, _applied(code, op, op.kind.data, a, b), old, mask)


def _duplicate(code: Assembly, op: ascv.ComputeOperation, source: Register | Value) -> Register:
    lanes = op.register.lanes
    if isinstance(source, Register):
        return moved(code, np.ones(lanes, int), source)
    return filled(code, source, lanes)


def _duplicate_masked(code: Assembly, op: ascv.ComputeOperation, *operands: Any) -> Register:
    *old, source, mask = operands
    return chosen(code, _duplicate(code, op, source), old[0] if old else None, mask)


def _arange(code: Assembly, op: ascv.ArangeOp, start: Value) -> Register:
    zero, decreasing = np.zeros(1, lane_dtype(op.register.element)), op.order.data == "decreasing"
    steps = bits_of(semantics.arange(zero, op.register.lanes, decreasing))
    return _applied(code, op, "add", start, sound(listed(steps.tolist(), start.element)))


def _select(code: Assembly, _: Operation, a: Register, b: Register, mask: Mask) -> Register:
    return chosen(code, a, b, mask)


def _move(code: Assembly, _: Operation, *operands: Any) -> Register:
    if len(operands) == 1:
        return operands[0]
    old, source, mask = operands
    return chosen(code, source, old, mask)


def _bitcast(code: Assembly, op: ascv.BitcastOp, source: Register) -> Register:
    return viewed(code, source, f"i{8 * ascv.register_type(op.result).lane_bytes}")


def _undefined(_: Assembly, op: ascv.UndefinedOp) -> Register | Mask:
    if isinstance(type_ := op.result.type, ascv.RegisterType):
        zeros = constant(0, f"i{8 * type_.lane_bytes}", type_.lanes)
        return Register(zeros, like(zeros, -1))
    return Mask(constant(0, "i8", REGISTER_BYTES), constant(1, "i8", REGISTER_BYTES))


FORMS: dict[Any, Callable[..., Any]] = {
    ascv.CompareOperation: _compare,
    ascv.ScalarShiftOperation: _scalar_shift,
    ascv.LanewiseOperation: _lanewise,
    ascv.ConvertOperation: convert,
    ascv.MergingOp: _merging,
    ascv.DuplicateOp: _duplicate,
    ascv.DuplicateMaskedOp | ascv.DuplicateMergingOp: _duplicate_masked,
    ascv.ArangeOp: _arange,
    ascv.SelectOp: _select,
    ascv.MoveOp | ascv.MoveMergingOp: _move,
    ascv.BitcastOp: _bitcast,
    ascv.UndefinedOp: _undefined,
    **CROSS_LANE_FORMS,
    **MASK_FORMS,
}
"""By class of op; the first that fits counts. Several results come as a list."""

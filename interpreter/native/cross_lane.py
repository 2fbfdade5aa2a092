"""Native forms of the instructions that move values between lanes, or combine lanes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import Operation

from ...dialects import ascv
from ...targets.chips import REGISTER_BLOCKS
from .. import vector_semantics as semantics
from ..conversions import lane_dtype
from ..numerics import bits_of
from .arithmetic import is_float, lanewise, reduce_tree, resized
from .assembly import Assembly, Value, constant, like, listed
from .lookups import each_lane, lane_at, taken
from .registers import Mask, Register, active, chosen, lane_flags, moved, numbered, sound, viewed


def dealt(code: Assembly, interleaves: bool, a: Register, b: Register) -> list[Register]:
    deal = semantics.interleave if interleaves else semantics.deinterleave
    return [moved(code, each, a, b) for each in deal(*numbered(2 * a.bits.lanes).reshape(2, -1))]


def _shuffle(code: Assembly, op: Operation, a: Register, b: Register) -> list[Register]:
    return dealt(code, isinstance(op, ascv.InterleaveOp), a, b)


def _repack(code: Assembly, op: ascv.HalfOperation, source: Register) -> Register:
    result, high = ascv.register_type(op.result), op.half.data == "high"
    element = f"i{8 * result.lane_bytes}"
    if isinstance(op, ascv.PackOp):
        halves = viewed(code, source, element)
        return moved(code, semantics.pack(numbered(result.lanes), high), halves)
    bits, poison = moved(code, semantics.half(numbered(source.bits.lanes), high), source)
    wide = resized(code, bits, op.register.element, 8 * result.lane_bytes)
    return Register(wide, code.cast("sext", poison, element))


def _first_holder(
    code: Assembly, register: ascv.RegisterType, leaves: Value, extreme: Value, mask: Mask
) -> Value:
    holds = code.op("icmp eq", leaves, code.splat(extreme, register.lanes))
    if is_float(register.element):
        holds = code.op("or", holds, lanewise(code, "ne", register.element, leaves, leaves))
    if (on := active(code, mask, register.lane_bytes)) is not None:
        holds = code.op("and", holds, on)
    places = code.select(holds, listed(range(register.lanes), leaves.element), register.lanes)
    first = code.op("and", code.intrinsic("vector.reduce.umin", places), register.lanes - 1)
    return code.view(first, first.element)


def _reduce(
    code: Assembly, op: ascv.ReduceOperation | ascv.ReducePairsOp, source: Register, mask: Mask
) -> Register:
    element, result = op.register.element, ascv.register_type(op.result)
    kind, count = "sum", result.lanes // 2
    if isinstance(op, ascv.ReduceOperation):
        kind, count = op.kind.data, 1 if isinstance(op, ascv.ReduceOp) else REGISTER_BLOCKS
    identity = bits_of(semantics.identity_of(kind, np.zeros(1, lane_dtype(element))))
    leaves, poison = chosen(code, source, sound(like(source.bits, int(identity))), mask)
    wide = resized(code, leaves, element, 8 * result.lane_bytes)
    roots = Register(
        reduce_tree(code, kind, result.element, wide, count),
        code.cast("sext", reduce_tree(code, "or", element, poison, count), wide.element),
    )
    if count == 1 and kind != "sum":
        holder = _first_holder(code, op.register, leaves, roots.bits, mask)
        roots = moved(code, numbered(2), roots, roots._replace(bits=holder))
    return moved(code, semantics.padded(numbered(roots.bits.lanes), result.lanes), roots)


def _gather(code: Assembly, _: Operation, source: Register, index: Register) -> Register:
    places = code.op("and", index.bits, index.bits.lanes - 1)
    bits, poison = (taken(code, code.variable(each), each.element, places) for each in source)
    return Register(bits, code.op("or", poison, index.poison))


def _squeeze(code: Assembly, _: Operation, source: Register, mask: Mask) -> Register:
    """From where the first lane with a poisoned mask bit would go, all is poison."""
    element, lanes, lane_bytes = source.bits.element, source.bits.lanes, source.bits.bits // 8
    kept = [code.variable(each) for each in chosen(code, source, None, Mask(mask.bits))]
    packed = [code.variable(like(source.bits, 0)) for _ in kept]
    steps, doubts = (
        code.variable(code.cast("zext", lane_flags(code, each, lane_bytes), "i16"))
        for each in (mask.bits, mask.poison or like(mask.bits, 0))
    )
    count, sure = code.variable(constant(0, "i16")), code.variable(constant(lanes, "i16"))
    with each_lane(code, lanes) as lane:
        place = code.load(count, "i16")
        for given, result in zip(kept, packed, strict=True):
            code.store(lane_at(code, given, lane, element), code.at(result, place, element))
        is_doubtful = code.op("icmp ne", lane_at(code, doubts, lane, "i16"), 0)
        limit = code.select(is_doubtful, place, lanes)
        code.store(code.intrinsic("umin", code.load(sure, "i16"), limit), sure)
        code.store(code.op("add", place, lane_at(code, steps, lane, "i16")), count)
    bits, poison = (code.load(each, element, lanes) for each in packed)
    first_unsure = code.splat(code.load(sure, "i16"), lanes)
    is_sure = code.op("icmp ult", listed(range(lanes), "i16"), first_unsure)
    return Register(bits, code.select(is_sure, poison, -1))


CROSS_LANE_FORMS: dict[Any, Callable[..., Any]] = {
    ascv.InterleaveOp | ascv.DeinterleaveOp: _shuffle,
    ascv.HalfOperation: _repack,
    ascv.ReduceOperation | ascv.ReducePairsOp: _reduce,
    ascv.GatherLanesOp: _gather,
    ascv.SqueezeOp: _squeeze,
}

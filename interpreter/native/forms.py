"""Native forms of the instructions that touch no memory."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from xdsl.dialects.builtin import IntegerType, bf16, f16, f32, i32
from xdsl.ir import Attribute, Operation

from ...dialects import ascv
from ...targets.chips import REGISTER_BLOCKS, REGISTER_BYTES
from .. import vector_semantics as semantics
from ..conversions import lane_dtype
from ..numerics import bits_of, float_info
from ..vector_masks import prefix_mask
from . import floats
from .assembly import Assembly, NotCoveredError, Value, like, listed
from .registers import (
    Mask,
    Register,
    active,
    certain,
    chosen,
    moved,
    numbered,
    sound,
    unpacked_mask,
    viewed,
)


def _mask_from_bits(code: Assembly, op: ascv.MaskFromBitsOp, source: Register) -> Mask:
    lanes, octets = op.register.lanes, viewed(code, source, "i8")
    part = moved(code, op.first_bit // 8 + numbered(lanes // 8), octets)
    return unpacked_mask(code, part, numbered(lanes).repeat(op.register.lane_bytes))


def _flags_as_mask(code: Assembly, flags: Value) -> Mask:
    return Mask(code.view(code.cast("zext", flags, f"i{8 * REGISTER_BYTES // flags.lanes}"), "i8"))


def _filled(code: Assembly, source: Register | Value, register: ascv.RegisterType) -> Register:
    if isinstance(source, Register):
        return source
    if source.bits != 8 * register.lane_bytes:
        raise NotCoveredError
    return sound(code.splat(source, register.lanes))


_ARITHMETIC = {
    # For floats, signed and unsigned integers. An @ marks an intrinsic.
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "", ""),
    "sqrt": ("@sqrt", "", ""),
    "max": ("@maximum", "@smax", "@umax"),
    "min": ("@minimum", "@smin", "@umin"),
}


def _family(element: Attribute) -> int:
    if element in floats.EXPONENT_BITS:
        return 0
    is_unsigned = lane_dtype(element).kind == "u"
    if not isinstance(element, IntegerType):
        raise NotCoveredError
    return 1 + is_unsigned


def _arithmetic(kind: str, code: Assembly, element: Attribute, *operands: Value) -> Value:
    family, width = _family(element), operands[0].element
    if not (name := _ARITHMETIC[kind][family]):
        raise NotCoveredError
    values = operands if family else [floats.widened(code, each, element) for each in operands]
    result = code.intrinsic(name[1:], *values) if name[0] == "@" else code.op(name, *values)
    return result if family else code.cast("trunc", floats.narrowed(code, result, element), width)


def _flushing(kind: str, code: Assembly, element: Attribute, *operands: Value) -> Value:
    if _family(element):
        raise NotCoveredError
    flush = partial(floats.flushed, code, element=element)
    return flush(_arithmetic(kind, code, element, *map(flush, operands)))


def _in_f32(function: Callable[..., Value], code: Assembly, element: Attribute, *x: Value) -> Value:
    if element != f32:
        raise NotCoveredError
    return code.shared(function, *x)


def _bitwise(name: str, code: Assembly, _: Attribute, a: Value, b: Value) -> Value:
    return code.op(name, a, b)


def _shift(left: bool, code: Assembly, element: Attribute, a: Value, count: Value) -> Value:
    if not (family := _family(element)):
        raise NotCoveredError
    code.guard_zero(code.op("lshr", count, count.bits - 1))
    most = code.intrinsic("umin", count, a.bits - 1)
    if not left and family == 1:
        return code.op("ashr", a, most)
    shifted = code.op("shl" if left else "lshr", a, most)
    return code.select(code.op("icmp eq", count, most), shifted, 0)


def _not(code: Assembly, _: Attribute, a: Value) -> Value:
    return code.op("xor", a, -1)


def _neg(code: Assembly, element: Attribute, a: Value) -> Value:
    if _family(element):
        return code.op("sub", like(a, 0), a)
    return code.op("xor", a, 1 << (a.bits - 1))


def _abs(code: Assembly, element: Attribute, a: Value) -> Value:
    if family := _family(element):
        return code.intrinsic("smax", a, _neg(code, element, a)) if family == 1 else a
    return code.op("and", a, (1 << (a.bits - 1)) - 1)


def _relu(code: Assembly, element: Attribute, a: Value) -> Value:
    return _arithmetic("max", code, element, a, like(a, 0))


def _exp_sub(code: Assembly, element: Attribute, a: Value, b: Value) -> Value:
    return _in_f32(floats.exp, code, element, _arithmetic("sub", code, element, a, b))


def _mul_add_dst(code: Assembly, element: Attribute, addend: Value, a: Value, b: Value) -> Value:
    return _in_f32(floats.fused_multiply_add, code, element, a, b, addend)


_LANEWISE: dict[str, Callable[..., Value]] = {
    **{
        kind + suffix: partial(_arithmetic, kind)
        for kind in ("add", "sub", "mul", "max", "min")
        for suffix in ("", "s")
    },
    **{kind: partial(_flushing, kind) for kind in ("div", "sqrt")},
    **{kind: partial(_bitwise, kind) for kind in ("and", "or", "xor")},
    **{
        f"shift_{side}{suffix}": partial(_shift, side == "left")
        for side in ("left", "right")
        for suffix in ("", "s")
    },
    "not": _not,
    "neg": _neg,
    "abs": _abs,
    "relu": _relu,
    "exp": partial(_in_f32, floats.exp),
    "exp_sub": _exp_sub,
    "ln": partial(_in_f32, floats.ln),
    "mul_add_dst": _mul_add_dst,
    "axpy": _mul_add_dst,
    "mul_dst_add": partial(_in_f32, floats.fused_multiply_add),
}


def _poison(code: Assembly, sources: Sequence[Register]) -> Value:
    return reduce(partial(code.op, "or"), (each.poison for each in sources))


def _lanewise(code: Assembly, op: ascv.LanewiseOperation, *operands: Any) -> Register:
    function = _LANEWISE.get(kind := op.name.removeprefix("ascv."))
    if function is None or (isinstance(op, ascv.ApproximateOperation) and op.keeps_subnormals):
        raise NotCoveredError
    if isinstance(op, ascv.ScalarShiftOperation):
        a, count, mask = operands
        code.guard(code.op("icmp sge", count, 0))
        count = code.intrinsic("umin", code.cast("zext", count, "i64"), a.bits.bits)
        operands = a, code.cast("trunc", count, a.bits.element), mask
    sources = [_filled(code, each, op.register) for each in operands[:-1]]
    bits = function(code, op.register.element, *(each.bits for each in sources))
    result = chosen(code, Register(bits, _poison(code, sources)), None, operands[-1])
    if kind in ("exp", "exp_sub", "ln"):
        highest = code.intrinsic("vector.reduce.umax", result.bits)
        code.guard(code.op("icmp ne", highest, floats.UNSURE))
    return result


def _compare(code: Assembly, op: ascv.CompareOperation, a: Register, b: Any, mask: Mask) -> Mask:
    name, element = op.predicate.data, op.register.element
    sources = [a, _filled(code, b, op.register)]
    values = [each.bits for each in sources]
    if family := _family(element):
        holds = code.op(f"icmp {'' if name in ('eq', 'ne') else ' su'[family]}{name}", *values)
    else:
        wide = [floats.widened(code, each, element) for each in values]
        holds = code.op(f"fcmp {'u' if name == 'ne' else 'o'}{name}", *wide)
    flags = Register(code.cast("zext", holds, a.bits.element), _poison(code, sources))
    flags = chosen(code, flags, None, mask)
    return Mask(code.view(flags.bits, "i8"), code.view(code.op("and", flags.poison, 1), "i8"))


def _cast(code: Assembly, op: ascv.CastOp, source: Register, mask: Mask) -> Register:
    (before, after), rounding = op.pair, op.rounding.data
    source = chosen(code, source, None, mask)  # Each of these casts takes 0 to 0.
    if before in (f16, bf16) and after == f32:
        bits, poison = moved(code, numbered(source.bits.lanes)[op.position :: 2], source)
        wide = floats.as_bits(code, floats.widened(code, bits, before))
        return Register(wide, code.cast("sext", poison, "i32"))
    if (before, after, rounding) == (i32, f32, "rint"):
        return source._replace(bits=floats.as_bits(code, code.cast("sitofp", source.bits, "float")))
    if before != f32 or after not in (f16, bf16) or rounding not in ("rint", "round"):
        raise NotCoveredError
    value = floats.as_float(code, source.bits)
    if op.sat:
        greatest = float(float_info(lane_dtype(after)).max)
        value = code.select(code.op("fcmp ord", value, value), value, 0.0)
        value = code.select(code.op("fcmp olt", value, greatest), value, greatest)
        value = code.select(code.op("fcmp ogt", value, -greatest), value, -greatest)
    if rounding == "round":
        is_finite = code.op("fcmp one", code.intrinsic("fabs", value), np.inf)
        nudged = floats.as_float(code, code.op("or", floats.as_bits(code, value), 1))
        value = code.select(is_finite, nudged, value)
    halves = floats.narrowed(code, value, after), code.op("and", source.poison, 0xFFFF)
    return Register(*(code.view(code.op("shl", x, 16 * op.position), "i16") for x in halves))


def _reduce(code: Assembly, op: ascv.ReduceOperation, source: Register, mask: Mask) -> Register:
    kind, register, element = op.kind.data, op.register, op.register.element
    if op.result.type != register or register.lane_bytes == 1:
        raise NotCoveredError
    count = 1 if isinstance(op, ascv.ReduceOp) else REGISTER_BLOCKS
    identity = bits_of(semantics.identity_of(kind, np.zeros(1, lane_dtype(element))))
    level = leaves = chosen(code, source, sound(like(source.bits, int(identity))), mask)
    while level.bits.lanes > count:
        a, b = (moved(code, numbered(level.bits.lanes)[first::2], level) for first in (0, 1))
        bits = _arithmetic(kind.replace("sum", "add"), code, element, a.bits, b.bits)
        level = Register(bits, _poison(code, (a, b)))
    if count > 1 or kind == "sum":
        return moved(code, semantics.padded(numbered(count), register.lanes), level)
    holds = code.op("icmp eq", leaves.bits, code.splat(level.bits, register.lanes))
    if not _family(element):
        wide = floats.widened(code, leaves.bits, element)
        holds = code.op("or", holds, code.op("fcmp uno", wide, wide))
    if (on := active(code, mask, register.lane_bytes)) is not None:
        holds = code.op("and", holds, on)
    places = code.select(holds, listed(range(register.lanes), level.bits.element), register.lanes)
    first = code.op("and", code.intrinsic("vector.reduce.umin", places), register.lanes - 1)
    pair = moved(code, numbered(2), level, level._replace(bits=code.view(first, first.element)))
    return moved(code, semantics.padded(numbered(2), register.lanes), pair)


def _duplicate(code: Assembly, op: ascv.ComputeOperation, source: Any, *mask: Mask) -> Register:
    full = _filled(code, source, op.register)
    full = moved(code, np.ones(op.register.lanes, int), full)
    return chosen(code, full, None, *mask) if mask else full


def _deal(code: Assembly, op: ascv.ComputeOperation, a: Register, b: Register) -> list[Register]:
    deal = semantics.interleave if isinstance(op, ascv.InterleaveOp) else semantics.deinterleave
    return [moved(code, each, a, b) for each in deal(*numbered(2 * a.bits.lanes).reshape(2, -1))]


def _arange(code: Assembly, op: ascv.ArangeOp, start: Value) -> Register:
    register = op.register
    steps = semantics.arange(
        np.zeros(1, lane_dtype(register.element)), register.lanes, op.order.data == "decreasing"
    )
    ramp, first = listed(bits_of(steps).tolist(), start.element), _filled(code, start, register)
    return sound(_arithmetic("add", code, register.element, first.bits, ramp))


def _create_mask(_: Assembly, op: ascv.CreateMaskOp) -> Mask:
    bits = prefix_mask(op.active_lanes, op.lane_bytes, op.spacing).bits
    return Mask(listed(bits.tolist(), "i8"), known=bits)


def _update_mask(code: Assembly, op: ascv.UpdateMaskOp, count: Value) -> list[Mask | Value]:
    code.guard(code.op("icmp ult", count, 2**32))
    limit = code.cast("trunc", code.intrinsic("umin", count, op.lanes), "i16")
    flags = code.op("icmp ult", listed(range(op.lanes), "i16"), code.splat(limit, op.lanes))
    left = code.intrinsic("smax", code.op("sub", count, op.lanes), 0)
    return [_flags_as_mask(code, flags), left]


def _mask_logic(code: Assembly, op: Operation, a: Mask, *others: Mask) -> Mask:
    name = op.name.removeprefix("ascv.mask_")
    for each in (a, *others):
        certain(code, each)
    bits = code.op("xor", a.bits, 1) if name == "not" else code.op(name, a.bits, others[0].bits)
    return Mask(code.op("and", bits, others[-1].bits))


def _repack(code: Assembly, op: ascv.HalfOperation, source: Register) -> Register:
    result, high = ascv.register_type(op.result), op.half.data == "high"
    element = f"i{8 * result.lane_bytes}"
    if isinstance(op, ascv.PackOp):
        halves = viewed(code, source, element)
        return moved(code, semantics.pack(numbered(result.lanes), high), halves)
    bits, poison = moved(code, semantics.half(numbered(source.bits.lanes), high), source)
    widen = "sext" if _family(op.register.element) == 1 else "zext"
    return Register(code.cast(widen, bits, element), code.cast("sext", poison, element))


def _select(code: Assembly, _: Operation, a: Register, b: Register, mask: Mask) -> Register:
    return chosen(code, a, b, mask)


def _bitcast(code: Assembly, op: ascv.BitcastOp, source: Register) -> Register:
    return viewed(code, source, f"i{8 * ascv.register_type(op.result).lane_bytes}")


FORMS: dict[Any, Callable[..., Any]] = {
    ascv.CompareOperation: _compare,
    ascv.LanewiseOperation: _lanewise,
    ascv.CastOp: _cast,
    ascv.ReduceOperation: _reduce,
    ascv.DuplicateOp | ascv.DuplicateMaskedOp: _duplicate,
    ascv.InterleaveOp | ascv.DeinterleaveOp: _deal,
    ascv.ArangeOp: _arange,
    ascv.SelectOp: _select,
    ascv.HalfOperation: _repack,
    ascv.BitcastOp: _bitcast,
    ascv.MaskFromBitsOp: _mask_from_bits,
    ascv.CreateMaskOp: _create_mask,
    ascv.UpdateMaskOp: _update_mask,
    ascv.MaskAndOp | ascv.MaskOrOp | ascv.MaskXorOp | ascv.MaskNotOp: _mask_logic,
}
"""By class of op; the first that fits counts. Several results come as a list."""

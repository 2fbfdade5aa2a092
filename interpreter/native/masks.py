"""Native forms of the instructions that make masks."""

from collections.abc import Callable
from functools import partial
from typing import Any

from xdsl.ir import Operation

from ...dialects import ascv
from ...targets.chips import REGISTER_BYTES
from .. import vector_semantics as semantics
from ..vector_masks import prefix_mask
from .assembly import Assembly, Value, like, listed
from .cross_lane import dealt
from .registers import Mask, Register, chosen, joined, moved, numbered, unpacked_mask, viewed


def _create(_: Assembly, op: ascv.CreateMaskOp) -> Mask:
    bits = prefix_mask(op.active_lanes, op.lane_bytes, op.spacing).bits
    return Mask(listed(bits.tolist(), "i8"), known=bits)


def _update(code: Assembly, op: ascv.UpdateMaskOp, count: Value) -> list[Mask | Value]:
    code.guard(code.op("icmp ult", count, 2**32))
    limit = code.cast("trunc", code.intrinsic("umin", count, op.lanes), "i16")
    flags = code.op("icmp ult", listed(range(op.lanes), "i16"), code.splat(limit, op.lanes))
    left = code.intrinsic("smax", code.op("sub", count, op.lanes), 0)
    return [Mask(code.view(code.cast("zext", flags, f"i{8 * op.lane_bytes}"), "i8")), left]


def _from_bits(code: Assembly, op: ascv.MaskFromBitsOp, source: Register) -> Mask:
    lanes, octets = op.register.lanes, viewed(code, source, "i8")
    part = moved(code, op.first_bit // 8 + numbered(lanes // 8), octets)
    return unpacked_mask(code, part, numbered(lanes).repeat(op.register.lane_bytes))


def _combined(code: Assembly, name: str, a: Mask, b: Mask) -> Mask:
    """A good 0 settles an `and`, and a good 1 an `or`, whatever the other bit is."""
    bits = code.op(name, a.bits, b.bits)
    if not (poisons := [each.poison for each in (a, b) if each.poison is not None]):
        return Mask(bits)
    poison = joined(code, poisons)
    for each in (a, b) if name != "xor" else ():
        is_open = each.bits if name == "and" else code.op("xor", each.bits, 1)
        poison = code.op("and", poison, code.op("or", is_open, each.poison or 0))
    return Mask(bits, poison)


def _binary(code: Assembly, op: Operation, a: Mask, b: Mask, mask: Mask) -> Mask:
    return _combined(code, "and", _combined(code, op.name.removeprefix("ascv.mask_"), a, b), mask)


def _unary(code: Assembly, op: Operation, source: Mask, mask: Mask) -> Mask:
    bits = code.op("xor", source.bits, isinstance(op, ascv.MaskNotOp))
    return _combined(code, "and", Mask(bits, source.poison), mask)


def _as_register(mask: Mask) -> Register:
    """Its poison is only good for moving about."""
    return Register(mask.bits, mask.poison or like(mask.bits, 0))


def _as_mask(code: Assembly, result: Register, *sources: Mask) -> Mask:
    bits, poison = (code.view(each, "i8") for each in result)
    is_certain = all(each.poison is None for each in sources)
    return Mask(bits, None if is_certain else code.op("and", poison, 1))


def _select(code: Assembly, _: Operation, a: Mask, b: Mask, mask: Mask) -> Mask:
    return _as_mask(code, chosen(code, _as_register(a), _as_register(b), mask), a, b, mask)


def _repack(code: Assembly, op: ascv.MaskHalfOperation, source: Mask) -> Mask:
    numbers, high = numbered(REGISTER_BYTES), op.half.data == "high"
    if isinstance(op, ascv.MaskPackOp):
        numbers = semantics.pack(numbers, high)
    else:
        numbers = semantics.spread(semantics.half(numbers, high), 2)
    return _as_mask(code, moved(code, numbers, _as_register(source)), source)


def _shuffle(code: Assembly, op: ascv.MaskShuffleOperation, *sources: Mask) -> list[Mask]:
    by_lane = partial(code.view, element=f"i{8 * op.lane_bytes}")
    a, b = (Register(*map(by_lane, _as_register(each))) for each in sources)
    results = dealt(code, isinstance(op, ascv.MaskInterleaveOp), a, b)
    return [_as_mask(code, each, *sources) for each in results]


MASK_FORMS: dict[Any, Callable[..., Any]] = {
    ascv.CreateMaskOp: _create,
    ascv.UpdateMaskOp: _update,
    ascv.MaskFromBitsOp: _from_bits,
    ascv.MaskSelectOp: _select,
    ascv.MaskAndOp | ascv.MaskOrOp | ascv.MaskXorOp: _binary,
    ascv.MaskNotOp | ascv.MaskMoveOp: _unary,
    ascv.MaskHalfOperation: _repack,
    ascv.MaskShuffleOperation: _shuffle,
}

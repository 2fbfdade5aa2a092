"""Executable forms of the instructions that make masks."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from ..dialects import ascv
from ..targets.chips import REGISTER_BYTES
from . import vector_semantics as semantics
from .machine import Machine
from .numerics import Array
from .values import BYTE, Mask, Register, joined, selected, shuffled, worst_of_each

_UINT32_MAX = 2**32 - 1


def from_bytes(packed: Register) -> Register:
    """A lane for each bit, the least significant first."""
    bits = np.unpackbits(packed.lanes, axis=-1, bitorder="little").view(bool)
    return Register(bits, None if packed.poison is None else packed.poison.repeat(8, axis=-1))


def to_bytes(bits: Register) -> Register:
    poison = None if bits.poison is None else worst_of_each(bits.poison, 8)
    return Register(np.packbits(bits.lanes, axis=-1, bitorder="little"), poison)


def prefix_mask(count: Any, lane_bytes: int, spacing: int = 1) -> Mask:
    lane = np.arange(REGISTER_BYTES // lane_bytes)
    active = lane < np.asarray(count * spacing)[..., None]
    return Mask(semantics.spread(active & (lane % spacing == 0), lane_bytes))


def _update_mask(op: ascv.UpdateMaskOp) -> Callable[..., Any]:
    lane_bytes, lanes = op.lane_bytes, op.lanes

    def update_mask(machine: Machine, count: Any) -> tuple[Mask, Any]:
        if ((count < 0) | (count > _UINT32_MAX)).any():
            machine.fault(op, "field-range", f"the lane count {count} does not fit a uint32_t")
        return prefix_mask(count, lane_bytes), np.maximum(count - lanes, 0)

    return update_mask


def _logic(function: np.ufunc, decisive: bool | None, a: Mask, b: Mask) -> Register:
    """A good bit of the `decisive` value settles the result, whatever the other bit is."""
    bits, poison = function(a.bits, b.bits), joined((a.poison, b.poison))
    if poison is not None and decisive is not None:
        for each in (a, b):
            poison = poison * ((each.bits != decisive) | (each.as_register().lane_poison != 0))
    return Register(bits, None if poison is None else np.broadcast_to(poison, bits.shape))


def _governed(bits: Register, mask: Mask) -> Mask:
    return Mask.of(_logic(np.logical_and, False, Mask.of(bits), mask))


def _binary(function: np.ufunc, decisive: bool | None, a: Mask, b: Mask, mask: Mask) -> Mask:
    return _governed(_logic(function, decisive, a, b), mask)


def _shuffle(op: ascv.MaskShuffleOperation, a: Mask, b: Mask) -> tuple[Mask, ...]:
    deal = semantics.interleave if isinstance(op, ascv.MaskInterleaveOp) else semantics.deinterleave

    def by_lane(*masks: Array) -> tuple[Array, ...]:
        planes = (each.reshape(*each.shape[:-1], -1, op.lane_bytes) for each in masks)
        dealt = deal(*(each.swapaxes(-1, -2) for each in planes))
        return tuple(each.swapaxes(-1, -2).reshape(*each.shape[:-2], -1) for each in dealt)

    return tuple(map(Mask.of, shuffled(by_lane, a.as_register(), b.as_register())))


def _repack(op: ascv.MaskHalfOperation, mask: Mask) -> Mask:
    bits, high = mask.as_register(), op.half.data == "high"
    if isinstance(op, ascv.MaskPackOp):
        return Mask.of(bits.moved(partial(semantics.pack, high=high)))
    return Mask.of(bits.moved(lambda each: semantics.spread(semantics.half(each, high), 2)))


def _from_bits(op: ascv.MaskFromBitsOp, source: Register) -> Mask:
    part = slice(op.first_bit, op.first_bit + op.register.lanes)
    bits = from_bytes(source.viewed(BYTE)).moved(itemgetter((..., part)))
    return Mask.of(bits.moved(lambda each: each.repeat(op.register.lane_bytes, axis=-1)))


def _same(mask: Mask) -> Mask:
    return mask


def _not(source: Mask, mask: Mask) -> Mask:
    return _governed(Register(~source.bits, source.poison), mask)


def _move(source: Mask, mask: Mask) -> Mask:
    return _governed(source.as_register(), mask)


def _select(a: Mask, b: Mask, mask: Mask) -> Mask:
    return Mask.of(selected(a.as_register(), b.as_register(), mask, 1))


def mask_instruction(op: ascv.VectorOperation) -> Callable[..., Any] | None:
    function: Callable[..., Any]
    match op:
        case ascv.UpdateMaskOp():
            return _update_mask(op)
        case ascv.CreateMaskOp():
            fixed = prefix_mask(op.active_lanes, op.lane_bytes, op.spacing)
            function = partial(_same, fixed)
        case ascv.MaskAndOp():
            function = partial(_binary, np.logical_and, False)
        case ascv.MaskOrOp():
            function = partial(_binary, np.logical_or, True)
        case ascv.MaskXorOp():
            function = partial(_binary, np.logical_xor, None)
        case ascv.MaskNotOp():
            function = _not
        case ascv.MaskMoveOp():
            function = _move
        case ascv.MaskSelectOp():
            function = _select
        case ascv.MaskHalfOperation():
            function = partial(_repack, op)
        case ascv.MaskShuffleOperation():
            function = partial(_shuffle, op)
        case ascv.MaskFromBitsOp():
            function = partial(_from_bits, op)
        case _:
            return None
    return partial(without_machine, function)


def without_machine(function: Callable[..., Any], _: Machine, *operands: Any) -> Any:
    return function(*operands)

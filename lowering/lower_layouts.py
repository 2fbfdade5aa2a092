"""`asc-lower-layouts`: from logical loads and stores to instructions with byte offsets.

Elements that are not side by side take a gather or a scatter. The instructions no longer happen
in program order, so run `asc-insert-barriers` first.
"""

from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import bf16, f16
from xdsl.ir import SSAValue

from ..analysis.addressing import Address, address_of
from ..analysis.expr import Expr
from ..analysis.indices import Indices, is_affine_in, varies_in
from ..analysis.lanes import active_prefix
from ..analysis.structure import enclosing_vector_loops, ops_in
from ..dialects import ascv
from ..dialects.diagnostics import InputError
from ..passes.base import FunctionPass
from ..passes.emitter import (
    Emitter,
    all_lanes,
    demote_hardware_loops,
    insert_before,
    replace_op,
    zero_register,
)
from ..targets.chips import BLOCK_BYTES
from .lower_lanes import LaneLowering
from .open_layouts import erase_unused_layouts, settle_open_layouts


def _first_lanes(emitter: Emitter, count: Expr, op: ascv.AccessOperation) -> SSAValue:
    invariant_in = [loop for loop in enclosing_vector_loops(op) if not varies_in(count, loop)]
    anchor = [op, *invariant_in][-1]
    width = ascv.width_keyword(op.register.lane_bytes)
    mask = ascv.UpdateMaskOp.of([emitter.index(count, anchor)], width=width)
    return insert_before(anchor, mask, "blocks").mask


def _lower_load(emitter: Emitter, op: ascv.LoadOp, offset: SSAValue, address: Address) -> SSAValue:
    if address.stride_blocks == 1:
        load = ascv.LoadAlignOp.of([op.buffer, offset], op.register, mode=op.mode_name)
        return insert_before(op, load).result
    mask = (
        _first_lanes(emitter, Expr.of(op.elements), op)
        if op.spacing > 1
        else all_lanes(op.register.lane_bytes, op)
    )
    operands = [op.buffer, offset, emitter.index(address.stride_blocks, op), mask]
    loaded = insert_before(op, ascv.LoadBlocksOp.of(operands, op.register)).result
    if op.spacing == 1:
        return loaded
    if op.register.element not in (f16, bf16):  # Not every 8-bit type has a constant 0.
        bits = zero_register(ascv.integer_register(op.register.lane_bytes, signed=True), op)
        anchor = [op, *enclosing_vector_loops(op)][-1]
        zeros = insert_before(anchor, ascv.BitcastOp.of([bits], op.register), "zeros").result
    else:
        zeros = zero_register(op.register, op)
    for _ in range(op.spacing // 2):
        loaded = insert_before(op, ascv.InterleaveOp.of([loaded, zeros], op.register)).first
    return loaded


def _lower_store(emitter: Emitter, op: ascv.StoreOp, offset: SSAValue, address: Address) -> None:
    if address.stride_blocks == 1:
        insert_before(
            op, ascv.StoreAlignOp.of([op.buffer, op.value, offset, op.mask], mode=op.mode_name)
        )
        return
    value, mask, indices = op.value, op.mask, emitter.indices
    count = active_prefix(indices, mask, op.mask_lane_bytes)
    if count is not None:
        count = indices.minimum(count, Expr.of(op.elements), op)
    if count is None or not indices.is_multiple(count * op.register.lane_bytes, BLOCK_BYTES, op):
        raise InputError(
            op,
            "this layout needs a block-strided store, whose mask must enable whole "
            f"{BLOCK_BYTES} B blocks; round the lane count up",
        )
    halvings = op.spacing // 2
    for _ in range(halvings):
        value = insert_before(
            op, ascv.DeinterleaveOp.of([value, value], op.register), "packed"
        ).first
    if halvings and all(is_affine_in(count, loop) for loop in enclosing_vector_loops(op)):
        mask = _first_lanes(emitter, count, op)
    else:
        # Clamping a count that changes with each trip would cost the loop its VLOOP.
        for _ in range(halvings):
            mask = insert_before(op, ascv.MaskPackOp.of([mask]), "blocks").result
    stride = emitter.index(address.stride_blocks, op)
    insert_before(op, ascv.StoreBlocksOp.of([op.buffer, value, offset, stride, mask]))


def _breaks_a_hardware_loop(indices: Indices, op: ascv.AccessOperation) -> bool:
    loops = [loop for loop in enclosing_vector_loops(op) if isinstance(loop, ascv.LoopOp)]
    address = address_of(indices, op) if loops else None
    return isinstance(address, Address) and not is_affine_in(address.offset_bytes, loops[-1])


@dataclass(frozen=True)
class LowerLayoutsPass(FunctionPass):
    name = "asc-lower-layouts"

    def rewrite(self, function: func.FuncOp) -> bool:
        settle_open_layouts(function)
        accesses = ops_in(function, ascv.LoadOp, ascv.StoreOp)
        indices = Indices(function)
        for op in [op for op in accesses if _breaks_a_hardware_loop(indices, op)]:
            demote_hardware_loops(op)
        indices = Indices(function)
        emitter = Emitter(indices)
        by_element = LaneLowering(emitter)
        for op in accesses:
            address = address_of(indices, op)
            if not isinstance(address, Address):
                raise InputError(op, f"no instruction makes this access: {address}")
            offset = emitter.index(address.offset_bytes, op, "offset")
            if isinstance(op, ascv.StoreOp):
                if address.lanes is None:
                    _lower_store(emitter, op, offset, address)
                else:
                    by_element.store(op, offset, address.lanes)
                replace_op(op)
            elif address.lanes is None:
                replace_op(op, [_lower_load(emitter, op, offset, address)])
            else:
                replace_op(op, [by_element.load(op, offset, address.lanes)])
        erase_unused_layouts(function)
        return bool(accesses)

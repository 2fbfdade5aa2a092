"""Where a load or store lands, symbolically."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from xdsl.ir import SSAValue

from ..dialects import ascv
from ..dialects.layout import Layout
from ..targets.chips import BLOCK_BYTES, MAX_BLOCK_STRIDE, REGISTER_BLOCKS
from .expr import ONE, ZERO, Expr, ceil_div
from .indices import Indices
from .layouts import SymbolicLayout


@dataclass(frozen=True)
class Address:
    """Block j of an access lies at `offset_bytes` + 32 * j * `stride_blocks`."""

    offset_bytes: Expr
    stride_blocks: Expr


def address_of(
    indices: Indices, op: ascv.AccessOperation, layout: Layout | None = None
) -> Address | str:
    """Where one instruction finds the blocks of `op`, or why no instruction can."""
    if isinstance(op, ascv.ByteAccessOperation):
        return Address(
            indices.expr(op.offset), ONE if op.stride is None else indices.expr(op.stride)
        )
    assert isinstance(op, ascv.LogicalAccessOperation)
    symbolic = SymbolicLayout(indices, op.buffer, layout)
    starts = [[indices.expr(index) for index in start] for start in op.starts]
    if op.elements == 1:
        return Address(symbolic.offset(starts[0], op), ONE)

    (extent, stride), *outer = symbolic.axes[op.axis]
    per_block = BLOCK_BYTES // symbolic.element_bytes
    if stride != symbolic.element_bytes:
        return f"the elements along axis {op.axis} of {symbolic.name} are not adjacent in memory"
    if outer and not all(
        indices.is_multiple(value, per_block, op)
        for value in (extent, *(s[op.axis] for s in starts))
    ):
        return f"the lanes do not start on a block of the layout of {symbolic.name}"

    blocks = [
        symbolic.offset([i + lane if axis == op.axis else i for axis, i in enumerate(start)], op)
        for start in starts
        for lane in range(0, op.elements // len(starts), per_block)
    ]
    step = blocks[1] - blocks[0]
    if not all(indices.lies_in(b - a, step, step, op) for a, b in pairwise(blocks)):
        return f"its blocks are not evenly spaced in the layout of {symbolic.name}"
    if not indices.is_multiple(step, BLOCK_BYTES, op) or not indices.lies_in(
        step, 0, MAX_BLOCK_STRIDE * BLOCK_BYTES, op
    ):
        return f"the distance between its blocks in {symbolic.name} is not a legal block stride"
    return Address(blocks[0], step // BLOCK_BYTES)


def active_prefix(indices: Indices, mask: SSAValue, lane_bytes: int) -> Expr | None:
    """How many leading lanes of this width a mask enables, if it enables no others.

    The count may exceed the lanes that a register has.
    """
    maker = mask.owner
    if not isinstance(maker, ascv.MaskOperation) or maker.lane_bytes > lane_bytes:
        return None
    if isinstance(maker, ascv.CreateMaskOp):
        count = Expr.of(maker.active_lanes)
    else:
        count = indices.expr(maker.operands[0])
    return ceil_div(count, lane_bytes // maker.lane_bytes)


Box = Sequence[tuple[Expr, Expr]]
"""A start and a stop for each axis."""


@dataclass(frozen=True)
class Runs:
    """Evenly spaced runs of bytes."""

    first_bytes: Expr
    count: Expr
    pitch_bytes: Expr
    length_bytes: Expr


def reach_of(
    indices: Indices, op: ascv.AccessOperation, mask: SSAValue | None
) -> tuple[list[Box | Runs], bool]:
    """What `op` may touch under its own mask or else `mask`, and whether it surely touches all."""
    count, exact = Expr.of(op.elements), True
    if (mask := op.governing_mask or mask) is not None:
        active = active_prefix(indices, mask, op.mask_lane_bytes)
        exact = active is not None
        count = count if active is None else indices.minimum(active, count, op)
    if isinstance(op, ascv.ByteAccessOperation):
        first, length = indices.expr(op.offset), count * op.register.lane_bytes
        if op.stride is None:
            return [Runs(first, ONE, ZERO, length)], exact
        blocks = ceil_div(length, BLOCK_BYTES) if exact else Expr.of(REGISTER_BLOCKS)
        pitch = indices.expr(op.stride) * BLOCK_BYTES
        return [Runs(first, blocks, pitch, Expr.of(BLOCK_BYTES))], exact
    assert isinstance(op, ascv.LogicalAccessOperation)
    room = SymbolicLayout(indices, op.buffer).capacity[op.axis]
    share, boxes = op.elements // len(op.starts), list[Box | Runs]()
    for part, start in enumerate(op.starts):
        box = [(index, index + 1) for index in map(indices.expr, start)]
        first = box[op.axis][0]
        lanes = indices.minimum(count - part * share, Expr.of(share), op)
        box[op.axis] = first, indices.minimum(first + lanes, room, op)
        boxes.append(box)
    return boxes, exact

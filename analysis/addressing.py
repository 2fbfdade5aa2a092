"""Where a load or store lands, symbolically."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from xdsl.ir import Operation, SSAValue

from ..dialects import asc, ascv
from ..dialects.layout import Layout
from ..targets.chips import BLOCK_BYTES, MAX_BLOCK_STRIDE, REGISTER_BLOCKS, REGISTER_BYTES
from .expr import ONE, ZERO, Expr, ceil_div
from .indices import Indices
from .lanes import Ramp, active_prefix, ramp_of, sets_only_first_bits
from .layouts import SymbolicLayout


@dataclass(frozen=True)
class Address:
    """Block j of an access lies at `offset_bytes` + 32 * j * `stride_blocks`."""

    offset_bytes: Expr
    stride_blocks: Expr
    lanes: Ramp | None = None
    """For an access that goes element by element: how many bytes each lies past the offset."""


def _by_element(
    indices: Indices, op: ascv.LogicalAccessOperation, symbolic: SymbolicLayout, start: list[Expr]
) -> Address:
    """The offset is as much of the first element's as is surely whole blocks."""
    ((_, stride),), repeats, phase = symbolic.axes[op.axis], op.repeats, ZERO
    if op.mode_name == "per_block":
        repeats = BLOCK_BYTES // symbolic.element_bytes
    elif repeats > 1:
        whole, phase = start[op.axis].split_multiples(repeats)
        if not indices.at_most(0, phase, op):
            whole, phase = ZERO, start[op.axis]
        start = [whole if axis == op.axis else index for axis, index in enumerate(start)]
    first = symbolic.offset(start, op)
    rest = (
        ZERO
        if indices.is_multiple(first, BLOCK_BYTES, op)
        else first.split_multiples(BLOCK_BYTES)[1]
    )
    if not indices.at_most(0, rest, op):  # Index lanes are unsigned.
        rest = first
    return Address(first - rest, ONE, Ramp(rest, stride * op.index_step, repeats, phase))


def _gathered(indices: Indices, op: ascv.GatherOp | ascv.ScatterOp) -> tuple[Ramp, int] | None:
    """The byte of each element, and how many bits of the mask belong to each."""
    if (found := ramp_of(indices, op.index_register)) is None:
        return None
    ramp, slot_bytes = found
    if slot_bytes != op.index_bytes and not (
        slot_bytes > op.index_bytes and sets_only_first_bits(op.mask, slot_bytes)
    ):
        return None
    # The lanes are unsigned, so a negative constant stands for a great one.
    if any((part.constant or 0) < 0 for part in (ramp.first, ramp.step)):
        return None
    return ramp.scaled(op.register.lane_bytes), slot_bytes


def address_of(
    indices: Indices, op: ascv.AccessOperation, layout: Layout | None = None
) -> Address | str:
    """Where one instruction finds the blocks of `op`, or why no instruction can."""
    if isinstance(op, ascv.ByteAccessOperation):
        found = _gathered(indices, op) if isinstance(op, ascv.GatherOp | ascv.ScatterOp) else None
        stride = ONE if op.stride is None else indices.expr(op.stride)
        return Address(indices.expr(op.offset), stride, found[0] if found else None)
    assert isinstance(op, ascv.LogicalAccessOperation)
    symbolic = SymbolicLayout(indices, op.buffer, layout)
    starts = [[indices.expr(index) for index in start] for start in op.starts]
    if op.elements == 1:
        return Address(symbolic.offset(starts[0], op), ONE)

    (extent, stride), *outer = symbolic.axes[op.axis]
    per_block = BLOCK_BYTES // symbolic.element_bytes
    is_dense = stride == symbolic.element_bytes and op.index_step == op.repeats == 1
    if op.mode_name == "per_block":
        per_block, offset = op.elements, symbolic.offset(starts[0], op)
        is_dense = is_dense and indices.is_multiple(offset, op.alignment_bytes, op)
    if not is_dense:
        if not outer and len(starts) == 1:
            return _by_element(indices, op, symbolic, starts[0])
        return (
            f"the elements along axis {op.axis} of {symbolic.name} are neither adjacent in memory "
            "nor evenly spaced"
        )
    if not outer and len(starts) == 1:
        return Address(symbolic.offset(starts[0], op), ONE)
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
    step = blocks[1] - blocks[0] if len(blocks) > 1 else Expr.of(BLOCK_BYTES)
    if not all(indices.lies_in(b - a, step, step, op) for a, b in pairwise(blocks)):
        return f"its blocks are not evenly spaced in the layout of {symbolic.name}"
    if not indices.is_multiple(step, BLOCK_BYTES, op) or not indices.lies_in(
        step, 0, MAX_BLOCK_STRIDE * BLOCK_BYTES, op
    ):
        return f"the distance between its blocks in {symbolic.name} is not a legal block stride"
    return Address(blocks[0], step // BLOCK_BYTES)


Box = Sequence[tuple[Expr, Expr]]
"""A start and a stop for each axis."""


@dataclass(frozen=True)
class Runs:
    """Evenly spaced runs of bytes."""

    first_bytes: Expr
    count: Expr
    pitch_bytes: Expr
    length_bytes: Expr


def _count_under(
    indices: Indices, op: Operation, mask: SSAValue | None, lane_bytes: int, most: int
) -> tuple[Expr, bool]:
    """How many leading elements cover the active ones, and whether all of those are active."""
    active = Expr.of(most) if mask is None else active_prefix(indices, mask, lane_bytes)
    if active is None:
        return Expr.of(most), False
    return indices.minimum(active, Expr.of(most), op), True


def _one_run(first: Expr, stop: Expr) -> Runs:
    return Runs(first, ONE, ZERO, stop - first)


def _stream_reach(indices: Indices, op: ascv.StreamOperation) -> Runs:
    """A stream reads a block ahead of its offset, and writes only the blocks that it has filled."""
    offset = indices.expr(op.offset)
    block = offset // BLOCK_BYTES * BLOCK_BYTES
    if isinstance(op, ascv.LoadUnalignPreOp):
        return _one_run(block, block + BLOCK_BYTES)
    if isinstance(op, ascv.LoadUnalignOp):
        return _one_run(block + BLOCK_BYTES, block + BLOCK_BYTES + REGISTER_BYTES)
    first = op
    while isinstance(earlier := first.operands[-1].owner, ascv.StreamOperation):
        first = earlier
    if isinstance(earlier, ascv.EmptyStreamOp):
        block = indices.maximum(block, indices.expr(first.offset), op)
    if isinstance(op, ascv.StoreUnalignPostOp):
        return _one_run(block, offset)
    count = indices.expr(op.count) if isinstance(op, ascv.StoreUnalignOp) else Expr.of(op.elements)
    return _one_run(block, (offset + count * op.register.lane_bytes) // BLOCK_BYTES * BLOCK_BYTES)


def _indexed_reach(indices: Indices, op: ascv.IndexedOperation) -> tuple[Runs, bool]:
    found = _gathered(indices, op) if isinstance(op, ascv.GatherOp | ascv.ScatterOp) else None
    if found is None:
        return _one_run(ZERO, Expr.of(asc.chip_of(op).spaces["ub"].size_bytes)), False
    ramp, slot_bytes = found
    most = REGISTER_BYTES // slot_bytes
    count, exact = _count_under(indices, op, op.governing_mask, slot_bytes, most)
    skipped = ramp.phase // ramp.repeats
    first = indices.expr(op.offset) + ramp.first + skipped * ramp.step
    count = ceil_div(ramp.phase + count, ramp.repeats) - skipped
    runs = Runs(first, count, ramp.step, Expr.of(op.register.lane_bytes))
    return runs, exact and ramp.repeats == 1


def reach_of(
    indices: Indices, op: ascv.AccessOperation, mask: SSAValue | None
) -> tuple[list[Box | Runs], bool]:
    """What `op` may touch under its own mask or else `mask`, and whether it surely touches all."""
    if isinstance(op, ascv.StreamOperation):
        return [_stream_reach(indices, op)], False
    if isinstance(op, ascv.IndexedOperation):
        runs, exact = _indexed_reach(indices, op)
        return [runs], exact
    follows_lanes = op.elements * op.mask_lane_bytes == REGISTER_BYTES
    mask = op.governing_mask or (mask if follows_lanes else None)
    count, exact = _count_under(indices, op, mask, op.mask_lane_bytes, op.elements)
    if isinstance(op, ascv.ByteAccessOperation):
        first, length = indices.expr(op.offset), count * op.register.lane_bytes
        if op.stride is None:
            return [_one_run(first, first + length)], exact
        blocks = ceil_div(length, BLOCK_BYTES) if exact else Expr.of(REGISTER_BLOCKS)
        pitch = indices.expr(op.stride) * BLOCK_BYTES
        if op.is_store:  # A load takes the whole of a partly active block, and a store does not.
            exact = exact and indices.is_multiple(length, BLOCK_BYTES, op)
        return [Runs(first, blocks, pitch, Expr.of(BLOCK_BYTES))], exact
    assert isinstance(op, ascv.LogicalAccessOperation)
    room = SymbolicLayout(indices, op.buffer).capacity[op.axis]
    share, boxes = op.elements // len(op.starts), list[Box | Runs]()
    for part, start in enumerate(op.starts):
        box = [(index, index + 1) for index in map(indices.expr, start)]
        first = box[op.axis][0]
        lanes = indices.minimum(count - part * share, Expr.of(share), op)
        stop = ceil_div(first + lanes * op.index_step, op.repeats)
        box[op.axis] = first // op.repeats, indices.minimum(stop, room, op)
        boxes.append(box)
    return boxes, exact and op.index_step == op.repeats == 1

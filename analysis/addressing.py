"""From logical indices to bytes, symbolically."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation, SSAValue

from ..dialects import asc, ascv
from ..dialects.layout import Layout, Size
from ..dialects.memory import argument_named, element_bytes, memref_type, name_of
from ..targets.chips import BLOCK_BYTES, MAX_BLOCK_STRIDE
from .expr import ONE, ZERO, Expr, ceil_div, product, round_up
from .indices import Indices

Modes = list[tuple[Expr, Expr]]
"""The (extent, stride in bytes) pairs of one axis, least significant first."""


class SymbolicLayout:
    """A buffer's layout with its symbols bound; `layout` tries another in place of its own."""

    def __init__(self, indices: Indices, buffer: SSAValue, layout: Layout | None = None):
        layout = layout or indices.layout_of(buffer)
        assert layout is not None
        if isinstance(buffer.owner, asc.AllocOp):
            values = list(buffer.owner.symbols)
        else:
            values = [argument_named(indices.function, name) for name in layout.symbols]
        symbols = {
            name: indices.expr(value)
            for name, value in zip(layout.symbols, values, strict=True)
            if value is not None
        }

        def bound(size: Size) -> Expr:
            unit = ONE if size.symbol is None else round_up(symbols[size.symbol], size.granule)
            return unit * size.scale

        dynamic = iter(symbols.values())
        self._indices = indices
        self.name = f"%{name_of(buffer)}"
        self.element_bytes = element_bytes(buffer)
        self.axes: list[Modes] = [
            [(bound(mode.extent), bound(mode.stride_bytes)) for mode in axis]
            for axis in layout.axes
        ]
        self.shape = [
            next(dynamic) if extent == DYNAMIC_INDEX else Expr.of(extent)
            for extent in memref_type(buffer).get_shape()
        ]
        self.capacity = [product(extent for extent, _ in axis) for axis in self.axes]

    def axis_offset(self, axis: int, index: Expr, at: Operation) -> Expr:
        *inner, (_, outer_stride) = self.axes[axis]
        offset = ZERO
        for extent, stride in inner:
            index, digit = self._indices.divmod(index, extent, at)
            offset += digit * stride
        return offset + index * outer_stride

    def offset(self, index: Sequence[Expr], at: Operation) -> Expr:
        return sum((self.axis_offset(axis, i, at) for axis, i in enumerate(index)), ZERO)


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

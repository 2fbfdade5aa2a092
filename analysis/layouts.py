"""From logical indices to bytes, symbolically."""

from collections.abc import Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation, SSAValue

from ..dialects import asc
from ..dialects.layout import Layout, Size
from ..dialects.memory import argument_named, element_bytes, memref_type, name_of
from .expr import ONE, ZERO, Expr, product, round_up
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

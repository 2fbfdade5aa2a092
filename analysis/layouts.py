"""From logical indices to bytes, symbolically."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from ..dialects import asc, sve
from ..dialects.layout import Layout, Size
from ..dialects.memory import element_bytes, name_of
from .expr import ONE, ZERO, Expr, product, round_up
from .indices import Indices, stride_of

Modes = list[tuple[Expr, Expr]]
"""The (extent, stride in bytes) pairs of one axis, least significant first."""


def _row_major(shape: Sequence[Expr], width: int) -> list[Modes]:
    return [[(extent, product(shape[axis + 1 :]) * width)] for axis, extent in enumerate(shape)]


def _bound(layout: Layout, values: Sequence[Expr]) -> list[Modes]:
    symbols = dict(zip(layout.symbols, values, strict=False))

    def bound(size: Size) -> Expr:
        unit = ONE if size.symbol is None else round_up(symbols[size.symbol], size.granule)
        return unit * size.scale

    return [[(bound(m.extent), bound(m.stride_bytes)) for m in axis] for axis in layout.axes]


class SymbolicLayout:
    """A buffer's layout with its symbols bound; `layout` tries another in place of its own.

    Offsets count from the start of the buffer, or of its root if it is a view.
    """

    def __init__(self, indices: Indices, buffer: SSAValue, layout: Layout | None = None):
        self._indices = indices
        self.name = f"%{name_of(buffer)}"
        self.element_bytes = element_bytes(buffer)
        self.shape = indices.shape(buffer)
        self.axes: list[Modes] = (
            _row_major(self.shape, self.element_bytes)
            if (layout := layout or indices.layout_of(buffer)) is None
            else _bound(layout, indices.symbols(buffer))
        )
        self.base_bytes = ZERO
        if layout is None and (given := sve.passed_layout(buffer)) is not None:
            self.base_bytes = Expr.of((given.get_offset() or 0) * self.element_bytes)
            self.axes = [
                [(extent, (Expr.of(own) if own else stride_of(buffer, axis)) * self.element_bytes)]
                for axis, (extent, own) in enumerate(
                    zip(self.shape, given.get_strides(), strict=True)
                )
            ]
        self.capacity = [product(extent for extent, _ in axis) for axis in self.axes]
        if isinstance(view := buffer.owner, asc.ViewOp):
            self.capacity, self.base_bytes = self.shape, indices.expr(view.offset_bytes)

    @property
    def parameters(self) -> list[Expr]:
        """All that the place of an element depends on, its index apart."""
        return [self.base_bytes, *(size for modes in self.axes for mode in modes for size in mode)]

    def axis_offset(self, axis: int, index: Expr, at: Operation) -> Expr:
        *inner, (_, outer_stride) = self.axes[axis]
        offset = ZERO
        for extent, stride in inner:
            index, digit = self._indices.divmod(index, extent, at)
            offset += digit * stride
        return offset + index * outer_stride

    def offset(self, index: Sequence[Expr], at: Operation) -> Expr:
        return sum((self.axis_offset(axis, i, at) for axis, i in enumerate(index)), self.base_bytes)

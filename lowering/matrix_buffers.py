"""Views of matrices in GM, their buffers on the cube core, and the copies between them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from xdsl.dialects import arith
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, NoneAttr, UnitAttr
from xdsl.ir import Attribute, Operation, SSAValue

from ..analysis.expr import ZERO, Expr, ceil_div, round_up
from ..dialects import asc
from ..dialects.layout import UNBOUNDED, Layout, LayoutAttr, Mode, Size, align_up
from ..dialects.memory import (
    SCALE_TYPE,
    L1Attr,
    SpaceAttribute,
    element_bytes,
    width_bytes,
)
from ..passes.emitter import Emitter, insert_before
from ..targets.chips import BLOCK_BYTES, FRACTAL_ROWS
from .fractals import nz_modes, row_bytes_in, zz_modes
from .grids import Span
from .matrices import K, Matrix
from .windows import Axis, Window


def stem(name: str) -> str:
    return name.lstrip("0123456789") or "arg"


def view_of(
    emitter: Emitter, matrix: Matrix, extents: Mapping[str, Expr], before: Operation
) -> SSAValue:
    """The axes of these one or two loops, in this order."""
    width, loops = width_bytes(matrix.element), list(extents)
    adjacent, symbols = matrix.adjacent(loops[0], loops[-1]), dict[str, Expr]()

    def size(name: str, value: Expr, scale: int = 1) -> Size:
        if value.constant:
            return Size(value.constant * scale)
        symbols[name] = value
        return Size(scale, name)

    def pitch(loop: str) -> Size:
        axis = matrix.axis(loop)
        if loop == adjacent:
            return Size(width)
        if adjacent is None:
            return size(f"{loop}_pitch", axis.stride_bytes // width, width)
        # Scales are dense, and this shows that their rows are even.
        is_dense = axis.extent == 1 or (matrix.element == SCALE_TYPE and adjacent == K)
        return size("pitch", extents[adjacent] if is_dense else axis.stride_bytes // width, width)

    sizes = [size(*each) for each in extents.items()]
    axes = tuple((Mode(n, pitch(loop)),) for n, loop in zip(sizes, loops, strict=True))
    layout = LayoutAttr(Layout(axes, tuple((name, UNBOUNDED) for name in symbols)))
    shape = [DYNAMIC_INDEX if each.symbol else each.scale for each in sizes]
    view = asc.ViewOp(
        matrix.window.root,
        emitter.index(matrix.window.offset_bytes, before, "offset"),
        [emitter.index(each, before, "extent") for each in symbols.values()],
        MemRefType(matrix.element, shape, layout, NoneAttr()),
    )
    return insert_before(before, view, f"{stem(matrix.name)}_gm").buffer


def matrix_in_l1(name: str, buffer: SSAValue, loops: Sequence[str], columns: str) -> Matrix:
    """A factor that is in L1 already, whole, and cut into blocks along the loop `columns`."""
    width = Expr.of(element_bytes(buffer))
    axes = (Axis(ZERO, width if loop == columns else ZERO) for loop in loops)
    return Matrix(name, Window(buffer, ZERO, tuple(axes)), loops)


class MatrixBuffers:
    """`granules` are what the extent of a loop rounds up to in L0."""

    def __init__(self, emitter: Emitter, granules: Mapping[str, int] | None = None):
        self._emitter, self._granules = emitter, granules or {}

    def values(self, exprs: Sequence[Expr], before: Operation, name: str) -> list[SSAValue]:
        return [self._emitter.index(each, before, name) for each in exprs]

    def goes_on(self, done: Expr, before: Operation) -> SSAValue | None:
        """The condition for a product to accumulate: that `done` is not 0. None if it always is."""
        if done == 0:
            return None
        count = self._emitter.index(done, before, "done")
        test = arith.CmpiOp(count, self._emitter.constant(0), "ne")
        return insert_before(before, test, "goes_on").result

    def allocate(
        self,
        name: str,
        element: Attribute,
        space: SpaceAttribute,
        spans: Mapping[str, Span],
        columns: str,
        before: Operation,
    ) -> SSAValue:
        """In blocks along the loop `columns`. Mmad has no pitches, so L0 follows the sizes."""
        (rows,) = spans.keys() - {columns}
        dynamic = {loop: span for loop, span in spans.items() if span.size.constant is None}
        cube, width, is_l1 = asc.chip_of(before).cube, width_bytes(element), space.SPACE == "l1"
        granule = self._granules.get(rows, FRACTAL_ROWS)
        # A line of squares to transpose needs the two fractals of each side by side.
        holds_squares = is_l1 and not cube.loads_windows and width == 4 and columns != K
        if holds_squares or (space.SPACE == "l0a" and cube.left_is_zz):
            block = BLOCK_BYTES // width
            unit = max(block, FRACTAL_ROWS if is_l1 else self._granules.get(columns, 1))
            size, most = (
                ceil_div(each, unit) * (unit // block)
                for each in (spans[columns].size, Expr.of(spans[columns].most))
            )
            blocks = Size((most if is_l1 else size).constant or 0)
            if not blocks.scale:
                dynamic["blocks"], blocks = Span(ZERO, size, most.constant or 0), Size(1, "blocks")
            modes = zz_modes(align_up(spans[rows].most, granule), blocks, width, BLOCK_BYTES)
        else:
            room = Size(spans[rows].most)
            if not is_l1:
                constant = spans[rows].size.constant
                room = Size(align_up(constant, granule)) if constant else Size(1, rows, granule)
            modes = nz_modes(room, spans[columns].most, width, row_bytes_in(space.SPACE))
        bounds = tuple((loop, span.most) for loop, span in dynamic.items())
        layout = Layout(tuple(modes[loop == columns] for loop in spans), bounds)
        shape = [span.size.constant or DYNAMIC_INDEX for span in spans.values()]
        symbols = self.values([span.size for span in dynamic.values()], before, "size")
        alloc = asc.AllocOp(symbols, MemRefType(element, shape, LayoutAttr(layout), space))
        return insert_before(before, alloc, f"{stem(name)}_{space.SPACE}").buffer

    def copy(
        self, source: SSAValue, target: SSAValue, spans: Mapping[str, Span], before: Operation
    ) -> asc.CopyOp:
        """The spans lie in the larger of the buffers, and cover all of the other."""
        starts = self.values([span.start for span in spans.values()], before, "start")
        sizes = self.values([span.size for span in spans.values()], before, "size")
        origin = [self._emitter.constant(0)] * 2
        read, written = (
            (origin, starts) if isinstance(target.owner, asc.ViewOp) else (starts, origin)
        )
        return insert_before(before, asc.CopyOp(source, read, target, written, sizes))

    def stage(
        self, matrix: Matrix, view: SSAValue, box: Mapping[str, Span], unit: int, before: Operation
    ) -> SSAValue:
        """A box of a factor in L1. Zeros round its K up to a multiple of `unit`."""
        room = {**box, K: replace(box[K], size=round_up(box[K].size, unit))}
        columns = matrix.adjacent(*box) or K
        staged = self.allocate(matrix.name, matrix.element, L1Attr(), room, columns, before)
        self.copy(view, staged, box, before).zero_fill = None if room == box else UnitAttr()
        return staged

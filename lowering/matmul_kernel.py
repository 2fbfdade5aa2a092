"""The launch of one matrix product: its loops, its buffers and its copies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects import arith
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, NoneAttr, UnitAttr, f32
from xdsl.ir import Attribute, Operation, SSAValue

from ..analysis.expr import ONE, ZERO, Expr, call, ceil_div, round_up
from ..dialects import asc
from ..dialects.layout import UNBOUNDED, Layout, LayoutAttr, Mode, Size, align_up
from ..dialects.memory import (
    SCALE_TYPE,
    L0AAttr,
    L0AScalesAttr,
    L0BAttr,
    L0BScalesAttr,
    L0CAttr,
    L1Attr,
    SpaceAttribute,
    width_bytes,
)
from ..passes.emitter import Emitter, insert_before
from ..targets.chips import FRACTAL_ROWS, MX_K_GRANULE
from .contractions import BATCH, Contraction, K, M, Matrix, N
from .fractals import granule_of, nz_modes, row_bytes_in, zz_modes
from .grids import MOST_TILES, Grid
from .matmul_sizes import BaseTiles


@dataclass(frozen=True)
class _Span:
    """The part of a loop that a tile covers."""

    start: Expr
    size: Expr
    most: int


class MatmulKernel:
    def __init__(self, emitter: Emitter, matmul: Contraction, tiles: BaseTiles, cores: int):
        self._grid = Grid(emitter, cores)
        self._emitter, self._matmul, packing = emitter, matmul, matmul.elements_per_column
        self._tiles = replace(tiles, k=tiles.k // packing, l1_k=tiles.l1_k // packing)
        self._per_pair = MX_K_GRANULE // packing if matmul.scales else 1
        """The columns that share a pair of scales. The cube takes only whole such stretches."""
        self._granules: dict[str, int] = dict.fromkeys((M, N), FRACTAL_ROWS)
        for loop, factor in ((M, matmul.left), (N, matmul.right)):
            if factor.adjacent(loop, K) == loop:  # It is transposed on its way to L0, in squares.
                self._granules[loop] = granule_of(factor.element)

    def _values(self, exprs: Sequence[Expr], before: Operation, name: str) -> list[SSAValue]:
        return [self._emitter.index(each, before, name) for each in exprs]

    def _span(self, number: Expr, step: int, extent: Expr, before: Operation, name: str) -> _Span:
        is_even = extent.constant is not None and extent.constant % step == 0
        size = Expr.of(step) if is_even else call("min", Expr.of(step), extent - number * step)
        return _Span(number * step, self._grid.pin(size, 1, step, before, name), step)

    def _view(self, matrix: Matrix, loops: Sequence[str], batch: Expr, at: Operation) -> SSAValue:
        width, adjacent = width_bytes(matrix.element), matrix.adjacent(*loops)
        symbols, is_scales = dict[str, Expr](), matrix.element == SCALE_TYPE

        def extent_of(loop: str) -> Expr:
            extent = self._matmul.extent(loop)
            return ceil_div(extent, self._per_pair) * 2 if is_scales and loop == K else extent

        def size(name: str, value: Expr, scale: int = 1) -> Size:
            if value.constant:
                return Size(value.constant * scale)
            symbols[name] = value
            return Size(scale, name)

        def pitch(loop: str) -> Size:
            axis = matrix.axis(loop)
            if loop == adjacent:
                return Size(width)
            if is_scales:  # They are dense, and this shows that their rows are even.
                return size("pitch", extent_of(K), width)
            extent = extent_of(adjacent or loop)
            return size("pitch", extent if axis.extent == 1 else axis.stride_bytes // width, width)

        extents = [size(loop, extent_of(loop)) for loop in loops]
        axes = tuple((Mode(n, pitch(loop)),) for n, loop in zip(extents, loops, strict=True))
        layout = LayoutAttr(Layout(axes, tuple((name, UNBOUNDED) for name in symbols)))
        shape = [DYNAMIC_INDEX if each.symbol else each.scale for each in extents]
        offset = matrix.window.offset_bytes + matrix.axis(BATCH).stride_bytes * batch
        view = asc.ViewOp(
            matrix.window.root,
            self._emitter.index(offset, at, "offset"),
            self._values(list(symbols.values()), at, "extent"),
            MemRefType(matrix.element, shape, layout, NoneAttr()),
        )
        return insert_before(at, view, f"{_stem(matrix)}_gm").buffer

    def _allocate(
        self,
        matrix: Matrix,
        space: SpaceAttribute,
        spans: Mapping[str, _Span],
        columns: str,
        before: Operation,
    ) -> SSAValue:
        """NZ, in blocks along the loop `columns`. Mmad has no pitches, so L0 follows the sizes."""
        element: Attribute = matrix.element
        if isinstance(space, L0CAttr):
            element = f32 if self._matmul.scales else asc.ACCUMULATORS[self._matmul.left.element]
        (rows,) = spans.keys() - {columns}
        dynamic = {loop: span for loop, span in spans.items() if span.size.constant is None}
        room = Size(spans[rows].most)
        if not isinstance(space, L1Attr):
            granule, constant = self._granules[rows], spans[rows].size.constant
            room = Size(align_up(constant, granule)) if constant else Size(1, rows, granule)
        modes = nz_modes(room, spans[columns].most, width_bytes(element), row_bytes_in(space.SPACE))
        bounds = tuple((loop, span.most) for loop, span in dynamic.items())
        layout = Layout(tuple(modes[loop == columns] for loop in spans), bounds)
        shape = [span.size.constant or DYNAMIC_INDEX for span in spans.values()]
        symbols = self._values([span.size for span in dynamic.values()], before, "size")
        alloc = asc.AllocOp(symbols, MemRefType(element, shape, LayoutAttr(layout), space))
        return insert_before(before, alloc, f"{_stem(matrix)}_{space.SPACE}").buffer

    def _scales(
        self,
        side: int,
        source: SSAValue,
        space: SpaceAttribute,
        spans: Mapping[str, _Span],
        before: Operation,
    ) -> SSAValue:
        """A copy of the scales of one factor's part."""
        rows, k, per_pair = spans[(M, N)[side]], spans[K], self._per_pair
        pairs = _Span(k.start // per_pair, ceil_div(k.size, per_pair), k.most // per_pair)
        columns = _Span(pairs.start * 2, pairs.size * 2, pairs.most * 2)
        dynamic = {n: s for n, s in (("rows", rows), ("groups", columns)) if not s.size.constant}
        room = Size(pairs.most if isinstance(space, L1Attr) else pairs.size.constant or 0)
        if not room.scale:
            dynamic["pairs"], room = pairs, Size(1, "pairs")
        layout = Layout(zz_modes(rows.most, room), tuple((n, s.most) for n, s in dynamic.items()))
        shape = [span.size.constant or DYNAMIC_INDEX for span in (rows, columns)]
        symbols = self._values([span.size for span in dynamic.values()], before, "size")
        alloc = asc.AllocOp(symbols, MemRefType(SCALE_TYPE, shape, LayoutAttr(layout), space))
        insert_before(before, alloc, f"{_stem(self._matmul.scales[side])}_{space.SPACE}")
        self._copy(source, alloc.buffer, {"rows": rows, K: columns}, before)
        return alloc.buffer

    def _copy(
        self, source: SSAValue, target: SSAValue, spans: Mapping[str, _Span], before: Operation
    ) -> asc.CopyOp:
        """The spans lie in the larger of the buffers, and cover all of the other."""
        starts = self._values([span.start for span in spans.values()], before, "start")
        sizes = self._values([span.size for span in spans.values()], before, "size")
        origin = [self._emitter.constant(0)] * 2
        read, written = (
            (origin, starts) if isinstance(target.owner, asc.ViewOp) else (starts, origin)
        )
        return insert_before(before, asc.CopyOp(source, read, target, written, sizes))

    def _accumulate(
        self, product: SSAValue, batch: Expr, m: _Span, n: _Span, before: Operation
    ) -> None:
        matmul, l1_k, depth = self._matmul, self._tiles.l1_k, self._matmul.extent(K)
        factors = (matmul.left, (M, K)), (matmul.right, (K, N))
        views = [self._view(matrix, loops, batch, before) for matrix, loops in factors]
        scales = [self._view(matrix, matrix.loops, batch, before) for matrix in matmul.scales]
        with self._grid.loop(ceil_div(depth, l1_k), before, "chunk") as (chunk, end):
            given = {M: m, N: n, K: self._span(chunk, l1_k, depth, end, "chunk_k")}
            spans = given | {K: replace(given[K], size=round_up(given[K].size, self._per_pair))}
            staged: list[SSAValue] = []
            for (matrix, loops), view in zip(factors, views, strict=True):
                own, columns = {loop: spans[loop] for loop in loops}, matrix.adjacent(*loops) or K
                staged.append(self._allocate(matrix, L1Attr(), own, columns, end))
                copy = self._copy(view, staged[-1], {loop: given[loop] for loop in loops}, end)
                copy.zero_fill = None if spans == given else UnitAttr()
            staged += [self._scales(*each, L1Attr(), spans, end) for each in enumerate(scales)]
            self._multiply(staged, product, spans, chunk, end)

    def _multiply(
        self,
        staged: Sequence[SSAValue],
        product: SSAValue,
        whole: Mapping[str, _Span],
        chunk: Expr,
        before: Operation,
    ) -> None:
        """Add the product of one chunk, whose factors and any scales are `staged` in L1."""
        matmul, tiles, per_pair = self._matmul, self._tiles, self._per_pair
        steps = ONE if tiles.l1_k == tiles.k else ceil_div(whole[K].size, tiles.k)
        with self._grid.loop(steps, before, "step") as (step, end):
            k = self._span(step, tiles.k // per_pair, whole[K].size // per_pair, end, "k")
            spans = {loop: replace(whole[loop], start=ZERO) for loop in (M, N)}
            spans[K] = _Span(k.start * per_pair, k.size * per_pair, tiles.k)
            loaded: list[SSAValue] = []
            factors = (matmul.left, (M, K), L0AAttr()), (matmul.right, (K, N), L0BAttr())
            for (matrix, loops, space), source in zip(factors, staged, strict=False):
                own = {loop: spans[loop] for loop in loops}
                loaded.append(self._allocate(matrix, space, own, K, end))
                self._copy(source, loaded[-1], own, end)
            places = zip(range(2), staged[2:], (L0AScalesAttr(), L0BScalesAttr()), strict=False)
            scales, goes_on = [self._scales(*each, spans, end) for each in places], None
            if chunk + step != 0:
                done = self._emitter.index(chunk + step, end, "done")
                test = arith.CmpiOp(done, self._emitter.constant(0), "ne")
                goes_on = insert_before(end, test, "goes_on").result
            insert_before(end, asc.MatmulOp.of([*loaded, product], scales, goes_on))

    def _place(
        self, number: Expr, rows: Expr, columns: Expr, band: int, before: Operation
    ) -> list[Expr]:
        """The batch, row and column of a tile. Tiles count down each band of rows, then across."""
        batch = ZERO
        if self._matmul.extent(BATCH) != 1:
            per_matrix = self._grid.pin(rows * columns, 1, MOST_TILES, before, "per_matrix")
            batch, number = number // per_matrix, number % per_matrix
            number = self._grid.pin(number, 0, MOST_TILES, before, "tile")
        if rows == 1 or columns == 1:
            place = (ZERO if rows == 1 else number), (ZERO if columns == 1 else number)
        else:
            first = self._grid.pin(number // (columns * band) * band, 0, MOST_TILES, before, "band")
            height = self._grid.pin(
                call("min", Expr.of(band), rows - first), 1, band, before, "height"
            )
            within = self._grid.pin(number - first * columns, 0, MOST_TILES, before, "within")
            place = first + within % height, within // height
        names = zip((batch, *place), ("batch", "row", "column"), strict=True)
        return [self._grid.pin(value, 0, MOST_TILES, before, name) for value, name in names]

    def launch(self, band: int, before: Operation) -> None:
        matmul, tiles = self._matmul, self._tiles
        rows, columns = (
            self._grid.pin(ceil_div(matmul.extent(loop), step), 0, MOST_TILES, before, name)
            for loop, step, name in ((M, tiles.m, "rows"), (N, tiles.n, "columns"))
        )
        count = self._grid.pin(
            rows * columns * matmul.extent(BATCH), 0, MOST_TILES, before, "tiles"
        )
        with (
            self._grid.launch(count, before, on_cube=True) as (core, in_core),
            self._grid.tiles_of(core, count, in_core) as (number, end),
        ):
            batch, row, column = self._place(number, rows, columns, band, end)
            spans = {
                M: self._span(row, tiles.m, matmul.extent(M), end, M),
                N: self._span(column, tiles.n, matmul.extent(N), end, N),
            }
            product = self._allocate(matmul.product, L0CAttr(), spans, N, end)
            self._accumulate(product, batch, spans[M], spans[N], end)
            out = self._copy(product, self._view(matmul.product, (M, N), batch, end), spans, end)
            out.relu, out.atomic = (UnitAttr() if on else None for on in (matmul.relu, matmul.adds))


def _stem(matrix: Matrix) -> str:
    return matrix.name.lstrip("0123456789") or "arg"

"""One tile of a matrix product: the loops, buffers and copies that bring it into L0C."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, UnitAttr
from xdsl.ir import Attribute, Operation, SSAValue

from ..analysis.expr import ONE, ZERO, Expr, ceil_div, round_up
from ..dialects import asc
from ..dialects.layout import Layout, LayoutAttr, Size
from ..dialects.memory import (
    SCALE_TYPE,
    L0AAttr,
    L0AScalesAttr,
    L0BAttr,
    L0BScalesAttr,
    L0CAttr,
    L1Attr,
    SpaceAttribute,
    space_of,
)
from ..passes.emitter import Emitter, insert_before
from ..targets.chips import FRACTAL_ROWS, MX_K_GRANULE
from .fractals import granule_of, zz_modes
from .grids import Grid, Span
from .matmul_sizes import BaseTiles
from .matrices import Contraction, Factors, K, M, Matrix, N
from .matrix_buffers import MatrixBuffers, stem, view_of

FACTOR_LOOPS = (M, K), (K, N)


def _is_in_l1(matrix: Matrix) -> bool:
    return space_of(matrix.window.root) == "l1"


def l0_granules(
    element: Attribute, inner: Sequence[str | None], least: Mapping[str, int] | None = None
) -> dict[str, int]:
    """`inner` is the loop along which each factor is dense. Unless K, it goes to L0 in squares."""
    rounded = {M: FRACTAL_ROWS, N: FRACTAL_ROWS, **(least or {})}
    for loop in {M, N}.intersection(inner):
        rounded[loop] = max(rounded[loop], granule_of(element))
    return rounded | ({K: granule_of(element)} if M in inner else {})


class MatmulKernel:
    """The factors are single matrices. `granules` are what M and N round up to in L0.

    A left factor that is in L1 already may have its loops in the order K, M.
    """

    def __init__(
        self,
        emitter: Emitter,
        grid: Grid,
        factors: Factors,
        tiles: BaseTiles,
        extents: Mapping[str, Expr],
        granules: Mapping[str, int] | None = None,
    ):
        self._emitter, self._grid, self._factors, self._extents = emitter, grid, factors, extents
        packing = factors.type.elements_per_column
        self._tiles = replace(tiles, k=tiles.k // packing, l1_k=tiles.l1_k // packing)
        self._per_pair = MX_K_GRANULE // packing if factors.scales else 1
        """The columns that share a pair of scales. The cube takes only whole such stretches."""
        inner = factors.left.adjacent(M, K), factors.right.adjacent(N, K)
        self._buffers = MatrixBuffers(emitter, l0_granules(factors.left.element, inner, granules))

    def _view(self, matrix: Matrix, loops: Sequence[str], before: Operation) -> SSAValue:
        extents = {loop: self._extents[loop] for loop in loops}
        if matrix.element == SCALE_TYPE and K in extents:
            extents[K] = ceil_div(extents[K], self._per_pair) * 2
        return view_of(self._emitter, matrix, extents, before)

    def _scales(
        self,
        side: int,
        source: SSAValue,
        space: SpaceAttribute,
        spans: Mapping[str, Span],
        before: Operation,
    ) -> SSAValue:
        """A copy of the scales of one factor's part."""
        rows, k, per_pair = spans[(M, N)[side]], spans[K], self._per_pair
        pairs = Span(k.start // per_pair, ceil_div(k.size, per_pair), k.most // per_pair)
        columns = Span(pairs.start * 2, pairs.size * 2, pairs.most * 2)
        dynamic = {n: s for n, s in (("rows", rows), ("groups", columns)) if not s.size.constant}
        room = Size(pairs.most if isinstance(space, L1Attr) else pairs.size.constant or 0)
        if not room.scale:
            dynamic["pairs"], room = pairs, Size(1, "pairs")
        layout = Layout(zz_modes(rows.most, room), tuple((n, s.most) for n, s in dynamic.items()))
        shape = [span.size.constant or DYNAMIC_INDEX for span in (rows, columns)]
        symbols = self._buffers.values([span.size for span in dynamic.values()], before, "size")
        alloc = asc.AllocOp(symbols, MemRefType(SCALE_TYPE, shape, LayoutAttr(layout), space))
        insert_before(before, alloc, f"{stem(self._factors.scales[side].name)}_{space.SPACE}")
        self._buffers.copy(source, alloc.buffer, {"rows": rows, K: columns}, before)
        return alloc.buffer

    def product(self, name: str, m: Span, n: Span, before: Operation) -> SSAValue:
        """The buffer in L0C that holds it. K must be at least 1."""
        factors, l1_k, depth = self._factors, self._tiles.l1_k, self._extents[K]
        total = self._buffers.allocate(
            name, factors.type.accumulator, L0CAttr(), {M: m, N: n}, N, before
        )
        sides = list(zip((factors.left, factors.right), FACTOR_LOOPS, strict=True))
        views = [
            None if _is_in_l1(matrix) else self._view(matrix, loops, before)
            for matrix, loops in sides
        ]
        scales = [self._view(matrix, matrix.loops, before) for matrix in factors.scales]
        is_whole = self._emitter.indices.at_most(depth, l1_k, before)
        chunks = ONE if is_whole else ceil_div(depth, l1_k)
        with self._grid.loop(chunks, before, "chunk") as (chunk, end):
            spans = {M: m, N: n, K: Span(ZERO, depth, l1_k)}
            if not is_whole:
                spans[K] = self._grid.span(chunk, l1_k, depth, end, "chunk_k")
            staged = [matrix.window.root for matrix, _ in sides]
            for side, (matrix, loops) in enumerate(sides):
                if (view := views[side]) is not None:
                    box = {loop: spans[loop] for loop in loops}
                    staged[side] = self._buffers.stage(matrix, view, box, self._per_pair, end)
            spans[K] = replace(spans[K], size=round_up(spans[K].size, self._per_pair))
            staged += [self._scales(*each, L1Attr(), spans, end) for each in enumerate(scales)]
            self._multiply(staged, total, spans, chunk, end)
        return total

    def _multiply(
        self,
        staged: Sequence[SSAValue],
        product: SSAValue,
        whole: Mapping[str, Span],
        chunk: Expr,
        before: Operation,
    ) -> None:
        """Add the product of one chunk, whose factors and any scales are `staged` in L1."""
        matmul, tiles, per_pair = self._factors, self._tiles, self._per_pair
        steps = ONE if tiles.l1_k == tiles.k else ceil_div(whole[K].size, tiles.k)
        with self._grid.loop(steps, before, "step") as (step, end):
            k = self._grid.span(step, tiles.k // per_pair, whole[K].size // per_pair, end, "k")
            spans = {loop: replace(whole[loop], start=ZERO) for loop in (M, N)}
            spans[K] = Span(k.start * per_pair, k.size * per_pair, tiles.k)
            loaded: list[SSAValue] = []
            is_transposed = _is_in_l1(matmul.left) and tuple(matmul.left.loops) == (K, M)
            left = matmul.left, (K, M) if is_transposed else (M, K), L0AAttr()
            factors = left, (matmul.right, (K, N), L0BAttr())
            for (matrix, loops, space), source in zip(factors, staged, strict=False):
                own = {loop: spans[loop] for loop in loops}
                loaded.append(
                    self._buffers.allocate(matrix.name, matrix.element, space, own, K, end)
                )
                if _is_in_l1(matrix):  # It has all of K, and not only this chunk.
                    own[K] = replace(own[K], start=own[K].start + whole[K].start)
                self._buffers.copy(source, loaded[-1], own, end)
            places = zip(range(2), staged[2:], (L0AScalesAttr(), L0BScalesAttr()), strict=False)
            scales = [self._scales(*each, spans, end) for each in places]
            goes_on = self._buffers.goes_on(chunk + step, end)
            multiply = insert_before(end, asc.MatmulOp.of([*loaded, product], scales, goes_on))
            multiply.transposed = UnitAttr() if is_transposed else None


def launch_matmul(
    emitter: Emitter,
    matmul: Contraction,
    extents: Mapping[str, Expr],
    tiles: BaseTiles,
    steps: Sequence[Expr],
    grid: Grid,
    before: Operation,
) -> None:
    """`tiles` size the buffers. The `steps` along M and N may be smaller, at run time."""
    batch, sides = matmul.batch_loops, [(extents[M], steps[0], M), (extents[N], steps[1], N)]
    with grid.matrix_tiles(list(map(matmul.extent, batch)), sides, before) as (
        indices,
        (m, n),
        end,
    ):
        chosen = dict(zip(batch, indices, strict=True))
        factors = Factors(matmul.left.at(chosen), matmul.right.at(chosen), matmul.scales)
        kernel = MatmulKernel(emitter, grid, factors, tiles, extents)
        total = kernel.product(matmul.product.name, m, n, end)
        view = view_of(emitter, matmul.product.at(chosen), {M: extents[M], N: extents[N]}, end)
        out = MatrixBuffers(emitter).copy(total, view, {M: m, N: n}, end)
        out.relu, out.atomic = (UnitAttr() if on else None for on in (matmul.relu, matmul.adds))

"""`asc-tile-matmul`: from the `linalg` contractions to launches on the cube cores.

linalg.matmul ins(%a, %b)      asc.launch cube %core { for each base tile of this core:
                         ->      for each l1_k of K:  copy a and b to L1
                                   for each base_k:  copy them to L0A and L0B;  asc.matmul
                                 copy L0C out }
"""

from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, MemRefType, NoneAttr, UnitAttr, f32
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from ..analysis.expr import ONE, ZERO, Expr, call, ceil_div, round_up
from ..analysis.indices import Indices
from ..analysis.structure import counter_of, terminator_of
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..dialects.layout import UNBOUNDED, Layout, LayoutAttr, Mode, Size
from ..dialects.linalg_named import ContractionOperation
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
from ..passes.base import FunctionPass, check_range
from ..passes.emitter import Emitter, insert_before
from ..passes.generics import drop_dead_tensors
from ..passes.shapes import Shapes
from ..targets.chips import FRACTAL_ROWS, MAX_MMAD_EXTENT, MAX_NZ_ROWS, MX_K_GRANULE
from .contractions import BATCH, Contraction, ContractionReader, K, M, Matrix, N
from .fractals import nz_modes, row_bytes_in, zz_modes
from .matmul_sizes import BaseTiles, choose_tiles, granule_of
from .signature import bufferize_signature, leave_the_stack

_MOST_TILES = 2**62
_MOST_DEPTH = 4
_Ours = ContractionOperation | asc.ScaledMatmulOp


@dataclass(frozen=True)
class _Span:
    """The part of a loop that a tile covers."""

    start: Expr
    size: Expr
    most: int


class _Kernel:
    def __init__(self, emitter: Emitter, matmul: Contraction, tiles: BaseTiles):
        self._emitter, self._matmul, packing = emitter, matmul, matmul.elements_per_column
        self._tiles = replace(tiles, k=tiles.k // packing, l1_k=tiles.l1_k // packing)
        self._per_pair = MX_K_GRANULE // packing if matmul.scales else 1
        """The columns that share a pair of scales. The cube takes only whole such stretches."""
        self._granules: dict[str, int] = dict.fromkeys((M, N), FRACTAL_ROWS)
        for loop, factor in ((M, matmul.left), (N, matmul.right)):
            if factor.adjacent(loop, K) == loop:  # It is transposed on its way to L0, in squares.
                self._granules[loop] = granule_of(factor.element)

    def _pin(self, value: Expr, least: int, greatest: int, before: Operation, name: str) -> Expr:
        """Analyses need only the range of a size, and are much quicker without its formula."""
        if value.constant is not None:
            return value
        bound = asc.BoundOp(self._emitter.index(value, before), least, greatest)
        return Expr.of(insert_before(before, bound, name).result)

    def _values(self, exprs: Sequence[Expr], before: Operation, name: str) -> list[SSAValue]:
        return [self._emitter.index(each, before, name) for each in exprs]

    def _span(self, number: Expr, step: int, extent: Expr, before: Operation, name: str) -> _Span:
        is_even = extent.constant is not None and extent.constant % step == 0
        size = Expr.of(step) if is_even else call("min", Expr.of(step), extent - number * step)
        return _Span(number * step, self._pin(size, 1, step, before, name), step)

    @contextmanager
    def _loop(self, trips: Expr, before: Operation, name: str) -> Generator[tuple[Expr, Operation]]:
        if trips == 1:
            yield ZERO, before
            return
        loop = self._emitter.loop(trips, [], before, name)
        loop.attributes[asc.INDEPENDENT_ATTR] = UnitAttr()
        yield Expr.of(counter_of(loop)), terminator_of(loop.body.block)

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
            room = Size(-(-constant // granule) * granule) if constant else Size(1, rows, granule)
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
        with self._loop(ceil_div(depth, l1_k), before, "chunk") as (chunk, end):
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
        with self._loop(steps, before, "step") as (step, end):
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
            per_matrix = self._pin(rows * columns, 1, _MOST_TILES, before, "per_matrix")
            batch, number = number // per_matrix, number % per_matrix
            number = self._pin(number, 0, _MOST_TILES, before, "tile")
        if rows == 1 or columns == 1:
            place = (ZERO if rows == 1 else number), (ZERO if columns == 1 else number)
        else:
            first = self._pin(number // (columns * band) * band, 0, _MOST_TILES, before, "band")
            height = self._pin(call("min", Expr.of(band), rows - first), 1, band, before, "height")
            within = self._pin(number - first * columns, 0, _MOST_TILES, before, "within")
            place = first + within % height, within // height
        names = zip((batch, *place), ("batch", "row", "column"), strict=True)
        return [self._pin(value, 0, _MOST_TILES, before, name) for value, name in names]

    def launch(self, cores: int, band: int, before: Operation) -> None:
        matmul, tiles = self._matmul, self._tiles
        rows, columns = (
            self._pin(ceil_div(matmul.extent(loop), step), 0, _MOST_TILES, before, name)
            for loop, step, name in ((M, tiles.m, "rows"), (N, tiles.n, "columns"))
        )
        count = self._pin(rows * columns * matmul.extent(BATCH), 0, _MOST_TILES, before, "tiles")
        # The anchor gives the ops a place in a block that has no terminator.
        body = Block([anchor := scf.YieldOp()], arg_types=[IndexType()])
        used = self._emitter.index(call("min", count, Expr.of(cores)), before, "cores")
        core = insert_before(before, asc.LaunchOp(used, Region(body), on_cube=True)).core
        anchor.location, core.name_hint = before.location, "core"
        one_each = count.constant is not None and count.constant <= cores
        rounds = ONE if one_each else ceil_div(count - Expr.of(core), cores)
        with self._loop(rounds, anchor, "round") as (trip, end):
            batch, row, column = self._place(trip * cores + Expr.of(core), rows, columns, band, end)
            spans = {
                M: self._span(row, tiles.m, matmul.extent(M), end, M),
                N: self._span(column, tiles.n, matmul.extent(N), end, N),
            }
            product = self._allocate(matmul.product, L0CAttr(), spans, N, end)
            self._accumulate(product, batch, spans[M], spans[N], end)
            out = self._copy(product, self._view(matmul.product, (M, N), batch, end), spans, end)
            out.relu, out.atomic = (UnitAttr() if on else None for on in (matmul.relu, matmul.adds))
        body.erase_op(anchor)


def _stem(matrix: Matrix) -> str:
    return matrix.name.lstrip("0123456789") or "arg"


@dataclass(frozen=True)
class TileMatmulPass(FunctionPass):
    """A size of 0 is chosen to suit the shapes and the chip."""

    name = "asc-tile-matmul"

    cores: int = 0
    depth: int = 2
    """The room to leave for `asc-multi-buffer`."""
    base_m: int = 0
    base_n: int = 0
    base_k: int = 0
    l1_k: int = 0
    """How much of K one load into L1 brings."""
    band: int = 4
    """The rows of tiles that are finished together, so that the cores share what they read."""

    def __post_init__(self) -> None:
        check_range("cores", self.cores, 0, 2**16)
        check_range("depth", self.depth, 1, _MOST_DEPTH)
        for name in ("base_m", "base_n", "base_k"):
            check_range(name, getattr(self, name), 0, MAX_MMAD_EXTENT)
        check_range("l1_k", self.l1_k, 0, MAX_NZ_ROWS)
        check_range("band", self.band, 1, 2**16)

    def _lower(self, emitter: Emitter, reader: ContractionReader, op: Operation) -> None:
        matmul = reader.read(op)
        chip, indices, before = asc.chip_of(op), emitter.indices, matmul.anchor
        cores = min(self.cores or chip.cube_cores, chip.cube_cores)
        extents = {loop: matmul.extent(loop) for loop in (BATCH, M, N, K)}
        if any(extents[loop] == 0 for loop in (BATCH, M, N)):
            return
        most = {loop: indices.bounds(extent, before)[1] for loop, extent in extents.items()}
        most[K] = (most[K] or 0) * matmul.elements_per_column
        asked = BaseTiles(self.base_m, self.base_n, self.base_k, self.l1_k)
        try:
            tiles = choose_tiles(chip, asked, matmul, most, self.depth, cores)
        except ValueError as error:
            raise InputError(op, f"can't tile {op.name}: {error}") from None
        location, before.location = before.location, op.location
        end = before
        if not indices.at_most(1, extents[K], before):
            depth = emitter.index(extents[K], before, "depth")
            test = insert_before(
                before, arith.CmpiOp(depth, emitter.constant(0), "sgt"), "has_terms"
            )
            end, otherwise = scf.YieldOp(), scf.YieldOp()
            insert_before(before, scf.IfOp(test, [], [end], [otherwise]))
            end.location = otherwise.location = op.location
            if not matmul.adds:
                reader.fill_with_zeros(matmul.output, otherwise)
        if extents[K] != 0:
            _Kernel(emitter, matmul, tiles).launch(cores, self.band, end)
        before.location = location

    def rewrite(self, function: func.FuncOp) -> bool:
        if not any(isinstance(op, _Ours) for op in function.walk()):
            return False
        leave_the_stack(function)
        bufferize_signature(function, shapes := Shapes())
        drop_dead_tensors(function)
        emitter = Emitter(Indices(function))
        reader = ContractionReader(emitter.indices, shapes)
        for op in [op for op in function.walk() if isinstance(op, _Ours)]:
            self._lower(emitter, reader, op)
            op.detach()
            op.erase()
        drop_dead_tensors(function)
        return True

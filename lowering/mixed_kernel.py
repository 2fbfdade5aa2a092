"""Writing the launch of a mixed kernel."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, NoneAttr, StridedLayoutAttr, UnitAttr
from xdsl.ir import Operation, SSAValue

from ..analysis.expr import ONE, ZERO, Expr, call, ceil_div, round_up
from ..analysis.formulas import Access, counter
from ..analysis.indices import varies_in
from ..analysis.structure import terminator_of
from ..analysis.subscripts import Subscript
from ..dialects import asc
from ..dialects.layout import Layout, LayoutAttr
from ..dialects.memory import L1Attr, UnifiedBufferAttr, width_bytes
from ..passes.emitter import Emitter, insert_before, move_before
from ..targets.chips import BLOCK_BYTES, VECTOR_CORES_PER_CUBE
from .grids import MOST_TILES, Grid, Span
from .matmul_kernel import FACTOR_LOOPS, MatmulKernel
from .matrices import Factors, K, M, Matrix, N
from .matrix_buffers import MatrixBuffers, matrix_in_l1, stem, view_of
from .mixed_plan import MixedPlan
from .mixed_schedule import is_invariant
from .mixed_steps import Array, Compute, Move, Product, Repeat, Result, Step, all_steps
from .mixed_tiles import Tile, is_vector_step, phases_of


def zeros_for(product: Product) -> Compute:
    """The cube leaves a sum of no terms unwritten, so the vector cores write its zeros."""
    zero, result = counter(0, product.op).constant(0, product.result.element), product.result
    return Compute(product.op, result.axes, [Result(result, zero)])


class Staged(NamedTuple):
    """The whole tile of a factor, where the cube can take it."""

    buffer: SSAValue
    axes: Sequence[int]
    inner: int
    """The axis whose elements are neighbours."""


class MixedKernel:
    """`buffers` gives the memref of each tensor that a window has as its root."""

    def __init__(
        self, emitter: Emitter, grid: Grid, plan: MixedPlan, buffers: Mapping[SSAValue, SSAValue]
    ):
        self._emitter, self._grid, self._plan, self._roots = emitter, grid, plan, buffers
        self._roles, self._rows, self._cube = plan.roles, plan.roles.rows, MatrixBuffers(emitter)
        self._spans: dict[int, Span] = {}
        self._extents = dict(plan.extents)
        self._unit = plan.sizes.row_granule // VECTOR_CORES_PER_CUBE
        """Counts of rows are bounded in these, so that the analyses know them for multiples."""
        self._half = ZERO
        """The rows of each vector core, those past the end of the tile included."""
        self._buffers: dict[Tile, SSAValue] = {}
        self._staged: dict[Array | tuple[Product, int], Staged] = {}
        self._loops = [step.op for step in all_steps(plan.steps) if isinstance(step, Repeat)]

    def _matrix(self, array: Array, names: Mapping[int, str]) -> Matrix:
        assert array.window is not None
        window = replace(array.window, root=self._roots.get(array.window.root, array.window.root))
        whole = Matrix(array.name, window, [names.get(axis, str(axis)) for axis in array.axes])
        starts = {str(axis): self._spans[axis].start for axis in self._roles.batch}
        for axis in (axis for axis in self._roles.tiled if names.get(axis) == K):
            starts[K] = self._spans[axis].start
        return whole.at(starts)

    def _extent(self, axis: int, loop: str) -> Expr:
        """A product sees only its own tile's part of an axis that it sums across tiles."""
        is_part = loop == K and axis in self._roles.tiled
        return self._spans[axis].size if is_part else self._extents[axis]

    def _home(self, end: Operation) -> Operation:
        """Where the buffers of the vector cores' steps are allocated."""
        return cast(Operation, end.parent_op())

    def _view(self, array: Array, axes: Sequence[int], before: Operation) -> SSAValue:
        names = dict(zip(axes, (M, N), strict=False))
        extents = {name: self._extents[axis] for axis, name in names.items()} or {M: ONE}
        return view_of(self._emitter, self._matrix(array, names), extents, before)

    def _buffer(self, array: Array, before: Operation) -> SSAValue:
        if (tile := self._plan.tiles[array]) not in self._buffers:
            shape = [self._plan.sizes.rooms[axis] for axis in tile.axes] or [1]
            step = BLOCK_BYTES if tile.is_sparse else width_bytes(tile.element)
            pitch = step if tile.inner is None else step * self._plan.sizes.rooms[tile.inner]
            strides = [step if axis == tile.inner else pitch for axis in tile.axes] or [step]
            layout = NoneAttr() if tile.is_open else LayoutAttr(Layout.strided(shape, strides))
            alloc = asc.AllocOp([], MemRefType(tile.element, shape, layout, UnifiedBufferAttr()))
            self._buffers[tile] = insert_before(before, alloc, f"{stem(tile.name)}_ub").buffer
        return self._buffers[tile]

    def _copy(
        self,
        source: tuple[SSAValue, Sequence[Expr]],
        target: tuple[SSAValue, Sequence[Expr]],
        sizes: Sequence[Expr],
        before: Operation,
    ) -> asc.CopyOp:
        """A start that is left out is the origin."""
        read, written = (
            self._cube.values(start or [ZERO] * len(sizes), before, "start")
            for _, start in (source, target)
        )
        box = self._cube.values(sizes, before, "size")
        return insert_before(before, asc.CopyOp(source[0], read, target[0], written, box))

    @contextmanager
    def _on_vector_cores(self, before: Operation) -> Generator[tuple[dict[int, Span], Operation]]:
        """The spans of one vector core, and where its ops go."""
        region = insert_before(before, asc.VectorCoresOp([end := scf.YieldOp()]))
        end.location, rows = before.location, self._spans[self._rows]
        first, most = Expr.of(region.half) * self._half, rows.most // VECTOR_CORES_PER_CUBE
        if self._half.constant is None:
            first = (
                self._grid.pin(first // self._unit, 0, most // self._unit, end, "first_unit")
                * self._unit
            )
        count = call("max", ZERO, call("min", self._half, rows.size - first))
        if rows.size != self._half * VECTOR_CORES_PER_CUBE:
            count = self._grid.pin(count, 0, most, end, "own_rows")
        else:
            count = self._half
        yield self._spans | {self._rows: Span(rows.start + first, count, most)}, end
        region.body.block.erase_op(end)

    def _move(self, move: Move, spans: Mapping[int, Span], end: Operation) -> None:
        near, far = (move.target, move.source) if move.source.window else (move.source, move.target)
        tile, home = self._plan.tiles[near], self._home(end)
        if far.window is None:
            self._send(move, spans, end)
            return
        inside = self._buffer(near, home), ()
        outside = self._view(far, tile.axes, end), [spans[axis].start for axis in tile.axes]
        ends = (outside, inside) if far is move.source else (inside, outside)
        self._copy(*ends, [spans[axis].size for axis in tile.axes] or [ONE], end)

    def _send(self, move: Move, spans: Mapping[int, Span], end: Operation) -> None:
        far, tile, region = move.target, self._plan.tiles[move.source], self._home(end)
        buffer, sizes = self._buffer(move.source, region), [spans[axis].size for axis in tile.axes]
        assert tile.inner is not None
        steps = {axis: self._plan.sizes.steps[axis] for axis in tile.axes}
        for product, tiles in self._plan.sizes.products.items():
            if far in product.factors:  # With room for whole steps, no load seems to reach beyond.
                steps[product.summed] = max(steps[product.summed], tiles.l1_k)
        whole = {str(axis): Span(ZERO, Expr.of(most), most) for axis, most in steps.items()}
        staged = self._cube.allocate(
            far.name, far.element, L1Attr(), whole, str(tile.inner), region
        )
        self._staged[far] = Staged(staged, tile.axes, tile.inner)
        block = BLOCK_BYTES // width_bytes(far.element)
        first = spans[self._rows].start - self._spans[self._rows].start
        box = [
            (first, self._half) if axis == self._rows
            else (ZERO, round_up(size, block if axis == tile.inner else 1))
            for axis, size in zip(tile.axes, sizes, strict=True)
        ]  # fmt: skip
        self._copy((buffer, ()), (staged, [each for each, _ in box]), [n for _, n in box], end)

    def _part(self, array: Array, sizes: Mapping[int, Expr], end: Operation) -> SSAValue:
        tile, buffer = self._plan.tiles[array], self._buffer(array, self._home(end))
        box = [sizes[axis] for axis in tile.axes]
        if box == [self._plan.sizes.rooms[axis] for axis in tile.axes]:
            return buffer
        given = [each.constant or self._emitter.index(each, end) for each in box]
        shape = [each if isinstance(each, int) else DYNAMIC_INDEX for each in given]
        strides = StridedLayoutAttr([None] * len(box))
        type_ = MemRefType(tile.element, shape, strides, UnifiedBufferAttr())
        view = memref.SubviewOp.get(buffer, [0] * len(box), given, [1] * len(box), type_)
        return insert_before(end, view, buffer.name_hint).result

    def _compute(self, step: Compute, spans: Mapping[int, Span], end: Operation) -> None:
        tiles = {array: self._plan.tiles[array] for array in (*step.operands, *step.writes)}
        widest = max(tiles.values(), key=lambda tile: len(tile.axes))
        order = [*sorted(widest.axes, key=lambda axis: axis == widest.inner), *step.axes]
        loops = self._roles.visible(list(dict.fromkeys(order)))
        sizes = {axis: spans[axis].size for axis in loops}
        if all(tile.inner == self._rows for tile in tiles.values() if tile.axes):
            # The rows lie along the lanes, where those past the end cost nothing.
            sizes[self._rows] = Expr.of(self._plan.sizes.rooms[self._rows])
        parts: dict[Tile, Access] = {}
        for array, tile in tiles.items():
            index = tuple(Subscript.of(loops.index(axis)) for axis in tile.axes) or (Subscript(),)
            parts[tile] = parts.get(tile) or Access(self._part(array, sizes, end), index)
        step.write(
            loops,
            {array: parts[tile] for array, tile in tiles.items()},
            lambda axis: self._emitter.index(spans[axis].start, end, "first"),
            end,
        )

    def _vector_phase(self, steps: Sequence[Step], before: Operation) -> None:
        with self._on_vector_cores(before) as (spans, end):
            for step in steps:
                self._vector_step(step, spans, end)

    def _vector_step(self, step: Step, spans: Mapping[int, Span], end: Operation) -> None:
        end.location = step.op.location
        if isinstance(step, Compute):
            self._compute(step, spans, end)
        elif isinstance(step, Move):
            self._move(step, spans, end)

    def _loop_names(self, product: Product) -> dict[int, str]:
        m, n = (self._roles.free_axis(product, side) for side in (0, 1))
        return {m: M, n: N, product.summed: K}

    def _preload(
        self, steps: Sequence[Step], is_shared: Callable[[Array], bool], before: Operation
    ) -> None:
        """A factor that all trips share comes into L1 once, if one load holds all of it."""
        for product in (step for step in steps if isinstance(step, Product) and not step.scales):
            names, room = self._loop_names(product), self._plan.sizes.products[product].l1_k
            axes = {name: axis for axis, name in names.items()}
            most = (
                self._plan.sizes.steps[product.summed]
                if product.adds
                else self._plan.ranges[product.summed][1]
            )
            for side, factor in enumerate(product.factors if most and most <= room else ()):
                if is_shared(factor):
                    matrix, loops = self._matrix(factor, names), FACTOR_LOOPS[side]
                    extents = {loop: self._extent(axes[loop], loop) for loop in loops}
                    box = {name: self._spans[axes[name]] for name in loops}
                    box[K] = Span(ZERO, box[K].size, room)
                    view = view_of(self._emitter, matrix, extents, before)
                    self._staged[product, side] = Staged(
                        self._cube.stage(matrix, view, box, 1, before),
                        [axes[loop] for loop in loops],
                        axes[matrix.adjacent(*loops) or K],
                    )

    def _staged_factor(self, product: Product, side: int) -> Staged | None:
        return self._staged.get(product.factors[side]) or self._staged.get((product, side))

    def _factor(self, product: Product, side: int) -> Matrix:
        factor, names = product.factors[side], self._loop_names(product)
        if (staged := self._staged_factor(product, side)) is None:
            return self._matrix(factor, names)
        loops = [names[axis] for axis in staged.axes]
        return matrix_in_l1(factor.name, staged.buffer, loops, names[staged.inner])

    def _may_be_empty(self, product: Product) -> bool:
        return not product.adds and self._plan.ranges[product.summed][0] < 1

    def _product(self, product: Product, before: Operation) -> None:
        names, result, end = self._loop_names(product), product.result, before
        axes, buffer = list(names)[:2], None if result.window else self._buffer(result, before)
        if self._may_be_empty(product):
            end, otherwise = self._if_it_has_terms(product, before)
            self._vector_phase([zeros_for(product)], otherwise)
        scales = [
            self._matrix(
                each, {axis: names.get(axis, K) for axis in self._roles.visible(each.axes)}
            )
            for each in product.scales
        ]
        kernel = MatmulKernel(
            self._emitter,
            self._grid,
            Factors(self._factor(product, 0), self._factor(product, 1), scales),
            self._plan.sizes.products[product],
            {name: self._extent(axis, name) for axis, name in names.items()},
            {names[self._rows]: self._plan.sizes.row_granule} if buffer else {},
        )
        spans = [self._spans[axis] for axis in axes]
        total = kernel.product(result.name, spans[0], spans[1], end)
        if buffer is None:
            box = {M: spans[0], N: spans[1]}
            copy = self._cube.copy(total, self._view(result, axes, end), box, end)
            copy.atomic = UnitAttr() if product.adds else None
            return
        sizes = [self._half if axis == self._rows else self._spans[axis].size for axis in axes]
        copy = self._copy((total, ()), (buffer, ()), sizes, end)
        copy.properties[asc.DUAL_FLAGS[axes.index(self._rows)]] = UnitAttr()

    def _if_it_has_terms(self, product: Product, before: Operation) -> tuple[Operation, Operation]:
        """The ends of both arms."""
        depth = self._emitter.index(self._extents[product.summed], before, "depth")
        test = insert_before(
            before, arith.CmpiOp(depth, self._emitter.constant(0), "sgt"), "has_terms"
        )
        ends = scf.YieldOp(), scf.YieldOp()
        for each in ends:
            each.location = before.location
        insert_before(before, scf.IfOp(test, [], ends[:1], ends[1:]))
        return ends

    def _span_whole_axes(self, end: Operation) -> None:
        closed = [loop for loop in self._loops if not loop.is_ancestor(end)]
        for axis, extent in self._plan.extents.items():
            is_new = axis not in self._spans and axis not in self._roles.tiled
            if is_new and not any(varies_in(extent, loop) for loop in closed):
                least, most = self._plan.ranges[axis]
                if most is not None:
                    extent = self._extents[axis] = self._grid.pin(
                        extent, least, most, end, "extent"
                    )
                self._spans[axis] = Span(ZERO, extent, self._plan.sizes.steps[axis])

    def _write(self, steps: Sequence[Step], end: Operation) -> None:
        """A loop moves into the launch with its scalars, and gets the new steps at its end."""
        self._span_whole_axes(end)
        for phase in phases_of(steps):
            end.location, location = phase[0].op.location, end.location
            if is_vector_step(phase[0]):
                self._vector_phase(phase, end)
            for step in phase:
                end.location = step.op.location
                if isinstance(step, Product):
                    self._product(step, end)
                elif isinstance(step, Repeat):
                    is_shared = partial(is_invariant, extents=self._plan.extents, loop=step)
                    self._preload(step.steps, is_shared, end)
                    move_before(end, step.op)
                    self._emitter.loop_moved()
                    self._write(step.steps, terminator_of(step.op.body.block))
            end.location = location

    def _walk_columns(self, columns: int, before: Operation) -> None:
        """Each core takes a row of tiles, which share the factors that have no columns."""
        extent, step = self._plan.extents[columns], self._plan.sizes.steps[columns]
        self._span_whole_axes(before)
        self._preload(self._plan.steps, lambda x: bool(x.window) and columns not in x.axes, before)
        count = self._grid.pin(ceil_div(extent, step), 0, MOST_TILES, before, "columns")
        with self._grid.loop(count, before, "column") as (number, end):
            self._spans[columns] = self._grid.span(number, step, extent, end, N)
            self._write(self._plan.steps, end)

    def launch(self) -> None:
        plan, roles = self._plan, self._roles
        walked = roles.columns if plan.sums else None
        dealt = [axis for axis in roles.tiled if axis != walked]
        sides = [(plan.extents[axis], plan.sizes.steps[axis]) for axis in dealt]
        named = [(*side, name) for side, name in zip([*sides, (ONE, 1)], (M, N), strict=False)]
        batch = [plan.extents[axis] for axis in roles.batch]
        with self._grid.matrix_tiles(batch, named, plan.anchor) as (indices, spans, end):
            self._spans = {
                a: Span(index, ONE, 1) for a, index in zip(roles.batch, indices, strict=True)
            }
            self._spans |= zip(dealt, spans, strict=False)
            rows, granule = spans[0], plan.sizes.row_granule
            units = round_up(rows.size, granule) // granule
            self._half = (
                self._grid.pin(units, 1, rows.most // granule, end, "half_units") * self._unit
            )
            if walked is None:
                self._write(plan.steps, end)
            else:
                self._walk_columns(walked, end)

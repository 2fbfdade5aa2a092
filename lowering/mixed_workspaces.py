"""A mixed kernel for a chip whose cube and vector cores meet only through GM.

All that they hand each other passes through a workspace. That frees the size of a tile from those
of L0C and UB: the cube loops over base tiles of it, and the vector cores over blocks.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from xdsl.dialects.builtin import MemRefType, UnitAttr
from xdsl.ir import Operation, SSAValue

from ..analysis.expr import ZERO
from ..dialects import asc
from ..dialects.layout import Layout, LayoutAttr
from ..dialects.memory import WorkspaceAttr, width_bytes
from ..passes.emitter import Emitter, insert_before
from ..targets.chips import VECTOR_CORES_PER_CUBE
from .grids import Grid, Span
from .matmul_kernel import FACTOR_LOOPS
from .matrices import K, M, N
from .matrix_buffers import stem, view_of
from .mixed_kernel import MixedKernel, Staged, zeros_for
from .mixed_plan import MixedPlan
from .mixed_steps import Array, Move, Product, Step
from .tiled_product import Operand, TiledProduct, parts_of


class WorkspaceKernel(MixedKernel):
    def __init__(
        self, emitter: Emitter, grid: Grid, plan: MixedPlan, buffers: Mapping[SSAValue, SSAValue]
    ):
        super().__init__(emitter, grid, plan, buffers)
        self._waiting: dict[Array, tuple[Product, SSAValue]] = {}
        """The results that are in a workspace, and not yet in UB."""
        self._has_blocks = any(plan.sizes.steps[x] > n for x, n in plan.sizes.block.items())

    def _home(self, end: Operation) -> Operation:
        return end if self._has_blocks else super()._home(end)

    def _workspace(self, array: Array, before: Operation) -> Staged:
        """With the axes of its tile in UB."""
        tile, width = self._plan.tiles[array], width_bytes(array.element)
        assert tile.inner is not None
        shape = [self._plan.sizes.steps[axis] for axis in tile.axes]
        pitch = width * self._plan.sizes.steps[tile.inner]
        layout = Layout.strided(shape, [width if x == tile.inner else pitch for x in tile.axes])
        alloc = asc.AllocOp(
            [], MemRefType(array.element, shape, LayoutAttr(layout), WorkspaceAttr())
        )
        buffer = insert_before(before, alloc, f"{stem(array.name)}_workspace").buffer
        return Staged(buffer, tile.axes, tile.inner)

    def _exchange(
        self, array: Array, far: SSAValue, spans: Mapping[int, Span], end: Operation, inwards: bool
    ) -> None:
        axes = self._plan.tiles[array].axes
        outside = far, [spans[axis].start - self._spans[axis].start for axis in axes]
        inside = self._buffer(array, self._home(end)), ()
        ends = (outside, inside) if inwards else (inside, outside)
        self._copy(*ends, [spans[axis].size for axis in axes], end)

    def _send(self, move: Move, spans: Mapping[int, Span], end: Operation) -> None:
        self._exchange(move.source, self._staged[move.target].buffer, spans, end, inwards=False)

    def _fetch(self, result: Array, spans: Mapping[int, Span], end: Operation) -> None:
        product, workspace = self._waiting.pop(result)
        self._buffer(result, self._home(end))
        if self._may_be_empty(product):
            end, otherwise = self._if_it_has_terms(product, end)
            self._compute(zeros_for(product), spans, otherwise)
        self._exchange(result, workspace, spans, end, inwards=True)

    @contextmanager
    def _blocks(
        self, spans: Mapping[int, Span], end: Operation
    ) -> Generator[tuple[Mapping[int, Span], Operation]]:
        with ExitStack() as loops:
            for axis, size in self._plan.sizes.block.items() if self._has_blocks else ():
                own = size // VECTOR_CORES_PER_CUBE if axis == self._rows else size
                name = "block_rows" if axis == self._rows else "block_columns"
                span, end = loops.enter_context(parts_of(self._grid, spans[axis], own, end, name))
                spans = {**spans, axis: span}
            yield spans, end

    def _vector_phase(self, steps: Sequence[Step], before: Operation) -> None:
        for step in steps:
            if isinstance(step, Move) and not (step.source.window or step.target.window):
                self._staged[step.target] = self._workspace(step.source, before)
        with self._on_vector_cores(before) as own, self._blocks(*own) as (spans, end):
            for step in steps:
                for result in dict.fromkeys(step.reads):
                    if result in self._waiting:
                        end.location = self._waiting[result][0].op.location
                        self._fetch(result, spans, end)
                self._vector_step(step, spans, end)

    def _preload(
        self, steps: Sequence[Step], is_shared: Callable[[Array], bool], before: Operation
    ) -> None:
        """Products that loop over base tiles need L1 for themselves."""
        if not self._has_blocks:
            super()._preload(steps, is_shared, before)

    def _operand(self, product: Product, side: int, before: Operation) -> Operand:
        factor, names = product.factors[side], self._loop_names(product)
        if (staged := self._staged_factor(product, side)) is not None:
            origin = {names[axis]: ZERO for axis in staged.axes}
            return Operand(factor.name, staged.buffer, origin, names[staged.inner])
        matrix, axes = self._matrix(factor, names), {name: axis for axis, name in names.items()}
        loops = FACTOR_LOOPS[side]
        view = view_of(self._emitter, matrix, {x: self._extent(axes[x], x) for x in loops}, before)
        origin = {x: ZERO if x == K else self._spans[axes[x]].start for x in loops}
        return Operand(factor.name, view, origin, matrix.adjacent(*loops) or K)

    def _product(self, product: Product, before: Operation) -> None:
        names, result, end = self._loop_names(product), product.result, before
        axes = list(names)[:2]
        if result.window is None:
            target, origin = self._workspace(result, before).buffer, [ZERO, ZERO]
            self._waiting[result] = product, target
        else:
            target, origin = self._view(result, axes, end), [self._spans[x].start for x in axes]
        spans = {name: replace(self._spans[axis], start=ZERO) for axis, name in names.items()}
        if not product.adds and self._plan.ranges[product.summed][1] is None:
            spans[K] = replace(spans[K], most=2**62)
        if self._may_be_empty(product):
            end, _ = self._if_it_has_terms(product, before)
            spans[K] = replace(
                spans[K], size=self._grid.pin(spans[K].size, 1, spans[K].most, end, K)
            )
        factors = [self._operand(product, side, end) for side in (0, 1)]
        writer = TiledProduct(self._emitter, self._grid, self._plan.sizes.products[product], spans)
        whole = Operand(result.name, target, dict(zip((M, N), origin, strict=True)), N)
        writer.write(factors, whole, end).atomic = UnitAttr() if product.adds else None

"""Writing the loops of a mixed kernel for the A64FX."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    ArrayAttr,
    DenseArrayBase,
    MemRefType,
    UnitAttr,
    i32,
)
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap

from ...analysis.expr import ONE, ZERO, Expr, call, ceil_div, product
from ...analysis.formulas import Access
from ...analysis.structure import counter_of, terminator_of
from ...analysis.subscripts import Subscript
from ...dialects import sve
from ...dialects.linalg_named import ContractOp
from ...passes.emitter import Emitter, insert_before, move_before
from ..grids import Grid, Span
from ..matrix_buffers import stem
from ..mixed_steps import Array, Compute, Product, Repeat, Step
from ..windows import Axis, Window
from .mixed_buffers import Buffer, Buffers
from .mixed_plan import CachePlan
from .mixed_staging import Staging
from .views import view_on

_COPIED_ROWS = 256
"""A thread's part of a copy that all threads wait for."""


class CacheKernel:
    """`roots` gives the memref of each tensor that a window has as its root."""

    def __init__(self, emitter: Emitter, plan: CachePlan, roots: Mapping[SSAValue, SSAValue]):
        self._emitter, self._plan, self._roots = emitter, plan, roots
        self._staging = Staging(emitter.indices, plan)
        self._buffers = Buffers(plan, self._staging).of
        self._memory: dict[Buffer, Window] = {}
        self._views: dict[Operation, dict[Window, SSAValue]] = {}
        self._spans: dict[int, Span] = {}
        """Of the axes that the loops around walk."""
        self._indexed: set[int] = set()
        """Those of them that are walked one index at a time."""

    def _span(self, axis: int) -> Span:
        return self._spans.get(axis) or Span(ZERO, self._staging.extents[axis], 0)

    def _room(self, buffer: Buffer, axis: int) -> Expr:
        """A constant where that wastes little, which makes the pitches constants too."""
        extent, most = self._staging.extents[axis], self._staging.ranges[axis][1]
        if size := self._plan.tile_within(buffer.depth).get(axis):
            return Expr.of(size)
        is_short = axis in self._plan.ranges and self._plan.is_short(axis)
        varies = self._plan.varies(extent)
        return Expr.of(most) if most is not None and (is_short or varies) else extent

    def _allocate(self, buffer: Buffer, before: Operation) -> None:
        rooms = [self._room(buffer, axis) for axis in buffer.axes] or [ONE]
        shape = [each.constant or DYNAMIC_INDEX for each in rooms]
        sizes = [self._emitter.index(each, before) for each in rooms if not each.constant]
        alloc = memref.AllocOp(sizes, [], MemRefType(buffer.element, shape))
        root = insert_before(before, alloc, f"{stem(buffer.name)}_buffer").memref
        self._memory[buffer] = Window.dense(root, rooms)

    def _place(self, array: Array) -> tuple[SSAValue, Expr, dict[int, Expr]]:
        """Its memref, and the offset and the strides of the current tile in bytes."""
        if part := self._staging.parts.get(array):
            root, offset_bytes, strides = self._place(part.whole)
            strides[part.axis] = strides.pop(part.whole_axis)
            return root, offset_bytes + part.start * strides[part.axis], strides
        window, axes, tiled = array.window, array.axes, dict[int, int]()
        if window is None:
            buffer = self._buffers[array]
            window, axes = self._memory[buffer], buffer.axes
            tiled = self._plan.tile_within(buffer.depth)
        strides = {axis: own.stride_bytes for axis, own in zip(axes, window.axes, strict=False)}
        past_bytes = (self._span(x).start * strides[x] for x in axes if x not in tiled)
        root = self._roots.get(window.root, window.root)
        return root, sum(past_bytes, window.offset_bytes), strides

    def _axes_of(self, array: Array) -> list[int]:
        return [axis for axis in self._staging.order_of(array) if axis not in self._indexed]

    def _accesses(
        self, arrays: Sequence[Array], loops: Sequence[int], before: Operation
    ) -> dict[Array, Access]:
        """Arrays that share a buffer get the very same view."""
        views, accesses = self._views.setdefault(before, {}), dict[Array, Access]()
        for array in arrays:
            (root, offset_bytes, strides), axes = self._place(array), self._axes_of(array)
            own = tuple(Axis(self._span(axis).size, strides[axis]) for axis in axes)
            if (window := Window(root, offset_bytes, own)) not in views:
                views[window] = view_on(self._emitter, window, before)
            index = tuple(Subscript.of(loops.index(axis)) for axis in axes) or (Subscript(),)
            accesses[array] = Access(views[window], index)
        return accesses

    def _compute(self, step: Compute, before: Operation) -> None:
        arrays = [*step.writes, *step.operands]
        widest = max(map(self._axes_of, arrays), key=len)
        others = [x for x in step.axes if x not in widest and x not in self._indexed]
        step.write(
            loops := [*others, *widest],
            self._accesses(arrays, loops, before),
            lambda axis: self._emitter.index(self._span(axis).start, before, "first"),
            before,
        )

    def _product(self, step: Product, before: Operation) -> None:
        loops = [*self._axes_of(step.result), step.summed]
        arrays = [*sorted(step.factors, key=lambda each: loops[1] in each.axes), step.result]
        accesses = self._accesses(arrays, loops, before)
        maps = (tuple(each.affine() for each in accesses[array].index) for array in arrays)
        operands = [accesses[array].source for array in arrays]
        contraction = ContractOp.create(
            operands=operands,
            properties={
                "indexing_maps": ArrayAttr(AffineMapAttr(AffineMap(3, 0, each)) for each in maps),
                "operandSegmentSizes": DenseArrayBase.from_list(i32, [2, 1]),
            },
            regions=[ContractOp.get_hidden_region(operands[:2], operands[2:])],
        )
        insert_before(before, contraction)

    def _write(self, steps: Sequence[Step], end: Operation) -> None:
        """A loop moves in with its scalars, and gets the new steps at its end."""
        location = end.location
        for step in steps:
            end.location = step.op.location
            if isinstance(step, Compute):
                self._compute(step, end)
            elif isinstance(step, Product):
                self._product(step, end)
            elif isinstance(step, Repeat):
                move_before(end, step.op)
                self._emitter.loop_moved()
                self._write(step.steps, terminator_of(step.op.body.block))
        end.location = location

    @contextmanager
    def _tiles(
        self, sizes: Mapping[int, int], is_threaded: bool, before: Operation
    ) -> Generator[Operation]:
        """One loop over the tiles along these axes, of which the last counts fastest."""
        emitter, extents = self._emitter, self._staging.extents
        counts = {axis: ceil_div(extents[axis], size) for axis, size in sizes.items()}
        number, end, outside = ZERO, before, (dict(self._spans), set(self._indexed))
        if (trips := product(counts.values())) != 1:
            names = {self._plan.roles.rows: "row_tile", self._plan.roles.columns: "column_tile"}
            name = "tile" if is_threaded else names.get(min(sizes), "batch")
            loop = emitter.loop(trips, [], before, name)
            loop.attributes |= {sve.THREADS_ATTR: UnitAttr()} if is_threaded else {}
            number, end = Expr.of(counter_of(loop)), terminator_of(loop.body.block)
        for position, (axis, size) in reversed(list(enumerate(sizes.items()))):
            own = number
            if position:
                count = call("max", counts[axis], ONE)
                own, number = (
                    emitter.pin(each, 0, end, "index") for each in (number % count, number // count)
                )
            if is_threaded and axis == self._plan.roles.rows and self._plan.rows_may_differ:
                # From both ends in turn, so that each thread has long rows beside short ones.
                from_end = counts[axis] - 1 - own // 2
                own = emitter.pin(call("select", own % 2 - 1, from_end, own // 2), 0, end, "index")
            self._indexed |= {axis} if size == 1 else set()
            self._spans[axis] = (
                Span(own, ONE, 1)
                if size == 1
                else Grid(emitter, 1).span(own, size, extents[axis], end, "size")
            )
        yield end
        self._spans, self._indexed = outside

    def _copy_with_threads(self, step: Step, before: Operation) -> None:
        axes = self._staging.order_of(step.writes[0])[:-1]
        sizes = {axis: 1 if axis in self._plan.roles.batch else _COPIED_ROWS for axis in axes}
        with self._tiles(sizes, True, before) as end:
            self._write([step], end)

    def _write_depth(self, depth: int, end: Operation) -> None:
        """Buffers come first of all, or first within the threads' loop if each needs its own."""
        plan, steps = self._plan, self._staging.depths[depth]
        for buffer in dict.fromkeys(self._buffers.values()):
            if depth == min(buffer.depth, int(plan.is_threaded)):
                self._allocate(buffer, end)
        is_shared = plan.is_threaded and depth == 0
        for step in steps.before:
            if is_shared:
                self._copy_with_threads(step, end)
            else:
                self._write([step], end)
        if depth == len(plan.levels):
            self._write(self._staging.body, end)
        else:
            with self._tiles(plan.levels[depth], is_shared, end) as inside:
                self._write_depth(depth + 1, inside)
        self._write(steps.after, end)

    def write(self) -> None:
        extents, anchor = self._staging.extents, self._plan.anchor
        for axis, (_, most) in self._plan.ranges.items():
            is_fixed = not self._plan.varies(extents[axis])
            if is_fixed and most and not self._emitter.indices.at_most(extents[axis], most, anchor):
                extents[axis] = self._emitter.pin(extents[axis], 0, anchor, "extent", most)
        self._write_depth(0, anchor)

"""The launch of one group: its loops over tiles and chunks, its copies, and its tasks."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from xdsl.dialects import arith, scf
from xdsl.ir import Operation, SSAValue

from ..analysis.expr import ONE, ZERO, Expr, call, ceil_div, product, round_up
from ..analysis.indices import Indices
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..passes.emitter import Emitter, insert_before
from .grids import MOST_TILES, Grid
from .tile_buffers import allocate, shape_in, view_of
from .tile_plan import Task, Tile, TilePlan, tiles_of
from .tile_sizes import Sizer
from .tile_tasks import Box, write_task

_LEAST_SHARED_ELEMENTS = 4096
"""A copy of less than about 16 KiB takes no less time, so no core gets a smaller tile."""


@dataclass(frozen=True)
class TileOptions:
    cores: int
    budget_bytes: int
    most_elements: int
    depth: int
    ways: int


class _Version:
    """One way to run the group: with whole inner axes in UB, or with them streamed."""

    def __init__(self, emitter: Emitter, sizer: Sizer, elements: int, options: TileOptions):
        self._emitter, self._indices, self._options = emitter, emitter.indices, options
        self._plan, self._sizer, self._elements = sizer.plan, sizer, elements
        self._most = {axis: high for axis, (_, high) in sizer.steps(elements).items()}
        self._grid = Grid(emitter, options.cores)
        self._steps: dict[int, Expr] = {}
        self._views: Mapping[Tile, SSAValue] = {}

    def choose_steps(self, axes: Iterable[int], left: Expr, before: Operation) -> Expr:
        """Give each axis its share of the `left` elements, and return what remains."""
        sizer = self._sizer
        for axis in axes:
            rules, extent, most = sizer.rules[axis], self._plan.extents[axis], self._most[axis]
            share = left // sizer.reserved_after(axis)
            if share.constant is not None:
                room = Expr.of(rules.room(share.constant))
            elif rules.greatest <= rules.granule or most <= rules.granule:
                room = Expr.of(most)
            else:
                room = call("min", share // rules.granule * rules.granule, Expr.of(most))
            is_last = axis == sizer.order[-1]
            may_be_cut = axis not in self._plan.inner and rules.greatest > rules.granule
            if is_last and may_be_cut and not sizer.is_transposing:
                room = self._shared_out(axis, room, left)
            if not (sizer.is_fixed(axis) or is_last):
                room = call("min", room, call("max", extent, ONE))
            step = self._steps[axis] = self._grid.pin(room, 1, most, before, "step")
            if not is_last:
                left = self._grid.pin(
                    left // round_up(step, rules.padding), 1, self._elements, before, "left"
                )
        return left

    def _shared_out(self, axis: int, room: Expr, left: Expr) -> Expr:
        """The outermost step shrinks until every core has a tile."""
        rules, ways = self._sizer.rules[axis], self._options.ways
        if rules.granule == 1 and room.constant != rules.greatest:  # Rows are jammed by `ways`.
            room = call("max", room // ways * ways, call("min", room, Expr.of(ways - 1)))
        least = ceil_div(left, max(self._elements // _LEAST_SHARED_ELEMENTS, 1))
        fair = ceil_div(self._plan.extents[axis], self._options.cores)
        return call("min", room, round_up(call("max", fair, least), rules.granule))

    def choose_inner_steps(self, before: Operation) -> Expr:
        inner = [axis for axis in self._sizer.order if axis in self._plan.inner]
        return self.choose_steps(inner, Expr.of(self._elements), before)

    def overhangs(self) -> list[Expr]:
        """By how much each inner axis that may not fit in a tile exceeds its step."""
        rules, extents = self._sizer.rules, self._plan.extents
        return [
            extents[axis] - step
            for axis, step in self._steps.items()
            if not rules[axis].greatest <= self._sizer.steps(self._elements)[axis][0]
            if not (len(self._steps) == 1 and rules[axis].greatest <= self._most[axis])
        ]

    def _count(self, axis: int, before: Operation) -> Expr:
        rules, step = self._sizer.rules[axis], self._steps[axis]
        if rules.greatest <= (step.constant or 0):
            return ONE
        return self._grid.pin(
            ceil_div(self._plan.extents[axis], step), 0, MOST_TILES, before, "tiles"
        )

    def _take_whole(self, box: Box, axis: int, before: Operation) -> None:
        size = self._grid.pin(self._plan.extents[axis], 0, self._most[axis], before, "size")
        box.starts[axis], box.sizes[axis] = ZERO, size

    def _take_part(
        self, box: Box, counts: Mapping[int, Expr], number: Expr, before: Operation
    ) -> None:
        """Tile `number` of those that `counts` make, the first axis counting fastest."""
        cut = [axis for axis, count in counts.items() if count != 1]
        for axis in counts.keys() - cut:
            self._take_whole(box, axis, before)
        for axis in cut:
            own, number = (
                (number, ZERO)
                if axis == cut[-1]
                else (number % counts[axis], number // counts[axis])
            )
            step, extent = self._steps[axis], self._plan.extents[axis]
            if len(cut) > 1:
                own = self._grid.pin(own, 0, MOST_TILES, before, "part")
            box.starts[axis] = start = own * step
            is_even = step.constant and extent.constant and extent.constant % step.constant == 0
            size = step if is_even else call("min", step, extent - start)
            box.sizes[axis] = self._grid.pin(size, 1, self._most[axis], before, "size")

    def _allocate(self, box: Box, tile: Tile, before: Operation) -> SSAValue:
        at_bounds, needed = self._sizer.size_bytes(tile, self._elements)
        within = needed if needed < at_bounds else None
        # With registers, `asc-pad-layout` does this once it has seen the accesses.
        is_skewed = self._sizer.is_transposing and not asc.chip_of(before).has_registers
        return allocate(self._emitter, tile, box.sizes, self._most, within, before, is_skewed)

    def _copy(self, box: Box, tile: Tile, before: Operation) -> None:
        def values(exprs: Iterable[Expr], name: str) -> list[SSAValue]:
            return [self._emitter.index(each, before, name) for each in exprs]

        starts = [box.starts[each.loop] // each.group for each in tile.coordinates] or [ZERO]
        outside = self._views[tile], values(starts, "start")
        inside = box.buffers[tile], values([ZERO] * len(starts), "start")
        source, destination = (outside, inside) if tile.is_input else (inside, outside)
        copy = asc.CopyOp(*source, *destination, values(shape_in(tile, box.sizes), "size"))
        insert_before(before, copy).location = tile.origin.location

    def _bring(self, box: Box, tiles: Iterable[Tile], before: Operation) -> None:
        for tile in tiles:
            if tile not in box.buffers:
                box.buffers[tile] = self._allocate(box, tile, before)
                if tile.is_input:
                    self._copy(box, tile, before)

    def _run(
        self, box: Box, tasks: Sequence[Task], stores: Iterable[Tile], before: Operation
    ) -> None:
        self._bring(box, tiles_of(tasks), before)
        ruler = partial(self._allocate, box, before=before)
        for task in tasks:
            write_task(self._emitter, self._plan, task, box, ruler, before)
        for tile in stores:
            self._copy(box, tile, before)

    def _stream(self, box: Box, counts: Mapping[int, Expr], before: Operation) -> None:
        plan = self._plan
        whole = [tile for tile in plan.tiles if not plan.is_streamed(tile)]
        self._bring(box, whole, before)
        for sweep in plan.sweeps():
            self._run(box, sweep.before, [], before)
            if sweep.tasks:
                with self._grid.loop(product(counts.values()), before, "chunk") as (chunk, end):
                    self._take_part(part := box.copy(), counts, chunk, end)
                    self._run(part, sweep.tasks, sweep.stores, end)
        self._run(box, [], [tile for tile in whole if tile.place and not tile.is_input], before)

    def launch(self, left: Expr, views: Mapping[Tile, SSAValue], before: Operation) -> None:
        plan, sizer, box, self._views = self._plan, self._sizer, Box(), views
        outer = [axis for axis in sizer.order if axis not in plan.inner]
        self.choose_steps(outer, left, before)
        counts = {axis: self._count(axis, before) for axis in plan.order if axis in outer}
        chunks: dict[int, Expr] = {}
        for axis in (axis for axis in plan.order if axis in plan.inner):
            if sizer.is_streamed:
                chunks[axis] = self._count(axis, before)
            else:
                self._take_whole(box, axis, before)
        tiles = product(counts.values())
        if len(tiles.leaves) > 1:
            tiles = self._grid.pin(tiles, 0, MOST_TILES, before, "tiles")

        with self._grid.launch(tiles, before) as (core, end):
            for axis in [axis for axis, count in counts.items() if count == 1]:
                self._take_whole(box, axis, end)
                del counts[axis]
            # What is the same for every tile comes in once.
            shared = (t for t in plan.tiles if t.is_input and t.axes <= box.sizes.keys())
            self._bring(box, shared, end)
            with self._grid.tiles_of(core, tiles, end) as (number, inside):
                self._take_part(box, counts, number, inside)
                if sizer.is_streamed:
                    self._stream(box, chunks, inside)
                else:
                    stores = [tile for tile in plan.tiles if tile.place and not tile.is_input]
                    self._run(box, plan.tasks, stores, inside)


def fits(indices: Indices, options: TileOptions, plan: TilePlan) -> bool:
    """Whether the least tiles do, for any extents."""
    sizer = Sizer(plan, lambda n: indices.bounds(n, plan.op), bool(plan.inner), False)
    return sizer.elements(options.budget_bytes, options.depth, 1) is not None


def emit_group(emitter: Emitter, plan: TilePlan, options: TileOptions, before: Operation) -> None:
    """Whole inner axes stay in UB if they fit. Where only the run can tell, it chooses."""
    indices = emitter.indices

    def version(is_streamed: bool) -> _Version | None:
        for fills_registers in (True, False):
            sizer = Sizer(plan, lambda n: indices.bounds(n, before), is_streamed, fills_registers)
            if elements := sizer.elements(
                options.budget_bytes, options.depth, options.most_elements
            ):
                return _Version(emitter, sizer, elements, options)
        return None

    def streamed(at: Operation) -> None:
        if (chosen := version(True) if plan.inner else None) is None:
            message = (
                f"even the least tiles of these {len(plan.tiles)} operands do not fit the "
                f"{options.budget_bytes:,} B of UB that are free; split the op, or lower depth="
            )
            raise InputError(plan.op, message)
        chosen.launch(chosen.choose_inner_steps(at), views, at)

    views = {
        tile: view_of(emitter, tile, plan.extents, before) for tile in plan.tiles if tile.place
    }
    if (resident := version(False)) is None:
        return streamed(before)
    left = resident.choose_inner_steps(before)
    overhangs = [each for each in resident.overhangs() if not indices.at_most(each, 0, before)]
    if not overhangs:
        return resident.launch(left, views, before)
    if any((each.constant or 0) > 0 for each in overhangs):
        return streamed(before)
    worst = emitter.index(reduce(lambda a, b: call("max", a, b), overhangs), before, "overhang")
    is_short = insert_before(before, arith.CmpiOp(worst, emitter.constant(0), "sle"), "fits")
    ends = scf.YieldOp(), scf.YieldOp()
    insert_before(before, scf.IfOp(is_short, [], [ends[0]], [ends[1]]))
    for end in ends:
        end.location = before.location
    resident.launch(left, views, ends[0])
    return streamed(ends[1])

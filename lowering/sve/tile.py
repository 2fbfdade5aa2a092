"""`sve-tile`: from `linalg.generic` on tensors to loops over tiles that stay in L1.

    %m = linalg.generic ins(%x)            for each tile of rows:
    %y = linalg.generic ins(%x, %m)   ->     linalg.generic on views of x, and of a small m
                                             linalg.generic on views of x, m and y

The groups are those of `asc-tile`. Nothing is copied: a cache does that.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain, repeat
from math import lcm
from typing import cast

from xdsl.dialects import func
from xdsl.dialects.builtin import IndexType, UnitAttr
from xdsl.ir import Operation, SSAValue

from ...analysis.expr import ONE, ZERO, Expr, call, ceil_div, product
from ...analysis.formulas import LOOKUP, READ, Access, Formula, rewritten
from ...analysis.structure import counter_of, terminator_of, threads_around
from ...analysis.subscripts import Digit
from ...dialects import sve
from ...dialects.memory import GLOBAL_MEMORY, width_bytes
from ...passes.base import FunctionPass, check_range, tunable
from ...passes.emitter import MOST_COUNT, Emitter
from ...targets.a64fx import A64FX, VECTOR_BYTES
from ..tile_buffers import view_of
from ..tile_plan import Task, Tile, TilePlan, Write, tiles_of
from ..tile_runs import Path, has_tensor_work, lower_runs
from ..tile_sizes import MOST_ELEMENTS
from ..tile_tasks import Box, write_task
from ..windows import Strides, Window
from .streams import KEPT_BYTES
from .views import scratch, view_on

_PATH = Path("sve-compile", "sve-lower-matmul", "the A64FX", GLOBAL_MEMORY)
_SHARED_ELEMENTS = 4096
"""A single pass keeps nothing in L1. A thread's tile has enough to repay finding its place."""


def _source_of(task: Task) -> Tile | None:
    """The tile that a task only copies."""
    (write, *others) = task.writes
    return write.value.access.source if write.value.name == READ and not others else None


def _clobbers(tasks: list[Task], tile: Tile) -> bool:
    """Whether writing the tile in place would spoil what is yet to be read from there."""
    place = tile.place
    assert place is not None
    first = next(n for n, task in enumerate(tasks) if any(w.tile is tile for w in task.writes))
    for number, task in enumerate(tasks[first:]):
        is_pointwise = number == 0 and set(task.loops) == set(tile.coordinates)
        for read in filter(None, (each.place for each in task.reads if each.is_input)):
            if read.root is place.root and not (is_pointwise and read.by_digit == place.by_digit):
                return True
    return False


def _tasks_without_copies(plan: TilePlan) -> list[Task]:
    """The plan expects a result to leave its buffer only once the tile is done."""
    tasks = list(plan.tasks)
    for tile in plan.tiles:
        if tile.place and not tile.is_input and _clobbers(plan.tasks, tile):
            target, tile.place = replace(tile), None
            value = Formula(READ, tile.element, plan.op, detail=Access(tile, ()))
            tasks.append(Task(plan.op, tuple(tile.coordinates), (Write(target, value),)))
            tile.digits = tile.coordinates[::-1]
    return [
        task
        for task in tasks
        if not ((source := _source_of(task)) and source.place)
        or source.place != task.writes[0].tile.place
    ]


class _GroupWriter:
    def __init__(self, emitter: Emitter, plan: TilePlan, options: "TilePass", before: Operation):
        self._emitter, self._plan, self._before = emitter, plan, before
        self._tasks = _tasks_without_copies(plan)
        self._tiles = tiles_of(self._tasks)
        self._threads = options.threads and threads_around(before) is None
        is_tiled = len(self._tasks) > 1 or self._threads or options.tile
        self._steps = self._choose_steps(options.tile) if is_tiled else {}

    def _granule(self, axis: int) -> int:
        """Whole groups and blocks; and whole lines, where elements are adjacent."""
        digits = [digit for tile in self._tiles for digit in tile.digits if digit.loop == axis]
        placed = (tile for tile in self._tiles if tile.place and tile.digits)
        is_adjacent = any(
            tile.digits[0].loop == axis and (len(tile.axes) > 1 or axis == self._plan.order[0])
            for tile in placed
        )
        least = A64FX.l1.line_bytes // 4 if is_adjacent else 1
        return lcm(least, *(digit.group * (digit.modulus or 1) for digit in digits))

    def _choose_steps(self, elements: int) -> dict[int, Expr]:
        """Reduced axes stay whole, and the others share what room that leaves."""
        plan, steps = self._plan, dict[int, Expr]()
        rank = max((len(tile.axes) for tile in self._tiles), default=0)
        point_bytes = sum(width_bytes(t.element) for t in self._tiles if len(t.axes) == rank)
        room = elements or KEPT_BYTES // max(point_bytes, 1) // VECTOR_BYTES * VECTOR_BYTES
        if not elements and len(self._tasks) == 1:
            room = max(room, _SHARED_ELEMENTS)
        row = product(plan.extents[axis] for axis in plan.order if axis in plan.inner)
        left = self._pin(Expr.of(room) // call("max", row, ONE), 0, room, "room")
        for axis in (axis for axis in plan.order if axis not in plan.inner):
            granule, extent = self._granule(axis), plan.extents[axis]
            step = call("max", left // granule, ONE) * granule
            if extent.constant is None or extent.constant > (step.constant or granule):
                steps[axis] = self._pin(step, granule, max(room, granule), "step")
            left //= call("max", call("min", steps.get(axis, extent), extent), ONE)
        return steps

    def _pin(self, value: Expr, least: int, greatest: int, name: str) -> Expr:
        return self._emitter.pin(value, least, self._before, name, greatest)

    def _in_scratch(self, tile: Tile, before: Operation) -> Tile:
        count, by_digit = ONE, list[tuple[Digit, Expr]]()
        for digit in tile.digits:
            by_digit += [(digit, count * width_bytes(tile.element))]
            extent = self._plan.extents[digit.loop]
            count *= ceil_div(call("min", self._steps.get(digit.loop, extent), extent), digit.group)
        name = tile.name.lstrip("0123456789") or "part"
        root = scratch(self._emitter, tile.element, count, before, name)
        return replace(tile, place=Strides(root, ZERO, tuple(by_digit), ()))

    def _view(
        self, tile: Tile, starts: Mapping[int, Expr], box: Box, before: Operation
    ) -> SSAValue:
        place = tile.place
        assert place is not None
        past_bytes = (
            starts.get(digit.loop, ZERO) // digit.group * stride_bytes
            for digit, stride_bytes in place.by_digit
            if not digit.modulus
        )
        moved = replace(place, offset_bytes=sum(past_bytes, place.offset_bytes))
        return view_of(self._emitter, replace(tile, place=moved), box.sizes, before, "tile")

    def _axis_names(self) -> dict[int, str]:
        """The innermost axis has the columns, unless it is the only one."""
        names = chain(["column"] * (len(self._plan.order) > 1), ["row"], repeat("plane"))
        return dict(zip(self._plan.order, names, strict=False))

    def _count_tiles(self, axis: int, name: str) -> Expr:
        extent = self._emitter.indices.maximum(self._plan.extents[axis], ZERO, self._before)
        return self._pin(ceil_div(extent, self._steps[axis]), 0, MOST_COUNT, name)

    def _enter_tile(self) -> tuple[Box, Operation]:
        """One loop over all tiles, so that threads have many to share."""
        extents = self._plan.extents
        box = Box(dict.fromkeys(extents, ZERO), dict(extents))
        if not self._steps:
            return box, self._before
        names = self._axis_names()
        counts = {axis: self._count_tiles(axis, f"{names[axis]}_tiles") for axis in self._steps}
        loop = self._emitter.loop(product(counts.values()), [], self._before, "tile")
        if self._threads:
            loop.attributes[sve.THREADS_ATTR] = UnitAttr()
        number, end = Expr.of(counter_of(loop)), terminator_of(loop.body.block)
        for position, (axis, step) in enumerate(self._steps.items(), 1):
            count = call("max", counts[axis], ONE)
            own, number = (
                (number, ZERO) if position == len(counts) else (number % count, number // count)
            )
            start, extent = own * step, extents[axis]
            if len(counts) > 1:  # Or else each address would repeat the division.
                start = self._emitter.pin(start, 0, end, f"first_{names[axis]}")
            box.starts[axis] = start
            is_even = step.constant and extent.constant and extent.constant % step.constant == 0
            size = step if is_even else call("min", step, extent - box.starts[axis])
            most = self._emitter.indices.bounds(step, self._before)[1] or MOST_ELEMENTS
            box.sizes[axis] = self._emitter.pin(size, 1, end, f"{names[axis]}s", most)
        return box, end

    def _with_whole_tables(self, task: Task) -> Task:
        """A lookup may reach any element, whatever the tile."""

        def rule(formula: Formula) -> Formula:
            if formula.name != LOOKUP:
                return formula
            table = view_on(self._emitter, cast(Window, formula.detail), self._before)
            index = formula.operands or (formula.constant(0, IndexType()),)
            return replace(formula, operands=index, detail=table)

        pairs = zip(task.writes, rewritten([w.value for w in task.writes], rule), strict=True)
        return replace(task, writes=tuple(replace(write, value=value) for write, value in pairs))

    def write(self) -> None:
        tasks = list(map(self._with_whole_tables, self._tasks))
        temporary = [tile for tile in self._tiles if tile.place is None]
        is_private = self._threads and self._steps
        held = {} if is_private else {t: self._in_scratch(t, self._before) for t in temporary}
        box, end = self._enter_tile()
        held = held or {tile: self._in_scratch(tile, end) for tile in temporary}
        for tile in self._tiles:
            starts = {} if tile in held else box.starts
            box.buffers[tile] = self._view(held.get(tile, tile), starts, box, end)

        def ruler(tile: Tile) -> SSAValue:
            return self._view(self._in_scratch(tile, end), {}, box, end)

        for task in tasks:
            write_task(self._emitter, self._plan, task, box, ruler, end)


@dataclass(frozen=True)
class TilePass(FunctionPass):
    name = "sve-tile"

    tile: int = tunable(0, (2**power for power in range(9, 16)))
    """The most elements in a tile, unless one row has more; 0 is what L1 holds."""
    threads: bool = False
    """Whether OpenMP's threads share the tiles."""

    def __post_init__(self) -> None:
        check_range("tile", self.tile, 0, MOST_ELEMENTS)

    def rewrite(self, function: func.FuncOp) -> bool:
        if not has_tensor_work(function, _PATH):
            return False
        lower_runs(
            function,
            lambda indices, plan: True,  # What L1 can't hold, L2 or memory does.
            lambda emitter, plan, before: _GroupWriter(emitter, plan, self, before).write(),
        )
        return True

"""`asc-share-blocks`: share the trips of a nest between the cores by count, not by row.

    launch %core:                            launch %core:
      for each row of this core:      ->       find where its run of (row, column) starts and ends
        for column in 0..count(row)            for each row of the run:
                                                 for each of its columns within the run

If a row carries state from column to column it stays whole. The rows are then taken from both ends
of a matrix in turn, so that runs with equal counts of trips also have equally many rows.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, repeat
from typing import NamedTuple, cast

from xdsl.dialects import func, memref, scf
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue

from ..analysis.conflicts import Use, root_behind
from ..analysis.dealing import MOST_RUN, NUMBER, Dealing, dealings_of, period_of, run_length
from ..analysis.expr import ONE, ZERO, Expr, call, ceil_div
from ..analysis.indices import Indices, varies_in
from ..analysis.slices import sources_within
from ..analysis.stages import is_recomputable, uses_within
from ..analysis.structure import (
    carried_by,
    counter_of,
    defining_block,
    is_defined_in,
    ops_in,
    terminator_of,
)
from ..dialects import asc
from ..dialects.diagnostics import described, remark
from ..dialects.memory import name_of
from ..dialects.stock import captured_by
from .base import DeclinedError, FunctionPass, check_range
from .emitter import MOST_COUNT, Emitter, ValueMap, clone_before, replace_op


def _is_pure(op: Operation) -> bool:
    return is_recomputable(op) or isinstance(op, memref.SubviewOp | scf.YieldOp)


def _is_heavy(loop: scf.ForOp) -> bool:
    return not all(map(_is_pure, loop.body.walk()))


def _uses(ops: Sequence[Operation]) -> Iterator[Use]:
    for use in uses_within(ops):
        if isinstance(use.op, GenericOp):
            yield use._replace(writes=use.buffer in map(root_behind, use.op.outputs))
        elif not isinstance(use.op, memref.SubviewOp):
            yield use


def _may_split(dealing: Dealing, loop: scf.ForOp) -> bool:
    """Whether each of several cores may run some trips of the loop, and all that is around it."""
    if asc.INDEPENDENT_ATTR not in loop.attributes or loop.results:
        return False
    around = list(_uses([op for op in dealing.body.ops if op is not loop]))
    written = {use.buffer for use in _uses([loop]) if use.writes}
    if None in written or any(use.buffer is None or use.buffer in written for use in around):
        return False
    outlives = (x for x in written if x and is_defined_in(x, dealing.launch))
    return all(is_defined_in(each, loop) for each in outlives) and all(
        is_defined_in(use.buffer, dealing.launch) for use in around if use.writes
    )


def _check(dealing: Dealing, loops: Sequence[scf.ForOp]) -> None:
    launch, rounds = dealing.launch, dealing.body.parent_op()
    if ops_in(launch, asc.SignalOperation, func.CallOp):
        raise DeclinedError("it has its flags already, or holds a call")
    for op in launch.body.ops if rounds is not launch else ():
        if isinstance(op, asc.AllocOp):
            raise DeclinedError(f"%{name_of(op.buffer)} may carry something from tile to tile")
        if op is not rounds and not _is_pure(op):
            raise DeclinedError(f"{described(op)} belongs to no tile")
    bounds = [operand for loop in loops for operand in loop.operands[:3]]
    for value in sources_within(bounds, launch, dealing.given) - dealing.given.keys():
        if not isinstance(value.owner, Operation) or not _is_pure(value.owner):
            raise DeclinedError("a tile's count of trips is not known before the tile runs")
    written = {use.buffer for use in _uses([launch]) if use.writes}
    for value in sources_within(bounds, launch, dealing.given):
        if isinstance(op := value.owner, memref.LoadOp) and root_behind(op.memref) in written:
            raise DeclinedError("a tile's count of trips is read from what the launch writes")


@dataclass(frozen=True)
class _Plan:
    dealing: Dealing
    loops: Sequence[scf.ForOp]
    """Those whose trips are counted."""
    period: Expr
    splits: bool


def _plan(indices: Indices, dealing: Dealing, cores: int) -> _Plan | None:
    """None if there is nothing to gain."""
    loops = [op for op in dealing.body.ops if isinstance(op, scf.ForOp) and _is_heavy(op)]
    periods = {loop: period_of(indices, dealing, loop) for loop in loops}
    if varying := [loop for loop in loops if periods[loop] != 1]:
        splits = len(varying) == 1 and _may_split(dealing, varying[0])
        if not splits and indices.at_most(dealing.tiles, cores, dealing.launch):
            return None
        _check(dealing, varying)
        first, *others = dict.fromkeys(periods[loop] for loop in varying)
        return _Plan(dealing, varying, dealing.tiles if others else first, splits)
    is_even = indices.is_multiple(dealing.tiles, cores, dealing.launch)
    for loop in loops if dealing.launch.is_mixed and not is_even else ():
        if _may_split(dealing, loop) and not indices.at_most(indices.trips(loop), 1, loop):
            with suppress(DeclinedError):
                _check(dealing, [loop])
                return _Plan(dealing, [loop], ONE, True)
    return None


class _Place(NamedTuple):
    row: Expr
    column: Expr


class _Sharer:
    """Writes the new launch. A *position* counts the trips along all rows."""

    def __init__(self, emitter: Emitter, plan: _Plan, end: Operation):
        self._emitter, self._plan, self._dealing = emitter, plan, plan.dealing
        self._period = emitter.pin(plan.period, 1, end, "period")
        (total,) = self._scan([ZERO], lambda sums, count: [sums[0] + count], end)
        self._per_period = emitter.pin(call("max", total, ONE), 1, end, "per_period")
        periods = emitter.pin(plan.dealing.tiles // self._period, 1, end, "periods")
        self.total = emitter.pin(self._per_period * periods, 1, end, "blocks")

    def waves(self, cores: int, before: Operation) -> Expr:
        """How many runs each core takes."""
        length = Expr.of(MOST_RUN)
        if self._plan.period != 1:
            length = run_length(self._period, self._per_period // self._period)
        length = self._emitter.pin(length, 1, before, "run_length", MOST_RUN)
        return ceil_div(self._dealing.tiles, length * cores)

    def _tile(self, place: Expr) -> Expr:
        """The tile that has this place in the order of one period."""
        if self._plan.splits:
            return place
        return call("select", -(place % 2), place // 2, self._period - 1 - place // 2)

    def _clone(
        self, ops: Sequence[Operation], wanted: Iterable[SSAValue], tile: Expr, before: Operation
    ) -> ValueMap:
        """Copy `ops` for that tile, with the scalars that they need and those `wanted`."""
        emitter, given, launch = self._emitter, self._dealing.given, self._dealing.launch
        number = emitter.pin(
            tile, 0, before, "number", (self._dealing.tiles.constant or MOST_COUNT) - 1
        )
        values: ValueMap = {
            value: emitter.index(expr.substitute({NUMBER: number}), before)
            for value, expr in given.items()
        }
        used = [*wanted, *(value for op in ops for value in (*op.operands, *captured_by(op)))]
        needed = sources_within(used, launch, given) - given.keys()
        for op in dict.fromkeys([*launch.body.ops, *self._dealing.body.ops]):
            if op in ops or not needed.isdisjoint(op.results):
                clone_before(before, op, values)
        return values

    def _scan(
        self,
        initial: Sequence[Expr],
        step: Callable[[Sequence[Expr], Expr], Sequence[Expr]],
        before: Operation,
    ) -> list[Expr]:
        """Fold the counts of trips of the rows of one period."""
        emitter, bounds = self._emitter, [each.operands[:3] for each in self._plan.loops]
        starts = [emitter.index(each, before) for each in initial]
        loop = emitter.loop(self._period, starts, before, "place")
        end = terminator_of(loop.body.block)
        values = self._clone((), chain(*bounds), self._tile(Expr.of(counter_of(loop))), end)
        # A whole row has work of its own, before and after its loop.
        count = ZERO if self._plan.splits else ONE
        for each in bounds:
            start, stop, stride = (emitter.indices.expr(values.get(x, x)) for x in each)
            count += ceil_div(call("max", stop - start, ZERO), stride)
        results = step(list(map(Expr.of, carried_by(loop))), emitter.pin(count, 0, end, "count"))
        end.operands = [emitter.index(each, end) for each in results]
        return list(map(Expr.of, loop.results))

    def _locate(self, positions: Sequence[Expr], before: Operation) -> list[_Place]:
        """A whole row goes where its middle is."""
        emitter, splits = self._emitter, self._plan.splits
        positions = [emitter.pin(each, 0, before, "position") for each in positions]
        targets = [emitter.pin(each % self._per_period, 0, before, "within") for each in positions]
        rows = [each // self._per_period * self._period for each in positions]

        def step(carried: Sequence[Expr], count: Expr) -> list[Expr]:
            total, *places = carried
            reached, results = total + (count if splits else count // 2 + 1), [total + count]
            for target, row in zip(targets, places, strict=False):
                results.append(call("select", target - reached, row + 1, row))
            for target, column in zip(targets, places[len(targets) :], strict=False):
                results.append(call("select", target - reached, target - reached, column))
            return results

        _, *found = self._scan([ZERO, *rows, *(targets if splits else ())], step, before)
        columns = [emitter.pin(each, 0, before, "column") for each in found[len(rows) :]]
        rows = [call("min", each, self._dealing.tiles) for each in found[: len(rows)]]
        rows = [emitter.pin(each, 0, before, "row") for each in rows]
        return list(map(_Place, rows, columns or repeat(ZERO)))

    def _cut(self, loop: scf.ForOp, first: _Place, last: _Place, row: Expr) -> None:
        emitter = self._emitter
        start, step = emitter.indices.start(loop), emitter.indices.step(loop)
        done = emitter.pin(call("select", first.row - row, first.column, ZERO), 0, loop, "done")
        trips = emitter.indices.trips(loop)
        most = emitter.indices.bounds(trips, loop)[1] or MOST_COUNT
        reach = call("select", row - last.row, call("min", last.column, trips), trips)
        part = emitter.pin(call("max", reach - done, ZERO), 0, loop, "part", most)
        loop.operands[0] = emitter.index(start + done * step, loop, "start")
        loop.operands[1] = emitter.index(start + (done + part) * step, loop, "stop")
        emitter.indices.loop_changed(loop)

    def run(self, start: Expr, stop: Expr, before: Operation) -> None:
        emitter, (first, last) = self._emitter, self._locate([start, stop], before)
        rows = emitter.pin(last.row - first.row + call("min", last.column, ONE), 0, before, "rows")
        with emitter.independent_loop(rows, before, "round") as (trip, end):
            row, work = first.row + trip, [op for op in self._dealing.body.ops if not _is_pure(op)]
            if self._plan.splits:
                counter = self._clone(work, (), row, end)[counter_of(self._plan.loops[0])]
                self._cut(cast(scf.ForOp, defining_block(counter).parent_op()), first, last, row)
            else:
                place = emitter.pin(row % self._period, 0, end, "place")
                self._clone(work, (), row - place + self._tile(place), end)


def _share(emitter: Emitter, plan: _Plan, cores: int) -> None:
    old, tiles = plan.dealing.launch, plan.dealing.tiles
    parts = emitter.indices.trips(plan.loops[0]) if plan.splits else ONE
    most = call("max", tiles, ZERO) * (cores if varies_in(parts, old) else parts)
    count = call("min", emitter.pin(most, 0, old, "most"), Expr.of(cores))
    with emitter.launch(emitter.index(count, old, "cores"), old, bool(old.cube)) as (core, top):
        sharer = _Sharer(emitter, plan, top)
        waves = emitter.pin(sharer.waves(cores, top), 1, top, "waves")
        runs = emitter.pin(waves * count, 1, top, "runs")
        with emitter.independent_loop(waves, top, "wave") as (wave, end):
            run = emitter.pin(wave * count + core, 0, end, "run")
            sharer.run(run * sharer.total // runs, (run + 1) * sharer.total // runs, end)
    replace_op(old)


@dataclass(frozen=True)
class ShareBlocksPass(FunctionPass):
    name = "asc-share-blocks"

    cores: int = 0
    """0 is all that the chip has."""

    def __post_init__(self) -> None:
        check_range("cores", self.cores, 0, 2**16)

    def rewrite(self, function: func.FuncOp) -> bool:
        changed, chip = False, asc.chip_of(function)
        for launch in ops_in(function, asc.LaunchOp):
            indices, most = Indices(function), chip.cube_cores if launch.cube else chip.vector_cores
            cores = min(self.cores or most, most)
            try:
                plans = (_plan(indices, each, cores) for each in dealings_of(indices, launch))
                if plan := next(filter(None, plans), None):
                    _share(Emitter(indices), plan, cores)
                    changed = True
            except DeclinedError as reason:
                remark(launch, self.name, f"the cores get unequal counts of trips: {reason}")
        return changed

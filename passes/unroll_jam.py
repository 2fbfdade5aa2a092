"""`asc-unroll-jam`: run `ways` adjacent trips of an innermost loop in one.

    for c in 0..n:  m = max(m, load(c))

becomes

    for i in 0..n/2:  m0 = max(m0, load(2i));  m1 = max(m1, load(2i + 1))
    m = max(m0, m1)
    for c in n/2*2..n:  m = max(m, load(c))

Loops that load nothing, hold a barrier, or load `ways` registers from one buffer already, stay.
So do those that carry nothing and rewrite a row of several registers in each trip: their trips
overlap as they are, and jammed rows would store to the same banks one after another.

First, an outer loop whose trips load the same registers, such as the weights of a norm, is jammed
into its inner loops, where its copies share those loads.
"""

from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Operation

from ..analysis.expr import ZERO, Expr
from ..analysis.footprints import Footprints
from ..analysis.indices import Indices
from ..analysis.structure import (
    Loop,
    accesses_in,
    carried_by,
    columns_per_trip,
    counter_of,
    innermost_loops_in,
    loops_in,
    terminator_of,
    vector_functions_in,
)
from ..dialects import asc, ascv
from ..dialects.diagnostics import remark
from .base import DeclinedError, RegisterPass, check_range, tunable
from .emitter import Emitter
from .jam import (
    MAX_WAYS,
    RegisterBudget,
    check_trip_count_is_divisible,
    finish_with_remainder,
    jam,
    reorderable_reductions,
)
from .outer_jam import jam_outer, shares_loads


def _rewrites_rows(loop: Loop) -> bool:
    stored = [op.buffer for op in accesses_in(loop) if op.is_store]
    return not loop.results and columns_per_trip(loop) > 1 and len(set(stored)) < len(stored)


@dataclass(frozen=True)
class UnrollJamPass(RegisterPass):
    name = "asc-unroll-jam"

    ways: int = tunable(4, (1, 2, 4, 8, 16))

    def __post_init__(self) -> None:
        check_range("ways", self.ways, 1, MAX_WAYS)

    def rewrite(self, function: func.FuncOp) -> bool:
        indices = Indices(function)
        footprints, emitter, changed = Footprints(indices), Emitter(indices), False
        for vf in vector_functions_in(function):
            budget, jammed = RegisterBudget(vf), set[Operation]()
            for loop in [each for each in loops_in(vf) if shares_loads(each)]:
                if self._is_short(indices, loop) or not footprints.trips_are_independent(loop):
                    continue
                if (ways := self._ways(footprints, budget, loop)) > 1:
                    jammed.update(self._jam_rows(emitter, loop, ways))
            budget, changed = RegisterBudget(vf) if jammed else budget, changed or bool(jammed)
            for loop in innermost_loops_in(vf):
                is_ordered = any(isinstance(op, asc.BarrierOp) for op in loop.walk())
                if is_ordered or loop in jammed or not 0 < columns_per_trip(loop) < self.ways:
                    continue
                if (
                    not self._is_short(indices, loop)
                    and not _rewrites_rows(loop)
                    and (ways := self._ways(footprints, budget, loop)) > 1
                ):
                    self._unroll(footprints, emitter, loop, ways)
                    changed = True
        return changed

    def _is_short(self, indices: Indices, loop: Loop) -> bool:
        return indices.at_most(indices.trips(loop) + 1, self.ways, loop)

    def _ways(self, footprints: Footprints, budget: RegisterBudget, loop: Loop) -> int:
        """As many as were asked for, halved until they do not spill."""
        try:
            check_trip_count_is_divisible(footprints, loop)
        except DeclinedError as reason:
            remark(loop, self.name, f"not unrolled: {reason}")
            return 1
        halvings = (self.ways >> shift for shift in range(self.ways.bit_length() - 1))
        fitting = (ways for ways in halvings if budget.excess(loop, ways) is None)
        if (ways := next(fitting, 1)) < self.ways:
            outcome = f"unrolled by {ways}" if ways > 1 else "not unrolled"
            remark(loop, self.name, f"{outcome}: {budget.excess(loop, self.ways)}")
        return ways

    def _jam_rows(self, emitter: Emitter, loop: Loop, ways: int) -> list[Operation]:
        """Returns the new loops. Of the trips left over, pairs still share their loads."""
        indices, done, made = emitter.indices, ZERO, list[Operation]()
        for size in dict.fromkeys((ways, 2)):
            trips, _ = indices.divmod(indices.trips(loop) - done, Expr.of(size), loop)
            if not indices.at_most(trips, 0, loop):
                made += loops_in(jam_outer(emitter, loop, done, trips, size))
                done += trips * size
        finish_with_remainder(emitter, loop, done, done, [])
        return made

    def _unroll(self, footprints: Footprints, emitter: Emitter, loop: Loop, ways: int) -> None:
        def old_trips(trip: Expr) -> list[Expr]:
            return [trip * ways + way for way in range(ways)]

        trips, _ = emitter.indices.divmod(emitter.indices.trips(loop), Expr.of(ways), loop)
        try:
            reductions = reorderable_reductions(footprints, loop)
        except DeclinedError as reason:
            remark(loop, self.name, f"unrolled in order, with no extra accumulators: {reason}")
            new = emitter.loop_like(loop, trips, loop.iter_args, loop)
            end, carried = terminator_of(new.body.block), carried_by(new)
            for trip in old_trips(Expr.of(counter_of(new))):
                carried, _ = emitter.clone_trip(loop, trip, carried, end)
            end.operands, results = carried, new.results
        else:
            hardware = isinstance(loop, ascv.LoopOp)
            results = jam(emitter, loop, reductions, trips, old_trips, hardware).results
        finish_with_remainder(emitter, loop, trips * ways, trips * ways, results)

"""`asc-unroll-jam`: run `ways` adjacent trips of an innermost loop in one.

    for c in 0..n:  m = max(m, load(c))

becomes

    for i in 0..n/2:  m0 = max(m0, load(2i));  m1 = max(m1, load(2i + 1))
    m = max(m0, m1)
    for c in n/2*2..n:  m = max(m, load(c))

Loops that load nothing, hold a barrier, or load `ways` registers from one buffer already, stay.
"""

from dataclasses import dataclass

from xdsl.dialects import func

from ..analysis.expr import Expr
from ..analysis.footprints import Footprints
from ..analysis.indices import Indices
from ..analysis.structure import (
    Loop,
    carried_by,
    columns_per_trip,
    counter_of,
    innermost_loops_in,
    terminator_of,
    vector_functions_in,
)
from ..dialects import asc, ascv
from ..dialects.diagnostics import remark
from .base import DeclinedError, FunctionPass, check_range
from .emitter import Emitter
from .jam import (
    MAX_WAYS,
    RegisterBudget,
    check_trip_count_is_divisible,
    finish_with_remainder,
    jam,
    reorderable_reductions,
)


@dataclass(frozen=True)
class UnrollJamPass(FunctionPass):
    name = "asc-unroll-jam"

    ways: int = 4

    def __post_init__(self) -> None:
        check_range("ways", self.ways, 1, MAX_WAYS)

    def rewrite(self, function: func.FuncOp) -> bool:
        indices = Indices(function)
        footprints, emitter, changed = Footprints(indices), Emitter(indices), False
        for vf in vector_functions_in(function):
            budget = RegisterBudget(vf)
            for loop in innermost_loops_in(vf):
                too_short = indices.at_most(indices.trips(loop) + 1, self.ways, loop)
                is_ordered = any(isinstance(op, asc.BarrierOp) for op in loop.walk())
                if too_short or is_ordered or not 0 < columns_per_trip(loop) < self.ways:
                    continue
                try:
                    check_trip_count_is_divisible(footprints, loop)
                    budget.check(loop, self.ways)
                except DeclinedError as reason:
                    remark(loop, self.name, f"not unrolled: {reason}")
                else:
                    self._unroll(footprints, emitter, loop)
                    changed = True
        return changed

    def _unroll(self, footprints: Footprints, emitter: Emitter, loop: Loop) -> None:
        def old_trips(trip: Expr) -> list[Expr]:
            return [trip * self.ways + way for way in range(self.ways)]

        trips, _ = emitter.indices.divmod(emitter.indices.trips(loop), Expr.of(self.ways), loop)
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
        finish_with_remainder(emitter, loop, trips * self.ways, trips * self.ways, results)

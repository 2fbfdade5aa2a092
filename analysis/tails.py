"""Which trips of each vector loop read only padding, and which may change a reduction."""

from xdsl.ir import Operation, SSAValue

from ..dialects import ascv
from ..dialects.diagnostics import Position
from .expr import Expr
from .footprints import Footprints
from .padding import Padding
from .sets import Set, difference, intersection
from .structure import (
    Loop,
    Reduction,
    body_ops,
    counter_of,
    enclosing_vector_loops,
    is_defined_in,
    loops_in,
    reductions_of,
    vector_functions_in,
)


class Tails:
    """Everything is worked out at once, so the answers outlast changes to the loops' bounds."""

    def __init__(self, footprints: Footprints):
        self.indices, self.solver = footprints.indices, footprints.solver
        self.busy: dict[Operation, Set] = {}
        """For each step of a reduction: the trips in which it may change its accumulator."""
        self.padded: dict[Operation, Set] = {}
        """For each loop that reads padding: the trips that read nothing else."""
        self.doubts: dict[Operation, str] = {}
        """For each loop with a reduction that is never idle: why not."""

        padding = Padding(footprints)
        for vf in vector_functions_in(self.indices.function):
            for loop in () if vf in footprints.opaque else loops_in(vf):
                self._study(padding, loop)

    def _study(self, padding: Padding, loop: Loop) -> None:
        reductions = reductions_of(loop)
        mask = next((reduction.mask for reduction in reductions if reduction), None)
        loads = [
            op for op in body_ops(loop) if isinstance(op, ascv.AccessOperation) and not op.is_store
        ]
        padded = [trips for op in loads if not (trips := padding.padded_trips(op, mask)).is_empty()]
        if padded:
            self.padded[loop] = intersection(padded)
        for reduction, initial in zip(reductions, loop.iter_args, strict=True):
            for step in reduction.steps if reduction else ():
                if reduction and step not in self.busy:
                    self._study_step(padding, loop, reduction, initial, step)

    def _study_step(
        self, padding: Padding, loop: Loop, reduction: Reduction, initial: SSAValue, step: Operation
    ) -> None:
        trips, nest = self.indices.context(step), enclosing_vector_loops(step)
        idle = padding.idle_trips(reduction, initial, step)
        busy = difference(trips, idle, otherwise=trips)
        if reduction.is_masked:
            # Any trip zeroes the inactive lanes, so one must stay.
            for inner in nest[: nest.index(loop) + 1]:
                trips = self.solver.equal(
                    Expr.of(counter_of(inner)), self.indices.start(inner), trips
                )
            first_runs = all(
                self.indices.at_most(1, self.indices.trips(inner), inner)
                for inner in nest[: nest.index(loop)]
            )
            busy = busy.union(trips) if first_runs else self.indices.context(step)
        counters = set(map(counter_of, nest))
        self.busy[step] = self.solver.forget(
            busy, lambda leaf: is_defined_in(leaf, nest[-1]) and leaf not in counters
        )
        if idle.is_empty():
            folded = padding.folded(reduction, step)[-1].range
            needs = {
                "sum": "0",
                "max": "at most its initial value",
                "min": "at least its initial value",
            }
            self.doubts[nest[0]] = (
                f"there the {reduction.kind} on line {Position.of(step).line} takes in {folded}, "
                f"which must be {needs[reduction.kind]}; change the fill, or narrow the "
                "arguments with asc.assume"
            )

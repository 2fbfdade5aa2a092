"""`asc-multi-buffer`: several slots for each buffer that a loop fills or drains by copies.

    scf.for %t = ... {                      scf.for %t = ... {
      %in = asc.alloc : ...        ->         %slot = arith.remui %t, %c2
      asc.copy ... to %in                     %in = asc.alloc slot %slot of 2 : ...

The copies of one trip can then run beside the vector functions of the next. A buffer from outside
the loop moves into it, if no trip reads what an earlier one wrote.
"""

from dataclasses import dataclass

from xdsl.dialects import func, scf
from xdsl.ir import Operation, SSAValue

from ..analysis.buffers import spare_slots
from ..analysis.expr import Expr
from ..analysis.footprints import Footprints
from ..analysis.indices import Indices, varies_in
from ..analysis.lifetimes import escapes, loops_around
from ..analysis.sets import NOTHING, TooComplexError, operation_budget
from ..analysis.structure import counter_of, ops_in
from ..dialects import asc
from ..dialects.diagnostics import remark
from ..dialects.memory import GLOBAL_MEMORY, WORKSPACE, name_of, space_of
from ..targets.chips import DEFAULT_CHIP, VECTOR_PIPE
from .base import DeclinedError, FunctionPass, check_range, tunable
from .emitter import Emitter, move_before

_BUDGET = 2_000_000
"""In isl's operations, for one buffer."""


def _copied_in_loops(function: func.FuncOp) -> dict[SSAValue, asc.CopyOperation]:
    """The on-chip buffers of the copies that could run beside vector functions."""
    found: dict[SSAValue, asc.CopyOperation] = {}
    for op in function.walk():
        if isinstance(op, asc.CopyOperation) and op.pipe != VECTOR_PIPE and loops_around(op):
            for buffer in (op.source, op.destination):
                is_staged = buffer is op.source and op.path[0] == "l1"  # Its own copy counts.
                if space_of(buffer) != GLOBAL_MEMORY and not is_staged:
                    found.setdefault(buffer, op)
    return found


def _carries(footprints: Footprints, buffer: SSAValue, loop: scf.ForOp) -> bool:
    """Whether a trip may read what an earlier one wrote."""
    try:
        with operation_budget(_BUDGET):
            trip = footprints.of_block(loop.body.block)
            earlier = footprints.in_other_trips(trip.writes.get(buffer, NOTHING), loop, later=False)
            return not earlier.is_disjoint(trip.reads.get(buffer, NOTHING))
    except TooComplexError:
        return True


class _Rotator:
    def __init__(self, function: func.FuncOp, depth: int):
        self._indices, self._depth = Indices(function), depth
        self._footprints, self._emitter = Footprints(self._indices), Emitter(self._indices, True)

    def _slots(self, loop: scf.ForOp) -> int:
        most = self._indices.bounds(self._indices.trips(loop), loop)[1]
        return self._depth if most is None else min(most, self._depth)

    def choose_loop(self, buffer: SSAValue, copy: Operation) -> scf.ForOp | None:
        """The innermost loop whose trips can each have a slot. None if no loop repeats the copy."""
        loops = [
            loop
            for loop in loops_around(copy)
            if not isinstance(loop, scf.ForOp) or self._slots(loop) > 1
        ]
        if not loops:
            return None
        if not isinstance(alloc := buffer.owner, asc.AllocOp):
            raise DeclinedError("it is an argument, whose place the caller has chosen")
        if space_of(buffer) == WORKSPACE and not loops_around(alloc):
            return None  # It hands over one tile, and the loops are over that tile's blocks.
        if alloc.address is not None:
            raise DeclinedError("it has an address already")
        if escapes(buffer):
            raise DeclinedError("it may be reached under another name")
        reason = "it is also used outside the loop"
        for loop in loops:
            if not all(loop.is_ancestor(use.operation) for use in buffer.uses):
                continue
            if not isinstance(loop, scf.ForOp):
                reason = f"{loop.name} has no counter to choose a slot by"
            elif ops_in(loop, asc.SignalOperation):
                reason = "the loop has its flags already"
            elif loop.is_ancestor(alloc) or (
                self._footprints.is_tracked(buffer) and not _carries(self._footprints, buffer, loop)
            ):
                return loop
            else:
                reason = (
                    "a trip may read what an earlier one wrote; if not, allocate it in the loop"
                )
        raise DeclinedError(reason)

    def _turn(self, loop: scf.ForOp) -> Expr:
        """A number that grows by one with each trip, through the whole nest if it can."""
        indices, counter = self._indices, Expr.of(counter_of(loop))
        step = indices.step(loop)
        turn = counter if step == 1 else (counter - indices.start(loop)) // step
        outer, trips = loop.parent_op(), indices.trips(loop)
        if not (isinstance(outer, scf.ForOp) and step == indices.step(outer) == 1):
            return turn
        is_regular = not varies_in(trips, outer) and not varies_in(indices.start(loop), outer)
        # In a short loop of unknown length, the sum would fold to a form that hides its phases.
        is_regular &= bool(trips.constant) or not indices.at_most(trips, self._depth, loop)
        return turn + Expr.of(counter_of(outer)) * trips if is_regular else turn

    def rotate(self, alloc: asc.AllocOp, loop: scf.ForOp) -> None:
        if not loop.is_ancestor(alloc):
            users = [use.operation for use in alloc.buffer.uses]
            first = next(op for op in loop.body.ops if any(map(op.is_ancestor, users)))
            move_before(first, alloc)
        slots, top = self._slots(loop), next(iter(loop.body.ops))
        # A large tile spares the cube loads, which gains more than a second slot.
        if space_of(alloc.buffer) == "l0c" or asc.mixed_launch_of(alloc):
            slots = min(slots, 1 + spare_slots(alloc))
        if slots < 2:
            return
        alloc.set_slot(self._emitter.index(self._turn(loop) % slots, top, "slot"), slots)


@dataclass(frozen=True)
class MultiBufferPass(FunctionPass):
    name = "asc-multi-buffer"

    depth: int = tunable(2, (1, 2, 3, 4))
    """How many slots a buffer gets. Each takes a flag of its own."""

    def __post_init__(self) -> None:
        check_range("depth", self.depth, 1, DEFAULT_CHIP.flag_ids)

    def rewrite(self, function: func.FuncOp) -> bool:
        rotator, chosen = _Rotator(function, self.depth), dict[asc.AllocOp, scf.ForOp]()
        for buffer, copy in _copied_in_loops(function).items() if self.depth > 1 else ():
            alloc = buffer.owner if isinstance(buffer.owner, asc.AllocOp) else None
            try:
                if alloc is None or alloc.slot is None:
                    loop = rotator.choose_loop(buffer, copy)
                    if alloc is not None and loop is not None:
                        chosen[alloc] = loop
            except DeclinedError as reason:
                remark(alloc or copy, self.name, f"%{name_of(buffer)} keeps one slot: {reason}")
        depths = {
            alloc: bool(asc.mixed_launch_of(alloc)) * len(loops_around(alloc)) for alloc in chosen
        }
        for alloc, loop in sorted(chosen.items(), key=lambda each: -depths[each[0]]):
            rotator.rotate(alloc, loop)
        return False

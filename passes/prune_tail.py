"""`asc-prune-tail`: drop the last trips of a vector loop when they change nothing.

    for c in n..W:  s[c] = lowest                 for c in n..E:  s[c] = lowest
    for c in 0..W:  m = max(m, s[c])      ->      for c in 0..E:  m = max(m, s[c])

where E is n rounded up to `granule`. A trip is needed if something reads what it stores, or if
one of its reductions may not be an identity. The walk goes backwards, so the fill shrinks to the
columns that the surviving trips read. In a nest, the last group gets a loop of its own.
"""

from dataclasses import dataclass, replace

from xdsl.dialects import func, scf
from xdsl.ir import Block, Operation, SSAValue

from ..analysis.buffers import users_of
from ..analysis.expr import ZERO, Expr, Leaf, ceil_div, round_up
from ..analysis.footprints import Cells, Footprints, add_cells, is_cell
from ..analysis.indices import Indices, varies_in
from ..analysis.sets import (
    EVERYTHING,
    NOTHING,
    Set,
    TooComplexError,
    operation_budget,
    union,
)
from ..analysis.structure import (
    Loop,
    accesses_in,
    all_ops,
    blocks_of,
    body_ops,
    columns_per_trip,
    counter_of,
    dominates,
    enclosing_vector_loops,
    is_defined_in,
    loops_in,
    ops_in,
    reductions_of,
    terminator_of,
    vector_functions_in,
)
from ..analysis.tails import Tails
from ..dialects import asc, ascv
from ..dialects.diagnostics import remark
from ..dialects.memory import SCRATCH_ATTR, argument_attr, function_of, is_buffer, name_of
from .base import RegisterPass, check_range
from .emitter import Emitter

_NAME = "asc-prune-tail"

# In isl's operations, of which a million take about a second. The examples need up to two million.
_BASE_BUDGET = 4_000_000
_BUDGET_PER_OP = 20_000


def _is_read_by_caller(buffer: SSAValue) -> bool:
    return function_of(buffer) is not None and argument_attr(buffer, SCRATCH_ATTR) is None


def _fills_a_part(indices: Indices, op: ascv.LogicalAccessOperation) -> bool:
    is_fill = op.is_store and isinstance(op.operands[1].owner, ascv.DuplicateOp)
    loops = enclosing_vector_loops(op)
    starts: dict[Leaf, Expr] = {counter_of(loop): indices.start(loop) for loop in loops}
    return is_fill and any(indices.expr(i).substitute(starts) != 0 for i in op.starts[0])


def _passed_over(function: func.FuncOp) -> set[Operation]:
    """Around a mixed launch, the vector functions that fill nothing, and the copies for them.

    The loops of such a kernel are exact, but for those that `asc-pad-tail` has padded.
    """
    if not ops_in(function, asc.VectorCoresOp):
        return set()
    indices, ops, seen = Indices(function), set[Operation](), set[SSAValue]()
    for vf in vector_functions_in(function):
        logical = (op for op in accesses_in(vf) if isinstance(op, ascv.LogicalAccessOperation))
        if any(_fills_a_part(indices, op) for op in logical):
            seen.update(op.buffer for op in accesses_in(vf))
        else:
            ops.add(vf)
    copies = ops_in(function, asc.CopyOp)
    return ops | {op for op in copies if seen.isdisjoint(op.operands)}


def _has_no_padding(function: func.FuncOp) -> bool:
    """Whether every buffer is made to measure: just as large as what is copied in or out, and with
    no part that is filled. Then no trip is idle, and the costly analysis can be spared."""
    indices = Indices(function)

    def is_exact(op: Operation, buffer: SSAValue) -> bool:
        if isinstance(op, asc.CopyOp):
            return list(map(indices.expr, op.sizes)) == indices.shape(buffer)
        return isinstance(op, ascv.LogicalAccessOperation) and not _fills_a_part(indices, op)

    def is_made_to_measure(buffer: SSAValue) -> bool:
        is_ours = isinstance(buffer.owner, asc.AllocOp) and not buffer.owner.is_open
        return is_ours and all(is_exact(op, buffer) for op in users_of(buffer))

    return all(map(is_made_to_measure, {op.buffer for op in accesses_in(function)}))


class _Pruner:
    def __init__(self, function: func.FuncOp, granule: int):
        self.indices = Indices(function)
        self.solver, self.footprints = (
            self.indices.solver,
            Footprints(self.indices, _passed_over(function)),
        )
        self.emitter, self.granule, self.changed = Emitter(self.indices), granule, False
        self.tails = Tails(self.footprints)
        self.filled: set[SSAValue] = set()
        """The buffers whose padding has let a loop shrink."""
        self._unvisited = {*vector_functions_in(function)}.difference(self.footprints.opaque)
        """Once these are pruned, it no longer matters what is live."""

    def prune_function(self) -> bool:
        function = self.indices.function
        end = terminator_of(function.body.block)
        live: Cells = {
            buffer: self.footprints.elements_of(buffer, end)
            for buffer in filter(is_buffer, function.args)
            if _is_read_by_caller(buffer)
        }
        self.prune_block(function.body.block, live)
        return self.changed

    def prune_block(self, block: Block, live: Cells) -> None:
        """Prune with `live` as the cells that matter after the block, and carry it to the start."""
        self._prune_ops(block.last_op, None, live)

    def _prune_ops(self, op: Operation | None, stop: Operation | None, live: Cells) -> None:
        while op is not None and op is not stop and self._unvisited:
            if op in self.footprints.opaque:
                self.footprints.of(op).carry_back(live)
            elif isinstance(op, asc.VectorFunctionOp):
                self.prune_block(op.body.block, live)
                self._unvisited.discard(op)
            elif isinstance(op, asc.DataCopyOp) and self.footprints.is_tracked(op.destination):
                sources = self.footprints.sources_of(op, live.get(op.destination, NOTHING))
                add_cells(live, {op.source: sources})
            else:
                if isinstance(op, Loop) and asc.enclosing_vector_function(op) is not None:
                    self._prune_loop(op, live)
                self._prune_regions(op, live)
            op = op.prev_op

    def _prune_regions(self, op: Operation, live: Cells) -> None:
        if not isinstance(op, Loop | scf.IfOp | asc.LaunchOp | asc.VectorCoresOp):
            self.footprints.of(op).carry_back(live)
            return
        read: Cells = {}
        for body in blocks_of(op):
            self.prune_block(body, inside := self._live_after_body(op, live))
            if not self._unvisited:
                return
            add_cells(read, self.footprints.over_all_runs(inside, op))
        # The walk knows which of a copy's reads matter, and the op's summary does not.
        effects = self.footprints.of(op)
        only_read = {
            buffer: cells for buffer, cells in read.items() if buffer not in effects.writes
        }
        replace(effects, reads=effects.reads | only_read).carry_back(live)

    def _live_after_body(self, op: Operation, live: Cells) -> Cells:
        effects = self.footprints.of(op)
        after = {buffer: live[buffer] for buffer in effects.writes if buffer in live}
        if isinstance(op, Loop):
            reads = self.footprints.of_block(op.body.block).reads
            again = {
                b: self.footprints.in_other_trips(reads[b], op, later=True)
                for b in effects.writes
                if b in reads
            }
            add_cells(after, again)
        return after

    def _storing_trips(self, loop: Loop, live: Cells) -> dict[SSAValue, Set]:
        """For each buffer: the trips that store something to it that matters."""
        after = self._live_after_body(loop, live)
        return {
            buffer: self.solver.forget(
                cells.intersect(
                    after.get(buffer, NOTHING) if self.footprints.is_tracked(buffer) else EVERYTHING
                ),
                is_cell,
            )
            for buffer, cells in self.footprints.of_block(loop.body.block).writes.items()
        }

    def _needed_trips(self, loop: Loop, live: Cells) -> Set | None:
        reductions = [reduction for reduction in reductions_of(loop) if reduction]
        has_barrier = any(isinstance(op, asc.BarrierOp) for op in loop.walk())
        if (
            len(reductions) < len(loop.results)
            or has_barrier
            or not self.indices.step(loop).constant
        ):
            return None
        busy = (self.tails.busy[step] for reduction in reductions for step in reduction.steps)
        needed = union((*self._storing_trips(loop, live).values(), *busy))
        counter = counter_of(loop)
        needed = self.solver.forget(
            needed, lambda leaf: is_defined_in(leaf, loop) and leaf is not counter
        )
        return needed.intersect(self.indices.block_context(loop.body.block))

    def _trips_to_keep(self, loop: Loop, needed: Set) -> Expr:
        """A trip count that covers `needed`, and is the same throughout the loops around."""
        counter, outermost = counter_of(loop), [loop, *enclosing_vector_loops(loop)][-1]

        def is_unavailable(leaf: Leaf) -> bool:
            return leaf is not counter and not (
                isinstance(leaf, SSAValue) and dominates(leaf, outermost)
            )

        start, trips = self.indices.start(loop), self.indices.trips(loop)
        if varies_in(start, outermost):
            return trips
        needed = self.solver.forget(needed, is_unavailable)
        within = self.solver.forget(self.indices.context(outermost), is_unavailable)
        stop = self.solver.greatest(Expr.of(counter) + 1, needed, start, within)
        if stop is None:
            return trips
        keep = ceil_div(stop - start, self.indices.step(loop))
        will_unroll = not loops_in(loop) and 0 < columns_per_trip(loop) < self.granule
        if will_unroll and self.indices.is_multiple(trips, self.granule, loop):
            keep = round_up(keep, self.granule)
        shorter = self.indices.at_most(keep, trips, loop) and not self.indices.at_most(
            trips, keep, loop
        )
        return keep if shorter else trips

    def _set_trips(self, loop: Loop, trips: Expr) -> None:
        stop = self.indices.start(loop) + self.indices.step(loop) * trips
        position = 1 if isinstance(loop, scf.ForOp) else 0
        name = "trips" if self.indices.start(loop) == 0 else "stop"
        loop.operands[position] = self.emitter.integer(stop, counter_of(loop).type, loop, name)
        self.footprints.loop_changed(loop)
        self.changed = True

    def _prune_loop(self, loop: Loop, live: Cells) -> None:
        needed = self._needed_trips(loop, live)
        trips = self.indices.trips(loop)
        keep = trips if needed is None else self._trips_to_keep(loop, needed)
        if keep != trips:
            self.filled.update(op.buffer for op in accesses_in(loop) if not op.is_store)
            self._set_trips(loop, keep)
        else:
            self._explain(loop, needed, live)
        if (
            needed is not None
            and self.indices.at_most(1, trips, loop)
            and self._last_trip_is_shorter(loop, keep, live)
        ):
            self._peel_last_trip(loop, keep, live)

    def _last_trip_is_shorter(self, loop: Loop, trips: Expr, live: Cells) -> bool:
        """Whether an inner loop could stop earlier in the last trip than in the others."""
        inner = [op for op in body_ops(loop) if op.regions]
        if (
            len(inner) != 1
            or not isinstance(inner[0], Loop)
            or self.indices.at_most(trips, 1, loop)
        ):
            return False
        after = self._live_after_body(loop, live)
        for op in reversed(body_ops(loop)[body_ops(loop).index(inner[0]) + 1 :]):
            self.footprints.of(op).carry_back(after)
        if (needed := self._needed_trips(inner[0], after)) is None:
            return False
        last = self.indices.start(loop) + self.indices.step(loop) * (trips - 1)
        at_last = self.solver.equal(Expr.of(counter_of(loop)), last, needed)
        return not self.indices.at_most(
            self._trips_to_keep(inner[0], needed), self._trips_to_keep(inner[0], at_last), inner[0]
        )

    def _peel_last_trip(self, loop: Loop, trips: Expr, live: Cells) -> None:
        after = loop.next_op
        assert loop.parent is not None
        # The anchor gives the copy a place even when the loop ends its vector function.
        anchor = asc.BarrierOp("store", "load")
        anchor.location = loop.location
        loop.parent.insert_op_after(anchor, loop)
        last = self.indices.maximum(trips - 1, ZERO, loop)
        uses = [list(result.uses) for result in loop.results]
        results, copies = self.emitter.clone_trip(loop, last, loop.results, anchor)
        loop.parent.erase_op(anchor)
        for result, users in zip(results, uses, strict=True):
            for use in users:
                use.operation.operands[use.index] = result

        counter = counter_of(loop)
        at = self.indices.start(loop) + self.indices.step(loop) * last
        for step in [op for op in loop.walk() if op in self.tails.busy]:
            busy = self.solver.equal(Expr.of(counter), at, self.tails.busy[step])
            busy = self.solver.forget(busy, lambda leaf: leaf is counter)
            for inner in loops_in(loop):
                busy = self.solver.rename(busy, counter_of(inner), copies[counter_of(inner)])
            copy = copies[step.results[0]].owner
            assert isinstance(copy, Operation)
            self.tails.busy[copy] = busy
        self._set_trips(loop, last)
        self._prune_ops(loop.parent.last_op if after is None else after.prev_op, loop, live)

    def _explain(self, loop: Loop, needed: Set | None, live: Cells) -> None:
        """Say why a loop that reads or writes padding keeps all its trips."""
        stored = self._storing_trips(loop, live)
        if not columns_per_trip(loop):
            for buffer in stored:
                if buffer in self.filled and _is_read_by_caller(buffer):
                    message = (
                        f"the fill stays whole, since the caller can read %{name_of(buffer)}; "
                        f"mark the argument {{{SCRATCH_ATTR}}} if it does not"
                    )
                    remark(loop, _NAME, message)
        padded = self.tails.padded.get(loop, NOTHING).intersect(
            self.indices.block_context(loop.body.block)
        )
        if padded.is_empty() or (needed is not None and not padded.is_subset(needed)):
            return
        read = [
            buffer for buffer, trips in stored.items() if not trips.intersect(padded).is_empty()
        ]
        if needed is None:
            reason = "the loop holds a barrier, or carries a value that is no sum, max or min"
        elif loop in self.tails.doubts:
            reason = self.tails.doubts[loop]
        elif read:
            reason = f"what they store to %{name_of(read[0])} may be read later"
        else:
            return
        remark(loop, _NAME, f"the trips over padding stay: {reason}")


@dataclass(frozen=True)
class PruneTailPass(RegisterPass):
    name = _NAME

    granule: int = 1
    """A trip count that is a multiple of this stays one, for a later unroll."""

    def __post_init__(self) -> None:
        check_range("granule", self.granule, 1, 2**16)

    def rewrite(self, function: func.FuncOp) -> bool:
        if not vector_functions_in(function) or _has_no_padding(function):
            return False
        original, size = function.body.clone(), len(all_ops(function))
        try:
            with operation_budget(_BASE_BUDGET + _BUDGET_PER_OP * size):
                return _Pruner(function, self.granule).prune_function()
        except TooComplexError:
            function.body.erase_block(function.body.block, safe_erase=False)
            original.move_blocks(function.body)
            remark(function, _NAME, "not pruned: its footprints are too intricate to analyse")
            return False

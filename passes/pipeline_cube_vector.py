"""`asc-pipeline-cube-vector`: let the cube run ahead, so that it never waits for its vector cores.

    for t in 0..n:                     for t in 0..n + depth:
      S = cube(t)                        if t < n:       S = cube(t);  P[t] = vector(S)
      P = vector(S)            ->        if t >= depth:  O = cube(P[t - depth]);  vector(O)
      O = cube(P);  vector(O)

Each hand-over from the vector cores to the cube starts a stage, which runs `depth` trips behind
the one before. A buffer that outlives its stage gets a slot for each trip under way, and if it is
the one that is handed over, flags that say "full" and "empty" for each slot.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, Region, SSAValue

from ..analysis.buffers import is_logical, layout_of, spare_slots
from ..analysis.expr import Expr, ExprLike
from ..analysis.indices import Indices
from ..analysis.lifetimes import loops_around
from ..analysis.stages import Stage, is_recomputable, stages_of, uses_within
from ..analysis.structure import (
    body_ops,
    counter_of,
    function_around,
    is_defined_in,
    ops_after,
    ops_in,
    terminator_of,
)
from ..dialects import asc, ascm, ascv
from ..dialects.diagnostics import remark
from ..dialects.layout import Layout, LayoutAttr, Size
from ..dialects.memory import GLOBAL_MEMORY, element_bytes, memref_type, name_of, space_of
from ..dialects.stock import captured_by
from ..targets.chips import BLOCK_BYTES, CROSS_FLAG_IDS
from .base import DeclinedError, FunctionPass, check_range, tunable
from .emitter import Emitter, ValueMap, clone_before, insert_before, move_before, replace_op
from .vector_regions import join_vector_regions

MOST_AHEAD = 5
"""The slots must turn within the cycles that `asc-insert-sync` follows."""
_LOADS = {("l1", "l0a"), ("l1", "l0b")}


@dataclass(frozen=True)
class _Ring:
    """A buffer that several stages use. Its slots lie one after another along `axis`."""

    alloc: asc.AllocOp
    slots: int
    layout: Layout
    axis: int
    step: int
    stages: Sequence[int]
    first_id: int | None
    """Of its flags, if the vector cores fill it in one stage and the cube reads it in another."""

    @property
    def step_bytes(self) -> int:
        outer = self.layout.axes[self.axis][-1]
        return outer.extent.scale * outer.stride_bytes.scale

    def pipe(self, on_cube: bool) -> str:
        """The one with which that side reads or writes it."""
        users = (use.operation for use in self.alloc.buffer.uses)
        copies = (op for op in users if isinstance(op, asc.CopyOp))
        return next(op.pipe for op in copies if asc.is_on_cube(op) == on_cube)

    def type(self) -> MemRefType:
        old, axes = memref_type(self.alloc.buffer), list(self.layout.axes)
        *inner, outer = axes[self.axis]
        axes[self.axis] = (*inner, replace(outer, extent=Size(outer.extent.scale * self.slots)))
        shape = list(old.get_shape())
        shape[self.axis] = self.step * self.slots
        return MemRefType(
            old.element_type, shape, LayoutAttr(Layout(tuple(axes))), old.memory_space
        )


def _index_positions(user: Operation, buffer: SSAValue, axis: int) -> Iterator[int]:
    rank = memref_type(buffer).get_num_dims()
    if isinstance(user, ascm.Instruction):  # Its offsets count bytes.
        yield from (at + 1 for at, each in enumerate(user.operands) if each is buffer)
    elif isinstance(user, ascv.LogicalAccessOperation):
        yield from range(user.FIRST_INDEX + axis, len(user.operands), rank)
    else:
        yield from (2 + side * rank + axis for side in (0, 1) if user.operands[side] is buffer)


def _ring(alloc: asc.AllocOp, stages: Sequence[Stage], depth: int, ids: Iterator[int]) -> _Ring:
    buffer, layout = alloc.buffer, layout_of(alloc.buffer)
    uses = [(n, u) for n, ops in enumerate(stages) for u in uses_within(ops) if u.buffer is buffer]
    used_in, name = sorted({number for number, _ in uses}), f"%{name_of(buffer)}"
    if layout is None or layout.bounds or not layout.axes or alloc.address is not None:
        raise DeclinedError(f"{name} outlives its stage, and needs a fixed layout and no address")
    users = [use.operation for use in buffer.uses]
    if not all(is_logical(op) or isinstance(op, ascm.Instruction) for op in users) or any(
        isinstance(use.op, asc.CopyOp) and use.op.path[0] == GLOBAL_MEMORY for _, use in uses
    ):
        raise DeclinedError(f"{name} outlives its stage, so it must be made on the chip, by index")
    outermost = [modes[-1].extent.scale * modes[-1].stride_bytes.scale for modes in layout.axes]
    axis, slots = outermost.index(max(outermost)), (used_in[-1] - used_in[0]) * depth + 1
    if outermost[axis] % BLOCK_BYTES or outermost[axis] < layout.covered_bytes(
        element_bytes(buffer), {}
    ):
        raise DeclinedError(f"the slots of {name} would not start on blocks of {BLOCK_BYTES} B")
    if slots > alloc.slot_count + spare_slots(alloc, spare_bytes=0):
        raise DeclinedError(f"{space_of(buffer).upper()} has no room for {slots} slots of {name}")
    ways = {(number, use.writes, asc.is_on_cube(use.op)) for number, use in uses}
    is_handed_over = ways == {(used_in[0], True, False), (used_in[-1], False, True)}
    own_ids = [next(ids) for _ in range(slots)] if is_handed_over else [None]
    return _Ring(alloc, slots, layout, axis, layout.capacity({})[axis], used_in, own_ids[0])


def _flags_still_needed(loop: scf.ForOp, rings: Sequence[_Ring]) -> int:
    """`asc-insert-sync` takes one for each slot of a buffer that both kinds of core use."""
    uses = list(uses_within([loop]))
    on_cube, beside = ({u.buffer for u in uses if asc.is_on_cube(u.op) == x} for x in (True, False))
    slots = {ring.alloc: ring.slots * (ring.first_id is None) for ring in rings}
    owners = (buffer.owner for buffer in on_cube & beside if buffer is not None)
    return sum(slots.get(op, op.slot_count) for op in owners if isinstance(op, asc.AllocOp))


def _rings(loop: scf.ForOp, stages: Sequence[Stage], depth: int) -> list[_Ring]:
    """Raises `DeclinedError` if a stage may not run before the later stages of earlier trips."""
    launch = asc.mixed_launch_of(loop)
    if loop.results or any(isinstance(op, asc.SignalOperation) for op in loop.walk()):
        raise DeclinedError("it carries values, or has its flags already")
    shared = [op for op in body_ops(loop) if is_recomputable(op)]
    touched = [list(uses_within([*shared, *stage])) for stage in stages]
    written = {use.buffer for uses in touched for use in uses if use.writes}
    roots = [{use.buffer for use in uses} for uses in touched]
    if any(None in own for own in roots) or any(op.results for stage in stages for op in stage):
        raise DeclinedError("it holds a call, a buffer of unknown origin, or an op with a result")
    taken = (
        op for op in (launch.walk() if launch else ()) if isinstance(op, asc.CrossFlagOperation)
    )
    indices = Indices(function_around(loop))
    ids = count(
        max((1 + (indices.bounds(indices.expr(op.id), op)[1] or 0) for op in taken), default=0)
    )
    rings: list[_Ring] = []
    for buffer in dict.fromkeys(use.buffer for uses in touched for use in uses):
        if buffer is None or sum(buffer in own for own in roots) < 2:
            continue
        if isinstance(buffer.owner, asc.AllocOp) and is_defined_in(buffer, loop):
            rings.append(_ring(buffer.owner, stages, depth, ids))
        elif buffer in written:
            raise DeclinedError(
                f"%{name_of(buffer)} changes from trip to trip, and two stages use it"
            )
    if depth > 1 and (needed := next(ids) + _flags_still_needed(loop, rings)) > CROSS_FLAG_IDS:
        raise DeclinedError(f"{depth} would take {needed} flags each way, of {CROSS_FLAG_IDS}")
    return rings


class _Pipeliner:
    def __init__(self, emitter: Emitter, loop: scf.ForOp, rings: Sequence[_Ring]):
        self._emitter, self._loop, self._rings = emitter, loop, rings
        self._trips = emitter.indices.trips(loop)
        self._buffers: ValueMap = {}
        for ring in rings:
            alloc = insert_before(loop, asc.AllocOp([], ring.type()), ring.alloc.buffer.name_hint)
            alloc.location, self._buffers[ring.alloc.buffer] = ring.alloc.location, alloc.buffer

    def _flag(
        self, ring: _Ring, is_set: bool, on_cube: bool, slot: ExprLike, before: Operation
    ) -> None:
        kind = asc.SetCrossFlagOp if is_set else asc.WaitCrossFlagOp
        id_ = self._emitter.index(Expr.of(slot) + (ring.first_id or 0), before, "id")
        op = kind(ring.pipe(on_cube), id_)
        op.location = before.location
        insert_before(before, op if on_cube else asc.VectorCoresOp([op]))

    def prime(self) -> None:
        """All slots are empty before the whole nest, and again after it."""
        outermost = [self._loop, *loops_around(self._loop)][-1]
        assert outermost.parent is not None
        outermost.parent.insert_op_after(after := scf.YieldOp(), outermost)
        after.location = outermost.location
        for ring in self._rings:
            for slot in range(ring.slots) if ring.first_id is not None else ():
                self._flag(ring, True, True, slot, outermost)
                self._flag(ring, False, False, slot, after)
        replace_op(after)

    def _needed(self, stage: Stage) -> list[Operation]:
        """The ops of the stage, and the scalars and buffers that they use."""
        needed, ops = set[SSAValue](), list[Operation]()
        for op in reversed(body_ops(self._loop)):
            if op in stage or (needed - self._buffers.keys()).intersection(op.results):
                needed.update(op.operands, captured_by(op))
                ops.insert(0, op)
        return ops

    def _guarded(self, trip: Expr, before: Operation) -> Operation:
        """The end of a block that runs if the old loop has that trip."""
        number, trips = (self._emitter.index(each, before, "trip") for each in (trip, self._trips))
        # As an unsigned number, a trip before the first is larger than any count.
        test = insert_before(before, arith.CmpiOp(number, trips, "ult"), "is_due")
        insert_before(before, scf.IfOp(test, [], [end := scf.YieldOp()], Region()))
        end.location = before.location
        return end

    def write(self, stage: Stage, trip: Expr, before: Operation) -> None:
        emitter, end = self._emitter, self._guarded(trip, before)
        most = emitter.indices.bounds(self._trips, self._loop)[1] or 2**62
        bound = insert_before(end, asc.BoundOp(emitter.index(trip, end), 0, most - 1), "trip")
        counter = emitter.counter_at(self._loop, Expr.of(bound.result), end)
        values: ValueMap = {counter_of(self._loop): counter, **self._buffers}
        copies = {op: clone_before(end, op, values) for op in self._needed(stage)}
        for alloc in copies.values():
            if isinstance(alloc, asc.AllocOp) and alloc.slot is not None:
                alloc.set_slot(
                    emitter.index(trip % alloc.slot_count, alloc, "slot"), alloc.slot_count
                )
        for ring in self._rings:
            self._use_slot(ring, trip % ring.slots, list(copies.values()))

    def _use_slot(self, ring: _Ring, slot: Expr, ops: Sequence[Operation]) -> None:
        emitter, buffer = self._emitter, self._buffers[ring.alloc.buffer]
        holders = [op for op in ops if buffer in (*op.operands, *captured_by(op))]
        for user in [each for op in holders for each in op.walk() if buffer in each.operands]:
            step = ring.step_bytes if isinstance(user, ascm.Instruction) else ring.step
            for position in _index_positions(user, buffer, ring.axis):
                index = emitter.indices.expr(user.operands[position]) + slot * step
                user.operands[position] = emitter.index(index, user, "start")
        if not holders or ring.first_id is None:
            return
        if len(holders) == 1:
            self._load_last(holders[0])
        on_cube = not isinstance(holders[0], asc.VectorCoresOp)
        self._flag(ring, False, on_cube, slot, holders[0])
        self._flag(ring, True, on_cube, slot, next(ops_after(holders[-1])))

    def _load_last(self, load: Operation) -> None:
        """The other factor goes to L0 first, while this one is still on its way."""
        if not isinstance(load, asc.CopyOp) or load.path not in _LOADS:
            return
        later = (op for op in ops_after(load) if not isinstance(op, asc.AllocOp))
        other = next(op for op in later if not is_recomputable(op))
        if (
            isinstance(other, asc.CopyOp)
            and {load.path, other.path} == _LOADS
            and other.source not in self._buffers.values()
        ):
            move_before(next(ops_after(other)), load)


def _pipeline(
    function: func.FuncOp,
    loop: scf.ForOp,
    stages: Sequence[Stage],
    rings: Sequence[_Ring],
    depth: int,
) -> None:
    emitter = Emitter(Indices(function))
    pipeliner = _Pipeliner(emitter, loop, rings)
    pipeliner.prime()
    trips = emitter.indices.trips(loop) + (len(stages) - 1) * depth
    new = emitter.loop(trips, [], loop, "turn")
    new.attributes = dict(loop.attributes)
    for number, stage in enumerate(stages):
        pipeliner.write(
            stage, Expr.of(counter_of(new)) - number * depth, terminator_of(new.body.block)
        )
    replace_op(loop)


@dataclass(frozen=True)
class PipelineCubeVectorPass(FunctionPass):
    name = "asc-pipeline-cube-vector"

    depth: int = tunable(3, range(MOST_AHEAD + 1))
    """How many trips each stage runs ahead of the next, at most; 0 leaves loops as they are."""

    def __post_init__(self) -> None:
        check_range("depth", self.depth, 0, MOST_AHEAD)

    def rewrite(self, function: func.FuncOp) -> bool:
        changed, indices = False, Indices(function)
        for loop in ops_in(function, scf.ForOp) if self.depth else ():
            if not asc.is_on_cube(loop) or len(stages := stages_of(loop)) < 2:
                continue
            inner = (op for op in ops_in(loop, scf.ForOp) if op is not loop)
            if any(len(stages_of(op)) > 1 for op in inner) or indices.at_most(
                indices.trips(loop), 1, loop
            ):
                continue
            changed |= self._pipeline_deepest(function, loop, stages)
        join_vector_regions(function)
        return changed

    def _pipeline_deepest(
        self, function: func.FuncOp, loop: scf.ForOp, stages: Sequence[Stage]
    ) -> bool:
        reason = None
        for depth in range(self.depth, 0, -1):
            try:
                rings = _rings(loop, stages, depth)
            except DeclinedError as declined:
                reason = declined
                continue
            if reason is not None and depth == 1:
                remark(loop, self.name, f"the depth of this loop is {depth}: {reason}")
            _pipeline(function, loop, stages, rings, depth)
            return True
        remark(loop, self.name, f"the cores take turns in this loop: {reason}")
        return False

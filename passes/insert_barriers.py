"""`asc-insert-barriers`: order the accesses of a vector function that touch the same UB bytes.

The chip tracks dependences through registers only. A barrier goes just before the first op that
needs it, outside any loop that it can, and nowhere else: a needless one costs overlap.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain

from xdsl.dialects import func, scf
from xdsl.ir import Block, Operation, SSAValue

from ..analysis.footprints import Footprints
from ..analysis.indices import Indices
from ..analysis.registers import feeding_loads
from ..analysis.sets import Bounds, Set, difference, union
from ..analysis.structure import (
    Loop,
    accesses_in,
    all_ops,
    blocks_of,
    terminator_of,
    vector_functions_in,
)
from ..dialects import asc, ascv
from .base import RegisterPass
from .emitter import insert_before


@dataclass(frozen=True)
class _Touch:
    op: ascv.AccessOperation
    cells: Set
    hull: list[Bounds]
    """A box around every cell that the op ever touches, which rejects most pairs cheaply."""
    fence: Operation | None = None
    """For a store: a store -> load barrier that has come since."""
    same_trip: bool = True
    merged: frozenset[Operation] = frozenset()
    """Other accesses that this one stands for too."""


def _may_meet(first: list[Bounds], second: list[Bounds]) -> bool:
    return not any(
        high is not None and low is not None and high < low
        for a, b in zip(first, second, strict=True)
        for high, low in ((a[1], b[0]), (b[1], a[0]))
    )


Pending = dict[SSAValue, list[_Touch]]

_MOST_PENDING = 32


def _add(pending: Pending, touch: _Touch) -> None:
    """Old accesses are merged into one, so that the work per access stays bounded."""
    touches = pending.setdefault(touch.op.buffer, [])
    touches.append(touch)
    if len(touches) > _MOST_PENDING:
        old = touches[: _MOST_PENDING // 2]
        hull: list[Bounds] = []
        for sides in zip(*(each.hull for each in old), strict=True):
            lows, highs = (
                [end for end in ends if end is not None] for ends in zip(*sides, strict=True)
            )
            hull.append(
                (
                    min(lows) if len(lows) == len(old) else None,
                    max(highs) if len(highs) == len(old) else None,
                )
            )
        merged = frozenset[Operation]().union(*({each.op, *each.merged} for each in old))
        # The last of them was fenced last, if it was at all.
        touches[: len(old)] = [
            replace(old[-1], cells=union(each.cells for each in old), hull=hull, merged=merged)
        ]


class _Orderer:
    """Inserts the barriers of one kind into one vector function."""

    def __init__(self, footprints: Footprints, vf: asc.VectorFunctionOp, kind: tuple[str, str]):
        self.footprints, self.kind = footprints, kind
        self.order = {op: position for position, op in enumerate(all_ops(vf))}
        self.feeding_loads = cache(feeding_loads)
        accesses = accesses_in(vf)
        earlier, later = ({op.buffer for op in accesses if self._is(op, role)} for role in kind)
        self.shared = earlier & later
        self._touches: dict[Operation, _Touch] = {}

    @staticmethod
    def _is(op: ascv.AccessOperation, role: str) -> bool:
        return op.is_store == (role == "store")

    def _touch(self, op: Operation, role: str) -> _Touch | None:
        if not (
            isinstance(op, ascv.AccessOperation) and self._is(op, role) and op.buffer in self.shared
        ):
            return None
        if op not in self._touches:
            effects = self.footprints.of(op)
            cells = (effects.writes if op.is_store else effects.reads)[op.buffer]
            self._touches[op] = _Touch(op, cells, self.footprints.hull(op.buffer, cells))
        return self._touches[op]

    def _over_all_runs(self, touch: _Touch, op: Operation) -> _Touch:
        buffer = touch.op.buffer
        return replace(
            touch, cells=self.footprints.over_all_runs({buffer: touch.cells}, op)[buffer]
        )

    def _unguarded(self, op: Operation, pending: Pending) -> Iterator[_Touch]:
        """The later accesses of `op` to pending buffers that no barrier within it comes before."""
        is_pending = isinstance(op, ascv.AccessOperation) and pending.get(op.buffer)
        if is_pending and (touch := self._touch(op, self.kind[1])):
            yield touch
        for block in blocks_of(op):
            inner = self._unguarded_in(block, pending)
            yield from (self._over_all_runs(touch, op) for touch in inner)

    def _unguarded_in(self, block: Block, pending: Pending) -> Iterator[_Touch]:
        for op in block.ops:
            if isinstance(op, asc.BarrierOp) and op.kind == self.kind:
                return
            yield from self._unguarded(op, pending)

    def _is_ordered(self, earlier: _Touch, later: ascv.AccessOperation) -> bool:
        """Whether registers order the pair: a store waits for the loads that feed it."""
        if not later.is_store:
            return False
        loads = self.feeding_loads(later)
        if not earlier.op.is_store:
            return earlier.same_trip and earlier.op in loads and earlier.merged <= loads
        if earlier.fence is None:
            return False
        # A load in an inner loop may not run at all.
        sure = (
            load for load in loads if load.parent is not None and load.parent.is_ancestor(later)
        )
        return any(self.order[load] > self.order[earlier.fence] for load in sure)

    def _races(self, pending: Pending, touches: Iterator[_Touch]) -> bool:
        return any(
            _may_meet(earlier.hull, later.hull)
            and not self._is_ordered(earlier, later.op)
            and not earlier.cells.is_disjoint(later.cells)
            for later in touches
            for earlier in pending.get(later.op.buffer, ())
        )

    def order_block(self, block: Block) -> Pending:
        """Insert what the block needs, and return the accesses still open at its end."""
        pending: Pending = {}
        for op in list(block.ops):
            if isinstance(op, asc.BarrierOp):
                if op.kind == self.kind:
                    pending = {}
                elif op.kind == ("store", "load"):
                    pending = {
                        b: [replace(t, fence=t.fence or op) for t in ts]
                        for b, ts in pending.items()
                    }
                continue
            if pending and self._races(pending, self._unguarded(op, pending)):
                insert_before(op, asc.BarrierOp(*self.kind))
                pending = {}
            if isinstance(op, ascv.AccessOperation) and op.is_store and self.kind[0] == "load":
                self._retire_loads(pending, op)
            if touch := self._touch(op, self.kind[0]):
                _add(pending, touch)
            for body in blocks_of(op):
                for touch in chain.from_iterable(self._order_body(op, body).values()):
                    _add(pending, replace(self._over_all_runs(touch, op), fence=None))
        return pending

    def _retire_loads(self, pending: Pending, store: ascv.AccessOperation) -> None:
        """Whatever must follow this store also follows the loads of the bytes that it replaces."""
        replaced = self.footprints.of(store).overwrites.get(store.buffer)
        touch = self._touch(store, "store")
        if replaced is not None and touch is not None:
            still_open: list[_Touch] = []
            for load in pending.get(store.buffer, ()):
                if not _may_meet(load.hull, touch.hull):
                    still_open.append(load)
                elif not (left := difference(load.cells, replaced, load.cells)).is_empty():
                    still_open.append(replace(load, cells=left))
            pending[store.buffer] = still_open

    def _order_body(self, op: Operation, body: Block) -> Pending:
        pending = self.order_block(body)
        if isinstance(op, scf.IfOp | scf.ExecuteRegionOp | scf.IndexSwitchOp):
            return pending

        def in_earlier_trips(touch: _Touch) -> _Touch:
            if not isinstance(op, Loop):
                return replace(self._over_all_runs(touch, op), same_trip=False, fence=None)
            cells = self.footprints.in_other_trips(touch.cells, op, later=False)
            # Seen from the next trip, a fence stands before the whole body.
            return replace(touch, cells=cells, same_trip=False, fence=touch.fence and op)

        earlier = {
            buffer: list(map(in_earlier_trips, touches)) for buffer, touches in pending.items()
        }
        later = (touch for block in blocks_of(op) for touch in self._unguarded_in(block, earlier))
        if not self._races(earlier, later):
            return pending
        insert_before(terminator_of(body), asc.BarrierOp(*self.kind))
        return {}


def insert_barriers(footprints: Footprints, vf: asc.VectorFunctionOp) -> None:
    for kind in asc.BARRIER_KINDS:
        if (orderer := _Orderer(footprints, vf, kind)).shared:
            orderer.order_block(vf.body.block)


@dataclass(frozen=True)
class InsertBarriersPass(RegisterPass):
    name = "asc-insert-barriers"

    def rewrite(self, function: func.FuncOp) -> bool:
        for vf in vector_functions_in(function):
            insert_barriers(Footprints(Indices(function, focus=vf)), vf)
        return False

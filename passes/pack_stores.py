"""`asc-pack-stores`: let two narrowed columns share one block store.

A narrowed column fills half a register. The pass jams `ways` columns into a trip, pairs column c
with c + d, and lays out the buffer so that the 8 blocks of a pair are evenly spaced:

    for c in 0..W:  store pack narrow(c) -> p[0:, c]

becomes, for `ways=2 pack=strips`,

    for c in 0..W/2:  store deinterleave(narrow(c), narrow(c + W/2)) -> p[0:, c] and [0:, c + W/2]

d is half the tile for `strips`, 16 for `groups`, and half the run-time trip count for `split`.
"""

from dataclasses import dataclass
from typing import Literal

from xdsl.dialects import func

from ..analysis.expr import Expr
from ..analysis.footprints import Footprints
from ..analysis.indices import Indices
from ..analysis.layouts import SymbolicLayout
from ..analysis.structure import (
    Loop,
    ancestors,
    body_ops,
    enables_every_lane,
    innermost_loops_in,
    vector_functions_in,
)
from ..dialects import ascv
from ..dialects.diagnostics import remark
from ..targets.chips import BLOCK_BYTES
from .base import DeclinedError, RegisterPass, check_range, tunable
from .emitter import Emitter, all_lanes, insert_before, replace_op
from .jam import (
    MAX_WAYS,
    Jammed,
    RegisterBudget,
    check_trip_count_is_divisible,
    finish_with_remainder,
    jam,
    reorderable_reductions,
)
from .packed_buffers import Target, check_target, find_target, give_packed_layout, is_candidate

Packing = Literal["strips", "groups", "split"]

_FRACTAL_COLUMNS = 16


@dataclass(frozen=True)
class _Plan:
    trips: Expr
    spacing: Expr
    """From the first column of one pair in a trip to that of the next."""
    distance: Expr
    """From the first column of a pair to its second: d."""
    first_left: Expr
    """The first of the columns that are left to go one at a time."""


@dataclass(frozen=True)
class PackStoresPass(RegisterPass):
    name = "asc-pack-stores"

    pack: Packing = tunable("split")  # noqa: RUF009 (it makes a field)
    ways: int = tunable(4, (2, 4, 8, 16))

    def __post_init__(self) -> None:
        check_range("ways", self.ways, 2, MAX_WAYS)
        if self.ways.bit_count() != 1:
            raise ValueError(f"ways must be a power of two, not {self.ways}")

    def rewrite(self, function: func.FuncOp) -> bool:
        indices = Indices(function)
        footprints, emitter, changed = Footprints(indices), Emitter(indices), False
        for vf in vector_functions_in(function):
            budget = RegisterBudget(vf)
            for loop in innermost_loops_in(vf):
                stores = [op for op in body_ops(loop) if isinstance(op, ascv.StoreOp)]
                if narrowed := [store for store in stores if is_candidate(indices, loop, store)]:
                    try:
                        self._pack(footprints, emitter, budget, loop, narrowed)
                        changed = True
                    except DeclinedError as reason:
                        remark(narrowed[0], self.name, f"not packed: {reason}")
        return changed

    def _pack(
        self,
        footprints: Footprints,
        emitter: Emitter,
        budget: RegisterBudget,
        loop: Loop,
        stores: list[ascv.StoreOp],
    ) -> None:
        indices = footprints.indices
        targets = [find_target(indices, loop, store) for store in stores]
        plan = self._plan(indices, loop)
        for target in targets:
            check_target(footprints, loop, target, plan.distance)
        check_trip_count_is_divisible(footprints, loop)
        if self.pack == "groups" and any(isinstance(op, ascv.LoopOp) for op in ancestors(loop)):
            raise DeclinedError("groups makes a flat loop, which no Hardware Loop can hold")
        reductions = reorderable_reductions(footprints, loop)
        budget.check(loop, self.ways)

        def old_trips(trip: Expr) -> list[Expr]:
            if self.pack == "groups":
                trip = trip // plan.spacing * plan.distance * 2 + trip % plan.spacing
            firsts = [trip + plan.spacing * way for way in range(self.ways // 2)]
            return [*firsts, *(first + plan.distance for first in firsts)]

        room = indices.bounds(plan.distance, loop)[1] or 0
        hardware = isinstance(loop, ascv.LoopOp) and self.pack != "groups"
        jammed = jam(emitter, loop, reductions, plan.trips, old_trips, hardware)
        for target in targets:
            self._pair_stores(jammed, target.store)
            if not enables_every_lane(target.store.mask, target.store.mask_lane_bytes):
                # In the new layout the remainder's stores are strided, and take whole blocks too.
                target.store.operands[2] = all_lanes(target.store.mask_lane_bytes, loop)
            self._note_short_bursts(indices, target)
        finish_with_remainder(
            emitter, loop, plan.first_left, plan.trips * self.ways, jammed.results
        )
        for target in targets:
            give_packed_layout(emitter, target, plan.distance, room)

    def _plan(self, indices: Indices, loop: Loop) -> _Plan:
        columns, half = indices.trips(loop), self.ways // 2
        if self.pack == "groups":
            groups, _ = indices.divmod(columns, Expr.of(2 * _FRACTAL_COLUMNS), loop)
            spacing = Expr.of(_FRACTAL_COLUMNS // half)
            trips = groups * spacing
            plan = _Plan(trips, spacing, Expr.of(_FRACTAL_COLUMNS), trips * self.ways)
        elif self.pack == "strips" and columns.constant is None:
            raise DeclinedError(
                "strips needs a constant trip count; use pack=split, or prune afterwards"
            )
        else:
            # The columns that fill no whole trip go in the middle, so that the second half ends
            # at the last column.
            trips, _ = indices.divmod(columns, Expr.of(self.ways), loop)
            plan = _Plan(trips, trips, columns - trips * half, trips * half)
        if indices.at_most(plan.trips, 0, loop):
            raise DeclinedError("the loop is shorter than one group of columns")
        return plan

    def _note_short_bursts(self, indices: Indices, target: Target) -> None:
        for copy in target.copies:
            destination = SymbolicLayout(indices, copy.destination)
            if destination.axes[target.column_axis][0][1] != BLOCK_BYTES:
                message = (
                    f"packed, but the columns of {destination.name} do not lie one block apart as "
                    f"in NZ, so this copy now moves {BLOCK_BYTES} B at a time; to keep it long, "
                    "give the source a layout"
                )
                remark(copy, self.name, message)

    def _pair_stores(self, jammed: Jammed, store: ascv.StoreOp) -> None:
        copies = [copy for way in jammed.copies if isinstance(copy := way[store], ascv.StoreOp)]
        last, half = copies[-1], self.ways // 2
        mask = all_lanes(store.register.lane_bytes, last)
        for low, high in zip(copies[:half], copies[half:], strict=True):
            pair = ascv.DeinterleaveOp.of([low.value, high.value], store.register)
            operands = [store.buffer, insert_before(last, pair, "pair").first, mask]
            both = insert_before(last, ascv.StoreOp.of([*operands, *low.indices, *high.indices]))
            both.lane_axis = store.lane_axis
        for copy in copies:
            replace_op(copy)

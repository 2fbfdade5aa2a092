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
from xdsl.ir import SSAValue

from ..analysis.buffers import users_of
from ..analysis.expr import Expr
from ..analysis.footprints import Footprints
from ..analysis.indices import Indices, varies_in
from ..analysis.structure import (
    Loop,
    ancestors,
    body_ops,
    counter_of,
    dominates,
    enables_every_lane,
    innermost_loops_in,
    is_defined_in,
    vector_functions_in,
)
from ..dialects import asc, ascv
from ..dialects.diagnostics import remark
from ..dialects.layout import Layout, Mode, Size, align_up
from ..dialects.memory import element_bytes, memref_type, name_of
from ..targets.chips import BLOCK_BYTES, REGISTER_BLOCKS
from .base import DeclinedError, FunctionPass, check_range
from .emitter import Emitter, all_lanes, insert_before, replace_op, set_layout
from .jam import (
    MAX_WAYS,
    Jammed,
    RegisterBudget,
    check_trip_count_is_divisible,
    finish_with_remainder,
    jam,
    reorderable_reductions,
)

Packing = Literal["strips", "groups", "split"]

_FRACTAL_COLUMNS = 16
_BLOCKS_PER_COLUMN = REGISTER_BLOCKS // 2


@dataclass(frozen=True)
class _Target:
    store: ascv.StoreOp
    alloc: asc.AllocOp
    column_axis: int


def _packed_layout(target: _Target, distance: Expr, ways: int) -> Layout:
    """Innermost first: a block of rows, d columns, row group, pair member, and the rest."""
    shape, width = memref_type(target.alloc.buffer).get_shape(), element_bytes(target.alloc.buffer)
    columns = shape[target.column_axis]
    # A run-time d is laid out for its greatest value, so that the block stride is a constant.
    room = distance.constant or align_up(columns, ways) // 2
    group_bytes = room * BLOCK_BYTES
    axes: list[list[Mode]] = [[] for _ in shape]
    axes[target.store.axis] = [
        Mode(Size(BLOCK_BYTES // width), Size(width)),
        Mode(Size(_BLOCKS_PER_COLUMN), Size(group_bytes)),
    ]
    axes[target.column_axis] = [
        Mode(Size(room) if distance.constant else Size(1, "half"), Size(BLOCK_BYTES)),
        Mode(Size(2), Size(_BLOCKS_PER_COLUMN * group_bytes)),
    ]
    covered = {target.column_axis: 2 * room, target.store.axis: target.store.elements}
    stride_bytes = REGISTER_BLOCKS * group_bytes
    for axis in (*covered, *(axis for axis in reversed(range(len(shape))) if axis not in covered)):
        rest = -(-shape[axis] // covered.get(axis, 1))
        if rest > 1 or not axes[axis]:
            axes[axis].append(Mode(Size(rest), Size(stride_bytes)))
            stride_bytes *= rest
    return Layout(tuple(map(tuple, axes)), () if distance.constant else (("half", room),))


@dataclass(frozen=True)
class PackStoresPass(FunctionPass):
    name = "asc-pack-stores"

    pack: Packing = "split"
    ways: int = 4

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
                if narrowed := [store for store in stores if store.mode_name == "pack"]:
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
        distance = self._distance(indices, loop)
        targets = [self._target(indices, loop, store, distance) for store in stores]
        check_trip_count_is_divisible(footprints, loop)
        if self.pack == "groups" and any(isinstance(op, ascv.LoopOp) for op in ancestors(loop)):
            raise DeclinedError("groups makes a flat loop, which no Hardware Loop can hold")
        reductions = reorderable_reductions(footprints, loop)
        budget.check(loop, self.ways)

        # A group is 2d columns, and its trips each take `ways` of them, evenly spread.
        group_trips, _ = indices.divmod(distance * 2, Expr.of(self.ways), loop)
        groups = (
            indices.divmod(indices.trips(loop), distance * 2, loop)[0]
            if self.pack == "groups"
            else Expr.of(1)
        )

        def old_trips(trip: Expr) -> list[Expr]:
            if self.pack == "groups":
                trip = trip // group_trips * distance * 2 + trip % group_trips
            return [trip + group_trips * way for way in range(self.ways)]

        hardware = isinstance(loop, ascv.LoopOp) and self.pack != "groups"
        jammed = jam(emitter, loop, reductions, groups * group_trips, old_trips, hardware)
        for target in targets:
            self._pair_stores(jammed, target.store)
            if not enables_every_lane(target.store.mask, target.store.mask_lane_bytes):
                # In the new layout the remainder's stores are strided, and take whole blocks too.
                target.store.operands[2] = all_lanes(target.store.mask_lane_bytes, loop)
        finish_with_remainder(emitter, loop, groups * distance * 2, jammed.results)
        for target in targets:
            symbols = [] if distance.constant else [emitter.index(distance, target.alloc, "half")]
            set_layout(target.alloc, _packed_layout(target, distance, self.ways), symbols)

    def _distance(self, indices: Indices, loop: Loop) -> Expr:
        trips = indices.trips(loop)
        if self.pack == "groups":
            distance = Expr.of(_FRACTAL_COLUMNS)
        elif self.pack == "strips":
            if trips.constant is None:
                raise DeclinedError(
                    "strips needs a constant trip count; use pack=split, or prune afterwards"
                )
            distance = Expr.of(trips.constant // self.ways * self.ways // 2)
        elif indices.is_multiple(trips, self.ways, loop):
            distance, _ = indices.divmod(trips, Expr.of(2), loop)
        else:
            raise DeclinedError(
                f"split needs a trip count that is a multiple of {self.ways}; loop over the whole "
                f"tile and run asc-prune-tail{{granule={self.ways}}} first, or use pack=groups"
            )
        if distance == 0 or indices.at_most(trips + 1, distance * 2, loop):
            raise DeclinedError("the loop is shorter than one group of columns")
        return distance

    @staticmethod
    def _target(indices: Indices, loop: Loop, store: ascv.StoreOp, distance: Expr) -> _Target:
        alloc, name = store.buffer.owner, f"%{name_of(store.buffer)}"
        if not isinstance(alloc, asc.AllocOp) or not alloc.is_open:
            raise DeclinedError(f"the layout of {name} is fixed; store to an asc.alloc without one")
        others = [op for op in users_of(store.buffer) if op is not store]
        copies = [
            op for op in others if isinstance(op, asc.CopyOp) and op.destination is not store.buffer
        ]
        if len(copies) != len(others):
            raise DeclinedError(f"{name} has users other than this store and copies out of it")

        start = list(map(indices.expr, store.indices))
        moving = [axis for axis, index in enumerate(start) if varies_in(index, loop)]
        line = start[moving[0]].linear_in(counter_of(loop)) if len(moving) == 1 else None
        if (
            line is None
            or moving == [store.axis]
            or indices.step(loop) * line[0] != 1
            or varies_in(line[1], loop)
        ):
            raise DeclinedError("the store does not move on by one column in each trip")
        first_column = line[1] + indices.start(loop) * line[0]
        if not indices.is_multiple(start[store.axis], store.elements, store):
            raise DeclinedError(f"the first row is not known to be a multiple of {store.elements}")

        if distance.constant:
            if not indices.is_multiple(first_column, 2 * distance.constant, loop):
                raise DeclinedError(
                    f"the first column is not a multiple of {2 * distance.constant}"
                )
        else:
            _check_run_time_layout(indices, alloc, distance, first_column, copies, moving[0])

        # The pair is stored whole. That is harmless only where no earlier run left live rows.
        repeats = any(
            isinstance(op, Loop) and not is_defined_in(alloc.buffer, op) for op in ancestors(loop)
        )
        is_masked = not enables_every_lane(store.mask, store.mask_lane_bytes)
        if is_masked and repeats:
            raise DeclinedError(f"the store is masked, and {name} outlives one run of the loop")
        return _Target(store, alloc, moving[0])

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


def _check_run_time_layout(
    indices: Indices,
    alloc: asc.AllocOp,
    distance: Expr,
    first_column: Expr,
    copies: list[asc.CopyOp],
    axis: int,
) -> None:
    """A run-time layout must be known at the allocation, and hold all that anyone touches."""
    name = f"%{name_of(alloc.buffer)}"
    if first_column != 0 or any(indices.expr(copy.source_start[axis]) != 0 for copy in copies):
        raise DeclinedError("split needs the stores and the copies to start at column 0")
    if not all(isinstance(leaf, SSAValue) and dominates(leaf, alloc) for leaf in distance.leaves):
        raise DeclinedError(f"the trip count is computed after {name}; move its asc.alloc down")
    if not indices.at_most(
        distance * 2, align_up(memref_type(alloc.buffer).get_shape()[axis], 2), alloc
    ):
        raise DeclinedError(
            f"the trip count may exceed the width of {name}; bound it with asc.assume"
        )
    for copy in copies:
        if not indices.at_most(indices.expr(copy.sizes[axis]), distance * 2, copy):
            raise DeclinedError(f"a copy may read more columns of {name} than the loop writes")

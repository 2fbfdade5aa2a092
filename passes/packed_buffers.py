"""Which buffers `asc-pack-stores` may lay out anew, and the layout that it gives them."""

from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from ..analysis.buffers import users_of
from ..analysis.expr import Expr
from ..analysis.footprints import Footprints
from ..analysis.indices import Indices, varies_in
from ..analysis.sets import NOTHING
from ..analysis.structure import (
    Loop,
    ancestors,
    counter_of,
    dominates,
    enables_every_lane,
    is_defined_in,
)
from ..dialects import asc, ascv
from ..dialects.layout import Layout, Mode, Size, align_up
from ..dialects.memory import element_bytes, memref_type, name_of
from ..targets.chips import BLOCK_BYTES, REGISTER_BLOCKS
from .base import DeclinedError
from .emitter import Emitter, set_layout

_BLOCKS_PER_COLUMN = REGISTER_BLOCKS // 2


@dataclass(frozen=True)
class Target:
    """A store of one narrowed column in each trip, to a buffer that only copies read."""

    store: ascv.StoreOp
    alloc: asc.AllocOp
    copies: list[asc.CopyOp]
    column_axis: int
    first_column: Expr

    @property
    def name(self) -> str:
        return f"%{name_of(self.alloc.buffer)}"

    def first_user(self) -> Operation:
        """The first op that holds a user, in the innermost block that holds them all."""
        users = users_of(self.alloc.buffer)
        paths = [[user, *ancestors(user)] for user in users]
        blocks = (op.parent for op in paths[0] if op.parent is not None)
        block = next(block for block in blocks if all(map(block.is_ancestor, users)))
        holders = {op for path in paths for op in path if op.parent is block}
        return next(op for op in block.ops if op in holders)


def _moves_on(index: Expr, loop: Loop) -> bool:
    slope, rest = index.linear_in(counter_of(loop)) or (0, index)
    return slope != 0 and not varies_in(rest, loop)


def is_candidate(indices: Indices, loop: Loop, store: ascv.StoreOp) -> bool:
    """Whether it narrows a column, to a buffer whose layout nobody has chosen on purpose."""
    is_chosen = isinstance(alloc := store.buffer.owner, asc.AllocOp) and not alloc.is_open
    is_along_lanes = varies_in(indices.expr(store.indices[store.axis]), loop)
    return store.mode_name == "pack" and not is_chosen and not is_along_lanes


def find_target(indices: Indices, loop: Loop, store: ascv.StoreOp) -> Target:
    start = list(map(indices.expr, store.indices))
    moving = [axis for axis, index in enumerate(start) if varies_in(index, loop)]
    line = start[moving[0]].linear_in(counter_of(loop)) if len(moving) == 1 else None
    if line is None or indices.step(loop) * line[0] != 1 or varies_in(line[1], loop):
        raise DeclinedError("the store does not move on by one column in each trip")
    if not indices.is_multiple(start[store.axis], store.elements, store):
        raise DeclinedError(f"the first row is not known to be a multiple of {store.elements}")

    alloc, name = store.buffer.owner, f"%{name_of(store.buffer)}"
    if not isinstance(alloc, asc.AllocOp) or not alloc.is_open:
        raise DeclinedError(f"the layout of {name} is fixed; store to an asc.alloc without one")
    others = [op for op in users_of(store.buffer) if op is not store]
    copies = [
        op for op in others if isinstance(op, asc.CopyOp) and op.destination is not store.buffer
    ]
    if len(copies) != len(others):
        raise DeclinedError(f"{name} has users other than this store and copies out of it")
    # A pair is stored whole. That is harmless only where no earlier run left live rows.
    if not enables_every_lane(store.mask, store.mask_lane_bytes):
        fixed = [index for axis, index in enumerate(start) if axis != moving[0]]
        for outer in ancestors(loop):
            if is_defined_in(alloc.buffer, outer):
                break
            if isinstance(outer, scf.WhileOp) or (
                isinstance(outer, Loop) and not any(_moves_on(index, outer) for index in fixed)
            ):
                raise DeclinedError(
                    f"the store is masked, and may run again on the same part of {name}"
                )
    return Target(store, alloc, copies, moving[0], line[1] + indices.start(loop) * line[0])


def check_target(footprints: Footprints, loop: Loop, target: Target, distance: Expr) -> None:
    """Decline unless the layout for pairs `distance` apart suits every user of the buffer."""
    indices, axis, name = footprints.indices, target.column_axis, target.name
    if distance.constant:
        if not indices.is_multiple(target.first_column, 2 * distance.constant, loop):
            raise DeclinedError(f"the first column is not a multiple of {2 * distance.constant}")
        return
    starts = [
        target.first_column,
        *(indices.expr(copy.source_start[axis]) for copy in target.copies),
    ]
    if any(start != 0 for start in starts):
        raise DeclinedError("split needs the stores and the copies to start at column 0")
    if not indices.at_most(
        indices.trips(loop), memref_type(target.alloc.buffer).get_shape()[axis], loop
    ):
        raise DeclinedError(
            f"the trip count may exceed the width of {name}; bound it with asc.assume"
        )
    if not all(
        indices.at_most(indices.expr(c.sizes[axis]), distance * 2, c) for c in target.copies
    ):
        raise DeclinedError(f"a copy may read more columns of {name} than the loop writes")
    if not _is_known_at(distance, target.alloc):
        first = target.first_user()
        assert first.parent is not None
        carried_over = footprints.of_block(first.parent).reads.get(target.alloc.buffer, NOTHING)
        has_dims = len(users_of(target.alloc.buffer)) < target.alloc.buffer.uses.get_length()
        if not _is_known_at(distance, first) or has_dims or not carried_over.is_empty():
            raise DeclinedError(f"the trip count is not known where {name} starts to be used")


def _is_known_at(distance: Expr, op: Operation) -> bool:
    return all(isinstance(leaf, SSAValue) and dominates(leaf, op) for leaf in distance.leaves)


def _packed_layout(target: Target, distance: Expr, room: int) -> Layout:
    """Innermost first: a block of rows, d columns, row group, pair member, and the rest."""
    shape, width = memref_type(target.alloc.buffer).get_shape(), element_bytes(target.alloc.buffer)
    columns = shape[target.column_axis]
    # A run-time d is laid out for its greatest value, so that the block stride is a constant.
    room = distance.constant or max(room, align_up(columns, 2) // 2)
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


def give_packed_layout(emitter: Emitter, target: Target, distance: Expr, room: int) -> None:
    """`room` is the greatest distance. The allocation moves down to where that is known."""
    alloc = target.alloc
    if not _is_known_at(distance, alloc):
        first = target.first_user()
        alloc.detach()
        assert first.parent is not None
        first.parent.insert_op_before(alloc, first)
    symbols = [] if distance.constant else [emitter.index(distance, alloc, "half")]
    set_layout(alloc, _packed_layout(target, distance, room), symbols)

"""`asc-pool-buffers`: let products in a row share a few places in the cube's memories.

    %a = asc.alloc ...                 %a = asc.alloc at 0 ...;  wait_flag m -> mte1 0
    copy to %a;  matmul %a       ->    copy to %a;  set and wait mte1 -> m 0;  matmul %a
    %b = asc.alloc ...                 set_flag m -> mte1 0
    copy to %b;  matmul %b             %b = asc.alloc at 32768 ...;  wait_flag m -> mte1 1 ...

If the buffers of a launch don't fit side by side, the memory is cut into *cells* that they take in
turn. Each cell has one "empty" and one "full" flag, whichever buffer holds it. So one product loads
while the one before it runs, and any number of them needs only a few flags.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from ..analysis.buffers import Placement, place_buffers, users_of
from ..analysis.conflicts import uses_of
from ..analysis.expr import ZERO, Expr
from ..analysis.indices import Indices
from ..analysis.lifetimes import Lifetime, lifetimes
from ..analysis.structure import ancestors, ops_after, ops_in
from ..dialects import asc
from ..dialects.diagnostics import remark
from .base import DeclinedError, FunctionPass
from .emitter import Emitter, insert_before

_SHARES_OF_IDS = {"l1": (0, 1), "l0a": (0, 2), "l0b": (1, 2), "l0c": (0, 1)}
"""Which part, of how many, each takes. L0A and L0B lie between the same two pipes."""


@dataclass(frozen=True)
class _Staging:
    """A buffer that one pipe fills and another then empties."""

    alloc: asc.AllocOp
    placement: Placement
    writes: Sequence[Operation]
    reads: Sequence[Operation]
    """As statements of the block that it is allocated in, in order."""
    pipes: tuple[str, str]


def _staging(placement: Placement) -> _Staging:
    alloc, users = placement.buffer.owner, users_of(placement.buffer)
    assert isinstance(alloc, asc.AllocOp)
    sides: dict[bool, list[Operation]] = {True: [], False: []}
    pipes: dict[bool, set[str]] = {True: set(), False: set()}
    for user in users:
        is_own = isinstance(user, asc.CopyOp | asc.MatmulOp) and asc.is_on_cube(user)
        if not is_own or alloc.address is not None:
            raise DeclinedError(f"%{placement.name} has an address, or is not the cube's alone")
        assert isinstance(user, asc.QueuedOperation)
        writes = any(use.writes for use in uses_of(user) if use.buffer is alloc.buffer)
        sides[writes].append(next(x for x in (user, *ancestors(user)) if x.parent is alloc.parent))
        pipes[writes].add(user.pipe)
    writers, readers = ([op for op in ops_after(alloc) if op in sides[x]] for x in (True, False))
    if not (writers and readers and writers[-1].is_before_in_block(readers[0])):
        raise DeclinedError(f"%{placement.name} is not filled and then emptied")
    return _Staging(alloc, placement, writers, readers, (min(pipes[True]), min(pipes[False])))


def _dealt(
    buffers: Sequence[_Staging], cells: int, lives: Mapping[SSAValue, Lifetime]
) -> list[int] | None:
    """The first cell of each: the next that no buffer still holds."""
    firsts, holders, cursor = list[int](), [list[Lifetime]() for _ in range(cells)], 0
    for each in buffers:
        life, slots = lives[each.alloc.buffer], each.placement.slots
        starts = (start % cells for start in range(cursor, cursor + cells))
        free = (
            start
            for start in starts
            if start + slots <= cells
            and not any(life.meets(x) for held in holders[start : start + slots] for x in held)
        )
        if (first := next(free, None)) is None:
            return None
        firsts.append(first)
        for cursor in range(first + 1, first + slots + 1):
            holders[cursor - 1].append(life)
    return firsts


@dataclass(frozen=True)
class _Seat:
    buffer: _Staging
    cell: int
    address_bytes: int
    cell_bytes: int


def _seatings(
    buffers: Sequence[_Staging], ids: int, room_bytes: int, lives: Mapping[SSAValue, Lifetime]
) -> Iterator[list[_Seat]]:
    """With cells of one size or of two."""
    for most_bytes in sorted({each.placement.slot_bytes for each in buffers}):
        small = [each for each in buffers if each.placement.slot_bytes <= most_bytes]
        pools = [own for own in (small, [each for each in buffers if each not in small]) if own]
        for counts in product(range(1, ids + 1), repeat=len(pools)):
            seats, cell, address = list[_Seat](), 0, 0
            for own, cells in zip(pools, counts, strict=True):
                size = max(each.placement.slot_bytes for each in own)
                firsts = zip(own, _dealt(own, cells, lives) or (), strict=False)
                seats += (_Seat(x, cell + n, address + n * size, size) for x, n in firsts)
                cell, address = cell + cells, address + cells * size
            if len(seats) == len(buffers) and cell <= ids and address <= room_bytes:
                yield seats


def _stalls(seats: Sequence[_Seat]) -> int:
    """How often a buffer has only the one cell that the buffer of its size before it has."""
    order = sorted(seats, key=lambda seat: seat.cell_bytes)
    pools = [[x for x in order if x.cell_bytes == size] for size in {x.cell_bytes for x in order}]
    return sum(
        seat.buffer.placement.slots == 1 and seat.cell == own[position - 1].cell
        for own in pools
        for position, seat in enumerate(own)
    )


def _write(emitter: Emitter, launch: asc.LaunchOp, seats: Sequence[_Seat], first_id: int) -> None:
    filler, emptier = seats[0].buffer.pipes
    launch.body.block.add_op(end := scf.YieldOp())
    end.location, start = launch.location, next(iter(launch.body.ops))

    def flag(is_set: bool, is_full: bool, id_: Expr, before: Operation) -> None:
        kind = asc.SetFlagOp if is_set else asc.WaitFlagOp
        pipes = (filler, emptier) if is_full else (emptier, filler)
        op = kind(*pipes, emitter.index(id_ + first_id, before, "id"))
        insert_before(before, op).attributes[asc.POOLED_ATTR] = UnitAttr()

    for cell in sorted({x.cell + n for x in seats for n in range(x.buffer.placement.slots)}):
        flag(True, False, Expr.of(cell), start)
        flag(False, False, Expr.of(cell), end)
    for seat in seats:
        alloc, writes, reads = seat.buffer.alloc, seat.buffer.writes, seat.buffer.reads
        is_spread = alloc.slot_count > 1 and seat.cell_bytes != seat.buffer.placement.slot_bytes
        alloc.set_address(seat.address_bytes, seat.cell_bytes if is_spread else None)
        alloc.attributes[asc.POOLED_ATTR] = UnitAttr()
        cell = (ZERO if alloc.slot is None else emitter.indices.expr(alloc.slot)) + seat.cell
        flag(False, False, cell, writes[0])
        flag(True, True, cell, next(ops_after(writes[-1])))
        flag(False, True, cell, reads[0])
        flag(True, False, cell, next(ops_after(reads[-1])))
    launch.body.block.erase_op(end)


def _seats(
    launch: asc.LaunchOp, own: Sequence[Placement], ids: int, room_bytes: int
) -> list[_Seat]:
    """Raises `DeclinedError`."""
    lives = lifetimes(launch)
    buffers = sorted(map(_staging, own), key=lambda each: lives[each.alloc.buffer].start)
    flags = ops_in(launch, asc.FlagOperation)
    if any({*op.pipes} == {*buffers[0].pipes} for op in flags):
        raise DeclinedError("the launch has flags between its pipes already")
    if seats := min(_seatings(buffers, ids, room_bytes, lives), key=_stalls, default=None):
        return seats
    raise DeclinedError(f"those that are in use at once don't fit {ids} cells")


@dataclass(frozen=True)
class PoolBuffersPass(FunctionPass):
    name = "asc-pool-buffers"

    def rewrite(self, function: func.FuncOp) -> bool:
        launches = [op for op in ops_in(function, asc.LaunchOp) if op.cube]
        chip, placements = asc.chip_of(function), place_buffers(function) if launches else []
        plans: list[tuple[asc.LaunchOp, list[_Seat], int]] = []
        for launch, (space, (share, shares)) in product(launches, _SHARES_OF_IDS.items()):
            own = [p for p in placements if p.space == space and launch.is_ancestor(p.buffer.owner)]
            ids, room_bytes = chip.flag_ids // shares, chip.spaces[space].usable_bytes
            if sum(each.size_bytes for each in own) <= room_bytes:
                continue
            try:
                plans.append((launch, _seats(launch, own, ids, room_bytes), share * ids))
            except DeclinedError as reason:
                remark(launch, self.name, f"the buffers in {space.upper()} get no pool: {reason}")
        for plan in plans:
            _write(Emitter(Indices(function)), *plan)
        return bool(plans)

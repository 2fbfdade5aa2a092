"""Executable forms of the copies. A copy carries poison along, and reports none."""

from collections.abc import Callable, Sequence
from functools import partial
from math import gcd
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Operation

from ..dialects import asc
from ..dialects.layout import align_up
from ..dialects.memory import GLOBAL_MEMORY
from ..targets.chips import BLOCK_BYTES
from .fields import field_ranges
from .grids import Grid, Units, table_of
from .machine import Machine
from .memory import Buffer, Touch, as_bytes, gather
from .numerics import Array
from .values import UNWRITTEN, joined
from .vector_compute import Instruction


def _stamped(
    machine: Machine, op: Operation, poison: Array, verb: str, describe: Callable[[int], str]
) -> Array:
    """One origin for each unwritten unit lets a finding name the very one that reached a result."""
    if not (unwritten := poison == UNWRITTEN).any():
        return poison
    stamp = machine.new_poison(
        op,
        "uninitialised",
        unwritten,
        lambda byte: f"this copy {verb} {describe(byte)}, which nothing has written",
    )
    return np.where(unwritten, stamp, poison)


def _added(
    machine: Machine, op: Operation, target: Buffer, units: Units, data: Array, poison: Array | None
) -> tuple[Array, Array | None]:
    unit_bytes = data.shape[-1]
    old = gather(target.memory.data, units, unit_bytes)
    if (stain := target.memory.poison_of(units, unit_bytes)) is not None:
        describe = partial(target.name_byte, units, unit_bytes)
        stain = _stamped(machine, op, stain, "adds to", describe)
    total = data.ravel().view(target.dtype) + old.ravel().view(target.dtype)
    return total.view(np.uint8).reshape(data.shape), joined((poison, stain))


def move(
    machine: Machine,
    op: Operation,
    source: tuple[Buffer, Units],
    destination: tuple[Buffer, Units],
    unit_bytes: int,
    describe: Callable[[int], str],
) -> None:
    """Each side is a buffer and its units. `describe` names the source byte with a flat index."""
    (origin, read), (target, written) = source, destination
    if origin.memory is target.memory and np.isin(table_of(read), table_of(written)).any():
        machine.fault(op, "overlap", "this copy writes bytes that it also reads")
    poison = origin.memory.poison_of(read, unit_bytes)
    if poison is not None:
        poison = _stamped(machine, op, poison, "reads", describe)
    data, number = gather(origin.memory.data, read, unit_bytes), machine.number_access(op)
    if "atomic" in op.properties:
        data, poison = _added(machine, op, target, written, data, poison)
    target.memory.write(written, unit_bytes, data, 0 if poison is None else poison, number)
    machine.touch(Touch(origin, False, read, unit_bytes, None))
    machine.touch(Touch(target, True, written, unit_bytes, None))


def _check_view(
    machine: Machine, op: Operation, view: Buffer, units: Array, is_written: bool
) -> None:
    root, width = view.root or view, view.dtype.itemsize
    first, last = (int(unit) * width - root.start_bytes for unit in (units.min(), units.max()))
    check_bounds(machine, op, root, first, last + width)
    flat = units.ravel()
    if is_written and (flat[1:] <= flat[:-1]).any() and (np.diff(np.sort(flat)) == 0).any():
        machine.fault(op, "overlap", f"the elements of %{view.name} that this copy writes overlap")


def check_alignment(
    machine: Machine, op: Operation, buffer: Buffer, offset_bytes: int, alignment_bytes: int
) -> None:
    if offset_bytes % alignment_bytes:
        message = f"byte {offset_bytes:,} of %{buffer.name} is not aligned to {alignment_bytes} B"
        machine.fault(op, "misaligned", message)


def check_bounds(machine: Machine, op: Operation, buffer: Buffer, start: int, stop: int) -> None:
    if start < 0 or stop > buffer.size_bytes:
        noun = op.name if isinstance(op, asc.ProductOperation) else "this copy"
        message = (
            f"{noun} covers bytes {start:,}..{stop:,} of %{buffer.name}, "
            f"which has {buffer.size_bytes:,} B"
        )
        machine.fault(op, "out-of-bounds", message)


def box_units(
    machine: Machine,
    op: Operation,
    source: Buffer,
    destination: Buffer,
    starts: list[list[int]],
    sizes: list[int],
) -> list[tuple[Buffer, Array]]:
    """Both buffers, each with its elements of the box; nothing if that is empty."""
    if min(sizes, default=0) < 0:
        machine.fault(op, "out-of-bounds", f"this copy has the negative size {sizes}")
    if 0 in sizes:
        return []
    sides: list[tuple[Buffer, Array]] = []
    for buffer, start in zip((source, destination), starts, strict=True):
        room = [len(offsets) for offsets in buffer.offsets]
        if any(
            not 0 <= first <= limit - size
            for first, size, limit in zip(start, sizes, room, strict=True)
        ):
            message = (
                f"this copy takes {sizes} elements from {start} of %{buffer.name}, "
                f"which has room for {room}"
            )
            machine.fault(op, "out-of-bounds", message)
        box = [slice(first, first + size) for first, size in zip(start, sizes, strict=True)]
        sides.append((buffer, buffer.elements(box)))
        if buffer.root is not None:
            _check_view(machine, op, *sides[-1], is_written=len(sides) == 2)
    return sides


def copy_box(
    machine: Machine,
    op: Operation,
    source: Buffer,
    destination: Buffer,
    starts: list[list[int]],
    sizes: list[int],
) -> None:
    width = source.dtype.itemsize

    def describe(byte: int) -> str:
        index = np.add(np.unravel_index(byte // width, sizes), starts[0])
        return f"%{source.name}{index.tolist()}"

    if sides := box_units(machine, op, source, destination, starts, sizes):
        move(machine, op, sides[0], sides[1], width, describe)


def logical_copy(op: asc.CopyOp) -> Instruction:
    rank = len(op.sizes)

    def copy(machine: Machine, source: Buffer, destination: Buffer, *values: Any) -> None:
        numbers = [int(value) for value in values]
        start, sizes = numbers[rank : 2 * rank], numbers[2 * rank :]
        copy_box(machine, op, source, destination, [numbers[:rank], start], sizes)
        if 0 in sizes or destination.root is not None:
            return
        # Lowering may widen the copy into the destination's padding.
        ends = [first + size for first, size in zip(start, sizes, strict=True)]
        wide = [
            slice(a, None if b >= n else b)
            for a, b, n in zip(start, ends, destination.shape, strict=True)
        ]
        for axis in (axis for axis in range(rank) if wide[axis].stop is None):
            padding = destination.elements(
                [*wide[:axis], slice(ends[axis], None), *wide[axis + 1 :]]
            )
            destination.memory.stain(padding, destination.dtype.itemsize, UNWRITTEN)

    return copy


class _Bursts(NamedTuple):
    """One side of a copy instruction."""

    buffer: Buffer
    offset_bytes: int
    bursts: int
    pitch_bytes: int
    length_bytes: int

    def check(self, machine: Machine, op: Operation, space: str) -> None:
        buffer, offset = self.buffer, self.offset_bytes
        alignment = buffer.dtype.itemsize if space == GLOBAL_MEMORY else BLOCK_BYTES
        check_alignment(machine, op, buffer, offset, alignment)
        stop = offset + (self.bursts - 1) * self.pitch_bytes + self.length_bytes
        check_bounds(machine, op, buffer, offset, stop)

    def units(self, unit_bytes: int) -> Grid:
        first = (self.buffer.start_bytes + self.offset_bytes) // unit_bytes
        pitch, length = self.pitch_bytes // unit_bytes, self.length_bytes // unit_bytes
        return Grid(first, [(self.bursts, pitch), (length, 1)])


def _move_bursts(machine: Machine, op: Operation, source: _Bursts, destination: _Bursts) -> None:
    sizes = (
        size for side in (source, destination) for size in (side.offset_bytes, side.pitch_bytes)
    )
    unit_bytes = gcd(BLOCK_BYTES, source.length_bytes, *sizes)
    read, written = source.units(unit_bytes), destination.units(unit_bytes)
    machine.count_copy(source.bursts)
    describe = partial(source.buffer.name_byte, read, unit_bytes)
    move(machine, op, (source.buffer, read), (destination.buffer, written), unit_bytes, describe)


def check_fields(
    machine: Machine,
    op: asc.CopyInstruction,
    call: str,
    values: Sequence[int],
) -> None:
    ranges = field_ranges(op, machine.chip, values)
    for name, value, (least, most) in zip(op.FIELDS, values, ranges, strict=False):
        if not least <= value <= most:
            machine.fault(op, "field-range", f"{name} is {value}, and {call} takes {least}..{most}")


def data_copy(op: asc.DataCopyOp) -> Instruction:
    path = op.path

    def copy(machine: Machine, source: Buffer, destination: Buffer, *values: Any) -> None:
        numbers = list(map(int, values))
        check_fields(machine, op, "DataCopy", numbers[2:])
        offsets, (bursts, length, *gaps) = numbers[:2], numbers[2:]
        if bursts == 0 or length == 0:
            return
        sides = [
            _Bursts(buffer, offset, bursts, (length + gap) * BLOCK_BYTES, length * BLOCK_BYTES)
            for buffer, offset, gap in zip((source, destination), offsets, gaps, strict=True)
        ]
        for side, space in zip(sides, path, strict=True):
            side.check(machine, op, space)
        _move_bursts(machine, op, *sides)

    return copy


def _write_pads(
    machine: Machine,
    op: Operation,
    room: _Bursts,
    data: _Bursts,
    has_pads: bool,
    fill: Any,
    width: int,
) -> None:
    """Fill what `data` leaves of `room`."""
    memory = room.buffer.memory
    units, left = room.units(width).table(), (data.offset_bytes - room.offset_bytes) // width
    pads = np.delete(units, np.s_[left : left + data.length_bytes // width], axis=1)
    if not has_pads:
        firsts = np.broadcast_to(units[:, :1], pads.shape)
        values, poison = gather(memory.data, firsts, width), gather(memory.poison, firsts, width)
    elif fill is None:
        values, poison = gather(memory.data, pads, width), UNWRITTEN
    else:
        values, poison = as_bytes(np.full(pads.shape, fill)), 0
    memory.write(pads, width, values, poison, len(machine.accesses) - 1)
    machine.touch(Touch(room.buffer, True, pads, width, None))


def data_copy_pad(op: asc.DataCopyPadOp) -> Instruction:
    path = op.path
    is_inward = path[0] == GLOBAL_MEMORY

    def copy(machine: Machine, source: Buffer, destination: Buffer, *values: Any) -> None:
        numbers, fill = [*map(int, values[:8]), 0, 0][:8], values[8] if values[8:] else None
        offsets, (bursts, length, *gaps, left, right) = numbers[:2], numbers[2:]
        gm, ub = (0, 1) if is_inward else (1, 0)
        width = (source, destination)[gm].dtype.itemsize
        check_fields(machine, op, "DataCopyPad", numbers[2:])
        if length % width:
            message = f"length is {length} B, and DataCopyPad takes whole {width}-byte elements"
            machine.fault(op, "field-range", message)
        if fill and width == 8:
            machine.fault(op, "field-range", f"fill is {fill}, and must be 0 for 64-bit elements")
        if bursts == 0 or length == 0:
            return
        buffers, whole = (
            (source, destination),
            align_up(length + (left + right) * width, BLOCK_BYTES),
        )
        outside = _Bursts(buffers[gm], offsets[gm], bursts, length + gaps[gm], length)
        room = _Bursts(buffers[ub], offsets[ub], bursts, whole + gaps[ub] * BLOCK_BYTES, whole)
        outside.check(machine, op, path[gm])
        room.check(machine, op, path[ub])
        if op.atomic and bursts > 1:  # It adds whole elements.
            check_alignment(machine, op, destination, offsets[gm] + outside.pitch_bytes, width)
        data = room._replace(offset_bytes=room.offset_bytes + left * width, length_bytes=length)
        _move_bursts(machine, op, *((outside, data) if is_inward else (data, outside)))
        if is_inward and whole > length:
            _write_pads(machine, op, room, data, left + right > 0, fill, width)

    return copy

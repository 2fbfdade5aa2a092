"""Executable forms of the copies. A copy carries poison along, and reports none."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import Operation

from ..dialects import asc
from ..dialects.memory import GLOBAL_MEMORY, space_of
from ..targets.chips import BLOCK_BYTES, MAX_COPY_BURSTS, MAX_COPY_FIELD_BLOCKS
from .machine import Machine
from .memory import Buffer, gather
from .numerics import Array
from .values import UNWRITTEN, if_any
from .vector_compute import Instruction


def _move(
    machine: Machine,
    op: Operation,
    source: tuple[Buffer, Array],
    destination: tuple[Buffer, Array],
    unit_bytes: int,
    describe: Callable[[int], str],
) -> None:
    """Each side is a buffer and its units. `describe` names the source byte with a flat index."""
    (origin, read), (target, written) = source, destination
    if origin.memory is target.memory and np.isin(read, written).any():
        machine.fault(op, "overlap", "this copy writes bytes that it also reads")
    poison = if_any(gather(origin.memory.poison, read, unit_bytes))
    if poison is not None and (unwritten := poison == UNWRITTEN).any():
        # One origin for each unit lets a finding name the very one that reached a result.
        stamp = machine.new_poison(
            op,
            "uninitialised",
            unwritten,
            lambda byte: f"this copy reads {describe(byte)}, which nothing has written",
        )
        poison = np.where(unwritten, stamp, poison)
    data, number = gather(origin.memory.data, read, unit_bytes), machine.number_access(op)
    target.memory.write(written, unit_bytes, data, 0 if poison is None else poison, number)


def copy_box(
    machine: Machine,
    op: Operation,
    source: Buffer,
    destination: Buffer,
    starts: list[list[int]],
    sizes: list[int],
) -> None:
    if min(sizes, default=0) < 0:
        machine.fault(op, "out-of-bounds", f"this copy has the negative size {sizes}")
    if 0 in sizes:
        return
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
    width = source.dtype.itemsize

    def describe(byte: int) -> str:
        index = np.add(np.unravel_index(byte // width, sizes), starts[0])
        return f"%{source.name}{index.tolist()}"

    _move(machine, op, sides[0], sides[1], width, describe)


def logical_copy(op: asc.CopyOp) -> Instruction:
    rank = len(op.sizes)

    def copy(machine: Machine, source: Buffer, destination: Buffer, *values: Any) -> None:
        numbers = [int(value) for value in values]
        start, sizes = numbers[rank : 2 * rank], numbers[2 * rank :]
        copy_box(machine, op, source, destination, [numbers[:rank], start], sizes)
        if 0 in sizes:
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
            destination.memory.poison.reshape(-1, destination.dtype.itemsize)[padding] = UNWRITTEN

    return copy


def data_copy(op: asc.DataCopyOp) -> Instruction:
    on_chip = [space_of(buffer) != GLOBAL_MEMORY for buffer in (op.source, op.destination)]

    def copy(machine: Machine, source: Buffer, destination: Buffer, *values: Any) -> None:
        *offsets, bursts, length, source_gap, destination_gap = map(int, values)
        for name, value in zip(
            op.FIELDS, (bursts, length, source_gap, destination_gap), strict=True
        ):
            if (
                not 0
                <= value
                <= (limit := MAX_COPY_BURSTS if name == "bursts" else MAX_COPY_FIELD_BLOCKS)
            ):
                machine.fault(
                    op, "field-range", f"{name} is {value}, and DataCopy takes 0..{limit}"
                )
        if bursts == 0 or length == 0:
            return
        machine.copy_bursts.append(bursts)
        unit_bytes = BLOCK_BYTES if not any(offset % BLOCK_BYTES for offset in offsets) else 1
        sides: list[tuple[Buffer, Array]] = []
        for buffer, offset, gap, is_on_chip in zip(
            (source, destination), offsets, (source_gap, destination_gap), on_chip, strict=True
        ):
            if offset % (alignment := BLOCK_BYTES if is_on_chip else buffer.dtype.itemsize):
                machine.fault(
                    op,
                    "misaligned",
                    f"byte {offset:,} of %{buffer.name} is not aligned to {alignment} B",
                )
            end = offset + ((bursts - 1) * (length + gap) + length) * BLOCK_BYTES
            if offset < 0 or end > buffer.size_bytes:
                message = (
                    f"this copy covers bytes {offset:,}..{end:,} of %{buffer.name}, "
                    f"which has {buffer.size_bytes:,} B"
                )
                machine.fault(op, "out-of-bounds", message)
            first, per_block = (
                (buffer.start_bytes + offset) // unit_bytes,
                BLOCK_BYTES // unit_bytes,
            )
            firsts = np.arange(bursts)[:, None] * ((length + gap) * per_block)
            sides.append(
                (
                    buffer,
                    firsts + np.arange(first, first + length * per_block),
                )
            )

        describe = partial(source.name_byte, sides[0][1], unit_bytes)
        _move(machine, op, sides[0], sides[1], unit_bytes, describe)

    return copy

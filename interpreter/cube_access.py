"""How the cube core's ops read and write matrices."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import Operation

from .copies import check_alignment, check_bounds
from .grids import Grid, Units, table_of
from .machine import Machine
from .memory import Buffer, Touch, as_bytes, gather, per_element
from .values import UNWRITTEN, Register, if_any


def grid_units(
    machine: Machine,
    op: Operation,
    buffer: Buffer,
    offset_bytes: int,
    steps: Sequence[tuple[int, int]],
    unit_bytes: int,
    alignment_bytes: int = 0,
) -> Grid:
    """A grid of units within the buffer. Each step is a count, and a stride in units."""
    check_alignment(machine, op, buffer, offset_bytes, alignment_bytes or unit_bytes)
    units = Grid((buffer.start_bytes + offset_bytes) // unit_bytes, steps)
    reach_bytes = (1 + units.max() - units.min()) * unit_bytes
    check_bounds(machine, op, buffer, offset_bytes, offset_bytes + reach_bytes)
    return units


def check_apart(machine: Machine, op: Operation, runs: int, length: int, pitch: int) -> None:
    if runs > 1 and pitch < length:
        message = f"dst_pitch is {pitch}, so runs of {length} overlap and land in no defined order"
        machine.fault(op, "overlap", message)


def read_matrix(
    machine: Machine,
    op: Operation,
    buffer: Buffer,
    units: Units,
    unit_bytes: int,
    columns: int | None = None,
    rows: int = 0,
) -> Register:
    """A matrix, by default with a row for each entry on the first axis of `units`."""
    width, rows = buffer.dtype.itemsize, rows or int(units.shape[0])
    machine.touch(Touch(buffer, False, units, unit_bytes, None))
    values = gather(buffer.memory.data, units, unit_bytes).reshape(rows, -1).view(buffer.dtype)
    if (poison := buffer.memory.poison_of(units, unit_bytes)) is not None:
        poison = if_any(poison.reshape(rows, -1)[:, : None if columns is None else columns * width])
    if poison is not None:
        poison = per_element(poison, width)
        length = poison.shape[1]

        def cause(flat: int) -> str:
            row, column = divmod(flat, length)
            byte = buffer.name_byte(
                table_of(units).reshape(rows, -1)[row], unit_bytes, column * width
            )
            return f"{op.name} reads {byte}, which nothing has written"

        if (unwritten := poison == UNWRITTEN).any():
            stamp = machine.new_poison(op, "uninitialised", unwritten, cause)
            poison = np.where(unwritten, stamp, poison)
    return Register(values[:, :columns], poison)


def write_matrix(
    machine: Machine, op: Operation, buffer: Buffer, units: Units, unit_bytes: int, value: Register
) -> None:
    data, poison = as_bytes(value.lanes).reshape(-1, unit_bytes), 0
    if value.poison is not None:
        poison = value.poison.repeat(buffer.dtype.itemsize).reshape(data.shape)
    buffer.memory.write(units, unit_bytes, data, poison, machine.number_access(op))
    machine.touch(Touch(buffer, True, units, unit_bytes, None))


def padded(value: Register, shape: tuple[int, int], poison: int) -> Register:
    if value.lanes.shape == shape:
        return value
    pads = [(0, room - extent) for room, extent in zip(shape, value.lanes.shape, strict=True)]
    return Register(
        np.pad(value.lanes, pads), if_any(np.pad(value.lane_poison, pads, constant_values=poison))
    )

"""Executable forms of the instructions that fill L1 and the L0s."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import Operation

from ..dialects import asc
from ..dialects.memory import SCALE_TYPE
from ..dialects.stock import element_of
from ..targets.chips import (
    BLOCK_BYTES,
    FRACTAL_BYTES,
    FRACTAL_ROWS,
    MAX_FILL_BLOCKS,
)
from .copies import check_fields, move
from .cube_access import check_apart, grid_units, padded, read_matrix, write_matrix
from .machine import Machine
from .memory import Buffer
from .numerics import Array
from .values import Register


def _nd_to_nz(
    op: asc.NdToNzOp, machine: Machine, source: Buffer, target: Buffer, *values: Any
) -> None:
    offset, start, *fields = map(int, values)
    check_fields(machine, op, "Nd2Nz", fields)
    if element_of(op.source) == SCALE_TYPE:
        source, target = (replace(each, dtype=np.dtype(np.uint16)) for each in (source, target))
    (rows, columns, source_pitch, pitch), width = fields, source.dtype.itemsize
    if not rows * columns:
        return
    blocks = -(-columns * width // BLOCK_BYTES)
    check_apart(machine, op, blocks, rows, pitch)
    written = grid_units(machine, op, target, start, [(rows, 1), (blocks, pitch)], BLOCK_BYTES)
    strides = (1, source_pitch) if op.transposed else (source_pitch, 1)
    steps = [(rows, strides[0]), (columns, strides[1])]
    matrix = read_matrix(
        machine, op, source, grid_units(machine, op, source, offset, steps, width), width
    )
    machine.count_copy(columns if op.transposed else rows)
    whole = padded(matrix, (rows, blocks * BLOCK_BYTES // width), 0)
    write_matrix(machine, op, target, written, BLOCK_BYTES, whole)


def _load_data(
    op: asc.LoadDataOp, machine: Machine, source: Buffer, target: Buffer, *values: Any
) -> None:
    offset, start, *fields = map(int, values)
    check_fields(machine, op, "LoadData", fields)
    first_row, first_column, rows, columns, source_pitch, pitch = fields
    width = source.dtype.itemsize
    if op.transposed and (rows * width % 2 or columns * 2 % width):
        message = f"to transpose {width}-byte elements, {'rows' if width == 1 else 'columns'}"
        machine.fault(op, "field-range", f"{message} must be even")
    if not rows * columns:
        return
    offset += (first_column * source_pitch + first_row) * FRACTAL_BYTES
    rows, source_pitch, pitch = (each * FRACTAL_ROWS for each in (rows, source_pitch, pitch))
    read = grid_units(
        machine, op, source, offset, [(rows, 1), (columns, source_pitch)], BLOCK_BYTES
    )
    if op.transposed:
        rows, columns = columns * BLOCK_BYTES // width, rows * width // BLOCK_BYTES
    check_apart(machine, op, columns, rows // FRACTAL_ROWS, pitch // FRACTAL_ROWS)
    steps = [(rows, 1), (columns, pitch)]
    written = grid_units(machine, op, target, start, steps, BLOCK_BYTES, FRACTAL_BYTES)
    if op.transposed:
        window = read_matrix(machine, op, source, read, BLOCK_BYTES).moved(np.transpose)
        write_matrix(machine, op, target, written, BLOCK_BYTES, window)
    else:
        describe = partial(source.name_byte, read, BLOCK_BYTES)
        move(machine, op, (source, read), (target, written), BLOCK_BYTES, describe)


def transposed_squares(width: int, lanes: Array) -> Array:
    """Each row holds the fractals of one square."""
    if width == 4:  # They lie side by side, so axis 1 is the high digit of the column.
        halves = lanes.reshape(-1, 2, FRACTAL_ROWS, FRACTAL_ROWS // 2)
        square = halves.transpose(0, 1, 3, 2).reshape(-1, FRACTAL_ROWS, 2, FRACTAL_ROWS // 2)
        return square.transpose(0, 2, 1, 3).reshape(lanes.shape)
    side = BLOCK_BYTES // width
    return lanes.reshape(-1, side, side).transpose(0, 2, 1).reshape(lanes.shape)


def _load_line(
    op: asc.LineLoadOperation, machine: Machine, source: Buffer, target: Buffer, *values: Any
) -> None:
    offset, start, *fields = map(int, values)
    is_square = isinstance(op, asc.LoadSquaresOp)
    check_fields(machine, op, "LoadData" + "WithTranspose" * is_square, fields)
    (repeats, stride, gap, inner_gap), fractals = [*fields, 0][:4], op.unit_fractals
    if not repeats:
        return
    steps = [(repeats, stride * fractals * FRACTAL_ROWS), (fractals * FRACTAL_ROWS, 1)]
    read = grid_units(machine, op, source, offset, steps, BLOCK_BYTES)
    steps = [(repeats, (gap + 1) * FRACTAL_ROWS), (fractals, (inner_gap + 1) * FRACTAL_ROWS)]
    written = grid_units(
        machine, op, target, start, [*steps, (FRACTAL_ROWS, 1)], BLOCK_BYTES, FRACTAL_BYTES
    )
    if is_square and np.unique(written.table()).size < written.size:
        machine.fault(op, "overlap", "with these gaps, fractals land on each other in no order")
    if is_square or "transposed" in op.properties:
        squares = read_matrix(machine, op, source, read, BLOCK_BYTES)
        turned = squares.moved(partial(transposed_squares, source.dtype.itemsize))
        write_matrix(machine, op, target, written, BLOCK_BYTES, turned)
    else:
        describe = partial(source.name_byte, read, BLOCK_BYTES)
        move(machine, op, (source, read), (target, written), BLOCK_BYTES, describe)


def _load_scales(
    op: asc.LoadScalesOp, machine: Machine, source: Buffer, target: Buffer, *values: Any
) -> None:
    offset, start, *fields = map(int, values)
    check_fields(machine, op, "LoadData", fields)
    first_row, first_column, rows, columns, source_pitch, pitch = fields
    if not rows * columns:
        return
    check_apart(machine, op, rows, columns, pitch)
    offset += (first_row * source_pitch + first_column) * BLOCK_BYTES
    read = grid_units(
        machine, op, source, offset, [(rows, source_pitch), (columns, 1)], BLOCK_BYTES
    )
    written = grid_units(machine, op, target, start, [(rows, pitch), (columns, 1)], BLOCK_BYTES)
    describe = partial(source.name_byte, read, BLOCK_BYTES)
    move(machine, op, (source, read), (target, written), BLOCK_BYTES, describe)


def _fill(op: asc.FillOp, machine: Machine, target: Buffer, offset: Any, blocks: Any) -> None:
    if not 0 <= blocks <= MAX_FILL_BLOCKS:
        machine.fault(op, "field-range", f"blocks is {blocks}, and Fill takes 0..{MAX_FILL_BLOCKS}")
    if blocks:
        units = grid_units(machine, op, target, int(offset), [(int(blocks), 1)], BLOCK_BYTES)
        zeros = np.zeros(blocks * BLOCK_BYTES, np.uint8).view(target.dtype)
        write_matrix(machine, op, target, units, BLOCK_BYTES, Register(zeros))


LOADS: dict[type[Operation], Any] = {
    asc.NdToNzOp: _nd_to_nz,
    asc.LoadDataOp: _load_data,
    asc.LoadFractalsOp: _load_line,
    asc.LoadSquaresOp: _load_line,
    asc.LoadScalesOp: _load_scales,
    asc.FillOp: _fill,
}

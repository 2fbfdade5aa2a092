"""Executable forms of the cube core's ops.

Each product is exact in float64 and rounded once into L0C; the chip's own order is unpublished.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import Operation

from ..dialects import asc
from ..dialects.layout import align_up
from ..dialects.memory import GLOBAL_MEMORY, SCALE_TYPE
from ..dialects.stock import element_of
from ..targets.chips import (
    BLOCK_BYTES,
    FRACTAL_BYTES,
    FRACTAL_ROWS,
    L0C_ROW_BYTES,
    LEAST_SELF_ORDERED_FRACTALS,
    MAX_FILL_BLOCKS,
    MAX_LOAD_STEP_FRACTALS,
    MAX_MMAD_EXTENT,
    MAX_NZ_ROWS,
    MX_ADDRESS_RATIO,
    MX_GROUP_ELEMENTS,
    MX_K_GRANULE,
    UNIT_FLAG_BYTES,
)
from .copies import box_units, check_alignment, check_bounds, check_fields, move
from .machine import Machine
from .memory import Buffer, Touch, as_bytes, gather, per_element
from .mx import dequantized, unpacked_columns
from .numerics import Array, is_float, maximum
from .values import UNWRITTEN, Register, if_any, joined
from .vector_compute import Instruction

_U16, _U32, _I64 = 2**16 - 1, 2**32 - 1, 2**63 - 1
_LOAD_RANGES = [(0, _U16)] * 2 + [(0, MAX_LOAD_STEP_FRACTALS)] * 2 + [(0, _U16)] * 2


def _units(
    machine: Machine,
    op: Operation,
    buffer: Buffer,
    offset_bytes: int,
    steps: Sequence[tuple[int, int]],
    unit_bytes: int,
    alignment_bytes: int = 0,
) -> Array:
    """A grid of units within the buffer. Each step is a count, and a stride in units."""
    check_alignment(machine, op, buffer, offset_bytes, alignment_bytes or unit_bytes)
    reach_bytes = (1 + sum((count - 1) * stride for count, stride in steps)) * unit_bytes
    check_bounds(machine, op, buffer, offset_bytes, offset_bytes + reach_bytes)
    units = np.array((buffer.start_bytes + offset_bytes) // unit_bytes)
    for count, stride in steps:
        units = np.add.outer(units, np.arange(count) * stride)
    return units


def _check_apart(machine: Machine, op: Operation, runs: int, length: int, pitch: int) -> None:
    if runs > 1 and pitch < length:
        message = f"dst_pitch is {pitch}, so runs of {length} overlap and land in no defined order"
        machine.fault(op, "overlap", message)


def _read(
    machine: Machine,
    op: Operation,
    buffer: Buffer,
    units: Array,
    unit_bytes: int,
    columns: int | None = None,
) -> Register:
    """A matrix, with a row for each entry on the first axis of `units`."""
    width, rows = buffer.dtype.itemsize, len(units)
    machine.touch(Touch(buffer, False, units, unit_bytes, None))
    values = gather(buffer.memory.data, units, unit_bytes).reshape(rows, -1).view(buffer.dtype)
    poison = gather(buffer.memory.poison, units, unit_bytes).reshape(rows, -1)
    poison = if_any(poison[:, : None if columns is None else columns * width])
    if poison is not None:
        poison = per_element(poison, width)
        length = poison.shape[1]

        def cause(flat: int) -> str:
            row, column = divmod(flat, length)
            byte = buffer.name_byte(units[row], unit_bytes, column * width)
            return f"{op.name} reads {byte}, which nothing has written"

        if (unwritten := poison == UNWRITTEN).any():
            stamp = machine.new_poison(op, "uninitialised", unwritten, cause)
            poison = np.where(unwritten, stamp, poison)
    return Register(values[:, :columns], poison)


def _write(
    machine: Machine, op: Operation, buffer: Buffer, units: Array, unit_bytes: int, value: Register
) -> None:
    data, poison = as_bytes(value.lanes).reshape(-1, unit_bytes), 0
    if value.poison is not None:
        poison = value.poison.repeat(buffer.dtype.itemsize).reshape(data.shape)
    buffer.memory.write(units, unit_bytes, data, poison, machine.number_access(op))
    machine.touch(Touch(buffer, True, units, unit_bytes, None))


def _padded(value: Register, shape: tuple[int, int], poison: int) -> Register:
    if value.lanes.shape == shape:
        return value
    pads = [(0, room - extent) for room, extent in zip(shape, value.lanes.shape, strict=True)]
    return Register(
        np.pad(value.lanes, pads), if_any(np.pad(value.lane_poison, pads, constant_values=poison))
    )


def _nd_to_nz(
    op: asc.NdToNzOp, machine: Machine, source: Buffer, target: Buffer, *values: Any
) -> None:
    offset, start, *fields = map(int, values)
    ranges = [(0, MAX_NZ_ROWS), (0, _U16), (1, _I64), (1, MAX_NZ_ROWS)]
    check_fields(machine, op, "Nd2Nz", fields, ranges)
    if element_of(op.source) == SCALE_TYPE:
        source, target = (replace(each, dtype=np.dtype(np.uint16)) for each in (source, target))
    (rows, columns, source_pitch, pitch), width = fields, source.dtype.itemsize
    if not rows * columns:
        return
    blocks = -(-columns * width // BLOCK_BYTES)
    _check_apart(machine, op, blocks, rows, pitch)
    written = _units(machine, op, target, start, [(rows, 1), (blocks, pitch)], BLOCK_BYTES)
    strides = (1, source_pitch) if op.transposed else (source_pitch, 1)
    steps = [(rows, strides[0]), (columns, strides[1])]
    matrix = _read(machine, op, source, _units(machine, op, source, offset, steps, width), width)
    machine.copy_bursts.append(columns if op.transposed else rows)
    whole = _padded(matrix, (rows, blocks * BLOCK_BYTES // width), 0)
    _write(machine, op, target, written, BLOCK_BYTES, whole)


def _load_data(
    op: asc.LoadDataOp, machine: Machine, source: Buffer, target: Buffer, *values: Any
) -> None:
    offset, start, *fields = map(int, values)
    check_fields(machine, op, "LoadData", fields, _LOAD_RANGES)
    first_row, first_column, rows, columns, source_pitch, pitch = fields
    width = source.dtype.itemsize
    if op.transposed and (rows * width % 2 or columns * 2 % width):
        message = f"to transpose {width}-byte elements, {'rows' if width == 1 else 'columns'}"
        machine.fault(op, "field-range", f"{message} must be even")
    if not rows * columns:
        return
    offset += (first_column * source_pitch + first_row) * FRACTAL_BYTES
    rows, source_pitch, pitch = (each * FRACTAL_ROWS for each in (rows, source_pitch, pitch))
    read = _units(machine, op, source, offset, [(rows, 1), (columns, source_pitch)], BLOCK_BYTES)
    if op.transposed:
        rows, columns = columns * BLOCK_BYTES // width, rows * width // BLOCK_BYTES
    _check_apart(machine, op, columns, rows // FRACTAL_ROWS, pitch // FRACTAL_ROWS)
    steps = [(rows, 1), (columns, pitch)]
    written = _units(machine, op, target, start, steps, BLOCK_BYTES, FRACTAL_BYTES)
    if op.transposed:
        window = _read(machine, op, source, read, BLOCK_BYTES).moved(np.transpose)
        _write(machine, op, target, written, BLOCK_BYTES, window)
    else:
        describe = partial(source.name_byte, read, BLOCK_BYTES)
        move(machine, op, (source, read), (target, written), BLOCK_BYTES, describe)


def _load_scales(
    op: asc.LoadScalesOp, machine: Machine, source: Buffer, target: Buffer, *values: Any
) -> None:
    offset, start, *fields = map(int, values)
    check_fields(machine, op, "LoadData", fields, _LOAD_RANGES)
    first_row, first_column, rows, columns, source_pitch, pitch = fields
    if not rows * columns:
        return
    _check_apart(machine, op, rows, columns, pitch)
    offset += (first_row * source_pitch + first_column) * BLOCK_BYTES
    read = _units(machine, op, source, offset, [(rows, source_pitch), (columns, 1)], BLOCK_BYTES)
    written = _units(machine, op, target, start, [(rows, pitch), (columns, 1)], BLOCK_BYTES)
    describe = partial(source.name_byte, read, BLOCK_BYTES)
    move(machine, op, (source, read), (target, written), BLOCK_BYTES, describe)


def _fill(op: asc.FillOp, machine: Machine, target: Buffer, offset: Any, blocks: Any) -> None:
    if not 0 <= blocks <= MAX_FILL_BLOCKS:
        machine.fault(op, "field-range", f"blocks is {blocks}, and Fill takes 0..{MAX_FILL_BLOCKS}")
    if blocks:
        units = _units(machine, op, target, int(offset), [(int(blocks), 1)], BLOCK_BYTES)
        zeros = np.zeros(blocks * BLOCK_BYTES, np.uint8).view(target.dtype)
        _write(machine, op, target, units, BLOCK_BYTES, Register(zeros))


def _product(left: Register, right: Register, total: Register | None, product: Buffer) -> Register:
    """Sums of int8 products are exact in float64 too, and then wrap."""
    exact = left.lanes.astype(np.float64) @ right.lanes.astype(np.float64)
    exact = exact if total is None else exact + total.lanes
    poison = joined(
        (
            None if left.poison is None else left.poison.max(1, keepdims=True),
            None if right.poison is None else right.poison.max(0, keepdims=True),
            total and total.poison,
        )
    )
    values = (exact if is_float(product.dtype) else exact.astype(np.int64)).astype(product.dtype)
    return Register(values, None if poison is None else np.broadcast_to(poison, values.shape))


def _matmul(op: asc.MatmulOp, machine: Machine, *operands: Any) -> None:
    left, right, product = buffers = operands[:3]
    if left.shape[1] != right.shape[0] or product.shape != (left.shape[0], right.shape[1]):
        shapes = (f"%{each.name} {list(each.shape)}" for each in buffers)
        machine.fault(op, "shape-mismatch", "{} times {} is not {}".format(*shapes))
    if 0 in (*left.shape, *right.shape):
        return

    def whole(buffer: Buffer) -> Register:
        return _read(machine, op, buffer, buffer.all_elements, buffer.dtype.itemsize)

    a, b = whole(left), whole(right)
    if scales := operands[3 : len(op.buffers)]:
        groups, rest = divmod(unpacked_columns(left.shape[1], left.dtype), MX_GROUP_ELEMENTS)
        if rest or groups % 2 or [x.shape for x in scales] != [(n, groups) for n in product.shape]:
            message = f"k must be a multiple of {MX_K_GRANULE}, with a scale for each 32 of a row"
            machine.fault(op, "shape-mismatch", message)
        a = dequantized(a, whole(scales[0]))
        b = dequantized(b.moved(np.transpose), whole(scales[1])).moved(np.transpose)
    total = whole(product) if op.accumulate and operands[len(op.buffers)] else None
    result = _product(a, b, total, product)
    _write(machine, op, product, product.all_elements, product.dtype.itemsize, result)


def _l0c_steps(rows: int, columns: int, pitch_rows: int) -> list[tuple[int, int]]:
    blocks = L0C_ROW_BYTES // BLOCK_BYTES
    return [(rows, blocks), (-(-columns // FRACTAL_ROWS), pitch_rows * blocks), (blocks, 1)]


def _scales(
    machine: Machine, op: Operation, buffer: Buffer, factor_bytes: int, rows: int, k: int
) -> Register:
    """Those of the factor at the address `factor_bytes`."""
    address, pairs = factor_bytes // MX_ADDRESS_RATIO, k // MX_K_GRANULE
    if not 0 <= address - buffer.start_bytes < buffer.size_bytes:
        message = (
            f"the factor at {factor_bytes:,} has its scales at {address:,}, and %{buffer.name} "
            f"lies at {buffer.start_bytes:,}; run asc-plan-memory"
        )
        machine.fault(op, "out-of-bounds", message)
    steps = [
        (-(-rows // FRACTAL_ROWS), FRACTAL_ROWS * pairs),
        (FRACTAL_ROWS, 1),
        (pairs, FRACTAL_ROWS),
    ]
    units = _units(machine, op, buffer, address - buffer.start_bytes, steps, 2)
    return _read(machine, op, buffer, units.reshape(-1, pairs)[:rows], 2)


def _mmad(
    op: asc.MmadOp, machine: Machine, left: Buffer, right: Buffer, product: Buffer, *values: Any
) -> None:
    offsets, (m, n, k) = list(map(int, values[:3])), map(int, values[3:6])
    for name, extent in zip("mnk", (m, n, k), strict=True):
        if not 0 <= extent <= MAX_MMAD_EXTENT:
            message = f"{name} is {extent}, and Mmad takes 0..{MAX_MMAD_EXTENT}"
            machine.fault(op, "field-range", message)
    if not m * n * k:
        return
    scales = [*values[6 : 6 + len(op.scales)], None, None]
    if op.scales and k % MX_K_GRANULE:
        machine.fault(op, "field-range", f"k is {k}, and MmadMx takes multiples of {MX_K_GRANULE}")
    stored = k // unpacked_columns(1, left.dtype) if op.scales else k
    blocks, shape = -(-stored * left.dtype.itemsize // BLOCK_BYTES), (m, n)
    rows, columns = (align_up(each, FRACTAL_ROWS) for each in shape)

    def factor(buffer: Buffer, offset: int, count: int, pitch: int, own: Buffer | None) -> Register:
        steps = [(count, 1), (blocks, pitch)]
        units = _units(machine, op, buffer, offset, steps, BLOCK_BYTES, FRACTAL_BYTES)
        data = _read(machine, op, buffer, units, BLOCK_BYTES, stored)
        if own is None:
            return data
        return dequantized(data, _scales(machine, op, own, buffer.start_bytes + offset, count, k))

    a = factor(left, offsets[0], m, 1 if m == 1 and not op.no_gemv else rows, scales[0])
    b = factor(right, offsets[1], n, columns, scales[1]).moved(np.transpose)
    alignment_bytes = machine.chip.spaces["l0c"].alignment_bytes
    steps = _l0c_steps(rows, n, rows)
    units = _units(machine, op, product, offsets[2], steps, BLOCK_BYTES, alignment_bytes)
    goes_on = op.accumulate and values[6 + len(op.scales)]
    total = _read(machine, op, product, units[:m], BLOCK_BYTES, n) if goes_on else None
    result = _padded(_product(a, b, total, product), (rows, columns), UNWRITTEN)
    _write(machine, op, product, units, BLOCK_BYTES, result)


def is_small_mmad(operands: Sequence[Any]) -> bool:
    """Whether the next Mmad may start on the same part of L0C before this one has finished."""
    m, n = operands[6:8]
    return (m // FRACTAL_ROWS) * (n // FRACTAL_ROWS) < LEAST_SELF_ORDERED_FRACTALS


def unit_flag_stretches(op: Operation, operands: Sequence[Any]) -> list[int]:
    """Those of the whole fractals that an Mmad writes, or that a Fixpipe reads."""
    places = (2, 5, 6, 7, 6) if isinstance(op, asc.MmadOp) else (0, 2, 4, 5, 6)
    buffer, *numbers = (operands[each] for each in places)
    offset, rows, columns, pitch = (min(max(int(each), 0), _U32) for each in numbers)
    if isinstance(op, asc.MmadOp):
        pitch = align_up(rows, FRACTAL_ROWS)
    # The instruction itself reports fields that are out of range.
    rows, columns = min(rows, MAX_MMAD_EXTENT), min(columns, MAX_MMAD_EXTENT)
    first, length = buffer.start_bytes + offset, align_up(rows, FRACTAL_ROWS) * L0C_ROW_BYTES
    starts = (first + block * pitch * L0C_ROW_BYTES for block in range(-(-columns // FRACTAL_ROWS)))
    return [
        stretch
        for start in starts
        for stretch in range(start // UNIT_FLAG_BYTES, (start + length) // UNIT_FLAG_BYTES)
    ]


def _targets(machine: Machine, op: asc.CopyOperation, target: Buffer) -> list[Buffer]:
    if op.dual_axis is not None:
        return [target, machine.on_second_core(target)]
    return [machine.on_second_core(target) if "second" in op.properties else target]


def _drain(machine: Machine, op: Operation, value: Register, target: Buffer, units: Array) -> None:
    lanes, poison, width = value.lanes, value.poison, target.dtype.itemsize
    if "relu" in op.properties:
        lanes = maximum(lanes, np.zeros((), lanes.dtype))
    lanes = lanes.astype(target.dtype)
    if "atomic" in op.properties:
        old = _read(machine, op, target, units, width)
        lanes, poison = lanes + old.lanes, joined((poison, old.poison))
    _write(machine, op, target, units, width, Register(lanes, poison))


def _fixpipe(
    op: asc.FixpipeOp, machine: Machine, source: Buffer, target: Buffer, *values: Any
) -> None:
    offset, start, *fields = map(int, values)
    ranges = [(0, _U16), (0, MAX_MMAD_EXTENT), (0, _U16), (1, _U32)]
    check_fields(machine, op, "Fixpipe", fields, ranges)
    rows, columns, source_pitch, pitch = fields
    if not rows * columns:
        return
    sizes, width, onward_bytes = [rows, columns], target.dtype.itemsize, 0
    if (axis := op.dual_axis) is not None:
        if sizes[axis] % (unit := (2, 2 * FRACTAL_ROWS)[axis]):
            message = f"{op.FIELDS[axis]} is {sizes[axis]}, and to be halved must be a multiple of"
            machine.fault(op, "field-range", f"{message} {unit}")
        sizes[axis] //= 2
        onward_bytes = (sizes[0], sizes[1] // FRACTAL_ROWS * source_pitch)[axis] * L0C_ROW_BYTES
    rows, columns = sizes
    _check_apart(machine, op, rows, columns, pitch)
    alignment_bytes = width if op.path[1] == GLOBAL_MEMORY else BLOCK_BYTES
    if pitch * width % alignment_bytes:
        message = f"dst_pitch is {pitch}, and rows in UB must lie whole blocks apart"
        machine.fault(op, "misaligned", message)
    steps = [(rows, pitch), (columns, 1)]
    written = _units(machine, op, target, start, steps, width, alignment_bytes)
    for half, own in enumerate(_targets(machine, op, target)):
        steps, first = _l0c_steps(rows, columns, source_pitch), offset + half * onward_bytes
        read = _units(machine, op, source, first, steps, BLOCK_BYTES, L0C_ROW_BYTES)
        _drain(machine, op, _read(machine, op, source, read, BLOCK_BYTES, columns), own, written)


def _copy(op: asc.CopyOp, machine: Machine, source: Buffer, target: Buffer, *values: Any) -> None:
    numbers, width = list(map(int, values)), source.dtype.itemsize
    starts, sizes = [numbers[:2], numbers[2:4]], numbers[4:]
    for own in _targets(machine, op, target):
        if not (sides := box_units(machine, op, source, own, starts, sizes)):
            return
        if op.zero_fill:
            rest = own.all_elements[starts[1][0] :, starts[1][1] :]
            _write(machine, op, own, rest, width, Register(np.zeros(rest.shape, own.dtype)))
        _drain(machine, op, _read(machine, op, source, sides[0][1], width), *sides[1])
        if (axis := op.dual_axis) is not None:
            starts[0][axis] += sizes[axis]


_SEMANTICS: dict[type[Operation], Any] = {
    asc.NdToNzOp: _nd_to_nz,
    asc.LoadDataOp: _load_data,
    asc.MatmulOp: _matmul,
    asc.MmadOp: _mmad,
    asc.FixpipeOp: _fixpipe,
    asc.LoadScalesOp: _load_scales,
    asc.FillOp: _fill,
    asc.CopyOp: _copy,
}


def cube_instruction(op: Operation) -> Instruction:
    """Of the logical copies it takes those that do more than move."""
    return partial(_SEMANTICS[type(op)], op)

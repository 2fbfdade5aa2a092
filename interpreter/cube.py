"""Executable forms of the cube core's ops.

Each product is exact in float64 and rounded once into L0C; the chip's own order is unpublished.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from xdsl.ir import Operation

from ..dialects import asc
from ..dialects.layout import align_up
from ..dialects.memory import GLOBAL_MEMORY
from ..targets.chips import (
    BLOCK_BYTES,
    FRACTAL_BYTES,
    FRACTAL_ROWS,
    L0C_ROW_BYTES,
    LEAST_SELF_ORDERED_FRACTALS,
    MAX_MMAD_EXTENT,
    MX_ADDRESS_RATIO,
    MX_GROUP_ELEMENTS,
    MX_K_GRANULE,
    UNIT_FLAG_BYTES,
)
from .copies import box_units, check_fields
from .cube_access import check_apart, grid_units, padded, read_matrix, write_matrix
from .cube_loads import LOADS
from .grids import Units, leading_rows
from .machine import Machine
from .memory import Buffer
from .mx import dequantized, unpacked_columns
from .numerics import is_float, maximum
from .values import UNWRITTEN, Register, joined
from .vector_compute import Instruction

_U32 = 2**32 - 1


def _product(left: Register, right: Register, total: Register | None, product: Buffer) -> Register:
    """Sums of int8 products are exact in float64 too, and then wrap."""
    exact = left.lanes.astype(np.float64) @ right.lanes.astype(np.float64)
    if total is not None:
        exact += total.lanes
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
    m, k = reversed(left.shape) if op.transposed else left.shape
    if k != right.shape[0] or product.shape != (m, right.shape[1]):
        shapes = (f"%{each.name} {list(each.shape)}" for each in buffers)
        message = "the transpose of " * bool(op.transposed) + "{} times {} is not {}"
        machine.fault(op, "shape-mismatch", message.format(*shapes))
    if 0 in (*left.shape, *right.shape):
        return

    def whole(buffer: Buffer) -> Register:
        return read_matrix(machine, op, buffer, buffer.all_elements, buffer.dtype.itemsize)

    a, b = whole(left), whole(right)
    a = a.moved(np.transpose) if op.transposed else a
    if scales := operands[3 : len(op.buffers)]:
        groups, rest = divmod(unpacked_columns(k, left.dtype), MX_GROUP_ELEMENTS)
        if rest or groups % 2 or [x.shape for x in scales] != [(n, groups) for n in product.shape]:
            message = f"k must be a multiple of {MX_K_GRANULE}, with a scale for each 32 of a row"
            machine.fault(op, "shape-mismatch", message)
        a = dequantized(a, whole(scales[0]))
        b = dequantized(b.moved(np.transpose), whole(scales[1])).moved(np.transpose)
    total = whole(product) if op.accumulate and operands[len(op.buffers)] else None
    result = _product(a, b, total, product)
    write_matrix(machine, op, product, product.all_elements, product.dtype.itemsize, result)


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
    units = grid_units(machine, op, buffer, address - buffer.start_bytes, steps, 2)
    return read_matrix(machine, op, buffer, leading_rows(units, rows, pairs), 2, rows=rows)


def _left_steps(
    op: asc.MmadOp, machine: Machine, m: int, blocks: int, left: Buffer
) -> list[tuple[int, int]]:
    """Along its rows, and then its column blocks."""
    if m == 1 and not op.no_gemv:
        return [(1, 1), (blocks, 1)]
    if not machine.chip.cube.left_is_zz:
        return [(m, 1), (blocks, align_up(m, FRACTAL_ROWS))]
    pitch = align_up(blocks, 2 if op.k_align and left.dtype.itemsize == 4 else 1) * FRACTAL_ROWS
    return [(-(-m // FRACTAL_ROWS), pitch), (FRACTAL_ROWS, 1), (blocks, FRACTAL_ROWS)]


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

    def factor(
        buffer: Buffer, offset: int, count: int, steps: list[tuple[int, int]], own: Buffer | None
    ) -> Register:
        units = grid_units(machine, op, buffer, offset, steps, BLOCK_BYTES, FRACTAL_BYTES)
        units = leading_rows(units, count, blocks)
        data = read_matrix(machine, op, buffer, units, BLOCK_BYTES, stored, count)
        if own is None:
            return data
        return dequantized(data, _scales(machine, op, own, buffer.start_bytes + offset, count, k))

    a = factor(left, offsets[0], m, _left_steps(op, machine, m, blocks, left), scales[0])
    b = factor(right, offsets[1], n, [(n, 1), (blocks, columns)], scales[1]).moved(np.transpose)
    alignment_bytes = machine.chip.spaces["l0c"].alignment_bytes
    steps = _l0c_steps(rows, n, rows)
    units = grid_units(machine, op, product, offsets[2], steps, BLOCK_BYTES, alignment_bytes)
    total = None
    if op.accumulate and values[6 + len(op.scales)]:
        summed = leading_rows(units, m, units.size // rows)
        total = read_matrix(machine, op, product, summed, BLOCK_BYTES, n)
    result = padded(_product(a, b, total, product), (rows, columns), UNWRITTEN)
    write_matrix(machine, op, product, units, BLOCK_BYTES, result)


def is_small_mmad(operands: Sequence[Any]) -> bool:
    """Whether the next Mmad may start on the same part of L0C before this one has finished."""
    m, n = operands[6:8]
    return (m // FRACTAL_ROWS) * (n // FRACTAL_ROWS) < LEAST_SELF_ORDERED_FRACTALS


def unit_flag_stretches(op: Operation, operands: Sequence[Any]) -> Sequence[int]:
    """Those of the whole fractals that an Mmad writes, or that a Fixpipe reads."""
    places = (2, 5, 6, 7, 6) if isinstance(op, asc.MmadOp) else (0, 2, 4, 5, 6)
    buffer, *numbers = (operands[each] for each in places)
    offset, rows, columns, pitch = (min(max(int(each), 0), _U32) for each in numbers)
    if isinstance(op, asc.MmadOp):
        pitch = align_up(rows, FRACTAL_ROWS)
    # The instruction itself reports fields that are out of range.
    rows, columns = min(rows, MAX_MMAD_EXTENT), min(columns, MAX_MMAD_EXTENT)
    return _stretches(buffer.start_bytes + offset, rows, columns, pitch)


@lru_cache(maxsize=16)
def _stretches(first: int, rows: int, columns: int, pitch: int) -> Sequence[int]:
    length = align_up(rows, FRACTAL_ROWS) * L0C_ROW_BYTES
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


def _drain(machine: Machine, op: Operation, value: Register, target: Buffer, units: Units) -> None:
    lanes, poison, width = value.lanes, value.poison, target.dtype.itemsize
    if "relu" in op.properties:
        lanes = maximum(lanes, np.zeros((), lanes.dtype))
    lanes = lanes.astype(target.dtype)
    if "atomic" in op.properties:
        old = read_matrix(machine, op, target, units, width)
        lanes, poison = lanes + old.lanes, joined((poison, old.poison))
    write_matrix(machine, op, target, units, width, Register(lanes, poison))


def _fixpipe(
    op: asc.FixpipeOp, machine: Machine, source: Buffer, target: Buffer, *values: Any
) -> None:
    offset, start, *fields = map(int, values)
    check_fields(machine, op, "Fixpipe", fields)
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
    check_apart(machine, op, rows, columns, pitch)
    alignment_bytes = width if op.route[1] == GLOBAL_MEMORY else BLOCK_BYTES
    if pitch * width % alignment_bytes:
        message = f"dst_pitch is {pitch}, and rows in UB must lie whole blocks apart"
        machine.fault(op, "misaligned", message)
    steps = [(rows, pitch), (columns, 1)]
    written = grid_units(machine, op, target, start, steps, width, alignment_bytes)
    for half, own in enumerate(_targets(machine, op, target)):
        steps, first = _l0c_steps(rows, columns, source_pitch), offset + half * onward_bytes
        read = grid_units(machine, op, source, first, steps, BLOCK_BYTES, L0C_ROW_BYTES)
        _drain(
            machine, op, read_matrix(machine, op, source, read, BLOCK_BYTES, columns), own, written
        )


def _copy(op: asc.CopyOp, machine: Machine, source: Buffer, target: Buffer, *values: Any) -> None:
    numbers, width = list(map(int, values)), source.dtype.itemsize
    starts, sizes = [numbers[:2], numbers[2:4]], numbers[4:]
    for own in _targets(machine, op, target):
        if not (sides := box_units(machine, op, source, own, starts, sizes)):
            return
        if op.zero_fill:
            rest = own.all_elements[starts[1][0] :, starts[1][1] :]
            write_matrix(machine, op, own, rest, width, Register(np.zeros(rest.shape, own.dtype)))
        _drain(machine, op, read_matrix(machine, op, source, sides[0][1], width), *sides[1])
        if (axis := op.dual_axis) is not None:
            starts[0][axis] += sizes[axis]


_SEMANTICS: dict[type[Operation], Any] = {
    **LOADS,
    asc.MatmulOp: _matmul,
    asc.MmadOp: _mmad,
    asc.FixpipeOp: _fixpipe,
    asc.CopyOp: _copy,
}


def cube_instruction(op: Operation) -> Instruction:
    """Of the logical copies it takes those that do more than move."""
    return partial(_SEMANTICS[type(op)], op)

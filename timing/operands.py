"""What the time of each instruction depends on, read from its operands."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from ..analysis.banks import streams_of
from ..dialects import asc, ascm
from ..dialects.memory import GLOBAL_MEMORY, SCALE_TYPE, element_bytes
from ..dialects.stock import element_of
from ..targets.chips import BLOCK_BYTES, FRACTAL_BYTES, FRACTAL_ROWS, L0C_ROW_BYTES

Lookup = Callable[[SSAValue], Any]
"""Gives a number, or an array of them. A buffer gives its address."""


class Rows(NamedTuple):
    """The runs of adjacent bytes that a copy moves, as they lie in GM if it has a side there."""

    count: Any
    length_bytes: Any
    pitch_bytes: Any


def gm_side(op: Operation) -> int | None:
    """0 if it reads GM, and 1 if it writes there."""
    is_gm = isinstance(op, asc.CopyInstruction) and GLOBAL_MEMORY in op.path
    return op.path.index(GLOBAL_MEMORY) if is_gm and isinstance(op, asc.CopyInstruction) else None


def _rows(op: asc.CopyInstruction, value: Lookup) -> Rows:
    fields = dict(zip(op.FIELDS, op.operands[4:], strict=False))
    if isinstance(op, asc.BurstCopyOperation):
        unit_bytes = BLOCK_BYTES if isinstance(op, asc.DataCopyOp) else 1
        sides = ("src_gap", "dst_gap")
        gaps = sides if (side := gm_side(op)) is None else sides[side : side + 1]
        length = value(fields["length"])
        pitch = length + sum(value(fields[gap]) for gap in gaps)
        return Rows(value(fields["bursts"]), length * unit_bytes, pitch * unit_bytes)
    if isinstance(op, asc.LineLoadOperation):
        unit_bytes = op.unit_fractals * FRACTAL_BYTES
        return Rows(value(fields["repeats"]), unit_bytes, unit_bytes)
    rows, columns = value(fields["rows"]), value(fields["columns"])
    width = element_bytes(op.destination)
    if isinstance(op, asc.FixpipeOp):
        return Rows(rows, columns * width, value(fields["dst_pitch"]) * width)
    if isinstance(op, asc.NdToNzOp):
        width *= 2 if element_of(op.source) == SCALE_TYPE else 1
        rows, columns = (columns, rows) if op.transposed else (rows, columns)
        return Rows(rows, columns * width, value(fields["src_pitch"]) * width)
    fractal_bytes = BLOCK_BYTES if isinstance(op, asc.LoadScalesOp) else FRACTAL_BYTES
    return Rows(rows, columns * fractal_bytes, columns * fractal_bytes)


def rows_of(op: asc.CopyInstruction, value: Lookup) -> Rows:
    """Rows with no gap between them count as one."""
    count, length, pitch = _rows(op, value)
    count, length = np.maximum(count, 0), np.maximum(length, 0)
    is_dense = length == pitch
    merged = 1 + (count - 1) * is_dense
    return Rows(count // np.maximum(merged, 1) * (length > 0), length * merged, pitch)


def _l0c_bytes(pitch_rows: Any, columns: Any) -> Any:
    return pitch_rows * -(-columns // FRACTAL_ROWS) * L0C_ROW_BYTES


def _shared_range(op: asc.CopyInstruction, value: Lookup) -> tuple[Any, Any]:
    """Where it may meet another pipe: in a bank of L1, or under unit flags in L0C."""
    if "l1" in op.path and (bank_bytes := asc.chip_of(op).spaces["l1"].bank_bytes):
        side = op.path.index("l1")
        bank = (value(op.operands[side]) + value(op.operands[2 + side])) // bank_bytes
        return bank, bank + 1
    if isinstance(op, asc.FixpipeOp) and op.unit_flag:
        start = value(op.source) + value(op.source_offset_bytes)
        return start, start + _l0c_bytes(value(op.source_pitch_rows), value(op.columns))
    return 0, 0


def numbers_of(op: Operation, value: Lookup) -> tuple[Any, ...]:
    """Runs of `op` that agree in these take the same time. Addresses in GM are not among them."""
    if isinstance(op, asc.CopyInstruction):
        return (*rows_of(op, value)[:2], *_shared_range(op, value))
    if isinstance(op, asc.MmadOp):
        m, n, k = value(op.m), value(op.n), value(op.k)
        if op.is_last is None:
            return m, n, k, 0, 0
        start = value(op.product) + value(op.product_offset_bytes)
        return m, n, k, start, start + _l0c_bytes(-(-m // FRACTAL_ROWS) * FRACTAL_ROWS, n)
    if isinstance(op, ascm.Instruction):
        streams, repeats = streams_of(op, value)
        return repeats, *(field for stream in streams for field in stream)
    if isinstance(op, asc.FillOp):
        return (value(op.blocks),)
    return (value(op.id),) if isinstance(op, asc.SignalOperation) else ()

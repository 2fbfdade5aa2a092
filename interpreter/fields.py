"""The values that the fields of each copy instruction may take."""

from collections.abc import Sequence
from typing import Any

from ..dialects import asc
from ..dialects.memory import GLOBAL_MEMORY, element_bytes
from ..targets.chips import (
    BLOCK_BYTES,
    MAX_COPY_BURSTS,
    MAX_COPY_FIELD_BLOCKS,
    MAX_LOAD_REPEATS,
    MAX_LOAD_STEP_FRACTALS,
    MAX_MMAD_EXTENT,
    MAX_NZ_ROWS,
    MAX_PADDED_COPY_BYTES,
    Chip,
)

_U16, _U32 = (0, 2**16 - 1), 2**32 - 1
_BURSTS, _BLOCKS = (0, MAX_COPY_BURSTS), (0, MAX_COPY_FIELD_BLOCKS)


def field_ranges(
    op: asc.CopyInstruction, chip: Chip, values: Sequence[Any]
) -> list[tuple[Any, int]]:
    """The least and the greatest of each, in order. One depends on the `values` of the others."""
    match op:
        case asc.DataCopyOp():
            return [_BURSTS, _BLOCKS, _BLOCKS, _BLOCKS]
        case asc.DataCopyPadOp():
            is_inward = op.path[0] == GLOBAL_MEMORY
            least = -values[1] if is_inward and chip.copy_gaps_may_be_negative else 0
            gaps = [(least, chip.max_padded_copy_gap_bytes), _BLOCKS][:: 1 if is_inward else -1]
            pads = [(0, BLOCK_BYTES // element_bytes(op.source))] * 2
            return [_BURSTS, (0, MAX_PADDED_COPY_BYTES), *gaps, *pads]
        case asc.NdToNzOp():
            return [(0, MAX_NZ_ROWS), _U16, (1, chip.cube.max_nd_pitch_elements), (1, MAX_NZ_ROWS)]
        case asc.FixpipeOp():
            return [(0, chip.cube.max_fixpipe_rows), (0, MAX_MMAD_EXTENT), _U16, (1, _U32)]
        case asc.LineLoadOperation():
            return [(0, MAX_LOAD_REPEATS), _U16, _U16, _U16]
        case _:
            return [_U16, _U16, *[(0, MAX_LOAD_STEP_FRACTALS)] * 2, _U16, _U16]

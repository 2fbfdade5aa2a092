"""`asc-tile`: from `linalg.generic` on tensors to launches that compute on tiles in UB.

    %y = linalg.generic ins(%x)        asc.launch %core { for each tile of this core:
                                 ->      copy x in;  linalg.generic on the tiles;  copy y out }

Tensor arguments become memrefs, and a returned tensor becomes a returned `memref.alloc`.
"""

from dataclasses import dataclass

from xdsl.dialects import func

from ..analysis.buffers import place_buffers, used_bytes
from ..analysis.structure import ops_in
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..passes.base import FunctionPass, check_range, tunable
from ..passes.jam import MAX_WAYS
from .ascm_scratch import LEAST_SCRATCH_BYTES
from .grids import MOST_DEPTH
from .tile_kernel import TileOptions, emit_group, fits
from .tile_runs import ASCEND, has_tensor_work, lower_runs
from .tile_sizes import MOST_ELEMENTS


@dataclass(frozen=True)
class TilePass(FunctionPass):
    name = "asc-tile"

    cores: int = tunable(0, (1, 2, 4, 8, 16, 24, 32, 40, 48, 56))
    """0 is all that the chip has."""
    tile: int = tunable(0, (2**power for power in range(9, 16)))
    """The most elements in a tile; 0 is as many as fit."""
    depth: int = 2
    """The room to leave for `asc-multi-buffer`."""
    ways: int = 4
    """Tiles hold a multiple of this many rows if they can, for `asc-unroll-jam`."""

    def __post_init__(self) -> None:
        check_range("cores", self.cores, 0, 2**16)
        check_range("tile", self.tile, 0, MOST_ELEMENTS)
        check_range("depth", self.depth, 1, MOST_DEPTH)
        check_range("ways", self.ways, 1, MAX_WAYS)

    def rewrite(self, function: func.FuncOp) -> bool:
        if not has_tensor_work(function, ASCEND):
            return False
        chip = asc.chip_of(function)
        if self.cores > chip.vector_cores:
            raise InputError(None, f"cores is {self.cores}, and the chip has {chip.vector_cores}")
        # What a mixed launch holds is free again when it ends.
        mixed = [op for op in ops_in(function, asc.LaunchOp) if op.cube]
        held = (
            p
            for p in place_buffers(function)
            if not any(x.is_ancestor(p.buffer.owner) for x in mixed)
        )
        taken_bytes = used_bytes(held, "ub")
        taken_bytes += 0 if chip.has_registers else 2 * LEAST_SCRATCH_BYTES
        options = TileOptions(
            self.cores or chip.vector_cores,
            chip.spaces["ub"].usable_bytes - taken_bytes,
            self.tile or MOST_ELEMENTS,
            self.depth,
            self.ways,
        )
        lower_runs(
            function,
            lambda indices, plan: fits(indices, options, plan),
            lambda emitter, plan, before: emit_group(emitter, plan, options, before),
        )
        return True

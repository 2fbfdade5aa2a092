"""`asc-tile-matmul`: from matrix products to launches on the cube cores.

    linalg.matmul ins(%a, %b)      asc.launch cube %core { for each base tile of this core:
                             ->      for each l1_k of K:  copy a and b to L1
                                       for each base_k:  copy them to L0A and L0B;  asc.matmul
                                     copy L0C out }

The signature becomes one of memrefs, as under `asc-tile`.
"""

from abc import ABC
from dataclasses import dataclass
from typing import Literal

from xdsl.dialects import arith, func, scf
from xdsl.ir import Operation

from ..analysis.indices import Indices
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..passes.base import FunctionPass, check_range, tunable
from ..passes.emitter import Emitter, insert_before
from ..passes.generics import drop_dead_tensors
from ..passes.shapes import Shapes
from ..targets.chips import MAX_MMAD_EXTENT, MAX_NZ_ROWS
from .contractions import ContractionReader, MatrixProduct
from .grids import MOST_DEPTH, MOST_TILES, Grid
from .matmul_kernel import launch_matmul
from .matmul_sizes import BaseTiles, choose_tiles, filling_l0c, run_time_choices
from .matrices import BATCH, K, M, N
from .signature import bufferize_signature, leave_the_stack

_SIDES = 32, 64, 96, 128, 192, 256, 512


@dataclass(frozen=True)
class CubeTilingPass(FunctionPass, ABC):
    """A size of 0 is chosen to suit the shapes and the chip."""

    cores: int = tunable(0, (4, 8, 16, 20, 24, 28))
    depth: int = 2
    """The room to leave for `asc-multi-buffer`."""
    base_m: int = tunable(0, _SIDES)
    base_n: int = tunable(0, _SIDES)
    base_k: int = tunable(0, (32, 64, 128, 256, 512))
    l1_k: int = tunable(0, (64, 128, 256, 512, 1024, 2048))
    """How much of K one load into L1 brings."""
    band: int = tunable(12, (1, 2, 4, 8, 12, 16, 32))
    """The rows of tiles that are finished together. Their part of A should stay in L2."""
    deal: Literal["auto", "rounds", "runs"] = tunable("auto")
    """Whether neighbouring tiles go to different cores, or in runs to the same."""

    def __post_init__(self) -> None:
        check_range("cores", self.cores, 0, 2**16)
        check_range("depth", self.depth, 1, MOST_DEPTH)
        for name in ("base_m", "base_n", "base_k"):
            check_range(name, getattr(self, name), 0, MAX_MMAD_EXTENT)
        check_range("l1_k", self.l1_k, 0, MAX_NZ_ROWS)
        check_range("band", self.band, 1, 2**16)


@dataclass(frozen=True)
class TileMatmulPass(CubeTilingPass):
    name = "asc-tile-matmul"

    def _lower(self, emitter: Emitter, reader: ContractionReader, op: Operation) -> None:
        matmul = reader.read(op)
        chip, indices, before = asc.chip_of(op), emitter.indices, matmul.anchor
        cores = min(self.cores or chip.cube_cores, chip.cube_cores)
        extents = {loop: matmul.extent(loop) for loop in (BATCH, M, N, K)}
        if any(extents[loop] == 0 for loop in (BATCH, M, N)):
            return
        most = {loop: indices.bounds(extent, before)[1] for loop, extent in extents.items()}
        deepest, most[K] = most[K], (most[K] or 0) * matmul.factors.type.elements_per_column
        asked = BaseTiles(self.base_m, self.base_n, self.base_k, self.l1_k)
        try:
            tiles = choose_tiles(
                chip, asked, matmul.factors.type, most, self.depth, cores, filling_l0c(chip)
            )
        except ValueError as error:
            raise InputError(op, f"can't tile {op.name}: {error}") from None
        location, before.location = before.location, op.location
        end = before
        if not indices.at_most(1, extents[K], before):
            depth = emitter.index(extents[K], before, "depth")
            test = insert_before(
                before, arith.CmpiOp(depth, emitter.constant(0), "sgt"), "has_terms"
            )
            end, otherwise = scf.YieldOp(), scf.YieldOp()
            insert_before(before, scf.IfOp(test, [], [end], [otherwise]))
            end.location = otherwise.location = op.location
            if not matmul.adds:
                reader.fill_with_zeros(matmul.output, otherwise)
        if extents[K] != 0:
            grid = Grid(emitter, cores, self.band, self.deal)
            times = run_time_choices(tiles, asked, matmul.factors.type, extents, cores)
            if end is not before:  # Analyses know nothing of the test.
                extents[K] = grid.pin(extents[K], 1, deepest or MOST_TILES, end, "depth")
            launch_matmul(emitter, matmul, extents, tiles, grid.quickest(times, end), grid, end)
        before.location = location

    def rewrite(self, function: func.FuncOp) -> bool:
        if not any(isinstance(op, MatrixProduct) for op in function.walk()):
            return False
        leave_the_stack(function)
        bufferize_signature(function, shapes := Shapes())
        drop_dead_tensors(function)
        emitter = Emitter(Indices(function))
        reader = ContractionReader(emitter.indices, shapes)
        for op in [op for op in function.walk() if isinstance(op, MatrixProduct)]:
            self._lower(emitter, reader, op)
            op.detach()
            op.erase()
        drop_dead_tensors(function)
        return True

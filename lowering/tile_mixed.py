"""`asc-tile-mixed`: from products and the work around them to launches on cube and vector cores.

    for each key tile:                  asc.launch cube { for each 128 rows of this core:
      %s = linalg.matmul %q, %k           for each key tile:
      %p = linalg.generic %s      ->        asc.matmul;  copy L0C to both vector cores
      %o = linalg.matmul %p, %v             asc.vector_cores { linalg.generic;  copy to L1 }
                                            asc.matmul ... }

A group starts at a product, or at a loop that carries tensors around products, and takes in what
reads its results for as long as all fits, and then the generics that make its inputs. What passes
between its ops never leaves the chip.
"""

from dataclasses import dataclass

from xdsl.dialects import func, scf
from xdsl.ir import Operation

from ..dialects.diagnostics import InputError, remark
from ..passes.base import DeclinedError
from ..passes.emitter import Emitter
from ..passes.generics import drop_dead_tensors
from ..passes.shapes import Shapes
from .contractions import ContractionReader
from .grids import Grid
from .matmul_sizes import BaseTiles
from .mixed_groups import Group, prepared_seeds
from .mixed_kernel import MixedKernel
from .mixed_notes import as_noted
from .mixed_plan import MixedPlan, MixedPlanner
from .mixed_replacing import replacing
from .mixed_sizes import TooLargeError
from .mixed_workspaces import WorkspaceKernel
from .tile_matmul import CubeTilingPass


def _lower(plan: MixedPlan, shapes: Shapes, emitter: Emitter, grid: Grid) -> None:
    with replacing(plan, shapes) as buffers:
        for result in (each.op.results[0] for each in plan.sums):
            memory = (
                buffers[result] if (write := plan.results[result]) is None else write.operands[1]
            )
            ContractionReader(emitter.indices, shapes).fill_with_zeros(memory, plan.anchor)
        kernel = MixedKernel if plan.sizer.chip.meets_on_chip else WorkspaceKernel
        kernel(emitter, grid, plan, buffers).launch()


@dataclass(frozen=True)
class TileMixedPass(CubeTilingPass):
    """`base_m` is the rows of a tile, which its two vector cores share."""

    name = "asc-tile-mixed"

    def _lower_one(self, function: func.FuncOp, seed: Operation) -> bool:
        asked, shapes = BaseTiles(self.base_m, self.base_n, self.base_k, self.l1_k), Shapes()
        planner = MixedPlanner.of(function, shapes, asked, self.depth, self.cores)
        try:
            group = Group(planner, seed)
        except DeclinedError as reason:
            if isinstance(reason, TooLargeError) and (self.base_m or self.base_k or self.l1_k):
                raise InputError(seed, f"can't tile this loop: {reason}") from None
            remark(
                seed, self.name, f"this loop goes through GM, with launches in each trip: {reason}"
            )
            return False
        group.remark_on_neighbours(self.name)
        if (plan := group.plan) is not None:
            emitter = Emitter(planner.indices)
            sweep = planner.indices.trips(seed) if isinstance(seed, scf.ForOp) else None
            grid = Grid(emitter, planner.cores, self.band, self.deal, sweep)
            _lower(as_noted(plan, seed), shapes, emitter, grid)
        return plan is not None

    def rewrite(self, function: func.FuncOp) -> bool:
        for seed in (seeds := prepared_seeds(function)):
            if function.is_ancestor(seed) and self._lower_one(function, seed):
                drop_dead_tensors(function)
        return bool(seeds)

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

from xdsl.dialects import bufferization, func, scf
from xdsl.ir import Operation, SSAValue

from ..analysis.structure import ancestors, carried_by, terminator_of
from ..dialects.diagnostics import InputError, remark
from ..dialects.stock import is_tensor
from ..passes.base import DeclinedError
from ..passes.bufferize import keep_carrying
from ..passes.emitter import Emitter, insert_before, move_before, replace_op
from ..passes.generics import drop_dead_tensors, erase_generic
from ..passes.shapes import Shapes, new_buffer, store_tensor
from .contractions import ContractionReader
from .grids import Grid
from .matmul_sizes import BaseTiles
from .mixed_groups import Group, is_seed, prepared_seeds
from .mixed_kernel import MixedKernel
from .mixed_notes import as_noted
from .mixed_plan import MixedPlan, MixedPlanner, is_final_write
from .mixed_sizes import TooLargeError
from .mixed_steps import all_steps
from .mixed_workspaces import WorkspaceKernel
from .tile_matmul import CubeTilingPass


def _strip_tensors(loop: scf.ForOp) -> None:
    """Leave the scalars of its old body, and its new one."""
    end = terminator_of(loop.body.block)
    end.operands = carried_by(loop)
    for op in reversed(list(loop.body.block.ops)):
        if isinstance(op, scf.ForOp) and op.results:
            _strip_tensors(op)
        elif any(map(is_tensor, op.results)):
            erase_generic(op)
    keep_carrying(loop, [])


def _lower(plan: MixedPlan, shapes: Shapes, emitter: Emitter, grid: Grid) -> None:
    anchor, buffers = plan.anchor, dict[SSAValue, SSAValue]()
    location, anchor.location = anchor.location, next(filter(is_seed, plan.ops)).location
    arrays = (a for step in all_steps(plan.steps) for a in (*step.reads, *step.writes))
    for root in dict.fromkeys(array.window.root for array in arrays if array.window):
        if is_tensor(root):
            buffers[root] = new_buffer(shapes, root, anchor, root.name_hint)
            if root not in plan.results:
                store_tensor(root, buffers[root], anchor)
    for result in (each.op.results[0] for each in plan.sums):
        memory = buffers[result] if (write := plan.results[result]) is None else write.operands[1]
        ContractionReader(emitter.indices, shapes).fill_with_zeros(memory, anchor)
    kernel = MixedKernel if plan.sizer.chip.meets_on_chip else WorkspaceKernel
    kernel(emitter, grid, plan, buffers).launch()
    for result, write in plan.results.items():
        while write is not None and write is not result.owner:
            source = write.operands[0].owner
            replace_op(write, write.operands[: len(write.results)])
            write = source if isinstance(source, Operation) else None
        if result in buffers:
            whole = bufferization.ToTensorOp.create(
                operands=[buffers[result]], result_types=[result.type]
            )
            result.replace_all_uses_with(insert_before(anchor, whole, result.name_hint).tensor)
            for user in [use.operation for use in whole.tensor.uses]:
                if is_final_write(user) and user.is_before_in_block(whole):
                    move_before(anchor, user)
    anchor.location = location
    for op in reversed(plan.ops):
        if isinstance(op, scf.ForOp):
            _strip_tensors(op)
        else:
            erase_generic(op)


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
        # A loop around it that still carries tensors has had its remark, which is the one to heed.
        if not any(map(is_seed, ancestors(seed))):
            for op, message in group.left_out.items():
                remark(op, self.name, message)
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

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

from ..analysis.indices import Indices
from ..analysis.structure import ancestors, carried_by, terminator_of
from ..dialects import asc
from ..dialects.diagnostics import InputError, remark
from ..dialects.stock import is_tensor
from ..passes.base import DeclinedError
from ..passes.bufferize import keep_carrying
from ..passes.emitter import Emitter, insert_before, move_before, replace_op
from ..passes.generics import drop_dead_tensors, erase_generic
from ..passes.shapes import Shapes, new_buffer, store_tensor
from .contractions import MatrixProduct
from .grids import Grid
from .matmul_sizes import BaseTiles
from .mixed_groups import Group
from .mixed_kernel import MixedKernel
from .mixed_plan import MixedPlan, MixedPlanner, is_final_write
from .mixed_sizes import TooLargeError
from .mixed_steps import all_steps
from .signature import bufferize_signature, leave_the_stack
from .tile_matmul import CubeTilingPass
from .windows import Windows


def _is_seed(op: Operation) -> bool:
    is_on_tensors = isinstance(op, MatrixProduct | scf.ForOp) and any(map(is_tensor, op.results))
    return is_on_tensors and any(isinstance(each, MatrixProduct) for each in op.walk())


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
    location, anchor.location = anchor.location, next(filter(_is_seed, plan.ops)).location
    arrays = (a for step in all_steps(plan.steps) for a in (*step.reads, *step.writes))
    for root in dict.fromkeys(array.window.root for array in arrays if array.window):
        if is_tensor(root):
            buffers[root] = new_buffer(shapes, root, anchor, root.name_hint)
            if root not in plan.results:
                store_tensor(root, buffers[root], anchor)
    MixedKernel(emitter, grid, plan, buffers).launch()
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
        chip, indices, shapes = asc.chip_of(function), Indices(function), Shapes()
        shapes.resolve_dims(function)
        cores = min(self.cores or chip.cube_cores, chip.cube_cores)
        asked = BaseTiles(self.base_m, self.base_n, self.base_k, self.l1_k)
        planner = MixedPlanner(indices, Windows(indices, shapes), asked, self.depth, cores)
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
        if not any(map(_is_seed, ancestors(seed))):
            for op, message in group.left_out.items():
                remark(op, self.name, message)
        if (plan := group.plan) is not None:
            emitter = Emitter(indices)
            _lower(plan, shapes, emitter, Grid(emitter, cores, self.band))
        return plan is not None

    def rewrite(self, function: func.FuncOp) -> bool:
        if not any(map(_is_seed, function.walk())):
            return False
        leave_the_stack(function)
        bufferize_signature(function, Shapes())
        drop_dead_tensors(function)
        for seed in list(filter(_is_seed, function.walk())):
            if function.is_ancestor(seed) and self._lower_one(function, seed):
                drop_dead_tensors(function)
        return True

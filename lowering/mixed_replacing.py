"""Putting a mixed kernel in the place of its group."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager

from xdsl.dialects import bufferization, scf
from xdsl.ir import Operation, SSAValue

from ..analysis.structure import carried_by, terminator_of
from ..dialects.stock import is_tensor
from ..passes.bufferize import keep_carrying
from ..passes.emitter import insert_before, move_before, replace_op
from ..passes.generics import erase_generic
from ..passes.shapes import Shapes, new_buffer
from .contractions import store_for_products
from .mixed_groups import is_seed
from .mixed_outline import Outline, is_final_write
from .mixed_steps import Step, all_steps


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


@contextmanager
def replacing(
    plan: Outline, shapes: Shapes, stores: Sequence[Step] = ()
) -> Generator[Mapping[SSAValue, SSAValue]]:
    """Write the kernel within. It gives the memref of each tensor that is a window's root.

    `stores` are those that are not among the plan's steps.
    """
    anchor, buffers = plan.anchor, dict[SSAValue, SSAValue]()
    location, anchor.location = anchor.location, next(filter(is_seed, plan.ops)).location
    steps = all_steps([*plan.steps, *stores])
    arrays = (a for step in steps for a in (*step.reads, *step.writes))
    for root in dict.fromkeys(array.window.root for array in arrays if array.window):
        if root in plan.results:
            buffers[root] = new_buffer(shapes, root, anchor, root.name_hint)
        elif is_tensor(root):
            buffers[root] = store_for_products(shapes, root, anchor, root.name_hint, plan.ops)
    yield buffers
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

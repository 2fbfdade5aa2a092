"""Tidying the parts of a mixed launch that its vector cores run."""

from xdsl.ir import Operation

from ..analysis.structure import ops_in
from ..dialects import asc


def _only_flags(region: asc.VectorCoresOp) -> bool:
    return all(isinstance(op, asc.SignalOperation | asc.PipeBarrierOp) for op in region.body.ops)


def join_vector_regions(root: Operation) -> None:
    """Move regions of nothing but flags into their neighbours.

    Other regions stay apart: at the logical level, each is complete on both cores before the next.
    """
    for first in ops_in(root, asc.VectorCoresOp):
        second = first.next_op
        if not isinstance(second, asc.VectorCoresOp):
            continue
        if _only_flags(first) or _only_flags(second):
            first.half.replace_all_uses_with(second.half)
            block = second.body.block
            for op in reversed(list(first.body.ops)):
                op.detach()
                block.insert_op_before(op, block.first_op) if block.first_op else block.add_op(op)
            first.detach()
            first.erase()

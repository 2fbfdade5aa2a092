"""The stages of a loop in a mixed launch: work of the cube, and then of the vector cores."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from xdsl.dialects import memref, scf
from xdsl.ir import Operation, SSAValue

from ..dialects import asc
from ..dialects.memory import GLOBAL_MEMORY, SCRATCH_ATTR, is_buffer, space_of
from .conflicts import Use, root_behind, uses_of
from .structure import body_ops

Stage: TypeAlias = list[Operation]


def is_recomputable(op: Operation) -> bool:
    """Whether each stage can compute it for itself."""
    if isinstance(op, memref.LoadOp):
        return space_of(op.memref) == GLOBAL_MEMORY
    is_scalar = op.dialect_name() in ("arith", "math", "affine") and not op.regions
    return is_scalar or isinstance(op, asc.BoundOp | asc.ViewOp | memref.DimOp)


def uses_within(ops: Sequence[Operation]) -> Iterator[Use]:
    """By root. An op that is on no pipe, as those of `linalg` are, may write any of its buffers."""
    for op in (inner for each in ops for inner in each.walk()):
        if asc.enclosing_vector_function(op) or isinstance(op, memref.DimOp | asc.ViewOp):
            continue
        for use in uses_of(op) or [Use(op, each, True) for each in op.operands if is_buffer(each)]:
            owner = use.buffer and use.buffer.owner
            if not (isinstance(owner, asc.AllocOp) and SCRATCH_ATTR in owner.attributes):
                yield use._replace(buffer=use.buffer and root_behind(use.buffer))


def stages_of(loop: scf.ForOp) -> list[Stage]:
    """A stage starts with each run of the cube's work that reads what the vector cores sent it."""
    stages: list[Stage] = [[]]
    sent, run = set[SSAValue | None](), list[Operation]()
    for op in body_ops(loop):
        if is_recomputable(op) or isinstance(op, asc.AllocOp):
            continue
        if isinstance(op, asc.VectorCoresOp):
            sent.update(use.buffer for use in uses_within([op]) if use.writes)
            run = []
        else:
            if any(use.buffer in sent and not use.writes for use in uses_within([op])):
                del stages[-1][len(stages[-1]) - len(run) :]
                stages.append(list(run))
                sent.clear()
            run.append(op)
        stages[-1].append(op)
    return stages

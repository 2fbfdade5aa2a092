"""`asc-lower-loops`: turn each `scf.for` in a vector function into a Hardware Loop, if it can."""

from collections.abc import Container
from dataclasses import dataclass

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Operation, SSAValue

from ..analysis.hardware_loops import breaches
from ..analysis.indices import Indices, is_affine_in
from ..analysis.structure import (
    ancestors,
    counter_of,
    is_defined_in,
    loops_in,
    terminator_of,
    vector_functions_in,
)
from ..dialects import asc, ascv
from ..dialects.diagnostics import Position, remark
from ..passes.base import RegisterPass
from ..passes.cleanup import is_harmless, tidy
from ..passes.emitter import Emitter, insert_before, replace_op


def _hoist_scalars(vf: asc.VectorFunctionOp) -> None:
    """Move invariant scalar work out of the loops, and out of the vector function if it can go."""
    for op in list(vf.body.walk()):
        if op.dialect_name() not in ("arith", "math") or not is_harmless(op):
            continue
        anchor: Operation = op
        for parent in ancestors(op):
            if any(is_defined_in(operand, parent) for operand in op.operands):
                break
            anchor = parent
            if parent is vf:
                break
        if anchor is not op and anchor.parent is not None:
            op.detach()
            anchor.parent.insert_op_before(op, anchor)


@dataclass(frozen=True)
class LowerLoopsPass(RegisterPass):
    name = "asc-lower-loops"

    def rewrite(self, function: func.FuncOp) -> bool:
        if not (vfs := vector_functions_in(function)):
            return False
        tidy(function)
        for vf in vfs:
            _hoist_scalars(vf)
        emitter = Emitter(Indices(function))
        # Decide first: converting a loop replaces its counter, which the analysis knows.
        loops = [op for vf in vfs for op in vf.walk(region_first=True) if isinstance(op, scf.ForOp)]
        convertible: dict[scf.ForOp, SSAValue] = {}
        for loop in loops:
            reason = self._obstacle(emitter.indices, loop, convertible)
            if reason is None:
                convertible[loop] = emitter.index(emitter.indices.trips(loop), loop, "trips")
            else:
                remark(loop, self.name, f"stays a Software Loop: {reason}")
        for loop, trips in convertible.items():
            old = terminator_of(loop.body.block)
            insert_before(old, ascv.YieldOp(*old.operands))
            replace_op(old)
            new = ascv.LoopOp(trips, loop.iter_args, loop.detach_region(loop.body))
            replace_op(loop, insert_before(loop, new).results)
        return True

    @staticmethod
    def _obstacle(
        indices: Indices, loop: scf.ForOp, convertible: Container[Operation]
    ) -> str | None:
        if breach := next(breaches(indices, loop), None):
            return f"{breach.cause} (line {Position.of(breach.op).line}); {breach.remedy}"
        if counter_of(loop).type != IndexType():
            return "its counter is not an index; run asc-nest-loops"
        for inner in loops_in(loop):
            if isinstance(inner, scf.ForOp) and inner not in convertible:
                return "it holds a Software Loop"
            if not is_affine_in(indices.trips(inner), loop):
                return (
                    "the trip count of a loop in it may be negative, and needs a max in each trip"
                )
        return None

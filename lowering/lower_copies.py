"""`asc-lower-copies`: from `asc.copy` to the fewest `DataCopy` and `DataCopyPad` calls.

On a cube core it also chooses that core's own copies, and turns `asc.matmul` into `asc.mmad`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Operation

from ..analysis.expr import Expr, Leaf, Symbol
from ..analysis.indices import Indices
from ..analysis.structure import counter_of, ops_in, terminator_of
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..passes.base import FunctionPass
from ..passes.emitter import Emitter, insert_before, replace_op
from .copy_plan import Call, CopyPlanner
from .lower_cube import lower_cube_copy, lower_matmul
from .open_layouts import settle_open_layouts

_MAX_UNROLLED_CALLS = 8
_OPERAND_NAMES = ("from", "to", "bursts", "length", "src_gap", "dst_gap")


def _emit(
    emitter: Emitter,
    op: asc.CopyOp,
    call: Call,
    repeats: Sequence[tuple[Symbol, Expr]],
    values: Mapping[Leaf, Expr],
    before: Operation,
) -> None:
    if not repeats:
        operands = [
            emitter.index(operand.substitute(values), before, name)
            for operand, name in zip(call.operands, _OPERAND_NAMES, strict=True)
        ]
        roots = map(asc.root_of, (op.source, op.destination))
        insert_before(
            before, call.instruction.create(operands=[*roots, *operands])
        ).atomic = op.atomic
        return
    (symbol, count), *inner = repeats
    if not inner and count.constant is not None and count.constant <= _MAX_UNROLLED_CALLS:
        for index in range(count.constant):
            _emit(emitter, op, call, inner, {**values, symbol: Expr.of(index)}, before)
    else:
        loop = emitter.loop(count, [], before, "part")
        inside = {**values, symbol: Expr.of(counter_of(loop))}
        _emit(emitter, op, call, inner, inside, terminator_of(loop.body.block))


@dataclass(frozen=True)
class LowerCopiesPass(FunctionPass):
    name = "asc-lower-copies"

    def rewrite(self, function: func.FuncOp) -> bool:
        copies = ops_in(function, asc.CopyOp)
        if copies:
            settle_open_layouts(function)
        indices = Indices(function)
        emitter = Emitter(indices)
        for op in copies:
            if asc.is_on_cube(op) and lower_cube_copy(emitter, op):
                continue
            planner = CopyPlanner(indices, op)
            if (calls := planner.plan()) is None:
                raise InputError(op, planner.obstacle())
            for call in calls:
                _emit(emitter, op, call, call.repeats, {}, op)
            replace_op(op)
        for op in ops_in(function, asc.MatmulOp):
            lower_matmul(emitter, op)
        return bool(copies) or any(isinstance(op, asc.ViewOp) for op in function.walk())

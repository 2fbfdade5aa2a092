"""Tidying after a rewrite: index arithmetic is folded, hoisted and shared, and dead ops go."""

import re
from functools import cache, partial

from xdsl.dialects import arith, func, memref
from xdsl.ir import Operation, OpResult, SSAValue
from xdsl.traits import IsTerminator, Pure

from ..analysis.indices import Indices, integer_constant, is_integer
from ..analysis.structure import all_ops
from ..dialects import asc, ascv
from .emitter import Emitter


def _is_foldable(indices: Indices, value: SSAValue) -> bool:
    is_computed = isinstance(value, OpResult) and value.op.name.startswith(("arith.", "memref."))
    return is_computed and is_integer(value) and (value,) not in indices.expr(value).terms


def is_harmless(op: Operation) -> bool:
    """Whether `op` only computes and can't fault, so that it may run where it did not."""
    if op.dialect_name() == "arith" and re.search("(div|rem)[su]i", op.name):
        return (integer_constant(op.operands[1]) or 0) > 0
    if isinstance(op, arith.ShLIOp | arith.ShRSIOp | arith.ShRUIOp):
        return integer_constant(op.rhs) is not None
    if isinstance(op, arith.FPToSIOp | arith.FPToUIOp):
        return False
    is_scalar = op.dialect_name() in ("arith", "math")
    on_registers = ascv.ComputeOperation | ascv.BitcastOp | ascv.MaskLogicOperation
    return is_scalar or isinstance(op, on_registers | ascv.CreateMaskOp)


def _is_dead(op: Operation) -> bool:
    if any(result.first_use is not None for result in op.results):
        return False
    on_registers = op.dialect_name() in ("ascv", "sve")
    removable = op.dialect_name() == "arith" or (on_registers and op.has_trait(Pure))
    removable = removable or isinstance(op, memref.DimOp | asc.ViewOp | asc.BoundOp)
    return removable and not op.has_trait(IsTerminator)


def tidy(function: func.FuncOp) -> None:
    indices = Indices(function)
    emitter = Emitter(indices, share=True)
    is_foldable = cache(partial(_is_foldable, indices))
    for op in all_ops(function)[1:]:
        # The arithmetic in a linalg body is yet to become vector instructions.
        is_lanewise = (parent := op.parent_op()) is not None and parent.name.startswith("linalg.")
        if is_lanewise or (len(op.results) == 1 and is_foldable(op.results[0])):
            continue
        for position, operand in enumerate(op.operands):
            if integer_constant(operand) is None and is_foldable(operand):
                expr = indices.expr(operand)
                op.operands[position] = emitter.integer(expr, operand.type, op, operand.name_hint)
    for op in reversed(all_ops(function)):
        if _is_dead(op):
            op.detach()
            op.erase()

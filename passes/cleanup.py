"""Tidying after a rewrite: index arithmetic is folded, hoisted and shared, and dead ops go."""

import re

from xdsl.dialects import arith, func, memref
from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator, Pure

from ..analysis.expr import Expr
from ..analysis.indices import Indices, integer_constant, is_integer
from ..analysis.structure import ancestors
from ..dialects import asc, ascv
from .emitter import Emitter


def _is_foldable(indices: Indices, value: SSAValue) -> bool:
    return is_integer(value) and indices.expr(value) != Expr.of(value)


def is_harmless(op: Operation) -> bool:
    """Whether `op` only computes and can't fault, so that it may run where it did not."""
    if op.dialect_name() == "arith" and re.search("(div|rem)[su]i", op.name):
        return (integer_constant(op.operands[1]) or 0) > 0
    if isinstance(op, arith.ShLIOp | arith.ShRSIOp | arith.ShRUIOp):
        return integer_constant(op.rhs) is not None
    if isinstance(op, arith.FPToSIOp | arith.FPToUIOp):
        return False
    is_scalar = op.dialect_name() in ("arith", "math")
    return is_scalar or isinstance(
        op, ascv.ComputeOperation | ascv.CreateMaskOp | ascv.BitcastOp | ascv.MaskLogicOperation
    )


def _is_dead(op: Operation) -> bool:
    removable = op.dialect_name() == "arith" or (op.dialect_name() == "ascv" and op.has_trait(Pure))
    removable = removable or isinstance(op, memref.DimOp | asc.ViewOp | asc.BoundOp)
    unused = all(result.first_use is None for result in op.results)
    return removable and unused and not op.has_trait(IsTerminator)


def tidy(function: func.FuncOp) -> None:
    indices = Indices(function)
    emitter = Emitter(indices, share=True)
    for op in list(function.body.walk()):
        if len(op.results) == 1 and _is_foldable(indices, op.results[0]):
            continue
        if any(parent.dialect_name() == "linalg" for parent in ancestors(op)):
            continue  # Its arithmetic is yet to become vector instructions.
        for position, operand in enumerate(op.operands):
            if integer_constant(operand) is None and _is_foldable(indices, operand):
                expr = indices.expr(operand)
                op.operands[position] = emitter.integer(expr, operand.type, op, operand.name_hint)
    for op in list(function.body.walk(reverse=True)):
        if _is_dead(op):
            op.detach()
            op.erase()

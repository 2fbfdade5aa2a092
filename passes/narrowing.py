"""64-bit arithmetic that 32-bit lanes can do, as frontends write it around indices and literals."""

from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import f32, f64, i32, i64

from ..analysis.formulas import Formula, in_order

INDEX_CASTS = ("arith.index_cast", "arith.index_castui")
_ON_INDICES = ("arith.addi", "arith.subi", "arith.muli", "arith.minsi", "arith.maxsi")
_FROM_I64 = ("arith.trunci", "arith.sitofp", "arith.uitofp")
_ROUNDS_UP = ("ge", "lt")
"""x >= c and x < c hold for just the same f32 values of x if c is rounded up."""


def _in_i32(value: Formula) -> Formula | None:
    """An i64 that is a widened integer, or that comes from indices, which have 32 bits."""
    if value.name == "arith.extsi":
        return value.operands[0].convert("arith.extsi", i32)
    parts = in_order([value], lambda each: each.type != i64)
    if not all(each.name in (*INDEX_CASTS, *_ON_INDICES) or _is_small(each) for each in parts):
        return None
    new: dict[Formula, Formula] = {}
    for each in parts:
        operands = tuple(new.get(operand, operand) for operand in each.operands)
        narrow = replace(each, type=i32, operands=operands)
        new[each] = narrow if each.number is None else narrow.constant(each.number)
    return new[value]


def _is_small(formula: Formula) -> bool:
    return formula.number is not None and abs(formula.number) < 2**31


def _in_f32(value: Formula, relation: str) -> Formula | None:
    """The right side of a comparison, given that the left side is an f32."""
    if value.name == "arith.extf":
        return value.operands[0].convert("arith.extf", f32)
    if (exact := value.number) is None:
        return None
    with np.errstate(over="ignore"):
        near = np.float32(exact)
    if float(near) != exact and relation in ("eq", "ne"):
        return None
    is_up = relation in _ROUNDS_UP
    if float(near) < exact if is_up else float(near) > exact:
        near = np.nextafter(near, np.float32(np.inf if is_up else -np.inf))
    return value.constant(float(near), f32)


def narrowed(formula: Formula) -> Formula | None:
    """The same value from 32-bit operands."""
    first, last = formula.operands[0], formula.operands[-1]
    if first.type == i64 and formula.name in _FROM_I64:
        narrow = (
            _in_i32(first) if formula.name != "arith.uitofp" or first.name in INDEX_CASTS else None
        )
        return narrow and narrow.convert(formula.name, formula.type)
    if first.type == i64 and formula.name == "arith.cmpi":
        a, b = _in_i32(first), _in_i32(last)
    elif first.type == f64 and formula.name == "arith.cmpf":
        relation = formula.predicate[1:]
        swapped = relation.translate(str.maketrans("gl", "lg"))
        a, b = _in_f32(first, swapped), _in_f32(last, relation)
    else:
        return None
    return a and b and replace(formula, operands=(a, b))

"""From the formulas of a nest to those that are each one instruction, or one `sve.function`."""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from typing import Literal

from xdsl.dialects import func
from xdsl.dialects.builtin import IndexType, IntegerType, f16, f32, i32, i64
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation

from ...analysis.formulas import COUNTER, TO_WHOLE_NUMBERS, Formula, in_order, rewritten
from ...analysis.uses import Uses
from ...dialects.memory import width_bytes
from ...passes.legal_forms import legal
from ...passes.narrowing import INDEX_CASTS
from ...passes.saturation import fitted_to_lanes
from ...passes.sve_forms import step_for_sve
from .stored_floats import by_integer_ops
from .vector_divisors import is_moderate

RECIPROCAL, MULTIPLY_SUBTRACT = "reciprocal", "multiply_subtract"
TABLE = "table"
"""In each lane, the lane of its first operand that the second names."""

Divide = Literal["auto", "exact", "reciprocal"]

_SUMS = ("arith.addi", "arith.subi")
_WRAPPING = (*_SUMS, COUNTER, "arith.muli", "arith.andi", "arith.ori", "arith.xori", "arith.select")
"""The low bits of their results follow from those of their operands."""


def in_instructions(values: Sequence[Formula]) -> list[Formula]:
    return legal(values, lambda formula: step_for_sve(formula) or by_integer_ops(formula))


def _is_sum_of_counters(value: Formula) -> bool:
    parts = in_order([value], lambda each: each.is_uniform)
    return all(each.name in (COUNTER, *_SUMS) for each in parts)


def with_index_type(values: Sequence[Formula]) -> tuple[list[Formula], IntegerType]:
    """32 bits do for indices that are cut to as many, and for comparisons of sums of counters."""

    def is_narrow(formula: Formula) -> bool:
        is_index = formula.type == IndexType()
        if not is_index and width_bytes(formula.type) > 4:
            return False
        if formula.name == "arith.cmpi" and formula.operands[0].type == IndexType():
            return formula.predicate[0] != "u" and all(map(_is_sum_of_counters, formula.operands))
        return not is_index or formula.name in (*_WRAPPING, *INDEX_CASTS)

    varying = [each for each in in_order(values) if not each.is_uniform]
    if IndexType() in (each.type for each in values) or not all(map(is_narrow, varying)):
        return list(values), i64
    return rewritten(values, fitted_to_lanes), i32


def _least(formula: Formula, known: dict[Formula, float | None]) -> float | None:
    """A bound from below, if it is plain to see and not negative."""
    name, bounds = formula.name, [known[each] for each in formula.operands]
    found = [each for each in bounds if each is not None]
    if (number := formula.number) is not None:
        return number if number >= 0 else None
    is_square = name == "arith.mulf" and formula.operands[0] is formula.operands[1]
    if is_square or name in ("math.exp", "math.exp2", "math.absf"):
        return 0
    if name == "arith.maximumf":
        return max(found, default=None)
    if len(found) < len(bounds):
        return None
    if name == "arith.truncf":
        return float(found[0] >= 1)
    if name in ("arith.addf", "arith.extf"):
        return sum(found)
    if name == "math.fma":
        return found[-1]
    if name == "math.sqrt":
        return min(found[0], 1)
    return 0 if name == "arith.mulf" else None


def _least_normal(like: Formula) -> float:
    return 2.0 ** (-126 if like.type == f32 else -1022)


def _has_reciprocal(divisor: Formula, least: float | None) -> bool:
    """Whether that surely does not overflow, unless the divisor is 0."""
    is_half = divisor.name == "arith.extf" and divisor.operands[0].type == f16
    return is_half or divisor.name == "math.cos" or (least or 0) >= _least_normal(divisor)


def _scale_for(divisor: Formula) -> Formula:
    """A power of two that makes both the divisor and its reciprocal normal numbers.

    A dividend overflows by it, or loses digits, only if the quotient is infinite or 0.
    """
    size, least = divisor.apply("math.absf"), _least_normal(divisor)
    down = divisor.constant(1 / 4).where(size.compare("ogt", 1 / least), 1)
    return divisor.constant(2.0**64).where(size.compare("olt", least), down)


def _as_product(quotient: Formula, needs_scale: bool) -> Formula:
    a, b = quotient.operands
    is_reciprocal = a.number == 1
    if needs_scale and not is_reciprocal:
        scale = _scale_for(b)
        a, b = (replace(each * scale, origin=quotient.origin) for each in (a, b))
    if b.is_uniform:
        inverse = replace(quotient, operands=(b.constant(1), b))
    else:
        inverse = replace(quotient, name=RECIPROCAL, operands=(b,), detail=())
    return inverse if is_reciprocal else replace(a * inverse, origin=quotient.origin)


def before_roundings(function: func.FuncOp) -> set[Operation]:
    """The generics whose outputs another op may round to whole numbers, by any way."""
    found, earlier = set[Operation](), list[Operation]()
    for outermost in function.body.ops:
        earlier += (op for op in outermost.walk() if isinstance(op, GenericOp))
        for op in (op for op in outermost.walk() if op.name in TO_WHOLE_NUMBERS):
            found.update(each for each in earlier if not each.is_ancestor(op))
    return found


def with_reciprocals(
    values: Sequence[Formula],
    is_hoisted: Callable[[Formula], bool],
    moderate: Container[Operation] = (),
) -> list[Formula]:
    """A quotient becomes a product if the reciprocal leaves the inner loop, or can't overflow.

    One that is then rounded to a whole number stays, since its last bit may decide that.
    `moderate` has the divisions whose divisors are known to need no scale.
    """
    formulas, least = in_order(values), dict[Formula, float | None]()
    exact = set(in_order(each for each in formulas if each.name in TO_WHOLE_NUMBERS))

    def cheaper(quotient: Formula, moved: Formula) -> Formula:
        a, b = quotient.operands
        if b.number is not None:
            is_normal = _least_normal(b) <= abs(b.number) <= 1 / _least_normal(b)
            return _as_product(moved, needs_scale=False) if is_normal else moved
        if is_hoisted(b) and not is_hoisted(quotient):
            return _as_product(moved, not (quotient.origin in moderate or is_moderate(b)))
        gains = a.number == 1 or _has_reciprocal(b, least[b])
        return _as_product(moved, needs_scale=False) if gains else moved

    new: dict[Formula, Formula] = {}
    for old in formulas:
        least[old] = _least(old, least)
        new[old] = replace(old, operands=tuple(new[each] for each in old.operands))
        if old.name == "arith.divf" and not old.is_uniform and old not in exact:
            new[old] = cheaper(old, new[old])
    return rewritten([new[each] for each in values])


def contracted(values: Sequence[Formula]) -> list[Formula]:
    """Fuse each product into the sum or difference that is its only use.

    Not in exp(a * b - c): if c is the greatest of the rounded products, that may overflow.
    """
    uses = Uses(values)
    exponents = [each.operands[0] for each in in_order(values) if each.name.startswith("math.exp")]
    kept = {each.origin for each in exponents if each.name == "arith.subf"}

    def choose(formula: Formula) -> Formula | None:
        is_sum = formula.name == "arith.addf"
        if not is_sum and (formula.name != "arith.subf" or formula.origin in kept):
            return None
        for side in (1, 0):
            product, other = formula.operands[side], formula.operands[1 - side]
            if product.name == "arith.mulf" and uses.is_spare(product, formula):
                name = "math.fma" if is_sum or side == 0 else MULTIPLY_SUBTRACT
                other = other if is_sum or side else other.apply("arith.negf")
                return replace(formula, name=name, operands=(*product.operands, other))
        return None

    return uses.rewritten(choose)

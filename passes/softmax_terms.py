"""A softmax's terms, each as a part for each score times a factor for its row.

The source takes exp(c (x - g)), where x is a *logit*, c is positive and g is anything that its row
decides. That is the *weight* exp(c (x - s)) times exp(c (s - g)), for any *shift* s. The loop sums
weights, and the source's own formula, with s in the place of x, then gives the factor.
"""

import math
from dataclasses import dataclass, replace
from typing import cast

from xdsl.dialects.builtin import (
    AnyFloat,
    Float8E4M3FNType,
    Float8E5M2Type,
    IntegerType,
    f16,
    f32,
    f64,
)
from xdsl.ir import Attribute, SSAValue

from ..analysis.formulas import SCALAR, Formula, in_order, reads_in, substituted
from ..analysis.ranges import scalar_range
from ..analysis.subscripts import loops_of
from .base import DeclinedError
from .scores import EXPONENTIALS, MAXIMA, Reduction, Scores, line_of, makers_of, without_widening

_CONVERSIONS = "arith.extf", "arith.truncf"
_SCALINGS = "arith.mulf", "arith.divf"
_SHORT_RANGES: dict[Attribute, float] = {
    f16: 65504,
    Float8E4M3FNType(): 448,
    Float8E5M2Type(): 57344,
}
"""The greatest values of the types that have fewer bits of exponent than f32."""


def as_type(value: Formula, type_: Attribute) -> Formula:
    own, other = (cast(AnyFloat, each).bitwidth for each in (value.type, type_))
    if own == other and value.type != type_:
        value, own = value.convert("arith.extf", f32), f32.bitwidth
    return value.convert("arith.extf" if other > own else "arith.truncf", type_)


def _is_positive(value: Formula) -> bool:
    if value.name == SCALAR:
        return scalar_range(cast(SSAValue, value.detail)).least > 0
    return (value.number or 0) > 0


def _scaled_operand(value: Formula) -> Formula | None:
    """What it multiplies or divides by a number that is surely positive."""
    if value.name in _SCALINGS and _is_positive(without_widening(value.operands[1])):
        return value.operands[0]
    is_swapped = value.name == "arith.mulf" and _is_positive(without_widening(value.operands[0]))
    return value.operands[1] if is_swapped else None


def core_of(value: Formula) -> Formula:
    """Past the ops that keep the order of values, and so can wait until the maximum is known."""
    while (inner := _scaled_operand(value := without_widening(value))) is not None:
        value = inner
    return value


@dataclass(frozen=True)
class Split:
    """A term is `per_score` times `per_row`. None stands for 1."""

    per_score: Formula | None
    per_row: Formula | None


class Terms:
    """`weight`, `shift` and the keys of `gates` stand for values that the loop will give."""

    def __init__(self, scores: Scores):
        self._scores = scores
        power = self._the_power(scores.factor)
        self.logit, self._scalings = self._parts(power)
        self._function, self._origin = power.name, power.origin
        self.wide = f64 if f64 in (power.type, self.logit.type) else f32
        self.weight, self.shift = self._placeholder("weight"), self._placeholder("shift")
        self.gates: dict[Formula, Formula] = {}
        """For each mask on weights: positive if it keeps any of its row, and else 0."""
        self.core = core_of(self.logit)
        self.maxima = [
            each
            for each in scores.reductions
            if each.name in MAXIMA and core_of(each.term) is self.core
        ]
        if scores.is_late(power) and not self.maxima:
            raise DeclinedError(
                f"the exponential on {line_of(power.origin)} is not shifted by the maximum of its "
                "own argument; if a scale lies between them, asc.assume that it is positive"
            )
        self.factor = self._weighted(scores.factor)
        self.sums: dict[Reduction, Split] = {}
        self.others: list[Reduction] = []
        """Those that need no shift."""
        for each in (each for each in scores.reductions if each not in self.maxima):
            if each.name == "arith.addf" and self._powers(each.term):
                self.sums[each] = self._weighted(each.term)
            elif scores.is_late(each.term):
                raise DeclinedError(f"the reduction on {line_of(each.op)} needs all of the scores")
            else:
                self.others.append(each)
        self._check_narrowing()

    def power(self, gap: Formula) -> Formula:
        """exp(c `gap`)."""
        for name, factor in self._scalings:
            gap = gap.apply(name, as_type(factor, self.wide))
        return Formula(self._function, self.wide, self._origin, (gap,))

    def _placeholder(self, name: str) -> Formula:
        return Formula(name, self.wide, self._origin)

    def _powers(self, value: Formula) -> list[Formula]:
        """The exponentials of scores that are factors of it."""
        if not self._scores.is_per_score(value):
            return []
        if value.name in EXPONENTIALS:
            return [value] if self._scores.needs_product(value) else []
        factors = {
            **dict.fromkeys((*_CONVERSIONS, "arith.divf"), value.operands[:1]),
            "arith.mulf": value.operands,
            "arith.select": value.operands[1:],
        }
        return [power for each in factors.get(value.name, ()) for power in self._powers(each)]

    def _the_power(self, value: Formula) -> Formula:
        if len(powers := self._powers(value)) != 1:
            raise DeclinedError(
                "its factor is not one exponential of a product, times other things"
            )
        return powers[0]

    def _parts(self, power: Formula) -> tuple[Formula, list[tuple[str, Formula]]]:
        """The logit, and the steps that make up c."""
        scores, value, scalings = self._scores, power.operands[0], list[tuple[str, Formula]]()
        while scores.is_late(value):
            varying = list(filter(scores.is_per_score, value.operands))
            if (inner := _scaled_operand(value)) is not None:
                scalings.insert(0, (value.name, value.operands[value.operands[0] is inner]))
            elif len(varying) != 1 or not (
                value.name in (*_CONVERSIONS, "arith.addf")
                or (value.name == "arith.subf" and varying[0] is value.operands[0])
            ):
                raise DeclinedError(
                    f"the exponential on {line_of(power.origin)} takes no score less a value for "
                    "its row, times a number that is surely positive"
                )
            value = varying[0]
        return without_widening(value), scalings

    def _weighted(self, value: Formula) -> Split:
        self._the_power(value)
        return self._split(value)

    def _split(self, value: Formula, is_narrowed: bool = False) -> Split:
        scores, name = self._scores, value.name
        if not scores.is_per_score(value):
            # A constant that lifts weights into the range of a narrow type must come before it.
            lifts = abs(without_widening(value).number or 0) > 2 and is_narrowed
            return Split(value, None) if lifts else Split(None, as_type(value, self.wide))
        if not (scores.is_late(value) or self._powers(value)):
            return Split(value, None)
        if name in EXPONENTIALS and (name, *self._parts(value)) == (
            self._function,
            self.logit,
            self._scalings,
        ):
            at_shift = substituted(value, {self.logit: as_type(self.shift, self.logit.type)})
            return Split(as_type(self.weight, value.type), as_type(at_shift, self.wide))
        if name in _CONVERSIONS:
            inner = self._split(value.operands[0], is_narrowed or value.type in _SHORT_RANGES)
            return replace(
                inner, per_score=inner.per_score and as_type(inner.per_score, value.type)
            )
        if name in _SCALINGS and not (name == "arith.divf" and self._powers(value.operands[1])):
            is_lifted = is_narrowed and name == "arith.mulf"
            left = self._split(value.operands[0], is_narrowed)
            right = self._split(value.operands[1], is_lifted)
            return Split(
                _joined(value, left.per_score, right.per_score),
                _joined(value, left.per_row, right.per_row),
            )
        if name == "arith.select" and 0 in (each.number for each in value.operands[1:]):
            return self._masked(value, is_narrowed)
        raise DeclinedError(f"{name} on {line_of(value.origin)} can't wait for the row's sum")

    def _masked(self, select: Formula, is_narrowed: bool) -> Split:
        """Where a mask hides a whole row, the source gives 0 even if the row's factor is NaN."""
        condition, *arms = select.operands
        live = arms[arms[0].number == 0]
        inner, one = self._split(live, is_narrowed), self.shift.constant(1)

        def masked(value: Formula) -> Formula:
            chosen = (value if arm is live else value.constant(0) for arm in arms)
            return replace(select, type=value.type, operands=(condition, *chosen))

        if not self._scores.is_per_score(condition):
            return replace(inner, per_row=masked(inner.per_row or one))
        if self._scores.is_late(condition):
            raise DeclinedError(f"the mask on {line_of(select.origin)} depends on the row's sum")
        # A mask that rows share says nothing of their extents, so its gate reads the weights too.
        is_shared = condition.loops != loops_of(self._scores.loops)
        gate = self._placeholder(f"gate{len(self.gates)}")
        self.gates[gate] = masked(self.weight + one if is_shared else one)
        per_row = (inner.per_row or one).where(gate.compare("ogt", 0), 0)
        return Split(masked(inner.per_score or select.constant(1)), per_row)

    def _check_narrowing(self) -> None:
        """Weights under a sum of them all are at least as far from underflow as the source's."""
        splits = [self.factor, *self.sums.values()]
        for each in in_order(split.per_score for split in splits if split.per_score):
            is_short = each.type in _SHORT_RANGES and self.weight in in_order([each])
            if is_short and self._greatest(each) > _SHORT_RANGES[each.type]:
                raise DeclinedError(
                    f"before its division, the {each.type} on {line_of(each.origin)} might "
                    "overflow; narrow the weights before they meet other factors, or mask by select"
                )
        narrowings = [
            x for x in in_order([cast(Formula, self.factor.per_score)]) if x.name == "arith.truncf"
        ]
        partial = [each for each, split in self.sums.items() if not self._is_bare(split)]
        if narrowings and len(partial) == len(self.sums):
            raise DeclinedError(
                "its factor is narrowed and no sum takes in all weights, so they might underflow"
            )
        sources = (each.source for each in reads_in(filter(None, [self.factor.per_row])))
        makers = {op for source in sources for op in makers_of(source)}
        if narrowings and (divisor := next((x for x in partial if x.op in makers), None)):
            raise DeclinedError(
                f"its factor is narrowed and the sum on {line_of(divisor.op)} leaves out or scales "
                "weights, so the rest might underflow"
            )

    def _is_bare(self, split: Split) -> bool:
        names = {each.name for each in in_order(filter(None, [split.per_score]))}
        return names <= {self.weight.name, *_CONVERSIONS}

    def _greatest(self, value: Formula) -> float:
        """A bound on its magnitude, were it not to overflow. No weight exceeds 1."""
        name, operands = value.name, value.operands
        if value is self.weight or value.number is not None:
            return 1 if value.number is None else abs(value.number)
        if name in ("arith.sitofp", "arith.uitofp"):
            return 2.0 ** cast(IntegerType, operands[0].type).bitwidth - 1
        if name in (*_CONVERSIONS, "arith.mulf"):
            return math.prod(map(self._greatest, operands))
        if name == "arith.select":
            return max(map(self._greatest, operands[1:]))
        if name == "arith.divf":
            divisor = abs(without_widening(operands[1]).number or 0)
            return self._greatest(operands[0]) / divisor if divisor else math.inf
        return _SHORT_RANGES.get(value.type, math.inf)


def _joined(op: Formula, left: Formula | None, right: Formula | None) -> Formula | None:
    if right is None or (left is None and op.name == "arith.mulf"):
        return left or right
    return replace(op, type=right.type, operands=(left or right.constant(1), right))

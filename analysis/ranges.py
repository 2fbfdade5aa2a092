"""Intervals of floats, and what each instruction does to them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, FloatAttr, bf16, f16, f32, f64
from xdsl.ir import Attribute, Operation, SSAValue

from ..dialects import asc, ascv

FOLLOWED = (f64, f32, f16, bf16)
"""The types with infinities, which the ends of a range need."""


@dataclass(frozen=True)
class Range:
    least: float
    greatest: float
    may_be_nan: bool = False

    def holds(self, value: float) -> bool:
        return self.least <= value <= self.greatest

    def __or__(self, other: "Range") -> "Range":
        nan = self.may_be_nan or other.may_be_nan
        return Range(min(self.least, other.least), max(self.greatest, other.greatest), nan)

    def __neg__(self) -> "Range":
        return Range(-self.greatest, -self.least, self.may_be_nan)

    def __str__(self) -> str:
        if self.least == self.greatest:
            text = f"{self.least:.3g}"
        else:
            text = f"anything in [{self.least:.3g}, {self.greatest:.3g}]"
        return f"{text} or NaN" if self.may_be_nan else text


ANYTHING = Range(-math.inf, math.inf, may_be_nan=True)
ZERO = Range(0, 0)


def _add(a: Range, b: Range) -> Range:
    clash = (a.holds(math.inf) and b.holds(-math.inf)) or (a.holds(-math.inf) and b.holds(math.inf))
    return ANYTHING if clash else Range(a.least + b.least, a.greatest + b.greatest)


def _subtract(a: Range, b: Range) -> Range:
    return _add(a, -b)


def _multiply(a: Range, b: Range) -> Range:
    if any(x.holds(0) and (y.holds(math.inf) or y.holds(-math.inf)) for x, y in ((a, b), (b, a))):
        return ANYTHING
    corners = [x * y for x in (a.least, a.greatest) for y in (b.least, b.greatest)]
    return Range(min(corners), max(corners))


def _divide(a: Range, b: Range) -> Range:
    # The chip flushes subnormal operands and results; 2^-14 is the least normal of any type.
    if (
        min(abs(b.least), abs(b.greatest)) < 2**-14
        or b.holds(0)
        or math.isinf(b.greatest - b.least)
    ):
        return ANYTHING
    corners = [x / y for x in (a.least, a.greatest) for y in (b.least, b.greatest)]
    margin = [value * factor for value in corners for factor in (0.5, 2)]
    tiny = any(abs(x) < 2**-14 for x in (*margin, a.least, a.greatest))
    return Range(min(margin), max(margin)) | ZERO if tiny else Range(min(margin), max(margin))


def _exp(a: Range) -> Range:
    # The chip's bits are unpublished, so leave a wide margin; exp(0) is exact.
    if a == ZERO:
        return Range(1, 1)
    return Range(0, 2 * math.exp(a.greatest) if a.greatest < 700 else math.inf)


def _maximum(a: Range, b: Range) -> Range:
    return Range(max(a.least, b.least), max(a.greatest, b.greatest))


def _minimum(a: Range, b: Range) -> Range:
    return -_maximum(-a, -b)


def _absolute(a: Range) -> Range:
    return Range(max(a.least, -a.greatest, 0), max(a.greatest, -a.least))


def _relu(a: Range) -> Range:
    return _maximum(a, ZERO)


def _square_root(a: Range) -> Range:
    return ANYTHING if a.least < 0 else Range(0, 2 * math.sqrt(a.greatest))


def _rounded(a: Range, element: Attribute) -> Range:
    """Rounding is monotonic, so the rounded ends bound every rounded value."""
    assert isinstance(element, AnyFloat)
    least, greatest = (FloatAttr(end, element).value.data for end in (a.least, a.greatest))
    return Range(least, greatest, a.may_be_nan)


def _same(a: Range) -> Range:
    return a


_TRANSFERS: dict[tuple[type[Operation], ...], Callable[..., Range]] = {
    (ascv.AddOp, ascv.AddsOp, arith.AddfOp): _add,
    (ascv.SubOp, ascv.ExpSubOp, arith.SubfOp): _subtract,
    (ascv.MulOp, ascv.MulsOp, arith.MulfOp): _multiply,
    (ascv.DivOp, arith.DivfOp): _divide,
    (ascv.MaxOp, ascv.MaxsOp, arith.MaximumfOp): _maximum,
    (ascv.MinOp, ascv.MinsOp, arith.MinimumfOp): _minimum,
    (ascv.NegOp, arith.NegfOp): Range.__neg__,
    (ascv.AbsOp,): _absolute,
    (ascv.ReluOp,): _relu,
    (ascv.ExpOp,): _exp,
    (ascv.SqrtOp,): _square_root,
    (ascv.SelectOp,): Range.__or__,
    (ascv.DuplicateOp, ascv.MoveOp, arith.ExtFOp, arith.TruncFOp): _same,
}
_BY_OP = {op: transfer for ops, transfer in _TRANSFERS.items() for op in ops}


def is_understood(op: Operation) -> bool:
    return type(op) in _BY_OP


_BY_NAME = {op.name: op for op in _BY_OP} | {"math.exp": ascv.ExpOp, "math.absf": ascv.AbsOp}


def formula_range(name: str, operands: list[Range], element: Attribute) -> Range:
    """The range of the `arith` or `math` op of that name."""
    if name == "arith.select":
        return operands[1] | operands[2]
    is_known = name in _BY_NAME and element in FOLLOWED
    return _range_of(_BY_NAME[name], operands, element) if is_known else ANYTHING


def scalar_range(value: SSAValue) -> Range:
    """What a constant or an `asc.assume` says."""
    if isinstance(op := value.owner, arith.ConstantOp) and isinstance(op.value, FloatAttr):
        number = op.value.value.data
        return ANYTHING if math.isnan(number) else Range(number, number)
    limits = [use.operation.limits for use in value.uses if isinstance(use.operation, asc.AssumeOp)]
    if not limits:
        return ANYTHING
    return Range(max(least for least, _ in limits), min(most for _, most in limits))


def result_range(op: Operation, operands: list[Range], element: Attribute) -> Range:
    """The range of the active lanes of an understood op, given those of its float operands."""
    return _range_of(type(op), operands, element)


def _range_of(kind: type[Operation], operands: list[Range], element: Attribute) -> Range:
    result = _rounded(_BY_OP[kind](*operands), element)
    if kind is ascv.ExpSubOp:
        result = _rounded(_exp(result), element) | (ANYTHING if result.may_be_nan else ZERO)
    return Range(result.least, result.greatest, any(r.may_be_nan for r in (result, *operands)))


def product_range(factors: list[Range]) -> Range:
    """The range of the unrounded product of one or two factors."""
    if len(factors) == 1:
        return factors[0]
    return ANYTHING if any(factor.may_be_nan for factor in factors) else _multiply(*factors)

"""What a buffer holds partway through a trip: ranges, and elements that are still as they were.

NaNs are left out: 0 * x and x - x count as 0, and x - inf as -inf, whatever x is.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from xdsl.ir import Attribute, SSAValue

from .expr import Expr, Leaf
from .ranges import FOLLOWED, ZERO, Range, formula_range

Box: TypeAlias = tuple[tuple[Expr, Expr], ...]
"""The start and the stop along each axis."""

_ONE = Range(1, 1)
_ANY = Range(-math.inf, math.inf)
_KEEP_ZERO = ("extsi", "extui", "trunci", "sitofp", "uitofp", "fptosi", "fptoui", "divf")
_ALIKE = {"arith.maxnumf": "arith.maximumf", "arith.minnumf": "arith.minimumf"}


@dataclass(frozen=True)
class Value:
    range: Range = _ANY
    buffer: SSAValue | None = None
    index: tuple[Expr, ...] = ()
    """If there is a buffer, the value is what this element of it held when the trip began."""

    def __or__(self, other: "Value") -> "Value":
        joined = self.range | other.range
        return replace(self, range=joined) if self.is_same_as(other) else Value(joined)

    def is_same_as(self, other: "Value") -> bool:
        return self.buffer is not None and (self.buffer, self.index) == (other.buffer, other.index)

    def at(self, places: Mapping[Leaf, Expr]) -> "Value":
        return replace(self, index=tuple(each.substitute(places) for each in self.index))

    def without(self, is_gone: Callable[[Leaf], bool]) -> "Value":
        """Forget which element it is, if that takes such a leaf to say."""
        is_lost = any(is_gone(leaf) for each in self.index for leaf in each.leaves)
        return Value(self.range) if is_lost else self


def join(*values: Value | None) -> Value | None:
    """None stands for what is unwritten, which no right kernel lets into a result."""
    found = None
    for value in filter(None, values):
        found = value if found is None else found | value
    return found


def _is_infinite(value: Value) -> bool:
    return value.range.least == value.range.greatest and math.isinf(value.range.least)


def _either_way(stem: str, a: Value, b: Value) -> Value | None:
    """The result of a commutative op, if `a` decides it or leaves `b` as it is."""
    match stem:
        case "addf" | "addi" if a.range == ZERO:
            return b
        case "addf" if _is_infinite(a) and not _is_infinite(b):
            return a
        case "mulf" | "muli" if a.range == ZERO and not _is_infinite(b):
            return a
        case "mulf" | "muli" if a.range == _ONE:
            return b
        case "maximumf" if a.range.greatest <= b.range.least:
            return b
        case "minimumf" if a.range.least >= b.range.greatest:
            return b
        case _:
            return None


def computed(name: str, operands: Sequence[Value], element: Attribute) -> Value:
    """The result of the `arith` or `math` op of that name."""
    name = _ALIKE.get(name, name)
    stem, first, last = name.split(".")[-1], operands[0], operands[-1]
    if stem == "select":
        return operands[1] | operands[2]
    if stem in _KEEP_ZERO and first.range == ZERO:
        return Value(ZERO)
    if stem == "subf":
        if first.is_same_as(last):
            return Value(ZERO)
        stem, last = "addf", Value(-last.range)
    if found := _either_way(stem, first, last) or _either_way(stem, last, first):
        return found
    if element not in FOLLOWED:
        return Value()
    ranges = [each.range for each in operands]
    return Value(replace(formula_range(name, ranges, element), may_be_nan=False))


@dataclass(frozen=True)
class Contents:
    """Each element of `box` is `inside`, and any other is `elsewhere`."""

    elsewhere: Value | None = None
    box: Box | None = None
    inside: Value | None = None
    is_inherited: bool = False
    """Whether `elsewhere` may still be from before the trip."""

    @property
    def anywhere(self) -> Value | None:
        return join(self.elsewhere, self.inside)

    def blurred(self, value: Value | None = None) -> "Contents":
        """With no box, and with `value` in any of the elements."""
        return Contents(join(self.anywhere, value), is_inherited=self.is_inherited)

    def __or__(self, other: "Contents") -> "Contents":
        a, b = (self, other) if self.box == other.box else (self.blurred(), other.blurred())
        is_inherited = a.is_inherited or b.is_inherited
        return Contents(
            join(a.elsewhere, b.elsewhere), a.box, join(a.inside, b.inside), is_inherited
        )

    def without(self, is_gone: Callable[[Leaf], bool]) -> "Contents":
        """What can still be said once such leaves have other values."""
        ends = (end for axis in self.box or () for end in axis)
        kept = self.blurred() if any(is_gone(x) for end in ends for x in end.leaves) else self
        elsewhere, inside = (
            each and each.without(is_gone) for each in (kept.elsewhere, kept.inside)
        )
        return replace(kept, elsewhere=elsewhere, inside=inside)

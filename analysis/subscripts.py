"""The indexing maps of `linalg`, as sums of digits of loop counters."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
)


class IrregularError(Exception):
    """A subscript is no sum of digits."""


class Digit(NamedTuple):
    """(counter of `loop` div `group`) mod `modulus`; a modulus of 0 stands for none."""

    loop: int
    group: int = 1
    modulus: int = 0


@dataclass(frozen=True)
class Subscript:
    terms: tuple[tuple[Digit, int], ...] = ()
    offset: int = 0

    @staticmethod
    def of(loop: int, group: int = 1, modulus: int = 0) -> "Subscript":
        return Subscript(((Digit(loop, group, modulus), 1),))

    @staticmethod
    def parse(expr: AffineExpr) -> "Subscript":
        if isinstance(expr, AffineConstantExpr):
            return Subscript(offset=expr.value)
        if isinstance(expr, AffineDimExpr):
            return Subscript.of(expr.position)
        if isinstance(expr, AffineBinaryOpExpr):
            left, right = Subscript.parse(expr.lhs), Subscript.parse(expr.rhs)
            if expr.kind == AffineBinaryOpKind.Add:
                return left + right
            if expr.kind == AffineBinaryOpKind.Mul and not (left.terms and right.terms):
                return right * left.offset if right.terms else left * right.offset
            if not right.terms and right.offset > 0:
                if expr.kind == AffineBinaryOpKind.FloorDiv:
                    return left.digit_of(right.offset, 0)
                if expr.kind == AffineBinaryOpKind.Mod:
                    return left.digit_of(1, right.offset)
        raise IrregularError

    @property
    def digit(self) -> Digit | None:
        """The digit, if that is all there is."""
        is_bare = len(self.terms) == 1 and self.terms[0][1] == 1 and not self.offset
        return self.terms[0][0] if is_bare else None

    @property
    def loop(self) -> int | None:
        """The loop, if the subscript is just its counter."""
        digit = self.digit
        return digit.loop if digit is not None and digit == Digit(digit.loop) else None

    def __add__(self, other: "Subscript") -> "Subscript":
        total = dict(self.terms)
        for digit, coefficient in other.terms:
            total[digit] = total.get(digit, 0) + coefficient
        terms = sorted(term for term in total.items() if term[1])
        return Subscript(tuple(terms), self.offset + other.offset)

    def __mul__(self, factor: int) -> "Subscript":
        terms = tuple((digit, c * factor) for digit, c in self.terms if factor)
        return Subscript(terms, self.offset * factor)

    def digit_of(self, group: int, modulus: int) -> "Subscript":
        if modulus == 1:
            return Subscript()
        if not self.terms:
            quotient = self.offset // group
            return Subscript(offset=quotient % modulus if modulus else quotient)
        if (group, modulus) == (1, 0):
            return self
        if (digit := self.digit) is None or digit.modulus:
            raise IrregularError
        return Subscript.of(digit.loop, digit.group * group, modulus)

    def substitute(self, loops: Mapping[int, "Subscript"]) -> "Subscript":
        parts = (loops[d.loop].digit_of(d.group, d.modulus) * c for d, c in self.terms)
        return sum(parts, Subscript(offset=self.offset))

    def affine(self) -> AffineExpr:
        total: AffineExpr | None = None
        for digit, coefficient in self.terms:
            term = AffineExpr.dimension(digit.loop)
            term = term // digit.group if digit.group > 1 else term
            term = term % digit.modulus if digit.modulus else term
            term = term * coefficient if coefficient != 1 else term
            total = term if total is None else total + term
        if total is None:
            return AffineExpr.constant(self.offset)
        return total + self.offset if self.offset else total


Index: TypeAlias = tuple[Subscript, ...]


def identity(rank: int) -> Index:
    return tuple(map(Subscript.of, range(rank)))


def digits_in(index: Iterable[Subscript]) -> list[Digit]:
    return list(dict.fromkeys(digit for subscript in index for digit, _ in subscript.terms))


def loops_of(index: Iterable[Subscript]) -> frozenset[int]:
    return frozenset(digit.loop for digit in digits_in(index))


def groups_of(index: Iterable[Subscript]) -> dict[int, int]:
    """For each loop in `index`: how many consecutive trips stay on one element.

    A loop may appear whole, as a quotient, or as a quotient beside its remainder.
    """
    groups: dict[int, int] = {}
    for digit in (digits := sorted(digits_in(index))):
        own = [each for each in digits if each.loop == digit.loop]
        first = own[0]
        above = [Digit(first.loop, first.group * first.modulus)] if first.modulus else []
        if own[1:] != above:
            raise IrregularError
        groups[digit.loop] = first.group
    return groups

"""Symbolic integers: polynomials over SSA values, with floor division, min, max and select."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

from xdsl.ir import SSAValue

CallKind: TypeAlias = Literal["div", "mod", "min", "max", "select", "dim"]


@dataclass(frozen=True, eq=False)
class Symbol:
    """An integer that no SSA value holds, such as a coordinate of a footprint."""

    name: str


@dataclass(frozen=True)
class Call:
    """`div` and `mod` round down; `select(c, a, b)` is a if c >= 0, else b; `dim(buffer, axis)`
    is an extent that no operand gives."""

    kind: CallKind
    arguments: tuple["Expr", ...]

    @cached_property
    def size(self) -> int:
        return 1 + sum(argument.size for argument in self.arguments)


Leaf: TypeAlias = SSAValue | Symbol
Atom: TypeAlias = Leaf | Call
Monomial: TypeAlias = tuple[Atom, ...]
ExprLike: TypeAlias = "Expr | int"


class Expr:
    """A sum of integer multiples of products of atoms. Equal polynomials compare equal."""

    # Passes make these by the hundred thousand, and `cached_property` takes a lock.
    __slots__ = ("_hash", "_leaves", "terms")

    def __init__(self, terms: Iterable[tuple[Monomial, int]] = ()):
        total: dict[Monomial, int] = {}
        for monomial, coefficient in terms:
            if combined := total.get(monomial, 0) + coefficient:
                total[monomial] = combined
            else:
                total.pop(monomial, None)
        self.terms: Mapping[Monomial, int] = total
        self._leaves: frozenset[Leaf] | None = None
        self._hash: int | None = None

    @property
    def leaves(self) -> frozenset[Leaf]:
        if self._leaves is None:
            self._leaves = frozenset[Leaf]().union(*map(_leaves_of, self.atoms()))
        return self._leaves

    @property
    def size(self) -> int:
        """How many atoms it takes to write the expression."""
        return sum(atom.size if type(atom) is Call else 1 for atom in self.atoms())

    @staticmethod
    def of(value: "Expr | int | Atom") -> "Expr":
        if isinstance(value, Expr):
            return value
        return Expr([((), value)] if isinstance(value, int) else [((value,), 1)])

    @property
    def constant(self) -> int | None:
        """The value, if it is a constant."""
        return None if any(self.terms) else self.terms.get((), 0)

    def atoms(self) -> Iterator[Atom]:
        return (atom for monomial in self.terms for atom in monomial)

    def calls(self) -> Iterator[Call]:
        """Every call in the expression, inner ones first."""
        for atom in self.atoms():
            if isinstance(atom, Call):
                for argument in atom.arguments:
                    yield from argument.calls()
                yield atom

    def split_multiples(self, divisor: int) -> tuple["Expr", "Expr"]:
        """(q, r) with self = q * divisor + r, where q takes all that it can term by term."""
        whole = {m: c // divisor for m, c in self.terms.items() if c % divisor == 0 or not m}
        quotient = Expr(whole.items())
        return quotient, self - quotient * divisor

    def linear_in(self, leaf: Leaf) -> "tuple[int, Expr] | None":
        """(a, b) with self = a * leaf + b and b free of the leaf, if there are such."""
        slope = self.terms.get((leaf,), 0)
        rest = self - Expr.of(leaf) * slope
        return None if leaf in rest.leaves else (slope, rest)

    def substitute(self, replacements: Mapping[Leaf, "Expr"]) -> "Expr":
        def replaced(atom: Atom) -> Expr:
            if isinstance(atom, Call):
                return call(atom.kind, *(a.substitute(replacements) for a in atom.arguments))
            return replacements.get(atom, Expr.of(atom))

        return sum(
            (product(map(replaced, m)) * coefficient for m, coefficient in self.terms.items()), ZERO
        )

    def __add__(self, other: ExprLike) -> "Expr":
        return Expr([*self.terms.items(), *Expr.of(other).terms.items()])

    def __neg__(self) -> "Expr":
        return self * -1

    def __sub__(self, other: ExprLike) -> "Expr":
        negated = [(monomial, -c) for monomial, c in Expr.of(other).terms.items()]
        return Expr([*self.terms.items(), *negated])

    def __mul__(self, other: ExprLike) -> "Expr":
        if isinstance(other, int):
            return Expr([(monomial, c * other) for monomial, c in self.terms.items()])
        return Expr(
            (tuple(sorted(left + right, key=hash)), a * b)
            for left, a in self.terms.items()
            for right, b in other.terms.items()
        )

    def __floordiv__(self, divisor: ExprLike) -> "Expr":
        return call("div", self, Expr.of(divisor))

    def __mod__(self, divisor: ExprLike) -> "Expr":
        return call("mod", self, Expr.of(divisor))

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int):
            return self.constant == other
        return isinstance(other, Expr) and self.terms == other.terms

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash


def _leaves_of(atom: Atom) -> frozenset[Leaf]:
    if isinstance(atom, Call):
        return frozenset[Leaf]().union(*(argument.leaves for argument in atom.arguments))
    return frozenset((atom,))


ZERO, ONE = Expr(), Expr.of(1)


def product(factors: Iterable[Expr]) -> Expr:
    result = ONE
    for factor in factors:
        result *= factor
    return result


def call(kind: CallKind, *arguments: Expr) -> Expr:
    """A call, folded as far as that needs no knowledge of ranges."""
    first, second = arguments[:2]
    if kind == "select":
        if first.constant is not None:
            return second if first.constant >= 0 else arguments[2]
    elif kind in ("min", "max"):
        if (difference := (first - second).constant) is not None:
            return first if (difference <= 0) == (kind == "min") else second
    elif kind != "dim" and (divisor := second.constant) is not None and divisor > 0:
        quotient, rest = first.split_multiples(divisor)
        if rest.constant is not None:
            return quotient if kind == "div" else rest
        left = Expr.of(Call(kind, (rest, second)))
        return quotient + left if kind == "div" else left
    return Expr.of(Call(kind, arguments))


def ceil_div(value: Expr, divisor: ExprLike) -> Expr:
    return (value + divisor - 1) // divisor


def round_up(value: Expr, granule: int) -> Expr:
    return ceil_div(value, granule) * granule

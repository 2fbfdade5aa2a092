"""Symbolic integers: polynomials over SSA values, with floor division, min, max and select."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, TypeAlias

from xdsl.ir import SSAValue

CallKind: TypeAlias = Literal["div", "mod", "min", "max", "select", "dim", "stride"]
OF_A_BUFFER = ("dim", "stride")
"""The calls that are unknowns, rather than functions of their arguments."""


@dataclass(frozen=True, eq=False)
class Symbol:
    """An integer that no SSA value holds, such as a coordinate of a footprint."""

    name: str


class Call:
    """`div` and `mod` round down; `select(c, a, b)` is a if c >= 0, else b; `dim(buffer, axis)`
    is an extent that no operand gives, and `stride(buffer, axis)` what `sve.stride` gives."""

    __slots__ = ("_hash", "arguments", "kind")
    __match_args__ = ("kind", "arguments")

    def __init__(self, kind: CallKind, arguments: tuple["Expr", ...]):
        self.kind: CallKind = kind
        self.arguments = arguments
        self._hash = hash((kind, arguments))

    @property
    def leaves(self) -> frozenset["Leaf"]:
        return _NO_LEAVES.union(*[each.leaves for each in self.arguments])

    @property
    def size(self) -> int:
        return 1 + sum([each.size for each in self.arguments])

    def __eq__(self, other: object) -> bool:
        return type(other) is Call and self.kind == other.kind and self.arguments == other.arguments

    def __hash__(self) -> int:
        return self._hash


Leaf: TypeAlias = SSAValue | Symbol
Atom: TypeAlias = Leaf | Call
Monomial: TypeAlias = tuple[Atom, ...]
ExprLike: TypeAlias = "Expr | int"

_NO_LEAVES = frozenset[Leaf]()


class Expr:
    """A sum of integer multiples of products of atoms. Equal polynomials compare equal."""

    # Passes make these by the hundred thousand, and `cached_property` takes a lock.
    __slots__ = ("_hash", "_leaves", "_size", "terms")

    def __init__(self, terms: Iterable[tuple[Monomial, int]] = ()):
        total: dict[Monomial, int] = {}
        for monomial, coefficient in terms:
            if combined := total.get(monomial, 0) + coefficient:
                total[monomial] = combined
            else:
                total.pop(monomial, None)
        self.terms: Mapping[Monomial, int] = total
        self._leaves: frozenset[Leaf] | None = None
        self._size: int | None = None
        self._hash: int | None = None

    @property
    def leaves(self) -> frozenset[Leaf]:
        if self._leaves is None:
            self._leaves = _NO_LEAVES.union(
                *[a.leaves if isinstance(a, Call) else (a,) for m in self.terms for a in m]
            )
        return self._leaves

    @property
    def size(self) -> int:
        """How many atoms it takes to write the expression."""
        if self._size is None:
            self._size = sum([a.size if type(a) is Call else 1 for m in self.terms for a in m])
        return self._size

    @staticmethod
    def of(value: "Expr | int | Atom") -> "Expr":
        if isinstance(value, Expr):
            return value
        return _constant(value) if isinstance(value, int) else _of_terms({(value,): 1})

    @property
    def constant(self) -> int | None:
        """The value, if it is a constant."""
        return None if any(self.terms) else self.terms.get((), 0)

    def atoms(self) -> Iterator[Atom]:
        return (atom for monomial in self.terms for atom in monomial)

    def calls(self) -> Iterator[Call]:
        """Every call in the expression, inner ones first."""
        for atom in self.atoms():
            if type(atom) is Call:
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

    def renamed(self, name_of: Callable[[Leaf], Leaf]) -> "Expr":
        """Leaves that differ must get names that differ."""

        def renamed(atom: Atom) -> Atom:
            if isinstance(atom, Call):
                return Call(atom.kind, tuple([each.renamed(name_of) for each in atom.arguments]))
            return name_of(atom)

        if not any(self.terms):
            return self
        return _of_terms({_monomial(*map(renamed, m)): c for m, c in self.terms.items()})

    def _plus(self, other: ExprLike, sign: int) -> "Expr":
        if not (added := Expr.of(other).terms):
            return self
        total = {**self.terms}
        for monomial, coefficient in added.items():
            if combined := total.get(monomial, 0) + sign * coefficient:
                total[monomial] = combined
            else:
                del total[monomial]
        return _of_terms(total)

    def __add__(self, other: ExprLike) -> "Expr":
        return self._plus(other, 1)

    def __neg__(self) -> "Expr":
        return self * -1

    def __sub__(self, other: ExprLike) -> "Expr":
        return self._plus(other, -1)

    def __mul__(self, other: ExprLike) -> "Expr":
        if not isinstance(other, int) and (constant := other.constant) is not None:
            other = constant
        if isinstance(other, int):
            return _of_terms({m: c * other for m, c in self.terms.items()}) if other else ZERO
        return Expr(
            (_monomial(*left, *right), a * b)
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


def _monomial(*atoms: Atom) -> Monomial:
    return tuple(sorted(atoms, key=hash)) if len(atoms) > 1 else atoms


def _of_terms(terms: dict[Monomial, int]) -> Expr:
    """No coefficient may be 0."""
    expr = Expr()
    expr.terms = terms
    return expr


@lru_cache(maxsize=4096, typed=True)
def _constant(value: int) -> Expr:
    return Expr([((), value)])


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
    elif kind not in OF_A_BUFFER and (divisor := second.constant) is not None and divisor > 0:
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

"""isl's answers about integers, kept for the whole process.

Each pass analyses its function anew, unrolled loops repeat themselves, and a search compiles one
kernel many times. With its unknowns numbered, nearly every question has been asked before.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import cast

from .expr import Expr, Leaf, Symbol
from .sets import EVERYTHING, Bounds, Set, Solver


@dataclass(frozen=True, eq=False)
class _Numbered(Symbol):
    limits: Bounds


@cache
def _numbered(number: int, limits: Bounds) -> _Numbered:
    return _Numbered(f"x{number}", limits)


class _Region:
    """The points at which each of some expressions of numbered unknowns is >= 0."""

    def __init__(self, non_negative: tuple[Expr, ...]):
        self.solver = Solver(lambda leaf: cast(_Numbered, leaf).limits)
        self.points: Set = EVERYTHING
        for each in non_negative:
            self.points = self.solver.at_most(0, each, self.points)


_region = lru_cache(maxsize=1024)(_Region)


@lru_cache(maxsize=2**14)
def _bounds(expr: Expr, region: _Region) -> Bounds:
    return region.solver.bounds(expr, region.points)


@lru_cache(maxsize=2**14)
def _is_never_negative(expr: Expr, region: _Region) -> bool:
    return region.solver.at_most(expr, -1, region.points).is_empty()


def forget_answers() -> None:
    """For benchmarks, in which a kernel must compile as if for the first time."""
    for kept in (_region, _bounds, _is_never_negative):
        kept.cache_clear()


class Premises:
    """What follows if each of `non_negative` is >= 0. Not for use under an `operation_budget`."""

    def __init__(self, non_negative: Iterable[Expr], limits: Callable[[Leaf], Bounds]):
        self._limits = limits
        self._numbers: dict[Leaf, Leaf] = {}
        self._region = _region(tuple(self._in_numbers(e, self._numbers) for e in non_negative))

    def _in_numbers(self, expr: Expr, numbers: dict[Leaf, Leaf]) -> Expr:
        def number_of(leaf: Leaf) -> Leaf:
            if (known := numbers.get(leaf)) is None:
                known = numbers[leaf] = _numbered(len(numbers), self._limits(leaf))
            return known

        return expr.renamed(number_of)

    def bounds(self, expr: Expr) -> Bounds:
        return _bounds(self._in_numbers(expr, self._numbers.copy()), self._region)

    def is_never_negative(self, expr: Expr) -> bool:
        return _is_never_negative(self._in_numbers(expr, self._numbers.copy()), self._region)

"""Quick, loose bounds of an expression, which spare isl most questions."""

import math
from collections.abc import Callable

from .expr import Call, Expr, Leaf

Interval = tuple[float, float]
ANY: Interval = (-math.inf, math.inf)
_ONE: Interval = (1, 1)


def _times(a: Interval, b: Interval) -> Interval:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return min(corners), max(corners)


def _floor_divided(value: float, divisor: int) -> float:
    return value if math.isinf(value) else value // divisor


def _of_call(atom: Call, of_leaf: Callable[[Leaf], Interval]) -> Interval:
    if atom.kind == "dim":
        return 0, math.inf
    if atom.kind == "stride":
        return -math.inf, math.inf
    first, second, *others = (interval_of(argument, of_leaf) for argument in atom.arguments)
    divisor = atom.arguments[1].constant or 0
    match atom.kind:
        case "min":
            return min(first[0], second[0]), min(first[1], second[1])
        case "max":
            return max(first[0], second[0]), max(first[1], second[1])
        case "select":
            return min(second[0], others[0][0]), max(second[1], others[0][1])
        case "div" if divisor > 0:
            return _floor_divided(first[0], divisor), _floor_divided(first[1], divisor)
        case "div" if first[0] >= 0 and second[0] > 0:
            return 0, first[1]
        case "mod" if second[0] > 0:
            return 0, second[1] - 1
        case _:
            return ANY


def interval_of(expr: Expr, of_leaf: Callable[[Leaf], Interval]) -> Interval:
    least = greatest = 0
    for monomial, coefficient in expr.terms.items():
        term = _ONE
        for atom in monomial:
            factor = _of_call(atom, of_leaf) if isinstance(atom, Call) else of_leaf(atom)
            term = factor if term is _ONE else _times(term, factor)
        low, high = coefficient * term[0], coefficient * term[1]
        if low > high:
            low, high = high, low
        least, greatest = least + low, greatest + high
    return least, greatest

"""Sets of integer points, through isl. Every variable is a named isl parameter."""

from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager
from functools import lru_cache, partial, reduce

import islpy as isl

from .expr import ONE, ZERO, Atom, Call, Expr, ExprLike, Leaf, Symbol, call, ceil_div, product

Set = isl.Set
Bounds = tuple[int | None, int | None]

EVERYTHING = Set("{ : }")
NOTHING = Set("{ : false }")

_PARAM = isl.dim_type.param
_MAX_SUBTRACTION_WEIGHT = 128
_MAX_PIECES = 4
_MAX_CASES = 16
"""A product of two unknowns is split into cases if one of them takes at most this many values."""


class TooComplexError(Exception):
    """isl has used up its budget."""


@contextmanager
def operation_budget(operations: int) -> Generator[None]:
    """Bound isl's work, some of which is exponential. It counts steps, so every machine agrees."""
    # What an earlier kernel left in these caches must not save this one any steps.
    _parameter.cache_clear()
    _val.cache_clear()
    _constant.cache_clear()
    context = isl.DEFAULT_CONTEXT
    context.reset_operations()
    context.set_max_operations(operations)
    try:
        yield
    except isl.Error as error:
        raise TooComplexError from error
    finally:
        context.set_max_operations(0)


def is_on_a_budget() -> bool:
    return isl.DEFAULT_CONTEXT.get_max_operations() > 0


@lru_cache(maxsize=1024)
def _parameter(name: str) -> isl.PwAff:
    return isl.PwAff(f"[{name}] -> {{ [({name})] }}")


@lru_cache(maxsize=1024)
def _val(value: int) -> isl.Val:
    return isl.Val(str(value))


@lru_cache(maxsize=1024)
def _constant(value: int) -> isl.PwAff:
    return isl.PwAff.val_on_domain(EVERYTHING, _val(value))


def _integer(value: isl.Val) -> int | None:
    return int(str(value)) if value.is_int() else None


def intersection(sets: Iterable[Set]) -> Set:
    return reduce(Set.intersect, sets, EVERYTHING)


def union(sets: Iterable[Set]) -> Set:
    return reduce(Set.union, sets, NOTHING).coalesce()


def difference(points: Set, removed: Set, otherwise: Set) -> Set:
    """`points` without `removed`; or `otherwise`, the caller's safe answer, if that is too hard.

    Subtraction is exponential in the pieces and divisions of the sets, and can take isl minutes.
    """

    def weight(each: Set) -> int:
        return sum((1 + piece.dim(isl.dim_type.div)) ** 2 for piece in each.get_basic_sets())

    if weight(points) * weight(removed) > _MAX_SUBTRACTION_WEIGHT:
        return otherwise
    return points.subtract(removed).coalesce()


def _readable_quotient(dividend: Expr, divisor: int) -> Expr:
    """isl may write (n + 31) div 32 as -(-n div 32), or by way of 31n div 32."""
    whole = Expr(
        (m, (2 * c + divisor - 1) // (2 * divisor)) for m, c in dividend.terms.items() if m
    )
    rest = dividend - whole * divisor
    if all(coefficient < 0 for monomial, coefficient in rest.terms.items() if monomial):
        return whole - ceil_div(-rest, divisor)
    return whole + rest // divisor


class Solver:
    """Translates expressions to isl and back.

    What is not quasi-affine becomes an unknown of its own, so answers err on the side of "maybe".
    """

    def __init__(self, limits: Callable[[Leaf], Bounds]):
        self._limits = limits
        self._names: dict[Expr, str] = {}
        self._unknowns: dict[str, Expr] = {}
        self._atoms: dict[Atom, isl.PwAff] = {}
        self._monomials: dict[tuple[tuple[Atom, ...], int], tuple[isl.PwAff, Set]] = {}
        """By the `id` of the set in which each holds. The set is kept so that its `id` is too."""

    def _name(self, unknown: Expr) -> str:
        name = self._names.setdefault(unknown, f"v{len(self._names)}")
        self._unknowns[name] = unknown
        return name

    def _variable(self, unknown: Expr) -> isl.PwAff:
        return _parameter(self._name(unknown))

    def _atom(self, atom: Atom, within: Set) -> isl.PwAff:
        if (known := self._atoms.get(atom)) is not None:
            return known
        if isinstance(atom, Call):
            result = self._call(atom, within)
            if any(len(m) > 1 for a in atom.arguments for m in a.terms) or any(
                inner not in self._atoms for a in atom.arguments for inner in a.atoms()
            ):
                return result  # Cases of a product hold only inside `within`.
        else:
            result = self._variable(Expr.of(atom))
            least, greatest = self._limits(atom)
            if least is not None:
                result = result.intersect_params(result.ge_set(_constant(least)))
            if greatest is not None:
                result = result.intersect_params(result.le_set(_constant(greatest)))
        self._atoms[atom] = result
        return result

    def _call(self, atom: Call, within: Set) -> isl.PwAff:
        if atom.kind == "dim":
            extent = self._variable(Expr.of(atom))
            return extent.intersect_params(extent.nonneg_set())
        divisor = atom.arguments[1].constant
        if atom.kind == "stride" or (atom.kind in ("div", "mod") and (divisor or 0) < 1):
            return self._variable(Expr.of(atom))
        first, second, *others = (self._function(argument, within) for argument in atom.arguments)
        match atom.kind:
            case "div":
                return first.div(second).floor()
            case "mod":
                return first.mod_val(_val(divisor or 1))
            case "min":
                return first.min(second)
            case "max":
                return first.max(second)
            case "select":
                chosen = second.intersect_params(first.nonneg_set())
                return chosen.union_add(others[0].intersect_params(first.neg().pos_set()))

    def _product(self, factors: tuple[Atom, ...], within: Set) -> isl.PwAff:
        if len(factors) < 2:
            return self._atom(factors[0], within) if factors else _constant(1)
        choices: list[tuple[range, int]] = []
        for position, factor in enumerate(factors):
            least, greatest = self.bounds(Expr.of(factor), within)
            if least is not None and greatest is not None and greatest - least < _MAX_CASES:
                choices.append((range(least, greatest + 1), position))
        if not choices:
            return self._variable(product(map(Expr.of, factors)))
        values, position = min(choices, key=lambda choice: len(choice[0]))
        split = self._atom(factors[position], within)
        others = self._product(factors[:position] + factors[position + 1 :], within)
        cases = (
            others.scale_val(_val(value)).intersect_params(split.eq_set(_constant(value)))
            for value in values
        )
        return reduce(isl.PwAff.union_add, cases)

    def _monomial(self, factors: tuple[Atom, ...], within: Set) -> isl.PwAff:
        if len(factors) == 1 and (known := self._atoms.get(factors[0])) is not None:
            return known
        if (key := (factors, id(within))) not in self._monomials:
            self._monomials[key] = self._product(factors, within), within
        return self._monomials[key][0]

    def _function(self, expr: Expr, within: Set) -> isl.PwAff:
        terms = (self._monomial(m, within).scale_val(_val(c)) for m, c in expr.terms.items() if m)
        return reduce(isl.PwAff.add, terms, _constant(expr.terms.get((), 0)))

    def at_most(self, lesser: ExprLike, greater: ExprLike, within: Set = EVERYTHING) -> Set:
        """The points of `within` where lesser <= greater."""
        return within.intersect(self._function(Expr.of(greater) - lesser, within).nonneg_set())

    def equal(self, left: ExprLike, right: ExprLike, within: Set = EVERYTHING) -> Set:
        return within.intersect(self._function(Expr.of(left) - right, within).zero_set())

    def in_range(self, value: Expr, start: ExprLike, stop: ExprLike, within: Set) -> Set:
        return self.at_most(value + 1, stop, self.at_most(start, value, within))

    def bounds(self, expr: Expr, within: Set) -> Bounds:
        """The least and greatest value; None where there is no such bound or no point."""
        if expr.constant is not None:
            return expr.constant, expr.constant
        # isl refuses the extremes of a function whose pieces it has written with fractions.
        values = Set.from_pw_aff(self._function(expr, within).intersect_params(within))
        return _integer(values.dim_min_val(0)), _integer(values.dim_max_val(0))

    def _variables(self, points: Set) -> list[tuple[int, Expr]]:
        positions = reversed(range(points.dim(_PARAM)))
        return [(i, self._unknowns[points.get_dim_name(_PARAM, i) or ""]) for i in positions]

    def unknowns(self, points: Set) -> list[Expr]:
        return [unknown for _, unknown in self._variables(points.drop_unused_params())]

    def forget(self, points: Set, is_gone: Callable[[Leaf], bool]) -> Set:
        """Allow any value for each unknown that involves such a leaf."""
        for position, unknown in self._variables(points):
            if any(map(is_gone, unknown.leaves)):
                points = points.project_out(_PARAM, position, 1)
        return points.coalesce()

    def rename(self, points: Set, old: Leaf, new: Leaf) -> Set:
        """`new` must not appear in the set yet."""
        points = points.drop_unused_params()
        position = points.find_dim_by_name(_PARAM, self._name(Expr.of(old)))
        if position < 0:
            return points
        return points.set_dim_name(_PARAM, position, self._name(Expr.of(new)))

    def greatest(self, value: Expr, points: Set, default: Expr, within: Set) -> Expr | None:
        """The greatest `value` in `points`, for each choice of the unknowns that it does not
        involve; `default` where there is no point. The result is valid inside `within`.

        If the exact answer has many cases, the result is a simpler upper bound, or None.
        """
        result = Symbol("greatest")
        points = self.forget(self.equal(Expr.of(result), value, points), value.leaves.__contains__)
        position = points.find_dim_by_name(_PARAM, self._name(Expr.of(result)))
        moved = points.from_params().move_dims(isl.dim_type.set, 0, _PARAM, position, 1)
        function = moved.intersect_params(within).dim_max(0)
        otherwise = self._function(default, within).intersect_params(
            within.subtract(function.domain())
        )
        function = function.union_add(otherwise).coalesce()
        if function.n_piece() > _MAX_PIECES:
            return self._upper_bound(function, within)
        return self._piecewise(function, within)

    def _upper_bound(self, function: isl.PwAff, within: Set) -> Expr | None:
        values = dict.fromkeys(self._affine(piece) for _, piece in function.get_pieces())
        valid = [v for v in values if function.gt_set(self._function(v, within)).is_empty()]
        return reduce(lambda a, b: call("min", a, b), valid[:_MAX_PIECES]) if valid else None

    def _piecewise(self, function: isl.PwAff, within: Set) -> Expr:
        """The shortest form we can find: one piece, a min or max of two, or a chain of selects."""
        pieces = [(where, self._affine(piece)) for where, piece in function.get_pieces()]
        values = list(dict.fromkeys(value for _, value in pieces))
        pairs = [(a, b) for i, a in enumerate(values) for b in values[:i]]
        candidates = [*values, *(call(k, a, b) for a, b in pairs for k in ("min", "max"))]
        for candidate in candidates:
            if function.ne_set(self._function(candidate, within)).is_empty():
                return candidate
        if not pieces:
            return ZERO
        where, value = pieces[0]
        rest = function.subtract_domain(where)
        condition = self._condition(where.gist(function.domain()))
        return call("select", condition, value, self._piecewise(rest, within))

    def _condition(self, points: Set) -> Expr:
        """An expression that is >= 0 exactly at `points`."""
        parts = (reduce(partial(call, "min"), sides or [ONE]) for sides in self.pieces(points))
        return reduce(partial(call, "max"), parts)

    def pieces(self, points: Set) -> list[list[Expr]]:
        """For each convex piece of `points`, the expressions that are >= 0 in it."""

        def conjunction(part: isl.BasicSet) -> list[Expr]:
            sides: list[Expr] = []
            for constraint in part.get_constraints():
                side = self._affine(constraint.get_aff())
                sides += [side, -side] if constraint.is_equality() else [side]
            return sides

        return list(map(conjunction, points.compute_divs().coalesce().get_basic_sets()))

    def _affine(self, affine: isl.Aff) -> Expr:
        """floor(affine), as an expression."""
        denominator = affine.get_denominator_val()

        def scaled(value: isl.Val) -> int:
            return _integer(value.mul(denominator)) or 0

        total = Expr.of(scaled(affine.get_constant_val()))
        for i in range(affine.dim(_PARAM)):
            unknown = self._unknowns[affine.get_dim_name(_PARAM, i) or ""]
            total += unknown * scaled(affine.get_coefficient_val(_PARAM, i))
        for i in range(affine.dim(isl.dim_type.div)):
            if coefficient := scaled(affine.get_coefficient_val(isl.dim_type.div, i)):
                total += self._affine(affine.get_div(i)) * coefficient
        return _readable_quotient(total, _integer(denominator) or 1)

"""Comparisons of indices with a scalar that may be huge, such as a window of 2^63 - 1 for "none".

    i - j < window      ->      i - j < max(min(window, limit), -limit)

No index comes near the limit, so the outcome stays. The comparison can then be rearranged, solved
for a loop's bounds or narrowed to a lane without overflow.
"""

from xdsl.dialects import arith, func, memref, scf, tensor
from xdsl.dialects.builtin import IndexType, i64
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue

from ..analysis.expr import ZERO, Atom, Call, Expr, call
from ..analysis.formulas import Formula, reads_in
from ..analysis.indices import Indices, varies_in
from ..analysis.structure import counter_of
from ..dialects import asc
from ..dialects.stock import is_shaped
from .emitter import Emitter, insert_before

_PAST_EXTENTS = 2**60
_MOST_INDEX = 2**63 - 1
_MOST_IN_LANE = 2**31 - 1


def _clamped(value: Expr, least: Expr, greatest: Expr) -> Expr:
    return call("max", call("min", value, greatest), least)


def _saturated_difference(a: Expr, b: Expr) -> Expr:
    """No step of it overflows, once `a` and `b` are computed."""
    limit, room = Expr.of(_PAST_EXTENTS), Expr.of(_MOST_INDEX - _PAST_EXTENTS)
    return _clamped(a, call("max", b, -room - 1) - limit, call("min", b, room) + limit) - b


def _extents_in(indices: Indices) -> set[Atom]:
    """What the function's shapes, slices and loops are sums of."""
    values: list[SSAValue] = []
    for op in indices.function.walk():
        if isinstance(op, tensor.DimOp | memref.DimOp):
            values += op.results
        elif isinstance(op, scf.ForOp):
            values += (counter_of(op), op.lb, op.ub)
        elif op.dialect_name() in ("tensor", "memref") and any(map(is_shaped, op.results)):
            values += (each for each in op.operands if each.type == IndexType())
    return {atom for value in values for atom in indices.expr(value).atoms()}


class _Saturator:
    def __init__(self, function: func.FuncOp):
        self._indices = Indices(function)
        self._emitter, self._extents = Emitter(self._indices), _extents_in(self._indices)

    def _is_small(self, term: Expr, at: Operation) -> bool:
        def is_extent(atom: Atom) -> bool:
            if atom in self._extents or not isinstance(atom, Call):
                return atom in self._extents
            return atom.kind == "dim" or all(self._is_small(each, at) for each in atom.arguments)

        return self._indices.lies_in(term, -_PAST_EXTENTS, _PAST_EXTENTS, at) or (
            term.constant is None and all(map(is_extent, term.atoms()))
        )

    def _huge_part(self, side: Expr, generic: GenericOp) -> Expr:
        terms = (Expr([term]) for term in side.terms.items())
        scalars = (term for term in terms if not varies_in(term, generic))
        return sum((term for term in scalars if not self._is_small(term, generic)), ZERO)

    def _pinned(self, value: Expr, generic: GenericOp) -> Expr:
        """It stands outside all the loops that it can, where analyses see only its range."""
        if value.constant is not None:
            return value
        last = self._emitter.index(value, generic).owner
        assert isinstance(last, Operation)
        assert last.next_op is not None
        bound = asc.BoundOp(last.results[0], -_PAST_EXTENTS, _PAST_EXTENTS)
        return Expr.of(insert_before(last.next_op, bound, "saturated").result)

    def saturate(self, test: arith.CmpiOp, generic: GenericOp) -> None:
        sides = [self._indices.expr(each) for each in test.operands]
        left, right = huge = [self._huge_part(side, generic) for side in sides]
        if huge == [ZERO, ZERO] or not varies_in(sides[0] - sides[1], generic):
            return
        limit = Expr.of(_PAST_EXTENTS)
        if ZERO in huge:
            tame = [_clamped(each, -limit, limit) for each in huge]
        elif arith.CMPI_COMPARISON_OPERATIONS[test.predicate.value.data][0] != "u":
            tame = [_saturated_difference(left, right), ZERO]
        else:
            return
        test.operands = [
            self._emitter.index(side - old + self._pinned(new, generic), test)
            for side, old, new in zip(sides, huge, tame, strict=True)
        ]


def saturate_scalars(function: func.FuncOp) -> None:
    """Bring what generics compare indices with into 61 bits, unless it is there already."""
    tests = [
        (op, generic)
        for op in function.walk()
        if isinstance(op, arith.CmpiOp) and op.lhs.type in (IndexType(), i64)
        if isinstance(generic := op.parent_op(), GenericOp)
    ]
    if tests:
        saturator = _Saturator(function)
        for test, generic in tests:
            saturator.saturate(test, generic)


_Addends = tuple[Formula | None, Formula | None]


def _combined(name: str, a: Formula | None, b: Formula | None) -> Formula | None:
    if b is None or b.number == 0:
        return a
    if a is None:
        return b if name == "arith.addi" else b.constant(0) - b
    return a.apply(name, b)


def _addends(value: Formula) -> _Addends:
    """The part of a sum that differs between lanes, and the scalar part."""
    if value.is_uniform:
        return None, value
    if value.name not in ("arith.addi", "arith.subi"):
        return value, None
    (a, a_scalar), (b, b_scalar) = map(_addends, value.operands)
    return _combined(value.name, a, b), _combined(value.name, a_scalar, b_scalar)


def _within(scalar: Formula, limit: int) -> Formula:
    if (number := scalar.number) is not None:
        return scalar.constant(max(min(number, limit), -limit - 1))
    return scalar.apply("arith.minsi", limit).apply("arith.maxsi", -limit - 1)


def fitted_to_lanes(test: Formula) -> Formula:
    """A comparison of indices whose scalars are summed in 64 bits, and then saturated to a lane."""
    if test.name != "arith.cmpi" or test.is_uniform or test.operands[0].type != IndexType():
        return test
    predicate, (a, b) = test.predicate, test.operands
    (left, left_scalar), (right, right_scalar) = _addends(a), _addends(b)
    scalars = [each.number for each in (left_scalar, right_scalar) if each]
    if all(each is not None and abs(each) <= _MOST_IN_LANE // 2 for each in scalars):
        return test
    has_data = test.recurs or reads_in([test])
    if predicate[0] == "u" or (left and right and has_data):
        a, b = (_within(each, _MOST_IN_LANE) if each.is_uniform else each for each in (a, b))
        return a.compare(predicate, b)
    # The scalar joins the side that has one already, which is often the same along a row.
    if left is None or (right and not right_scalar):
        left, right, left_scalar, right_scalar = right, left, right_scalar, left_scalar
        predicate = predicate.translate(str.maketrans("gl", "lg"))
    rest = _combined("arith.subi", right_scalar, left_scalar) or a.constant(0)
    assert left is not None
    if right is None:
        return left.compare(predicate, _within(rest, _MOST_IN_LANE))
    return left.compare(predicate, right + _within(rest, _MOST_IN_LANE // 2))

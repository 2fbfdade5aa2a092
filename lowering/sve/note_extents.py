"""`sve-note-extents`: keep what `linalg` requires of the arguments' extents, for the C to state.

    linalg.matmul ins(%a, %b)   ->   sve.extents = affine_set<()[s0, s1, s2, s3] : (s1 - s2 == 0)>

It notes what is linear in the arguments, outside branches. So it may miss a requirement.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

from xdsl.dialects import bufferization, func, scf, tensor
from xdsl.dialects.builtin import AffineSetAttr
from xdsl.ir import Operation
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstraintExpr,
    AffineConstraintKind,
    AffineDimExpr,
    AffineExpr,
    AffineSet,
)
from xdsl.utils.disjoint_set import DisjointSet

from ...analysis.expr import ZERO, Atom, Call, Expr, call, product
from ...analysis.indices import Indices
from ...analysis.intervals import interval_of
from ...analysis.structure import all_ops, ancestors
from ...dialects import sve
from ...dialects.linalg_structure import Structure, structure_of
from ...dialects.stock import is_shaped
from ...passes.base import FunctionPass
from ...passes.shapes import Cast, Expand, Shapes, Slice, mixed, reassociation_of
from ..signature import bufferize_signature
from ..windows import Windows

Relation = tuple[Expr, AffineConstraintKind, Expr]
_EQUALS, _AT_LEAST = AffineConstraintKind.eq, AffineConstraintKind.ge


def _last_index(index: AffineExpr, extents: dict[int, Expr]) -> Expr | None:
    """None unless it grows with the loops, whose extents are known."""
    if isinstance(index, AffineDimExpr):
        return extents[index.position] - 1 if index.position in extents else None
    if not isinstance(index, AffineBinaryOpExpr):
        return Expr.of(index.eval((), ()))
    a, b = _last_index(index.lhs, extents), _last_index(index.rhs, extents)
    if a is None or b is None:
        return None
    if index.kind == AffineBinaryOpKind.Add:
        return a + b
    scaled = {AffineBinaryOpKind.Mul: a * b, AffineBinaryOpKind.FloorDiv: a // b}
    return scaled.get(index.kind) if (b.constant or 0) > 0 else None


def _of_structure(windows: Windows, structure: Structure) -> Iterator[Relation]:
    operands, extents = structure.operands, dict[int, Expr]()
    for loop in range(len(structure.reduces)):
        for position, axis in structure.axes_of(loop):
            own = windows.extent(operands[position], axis)
            yield extents.setdefault(loop, own), _EQUALS, own
    for operand, map_ in zip(operands, structure.maps, strict=True):
        for axis, index in enumerate(map_.results):
            last = None if isinstance(index, AffineDimExpr) else _last_index(index, extents)
            if last is not None:
                yield windows.extent(operand, axis), _AT_LEAST, last + 1


def _required_by(windows: Windows, op: Operation) -> Iterator[Relation]:
    if (structure := structure_of(op)) is not None:
        yield from _of_structure(windows, structure)
    elif isinstance(op, Cast | bufferization.MaterializeInDestinationOp):
        shapes = map(windows.shape, filter(is_shaped, [*op.operands, *op.results][:2]))
        yield from ((a, _EQUALS, b) for a, b in zip(*shapes, strict=True))
    elif isinstance(op, Expand):
        whole, parts = windows.shape(op.operands[0]), windows.shape(op.results[0])
        for extent, group in zip(whole, reassociation_of(op), strict=True):
            yield extent, _EQUALS, product(parts[axis] for axis in group)
    elif isinstance(op, Slice | tensor.InsertSliceOp):
        starts, sizes, steps = (
            map(windows.expr, mixed(static, dynamic))
            for static, dynamic in (
                (op.static_offsets, op.offsets),
                (op.static_sizes, op.sizes),
                (op.static_strides, op.strides),
            )
        )
        whole = windows.shape(op.operands[isinstance(op, tensor.InsertSliceOp)])
        for extent, start, size, step in zip(whole, starts, sizes, steps, strict=True):
            yield from ((size, _AT_LEAST, ZERO), (start, _AT_LEAST, ZERO))
            yield extent, _AT_LEAST, start + (size - 1) * step + 1


def _without_quotient(slack: Expr) -> Expr:
    """One that is negative just where `slack` is."""
    for monomial, sign in slack.terms.items():
        match monomial:
            case (Call("div", (dividend, divisor)),) if abs(sign) == 1 and divisor.constant:
                rest = (slack - call("div", dividend, divisor) * sign) * divisor
                return rest + dividend if sign > 0 else rest + divisor - 1 - dividend
            case _:
                pass
    return slack


class _Constraints:
    """Each is kept once, and only if the others do not plainly imply it."""

    def __init__(self, indices: Indices):
        self._equal, self._known = DisjointSet[Expr](), set[Expr]()
        self._zeros, self._least = list[Expr](), dict[Expr, int]()
        numbers = (
            Expr.of(value) if axis is None else indices.shape(value)[axis]
            for value, axis in sve.size_arguments(indices.function)
        )
        self._symbols: dict[Atom, int] = {next(x.atoms()): n for n, x in enumerate(numbers)}

    def _is_linear(self, expr: Expr) -> bool:
        return all(len(x) < 2 and self._symbols.keys() >= set(x) for x in expr.terms)

    def _add_slack(self, slack: Expr) -> None:
        slack = _without_quotient(slack)
        if self._is_linear(slack) and interval_of(slack, lambda _: (-inf, inf))[0] < 0:
            varying = slack - (constant := slack.terms.get((), 0))
            self._least[varying] = max(self._least.get(varying, -constant), -constant)

    def add(self, left: Expr, kind: AffineConstraintKind, right: Expr) -> None:
        if kind == _EQUALS and self._is_linear(left) and self._is_linear(right):
            for each in {left, right} - self._known:
                self._equal.add(each)
                self._known.add(each)
            if self._equal.union(left, right):
                self._zeros.append(left - right)
            return
        self._add_slack(left - right)
        if kind == _EQUALS:
            self._add_slack(right - left)

    def _affine(self, expr: Expr) -> AffineExpr:
        terms = (
            AffineExpr.symbol(self._symbols[x[0]]) * factor if x else AffineExpr.constant(factor)
            for x, factor in expr.terms.items()
        )
        return sum(terms, AffineExpr.constant(0))

    def as_set(self) -> AffineSet:
        sides = [(_EQUALS, each) for each in self._zeros]
        sides += [(_AT_LEAST, varying - least) for varying, least in self._least.items()]
        zero = AffineExpr.constant(0)
        constraints = (AffineConstraintExpr(kind, self._affine(x), zero) for kind, x in sides)
        return AffineSet(0, len(self._symbols), tuple(constraints))


@dataclass(frozen=True)
class NoteExtentsPass(FunctionPass):
    name = "sve-note-extents"

    def rewrite(self, function: func.FuncOp) -> bool:
        if sve.EXTENTS_ATTR in function.attributes or not sve.size_arguments(function):
            return False
        copy, shapes = function.clone(), Shapes()
        bufferize_signature(copy, shapes)
        windows, found = Windows(indices := Indices(copy), shapes), _Constraints(indices)
        for op in all_ops(copy):
            if all(isinstance(each, scf.ForOp | func.FuncOp) for each in ancestors(op)):
                for relation in _required_by(windows, op):
                    found.add(*relation)
        if (required := found.as_set()).constraints:
            function.attributes[sve.EXTENTS_ATTR] = AffineSetAttr(required)
        return False  # No op has changed.

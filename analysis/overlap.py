"""Whether two memrefs, such as blocks of one matrix, surely have no element in common."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation, SSAValue

from ..dialects.stock import shape_of
from .conflicts import identity_of, root_behind
from .expr import ONE, ZERO, Expr, Symbol
from .indices import Indices
from .sets import TooComplexError, operation_budget

_BUDGET = 300_000
"""In isl's operations."""


class _Range(NamedTuple):
    start: Expr
    size: Expr
    step: Expr


def _ranges_of(indices: Indices, view: memref.SubviewOp) -> list[_Range]:
    def listed(static: Sequence[int], dynamic: Sequence[SSAValue]) -> list[Expr]:
        given = map(indices.expr, dynamic)
        return [next(given) if each == DYNAMIC_INDEX else Expr.of(each) for each in static]

    starts = listed(view.static_offsets.get_values(), view.offsets)
    sizes = listed(view.static_sizes.get_values(), view.sizes)
    return list(map(_Range, starts, sizes, listed(view.static_strides.get_values(), view.strides)))


def _part_of(indices: Indices, buffer: SSAValue) -> tuple[SSAValue, list[_Range]]:
    """The memref that it is cut from, and what it takes of each axis of that."""
    while isinstance(buffer.owner, memref.CastOp):
        buffer = buffer.owner.source
    if not isinstance(view := buffer.owner, memref.SubviewOp):
        return buffer, [_Range(ZERO, extent, ONE) for extent in indices.shape(buffer)]
    (whole, outer), inner = _part_of(indices, view.source), _ranges_of(indices, view)
    if len(shape_of(view.source)) != len(outer):  # It has dropped axes.
        return view.source, inner
    return whole, [
        _Range(a.start + b.start * a.step, b.size, a.step * b.step)
        for a, b in zip(outer, inner, strict=True)
    ]


def are_apart(indices: Indices, first: SSAValue, second: SSAValue, at: Operation) -> bool:
    """The arguments of a function are taken not to overlap, and subviews to be in bounds."""
    roots = root_behind(first), root_behind(second)
    if roots[0] is None or roots[1] is None:
        return False
    if identity_of(roots[0]) != identity_of(roots[1]):
        return True
    (whole, ours), (other, theirs) = (_part_of(indices, each) for each in (first, second))
    if whole is not other:
        return False
    solver, shared = indices.solver, indices.context(at)
    try:
        with operation_budget(_BUDGET):
            for axis, pair in enumerate(zip(ours, theirs, strict=True)):
                places = list[Expr]()
                for side, each in enumerate(pair):
                    number = Expr.of(Symbol(f"element{side}_{axis}"))
                    shared = solver.in_range(number, 0, each.size, shared)
                    places.append(each.start + number * each.step)
                shared = solver.equal(places[0], places[1], shared)
            return shared.is_empty()
    except TooComplexError:
        return False

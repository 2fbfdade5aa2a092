"""The masks in a loop, and the trips in which each lets some element through.

A mask is a select in a `linalg.generic` that puts one value for all elements, the fill, in place of
others. Its condition compares indices, so isl can tell where it holds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import takewhile

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import IndexType
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Operation, SSAValue

from ..dialects import asc
from ..targets.chips import VECTOR_CORES_PER_CUBE
from .expr import CallKind, Expr, call
from .formulas import Formula, in_order
from .indices import Indices, integer_constant, varies_in
from .nests import Nest, try_read_nest
from .sets import EVERYTHING, NOTHING, Set, TooComplexError, operation_budget
from .slices import sources_within
from .structure import ancestors, counter_of, is_defined_in, ops_in

_BUDGET = 500_000
"""In isl's operations, for one mask and one loop."""


@dataclass(frozen=True)
class Window:
    """The counter lies from `least` to `greatest`. None leaves that end where it is."""

    least: Expr | None
    greatest: Expr | None

    def __and__(self, other: "Window") -> "Window":
        def tighter(kind: CallKind, a: Expr | None, b: Expr | None) -> Expr | None:
            return call(kind, a, b) if a and b else a or b

        least = tighter("max", self.least, other.least)
        return Window(least, tighter("min", self.greatest, other.greatest))


@dataclass(frozen=True)
class Mask:
    select: Operation
    fill: int
    """Which of its operands the select gives in all trips outside `window`."""
    window: Window


def _extent(indices: Indices, buffer: SSAValue, axis: int) -> Expr:
    view, shape = buffer.owner, indices.shape(buffer)
    if not isinstance(view, memref.SubviewOp) or shape[axis].constant is not None:
        return shape[axis]
    return indices.expr(view.sizes[sum(each.constant is None for each in shape[:axis])])


class _Elements:
    """The points at which a generic runs its body within one loop."""

    def __init__(self, indices: Indices, nest: Nest, loop: scf.ForOp):
        self._indices, self._solver, self._nest, self._loop = indices, indices.solver, nest, loop

    def _where(self, condition: SSAValue, holds: bool) -> Set:
        """At least the points at which `condition` has that value."""
        op = condition.owner
        if (constant := integer_constant(condition)) is not None:
            return EVERYTHING if bool(constant) == holds else NOTHING
        if isinstance(op, arith.AndIOp | arith.OrIOp):
            left, right = (self._where(each, holds) for each in op.operands)
            is_both = isinstance(op, arith.AndIOp) == holds
            return left.intersect(right) if is_both else left.union(right)
        if isinstance(op, arith.XOrIOp):
            one, other = (
                self._where(op.lhs, left).intersect(self._where(op.rhs, left != holds))
                for left in (True, False)
            )
            return one.union(other)
        if (slack := self._indices.condition(condition, self._nest.op)) is None:
            return EVERYTHING
        return self._solver.at_most(0, slack) if holds else self._solver.at_most(slack, -1)

    def _domain(self, condition: SSAValue) -> Set:
        indices, solver, loop = self._indices, self._solver, self._loop
        around = takewhile(lambda op: op is not loop, ancestors(self._nest.op))
        points, counters, sizes = EVERYTHING, set[SSAValue](), list[SSAValue]()
        for op in around:
            if isinstance(op, scf.ForOp):
                points = indices.counter_values(op, points)
                counters.add(counter_of(op))
            elif isinstance(op, asc.VectorCoresOp):
                points = solver.in_range(Expr.of(op.half), 0, VECTOR_CORES_PER_CUBE, points)
        for op in self._nest.op.walk():
            if isinstance(op, IndexOp):
                extent = _extent(indices, *self._nest.extents[op.dim.value.data][0])
                points = solver.in_range(Expr.of(op.result), 0, extent, points)
                sizes += (leaf for leaf in extent.leaves if isinstance(leaf, SSAValue))
        # Of the size of a tile or of a vector core's share the range is enough; their formulas
        # would only add cases.
        places, extents = sources_within([condition], loop), sources_within(sizes, loop)
        for op in ops_in(loop, asc.BoundOp):
            formula, sources = indices.expr(op.value), sources_within([op.value], loop)
            is_place = counter_of(loop) in sources or not varies_in(formula, loop)
            if (op.result in places and is_place) or (
                op.result in places | extents and counters & sources
            ):
                points = solver.equal(Expr.of(op.result), formula, points)
        return points

    def trips(self, condition: SSAValue, holds: bool) -> list[list[Expr]]:
        """The pieces of a set that has each trip in which `condition` has that value somewhere."""
        domain, counter = self._domain(condition), counter_of(self._loop)
        points = domain.intersect(self._where(condition, holds))
        some, all_ = (
            self._solver.forget(
                each, lambda leaf: leaf is not counter and is_defined_in(leaf, self._loop)
            )
            for each in (points, domain)
        )
        return self._solver.pieces(some.remove_divs().coalesce().gist(all_.remove_divs()))


def _end(
    indices: Indices, pieces: Sequence[Sequence[Expr]], loop: scf.ForOp, sign: int
) -> Expr | None:
    """A limit to `sign` times the counter in the pieces."""
    counter, start, stop = counter_of(loop), indices.start(loop), indices.stop(loop)
    everything, nothing = (stop, start - 1) if sign > 0 else (-start, -stop)
    ends, is_bounded = list[Expr](), False
    for piece in pieces:
        lines = list(filter(None, (side.linear_in(counter) for side in piece)))
        guards = [rest for slope, rest in lines if not slope]
        if limits := [rest // abs(slope) for slope, rest in lines if slope * sign < 0]:
            ends.append(reduce(partial(call, "min"), limits))
            is_bounded = True
        elif guards and len(pieces) > 1:
            ends.append(call("select", reduce(partial(call, "min"), guards), everything, nothing))
        else:
            return None
    return reduce(partial(call, "max"), ends) if is_bounded else None


def _fills(select: Formula) -> Iterator[int]:
    return (position for position in (2, 1) if select.operands[position].is_uniform)


def masks_in(indices: Indices, loop: scf.ForOp) -> Iterator[Mask]:
    """Those that may hide all of some trips at either end of the loop."""
    counter = counter_of(loop)
    for nest in filter(None, map(try_read_nest, loop.walk())):
        if counter.type != IndexType() or nest.op.results:
            continue
        for select in (each for each in in_order(nest.values) if each.name == "arith.select"):
            condition = select.origin.operands[0]
            if counter not in sources_within([condition], loop):
                continue
            for fill in _fills(select):
                try:
                    with operation_budget(_BUDGET):
                        pieces = _Elements(indices, nest, loop).trips(condition, fill == 2)
                except TooComplexError:
                    continue
                least, greatest = (_end(indices, pieces, loop, sign) for sign in (-1, 1))
                if least is not None or greatest is not None:
                    yield Mask(select.origin, fill, Window(least and -least, greatest))

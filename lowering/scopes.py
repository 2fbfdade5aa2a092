"""Writing a nest of loops, with each value in the outermost loop where its operands exist."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from xdsl.dialects.builtin import IndexType, IntegerType
from xdsl.ir import Operation, SSAValue

from ..analysis.expr import ONE, ZERO, Expr, ceil_div
from ..analysis.formulas import Formula
from ..analysis.structure import carried_by, counter_of, terminator_of
from ..dialects.memory import name_of
from ..passes.emitter import Emitter, insert_before
from ..passes.generics import write_formulas

Values = Sequence[SSAValue]


def stem_of(buffer: SSAValue) -> str | None:
    """A name for a register that holds part of the buffer."""
    return name_of(buffer).removesuffix("_ub").lstrip("0123456789") or None


@dataclass
class _Scope:
    anchor: Operation
    """New ops go before it."""
    positions: Mapping[int, Expr]
    """The counters that it sets; for the loop along the lanes, that of the first lane."""
    values: dict[object, SSAValue] = field(default_factory=dict[object, SSAValue])


class ScopedWriter:
    def __init__(self, emitter: Emitter, end: Operation):
        self.emitter, self.indices = emitter, emitter.indices
        self._scopes, self._scalars = [_Scope(end, {})], dict[Formula, SSAValue]()
        self._target, self._origin = self._scopes[0], end

    @property
    def here(self) -> Operation:
        return self._scopes[-1].anchor

    def insert(self, op: Operation, name: str | None = None) -> SSAValue:
        insert_before(self._target.anchor, op, name).location = self._origin.location
        return op.results[0] if op.results else op.operands[0]

    @contextmanager
    def _writing(self, scope: _Scope, origin: Operation | None = None) -> Generator[None]:
        before = self._target, self._origin
        self._target, self._origin = scope, origin or self._origin
        yield
        self._target, self._origin = before

    @contextmanager
    def at(self, positions: Mapping[int, Expr], anchor: Operation | None = None) -> Generator[None]:
        self._scopes.append(scope := _Scope(anchor or self.here, positions))
        with self._writing(scope):
            yield
        self._scopes.pop()

    def repeat(
        self, trips: Expr, carried: Values, name: str, body: Callable[[Expr, Values], Values]
    ) -> Values:
        """A loop, unless its trips are surely one or none. `body` gets the number of the trip."""
        if trips.constant is not None and trips.constant < 2:
            return body(ZERO, carried) if trips == 1 else carried
        outer, anchor = self._scopes[-1], self.here
        loop = self.emitter.loop(trips, carried, anchor, name)
        # Scopes that share the anchor stand in the same block, so they all move before the loop.
        moved = [scope for scope in self._scopes if scope.anchor is outer.anchor]
        for scope in moved:
            scope.anchor = loop
        with self.at({}, end := terminator_of(loop.body.block)):
            end.operands = body(Expr.of(counter_of(loop)), carried_by(loop))
        for scope in moved:
            scope.anchor = anchor
        return loop.results

    def bind(self, formula: Formula, value: SSAValue) -> None:
        self._scopes[-1].values[formula] = value

    def _home(self, formula: Formula) -> _Scope:
        if formula.recurs:
            return self._scopes[-1]
        inner_first = reversed(self._scopes)
        return next(
            (s for s in inner_first if not formula.loops.isdisjoint(s.positions)), self._scopes[0]
        )

    def _position(self, loop: int) -> Expr:
        return next(s.positions[loop] for s in reversed(self._scopes) if loop in s.positions)

    def _index(self, expr: Expr) -> SSAValue:
        return self.emitter.index(expr, self._target.anchor)

    def _scalar(self, formula: Formula, index_type: IntegerType, before: Operation) -> SSAValue:
        """A uniform formula. An index wraps to `index_type`."""
        if isinstance(formula.type, IndexType):
            number, half = formula.number, 2 ** (index_type.bitwidth - 1)
            formula = (
                formula.convert("arith.index_cast", index_type)
                if number is None
                else formula.constant((int(number) + half) % (2 * half) - half, index_type)
            )
        write_formulas([formula], self._scalars, before)
        return self._scalars[formula]

    def whole_and_rest(self, extent: Expr, size: int) -> tuple[Expr, Expr, Expr]:
        """How many whole pieces there are, whether a shorter one follows, and its length."""
        if self.indices.at_most(extent, size, self.here) and extent != size:
            return ZERO, ONE, extent
        whole, rest = self.indices.divmod(extent, Expr.of(size), self.here)
        return (
            whole,
            ZERO if self.indices.at_most(rest, 0, self.here) else ceil_div(rest, size),
            rest,
        )

"""The loop along K that keeps a tile of a product in registers.

One body serves the edges too. Predicates cut off columns. A row that is missing has the address of
the last one, and rows are stored from the bottom up, so that the true one is written last.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import f32
from xdsl.ir import Attribute, SSAValue

from ...analysis.expr import ZERO, Expr, ExprLike, call, ceil_div
from ...analysis.structure import carried_by, counter_of
from ...dialects import sve
from ...dialects.memory import width_bytes
from ...targets.a64fx import VECTOR_BYTES
from .gemm_cursor import Address, Cursor
from .gemm_types import Arithmetic, load_widened, store_narrowed
from .microkernel_shape import Shape

_WIDE = sve.VectorType(f32)


@dataclass(frozen=True)
class Stream:
    """What the first step reads, and how far each further one lies past that."""

    addresses: Sequence[Address]
    step_bytes: Expr


@dataclass(frozen=True)
class Target:
    """A part of the result."""

    address: Address
    element: Attribute
    row_bytes: Expr
    rows: Expr
    columns: Expr
    keeps: Expr
    """It is added to if this is not negative, and else overwritten."""

    def place(self, row: Expr, column: ExprLike) -> Address:
        return self.address + row * self.row_bytes + Expr.of(column) * width_bytes(self.element)

    def part(self, row: Expr, rows: Expr, column: Expr, columns: Expr) -> "Target":
        return replace(self, address=self.place(row, column), rows=rows, columns=columns)

    def kept_lanes(self, at: Cursor, column: int, vector: sve.VectorType) -> SSAValue:
        return at.lanes_below(
            column, call("select", self.keeps, self.columns, ZERO), vector, "kept"
        )


class Microkernel:
    def __init__(
        self,
        at: Cursor,
        arithmetic: Arithmetic,
        shape: Shape,
        left: Stream,
        right: Stream,
        to: Target,
    ):
        self._at, self._arithmetic, self._shape = at, arithmetic, shape
        self._left, self._right, self._target = left, right, to
        total = arithmetic.total
        self._starts = range(0, shape.vectors * total.lanes, total.lanes)
        self._all = at.all_lanes()
        self._inside = [at.lanes_below(each, to.columns, total, "inside") for each in self._starts]

    def _step(self, at: Cursor, step: Expr, sums: Sequence[SSAValue]) -> list[SSAValue]:
        """With no `sums` it gives just the products."""
        factor, total, new = self._arithmetic.factor, self._arithmetic.total, list[SSAValue]()
        vectors = [
            at.add(sve.LoadOp, [lanes, address + step * self._right.step_bytes], total, "b")
            for lanes, address in zip(self._inside, self._right.addresses, strict=True)
        ]
        vectors = [at.viewed(each, factor) for each in vectors]
        fused = sve.MultiplySubtractOp if self._arithmetic.subtracts else sve.MultiplyAddOp
        for address in self._left.addresses:
            element = at.add(sve.BroadcastOp, [address + step * self._left.step_bytes], total, "a")
            element = at.viewed(element, factor)
            for vector in vectors:
                if not sums:
                    kind, given = sve.MulOp, [self._all]
                elif factor == total:
                    kind, given = fused, [self._all, sums[len(new)]]
                else:
                    kind, given = sve.DotOp, [sums[len(new)]]
                new.append(at.add(kind, [*given, vector, element], total, "sum"))
        return new

    def _steps(
        self, at: Cursor, first: Expr, count: Expr, sums: Sequence[SSAValue], unroll: int = 1
    ) -> Sequence[SSAValue]:
        if count // unroll != 0:
            loop = at.carrying(count // unroll, sums, "k")
            inner, sums = at.inside(loop), carried_by(loop)
            for past in range(unroll):
                sums = self._step(inner, first + Expr.of(counter_of(loop)) * unroll + past, sums)
            inner.before.operands, sums = sums, loop.results
        if (rest := count % unroll) == 0:
            return sums
        return self._steps(at, first + count - rest, rest, sums)

    def _initial(self, places: Sequence[Address]) -> Iterator[SSAValue]:
        """What the sums are added to. Each is loaded when it is asked for."""
        at, target, total = self._at, self._target, self._arithmetic.total
        if (target.keeps.constant or 0) < 0:
            yield from [at.zeros(total)] * len(places)
            return
        kept = self._inside
        if target.keeps.constant is None:
            kept = [target.kept_lanes(at, start, total) for start in self._starts]
        for lanes, place in zip(kept * self._shape.rows, places, strict=True):
            yield load_widened(at, lanes, place, target.element, total, "sum")

    def write(self, steps: Expr, unroll: int) -> None:
        if self._arithmetic.flush:
            self._write_flushed(steps)
            return
        at, target, total = self._at, self._target, self._arithmetic.total
        rows = [at.clamped(Expr.of(row), target.rows) for row in range(self._shape.rows)]
        places = [target.place(row, start) for row in rows for start in self._starts]
        if (scale := self._arithmetic.sum_scale) is None:
            sums = self._steps(at, ZERO, steps, list(self._initial(places)), unroll)
        else:
            sums = self._steps(at, ZERO, steps, [at.zeros(total)] * len(places), unroll)
            scales = at.add(sve.DuplicateOp, [scale], total, "scale")
            sums = [
                at.add(sve.MultiplyAddOp, [self._all, old, own, scales], total, "sum")
                for old, own in zip(self._initial(places), sums, strict=True)
            ]
        for lanes, place, value in reversed(
            list(zip(self._inside * len(rows), places, sums, strict=True))
        ):
            store_narrowed(at, lanes, place, target.element, value)

    def _write_flushed(self, steps: Expr) -> None:
        """The wide sums lie in L1, even lanes apart from odd ones, as conversions take them.

        Each chunk moves them to the other of two places. In one place, GCC would try to hold them
        in registers, and spill. A chunk starts with products, which spares clearing accumulators.
        """
        at, vectors, flush = self._at, 2 * self._shape.accumulators, self._arithmetic.flush
        room = at.scratch(f32, Expr.of(2 * vectors * _WIDE.lanes), "wide_sums")

        def before(chunk: Expr) -> Address:
            return room + chunk % 2 * (vectors * VECTOR_BYTES)

        zeros = at.zeros(_WIDE)
        inner, vector = at.loop(Expr.of(vectors), "vector")
        inner.add(sve.StoreOp, [self._all, room + vector * VECTOR_BYTES, zeros])
        inner, chunk, count = at.pieces(steps, flush, ("chunk", "steps"))
        products = self._step(inner, chunk * flush, [])
        sums = self._steps(inner, chunk * flush + 1, count - 1, products)
        self._flush(inner, sums, before(chunk), before(chunk + 1))
        self._add_to_target(before(ceil_div(steps, flush)))

    def _flush(self, at: Cursor, sums: Sequence[SSAValue], old: Address, new: Address) -> None:
        """The odd lanes come first, so that the even ones can be converted in their register."""
        pairs = sve.integer_vector(_WIDE.lane_bytes, False)
        shift = at.splat(8 * self._arithmetic.total.lane_bytes, pairs)
        for position, even in enumerate(sums):
            odd = at.add(sve.ShiftRightOp, [self._all, at.viewed(even, pairs), shift], pairs, "odd")
            for half, narrow in ((1, at.viewed(odd, self._arithmetic.total)), (0, even)):
                past_bytes = (2 * position + half) * VECTOR_BYTES
                term = at.add(sve.ConvertOp, [self._all, narrow], _WIDE, "term")
                total = at.add(sve.LoadOp, [self._all, old + past_bytes], _WIDE, "wide")
                total = at.add(sve.AddOp, [self._all, total, term], _WIDE, "wide")
                at.add(sve.StoreOp, [self._all, new + past_bytes, total])

    def _add_to_target(self, wide: Address) -> None:
        target, lanes = self._target, self._arithmetic.total.lanes
        at, row = self._at.loop(target.rows, "row")
        for start in self._starts:
            place = wide + (row * self._shape.vectors * lanes + start) * _WIDE.lane_bytes
            halves = [
                at.add(sve.LoadOp, [self._all, place + past], _WIDE, "wide")
                for past in (0, VECTOR_BYTES)
            ]
            for column, part in ((start, "first"), (start + _WIDE.lanes, "second")):
                value = at.add(sve.ZipOp, halves, _WIDE, "sum", part=part)
                inside = at.lanes_below(column, target.columns, _WIDE, "inside")
                place = target.place(row, column)
                if (target.keeps.constant or 0) >= 0:
                    kept = target.kept_lanes(at, column, _WIDE)
                    old = load_widened(at, kept, place, target.element, _WIDE, "old")
                    value = at.add(sve.AddOp, [self._all, old, value], _WIDE, "sum")
                store_narrowed(at, inside, place, target.element, value)

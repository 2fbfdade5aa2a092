"""A place where the parts of a matrix product write their loops and instructions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IntegerAttr, IntegerType, UnitAttr
from xdsl.ir import Attribute, Operation, SSAValue

from ...analysis.expr import ZERO, Expr, ExprLike, call, ceil_div
from ...analysis.indices import varies_in
from ...analysis.structure import counter_of, terminator_of
from ...dialects import sve
from ...passes.emitter import MOST_COUNT, Emitter, insert_before, zero_constant
from .views import scratch


@dataclass(frozen=True)
class Address:
    root: SSAValue
    offset_bytes: Expr = ZERO

    def __add__(self, past_bytes: ExprLike) -> "Address":
        return Address(self.root, self.offset_bytes + past_bytes)


@dataclass(frozen=True)
class Cursor:
    emitter: Emitter
    before: Operation

    def most(self, value: Expr) -> int | None:
        return self.emitter.indices.bounds(value, self.before)[1]

    def add(
        self,
        kind: type[sve.Instruction],
        operands: Sequence[SSAValue | Address | Expr | int],
        type_: Attribute | None = None,
        hint: str | None = None,
        /,
        **keywords: str | int,
    ) -> SSAValue:
        """The instruction's result; of a store, the value stored."""
        values = list[SSAValue]()
        for each in operands:
            if isinstance(each, Address):
                values += each.root, self.emitter.index(each.offset_bytes, self.before)
            else:
                is_value = isinstance(each, SSAValue)
                values.append(each if is_value else self.emitter.index(each, self.before))
        op = insert_before(self.before, kind.of(values, type_, **keywords), hint)
        return (op.results or values)[-1]

    def all_lanes(self) -> SSAValue:
        """Of any width."""
        return self.add(sve.TrueOp, [], None, "all", width="b8")

    def lanes_below(
        self, start: ExprLike, stop: ExprLike, vector: sve.VectorType, name: str
    ) -> SSAValue:
        return self.add(sve.WhileOp, [start, stop], None, name, width=f"b{8 * vector.lane_bytes}")

    def splat(self, value: int, vector: sve.VectorType) -> SSAValue:
        """Of integers."""
        number = arith.ConstantOp(IntegerAttr(value, IntegerType(8 * vector.lane_bytes)))
        return self.add(sve.DuplicateOp, [insert_before(self.before, number).result], vector)

    def zeros(self, vector: sve.VectorType) -> SSAValue:
        zero = insert_before(self.before, zero_constant(vector.scalar), "zero")
        return self.add(sve.DuplicateOp, [zero.result], vector, "zeros")

    def viewed(self, value: SSAValue, vector: sve.VectorType) -> SSAValue:
        if value.type == vector:
            return value
        return self.add(sve.ReinterpretOp, [value], vector, value.name_hint)

    def pin(self, value: Expr, least: int, greatest: int | None, name: str) -> Expr:
        return self.emitter.pin(value, least, self.before, name, greatest or MOST_COUNT)

    def clamped(self, index: Expr, count: Expr) -> Expr:
        """Past the edge, the last one stands in."""
        return self.emitter.indices.minimum(index, count - 1, self.before)

    def inside(self, loop: scf.ForOp) -> "Cursor":
        return replace(self, before=terminator_of(loop.body.block))

    def carrying(self, trips: ExprLike, initial: Sequence[SSAValue], name: str) -> scf.ForOp:
        loop = self.emitter.loop(trips, initial, self.before, name)
        assert isinstance(loop, scf.ForOp)
        for value in (*loop.body.block.args[1:], *loop.results):
            value.name_hint = "sum"
        return loop

    def loop(self, trips: Expr, name: str, threads: bool = False) -> tuple["Cursor", Expr]:
        """The place in its body, and its counter. One trip needs no loop."""
        if trips == 1:
            return self, ZERO
        loop = self.carrying(trips, [], name)
        if threads:
            loop.attributes[sve.THREADS_ATTR] = UnitAttr()
        return self.inside(loop), Expr.of(counter_of(loop))

    def pieces(
        self, extent: Expr, size: ExprLike, names: tuple[str, str], threads: bool = False
    ) -> tuple["Cursor", Expr, Expr]:
        """A loop over pieces of a range: the place in it, the piece's number and its extent."""
        size, indices = Expr.of(size), self.emitter.indices
        if size.constant is not None and indices.lies_in(extent, 1, size, self.before):
            return self, ZERO, extent
        inner, number = self.loop(ceil_div(extent, size), names[0], threads)
        if size.constant is not None and indices.is_multiple(extent, size.constant, self.before):
            return inner, number, size
        most = min(filter(None, map(self.most, (size, extent))), default=None)
        return (
            inner,
            number,
            inner.pin(call("min", size, extent - number * size), 1, most, names[1]),
        )

    def scratch(self, element: Attribute, count: Expr, name: str) -> Address:
        """It stands outside the loops, as far as each thread keeps its own."""
        anchor = self.before
        while isinstance(loop := anchor.parent_op(), scf.ForOp):
            if sve.THREADS_ATTR in loop.attributes or varies_in(count, loop):
                break
            anchor = loop
        return Address(scratch(self.emitter, element, count, anchor, name))

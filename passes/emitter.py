"""Building IR for passes: index arithmetic from expressions, and loops."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from typing import TypeVar, cast

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import (
    AnyFloat,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    UnitAttr,
)
from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, Region, SSAValue
from xdsl.rewriter import Rewriter

from ..analysis.buffers import layout_of
from ..analysis.expr import ZERO, Atom, Call, Expr, ExprLike, Monomial, product
from ..analysis.indices import Indices, integer_constant
from ..analysis.structure import (
    Loop,
    ancestors,
    body_ops,
    carried_by,
    counter_of,
    defining_block,
    enclosing_vector_loops,
    terminator_of,
)
from ..dialects import asc, ascv, sve
from ..dialects.layout import Layout, LayoutAttr
from ..dialects.memory import element_bytes, memref_type

OpT = TypeVar("OpT", bound=Operation)
ValueMap = dict[SSAValue, SSAValue]
Numbered = Generator[tuple[Expr, Operation]]
"""A counter, and the op before which the body goes."""

MOST_COUNT = 2**62

_INDEX = IndexType()


def insert_before(anchor: Operation, op: OpT, name: str | None = None) -> OpT:
    """Insert `op`, which takes the source location of `anchor`."""
    assert anchor.parent is not None
    op.location = anchor.location
    anchor.parent.insert_op_before(op, anchor)
    if name is not None:
        op.results[0].name_hint = name
    return op


def clone_before(anchor: Operation, op: OpT, values: ValueMap) -> OpT:
    assert anchor.parent is not None
    copy = op.clone(values)
    anchor.parent.insert_op_before(copy, anchor)
    return copy


def move_before(anchor: Operation, op: Operation) -> None:
    if op is not anchor:
        assert anchor.parent is not None
        op.detach()
        anchor.parent.insert_op_before(op, anchor)


def replace_op(op: Operation, results: Sequence[SSAValue] = ()) -> None:
    for old, new in zip(op.results, results, strict=True):
        if old.name_hint and new.owner is not defining_block(new) and new.name_hint is None:
            new.name_hint = old.name_hint
        old.replace_all_uses_with(new)
    op.detach()
    op.erase()


def set_layout(alloc: asc.AllocOp, layout: Layout, symbols: Sequence[SSAValue]) -> None:
    old, width = memref_type(alloc.buffer), element_bytes(alloc.buffer)
    before = None if alloc.address is None else layout_of(alloc.buffer)
    if before is not None and layout.size_bytes(width) > before.size_bytes(width):
        alloc.set_address(None)  # It may no longer fit there.
    alloc.set_symbols(symbols)
    new = MemRefType(old.element_type, old.shape, LayoutAttr(layout), old.memory_space)
    Rewriter.replace_value_with_new_type(alloc.buffer, new)


def demote_hardware_loops(op: Operation) -> None:
    """Make an `scf.for` of each Hardware Loop around `op`, so that it may hold anything."""
    for loop in enclosing_vector_loops(op):
        if isinstance(loop, ascv.LoopOp):
            start, step = (
                insert_before(
                    loop, arith.ConstantOp(IntegerAttr(value, _INDEX)), _constant_name(value)
                )
                for value in (0, 1)
            )
            end = terminator_of(loop.body.block)
            insert_before(end, scf.YieldOp(*end.operands))
            replace_op(end)
            plain = scf.ForOp(
                start, loop.trips, step, loop.iter_args, loop.detach_region(loop.body)
            )
            replace_op(loop, insert_before(loop, plain).results)


def all_lanes(lane_bytes: int, before: Operation) -> SSAValue:
    """An all-true mask. It stands outside the loops."""
    anchor = [before, *enclosing_vector_loops(before)][-1]
    width = ascv.width_keyword(lane_bytes)
    mask = ascv.CreateMaskOp.of([], width=width, pattern="all")
    return insert_before(anchor, mask, f"all_{width}").mask


def zero_register(type_: Attribute, before: Operation, value: float = 0.0) -> SSAValue:
    """A register of zeros, outside the loops. `value` chooses the sign for floats."""
    assert isinstance(type_, ascv.RegisterType)
    anchor = [before, *enclosing_vector_loops(before)][-1]
    zero = insert_before(anchor, zero_constant(type_.scalar_type, value), "zero")
    return insert_before(anchor, ascv.DuplicateOp.of([zero.result], type_), "zeros").result


def zero_constant(type_: Attribute, value: float = 0.0) -> arith.ConstantOp:
    if isinstance(type_, AnyFloat):
        return arith.ConstantOp(FloatAttr(value, type_))
    assert isinstance(type_, IntegerType | IndexType)
    return arith.ConstantOp(IntegerAttr(0, cast(IntegerType, type_)))


def _constant_name(value: int) -> str:
    return f"c{value}".replace("-", "_minus")


def _place_of(value: SSAValue) -> tuple[int, int]:
    if isinstance(value, OpResult):
        return defining_block(value).get_operation_index(value.op), value.index
    return -1, cast(BlockArgument, value).index


def _arithmetic(
    kind: type[arith.SignlessIntegerBinaryOperation], a: SSAValue, b: SSAValue, before: Operation
) -> SSAValue:
    """`create` takes a fraction of the constructor's time."""
    return insert_before(before, kind.create(operands=(a, b), result_types=(_INDEX,))).results[0]


class Emitter:
    """Writes each part of an expression in the outermost block where its operands exist.

    With `share`, equal parts are computed once. The caller must then emit in program order.
    """

    def __init__(self, indices: Indices, share: bool = False):
        self.indices = indices
        self._entry = indices.function.body.block
        self._shared: dict[Expr, SSAValue] | None = {} if share else None
        self._constants: dict[int, SSAValue] = {}
        self._depths: dict[Block, int] = {}
        self._last_constant: Operation | None = None
        self._reusable = {
            value: op
            for op in self._entry.ops
            if isinstance(op, arith.ConstantOp) and op.result.type == _INDEX
            if (value := integer_constant(op.result)) is not None
            if op.result.name_hint == _constant_name(value)
        }

    def constant(self, value: int) -> SSAValue:
        """A constant at the top of the function."""
        if value not in self._constants:
            op = self._reusable.get(value)
            if op is None:
                op = arith.ConstantOp(IntegerAttr(value, _INDEX))
                op.result.name_hint, op.location = (
                    _constant_name(value),
                    self.indices.function.location,
                )
            else:
                op.detach()
            if self._last_constant is None:
                self._entry.insert_op_before(op, next(iter(self._entry.ops)))
            else:
                self._entry.insert_op_after(op, self._last_constant)
            self._constants[value], self._last_constant = op.result, op
        return self._constants[value]

    def index(self, expr: ExprLike, before: Operation, name: str | None = None) -> SSAValue:
        """A value of type `index` that `before` can use."""
        expr = Expr.of(expr)
        if (constant := expr.constant) is not None:
            return self.constant(constant)
        known = None if self._shared is None else self._shared.get(expr)
        if known is not None and defining_block(known).is_ancestor(before):
            return known
        anchor = self._anchor(expr, before)
        value = self._build(expr, anchor)
        if value not in expr.leaves and value.name_hint is None:
            value.name_hint = name
        if self._shared is not None:
            self._shared[expr] = value
        return value

    def pin(
        self, value: Expr, least: int, before: Operation, name: str, greatest: int = MOST_COUNT
    ) -> Expr:
        """Analyses need only the range of a size, and are much quicker without its formula."""
        if value.constant is not None or least == greatest:
            return value if value.constant is not None else Expr.of(least)
        bound = asc.BoundOp(self.index(value, before), least, greatest)
        return Expr.of(insert_before(before, bound, name).result)

    def loop_moved(self) -> None:
        """Forget what was known of the places of blocks."""
        self.indices, self._depths = Indices(self.indices.function), {}

    def offer(self, value: SSAValue) -> None:
        """Let what is emitted from now on share a value that is there already."""
        if self._shared is not None:
            self._shared[self.indices.expr(value)] = value

    def integer(
        self, expr: Expr, type_: Attribute, before: Operation, name: str | None = None
    ) -> SSAValue:
        if type_ == _INDEX:
            return self.index(expr, before, name)
        for leaf in expr.leaves:
            if isinstance(leaf, SSAValue) and Expr.of(leaf) == expr and leaf.type == type_:
                return leaf
        narrow = arith.IndexCastOp(self.index(expr, before), type_)
        return insert_before(self._anchor(expr, before), narrow, name).result

    def _depth(self, expr: Expr) -> int:
        blocks = {defining_block(leaf) for leaf in expr.leaves if isinstance(leaf, SSAValue)}
        for block in blocks - self._depths.keys():
            owner = block.parent_op()
            self._depths[block] = 0 if owner is None else sum(1 for _ in ancestors(owner))
        return max(map(self._depths.__getitem__, blocks), default=0)

    def _anchor(self, expr: Expr, before: Operation) -> Operation:
        if any(
            call.kind in ("div", "mod") and call.arguments[1].constant is None
            for call in expr.calls()
        ):
            return before  # Further out, the divisor might be 0.
        homes = {defining_block(leaf) for leaf in expr.leaves if isinstance(leaf, SSAValue)}
        while before.parent not in homes and before.parent is not self._entry:
            parent = before.parent_op()
            assert parent is not None
            before = parent
        return before

    def _build(self, expr: Expr, anchor: Operation) -> SSAValue:
        def binary(kind: type[arith.SignlessIntegerBinaryOperation], a: ExprLike, b: ExprLike):
            return _arithmetic(kind, self.index(a, anchor), self.index(b, anchor), anchor)

        def order(term: tuple[Monomial, int]) -> tuple[bool, int, bool]:
            monomial, coefficient = term
            return not monomial, self._depth(Expr([term])), coefficient < 0

        # Outer terms come first, so that partial sums leave the inner loops.
        *leading, (monomial, coefficient) = terms = sorted(
            expr.terms.items(), key=order if len(expr.terms) > 1 else None
        )
        if leading:
            if all(c < 0 for _, c in leading) and coefficient > 0:
                return binary(arith.SubiOp, Expr(terms[-1:]), -Expr(leading))
            last = Expr([(monomial, abs(coefficient))])
            return binary(arith.AddiOp if coefficient > 0 else arith.SubiOp, Expr(leading), last)
        atom, *other_atoms = monomial
        if other_atoms:
            *outer, inner = self._in_order([*map(Expr.of, monomial)])
            return binary(arith.MuliOp, inner, product(outer) * coefficient)
        if coefficient == -1:
            return binary(arith.SubiOp, 0, Expr.of(atom))
        if coefficient != 1:
            return binary(arith.MuliOp, Expr.of(atom), coefficient)
        return self._atom(atom, anchor)

    def _in_order(self, factors: list[Expr]) -> list[Expr]:
        """Outer ones first, in an order that does not depend on where Python keeps them."""

        def values(factor: Expr) -> list[SSAValue]:
            return [leaf for leaf in factor.leaves if isinstance(leaf, SSAValue)]

        def label(factor: Expr) -> tuple[int, tuple[str, ...], tuple[int, ...]]:
            names = sorted(value.name_hint or "" for value in values(factor))
            divisors = (call.arguments[1].constant or 0 for call in factor.calls())
            return self._depth(factor), tuple(names), tuple(divisors)

        labels = {factor: label(factor) for factor in factors}
        if len(set(labels.values())) < len(labels):  # Places are slow to find.
            factors = sorted(factors, key=lambda each: sorted(map(_place_of, values(each))))
        return sorted(factors, key=labels.__getitem__)

    def _atom(self, atom: Atom, anchor: Operation) -> SSAValue:
        if isinstance(atom, SSAValue):
            if atom.type == _INDEX:
                return atom
            return insert_before(anchor, arith.IndexCastOp(atom, _INDEX)).result
        assert isinstance(atom, Call)
        if atom.kind == "dim":
            (buffer,), axis = atom.arguments[0].leaves, self.index(atom.arguments[1], anchor)
            assert isinstance(buffer, SSAValue)
            return insert_before(anchor, memref.DimOp(buffer, axis)).result
        if atom.kind == "stride":
            (buffer,), number = atom.arguments[0].leaves, atom.arguments[1].constant or 0
            assert isinstance(buffer, SSAValue)
            name = f"{buffer.name_hint or 'arg'}_stride{number}"
            return insert_before(anchor, sve.StrideOp(buffer, number), name).result
        first, second, *others = (self.index(argument, anchor) for argument in atom.arguments)
        if atom.kind == "select":
            condition = insert_before(anchor, arith.CmpiOp(first, self.constant(0), "sge"))
            return insert_before(anchor, arith.SelectOp(condition, second, others[0])).result
        if atom.kind in ("min", "max"):
            kind = arith.MinSIOp if atom.kind == "min" else arith.MaxSIOp
            return _arithmetic(kind, first, second, anchor)
        if self.indices.at_most(0, atom.arguments[0], anchor):
            kind = arith.DivUIOp if atom.kind == "div" else arith.RemUIOp
            return _arithmetic(kind, first, second, anchor)
        quotient = _arithmetic(arith.FloorDivSIOp, first, second, anchor)
        if atom.kind == "div":
            return quotient
        whole = _arithmetic(arith.MuliOp, quotient, second, anchor)
        return _arithmetic(arith.SubiOp, first, whole, anchor)

    def loop(
        self,
        trips: ExprLike,
        initial: Sequence[SSAValue],
        before: Operation,
        name: str | None,
        hardware: bool = False,
    ) -> Loop:
        """An empty loop from 0 by 1. Fill it before its terminator, and set what that yields."""
        block = Block(arg_types=[_INDEX, *(value.type for value in initial)])
        block.args[0].name_hint = name
        terminator = (ascv.YieldOp if hardware else scf.YieldOp)(*block.args[1:])
        terminator.location = before.location
        block.add_op(terminator)
        stop = self.index(trips, before, "trips")
        if hardware:
            return insert_before(before, ascv.LoopOp(stop, initial, Region(block)))
        return insert_before(
            before, scf.ForOp(self.constant(0), stop, self.constant(1), initial, block)
        )

    @contextmanager
    def independent_loop(self, trips: Expr, before: Operation, name: str) -> Numbered:
        """No trip may touch what another writes in GM."""
        if trips == 1:
            yield ZERO, before
            return
        loop = self.loop(trips, [], before, name)
        loop.attributes[asc.INDEPENDENT_ATTR] = UnitAttr()
        yield Expr.of(counter_of(loop)), terminator_of(loop.body.block)

    @contextmanager
    def launch(self, count: SSAValue, before: Operation, on_cube: bool) -> Numbered:
        # The anchor gives the ops a place in a block that has no terminator.
        body = Block([end := scf.YieldOp()], arg_types=[IndexType()])
        core = insert_before(before, asc.LaunchOp(count, Region(body), on_cube)).core
        end.location, core.name_hint = before.location, "core"
        yield Expr.of(core), end
        body.erase_op(end)

    def loop_like(
        self, loop: Loop, trips: Expr, initial: Sequence[SSAValue], before: Operation
    ) -> Loop:
        """An empty loop of the same kind as `loop`, with the same names."""
        new = self.loop(
            trips, initial, before, counter_of(loop).name_hint, isinstance(loop, ascv.LoopOp)
        )
        for old, value in zip(carried_by(loop), carried_by(new), strict=False):
            value.name_hint = old.name_hint
        return new

    def counter_at(self, loop: Loop, trip: Expr, before: Operation) -> SSAValue:
        """The value that the counter of `loop` has in trip number `trip`."""
        value = self.indices.start(loop) + self.indices.step(loop) * trip
        return self.integer(value, counter_of(loop).type, before)

    def clone_trip(
        self, loop: Loop, trip: Expr, carried: Sequence[SSAValue], before: Operation
    ) -> tuple[list[SSAValue], ValueMap]:
        """One trip of `loop` as straight code: what it yields, and the copy of each value."""
        values: ValueMap = dict(zip(carried_by(loop), carried, strict=True))
        values[counter_of(loop)] = self.counter_at(loop, trip, before)
        for op in body_ops(loop):
            clone_before(before, op, values)
        return [values.get(v, v) for v in terminator_of(loop.body.block).operands], values

    def clone_trips(
        self, loop: Loop, first: Expr, count: Expr, initial: Sequence[SSAValue], before: Operation
    ) -> Sequence[SSAValue]:
        """A loop over `count` trips of `loop` from trip `first`, unless there are surely none."""
        if self.indices.at_most(count, ZERO, before):
            return initial
        new = self.loop_like(loop, count, initial, before)
        end = terminator_of(new.body.block)
        end.operands = self.clone_trip(
            loop, first + Expr.of(counter_of(new)), carried_by(new), end
        )[0]
        return new.results

"""Writing formulas as SVE instructions, for several trips at once.

Each step is written for all of those trips before the next, so that independent instructions
stand together and hide each other's latency.
"""

from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from typing import cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, IntegerType, i1, i8, i64
from xdsl.ir import Attribute, Operation, SSAValue

from ...analysis.expr import ONE, ZERO, Expr
from ...analysis.formulas import COUNTER, LOOKUP, READ, Formula, in_order
from ...dialects import sve
from ...passes.emitter import Emitter
from ...passes.generics import name_of_formula, write_formulas
from ...targets.a64fx import VECTOR_BYTES
from ..scopes import Values, stem_of
from .stored_floats import STORED_FLOATS, bits_of_stored
from .vector_boxes import Place, symbol
from .vector_lookups import FIRST_LANE
from .vector_plan import Plan
from .vector_selection import Selector, register_of

Point = dict[int, int]
"""One of the trips in flight: for each loop, which of its copies."""


class VectorWriter(Selector):
    def __init__(self, emitter: Emitter, end: Operation, plan: Plan, index_type: Attribute):
        super().__init__(emitter, end)
        self.slot_bytes, self.index_type, self._plan = plan.slot_bytes, index_type, plan
        self.copies: dict[int, int] = {}
        """For the loops that are open, outermost first."""
        self._masks: Sequence[SSAValue | None] = ()

    @property
    def points(self) -> list[Point]:
        """The copies of the innermost loop are adjacent."""
        numbers = product(*map(range, self.copies.values()))
        return [dict(zip(self.copies, each, strict=True)) for each in numbers]

    @contextmanager
    def trips(
        self, loop: int, first: Expr, copies: int, ends: Sequence[Expr | None]
    ) -> Generator[None]:
        """`ends` has, for each vector along the lanes, where they may stop short."""
        with self.at({loop: first}):
            self.copies[loop] = copies
            if loop == self._plan.lane_loop:
                self._masks = [
                    end and self._while(first + number * self._plan.lanes, end)
                    for number, end in enumerate(ends)
                ]
            yield
            del self.copies[loop]

    def mask(self, point: Point) -> SSAValue | None:
        """None if all lanes count."""
        loop = self._plan.lane_loop
        return self.first_lanes(1) if loop is None else self._masks[point[loop]]

    def _while(self, first: Expr, end: Expr) -> SSAValue:
        op = sve.WhileOp.of([self._index(first), self._index(end)], width=f"b{8 * self.slot_bytes}")
        return self.insert(op, "valid")

    def _once(self, key: object, write: Callable[[], SSAValue]) -> SSAValue:
        """A value that stands outside all loops of the box."""
        root = self._scopes[0]
        if key not in root.values:
            with self._writing(root):
                root.values[key] = write()
        return root.values[key]

    def first_lanes(self, count: int) -> SSAValue:
        return self._once(("first", count), lambda: self._while(ZERO, Expr.of(count)))

    def all_lanes(self, lane_bytes: int) -> SSAValue:
        width = f"b{8 * lane_bytes}"
        return self._once(
            ("all", width), lambda: self.insert(sve.TrueOp.of([], width=width), "all")
        )

    def uniform(self, formula: Formula) -> SSAValue:
        key = formula.name, formula.type, formula.detail, formula.operands
        return self._once(key, lambda: self._splat(formula))

    def _splat(self, formula: Formula) -> SSAValue:
        type_, anchor = register_of(formula, self.index_type), self._target.anchor
        if formula.type == i1:
            count = formula.constant(VECTOR_BYTES, IndexType()).where(formula, 0)
            self._scalar(count, cast(IntegerType, self.index_type), anchor)
            return self._while(ZERO, Expr.of(self._scalars[count]))
        if str(formula.type) in STORED_FLOATS:
            formula = bits_of_stored(formula)
        scalar = self._scalar(formula, cast(IntegerType, self.index_type), anchor)
        return self.insert(sve.DuplicateOp.of([scalar], type_), scalar.name_hint)

    def _key(self, formula: Formula, point: Point) -> object:
        own = (each for each in point.items() if formula.recurs or each[0] in formula.loops)
        return formula, tuple(own)

    def bind_all(self, formula: Formula, values: Values) -> None:
        for point, value in zip(self.points, values, strict=True):
            self._scopes[-1].values[self._key(formula, point)] = value

    def _known(self, formula: Formula, point: Point) -> SSAValue:
        if formula.is_uniform:
            return self.uniform(formula)
        return self._home(formula).values[self._key(formula, point)]

    def values(self, formula: Formula) -> list[SSAValue]:
        """One for each point."""
        points = self.points

        def is_done(each: Formula) -> bool:
            return each.is_uniform or self._key(each, points[0]) in self._home(each).values

        for each in in_order([formula], is_done):
            with self._writing(home := self._home(each), each.origin):
                for point in points:
                    if (key := self._key(each, point)) not in home.values:
                        home.values[key] = value = self._compute(each, point)
                        value.name_hint = value.name_hint or name_of_formula(each)
        return [self._known(formula, point) for point in points]

    def _compute(self, formula: Formula, point: Point) -> SSAValue:
        lane_loop = self._plan.lane_loop
        if formula.name == READ:
            mask = self.mask(point) if lane_loop in formula.loops else None
            if lanes := Place.of(formula).lanes:
                mask = self.first_lanes(lanes)
            return self.load(formula, point, lane_loop, mask)
        if formula.name == LOOKUP:
            return self._look_up(formula, point)
        if formula.name == FIRST_LANE:
            index = self._known(formula.operands[0], point)
            given = [self.first_lanes(1), index]
            first = self.insert(sve.ReduceOp.of(given, sve.vector_type(index).scalar, kind="max"))
            return self.insert(arith.IndexCastOp(first, IndexType()), "start")
        if formula.name != COUNTER:
            return self.select(formula, [self._known(each, point) for each in formula.operands])
        loop, type_ = cast(int, formula.detail), register_of(formula, self.index_type)
        first = self._position_at(loop, point)
        if loop == lane_loop:
            return self._ramp(first, ONE, type_)
        return self.insert(sve.DuplicateOp.of([self._integer(first, type_)], type_))

    def _in_slots(self, index: Formula, point: Point) -> SSAValue:
        value = self._known(index, point)
        if sve.vector_type(value).lane_bytes == self.slot_bytes:
            return value
        return self.select(index.convert("arith.extsi", i64), [value])

    def _look_up(self, lookup: Formula, point: Point) -> SSAValue:
        """The indices of inactive lanes are junk, so those must not read."""
        (index, *guards), place = lookup.operands, Place.of(lookup)
        lane_loop, own = self._plan.lane_loop, register_of(lookup, self.index_type)
        is_by_lane = lookup.recurs or lane_loop is None or lane_loop in lookup.loops
        mask = (self.mask(point) if is_by_lane else None) or self.all_lanes(self.slot_bytes)
        for guard in guards:
            given = [self.all_lanes(self.slot_bytes), mask, self._known(guard, point)]
            mask = self.insert(sve.PredicateAndOp.of(given), "wanted")
        type_, words = self._in_memory(place, own)
        if not place.loops:
            given = [mask, *self._address(place, point, None), self._in_slots(index, point)]
            return self._loaded(lookup, place, sve.GatherOp.of(given, type_, **words))
        if index.is_uniform:
            write_formulas([index], self._scalars, self._scopes[0].anchor)
        start = self._scalars[index] if index.is_uniform else self._known(index, point)
        offset_bytes = place.offset_bytes + self.indices.expr(start) * place.element_bytes
        address = self._address(replace(place, offset_bytes=offset_bytes), point, None)
        return self._loaded(lookup, place, sve.LoadOp.of([mask, *address], type_, **words))

    def _integer(self, value: Expr, type_: sve.VectorType) -> SSAValue:
        return self.insert(arith.IndexCastOp(self._index(value), type_.scalar))

    def _ramp(self, first: Expr, step: Expr, type_: sve.VectorType) -> SSAValue:
        return self.insert(sve.IndexOp.of([self._integer(x, type_) for x in (first, step)], type_))

    def _position_at(self, loop: int, point: Point) -> Expr:
        step = self._plan.lanes if loop == self._plan.lane_loop else 1
        return self._position(loop) + point[loop] * step

    def _address(self, place: Place, point: Point, along: int | None) -> list[SSAValue]:
        """The buffer and the offset; and the indices, unless the lanes are adjacent or all one."""
        positions = {symbol(loop): self._position_at(loop, point) for loop in place.loops}
        address = [place.root, self._index(place.offset_bytes.substitute({**positions}))]
        stride = None if along is None else place.stride(along)
        if stride is None or stride in (0, 1):
            return address
        type_ = sve.integer_vector(self.slot_bytes, signed=True)
        return [*address, self._once(stride, lambda: self._ramp(ZERO, stride, type_))]

    def _in_memory(self, place: Place, own: sve.VectorType) -> tuple[Attribute, dict[str, int]]:
        """The lanes that an access moves, and how it extends or truncates them."""
        lane_bytes = max(self.slot_bytes, own.lane_bytes)  # Only a row's start may be wider.
        if place.element_bytes == lane_bytes:
            return own, {}
        return sve.integer_vector(lane_bytes, place.is_signed), {"bytes": place.element_bytes}

    def load(
        self, read: Formula, point: Point, along: int | None, mask: SSAValue | None
    ) -> SSAValue:
        place, own = Place.of(read), register_of(read, self.index_type)
        (type_, words), address = self._in_memory(place, own), self._address(place, point, along)
        if along in place.loops:
            kind = sve.GatherOp if address[2:] else sve.LoadOp
            op = kind.of([mask or self.all_lanes(self.slot_bytes), *address], type_, **words)
        else:
            op = sve.BroadcastOp.of(address, type_, **words)
        return self._loaded(read, place, op)

    def _loaded(self, read: Formula, place: Place, op: Operation) -> SSAValue:
        own = register_of(read, self.index_type)
        value = self.reinterpret(self.insert(op, stem_of(place.root)), own)
        if read.type != i1:
            return value
        zero = self.reinterpret(self.uniform(read.constant(0, i8)), own)
        return self.insert(sve.CompareOp.of([self.all_lanes(1), value, zero], relation="ne"))

    def store(
        self,
        place: Place,
        like: Formula,
        value: SSAValue,
        point: Point,
        along: int | None,
        mask: SSAValue | None,
    ) -> None:
        with self._writing(self._scopes[-1], like.origin):
            if like.type == i1:
                arms = [self.uniform(like.constant(bit, i8)) for bit in (1, 0)]
                value = self.insert(sve.SelectOp.of([value, *arms], arms[0].type))
            type_, words = self._in_memory(place, sve.vector_type(value))
            address, value = self._address(place, point, along), self.reinterpret(value, type_)
            kind = sve.ScatterOp if address[2:] else sve.StoreOp
            self.insert(
                kind.of([mask or self.all_lanes(self.slot_bytes), *address, value], None, **words)
            )

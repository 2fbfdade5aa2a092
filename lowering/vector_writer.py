"""Writing formulas as instructions on Ascend's registers."""

from typing import cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, IntegerAttr, i1, i8, i32, i64
from xdsl.ir import Operation, SSAValue

from ..analysis.expr import Expr, round_up
from ..analysis.formulas import COUNTER, READ, Access, Formula, in_order
from ..analysis.layouts import SymbolicLayout
from ..dialects import ascv
from ..passes.emitter import Emitter
from ..passes.generics import name_of_formula, write_formulas
from ..targets.chips import BLOCK_BYTES, REGISTER_BYTES
from .lanes import Lanes, whole_buffer
from .scopes import ScopedWriter, stem_of
from .scopes import Values as Values
from .selection import Selector, register_of

_MOST_KEPT_CONSTANTS = 16
"""Further ones are made again at each use, which leaves registers for unrolling."""


class VectorWriter(ScopedWriter):
    def __init__(self, emitter: Emitter, end: Operation, lanes: Lanes):
        super().__init__(emitter, end)
        self.slot_bytes, self.lanes = lanes.slot_bytes, REGISTER_BYTES // lanes.slot_bytes
        self._lane_loop, self._span, self.lane_step = lanes.loop, lanes.span, lanes.step
        self._constants = 0
        self.selector = Selector(self, self.insert)
        self.folds: set[Formula] = set()

    @property
    def outside(self) -> Operation:
        """The vector function. Scalars go before it, since its own scalar unit is weak."""
        return cast(Operation, self._scopes[0].anchor.parent_op())

    def all_lanes(self) -> SSAValue:
        root = self._scopes[0]
        if "all" not in root.values:
            with self._writing(root):
                width = ascv.width_keyword(self.slot_bytes)
                root.values["all"] = self.insert(
                    ascv.CreateMaskOp.of([], width=width, pattern="all"), "all"
                )
        return root.values["all"]

    def first_lanes(self, count: Expr) -> SSAValue:
        if self.indices.at_most(self.lanes, count, self.here):
            return self.all_lanes()
        inner_first = reversed(self._scopes)
        varies = (
            s
            for s in inner_first
            if any(not p.leaves.isdisjoint(count.leaves) for p in s.positions.values())
        )
        home = next(
            varies,
            self._scopes[-1]
            if len(self._scopes[0].values) > _MOST_KEPT_CONSTANTS
            else self._scopes[0],
        )
        if count not in home.values:
            with self._writing(home):
                mask = ascv.UpdateMaskOp.of(
                    [self._index(count)], width=ascv.width_keyword(self.slot_bytes)
                )
                home.values[count] = self.insert(mask, "valid")
        return home.values[count]

    def scalar(self, formula: Formula) -> SSAValue:
        return self._scalar(formula, i32, self.outside)

    def _uniform(self, formula: Formula) -> SSAValue:
        key, root = (formula.name, formula.type, formula.detail, formula.operands), self._scopes[0]
        if key in root.values:
            return root.values[key]
        is_kept = self._constants < _MOST_KEPT_CONSTANTS
        with self._writing(root if is_kept else self._target):
            if formula.type == i1:
                count = formula.constant(REGISTER_BYTES, IndexType()).where(formula, 0)
                write_formulas([count], self._scalars, self.outside)
                width = ascv.width_keyword(self.slot_bytes)
                value = self.insert(ascv.UpdateMaskOp.of([self._scalars[count]], width=width))
            else:
                value = self.insert(
                    ascv.DuplicateOp.of([self.scalar(formula)], register_of(formula))
                )
        if is_kept:
            root.values[key], self._constants = value, self._constants + 1
        return value

    def value(self, formula: Formula) -> SSAValue:
        def is_done(each: Formula) -> bool:
            return each.is_uniform or each in self._home(each).values

        for each in in_order([formula], is_done):
            with self._writing(home := self._home(each), each.origin):
                if each.name == READ:
                    value = self._load(each)
                elif each.name == COUNTER:
                    value = self._counter(each)
                else:
                    value = self.selector.select(each, each in self.folds)
            value.name_hint = value.name_hint or name_of_formula(each)
            home.values[each] = value
        return self._uniform(formula) if formula.is_uniform else self._home(formula).values[formula]

    def _counter(self, formula: Formula) -> SSAValue:
        loop, type_ = cast(int, formula.detail), register_of(formula)
        start = self.insert(arith.IndexCastOp(self._index(self._position(loop)), i32))
        if loop != self._lane_loop:
            return self.insert(ascv.DuplicateOp.of([start], type_))
        if self.lane_step == 1:
            return self.insert(ascv.ArangeOp.of([start], type_))
        with self._writing(root := self._scopes[0]):
            if "steps" not in root.values:
                ramp = self.insert(ascv.ArangeOp.of([self.scalar(formula.constant(0))], type_))
                step = self.scalar(formula.constant(self.lane_step))
                root.values["steps"] = self.selector.masked(ascv.MulsOp, [ramp, step], type_)
        return self.selector.masked(ascv.AddsOp, [root.values["steps"], start], type_)

    def _place(self, access: Access) -> tuple[SSAValue, list[Expr], int | None, dict[str, int]]:
        """The buffer, the index of the first lane, the axis of the lanes, and how they step."""
        index, axis, spacing = list[Expr](), None, dict[str, int]()
        for position, subscript in enumerate(access.index):
            terms = (self._position(d.loop) // d.group * factor for d, factor in subscript.terms)
            index.append(sum(terms, Expr.of(subscript.offset)))
            for digit, factor in subscript.terms:
                if digit.loop != self._lane_loop or (self._span and digit.group % self._span == 0):
                    continue
                axis, step = position, self.lane_step * factor
                if digit.group > step:
                    index[-1] = self._position(digit.loop) // step
                    spacing = {"repeat": digit.group // step}
                elif step > digit.group:
                    spacing = {"every": step // digit.group}
        buffer, index, axes = whole_buffer(self.indices, access.source, index)
        return buffer, index, None if axis is None else axes[axis], spacing

    def _access(self, op: ascv.LogicalAccessOperation, axis: int | None, rank: int) -> SSAValue:
        op.lane_axis = IntegerAttr(rank - 1 if axis is None else axis, i64)
        return self.insert(op, None if op.is_store else stem_of(op.buffer))

    def _mode(self, stem: str, register: ascv.RegisterType) -> str:
        return {1: "norm", 2: stem, 4: f"{stem}4"}[self.slot_bytes // register.lane_bytes]

    def _load(self, formula: Formula) -> SSAValue:
        buffer, index, axis, spacing = self._place(formula.access)
        type_ = ascv.RegisterType(i8) if formula.type == i1 else register_of(formula)
        mode = "broadcast" if axis is None else self._mode("unpack", type_)
        load = ascv.LoadOp.of([buffer, *map(self._index, index)], type_, mode=mode, **spacing)
        value = self._access(load, axis, len(index))
        if formula.type != i1:
            return value
        zero = self.scalar(formula.constant(0, i8))
        return self.selector.masked(ascv.ComparesOp, [value, zero], None, predicate="ne")

    def store(self, access: Access, formula: Formula, value: SSAValue, count: Expr) -> None:
        """Store `count` lanes, which may be more than there are, as the value of `formula`."""
        with self._writing(self._scopes[-1], formula.origin):
            if formula.type == i1:
                arms = [self.value(formula.constant(bit, i8)) for bit in (1, 0)]
                value = self.insert(ascv.SelectOp.of([*arms, value], ascv.RegisterType(i8)))
            buffer, index, axis, _ = self._place(access)
            type_, mask = ascv.register_type(value), self.all_lanes()
            if axis is not None:
                if (
                    len(SymbolicLayout(self.indices, buffer).axes[axis]) > 1
                    and buffer is access.source
                ):
                    count = round_up(count, BLOCK_BYTES // type_.lane_bytes)  # For a block store.
                mask = self.first_lanes(count)
            mode = "first" if axis is None else self._mode("pack", type_)
            store = ascv.StoreOp.of([buffer, value, mask, *map(self._index, index)], mode=mode)
            self._access(store, axis, len(index))

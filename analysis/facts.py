"""What is known of a function's integers at each place in it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TypeAlias

from xdsl.dialects import arith, func, memref, scf
from xdsl.dialects.builtin import (
    IndexType,
    IntegerType,
    i8,
    i16,
    i32,
    i64,
)
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.utils.hints import isa

from ..dialects import asc, ascv
from ..dialects.memory import argument_named, declared_layout, is_buffer
from ..dialects.stock import captured_by
from ..targets.chips import VECTOR_CORES_PER_CUBE
from .answers import Premises
from .expr import ONE, ZERO, Expr, ExprLike, Leaf, call
from .intervals import Interval, interval_of
from .sets import EVERYTHING, Bounds, Set, Solver, intersection, is_on_a_budget
from .structure import Loop, ancestors, counter_of

_Counting: TypeAlias = Loop | asc.LaunchOp | asc.VectorCoresOp

_INTEGERS = (i64, i32, i16, i8)


def is_integer(value: SSAValue) -> bool:
    """An index, or a signless integer wider than a condition."""
    return isinstance(value.type, IndexType) or value.type in _INTEGERS


def limits_of(leaf: Leaf) -> Bounds:
    if not isinstance(leaf, SSAValue):
        return None, None
    op = leaf.owner
    if isinstance(op, asc.BoundOp):
        return op.limits
    if isinstance(op, arith.ExtUIOp) and isa(op.input.type, IntegerType):
        return 0, 2**op.input.type.bitwidth - 1
    if isinstance(op, memref.DimOp | ascv.UpdateMaskOp | IndexOp):
        return 0, None
    # The ends of an i64 would overflow the conditions that passes write.
    if (
        not isinstance(leaf.type, IndexType)
        and isa(leaf.type, IntegerType)
        and leaf.type.bitwidth < 64
    ):
        half = 2 ** (leaf.type.bitwidth - 1)
        return -half, half - 1
    return None, None


class Facts(ABC):
    """Contexts within `focus` leave out the loops around it that have no bearing on it."""

    def __init__(self, function: func.FuncOp, focus: Operation | None = None):
        self.function = function
        self.solver = Solver(limits_of)
        self._focus = focus
        self._around: dict[Block, tuple[_Counting, ...]] = {}
        self._contexts: dict[tuple[_Counting, ...], Set] = {}
        self._premises: dict[tuple[_Counting, ...], Premises] = {}
        self._bounds: dict[tuple[Expr, tuple[_Counting, ...]], Bounds] = {}
        self._proofs: dict[tuple[Expr, tuple[_Counting, ...]], bool] = {}
        self._intervals: dict[Leaf, Interval] = {}
        self._leaves: dict[_Counting, set[Leaf]] = {}

    @abstractmethod
    def expr(self, value: SSAValue) -> Expr: ...

    def start(self, loop: Loop) -> Expr:
        return self.expr(loop.lb) if isinstance(loop, scf.ForOp) else ZERO

    def stop(self, loop: Loop) -> Expr:
        return self.expr(loop.ub if isinstance(loop, scf.ForOp) else loop.trips)

    def step(self, loop: Loop) -> Expr:
        return self.expr(loop.step) if isinstance(loop, scf.ForOp) else ONE

    def trips(self, loop: Loop) -> Expr:
        span = self.maximum(self.stop(loop) - self.start(loop), ZERO, loop)
        step = self.step(loop)
        return self.divmod(span + step - 1, step, loop)[0]

    def counter_values(self, loop: Loop, within: Set = EVERYTHING) -> Set:
        """The values of the loop's counter; all between its bounds if the step is unknown."""
        counter, start = Expr.of(counter_of(loop)), self.start(loop)
        values = self.solver.in_range(counter, start, self.stop(loop), within)
        step = self.step(loop).constant
        return (
            self.solver.equal((counter - start) % step, 0, values) if step and step > 1 else values
        )

    def context(self, op: Operation) -> Set:
        """All that is known of the integers whenever `op` runs."""
        assert op.parent is not None
        return self.block_context(op.parent)

    def block_context(self, block: Block) -> Set:
        return self._known_within(self._counting(block))

    def _counting(self, block: Block | None) -> tuple[_Counting, ...]:
        """The loops and the launch around `block`, outermost first."""
        owner = None if block is None else block.parent_op()
        if block is None or owner is None or owner is self.function:
            return ()
        if block not in self._around:
            outer = self._counting(owner.parent)
            if owner is self._focus:
                used = (self.expr(v).leaves for v in captured_by(owner) if is_integer(v))
                outer = self._bearing_on(frozenset[Leaf]().union(*used), outer)
            self._around[block] = (*outer, owner) if isinstance(owner, _Counting) else outer
        return self._around[block]

    def _range_of(self, op: _Counting) -> tuple[Expr, Expr]:
        if isinstance(op, asc.LaunchOp):
            return ZERO, self.expr(op.count)
        if isinstance(op, asc.VectorCoresOp):
            return ZERO, Expr.of(VECTOR_CORES_PER_CUBE)
        return self.start(op), self.stop(op)

    def _bearing_on(
        self, leaves: frozenset[Leaf], ops: Sequence[_Counting]
    ) -> tuple[_Counting, ...]:
        """Those whose ranges tell something of `leaves`. isl is much quicker without the rest."""
        own = self._leaves
        for op in (op for op in ops if op not in own):
            start, stop = self._range_of(op)
            own[op] = {op.body.block.args[0], *start.leaves, *stop.leaves}
        reached, found = set(leaves), set[_Counting]()
        while new := [op for op in ops if op not in found and not reached.isdisjoint(own[op])]:
            found.update(new)
            reached.update(*(own[op] for op in new))
        return tuple(op for op in ops if op in found)

    def _known_within(self, ops: tuple[_Counting, ...]) -> Set:
        if ops not in self._contexts:
            if not ops:
                context = intersection(
                    self.solver.at_most(0, e) for e in self._non_negative_within(())
                )
            elif isinstance(op := ops[-1], Loop):
                context = self.counter_values(op, self._known_within(ops[:-1]))
            else:
                core, outer = Expr.of(op.body.block.args[0]), self._known_within(ops[:-1])
                context = self.solver.in_range(core, *self._range_of(op), outer)
            self._contexts[ops] = context
        return self._contexts[ops]

    @cached_property
    def _assumed(self) -> list[tuple[SSAValue, float, float]]:
        ranges: list[tuple[SSAValue, float, float]] = [
            (op.value, *op.limits)
            for op in self.function.body.block.ops
            if isinstance(op, asc.AssumeOp) and is_integer(op.value)
        ]
        for buffer in filter(is_buffer, self.function.args):
            layout = declared_layout(buffer)
            for name, bound in layout.bounds if layout else ():
                if (argument := argument_named(self.function, name)) is not None:
                    ranges.append((argument, 0, bound))
        return ranges

    def _non_negative_within(self, ops: tuple[_Counting, ...]) -> Iterator[Expr]:
        for value, least, greatest in self._assumed:
            if math.isfinite(least):
                yield Expr.of(value) - int(least)
            if math.isfinite(greatest):
                yield -Expr.of(value) + int(greatest)
        for op in ops:
            counter, (start, stop) = Expr.of(op.body.block.args[0]), self._range_of(op)
            yield from (counter - start, stop - counter - 1)
            if isinstance(op, Loop) and (step := self.step(op).constant) and step > 1:
                yield -((counter - start) % step)

    def _premises_within(self, ops: tuple[_Counting, ...]) -> Premises:
        if (premises := self._premises.get(ops)) is None:
            premises = self._premises[ops] = Premises(self._non_negative_within(ops), limits_of)
        return premises

    def loop_changed(self, loop: Loop) -> None:
        self._bounds, self._proofs, self._intervals, self._leaves = {}, {}, {}, {}
        self._premises = {}
        self._contexts = {ops: known for ops, known in self._contexts.items() if loop not in ops}

    def _interval(self, leaf: Leaf) -> Interval:
        if leaf not in self._intervals:
            least, greatest = limits_of(leaf)
            ends = [
                (-math.inf if least is None else least, math.inf if greatest is None else greatest)
            ]
            ends += [(low, high) for value, low, high in self._assumed if value is leaf]
            op = (
                leaf.block.parent_op()
                if isinstance(leaf, BlockArgument) and not leaf.index
                else None
            )
            if isinstance(op, _Counting):
                start, stop = (interval_of(each, self._interval) for each in self._range_of(op))
                ends.append((start[0], max(stop[1] - 1, start[0])))
            self._intervals[leaf] = max(low for low, _ in ends), min(high for _, high in ends)
        return self._intervals[leaf]

    def bounds(self, expr: Expr, at: Operation) -> Bounds:
        if (constant := expr.constant) is not None:
            return constant, constant
        ops = self._bearing_on(expr.leaves, self._counting(at.parent))
        if (expr, ops) not in self._bounds:
            # A shared answer would make what a budget allows depend on what was compiled before.
            self._bounds[expr, ops] = (
                self.solver.bounds(expr, self._known_within(ops))
                if is_on_a_budget()
                else self._premises_within(ops).bounds(expr)
            )
        return self._bounds[expr, ops]

    def at_most(self, lesser: ExprLike, greater: ExprLike, at: Operation) -> bool:
        """Whether lesser <= greater can be shown."""
        slack = Expr.of(greater) - lesser
        least, greatest = interval_of(slack, self._interval)
        if least >= 0 or greatest < 0:
            return least >= 0
        ops = self._bearing_on(slack.leaves, self._counting(at.parent))
        if (slack, ops) not in self._proofs:
            self._proofs[slack, ops] = (
                self.solver.at_most(slack, -1, self._known_within(ops)).is_empty()
                if is_on_a_budget()
                else self._premises_within(ops).is_never_negative(slack)
            )
        return self._proofs[slack, ops]

    def lies_in(self, value: Expr, least: ExprLike, greatest: ExprLike, at: Operation) -> bool:
        return self.at_most(least, value, at) and self.at_most(value, greatest, at)

    def is_multiple(self, value: Expr, granule: int, at: Operation) -> bool:
        return self.at_most(value % granule, 0, at)

    def minimum(self, a: Expr, b: Expr, at: Operation) -> Expr:
        return a if self.at_most(a, b, at) else b if self.at_most(b, a, at) else call("min", a, b)

    def maximum(self, a: Expr, b: Expr, at: Operation) -> Expr:
        return a if self.at_most(b, a, at) else b if self.at_most(a, b, at) else call("max", a, b)

    def divmod(self, dividend: Expr, divisor: Expr, at: Operation) -> tuple[Expr, Expr]:
        """Floor quotient and remainder, free of any division that ranges make needless."""
        constant = divisor.constant
        if dividend == 0:
            return ZERO, ZERO
        if constant is None or constant < 1:
            # A run-time split is two affine halves.
            for half in (0, 1):
                if self.lies_in(dividend - divisor * half, 0, divisor - 1, at):
                    return Expr.of(half), dividend - divisor * half
            return dividend // divisor, dividend % divisor
        quotient, rest = dividend.split_multiples(constant)
        least, greatest = self.bounds(rest, at)
        if least is not None and greatest is not None and least // constant == greatest // constant:
            return quotient + least // constant, rest - least // constant * constant
        # (f*x + r) div (f*m) is x div m when 0 <= r < f, which frees an inner counter.
        factors = {math.gcd(coefficient, constant) for m, coefficient in rest.terms.items() if m}
        for factor in sorted(factors - {1}, reverse=True):
            coarse, fine = rest.split_multiples(factor)
            if self.lies_in(fine, 0, factor - 1, at):
                inner, remainder = self.divmod(coarse, Expr.of(constant // factor), at)
                return quotient + inner, remainder * factor + fine
        # A loop that stays within one group has the quotient of its first trip.
        for loop in (op for op in ancestors(at) if isinstance(op, Loop)):
            slope, base = rest.linear_in(counter_of(loop)) or (0, rest)
            group = (base + self.start(loop) * slope) // constant
            if slope and self.lies_in(rest - group * constant, 0, constant - 1, at):
                return quotient + group, rest - group * constant
        return quotient + rest // constant, rest % constant

"""What the integers of a function are, as expressions, and what is known of them where."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal, TypeAlias

from xdsl.dialects import arith, func, memref, scf
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IndexType,
    IntegerAttr,
    IntegerType,
    i8,
    i16,
    i32,
    i64,
)
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.utils.hints import isa

from ..dialects import asc, ascv
from ..dialects.memory import argument_named, declared_layout, function_of, is_buffer, memref_type
from ..dialects.stock import captured_by
from .buffers import layout_of
from .expr import ONE, ZERO, Call, Expr, ExprLike, Leaf, call
from .intervals import Interval, interval_of
from .sets import EVERYTHING, Bounds, Set, Solver, intersection
from .structure import Loop, ancestors, counter_of, is_defined_in

_MAX_EXPRESSION_SIZE = 48
"""A value with a larger expression is an unknown, which keeps analysis time linear."""

_Counting: TypeAlias = Loop | asc.LaunchOp

_INTEGERS = (i64, i32, i16, i8)
_EXACT_FOR_NEGATIVES = (arith.FloorDivSIOp, arith.CeilDivSIOp, arith.ShRSIOp, arith.AndIOp)
_REMAINDERS = (arith.RemSIOp, arith.RemUIOp)


@dataclass(frozen=True)
class Division:
    """An op that is floor division or remainder by a constant, if `dividend` is not negative."""

    kind: Literal["div", "mod"]
    dividend: Expr
    divisor: int


def integer_constant(value: SSAValue) -> int | None:
    op = value.owner
    if isinstance(op, arith.ConstantOp) and isinstance(op.value, IntegerAttr):
        return op.value.value.data
    return None


def is_integer(value: SSAValue) -> bool:
    """An index, or a signless integer wider than a condition."""
    return isinstance(value.type, IndexType) or value.type in _INTEGERS


def _limits(leaf: Leaf) -> Bounds:
    if not isinstance(leaf, SSAValue):
        return None, None
    op = leaf.owner
    if isinstance(op, asc.BoundOp):
        return op.limits
    if isinstance(op, arith.ExtUIOp) and isa(op.input.type, IntegerType):
        return 0, 2**op.input.type.bitwidth - 1
    if isinstance(op, memref.DimOp | ascv.UpdateMaskOp):
        return 0, None
    if isa(leaf.type, IntegerType):
        half = 2 ** (leaf.type.bitwidth - 1)
        return -half, half - 1
    return None, None


class Indices:
    """Integer analysis of one function, computed on demand. An `index` is assumed not to overflow.

    It stays valid while passes add ops. Call `loop_changed` after changing a loop's bounds.
    Contexts within `focus` leave out the loops around it that have no bearing on it.
    """

    def __init__(self, function: func.FuncOp, focus: Operation | None = None):
        self.function = function
        self.solver = Solver(_limits)
        self.layout_of = cache(layout_of)
        """An open buffer's layout follows from all its users, so it is worth remembering."""
        self._expressions: dict[SSAValue, Expr] = {}
        self._focus = focus
        self._around: dict[Block, tuple[_Counting, ...]] = {}
        self._contexts: dict[tuple[_Counting, ...], Set] = {}
        self._bounds: dict[tuple[Expr, tuple[_Counting, ...]], Bounds] = {}
        self._proofs: dict[tuple[Expr, tuple[_Counting, ...]], bool] = {}
        self._intervals: dict[Leaf, Interval] = {}
        self._leaves: dict[_Counting, set[Leaf]] = {}

    def expr(self, value: SSAValue) -> Expr:
        pending = [value]  # A stack, since chains of arithmetic can be longer than Python's.
        while pending:
            op = (top := pending[-1]).owner
            if top in self._expressions:
                pending.pop()
            elif isinstance(op, memref.DimOp):
                self._expressions[top] = self._dim(op)
            elif not (isinstance(op, Operation) and op.dialect_name() == "arith"):
                self._expressions[top] = Expr.of(top)
            elif missing := [v for v in op.operands if v not in self._expressions]:
                pending += missing
            else:
                self._expressions[top] = self._checked(top, op)
        return self._expressions[value]

    def _dim(self, op: memref.DimOp) -> Expr:
        shape = self.shape(op.source) if is_buffer(op.source) else []
        axis = self.expr(op.index).constant
        return shape[axis] if axis is not None and 0 <= axis < len(shape) else Expr.of(op.result)

    def symbols(self, buffer: SSAValue) -> list[Expr]:
        """The values of the symbols of the buffer's layout, or else of its dynamic extents."""
        if isinstance(owner := buffer.owner, asc.AllocOp | asc.ViewOp):
            return list(map(self.expr, owner.symbols))
        if isinstance(owner, memref.AllocOp | memref.AllocaOp):
            return list(map(self.expr, owner.dynamic_sizes))
        if function_of(buffer) is not None and (layout := declared_layout(buffer)) is not None:
            named = (argument_named(self.function, name) for name in layout.symbols)
            return [self.expr(value) for value in named if value is not None]
        return [
            call("dim", Expr.of(buffer), Expr.of(axis))
            for axis, extent in enumerate(memref_type(buffer).get_shape())
            if extent == DYNAMIC_INDEX
        ]

    def shape(self, buffer: SSAValue) -> list[Expr]:
        dynamic = iter(self.symbols(buffer))
        return [
            next(dynamic) if extent == DYNAMIC_INDEX else Expr.of(extent)
            for extent in memref_type(buffer).get_shape()
        ]

    def _checked(self, value: SSAValue, op: Operation) -> Expr:
        result = self._evaluate(op) if is_integer(value) and len(op.results) == 1 else None
        if result is None or result.size > _MAX_EXPRESSION_SIZE:
            return Expr.of(value)
        least, greatest = _limits(value)
        wraps = (
            least is not None
            and greatest is not None
            and not self.lies_in(result, least, greatest, op)
        )
        return Expr.of(value) if wraps else result

    def _evaluate(self, op: Operation) -> Expr | None:
        if isinstance(op, arith.ConstantOp):
            constant = integer_constant(op.result)
            return None if constant is None else Expr.of(constant)
        if isinstance(op, arith.SelectOp):
            return self._select(op)
        if not all(map(is_integer, op.operands)):
            return None
        a, b = self.expr(op.operands[0]), self.expr(op.operands[-1])
        if (division := self.division(op)) is not None:
            if not (isinstance(op, _EXACT_FOR_NEGATIVES) or self.at_most(0, a, op)):
                return None
            quotient, remainder = self.divmod(division.dividend, Expr.of(division.divisor), op)
            return quotient if division.kind == "div" else remainder
        match op:
            case arith.AddiOp():
                return a + b
            case arith.SubiOp():
                return a - b
            case arith.MuliOp():
                return a * b
            case arith.ShLIOp() if b.constant is not None and 0 <= b.constant < 63:
                return a * (1 << b.constant)
            case arith.IndexCastOp() | arith.ExtSIOp() | arith.TruncIOp():
                return a
            case arith.MinSIOp():
                return self.minimum(a, b, op)
            case arith.MaxSIOp():
                return self.maximum(a, b, op)
            case arith.MinUIOp() | arith.MaxUIOp() if all(self.at_most(0, x, op) for x in (a, b)):
                return (self.minimum if isinstance(op, arith.MinUIOp) else self.maximum)(a, b, op)
            case arith.AndIOp() if (
                b.constant is not None and (-b.constant).bit_count() == 1 and b.constant < 0
            ):
                return self.divmod(a, -b, op)[0] * -b
            case _:
                return None

    def condition(self, value: SSAValue, op: Operation) -> Expr | None:
        """An expression that is >= 0 exactly where the comparison `value` holds, at `op`."""
        test = value.owner
        if not isinstance(test, arith.CmpiOp) or not is_integer(test.lhs):
            return None
        left, right = self.expr(test.lhs), self.expr(test.rhs)
        predicate = arith.CMPI_COMPARISON_OPERATIONS[test.predicate.value.data]
        if predicate[0] == "u" and not (self.at_most(0, left, op) and self.at_most(0, right, op)):
            return None
        gap = left - right
        return {
            "ge": gap,
            "gt": gap - 1,
            "le": -gap,
            "lt": -gap - 1,
            "eq": self.minimum(gap, -gap, op),
            "ne": self.maximum(gap, -gap, op) - 1,
        }[predicate[-2:]]

    def _select(self, op: arith.SelectOp) -> Expr | None:
        if (condition := self.condition(op.cond, op)) is None:
            return None
        a, b = self.expr(op.lhs), self.expr(op.rhs)
        if self.at_most(0, condition, op):
            return a
        return b if self.at_most(condition, -1, op) else call("select", condition, a, b)

    def division(self, op: Operation) -> Division | None:
        """Read shifts, masks, quotients and remainders by a constant alike."""
        if len(op.operands) != 2 or op.dialect_name() != "arith":
            return None
        if not all(map(is_integer, op.operands)):
            return None
        dividend, operand = map(self.expr, op.operands)
        if isinstance(op, arith.AndIOp) and operand.constant is None:
            dividend, operand = operand, dividend
        if (constant := operand.constant) is None or constant < 0:
            return None
        if isinstance(op, arith.AndIOp):
            is_low_bits = (constant + 1).bit_count() == 1
            return Division("mod", dividend, constant + 1) if is_low_bits else None
        if isinstance(op, arith.ShRSIOp | arith.ShRUIOp):
            return Division("div", dividend, 1 << constant) if constant < 63 else None
        if constant == 0:
            return None
        if isinstance(op, arith.CeilDivSIOp | arith.CeilDivUIOp):
            return Division("div", dividend + constant - 1, constant)
        if isinstance(op, arith.DivSIOp | arith.DivUIOp | arith.FloorDivSIOp):
            return Division("div", dividend, constant)
        return Division("mod", dividend, constant) if isinstance(op, _REMAINDERS) else None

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
                context = self._assumptions()
            elif isinstance(op := ops[-1], Loop):
                context = self.counter_values(op, self._known_within(ops[:-1]))
            else:
                core, outer = Expr.of(op.core), self._known_within(ops[:-1])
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

    def _assumptions(self) -> Set:
        facts: list[Set] = []
        for value, least, greatest in self._assumed:
            if math.isfinite(least):
                facts.append(self.solver.at_most(int(least), Expr.of(value)))
            if math.isfinite(greatest):
                facts.append(self.solver.at_most(Expr.of(value), int(greatest)))
        return intersection(facts)

    def loop_changed(self, loop: Loop) -> None:
        self._bounds, self._proofs, self._intervals, self._leaves = {}, {}, {}, {}
        self._contexts = {ops: known for ops, known in self._contexts.items() if loop not in ops}

    def _interval(self, leaf: Leaf) -> Interval:
        if leaf not in self._intervals:
            least, greatest = _limits(leaf)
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
        ops = self._bearing_on(expr.leaves, self._counting(at.parent))
        if (expr, ops) not in self._bounds:
            self._bounds[expr, ops] = self.solver.bounds(expr, self._known_within(ops))
        return self._bounds[expr, ops]

    def at_most(self, lesser: ExprLike, greater: ExprLike, at: Operation) -> bool:
        """Whether lesser <= greater can be shown."""
        slack = Expr.of(greater) - lesser
        least, greatest = interval_of(slack, self._interval)
        if least >= 0 or greatest < 0:
            return least >= 0
        ops = self._bearing_on(slack.leaves, self._counting(at.parent))
        if (slack, ops) not in self._proofs:
            self._proofs[slack, ops] = self.solver.at_most(
                slack, -1, self._known_within(ops)
            ).is_empty()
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


def varies_in(expr: Expr, op: Operation) -> bool:
    return any(is_defined_in(leaf, op) for leaf in expr.leaves)


def is_affine_in(expr: Expr, loop: Loop) -> bool:
    """Whether `expr` is a sum of the loop's own values, each times a loop-invariant stride."""
    for monomial in expr.terms:
        varying = [atom for atom in monomial if varies_in(Expr.of(atom), loop)]
        if len(varying) > 1 or any(isinstance(atom, Call) for atom in varying):
            return False
    return True

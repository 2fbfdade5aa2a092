"""`asc-nest-loops`: give loops the form of Hardware Loops.

    for i in 0..n:  use(i >> 3, i & 7)

becomes

    for g in 0..n/8:  for j in 0..8:  use(g, j)
    for j in 0..n%8:  use(n/8, j)

A first partial group gets a loop of its own too. Every loop then starts at 0 and steps by 1.
Branches become selects or loops of 0 or 1 trips, and a vector loop is split where a min, max or
select of its counter changes sides.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from xdsl.dialects import arith, func, memref, scf
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Operation, SSAValue

from ..analysis.expr import ZERO, Expr, ceil_div
from ..analysis.indices import Division, Indices, is_integer, varies_in
from ..analysis.structure import carried_by, counter_of, is_coarse, terminator_of
from ..dialects import asc
from ..dialects.diagnostics import Position, remark
from .base import DeclinedError, RegisterPass
from .branches import remove_branches
from .cleanup import tidy
from .emitter import Emitter, replace_op

_MAX_ROUNDS = 6
"""Each round may triple a loop's code, so this bounds the growth."""


@dataclass(frozen=True)
class _Digit:
    """An op that divides `slope` * counter + `offset`, the offset being loop-invariant."""

    op: Operation
    division: Division
    slope: int
    offset: Expr


def _integer_ops(loop: scf.ForOp) -> Iterator[Operation]:
    for op in loop.body.walk():
        is_arithmetic = op.dialect_name() == "arith" and len(op.results) == 1
        if is_arithmetic and is_integer(op.results[0]) and op.results[0].first_use is not None:
            yield op


def _digits(indices: Indices, loop: scf.ForOp) -> list[_Digit]:
    digits: list[_Digit] = []
    for op in _integer_ops(loop):
        division = indices.division(op)
        if division is None or division.divisor == 1:
            continue
        slope, offset = division.dividend.linear_in(counter_of(loop)) or (0, ZERO)
        if slope % division.divisor and not varies_in(offset, loop):
            digits.append(_Digit(op, division, slope, offset))
    return digits


def _must_be_in_bounds(loop: scf.ForOp, digits: Sequence[_Digit]) -> bool:
    """Whether a negative dividend would surely index a memref out of bounds."""

    def indexes(value: SSAValue) -> bool:
        return any(
            use.operation.parent is loop.body.block
            and (
                indexes(use.operation.result)
                if isinstance(use.operation, arith.IndexCastOp)
                else isinstance(use.operation, memref.LoadOp | memref.StoreOp)
                and value in use.operation.indices
            )
            for use in value.uses
        )

    if len({digit.division.dividend for digit in digits}) != 1:
        return False
    used = [digit for digit in digits if indexes(digit.op.results[0])]
    huge = any(isinstance(digit.op, arith.DivUIOp | arith.ShRUIOp) for digit in used)
    signed = {(type(digit.op), digit.division.divisor) for digit in used}
    return huge or any((arith.RemSIOp, d) in signed for kind, d in signed if kind is arith.DivSIOp)


class _Nester:
    def __init__(self, function: func.FuncOp):
        self.indices = Indices(function)
        self.emitter = Emitter(self.indices)

    def normalise(self, loop: scf.ForOp) -> bool:
        indices = self.indices
        is_plain = indices.start(loop) == 0 and indices.step(loop) == 1
        if is_plain and loop.lb.type == IndexType():
            return False
        results = self.emitter.clone_trips(loop, ZERO, indices.trips(loop), loop.iter_args, loop)
        replace_op(loop, results)
        return True

    def _period_and_phase(self, loop: scf.ForOp, digits: Sequence[_Digit]) -> tuple[int, Expr]:
        """Trips t with the same (t + phase) div period agree on every quotient."""
        for digit in digits:
            if digit.slope < 0 or digit.division.divisor % digit.slope:
                raise DeclinedError(
                    f"the dividend on line {Position.of(digit.op).line} moves by {digit.slope} in "
                    f"each trip, which does not count up to its divisor {digit.division.divisor}"
                )
        periods = sorted({digit.division.divisor // digit.slope for digit in digits})
        if any(larger % smaller for smaller, larger in pairwise(periods)):
            raise DeclinedError(
                f"its indices wrap every {' and '.join(map(str, periods))} trips, "
                "which no nest matches"
            )
        phase, *others = (self.indices.divmod(d.offset, Expr.of(d.slope), loop)[0] for d in digits)
        if not all(self.indices.is_multiple(other - phase, periods[0], loop) for other in others):
            raise DeclinedError("its indices wrap at different trips")
        return periods[0], phase

    def nest(self, loop: scf.ForOp) -> bool:
        indices, emitter = self.indices, self.emitter
        # The main scalar unit divides well, and steers whole copies and vector functions.
        if is_coarse(loop) or not (digits := _digits(indices, loop)):
            return False
        period, phase = self._period_and_phase(loop, digits)
        unsure = [d for d in digits if indices.expr(d.op.results[0]) == Expr.of(d.op.results[0])]
        if unsure and not _must_be_in_bounds(loop, unsure):
            raise DeclinedError(
                f"the dividend on line {Position.of(unsure[0].op).line} may be negative; bound the "
                "loop with asc.assume, or use arith.floordivsi"
            )
        for digit in unsure:
            self._round_down(digit)

        size, trips = Expr.of(period), indices.trips(loop)
        head = indices.minimum(indices.divmod(-phase, size, loop)[1], trips, loop)
        groups, tail = indices.divmod(trips - head, size, loop)
        # Trip numbers are written so that the multiples of the period stand out.
        aligned = indices.divmod(phase + period - 1, size, loop)[0] * period - phase

        values = emitter.clone_trips(loop, ZERO, head, loop.iter_args, loop)
        if not indices.at_most(groups, 0, loop):
            outer = emitter.loop_like(loop, groups, values, loop)
            counter_of(outer).name_hint = "group"
            end, first = (
                terminator_of(outer.body.block),
                aligned + Expr.of(counter_of(outer)) * period,
            )
            end.operands = emitter.clone_trips(loop, first, size, carried_by(outer), end)
            values = outer.results
        replace_op(loop, emitter.clone_trips(loop, aligned + groups * period, tail, values, loop))
        return True

    def _round_down(self, digit: _Digit) -> None:
        """Restate a division whose dividend is not negative in terms that need no such proof."""
        division, result = digit.division, digit.op.results[0]
        quotient = division.dividend // division.divisor
        value = quotient if division.kind == "div" else division.dividend % division.divisor
        replace_op(digit.op, [self.emitter.integer(value, result.type, digit.op)])

    def split_at_bend(self, loop: scf.ForOp) -> bool:
        """Split a vector loop where a min, max or select of its counter changes sides."""
        indices = self.indices
        if asc.enclosing_vector_function(loop) is None:
            return False
        for call in (c for op in _integer_ops(loop) for c in indices.expr(op.results[0]).calls()):
            if call.kind in ("div", "mod"):
                continue
            first, second = call.arguments[:2]
            gap = first if call.kind == "select" else first - second
            slope, offset = gap.linear_in(counter_of(loop)) or (0, ZERO)
            if slope == 0 or varies_in(offset, loop):
                continue
            trips = indices.trips(loop)
            bend = offset // -slope + 1 if slope < 0 else ceil_div(-offset, slope)
            before = indices.minimum(indices.maximum(bend, ZERO, loop), trips, loop)
            values = self.emitter.clone_trips(loop, ZERO, before, loop.iter_args, loop)
            replace_op(loop, self.emitter.clone_trips(loop, before, trips - before, values, loop))
            return True
        return False


def _loops(function: func.FuncOp) -> list[scf.ForOp]:
    """Inner loops first: rewriting an outer loop copies the ones in it."""
    return [op for op in function.walk(region_first=True) if isinstance(op, scf.ForOp)]


@dataclass(frozen=True)
class NestLoopsPass(RegisterPass):
    name = "asc-nest-loops"

    def rewrite(self, function: func.FuncOp) -> bool:
        nester = _Nester(function)
        changed = remove_branches(nester.emitter, function)
        for loop in _loops(function):
            changed |= nester.normalise(loop)
        declined: dict[Operation, DeclinedError] = {}
        for _ in range(_MAX_ROUNDS):
            if changed:
                tidy(function)
            nester, changed, declined = _Nester(function), False, {}
            for loop in _loops(function):
                try:
                    changed |= nester.nest(loop) or nester.split_at_bend(loop)
                except DeclinedError as reason:
                    declined[loop] = reason
            if not changed:
                break
        for loop, reason in declined.items():
            remark(loop, self.name, f"not nested: {reason}")
        return changed

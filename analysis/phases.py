"""Loops as cycles of a few phases, in each of which slots and flag ids are constants."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import lcm

from xdsl.dialects import arith, scf
from xdsl.ir import SSAValue

from .expr import Expr, Leaf, Symbol
from .indices import Indices
from .structure import ancestors, counter_of

_LONGEST_PERIOD = 6
_LONGEST_CYCLE = 12
_N, _CYCLES = Symbol("n"), Symbol("whole cycles")


@dataclass(frozen=True, eq=False)
class Phases:
    """The counter is `base` + `step` * n, and the phase is n, modulo `count` if `repeats`."""

    counter: SSAValue
    base: Expr
    step: Expr
    quotients: Mapping[Leaf, Expr]
    """Values that follow from n, which their own expressions can't say if the step is unknown."""
    count: int = 1
    repeats: bool = True
    first: Sequence[int] = (0,)
    least_trips: int = 0

    def fix(self, expr: Expr, phase: int) -> Expr:
        """`expr` in that phase."""
        if not self.steers(expr):
            return expr
        n = Expr.of(_CYCLES) * self.count + phase if self.repeats else Expr.of(phase)
        values = {leaf: value.substitute({_N: n}) for leaf, value in self.quotients.items()}
        values[self.counter] = self.base + self.step * n
        fixed = expr.substitute(values)
        return expr if _CYCLES in fixed.leaves else fixed

    def steers(self, expr: Expr) -> bool:
        return not expr.leaves.isdisjoint((self.counter, *self.quotients))

    def zero_in(self, phase: int) -> Expr:
        """An expression that is 0 whenever the loop is in that phase."""
        past = Expr.of(self.counter) - self.base - self.step * phase
        if not self.repeats:
            return past
        return past % (self.step * self.count) if self.step.constant else Expr()

    def after(self, phase: int) -> int | None:
        following = phase + 1
        return following % self.count if self.repeats or following < self.count else None

    def may_end_after(self, phase: int) -> bool:
        return self.repeats or phase + 1 >= self.least_trips


def _quotients(indices: Indices, loop: scf.ForOp) -> dict[Leaf, Expr]:
    past, found = Expr.of(counter_of(loop)) - indices.start(loop), dict[Leaf, Expr]()
    for op in loop.body.ops if indices.step(loop).constant is None else ():
        if isinstance(op, arith.DivUIOp | arith.DivSIOp | arith.FloorDivSIOp):
            if (indices.expr(op.lhs), indices.expr(op.rhs)) == (past, indices.step(loop)):
                found[op.result] = Expr.of(_N)
        elif isinstance(op, arith.RemUIOp | arith.RemSIOp) and op.lhs in found:
            found[op.result] = found[op.lhs] % indices.expr(op.rhs)
    return found


def _period(phases: Phases, expr: Expr) -> int | None:
    for count in range(1, _LONGEST_PERIOD + 1):
        if not phases.steers(replace(phases, count=count).fix(expr, 0)):
            return count
    return None


def phases_of(indices: Indices, loop: scf.ForOp, exprs: Sequence[Expr]) -> Phases:
    """Phases that make constants of as many of `exprs` as they can."""
    counter, start, step = counter_of(loop), indices.start(loop), indices.step(loop)
    least, most = indices.bounds(indices.trips(loop), loop)
    least = max(least or 0, indices.at_most(start + 1, indices.stop(loop), loop))
    plain = Phases(counter, start, step, _quotients(indices, loop), least_trips=least)
    exprs = list(filter(plain.steers, exprs))
    options: list[Phases] = []
    # A short loop is followed trip by trip. Its `t mod 2` may well have been folded to `t`.
    if most is not None and most <= (_LONGEST_PERIOD if exprs else 2):
        options.append(replace(plain, count=most, repeats=False, first=range(min(most, 1))))
        if most < 2:
            return options[0]

    # What is divided may count from another point than the loop does, and start in any phase.
    bases = [start]
    for call in (call for expr in exprs for call in expr.calls() if step == 1):
        slope, rest = call.arguments[0].linear_in(counter) or (0, start)
        bases += [-rest] if slope == 1 else []
    for base in dict.fromkeys(bases):
        phases, count = replace(plain, base=base), 1
        for period in filter(None, (_period(phases, expr) for expr in exprs)):
            count = lcm(count, period) if lcm(count, period) <= _LONGEST_CYCLE else count
        ahead = ((start - base) % count).constant
        options.append(
            replace(phases, count=count, first=range(count) if ahead is None else [ahead])
        )
    outer = {counter_of(each) for each in ancestors(loop) if isinstance(each, scf.ForOp)}
    return min(options, key=lambda each: sum(bool(each.fix(e, 0).leaves - outer) for e in exprs))

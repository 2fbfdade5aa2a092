"""`sve-expand-math`: replace each `sve.function` with instructions.

    scf.for {                          %one = sve.dup ...
      %y = sve.function reciprocal     scf.for {
    }                             ->     %e = sve.recpe %x
                                         ... Newton steps, in the lanes that need them
                                       }

Functions that do not depend on each other take turns, since the chip looks only a little ahead.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, zip_longest

from xdsl.dialects import func
from xdsl.dialects.builtin import f16, f32
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...analysis.structure import (
    Loop,
    all_ops,
    ancestors,
    innermost_loops_in,
    is_defined_in,
    ops_after,
    ops_in,
)
from ...dialects import sve
from ...passes.base import FunctionPass
from .math_recipes import RECIPES, Accuracy, reciprocal, scaled_reciprocal
from .math_terms import Constants, Made, Terms

_MOST_INTERLEAVED = 4
"""Each holds up to 4 registers, beside up to 16 constants."""
_FOR_HALVES: dict[Accuracy, Accuracy] = {"exact": "default", "default": "fast"}
"""f16 is computed in f32, where fewer digits do."""
_BY_DIVIDER = ("reciprocal", "sqrt")
"""At the level `exact` these are one instruction, in f16 too."""


def _groups(found: Sequence[sve.PredicatedOperation]) -> list[list[sve.PredicatedOperation]]:
    """Each can be computed where its last member stands, since no result is read before."""
    groups: list[list[sve.PredicatedOperation]] = []
    for op in found:
        if groups and len(groups[-1]) < _MOST_INTERLEAVED and _can_wait(groups[-1], op):
            groups[-1].append(op)
        else:
            groups.append([op])
    return groups


def _can_wait(group: Sequence[Operation], until: Operation) -> bool:
    for op in ops_after(group[-1]):
        if op.regions or any(each.owner in group for each in op.operands):
            return False
        if op is until:
            return True
    return False


class _Pools:
    """Constants leave loops and are shared, but never stay live through a loop that needs none."""

    def __init__(self, function: func.FuncOp, wanted: set[Operation]):
        users = {parent for op in wanted for parent in ancestors(op)}
        others = [loop for loop in innermost_loops_in(function) if loop not in users]
        # OpenMP can't share a vector, which has no size.
        others += [op for op in all_ops(function) if sve.THREADS_ATTR in op.attributes]
        self._barriers = {each for op in others for each in (op, *ancestors(op))} | {function}
        self._pools: dict[Operation | Block | None, Made] = {}

    def _outermost(self, op: Operation) -> Operation:
        while (parent := op.parent_op()) is not None and parent not in self._barriers:
            op = parent
        return op

    def loop_without(self, value: SSAValue, op: Operation) -> Operation | None:
        """The outermost of those that constants leave, in which `value` does not change."""
        outermost = self._outermost(op)
        loops = [x for x in ancestors(op) if isinstance(x, Loop) and outermost.is_ancestor(x)]
        return next((each for each in reversed(loops) if not is_defined_in(value, each)), None)

    def constants_for(self, op: Operation) -> Constants:
        """To be asked in program order."""
        op = self._outermost(op)
        barrier = op.prev_op
        while barrier is not None and barrier not in self._barriers:
            barrier = barrier.prev_op
        return Constants(op, self._pools.setdefault(barrier or op.parent, {}))


def _through_f32(
    t: Terms, operands: Sequence[SSAValue], compute: Callable[..., SSAValue]
) -> SSAValue:
    """Conversions take the even lanes of f16, so the odd ones are moved there and back."""
    wide = replace(t, active=t.constants.all_lanes(4), floats=sve.VectorType(f32))
    odd = [t.emit(sve.TransposeOp, [each, each], part="second") for each in operands]
    halves = [replace(wide, ops=[]) for _ in range(2)]
    results: list[SSAValue] = []
    for half, lanes in zip(halves, (operands, odd), strict=True):
        result = compute(half, *(half.emit(sve.ConvertOp, [half.active, each]) for each in lanes))
        results.append(half.emit(sve.ConvertOp, [half.active, result], t.floats))
    t.ops.extend(_in_turns([half.ops for half in halves]))
    return t.emit(sve.TransposeOp, results, part="first")


def _in_turns(chains: Sequence[Sequence[Operation]]) -> list[Operation]:
    return [op for op in chain.from_iterable(zip_longest(*chains)) if op is not None]


def _located(ops: list[Operation], origin: Operation) -> list[Operation]:
    for op in ops:
        op.location = origin.location
    return ops


@dataclass(frozen=True)
class ExpandMathPass(FunctionPass):
    name = "sve-expand-math"

    accuracy: Accuracy = "default"
    """`exact` uses the divider and gives subnormal exponentials. `fast` has 14 bits, `rough` 7."""
    divide_by_reciprocal: bool = False
    """Whether `sve.div` of floats becomes a product, which is not correctly rounded."""

    def _is_wanted(self, op: sve.PredicatedOperation) -> bool:
        is_of_floats = op.vector.element in sve.FLOATS
        return isinstance(op, sve.FunctionOp) or (self.divide_by_reciprocal and is_of_floats)

    def _function(self, t: Terms, name: str, x: SSAValue) -> SSAValue:
        recipe = RECIPES[name]
        if t.floats.element != f16 or (self.accuracy == "exact" and name in _BY_DIVIDER):
            return recipe(t, x, self.accuracy)
        accuracy = _FOR_HALVES.get(self.accuracy, self.accuracy)
        return _through_f32(t, [x], partial(recipe, accuracy=accuracy))

    def _quotient(self, t: Terms, op: Operation, pools: _Pools) -> SSAValue:
        """The reciprocal of a divisor that a loop does not change is taken before that loop."""
        _, dividend, divisor = op.operands
        if t.floats.element == f16:
            accuracy = _FOR_HALVES.get(self.accuracy, self.accuracy)

            def divide(wide: Terms, a: SSAValue, b: SSAValue) -> SSAValue:
                return wide.mul(a, reciprocal(wide, b, accuracy))

            return _through_f32(t, [dividend, divisor], divide)
        loop = pools.loop_without(divisor, op)
        if loop is None:
            scale, inverse = scaled_reciprocal(t, divisor, self.accuracy)
        else:
            early = replace(t, active=t.constants.all_lanes(t.floats.lane_bytes), ops=[])
            scale, inverse = scaled_reciprocal(early, divisor, self.accuracy)
            Rewriter.insert_op(_located(early.ops, op), InsertPoint.before(loop))
        return t.mul(t.mul(dividend, scale), inverse)

    def _expand(self, op: sve.PredicatedOperation, pools: _Pools) -> list[Operation]:
        active, first = op.operands[:2]
        t = Terms(pools.constants_for(op), active, op.vector)
        if isinstance(op, sve.FunctionOp):
            result = self._function(t, op.function.data, first)
        else:
            result = self._quotient(t, op, pools)
        if op.inactive_lanes != "any":
            result = t.select(active, result, first if op.inactive_lanes == "merge" else 0)
        stem = op.function.data if isinstance(op, sve.FunctionOp) else "quotient"
        for step in (value for each in t.ops for value in each.results):
            step.name_hint = step.name_hint or f"{stem}_step"
        result.name_hint = op.result.name_hint or stem
        op.result.replace_all_uses_with(result)
        return _located(t.ops, op)

    def rewrite(self, function: func.FuncOp) -> bool:
        found = list(filter(self._is_wanted, ops_in(function, sve.FunctionOp, sve.DivOp)))
        if not found:
            return False
        pools = _Pools(function, set(found))
        for group in _groups(found):
            chains = [self._expand(op, pools) for op in group]
            Rewriter.insert_op(_in_turns(chains), InsertPoint.before(group[-1]))
        for op in found:
            Rewriter.erase_op(op)
        return False

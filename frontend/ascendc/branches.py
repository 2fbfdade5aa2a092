"""Run-time conditions: `scf.if`, or selects where only scalars differ."""

from collections.abc import Callable, Sequence

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Region, SSAValue

from .scalars import Int
from .types import BOOL
from .variables import Cell, State, Value, Variables, more_telling


def _without_select(
    variables: Variables, test: Int, a: Value | None, b: Value | None
) -> Int | None:
    """`test ? a : b` as logic, a minimum or a maximum, which analyses know more about."""
    scalars = variables.scalars
    if not (isinstance(a, Int) and isinstance(b, Int)):
        return None
    if a.type == BOOL and (b.expr == 0 or a.expr == 1):
        if (a.expr, b.expr) == (1, 0):
            return test
        return scalars.logic("&", test, a) if b.expr == 0 else scalars.logic("|", test, b)
    known = scalars.comparisons.get(test.expr)
    if known is None or known.relation in ("==", "!=") or not scalars.is_signed_test(known):
        return None
    left, right, arms = known.left.expr, known.right.expr, (scalars.exact(a), scalars.exact(b))
    if arms not in ((left, right), (right, left)):
        return None
    takes_lesser = known.relation.startswith("<") == (arms[0] == left)
    return Int(scalars.extreme(min if takes_lesser else max, *arms), a.type)


def branch(variables: Variables, test: Int, arms: Sequence[Callable[[], object]]) -> None:
    """Read both arms, and merge what they leave in the variables."""
    builder, before, position = variables.builder, variables.state, variables.builder.position
    blocks, states = [Block(), Block()], list[State]()
    for block, arm in zip(blocks, arms, strict=True):
        variables.state = dict(before)
        with builder.inside(block):
            arm()
        states.append(variables.state)
    builder.position = position

    samples: dict[Cell, Value] = {}
    for cell, old in before.items():
        a, b = (state[cell] for state in states)
        if a is not old or b is not old:
            before[cell] = None
            if (sample := more_telling(a, b)) is not None:
                samples[cell] = sample
    yields: list[list[SSAValue]] = []
    ranges: dict[Cell, list[int]] = {}
    for block, state in zip(blocks, states, strict=True):
        variables.state = state
        with builder.inside(block):
            yields.append([variables.lowered(cell, sample) for cell, sample in samples.items()])
            for cell in (cell for cell, sample in samples.items() if isinstance(sample, Int)):
                value = state[cell]
                ends = (
                    builder.range_of(variables.scalars.exact(value))
                    if isinstance(value, Int)
                    else (0,)
                )
                ranges.setdefault(cell, []).extend(ends)
    variables.state = before

    condition = variables.scalars.value(test)
    has_registers = any(isinstance(sample, SSAValue) for sample in samples.values())
    is_select = not has_registers and all(block.is_empty for block in blocks)
    if is_select:
        pairs = zip(*yields, strict=True)
        results = [
            a if a is b else builder.scalar(arith.SelectOp, (condition, a, b)) for a, b in pairs
        ]
    else:
        for block, values in zip(blocks, yields, strict=True):
            builder.add(scf.YieldOp(*values), block)
        types = [value.type for value in yields[0]]
        results = builder.add(
            scf.IfOp(condition, types, Region(blocks[0]), Region(blocks[1]))
        ).results
    for position, (cell, sample) in enumerate(samples.items()):
        a, b = (state[cell] for state in states)
        if is_select and a == b:
            before[cell] = a
        elif is_select and (simpler := _without_select(variables, test, a, b)):
            before[cell] = simpler
        else:
            limits = (min(ranges[cell]), max(ranges[cell])) if cell in ranges else None
            before[cell] = variables.lifted(cell, results[position], sample, limits)

"""Jamming the trips of an outer loop into its inner loops, for `asc-unroll-jam`."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from ..analysis.expr import Expr
from ..analysis.structure import (
    Loop,
    accesses_in,
    body_ops,
    carried_by,
    counter_of,
    loops_in,
    terminator_of,
)
from ..dialects import asc
from .emitter import Emitter, ValueMap, clone_before


def _varying(loop: Loop) -> set[SSAValue]:
    """The values that may differ between two trips of `loop`, at the same trip of those within."""
    varying = {counter_of(loop)}
    written = {op.buffer for op in accesses_in(loop) if op.is_store}
    for op in loop.body.walk():
        if isinstance(op, Loop):
            varying.update((*carried_by(op), *op.results))
        elif any(operand in varying or operand in written for operand in op.operands):
            varying.update(op.results)
    return varying


def shares_loads(loop: Loop) -> bool:
    """Whether each trip runs the same inner loops, which load some of the same registers."""
    inner, varying = loops_in(loop), _varying(loop)
    nested = [op for op in loop.body.walk() if op.regions or isinstance(op, asc.BarrierOp)]
    if loop.results or nested != inner or any(map(loops_in, inner)):
        return False
    bounds = (v for each in inner for v in each.operands[: len(each.operands) - len(each.results)])
    loads = (op for each in inner for op in accesses_in(each) if op.results)
    return varying.isdisjoint(bounds) and any(varying.isdisjoint(op.results) for op in loads)


def jam_outer(emitter: Emitter, loop: Loop, first: Expr, trips: Expr, ways: int) -> Loop:
    """Put before `loop` a loop that runs `ways` of its trips at once, from trip `first` on."""
    indices, varying, new = (
        emitter.indices,
        _varying(loop),
        emitter.loop_like(loop, trips, [], loop),
    )
    end, start = terminator_of(new.body.block), first + Expr.of(counter_of(new)) * ways
    values: list[ValueMap] = [
        {counter_of(loop): emitter.counter_at(loop, start + way, end)} for way in range(ways)
    ]

    def moved(expr: Expr) -> Expr:
        return expr.substitute({old: Expr.of(copy) for old, copy in values[0].items()})

    def of_each_way(old: Sequence[SSAValue]) -> list[SSAValue]:
        return [own.get(value, value) for own in values for value in old]

    def assign(old: Sequence[SSAValue], copies: Sequence[SSAValue]) -> None:
        for way, own in enumerate(values):
            own.update(zip(old, copies[way * len(old) :], strict=False))

    def interleave(source: Loop, before: Operation) -> None:
        for op in body_ops(source):
            if isinstance(op, Loop):
                inner = emitter.loop_like(
                    op, moved(indices.trips(op)), of_each_way(op.iter_args), before
                )
                inner_end = terminator_of(inner.body.block)
                at = moved(indices.start(op)) + moved(indices.step(op)) * Expr.of(counter_of(inner))
                assign(
                    [counter_of(op)], [emitter.integer(at, counter_of(op).type, inner_end)] * ways
                )
                assign(carried_by(op), carried_by(inner))
                interleave(op, inner_end)
                inner_end.operands = of_each_way(terminator_of(op.body.block).operands)
                assign(op.results, inner.results)
            elif op.results and varying.isdisjoint(op.results):
                assign(op.results, [*clone_before(before, op, values[0]).results] * ways)
            else:
                for own in values:
                    clone_before(before, op, own)

    interleave(loop, end)
    return new

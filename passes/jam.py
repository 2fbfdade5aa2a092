"""Running several trips of a loop in one: the part that packing and unrolling share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, UnitAttr
from xdsl.ir import Operation, SSAValue

from ..analysis.expr import Expr
from ..analysis.footprints import Footprints
from ..analysis.indices import varies_in
from ..analysis.registers import Pressure
from ..analysis.structure import (
    Loop,
    Reduction,
    body_ops,
    carried_by,
    counter_of,
    enclosing_vector_loops,
    is_defined_in,
    ops_in,
    reductions_of,
    terminator_of,
)
from ..dialects import asc, ascv
from ..dialects.diagnostics import Position
from .base import DeclinedError
from .emitter import (
    Emitter,
    ValueMap,
    all_lanes,
    clone_before,
    insert_before,
    replace_op,
    zero_register,
)

MAX_WAYS = 16

_COMBINERS: dict[str, type[ascv.BinaryOperation]] = {
    "sum": ascv.AddOp,
    "max": ascv.MaxOp,
    "min": ascv.MinOp,
}


def reorderable_reductions(footprints: Footprints, loop: Loop) -> list[Reduction]:
    """The loop's reductions, if its trips may run in any order with an accumulator each."""
    if ops_in(loop, asc.BarrierOp):
        raise DeclinedError("a barrier orders its trips")
    reductions: list[Reduction] = []
    for carried, reduction in zip(carried_by(loop), reductions_of(loop), strict=True):
        if reduction is None:
            raise DeclinedError(f"%{carried.name_hint or '?'} is carried but is no sum, max or min")
        line = Position.of(reduction.steps[0]).line
        if not reduction.may_be_reordered:
            raise DeclinedError(f"the float sum on line {line} is not marked reassoc")
        reductions.append(reduction)
    if not footprints.trips_are_independent(loop):
        raise DeclinedError("one trip may write what another reads or writes")
    return reductions


def check_trip_count_is_divisible(footprints: Footprints, loop: Loop) -> None:
    """Dividing a count that an outer counter changes would cost that loop its Hardware Loop."""
    outer = enclosing_vector_loops(loop)
    if outer and varies_in(footprints.indices.trips(loop), outer[-1]):
        raise DeclinedError("its trip count changes within the loop around it")


@dataclass(frozen=True)
class Jammed:
    loop: Loop
    copies: list[dict[Operation, Operation]]
    """For each way: the copy of each op of the old body."""
    results: list[SSAValue]


def _identity(initial: SSAValue, reduction: Reduction, before: Operation) -> SSAValue:
    """What the accumulators after the first start from."""
    if reduction.kind != "sum":
        return initial
    splat = initial.owner.scalar.owner if isinstance(initial.owner, ascv.DuplicateOp) else None
    number = splat.value if isinstance(splat, arith.ConstantOp) else None
    if isinstance(number, FloatAttr | IntegerAttr) and number.value.data == 0:
        return initial
    # -0.0 is the identity of a float sum: adding +0.0 would turn a -0.0 into +0.0.
    return zero_register(initial.type, before, -0.0)


def _combine(
    parts: list[SSAValue], reduction: Reduction, initial: SSAValue, before: Operation
) -> SSAValue:
    mask = reduction.mask
    if is_defined_in(mask, before):
        mask = all_lanes(ascv.register_type(initial).lane_bytes, before)
    first = parts[0]
    while len(parts) > 1:
        half, odd = divmod(len(parts), 2)
        pairs = zip(parts[:half], parts[half + odd :], strict=True)
        steps = [_COMBINERS[reduction.kind].of([a, b, mask], initial.type) for a, b in pairs]
        for step in steps:
            insert_before(before, step).location = reduction.steps[0].location
            if reduction.kind == "sum":
                step.properties["reassoc"] = UnitAttr()
        parts = [*(step.result for step in steps), *parts[half : half + odd]]
    if not reduction.is_masked:
        return parts[0]
    # With no trips at all, the inactive lanes keep their initial values.
    return insert_before(before, ascv.SelectOp.of([parts[0], first, mask], initial.type)).result


def jam(
    emitter: Emitter,
    loop: Loop,
    reductions: Sequence[Reduction],
    trips: Expr,
    old_trips: Callable[[Expr], Sequence[Expr]],
    hardware: bool,
) -> Jammed:
    """Put before `loop` a loop of `trips` trips, each of which runs several of its trips.

    The copies are interleaved op by op, which gives the dual-issue unit independent work.
    """
    ways, count = len(old_trips(Expr())), len(reductions)
    others = [_identity(v, r, loop) for v, r in zip(loop.iter_args, reductions, strict=True)]
    name = counter_of(loop).name_hint
    new = emitter.loop(trips, [*loop.iter_args, *others * (ways - 1)], loop, name, hardware)
    end = terminator_of(new.body.block)

    values: list[ValueMap] = []
    for way, trip in enumerate(old_trips(Expr.of(counter_of(new)))):
        own = carried_by(new)[way * count : (way + 1) * count]
        values.append(dict(zip(carried_by(loop), own, strict=True)))
        values[way][counter_of(loop)] = emitter.counter_at(loop, trip, end)
        for old, accumulator in zip(carried_by(loop), own, strict=True):
            accumulator.name_hint = old.name_hint
    copies: list[dict[Operation, Operation]] = [{} for _ in range(ways)]
    for op in body_ops(loop):
        for way in range(ways):
            copies[way][op] = clone_before(end, op, values[way])
    end.operands = [own[v] for own in values for v in terminator_of(loop.body.block).operands]

    results = [
        _combine(list(new.results[position::count]), reduction, initial, loop)
        for position, (reduction, initial) in enumerate(
            zip(reductions, loop.iter_args, strict=True)
        )
    ]
    return Jammed(new, copies, results)


class RegisterBudget:
    """Declines a jam that would spill. It reads the vector function once, before any change."""

    def __init__(self, vf: asc.VectorFunctionOp):
        chip = asc.chip_of(vf)
        self._files = (
            (Pressure(vf, ascv.RegisterType), "registers", chip.vector_registers),
            (Pressure(vf, ascv.MaskType), "masks", chip.mask_registers),
            (Pressure(vf, ascv.LoadStreamType), "load streams", ascv.MAX_LIVE_STREAMS),
            (Pressure(vf, ascv.StoreStreamType), "store streams", ascv.MAX_LIVE_STREAMS),
        )

    def excess(self, loop: Loop, ways: int) -> str | None:
        for pressure, name, limit in self._files:
            if (needed := pressure.with_copies(loop, ways)) > limit:
                return f"{ways} ways need {needed} {name}, and the chip has {limit}"
        return None

    def check(self, loop: Loop, ways: int) -> None:
        if excess := self.excess(loop, ways):
            raise DeclinedError(excess)


def finish_with_remainder(
    emitter: Emitter, loop: Loop, first_left: Expr, done: Expr, results: Sequence[SSAValue]
) -> None:
    """Replace `loop`, of whose trips `done` have given `results`. The others are consecutive."""
    left = emitter.indices.trips(loop) - done
    replace_op(loop, emitter.clone_trips(loop, first_left, left, results, loop))

"""Running a loop: trip by trip, or with all its trips as one more axis of each register.

The second way is what makes the engine fast. It is tried on vector loops and perfect nests that
carry only reductions, and is abandoned, with nothing changed, if trips interfere or one faults.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation

from ..analysis.structure import Loop, body_ops, counter_of, is_defined_in, loops_in, reductions_of
from ..dialects import asc, ascv
from ..dialects.diagnostics import InputError
from ..targets.chips import BLOCK_BYTES, MAX_HARDWARE_LOOP_TRIPS
from .machine import Batch, FaultError, Machine, Trip
from .numerics import Array
from .scalar_semantics import UndefinedError, required_dtype
from .values import Register, joined
from .vector_compute import Instruction, masked
from .vector_semantics import FOLDS

Body = Callable[..., tuple[Any, ...]]

MAX_TRIPS = 2**31
_MOST_TRIPS_AT_ONCE = 256


class _Accumulator:
    """Stands for a carried register while trips run together, and notes what is folded into it."""

    def __init__(self) -> None:
        self.steps: list[tuple[ascv.LanewiseOperation, Instruction, tuple[Any, ...]]] = []

    def fold(self, machine: Machine, value: Register, trips: int) -> Register:
        op, _, operands = self.steps[0]
        if len(self.steps) == 1 and type(op) in FOLDS:
            rows: Register = next(x for x in operands if type(x) is Register)
            stacked = np.empty((trips + 1, value.lanes.shape[-1]), value.lanes.dtype)
            stacked[0], stacked[1:] = value.lanes, rows.lanes
            stain = (
                rows.poison
                if rows.poison is None or rows.poison.ndim == 1
                else rows.poison.max(axis=0)
            )
            lane_bytes = value.lanes.dtype.itemsize
            return masked(
                FOLDS[type(op)](stacked), joined((value.poison, stain)), operands[-1], lane_bytes
            )
        for trip in range(trips):
            for _, instruction, operands in self.steps:
                value = instruction(
                    machine, *(value if x is self else _row(x, trip) for x in operands)
                )
        return value


def _row(operand: Any, trip: int) -> Any:
    if type(operand) is not Register or operand.lanes.ndim == 1:
        return operand
    return Register(operand.lanes[trip], None if operand.poison is None else operand.poison[trip])


def reduction_step(op: ascv.LanewiseOperation, instruction: Instruction) -> Instruction:
    def step(machine: Machine, *operands: Any) -> Any:
        for operand in operands:
            if type(operand) is _Accumulator:
                operand.steps.append((op, instruction, operands))
                return operand
        return instruction(machine, *operands)

    return step


def _is_plain(loop: Loop, outermost: Loop) -> bool:
    """Straight code that never loads what it has stored, or scalar work around one such loop."""
    ops = body_ops(loop)
    if inner := [op for op in ops if op.regions]:
        if not isinstance(only := inner[0], Loop):
            return False
        bounds = only.operands[: len(only.operands) - len(only.results)]
        return (
            all(op is only or op.dialect_name() == "arith" for op in ops)
            and not any(is_defined_in(bound, outermost) for bound in bounds)
            and _is_plain(only, outermost)
        )
    stored: set[object] = set()
    for op in ops:
        if isinstance(op, asc.BarrierOp):
            return False
        if isinstance(op, ascv.AccessOperation):
            if op.is_store:
                stored.add(op.buffer)
            elif op.buffer in stored:
                return False
    return True


def batched_steps(loop: Loop) -> list[Operation] | None:
    """The ops that fold into the loop's accumulators, if its trips can run together."""
    if asc.enclosing_vector_function(loop) is None or not _is_plain(loop, loop):
        return None
    reductions = reductions_of(loop)
    steps = [step for reduction in reductions if reduction for step in reduction.steps]
    inner_carry_the_same = all(len(inner.results) == len(reductions) for inner in loops_in(loop))
    is_simple = all(reductions) and inner_carry_the_same and len(set(steps)) == len(steps)
    return list(steps) if is_simple else None


def _trips_interfere(batch: Batch) -> bool:
    """Whether some trip stores to a block that another touches."""
    for stored in {buffer for buffer, is_store, *_ in batch.touches if is_store}:
        owner = np.full(len(stored.memory.data) // BLOCK_BYTES, -1, np.int16)
        touches: list[tuple[Array, Array]] = []
        for buffer, is_store, units, unit_bytes, active in batch.touches:
            if buffer.memory is stored.memory and buffer.start_bytes == stored.start_bytes:
                blocks = units // (BLOCK_BYTES // unit_bytes)
                trips = np.arange(batch.trips, dtype=np.int16)[:, None]
                if active is not None or blocks.ndim == 1:
                    blocks, trips, active = np.broadcast_arrays(
                        blocks, trips, True if active is None else active
                    )
                    blocks, trips = blocks[active], trips[active]
                if is_store:
                    owner[blocks] = trips
                touches.append((blocks, trips))
        for blocks, trips in touches:
            owners = owner[blocks]
            if ((owners != trips) & (owners >= 0)).any():
                return True
    return False


class LoopRunner:
    def __init__(self, loop: Loop, can_batch: bool):
        self._loop, self._can_batch, self._is_nest = loop, can_batch, bool(loops_in(loop))
        self._dtype = required_dtype(counter_of(loop).type, loop)

    def _counters(self, machine: Machine, operands: Sequence[Any]) -> tuple[range, Sequence[Any]]:
        if isinstance(self._loop, ascv.LoopOp):
            trips, *carried = operands
            if not 0 <= trips <= MAX_HARDWARE_LOOP_TRIPS:
                message = f"{trips} trips do not fit an unsigned 16-bit counter"
                machine.fault(self._loop, "field-range", message)
            return range(trips), carried
        start, stop, step, *carried = operands
        if step <= 0:
            machine.fault(self._loop, "field-range", f"the step is {step}, and must be positive")
        if (int(stop) - int(start)) // int(step) > MAX_TRIPS:
            raise InputError(
                self._loop, f"this loop runs more than the limit of {MAX_TRIPS:,} trips"
            )
        return range(start, stop, step), carried

    def __call__(self, machine: Machine, body: Body, *operands: Any) -> Sequence[Any]:
        counters, carried = self._counters(machine, operands)
        if machine.batch is not None:
            return self._within_batch(machine, machine.batch, body, counters, carried)
        inner_trips = self._inner_trips(machine, body, counters, carried)
        at_once = _MOST_TRIPS_AT_ONCE // inner_trips if inner_trips else 0
        for first in range(0, len(counters), at_once or len(counters) or 1):
            some = counters[first : first + at_once] if at_once else counters
            together = None
            if at_once and len(some) > 1:
                together = self._together(machine, body, some, inner_trips, carried)
            carried = (
                self._one_by_one(machine, body, some, carried) if together is None else together
            )
        return carried

    def _one_by_one(
        self, machine: Machine, body: Body, counters: range, carried: Sequence[Any]
    ) -> Sequence[Any]:
        machine.trips.append(trip := Trip(self._loop, None, 0))
        for counter in counters:
            trip.counter, trip.first_access = self._dtype.type(counter), len(machine.accesses)
            carried = body(trip.counter, *carried)
        machine.trips.pop()
        machine.block_runs[self._loop.body.block] += len(counters)
        return carried

    def _inner_trips(
        self, machine: Machine, body: Body, counters: range, carried: Sequence[Any]
    ) -> int:
        """How often the innermost body runs in each trip; 0 if trips can't run together."""
        if not (self._can_batch and machine.may_batch and len(counters) > 1):
            return 0
        if not self._is_nest:
            return 1
        probe = Batch(trips=0, span=1)
        return probe.span if self._attempt(machine, probe, body, counters, carried) else 0

    def _attempt(
        self, machine: Machine, batch: Batch, body: Body, counters: range, carried: Sequence[Any]
    ) -> bool:
        accesses, depth, machine.batch = len(machine.accesses), len(machine.trips), batch
        try:
            if batch.trips:
                self._within_batch(machine, batch, body, counters, carried)
            else:
                body(self._dtype.type(counters[0]), *carried)
            succeeded = not _trips_interfere(batch)
        except (FaultError, UndefinedError):
            succeeded = False
        machine.batch = None
        if not succeeded:
            del machine.accesses[accesses:], machine.trips[depth:]
        return succeeded

    def _within_batch(
        self, machine: Machine, batch: Batch, body: Body, counters: range, carried: Sequence[Any]
    ) -> Sequence[Any]:
        """Run this loop's level of a batch. A batch of no trips only measures the nest."""
        if not batch.trips:
            batch.span *= len(counters)
            return (
                body(self._dtype.type(counters[0]), *carried)
                if self._is_nest and counters
                else carried
            )
        outer_trips = batch.trips // batch.span
        batch.span //= len(counters)
        values = np.arange(counters.start, counters.stop, counters.step).astype(self._dtype)
        counter = (
            np.tile(values.repeat(batch.span), outer_trips) if batch.trips > len(values) else values
        )
        machine.trips.append(Trip(self._loop, counter, len(machine.accesses)))
        results = body(counter, *carried)
        if not self._is_nest:
            batch.open_trips = list(machine.trips)
        machine.trips.pop()
        runs = {self._loop.body.block: outer_trips * len(counters)}
        machine.commit(lambda: machine.block_runs.update(runs))
        return results

    def _together(
        self,
        machine: Machine,
        body: Body,
        counters: range,
        inner_trips: int,
        carried: Sequence[Register],
    ) -> list[Register] | None:
        trips, accumulators = len(counters) * inner_trips, [_Accumulator() for _ in carried]
        if not self._attempt(
            machine, batch := Batch(trips, span=trips), body, counters, accumulators
        ):
            return None
        # The effects belong to the trips that made them, which findings and races refer to.
        outside, machine.trips = machine.trips, batch.open_trips
        for effect in batch.effects:
            effect()
        machine.trips = outside
        return [
            each.fold(machine, value, trips)
            for each, value in zip(accumulators, carried, strict=True)
        ]

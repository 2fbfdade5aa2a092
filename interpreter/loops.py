"""Running a loop: trip by trip, or with all its trips as one more axis of each register.

The second way is what makes the engine fast. It is tried on innermost vector loops that carry only
reductions, and is abandoned, with nothing changed, if trips interfere or anything faults.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Operation

from ..analysis.structure import Loop, body_ops, counter_of, reductions_of
from ..dialects import asc, ascv
from ..targets.chips import BLOCK_BYTES, MAX_HARDWARE_LOOP_TRIPS
from .machine import Batch, FaultError, Machine, Trip
from .numerics import Array
from .scalar_semantics import UndefinedError, required_dtype
from .values import Register, joined
from .vector_compute import Instruction, masked
from .vector_semantics import FOLDS

Body = Callable[..., tuple[Any, ...]]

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


def batched_steps(loop: Loop) -> list[Operation] | None:
    """The ops that fold into the loop's accumulators, if its trips can run together."""
    if asc.enclosing_vector_function(loop) is None:
        return None
    stored: set[object] = set()
    for op in body_ops(loop):
        if op.regions or isinstance(op, asc.BarrierOp):
            return None
        if isinstance(op, ascv.AccessOperation):
            if op.is_store:
                stored.add(op.buffer)
            elif op.buffer in stored:
                return None
    reductions = reductions_of(loop)
    steps = [step for reduction in reductions if reduction for step in reduction.steps]
    return list(steps) if all(reductions) and len(set(steps)) == len(steps) else None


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
        self._loop, self._can_batch = loop, can_batch
        self._dtype = required_dtype(counter_of(loop).type, loop)

    def __call__(self, machine: Machine, body: Body, *operands: Any) -> Sequence[Any]:
        loop = self._loop
        if isinstance(loop, ascv.LoopOp):
            trips, *carried = operands
            if not 0 <= trips <= MAX_HARDWARE_LOOP_TRIPS:
                machine.fault(
                    loop, "field-range", f"{trips} trips do not fit an unsigned 16-bit counter"
                )
            counters = range(trips)
        else:
            start, stop, step, *carried = operands
            if step <= 0:
                machine.fault(loop, "field-range", f"the step is {step}, and must be positive")
            counters = range(start, stop, step)

        trip = Trip(loop, None, 0)
        machine.trips.append(trip)
        for first in range(0, len(counters), _MOST_TRIPS_AT_ONCE):
            some = counters[first : first + _MOST_TRIPS_AT_ONCE]
            together = None
            if self._can_batch and machine.may_batch and len(some) > 1:
                together = self._together(machine, body, trip, some, carried)
            if together is not None:
                carried = together
                continue
            for counter in some:
                trip.counter, trip.first_access = self._dtype.type(counter), len(machine.accesses)
                carried = body(trip.counter, *carried)
        machine.trips.pop()
        machine.block_runs[loop.body.block] += len(counters)
        return carried

    def _together(
        self, machine: Machine, body: Body, trip: Trip, counters: range, carried: Sequence[Register]
    ) -> list[Register] | None:
        trip.counter = np.arange(counters.start, counters.stop, counters.step).astype(self._dtype)
        trip.first_access = len(machine.accesses)
        accumulators = [_Accumulator() for _ in carried]
        batch = machine.batch = Batch(len(counters))
        try:
            body(trip.counter, *accumulators)
            independent = not _trips_interfere(batch)
        except (FaultError, UndefinedError):
            independent = False
        machine.batch = None
        if not independent:
            del machine.accesses[trip.first_access :]
            return None
        for effect in batch.effects:
            effect()
        return [
            each.fold(machine, value, batch.trips)
            for each, value in zip(accumulators, carried, strict=True)
        ]

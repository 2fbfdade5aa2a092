"""Running a loop: trip by trip, or with all its trips as one more axis of each register.

The second way is what makes the engine fast. It is tried on vector loops and perfect nests that
carry only reductions, and is abandoned, with nothing changed, if trips interfere or one faults.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..analysis.structure import Loop, counter_of, loops_in
from ..dialects import ascv
from ..dialects.diagnostics import InputError
from ..targets.chips import MAX_HARDWARE_LOOP_TRIPS
from .batching import Accumulator, trips_interfere
from .machine import Batch, FaultError, Machine, Trip
from .scalar_semantics import UndefinedError, required_dtype
from .values import Register

Body = Callable[..., tuple[Any, ...]]

MAX_TRIPS = 2**31
_MOST_TRIPS_AT_ONCE = 256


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
            succeeded = not trips_interfere(batch)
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
        trips, accumulators = len(counters) * inner_trips, [Accumulator() for _ in carried]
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

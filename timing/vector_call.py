"""Follows the control flow of one call, and skips the steady state of long loops."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Literal, TypeAlias, TypeVar

from ..dialects.diagnostics import InputError
from ..targets.chips import MAX_HARDWARE_LOOP_TRIPS
from ..targets.vector_timing import VectorTiming
from .vector_core import Core
from .vector_steps import (
    Barrier,
    Body,
    Branch,
    CountedLoop,
    Handover,
    Instruction,
    Scalar,
    WhileLoop,
)

Mechanism: TypeAlias = Literal["banks", "barriers", "spills", "software loops"]

_WARM_INSTRUCTIONS = 400
_SAMPLE_INSTRUCTIONS = 1200
"""A loop is followed this far before and while its rate is measured."""
_MOST_FOLLOWED_TRIPS = 2**18
"""Of a loop that can't be skipped through."""

_Key = TypeVar("_Key", bound=Hashable)


def _repeat(totals: dict[_Key, int], before: dict[_Key, int], times: int) -> None:
    for key, total in totals.items():
        totals[key] += times * (total - before.get(key, 0))


class Call:
    def __init__(
        self,
        body: Body,
        scalars: list[int],
        timing: VectorTiming,
        without: Mechanism | None = None,
        skips: bool = True,
    ):
        self.core = Core(timing, scalars, has_conflicts=without != "banks")
        self._timing, self._without, self._skips = timing, without, skips
        self.runs: dict[Body, int] = defaultdict(int)
        self.cycles_in: dict[Body, int] = defaultdict(int)
        """Apart from those in the loops and branches within it."""
        self._counted = 0
        self._follow(body)
        self.cycles = timing.call_cycles + sum(self.cycles_in.values())

    def _count_cycles(self, body: Body) -> None:
        now = max(self.core.end, int(self.core.dispatch))
        self.cycles_in[body] += now - self._counted
        self._counted = now

    def _follow(self, body: Body) -> None:
        core, scalars, without = self.core, self.core.scalars, self._without
        self.runs[body] += 1
        for step in body.steps:
            if isinstance(step, Instruction):
                if step.is_spill and without == "spills":
                    core.drop(step.dying)  # Else the spilled values would use up the registers.
                else:
                    core.issue(step)
            elif isinstance(step, Scalar):
                scalars[step.result] = step.function(*[scalars[slot] for slot in step.operands])
            elif isinstance(step, Handover):
                core.hand_over(step)
                self._hand_over_scalars(step)
            elif isinstance(step, Barrier):
                if without != ("spills" if step.is_spill else "barriers"):
                    core.barrier(step)
            else:
                self._count_cycles(body)
                self._structure(step)
        self._count_cycles(body)

    def _hand_over_scalars(self, step: Handover) -> None:
        scalars = self.core.scalars
        for target, number in [(target, scalars[source]) for source, target in step.scalars]:
            scalars[target] = number

    def _jump_to(self, body: Body) -> None:
        if self._without != "software loops":
            self.core.jump(body.scalar_cycles)
        self._follow(body)

    def _structure(self, step: CountedLoop | WhileLoop | Branch) -> None:
        scalars = self.core.scalars
        if isinstance(step, CountedLoop):
            self._loop(step)
        elif isinstance(step, Branch):
            self._jump_to(step.taken if scalars[step.condition] else step.otherwise)
        else:
            for _ in range(_MOST_FOLLOWED_TRIPS):
                self._jump_to(step.before)
                if not scalars[step.condition]:
                    return
                self._follow(step.after)
            raise _endless(step.before)

    def _counts(self, loop: CountedLoop) -> range:
        start, stop, step = (self.core.scalars[slot] for slot in loop.bounds)
        if step <= 0:
            raise InputError(loop.body.op, f"the loop's step is {step}, and must be positive")
        if loop.is_hardware and not 0 <= stop <= MAX_HARDWARE_LOOP_TRIPS:
            raise InputError(loop.body.op, f"{stop} trips do not fit its unsigned 16-bit counter")
        counts = range(start, stop, step)
        if counts[_MOST_FOLLOWED_TRIPS:] and (loop.carries_scalars or not loop.has_equal_trips):
            raise _endless(loop.body)
        return counts

    def _trips(self, loop: CountedLoop, counts: range) -> None:
        core = self.core
        for core.scalars[loop.counter] in counts:
            if loop.is_hardware:
                earliest_next = core.dispatch + self._timing.least_trip_cycles
                self._follow(loop.body)
                core.dispatch = max(core.dispatch, earliest_next)
            else:
                self._jump_to(loop.body)

    def _loop(self, loop: CountedLoop) -> None:
        counts, core = self._counts(loop), self.core
        core.dispatch += self._timing.loop_entry_cycles
        issued = core.issued
        self._trips(loop, counts[:1])
        size, counts = max(core.issued - issued, 1), counts[1:]
        warm = -(-_WARM_INSTRUCTIONS // size)
        # A power of two, so that the addresses come back to the same banks.
        sample = 1 << (_SAMPLE_INSTRUCTIONS // size).bit_length()
        repeats = (len(counts) - warm) // sample - 1
        if self._skips and loop.has_equal_trips and repeats > 0:
            self._trips(loop, counts[:warm])
            runs, cycles, touches = dict(self.runs), dict(self.cycles_in), dict(core.touches)
            self._trips(loop, counts[warm : warm + sample])
            _repeat(self.runs, runs, repeats)
            _repeat(self.cycles_in, cycles, repeats)
            _repeat(core.touches, touches, repeats)
            counts = counts[warm + sample :]
            if loop.carries_scalars:
                self._pass_trips(loop, counts[: repeats * sample])
            counts = counts[repeats * sample :]
        self._trips(loop, counts)

    def _pass_trips(self, loop: CountedLoop, counts: range) -> None:
        for self.core.scalars[loop.counter] in counts:
            self._pass_over(loop.body)

    def _pass_over(self, body: Body) -> None:
        """Only its scalar work."""
        scalars = self.core.scalars
        for step in body.steps:
            if isinstance(step, Scalar):
                scalars[step.result] = step.function(*[scalars[slot] for slot in step.operands])
            elif isinstance(step, Handover):
                self._hand_over_scalars(step)
            elif isinstance(step, CountedLoop) and step.carries_scalars:
                self._pass_trips(step, self._counts(step))
            elif isinstance(step, Branch):
                self._pass_over(step.taken if scalars[step.condition] else step.otherwise)
            elif isinstance(step, WhileLoop):
                self._pass_over(step.before)
                while scalars[step.condition]:
                    self._pass_over(step.after)
                    self._pass_over(step.before)


def _endless(body: Body) -> InputError:
    message = f"the timing model follows at most {_MOST_FOLLOWED_TRIPS} trips of a loop like this"
    return InputError(body.op, message)

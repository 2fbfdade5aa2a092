"""When the default engine turns to native code."""

from collections.abc import Sequence
from time import thread_time

from ...dialects import asc
from ..plans import EngineName, Plan
from .sve_unit import SveUnit
from .units import Unit

_LARGE_INPUT_BYTES = 4 * 2**20
"""The reference engine takes longer over so much than compiling does."""


class Policy:
    """`auto` compiles once the runs have cost as much as that would, or are sure to."""

    def __init__(self, engine: EngineName, units: Sequence[Unit | SveUnit]):
        self._is_native, self._is_open = engine == "native", engine == "auto"
        self._units, self._runs, self._spent_seconds = units, 0, 0.0
        self.has_launches = any(isinstance(each.owner, asc.LaunchOp) for each in units)

    def plan(self, input_bytes: int, expected_runs: int) -> Plan:
        covered = [each for each in self._units if each.not_covered is None]
        if not (self._is_open and covered):
            return Plan(self._is_native)
        cost_seconds = covered[0].start_seconds + sum(each.compile_seconds for each in covered)
        # The first run is slow for other reasons too, so it alone predicts nothing.
        to_come = max(expected_runs - self._runs, 0) / self._runs if self._runs > 3 else 0
        if input_bytes >= _LARGE_INPUT_BYTES or self._spent_seconds * to_come > 2 * cost_seconds:
            return Plan(is_native=True)
        return Plan(deadline_seconds=thread_time() + cost_seconds - self._spent_seconds)

    def note(self, plan: Plan, seconds: float) -> None:
        """A run has ended with this plan."""
        self._runs, self._spent_seconds = self._runs + 1, self._spent_seconds + seconds
        if plan.is_native:
            self._is_native, self._is_open = True, False

"""How often each block of a function runs at given sizes, found without data."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from ..analysis.structure import all_ops, counter_of, is_defined_in
from ..dialects.diagnostics import InputError
from ..interpreter.numerics import Array
from .runs import Runs, sources_of
from .trace import check_followed_trips, distinct_rows

_BRANCHES = scf.IfOp | scf.IndexSwitchOp


@dataclass(frozen=True)
class Measure:
    """A number to be added up over all runs of an op."""

    inputs: Sequence[SSAValue]
    of: Callable[..., Any]


class Counts:
    """A loop is followed once for each different set of the outer values that steer it, and only
    if its trips differ."""

    def __init__(self, runs: Runs, measures: Mapping[Operation, Measure]):
        self.runs = Counter[Block]()
        self.entries = Counter[Operation]()
        """How often each loop starts and has a trip to make."""
        self.totals = Counter[Operation]()
        self._measures, self._followed = measures, 0
        self._steering = cache(self._find_steering)
        try:
            with np.errstate(all="ignore"):
                self._block(runs, np.ones(1))
        except RecursionError:
            raise InputError(runs.block.parent_op(), "a chain of scalars is too long") from None

    def _find_steering(self, loop: scf.ForOp) -> tuple[list[SSAValue], bool]:
        """The values from outside that decide what it does, and whether its trips are all alike."""
        asked: list[SSAValue] = []
        for op in all_ops(loop)[1:]:
            if isinstance(op, scf.ForOp | _BRANCHES):
                asked += op.operands[: 3 if isinstance(op, scf.ForOp) else 1]
            elif op in self._measures:
                asked += self._measures[op].inputs
        are_alike = set(loop.body.block.args).isdisjoint(sources_of(asked, loop))
        sources = sources_of([*asked, counter_of(loop)], loop)
        return [value for value in sources if not is_defined_in(value, loop)], are_alike

    def _block(self, runs: Runs, weights: Array) -> None:
        """Each of the runs stands for so many."""
        self.runs.update({runs.block: float(weights.sum())})
        for op in runs.block.ops:
            if (measure := self._measures.get(op)) is not None:
                numbers = measure.of(*(runs[each].astype(float) for each in measure.inputs))
                self.totals.update({op: float(weights @ runs.each(numbers))})
            elif isinstance(op, scf.ForOp):
                self._loop(runs, op, weights)
            elif isinstance(op, _BRANCHES):
                for arm in runs.arms(op):
                    self._block(arm, weights[arm.rows])
            elif op.regions and op.dialect_name() == "scf":
                raise InputError(op, f"the timing model can't follow {op.name}")

    def _loop(self, runs: Runs, loop: scf.ForOp, weights: Array) -> None:
        counts = runs.trip_counts(loop)
        self.entries.update({loop: float(weights @ (counts > 0))})
        outer_values, are_alike = self._steering(loop)
        firsts, sets = distinct_rows([runs[value] for value in outer_values], runs.count)
        shared, followed = np.zeros(runs.count), np.zeros(runs.count, np.int64)
        shared[firsts], followed[firsts] = np.bincount(sets, weights), counts[firsts]
        if are_alike:
            shared, followed = shared * counts, np.minimum(followed, 1)
        self._followed += sum(followed[firsts].tolist())
        check_followed_trips(loop, self._followed)
        for trips, _ in runs.trips(loop, followed):
            self._block(trips, shared[trips.rows])

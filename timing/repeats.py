"""The cycles of a vector function whose instructions go from UB to UB.

The scalar unit queues them, and the pipe works them off in order. Loops are folded as in a kernel's
trace, and the times of equal trips are multiplied.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from ..analysis.banks import Stream, bank_use, repeat_cycles
from ..dialects import asc, ascm
from ..dialects.diagnostics import InputError, Position
from ..dialects.memory import is_buffer
from ..interpreter.scalar_semantics import required_dtype
from ..targets.chips import BLOCK_BYTES
from ..targets.rates import Rates
from ..targets.repeat_timing import RepeatCost, RepeatTiming
from .results import VectorTime
from .runs import Given, Runs
from .trace import Node, Tracer, node_counts, verify_level
from .vector_scalars import Scalars

_NOTABLE_LOSS = 0.3
"""A loss that takes this share of a call is named as its bound."""


class _Stretch(NamedTuple):
    """Some instructions in a row."""

    scalar_cycles: float
    pipe_cycles: float
    end_cycles: float
    """When the pipe is done, if it and the scalar unit start together."""
    latest: tuple[float, ...]
    """The pipe's cycles for each of the last instructions: one more than its queue holds."""
    is_drained: bool
    """Whether the next instruction has to start the pipe again."""


class RepeatModel:
    def __init__(self, vf: asc.VectorFunctionOp, timing: RepeatTiming, rates: Rates):
        verify_level(vf.body.block)
        self._vf, self._timing, self._rates, self._chip = vf, timing, rates, asc.chip_of(vf)
        self.inputs = Scalars(vf).inputs
        self._times: dict[tuple[int, ...], VectorTime] = {}
        self._tracer, self._time_of = Tracer({}), cache(self._report)
        self._stretch, self._cost = cache(self._find_stretch), cache(self._find_cost)

    def time(self, values: tuple[int, ...]) -> VectorTime:
        if (time := self._times.get(values)) is None:
            time = self._times[values] = self._time(values)
        return time

    def _time(self, values: tuple[int, ...]) -> VectorTime:
        known = {
            each: (np.int64 if is_buffer(each) else required_dtype(each.type, self._vf).type)(value)
            for each, value in zip(self.inputs, values, strict=True)
        }
        runs = Runs(Given({}, {}, {}), self._vf.body.block, known=known)
        return self._time_of(self._tracer.trace(runs))

    def _find_cost(self, op: ascm.Instruction) -> RepeatCost:
        return self._timing.cost_of(op.name, str(op.element), op.keyword)

    def _streams(self, step: Node) -> tuple[tuple[Stream, ...], int]:
        repeats, *fields = step.numbers
        if repeats > self._chip.spaces["ub"].size_bytes // BLOCK_BYTES:
            raise InputError(step.op, f"{repeats:,} repeats are more than UB has blocks")
        size = len(Stream._fields)
        return tuple(Stream(*fields[at : at + size]) for at in range(0, len(fields), size)), repeats

    def _busy_cycles(self, step: Node, cost: RepeatCost) -> int:
        return repeat_cycles(self._chip.ub_banks, *self._streams(step), cost.cycles)

    def _joined(self, first: _Stretch, second: _Stretch) -> _Stretch:
        return _Stretch(
            first.scalar_cycles + second.scalar_cycles,
            first.pipe_cycles + second.pipe_cycles,
            max(first.end_cycles + second.pipe_cycles, first.scalar_cycles + second.end_cycles),
            (first.latest + second.latest)[-1 - self._rates.queue_depth :],
            second.is_drained,
        )

    def _find_stretch(self, node: Node, is_drained: bool) -> _Stretch:
        op, op_cycles = node.op, self._rates.scalar_op_cycles
        if node.kind == "step":
            if not isinstance(op, ascm.Instruction):
                return _Stretch(op_cycles, 0, op_cycles, (0,), is_drained=True)
            issue, cost = self._timing.issue_cycles, self._cost(op)
            if busy := self._busy_cycles(node, cost):
                busy, is_drained = busy + is_drained * cost.start_cycles, False
            return _Stretch(issue, busy, issue + busy, (busy,), is_drained)

        def after(start: _Stretch) -> _Stretch:
            return reduce(
                lambda done, part: self._joined(done, self._stretch(part, done.is_drained)),
                node.parts,
                start,
            )

        own = node.numbers[0] * op_cycles if node.kind == "block" else 0
        first = after(_Stretch(own, 0, own, (), is_drained))
        if node.kind == "block":
            return first
        trip, times = after(_Stretch(0, 0, 0, (), first.is_drained)), node.numbers[0] - 1
        rest = _Stretch(
            times * trip.scalar_cycles,
            times * trip.pipe_cycles,
            trip.end_cycles + (times - 1) * max(trip.scalar_cycles, trip.pipe_cycles),
            trip.latest * min(times, self._rates.queue_depth + 1),
            trip.is_drained,
        )
        return self._joined(first, rest)

    def _report(self, root: Node) -> VectorTime:
        whole, banks = self._stretch(root, True), self._chip.ub_banks
        op_cycles = defaultdict[Operation, float](float)
        conflicts, barriers = Counter[Operation](), Counter[Operation]()
        use, instructions = np.zeros((2, banks.banks * banks.tiers), np.int64), 0
        for step, count in node_counts(root).items():
            instructions += count * (step.kind == "step")
            if isinstance(step.op, ascm.Instruction):
                busy = self._busy_cycles(step, cost := self._cost(step.op))
                op_cycles[step.op] += count * busy
                conflicts[step.op] += count * (busy - step.numbers[0] * cost.cycles)
                use += count * bank_use(banks, *self._streams(step))
            elif step.kind == "step":
                barriers[step.op] += count
        busy_cycles = sum(op_cycles.values())
        start_cycles = (whole.pipe_cycles - busy_cycles) / (barriers.total() + 1)
        # The kernel's model has the scalar unit queue the first instruction before the call.
        cycles = max(whole.end_cycles - self._timing.issue_cycles, whole.pipe_cycles)
        lost = {
            "banks": conflicts.total(),
            "barriers": start_cycles * barriers.total(),
            "scalar issue": cycles - whole.pipe_cycles,
        }
        bounds = {
            "the start of the vector pipe": start_cycles,
            "the scalar unit, which issues short instructions": lost["scalar issue"],
            f"bank conflicts on {_worst_line(conflicts)}": lost["banks"],
            f"barriers, most often on {_worst_line(barriers)}": lost["barriers"],
        }
        bound = max(bounds, key=bounds.__getitem__)
        if bounds[bound] < _NOTABLE_LOSS * cycles:
            bound = f"the rate of its instructions, most of all on {_worst_line(op_cycles)}"
        op_cycles |= {op: count * start_cycles for op, count in barriers.items()}
        op_cycles[self._vf] = start_cycles + lost["scalar issue"]
        is_long = len(whole.latest) > self._rates.queue_depth
        return VectorTime(
            cycles,
            instructions,
            dict(op_cycles),
            lost,
            use[0].tolist(),
            use[1].tolist(),
            busy_cycles - lost["banks"],
            lambda: bound,
            issue_cycles=whole.scalar_cycles,
            stall_cycles=cycles - sum(whole.latest) if is_long else None,
        )


def _worst_line(weights: Mapping[Operation, float]) -> str:
    worst = max(weights, key=weights.__getitem__, default=None)
    return "no line" if worst is None else f"line {Position.of(worst).line}"

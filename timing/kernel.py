"""The modelled time of a whole function."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from ..analysis.buffers import place_buffers
from ..analysis.overflows import overflows
from ..analysis.structure import vector_functions_in
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..targets.chips import SCALAR_PIPE, Chip
from ..targets.rates import RATES, Rates
from ..targets.repeat_timing import REPEAT_TIMINGS
from ..targets.vector_timing import VECTOR_TIMINGS
from .cache import CacheModel
from .core import Core
from .launches import Launcher, LaunchTime, op_cycles_of, pipe_label, units_of
from .operands import gm_side
from .repeats import RepeatModel
from .replay import Replay
from .results import Cost, Limit, Span, Timing, VectorTime, VectorTimer
from .runs import Given, Runs, check_limits
from .trace import Node, Tracer, node_counts, verify_level
from .vector import VectorModel
from .verdict import verdict
from .work import Pricer

MAX_SPANS = 20_000


def _vector_model(vf: asc.VectorFunctionOp, chip: Chip) -> VectorTimer:
    if chip.has_registers:
        return VectorModel(vf, VECTOR_TIMINGS[chip.name])
    return RepeatModel(vf, REPEAT_TIMINGS[chip.name], RATES[chip.name])


class KernelModel:
    """A function at the instruction level, ready to be timed at any sizes."""

    def __init__(self, function: func.FuncOp):
        if len(function.body.blocks) != 1:
            raise InputError(function, "the timing model follows structured control flow only")
        verify_level(function.body.block)
        self.function, self.chip = function, asc.chip_of(function)
        placements = place_buffers(function)
        self.vector_models: dict[Operation, VectorTimer] = {
            vf: _vector_model(vf, self.chip) for vf in vector_functions_in(function)
        }
        spaces = self.chip.spaces  # A kernel that never spills may take the reserve of UB too.
        if any(each.end_bytes > spaces[each.space].size_bytes for each in placements):
            overflow = overflows(function, placements)[0]
            raise InputError(overflow.position, overflow.message)
        self.placements = {each.buffer: each for each in placements}

    def workload(
        self, values: Mapping[SSAValue, Any], shapes: Mapping[SSAValue, tuple[int, ...]]
    ) -> "Workload":
        """Only the arguments on which the time depends need be there."""
        for op in self.function.body.block.ops:
            if isinstance(op, asc.AssumeOp) and op.value in values:
                check_limits(op, op.value, values[op.value])
        runs = Runs(Given(values, shapes, self.placements), self.function.body.block)
        try:
            with np.errstate(all="ignore"):
                return Workload(self, runs)
        except RecursionError:
            raise InputError(self.function, "a chain of scalars is too long to follow") from None


class Workload:
    """What a function does at given sizes. It can be timed with any rates."""

    def __init__(self, model: KernelModel, runs: Runs):
        self._model, self._rates, self.shapes = model, RATES[model.chip.name], runs.given.shapes
        self._root = Tracer(model.vector_models).trace(runs)
        self.counts = node_counts(self._root)
        self._cache = CacheModel(runs, self.counts, self._rates)

    def time(
        self, rates: Rates | None = None, *, timeline: bool = False, skips: bool = True
    ) -> Timing:
        """Without `skips`, every trip of every loop is timed."""
        rates, chip = rates or self._rates, self._model.chip
        pricer = Pricer(rates, self._cache.traffic(rates.l2_bytes), self._model.vector_models)
        cycles, launches, spans = self._run(pricer, timeline, skips)
        works = [
            (pricer.work(node, 0), n) for node, n in self.counts.items() if node.kind == "step"
        ]
        costs, busy = _costs(launches, chip), dict[str, float]()
        for cost in costs:
            busy[cost.pipe] = busy.get(cost.pipe, 0) + cost.cycles
        gm_bytes = sum(work.moved_bytes * count for work, count in works)
        hbm_bytes = sum(work.hbm_bytes * count for work, count in works)
        vector_cores = chip.vector_cores if len(launches) > 1 else 1
        calls = self._vector_calls()
        least_cycles = {
            "cube": sum(w.peak_cycles * n for w, n in works) / max(chip.cube_cores, 1),
            "vector": sum(time.peak_cycles * n for _, time, n in calls) / vector_cores,
            "HBM": hbm_bytes / rates.hbm_bytes_per_cycle,
            "L2": gm_bytes / rates.l2_bytes_per_cycle,
        }
        limits = [Limit(name, least / cycles) for name, least in least_cycles.items() if least]
        limits.sort(key=lambda limit: -limit.share)
        timing = Timing(
            cycles, rates.clock_mhz, busy, limits, "", costs, calls, gm_bytes, hbm_bytes, spans
        )
        return replace(timing, bound=verdict(timing, launches, works, chip, rates))

    def _vector_calls(self) -> list[tuple[Operation, VectorTime, int]]:
        """Calls that differ only where it does not matter share one result, and count as one."""
        calls: dict[int, tuple[Operation, VectorTime, int]] = {}
        for node, count in self.counts.items():
            if (model := self._model.vector_models.get(node.op)) is not None:
                time = model.time(node.numbers)
                before = calls[id(time)][2] if id(time) in calls else 0
                calls[id(time)] = node.op, time, before + count
        return list(calls.values())

    def _run(
        self, pricer: Pricer, timeline: bool, skips: bool
    ) -> tuple[float, list[tuple[LaunchTime, int]], list[Span]]:
        """The time; each different launch with its count, after the code outside them; spans."""
        chip, rates, function = self._model.chip, pricer.rates, self._model.function
        launcher, spans = Launcher(chip, pricer, timeline, skips), list[Span]()
        host = Core(rates, units_of(chip, None, 0), spans=spans if timeline else None)
        scalar = host.units[0][SCALAR_PIPE]

        def launch(node: Node) -> None:
            time, start = launcher.time(node), host.end_cycles + rates.launch_cycles
            if len(spans) < MAX_SPANS:
                spans.extend(_shifted(span, start) for span in time.spans)
            scalar.ready = start + time.cycles

        nodes = [
            node
            for node in self.counts
            if node.kind == "cores" and isinstance(node.op, asc.LaunchOp)
        ]
        if not nodes and any(gm_side(node.op) is not None for node in self.counts):
            scalar.ready = rates.launch_cycles  # It is a kernel on one core, not a step of one.
        start = scalar.ready
        if nodes:  # The host computes the scalars around the launches.
            pricer = replace(pricer, rates=replace(rates, scalar_op_cycles=0))
        Replay(host, pricer, launch, skips).run(self._root)
        host.check_end()
        own, op_cycles = host.end_cycles - start, op_cycles_of(host, False)
        launches = [(launcher.time(node), self.counts[node]) for node in nodes]
        own -= sum((time.cycles + rates.launch_cycles) * count for time, count in launches)
        outside = LaunchTime(function, own, 1, own, op_cycles, op_cycles, ())
        return host.end_cycles, [(outside, 1), *launches], _cut(spans, host.end_cycles, function)


def _costs(launches: Sequence[tuple[LaunchTime, int]], chip: Chip) -> list[Cost]:
    has_cubes = any(is_cube for launch, _ in launches for is_cube, _, _ in launch.op_cycles)
    totals = Counter[tuple[Operation, str]]()
    for launch, count in launches:
        for (is_cube, pipe, op), cycles in launch.op_cycles.items():
            totals.update({(op, pipe_label(is_cube, pipe, chip, has_cubes)): count * cycles})
    return [Cost(op, pipe, cycles) for (op, pipe), cycles in totals.most_common() if cycles]


def _shifted(span: Span, cycles: float) -> Span:
    start, end = span.start_cycles + cycles, span.end_cycles + cycles
    return Span(span.core, span.pipe, start, end, span.op, span.detail)


def _cut(spans: Sequence[Span], end_cycles: float, function: func.FuncOp) -> list[Span]:
    """The first `MAX_SPANS`, and one on each pipe that stands for the rest."""
    ordered, rest = sorted(spans, key=lambda span: span.start_cycles), dict[Any, Span]()
    for span in ordered[MAX_SPANS:]:
        summary = replace(span, end_cycles=end_cycles, op=function, detail="the rest, not shown")
        rest.setdefault((span.core, span.pipe), summary)
    return [*ordered[:MAX_SPANS], *rest.values()]

"""The time of one launch, whose cores share the bandwidth of HBM and L2."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from xdsl.ir import Operation

from ..dialects import asc
from ..targets.chips import VECTOR_CORES_PER_CUBE, Chip
from .core import Core
from .replay import Replay
from .results import Span
from .trace import Node
from .work import Pricer

MOST_TIMED_CORES = 4
"""If more differ in their work, each of the others is scaled from the nearest."""

OpCycles: TypeAlias = dict[tuple[bool, str, Operation], float]
"""By whether it is on a cube core, by pipe, and by op."""


@dataclass(frozen=True)
class LaunchTime:
    op: Operation
    cycles: float
    """Of the core that ends last, without the cost of launching."""
    cores: int
    mean_cycles: float
    op_cycles: OpCycles
    """Means over the cores."""
    last_op_cycles: OpCycles
    """Of the core that ends last."""
    spans: Sequence[Span]


def units_of(chip: Chip, launch: asc.LaunchOp | None, core: int) -> list[tuple[str, Sequence[str]]]:
    if launch is None or not launch.cube:
        return [(f"vector {core}", chip.pipes)]
    beside = range(VECTOR_CORES_PER_CUBE if launch.is_mixed else 0)
    vectors = [(f"cube {core}, vector {number}", chip.pipes) for number in beside]
    return [(f"cube {core}", chip.cube_pipes), *vectors]


def op_cycles_of(core: Core, is_cube: bool) -> OpCycles:
    found: OpCycles = {}
    for unit, pipes in enumerate(core.units):
        for pipe in pipes.values():
            for op, cycles in pipe.op_cycles.items():
                key = is_cube and not unit, pipe.name, op
                found[key] = found.get(key, 0) + cycles / (VECTOR_CORES_PER_CUBE if unit else 1)
    return found


class Launcher:
    def __init__(self, chip: Chip, pricer: Pricer, timeline: bool, skips: bool):
        self._chip, self._pricer, self._timeline, self._skips = chip, pricer, timeline, skips
        self.time = cache(self._time)
        self._load = cache(self._find_load)

    def _find_load(self, node: Node, sharers: int) -> float:
        """The time that it would take if nothing overlapped. It only ranks the cores."""
        if node.kind == "step":
            work = self._pricer.work(node, 0)
            return (
                max(work.cycles, (work.l2_cycles + work.hbm_cycles) * sharers) + work.issue_cycles
            )
        times = node.numbers[0] if node.kind == "repeat" else 1
        return times * sum(self._load(part, sharers) for part in node.parts)

    def _groups(self, cores: Sequence[Node]) -> list[list[Node]]:
        """From light to heavy, cut where the loads differ most."""
        ranked = sorted(cores, key=lambda core: self._load(core, len(cores)))
        loads = [self._load(core, len(cores)) for core in ranked]
        rises = [at for at in range(1, len(ranked)) if loads[at] > loads[at - 1]]
        rises.sort(key=lambda at: loads[at - 1] - loads[at])
        cuts = sorted(rises[: MOST_TIMED_CORES - 1])
        return [ranked[a:b] for a, b in zip([0, *cuts], [*cuts, len(ranked)], strict=True) if b]

    def _time(self, node: Node) -> LaunchTime:
        launch, count = node.op, len(node.parts)
        assert isinstance(launch, asc.LaunchOp)
        departures, totals = list[tuple[float, int]](), Counter[tuple[bool, str, Operation]]()
        last: tuple[float, OpCycles, Sequence[Span]] = 0, {}, ()
        for group in self._groups(node.parts):
            units = units_of(self._chip, launch, node.parts.index(group[-1]))
            spans = list[Span]() if self._timeline else None
            core = Core(self._pricer.rates, units, count, departures, spans)
            Replay(core, self._pricer, skips=self._skips).run(group[-1])
            core.check_end()
            heaviest = self._load(group[-1], count)
            shares = [self._load(each, count) / heaviest if heaviest else 1 for each in group]
            departures += [(core.end_cycles * share, n) for share, n in Counter(shares).items()]
            op_cycles, weight = op_cycles_of(core, bool(launch.cube)), sum(shares) / count
            totals.update({key: cycles * weight for key, cycles in op_cycles.items()})
            if core.end_cycles >= last[0]:
                last = core.end_cycles, op_cycles, spans or ()
        mean_cycles = sum(end * cores for end, cores in departures) / max(count, 1)
        return LaunchTime(launch, last[0], count, mean_cycles, dict(totals), *last[1:])


def pipe_label(is_cube: bool, pipe: str, chip: Chip, has_cubes: bool) -> str:
    is_ambiguous = has_cubes and not is_cube and pipe in chip.cube_pipes
    return f"aiv_{pipe}" if is_ambiguous else pipe

"""Running a trace on the event model, and skipping the trips of a loop once they have settled."""

from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cache

from xdsl.ir import Operation

from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..targets.chips import SCALAR_PIPE
from .core import Core
from .results import Span
from .trace import Node
from .work import Pricer, Work

MAX_STEPS = 2**22
"""That are timed one by one, on one core."""
_MOST_PERIODS = 12
"""If the clocks still advance unevenly after so many, their means over the latter half count."""
_LEAST_SKIPPED = 5
"""A loop with fewer periods ends before it can be seen to settle."""
_TOLERANCE = 1e-3


@dataclass(frozen=True)
class _State:
    started: list[int]
    stalled_cycles: list[float]
    ready: list[float]
    done: list[float]
    flags: dict[Hashable, tuple[float, ...]]
    op_cycles: list[dict[Operation, float]]
    channels: list[float]
    sharers: int

    @staticmethod
    def of(core: Core) -> "_State":
        return _State(
            [pipe.started for pipe in core.pipes],
            [pipe.stalled_cycles for pipe in core.pipes],
            [pipe.ready for pipe in core.pipes],
            [pipe.done for pipe in core.pipes],
            {flag: tuple(times) for flag, times in core.flags.items() if times},
            [dict(pipe.op_cycles) for pipe in core.pipes],
            [channel.taken[-1][1] if channel.taken else 0 for channel in core.channels],
            core.sharers,
        )

    def is_like(self, other: "_State") -> bool:
        counts = [{flag: len(times) for flag, times in s.flags.items()} for s in (self, other)]
        return self.sharers == other.sharers and counts[0] == counts[1]


def _has_settled(states: list[_State]) -> bool:
    """Whether every pipe that works has advanced by the same time in each of the last periods."""
    steps = [
        after - before
        for earlier, later in zip(states[-3:-1], states[-2:], strict=True)
        for before, after in zip(
            earlier.ready + earlier.done, later.ready + later.done, strict=True
        )
        if after != before
    ]
    return not steps or max(steps) - min(steps) <= _TOLERANCE * max(steps)


def _refill(queue: deque[float], per_period: int, skipped: int, shift: float) -> None:
    """Put the instructions of the skipped periods through a queue, each period like the last."""
    if per_period:
        last = list(queue)[-per_period:]
        for period in range(max(skipped - len(queue) // len(last), 1), skipped + 1):
            queue.extend(time + shift * period / skipped for time in last)


class Replay:
    def __init__(
        self,
        core: Core,
        pricer: Pricer,
        launch: Callable[[Node], None] | None = None,
        skips: bool = True,
    ):
        """Without `skips`, every trip is timed."""
        self._core, self._launch, self._skips, self._steps = core, launch, skips, 0
        self._pricer, self._work, self._burst = pricer, cache(self._price), cache(self._as_burst)

    def _price(self, node: Node, unit: int) -> Work:
        if node.kind == "step":
            return self._pricer.work(node, unit)
        return Work(node.op, SCALAR_PIPE, node.numbers[0] * self._pricer.rates.scalar_op_cycles)

    def _as_burst(self, node: Node, unit: int) -> Work | None:
        """A short loop of nothing but one load into L0, as one piece of work."""
        (trip, *others), count = node.parts, node.numbers[0]
        steps = () if others or trip.kind != "block" else trip.parts
        if len(steps) != 1 or steps[0].kind != "step" or count > self._pricer.rates.queue_depth:
            return None
        work = self._work(steps[0], unit)
        issue_cycles = work.issue_cycles + self._work(trip, unit).issue_cycles
        if work.moved_bytes or not work.l1_cycles or work.cycles < issue_cycles:
            return None
        return replace(
            work,
            count=count,
            issue_cycles=issue_cycles,
            cycles=work.cycles * count,
            l1_cycles=work.l1_cycles * count,
            detail=f"{count} calls of {work.detail}",
        )

    def run(self, node: Node, unit: int = 0) -> None:
        if node.kind == "repeat":
            if self._skips and (burst := self._burst(node, unit)) is not None:
                self._core.issue(unit, burst)
            else:
                self._repeat(node, unit)
        elif node.kind != "cores":
            self._core.issue(unit, self._work(node, unit))
            self._steps += 1
            for part in node.parts:
                self.run(part, unit)
        elif isinstance(node.op, asc.VectorCoresOp):
            for number, part in enumerate(node.parts, start=1):
                self.run(part, number)
        elif self._launch is not None:
            self._launch(node)

    def _repeat(self, node: Node, unit: int) -> None:
        core, left, states = self._core, node.numbers[0], list[_State]()
        while left:
            for part in node.parts:
                self.run(part, unit)
            left -= 1
            core.check_queues()
            if self._steps > MAX_STEPS:
                message = f"the timing model times at most {MAX_STEPS:,} steps singly"
                if core.held_count:
                    hint = "write each set of a flag before its wait"
                    raise InputError(core.first_wait(), f"{message}, and this still waits; {hint}")
                raise InputError(node.op, f"{message}, and this loop does not settle")
            if left < 2 or node.numbers[0] < _LEAST_SKIPPED or core.held_count or not self._skips:
                states.clear()
                continue
            state = _State.of(core)
            states = [*states, state] if states and state.is_like(states[-1]) else [state]
            if len(states) > _MOST_PERIODS or (len(states) > 2 and _has_settled(states)):
                periods = _MOST_PERIODS // 2 if len(states) > _MOST_PERIODS else 2
                # The last period is timed again, which brings a pipe that ran ahead back in line.
                left -= self._skip(node, states[-1 - periods], state, periods, left - 1)
                states.clear()

    def _skip(self, node: Node, old: _State, new: _State, periods: int, most: int) -> int:
        """Carry each clock on at the pace of the last `periods`, and say for how many."""
        core, skipped = self._core, most
        # A stall echoes a pace of long ago. The next full queue holds the scalar unit back anyway.
        gains = [
            new.ready[at] - old.ready[at] - (new.stalled_cycles[at] - old.stalled_cycles[at])
            for at in range(len(core.pipes))
        ]
        pace = max(gains) / periods
        if core.departures and pace:  # From then on there is more bandwidth.
            skipped = max(min(most, int((core.departures[0][0] - core.end_cycles) / pace)), 0)
        factor, trips = skipped / periods, skipped * node.trips // node.numbers[0]
        for index, pipe in enumerate(core.pipes):
            shift, busy = factor * gains[index], 0.0
            before, pipe.ready = pipe.done, pipe.ready + shift
            pipe.done += factor * (new.done[index] - old.done[index])
            per_period = (new.started[index] - old.started[index]) // periods
            _refill(pipe.queue, per_period, skipped, shift)
            moved = [(work, start + shift, end + shift) for work, start, end in pipe.latest]
            pipe.latest = deque(moved, pipe.latest.maxlen)
            for op, cycles in new.op_cycles[index].items():
                pipe.op_cycles[op] += (more := factor * (cycles - old.op_cycles[index].get(op, 0)))
                busy += more
            if core.spans is not None and pipe.done > before:
                detail = f"{trips:,} more trips, busy {busy / (pipe.done - before):.0%}"
                core.spans.append(Span(pipe.core, pipe.name, before, pipe.done, node.op, detail))
        for flag, times in new.flags.items():
            pairs = zip(old.flags[flag], times, strict=True)
            core.flags[flag] = deque(after + factor * (after - before) for before, after in pairs)
        for channel, before, after in zip(core.channels, old.channels, new.channels, strict=True):
            shift = factor * (after - before)
            channel.taken = [(start + shift, end + shift) for start, end in channel.taken]
        return skipped

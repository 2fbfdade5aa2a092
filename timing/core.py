"""The event model of one core, or of a cube core with its two vector cores.

Steps are timed in program order, each from the clocks of its pipe and its flags. One that waits for
a flag that is set later in the text is held back, with all behind it on its pipe.
"""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

from xdsl.ir import Operation

from ..dialects import asc
from ..dialects.diagnostics import Diagnostic, InputError
from ..targets.chips import SCALAR_PIPE
from ..targets.rates import Rates
from .results import Span, VectorTime
from .work import Work

_REMEMBERED = 16
"""How many of its latest transfers a pipe keeps, for later ones to run into."""
_REMEMBERED_STRETCHES = 512
"""The same for a channel. The steps of one unit may be timed long before those of the next."""
_MOST_HELD = 2**14
"""Far more than the queues take, so the scalar unit would never reach a set further on."""


class DeadlockError(InputError):
    """The kernel is wrong, so it has no time. The commands exit with 1."""

    def __init__(self, wait: Operation, message: str):
        self.finding = Diagnostic.at(wait, "error", "deadlock", message)
        super().__init__(wait, f"{message} [deadlock]")


class Channel:
    """One core's share of HBM or of L2. A transfer takes the gaps that earlier ones left."""

    def __init__(self) -> None:
        self.taken: list[tuple[float, float]] = []

    def _first_after(self, time: float) -> int:
        return bisect_left(self.taken, time, key=itemgetter(1))

    def delay(self, time: float, cycles: float) -> None:
        """Hold up whatever is next at that time."""
        if (first := self._first_after(time)) < len(self.taken):
            self.reserve(self.taken[first][0], cycles)

    def reserve(self, start: float, cycles: float) -> float:
        """When the transfer ends."""
        taken, first = self.taken, self._first_after(start)
        last, begin, end = first, start, start + cycles
        while last < len(taken) and taken[last][0] <= end:
            begin = min(begin, taken[last][0])
            end += taken[last][1] - max(taken[last][0], start)
            last += 1
        taken[first:last] = [(begin, end)]
        del taken[:-_REMEMBERED_STRETCHES]
        return end


@dataclass(slots=True, eq=False)
class Pipe:
    core: str
    name: str
    queue: deque[float]
    """When each of its latest instructions left the queue."""
    started: int = 0
    stalled_cycles: float = 0
    """For which the scalar unit has waited at full queues."""
    ready: float = 0
    """When it can start the next instruction."""
    done: float = 0
    """When all that it has started is complete."""
    held: deque[tuple[Work, float]] = field(default_factory=deque[tuple[Work, float]])
    latest: deque[tuple[Work, float, float]] = field(
        default_factory=lambda: deque[tuple[Work, float, float]](maxlen=_REMEMBERED)
    )
    """Its work in memory that other pipes use at the same time, with start and end."""
    op_cycles: defaultdict[Operation, float] = field(default_factory=lambda: defaultdict(float))


class Core:
    def __init__(
        self,
        rates: Rates,
        units: Sequence[tuple[str, Sequence[str]]],
        sharers: int = 1,
        departures: Sequence[tuple[float, int]] = (),
        spans: list[Span] | None = None,
    ):
        """`units` gives the name and pipes of each. `sharers` cores divide the bandwidth, until
        `departures` says that some have ended."""
        self._rates, self.sharers, self.departures = rates, sharers, deque(sorted(departures))
        depth = rates.queue_depth
        self.units = [
            {name: Pipe(core, name, deque([0.0] * depth, depth)) for name in pipes}
            for core, pipes in units
        ]
        self.pipes = [pipe for unit in self.units for pipe in unit.values()]
        self.flags: defaultdict[Hashable, deque[float]] = defaultdict(deque)
        self.channels = self._l2, self._hbm, self._backlog = Channel(), Channel(), Channel()
        """In the last, HBM catches up with what this core has written."""
        self.spans, self.held_count = spans, 0
        self._waiting: dict[Pipe, Work] = {}
        """In the order in which they came to a halt."""

    @property
    def end_cycles(self) -> float:
        return max(max(pipe.done, pipe.ready) for pipe in self.pipes)

    def issue(self, unit: int, work: Work) -> None:
        scalar = self.units[unit][SCALAR_PIPE]
        if scalar.held or not self._queue(unit, work):
            scalar.held.append((work, 0))
            self.held_count += 1
        elif work.sets and self.held_count:
            self._release()

    def check_end(self) -> None:
        if self._waiting:
            raise DeadlockError(self.first_wait(), "this waits for a flag that is never set")

    def check_queues(self) -> None:
        """Another core has a scalar unit of its own, and may yet set a flag."""
        waits = self._waiting.values()
        if self.held_count > _MOST_HELD and all(isinstance(w.op, asc.FlagOperation) for w in waits):
            message = "this waits for a flag that is never set while the queues have room"
            raise DeadlockError(self.first_wait(), message)

    def first_wait(self) -> Operation:
        """The one that holds up the others: none of them keeps its flag from being set."""
        coming = {flag for pipe in self.pipes for work, _ in pipe.held for flag in work.sets}
        coming.update(flag for flag, times in self.flags.items() if times)
        return min(self._waiting.values(), key=lambda work: coming.issuperset(work.waits)).op

    def _queue(self, unit: int, work: Work) -> bool:
        """The scalar unit's part. False if it has to wait."""
        pipes = self.units[unit]
        scalar, pipe = pipes[SCALAR_PIPE], pipes[work.pipe]
        now = scalar.ready + work.issue_cycles
        if pipe is scalar:
            if work.drains:
                if any(each.held for each in pipes.values() if each is not scalar):
                    return False
                now = max(now, *(max(each.done, each.ready) for each in pipes.values()))
            if not self._start(pipe, work, now):
                return False
        else:
            scalar.stalled_cycles += max(pipe.queue[0] - now, 0)
            scalar.ready = now = max(now, pipe.queue[0])
            last_place = pipe.queue[work.count - 1]
            if pipe.held or not self._start(pipe, work, now):
                pipe.held.append((work, now))
                self.held_count += 1
            if work.call is not None:
                self._queue_rest(scalar, pipe, work.op, work.call)
            elif work.count > 1:
                issued = now + (work.count - 1) * work.issue_cycles
                scalar.ready = max(issued, last_place)
                scalar.stalled_cycles += scalar.ready - issued
        scalar.op_cycles[work.op] += work.issue_cycles * work.count
        return True

    def _queue_rest(self, scalar: Pipe, pipe: Pipe, vf: Operation, call: VectorTime) -> None:
        """Nothing after a long vector function is issued until that is nearly over."""
        scalar.ready += call.issue_cycles
        scalar.op_cycles[vf] += call.issue_cycles
        if call.stall_cycles is not None and not pipe.held:
            stall = max(pipe.queue[-1] + call.stall_cycles - scalar.ready, 0)
            scalar.ready += stall
            scalar.stalled_cycles += stall

    def _release(self) -> None:
        progress = True
        while progress:
            progress = False
            for unit, pipes in enumerate(self.units):
                for pipe in pipes.values():
                    while pipe.held and (
                        self._queue(unit, pipe.held[0][0])
                        if pipe.name == SCALAR_PIPE
                        else self._start(pipe, *pipe.held[0])
                    ):
                        pipe.held.popleft()
                        self.held_count, progress = self.held_count - 1, True

    def _start(self, pipe: Pipe, work: Work, issued: float) -> bool:
        """False if it waits for a flag that has not been set."""
        start = max(issued, pipe.ready, pipe.done if work.drains else 0)
        if work.waits:
            flags = [self.flags[each] for each in work.waits]
            if not all(flags):
                self._waiting[pipe] = work
                return False
            self._waiting.pop(pipe, None)
            start = max(start, *[flag.popleft() for flag in flags])
        for flag in work.sets:
            self.flags[flag].append(max(start, pipe.done) + work.latency_cycles)
        pipe.ready = self._run(pipe, work, start) if work.cycles else start
        pipe.queue.append(start)
        for number in range(1, work.count):
            pipe.queue.append(start + (pipe.ready - start) * number / work.count)
        pipe.started += work.count
        return True

    def _run(self, pipe: Pipe, work: Work, start: float) -> float:
        """When the pipe is free again."""
        end = start + work.cycles
        if work.shared:
            start, end = self._meet_others(pipe, work, start, end)
        if work.moved_bytes:
            end = max(end, self._transfer(work, start))
        if work.shared:
            pipe.latest.append((work, start, end))
        busy_from = max(start, pipe.done)
        pipe.done = max(pipe.done, max(end, start + work.floor_cycles) + work.latency_cycles)
        pipe.op_cycles[work.op] += pipe.done - busy_from
        if self.spans is not None and (work.detail or work.pipe != SCALAR_PIPE):
            self.spans.append(
                Span(pipe.core, pipe.name, busy_from, pipe.done, work.op, work.detail)
            )
        return end

    def _transfer(self, work: Work, start: float) -> float:
        """When L2 and HBM have served it. A write waits for HBM only if that is far behind."""
        while self.departures and self.departures[0][0] <= start:
            self.sharers -= self.departures.popleft()[1]
        served, hbm_cycles = start, work.hbm_cycles * self.sharers
        if l2_cycles := work.l2_cycles * self.sharers + work.queue_cycles:
            served = self._l2.reserve(start, l2_cycles)
        if work.is_write:
            written = self._backlog.reserve(start, hbm_cycles) if hbm_cycles else start
            return max(served, written - self._rates.backlog_cycles)
        self._backlog.delay(start, hbm_cycles)
        return self._hbm.reserve(served, hbm_cycles) if hbm_cycles else served

    def _meet_others(self, pipe: Pipe, work: Work, start: float, end: float) -> tuple[float, float]:
        """Under unit flags, each of Mmad and Fixpipe trails the other. In a bank of L1, whichever
        comes later in the program pays for the collisions."""
        lag, lost, own = self._rates.unit_flag_cycles, 0.0, work.shared
        for other in self.pipes:
            for earlier, begin, finish in reversed(other.latest) if other is not pipe else ():
                if finish < start or bool(earlier.l1_cycles) != bool(work.l1_cycles):
                    break
                if earlier.shared.start >= own.stop or own.start >= earlier.shared.stop:
                    continue
                if work.l1_cycles:
                    overlap = max(min(end, finish) - max(start, begin), 0)
                    lost += overlap * earlier.l1_cycles / (finish - begin)
                else:
                    start = max(start, begin + lag)
                    end = max(end, start + work.cycles, finish + lag)
        return start, end + lost * work.l1_cycles / work.cycles * self._rates.l1_conflict_cycles

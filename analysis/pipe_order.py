"""Which conflicts the flags and barriers of a program leave unordered, on any path through it.

From each piece of work, a search of the task graph carries along who knows that it is complete:
a bit for each pipe and flag. Reaching conflicting work on a pipe that does not know is a hazard.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import cache, partial
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple, TypeAlias

from xdsl.ir import Operation

from ..dialects import asc
from ..targets.chips import SCALAR_PIPE
from .conflicts import Conflicts, Use
from .task_graph import Node, Sync, Task, TaskGraph, id_pool, joins_cores, owners, unit_of


class Hazard(NamedTuple):
    """Conflicting tasks; or a wait, and a set of the same flag that might overtake it."""

    earlier: Task | Sync
    later: Task | Sync
    carrier: Operation | None
    """The outermost loop in whose trips the two differ."""


class _Step(NamedTuple):
    """A task, set, wait or barrier in given phases, in bits. An unknown flag has none."""

    what: Task | Sync
    kind: str
    pipe: int
    flag: int
    holds: int
    """The pipes that go on only after it, if that is more than its own."""
    node: Node


_Run: TypeAlias = tuple[list[_Step], Sequence[tuple[Node, Operation | None]]]
"""The steps along a stretch with no choice, and the edges from its end."""
_Means: TypeAlias = int | Task | Sync
"""The bit of a flag, or a barrier."""


def _around(loop: Operation | None, later: Task | Sync) -> Operation | None:
    return loop if loop is not None and loop.is_ancestor(later.place.block) else None


def _with_flags(steps: Sequence[_Step]) -> dict[int, int]:
    """For some pipes: they, and the flags for which only they wait.

    Once a pipe knows, those flags have nothing to tell it. Counting them as known leaves far fewer
    different states to search.
    """
    waiters: dict[int, int] = {}
    for step in (each for each in steps if each.kind == "wait"):
        waiters[step.flag] = waiters.get(step.flag, 0) | step.pipe
    return {
        pipes: pipes | sum(flag for flag, own in waiters.items() if not own & ~pipes)
        for pipes in {each for step in steps for each in (step.pipe, step.holds)}
    }


class PipeOrder:
    def __init__(self, conflicts: Conflicts, graph: TaskGraph):
        self._conflicts, self.graph, self._chip = conflicts, graph, asc.chip_of(graph.scope)
        self._bits: dict[Hashable, int] = {}
        self._proofs: dict[tuple[Task | Sync, Node], dict[_Means, set[Sync]]] = {}
        """What kept each source safe. While that stays as it was, no search is needed."""
        self._runs = cache(graph.straight_run)
        self._rivals, self._meet = cache(self._rivals_of), cache(self._tasks_meet)
        self._steps, self._origins = cache(self._steps_of), cache(self._origins_of)

    def _bit(self, name: Hashable) -> int:
        return self._bits.setdefault(name, 1 << len(self._bits))

    def _rivals_of(self, task: Task) -> dict[Task, list[tuple[Use, Use]]]:
        lingers = isinstance(task.op, asc.CopyOperation | asc.FillOp)
        others = (other for other in self.graph.tasks if lingers or other.pipe != task.pipe)
        pairs = {other: list(self._conflicts.pairs(task.uses, other.uses)) for other in others}
        return {other: found for other, found in pairs.items() if found}

    def _tasks_meet(self, earlier: Node, later: Node, carrier: Operation | None) -> bool:
        assert isinstance(earlier.what, Task)
        assert isinstance(later.what, Task)
        return any(
            self._conflicts.meet(a, earlier.moment, b, later.moment, carrier)
            for a, b in self._rivals(earlier.what)[later.what]
        )

    def _pipe_of(self, step: Task | Sync) -> str:
        """A wait between cores may hold the scalar pipe, whichever pipe it is meant for."""
        is_cross_wait = isinstance(step, Sync) and step.kind == "wait" and joins_cores(step.pipes)
        if is_cross_wait and self._chip.cross_wait_stops_issue:
            return unit_of(step.pipe) + SCALAR_PIPE
        return step.pipe

    def _steps_of(self, sync: Sync) -> dict[Node, _Step]:
        chip, unit, own = self._chip, unit_of(sync.pipe), self._pipe_of(sync)
        core = sum({self._bit(unit + name) for name in (*chip.pipes, *chip.cube_pipes)})
        pipe = core if own == unit + asc.ALL_PIPES else self._bit(own)
        # Whatever follows a wait of the scalar pipe is issued only then.
        holds = core if sync.kind == "wait" and own == unit + SCALAR_PIPE else 0
        steps: dict[Node, _Step] = {}
        for node in self.graph.nodes.get(self.graph.gap(sync.place), ()):
            id_ = None if sync.kind == "barrier" else node.value_of(sync.id)
            flag = 0 if id_ is None else self._bit((id_pool(sync.pipes), id_))
            steps[node] = _Step(sync, sync.kind, pipe, flag, holds, node)
        return steps

    def _origins_of(self, source: Task | Sync) -> list[list[Node]]:
        """The nodes of the source, in groups that touch the same memory or flag."""
        groups: dict[Hashable, list[Node]] = {}
        if isinstance(source, Sync):
            for node, step in self._steps(source).items():
                groups.setdefault(step.flag, []).append(node)
        else:
            for node in self.graph.nodes.get(source, ()):
                parts = tuple(self._conflicts.part(use, node.moment) for use in source.uses)
                groups.setdefault(parts, []).append(node)
        return list(groups.values())

    def _search(
        self,
        source: Task | Sync,
        origins: list[Node],
        runs: Callable[[Node], _Run],
        with_flags: Mapping[int, int],
        used: set[_Means],
    ) -> Iterator[Hazard]:
        """Adds to `used` what the outcome depends on."""
        own = self._bit(self._pipe_of(source))
        if isinstance(source, Task):
            rivals, reused = self._rivals(source), None
            needed = sum({self._bit(rival.pipe) for rival in rivals})
        else:
            rivals, reused = {}, self._steps(source)[origins[0]].flag
            needed = self._bit(source.pipes[0])
            used.add(reused)
        loops = owners(source)
        heights: dict[Operation | None, int] = {op: n + 1 for n, op in enumerate(loops)}
        carriers, order = [None, *loops], count(len(origins))
        # Knowledge only grows along a path, so the paths that know least come first.
        pending = [(0, number, origin, 0, 0) for number, origin in enumerate(origins)]
        seen: dict[tuple[Node, int], list[int]] = {}
        reached: set[tuple[Node, int]] = set()
        met: set[tuple[Task | Sync, Operation | None]] = set()
        while pending:
            _, number, first, known, height = heappop(pending)
            run, edges = runs(first)
            if number < len(origins):
                start = self._steps(source)[first] if isinstance(source, Sync) else None
                run = run[run.index(start) if start else 1 :]
            else:
                # A visit that knew no more has found all that this one would.
                earlier, unknown = seen.setdefault((first, height), []), ~known
                if 0 in map(unknown.__and__, earlier):
                    continue
                earlier.append(known)
            for what, kind, pipe, flag, holds, node in run:
                if kind == "task":
                    if what in rivals and not known & pipe and (node, height) not in reached:
                        reached.add((node, height))
                        carrier = _around(carriers[height], what)
                        if (what, carrier) not in met and self._meet(origins[0], node, carrier):
                            met.add((what, carrier))
                            yield Hazard(source, what, carrier)
                elif kind == "set":
                    if flag == reused and not known & pipe:
                        yield Hazard(source, what, _around(carriers[height], what))
                    if (known | own) & pipe:
                        known |= flag
                elif kind == "wait":
                    if known & flag:
                        if not known & pipe:
                            used.add(flag)
                        known = known & ~flag | with_flags[pipe]
                    if holds and (known | own) & pipe:
                        known |= with_flags[holds]
                        used.add(what)
                elif (known | own) & pipe:
                    known |= with_flags[pipe]
                    used.add(what)
            for following, loop in edges if needed & ~known else ():
                outermost = height if loop is None else max(height, heights.get(loop, 0))
                heappush(pending, (known.bit_count(), next(order), following, known, outermost))

    def _run_from(self, steps: Mapping[Node, list[_Step]], first: Node) -> _Run:
        nodes, run = self._runs(first), list[_Step]()
        for node in nodes:
            if isinstance(task := node.what, Task):
                run.append(_Step(task, "task", self._bit(task.pipe), 0, 0, node))
            else:
                run += steps.get(node, ())
        return run, nodes[-1].edges

    def hazards(
        self, added: Sequence[Sync], sources: Sequence[Task | Sync] | None = None
    ) -> Iterator[Hazard]:
        """The hazards that remain with `added`, from all tasks and added waits, or from `sources`.

        One may come several times.
        """
        steps: dict[Node, list[_Step]] = {}
        members: dict[_Means, set[Sync]] = {}
        for sync in sorted((*self.graph.existing, *added), key=lambda each: each.place.position):
            for node, step in self._steps(sync).items():
                steps.setdefault(node, []).append(step)
                members.setdefault(step.flag, set()).add(sync)
            members[sync] = {sync}
        with_flags = _with_flags([step for own in steps.values() for step in own])
        runs = cache(partial(self._run_from, steps))
        if sources is None:
            sources = [*(sync for sync in added if sync.kind == "wait"), *self.graph.tasks]
        for source in sources:
            for origins in self._origins(source):
                key = source, origins[0]
                proof = self._proofs.get(key)
                if proof is not None and all(members.get(k) == v for k, v in proof.items()):
                    continue
                is_safe, used = True, set[_Means]()
                for hazard in self._search(source, origins, runs, with_flags, used):
                    is_safe = False
                    yield hazard
                if is_safe:
                    self._proofs[key] = {each: members[each] for each in used}

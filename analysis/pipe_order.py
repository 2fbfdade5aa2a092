"""Which conflicts the flags and barriers of a program leave unordered, on any path through it.

From each piece of work, a search of the task graph carries along who knows that it is complete:
a bit for each pipe and flag. Reaching conflicting work on a pipe that does not know is a hazard.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from xdsl.ir import Operation

from ..dialects import asc
from ..targets.chips import SCALAR_PIPE
from .conflicts import Conflicts, Use
from .task_graph import Node, Sync, Task, TaskGraph, id_pool, owners, unit_of


class Hazard(NamedTuple):
    """Conflicting tasks; or a wait, and a set of the same flag that might overtake it."""

    earlier: Task | Sync
    later: Task | Sync
    carrier: Operation | None
    """The outermost loop in whose trips the two differ."""


class _Step(NamedTuple):
    """A set, wait or barrier in given phases, in bits. An unknown flag has none."""

    sync: Sync
    kind: str
    pipe: int
    flag: int
    waiter: int
    holds: int
    """The pipes that go on only after it, if that is more than its own."""


def _around(loop: Operation | None, later: Task | Sync) -> Operation | None:
    return loop if loop is not None and loop.is_ancestor(later.place.block) else None


class PipeOrder:
    def __init__(self, conflicts: Conflicts, graph: TaskGraph):
        self._conflicts, self.graph = conflicts, graph
        self._bits: dict[Hashable, int] = {}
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

    def _steps_of(self, sync: Sync) -> dict[Node, _Step]:
        chip, unit = asc.chip_of(self.graph.scope), unit_of(sync.pipe)
        core = sum({self._bit(unit + name) for name in (*chip.pipes, *chip.cube_pipes)})
        pipe = core if sync.pipe == unit + asc.ALL_PIPES else self._bit(sync.pipe)
        # Whatever follows a wait of the scalar pipe is issued only then.
        holds = core if sync.kind == "wait" and sync.pipe == unit + SCALAR_PIPE else 0
        steps: dict[Node, _Step] = {}
        for node in self.graph.nodes.get(self.graph.gap(sync.place), ()):
            id_ = None if sync.kind == "barrier" else node.value_of(sync.id)
            flag = 0 if id_ is None else self._bit((id_pool(sync.pipes), id_))
            steps[node] = _Step(sync, sync.kind, pipe, flag, self._bit(sync.pipes[1]), holds)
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
        self, source: Task | Sync, origins: list[Node], steps: dict[Node, list[_Step]]
    ) -> Iterator[Hazard]:
        own = self._bit(source.pipe)
        if isinstance(source, Task):
            rivals, reused = self._rivals(source), None
            needed = sum({self._bit(rival.pipe) for rival in rivals})
        else:
            rivals, reused = {}, self._steps(source)[origins[0]].flag
            needed = self._bit(source.pipes[0])
        heights: dict[Operation | None, int] = {op: n for n, op in enumerate(owners(source))}
        pending: list[tuple[Node, int, Operation | None, bool]]
        pending = [(origin, 0, None, True) for origin in origins]
        seen: dict[tuple[Node, Operation | None], list[int]] = {}
        while pending:
            node, known, carrier, is_origin = pending.pop()
            here = steps.get(node, ())
            if is_origin and isinstance(source, Sync):
                here = here[here.index(self._steps(source)[node]) :]
            for sync, kind, pipe, flag, waiter, holds in here:
                if kind == "set":
                    if flag == reused and not known & pipe:
                        yield Hazard(source, sync, _around(carrier, sync))
                    if (known | own) & pipe and not known & waiter:
                        known |= flag
                elif kind == "wait":
                    if known & flag:
                        known = known & ~flag | pipe
                    if (known | own) & pipe:
                        known |= holds
                elif (known | own) & pipe:
                    known |= pipe
            if not is_origin and (task := node.what) in rivals:
                is_blind = not known & self._bits[task.pipe]
                if is_blind and self._meet(origins[0], node, _around(carrier, task)):
                    yield Hazard(source, task, _around(carrier, task))
            for following, loop in node.edges if needed & ~known else ():
                is_outer = loop in heights and (carrier is None or heights[loop] > heights[carrier])
                state = following, loop if is_outer else carrier
                # A visit that knew no more has found all that this one would.
                if all(other & ~known for other in seen.setdefault(state, [])):
                    seen[state].append(known)
                    pending.append((following, known, state[1], False))

    def hazards(
        self, added: Sequence[Sync], sources: Sequence[Task | Sync] | None = None
    ) -> Iterator[Hazard]:
        """The hazards that remain with `added`, from all tasks and added waits, or from `sources`.

        One may come several times.
        """
        steps: dict[Node, list[_Step]] = {}
        for sync in sorted((*self.graph.existing, *added), key=lambda each: each.place.position):
            for node, step in self._steps(sync).items():
                steps.setdefault(node, []).append(step)
        if sources is None:
            sources = [*(sync for sync in added if sync.kind == "wait"), *self.graph.tasks]
        for source in sources:
            for origins in self._origins(source):
                yield from self._search(source, origins, steps)

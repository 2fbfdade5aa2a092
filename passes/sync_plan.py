"""Choosing the flags and barriers of one core.

Each hazard that is still open gets the loosest order that closes it, the nearest pairs first. Then
whatever the others imply is dropped, and the flags get their ids.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import chain, count

from xdsl.dialects import func, scf
from xdsl.ir import SSAValue

from ..analysis.conflicts import Conflicts
from ..analysis.lifetimes import loops_around
from ..analysis.pipe_order import Hazard, PipeOrder
from ..analysis.structure import dominates
from ..analysis.task_graph import Place, Sync, Task, TaskGraph, id_pool, joins_cores, unit_of
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..targets.chips import CROSS_FLAG_IDS
from .channels import Channel, Nesting, Rotation, just_after, just_before

_FIRST_VIRTUAL_ID = 100
_MOST_ROUNDS = 4
"""Of flags that only keep other flags from being set twice."""

Choice = Channel | Sync


def _joins_pipes(hazard: Hazard) -> bool:
    return hazard.earlier.pipe != hazard.later.pipe


def _joins_tasks(hazard: Hazard) -> bool:
    return isinstance(hazard.earlier, Task)


def _kind(hazard: Hazard) -> tuple[Task | Sync, bool]:
    """Of the hazards from one source, those of a kind are closed together."""
    return hazard.later, hazard.carrier is None


class SyncPlanner:
    def __init__(self, conflicts: Conflicts, graph: TaskGraph):
        self._graph, self._order = graph, PipeOrder(conflicts, graph)
        self._nesting, self._flag_ids = Nesting(graph.places), asc.chip_of(graph.scope).flag_ids
        self._virtual_ids = count(_FIRST_VIRTUAL_ID, self._flag_ids)
        self._reasons: dict[Choice, Task | Sync] = {}
        """The source of the hazard that each choice was made for."""
        self.lacking: list[Channel] = []
        """The channels for which there were no ids."""

    def _hazards(
        self, chosen: Sequence[Choice], sources: Sequence[Task | Sync] | None = None
    ) -> Iterator[Hazard]:
        return self._order.hazards(list(self._nesting.syncs(chosen)), sources)

    def _ids(self, pipes: tuple[str, str]) -> int:
        return CROSS_FLAG_IDS if joins_cores(pipes) else self._flag_ids

    def _rotations(self, place: Place) -> Iterator[Rotation]:
        """The ways to number trips by their slots at `place`, by the innermost loops first."""
        anchor = self._graph.op_near(place)
        for loop in (op for op in loops_around(anchor) if isinstance(op, scf.ForOp)):
            for turn in filter(self._graph.phases(loop).steers, self._graph.rotating):
                values = self._graph.values_of(turn, place)
                is_at_hand = all(
                    isinstance(leaf, SSAValue) and dominates(leaf, anchor) for leaf in turn.leaves
                )
                are_ids = 1 < len(values) <= self._flag_ids and values == set(range(len(values)))
                if is_at_hand and are_ids:
                    yield Rotation(turn, len(values))
        yield Rotation()

    def _barriers(self, hazard: Hazard, pipe: str = "") -> Iterator[Choice]:
        if joins_cores((hazard.earlier.pipe, hazard.later.pipe)):
            return
        later = self._nesting.side_by_side([hazard.earlier.place, hazard.later.place])[1]
        for place in (later, hazard.later.place):
            yield Sync(
                just_before(place), pipe or unit_of(hazard.later.pipe) + asc.ALL_PIPES, "barrier"
            )

    def _remedies(self, hazard: Hazard) -> Iterator[Choice]:
        """The loosest first. The last is sure to work."""
        pipes = hazard.earlier.pipe, hazard.later.pipe
        if not _joins_pipes(hazard):
            yield from self._barriers(hazard, pipes[0])
            return
        earlier, later = self._nesting.side_by_side([hazard.earlier.place, hazard.later.place])
        set_at, wait_at = just_after(earlier), just_before(later)
        if set_at.position < wait_at.position or loops_around(self._graph.op_near(later)):
            for rotation in self._rotations(min(set_at, wait_at, key=lambda at: at.position)):
                yield Channel(pipes, set_at, wait_at, rotation, next(self._virtual_ids))
        # The cube can set no flag among the ops of the vector cores.
        path = self._nesting.path(hazard.later.place) if joins_cores(pipes) else ()
        around = (at for at in path if isinstance(self._graph.op_near(at), asc.VectorCoresOp))
        at = just_before(next(around, hazard.later.place))
        yield Channel(pipes, just_before(at), at, Rotation(), next(self._virtual_ids))

    def _urgency(self, hazard: Hazard) -> tuple[bool, int, Fraction]:
        earlier, later = self._nesting.side_by_side([hazard.earlier.place, hazard.later.place])
        is_carried, distance = hazard.carrier is not None, abs(later.position - earlier.position)
        # The shortest flag implies those around it, and the widest token those within it.
        return is_carried, -len(self._nesting.path(later)), -distance if is_carried else distance

    def _close(
        self,
        chosen: list[Choice],
        hazards: Iterable[Hazard],
        remedies: Callable[[Hazard], Iterator[Choice]],
    ) -> bool:
        """Add a remedy for each hazard that those before it leave open. Say if there was any."""
        still_open: dict[Task | Sync, set[tuple[Task | Sync, bool]]] = {}
        ordered = sorted(dict.fromkeys(hazards), key=self._urgency)
        for hazard in ordered:
            source, kind = hazard.earlier, _kind(hazard)
            if source in still_open and kind not in still_open[source]:
                continue
            for remedy in chain([()], zip(remedies(hazard))):
                still_open[source] = set(map(_kind, self._hazards([*chosen, *remedy], [source])))
                if kind not in still_open[source]:
                    chosen += remedy
                    self._reasons |= dict.fromkeys(remedy, source)
                    break
                del still_open[source]
        return bool(ordered)

    def _is_safe(
        self,
        chosen: Sequence[Choice],
        changed: Sequence[Choice],
        counts: Callable[[Hazard], bool] = bool,
    ) -> bool:
        """Whether no hazard that counts is open. The likeliest sources are searched first."""
        syncs = list(self._nesting.syncs(chosen))
        likely = [self._reasons[each] for each in changed if each in self._reasons]
        sources = [*(sync for sync in syncs if sync.kind == "wait"), *self._graph.tasks]
        sources.sort(key=lambda source: source not in likely)
        return not any(map(counts, self._order.hazards(syncs, sources)))

    def _prune(self, chosen: list[Choice], counts: Callable[[Hazard], bool] = bool) -> None:
        # Two flags may do nothing but guard each other.
        guards = [
            (guarded, guard)
            for guard in chosen
            for guarded in chosen
            if isinstance(guarded, Channel) and self._reasons.get(guard) in guarded.syncs
        ]
        for needless in (*guards, *zip(reversed(chosen))):
            rest = [each for each in chosen if each not in needless]
            if len(rest) < len(chosen) and self._is_safe(rest, needless, counts):
                chosen[:] = rest

    def _free_ids(self, pipes: tuple[str, str]) -> set[int]:
        if any(isinstance(task.op, func.CallOp) for task in self._graph.tasks):
            return set()  # The callee has flags of its own.
        free = set(range(self._ids(pipes)))
        for sync in (*self._graph.existing, *self._graph.pool_flags):
            if id_pool(sync.pipes) == id_pool(pipes) and sync.op is not None:
                least, most = self._graph.indices.bounds(sync.id, sync.op)
                free = {n for n in free if n < (least or 0) or (most is not None and n > most)}
        return free

    def _id_options(
        self, channel: Channel, done: Sequence[Channel]
    ) -> Iterator[tuple[bool, Channel]]:
        """The channel with real ids, and whether another has some of them too."""
        free = self._free_ids(channel.pipes)
        rivals = [each for each in done if id_pool(each.pipes) == id_pool(channel.pipes)]
        for option in (replace(channel, first_id=first) for first in sorted(free)):
            sharers = [c for c in rivals if set(c.ids) & set(option.ids)]
            if free.issuperset(option.ids) and not any(
                (other.pipes, other.is_token) != (option.pipes, option.is_token)
                or self._nesting.interleave(other, option)
                for other in sharers
            ):
                yield bool(sharers), option

    def _numbered(
        self, chosen: Sequence[Choice], shares_first: bool
    ) -> tuple[list[Choice], list[Channel]]:
        """The choices with real ids, and the channels that get none. Inner loops come first."""
        result, done, lacking = list(chosen), list[Channel](), list[Channel]()
        channels = [each for each in chosen if isinstance(each, Channel)]
        channels.sort(key=lambda each: (not each.is_token, -len(self._nesting.path(each.set_at))))
        for channel in channels:
            options = sorted(self._id_options(channel, done), key=lambda x: x[0] != shares_first)
            for is_shared, option in options:
                trial = [option if each is channel else each for each in result]
                if not is_shared or self._is_safe(trial, [channel]):
                    result, self._reasons[option] = trial, self._reasons[channel]
                    done.append(option)
                    break
            else:
                lacking.append(channel)
        return [each for each in result if each not in lacking], lacking

    def _spare_ids(self, chosen: list[Choice]) -> None:
        """A flag that is never set a trip ahead needs only one id."""
        for position, channel in enumerate(chosen):
            if isinstance(channel, Channel) and not channel.is_token and channel.rotation.count > 1:
                plain = replace(channel, rotation=Rotation())
                trial = [*chosen[:position], plain, *chosen[position + 1 :]]
                if not any(self._hazards(trial, plain.syncs[1:])) and self._is_safe(trial, []):
                    chosen[position], self._reasons[plain] = plain, self._reasons[channel]

    def plan(self) -> list[Sync]:
        chosen: list[Choice] = []
        self._close(chosen, filter(_joins_pipes, self._hazards(chosen)), self._remedies)
        self._prune(chosen, lambda hazard: _joins_tasks(hazard) and _joins_pipes(hazard))
        for _ in range(_MOST_ROUNDS):
            if not self._close(chosen, filter(_joins_pipes, self._hazards(chosen)), self._remedies):
                break
        self._close(chosen, self._hazards(chosen, self._graph.tasks), self._remedies)
        self._close(chosen, self._hazards(chosen), self._barriers)
        self._prune(chosen)
        self._spare_ids(chosen)
        numbered, self.lacking = self._numbered(chosen, shares_first=False)
        if self.lacking:
            options = (numbered, self.lacking), self._numbered(chosen, shares_first=True)
            numbered, self.lacking = min(options, key=lambda option: len(option[1]))
        if self._close(numbered, self._hazards(numbered), self._barriers):
            self._prune(numbered)
            for hazard in self._hazards(numbered):  # No barrier orders two cores.
                raise InputError(
                    self._graph.op_near(hazard.later.place),
                    "can't order this with the other side of its launch: a cube core and its "
                    f"vector cores have {CROSS_FLAG_IDS} flags each way; lower depth or ahead",
                )
        return list(self._nesting.syncs(numbered))

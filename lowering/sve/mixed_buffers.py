"""Which buffer holds each array of a mixed kernel: where it can, that of one which is done with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from xdsl.ir import Attribute

from ...analysis.formulas import READ, Formula
from ..mixed_steps import Array, Compute, Product, Repeat, Result, Step, carried_arrays
from .mixed_plan import CachePlan
from .mixed_staging import Staging


@dataclass(frozen=True, eq=False)
class Buffer:
    name: str
    element: Attribute
    axes: tuple[int, ...]
    """Outermost first, without those of which it has one index."""
    depth: int
    """It holds one tile along the axes of so many loops, and all of any other."""


def _source_of(value: Formula | None) -> Array | None:
    return value.access.source if value and value.name == READ else None


def _begins_as(step: Step) -> list[tuple[Array, Array | None]]:
    """Each result, with the array that it starts from or copies."""
    if isinstance(step, Compute):
        return [(each.array, _source_of(each.start or each.value)) for each in step.results]
    return [(step.result, _source_of(step.start))] if isinstance(step, Product) else []


class Buffers:
    """It adds the steps that start sums, and that hand carried arrays to the next trip."""

    def __init__(self, plan: CachePlan, staging: Staging):
        self._plan, self._staging, self.of = plan, staging, dict[Array, Buffer]()
        self._states = carried_arrays(staging.body)
        for depth, steps in enumerate(staging.depths):
            for array in (array for step in steps.before for array in step.writes):
                self.of[array] = self._new(array, depth)
        self._store_directly()
        self._assign(staging.body, {})

    def _new(self, array: Array, depth: int) -> Buffer:
        tile = self._plan.tile_within(depth)
        axes = tuple(axis for axis in self._staging.order_of(array) if tile.get(axis) != 1)
        return Buffer(array.name, array.element, axes, depth)

    def _store_directly(self) -> None:
        """A generic writes a result to memory itself, if that needs no transposing."""
        body, order_of, visible = self._staging.body, self._staging.order_of, self._plan.visible
        for store in [x for x in body if isinstance(x, Compute) and x.writes[0].window]:
            ((target, source),) = _begins_as(store)
            maker = next((step for step in body if source in step.writes), None)
            if not (source and isinstance(maker, Compute)) or source in self._states:
                continue
            result = maker.results[position := maker.writes.index(source)]
            is_last = all(step is store or source not in step.reads for step in body)
            is_aligned = visible(order_of(source))[-1:] == visible(order_of(target))[-1:]
            if is_last and is_aligned and not maker.reduces(result):
                maker.results[position] = replace(result, array=target)
                body.remove(store)

    @staticmethod
    def _goals(block: Sequence[Step], carried: Mapping[Array, Array]) -> dict[Array, Array]:
        """For the arrays that end up as a carried one: which."""
        goals = {new: state for state, new in carried.items()}
        for step in reversed(block):
            for array, source in _begins_as(step):
                if source and array in goals:
                    goals.setdefault(source, goals[array])
        return goals

    @staticmethod
    def _is_done(old: Array, step: Step, array: Array, later: Sequence[Step]) -> bool:
        if isinstance(step, Product):
            is_read = old in step.factors or any(old in each.reads for each in later)
            return not is_read
        assert isinstance(step, Compute)
        result: Result = step.results[step.writes.index(array)]
        return old not in step.writes and step.may_overwrite(old, result, later)

    def _assign(self, block: list[Step], carried: Mapping[Array, Array]) -> None:
        goals, kept = self._goals(block, carried), {self.of[state] for state in carried}
        holders = {self.of[state]: state for state in carried}
        for position, step in enumerate(steps := list(block)):
            if isinstance(step, Repeat):
                self._assign(step.steps, step.carried)
            for array, source in _begins_as(step):
                if array.window is not None or array in self.of:
                    continue
                own = self._new(array, len(self._plan.levels))
                goal = self.of[goals[array]] if array in goals else None
                free = [
                    buffer
                    for buffer, old in holders.items()
                    if (buffer.element, buffer.axes) == (own.element, own.axes)
                    and (buffer is goal or buffer not in kept)
                    and old not in carried.values()
                    and self._is_done(old, step, array, steps[position + 1 :])
                ]
                # asc-skip-masked follows a carried array only if it has a buffer to itself.
                if array in self._states:
                    free = [each for each in free if holders[each] is source]
                wishes = (goal, *(self.of.get(x) for x in (source, *step.reads) if x), *free)
                self.of[array] = next((each for each in wishes if each in free), own)
                holders[self.of[array]] = array
            self._start(step, block)
        for state, new in carried.items():
            if self.of[state] is not self.of[new]:
                block.append(Compute.of(steps[-1].op, state, new.read(steps[-1].op)))

    def _is_in_place(self, array: Array, value: Formula) -> bool:
        source = _source_of(value)
        return source in self.of and self.of[source] is self.of.get(array)

    def _start(self, step: Step, block: list[Step]) -> None:
        starts = [(step.result, step.start)] if isinstance(step, Product) else []
        if isinstance(step, Compute):
            starts = [(each.array, each.start) for each in step.results]
        for array, start in starts:
            if start and not self._is_in_place(array, start):
                block.insert(block.index(step), Compute.of(step.op, array, start))
        if isinstance(step, Compute) and all(
            self._is_in_place(each.array, each.value) for each in step.results
        ):
            block.remove(step)

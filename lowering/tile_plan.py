"""A group of nests as tiles in UB, and as the tasks that compute them."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from xdsl.dialects import tensor
from xdsl.dialects.builtin import i8
from xdsl.ir import Attribute, Operation

from ..analysis.formulas import (
    COUNTER,
    LOOKUP,
    PREVIOUS,
    READ,
    Access,
    Formula,
    in_order,
    rewritten,
)
from ..analysis.fusion_groups import Group, Member, needs_init
from ..analysis.nests import Output, splat_of
from ..analysis.subscripts import Digit, Index, IrregularError, digits_in
from ..dialects.diagnostics import InputError
from ..dialects.memory import name_of, width_bytes
from ..targets.chips import BLOCK_BYTES
from .windows import Strides, Window


@dataclass(eq=False)
class Tile:
    """The part of a tensor that is in UB. It keeps the order that the tensor has in GM."""

    name: str
    element: Attribute
    digits: list[Digit]
    """Innermost first."""
    origin: Operation
    place: Strides | None = None
    is_input: bool = False

    @property
    def coordinates(self) -> list[Digit]:
        """The axes of its buffer, outermost first: each an axis of the group, or a quotient."""
        finest = {d.loop: Digit(d.loop, d.group) for d in sorted(self.digits, reverse=True)}
        return [finest[axis] for axis in dict.fromkeys(d.loop for d in self.digits)][::-1]

    @property
    def axes(self) -> frozenset[int]:
        return frozenset(digit.loop for digit in self.digits)

    @property
    def step_bytes(self) -> int:
        """Between neighbours. Elements that are apart in GM each start a block in UB."""
        width = width_bytes(self.element)
        is_apart = self.place and self.place.by_digit and self.place.by_digit[0][1] != width
        return BLOCK_BYTES if is_apart else width


@dataclass(frozen=True)
class Write:
    tile: Tile
    value: Formula
    """Its reads are of tiles, its lookups of windows, and its counters are numbered by axis."""
    key: Hashable = None


@dataclass(frozen=True)
class Task:
    op: Operation
    loops: tuple[Digit, ...]
    writes: tuple[Write, ...]

    @property
    def axes(self) -> frozenset[int]:
        return frozenset(digit.loop for digit in self.loops)

    @property
    def reads(self) -> list[Tile]:
        formulas = in_order(write.value for write in self.writes)
        return list(dict.fromkeys(each.access.source for each in formulas if each.name == READ))


@dataclass(frozen=True)
class Sweep:
    """Tasks that pass once over the inner axes, after those that need none of them."""

    before: list[Task]
    tasks: list[Task]
    stores: list[Tile]


class TilePlan:
    """`targets` holds, by key, where the outputs that leave the chip go."""

    def __init__(
        self, group: Group, window_of: Callable[[Any], Window], targets: Mapping[Hashable, Window]
    ):
        self.op, self.inner = group.members[-1].nest.op, group.inner
        self.extents = dict(enumerate(group.extents))
        self.is_in_order = not all(member.nest.is_order_free for member in group.members)
        """Whether some reduction takes its elements one by one."""
        self.tasks: list[Task] = []
        self._window_of, self._targets = window_of, targets
        self._tiles: dict[Hashable, Tile] = {}
        for member in group.members:
            self._add(member)
        self.tiles = tiles_of(self.tasks)
        self.order = self._axis_order()
        """The axes, from the one whose elements are adjacent outwards."""
        for tile in self.tiles:
            if tile.place is None:
                tile.digits = sorted(tile.coordinates, key=lambda d: self.order.index(d.loop))
        while any(self._join(a, b) for a in list(self.order) for b in list(self.order) if a != b):
            pass

    def _strides(self, window: Window, index: Index, op: Operation) -> Strides:
        try:
            return window.strides(index)
        except IrregularError:
            message = f"can't lower this way to index %{name_of(window.root)}, given its layout"
            raise InputError(op, message) from None

    def _read(self, member: Member, formula: Formula) -> Formula:
        source, op = formula.access.source, member.nest.op
        if (tile := self._tiles.get(source)) is None:
            place = self._strides(self._window_of(source), member.on_axes(formula.access.index), op)
            digits = [digit for digit, _ in place.by_digit]
            name = getattr(source, "name_hint", None) or name_of(place.root)
            tile = self._tiles.setdefault(place, Tile(name, formula.type, digits, op, place, True))
        return replace(formula, detail=Access(tile, ()))

    def _on_tiles(self, member: Member, values: Sequence[Formula]) -> list[Formula]:
        def rule(formula: Formula) -> Formula:
            if formula.name == COUNTER:
                return replace(formula, detail=member.digits[cast(int, formula.detail)].loop)
            if formula.name == LOOKUP:
                return replace(formula, detail=self._window_of(formula.table))
            return self._read(member, formula) if formula.name == READ else formula

        return rewritten(values, rule)

    def _output_tile(self, member: Member, output: Output) -> Tile:
        index, op = member.on_axes(output.index), member.nest.op
        target = self._targets.get(output.key)
        place = None if target is None else self._strides(target, index, op)
        digits = [digit for digit, _ in place.by_digit] if place else digits_in(index)[::-1]
        name = output.result and output.result.name_hint
        tile = Tile(
            name or (name_of(place.root) if place else "part"), output.value.type, digits, op, place
        )
        is_empty = isinstance(getattr(output.init, "owner", None), tensor.EmptyOp)
        if needs_init(member.nest, output) and not is_empty:
            start = splat_of(output.init) or Formula(
                READ, tile.element, op, detail=Access(output.init, output.index)
            )
            (value,) = self._on_tiles(member, [start])
            self.tasks.append(Task(op, tuple(tile.coordinates), (Write(tile, value),)))
        self._tiles[output.result or output.key] = tile
        return tile

    def _add(self, member: Member) -> None:
        nest = member.nest
        values = self._on_tiles(member, nest.values)
        writes = [
            Write(self._output_tile(member, output), value, output.key)
            for output, value in zip(nest.outputs, values, strict=True)
        ]
        self.tasks.append(Task(nest.op, tuple(member.digits), tuple(writes)))

    def _axis_order(self) -> list[int]:
        placed = (tile for tile in self.tiles if tile.place)
        by_weight = sorted(placed, key=lambda t: (-len(t.axes), not t.is_input))
        axes = [digit.loop for tile in by_weight for digit in tile.digits]
        return list(dict.fromkeys([*axes, *reversed(self.extents)]))

    def _join(self, outer: int, inner: int) -> bool:
        """Make one axis of two that follow each other in memory, wherever either appears."""
        pair, counted = (Digit(inner), Digit(outer)), self._counted_axes()
        if (outer in self.inner) != (inner in self.inner) or counted & {outer, inner}:
            return False
        for digits in (*(tile.digits for tile in self.tiles), *(task.loops for task in self.tasks)):
            if {digit for digit in digits if digit.loop in (outer, inner)} not in (
                set(pair),
                set(),
            ):
                return False
        places = [tile.place for tile in self.tiles if tile.place and inner in tile.axes]
        for place in places:
            strides, extent = dict(place.by_digit), dict(place.extents).get(pair[0])
            if extent is None or strides[pair[1]] != strides[pair[0]] * extent:
                return False
        for tile in self.tiles:
            tile.digits = [digit for digit in tile.digits if digit.loop != outer]
            if (place := tile.place) is not None and inner in tile.axes:
                extents = dict(place.extents)
                joint = extents.pop(pair[0]) * extents.pop(pair[1], self.extents[outer])
                by_digit = tuple(item for item in place.by_digit if item[0] != pair[1])
                tile.place = replace(
                    place, by_digit=by_digit, extents=(*extents.items(), (pair[0], joint))
                )
        self.tasks = [
            replace(task, loops=tuple(d for d in task.loops if d.loop != outer))
            for task in self.tasks
        ]
        self.extents[inner] *= self.extents.pop(outer)
        self.order.remove(outer)
        self.inner -= {outer}
        return True

    def _counted_axes(self) -> set[Hashable]:
        formulas = in_order(write.value for task in self.tasks for write in task.writes)
        return {each.detail for each in formulas if each.name == COUNTER}

    def ruler(self, loop: Digit) -> Tile:
        """A tile that only tells a task the extent of a loop."""
        return Tile("extent", i8, [loop], self.op)

    def is_streamed(self, tile: Tile) -> bool:
        return bool(tile.axes & self.inner)

    def sweeps(self) -> list[Sweep]:
        """For inner axes too long for UB. A new sweep starts where a finished reduction is read,
        and computes again whatever else it needs from earlier ones."""
        stages, unfinished = [list[Task]()], set[Tile]()
        for task in self.tasks:
            if not unfinished.isdisjoint(task.reads):
                stages.append([])
                unfinished.clear()
            stages[-1].append(task)
            if task.axes & self.inner:
                unfinished.update(w.tile for w in task.writes if not self.is_streamed(w.tile))
        sweeps: list[Sweep] = []
        for stage in stages:
            written = [w.tile for task in stage if task.axes & self.inner for w in task.writes]
            stores = [
                tile for tile in dict.fromkeys(written) if tile.place and self.is_streamed(tile)
            ]
            wanted = {*stores, *(tile for tile in written if not self.is_streamed(tile))}
            before = [task for task in stage if not task.axes & self.inner]
            sweeps.append(Sweep(before, self._computing(wanted, stage), stores))
        return sweeps

    def _computing(self, wanted: set[Tile], stage: Sequence[Task]) -> list[Task]:
        tasks: list[Task] = []
        for task in (task for task in reversed(self.tasks) if task.axes & self.inner):
            values = (write.value for write in task.writes if write.tile in wanted)
            keys = {each.detail for each in in_order(values) if each.name == PREVIOUS}
            writes = tuple(w for w in task.writes if w.tile in wanted or w.key in keys)
            if not writes:
                continue
            own = replace(task, writes=writes)
            wanted.update(filter(self.is_streamed, own.reads))
            readers = [each for each in tasks if any(w.tile in each.reads for w in writes)]
            is_pointwise = all(
                not w.value.recurs and w.key and set(w.tile.coordinates) == set(task.loops)
                for w in writes
            )
            if (
                task not in stage
                and is_pointwise
                and all(set(each.loops) == set(task.loops) for each in readers)
            ):
                tasks = [_with_inlined(each, writes) for each in tasks]
                wanted.difference_update(write.tile for write in writes)
            else:
                tasks.insert(0, own)
        return tasks


def _with_inlined(task: Task, writes: Sequence[Write]) -> Task:
    given = {write.tile: write.value for write in writes}
    values = rewritten(
        [write.value for write in task.writes],
        lambda f: given.get(f.access.source, f) if f.name == READ else f,
    )
    pairs = zip(task.writes, values, strict=True)
    return replace(task, writes=tuple(replace(write, value=value) for write, value in pairs))


def tiles_of(tasks: Iterable[Task]) -> list[Tile]:
    tiles = (tile for task in tasks for tile in (*task.reads, *(w.tile for w in task.writes)))
    return list(dict.fromkeys(tiles))

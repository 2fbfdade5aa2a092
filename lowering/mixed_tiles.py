"""Which buffer in UB holds each array of a mixed kernel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from xdsl.ir import Attribute

from ..analysis.formulas import READ
from .mixed_axes import Roles, dense_axis
from .mixed_steps import (
    Array,
    Compute,
    Move,
    Product,
    Repeat,
    Result,
    Step,
    all_steps,
    carried_arrays,
)


@dataclass(frozen=True, eq=False)
class Tile:
    name: str
    element: Attribute
    axes: tuple[int, ...]
    inner: int | None
    """The axis whose elements are nearest each other. One number for a whole tile has none."""
    is_sparse: bool = False
    """Whether each element has a block to itself, as it must if they lie apart in GM."""
    is_open: bool = False
    """Whether `asc-pack-stores` may choose its layout."""


def is_vector_step(step: Step) -> bool:
    return isinstance(step, Compute | Move)


def phases_of(steps: Sequence[Step]) -> list[list[Step]]:
    """Runs of steps on the vector cores, and the runs between them."""
    return [list(run) for _, run in groupby(steps, is_vector_step)]


def lives_of(steps: Sequence[Step], tiles: Mapping[Array, Tile]) -> dict[Tile, range | None]:
    """The steps of the vector cores that each tile must last for. None if it outlives a phase."""
    blocks = [steps, *(step.steps for step in all_steps(steps) if isinstance(step, Repeat))]
    phases = [each for block in blocks for each in phases_of(block) if is_vector_step(each[0])]
    lives, first = dict[Tile, range | None](), 0
    for phase in phases:
        for position, step in enumerate(phase, first):
            for tile in filter(None, map(tiles.get, (*step.reads, *step.writes))):
                life = lives.get(tile, range(position, position))
                is_local = life is not None and life.start >= first
                lives[tile] = (
                    range(life.start, position + 1) if life is not None and is_local else None
                )
        first += len(phase)
    return lives


class TileAssigner:
    """It adds the steps that start reductions, and that hand carried arrays to the next trip."""

    def __init__(
        self,
        steps: list[Step],
        roles: Roles,
        orders: Mapping[Array, tuple[int, ...]],
        packs: bool = True,
    ):
        """With `packs`, a store from registers may choose the layout of what goes to the cube."""
        self._packs = packs
        self._roles, self._orders, self.tiles = roles, orders, dict[Array, Tile]()
        self._moves: dict[Array, Move] = {}
        for move in (step for step in all_steps(steps) if isinstance(step, Move)):
            self._moves[move.target if move.source.window else move.source] = move
        self._states = carried_arrays(steps)
        self._assign(steps, {})

    def _new(self, array: Array) -> Tile:
        roles, order = self._roles, self._roles.in_memory_order(array)
        if not order:
            return Tile(array.name, array.element, (), None)
        tile = Tile(array.name, array.element, self._orders.get(array, order), order[-1])
        if (move := self._moves.get(array)) is None:
            return tile
        if far := next((each for each in (move.source, move.target) if each.window), None):
            return replace(tile, inner=tile.axes[-1], is_sparse=dense_axis(far) != tile.axes[-1])
        return replace(tile, is_open=self._packs and tile.inner == roles.rows)

    def _tile_for(
        self, step: Compute, result: Result, block: list[Step], carried: Mapping[Array, Array]
    ) -> Tile:
        array, later = result.array, block[block.index(step) + 1 :]
        phase = next(each for each in phases_of(block) if step in each)
        own, taken = self._new(array), [self.tiles.get(each) for each in step.writes]
        if array in self._moves or array in self._states:
            return own
        for state in (state for state, new in carried.items() if new is array):
            is_local = not any(array in each.reads for each in later if each not in phase)
            return (
                self.tiles[state] if is_local and step.may_overwrite(state, result, later) else own
            )
        # A product comes just before the phase, and nothing else of the block outlives one.
        start = block.index(phase[0])
        fresh = [*phase, *(each for each in block[:start] if isinstance(each, Product))]
        earlier = {a for each in block[:start] if is_vector_step(each) for a in each.reads}
        for old in step.reads if len(own.axes) > 1 else ():
            tile = self.tiles[old]
            if (
                any(old in each.writes for each in fresh)
                and old not in {*earlier, *self._moves, *self._states, *carried.values()}
                and (tile.element, tile.axes, tile.inner) == (own.element, own.axes, own.inner)
                and tile not in taken
                and step.may_overwrite(old, result, later)
            ):
                return tile
        return own

    def _start_reductions(self, step: Compute, block: list[Step]) -> None:
        for result in step.results:
            start, tile = result.start, self.tiles[result.array]
            if start and not (start.name == READ and self.tiles[start.access.source] is tile):
                block.insert(block.index(step), Compute.of(step.op, result.array, start))

    def _assign(self, block: list[Step], carried: Mapping[Array, Array]) -> None:
        for step in list(block):
            if isinstance(step, Repeat):
                self._assign(step.steps, step.carried)
            elif isinstance(step, Compute):
                step.check_extents()
                for result in step.results:
                    self.tiles[result.array] = self._tile_for(step, result, block, carried)
                self._start_reductions(step, block)
            elif (array := step.writes[0]).window is None and (
                isinstance(step, Product) or step.source.window
            ):
                self.tiles[array] = self._new(array)
        for state, new in carried.items():
            if self.tiles[state] is not self.tiles[new]:
                last = [each for each in block if state in each.reads or new in each.writes][-1]
                block.insert(block.index(last) + 1, Compute.of(last.op, state, new.read(last.op)))

"""The ways to order one pipe after another, and the sets, waits and barriers that each takes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property

from xdsl.ir import Block, Operation

from ..analysis.expr import ZERO, Expr
from ..analysis.lifetimes import loops_around
from ..analysis.task_graph import Place, Sync

_OUTERMOST = Fraction(7, 16)
"""Further from an op than anything that `just_before` and `just_after` put beside it."""


def just_before(place: Place) -> Place:
    return Place(place.block, place.position - Fraction(1, 4 * place.position.denominator))


def just_after(place: Place) -> Place:
    return Place(place.block, place.position + Fraction(1, 4 * place.position.denominator))


@dataclass(frozen=True)
class Rotation:
    """Which of `count` ids a trip takes."""

    turn: Expr = ZERO
    count: int = 1


@dataclass(frozen=True, eq=False)
class Channel:
    """A flag that is set at one place of a block and waited for at another.

    If the wait comes first, it takes the set of an earlier trip: the flag is a *token* that says
    "this slot is free". It is primed before the loops and drained after them, and whatever path
    the program takes, each wait is followed by its set.
    """

    pipes: tuple[str, str]
    set_at: Place
    wait_at: Place
    rotation: Rotation
    first_id: int

    @cached_property
    def is_token(self) -> bool:
        return self.wait_at.position < self.set_at.position

    @property
    def ids(self) -> range:
        return range(self.first_id, self.first_id + self.rotation.count)

    @cached_property
    def syncs(self) -> tuple[Sync, Sync]:
        return _pair(self.pipes, self.set_at, self.wait_at, self.rotation.turn + self.first_id)


def _pair(pipes: tuple[str, str], set_at: Place, wait_at: Place, id_: Expr) -> tuple[Sync, Sync]:
    return Sync(set_at, pipes[0], "set", pipes, id_), Sync(wait_at, pipes[1], "wait", pipes, id_)


class Nesting:
    """Where places stand in one scope."""

    def __init__(self, places: Mapping[Operation, Place]):
        self._places = places
        self._primed = cache(self._primed_around)

    def path(self, place: Place) -> list[Place]:
        """The place of each op around `place`, outermost first, and then `place`."""
        path = [place]
        while (owner := path[0].block.parent_op()) in self._places:
            assert owner is not None
            path.insert(0, self._places[owner])
        return path

    def side_by_side(self, places: Sequence[Place]) -> list[Place]:
        """The statements that hold the places, in the innermost block that holds all."""
        levels = zip(*map(self.path, places), strict=False)
        return list([level for level in levels if len({each.block for each in level}) == 1][-1])

    def interleave(self, a: Channel, b: Channel) -> bool:
        """Whether one may begin while the other is between its two ops."""
        ends = self.side_by_side([a.set_at, a.wait_at, b.set_at, b.wait_at])
        own, other = (sorted(end.position for end in pair) for pair in (ends[:2], ends[2:]))
        is_direct = ends[0].block in (a.set_at.block, b.set_at.block)
        return is_direct and own[0] <= other[1] and other[0] <= own[1]

    def _primed_around(self, pipes: tuple[str, str], id_: int, *blocks: Block) -> tuple[Sync, Sync]:
        """The set before all the loops around the blocks, and the wait after them."""
        loops = (loops_around(next(iter(block.ops)))[-1] for block in blocks)
        ends = self.side_by_side([self._places[loop] for loop in loops])
        first, last = (extreme(end.position for end in ends) for extreme in (min, max))
        before, after = (Place(ends[0].block, at) for at in (first - _OUTERMOST, last + _OUTERMOST))
        return _pair(pipes, before, after, Expr.of(id_))

    def syncs(self, chosen: Sequence[Channel | Sync]) -> Iterator[Sync]:
        """All that the channels and barriers take."""
        tokens: dict[tuple[tuple[str, str], int], list[Block]] = {}
        for each in chosen:
            if isinstance(each, Sync):
                yield each
                continue
            yield from each.syncs
            for id_ in each.ids if each.is_token else ():
                tokens.setdefault((each.pipes, id_), []).append(each.set_at.block)
        for token in sorted(tokens):
            yield from self._primed(*token, *tokens[token])

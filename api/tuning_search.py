"""Which candidate to try next: a local search that starts from the defaults.

A move changes one option of the best candidate so far, or two. Moves are tried in order of
their expected loss, in the logarithm of time, from what each value did when it was last tried.
"""

import math
import random
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain, combinations, product
from typing import Any

from .comparing_pipelines import TIE
from .tuning_space import DEFAULTS, Change, Point, Space
from .tuning_trials import Outcome, Timed

_LOSS_PER_MISS = 0.004
"""For each try of an option since it last helped, so that the options take turns."""
_MISSES_OF_NO_EFFECT = 4
"""What a try counts as, while the option has not moved the time by a single cycle."""
_LOSS_OF_A_PAIR = 0.02
_LOSS_OF_NO_CHANGE = 0.1
"""For a value that once left the IR as it was. It may matter when others have changed."""


def best_of(timed: Mapping[Point, Timed]) -> Point:
    """Of those that tie for the least time, the one that sets the fewest options."""
    least = min(each.cycles for each in timed.values())
    tied = [point for point, each in timed.items() if each.cycles <= least * (1 + TIE)]
    return min(tied, key=lambda point: (len(point), timed[point].cycles))


class Search:
    def __init__(self, space: Space, default: Timed, seed: int):
        self._space, self._best = space, DEFAULTS
        self.outcomes: dict[Point, Outcome] = {DEFAULTS: default}
        self.timed = {DEFAULTS: default}
        self._effects: list[dict[Any, float]] = [{each.default: 0.0} for each in space.options]
        """By option and value: the logarithm of the time, but for a constant."""
        self._misses, self._idle = Counter[int](), set[Change]()
        self._changing, self._mattering = set[int](), set[int]()
        """The options that have changed the IR, and those that have changed the time."""
        rng = random.Random(seed)
        self._luck = {
            (at, value): rng.random()
            for at, option in enumerate(space.options)
            for value in dict.fromkeys((option.default, *option.values))
        }

    @property
    def idle_options(self) -> list[int]:
        """Those that were tried, and never changed the kernel."""
        return sorted({at for at, _ in self._idle} - self._changing)

    def _effect(self, at: int, value: Any) -> float:
        """As measured, or else the least that it can be if time has one dip along the option."""
        effects, option = self._effects[at], self._space.options[at]
        if value in effects:
            return effects[value]
        bounds = [effects[self._space.value(self._best, at)]]
        known = [each for each in option.values if each in effects] if option.is_ordered else []
        for side in ([v for v in known if v < value], [v for v in known[::-1] if v > value]):
            if side and effects[side[-1]] > min(effects[each] for each in side) + TIE:
                bounds.append(effects[side[-1]])
        return max(bounds)

    def _distance(self, at: int, value: Any) -> float:
        """In steps from the present value, or from the middle if a pass is choosing it."""
        values, present = self._space.options[at].values, self._space.value(self._best, at)
        if value not in values:
            return 0
        start = values.index(present) if present in values else (len(values) - 1) * 2 / 3
        return abs(values.index(value) - start)

    def _moves(self) -> Iterator[tuple[float, list[Change]]]:
        losses: dict[Change, float] = {}
        for (at, value), luck in self._luck.items():
            if value != (present := self._space.value(self._best, at)):
                losses[at, value] = (
                    max(self._effect(at, value) - self._effects[at][present], 0)
                    + _LOSS_OF_NO_CHANGE * ((at, value) in self._idle)
                    + _LOSS_PER_MISS * (self._misses[at] + (self._distance(at, value) + luck) / 4)
                )
        yield from ((loss, [change]) for change, loss in losses.items())
        # A value that is refused alone may fit when another makes room for it.
        paired = [each for each in losses if each[0] in self._mattering and each not in self._idle]
        # A switch may do nothing until an option of the pass that it adds is set too.
        switches = [each for each in losses if each[1] is True and each[0] in self.idle_options]
        for first, second in chain(combinations(paired, 2), product(switches, losses)):
            if first[0] != second[0]:
                yield losses[first] + losses[second] + _LOSS_OF_A_PAIR, [first, second]

    def proposals(self, left: int) -> Iterator[Point]:
        """The candidates that are yet to be tried, the most promising first.

        The last few of the `left` go to finding out which options the best one can do without.
        """
        is_ending = left <= len(self._best)
        fewer = [self._best - {each} for each in sorted(self._best)] if is_ending else []
        moves = sorted(self._moves(), key=lambda move: move[0])
        points = (self._space.moved(self._best, changes) for _, changes in moves)
        return (point for point in chain(fewer, points) if point not in self.outcomes)

    def tell(self, point: Point, outcome: Outcome) -> None:
        space, before = self._space, self.timed[self._best]
        changed = sorted({at for at, _ in point ^ self._best})
        self.outcomes[point] = outcome
        if not isinstance(outcome, Timed) or outcome.cycles != before.cycles:
            self._mattering.update(changed)
        for at in changed:
            self._misses[at] += 1 if at in self._mattering else _MISSES_OF_NO_EFFECT
        if not isinstance(outcome, Timed):
            self._changing.update(changed)
            return
        self.timed[point] = outcome
        gain = math.log(max(outcome.cycles, 1) / max(before.cycles, 1)) / len(changed)
        best = best_of(self.timed)
        for at in changed if len(changed) == 1 or best == point else ():
            effects, value = self._effects[at], space.value(point, at)
            effects[value] = effects[space.value(self._best, at)] + gain
            if outcome.kernel == before.kernel:
                self._idle.add((at, value))
            else:
                self._changing.add(at)
        if best != self._best:
            for at, _ in best ^ self._best:
                self._misses[at] = 0
                self._effects[at].setdefault(space.value(best, at), 0.0)
            self._best = best

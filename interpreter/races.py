"""Which bytes earlier work has touched, to find those that unordered work touches too.

Work is numbered in the order in which it runs, so "not known to be complete" is "after number n".
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from ..targets.chips import BLOCK_BYTES
from .grids import Grid, Units, table_of
from .memory import Memory, Touch
from .numerics import Array

_MOST_COMPARED = 16
_MOST_KEPT = 512


class Reach(NamedTuple):
    """What one piece of work reads, or writes, in one buffer."""

    number: int
    start_bytes: int
    stop_bytes: int
    """With `start_bytes`, a range around all of it."""
    touches: list[Touch]

    def units(self) -> Iterator[tuple[Units, int]]:
        for touch in self.touches:
            units: Units = touch.units
            unit_bytes, active, elements = touch.unit_bytes, touch.active, touch.active_elements
            per_unit: int = 1 if elements is None else elements.shape[-1]
            if per_unit > 1:
                units = table_of(touch.units)[..., None] * per_unit + np.arange(per_unit)
                unit_bytes, active = unit_bytes // per_unit, elements
            if active is not None:
                units, active = np.broadcast_arrays(table_of(units), active)
                units = units[active]
            if not isinstance(units, Grid):
                yield units.ravel(), unit_bytes
            elif unit_bytes == BLOCK_BYTES:
                yield units, unit_bytes
            else:  # Whole blocks keep the history of a large buffer small.
                coarse, factor = units.coarser(BLOCK_BYTES // unit_bytes)
                yield coarse, unit_bytes * factor


class History:
    """The reads, or the writes, of one memory. Most never need to be looked at byte by byte."""

    def __init__(self, memory: Memory):
        self._size_bytes = len(memory.data)
        self._recent: list[Reach] = []
        self._by_grain: Array | None = None
        """The last to touch each grain, the recent ones apart."""
        self._grain_bytes, self._last_settled = BLOCK_BYTES, 0
        self.last = 0
        """The number of the latest work here."""

    def add(self, reach: Reach) -> None:
        self.last = reach.number
        self._recent.append(reach)
        if len(self._recent) > _MOST_KEPT:
            self._settle()

    def _by_unit(self, unit_bytes: int) -> Array:
        """A row for each unit. The grains split if they are larger."""
        if self._by_grain is None:
            self._grain_bytes = min(unit_bytes, self._grain_bytes)
            self._by_grain = np.zeros(self._size_bytes // self._grain_bytes, np.int32)
        elif unit_bytes < self._grain_bytes:
            self._by_grain = self._by_grain.repeat(self._grain_bytes // unit_bytes)
            self._grain_bytes = unit_bytes
        return self._by_grain.reshape(-1, unit_bytes // self._grain_bytes)

    def _settle(self) -> None:
        for reach in self._recent:
            self._last_settled = reach.number
            for units, unit_bytes in reach.units():
                rows = self._by_unit(unit_bytes)
                if isinstance(units, Grid):
                    units.window(rows, rows.shape[1])[...] = reach.number
                else:
                    rows[units] = reach.number
        self._recent = []

    def _may_meet(self, reach: Reach, after: int) -> bool:
        for compared, earlier in enumerate(reversed(self._recent)):
            if earlier.number <= after:
                return False
            if compared == _MOST_COMPARED or (
                earlier.start_bytes < reach.stop_bytes and reach.start_bytes < earlier.stop_bytes
            ):
                return True
        return self._last_settled > after

    def clash(self, reach: Reach, after: int) -> tuple[int, int] | None:
        """The number of work later than `after` that touched a byte of `reach`, and that byte."""
        if self._may_meet(reach, after):
            self._settle()
            for units, unit_bytes in reach.units():
                rows = self._by_unit(unit_bytes)
                if isinstance(units, Grid) and units.window(rows, rows.shape[1]).max() <= after:
                    continue
                units = table_of(units).ravel()
                numbers = rows.take(units, axis=0)
                if numbers.max(initial=0) > after:
                    unit, within = divmod(int((numbers > after).argmax()), numbers.shape[1])
                    byte = int(units[unit]) * unit_bytes + within * self._grain_bytes
                    return int(numbers[unit, within]), byte
        return None


Histories: TypeAlias = dict[Memory, dict[tuple[Hashable, bool], History]]
"""By memory, then by who touched it and whether that was to write."""


def record(histories: Histories, who: Hashable, reach: Reach) -> None:
    buffer, is_store = reach.touches[0][:2]
    own = histories.setdefault(buffer.memory, {})
    if (history := own.get((who, is_store))) is None:
        history = own[who, is_store] = History(buffer.memory)
    history.add(reach)


def rivals(histories: Histories, reach: Reach) -> Iterator[tuple[Hashable, bool, History]]:
    """The histories that `reach` could race with: two reads never do."""
    buffer, is_store = reach.touches[0][:2]
    for (who, wrote), history in histories.get(buffer.memory, {}).items():
        if wrote or is_store:
            yield who, wrote, history

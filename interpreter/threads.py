"""Races between the trips of an `sve.threads` loop, which run here one after another."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from xdsl.ir import Operation

from .memory import Memory, sparse_zeros
from .numerics import Array


class Clash(NamedTuple):
    byte: int
    trip: int
    was_store: bool


class Threads:
    """The trips of all such loops in a run are numbered from 1."""

    def __init__(self) -> None:
        self.loop: Operation | None = None
        """The one that is running."""
        self.first_trip, self.trip, self.step = 1, 0, 1
        self._tables = WeakKeyDictionary[Memory, tuple[Array, Array]]()

    def tables(self, memory: Memory) -> tuple[Array, Array]:
        """For each byte: the first trip of the latest loop to read it, and that to write it."""
        if memory not in self._tables:
            reads, writes = (sparse_zeros(memory.tracked_bytes, np.int32) for _ in range(2))
            self._tables[memory] = reads, writes
        return self._tables[memory]

    def touch(self, memory: Memory, place: Any, is_store: bool) -> Clash | None:
        """`place` is a slice of bytes, or an array of them."""
        tables = self.tables(memory)
        for was_store in (True, False) if is_store else (True,):
            trips = tables[was_store][place]
            if np.count_nonzero(rivals := (trips >= self.first_trip) & (trips < self.trip)):
                first = rivals.argmax()
                return Clash(int(np.r_[place][first]), int(trips[first]), was_store)
        own = tables[is_store]
        own[place] = np.where(own[place] < self.first_trip, self.trip, own[place])
        return None

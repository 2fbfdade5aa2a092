"""Which accesses of a vector function no barrier has ordered.

A load that meets an unordered earlier store, or the later of two such stores, is known to race at
once. A load that a *later* store races with is found out too late, so the run is repeated with
that knowledge.
"""

from collections.abc import Callable, Collection
from typing import TypeAlias

import numpy as np
from xdsl.ir import Operation

from ..analysis.structure import accesses_in
from ..dialects import asc, ascv
from ..dialects.asc import BARRIER_KINDS
from ..targets.chips import BLOCK_BYTES
from .memory import Buffer, gather
from .numerics import Array

Races: TypeAlias = dict[int, dict[int, list[tuple[int, int]]]]
"""For a load's access number, and a later store's: the (block, byte bits) that they share."""

_WHOLE_BLOCK = 2**BLOCK_BYTES - 1


def overtakeable_loads(vf: asc.VectorFunctionOp) -> set[Operation]:
    """The byte loads after which a byte store to the same buffer may run."""
    accesses = [op for op in accesses_in(vf) if isinstance(op, ascv.ByteAccessOperation)]

    def statement(op: Operation) -> Operation:
        while (parent := op.parent_op()) is not None and parent is not vf:
            op = parent
        return op

    order = {op: position for position, op in enumerate(vf.body.block.ops)}
    last_store = {op.buffer: order[statement(op)] for op in accesses if op.is_store}
    return {
        op
        for op in accesses
        if not op.is_store and order[statement(op)] <= last_store.get(op.buffer, -1)
    }


def _block_bits(units: Array, unit_bytes: int) -> list[tuple[int, int]]:
    """Each unit as its block and the bits of its bytes."""
    if unit_bytes == BLOCK_BYTES:
        return [(block, _WHOLE_BLOCK) for block in units.ravel().tolist()]
    blocks, first_byte = np.divmod(units.ravel() * unit_bytes, BLOCK_BYTES)
    merged: dict[int, int] = {}
    for block, bits in zip(
        blocks.tolist(), ((2**unit_bytes - 1) << first_byte).tolist(), strict=True
    ):
        merged[block] = merged.get(block, 0) | bits
    return list(merged.items())


class Hazards:
    def __init__(self, accesses: list[Operation | None], known_races: Races):
        self._accesses = accesses
        self.known_races = known_races
        self.found_races: Races = {}
        self._fences = dict.fromkeys(BARRIER_KINDS, 0)
        """For each kind of barrier: the number of the first access since the last one."""
        self._last_store: dict[Buffer, int] = {}
        self._fence_seen_by: dict[Operation, int] = {}
        self._open_loads: dict[Buffer, dict[int, dict[int, int]]] = {}
        """By buffer and block: the loads that a store could overtake, and the bytes they read."""

    def barrier(self, kind: tuple[str, str]) -> None:
        self._fences[kind] = len(self._accesses)
        if kind[0] == "load":
            self._open_loads.clear()

    def drain(self) -> None:
        for kind in BARRIER_KINDS:
            self.barrier(kind)

    def _stores_since(
        self, fence: int, buffer: Buffer, units: Array, unit_bytes: int
    ) -> Array | None:
        if self._last_store.get(buffer, 0) < fence:
            return None
        writers = gather(buffer.memory.writer, units, unit_bytes)
        return writers * (writers >= fence) if writers.max(initial=0) >= fence else None

    def stores_racing_load(
        self, op: Operation, buffer: Buffer, units: Array, unit_bytes: int
    ) -> Array | None:
        """For each byte: the number of an earlier store that may not have landed, or 0."""
        fence = self._fence_seen_by[op] = self._fences["store", "load"]
        return self._stores_since(fence, buffer, units, unit_bytes)

    def stores_overtaking(self, load: int, units: Array, unit_bytes: int) -> Array | None:
        """For each byte: the number of a later store that may land first, or 0."""
        if load not in self.known_races:
            return None
        addresses = units[..., None] * unit_bytes + np.arange(unit_bytes)
        stores = np.zeros(addresses.shape, np.int32)
        for store, shared in self.known_races[load].items():
            blocks, bits = np.array(shared).T
            byte = np.arange(BLOCK_BYTES)
            raced = (blocks[:, None] * BLOCK_BYTES + byte)[bits[:, None] >> byte & 1 == 1]
            stores[np.isin(addresses, raced)] = store
        return stores

    def open_load(self, load: int, buffer: Buffer, units: Array, unit_bytes: int) -> None:
        by_block = self._open_loads.setdefault(buffer, {})
        for block, bits in _block_bits(units, unit_bytes):
            by_block.setdefault(block, {})[load] = bits

    def store(
        self,
        number: int,
        buffer: Buffer,
        units: Array,
        unit_bytes: int,
        feeding_loads: Callable[[], Collection[Operation]],
        waits_for: Callable[[int], bool],
    ) -> Array | None:
        """Note a store. For each byte: the number of an earlier store that may land later, or 0."""
        if buffer in self._open_loads:
            self._close_loads(number, buffer, units, unit_bytes, waits_for)
        earlier = self._stores_since(self._fences["store", "store"], buffer, units, unit_bytes)
        self._last_store[buffer] = number
        if earlier is None:
            return None
        # A load that feeds this store has itself waited for the stores before its barrier.
        landed = max((self._fence_seen_by.get(load, 0) for load in feeding_loads()), default=0)
        return earlier * (earlier >= landed) if earlier.max() >= landed else None

    def _close_loads(
        self,
        store: int,
        buffer: Buffer,
        units: Array,
        unit_bytes: int,
        waits_for: Callable[[int], bool],
    ) -> None:
        ordered: dict[int, bool] = {}
        by_block = self._open_loads[buffer]
        for block, written in _block_bits(units, unit_bytes):
            loads = by_block.get(block)
            for load, read in list(loads.items()) if loads else ():
                if not (loads and read & written):
                    continue
                if load not in ordered:
                    ordered[load] = waits_for(load)
                if not ordered[load]:
                    shared = self.found_races.setdefault(load, {}).setdefault(store, [])
                    shared.append((block, read & written))
                # Whatever follows this store in order also follows the load.
                if read & ~written:
                    loads[load] = read & ~written
                else:
                    del loads[load]

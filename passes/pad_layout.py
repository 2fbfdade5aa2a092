"""`asc-pad-layout`: the least padding that minimises a buffer's bank-conflict cycles.

    (16:2, 4:512), (16:32, 2:2048, 8:4096)      block stride 16: each store takes 8 cycles

becomes

    (16:2, 4:544), (16:32, 2:2176, 8:4352)      block stride 17: 1 cycle

Only an `asc.alloc` in UB that is indexed logically can change; others can see the rest.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from math import prod

from xdsl.dialects import func

from ..analysis.addressing import Address, address_of
from ..analysis.banks import pitched_conflict_cycles, strided_conflict_cycles
from ..analysis.buffers import is_private, layout_of, place_buffers, used_bytes, users_of
from ..analysis.indices import Indices
from ..analysis.structure import Loop, ancestors, launch_around
from ..dialects import asc, ascv
from ..dialects.diagnostics import remark
from ..dialects.layout import Layout, Mode, Size
from ..dialects.memory import element_bytes, name_of
from ..targets.chips import BLOCK_BYTES
from .base import RegisterPass
from .emitter import set_layout

_ASSUMED_TRIPS = 64
"""The weight of a loop whose trip count has no known bound."""


def _padded(layout: Layout, mode: Mode, blocks: int) -> Layout | None:
    """Lengthen one stride by whole blocks. The strides outside it grow in step."""
    largest, old = dict(layout.bounds), mode.stride_bytes.scale
    outer = [m for m in layout.modes() if m.stride_bytes.value(largest) >= old]
    if old % BLOCK_BYTES or any(m.stride_bytes.symbol for m in outer):
        return None
    new = old + blocks * BLOCK_BYTES
    grown = {m: replace(m, stride_bytes=Size(-(-m.stride_bytes.scale // old) * new)) for m in outer}
    return replace(layout, axes=tuple(tuple(grown.get(m, m) for m in axis) for axis in layout.axes))


def _free_bytes(function: func.FuncOp, alloc: asc.AllocOp) -> int:
    """Each launch has UB to itself."""
    scope = launch_around(alloc) or function
    beside = [p for p in place_buffers(function) if scope.is_ancestor(p.buffer.owner)]
    return max(asc.chip_of(function).spaces["ub"].usable_bytes - used_bytes(beside, "ub"), 0)


class _Cost:
    """Conflict cycles over all accesses to one buffer, as a function of its layout."""

    def __init__(self, indices: Indices, accesses: list[ascv.AccessOperation]):
        self._indices = indices
        self._as_it_is = {op: n for op in accesses if (n := self._lost(op, None)) is not None}
        self._runs = cache(self._most_runs)

    @property
    def has_conflicts(self) -> bool:
        return any(self._as_it_is.values())

    def _most_runs(self, op: ascv.AccessOperation) -> int:
        indices, loops = self._indices, [each for each in ancestors(op) if isinstance(each, Loop)]
        most = (indices.bounds(indices.trips(loop), loop)[1] for loop in loops)
        return prod(trips or _ASSUMED_TRIPS for trips in most)

    def _lost(self, op: ascv.AccessOperation, layout: Layout | None) -> int | None:
        address = address_of(self._indices, op, layout)
        if not isinstance(address, Address):
            return None
        if address.lanes is None:
            stride = address.stride_blocks.constant
            return None if stride is None else strided_conflict_cycles(op, stride)
        if (step := address.lanes.step.constant) is None or address.lanes.repeats > 1:
            return None
        # No padding in whole blocks does better than an odd count of them.
        least = pitched_conflict_cycles(op, step | BLOCK_BYTES if step % BLOCK_BYTES == 0 else step)
        return max(pitched_conflict_cycles(op, step) - least, 0)

    def cycles(self, layout: Layout) -> int | None:
        """None if the layout costs some access its uniform stride."""
        total = 0
        for op in self._as_it_is:
            if (lost := self._lost(op, layout)) is None:
                return None
            total += self._runs(op) * lost
        return total

    def options(self, layout: Layout, period_blocks: int) -> Iterator[tuple[int, Layout]]:
        """The layout as it is, and with each useful padding of one stride, with their cycles."""
        yield self.cycles(layout) or 0, layout
        for mode in layout.modes():
            for blocks in range(1, period_blocks):
                if (padded := _padded(layout, mode, blocks)) is None:
                    break
                if (cycles := self.cycles(padded)) is not None:
                    yield cycles, padded
                if cycles == 0:
                    break


@dataclass(frozen=True)
class PadLayoutPass(RegisterPass):
    name = "asc-pad-layout"

    def rewrite(self, function: func.FuncOp) -> bool:
        indices, placements = Indices(function), place_buffers(function)
        for placement in placements:
            buffer, layout = placement.buffer, layout_of(placement.buffer)
            if placement.space != "ub" or layout is None:
                continue
            accesses = [op for op in users_of(buffer) if isinstance(op, ascv.AccessOperation)]
            cost = _Cost(indices, accesses)
            if not cost.has_conflicts:
                continue
            if isinstance(alloc := buffer.owner, asc.AllocOp) and is_private(buffer):
                spare_bytes = _free_bytes(function, alloc) // placement.slots
                best = self._best(cost, alloc, layout, placement.slot_bytes + spare_bytes)
                if best != layout:
                    set_layout(alloc, best, list(alloc.symbols))
            else:
                message = f"%{name_of(buffer)} keeps its bank conflicts: others can see its layout"
                remark(accesses[0], self.name, message)
        return False

    def _best(self, cost: _Cost, alloc: asc.AllocOp, layout: Layout, room_bytes: int) -> Layout:
        width, banks = element_bytes(alloc.buffer), asc.chip_of(alloc).ub_banks.banks
        while True:
            scored = [
                (cycles, each.size_bytes(width), each)
                for cycles, each in cost.options(layout, banks)
            ]
            ideal = min(scored, key=lambda entry: entry[:2])
            best = min(
                (entry for entry in scored if entry[1] <= room_bytes), key=lambda entry: entry[:2]
            )
            if best[0] and best[2] != layout:
                layout = best[2]
                continue
            if ideal[0] < best[0]:
                message = (
                    f"%{name_of(alloc.buffer)} keeps bank conflicts: padding them away takes "
                    f"{ideal[1] - room_bytes:,} B more than UB has"
                )
                remark(alloc, self.name, message)
            return best[2]

"""Addresses for the on-chip allocations, with memory reused where lifetimes allow.

Work on two buffers in the same place can't overlap in time, so the buffers of a loop share memory
only as far as they must to fit.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from xdsl.dialects import func, scf
from xdsl.ir import Operation, SSAValue

from ..dialects import asc
from .buffers import Placement, place_buffers, used_bytes
from .lifetimes import lifetimes, loops_around
from .structure import ancestors

_KeptApart = Callable[[SSAValue, SSAValue], bool]


def _are_alternatives(first: Operation, second: Operation) -> bool:
    """Whether the ops stand in different launches, or in different arms of a branch."""
    common = next(op for op in ancestors(first) if op.is_ancestor(second))
    if isinstance(common, scf.IfOp | scf.IndexSwitchOp):
        return not any(arm.is_ancestor(first) and arm.is_ancestor(second) for arm in common.regions)
    return any(
        isinstance(parent, asc.LaunchOp) and not parent.is_ancestor(other)
        for one, other in ((first, second), (second, first))
        for parent in ancestors(one)
    )


def _first_fit(
    fixed: Sequence[Placement], free: Sequence[Placement], apart: _KeptApart
) -> list[Placement]:
    placed = list(fixed)
    for each in free:
        taken = sorted(
            (span.start, span.stop)
            for p in placed
            if apart(p.buffer, each.buffer)
            for span in p.spans
        )
        address = 0
        for start, stop in taken:
            if address + each.size_bytes <= start:
                break
            address = max(address, stop)
        placed.append(replace(each, address_bytes=address, apart_bytes=None))
    return placed


def _has_instructions(function: func.FuncOp) -> bool:
    return any(isinstance(op, asc.CopyInstruction | asc.SignalOperation) for op in function.walk())


class MemoryPlanner:
    def __init__(self, function: func.FuncOp):
        self._spaces, self.lifetimes = asc.chip_of(function).spaces, lifetimes(function)
        self._loops = {
            buffer: loops_around(life.first_user) for buffer, life in self.lifetimes.items()
        }
        self._rules: list[_KeptApart] = [self._share_a_nest, self._share_a_loop, self._live_at_once]
        if _has_instructions(function):  # Its flags know of no reuse, so none is best.
            self._rules.insert(0, self._share_a_core)

    def _live_at_once(self, a: SSAValue, b: SSAValue) -> bool:
        lives = self.lifetimes
        return a not in lives or b not in lives or lives[a].meets(lives[b])

    def _share_a_core(self, a: SSAValue, b: SSAValue) -> bool:
        return self._live_at_once(a, b) or not _are_alternatives(
            self.lifetimes[a].first_user, self.lifetimes[b].first_user
        )

    def _share_a_nest(self, a: SSAValue, b: SSAValue) -> bool:
        return self._live_at_once(a, b) or bool(set(self._loops[a]) & set(self._loops[b]))

    def _share_a_loop(self, a: SSAValue, b: SSAValue) -> bool:
        return self._live_at_once(a, b) or (
            bool(set(self._loops[a][:1]) & set(self._loops[b][:1])) and self._share_a_core(a, b)
        )

    def plan(self, placements: Sequence[Placement], keep_addresses: bool = True) -> list[Placement]:
        """The same buffers in new places: those with the least reuse that fit, or the tightest."""
        planned: dict[SSAValue, Placement] = {}
        for space in dict.fromkeys(each.space for each in placements):
            own = [each for each in placements if each.space == space]
            planned |= {p.buffer: p for p in self._plan_space(space, own, keep_addresses)}
        return [planned[each.buffer] for each in placements]

    def in_banks(self, placements: Sequence[Placement], space: str) -> list[Placement] | None:
        """The same, but a buffer of two slots has one in each bank. None if that won't fit."""
        bank_bytes, room_bytes = self._spaces[space].bank_bytes, self._spaces[space].usable_bytes
        own = [each for each in placements if each.space == space]
        allocs = [each.buffer.owner for each in own]
        if not all(isinstance(op, asc.AllocOp) and op.address is None for op in allocs):
            return None
        pings = [replace(p, size_bytes=p.slot_bytes, slots=1) for p in own if p.slots == 2]
        pings = _first_fit([], pings, self._rules[0])
        pairs = [
            replace(p, size_bytes=2 * p.size_bytes, slots=2, apart_bytes=bank_bytes) for p in pings
        ]
        plan = _first_fit(pairs, [each for each in own if each.slots != 2], self._rules[0])
        moved = {each.buffer: each for each in plan}
        fits = used_bytes(plan, space) <= room_bytes
        return [moved.get(each.buffer, each) for each in placements] if fits else None

    def _plan_space(
        self, space: str, placements: list[Placement], keep_addresses: bool
    ) -> list[Placement]:
        fixed: list[Placement] = []
        free: list[Placement] = []
        for each in placements:
            if not isinstance(alloc := each.buffer.owner, asc.AllocOp):
                fixed.append(replace(each, address_bytes=used_bytes(fixed, space)))
            else:
                (fixed if keep_addresses and alloc.address is not None else free).append(each)
        orders = (free, sorted(free, key=lambda each: -each.size_bytes))
        best = placements
        for apart in self._rules:
            plans = (_first_fit(fixed, order, apart) for order in orders)
            best = min(plans, key=lambda plan: used_bytes(plan, space))
            if used_bytes(best, space) <= self._spaces[space].usable_bytes:
                break
        return best


def fits_once_planned(function: func.FuncOp) -> bool:
    """Whether the function is yet to be lowered, and a plan will fit."""
    if _has_instructions(function):
        return False
    planned, spaces = (
        MemoryPlanner(function).plan(place_buffers(function)),
        asc.chip_of(function).spaces,
    )
    return all(used_bytes(planned, name) <= space.usable_bytes for name, space in spaces.items())

"""Where each step of a stage leaves its result: in an operand if it can, or else in a temporary."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ..analysis.formulas import Access
from ..dialects import ascm
from ..dialects.memory import element_bytes
from .ascm_steps import Step


@dataclass(frozen=True, eq=False)
class Temporary:
    width_bytes: int
    """Of the widest element that it holds; 0 for bits."""


Slot: TypeAlias = Access | Temporary


def steps_for(roots: Iterable[Step], is_own: Callable[[Step], bool]) -> list[Step]:
    """The roots and the steps that they need, each after its sources."""
    ordered: dict[Step, None] = {}
    pending = [(root, False) for root in roots][::-1]
    while pending:
        step, is_ready = pending.pop()
        if is_ready:
            ordered[step] = None
        elif step not in ordered:
            pending += [(step, True), *((s, False) for s in reversed(step.sources) if is_own(s))]
    return list(ordered)


class Stage:
    """Steps that run over the same elements.

    `stores` must end up in their operands, and `kept` in temporaries. `sinks` have no result. A
    `spare` operand may be overwritten once it is read, and only a `Copy` may write one that is
    `awkward`.
    """

    def __init__(
        self,
        is_own: Callable[[Step], bool],
        is_along: bool = True,
        stores: Mapping[Access, Step] | None = None,
        sinks: Sequence[Step] = (),
        kept: Sequence[Step] = (),
        spare: Sequence[Access] = (),
        awkward: Sequence[Access] = (),
    ):
        self.is_along, stores = is_along, stores or {}
        # Bytes can't be copied, so they are made last, when all that is old has been read.
        last = {access: step for access, step in stores.items() if step.width_bytes == 1}
        stores = {access: step for access, step in stores.items() if access not in last}
        needed = [*stores.values(), *kept, *(each for s in last.values() for each in s.sources)]
        self.steps = steps_for([*sinks, *filter(is_own, needed)], is_own)
        self.slots: dict[Step, Slot] = {}
        self.temporaries: list[Temporary] = []

        self._end = len(self.steps)
        self._last_use = {each: n for n, step in enumerate(self.steps) for each in step.sources}
        self._last_use |= dict.fromkeys(needed, self._end)
        self._holders: dict[Slot, Step] = {
            each.formula.access: each for each in self._last_use if each.kind is None
        }
        self._stores = {access: step for access, step in stores.items() if access not in awkward}
        self._due = dict.fromkeys(spare, self._end)
        for access, step in self._stores.items():
            self._due[access] = self.steps.index(step) if step in self.steps else self._end - 1
        # Even the junk lanes of a gather need sound offsets.
        gathers = (each for each in self.steps if each.kind is ascm.GatherOp)
        self._only_temporaries = set(steps_for(gathers, is_own))
        if is_along:  # The bits for the tail of a row would not start on a block.
            selects = (ascm.SelectOp, ascm.SelectScalarOp)
            self._only_temporaries.update(each for each in self.steps if each.kind in selects)

        for position, step in enumerate(self.steps):
            if step not in sinks:
                self.slots[step] = slot = self._choose(step, position)
                self._holders[slot] = step
        for access, step in (stores | last).items():
            if self.slots.get(step) != access:
                self.steps.append(final := step if access in last else step.copied())
                self.slots[final] = access

    def _is_free(self, slot: Slot, step: Step, position: int) -> bool:
        if (holder := self._holders.get(slot)) is None or self._last_use[holder] < position:
            return True
        assert step.kind is not None
        is_in_place = self._last_use[holder] == position and holder.width_bytes == step.width_bytes
        if step.kind.READS_DESTINATION:
            return is_in_place and holder is step.sources[0]
        return is_in_place and step.kind is not ascm.GatherOp

    def _choose(self, step: Step, position: int) -> Slot:
        operands = [] if step in self._only_temporaries else list(self._due)
        outputs = [each for each in operands if self._stores.get(each) is step]
        others: list[Slot] = [
            each
            for each in operands
            if element_bytes(each.source) == step.width_bytes
            and self._last_use[step] <= self._due[each]
        ]
        others += [
            each
            for each in sorted(self.temporaries, key=lambda each: each.width_bytes)
            if each.width_bytes >= step.width_bytes and step.is_bits == (not each.width_bytes)
        ]
        if step.kind and step.kind.READS_DESTINATION:
            others.sort(key=lambda each: self._holders.get(each) is not step.sources[0])
        for slot in (*outputs, *others):
            if self._is_free(slot, step, position):
                return slot
        self.temporaries.append(Temporary(step.width_bytes))
        return self.temporaries[-1]

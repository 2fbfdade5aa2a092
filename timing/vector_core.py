"""The out-of-order core. Instructions take their places one by one in program order, so the oldest
has first choice, and a younger one fills the cycles that are left."""

from collections import defaultdict
from dataclasses import dataclass
from heapq import heappop, heappush, heapreplace

from ..targets.chips import BLOCK_BYTES
from ..targets.vector_timing import InstructionCost, VectorTiming
from .vector_banks import Touch
from .vector_steps import Access, Barrier, Handover, Instruction, Slots

_MARGIN_CYCLES = 512
"""More than any one instruction takes."""
_STORE, _PAIRED_LOAD, _SINGLE_LOAD, _BANK_SHIFT = 1, 2, 4, 3
"""The bits of an access in UB's timetable: its kind, then its banks."""


@dataclass(slots=True)
class _Value:
    ready: int = 0
    ready_to_store: int = 0
    last_use: int = 0
    names: int = 0
    """How many slots keep its physical register from being used again."""


class Core:
    def __init__(self, timing: VectorTiming, scalars: list[int], has_conflicts: bool = True):
        self.timing, self.scalars, self._has_conflicts = timing, scalars, has_conflicts
        self.dispatch = 0.0
        """When the next instruction can enter the queue."""
        self.last_issue = 0
        self.end = 0
        """When all instructions so far have retired."""
        self.issued = 0
        self.touches: dict[tuple[Instruction, int, int], int] = defaultdict(int)
        """How often each access began in each bank, at each stride."""
        self._values = [_Value()] * len(scalars)
        self._owned = [False] * len(scalars)
        """Whether each slot keeps a physical register."""
        self._queue = [0] * timing.queue_entries
        self._free = [0.0] * timing.physical_registers
        """Both are heaps of the cycles at which one comes free."""
        self._gates = [0, 0]
        self._finished = [0, 0]
        """Both are for loads, then for stores."""
        # A timetable has a byte for each cycle, which is set once that is taken.
        self._horizon = -1
        self._ports = [bytearray() for _ in range(timing.compute_ports)]
        self._units = {
            cost.unit: [bytearray() for _ in self._ports] for cost in timing.costs.values()
        }
        self._writes = bytearray()
        """This one has a byte for each write port."""
        self._ub_full = bytearray()
        self._ub: dict[int, tuple[int, int]] = {}
        """For each cycle, the ports that are taken and the bits of the accesses that have them."""

    def _extend_timetables(self, cycle: int) -> None:
        self._horizon, tables = cycle + _MARGIN_CYCLES, [*self._ports, self._ub_full]
        more = bytes(self._horizon + _MARGIN_CYCLES - len(self._ub_full))
        for table in (*tables, *(table for unit in self._units.values() for table in unit)):
            table += more
        self._writes += more * self.timing.register_writes

    def issue(self, step: Instruction) -> None:
        timing, values, cost, access = self.timing, self._values, step.cost, step.access
        dispatch = self.dispatch
        if self._queue[0] > dispatch:
            dispatch = self._queue[0]
        for _, is_vector in step.results:
            if is_vector and self._free and (free := heappop(self._free)) > dispatch:
                dispatch = free
        self.dispatch = dispatch + 1 / timing.dispatch_width
        ready = (
            int(dispatch) if access is None else max(int(dispatch), self._gates[access.is_store])
        )
        is_store = access is not None and access.is_store
        for slot in step.sources:
            if (arrives := values[slot].ready_to_store if is_store else values[slot].ready) > ready:
                ready = arrives
        if ready > self._horizon or self.end > self._horizon:
            self._extend_timetables(max(ready, self.end))
        if access is None:
            cycle = self._compute(cost, ready)
            end = cycle + cost.latency
        else:
            cycle, end = self._reach_ub(step, access, ready)
        heapreplace(self._queue, cycle)
        for slot in step.sources:
            if cycle > values[slot].last_use:
                values[slot].last_use = cycle
        early = timing.forwarding_cycles[cost.latency > timing.longest_short_latency]
        for slot, is_vector in step.results:
            if is_vector:
                place = self._writes.find(0, end * timing.register_writes)
                self._writes[place], end = 1, place // timing.register_writes
            if self._owned[slot]:
                self.drop((slot,))
            values[slot] = _Value(end - early, end - timing.store_forwarding_cycles, cycle, 1)
            self._owned[slot] = is_vector
        for slot in step.streams:
            values[slot] = _Value(cycle + 1, cycle + 1)
        if step.dying:
            self.drop(step.dying)
        self.issued += 1
        if cycle > self.last_issue:
            self.last_issue = cycle
        if end > self.end:
            self.end = end

    def drop(self, slots: Slots) -> None:
        for slot in slots:
            if self._owned[slot]:
                self._owned[slot], value = False, self._values[slot]
                value.names -= 1
                if not value.names:
                    heappush(self._free, value.last_use + self.timing.release_cycles)

    def _compute(self, cost: InstructionCost, ready: int) -> int:
        ports, occupancy = self._ports, cost.occupancy
        best, chosen = len(ports[0]), 0
        # An instruction that issues singly has only the first port, so the others prefer the last.
        for number in range(len(ports) - 1 if cost.dual else 0, -1, -1):
            cycle = ports[number].find(0, ready)
            if occupancy > 1:
                unit, idle = self._units[cost.unit][number], bytes(occupancy)
                while (start := unit.find(idle, cycle)) != cycle:
                    cycle = ports[number].find(0, start)
            if cycle < best:
                best, chosen = cycle, number
                if cycle == ready:
                    break
        ports[chosen][best] = 1
        if occupancy > 1:
            self._units[cost.unit][chosen][best : best + occupancy] = b"\1" * occupancy
        return best

    def _touch(self, step: Instruction, access: Access) -> Touch:
        scalars = self.scalars
        block = (scalars[access.buffer] + scalars[access.offset]) // BLOCK_BYTES
        place = block % self.timing.banks.banks, scalars[access.stride]
        self.touches[step, *place] += 1
        if (touch := access.touches.get(place)) is None:
            touch = access.touches[place] = access.footprint.touch(*place)
        return touch

    def _reach_ub(self, step: Instruction, access: Access, ready: int) -> tuple[int, int]:
        """When the access issues, and when it retires."""
        touch, cost, ub, ports = (
            self._touch(step, access),
            step.cost,
            self._ub,
            self.timing.ub_ports,
        )
        cycles, width, bits = cost.occupancy, cost.ub_ports, 0
        if self._has_conflicts and not access.merges:
            bits = touch.bank_bits << _BANK_SHIFT
            if touch.conflict_cycles:
                cycles, width = cycles + touch.conflict_cycles, ports
        if access.is_store:
            bits, clashes = bits | _STORE, bits | _STORE | _PAIRED_LOAD
        elif access.is_paired:
            bits, clashes = bits | _PAIRED_LOAD, bits | _STORE
        else:
            clashes = bits = bits if cost.dual else bits | _SINGLE_LOAD
        cycle, first = ready - 1, -1
        while cycles:
            cycle = self._ub_full.find(0, cycle + 1)
            taken, held = ub.get(cycle, (0, 0))
            if taken + width <= ports and not held & clashes:
                ub[cycle], self._ub_full[cycle] = (
                    (taken + width, held | bits),
                    taken + width == ports,
                )
                first, cycles = cycle if first < 0 else first, cycles - 1
        end = cycle + 1 - cost.occupancy + cost.latency
        if end > self._finished[access.is_store]:
            self._finished[access.is_store] = end
        return first, end

    def hand_over(self, step: Handover) -> None:
        values, owned = self._values, self._owned
        moved = [(target, values[source], owned[source]) for source, target in step.registers]
        for _, value, is_owned in moved:
            value.names += is_owned
        self.drop(step.dying)
        for target, value, is_owned in moved:
            if owned[target]:
                self.drop((target,))
            values[target], owned[target] = value, is_owned

    def barrier(self, step: Barrier) -> None:
        opens = max(self.dispatch, self._finished[step.after_stores]) + self.timing.barrier_cycles
        self._gates[step.holds_stores] = max(self._gates[step.holds_stores], int(opens))

    def jump(self, scalar_cycles: float) -> None:
        """The scalar unit goes on once every instruction before has issued."""
        self.dispatch = max(self.dispatch, self.last_issue) + self.timing.jump_cycles
        self.dispatch += scalar_cycles

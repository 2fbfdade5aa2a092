"""The out-of-order core. Instructions take their places one by one in program order, so the oldest
has first choice, and a younger one fills the cycles that are left."""

from collections import defaultdict
from dataclasses import dataclass
from heapq import heappop, heappush, heapreplace

from ..targets.chips import BLOCK_BYTES
from ..targets.vector_timing import InstructionCost, VectorTiming
from .vector_banks import Touch
from .vector_steps import Access, Barrier, Handover, Instruction, Slots

_GROWTH_CYCLES = 1024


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
        self._nothing = _Value()
        self._values = [self._nothing] * len(scalars)
        self._owned = [False] * len(scalars)
        self._queue = [0] * timing.queue_entries
        self._free = [0.0] * timing.physical_registers
        self._written = 0.0
        self._ports = [bytearray() for _ in range(timing.compute_ports)]
        self._unit_cycles: dict[tuple[str, int], bytearray] = defaultdict(bytearray)
        self._ub: dict[int, tuple[int, int]] = {}
        """For each cycle, the ports that are taken and the bits that no other access may have."""
        self._next_load = 0
        self._gates = [0.0, 0.0]
        self._finished = [0, 0]
        """Both are for loads, then for stores."""

    def issue(self, step: Instruction) -> None:
        timing, values, cost, access = self.timing, self._values, step.cost, step.access
        dispatch = self.dispatch
        if self._queue[0] > dispatch:
            dispatch = self._queue[0]
        for _, is_vector in step.results:
            if is_vector:
                free = heappop(self._free) if self._free else 0.0
                dispatch = max(dispatch, free, self._written)
                self._written = dispatch + 1 / timing.register_writes
        self.dispatch = dispatch + 1 / timing.dispatch_width
        ready, is_store = int(dispatch), access is not None and access.is_store
        for slot in step.sources:
            arrives = values[slot].ready_to_store if is_store else values[slot].ready
            if arrives > ready:
                ready = arrives
        if access is None:
            cycle = self._compute(cost, ready)
            end = cycle + cost.latency
        else:
            cycle, end = self._reach_ub(step, access, ready, ready > dispatch)
        heapreplace(self._queue, cycle)
        for slot in step.sources:
            if cycle > values[slot].last_use:
                values[slot].last_use = cycle
        early = timing.forwarding_cycles[cost.latency > timing.longest_short_latency]
        for slot, is_vector in step.results:
            if self._owned[slot]:
                self._drop((slot,))
            values[slot] = _Value(end - early, end - timing.store_forwarding_cycles, cycle, 1)
            self._owned[slot] = is_vector
        if step.dying:
            self._drop(step.dying)
        self.issued += 1
        if cycle > self.last_issue:
            self.last_issue = cycle
        if end > self.end:
            self.end = end

    def _drop(self, slots: Slots) -> None:
        for slot in slots:
            if self._owned[slot]:
                self._owned[slot], value = False, self._values[slot]
                value.names -= 1
                if not value.names:
                    heappush(self._free, value.last_use + self.timing.release_cycles)

    def _compute(self, cost: InstructionCost, ready: int) -> int:
        ports, occupancy = self._ports, cost.occupancy
        if (needed := max(ready, self.end) + occupancy + 1) > len(ports[0]):
            for port in ports:
                port += bytes(needed + _GROWTH_CYCLES - len(port))
        best, chosen = needed, 0
        # An instruction that issues singly has only the first port, so the others prefer the last.
        for number in range(len(ports) - 1 if cost.dual else 0, -1, -1):
            cycle = ports[number].find(0, ready)
            if occupancy > 1:
                unit, idle = self._unit_cycles[cost.unit, number], bytes(occupancy)
                unit += bytes(len(ports[0]) + occupancy - len(unit)) if len(unit) < needed else b""
                while (start := unit.find(idle, cycle)) != cycle:
                    cycle = ports[number].find(0, start)
            if cycle < best:
                best, chosen = cycle, number
                if cycle == ready:
                    break
        ports[chosen][best] = 1
        if occupancy > 1:
            self._unit_cycles[cost.unit, chosen][best : best + occupancy] = b"\1" * occupancy
        return best

    def _touch(self, step: Instruction, access: Access) -> Touch:
        scalars = self.scalars
        block = (scalars[access.buffer] + scalars[access.offset]) // BLOCK_BYTES
        place = block % self.timing.banks.banks, scalars[access.stride]
        self.touches[step, *place] += 1
        if (touch := access.touches.get(place)) is None:
            touch = access.touches[place] = access.footprint.touch(*place)
        return touch

    def _reach_ub(
        self, step: Instruction, access: Access, ready: int, waits: bool
    ) -> tuple[int, int]:
        """When the access issues, and when it retires."""
        touch, cost, ub = self._touch(step, access), step.cost, self._ub
        is_store, ports, banks = access.is_store, self.timing.ub_ports, self.timing.banks.banks
        bits = touch.bank_bits if self._has_conflicts and not access.merges else 0
        cycles, width = cost.occupancy, 1
        if touch.conflict_cycles and self._has_conflicts:
            cycles, width = cycles + touch.conflict_cycles, ports
        if not cost.dual:
            bits |= 1 << banks + is_store
        cycle = max(ready, int(self._gates[is_store]), 0 if is_store else self._next_load) - 1
        first = None
        while cycles:
            cycle += 1
            taken, held = ub.get(cycle, (0, 0))
            if taken + width <= ports and not held & bits:
                ub[cycle] = taken + width, held | bits
                first, cycles = cycle if first is None else first, cycles - 1
        assert first is not None
        if not (is_store or waits):  # Loads keep their order, but pass one that lacks an operand.
            self._next_load = first
        end = cycle + 1 - cost.occupancy + cost.latency
        if end > self._finished[is_store]:
            self._finished[is_store] = end
        return first, end

    def hand_over(self, step: Handover) -> None:
        values, owned = self._values, self._owned
        moved = [(target, values[source], owned[source]) for source, target in step.registers]
        for _, value, is_owned in moved:
            value.names += is_owned
        self._drop(step.dying)
        for target, value, is_owned in moved:
            if owned[target]:
                self._drop((target,))
            values[target], owned[target] = value, is_owned

    def barrier(self, step: Barrier) -> None:
        opens = max(self.dispatch, self._finished[step.after_stores]) + self.timing.barrier_cycles
        self._gates[step.holds_stores] = max(self._gates[step.holds_stores], opens)

    def jump(self, scalar_cycles: float) -> None:
        """The scalar unit goes on once every instruction before has issued."""
        self.dispatch = max(self.dispatch, self.last_issue) + self.timing.jump_cycles
        self.dispatch += scalar_cycles

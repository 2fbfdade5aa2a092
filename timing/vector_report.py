"""Where the cycles of a call go, and what bounds it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.ir import Operation

from ..dialects import ascv
from ..dialects.diagnostics import Position
from ..targets.vector_timing import VectorTiming
from .vector_call import Call, Mechanism
from .vector_steps import Barrier, Body, CountedLoop, Instruction

_SATURATED = 0.8
"""A resource that is busy for this share of a loop is its limit."""


def _line(op: Operation) -> str:
    return f"line {Position.of(op).line}"


def _instructions(body: Body) -> list[Instruction]:
    return [step for step in body.steps if isinstance(step, Instruction)]


def _as_written(body: Body) -> list[Instruction]:
    """Spills are a cause of their own, whatever ports and banks they crowd."""
    return [step for step in _instructions(body) if not step.is_spill]


def _cycles_in(call: Call, bodies: Iterable[Body]) -> int:
    return sum(call.cycles_in[body] for body in bodies)


@dataclass(frozen=True)
class Bound:
    """A long chain uses up the rename registers too, so it takes a second run to tell which."""

    apparent: str
    idle_bodies: Sequence[Body] = ()
    """Those whose units are idle for no other known reason."""
    half_idle_cycles: float = 0
    """What they would take with half of that idle time."""

    def name(self, with_ample_registers: Callable[[], Call]) -> str:
        bodies = self.idle_bodies
        if bodies and _cycles_in(with_ample_registers(), bodies) <= self.half_idle_cycles:
            return "the supply of rename registers"
        return self.apparent


@dataclass
class Report:
    call: Call
    timing: VectorTiming

    def __post_init__(self) -> None:
        banks = self.timing.banks.banks
        self.bank_reads, self.bank_writes = [0] * banks, [0] * banks
        self._conflicts = Counter[Instruction]()
        self._banks_of: dict[Instruction, Counter[int]] = defaultdict(Counter)
        for (step, *place), runs in self.call.core.touches.items():
            assert step.access is not None
            touch = step.access.touches[place[0], place[1]]
            self._conflicts[step] += runs * touch.conflict_cycles
            self._banks_of[step][0 if step.access.merges else touch.bank_bits] += runs
            for block in touch.blocks:
                (self.bank_writes if step.access.is_store else self.bank_reads)[block % banks] += (
                    runs
                )

    @property
    def instructions(self) -> int:
        """The ops that ran, as the interpreter counts them, and the spills."""
        return sum(
            runs * len({step if step.is_spill else step.op for step in _instructions(body)})
            for body, runs in self.call.runs.items()
        )

    def mechanisms(self) -> set[Mechanism]:
        """Those that may have cost this call anything."""
        found: set[Mechanism] = {"banks"} if self._banks_of else set()
        for body in self.call.runs:
            if body.op.dialect_name() == "scf":
                found.add("software loops")
            for step in body.steps:
                if isinstance(step, Barrier):
                    found.add("spills" if step.is_spill else "barriers")
        return found

    def _weights(self, body: Body) -> dict[Operation, float]:
        """The cycles for which each op holds a unit, or holds up the rest."""
        runs, timing, weights = (
            self.call.runs[body],
            self.timing,
            defaultdict[Operation, float](int),
        )
        for step in body.steps:
            if isinstance(step, Instruction):
                weights[step.op] += runs * step.cost.occupancy + self._conflicts[step]
            elif isinstance(step, Barrier):
                weights[step.op] += runs * self._barrier_cycles
            elif isinstance(step, CountedLoop):
                weights[step.body.op] += runs * timing.loop_entry_cycles
        if body.op.dialect_name() == "scf":
            weights[body.op] += runs * (timing.jump_cycles + body.scalar_cycles)
        return weights

    @property
    def _barrier_cycles(self) -> float:
        return self.timing.barrier_cycles + self.timing.costs["store_align"].latency

    def op_cycles(self, vf: Operation) -> dict[Operation, float]:
        """The cycles of each loop are shared out over its ops by weight."""
        shares = defaultdict[Operation, float](float, {vf: self.timing.call_cycles})
        for body, cycles in self.call.cycles_in.items():
            weights = self._weights(body)
            if not (total := sum(weights.values())):
                shares[body.op] += cycles
            for op, weight in weights.items() if total else ():
                shares[op] += cycles * weight / total
        return dict(shares)

    def _unit_cycles(self, bodies: Iterable[Body]) -> dict[str, float]:
        """How long each port and unit works for these bodies. A tie goes to the earlier."""
        timing, busy = self.timing, defaultdict[str, float](float, {"the ports of UB": 0})
        for body in bodies:
            runs = self.call.runs[body]
            for step in _as_written(body):
                cost, held = step.cost, runs * step.cost.occupancy
                written = sum(is_vector for _, is_vector in step.results)
                busy["register writes"] += runs * written / timing.register_writes
                if step.access is None:
                    busy["the compute ports"] += runs / timing.compute_ports
                    units = timing.compute_ports if cost.dual else 1
                    if cost.occupancy > 1 or not cost.dual:  # Else the ports say it all.
                        busy[f"the {cost.unit} units"] += held / units
                    continue
                busy["the ports of UB"] += held * cost.ub_ports / timing.ub_ports
                if step.access.is_store:
                    busy["the store port"] += held
                else:
                    busy["the load ports"] += held / (timing.ub_ports if cost.dual else 1)
        return busy

    @property
    def peak_cycles(self) -> float:
        return max(self._unit_cycles(self.call.runs).values())

    def _bank_cycles(self, bodies: list[Body]) -> dict[str, float]:
        """How long the most crowded banks work."""
        banks, conflicts, extra_cycles = Counter[int](), Counter[Operation](), 0
        for step in (step for body in bodies for step in _as_written(body) if step.access):
            banks += self._banks_of[step]
            conflicts[step.op] += self._conflicts[step] + max(self._banks_of[step].values())
            extra_cycles += self._conflicts[step]
        if not conflicts:
            return {}
        name = f"bank conflicts on {_line(conflicts.most_common(1)[0][0])}"
        # A tie goes to the ports: no other layout would help.
        return {name: max(banks.values()) + extra_cycles - 1}

    def _loop_cycles(self, bodies: list[Body]) -> tuple[str, float]:
        """How long dispatch spends on Hardware Loops, and on what."""
        timing, trips, entries = self.timing, 0.0, 0.0
        for body in bodies:
            runs, loops = self.call.runs[body], sum(isinstance(s, CountedLoop) for s in body.steps)
            trips += runs * timing.least_trip_cycles * isinstance(body.op, ascv.LoopOp)
            entries += runs * timing.loop_entry_cycles * loops
        is_short = entries > (1 - _SATURATED) * (trips + entries)
        return "entering short loops" if is_short else "the rate of loop trips", trips + entries

    def _fill_cycles(self, bodies: list[Body]) -> int:
        """The longest path through one trip, which a loop pays once however well trips overlap."""
        timing, ready, longest = self.timing, defaultdict[int, int](int), 0
        for step in (step for body in bodies for step in _instructions(body)):
            latency = step.cost.latency
            end = max((ready[slot] for slot in step.sources), default=0) + latency
            early = timing.forwarding_cycles[latency > timing.longest_short_latency]
            ready.update((slot, end - early) for slot, _ in step.results)
            longest = max(longest, end)
        return longest

    def _wait_cycles(self, bodies: list[Body]) -> dict[str, float]:
        call, waits = self.call, defaultdict[str, float](float)
        for body in bodies:
            if body.op.dialect_name() == "scf":
                kind = "branch" if isinstance(body.op, scf.IfOp) else "Software Loop"
                waits[f"the {kind} on {_line(body.op)}"] += call.cycles_in[body]
            for step in body.steps:
                if isinstance(step, Barrier):
                    cause = (
                        "spilled registers" if step.is_spill else f"the barrier on {_line(step.op)}"
                    )
                    waits[cause] += call.runs[body] * self._barrier_cycles
        return waits

    def _longest_nest(self) -> list[Body]:
        """The outermost loop that takes longest, or else the code outside loops."""
        call, nests = self.call, defaultdict[Operation, list[Body]](list)
        vf = next(iter(call.runs)).op
        for body in call.runs:
            outer = body.op
            while outer is not vf and (parent := outer.parent_op()) not in (vf, None):
                outer = parent
            nests[outer].append(body)
        return max(nests.values(), key=lambda nest: _cycles_in(call, nest))

    def bound(self) -> Bound:
        bodies = self._longest_nest()
        cycles = _cycles_in(self.call, bodies)
        if cycles <= self.timing.call_cycles:
            return Bound("starting and draining the function")
        busy = self._unit_cycles(bodies) | self._bank_cycles(bodies)
        busiest = max(busy.items(), key=lambda item: item[1])
        fill_cycles = self._fill_cycles(bodies)
        for name, busy_cycles in (busiest, self._loop_cycles(bodies)):
            steady_cycles = cycles - fill_cycles if busy_cycles > fill_cycles else cycles
            if busy_cycles >= _SATURATED * steady_cycles:
                return Bound(name)
        waits = self._wait_cycles(bodies)
        if sum(waits.values()) >= (1 - _SATURATED) * cycles:
            return Bound(max(waits, key=waits.__getitem__))
        links = [
            (self.call.runs[body] * step.cost.latency, step.op)
            for body in bodies
            for step in _instructions(body)
            if step.access is None
        ]
        name = busiest[0]
        if links:
            name = f"the dependence chain through {_line(max(links, key=lambda link: link[0])[1])}"
        idle_cycles = cycles - busiest[1] - fill_cycles
        return Bound(name, bodies, cycles - idle_cycles / 2) if idle_cycles > 0 else Bound(name)

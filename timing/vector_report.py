"""Where the cycles of a call go, and what bounds it."""

from collections import Counter, defaultdict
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

    def _busy_cycles(self, bodies: list[Body]) -> dict[str, float]:
        """How long each resource works for these bodies."""
        timing, busy = self.timing, defaultdict[str, float](float)
        banks, conflicts = Counter[int](), Counter[Operation]()
        for body in bodies:
            runs = self.call.runs[body]
            if isinstance(body.op, ascv.LoopOp):
                busy["entering short loops"] += runs * timing.least_trip_cycles
            for step in body.steps:
                if isinstance(step, CountedLoop):
                    busy["entering short loops"] += runs * timing.loop_entry_cycles
            for step in _instructions(body):
                cost, held = step.cost, runs * step.cost.occupancy
                written = sum(is_vector for _, is_vector in step.results)
                busy["register writes"] += runs * written / timing.register_writes
                if step.access is None:
                    busy["the compute ports"] += runs / timing.compute_ports
                    units = timing.compute_ports if cost.dual else 1
                    busy[f"the {cost.unit} units"] += held / units if cost.unit != "lanes" else 0
                    continue
                busy["the ports of UB"] += held * cost.ub_ports / timing.ub_ports
                if step.access.is_store:
                    busy["the store port"] += held
                else:
                    busy["the load ports"] += held / (timing.ub_ports if cost.dual else 1)
                banks += self._banks_of[step]
                conflicts[step.op] += self._conflicts[step] + max(self._banks_of[step].values())
                banks[-1] += self._conflicts[step]
        if conflicts:
            crowded = max(runs for bits, runs in banks.items() if bits != -1) + banks[-1]
            name = f"bank conflicts on {_line(conflicts.most_common(1)[0][0])}"
            # A tie goes to the ports: no other layout would help.
            busy[name] = crowded - 1
        return busy

    def limit(self) -> str:
        """Of the outermost loop that takes longest, or else of the code outside loops."""
        call, nests = self.call, defaultdict[Operation, list[Body]](list)
        vf = next(iter(call.runs)).op
        for body in call.runs:
            outer = body.op
            while outer is not vf and (parent := outer.parent_op()) not in (vf, None):
                outer = parent
            nests[outer].append(body)
        bodies = max(nests.values(), key=lambda nest: sum(map(call.cycles_in.__getitem__, nest)))
        cycles = sum(call.cycles_in[body] for body in bodies)
        if cycles <= self.timing.call_cycles:
            return "starting and draining the function"
        busy = self._busy_cycles(bodies)
        name = max(busy, key=busy.__getitem__, default="")
        if busy[name] >= _SATURATED * cycles:
            return name
        waits: dict[str, float] = defaultdict(float)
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
        if sum(waits.values()) >= (1 - _SATURATED) * cycles:
            return max(waits, key=waits.__getitem__)
        links = [
            (call.runs[body] * step.cost.latency, step.op)
            for body in bodies
            for step in _instructions(body)
            if step.access is None
        ]
        if not links:
            return name
        return f"the dependence chain through {_line(max(links, key=lambda link: link[0])[1])}"

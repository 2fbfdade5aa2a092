"""How fast a whole chip computes lane-wise formulas, and how fast it moves their operands."""

from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.dialects.builtin import f64
from xdsl.ir import Operation

from ..dialects import asc, sve
from ..targets.a64fx import A64FX, VECTOR_BYTES
from ..targets.chips import REGISTER_BYTES, Chip
from ..targets.rates import RATES
from ..targets.repeat_timing import REPEAT_TIMINGS
from ..targets.vector_timing import VECTOR_TIMINGS
from .formulas import Formula

_ON_ASCEND = {"math.exp": "exp", "math.log": "ln", "math.sqrt": "sqrt", "arith.divf": "div"}
_ON_A64FX = {
    **dict.fromkeys(("math.exp", "math.exp2", "math.sin", "math.cos"), 15),
    **dict.fromkeys(("math.sqrt", "math.rsqrt"), 10),
    "reciprocal": 5,
    "arith.divf": 98 * A64FX.vector_pipes,  # It blocks for 98 cycles (MA 16.3).
}
"""About the instructions that each expands to, in f32."""
_OTHER_FUNCTION_SLOTS = 20
"""Assumed, for one that is yet to be expanded."""
_SIMPLE = "math.absf", "math.absi", "math.fma", "math.floor", "math.ceil", "math.roundeven"
_A64FX_L2_WRITE_COST = 2  # MA 9.2


@dataclass(frozen=True)
class Bandwidth:
    name: str
    read_bytes_per_second: float
    write_bytes_per_second: float


@dataclass(frozen=True)
class Throughput:
    lanes_per_second: float
    """Of 32 bits, for an op that takes one slot."""
    slots: Mapping[str, int]
    cache_bytes: int
    cache: Bandwidth
    memory: Bandwidth

    def slots_of(self, formula: Formula) -> int:
        if formula.is_uniform or not formula.operands or formula.name == "arith.bitcast":
            return 0
        name = formula.name
        if name == "arith.divf" and formula.operands[0].number == 1 and "reciprocal" in self.slots:
            name = "reciprocal"
        is_function = name.startswith("math.") and name not in _SIMPLE
        slots = self.slots.get(name, _OTHER_FUNCTION_SLOTS if is_function else 1)
        return slots * (2 if formula.type == f64 else 1)

    def bandwidth(self, working_bytes: int) -> Bandwidth:
        return self.cache if working_bytes <= self.cache_bytes else self.memory


def _of_ascend(chip: Chip) -> Throughput:
    rates = RATES[chip.name]
    if chip.has_registers:
        unit = VECTOR_TIMINGS[chip.name]
        ports, cycles = unit.compute_ports, {k: v.occupancy for k, v in unit.costs.items()}
    else:
        ports, cycles = 1, {k: v.cycles for k, v in REPEAT_TIMINGS[chip.name].costs.items()}
    hertz = rates.clock_mhz * 1e6
    l2, hbm = rates.l2_bytes_per_cycle * hertz, rates.hbm_bytes_per_cycle * hertz
    return Throughput(
        chip.vector_cores * ports * REGISTER_BYTES // 4 * hertz,
        {name: cycles[own] for name, own in _ON_ASCEND.items()},
        rates.l2_bytes,
        Bandwidth("L2", l2, l2 / rates.l2_write_cost),
        Bandwidth("HBM", hbm, hbm / rates.write_back_cost),
    )


def _of_a64fx(cores: int) -> Throughput:
    read = cores * A64FX.l2.bytes_per_cycle * A64FX.clock_hertz
    write = read / _A64FX_L2_WRITE_COST
    return Throughput(
        cores * A64FX.vector_pipes * VECTOR_BYTES // 4 * A64FX.clock_hertz,
        _ON_A64FX,
        A64FX.usable_l2_bytes,
        Bandwidth("L2", read, write),
        Bandwidth(
            "HBM",
            min(read, A64FX.memory_read_bytes_per_second),
            min(write, A64FX.memory_write_bytes_per_second),
        ),
    )


def throughput_of(op: Operation, threads: bool) -> Throughput:
    """On the A64FX it is of one core, or with `threads` of all that share an L2 and its memory."""
    if sve.is_for_a64fx(op):
        return _of_a64fx(A64FX.l2.cores if threads else 1)
    return _of_ascend(asc.chip_of(op))

"""The constants of each chip's vector unit, in cycles.

PERF and ISSUE are the vendor's appendices on the rate and the dual issue of register instructions
(`cannmirror/asc-devkit`, 0da921b). STORY is `simd_vf_story` of `hicann/cann-samples` (a934ed9), and
VFSIM is `wang-chonghao/VfSimulator` (63c3583). No latency has been measured on silicon.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from .chips import ASCEND_950, Banks


@dataclass(frozen=True)
class InstructionCost:
    latency: int
    """From issue to retirement."""
    occupancy: int = 1
    """How long it holds its unit. The port is free for other units after one cycle."""
    dual: bool = True
    """Whether two can issue in one cycle."""
    unit: str = "arithmetic"
    ub_ports: int = 1


@dataclass(frozen=True)
class VectorTiming:
    costs: Mapping[str, InstructionCost]
    """By the op's name without `ascv.`. A variant has a word after it, such as `exp f16`."""
    emulations: Mapping[str, tuple[str, ...]]
    """The chain of instructions that stands for an op, by the same names."""
    compute_ports: int
    ub_ports: int
    """Accesses in one cycle, of which one may be a store."""
    register_writes: int
    """Vector registers written in one cycle, by loads too."""
    banks: Banks
    """As one access sees them."""
    dispatch_width: int
    queue_entries: int
    """Instructions that can wait to issue."""
    physical_registers: int
    release_cycles: float
    """From the last read of a physical register until another instruction can take it."""
    forwarding_cycles: tuple[int, int]
    """How long before it retires a result can be used: after a short latency, and a long one."""
    longest_short_latency: int
    store_forwarding_cycles: int
    """The same, for use by a store."""
    call_cycles: float
    """To start a vector function and to drain it."""
    loop_entry_cycles: float
    """Dispatch stops this long for a Hardware Loop."""
    least_trip_cycles: float
    barrier_cycles: float
    """From the end of the last access before a barrier to the first one after it."""
    jump_cycles: float
    """For a trip of a Software Loop, or a branch."""
    scalar_cycles: float
    scalar_division_cycles: float


def _each(names: str, cost: InstructionCost) -> dict[str, InstructionCost]:
    return dict.fromkeys(names.split(", "), cost)


def _long(latency: int, occupancy: int) -> InstructionCost:
    return InstructionCost(latency, occupancy, unit="special")


def _single(latency: int, occupancy: int = 1) -> InstructionCost:
    return InstructionCost(latency, occupancy, dual=False, unit="cross-lane")


# Occupancy is from PERF and dual issue from ISSUE. Latency is from STORY or VFSIM, unless assumed.
_COSTS_950 = {
    **_each("load_align, load_unalign, load_unalign_pre, load_mask", InstructionCost(9)),
    **_each("load_align downsample, load_deinterleave", InstructionCost(9, 1, False, ub_ports=2)),
    "load_blocks": InstructionCost(9, 2, dual=False),
    "gather": InstructionCost(27, 2, dual=False),
    "gather_blocks": InstructionCost(21, 2, dual=False),
    **_each("store_align, store_mask", InstructionCost(9, dual=False)),
    # PERF gives 2 cycles, but a trip of the ND to NZ loop takes less on silicon. Assumed: 2 ports.
    "store_blocks": InstructionCost(9, dual=False, ub_ports=2),
    "store_interleave": InstructionCost(12, dual=False),
    **_each("store_unalign, store_mask_unalign", InstructionCost(8, dual=False)),
    "store_unalign_post": InstructionCost(8, dual=False),
    "scatter": InstructionCost(17, 2, dual=False),
    **_each("add, sub, adds, cast", InstructionCost(7)),
    **_each("mul, muls, muls_cast", InstructionCost(8)),
    **_each("max, min, maxs, mins, compare, compares, select", InstructionCost(6)),
    **_each("and, or, xor, not, duplicate, duplicate_masked", InstructionCost(6)),
    **_each("shift_left, shift_right, shift_lefts, shift_rights", InstructionCost(6)),
    **_each("abs, relu", InstructionCost(5)),
    "cast slow": InstructionCost(8, 2),
    "exp": _long(16, 4),
    "exp f16": _long(21, 8),
    "ln": _long(18, 4),
    "ln f16": _long(23, 8),
    **_each("sqrt, div", _long(17, 4)),
    **_each("sqrt f16, div f16", _long(22, 8)),
    **_each("exp_sub, exp_sub_widen", _long(18, 4)),
    "reduce sum": _single(22),
    "reduce sum f16": _single(24),
    "reduce": _single(16),
    "reduce f16": _single(17),
    "reduce_block": _single(13),
    "reduce_block f16": _single(14),
    "pack": _single(11),
    # These latencies are assumed to be those of the most similar instruction above.
    **_each("mul_add_dst, mul_dst_add, axpy", InstructionCost(8)),
    "abs_sub": InstructionCost(7),
    "neg": InstructionCost(5),
    **_each("move, move_merging, duplicate_merging", InstructionCost(6)),
    **_each("add integer, sub integer, adds integer, arange", InstructionCost(7, 2)),
    **_each("abs integer, neg integer", InstructionCost(6, 2)),
    **_each("mul integer, muls integer, mul_add_dst integer, truncate", InstructionCost(8, 2)),
    **_each("unpack, interleave, deinterleave, reduce_pairs", _single(11)),
    "gather_lanes": _single(14, 4),
    "squeeze": _single(15, 5),
    **_each("create_mask, update_mask, mask_from_bits, mask_move", InstructionCost(6)),
    **_each("mask_and, mask_or, mask_xor, mask_not, mask_select", InstructionCost(6)),
    **_each("mask_pack, mask_unpack, mask_interleave, mask_deinterleave", InstructionCost(6)),
}

# The vendor's headers give `merging` exactly. The others are assumed, after the methods used there.
_RESCALING = ("abs", "compares", "muls", "select")
_CORRECTION = ("muls", "mul_add_dst", "abs", "adds integer", "mul_add_dst", "abs", "compare")
_EMULATIONS_950 = {
    **{f"merging {kind}": (kind, "move_merging") for kind in ("add", "max", "min")},
    "exp subnormal": ("compares", "muls", "select", "exp", "mul", "select"),
    "ln subnormal": (*_RESCALING, "ln", "adds", "select"),
    "sqrt subnormal": (*_RESCALING, "sqrt", "muls", "select"),
    "div subnormal": (*_RESCALING, *_RESCALING, "div", "muls", "select", "muls", "select"),
    **dict.fromkeys(
        ("div exact", "div compensated"), ("div", *_CORRECTION, "select", *_CORRECTION, "select")
    ),
    "div exact_subnormal": (*_RESCALING * 2, "div", *_CORRECTION * 2, *_RESCALING * 2),
    **dict.fromkeys(
        ("sqrt exact_subnormal", "sqrt fast_inverse"),
        (*_RESCALING, "sqrt", "div", *("mul", "mul_add_dst") * 4, *_RESCALING),
    ),
    "div integer": ("cast slow", "cast slow", "div", "cast slow", "mul integer", "sub integer") * 2,
    "cast f8E8M0FNU": ("shift_lefts", "shift_rights", "select"),
}

ASCEND_950_VECTOR = VectorTiming(
    costs=_COSTS_950,
    emulations=_EMULATIONS_950,
    # ISSUE.
    compute_ports=2,
    ub_ports=2,
    register_writes=2,
    # That one access has only one read port of a group follows from the probe at stride 8.
    banks=Banks(ASCEND_950.ub_banks.groups, ASCEND_950.ub_banks.banks, reads_per_group=1),
    # VFSIM.
    queue_entries=58,
    physical_registers=68,
    forwarding_cycles=(4, 3),
    longest_short_latency=8,
    store_forwarding_cycles=2,
    # Fitted by benchmarks/vector_calibration.py.
    release_cycles=14.6,
    call_cycles=15.4,
    loop_entry_cycles=4.2,
    barrier_cycles=6.6,
    # Assumed.
    dispatch_width=6,
    least_trip_cycles=1,
    jump_cycles=4,
    scalar_cycles=1,
    scalar_division_cycles=20,
)

VECTOR_TIMINGS = {ASCEND_950.name: ASCEND_950_VECTOR}

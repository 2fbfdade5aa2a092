"""How fast the pipes and memories of each chip are. Times are in cycles of the core clock.

A figure is *published* (docs/timing.md names the sources), *fitted* by benchmarks/calibration.py,
or *assumed*.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .chips import ASCEND_910B, ASCEND_950, KIB

MIB = KIB * KIB


@dataclass(frozen=True)
class Route:
    """The way from one memory to another, for one core alone."""

    bytes_per_cycle: float
    call_cycles: float = 0
    """What each call adds to the time for which it holds its pipe."""
    row_cycles: float = 0
    """What each run of adjacent bytes adds."""
    least_cycles: float = 0
    """The least time for which a call holds its pipe."""
    latency_cycles: float = 0
    """From when the pipe is free again until the data is there."""
    floor_cycles: float = 0
    """The least time from the start of a call until its data is there."""


@dataclass(frozen=True)
class Rates:
    clock_mhz: float
    launch_cycles: float
    routes: Mapping[tuple[str, str], Route]

    hbm_bytes_per_cycle: float
    """Of the whole chip, as is that of L2."""
    l2_bytes_per_cycle: float
    l2_bytes: int
    """How much of L2 behaves as one cache that evicts what was used longest ago."""
    request_bytes: int
    """GM is moved in aligned requests of this size, or for short rows of a smaller one."""
    miss_cycles: float
    write_back_cost: float
    """How many bytes HBM could read in the time that it takes to write one."""
    backlog_cycles: float
    """How far HBM may fall behind with writing before a copy into GM has to wait."""
    hbm_row_bytes: float
    """What HBM loses at each run of adjacent bytes."""
    missed_row_cycles: float
    """The least time from one run that misses L2 to the next. Only so many can be under way."""
    contention_cycles: float
    """What a request to HBM waits for each other AI core that makes it at the same time."""
    merge_cycles: float
    """The same, where L2 fetches the bytes once for all of them."""

    l1_bytes_per_cycle: float
    l1_conflict_cycles: float
    """What a read and a write lose each time that they meet in one bank."""

    cube_depths: Mapping[str, int]
    """The K that the cube covers in a cycle, on a result of 16 by 16, by element type."""
    mmad_call_cycles: float
    mmad_latency_cycles: float
    fixpipe_elements_per_cycle: float
    unit_flag_cycles: float
    """How far an Mmad and a Fixpipe that overlap by unit flags stay apart."""

    flag_cycles: float
    cross_flag_cycles: float
    queue_depth: int
    scalar_op_cycles: float
    issue_cycles: float
    """What the scalar unit spends to queue a copy, a product or a vector function."""
    scalar_access_cycles: float
    scalar_gm_cycles: float

    # By default, the mechanisms below have no effect.
    least_request_bytes: int | None = None
    """Sizes double from this. A small request holds its route as long as a full one."""
    misaligned_share: float = 1
    """The most of its rate that a row gets from a route and from L2 if it starts in a request."""
    split_cost: float = 0
    """The share of such a row's extra request that HBM fetches for a second time."""
    miss_slowdown: float = 1
    """How many times as long a request holds its route if it misses L2."""
    fill_bytes: int = 1
    """The least that L2 fetches, so a smaller request may find its bytes there already."""
    same_line_cycles: float = 0
    """What a request waits, hit or miss, for each other core that makes it at the same time."""
    l2_write_cost: float = 1
    """How many bytes L2 could read in the time that it takes to write one."""
    l2_atomic_cost: float = 1
    """The same, to add to one."""

    def request_size_bytes(self, length_bytes: Any) -> Any:
        """The least size that holds a whole row, or else the greatest. It takes arrays too."""
        size_bytes = found = self.least_request_bytes or self.request_bytes
        while size_bytes < self.request_bytes:
            found = found + size_bytes * (length_bytes > size_bytes)
            size_bytes *= 2
        return found


# The 950PR_9589.
_ASCEND_950 = Rates(
    clock_mhz=1650,
    launch_cycles=4800,  # Published: the copy samples take 2.9 us more than their pipe is busy.
    routes={
        # Published: the peaks and floors of the vendor's tables of bandwidth against size, and 39
        # cycles from one short copy to the next, which is assumed to hold on all four.
        ("gm", "ub"): Route(61, least_cycles=39, floor_cycles=217),
        ("gm", "l1"): Route(121, least_cycles=39, floor_cycles=139),
        ("ub", "gm"): Route(47, least_cycles=39, floor_cycles=278),
        ("l0c", "gm"): Route(94, least_cycles=39, floor_cycles=136),
        # Published rates. The overheads of loads follow from the busy times of two matmuls.
        ("l1", "l0a"): Route(256, call_cycles=2, latency_cycles=73),
        ("l1", "l0b"): Route(256, call_cycles=2, latency_cycles=73),
        ("l1", "l0a_mx"): Route(32, call_cycles=22, latency_cycles=73),
        ("l1", "l0b_mx"): Route(32, call_cycles=22, latency_cycles=73),
        # Published rates; the rest is assumed.
        ("l0c", "ub"): Route(128, call_cycles=2, latency_cycles=73),
        ("ub", "l1"): Route(128, call_cycles=2, row_cycles=1, latency_cycles=73),
        # Assumed: a register each cycle, in a vector function.
        ("ub", "ub"): Route(256, call_cycles=35, row_cycles=1),
    },
    hbm_bytes_per_cycle=988,  # Published: 1.63 TB/s.
    l2_bytes_per_cycle=3150,  # Published: 5.2 TB/s.
    l2_bytes=128 * MIB,  # Published.
    request_bytes=128,  # Published as the alignment to aim for.
    miss_cycles=347,  # Fitted.
    write_back_cost=1.38,  # Fitted.
    backlog_cycles=4000,  # Assumed.
    hbm_row_bytes=4.7,  # Fitted.
    missed_row_cycles=5.07,  # Fitted.
    contention_cycles=0.287,  # Fitted.
    merge_cycles=0.168,  # Fitted.
    l1_bytes_per_cycle=256,  # Published.
    l1_conflict_cycles=1,  # Assumed.
    cube_depths={"f16": 16, "bf16": 16, "f32": 1, "i8": 32, "fp8": 32, "fp4": 64},  # Published.
    mmad_call_cycles=5.8,  # Fitted. Published: 0 to 10 in a running matmul.
    mmad_latency_cycles=17,  # Published: 23 for a call alone.
    fixpipe_elements_per_cycle=64,  # Published.
    unit_flag_cycles=32,  # Assumed.
    flag_cycles=48,  # Fitted.
    cross_flag_cycles=353,  # Fitted.
    queue_depth=32,  # Assumed, as published for the A2.
    scalar_op_cycles=1,  # Assumed.
    issue_cycles=12,  # From the published busy times of the scalar unit.
    scalar_access_cycles=8,  # Fitted.
    scalar_gm_cycles=217,  # Assumed: the floor of a copy.
)

# The 910B1.
_ASCEND_910B = Rates(
    clock_mhz=1850,
    launch_cycles=18_400,  # Fitted. Published: 6 to 21 us.
    routes={
        # Published: the slopes and intercepts of the vendor's tables of time against size, and 21
        # cycles from one short copy to the next, which is assumed to hold on all four.
        ("gm", "ub"): Route(113, least_cycles=21, latency_cycles=190),
        ("gm", "l1"): Route(168, least_cycles=21, latency_cycles=170),
        ("ub", "gm"): Route(64, least_cycles=21, latency_cycles=120),
        ("l0c", "gm"): Route(123, least_cycles=21, floor_cycles=85),
        # Published rates, and 0 to 2 cycles a call. The latency follows from a matmul's busy time.
        ("l1", "l0a"): Route(256, call_cycles=2, latency_cycles=30),
        ("l1", "l0b"): Route(128, call_cycles=2, latency_cycles=30),
        # Published rate; the rest is assumed to be as for a vector instruction.
        ("ub", "ub"): Route(256, row_cycles=1, latency_cycles=24),
    },
    hbm_bytes_per_cycle=805,  # Published: 1.49 TB/s.
    l2_bytes_per_cycle=2810,  # Published: 5.2 TB/s.
    l2_bytes=192 * MIB,  # Published.
    request_bytes=512,  # Published.
    miss_cycles=135,  # From the published 700 cycles for two copies of 8 KiB from HBM.
    write_back_cost=1.45,  # Fitted.
    backlog_cycles=4000,  # Assumed.
    hbm_row_bytes=29,  # Fitted.
    missed_row_cycles=0,  # `miss_slowdown` stands for this,
    contention_cycles=0,  # and `same_line_cycles` for these two.
    merge_cycles=0,
    l1_bytes_per_cycle=256,  # Published.
    l1_conflict_cycles=1,  # Assumed.
    cube_depths={"f16": 16, "bf16": 16, "f32": 4, "i8": 32},  # Published.
    mmad_call_cycles=9,  # From the busy times of a matmul. Published: 0 to 10.
    mmad_latency_cycles=14,  # Published: 23 for a call alone.
    fixpipe_elements_per_cycle=64,  # Published.
    unit_flag_cycles=32,  # Assumed.
    flag_cycles=6,  # From what busy times leave of the trips of kernels with single buffers.
    cross_flag_cycles=353,  # Assumed: as fitted on the 950.
    queue_depth=32,  # Published for two pipes.
    scalar_op_cycles=1,  # Assumed.
    issue_cycles=3,  # From the published busy times of the scalar unit.
    scalar_access_cycles=9.33,  # Fitted.
    scalar_gm_cycles=216,  # Assumed: the floor of a copy.
    least_request_bytes=128,  # Published.
    misaligned_share=0.7,  # Published, as the worst case for rows that are aligned to 32 B.
    split_cost=1.05,  # Fitted.
    miss_slowdown=2.6,  # Fitted. Published: 2 or a little more.
    fill_bytes=256,  # Chosen, of 128, 256 and 512, by the copies of short rows.
    same_line_cycles=0.443,  # Fitted.
    l2_write_cost=110 / 86,  # Published.
    l2_atomic_cost=1 + 110 / 86,  # Assumed: a read and a write.
)

RATES = {ASCEND_950.name: _ASCEND_950, ASCEND_910B.name: _ASCEND_910B}

"""The constants of a vector unit that works from UB to UB, in cycles. None is fitted.

PERF is the vendor's appendix on the rates of vector instructions (`cannmirror/asc-devkit`,
0da921b), and PTO the cost model of `hicann/pto-isa` (dd3cb0fb), which times each alone on f32.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from .chips import ASCEND_910B


@dataclass(frozen=True)
class RepeatCost:
    start_cycles: int
    """Paid only if the pipe has drained."""
    cycles: int = 1
    """For each repeat that meets no conflict."""


@dataclass(frozen=True)
class RepeatTiming:
    costs: Mapping[str, RepeatCost]
    """By the op's name without `ascm.`. A variant has words after it, such as `exp f16`."""
    other_cost: RepeatCost
    issue_cycles: float
    """What the scalar unit spends on an instruction and its mask."""

    def cost_of(self, op_name: str, element: str, keyword: str | None) -> RepeatCost:
        name = op_name.removeprefix("ascm.")
        names = f"{name} {element} {keyword}", f"{name} {element}", f"{name} {keyword}", name
        return next((self.costs[each] for each in names if each in self.costs), self.other_cost)


_ASCEND_910B = RepeatTiming(
    # The cycles of a repeat are PERF's, and those of a start PTO's.
    costs={
        **dict.fromkeys(("add", "sub", "max", "min"), RepeatCost(24)),
        "mul": RepeatCost(25),
        "exp": RepeatCost(31, 2),
        "exp f16": RepeatCost(31, 4),
        "ln": RepeatCost(33, 2),
        "ln f16": RepeatCost(33, 4),
        "sqrt": RepeatCost(39, 2),
        "sqrt f16": RepeatCost(39, 4),
        "div": RepeatCost(31, 4),  # As PTO. For f32, PERF has 2.
        "reduce_repeat": RepeatCost(46, 7),
        "reduce_block": RepeatCost(31),
        "reduce_block sum": RepeatCost(38),
        "reduce_block f16": RepeatCost(31, 7),
        "reduce_block f16 sum": RepeatCost(38, 7),
        # Assumed: a block in a cycle, and a call that the library makes of several instructions.
        "gather": RepeatCost(27, 8),
        "transpose": RepeatCost(27, 8),
        "ramp": RepeatCost(100),
    },
    other_cost=RepeatCost(27),  # PTO has 23 to 31 for ops with one source, casts and selects.
    issue_cycles=6,  # Assumed: as for two copies.
)

REPEAT_TIMINGS = {ASCEND_910B.name: _ASCEND_910B}

"""`asc-batch-blocks`: let the cube compute several blocks of a mixed kernel in one go.

    %s = linalg.contract ...      ->      %s = linalg.contract {asc.blocks = array<i64: 2, 4>} ...

The results wait in a workspace, from which the vector cores take them block by block. The two sides
then meet less often, factors are loaded fewer times, and sums stay in L0C for longer. The pass only
notes the counts, and `asc-tile-mixed` then takes them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from operator import mul

from xdsl.dialects import func

from ..analysis.formulas import in_order
from ..dialects import asc
from ..dialects.diagnostics import remark
from ..passes.base import DeclinedError, FunctionPass, check_range, tunable
from .grids import MOST_TILES
from .mixed_notes import BLOCK_ATTR, BLOCKS_ATTR, note, noted, planned_groups
from .mixed_plan import MixedPlan
from .mixed_steps import Compute, all_steps

_MOST_BLOCKS = 64
_SUMMED_SIDE = 512
"""Tiles of this side add a quarter as much to GM as those of 128, and those of all cores fit L2."""
_LEAST_TILES_PER_CORE = 2


def _is_banded(plan: MixedPlan) -> bool:
    """Whether it compares rows with columns twice, as for a window that a large tile overhangs."""
    steps = (step for step in all_steps(plan.steps) if isinstance(step, Compute))
    formulas = in_order(result.value for step in steps for result in step.results)
    return sum(x.name == "arith.cmpi" and len(x.loops) > 1 for x in formulas) > 1


def _default_counts(plan: MixedPlan, block: Sequence[int]) -> list[int]:
    """As many as make the largest tiles that are not known to leave cores idle."""
    side, most = _SUMMED_SIDE if plan.sums and not _is_banded(plan) else 0, plan.sizer.most
    while True:
        counts = [max(side // size, 1) if size else 1 for size in block]
        steps = dict(zip(plan.roles.tiled, map(mul, counts, block), strict=False))
        axes = *plan.roles.batch, *plan.roles.tiled
        tiles = prod(-(-(most[axis] or MOST_TILES) // steps.get(axis, 1)) for axis in axes)
        if max(counts) == 1 or tiles >= _LEAST_TILES_PER_CORE * plan.sizer.cores:
            return counts
        side //= 2


@dataclass(frozen=True)
class BatchBlocksPass(FunctionPass):
    """A count of 0 is 1, unless the kernel sums across its tiles."""

    name = "asc-batch-blocks"

    blocks_m: int = tunable(0, (1, 2, 4, 8))
    blocks_n: int = tunable(0, (1, 2, 4, 8))
    base_m: int = 0
    base_n: int = 0
    """The sides of a block, if `asc-tile-mixed` is to be given them."""

    def __post_init__(self) -> None:
        check_range("blocks_m", self.blocks_m, 0, _MOST_BLOCKS)
        check_range("blocks_n", self.blocks_n, 0, _MOST_BLOCKS)

    def rewrite(self, function: func.FuncOp) -> bool:
        if asc.chip_of(function).meets_on_chip and not (self.blocks_m or self.blocks_n):
            return False
        for seed, plan in planned_groups(function):
            block = noted(seed, BLOCK_ATTR, 0) or [*plan.sizes.block.values(), 0][:2]
            block = [self.base_m or block[0], block[1] and (self.base_n or block[1])]
            down, across = _default_counts(plan, block)
            blocks = [self.blocks_m or down, self.blocks_n or across]
            if max(blocks) == 1 or BLOCKS_ATTR in seed.attributes:
                continue
            try:
                plan.sizer.resized(block, blocks)
                note(seed, BLOCKS_ATTR, blocks)
            except DeclinedError as reason:
                remark(seed, self.name, f"the cube computes one block at a time: {reason}")
        return False

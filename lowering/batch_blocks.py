"""`asc-batch-blocks`: let the cube compute several blocks of a mixed kernel in one go.

    %s = linalg.contract ...      ->      %s = linalg.contract {asc.blocks = array<i64: 2, 4>} ...

The results wait in a workspace, from which the vector cores take them block by block. The two sides
then meet less often, factors are loaded fewer times, and sums stay in L0C for longer. The pass only
notes the counts, and `asc-tile-mixed` then takes them.
"""

from dataclasses import dataclass

from xdsl.dialects import func

from ..dialects import asc
from ..dialects.diagnostics import remark
from ..passes.base import DeclinedError, FunctionPass, check_range, tunable
from .mixed_notes import BLOCK_ATTR, BLOCKS_ATTR, note, noted, planned_groups

_MOST_BLOCKS = 64
_SUMMED_SIDE = 512
"""Tiles of this side add a quarter as much to GM as those of 128, and those of all cores fit L2."""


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
            blocks = [
                asked or (max(_SUMMED_SIDE // side, 1) if plan.sums and side else 1)
                for asked, side in zip((self.blocks_m, self.blocks_n), block, strict=True)
            ]
            if max(blocks) == 1 or BLOCKS_ATTR in seed.attributes:
                continue
            try:
                plan.sizer.resized(block, blocks)
                note(seed, BLOCKS_ATTR, blocks)
            except DeclinedError as reason:
                remark(seed, self.name, f"the cube computes one block at a time: {reason}")
        return False

"""`asc-grow-tiles`: double the block of a mixed kernel's vector cores until UB is full.

    %s = linalg.contract ...    ->    %s = linalg.contract {asc.block = array<i64: 256, 128>} ...

A larger block takes fewer instructions, copies and hand-overs for the same work. The pass only
notes the size, and `asc-tile-mixed` then takes it. Where the cube writes straight to UB, a block is
the cube's own tile, which is as large as it can be already.
"""

from dataclasses import dataclass

from xdsl.dialects import func

from ..dialects import asc
from ..passes.base import DeclinedError, FunctionPass, check_range, tunable
from .grids import MOST_DEPTH
from .mixed_notes import BLOCK_ATTR, MOST_NOTED, note, planned_groups
from .mixed_sizes import Sizer


@dataclass(frozen=True)
class GrowTilesPass(FunctionPass):
    name = "asc-grow-tiles"

    slots: int = tunable(1, (1, 2))
    """How many of each buffer UB must still have room for."""

    def __post_init__(self) -> None:
        check_range("slots", self.slots, 1, MOST_DEPTH)

    def _doubled(self, sizer: Sizer, block: dict[int, int]) -> dict[int, int] | None:
        """Along the shorter side if that fits."""
        for axis in sorted(block, key=block.__getitem__):
            larger = block | {axis: 2 * block[axis]}
            if block[axis] >= min(sizer.most[axis] or MOST_NOTED, MOST_NOTED // 2):
                continue
            try:
                needed_bytes = sizer.ub_bytes(sizer.resized(list(larger.values())), self.slots)
            except DeclinedError:
                continue
            if needed_bytes <= sizer.chip.spaces["ub"].usable_bytes:
                return larger
        return None

    def rewrite(self, function: func.FuncOp) -> bool:
        if asc.chip_of(function).meets_on_chip:
            return False
        for seed, plan in planned_groups(function):
            block = dict(plan.sizes.block)
            while BLOCK_ATTR not in seed.attributes and (new := self._doubled(plan.sizer, block)):
                block = new
            if block != plan.sizes.block:
                note(seed, BLOCK_ATTR, list(block.values()))
        return False

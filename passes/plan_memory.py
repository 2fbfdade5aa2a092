"""`asc-plan-memory`: an address for each on-chip allocation.

    %a = asc.alloc : memref<64xf32, #asc.ub>      ->      %a = asc.alloc at 4096 : ...

Buffers that are never in use at once may get the same memory, so run `asc-insert-sync` afterwards.
Addresses that are already there stay.
"""

from dataclasses import dataclass

from xdsl.dialects import func

from ..analysis.buffers import place_buffers
from ..analysis.memory_plan import MemoryPlanner
from ..analysis.overflows import overflows
from ..dialects import asc
from ..dialects.diagnostics import kernel_error
from .base import FunctionPass
from .emitter import move_before


@dataclass(frozen=True)
class PlanMemoryPass(FunctionPass):
    name = "asc-plan-memory"

    def rewrite(self, function: func.FuncOp) -> bool:
        planner = MemoryPlanner(function)
        placements = planner.plan(place_buffers(function))
        for each in placements:
            if isinstance(alloc := each.buffer.owner, asc.AllocOp):
                alloc.set_address(each.address_bytes)
                # Allocating wipes the memory, which another buffer may be using until then.
                if any(other is not each and other.overlaps(each) for other in placements):
                    move_before(planner.lifetimes[each.buffer].first_user, alloc)
        for overflow in overflows(function, placements):
            kernel_error(overflow)
        return False

"""`asc-plan-memory`: an address for each on-chip allocation.

    %a = asc.alloc : memref<64xf32, #asc.ub>      ->      %a = asc.alloc at 4096 : ...

Buffers that are never in use at once may get the same memory, so run `asc-insert-sync` afterwards.
Addresses that are already there stay.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.dialects import func

from ..analysis.buffers import Placement, place_buffers
from ..analysis.memory_plan import MemoryPlanner
from ..analysis.overflows import overflows
from ..analysis.structure import ops_in
from ..dialects import asc
from ..dialects.diagnostics import kernel_error
from ..targets.chips import MX_ADDRESS_RATIO
from .base import FunctionPass, tunable
from .emitter import move_before


def _with_scales_tied(function: func.FuncOp, placements: Sequence[Placement]) -> list[Placement]:
    """The cube finds the scales of a factor by that factor's address."""
    places = {each.buffer: each for each in placements}
    for op in ops_in(function, asc.ProductOperation):
        for factor, scales in zip(op.buffers[:2], op.buffers[3:], strict=False):
            data, own = places[factor], places[scales]
            apart_bytes = (data.apart_bytes or data.slot_bytes) // MX_ADDRESS_RATIO
            places[scales] = replace(
                own,
                address_bytes=data.address_bytes // MX_ADDRESS_RATIO,
                apart_bytes=apart_bytes if own.slots > 1 and apart_bytes > own.slot_bytes else None,
            )
    return list(places.values())


@dataclass(frozen=True)
class PlanMemoryPass(FunctionPass):
    name = "asc-plan-memory"

    banks: bool = tunable(True)
    """Whether the two slots of a buffer in L1 go in different halves, if they fit so."""

    def rewrite(self, function: func.FuncOp) -> bool:
        planner = MemoryPlanner(function)
        placements = planner.plan(place_buffers(function))
        placements = (self.banks and planner.in_banks(placements, "l1")) or placements
        placements = _with_scales_tied(function, placements)
        for each in placements:
            if isinstance(alloc := each.buffer.owner, asc.AllocOp):
                alloc.set_address(each.address_bytes, each.apart_bytes)
                # Allocating wipes the memory, which another buffer may be using until then.
                if any(other is not each and other.overlaps(each) for other in placements):
                    move_before(planner.lifetimes[each.buffer].first_user, alloc)
        for overflow in overflows(function, placements):
            kernel_error(overflow)
        return False

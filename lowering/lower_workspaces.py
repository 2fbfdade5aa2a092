"""`asc-lower-workspaces`: give each buffer in `#asc.workspace` its place in GM.

                                              %all = memref.alloc(%cores * 2 * size)
    asc.launch cube %core to %cores {         asc.launch cube %core to %cores {
      %w = asc.alloc slot %s of 2 ...   ->      %w = asc.view %all + (%core * 2 + %s) * size

Run it after `asc-insert-sync`, which orders workspaces by their slots as it does on-chip buffers.
`offset` puts each that many bytes into its allocation, as if a caller had handed over a part of its
own. If the function has an `asc.workspace_alignment`, each slot starts at a multiple of that.
"""

from dataclasses import dataclass

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerAttr, MemRefType
from xdsl.ir import Operation

from ..analysis.buffers import Placement, place_buffers
from ..analysis.expr import ONE, ZERO, Expr
from ..analysis.indices import Indices
from ..analysis.structure import ancestors, launch_around
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..dialects.layout import align_up
from ..dialects.memory import WORKSPACE, element_bytes, memref_type
from ..passes.base import FunctionPass, check_range
from ..passes.emitter import Emitter, insert_before, replace_op
from ..targets.chips import BLOCK_BYTES
from .open_layouts import settle_open_layouts

ALIGNMENT_ATTR = "asc.workspace_alignment"
"""On a function, where it outlives the passes that replace buffers."""
MOST_ALIGNMENT_BYTES = 4096


def _alignment_bytes(function: func.FuncOp) -> int:
    if (asked := function.attributes.get(ALIGNMENT_ATTR)) is None:
        return BLOCK_BYTES
    size_bytes = asked.value.data if isinstance(asked, IntegerAttr) else 0
    if not 0 < size_bytes <= MOST_ALIGNMENT_BYTES or size_bytes % BLOCK_BYTES:
        wanted = f"a multiple of {BLOCK_BYTES}, up to {MOST_ALIGNMENT_BYTES}"
        raise InputError(function, f"{ALIGNMENT_ATTR} takes {wanted}")
    return size_bytes


def _lower(emitter: Emitter, placement: Placement, offset_bytes: int) -> None:
    alloc, type_ = placement.buffer.owner, memref_type(placement.buffer)
    if not isinstance(alloc, asc.AllocOp):
        raise InputError(emitter.indices.function, f"%{placement.name} is no asc.alloc")
    launch = launch_around(alloc)
    cores, core = (emitter.indices.expr(launch.count), Expr.of(launch.core)) if launch else (ONE, 0)
    width, alignment_bytes = element_bytes(alloc.buffer), _alignment_bytes(emitter.indices.function)
    start_bytes = align_up(offset_bytes, alignment_bytes)
    slot_bytes = align_up(placement.slot_bytes, alignment_bytes)
    elements = cores * (placement.slots * slot_bytes // width) + start_bytes // width
    first = launch or next(op for op in (alloc, *ancestors(alloc)) if _is_outermost(op))
    extents = [] if elements.constant else [emitter.index(elements, first, "elements")]
    shape = MemRefType(type_.element_type, [elements.constant or DYNAMIC_INDEX])
    whole = insert_before(first, memref.AllocOp(extents, [], shape), f"{placement.name}s")
    slot = ZERO if alloc.slot is None else emitter.indices.expr(alloc.slot)
    place_bytes = (slot + core * placement.slots) * slot_bytes + start_bytes
    offset = emitter.index(place_bytes, alloc, "offset")
    for user in [use.operation for use in alloc.buffer.uses]:
        if isinstance(user, asc.FixpipeOp):
            place = emitter.indices.expr(offset) + emitter.indices.expr(user.operands[3])
            user.operands[1], user.operands[3] = whole.memref, emitter.index(place, user, "to")
    seen = MemRefType(type_.element_type, type_.shape, type_.layout)
    view = asc.ViewOp(whole.memref, offset, alloc.symbols, seen)
    for loop in ancestors(alloc):  # Its trips now meet in GM.
        loop.attributes.pop(asc.INDEPENDENT_ATTR, None)
    replace_op(alloc, insert_before(alloc, view, placement.name).results)


def _is_outermost(op: Operation) -> bool:
    return isinstance(op.parent_op(), func.FuncOp)


@dataclass(frozen=True)
class LowerWorkspacesPass(FunctionPass):
    name = "asc-lower-workspaces"

    offset: int = 0

    def __post_init__(self) -> None:
        check_range("offset", self.offset, 0, 2**30)
        if self.offset % BLOCK_BYTES:
            raise ValueError(f"offset must be a multiple of {BLOCK_BYTES}, not {self.offset}")

    def rewrite(self, function: func.FuncOp) -> bool:
        workspaces = [each for each in place_buffers(function) if each.space == WORKSPACE]
        if workspaces:
            settle_open_layouts(function)
            emitter = Emitter(Indices(function))
            for placement in workspaces:
                _lower(emitter, placement, self.offset)
        function.attributes.pop(ALIGNMENT_ATTR, None)
        return bool(workspaces)

"""The layout, size and place of each on-chip buffer."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import cast

from xdsl.dialects import func, memref, scf
from xdsl.ir import Operation, SSAValue

from ..dialects import asc, ascv
from ..dialects.layout import Layout, align_up
from ..dialects.memory import (
    GLOBAL_MEMORY,
    declared_layout,
    element_bytes,
    is_buffer,
    memref_type,
    name_of,
    space_of,
)
from ..targets.chips import BLOCK_BYTES, Chip
from .lifetimes import lifetimes, loops_around
from .structure import function_around, launch_around, ops_in

_ALTERNATIVES = scf.IfOp | scf.IndexSwitchOp | asc.LaunchOp


def users_of(buffer: SSAValue) -> list[Operation]:
    """The ops that use the contents of `buffer`."""
    return [use.operation for use in buffer.uses if not isinstance(use.operation, memref.DimOp)]


def is_logical(op: Operation) -> bool:
    return isinstance(op, ascv.LogicalAccessOperation | asc.CopyOp)


def is_private(buffer: SSAValue) -> bool:
    """Whether nothing can tell the layout: the buffer is our own, and indexed only logically."""
    return isinstance(buffer.owner, asc.AllocOp) and all(map(is_logical, users_of(buffer)))


def layout_of(buffer: SSAValue) -> Layout | None:
    """The declared layout. Until a pass chooses one, an open buffer is dense, with the axis of its
    lanes innermost and padded to whole blocks."""
    if not (isinstance(buffer.owner, asc.AllocOp) and buffer.owner.is_open and is_private(buffer)):
        return declared_layout(buffer)
    shape, stride = list(memref_type(buffer).get_shape()), element_bytes(buffer)
    if not shape:
        return declared_layout(buffer)
    axes = [op.axis for op in users_of(buffer) if isinstance(op, ascv.LogicalAccessOperation)]
    inner = max(sorted(axes), key=axes.count, default=len(shape) - 1)
    shape[inner] = align_up(shape[inner], BLOCK_BYTES // stride)
    strides = [0] * len(shape)
    for axis in (inner, *(axis for axis in reversed(range(len(shape))) if axis != inner)):
        strides[axis], stride = stride, stride * shape[axis]
    return Layout.strided(shape, strides)


@dataclass(frozen=True)
class Placement:
    buffer: SSAValue
    space: str
    address_bytes: int
    size_bytes: int
    """Of all its slots."""
    slots: int = 1
    apart_bytes: int | None = None
    """From the start of one slot to that of the next, unless they lie end to end."""

    @property
    def name(self) -> str:
        return name_of(self.buffer)

    @property
    def slot_bytes(self) -> int:
        return self.size_bytes // self.slots

    @property
    def end_bytes(self) -> int:
        return self.span(self.slots - 1).stop

    def span(self, slot: int) -> range:
        start = self.address_bytes + slot * (self.apart_bytes or self.slot_bytes)
        return range(start, start + self.slot_bytes)

    @property
    def spans(self) -> list[range]:
        if self.apart_bytes is None:
            return [range(self.address_bytes, self.end_bytes)]
        return list(map(self.span, range(self.slots)))

    def overlaps(self, other: "Placement") -> bool:
        pairs = product(self.spans, other.spans if self.space == other.space else ())
        return any(max(a.start, b.start) < min(a.stop, b.stop) for a, b in pairs)


def _placement(chip: Chip, buffer: SSAValue, address_bytes: int) -> Placement | None:
    if (space := space_of(buffer)) == GLOBAL_MEMORY or (layout := layout_of(buffer)) is None:
        return None
    alloc = buffer.owner if isinstance(buffer.owner, asc.AllocOp) else None
    slots, apart = (alloc.slot_count, alloc.apart) if alloc else (1, None)
    alignment_bytes = chip.spaces[space].alignment_bytes
    size_bytes = slots * align_up(layout.size_bytes(element_bytes(buffer)), alignment_bytes)
    return Placement(
        buffer, space, address_bytes, size_bytes, slots, apart.value.data if apart else None
    )


def place_buffers(function: func.FuncOp) -> list[Placement]:
    """The on-chip arguments lie end to end from 0, and an allocation where it says.

    Those that do not say follow, end to end, except that launches share memory, as do the arms of
    a branch.
    """
    found: dict[SSAValue, Placement] = {}

    def put(buffer: SSAValue, ends: Counter[str], address_bytes: int | None = None) -> None:
        start = ends[space_of(buffer)] if address_bytes is None else address_bytes
        if (placement := _placement(asc.chip_of(function), buffer, start)) is not None:
            found[buffer] = placement
            ends[placement.space] = max(ends[placement.space], placement.end_bytes)

    def put_within(op: Operation, ends: Counter[str]) -> None:
        before = ends.copy()
        for region in op.regions:
            own = before.copy() if isinstance(op, _ALTERNATIVES) else ends
            for inner in (inner for block in region.blocks for inner in block.ops):
                if type(inner) is asc.AllocOp and inner.buffer not in found:
                    put(inner.buffer, own)
                elif inner.regions and not isinstance(inner, asc.VectorFunctionOp):
                    put_within(inner, own)
            if not isinstance(op, asc.LaunchOp):
                ends |= own

    ends, arguments = Counter[str](), list(filter(is_buffer, function.args))
    allocations = ops_in(function, asc.AllocOp)
    for argument in arguments:
        put(argument, ends)
    for alloc in allocations:
        if alloc.address_bytes is not None:
            put(alloc.buffer, ends, alloc.address_bytes)
    put_within(function, ends)
    buffers = (*arguments, *(alloc.buffer for alloc in allocations))
    return [found[buffer] for buffer in buffers if buffer in found]


def used_bytes(placements: Iterable[Placement], space: str) -> int:
    return max((each.end_bytes for each in placements if each.space == space), default=0)


UB_SPARE_BYTES = 4096
"""What the sizes of tiles leave for padding, and for further slots of small buffers."""


def spare_slots(alloc: asc.AllocOp, spare_bytes: int = UB_SPARE_BYTES) -> int:
    """How many more of this buffer would fit beside all others of its launch."""
    function = function_around(alloc)
    scope = launch_around(alloc) or function
    space, chip = space_of(alloc.buffer), asc.chip_of(function)
    arguments = filter(is_buffer, function.args if scope is function else ())
    buffers = (*arguments, *(op.buffer for op in ops_in(scope, asc.AllocOp)))
    beside = [p for b in buffers if space_of(b) == space and (p := _placement(chip, b, 0))]
    if space != "ub":  # Products that follow each other in loops of their own can share the cube.
        lives, loops = lifetimes(scope), loops_around(alloc)[:1]
        beside = [
            p
            for p in beside
            if lives[p.buffer].meets(lives[alloc.buffer])
            or loops_around(cast(Operation, p.buffer.owner))[:1] == loops
        ]
    free_bytes = chip.spaces[space].usable_bytes - sum(p.size_bytes for p in beside)
    own_bytes = next((p.slot_bytes for p in beside if p.buffer is alloc.buffer), 0)
    return max(free_bytes - spare_bytes * (space == "ub"), 0) // max(own_bytes, 1)

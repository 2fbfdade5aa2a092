"""Buffers that do not fit, and what would."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod

from xdsl.dialects import func
from xdsl.ir import Operation

from ..dialects import asc
from ..dialects.diagnostics import Diagnostic
from ..dialects.layout import Mode, Size, align_up
from ..targets.chips import BLOCK_BYTES
from .buffers import Placement, layout_of, used_bytes
from .memory_plan import MemoryPlanner

_Fits = Callable[[Sequence[Placement]], bool]


@dataclass(frozen=True)
class _Knob:
    """What sizes a buffer: each `granule` of an extent takes `stride_bytes`."""

    label: str
    extent: int
    granule: int
    stride_bytes: int

    def turned(self, placement: Placement, extent: int) -> Placement:
        size_bytes = align_up(-(-extent // self.granule) * self.stride_bytes, BLOCK_BYTES)
        return replace(placement, size_bytes=size_bytes * placement.slots)


def _knob(placement: Placement) -> _Knob | None:
    if (layout := layout_of(placement.buffer)) is None:
        return None
    if layout.within_bytes is not None:
        return _Knob("the size in bytes", layout.within_bytes, 1, 1)
    if layout.axes == ((Mode(Size(placement.slot_bytes), Size(1)),),):  # As lowering leaves it.
        return _Knob("the size in bytes", placement.slot_bytes, 1, 1)
    largest, knobs = dict(layout.bounds), list[_Knob]()
    for axis, modes in enumerate(layout.axes):
        *inner, outer = (mode.extent.value(largest) for mode in modes)
        if outer > 1:
            stride_bytes = modes[-1].stride_bytes.value(largest)
            knobs.append(_Knob(f"axis {axis}", outer * prod(inner), prod(inner), stride_bytes))
    outermost = max(knobs, key=lambda knob: knob.stride_bytes, default=None)
    # Where the digits of two axes interleave, no one extent sets the size.
    if outermost and outermost.turned(placement, outermost.extent) != placement:
        return _Knob("the size in bytes", placement.slot_bytes, 1, 1)
    return outermost


def _at_depth(held: Sequence[Placement], depth: int) -> list[Placement]:
    slots = ((each, min(each.slots, depth)) for each in held)
    return [replace(each, size_bytes=each.slot_bytes * n, slots=n) for each, n in slots]


def _shallower(held: Sequence[Placement], fits: _Fits, extra_bytes: int) -> Iterator[str]:
    if extra_bytes <= 0:
        return
    blame = f"multi-buffering adds {extra_bytes:,} B"
    for depth in reversed(range(1, max(each.slots for each in held))):
        if fits(_at_depth(held, depth)):
            yield f"{blame}: they fit with asc-multi-buffer{{depth={depth}}}"
            return
    yield f"{blame}, but they do not fit without it either"


def _smaller(held: Sequence[Placement], fits: _Fits, room_bytes: int) -> Iterator[str]:
    """Shrink the largest buffer and those of the same extent; then more, all in proportion."""
    by_size = sorted(held, key=lambda each: -each.size_bytes)
    knobs = {each: knob for each in by_size if (knob := _knob(each)) is not None}
    extents = list(dict.fromkeys(knob.extent for knob in knobs.values()))

    def scaled(extent: int, leading: int) -> int:
        return max(extent * leading // extents[0], 1)

    def overflow(chosen: Sequence[int], leading: int) -> bool:
        return not fits(
            [
                knob.turned(each, scaled(knob.extent, leading))
                if (knob := knobs.get(each)) is not None and knob.extent in chosen
                else each
                for each in held
            ]
        )

    for chosen in (extents[:count] for count in range(1, len(extents) + 1)):
        candidates = range(1, min(extents[0], room_bytes + 1))
        leading = bisect_left(candidates, True, key=lambda n, c=chosen: overflow(c, n))
        if leading and (2 * leading >= extents[0] or chosen == extents):
            changes: dict[tuple[str, int], list[str]] = {}
            for each, knob in knobs.items():
                if knob.extent in chosen:
                    changes.setdefault((knob.label, knob.extent), []).append(f"%{each.name}")
            yield "they fit if " + ", and ".join(
                f"{label} of {', '.join(dict.fromkeys(names))} shrinks from {extent:,} to "
                f"{scaled(extent, leading):,}"
                for (label, extent), names in changes.items()
            )
            return


def _report(function: func.FuncOp, held: Sequence[Placement], space: str, room: int) -> str:
    planner, used = MemoryPlanner(function), used_bytes(held, space)

    def planned_bytes(placements: Sequence[Placement]) -> int:
        return used_bytes(planner.plan(placements, keep_addresses=False), space)

    def fits(placements: Sequence[Placement]) -> bool:
        return planned_bytes(placements) <= room

    width = max(len(placement.name) for placement in held)
    lines = [
        f"the buffers take {used:,} B of {space.upper()}, which has {room:,} B to use; shrink a "
        f"tile or drop a buffer to free {used - room:,} B",
        *dict.fromkeys(
            f"%{p.name:<{width}} {p.size_bytes:>9,} B at {p.address_bytes:,}"
            + (f" ({p.slots} slots of {p.slot_bytes:,} B)" if p.slots > 1 else "")
            for p in held
        ),
    ]
    if fits(held):
        return "\n  ".join([*lines, "they fit if asc-plan-memory chooses every address"])
    extra_bytes = planned_bytes(held) - planned_bytes(_at_depth(held, 1))
    return "\n  ".join([*lines, *_shallower(held, fits, extra_bytes), *_smaller(held, fits, room)])


def overflows(function: func.FuncOp, placements: Sequence[Placement]) -> list[Diagnostic]:
    """An error, with a table of buffers and the remedies, for each space that is too small."""
    errors: list[Diagnostic] = []
    for name, space in asc.chip_of(function).spaces.items():
        held = [placement for placement in placements if placement.space == name]
        if used_bytes(held, name) > space.usable_bytes:
            first = next(p.buffer.owner for p in held if p.end_bytes > space.usable_bytes)
            at = first if isinstance(first, Operation) else function
            message = _report(function, held, name, space.usable_bytes)
            errors.append(Diagnostic.at(at, "error", f"{name}-overflow", message))
    return errors

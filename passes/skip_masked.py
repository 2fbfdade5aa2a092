"""`asc-skip-masked`: narrow a loop to the trips in which a mask lets something through.

    for j in 0..columns:                          for j in 0..min(columns, row + 1):
      p = select(i >= j, exp(s), 0)       ->        p = select(i >= j, exp(s), 0)
      y += p v                                      y += p v

The mask stays, for the trips that it cuts through. A loop's state may come to rest only in its
first trip, as a running maximum with a floor does. That trip then always runs.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

from xdsl.dialects import func, scf
from xdsl.ir import Operation

from ..analysis.expr import ONE, ZERO, Expr, call, ceil_div
from ..analysis.indices import Indices
from ..analysis.masks import Mask, Window, masks_in
from ..analysis.ranges import Range, scalar_range
from ..analysis.structure import counter_of, ops_in
from ..dialects import asc
from ..dialects.diagnostics import Position, remark
from .base import DeclinedError, FunctionPass
from .emitter import Emitter
from .idle_trips import Trip


def _later_effect(
    indices: Indices, loop: scf.ForOp, fills: Mapping[Operation, int | Range]
) -> str | None:
    return Trip(indices, loop, fills, Trip(indices, loop, {}).lasting()).effect()


def _blame_on_fill(indices: Indices, loop: scf.ForOp, masks: Sequence[Mask]) -> str:
    """For the end of the remark, if the trips would be idle with -inf for the fill."""
    infinite = Range(-math.inf, -math.inf)
    if _later_effect(indices, loop, {mask.select: infinite for mask in masks}):
        return ""
    fills = (scalar_range(mask.select.operands[mask.fill]) for mask in masks)
    fill = max(fills, key=lambda each: each.greatest)
    what = f"is the finite {fill}" if fill.least == fill.greatest else "may be finite"
    return f", since the mask's fill {what}; with a fill of -inf those trips would be skipped"


def _needs_first_trip(indices: Indices, loop: scf.ForOp, masks: Sequence[Mask]) -> bool:
    """Raises `DeclinedError` if a later trip that is all masked may have an effect too."""
    fills = {mask.select: mask.fill for mask in masks}
    if Trip(indices, loop, fills).effect() is None:
        return False
    if effect := _later_effect(indices, loop, fills):
        raise DeclinedError(f"in such a trip {effect}{_blame_on_fill(indices, loop, masks)}")
    return True


def _narrow(emitter: Emitter, loop: scf.ForOp, window: Window, keeps_first: bool) -> None:
    indices = emitter.indices
    start, stop, step = indices.start(loop), indices.stop(loop), indices.step(loop)
    if window.greatest is not None:
        reach = call("max", window.greatest + 1 - start, ONE if keeps_first else ZERO)
        stop = call("min", stop, start + emitter.pin(reach, int(keeps_first), loop, "reach"))
    if window.least is not None:
        hidden = ceil_div(window.least - start, step) - int(keeps_first)
        shift = emitter.pin(call("max", hidden, ZERO), 0, loop, "skipped") * step
        if keeps_first:
            stop = call("max", stop - shift, call("min", stop, start + 1))
            _jump_after_first(emitter, loop, shift)
        else:
            loop.operands[0] = emitter.index(start + shift, loop, "start")
    loop.operands[1] = emitter.index(stop, loop, "stop")
    indices.loop_changed(loop)


def _jump_after_first(emitter: Emitter, loop: scf.ForOp, shift: Expr) -> None:
    counter, top = counter_of(loop), next(iter(loop.body.ops))
    uses, start = list(counter.uses), emitter.indices.start(loop)
    past = Expr.of(counter) - start
    moved = emitter.pin(past + call("select", -past, ZERO, shift), 0, top, "moved")
    value = emitter.index(start + moved, top, counter.name_hint)
    for use in uses:
        use.operation.operands[use.index] = value


@dataclass(frozen=True)
class SkipMaskedPass(FunctionPass):
    name = "asc-skip-masked"

    def rewrite(self, function: func.FuncOp) -> bool:
        narrowed, used = list[scf.ForOp](), set[Operation]()
        declined: dict[Operation, tuple[scf.ForOp, DeclinedError]] = {}
        indices = Indices(function)
        for loop in ops_in(function, scf.ForOp)[::-1]:
            if any(inner.parent_op() is loop for inner in narrowed):
                continue
            by_window: dict[Window, list[Mask]] = {}
            for mask in masks_in(indices, loop):
                by_window.setdefault(mask.window, []).append(mask)
            idle: list[tuple[Window, bool]] = []
            for window, masks in by_window.items():
                try:
                    idle.append((window, _needs_first_trip(indices, loop, masks)))
                    used.update(mask.select for mask in masks)
                except DeclinedError as reason:
                    # A loop within the vector cores' part is only over blocks of the trip's tile.
                    if not asc.is_beside_cube(loop):
                        declined.setdefault(masks[0].select, (loop, reason))
            if idle:
                window = reduce(Window.__and__, (window for window, _ in idle))
                _narrow(Emitter(indices), loop, window, any(needs for _, needs in idle))
                narrowed.append(loop)
                indices = Indices(function)
        for select, (loop, reason) in declined.items():
            if select not in used:
                hidden = f"the trips that the mask on line {Position.of(select).line} hides"
                remark(loop, self.name, f"this loop also runs {hidden}: {reason}")
        return bool(narrowed)

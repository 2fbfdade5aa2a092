"""How large the tiles of a group are.

All tiles of a group share one number of `elements`: the most that the steps along its axes may
multiply to. The axes take their share of it in turn. With run-time extents they do so at run time,
so that short rows come many to a tile and long ones few.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ..analysis.expr import Expr
from ..analysis.subscripts import Digit
from ..dialects.layout import align_up
from ..dialects.memory import width_bytes
from ..targets.chips import BLOCK_BYTES, REGISTER_BYTES
from .tile_plan import Tile, TilePlan, tiles_of

MOST_ELEMENTS = 2**15
_MOST_GATHERED = 2**16
"""Gathers of narrow elements have 16-bit indices."""
_F32_LANES = REGISTER_BYTES // 4
_MOST_ROWS = 512
_MOST_TRANSPOSED_ROWS = 256
_MOST_AXES = 3
"""Hardware Loops nest 4 deep, and a grouped reduction adds a level."""


@dataclass(frozen=True)
class AxisRules:
    least: int
    """Of the extent."""
    greatest: float
    padding: int
    """A step takes room as if it were a multiple of this."""
    granule: int
    """A step that cuts the axis is a multiple of this."""
    cap: int

    @property
    def reserve(self) -> int:
        return align_up(int(min(max(self.greatest, 1), self.granule)), self.padding)

    def room(self, elements: int) -> int:
        """The longest step that takes no more than `elements`."""
        elements = min(elements, self.cap)
        if (
            self.greatest <= elements // self.padding * self.padding
            or self.greatest <= self.granule
        ):
            return max(int(self.greatest), 1)
        return max(elements // self.granule, 1) * self.granule


class Sizer:
    """`is_streamed` says that the inner axes come in chunks, in a loop of their own.

    With `fills_registers`, a cut along the lanes leaves whole registers.
    """

    def __init__(
        self,
        plan: TilePlan,
        bounds: Callable[[Expr], tuple[int | None, int | None]],
        is_streamed: bool,
        fills_registers: bool,
    ):
        self.plan, self.is_streamed = plan, is_streamed
        wide = [tile for tile in plan.tiles if len(tile.axes) > 1]
        full = [
            t
            for t in plan.tiles
            if t.digits and len(t.axes) == max(len(x.axes) for x in plan.tiles)
        ]
        adjacent = list(dict.fromkeys(tile.digits[0].loop for tile in full))
        # A row that is reduced in order takes one lane, so a tile needs a register's worth of rows.
        outer = [axis for axis in plan.order if axis not in plan.inner]
        across = outer[:1] if plan.is_in_order and outer[:1] != plan.order[:1] else []
        self.is_transposing = len(adjacent + across) > 1 or any(
            d.modulus for t in plan.tiles for d in t.digits
        )
        """Strided accesses need fixed strides, so such tiles do not adapt to the extents."""
        first = plan.order[:1]
        self.order = sorted(
            plan.order,
            key=lambda axis: (axis not in plan.inner, self.is_transposing and axis in first),
        )
        self.rules: dict[int, AxisRules] = {}
        moving = 0
        for axis in self.order:
            least, greatest = bounds(plan.extents[axis])
            digits = [d for t in plan.tiles for d in t.digits if d.loop == axis]
            leading = [t for t in wide if t.digits[0].loop == axis and t.digits[0].group == 1]
            padding = math.lcm(
                *(t.digits[0].modulus or BLOCK_BYTES // t.step_bytes for t in leading)
            )
            widths = [width_bytes(t.element) for t in full if t.digits[0].loop == axis]
            lanes = REGISTER_BYTES // max(2, *widths) if widths and fills_registers else 1
            lanes = _F32_LANES if axis in across and fills_registers else lanes
            granule = math.lcm(padding, lanes, *(d.group * (d.modulus or 1) for d in digits))
            cap = MOST_ELEMENTS if axis in first else _MOST_ROWS
            if axis not in first and (self.is_transposing or axis in adjacent):
                cap = _MOST_TRANSPOSED_ROWS
            moving += greatest != 1
            self.rules[axis] = AxisRules(
                max(least or 0, 0),
                math.inf if greatest is None else greatest,
                padding,
                granule,
                max(cap if moving <= _MOST_AXES else 1, granule),
            )

    def reserved_after(self, axis: int) -> int:
        later = self.order[self.order.index(axis) + 1 :]
        return math.prod(self.rules[each].reserve for each in later)

    def is_fixed(self, axis: int) -> bool:
        """Whether the step is the same for any extent."""
        is_only_inner = self.is_streamed and list(self.plan.inner) == [axis]
        return self.is_transposing or is_only_inner

    def steps(self, elements: int) -> dict[int, tuple[int, int]]:
        """The least and the greatest room that the step of each axis takes."""
        steps, (fewest, most) = dict[int, tuple[int, int]](), (elements, elements)
        for axis in self.order:
            rules, reserved = self.rules[axis], self.reserved_after(axis)
            low, high = rules.room(fewest // reserved), rules.room(most // reserved)
            if not self.is_fixed(axis):
                low = min(max(rules.least, 1), low if low == high else rules.granule, low)
            steps[axis] = low, high
            fewest //= align_up(high, rules.padding)
            most //= align_up(low, rules.padding)
        return steps

    def size_bytes(self, tile: Tile, elements: int) -> tuple[int, int]:
        """With each axis at its greatest, and the most that the axes ever need together."""
        steps = self.steps(elements)
        rooms = [digit_room(digit, steps[digit.loop][1]) for digit in tile.digits] or [1]
        row_bytes, rows = align_up(rooms[0] * tile.step_bytes, BLOCK_BYTES), math.prod(rooms[1:])
        if rows == 1:
            return row_bytes, row_bytes
        # Short rows may be read across. `asc-pad-layout` then adds a block to each.
        if self.is_transposing or self.rules[tile.digits[0].loop].greatest < _F32_LANES:
            padded = (row_bytes + BLOCK_BYTES) * rows
            return padded, padded
        lacking = math.prod(
            align_up(low, self.rules[axis].padding)
            for axis, (low, _) in steps.items()
            if axis not in tile.axes
        )
        first, share = tile.digits[0], elements // lacking
        needed = share // first.group * tile.step_bytes
        if first.group > 1:  # Its rows are padded further than the steps allow for.
            least = align_up(steps[first.loop][0], self.rules[first.loop].padding)
            needed += min(rows, share // least) * (BLOCK_BYTES + tile.step_bytes)
        return row_bytes * rows, min(row_bytes * rows, align_up(needed, BLOCK_BYTES))

    def _copies(self, depth: int) -> Mapping[Tile, int]:
        """How many buffers each tile gets: one in each sweep, and `depth` if a loop copies it."""
        plan, counts = self.plan, dict.fromkeys(self.plan.tiles, 1)
        for tile in plan.tiles:
            if self.is_streamed and plan.is_streamed(tile):
                counts[tile] = sum(tile in tiles_of(sweep.tasks) for sweep in plan.sweeps())
            moves = tile.axes - (frozenset[int]() if self.is_streamed else plan.inner)
            if tile.place and (moves or not tile.is_input):
                counts[tile] *= depth
        for task in plan.tasks:
            given = {each for tile in tiles_of([task]) for each in tile.coordinates}
            repeats = len(plan.sweeps()) if self.is_streamed else 1
            counts.update((plan.ruler(loop), repeats) for loop in task.loops if loop not in given)
        return counts

    def elements(self, budget_bytes: int, depth: int, at_most: int) -> int | None:
        """The most that fit, or None if not even the least tile does."""
        counts, least = self._copies(depth), math.prod(r.reserve for r in self.rules.values())

        def overflows(elements: int) -> bool:
            sizes = {tile: self.size_bytes(tile, elements)[1] for tile in counts}
            return sum(size * counts[tile] for tile, size in sizes.items()) > budget_bytes or any(
                size > _MOST_GATHERED * width_bytes(tile.element) for tile, size in sizes.items()
            )

        choices = range(least, max(at_most, least) + 1, least)
        fitting = bisect_left(choices, True, key=overflows)
        return choices[fitting - 1] if fitting else None


def digit_room(digit: Digit, step: int) -> int:
    return digit.modulus or -(-step // digit.group)

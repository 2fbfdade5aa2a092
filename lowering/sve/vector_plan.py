"""Which loop of a box runs along the lanes, how the loops nest, and how many trips go together."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import cast

from xdsl.dialects import scf
from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, Block

from ...analysis.formulas import LOOKUP, PREVIOUS, READ, Formula, in_order
from ...dialects import sve
from ...targets.a64fx import A64FX, VECTOR_BYTES
from .math_recipes import RECIPES
from .math_terms import Constants, Terms
from .vector_boxes import Box, Place
from .vector_lookups import FIRST_LANE, in_lanes, row_start
from .vector_selection import SHIFTS, function_of, register_of

# Rough cycles, which only have to rank the loops.
_GATHER_CYCLES_PER_LANE, _SCATTER_CYCLES_PER_LANE, _CROSSING_CYCLES = 0.7, 2, 4
_USUAL_EXTENT = 256

_MOST_IN_FLIGHT, _MOST_GATHERED = 8, 4
_FUNCTION_TEMPORARIES = 2
_SPARE_REGISTERS = 2
"""For the moves that the C compiler adds."""

Bounds = Mapping[int, int | None]
"""The most trips of each loop, if that is known."""


@dataclass(frozen=True)
class Plan:
    slot_bytes: int
    """Of a lane. A narrower value lies in its low bytes."""
    lane_loop: int | None
    """With None, one lane does all."""
    order: Sequence[int]
    """Outermost first, with the reduced loops last."""
    most_in_flight: int

    @property
    def lanes(self) -> int:
        return VECTOR_BYTES // self.slot_bytes

    def is_hoisted(self, formula: Formula) -> bool:
        """Whether it stays the same in the innermost loop."""
        return bool(self.order) and not formula.recurs and self.order[-1] not in formula.loops


def _slot_bytes(box: Box, lane_loop: int | None) -> int:
    """That of the widest value. Where a row starts is no work of the lanes, unless gathered."""

    def is_apart(formula: Formula) -> bool:
        if formula.name != FIRST_LANE:
            return formula.is_uniform
        return all(each.name != LOOKUP for each in in_order([formula]))

    varying = in_order(values := in_lanes(box.values, lane_loop), is_apart)
    gathers = (each for each in varying if each.name == LOOKUP and not each.access.index)
    held = (*varying, *values, *(each.operands[0] for each in gathers))
    return max((register_of(x, box.index_type).lane_bytes for x in held if x.type != i1), default=1)


def choose_plan(box: Box, bounds: Bounds) -> Plan:
    """The lanes take the loop with the fewest cycles for an element."""
    varying = [each for each in in_order(box.values) if not each.is_uniform]
    reads = [Place.of(each) for each in varying if each.name == READ]
    writes = [each.place for each in box.writes]
    lookups = [each for each in varying if each.name == LOOKUP]
    parallel = [loop for loop in box.extents if loop not in box.reduced]

    def strided(places: Sequence[Place], loop: int) -> list[Place]:
        return [each for each in places if each.stride(loop) not in (0, 1)]

    def gathers(loop: int) -> int:
        return sum(loop in each.loops and row_start(each, loop) is None for each in lookups)

    def plan_for(loop: int) -> Plan:
        apart = strided([*reads, *writes], loop)
        lane_bytes = max(_slot_bytes(box, loop), 4 if apart else 1)
        most, outer = (
            _MOST_GATHERED if apart or gathers(loop) else _MOST_IN_FLIGHT,
            [x for x in parallel if x != loop],
        )
        if loop in box.reduced:
            others = [x for x in box.reduced if x != loop]
            reduced = [loop, *others] if loop == box.lane_loop else [*others, loop]
            return Plan(lane_bytes, loop, [*outer, *reduced], most)
        # The loop that goes on through the lines of a gather runs inside that of the lanes. So do
        # all, if a row is a few vectors: its masks, and what rows share, then stay in registers.
        inside = [x for x in outer if any(each.stride(x) == 1 for each in apart)]
        if (bounds[loop] or math.inf) * lane_bytes <= _MOST_IN_FLIGHT * VECTOR_BYTES and not apart:
            inside = outer
        order = [*(x for x in outer if x not in inside), loop, *inside, *box.reduced]
        return Plan(lane_bytes, loop, order, most)

    def cycles(plan: Plan) -> float:
        loop = cast(int, plan.lane_loop)
        extent = max(bounds[loop] or _USUAL_EXTENT, 1)
        per_lane = _GATHER_CYCLES_PER_LANE * (len(strided(reads, loop)) + gathers(loop))
        per_lane += _SCATTER_CYCLES_PER_LANE * len(strided(writes, loop))
        total = (len(varying) + len(writes)) / A64FX.vector_pipes / min(
            plan.lanes, extent
        ) + per_lane
        if loop not in box.reduced:
            return total
        return total + _CROSSING_CYCLES / prod(bounds[x] or _USUAL_EXTENT for x in box.reduced)

    plans = [
        plan_for(loop)
        for loop in reversed(list(box.extents))
        if box.lane_loop in (None, loop) and (loop not in box.reduced or box.is_order_free)
        if all(each.stride(loop) is not None for each in (*reads, *writes))
    ]
    if not plans:
        return Plan(_slot_bytes(box, None), None, [*parallel, *box.reduced], 1)
    return min(plans, key=cycles)


@cache
def _constants_of(function: str, element: Attribute) -> int:
    """How many registers its expansion holds throughout."""
    floats = sve.VectorType(element)
    block = Block([end := scf.YieldOp()], arg_types=[sve.PredicateType(), floats])
    RECIPES[function](Terms(Constants(end), block.args[0], floats), block.args[1], "default")
    return sum(isinstance(op, sve.DuplicateOp) for op in block.ops)


def _registers(box: Box, plan: Plan, copies: Mapping[int, int]) -> int:
    """How many are live at most in the inner loop, if the copies take each step together."""

    def count(formula: Formula) -> int:
        own = (n for loop, n in copies.items() if formula.recurs or loop in formula.loops)
        return 0 if formula.type == i1 else prod(own)

    def is_outside(formula: Formula) -> bool:
        return formula.is_uniform or formula.name == PREVIOUS or plan.is_hoisted(formula)

    body = in_order(box.values, is_outside)
    # A constant count is part of the shift.
    used = [x for each in body for x in each.operands[: 1 if each.name in SHIFTS else None]]
    held = {each for each in (*used, *box.values) if is_outside(each) and not each.recurs}
    functions = {(name, each.type) for each in body if (name := function_of(each))}
    constants = sum(_constants_of(*each) for each in functions)
    totals = sum(bool(each.start) for each in box.writes) * prod(copies.values())
    live, peak = {each for each in box.values if not is_outside(each)}, 0
    for formula in reversed(body):
        extra = _FUNCTION_TEMPORARIES * count(formula) if function_of(formula) else 0
        peak = max(peak, sum(map(count, live)) + extra)
        live = live - {formula} | {each for each in formula.operands if not is_outside(each)}
    return sum(map(count, held)) + constants + totals + peak


def fits(box: Box, plan: Plan, copies: Mapping[int, int], interleave: int) -> bool:
    """Whether so many trips of these loops may be in flight together."""
    if prod(copies.values()) > (interleave or plan.most_in_flight):
        return False
    room = A64FX.vector_registers - _SPARE_REGISTERS
    return interleave > 0 or _registers(box, plan, copies) <= room

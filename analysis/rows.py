"""Footprints as lint sees them: in rows and columns, and without junk lanes.

isl can't multiply a counter by a run-time pitch, so to it `row * pitch + column` is anywhere.
These footprints take such an offset apart, and assume that an access stays in its row. That suits
a warning, but no pass may rely on it.
"""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cache

from xdsl.ir import Operation, SSAValue, Use
from xdsl.traits import IsTerminator

from ..dialects import asc, ascv
from ..targets.chips import REGISTER_BYTES
from .addressing import Runs, reach_of
from .expr import Expr, Monomial, Symbol
from .footprints import Footprints
from .indices import Indices, varies_in
from .sets import NOTHING, Bounds, Set, union
from .structure import (
    Loop,
    accesses_in,
    carried_by,
    defining_block,
    enables_every_lane,
    enclosing_vector_loops,
)

_RUN = Symbol("run")
_DIGITS = [Symbol(f"digit{level}") for level in range(4)]
_KEEPS_LANES = (
    ascv.LanewiseOperation
    | ascv.ConvertOperation
    | ascv.SelectOp
    | ascv.BitcastOp
    | ascv.MaskAndOp
    | ascv.MaskOrOp
    | ascv.MaskXorOp
    | ascv.MaskNotOp
)


def _carriers(use: Use) -> list[SSAValue]:
    """What stands for a value that goes into a loop, or on to its next trip."""
    user = use.operation
    loop = user.parent_op() if user.has_trait(IsTerminator) else user
    if not isinstance(loop, Loop):
        return []
    position = use.index - len(user.operands)
    return [carried_by(loop)[position], loop.results[position]]


def _masks_of_use(load: ascv.AccessOperation) -> set[SSAValue] | None:
    """Masks that between them enable every loaded lane that matters, if there are such."""
    slot_bytes, masks = load.mask_lane_bytes, set[SSAValue]()
    pending, seen = list[SSAValue](load.results), set[Operation | SSAValue]()
    while pending:
        for use in pending.pop().uses:
            user = use.operation
            if carriers := _carriers(use):
                pending += [value for value in carriers if value not in seen]
                seen.update(carriers)
                continue
            if isinstance(user, ascv.AccessOperation):
                mask, lane_bytes = user.governing_mask, user.mask_lane_bytes
            elif isinstance(user, _KEEPS_LANES | ascv.ReduceOperation):
                mask = user.operands[-1]
                lane_bytes = (
                    user.register.lane_bytes if isinstance(user, ascv.ComputeOperation) else 1
                )
            else:
                return None
            if lane_bytes > slot_bytes:
                return None
            if (
                mask is not None
                and isinstance(mask.owner, ascv.MaskOperation)
                and not enables_every_lane(mask, slot_bytes)
                and defining_block(mask).is_ancestor(load)
                and not (isinstance(user, ascv.SelectOp) and use.index == 1)
            ):
                masks.add(mask)
            elif not isinstance(user, _KEEPS_LANES):
                return None
            elif user not in seen:
                seen.add(user)
                pending += user.results
    return masks or None


def _start(runs: Runs) -> Expr:
    return runs.first_bytes + (0 if runs.count == 1 else runs.pitch_bytes * Expr.of(_RUN))


def _divided(expr: Expr, divisor: Expr) -> tuple[Expr, Expr]:
    """The quotient and remainder of polynomials, by the divisor's leading term."""
    leading, factor = max(divisor.terms.items(), key=lambda term: len(term[0]))
    quotient = Expr(
        (tuple((Counter(monomial) - Counter(leading)).elements()), coefficient // factor)
        for monomial, coefficient in expr.terms.items()
        if Counter(leading) <= Counter(monomial) and coefficient % factor == 0
    )
    return quotient, expr - quotient * divisor


class RowFootprints(Footprints):
    """For the accesses of one vector function."""

    def __init__(self, indices: Indices, vf: asc.VectorFunctionOp):
        super().__init__(indices)
        self._vf, self._accesses = vf, accesses_in(vf)
        self._pitches = cache(self._find_pitches)

    def _run_time_strides(self, offset: Expr) -> Iterator[Expr]:
        """What each counter is multiplied by, where that is not a constant."""
        strides: dict[Monomial, Expr] = {}
        for monomial, coefficient in offset.terms.items():
            moving = tuple(a for a in monomial if a is _RUN or varies_in(Expr.of(a), self._vf))
            fixed = tuple(atom for atom in monomial if atom not in moving)
            strides[moving] = strides.get(moving, Expr()) + Expr([(fixed, coefficient)])
        return (stride for moving, stride in strides.items() if moving and stride.constant is None)

    def _find_pitches(self, buffer: SSAValue) -> list[Expr]:
        """The bytes in a row, then the rows in a plane, and so on."""
        offsets = [
            _start(shape)
            for op in self._accesses
            if op.buffer is buffer
            for shape in reach_of(self.indices, op, None)[0]
            if isinstance(shape, Runs)
        ]
        pitches: list[Expr] = []
        while len(pitches) + 1 < len(_DIGITS) and (
            strides := [stride for offset in offsets for stride in self._run_time_strides(offset)]
        ):
            stride = min(strides, key=lambda each: each.size)
            unit = stride.split_multiples(math.gcd(*stride.terms.values()))[0]
            rows = [_divided(offset, unit)[0] for offset in offsets]
            pitches.append(unit * math.gcd(*(c for row in rows for c in row.terms.values())))
            offsets = [_divided(offset, pitches[-1])[0] for offset in offsets]
        return pitches

    def _of_rows(self, op: ascv.AccessOperation, runs: Runs) -> Set:
        points = self.solver.in_range(Expr.of(_RUN), 0, runs.count, self.indices.context(op))
        rest, length, pitches = _start(runs), runs.length_bytes, self._pitches(op.buffer)
        is_flat = _divided(rest, pitches[0])[0] == 0
        end = rest + length - (0 if op.is_store else REGISTER_BYTES)  # A load may end in junk.
        if is_flat and not self.solver.at_most(pitches[0] + 1, end, points).is_empty():
            return self.indices.context(op)  # It knows nothing of rows, so it may be in any.
        for digit, pitch in zip(_DIGITS, (*pitches, None), strict=False):
            rest, place = (rest, rest) if pitch is None else _divided(rest, pitch)
            points = self.solver.in_range(Expr.of(digit), place, place + length, points)
            length = Expr.of(1)
        return self.solver.forget(points, lambda leaf: leaf is _RUN)

    def _under(self, op: ascv.AccessOperation, mask: SSAValue | None) -> tuple[Set, bool]:
        if not self._pitches(op.buffer):
            return super().of_access(op, mask)
        (runs, *_), exact = reach_of(self.indices, op, mask)
        if not isinstance(runs, Runs):
            return self.indices.context(op), False
        return self._of_rows(op, runs), exact

    def _is_updated(self, op: ascv.AccessOperation) -> bool:
        """Whether the loops around `op` both load from its buffer and store to it."""
        loops = enclosing_vector_loops(op)
        own = (each for each in accesses_in(loops[-1]) if each.buffer is op.buffer) if loops else ()
        return len({each.is_store for each in own}) == 2

    def of_access(self, op: ascv.AccessOperation, mask: SSAValue | None = None) -> tuple[Set, bool]:
        if isinstance(op, ascv.IndexedOperation) and self._is_updated(op):
            return NOTHING, False  # Its lanes cross rows, which this view can't follow.
        if op.is_store or (masks := _masks_of_use(op)) is None:
            return self._under(op, mask)
        return union(self._under(op, each)[0] for each in masks), False

    def hull(self, buffer: SSAValue, cells: Set) -> list[Bounds]:
        if not (pitches := self._pitches(buffer)):
            return super().hull(buffer, cells)
        return [self.solver.bounds(Expr.of(digit), cells) for digit in _DIGITS[: len(pitches) + 1]]

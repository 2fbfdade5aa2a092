"""Several short groups in one vector.

    for each group g, and each i < 7:   ->   for each pair of groups, and each lane l < 14:
      f(w[g], x[7 g + i], i)                   f(tbl(w[2 g ..], l / 7), x[14 g + l], l mod 7)

Each lane keeps its place in a group from one vector to the next, so whatever follows from that
place is computed outside the loop over the groups.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import cast

from xdsl.dialects.builtin import IndexType, i1
from xdsl.ir import Operation, SSAValue

from ...analysis.expr import ZERO, Expr
from ...analysis.formulas import (
    COUNTER,
    LOOKUP,
    READ,
    SCALAR,
    Formula,
    counter,
    in_order,
    rewritten,
)
from ...analysis.indices import Indices
from ...analysis.slices import unpinned
from ...dialects.memory import width_bytes
from ...passes.packed_floats import wrapped_remainder
from ...targets.a64fx import VECTOR_BYTES
from .vector_boxes import Box, Place, symbol
from .vector_forms import TABLE

_FRACTION_BITS = 16
"""A reciprocal with so many divides the number of any lane exactly."""


def _has_form(formula: Formula, form: Formula) -> bool:
    """Whatever flags its ops have."""
    if formula is form or (formula.name, formula.type) != (form.name, form.type):
        return formula is form
    if not form.operands:
        return formula.detail == form.detail
    return all(map(_has_form, formula.operands, form.operands))


class _Groups:
    """The loop `outer` counts groups of `size` trips of the loop `inner`."""

    def __init__(
        self, indices: Indices, op: Operation, box: Box, outer: int, inner: int, size: int
    ):
        self._indices, self._op, self._box = indices, op, box
        self._outer, self._inner, self._size = outer, inner, size
        self._lanes = VECTOR_BYTES // width_bytes(box.index_type)
        self._together = self._lanes // size
        reads = (Place.of(each) for each in in_order(box.values) if each.name == READ)
        self._reads = list(dict.fromkeys(reads))

    def _expr(self, index: Formula) -> Expr | None:
        if index.name == COUNTER:
            return Expr.of(symbol(cast(int, index.detail)))
        if index.name == SCALAR:
            value = self._indices.expr(cast(SSAValue, index.detail))
            return unpinned(self._indices, value, self._indices.function)
        if index.number is not None:
            return Expr.of(int(index.number))
        if index.name not in ("arith.addi", "arith.muli"):
            return None
        a, b = map(self._expr, index.operands)
        if a is None or b is None:
            return None
        return a + b if index.name == "arith.addi" else a * b

    def _counts_from_a_group(self, index: Formula) -> bool:
        if self._inner not in index.loops or (value := self._expr(index)) is None:
            return False
        start = value - Expr.of(symbol(self._outer)) * self._size - Expr.of(symbol(self._inner))
        indices, at = self._indices, self._op
        return indices.at_most(0, start, at) and indices.is_multiple(start, self._size, at)

    def _without_remainders(self) -> list[Formula]:
        """A counter modulo the size is the inner one, as either of its expansions has it."""
        size, values = self._size, self._box.values
        indices = (each for each in in_order(values) if each.type == IndexType())
        forms = [
            form
            for index in filter(self._counts_from_a_group, indices)
            for form in (
                index - index.apply("arith.divui", size) * size,
                wrapped_remainder(index, size),
            )
        ]
        new = dict[Formula, Formula]()
        for old in in_order(values):
            new[old] = replace(old, operands=tuple(new[each] for each in old.operands))
            if any(_has_form(old, each) for each in forms):
                new[old] = counter(self._inner, old.origin).convert("arith.index_cast", old.type)
        return rewritten([new[each] for each in values])

    def _runs_on(self, place: Place) -> bool:
        """Whether the groups follow each other in it, or it does not change at all."""
        steps = place.stride(self._inner), place.stride(self._outer)
        return steps in ((1, self._size), (0, 0))

    def _record(self, place: Place) -> tuple[Place, int] | None:
        """If a group has a few adjacent elements, which are all read: the first, and how many."""
        step = place.stride(self._outer)
        count = step.constant if step is not None and place.stride(self._inner) == 0 else None
        if count is None or not 0 < count * self._together <= self._lanes:
            return None
        near = [
            replace(place, offset_bytes=place.offset_bytes + past * place.element_bytes)
            for past in range(1 - count, count)
        ]
        whole = (near[at : at + count] for at in range(count))
        return next(((x[0], count) for x in whole if all(each in self._reads for each in x)), None)

    def _divides_by_group(self, formula: Formula) -> bool:
        """With one group to a vector, a reciprocal spares that division."""
        loops = formula.operands[1].loops if formula.name == "arith.divf" else ()
        return self._outer in loops and self._inner not in loops

    def _can_share(self) -> bool:
        box, formulas = self._box, in_order(self._box.values)
        is_reduced = self._inner in box.reduced
        groups = self._indices.bounds(box.extents[self._outer], self._op)[1]
        shared = [each for each in self._reads if not self._runs_on(each)]
        return (
            self._together > 1
            and not box.firsts
            and (groups is None or groups >= self._together)
            and is_reduced == (self._outer in box.reduced)
            and (box.is_order_free or not is_reduced)
            and all(self._runs_on(each.place) for each in box.writes)
            and all(
                each.name != LOOKUP and (each.name, each.type) != (READ, i1) for each in formulas
            )
            and all(width_bytes(each.type) <= width_bytes(box.index_type) for each in box.values)
            and not any(map(self._divides_by_group, formulas))
            and bool(shared)
            and all(map(self._record, shared))
        )

    def _widened(self, place: Place) -> Place:
        outer = symbol(self._outer)
        moved = place.offset_bytes.substitute({outer: Expr.of(outer) * self._together})
        return replace(place, offset_bytes=moved)

    def _in_lanes(self, values: Sequence[Formula]) -> list[Formula]:
        outer, inner, size = self._outer, self._inner, self._size
        lane = counter(inner, self._op)
        group = (lane * -(-(2**_FRACTION_BITS) // size)).apply("arith.shrui", _FRACTION_BITS)

        @cache
        def records(first: Place, count: int) -> Place:
            along = Expr.of(symbol(inner)) * first.element_bytes
            offset_bytes, loops = self._widened(first).offset_bytes + along, (*first.loops, inner)
            return replace(
                first, offset_bytes=offset_bytes, loops=loops, lanes=count * self._together
            )

        def rule(formula: Formula) -> Formula:
            if formula.name == COUNTER and formula.detail in (outer, inner):
                is_outer = formula.detail == outer
                return formula * self._together + group if is_outer else lane - group * size
            if formula.name != READ:
                return formula
            place = Place.of(formula)
            if (record := self._record(place)) is None:
                return self._widened(place).read(formula)
            past_bytes = (place.offset_bytes - record[0].offset_bytes).constant or 0
            index = group * record[1] + past_bytes // place.element_bytes
            return records(*record).read(formula).apply(TABLE, index)

        def choosing_indices(formula: Formula) -> Formula:
            """A choice between elements of a record that is the same for all groups."""
            if formula.name != "arith.select":
                return formula
            test, a, b = formula.operands
            is_fixed = test.loops <= {inner} and not test.recurs
            if is_fixed and a.name == b.name == TABLE and a.operands[0] is b.operands[0]:
                return a.operands[0].apply(TABLE, a.operands[1].where(test, b.operands[1]))
            return formula

        return rewritten(rewritten(rewritten(values, rule)), choosing_indices)

    def boxes(self) -> Iterator[Box]:
        box, outer = self._box.with_values(self._without_remainders()), self._outer
        if not self._can_share():
            yield box
            return
        whole, rest = self._indices.divmod(box.extents[outer], Expr.of(self._together), self._op)
        writes = [
            replace(
                each,
                place=self._widened(each.place),
                value=value,
                start=each.start and self._in_lanes([each.start])[0],
            )
            for each, value in zip(box.writes, self._in_lanes(box.values), strict=True)
        ]
        extents = {**box.extents, outer: whole, self._inner: Expr.of(self._size * self._together)}
        yield replace(box, extents=extents, writes=writes, lane_loop=self._inner)
        if rest != ZERO:
            if outer in box.reduced:
                begun = [
                    replace(each, start=each.start and each.place.read(each.value))
                    for each in box.writes
                ]
                box = replace(box, writes=begun)
            firsts = {**box.firsts, outer: whole * self._together}
            yield replace(box, extents={**box.extents, outer: rest}, firsts=firsts)


def with_groups_together(indices: Indices, op: Operation, box: Box) -> Iterator[Box]:
    """What does the work of `box`. Groups that are left over get a vector each."""
    if len(box.groups) != 1:
        return iter([box])
    ((outer, inner, size),) = box.groups
    return _Groups(indices, op, box, outer, inner, size).boxes()

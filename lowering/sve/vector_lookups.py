"""Reads at computed indices, as gathers.

    x[a, b]  ->  the element a * stride + b past the start of x

Where only the lanes' counter moves that index along the lanes, as in `table[ids[i], j]`, a plain
load from a computed address does.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from typing import cast

from xdsl.dialects.builtin import IndexType, i8, i16, i32, i64
from xdsl.ir import SSAValue

from ...analysis.expr import Expr
from ...analysis.formulas import COUNTER, LOOKUP, Formula, in_order, rewritten, scalar
from ...dialects.diagnostics import InputError
from ...dialects.memory import name_of, width_bytes
from ..windows import Window
from .vector_boxes import Place, symbol

FIRST_LANE = "first_lane"
"""An index that all lanes share, as a scalar. A lookup from there reads consecutive elements."""

_MOST_PATHS = 8
_Guards = dict[tuple[Formula, bool], None]
"""Conditions, each with the value that it must have; a set that keeps its order."""


def with_flat_lookups(
    values: Sequence[Formula],
    window_of: Callable[[SSAValue], Window],
    value_of: Callable[[Expr], SSAValue],
) -> list[Formula]:
    """Each lookup gets one index, which counts elements, and the access of a `Place`."""

    def rule(lookup: Formula) -> Formula:
        if lookup.name != LOOKUP:
            return lookup
        window, width, terms = window_of(lookup.table), width_bytes(lookup.type), list[Formula]()
        for index, axis in zip(lookup.operands, window.axes, strict=True):
            stride, rest = axis.stride_bytes.split_multiples(width)
            if axis.period or rest != 0:
                message = f"can't gather from %{name_of(window.root)}: its strides are not even"
                raise InputError(lookup.origin, message)
            terms.append(index if stride == 1 else index * scalar(value_of(stride), lookup.origin))
        index = reduce(add, terms) if terms else lookup.constant(0, IndexType())
        place = Place(window.root, window.offset_bytes, width, ())
        return replace(lookup, operands=(index,), detail=place.read(lookup).access)

    return rewritten(values, rule)


def with_extended_indices(values: Sequence[Formula]) -> list[Formula]:
    """For indices of 64 bits. A load can do an `extsi` on its way."""

    def rule(index: Formula) -> Formula:
        if index.name != "arith.index_cast" or index.is_uniform:
            return index
        if (source := index.operands[0]).type not in (i8, i16, i32):
            return index
        return replace(index, operands=(source.convert("arith.extsi", i64),))

    return rewritten(values, rule)


def _addends(index: Formula) -> list[Formula]:
    if index.name != "arith.addi" or index.is_uniform:
        return [index]
    return [part for each in index.operands for part in _addends(each)]


def row_start(lookup: Formula, loop: int | None) -> Formula | None:
    """Its index less the loop's counter, if that is all that changes along the loop."""
    addends = _addends(index := lookup.operands[0])
    moving = [each for each in addends if loop in each.loops]
    if index.recurs or [each.name for each in moving] != [COUNTER]:
        return None
    others = [each for each in addends if each is not moving[0]]
    return reduce(add, others) if others else index.constant(0)


def _common(paths: Sequence[_Guards]) -> _Guards:
    return {each: None for each in paths[0] if all(each in path for path in paths)}


def _paths(values: Sequence[Formula]) -> dict[Formula, list[_Guards]]:
    """For each formula, the ways in which an output may take its value."""
    paths = {each: [_Guards()] for each in values}
    for user in reversed(in_order(values)):
        for position, operand in enumerate(user.operands):
            is_arm = user.name == "arith.select" and position > 0
            own = {(user.operands[0], position == 1): None} if is_arm else {}
            found = paths.setdefault(operand, [])
            found += [path | own for path in paths[user] if path | own not in found]
            if len(found) > _MOST_PATHS:
                found[:] = [_common(found)]
    return paths


def _wanted(paths: Sequence[_Guards], new: dict[Formula, Formula]) -> list[Formula]:
    """What holds if any path is taken. `new` has the conditions that all paths pass."""

    def is_known(test: Formula) -> bool:
        is_at_hand = test in new or all(each.name != LOOKUP for each in in_order([test]))
        return is_at_hand and not test.recurs

    def holding(test: Formula, holds: bool) -> Formula:
        return new.get(test, test) if holds else new.get(test, test) ^ -1

    common = _common(paths)
    tests = [holding(*each) for each in common]
    others = [[holding(*x) for x in path if x not in common and is_known(x[0])] for path in paths]
    if all(others):
        tests.append(reduce(Formula.__or__, (reduce(Formula.__and__, each) for each in others)))
    return tests


def in_lanes(values: Sequence[Formula], lane_loop: int | None) -> list[Formula]:
    """Rows are told from gathers, and a lookup that a select may discard gets its condition."""
    if all(each.name != LOOKUP for each in in_order(values)):
        return list(values)
    paths, new = _paths(values), dict[Formula, Formula]()
    # Each path to a lookup passes its selects, whose conditions are visited before their arms.
    for old in in_order(values):
        new[old] = formula = replace(old, operands=tuple(new[each] for each in old.operands))
        if old.name != LOOKUP:
            continue
        if (start := row_start(formula, lane_loop)) is not None:
            place, loop = Place.of(old), cast(int, lane_loop)
            offset_bytes = place.offset_bytes + Expr.of(symbol(loop)) * place.element_bytes
            place = replace(place, offset_bytes=offset_bytes, loops=(loop,))
            first = start if start.is_uniform else start.apply(FIRST_LANE)
            formula = replace(formula, operands=(first,), detail=place.read(old).access)
        if tests := _wanted(paths[old], new):
            formula = replace(formula, operands=(*formula.operands, reduce(Formula.__and__, tests)))
        new[old] = formula
    return rewritten([new[each] for each in values])

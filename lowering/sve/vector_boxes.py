"""A nest as rectangular boxes of loops, in which each operand is an address.

A loop that is read or reduced in groups becomes two: over the groups, and within one. Whole groups
then make one box and the short last group another, so that addresses step evenly in each.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from math import gcd
from typing import cast

from xdsl.ir import Attribute, SSAValue

from ...analysis.expr import ONE, ZERO, Expr, Symbol, ceil_div
from ...analysis.formulas import COUNTER, PREVIOUS, READ, Access, Formula, counter, rewritten
from ...analysis.indices import Indices
from ...analysis.nests import Nest
from ...analysis.subscripts import Digit, Subscript
from ...dialects.memory import width_bytes
from ..nest_runs import Starts
from ..windows import Strides

_EXTENSIONS = ("arith.extsi", "arith.extui")


@cache
def symbol(loop: int) -> Symbol:
    return Symbol(f"loop{loop}")


@dataclass(frozen=True)
class Place:
    """The element of an operand at each point of the loops."""

    root: SSAValue
    offset_bytes: Expr
    element_bytes: int
    loops: tuple[int, ...]
    is_signed: bool = False
    """How a load extends it."""
    lanes: int = 0
    """If not 0, a load fills just so many, whatever the extent of their loop."""

    @staticmethod
    def of(read: Formula) -> "Place":
        """Of a read or a lookup in a box."""
        return cast(Place, read.access.source)

    def stride(self, loop: int) -> Expr | None:
        """In elements, if it is even."""
        offset, own = self.offset_bytes, symbol(loop)
        if any(own in call.leaves for call in offset.calls()):
            return None
        step_bytes = offset.substitute({own: ONE}) - offset.substitute({own: ZERO})
        stride, rest = step_bytes.split_multiples(self.element_bytes)
        return stride if rest == 0 else None

    def read(self, like: Formula) -> Formula:
        access = Access(self, tuple(map(Subscript.of, self.loops)))
        return Formula(READ, like.type, like.origin, detail=access)


@dataclass(frozen=True)
class Write:
    place: Place
    value: Formula
    start: Formula | None = None
    """For a reduction: what it holds at first."""
    key: Hashable = None
    fold: str | None = None
    """The op that folds `value` in, in any order. Without it, `value` is the next total."""


@dataclass(frozen=True)
class Box:
    extents: Mapping[int, Expr]
    """By loop, outermost first."""
    firsts: Mapping[int, Expr]
    """Of the counters that don't start at 0."""
    reduced: Sequence[int]
    writes: Sequence[Write]
    index_type: Attribute
    groups: Sequence[tuple[int, int, int]] = ()
    """For each loop that was split: its two parts, and the size of a group."""
    lane_loop: int | None = None
    """If only that may run along the lanes. It fits one vector."""

    @property
    def values(self) -> list[Formula]:
        return [each.value for each in self.writes]

    @property
    def is_order_free(self) -> bool:
        return all(each.fold for each in self.writes if each.start)

    def with_values(self, values: Sequence[Formula]) -> "Box":
        pairs = zip(self.writes, values, strict=True)
        return replace(self, writes=[replace(write, value=value) for write, value in pairs])


def _digit_value(digit: Digit, size: int, inner: int) -> Expr:
    """With a `size` above 1, the digit's loop counts groups of so many trips of `inner`."""
    outer, within = Expr.of(symbol(digit.loop)), Expr.of(symbol(inner))
    group, modulus = digit.group, digit.modulus
    if group % size == 0:
        value = outer // (group // size)
    elif size % group == 0 and modulus * group % size == 0:
        blocks = outer % (modulus * group // size) if modulus else outer
        return blocks * (size // group) + within // group
    else:
        value = (outer * size + within) // group
    return value % modulus if modulus else value


def _group_sizes(
    nest: Nest, places: Sequence[Strides], reduced: Mapping[int, int]
) -> dict[int, int]:
    """The loops to split: those reduced in groups, and those that lanes might run along."""
    sizes = {loop: size for loop, size in reduced.items() if size}
    digits = [digit for place in places for digit, _ in place.by_digit]
    for loop in sorted({place.by_digit[0][0].loop for place in places if place.by_digit}):
        size = gcd(*(each.group for each in digits if each.loop == loop and each.group > 1))
        if size > 1 and (loop not in reduced or nest.is_order_free):
            sizes.setdefault(loop, size)
    return sizes


def _extending_load(formula: Formula) -> Formula:
    source = formula.operands[0] if formula.name in _EXTENSIONS else formula
    source = source.operands[0] if source.name == "arith.bitcast" else source
    if formula.name not in _EXTENSIONS or source.name != READ:
        return formula
    place = Place.of(source)
    if place.element_bytes != width_bytes(source.type):
        return formula
    return replace(place, is_signed=formula.name == "arith.extsi").read(formula)


def boxes_of(
    indices: Indices,
    nest: Nest,
    extents: Sequence[Expr],
    strides: Callable[[Access], Strides],
    starts: Starts,
    index_type: Attribute,
) -> Iterator[Box]:
    reductions = [each for each in nest.outputs if nest.reduced_by(each)]
    reduced = nest.reduced_by(reductions[0]) if reductions else {}
    sizes = _group_sizes(nest, list(map(strides, nest.accesses)), reduced)
    inner = {loop: nest.rank + number for number, loop in enumerate(sizes)}

    def parts(loop: int) -> list[int]:
        return [loop, inner[loop]] if loop in sizes else [loop]

    def place_of(access: Access, element: Attribute) -> Place:
        place = strides(access)
        offset = place.offset_bytes
        for digit, stride in reversed(place.by_digit):
            offset += (
                _digit_value(digit, sizes.get(digit.loop, 1), inner.get(digit.loop, 0)) * stride
            )
        loops = (each for each in range(nest.rank + len(sizes)) if symbol(each) in offset.leaves)
        return Place(place.root, offset, width_bytes(element), tuple(loops))

    places = {o.key: place_of(Access(o.init, o.index), o.value.type) for o in nest.outputs}
    stored = {each.key: places[each.key].read(each.value) for each in nest.outputs}

    def rule(formula: Formula) -> Formula:
        if formula.name == READ:
            return place_of(formula.access, formula.type).read(formula)
        if formula.name == COUNTER and (loop := cast(int, formula.detail)) in sizes:
            return formula * sizes[loop] + counter(inner[loop], formula.origin)
        if formula.name == PREVIOUS and all(each.key is not formula.detail for each in reductions):
            return starts.get(formula.detail) or stored[formula.detail]
        return _extending_load(formula)

    placed = nest.with_values(rewritten(nest.values, rule))
    is_order_free = placed.is_order_free and all(str(o.value.type) != "i1" for o in reductions)
    ordered = [part for loop in sorted(reduced) for part in parts(loop)[bool(reduced[loop]) :]]
    for choice in product((False, True), repeat=len(sizes)):
        own = {part: extents[loop] for loop in nest.loop_order for part in parts(loop)}
        last = [loop for loop, is_last in zip(sizes, choice, strict=True) if is_last]
        firsts = dict[int, Expr]()
        for loop, size in sizes.items():
            whole, rest = indices.divmod(extents[loop], Expr.of(size), nest.op)
            own[loop], own[inner[loop]] = whole, Expr.of(size)
            if loop in last:
                firsts[loop], own[loop], own[inner[loop]] = whole, ceil_div(rest, size), rest
        if any(indices.at_most(own[inner[loop]], 0, nest.op) for loop in last):
            continue
        has_begun = any(reduced.get(loop) == 0 for loop in last)
        writes: list[Write] = []
        for output in placed.outputs:
            write = Write(places[output.key], output.value, key=output.key)
            if placed.reduced_by(output):
                start = None if has_begun else starts.get(output.key)
                write = replace(write, start=start or stored[output.key])
                if is_order_free and (fold := output.fold):
                    write = replace(write, value=fold.term, fold=fold.name)
            writes.append(write)
        groups = [(loop, inner[loop], size) for loop, size in sizes.items()]
        yield Box(own, firsts, ordered, writes, index_type, groups)

"""Which nests can share their tiles, so that what passes between them stays on the chip.

The loops of a group's nests run along common *axes*. An axis that some nest reduces is *inner*: a
tile needs all of it. The others are *outer*, and tiles that differ in them are independent.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations
from math import lcm

from xdsl.ir import Operation, SSAValue

from .expr import Expr, ceil_div, product
from .formulas import PREVIOUS, Access, in_order
from .nests import Nest, Output, covers, splat_of
from .subscripts import Digit, Index, Subscript, digits_in

_MOST_ELEMENTS_ON_ONE_CORE = 2**14
"""Up to here, a further launch costs more than the other cores would save."""

ExtentOf = Callable[[SSAValue, int], Expr]
_Loop = tuple[int, int]
"""The position of a nest, and one of its loops."""


@dataclass(frozen=True)
class Member:
    nest: Nest
    loops: Mapping[int, Subscript]
    """Each loop as an axis, or as a quotient of one."""

    def on_axes(self, index: Index) -> Index:
        return tuple(subscript.substitute(self.loops) for subscript in index)

    @property
    def digits(self) -> list[Digit]:
        return [subscript.terms[0][0] for subscript in self.loops.values()]

    @property
    def axes(self) -> frozenset[int]:
        return frozenset(digit.loop for digit in self.digits)

    def reduced_axes(self, output: Output) -> frozenset[int]:
        whole = (loop for loop, trips in self.nest.reduced_by(output).items() if not trips)
        return frozenset(self.digits[loop].loop for loop in whole)


@dataclass(frozen=True, eq=False)
class Group:
    members: Sequence[Member]
    extents: Sequence[Expr]

    @property
    def inner(self) -> frozenset[int]:
        reduced = (each.reduced_axes(o) for each in self.members for o in each.nest.outputs)
        return frozenset[int]().union(*reduced)

    @property
    def is_uniform(self) -> bool:
        """Whether every nest has all outer axes, and has and reduces all inner ones or none."""
        inner, outer = self.inner, set(range(len(self.extents))) - self.inner
        return all(
            outer <= member.axes
            and all(
                part in (inner, frozenset())
                for part in (member.axes & inner, *map(member.reduced_axes, member.nest.outputs))
            )
            for member in self.members
        )


def needs_init(nest: Nest, output: Output) -> bool:
    is_read = any(f.name == PREVIOUS and f.detail is output.key for f in in_order(nest.values))
    return is_read or bool(nest.reduced_by(output))


def inputs_of(nest: Nest) -> list[Access]:
    """All that a nest reads, the inits that it goes on from included."""
    kept = (each for each in nest.outputs if needs_init(nest, each) and not splat_of(each.init))
    return [*nest.reads, *nest.lookups, *(Access(output.init, output.index) for output in kept)]


def _is_direct(access: Access) -> bool:
    """Whether each axis follows one loop of its own, trip by trip or group by group."""
    digits = [subscript.digit for subscript in access.index]
    if any(digit is not None and digit.modulus for digit in digits):
        return False
    pairs = zip(digits, access.index, strict=True)
    return covers(access.source, tuple(Subscript.of(d.loop) if d else s for d, s in pairs))


def writes_all(nest: Nest, output: Output, extent_of: ExtentOf) -> bool:
    """Whether no element of the output is left to its init."""
    return _is_direct(Access(output.init, output.index)) and all(
        extent_of(output.init, axis)
        in (ceil_div(extent_of(*given), digit.group) for given in nest.extents[digit.loop])
        for axis, subscript in enumerate(output.index)
        if (digit := subscript.digit) and digit.group > 1
    )


class _Axes:
    """Sorts loops into axes. One trip of a loop covers `scale` steps of its axis."""

    def __init__(self, nests: Sequence[Nest]):
        loops = [(position, loop) for position, n in enumerate(nests) for loop in range(n.rank)]
        self.places: dict[_Loop, tuple[_Loop, Fraction]] = {
            each: (each, Fraction(1)) for each in loops
        }

    def link(self, first: int, ours: Access, second: int, theirs: Access) -> bool:
        """Make two accesses to one tensor run in step, or change nothing."""
        if not (_is_direct(ours) and _is_direct(theirs)):
            return False
        places = dict(self.places)
        for a, b in zip(ours.index, theirs.index, strict=True):
            if a.digit is None and b.digit is None:
                continue
            if a.digit is None or b.digit is None:
                return False
            (kept, scale), (gone, old) = places[first, a.digit.loop], places[second, b.digit.loop]
            factor = scale * a.digit.group / (old * b.digit.group)
            if kept == gone and factor != 1:
                return False
            places = {
                k: (kept, s * factor) if x == gone else (x, s) for k, (x, s) in places.items()
            }
        if len({(position, axis) for (position, _), (axis, _) in places.items()}) < len(places):
            return False
        self.places = places
        return True

    def group(self, nests: Sequence[Nest], extent_of: ExtentOf) -> Group | None:
        axes = list(dict.fromkeys(axis for axis, _ in self.places.values()))
        extents, loops = list[Expr](), [dict[int, Subscript]() for _ in nests]
        for number, axis in enumerate(axes):
            scales = {loop: scale for loop, (own, scale) in self.places.items() if own == axis}
            finest, given = min(scales.values()), dict[Fraction, list[Expr]]()
            for (position, loop), scale in scales.items():
                loops[position][loop] = Subscript.of(number, int(scale / finest))
                sources = nests[position].extents[loop]
                given.setdefault(scale / finest, []).extend(extent_of(*each) for each in sources)
            fine = given[Fraction(1)]
            if any(
                ratio.denominator > 1 or {ceil_div(n, int(ratio)) for n in fine}.isdisjoint(coarse)
                for ratio, coarse in given.items()
            ):
                return None
            extents.append(min(fine, key=lambda extent: extent.size))
        members = (
            Member(n, dict(sorted(own.items()))) for n, own in zip(nests, loops, strict=True)
        )
        return Group(list(members), extents)


class Grouper:
    """`origin_of` gives the tensor that a view is a view of, and `fits` whether UB has room."""

    def __init__(
        self,
        extent_of: ExtentOf,
        origin_of: Callable[[SSAValue], SSAValue],
        fits: Callable[[Group], bool],
    ):
        self._extent_of, self._origin_of, self._fits = extent_of, origin_of, fits
        self._inputs: dict[Operation, list[Access]] = {}

    def _inputs_of(self, nest: Nest) -> list[Access]:
        if nest.op not in self._inputs:
            self._inputs[nest.op] = inputs_of(nest)
        return self._inputs[nest.op]

    def together(self, nests: Sequence[Nest]) -> Group | None:
        axes = _Axes(nests)
        reads = [(i, access) for i, nest in enumerate(nests) for access in self._inputs_of(nest)]
        made = {each.result: (i, each) for i, nest in enumerate(nests) for each in nest.outputs}
        for reader, access in reads:
            if maker := made.get(self._origin_of(access.source)):
                writer, output = maker
                is_scan = output.value.recurs and not nests[writer].reduced_by(output)
                if (
                    access.source is not output.result
                    or is_scan
                    or not writes_all(nests[writer], output, self._extent_of)
                    or not axes.link(writer, Access(access.source, output.index), reader, access)
                ):
                    return None
        for (first, ours), (second, theirs) in combinations(reads, 2):
            if first != second and ours.source is theirs.source:
                axes.link(first, ours, second, theirs)
        return axes.group(nests, self._extent_of)

    def _is_worthwhile(self, group: Group) -> bool:
        """Joining must not take cores from a nest."""
        members, inner = group.members, group.inner
        granules = dict.fromkeys(range(len(group.extents)), 1)
        for member in members:
            for each in (*member.nest.reads, *member.nest.outputs):
                for digit in digits_in(member.on_axes(each.index)):
                    granules[digit.loop] = lcm(granules[digit.loop], digit.group)
        elements = product(group.extents).constant
        outer = [extent for axis, extent in enumerate(group.extents) if axis not in inner]
        if (elements is not None and elements <= _MOST_ELEMENTS_ON_ONE_CORE) or product(
            outer
        ).constant is None:
            return True
        # With no outer axis there is one core. Groups along an inner axis were meant for many.
        loses_cores = any(granules[axis] > 1 for axis in inner) or not outer
        return not loses_cores or all(
            any(map(member.reduced_axes, member.nest.outputs))
            for member in members
            if member.axes & inner
        )

    def groups(self, nests: Sequence[Nest]) -> list[Group]:
        """Each nest joins the groups that it reads from, if it can. They come in a legal order."""
        order = {nest.op: position for position, nest in enumerate(nests)}
        home: dict[object, Group] = {}

        def sources(group: Group) -> list[Group]:
            tensors = [a.source for m in group.members for a in self._inputs_of(m.nest)]
            tensors += [each.init for m in group.members for each in m.nest.outputs]
            found = (home.get(self._origin_of(tensor).owner) for tensor in tensors)
            return [each for each in dict.fromkeys(found) if each not in (None, group) if each]

        def before(group: Group, seen: set[Group]) -> Iterator[Group]:
            for source in sources(group):
                if source not in seen:
                    seen.add(source)
                    yield from before(source, seen)
                    yield source

        for nest in nests:
            group = self.together([nest])
            assert group is not None
            home[nest.op] = group
            for other in sorted(sources(group), key=lambda each: -len(each.extents)):
                others = (each for each in sources(group) if each is not other)
                if any(other in before(each, set()) for each in others):
                    continue
                both = [member.nest for member in (*other.members, *group.members)]
                joint = self.together(sorted(both, key=lambda each: order[each.op]))
                if joint and joint.is_uniform and self._is_worthwhile(joint) and self._fits(joint):
                    home.update(dict.fromkeys((each.op for each in both), group := joint))
        ordered, seen = list[Group](), set[Group]()
        for group in home.values():
            if group not in seen:
                seen.add(group)
                ordered += [*before(group, seen), group]
        return ordered

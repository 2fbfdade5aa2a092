"""The fewest `DataCopy` calls that move a box between two layouts.

Each axis is cut into pieces on which both layouts are affine. The innermost run of a piece becomes
the burst, one more dimension the burst count, and the others repeat the call.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, permutations, product
from math import prod

from ..analysis.expr import ONE, ZERO, Expr, Symbol, ceil_div, round_up
from ..analysis.expr import product as multiply
from ..analysis.indices import Indices
from ..analysis.layouts import Modes, SymbolicLayout
from ..dialects import asc
from ..targets.chips import BLOCK_BYTES, MAX_COPY_BURSTS, MAX_COPY_FIELD_BLOCKS

_UNBOUNDED = 2**32


@dataclass(frozen=True)
class _Dimension:
    count: Expr
    source_stride: Expr
    destination_stride: Expr


@dataclass(frozen=True)
class _Piece:
    dimensions: tuple[_Dimension, ...] = ()
    source_bytes: Expr = ZERO
    destination_bytes: Expr = ZERO
    repeats: tuple[tuple[Symbol, Expr], ...] = ()

    def __add__(self, other: "_Piece") -> "_Piece":
        return _Piece(
            self.dimensions + other.dimensions,
            self.source_bytes + other.source_bytes,
            self.destination_bytes + other.destination_bytes,
            self.repeats + other.repeats,
        )


def _at(dimension: _Dimension, index: Expr) -> _Piece:
    return _Piece((), dimension.source_stride * index, dimension.destination_stride * index)


@dataclass(frozen=True)
class Call:
    """One `DataCopy`, made for each value of the symbols in `repeats`, below their counts."""

    repeats: tuple[tuple[Symbol, Expr], ...]
    operands: tuple[Expr, ...]
    """Both offsets, the burst count and length, and both gaps."""


def _merged(modes: Modes) -> Modes:
    merged = modes[:1]
    for extent, stride in modes[1:]:
        if merged[-1][0] * merged[-1][1] == stride:
            merged[-1] = merged[-1][0] * extent, merged[-1][1]
        else:
            merged.append((extent, stride))
    return merged


def _common_digits(source: Modes, destination: Modes) -> list[_Dimension] | None:
    """Digits of an index that are affine in both layouts. The last has no bound."""
    digits: list[_Dimension] = []
    while len(source) > 1 or len(destination) > 1:
        extents = {modes[0][0] for modes in (source, destination) if len(modes) > 1}
        extent = min(extents, key=lambda each: each.constant or 0)
        if any(
            other != extent and (extent.constant is None or other % extent != 0)
            for other in extents
        ):
            return None
        digits.append(_Dimension(extent, source[0][1], destination[0][1]))
        source, destination = (
            modes[1:] if len(modes) > 1 and modes[0][0] == extent
            else [(modes[0][0] // extent, modes[0][1] * extent), *modes[1:]]
            for modes in (source, destination)
        )  # fmt: skip
    return [*digits, _Dimension(ZERO, source[0][1], destination[0][1])]


class CopyPlanner:
    def __init__(self, indices: Indices, op: asc.CopyOp):
        self._indices, self._op = indices, op
        self._source = SymbolicLayout(indices, op.source)
        self._destination = SymbolicLayout(indices, op.destination)
        self._width = self._source.element_bytes

    def plan(self) -> list[Call] | None:
        """None if the layouts share no run of whole, aligned blocks."""
        best: tuple[int, list[Call]] | None = None
        for cuts in product(*(list(self._axis_cuts(axis)) for axis in range(len(self._op.sizes)))):
            calls = [self._call(sum(pieces, _Piece())) for pieces in product(*cuts)]
            if None not in calls:
                legal = [call for call in calls if call is not None]
                cost = sum(prod(self._most(count) for _, count in call.repeats) for call in legal)
                if best is None or cost < best[0]:
                    best = cost, legal
        return None if best is None else best[1]

    def obstacle(self) -> str:
        """Why there is no plan."""
        op, sides = self._op, (self._source, self._destination)
        per_block = BLOCK_BYTES // self._width
        for axis, size in enumerate(op.sizes):
            if not all(side.axes[axis][0][1] == self._width for side in sides):
                continue
            if not self._indices.is_multiple(self._indices.expr(size), per_block, op):
                return (
                    f"the size along axis {axis} may not be a multiple of {per_block} elements; "
                    f"round it up, or let it end at the extent of {sides[1].name} and pad that "
                    f"layout's axis, as in align{per_block}(n)"
                )
            return f"a start or a pitch may not be a multiple of {per_block} elements"
        return f"no axis is contiguous in both {sides[0].name} and {sides[1].name}"

    def _most(self, count: Expr) -> int:
        greatest = self._indices.bounds(count, self._op)[1]
        return _UNBOUNDED if greatest is None else greatest

    def _at_most(self, lesser: Expr | int, greater: Expr | int) -> bool:
        return self._indices.at_most(lesser, greater, self._op)

    def _axis_cuts(self, axis: int) -> Iterator[list[_Piece]]:
        """The ways to cover one axis, those that move the fewest bytes first."""
        op, sides = self._op, (self._source, self._destination)
        starts = [
            self._indices.expr(start[axis]) for start in (op.source_start, op.destination_start)
        ]
        size, modes = (
            self._indices.expr(op.sizes[axis]),
            [_merged(side.axes[axis]) for side in sides],
        )
        is_innermost = all(each[0][1] == self._width for each in modes)
        per_block = BLOCK_BYTES // self._width if is_innermost else 1
        digits = _common_digits(*modes)

        sizes = [size]
        if self._at_most(self._destination.shape[axis], starts[1] + size):
            periods = accumulate((digit.count for digit in (digits or [])[:-1]), Expr.__mul__)
            for granule in (per_block, *(period.constant for period in periods)):
                wide = round_up(size, granule or 1)
                fits = (
                    self._at_most(s + wide, side.capacity[axis])
                    for s, side in zip(starts, sides, strict=True)
                )
                if wide not in sizes and all(fits):
                    sizes.append(wide)

        def offsets(past: Expr) -> _Piece:
            source, destination = (
                side.axis_offset(axis, s + past, op) for s, side in zip(starts, sides, strict=True)
            )
            return _Piece((), source, destination)

        def starts_a_period(start: Expr, own: Modes) -> bool:
            period = multiply(extent for extent, _ in own[:-1]).constant
            return start == 0 or (
                period is not None and self._indices.is_multiple(start, period, op)
            )

        if digits is not None and all(map(starts_a_period, starts, modes)):
            for each in sizes:
                for pieces in self._cuts(digits, each):
                    yield [piece + offsets(ZERO) for piece in pieces]
        # As a last resort, one call for each index, or for each block of the innermost axis.
        inner_extents = [each[0][0] for each in modes if len(each) > 1]
        for each in sizes:
            if all(
                self._indices.is_multiple(value, per_block, op)
                for value in (each, *starts, *inner_extents)
            ):
                step, width = Symbol("step"), Expr.of(self._width)
                run = _Piece(
                    (_Dimension(Expr.of(per_block), width, width),),
                    repeats=((step, each // per_block),),
                )
                yield [run + offsets(Expr.of(step) * per_block)]

    def _cuts(self, digits: Sequence[_Dimension], size: Expr) -> Iterator[list[_Piece]]:
        """The ways to cover indices 0..size with boxes of digits."""
        *inner, outer = digits
        period = multiply(digit.count for digit in inner)
        if self._at_most(size, 0):
            yield []
        elif not inner:
            yield [_Piece((replace(outer, count=size),))]
        elif self._at_most(size, period):
            yield from self._cuts(inner, size)
        else:
            if period.constant is not None:
                whole, rest = self._indices.divmod(size, period, self._op)
                for tail in self._cuts(inner, rest):
                    shifted = [piece + _at(outer, whole) for piece in tail]
                    yield [_Piece((*inner, replace(outer, count=whole))), *shifted]
            if self._at_most(size, period * 2):
                low = self._indices.minimum(size, period, self._op)
                for first, second in product(self._cuts(inner, low), self._cuts(inner, size - low)):
                    yield [*first, *(piece + _at(outer, ONE) for piece in second)]

    def _call(self, piece: _Piece) -> Call | None:
        width = Expr.of(self._width)
        dimensions = [_Dimension(ONE, width, width), *(d for d in piece.dimensions if d.count != 1)]
        # Join dimensions that continue one another on both sides; the first stays the burst.
        while joinable := next(
            (
                (i, j)
                for i, j in permutations(range(len(dimensions)), 2)
                if j and _at(dimensions[i], dimensions[i].count) == _at(dimensions[j], ONE)
            ),
            None,
        ):
            i, j = joinable
            dimensions[i] = replace(dimensions[i], count=dimensions[i].count * dimensions[j].count)
            del dimensions[j]
        run, *outer = dimensions
        length_bytes = run.count * width
        in_bytes = (length_bytes, piece.source_bytes, piece.destination_bytes)
        strides = [stride for d in outer for stride in (d.source_stride, d.destination_stride)]
        if not all(
            self._indices.is_multiple(value, BLOCK_BYTES, self._op)
            for value in (*in_bytes, *strides)
        ):
            return None

        def gaps(dimension: _Dimension) -> tuple[Expr, ...]:
            pitches = dimension.source_stride, dimension.destination_stride
            return tuple((pitch - length_bytes) // BLOCK_BYTES for pitch in pitches)

        legal = [
            dimension
            for dimension in outer
            if self._most(dimension.count) <= MAX_COPY_BURSTS
            and all(
                self._indices.lies_in(gap, 0, MAX_COPY_FIELD_BLOCKS, self._op)
                for gap in gaps(dimension)
            )
        ]
        bursts = max(legal, key=lambda dimension: self._most(dimension.count), default=None)
        for dimension in outer:
            if dimension is not bursts:
                symbol = Symbol("repeat")
                piece += replace(
                    _at(dimension, Expr.of(symbol)), repeats=((symbol, dimension.count),)
                )
        count, spacing = (ONE, (ZERO, ZERO)) if bursts is None else (bursts.count, gaps(bursts))
        length = ceil_div(length_bytes, BLOCK_BYTES)
        return Call(
            piece.repeats, (piece.source_bytes, piece.destination_bytes, count, length, *spacing)
        )

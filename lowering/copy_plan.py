"""The fewest `DataCopy` and `DataCopyPad` calls that move a box between two layouts.

Each axis is cut into pieces on which both layouts are affine. The innermost run of a piece becomes
the burst, one more dimension the burst count, and the others repeat the call.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, permutations, product
from math import prod

from ..analysis.bursts import may_round_up
from ..analysis.expr import ONE, ZERO, Expr, Symbol, call, ceil_div, round_up
from ..analysis.expr import Call as ExprCall
from ..analysis.expr import product as multiply
from ..analysis.indices import Indices
from ..analysis.layouts import Modes, SymbolicLayout
from ..dialects import asc
from ..dialects.memory import GLOBAL_MEMORY
from ..targets.chips import BLOCK_BYTES, MAX_COPY_BURSTS, MAX_COPY_FIELD_BLOCKS, PADDED_COPY_PATHS

_UNBOUNDED = 2**32


@dataclass(frozen=True)
class _Dimension:
    count: Expr
    source_stride: Expr
    destination_stride: Expr

    @property
    def strides(self) -> tuple[Expr, Expr]:
        return self.source_stride, self.destination_stride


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


def _repeated(dimension: _Dimension, times: Expr, step: int = 1) -> _Piece:
    symbol = Symbol("repeat")
    return replace(_at(dimension, Expr.of(symbol) * step), repeats=((symbol, times),))


@dataclass(frozen=True)
class Call:
    """One instruction, made for each value of the symbols in `repeats`, below their counts."""

    instruction: type[asc.BurstCopyOperation]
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


def _size_limits(indices: Indices, op: asc.CopyOp) -> dict[Expr, int]:
    limits: dict[Expr, int] = {}
    for layout in filter(None, map(indices.layout_of, (op.source, op.destination))):
        rooms = layout.capacity(dict(layout.bounds))
        for size, room in zip(map(indices.expr, op.sizes), rooms, strict=True):
            limits[size] = min(room, limits.get(size, _UNBOUNDED))
    return limits


class CopyPlanner:
    def __init__(self, indices: Indices, op: asc.CopyOp):
        self._indices, self._op = indices, op
        self._source = SymbolicLayout(indices, op.source)
        self._destination = SymbolicLayout(indices, op.destination)
        self._width = self._source.element_bytes
        self._on_chip = [space != GLOBAL_MEMORY for space in op.path]
        self._may_pad = op.path in PADDED_COPY_PATHS
        self._limits = _size_limits(indices, op)
        self._spills = False
        """Whether some call was refused only for what it would overwrite."""

    def plan(self) -> list[Call] | None:
        """None if no instruction can move the box."""
        best: tuple[tuple[int, int], list[Call]] | None = None
        base = _Piece((), self._source.base_bytes, self._destination.base_bytes)
        axes = range(len(self._op.sizes))
        for is_last_resort in (False, True):
            for cuts in product(*(list(self._axis_cuts(axis, is_last_resort)) for axis in axes)):
                calls = [self._call(sum(pieces, base)) for pieces in product(*cuts)]
                if None not in calls:
                    legal = [each for each in calls if each is not None]
                    cost = (
                        sum(prod(self._most(count) for _, count in c.repeats) for c in legal),
                        sum(each.instruction is asc.DataCopyPadOp for each in legal),
                    )
                    if best is None or cost < best[0]:
                        best = cost, legal
            if best is not None and best[0][0] <= 1:
                break
        return None if best is None else best[1]

    def obstacle(self) -> str:
        """Why there is no plan."""
        op, sides = self._op, (self._source, self._destination)
        per_block = BLOCK_BYTES // self._width
        if self._spills:
            return (
                f"DataCopyPad fills whole {BLOCK_BYTES} B blocks of UB, which would overwrite "
                f"elements of {sides[1].name} beyond this box; let the box end at the extent of "
                f"{sides[1].name} and pad that layout's axis, as in align{per_block}(n)"
            )
        if self._may_pad:
            return (
                f"each run that is contiguous in both {sides[0].name} and {sides[1].name} must "
                f"start a {BLOCK_BYTES} B block of UB, and some may not; pad the pitch in UB to a "
                f"multiple of {per_block} elements, and start the box at one"
            )
        rule = f"DataCopy moves aligned runs of whole {BLOCK_BYTES} B blocks, and"
        for axis, size in enumerate(op.sizes):
            if not all(side.axes[axis][0][1] == self._width for side in sides):
                continue
            if not self._indices.is_multiple(self._indices.expr(size), per_block, op):
                return (
                    f"{rule} the size along axis {axis} may not be a multiple of {per_block} "
                    f"elements; round it up, or let it end at the extent of {sides[1].name} and "
                    f"pad that layout's axis, as in align{per_block}(n)"
                )
            return f"{rule} a start or a pitch may not be a multiple of {per_block} elements"
        return f"{rule} no axis is contiguous in both {sides[0].name} and {sides[1].name}"

    def _most(self, count: Expr) -> int:
        greatest = self._indices.bounds(count, self._op)[1]
        return min(_UNBOUNDED if greatest is None else greatest, self._limit(count))

    def _limit(self, count: Expr) -> int:
        """A bound that follows from the box lying within both buffers, and costs no proof."""
        if len(count.terms) == 1 and len(calls := list(count.atoms())) == 1:
            (atom,) = calls
            if isinstance(atom, ExprCall) and atom.kind == "div" and count == Expr.of(atom):
                return self._limit(atom.arguments[0]) // (atom.arguments[1].constant or 1)
        return self._limits.get(count, _UNBOUNDED)

    def _are_blocks(self, *values_bytes: Expr) -> bool:
        return all(self._indices.is_multiple(each, BLOCK_BYTES, self._op) for each in values_bytes)

    def _at_most(self, lesser: Expr | int, greater: Expr | int) -> bool:
        return self._indices.at_most(lesser, greater, self._op)

    def _axis_cuts(self, axis: int, is_last_resort: bool) -> Iterator[list[_Piece]]:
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
        has_view = any(isinstance(each.owner, asc.ViewOp) for each in (op.source, op.destination))
        if not has_view and self._at_most(self._destination.shape[axis], starts[1] + size):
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
        if not is_last_resort:
            return
        # One call for each index, or for each block of the innermost axis.
        bounds = [
            value
            for start, own in zip(starts, modes, strict=True)
            if len(own) > 1
            for value in (start, own[0][0])
        ]
        if not all(self._indices.is_multiple(value, per_block, op) for value in bounds):
            return
        for each in sizes:
            step, width, count = Symbol("step"), Expr.of(self._width), Expr.of(per_block)
            past = Expr.of(step) * per_block
            if self._indices.is_multiple(each, per_block, op):
                steps = each // per_block
            elif self._may_pad:
                steps, count = ceil_div(each, per_block), call("min", count, each - past)
            else:
                continue
            run = _Piece((_Dimension(count, width, width),), repeats=((step, steps),))
            yield [run + offsets(past)]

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
        places = [(piece.source_bytes, piece.destination_bytes), *(d.strides for d in outer)]
        if not self._are_blocks(
            *(pair[side] for pair in places for side in (0, 1) if self._on_chip[side])
        ):
            return None
        is_whole = self._are_blocks(run.count * width)
        if not (is_whole or self._may_pad):
            return None
        if not is_whole and self._on_chip[1] and not self._may_round_up:
            self._spills = True
            return None

        # The longest dimension that an instruction can step through gives the bursts.
        if len(outer) > 1:
            outer.sort(key=lambda dimension: -self._most(dimension.count))
        for bursts in outer:
            if is_whole and (gaps := self._block_gaps(run.count, bursts)) is not None:
                instruction = asc.DataCopyOp
            elif self._may_pad and self._may_step(run.count, bursts):
                instruction, gaps = asc.DataCopyPadOp, self._padded_gaps(run.count, bursts)
            else:
                continue
            break
        else:
            instruction = asc.DataCopyOp if is_whole else asc.DataCopyPadOp
            bursts, gaps = _Dimension(ONE, ZERO, ZERO), (ZERO, ZERO)
        for dimension in outer:
            if dimension is not bursts:
                piece += _repeated(dimension, dimension.count)
        count = bursts.count
        if self._limit(count) > MAX_COPY_BURSTS and self._most(count) > MAX_COPY_BURSTS:
            chunks = _repeated(bursts, ceil_div(count, MAX_COPY_BURSTS), MAX_COPY_BURSTS)
            done = Expr.of(chunks.repeats[0][0]) * MAX_COPY_BURSTS
            piece, count = piece + chunks, call("min", count - done, Expr.of(MAX_COPY_BURSTS))
        length = run.count * width
        if instruction is asc.DataCopyOp:
            length = ceil_div(length, BLOCK_BYTES)
        offsets = piece.source_bytes, piece.destination_bytes
        return Call(instruction, piece.repeats, (*offsets, count, length, *gaps))

    @cached_property
    def _may_round_up(self) -> bool:
        return may_round_up(self._indices, self._op)

    def _block_gaps(self, elements: Expr, bursts: _Dimension) -> Sequence[Expr] | None:
        if not self._are_blocks(*bursts.strides):
            return None
        gaps = [(pitch - elements * self._width) // BLOCK_BYTES for pitch in bursts.strides]
        fit = all(self._indices.lies_in(gap, 0, MAX_COPY_FIELD_BLOCKS, self._op) for gap in gaps)
        return gaps if fit else None

    def _may_step(self, elements: Expr, bursts: _Dimension) -> bool:
        """The runs of a sliding window overlap, which takes a negative gap."""
        pitch = bursts.strides[0].constant
        if pitch is None or asc.chip_of(self._op).copy_gaps_may_be_negative or self._on_chip[0]:
            return True
        return self._most(elements) * self._width <= pitch

    def _padded_gaps(self, elements: Expr, bursts: _Dimension) -> Sequence[Expr]:
        """Bursts overlap only in a GM source. A lone one may be longer than its pitch, though."""
        blocks = ceil_div(elements, BLOCK_BYTES // self._width)
        source, destination = (
            pitch // BLOCK_BYTES - blocks if on_chip else pitch - elements * self._width
            for pitch, on_chip in zip(bursts.strides, self._on_chip, strict=True)
        )
        if self._on_chip[0]:
            source = self._not_negative(source)
        return source, self._not_negative(destination)

    def _not_negative(self, gap: Expr) -> Expr:
        return gap if self._at_most(0, gap) else call("max", gap, ZERO)

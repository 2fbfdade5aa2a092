"""Which loop of a nest runs along the lanes of `ascm` instructions, and which down their rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from xdsl.dialects.builtin import f32, i1, i32
from xdsl.ir import Operation, SSAValue

from ..analysis.expr import ONE, ZERO, Expr
from ..analysis.formulas import Access, Formula, counter, reads_in, scalar
from ..analysis.indices import Indices
from ..analysis.layouts import SymbolicLayout
from ..analysis.nests import Nest, Output
from ..analysis.subscripts import Digit, loops_of
from ..passes.emitter import Emitter
from ..targets.chips import BLOCK_BYTES, MAX_COPY_REPEAT_STRIDE, REGISTER_BLOCKS, REGISTER_BYTES
from .ascm_formulas import GATHER
from .ascm_steps import folding_instruction
from .lanes import whole_buffer

_GATHER_COST = 10
"""In plain instructions, with the offsets that it needs."""
_REPEATS_TO_START = 24
F32_LANES = REGISTER_BYTES // 4


class Axes(NamedTuple):
    """Either may be a loop past those of the nest, which has one trip."""

    lanes: int
    rows: int


@dataclass(frozen=True)
class Reach:
    """An access whose rows start on blocks, and whose lanes are adjacent within blocks."""

    row_pitch_bytes: Expr
    block_stride: int = 1


def access_of(output: Output) -> Access:
    return Access(output.init, output.index)


class Addresses:
    """Of the operands of one nest."""

    def __init__(self, indices: Indices, extents: Sequence[Expr], at: Operation):
        self._indices, self._at = indices, at
        self.extents = [*extents, ONE, ONE]
        most = (indices.bounds(each, at)[1] for each in self.extents)
        self.most_trips = [2**31 if each is None else max(each, 1) for each in most]

    def _whole(self, access: Access, position: Mapping[int, Expr]) -> tuple[SSAValue, list[Expr]]:
        def value(digit: Digit) -> Expr:
            return position.get(digit.loop, ZERO) // digit.group

        index = [
            sum((value(digit) * factor for digit, factor in each.terms), Expr.of(each.offset))
            for each in access.index
        ]
        return whole_buffer(self._indices, access.source, index)[:2]

    def root(self, access: Access) -> SSAValue:
        return self._whole(access, {})[0]

    def offset_bytes(self, access: Access, position: Mapping[int, Expr]) -> Expr:
        root, index = self._whole(access, position)
        return SymbolicLayout(self._indices, root).offset(index, self._at)

    def _is_aligned(self, size_bytes: Expr) -> bool:
        return self._indices.is_multiple(size_bytes, BLOCK_BYTES, self._at)

    def reach(self, access: Access, axes: Axes) -> Reach | None:
        """None if it takes a gather. Without the lanes' loop, the rows' runs along the lanes."""
        if axes.lanes not in loops_of(access.index):
            if axes.rows in loops_of(access.index):
                return self.reach(access, Axes(axes.rows, -1))
            if self.most_trips[axes.rows] > 1:
                return None
        return self.reach_along(access, axes)

    def reach_along(self, access: Access, axes: Axes) -> Reach | None:
        root, start, kept = whole_buffer(self._indices, access.source, [ZERO] * len(access.index))
        layout, strides, block_stride = SymbolicLayout(self._indices, root), dict[Digit, Expr](), 1
        for axis, subscript in zip(kept, access.index, strict=True):
            (period, stride), *outer = layout.axes[axis]
            for digit, factor in subscript.terms:
                if self.most_trips[digit.loop] <= digit.group:
                    continue
                if digit.loop in axes and digit.group > 1:
                    return None
                if outer and digit.loop == axes.lanes:
                    block_stride = (outer[0][1].constant or 0) // BLOCK_BYTES
                    is_blocked = (
                        len(outer) == 1 and period * stride == BLOCK_BYTES and stride != 1
                    ) and 0 < block_stride * REGISTER_BLOCKS <= MAX_COPY_REPEAT_STRIDE
                    if not is_blocked or subscript.loop is None or start[axis] % period != 0:
                        return None
                elif outer and digit.loop == axes.rows:
                    return None
                if not all(self._is_aligned(each) for _, each in outer):
                    return None
                strides[digit] = strides.get(digit, ZERO) + stride * factor
        is_dense = strides.pop(Digit(axes.lanes), layout.element_bytes) == layout.element_bytes
        starts = (self.offset_bytes(access, {}), *strides.values())
        if not (is_dense and all(map(self._is_aligned, starts))):
            return None
        return Reach(strides.get(Digit(axes.rows), ZERO), block_stride)

    def gather(self, read: Formula, axes: Axes, emitter: Emitter) -> Formula:
        """The same element, by its offset. Junk lanes stay within the buffer too."""
        access, origin = read.access, read.origin

        def known(value: Expr) -> Formula:
            return scalar(emitter.integer(value, i32, self._at), origin)

        def divided(value: Formula, divisor: Formula) -> Formula:
            """Exact for all indices that UB has room for."""
            a, b = (each.convert("arith.sitofp", f32) for each in (value, divisor))
            return ((a + 0.5) * (b.constant(1) / b)).convert("arith.fptosi", i32)

        root, start, kept = whole_buffer(self._indices, access.source, [ZERO] * len(access.index))
        layout, terms = SymbolicLayout(self._indices, root), list[Formula]()
        for axis, (*inner, (_, stride)) in enumerate(layout.axes):
            subscript = access.index[kept.index(axis)] if axis in kept else None
            first = start[axis] + (subscript.offset if subscript else 0)
            parts = [] if first == 0 else [known(first)]
            for digit, factor in subscript.terms if subscript else ():
                part = counter(digit.loop, origin).convert("arith.index_cast", i32)
                part = part if digit.group == 1 else divided(part, part.constant(digit.group))
                parts.append(part if factor == 1 else part * factor)
            if inner and parts:
                index = sum(parts[1:], parts[0])
                for period, step in inner:
                    above = divided(index, known(period))
                    terms.append((index - above * known(period)) * known(step))
                    index = above
                parts = [index]
            terms += (each * known(stride) for each in parts)
        if not any(each.loops & set(axes) for each in terms):
            terms.append(counter(axes.rows, origin).convert("arith.index_cast", i32) * 0)
        # Sums of one loop are short.
        terms.sort(key=lambda each: (axes.lanes in each.loops, axes.rows in each.loops))
        last = layout.offset([each - 1 for each in layout.shape], self._at)
        offset = sum(terms[1:], terms[0]).apply("arith.minsi", known(last)).apply("arith.maxsi", 0)
        return Formula(GATHER, read.type, origin, (offset,), root)


def _is_writable(nest: Nest, addresses: Addresses, output: Output, axes: Axes) -> bool:
    access, reduced, fold = access_of(output), nest.reduced_by(output), output.fold
    if reduced.keys() & set(axes) and not (nest.is_order_free and fold):
        return False
    if axes.lanes in reduced:
        reach = addresses.reach_along(access, Axes(axes.rows, -1))
        is_plain = reach is not None and reach.block_stride == 1
        can_fold = fold and fold.term.type != i1 and folding_instruction(fold.name, i32)
        return is_plain and axes.rows not in reduced and bool(can_fold)
    reach = addresses.reach_along(access, axes)
    if reach is None or axes.rows not in reduced:
        return reach is not None
    return reach.block_stride == 1 and bool(fold and folding_instruction(fold.name, fold.term.type))


def choose_axes(nest: Nest, addresses: Addresses) -> Axes | None:
    """The pair with the longest instructions and the fewest gathers. The chip has no scatter."""

    def cost(axes: Axes) -> float:
        columns, rows = (min(addresses.most_trips[loop], 2**12) for loop in axes)
        passes = 2 + sum(
            _GATHER_COST * (1 if axes.lanes in loops_of(each.index) else 1 / columns)
            for each in reads_in(nest.values)
            if addresses.reach(each, axes) is None
        )
        repeats = min(rows * -(-columns // F32_LANES), 2 * F32_LANES)
        return passes * (1 + _REPEATS_TO_START / repeats) / min(columns, F32_LANES)

    loops = list(reversed(range(nest.rank)))
    pairs = (Axes(a, b) for a, b in product([*loops, nest.rank], [*loops, nest.rank + 1]) if a != b)
    usable = (
        axes for axes in pairs if all(_is_writable(nest, addresses, o, axes) for o in nest.outputs)
    )
    return min(usable, key=cost, default=None)

"""The loops of one box, with several trips in flight, and the reductions that they carry."""

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from xdsl.ir import BlockArgument, Operation, SSAValue

from ...analysis.expr import ONE, ZERO, Expr, ceil_div
from ...analysis.formulas import PREVIOUS, Formula, in_order
from ...analysis.nests import Fold
from ...analysis.uses import Uses
from ...dialects import sve
from ...passes.emitter import Emitter
from ..scopes import Values, stem_of
from .vector_boxes import Box, Write
from .vector_plan import Bounds, Plan, fits
from .vector_selection import unsigned
from .vector_writer import VectorWriter

_REDUCTIONS = {
    **dict.fromkeys(("arith.addf", "arith.addi"), "add"),
    **dict.fromkeys(("arith.maximumf", "arith.maxsi", "arith.maxui"), "max"),
    **dict.fromkeys(("arith.minimumf", "arith.minsi", "arith.minui"), "min"),
    **{"arith.andi": "and", "arith.ori": "orr", "arith.xori": "eor"},
}
_ROWS_TOGETHER = 4
_MOST_MASKS = 4
"""Only 8 registers can govern an access, and comparisons need some. It is also a line of L1."""
_LONG_ROW_VECTORS = 64
"""Beside so many, one step across the lanes hardly counts."""

Totals = list[list[SSAValue | None]]
"""For each reduction and point. None stands for a fold's identity."""


@dataclass(frozen=True)
class _Piece:
    """Part of a loop's range: so many trips, each of which does `copies` rows or vectors."""

    trips: Expr
    copies: int
    first: Expr = ZERO
    whole_copies: int | None = None
    """Along the lanes, if only the first so many vectors are surely full."""


def _identity(write: Write) -> Formula:
    assert write.fold is not None
    if write.fold.endswith("numf"):
        return write.value.constant(math.nan)
    return Fold(write.fold, write.value).identity


class BoxWriter:
    def __init__(
        self,
        emitter: Emitter,
        box: Box,
        plan: Plan,
        bounds: Bounds,
        interleave: int,
        end: Operation,
    ):
        self._box, self._plan, self._bounds, self._interleave = box, plan, bounds, interleave
        self._writer, self._indices = (
            VectorWriter(emitter, end, plan, box.index_type),
            emitter.indices,
        )
        self._reductions = [each for each in box.writes if each.start]
        self._previous = {f.detail: f for f in in_order(box.values) if f.name == PREVIOUS}
        self._uses = Uses(box.values)
        self._is_across = plan.lane_loop in box.reduced
        self._parallel = plan.order[: len(plan.order) - len(box.reduced)]

    def write(self) -> None:
        self._along_parallel(self._parallel)

    def _along_parallel(self, loops: Sequence[int]) -> None:
        if not loops:
            totals = self._along_reduced(self._plan.order[len(self._parallel) :], self._starts())
            self._finish(totals)
            return

        for piece in self._pieces(loops[0]):

            def body(number: Expr, _: Values, piece: _Piece = piece) -> Values:
                with self._enter(loops[0], piece, number):
                    self._along_parallel(loops[1:])
                return ()

            self._writer.repeat(piece.trips, (), self._counter_name(loops[0]), body)

    def _along_reduced(self, loops: Sequence[int], totals: Totals) -> Totals:
        """Each copy of a trip has accumulators of its own, which are joined after the loop."""
        if not loops:
            return self._point(totals)
        for piece in self._pieces(loops[0]):
            more: list[SSAValue | None] = [None] * (piece.copies - 1)
            spread = [[each for total in own for each in (total, *more)] for own in totals]
            spread = self._carry(loops, piece, spread)
            totals = [
                [
                    self._joined(write, own[at : at + piece.copies])
                    for at in range(0, len(own), piece.copies)
                ]
                for write, own in zip(self._reductions, spread, strict=True)
            ]
        return totals

    def _carry(self, loops: Sequence[int], piece: _Piece, totals: Totals) -> Totals:
        def trip(number: Expr, before: Totals) -> Totals:
            with self._enter(loops[0], piece, number):
                return self._along_reduced(loops[1:], before)

        def flat(nested: Totals) -> Values:
            pairs = zip(self._reductions, nested, strict=True)
            return [self._held(write, each) for write, own in pairs for each in own]

        def nested(values: Values) -> Totals:
            count = len(totals[0])
            return [list(values[at : at + count]) for at in range(0, len(values), count)]

        if piece.trips == 1:
            return trip(ZERO, totals)
        name = self._counter_name(loops[0])
        return nested(
            self._writer.repeat(
                piece.trips, flat(totals), name, lambda n, x: flat(trip(n, nested(x)))
            )
        )

    def _counter_name(self, loop: int) -> str:
        return "i" if loop == self._plan.lane_loop else "k" if loop in self._box.reduced else "row"

    def _enter(self, loop: int, piece: _Piece, number: Expr) -> AbstractContextManager[None]:
        step = self._plan.lanes if loop == self._plan.lane_loop else 1
        origin, whole = self._box.firsts.get(loop, ZERO), piece.whole_copies
        end = origin + self._box.extents[loop]
        ends = [None if whole is None or each < whole else end for each in range(piece.copies)]
        first = origin + piece.first + number * (step * piece.copies)
        return self._writer.trips(loop, first, piece.copies, ends)

    def _fits(self, loop: int, copies: int) -> bool:
        together = {**self._writer.copies, loop: copies}
        return copies == 1 or fits(self._box, self._plan, together, self._interleave)

    def _most_copies(self, loop: int, limit: int | None) -> int:
        """A power of two, so that the usual extents leave no rest, unless another was asked for."""
        if self._interleave.bit_count() > 1:
            counts = range(1, min(limit or self._interleave, self._interleave) + 1)
            return max(each for each in counts if self._fits(loop, each))
        copies = 1
        while (limit is None or 2 * copies <= limit) and self._fits(loop, 2 * copies):
            copies *= 2
        return copies

    def _row_copies(self, loop: int) -> int:
        """The innermost loop takes the room that the lanes leave. Short rows that are folded across
        the lanes go together, since they can share the steps of that."""
        plan, limit = self._plan, self._bounds[loop]
        if not self._is_across or loop in self._box.reduced:
            is_free = loop not in self._box.reduced or self._box.is_order_free
            return self._most_copies(loop, limit) if is_free and loop == plan.order[-1] else 1
        row = self._box.extents[plan.order[-1]].constant
        is_long = (row or 0) >= _LONG_ROW_VECTORS * plan.lanes or len(self._box.reduced) > 1
        is_adjacent = all(each.place.stride(loop) == 1 for each in self._reductions)
        if is_long or not is_adjacent or [loop] != self._parallel[-1:]:
            return 1
        return self._most_copies(loop, min(limit or _ROWS_TOGETHER, _ROWS_TOGETHER))

    def _pieces(self, loop: int) -> Iterator[_Piece]:
        extent = self._box.extents[loop]
        if extent == 0:
            return
        if loop == self._plan.lane_loop:
            yield from self._lane_pieces(loop, extent)
            return
        copies = self._row_copies(loop)
        whole, rest = self._indices.divmod(extent, Expr.of(copies), self._writer.here)
        yield _Piece(whole, copies)
        if not self._indices.at_most(rest, 0, self._writer.here):
            yield _Piece(rest, 1, whole * copies)

    def _lane_pieces(self, loop: int, extent: Expr) -> Iterator[_Piece]:
        indices, here, lanes = self._indices, self._writer.here, self._plan.lanes
        least, most = indices.bounds(extent, here)[0] or 0, self._bounds[loop]
        vectors = None if most is None else max(-(-most // lanes), 1)
        if vectors and vectors - least // lanes <= _MOST_MASKS and self._fits(loop, vectors):
            yield _Piece(ONE, vectors, whole_copies=least // lanes)
            return
        if extent.constant is None and loop != self._plan.order[-1]:
            # The loops inside share the masks, which so cost less than a tail would.
            copies = self._most_copies(loop, min(vectors or _MOST_MASKS, _MOST_MASKS))
            yield _Piece(ceil_div(extent, copies * lanes), copies, whole_copies=0)
            return
        copies = self._most_copies(loop, vectors)
        whole, rest = indices.divmod(extent, Expr.of(copies * lanes), here)
        yield _Piece(whole, copies)
        first = whole * (copies * lanes)
        if rest.constant:
            yield _Piece(ONE, -(-rest.constant // lanes), first, rest.constant // lanes)
        elif not indices.at_most(rest, 0, here):
            yield _Piece(ceil_div(rest, lanes), 1, first, 0)

    def _held(self, write: Write, total: SSAValue | None) -> SSAValue:
        return total or self._writer.uniform(_identity(write))

    def _joined(self, write: Write, totals: Sequence[SSAValue | None]) -> SSAValue | None:
        values = [each for each in totals if each]
        while len(values) > 1:
            assert write.fold is not None
            values = [*values[2:], self._writer.arithmetic(write.fold, values[:2])]
        return values[0] if values else None

    def _starts(self) -> Totals:
        """Across the lanes, the start is folded in last."""
        points = len(self._writer.points)
        return [
            [None] * points
            if self._is_across or self._starts_afresh(each) or not each.start
            else list(self._writer.values(each.start))
            for each in self._reductions
        ]

    def _starts_afresh(self, write: Write) -> bool:
        return bool(write.fold and write.start and write.start.number == _identity(write).number)

    def _point(self, totals: Totals) -> Totals:
        """The body. All loads come before the stores, since an output may be an input too."""
        writer, pairs = self._writer, list(zip(self._reductions, totals, strict=True))
        with writer.at({}):
            for write, own in pairs:
                for total in own:
                    if isinstance(total, BlockArgument):
                        total.name_hint = stem_of(write.place.root)
                if write.key in self._previous:
                    writer.bind_all(self._previous[write.key], [self._held(write, x) for x in own])
            stored = [
                (each, writer.values(each.value)) for each in self._box.writes if not each.start
            ]
            new: Totals = [
                list(self._folded(write, own) if write.fold else writer.values(write.value))
                for write, own in pairs
            ]
            for write, values in stored:
                self._store(write, values)
        return new

    def _folded(self, write: Write, totals: Sequence[SSAValue | None]) -> Iterator[SSAValue]:
        writer, term, name = self._writer, write.value, write.fold or ""
        is_fused = (name, term.name) == ("arith.addf", "arith.mulf") and self._uses.is_single(term)
        is_fused = is_fused and not term.is_uniform and not self._plan.is_hoisted(term)
        parts = list(map(writer.values, term.operands if is_fused else [term]))
        for point, total, *values in zip(writer.points, totals, *parts, strict=True):
            mask = writer.mask(point) if self._is_across else None
            if total or mask or is_fused:
                operands = [self._held(write, total), *values]
                yield writer.arithmetic("math.fma" if is_fused else name, operands, mask)
            else:
                yield values[0]

    def _store(self, write: Write, values: Values) -> None:
        writer, along = self._writer, self._plan.lane_loop
        for point, value in zip(writer.points, values, strict=True):
            writer.store(write.place, write.value, value, point, along, writer.mask(point))

    def _finish(self, totals: Totals) -> None:
        writer = self._writer
        for write, own in zip(self._reductions, totals, strict=True):
            values = [self._held(write, each) for each in own]
            if not self._is_across:
                self._store(write, values)
                continue
            assert write.fold is not None
            assert write.start is not None
            total, point = self._across_lanes(write.fold, values), writer.points[0]
            along, mask = (
                self._parallel[-1] if values[1:] else None,
                writer.first_lanes(len(values)),
            )
            if write.start.is_uniform and not self._starts_afresh(write):
                total = writer.arithmetic(write.fold, [total, writer.uniform(write.start)])
            elif not write.start.is_uniform:
                start = writer.load(write.start, point, along, mask)
                total = writer.arithmetic(write.fold, [total, start])
            writer.store(write.place, write.value, total, point, along, mask)

    def _across_lanes(self, fold: str, rows: Values) -> SSAValue:
        """Lane i of the result has the total of row i."""
        writer, own = self._writer, sve.vector_type(rows[0])
        if len(rows) == 1 and fold in _REDUCTIONS:
            type_ = unsigned(own) if fold.endswith("ui") else own
            given = [writer.all_lanes(writer.slot_bytes), writer.reinterpret(rows[0], type_)]
            total = writer.insert(sve.ReduceOp.of(given, own.scalar, kind=_REDUCTIONS[fold]))
            return writer.insert(sve.DuplicateOp.of([total], own))
        is_wide = own.lane_bytes == writer.slot_bytes
        slots = own if is_wide else sve.integer_vector(writer.slot_bytes, signed=False)

        def neighbours_folded(pair: Values) -> SSAValue:
            given = [writer.reinterpret(each, slots) for each in (pair[0], pair[-1])]
            parts = (sve.UnzipOp.of(given, slots, part=part) for part in ("first", "second"))
            return writer.arithmetic(
                fold, [writer.reinterpret(writer.insert(x), own) for x in parts]
            )

        for _ in range(self._plan.lanes.bit_length() - 1):
            rows = [neighbours_folded(rows[at : at + 2]) for at in range(0, len(rows), 2)]
        return rows[0]

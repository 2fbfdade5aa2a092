"""The loops and instructions of one plan: over pieces of the columns, bands, and strips."""

from collections.abc import Generator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import cast

from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from ..analysis.expr import ONE, ZERO, Expr, call, ceil_div, round_up
from ..analysis.formulas import Access, Formula, scalar
from ..dialects import ascm
from ..dialects.layout import align_up
from ..dialects.memory import element_bytes, width_bytes
from ..passes.generics import write_formulas
from ..targets.chips import BLOCK_BYTES, REGISTER_BLOCKS, REGISTER_BYTES
from .ascm_plan import (
    MOST_CHUNKS_DOWN,
    Plan,
    Program,
    Totals,
    slack_bytes,
    temporary_bytes,
)
from .ascm_scratch import Scratch
from .ascm_slots import Stage, Temporary
from .ascm_steps import Kind, Step
from .ascm_sweeps import Call, Piece, Sweeper, View

_BLOCK = Expr.of(BLOCK_BYTES)
_BLOCK_LANES = BLOCK_BYTES // 4
"""Rows are reduced in 32 bits."""


class PlanWriter:
    """`position` has the counters of the loops around. Temporaries lie in `scratch` from byte 0."""

    def __init__(
        self,
        sweeper: Sweeper,
        program: Program,
        plan: Plan,
        position: Mapping[int, Expr],
        scratch: Scratch,
    ):
        self._sweeper, self._addresses, self._scratch = sweeper, program.addresses, scratch
        self._program, self._plan, self._position = program, plan, dict(position)
        self._axes, self._lanes = program.axes, plan.lanes
        most_columns, most_rows = (program.addresses.most_trips[loop] for loop in self._axes)
        self._sizes = plan.sizes(scratch.budget_bytes, most_rows, most_columns)
        self._used_bytes = 0
        self._reserved: dict[object, range] = {}
        self._scalars: dict[Formula, SSAValue] = {}
        self._given: dict[Step, View] = {}
        """What earlier stages have left for the strips, from the first row of the band."""

    def _temporary(self, key: object, size_bytes: int, row: Expr, chunk: Expr) -> View:
        if key not in self._reserved:
            start, self._used_bytes = self._used_bytes, self._used_bytes + size_bytes
            self._reserved[key] = range(start, self._used_bytes)
            self._scratch.used_bytes = max(self._scratch.used_bytes, self._used_bytes)
        reserved = self._reserved[key]
        return View(self._scratch.alloc.buffer, Expr.of(reserved.start), row, chunk, 1, reserved)

    def _in_band(self, key: object) -> View:
        """A block for each row."""
        size_bytes = align_up(self._sizes.band_rows, REGISTER_BLOCKS) * BLOCK_BYTES
        return self._temporary(key, size_bytes, _BLOCK, Expr.of(REGISTER_BYTES))

    def _totals(self, key: object) -> View:
        """An element for each row."""
        size_bytes = align_up(self._sizes.band_rows, self._lanes) * 4
        return self._temporary((key, "sums"), size_bytes, ZERO, Expr.of(REGISTER_BYTES))

    def _operand(self, access: Access) -> View:
        if isinstance(access.source, Totals):
            return self._totals(access.source)
        addresses = self._addresses
        reach = addresses.reach(access, self._axes) or addresses.reach_along(access, self._axes)
        assert reach is not None
        chunk = Expr.of(self._lanes * element_bytes(access.source) * reach.block_stride)
        offset = addresses.offset_bytes(access, self._position)
        return View(
            addresses.root(access), offset, reach.row_pitch_bytes, chunk, reach.block_stride
        )

    def _slot(self, stage: Stage, step: Step, piece: Piece) -> View:
        if not isinstance(slot := stage.slots[step], Temporary):
            return self._operand(slot)
        chunk = Expr.of(self._lanes * step.width_bytes)
        row = chunk * piece.chunks
        if step.is_bits:  # Those of each instruction lie end to end.
            each = Expr.of(self._lanes // 8)
            run = round_up(each * (piece.chunks if piece.is_along else piece.rows), BLOCK_BYTES)
            row, chunk = (run, each) if piece.is_along else (each, run)
        size_bytes = temporary_bytes(slot, self._lanes, piece.is_along) * piece.most_chunks
        size_bytes = align_up(size_bytes, BLOCK_BYTES) + slack_bytes(slot, piece.is_along)
        return self._temporary(slot, size_bytes, row, chunk)

    def _scalar(self, formula: Formula) -> SSAValue:
        write_formulas([formula], self._scalars, self._sweeper.here)
        return self._scalars[formula]

    def _ramp_start(self, step: Step) -> SSAValue:
        sweeper, counter = self._sweeper, step.formula
        first = sweeper.emitter.integer(
            self._position[cast(int, counter.detail)], i32, sweeper.here
        )
        return self._scalar(scalar(first, counter.origin).convert("arith.sitofp", counter.type))

    def _run(self, stage: Stage, piece: Piece, first_row: Expr | None = None) -> None:
        """`first_row` is that of a strip, within its band."""

        def view(step: Step) -> View:
            if step in stage.slots:
                return self._slot(stage, step, piece)
            if step.kind is ascm.DuplicateOp or (first_row is not None and step in self._given):
                return self._given[step].from_row(first_row or ZERO)
            return self._operand(step.formula.access)

        here = self._sweeper.here
        outside = here.location
        for step in stage.steps:
            here.location = step.formula.origin.location
            sources = list(map(view, step.sources))
            if step in stage.slots:
                self._compute(step, view(step), sources, piece)
            elif isinstance(target := self._program.sinks[step], Totals):
                blocks = self._in_band(target).from_row(first_row or ZERO)
                reduce = self._reduce if target.kind else self._fold_blocks
                reduce(self._call(step), sources[0], piece, blocks)
            else:
                total = self._operand(target)
                self._sweeper.sweep(self._call(step), [total, sources[0], total], piece)
        here.location = outside

    def _call(self, step: Step) -> Call:
        assert step.kind is not None
        target = step.formula.type if step.kind.CONVERTS else None
        parts = 1 if target else max(step.width_bytes // width_bytes(step.element), 1)
        value = step.scalar and self._scalar(step.scalar)
        return Call(step.kind, step.element, value, target, step.keyword, parts)

    def _compute(self, step: Step, result: View, sources: list[View], piece: Piece) -> None:
        sweeper, what, chunks = self._sweeper, self._call(step), piece.rows * piece.chunks
        if what.kind is ascm.RampOp:
            ramp = what._replace(scalar=self._ramp_start(step))
            count = piece.chunks * self._lanes if result.reserved else piece.columns
            sweeper.once(ramp, [result], count, None)
        elif what.kind is ascm.GatherOp:
            table = View(cast(SSAValue, step.formula.detail), ZERO, ZERO, ZERO)
            sweeper.once(what, [result, table, *sources], chunks * self._lanes, None)
        elif step.is_bits and not issubclass(what.kind, ascm.CompareOperation):
            size_bytes = result.chunk_pitch_bytes * piece.chunks
            size_bytes = result.row_pitch_bytes * piece.rows if piece.is_along else size_bytes
            sweeper.once(what, [result, *sources], size_bytes // 2, None)
        else:
            if what.kind.READS_DESTINATION and (held := sources.pop(0)) != result:
                sweeper.sweep(Call(ascm.CopyOp, step.element), [result, held], piece)
            sweeper.sweep(what, [result, *sources], piece)

    def _reduce(self, what: Call, source: View, piece: Piece, blocks: View) -> None:
        """Block by block, which is 7 times as quick as by repeats, until a row is one block."""
        level = 0
        while piece.most_columns > self._lanes:
            size_bytes = self._sizes.strip_chunks * BLOCK_BYTES
            less = self._temporary(("level", level % 2), size_bytes, _BLOCK * piece.chunks, _BLOCK)
            self._sweeper.sweep(what, [less, source], piece)
            source, level = replace(less, chunk_pitch_bytes=Expr.of(REGISTER_BYTES)), level + 1
            most_columns = -(-piece.most_columns // _BLOCK_LANES)
            piece = replace(
                piece,
                columns=ceil_div(piece.columns, _BLOCK_LANES),
                most_columns=most_columns,
                is_along=piece.is_along and most_columns > MOST_CHUNKS_DOWN * self._lanes,
                is_even=False,
            )
        self._sweeper.sweep(what, [replace(blocks, chunk_pitch_bytes=_BLOCK), source], piece)

    def _fold_blocks(self, what: Call, source: View, piece: Piece, blocks: View) -> None:
        """With no instruction that reduces, each block of a row is a repeat of its own."""
        sweeper, whole = self._sweeper, piece.columns // _BLOCK_LANES
        source = replace(source, chunk_pitch_bytes=_BLOCK * source.block_stride)
        total, rest = replace(blocks, chunk_pitch_bytes=ZERO), piece.columns % _BLOCK_LANES
        for first, repeats, mask in (
            (ZERO, whole, _BLOCK_LANES),
            (whole, ceil_div(rest, _BLOCK_LANES), rest),
        ):
            views = [total, source.from_chunk(first), total]
            sweeper.each_row(what, views, piece.rows, repeats, Expr.of(mask))

    def _sum_up(self, what: Call, totals: Totals, rows: Expr) -> None:
        """From a block for each row of the band to an element for each."""
        sweeper, sums, blocks = self._sweeper, self._totals(totals), self._in_band(totals)
        if totals.kind:
            views = [replace(sums, chunk_pitch_bytes=_BLOCK), blocks]
            sweeper.once(what, views, ceil_div(rows, REGISTER_BLOCKS), Expr.of(self._lanes))
            return
        offsets, lane = self._totals("offsets"), self._totals("lane")

        def on_offsets(kind: Kind, number: int) -> None:
            value = self._scalar(totals.fold.term.constant(number, i32))
            sweeper.once(Call(kind, i32, value), [offsets] * len(kind.PORTS), rows, None)

        gather = Call(ascm.GatherOp, what.element)
        on_offsets(ascm.RampOp, 0)
        on_offsets(ascm.MulsOp, BLOCK_BYTES)
        sweeper.once(gather, [sums, blocks, offsets], rows, None)
        with self._parts(Expr.of(_BLOCK_LANES - 1), _BLOCK_LANES, ONE, "lane"):
            on_offsets(ascm.AddsOp, BLOCK_BYTES // _BLOCK_LANES)
            sweeper.once(gather, [lane, blocks, offsets], rows, None)
            sweeper.once(what, [sums, sums, lane], rows, None)

    @contextmanager
    def _parts(self, size: Expr, most: int, step: Expr, name: str) -> Generator[tuple[Expr, Expr]]:
        """The start and the length of each `step` of `size`."""
        if most <= (step.constant or 1):
            yield ZERO, size
            return
        is_even = step.constant and size % step == 0
        with self._sweeper.loop(ceil_div(size, step), name) as number:
            known = dict(self._scalars)
            yield number * step, step if is_even else call("min", step, size - number * step)
            self._scalars = known

    def _row_piece(self, length: Expr, most: int, is_even: bool = False) -> Piece:
        is_even = is_even or length % self._lanes == 0
        return Piece(ONE, length, self._lanes, most, -(-most // self._lanes), True, is_even)

    def write(self) -> None:
        sweeper, plan, (lanes, rows) = self._sweeper, self._plan, self._axes
        extents, most_trips = self._addresses.extents, self._addresses.most_trips
        for step in plan.scalars:
            block = self._temporary(step, BLOCK_BYTES, ZERO, ZERO)
            sweeper.once(self._call(step), [block], ONE, Expr.of(BLOCK_BYTES // step.width_bytes))
            self._given[step] = replace(block, block_stride=0)
        width, band = self._sizes.row_chunks * self._lanes, Expr.of(self._sizes.band_rows)
        is_even = sweeper.emitter.indices.is_multiple(extents[lanes], self._lanes, sweeper.here)
        # A piece with no columns would still have a chunk.
        is_even = is_even and (most_trips[lanes] > self._lanes or extents[lanes] == self._lanes)
        with self._parts(extents[lanes], most_trips[lanes], Expr.of(width), "piece") as part:
            self._position[lanes], columns = part
            row = self._row_piece(columns, min(width, most_trips[lanes]), is_even)
            self._run(plan.columns, row)
            for step in plan.columns.slots:
                view = self._slot(plan.columns, step, row)
                self._given[step] = replace(view, row_pitch_bytes=ZERO)
            with self._parts(extents[rows], most_trips[rows], band, "band") as (first, count):
                self._write_band(first, count, row)

    def _write_band(self, first: Expr, count: Expr, row: Piece) -> None:
        sweeper, plan, sizes = self._sweeper, self._plan, self._sizes
        self._position[self._axes.rows] = first
        band, eights = self._row_piece(count, sizes.band_rows), ceil_div(count, REGISTER_BLOCKS)
        lanes = Expr.of(self._lanes)
        for totals in plan.totals:  # A short row leaves some of its block unwritten.
            identity = totals.fold.identity
            fill = Call(ascm.DuplicateOp, identity.type, self._scalar(identity))
            sweeper.once(fill, [self._in_band(totals)], eights, lanes)
        self._run(plan.rows, band)
        for step in plan.spread:
            is_made = step in plan.rows.slots
            own = (
                self._slot(plan.rows, step, band) if is_made else self._operand(step.formula.access)
            )
            blocks = self._in_band((step, "spread"))
            sweeper.once(Call(ascm.BrcbOp, step.formula.type), [blocks, own], eights, lanes)
            self._given[step] = replace(blocks, chunk_pitch_bytes=ZERO, block_stride=0)

        with self._parts(count, sizes.band_rows, self._strip_rows(row), "strip") as (start, rows):
            self._position[self._axes.rows] = first + start
            strip = replace(row, rows=rows, most_chunks=sizes.strip_chunks, is_along=plan.is_along)
            self._run(plan.full, strip, start)

        self._position[self._axes.rows] = first
        for sink, totals in self._program.sinks.items():
            if isinstance(totals, Totals):
                self._sum_up(self._call(sink), totals, count)
        self._run(plan.finish, band)

    def _strip_rows(self, row: Piece) -> Expr:
        sizes = self._sizes
        fewest = sizes.strip_chunks // sizes.row_chunks
        if fewest >= sizes.band_rows or sizes.row_chunks <= 2 or row.chunks.constant is not None:
            return Expr.of(-(-sizes.band_rows // -(-sizes.band_rows // fewest)))
        return Expr.of(sizes.strip_chunks) // call("max", row.chunks, ONE)

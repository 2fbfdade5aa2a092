"""Lint rules on `ascm` instructions. What they can't be sure of is left to a run."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from ..dialects import asc, ascm
from ..dialects.diagnostics import Diagnostic, Position
from ..dialects.memory import is_buffer, name_of, width_bytes
from ..targets.chips import BLOCK_BYTES, MAX_REPEATS, REGISTER_BLOCKS
from ..targets.repeat_timing import REPEAT_TIMINGS
from .banks import Stream, repeat_cycles, streams_of
from .buffers import Placement
from .expr import ONE, ZERO, Expr, ExprLike
from .indices import Indices, varies_in
from .memory_lint import alignment_rule
from .structure import ancestors, blocks_of, counter_of, instructions_in

_SAMPLED_REPEATS = 16
"""Conflicts recur after this many."""


class _Touch(NamedTuple):
    op: ascm.Instruction
    of: ascm.Operand
    start: Expr
    size: Expr


class _Rules:
    def __init__(self, indices: Indices, placements: Mapping[SSAValue, Placement]):
        self._indices, self._placements = indices, placements

    def _expr(self, value: SSAValue | None, otherwise: ExprLike) -> Expr:
        return Expr.of(otherwise) if value is None else self._indices.expr(value)

    def _exceeds(self, value: Expr, most: ExprLike, op: Operation) -> bool:
        """Always, or in a trip that is sure to run."""
        indices, counters = self._indices, set[SSAValue]()
        if indices.at_most(Expr.of(most) + 1, value, op):
            return not indices.context(op).is_empty()
        for around in ancestors(op):
            if isinstance(around, scf.IfOp | scf.WhileOp | scf.IndexSwitchOp):
                return False
            if isinstance(around, scf.ForOp) and indices.trips(around).constant:
                counters |= {counter_of(around)} if not indices.start(around).leaves else set()
        is_known = bool(value.leaves) and (value - most).leaves <= counters
        return is_known and not indices.at_most(value, most, op)

    def fields(self, op: ascm.Instruction) -> Iterator[Diagnostic]:
        ranges = [("repeat count", op.repeats, 0, MAX_REPEATS), ("mask", op.mask, 0, op.lanes)]
        for each in op.places:
            ranges += (
                ("block stride", each.block_stride, each.is_written, each.port.block_limit or 0),
                ("repeat stride", each.repeat_stride, 0, each.port.repeat_limit or 0),
            )
        for name, value, least, most in ranges:
            if value is None:
                continue
            number = self._indices.expr(value)
            if self._exceeds(number, most, op) or self._exceeds(ZERO - number, -least, op):
                found = "leaves" if number.constant is None else f"is {number.constant}, outside"
                message = f"the {name} of this {op.name} {found} {least:d}..{most}"
                yield Diagnostic.at(op, "error", "field-range", message)

    def _is_at_work(self, op: ascm.Instruction) -> bool:
        extents = (self._expr(each, 1) for each in (op.count, op.repeats, op.mask))
        return not op.mask_bits and all(self._indices.at_most(1, each, op) for each in extents)

    def bounds(self, op: ascm.Instruction) -> Iterator[Diagnostic]:
        """Of the destination. What a source reads past its end only matters if it is used."""
        target = op.places[0]
        if (placement := self._placements.get(target.buffer)) is None or not self._is_at_work(op):
            return
        first = last = self._indices.expr(target.offset_bytes)
        if target.port.holds == "lanes":
            lanes, width = self._expr(op.count or op.mask, op.lanes), width_bytes(target.element)
            blocks = (lanes - 1) * width // BLOCK_BYTES
            last += blocks * self._expr(target.block_stride, 1) * BLOCK_BYTES
        pitch = self._expr(target.repeat_stride, target.repeat_bytes // target.repeat_unit_bytes)
        last += (self._expr(op.repeats, 1) - 1) * pitch * target.repeat_unit_bytes
        size = placement.slot_bytes
        if self._exceeds(last, size - 1, op) or self._exceeds(ZERO - first, 0, op):
            message = f"this {op.name} writes outside %{placement.name}, which has {size:,} B"
            yield Diagnostic.at(op, "error", "out-of-bounds", message)

    def _first_run(self, op: ascm.Instruction, of: ascm.Operand) -> Expr:
        """How many bytes from its offset on are all touched."""
        if of.port.holds != "lanes":
            return ONE
        run = self._expr(op.count or op.mask, op.lanes) * width_bytes(of.element)
        if self._expr(of.block_stride, 1) != 1:
            return ONE
        is_dense = run == of.repeat_bytes and self._expr(of.repeat_stride, of.blocks) == of.blocks
        return run * self._expr(op.repeats, 1) if is_dense else run

    def touches(self, op: ascm.Instruction) -> list[_Touch]:
        return [
            _Touch(op, each, self._indices.expr(each.offset_bytes), self._first_run(op, each))
            for each in (() if op.mask_bits else op.places)
            if each.port.holds != "table"
        ]

    def _meet(self, earlier: _Touch, later: _Touch) -> bool:
        if earlier.of.buffer is not later.of.buffer:
            return False
        return (earlier.of.is_written or later.of.is_written) and any(
            (into := b.start - a.start) == 0 or self._indices.lies_in(into, 0, a.size - 1, later.op)
            for a, b in ((earlier, later), (later, earlier))
        )

    def unfenced(
        self, block: Block, open_: list[_Touch], found: dict[Operation, Diagnostic]
    ) -> list[_Touch]:
        """Adds to `found`, and returns what no barrier has followed when the block ends."""
        for op in block.ops:
            if isinstance(op, asc.PipeBarrierOp):
                open_ = []
            elif isinstance(op, ascm.Instruction):
                own = self.touches(op)
                if pair := next(((a, b) for b in own for a in open_ if self._meet(a, b)), None):
                    found.setdefault(op, _missing_barrier(*pair))
                open_ = [*open_, *own]
            elif op.regions:
                ends = [self.unfenced(each, open_, found) for each in blocks_of(op)]
                if isinstance(op, scf.ForOp):
                    ends = [[each for each in ends[0] if not varies_in(each.start + each.size, op)]]
                    if not self._indices.at_most(self._indices.trips(op), 1, op):
                        self.unfenced(op.body.block, ends[0], found)
                    open_ = ends[0]
                else:  # A later branch may depend on the same test.
                    open_ = [each for each in open_ if all(each in end for end in ends)]
        return open_

    def banks(self, op: ascm.Instruction) -> Iterator[Diagnostic]:
        """Only conflicts that the instruction's own rate does not hide."""
        chip, indices = asc.chip_of(op), self._indices
        strides = [x for each in op.places for x in (each.block_stride, each.repeat_stride) if x]
        if any(indices.expr(each).constant is None for each in strides):
            return

        def number(value: SSAValue) -> int:
            if is_buffer(value):
                return self._placements[value].address_bytes if value in self._placements else 0
            known = indices.expr(value).constant
            return known if known is not None else op.lanes * _SAMPLED_REPEATS * (value in extent)

        extent = op.count, op.repeats, op.mask
        streams, repeats = streams_of(op, number)
        streams = [Stream(*map(int, each)) for each in streams]
        if not (repeats := min(int(repeats), _SAMPLED_REPEATS)):
            return
        least = REPEAT_TIMINGS[chip.name].cost_of(op.name, str(op.element), op.keyword).cycles

        def cycles(*some: Stream) -> int:
            return round(repeat_cycles(chip.ub_banks, some, repeats, least) / repeats)

        cause, taken = None, least
        if (worst := max(streams, key=cycles, default=None)) and (taken := cycles(worst)) > least:
            cause = f"block stride {worst.block_stride} makes", "pad the stride to be odd"
        elif self._has_known_banks(op) and (taken := cycles(*streams)) > least:
            cause = _clash(streams, lambda a, b: cycles(a, b) > least)
        if cause:
            message = f"{cause[0]} each repeat of this {op.name} take {taken} cycles in place of"
            yield Diagnostic.at(op, "warning", "bank-conflict", f"{message} {least}; {cause[1]}")

    def _has_known_banks(self, op: ascm.Instruction) -> bool:
        """An `asc.alloc` is the planner's to place, and its slots change with each trip."""
        return all(
            each.buffer in self._placements
            and not isinstance(each.buffer.owner, asc.AllocOp)
            and self._indices.expr(each.offset_bytes).constant is not None
            for each in op.places
        )


def _clash(
    streams: Sequence[Stream], are_slow: Callable[[Stream, Stream], bool]
) -> tuple[str, str] | None:
    for a, b in combinations(streams, 2):
        if are_slow(a, b):
            shared = "a source and the destination in one bank"
            if not (a.is_written or b.is_written):
                shared = "two sources in one bank group"
            return f"{shared} make", f"move one by {REGISTER_BLOCKS * BLOCK_BYTES} B"
    return None


def _missing_barrier(earlier: _Touch, later: _Touch) -> Diagnostic:
    first, second = ("writes" if each.of.is_written else "reads" for each in (earlier, later))
    message = (
        f"this {later.op.name} {second} the part of %{name_of(later.of.buffer)} that line "
        f"{Position.of(earlier.op).line} {first}; put `asc.pipe_barrier v` between them"
    )
    return Diagnostic.at(later.op, "warning", "missing-barrier", message)


def repeat_rules(
    indices: Indices, placements: Sequence[Placement], vf: asc.VectorFunctionOp
) -> Iterator[Diagnostic]:
    rules = _Rules(indices, {each.buffer: each for each in placements})
    for op in instructions_in(vf):
        if faults := list(rules.fields(op)):
            yield from faults
            continue
        for each in op.places:
            offset = indices.expr(each.offset_bytes)
            yield from alignment_rule(indices, op, each.buffer, offset, each.alignment_bytes)
        yield from rules.bounds(op)
        yield from rules.banks(op)
    found: dict[Operation, Diagnostic] = {}
    rules.unfenced(vf.body.block, [], found)
    yield from found.values()

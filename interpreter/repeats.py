"""Running one `ascm` instruction, all its repeats at once, with the sanitizer's checks."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import i16

from ..analysis.banks import element_conflict_cycles
from ..dialects import ascm
from ..targets.chips import MAX_REPEATS
from .conversions import lane_dtype
from .copies import check_alignment
from .grids import Grid
from .machine import Machine
from .memory import Buffer
from .numerics import Array
from .races import Reach, record, rivals
from .repeat_semantics import folded, is_on_bits, lane_function, meaning_of
from .repeat_spans import Extent, Role, Span, pattern_of
from .values import Register, if_any, joined


def _number(operand: Any) -> int:
    return int(operand) if type(operand) is np.int64 else 0


class RepeatedInstruction:
    def __init__(self, op: ascm.Instruction):
        self._op, self._operands, self._meaning = op, op.places, meaning_of(op)
        self._dtypes = [lane_dtype(each.element) for each in self._operands]
        self._roles = [
            Role(each.port.holds, dtype.itemsize, each.is_written)
            for each, dtype in zip(self._operands, self._dtypes, strict=True)
        ]
        self._masking, self._lanes = op.masking.data, op.lanes
        self._extent_operands = 1 + bool(op.mask) + len(op.mask_bits)
        self._as_bits = [is_on_bits(op, each) for each in self._operands]
        self._may_fold = isinstance(op, ascm.FoldingOperation) and op.element != i16
        self._narrows = self._dtypes[0].itemsize < self._dtypes[-1].itemsize and op.CONVERTS
        self._harmless: set[tuple[int, ...]] = set()
        """The runs whose operands are known to overlap only as they may."""

    def _field(self, machine: Machine, name: str, value: Any, least: int, greatest: int) -> int:
        if not least <= value <= greatest:
            message = f"the {name} of this {self._op.name} is {value}, outside {least}..{greatest}"
            machine.fault(self._op, "field-range", message)
        return int(value)

    def _extent(self, machine: Machine, numbers: Sequence[Any]) -> Extent:
        if self._masking == "count":
            least, most = 0, machine.chip.spaces["ub"].size_bytes
            if isinstance(self._op, ascm.TransposeOp):
                least = most = self._op.SIDE**2
            return Extent(1, self._field(machine, "count", numbers[0], least, most))
        repeats = self._field(machine, "repeat count", numbers[0], 0, MAX_REPEATS)
        if self._masking == "none":
            return Extent(repeats, self._lanes)
        if self._masking == "mask":
            return Extent(repeats, self._field(machine, "mask", numbers[1], 0, self._lanes))
        bits = int(numbers[1]) % 2**64 | int(numbers[2]) % 2**64 << 64
        self._field(machine, "last lane in the mask", bits.bit_length() - 1, -1, self._lanes - 1)
        return Extent(repeats, tuple(lane for lane in range(self._lanes) if bits >> lane & 1))

    def _span(self, machine: Machine, position: int, values: Iterator[Any], extent: Extent) -> Span:
        operand = self._operands[position]
        op, port, buffer, offset = self._op, operand.port, next(values), int(next(values))
        block, pitch = 1, operand.repeat_bytes
        if operand.block_stride:
            limits = int(operand.is_written), port.block_limit or 0
            block = self._field(machine, "block stride", next(values), *limits)
        if operand.repeat_stride:
            pitch = self._field(machine, "repeat stride", next(values), 0, port.repeat_limit or 0)
            pitch *= operand.repeat_unit_bytes
        check_alignment(machine, op, buffer, offset, operand.alignment_bytes)
        pattern = pattern_of(self._roles[position], extent, block, pitch, machine.chip.ub_banks)
        machine.bank_conflict_cycles += pattern.lost_cycles
        start, unit_bytes = buffer.start_bytes + offset, pattern.unit_bytes
        units = pattern.units + start // unit_bytes
        is_inside = 0 <= offset <= buffer.size_bytes - pattern.stop_bytes
        grid = Grid(start // unit_bytes, pattern.steps) if pattern.steps and is_inside else None
        return Span(op, buffer, units, unit_bytes, start, start + pattern.stop_bytes, grid)

    def _check_bounds(self, machine: Machine, span: Span, is_written: bool) -> None:
        """What a source reads past its buffer, but within UB, is poison."""
        leaves_ub = span.start_bytes < 0 or span.stop_bytes > len(span.buffer.memory.data)
        if (is_written or leaves_ub) and (outside := span.outside) is not None:
            message = span.leaves_buffer(int(outside.argmax()) * span.unit_bytes)
            machine.fault(self._op, "out-of-bounds", message)

    def _in_table(self, machine: Machine, table: Span, offsets: Register) -> Span:
        """A lane whose offset is poison reads the first element."""
        buffer: Buffer = table.buffer
        places = np.where(offsets.lane_poison, 0, offsets.lanes).astype(np.int64)
        width, start = table.unit_bytes, table.start_bytes
        odd = int(places.flat[(places % width).argmax()])
        check_alignment(machine, self._op, buffer, start - buffer.start_bytes + odd, width)
        per_repeat = min(self._lanes, places.shape[1])
        for first in range(0, places.size, per_repeat):
            repeat = places.ravel()[first : first + per_repeat].tolist()
            machine.bank_conflict_cycles += element_conflict_cycles(machine.chip.ub_banks, repeat)
        stop = start + int(places.max()) + width
        return Span(self._op, buffer, (start + places) // width, width, start, stop)

    def _folds(self, spans: Sequence[Span]) -> bool:
        written, second = spans[0].units, spans[-1].units
        is_fixed = self._may_fold and len(written) > 1 and written[0, 0] == written[1, 0]
        return is_fixed and np.array_equal(written, second)

    def _check_overlap(
        self, machine: Machine, target: Span, source: Span, of: ascm.Operand
    ) -> None:
        own = source.buffer  # What lies past it is poison, whoever writes there.
        stop_bytes = min(target.stop_bytes, source.stop_bytes, own.start_bytes + own.size_bytes)
        if max(target.start_bytes, source.start_bytes) >= stop_bytes:
            return
        grain = min(target.unit_bytes, source.unit_bytes)
        first = min(target.start_bytes, source.start_bytes) // grain

        def by_repeat(span: Span, operand: ascm.Operand) -> tuple[Array, Array]:
            per_unit = span.unit_bytes // grain
            grains = (span.units[..., None] * per_unit + np.arange(per_unit)).ravel() - first
            size = grains.size // len(span.units)
            if self._masking == "count":
                size = (
                    operand.repeat_bytes // grain if operand.port.holds != "table" else self._lanes
                )
            return grains, np.arange(grains.size) // size

        (written, when), (read, then) = by_repeat(target, self._operands[0]), by_repeat(source, of)
        earliest = np.full(max(written.max(), read.max()) + 1, when[-1] + 1)
        earliest[written[::-1]] = when[::-1]
        # Assumed: a narrowing cast may also start where its source does.
        may_share = self._narrows and target.start_bytes == source.start_bytes
        may_share = may_share or (of.port.holds == "lanes" and np.array_equal(written, read))
        if (bad := earliest[read] < then + (not may_share)).any():
            at = int(bad.argmax())
            byte = (int(read[at]) + first) * grain - source.buffer.start_bytes
            cause = "an earlier repeat wrote"
            if earliest[read[at]] == then[at]:
                cause = "it also writes, and the two operands do not coincide"
            message = f"repeat {then[at]} reads byte {byte:,} of %{source.buffer.name}"
            machine.fault(self._op, "overlap", f"{message}, which {cause}")

    def _check_order(self, machine: Machine, spans: Sequence[Span], number: int) -> None:
        reaches: list[Reach] = []
        for span in spans:
            machine.touch(touch := span.touch(is_store=span is spans[0]))
            reaches.append(reach := Reach(number, span.start_bytes, span.stop_bytes, [touch]))
            for _, wrote, history in rivals(machine.unfenced, reach):
                if (clash := history.clash(reach, 0)) is not None:
                    message = (
                        f"this {self._op.name} {'writes' if touch.is_store else 'reads'} byte "
                        f"{clash[1] - span.buffer.start_bytes:,} of %{span.buffer.name}, which the "
                        f"instruction on line {machine.line_of_access(clash[0])} "
                        f"{'writes' if wrote else 'reads'}, with no `asc.pipe_barrier v` between "
                        "them"
                    )
                    machine.fault(self._op, "missing-barrier", message)
        for reach in reaches:
            record(machine.unfenced, None, reach)

    def _read(self, machine: Machine, position: int, span: Span, lanes: Array) -> Register:
        if not self._as_bits[position]:
            return span.read(machine, self._dtypes[position])
        bits = span.read_bits(machine)
        return bits if self._as_bits[0] else bits.moved(lambda each: each[:, lanes])

    def __call__(self, machine: Machine, *operands: Any) -> None:
        op, extent = self._op, self._extent(machine, operands[-self._extent_operands :])
        if not (extent.repeats and extent.active):
            return
        values, lanes = iter(operands), extent.lanes
        spans = [self._span(machine, each, values, extent) for each in range(len(self._roles))]
        doubt, meaning, sources = None, self._meaning, range(not op.READS_DESTINATION, len(spans))
        if isinstance(op, ascm.GatherOp):
            offsets = spans[2].read(machine, self._dtypes[2])
            spans[1], doubt, sources = (
                self._in_table(machine, spans[1], offsets),
                offsets.poison,
                [1],
            )
        for span in spans:
            self._check_bounds(machine, span, span is spans[0])
        if folds := self._folds(spans):
            meaning = partial(folded, lane_function(op) or np.asarray)
        number = machine.number_access(op)
        if machine.sanitize:
            key = (*(each.start_bytes for each in spans), *map(_number, operands))
            if key not in self._harmless or isinstance(op, ascm.GatherOp):
                for position in range(not op.READS_DESTINATION, len(spans) - folds):
                    self._check_overlap(
                        machine, spans[0], spans[position], self._operands[position]
                    )
                self._harmless.add(key)
            self._check_order(machine, spans, number)
        read = [self._read(machine, each, spans[each], lanes) for each in sources]
        if op.TAKES_SCALAR:
            scalar = np.asarray(next(values))[None].astype(lane_dtype(op.element))
            if isinstance(op, ascm.ShiftLeftOp | ascm.ShiftRightOp):
                self._field(machine, "shift", scalar[0], 0, 8 * scalar.itemsize)
            read.append(Register(scalar))
        result = meaning(lanes, *read)
        result.poison = if_any(joined((result.poison, doubt)))
        if self._as_bits[0]:
            spans[0].write_bits(machine, result, number)
        else:
            spans[0].write(result, self._dtypes[0].itemsize, number)

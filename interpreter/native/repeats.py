"""Native `ascm` instructions: their fields and checks, and the loop over their repeats."""

from collections.abc import Iterator
from typing import Any

from xdsl.dialects.builtin import i16

from ...dialects import asc, ascm
from ...dialects.memory import width_bytes
from ...targets.chips import BLOCK_BYTES, FRACTAL_BYTES, MAX_REPEATS, REGISTER_BLOCKS
from ..repeat_semantics import is_on_bits
from ..values import Mark
from . import footprints
from .assembly import listed
from .banks import block_conflicts
from .footprints import FOOTPRINT_BYTES, Footprint, coincide, ranges_meet, stop_of
from .moves import bytes_at, move_rows, scratch_bytes, turn_square
from .records import State, Store, Window
from .registers import Register
from .repeat_semantics import gathered, repeat_result
from .terms import Code, Int, Term, routine
from .work import Like, regrouped

_FIELDS = Store.DATA, Store.MARKS, Store.DOUBTS


@routine
def _collect(code: Code, *words: Term, size: int, arrays: int) -> None:
    """Units that lie `stride` blocks apart. Those past the buffer are poison."""
    footprint, first, count, stride, *out = words
    memory = footprint[Footprint.MEMORY]
    with code.loop(count) as unit:
        address, places = first + unit * stride * BLOCK_BYTES, [x + unit * size for x in out]
        with code.either(address + size <= footprint[Footprint.LIMIT]) as otherwise:
            for field, place in zip(_FIELDS[:arrays], places, strict=True):
                code.write(place, code.read(memory[field] + address, "i8", size))
            otherwise()
            code.fill(places[0], 0, size)
            code.fill(places[1], Mark.UNTRACED, size)


@routine
def _deal(code: Code, *words: Term, size: int, arrays: int) -> None:
    """The inverse, for the bytes that have a bit in `taken`."""
    memory, first, count, stride, taken, *given = words
    with code.loop(count) as unit:
        bits = code.read(taken + 4 * unit, "i32")
        with code.when(bits.differs(0)):
            for field, source in zip(_FIELDS[:arrays], given, strict=True):
                place = memory[field] + first + unit * stride * BLOCK_BYTES
                new, old = (code.read(each, "i8", size) for each in (source + unit * size, place))
                code.write(place, bits.unpacked(size).chooses(new, old))


class _Operand:
    """One buffer, in one run of the instruction."""

    def __init__(self, code: Code, op: ascm.Instruction, of: ascm.Operand, values: Iterator[Any]):
        self.code, self.of, self._lanes, self._on_bits = code, of, op.lanes, is_on_bits(op, of)
        self.window: Window = next(values)
        offset, self.stride, self.pitch = next(values), code.term(1), code.term(of.repeat_bytes)
        if of.block_stride:
            self.stride = next(values)
            code.require(self.stride.is_within(int(of.is_written), of.port.block_limit or 0))
        if of.repeat_stride:
            code.require((units := next(values)).is_within(0, of.port.repeat_limit or 0))
            self.pitch = units * of.repeat_unit_bytes
        code.require(offset.is_within(0, self.window.memory[Store.SIZE]))
        code.require((offset % of.alignment_bytes).equals(0))
        self.first, self.width = self.window.start_bytes + offset, width_bytes(of.element)
        self.footprint, self._taken = code.scratch(FOOTPRINT_BYTES), code.scratch(2 * BLOCK_BYTES)
        self._stage = [code.scratch(of.repeat_bytes) for _ in _FIELDS[: 2 + self._on_bits]]
        self._variant = {"size": min(of.repeat_bytes, BLOCK_BYTES), "arrays": len(self._stage)}

    def _note_taken(self, on: Term) -> None:
        """A bit for each byte that the active lanes take."""
        code, holds, size = self.code, self.of.port.holds, self.of.repeat_bytes
        if holds == "bits":  # All up to the last.
            flags = [(on.packed() >> 8 * byte).differs(0).to("i32") << byte for byte in range(size)]
            bits = sum(flags[1:], flags[0])
        elif holds == "per_repeat" or (holds == "per_block" and not self.of.is_written):
            bits = code.term(2**size - 1)
        else:
            if holds == "per_block":
                on = code.term(code.view(on.value, f"i{self._lanes // REGISTER_BLOCKS}"))
            bits = (code.term(code.view(on.ones(f"i{8 * self.width}").value, "i8")) < 0).packed()
        code.write(self._taken, bits.to(f"i{BLOCK_BYTES * self.of.blocks}"))

    def lay_out(self, op: ascm.Instruction, repeats: Term, on: Term, count: Term | None) -> None:
        code, footprint = self.code, self.footprint
        words = self.window.memory, self.first, self.window.stop_bytes
        for word, value in enumerate((*words, repeats if count is None else 1, self.pitch, 0, 0)):
            footprint[word] = value
        if count is not None:
            length = count.over(8) if self.of.port.holds == "bits" else count * self.width
            footprints.add_piece(code, footprint, code.term(0), length)
            return
        self._note_taken(on)
        taken = footprints.add_pieces(code, footprint, self._taken, self.of.blocks, self.stride)
        if self.of.block_stride:
            variant = {"banks": asc.chip_of(op).ub_banks, "is_store": self.of.is_written}
            with code.when(self.stride > 1):
                lost = block_conflicts(code, self.stride, taken, **variant)
                code.state[State.CONFLICT_CYCLES] += lost * repeats

    def _in_memory(self, address: Term) -> list[Term]:
        return [self.window.memory[field] + address for field in _FIELDS[: len(self._stage)]]

    def read(self, repeat: Term) -> Register:
        """Of an operand on bits, each bit has its own poison."""
        code, address = self.code, self.first + repeat * self.pitch
        places = [code.cell(each) for each in self._in_memory(address)]
        is_inside = address + self.of.repeat_bytes <= self.window.stop_bytes
        with code.when(~(self.stride.equals(1) & is_inside)):
            given = self.footprint, address, self.of.blocks, self.stride
            _collect(code, *given, *self._stage, **self._variant)
            for cell, place in zip(places, self._stage, strict=True):
                cell.value = place
        width = 1 if self._on_bits else self.width
        shape = f"i{8 * width}", self.of.repeat_bytes // width
        bits, marks, *doubts = (code.read(each.value, *shape) for each in places)
        poison = marks.ones(shape[0])
        if doubts:
            poison = marks.equals(Mark.IN_PART).chooses(doubts[0], poison)
        return Register(bits.value, poison.value)

    def write(self, repeat: Term, result: Register, on: Term) -> None:
        code, address = self.code, self.first + repeat * self.pitch
        parts = [*map(code.term, result)]
        if self._on_bits:
            parts.insert(1, parts[1].ones("i8") & Mark.IN_PART)
        is_usual = self.stride.equals(1) & ~(~on).any()
        for stage, place, part in zip(self._stage, self._in_memory(address), parts, strict=True):
            code.write(is_usual.chooses(place, stage), part)
        with code.when(~is_usual):
            self._note_taken(on)
            given = self.window.memory, address, self.of.blocks, self.stride, self._taken
            _deal(code, *given, *self._stage, **self._variant)


def _leading(code: Code, lanes: int, count: Int) -> Term:
    return code.term(listed(range(lanes), "i16")) < code.term(count).at_most(lanes)


def _extent(code: Code, op: ascm.Instruction, values: list[Any]) -> tuple[Term, Term]:
    """The repeats, and the active lanes of the first."""
    lanes = op.lanes
    if op.count:
        limits = 0, asc.chip_of(op).spaces["ub"].size_bytes
        is_square = isinstance(op, ascm.TransposeOp)
        code.require(values[-1].is_within(*((op.SIDE**2,) * 2 if is_square else limits)))
        return values[-1].over(lanes), _leading(code, lanes, values[-1])
    repeats = values[-1 - bool(op.mask) - len(op.mask_bits)]
    code.require(repeats.is_within(0, MAX_REPEATS))
    if op.mask_bits:
        bits = values[-2].to("i256") | values[-1].to("i256") << 64
        code.require((bits >> lanes).equals(0))
        return repeats, bits.unpacked(lanes)
    if op.mask:
        code.require(values[-1].is_within(0, lanes))
    return repeats, _leading(code, lanes, values[-1] if op.mask else lanes)


def _check_overlap(op: ascm.Instruction, target: _Operand, source: _Operand, is_last: bool) -> None:
    code, written, read = target.code, target.footprint, source.footprint
    with code.when(ranges_meet(written, read)):
        is_same = coincide(code, written, read).differs(0) & int(source.of.port.holds == "lanes")
        may_share = is_same
        if op.CONVERTS and target.width < source.width:
            may_share = target.first.equals(source.first)
        if op.count:
            trails = target.first + target.of.repeat_bytes <= source.first
            code.require(may_share | trails & int(target.of.repeat_bytes <= source.of.repeat_bytes))
            return
        is_fine = (target.pitch >= written[Footprint.REACH]) | written[Footprint.REPEATS].equals(1)
        if is_last and isinstance(op, ascm.FoldingOperation) and op.element != i16:
            is_fine |= target.pitch.equals(0)
        with code.when(~(is_same & is_fine)):
            footprints.check_overlap(code, written, read, may_share)


def _transpose(code: Code, target: _Operand, source: _Operand) -> None:
    code.require(stop_of(source.footprint) <= source.window.stop_bytes)
    copy = scratch_bytes(code, FRACTAL_BYTES)
    move_rows(code, FRACTAL_BYTES, *bytes_at(source.window.memory, source.first), *copy, 1, 0, 0)
    turn_square(code, *copy, 0, *bytes_at(target.window.memory, target.first), 0, width=2)


@routine
def run_repeats(code: Code, fence: Term, writer: Term, *words: Term, like: Like) -> None:
    """Instructions with the number `fence` or a later one may still be running."""
    op: ascm.Instruction = like.op
    values = regrouped(op, words)
    (repeats, on), count = _extent(code, op, values), values[-1] if op.count else None
    code.finish_if(repeats.equals(0) | ~on.any())
    given = iter(values)
    target, *others = operands = [_Operand(code, op, each, given) for each in op.places]
    scalar = next(given) if op.TAKES_SCALAR else None
    tables = [each for each in operands if each.of.port.holds == "table"]
    spanned = [each for each in operands if each not in tables]
    sources = [each for each in spanned if each.of.is_read]
    for each in spanned:
        each.lay_out(op, repeats, on, count)
        footprints.check_order(code, each.footprint, fence, each is target)
    for each in sources:
        _check_overlap(op, target, each, each is operands[-1])
    for each in spanned:
        footprints.record(code, each.footprint, each is target, writer if each is target else 0)
    if isinstance(op, ascm.TransposeOp):
        _transpose(code, target, others[0])
        return
    with code.loop(repeats) as repeat:
        if count is not None:
            on = _leading(code, op.lanes, count - repeat * op.lanes)
        read = [each.read(repeat) for each in sources]
        if tables:
            result = gathered(code, op, tables[0].window, tables[0].first, read[0], on, fence)
        else:
            result = repeat_result(code, op, read, scalar, on, repeat)
        target.write(repeat, result, on)

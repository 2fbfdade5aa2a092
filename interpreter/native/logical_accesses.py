"""Native forms of `ascv.load` and `ascv.store`, which take indices and keep program order."""

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.ir import SSAValue

from ...dialects import asc, ascv
from ...targets.chips import BLOCK_BYTES
from .. import vector_semantics as semantics
from ..values import Mark
from .accesses import Accesses
from .axes import FARTHEST, Axis, Kinds, axes_from, kinds_of, words_of
from .banks import SKIPPED, count_block_conflicts, count_element_conflicts
from .moves import Bytes, bytes_at, carry, note_writer, write_writer
from .records import State, Store, Window
from .registers import active, certain, moved, numbered
from .stamps import Runs, raise_block, raise_runs
from .terms import WORD_BYTES, Code, Int, Term, routine
from .work import Like


@routine
def _note(code: Code, memory: Term, table: Term, writer: Term, block: Term, bits: Term) -> None:
    code.finish_if(bits.equals(0))
    raise_block(code, table, block, bits, code.state[State.NUMBER])
    with code.when(writer.differs(0) & memory[Store.WRITERS].differs(0)):
        write_writer(code, memory, block, bits, writer)


class _Transfer:
    """Between a buffer and the bytes of a register on the `stage`."""

    def __init__(self, op: ascv.LogicalAccessOperation, kinds: Kinds, words: Sequence[Term]):
        self.op, self.width, self.banks = op, op.register.lane_bytes, asc.chip_of(op).ub_banks
        self.writer, self.flags = words[:2]
        """`flags` has a byte for each element, which is 0 if it is masked off."""
        self.code, rest = self.writer.code, iter(words[7:])
        self.stage, self.window = Bytes(*words[2:4]), Window(*words[4:7])
        self.axes = axes_from(kinds, rest)
        self.starts = [[next(rest) for _ in start] for start in op.starts]
        self.table = self.window.memory[Store.WRITES if op.is_store else Store.READS]
        self.code.require(*(axis.room > 0 for axis in self.axes))

    def _line(self, start: Sequence[Term]) -> tuple[Term, Term]:
        """The nearest line along the lanes: its address, and whether it is the one asked for."""
        address, is_inside = self.window.start_bytes, self.code.term(1).to("i1")
        self.code.require(start[self.op.axis].is_within(-FARTHEST, FARTHEST))
        for number, (axis, index) in enumerate(zip(self.axes, start, strict=True)):
            if number != self.op.axis:
                address += axis.offset_bytes(index.at_least(0).at_most(axis.room - 1))
                is_inside &= index.is_below(axis.room)
        return address, is_inside

    def _move(self, address: Term, staged: Bytes, size_bytes: int) -> None:
        self.code.require(address.is_within(0, self.window.stop_bytes - size_bytes))
        ends = bytes_at(self.window.memory, address), staged
        carry(self.code, ends[self.op.is_store], ends[not self.op.is_store], size_bytes)

    def finish_if_one_run(self, is_masked: bool) -> None:
        """Such a run has no bank conflicts."""
        code, op, axis, count = self.code, self.op, self.axes[self.op.axis], self.op.elements
        is_plain = len(self.starts) == op.index_step == op.repeats == 1 and count <= axis.adjacent
        if not is_plain or (size_bytes := count * self.width) > self.banks.groups * BLOCK_BYTES:
            return
        (line, is_run), first = self._line(self.starts[0]), self.starts[0][op.axis]
        is_run &= first.is_within(0, axis.room - count)
        is_run &= first % axis.adjacent <= axis.adjacent - count
        if is_masked:
            is_run &= ~code.read(self.flags, "i8", count).equals(0).any()
        with code.when(is_run, likely=True):
            self._move(address := line + axis.offset_bytes(first), self.stage, size_bytes)
            raise_runs(code, self.table, code.state[State.NUMBER], *Runs(address, size_bytes))
            if op.is_store:
                note_writer(code, self.window.memory, self.writer, *Runs(address, size_bytes))
        code.finish_if(is_run)

    def _locate(self, nearest: Term, exact: Term) -> None:
        """Lists both addresses of each element. Outside the buffer it has no exact one."""
        op, axis, count = self.op, self.axes[self.op.axis], self.op.elements // len(self.starts)
        for part, start in enumerate(self.starts):
            line, is_on_line = self._line(start)
            with self.code.loop(count) as lane:
                position = start[op.axis] + lane * op.index_step
                index, element = position.at_least(0) // op.repeats, lane + part * count
                nearest[element] = address = line + axis.offset_bytes(index.at_most(axis.room - 1))
                is_inside = is_on_line & (position >= 0) & (index < axis.room)
                exact[element] = is_inside.chooses(address, SKIPPED)

    def by_element(self, is_masked: bool) -> None:
        code, width, count = self.code, self.width, self.op.elements
        nearest, exact = (code.scratch(count * WORD_BYTES) for _ in range(2))
        self._locate(nearest, exact)
        block, bits, noted = code.cell(0), code.cell(0), (self.window.memory, self.table)
        with code.loop(count) as element:
            address, staged = nearest[element], self.stage.plus(element * width)
            if self.op.is_store:
                is_on = code.read(self.flags + element, "i8") if is_masked else code.term(1)
                with code.either(is_on.differs(0)) as otherwise:
                    code.require(exact[element].differs(SKIPPED))
                    self._move(address, staged, width)
                    otherwise()
                    exact[element] = SKIPPED
            else:
                self._move(address, staged, width)
                with code.when(exact[element].equals(SKIPPED)):
                    code.fill(staged.marks, Mark.UNTRACED, width)
            with code.when(exact[element].differs(SKIPPED)):
                with code.when(block.value.differs(address // BLOCK_BYTES)):
                    _note(code, *noted, self.writer, block.value, bits.value)
                    block.value, bits.value = address // BLOCK_BYTES, 0
                bits.value |= 2**width - 1 << address % BLOCK_BYTES
        _note(code, *noted, self.writer, block.value, bits.value)
        if count > 1:
            with code.either((nearest[1] - nearest[0]).equals(width)) as otherwise:
                given = exact, count, BLOCK_BYTES // width
                count_block_conflicts(code, *given, banks=self.banks, is_store=self.op.is_store)
                otherwise()
                count_element_conflicts(code, 0, exact, count, banks=self.banks)


@routine
def _transfer(_: Code, *words: Term, like: Like, kinds: Kinds, is_masked: bool) -> None:
    transfer = _Transfer(like.op, kinds, words)
    transfer.finish_if_one_run(is_masked)
    transfer.by_element(is_masked)


def logical_access(
    accesses: Accesses,
    op: ascv.LogicalAccessOperation,
    values: Mapping[SSAValue, Any],
    axes: Sequence[Axis],
    writer: Int,
) -> list[Any]:
    code, flags = accesses.code, 0
    mask = op.governing_mask and certain(code, values[op.governing_mask])
    if (on := mask and active(code, mask, op.mask_lane_bytes)) is not None:
        code.write(flags := code.scratch(op.elements), code.term(on).to("i8"))
    if op.is_store:
        accesses.put(
            moved(
                code,
                numbered(op.register.lanes)[:: op.spacing][: op.elements],
                values[op.operands[1]],
            )
        )
    indices = (code.term(values[index]) for start in op.starts for index in start)
    words = writer, flags, *accesses.stage, *values[op.buffer], *words_of(axes), *indices
    _transfer(code, *words, like=Like.of(op), kinds=kinds_of(axes), is_masked=on is not None)
    if op.is_store:
        return []
    loaded = accesses.take(accesses.stage, op.register.lane_bytes, op.elements)
    numbers = semantics.arranged(op.mode_name, numbered(op.elements), op.register.lanes)
    return [moved(code, numbers, loaded)]

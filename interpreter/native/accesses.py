"""Native loads, stores and barriers. Whole, ordered blocks are moved in line, and `blocks` does
the rest."""

from collections.abc import Callable, Mapping
from typing import Any

from xdsl.ir import Operation, SSAValue

from ...analysis.registers import feeding_loads, streamed_loads
from ...analysis.structure import accesses_in
from ...dialects import asc, ascv
from ...targets.chips import BLOCK_BYTES, MAX_BLOCK_STRIDE, REGISTER_BLOCKS, REGISTER_BYTES
from .. import vector_semantics as semantics
from . import blocks
from .assembly import Value
from .banks import SKIPPED, block_conflicts, count_element_conflicts
from .blocks import Order, load_time, track
from .moves import Bytes, bytes_at, scratch_bytes
from .pipes import next_number
from .records import State, Store, Window
from .registers import Mask, Register, active, certain, moved, numbered, unpacked_mask
from .stamps import entry_of
from .terms import WORD_BYTES, Code, Int, Term


def packed_mask(code: Code, mask: Mask, spacing: int) -> Register:
    """Every so-many-th bit, 8 to a byte."""
    places = range(0, REGISTER_BYTES, spacing)

    def octets(flags: Value) -> Term:
        return code.term(code.view(code.term(code.shuffle(flags, places)).packed().value, "i8"))

    bits = octets(mask.bits)
    return Register(
        bits.value, (bits & 0 if mask.poison is None else octets(mask.poison).ones("i8")).value
    )


class Accesses:
    """Of one vector function."""

    def __init__(
        self,
        code: Code,
        vf: asc.VectorFunctionOp,
        open_loads: Mapping[Operation, int],
        writer_of: Callable[[Operation, SSAValue], Int],
    ):
        """`open_loads` numbers the loads that a store could overtake."""
        self.code, self._banks, self._writer_of = code, asc.chip_of(vf).ub_banks, writer_of
        ops = list(accesses_in(vf))
        self._open_loads = {op: open_loads[op] for op in ops if op in open_loads}
        self._stored = {op.buffer for op in ops if op.is_store}
        self.trip_starts: dict[Operation, tuple[Term, Term]] = {}
        """For each open loop, outermost first: the time when it began, and when this trip did."""
        now = code.state[State.NUMBER]
        self._fences = {later: code.cell(now) for later in ("load", "store")}
        self._fence_seen = {op: code.cell(0) for op in ops if not op.is_store}
        self.stage = scratch_bytes(code, blocks.STAGE_BYTES).plus(BLOCK_BYTES)
        self._order = code.scratch((Order.OPEN + 2 * len(self._open_loads)) * WORD_BYTES)
        self._list = code.scratch(REGISTER_BYTES * WORD_BYTES)
        self.barrier(("load", "store"))

    def barrier(self, kind: tuple[str, str]) -> None:
        if kind[0] == "load":
            self.code.state[State.LOAD_FENCE] = self.code.state[State.LOAD_CLOCK]
        else:
            self._fences[kind[1]].value = next_number(self.code)

    def fence(self, op: ascv.AccessOperation) -> Term:
        if not op.is_store:
            self._fence_seen[op].value = fence = self._fences["load"].value
            return fence
        # A load that feeds this store has itself waited for the stores before its barrier.
        fence, feeding = self._fences["store"].value, feeding_loads(op)
        for load, seen in self._fence_seen.items():
            fence = fence.at_least(seen.value) if load in feeding else fence
        return fence

    def _waits_from(self, store: ascv.AccessOperation, load: Operation) -> Int:
        """The store needs the result of each run of the load from this time on."""
        around = [loop for loop in self.trip_starts if loop.is_ancestor(load)]
        if load not in feeding_loads(store):
            return blocks.LAST_TIME
        if not around:
            return 0
        return self.trip_starts[around[-1]][streamed_loads(store).get(load) is not around[-1]]

    def _open(self, op: ascv.AccessOperation) -> list[tuple[Term, Int]]:
        state = self.code.state
        return [
            (
                state[State.OPEN_LOADS] + 2 * number * state[State.OPEN_PITCH],
                self._waits_from(op, load) if op.is_store else load_time(self.code),
            )
            for load, number in self._open_loads.items()
            if load is op or (op.is_store and load.buffer is op.buffer)
        ]

    def order(self, op: ascv.AccessOperation, fence: Term) -> Term:
        pairs = self._open(op)
        words = fence, self._writer_of(op, op.buffer) if op.is_store else 0, len(pairs)
        for word, value in enumerate((*words, *(each for pair in pairs for each in pair))):
            self._order[word] = value
        return self._order

    def put(self, register: Register, target: Bytes | None = None) -> None:
        for place, lanes in zip(target or self.stage, register, strict=True):
            self.code.write(place, lanes)

    def take(self, source: Bytes, width: int, count: int) -> Register:
        bits, marks = (self.code.read(each, f"i{8 * width}", count) for each in source)
        return Register(bits.value, marks.ones(bits.value.element).value)

    def access(self, op: ascv.ByteAccessOperation, values: Mapping[SSAValue, Any]) -> list[Any]:
        code, window, offset = self.code, values[op.buffer], self.code.term(values[op.offset])
        code.require((offset & op.alignment_bytes - 1).equals(0))
        mask = op.governing_mask and certain(code, values[op.governing_mask])
        on = mask and active(code, mask, op.mask_lane_bytes)
        on = None if on is None else code.term(on)
        if op.is_store:
            self._store(op, window, offset, self._stored_lanes(op, values), on, values)
            return []
        loaded = self.take(self._load(op, window, offset, on, values), *_shape(op))
        if isinstance(op, ascv.LoadMaskOp):
            numbers = semantics.arranged(op.mode_name, numbered(8 * op.elements), REGISTER_BYTES)
            return [unpacked_mask(code, loaded, numbers)]
        numbers = numbered(op.elements)
        if isinstance(op, ascv.LoadDeinterleaveOp):
            return [moved(code, numbers[first::2], loaded) for first in (0, 1)]
        return [moved(code, semantics.arranged(op.mode_name, numbers, op.register.lanes), loaded)]

    def _stored_lanes(self, op: ascv.AccessOperation, values: Mapping[SSAValue, Any]) -> Register:
        if isinstance(op, ascv.StoreMaskOp):
            return packed_mask(self.code, values[op.value], op.spacing)
        given = [values[x] for x in op.operands[1:3] if x.type == op.operands[1].type]
        numbers = numbered(op.elements * op.spacing)[:: op.spacing]
        if isinstance(op, ascv.StoreInterleaveOp):
            return moved(self.code, numbers.reshape(2, -1).T.ravel(), *given)
        return moved(self.code, numbers, given[0])

    def _byte_bits(self, op: ascv.AccessOperation, on: Term | None) -> Term:
        """An i32 for each block."""
        width, count = _shape(op)
        if on is None:
            return self.code.term(-1).spread("i32", width * count // BLOCK_BYTES)
        by_byte = self.code.term(self.code.view(on.ones(f"i{8 * width}").value, "i8"))
        return self.code.term(self.code.view((by_byte < 0).value, "i32"))

    def _pitch(
        self, op: ascv.ByteAccessOperation, values: Mapping[SSAValue, Any], taken: Term
    ) -> Int:
        """Also counts the conflicts of the blocks that are `taken`."""
        if op.stride is None:
            return BLOCK_BYTES
        code, stride = self.code, self.code.term(values[op.stride])
        code.require(stride.is_within(0, MAX_BLOCK_STRIDE))
        if op.is_store:
            code.require((stride > 0) | (taken & taken - 1).equals(0))
        lost = block_conflicts(code, stride, taken, banks=self._banks, is_store=op.is_store)
        code.state[State.CONFLICT_CYCLES] += lost
        return stride * BLOCK_BYTES

    def _list_offsets(
        self, op: ascv.IndexedOperation, offset: Term, on: Term | None, index: Register
    ) -> tuple[int, int]:
        """Gives their count, and the size of what lies at each."""
        code, (size, count) = self.code, _shape(op)
        by_block = isinstance(op, ascv.GatherBlocksOp)
        if by_block:
            size, count, on = BLOCK_BYTES, REGISTER_BLOCKS, self._byte_bits(op, on).differs(0)
        steps, poison = map(code.term, moved(code, numbered(count), index))
        wrong = poison | steps % BLOCK_BYTES if by_block else poison
        code.require(~(wrong if on is None else on.chooses(wrong, 0)).any())
        code.require(offset.is_within(-blocks.FARTHEST_OFFSET_BYTES, blocks.FARTHEST_OFFSET_BYTES))
        offsets = steps.to("i64") * (1 if by_block else size) + offset
        code.write(self._list, offsets if on is None else on.chooses(offsets, SKIPPED))
        return count, size

    def _indexed(
        self, op: ascv.IndexedOperation, window: Window, offset: Term, on: Term | None, index: Any
    ) -> None:
        code, (count, size) = self.code, self._list_offsets(op, offset, on, index)
        move = blocks.store_listed if op.is_store else blocks.load_listed
        order = self.order(op, self.fence(op))
        move(code, *window, order, *self.stage, self._list, count, size=size)
        if size < BLOCK_BYTES:
            count_element_conflicts(code, window.start_bytes, self._list, count, banks=self._banks)

    def _is_usual(
        self, op: ascv.AccessOperation, window: Window, offset: Term, fence: Term
    ) -> Term:
        """Whether its blocks lie within the buffer, and no store to them may be under way."""
        width, count = _shape(op)
        is_inside = offset.is_within(0, window.size_bytes - width * count)
        if op.buffer not in self._stored:
            return is_inside
        block = is_inside.chooses(window.start_bytes + offset, 0) // BLOCK_BYTES
        at = entry_of(window.memory[Store.WRITES], block)
        entries = self.code.read(at, "i32", width * count // BLOCK_BYTES)
        return is_inside & ~(entries >= 2 * fence).any()

    def _note_usual(self, op: ascv.AccessOperation, memory: Term, address: Term) -> None:
        code, whole, block = self.code, self._byte_bits(op, None), address // BLOCK_BYTES
        table = memory[Store.WRITES if op.is_store else Store.READS]
        code.write(entry_of(table, block), whole & 2 * code.state[State.NUMBER])
        for open_table, time in self._open(op):
            track(code, open_table, time, block, whole, op.is_store)

    def _load(
        self,
        op: ascv.ByteAccessOperation,
        window: Window,
        offset: Term,
        on: Term | None,
        values: Mapping[SSAValue, Any],
    ) -> Bytes:
        code, size = self.code, op.alignment_bytes
        if isinstance(op, ascv.IndexedOperation):
            self._indexed(op, window, offset, on, values[op.index_register])
            return self.stage
        fence, count = self.fence(op), op.elements * op.register.lane_bytes // size

        def in_general(pitch: Int, taken: Int) -> None:
            place = offset, count, pitch, taken
            blocks.load_spaced(code, *window, self.order(op, fence), *self.stage, *place, size=size)

        if op.STRIDED:
            taken = self._byte_bits(op, on).packed()
            in_general(self._pitch(op, values, taken), taken)
        elif size < BLOCK_BYTES:
            in_general(0, 1)
        else:
            found = [code.cell(each) for each in self.stage]
            with code.either(self._is_usual(op, window, offset, fence), likely=True) as otherwise:
                self._note_usual(op, window.memory, address := window.start_bytes + offset)
                found[0].value, found[1].value = bytes_at(window.memory, address)
                otherwise()
                in_general(BLOCK_BYTES, -1)
            return Bytes(found[0].value, found[1].value)
        return self.stage

    def _store(
        self,
        op: ascv.ByteAccessOperation,
        window: Window,
        offset: Term,
        lanes: Register,
        on: Term | None,
        values: Mapping[SSAValue, Any],
    ) -> None:
        code, size = self.code, op.elements * op.register.lane_bytes
        if isinstance(op, ascv.IndexedOperation):
            self.put(lanes)
            self._indexed(op, window, offset, on, values[op.index_register])
            return
        fence = self.fence(op)

        def in_general() -> None:
            self.put(lanes)
            given = *window, self.order(op, fence), *self.stage, offset
            if size < BLOCK_BYTES:
                blocks.store_run(code, *given, size, fence)
                return
            code.write(self._list, bits := self._byte_bits(op, on))
            pitch = self._pitch(op, values, bits.packed())
            blocks.store_spaced(code, *given, size // BLOCK_BYTES, pitch, self._list)

        if op.STRIDED or size < BLOCK_BYTES or isinstance(self._writer_of(op, op.buffer), Term):
            in_general()
            return
        is_usual = self._is_usual(op, window, offset, fence)
        with code.either(is_usual if on is None else is_usual & ~(~on).any(), True) as otherwise:
            self._note_usual(op, window.memory, address := window.start_bytes + offset)
            self.put(lanes, bytes_at(window.memory, address))
            otherwise()
            in_general()


def _shape(op: ascv.AccessOperation) -> tuple[int, int]:
    """The width of its elements in memory, and their count."""
    return op.register.lane_bytes, op.elements

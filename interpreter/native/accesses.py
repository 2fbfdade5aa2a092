"""Native loads, stores and barriers, on top of the functions of `blocks.ll`.

Stores are numbered by stretch: each barrier starts one, in which every store op has one number.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

from xdsl.ir import Operation, SSAValue

from ...analysis.registers import feeding_loads
from ...analysis.structure import accesses_in
from ...dialects import asc, ascv
from ...targets.chips import BLOCK_BYTES, MAX_BLOCK_STRIDE, REGISTER_BLOCKS, REGISTER_BYTES
from .. import vector_semantics as semantics
from .assembly import Assembly, NotCoveredError, Value, constant, like, listed
from .registers import Register, active, certain, moved, numbered, sound, unpacked_mask, viewed

_COVERED = (
    ascv.LoadAlignOp,
    ascv.LoadBlocksOp,
    ascv.LoadDeinterleaveOp,
    ascv.LoadMaskOp,
    ascv.StoreAlignOp,
    ascv.StoreBlocksOp,
    ascv.StoreInterleaveOp,
)
_FLAG = Value("", "i1")
_MOST_NUMBERS = 2**20


class Window(NamedTuple):
    """A buffer: the addresses of its first byte in the arrays of its memory, and its size."""

    data: Value
    poison: Value
    writer: Value
    size_bytes: Value


class Area(NamedTuple):
    """A table with words for each block of a buffer: what is touched, or one op's open loads."""

    buffer: SSAValue
    is_store: bool
    load: Operation | None = None


def areas_of(vf: asc.VectorFunctionOp, overtakeable: Collection[Operation]) -> list[Area]:
    ops = list(accesses_in(vf))
    touched = dict.fromkeys(Area(op.buffer, op.is_store) for op in ops)
    return [*touched, *(Area(op.buffer, False, op) for op in ops if op in overtakeable)]


class Accesses:
    def __init__(self, code: Assembly, vf: asc.VectorFunctionOp, areas: dict[Area, Value]):
        self._code, self._areas, self._banks = code, areas, asc.chip_of(vf).ub_banks
        self.stores = [op for op in accesses_in(vf) if op.is_store]
        self._base, zero = Value("%base", "i32"), constant(0, "i32")
        self.stretch, self.conflicts = code.variable(self._base), code.variable(zero)
        self.clock = code.variable(constant(1, "i32"))
        """Counts the loads that a store could overtake."""
        self.trip_starts: dict[Operation, Value] = {}
        """The clock at the start of the current trip of each open loop, outermost first."""
        self.log = code.variable(Value("%log", "ptr"))
        self._fences = {
            kind: code.variable(zero if kind[0] == "load" else self._base)
            for kind in asc.BARRIER_KINDS
        }
        self._last_store = {op.buffer: code.variable(zero) for op in self.stores}
        self._fence_seen = {op: code.variable(zero) for op in accesses_in(vf) if not op.is_store}
        self._bits, self._lanes, self._stains = (
            code.slot(f"[{2 * REGISTER_BYTES} x i8]") for _ in range(3)
        )

    def barrier(self, kind: tuple[str, str]) -> None:
        code = self._code
        if kind[0] == "load":
            now = code.load(self.clock, "i32")
        else:
            now = code.increase(self.stretch, len(self.stores))
            code.guard(code.op("icmp ult", code.op("sub", now, self._base), _MOST_NUMBERS))
        code.store(now, self._fences[kind])

    def _fence(self, before: str, after: str) -> Value:
        return self._code.load(self._fences[before, after], "i32")

    def access(self, op: ascv.AccessOperation, values: dict[SSAValue, Any]) -> list[Any]:
        if not isinstance(op, _COVERED):
            raise NotCoveredError
        code, window, offset = self._code, values[op.buffer], values[op.offset]
        size_bytes, mask = op.elements * op.register.lane_bytes, op.governing_mask
        code.guard(code.op("icmp eq", code.op("and", offset, op.alignment_bytes - 1), 0))
        on = None if mask is None else active(code, certain(code, values[mask]), op.mask_lane_bytes)
        count, end = max(size_bytes // BLOCK_BYTES, 1), window.size_bytes
        bits, within = constant(-1, "i32", count), code.op("and", offset, BLOCK_BYTES - 1)
        if size_bytes < BLOCK_BYTES:
            code.guard(code.op("icmp sle", offset, code.op("sub", end, size_bytes)))
            end = code.op("add", end, BLOCK_BYTES - 1)
            run = constant(2**size_bytes - 1, "i32")
            bits = code.op("shl", run, code.cast("trunc", within, "i32"))
        elif on is not None:
            by_byte = code.view(code.cast("sext", on, f"i{8 * op.register.lane_bytes}"), "i8")
            bits = code.view(code.op("icmp slt", by_byte, 0), "i32")
            if not op.is_store:
                bits = code.cast("sext", code.op("icmp ne", bits, 0), "i32")
        code.store(bits, self._bits)
        stride = constant(1, "i64") if op.stride is None else values[op.stride]
        if op.stride is not None:
            code.guard(code.op("icmp ult", code.op("sub", stride, 1), MAX_BLOCK_STRIDE))
            self._count_conflicts(op.is_store, stride, code.op("icmp ne", bits, 0))
        shift = BLOCK_BYTES.bit_length() - 1
        blocks = [self._bits, code.op("ashr", offset, shift), stride, constant(count, "i64")]
        place = [*blocks, code.op("lshr", end, shift), *window[:3]]
        place.append(self._areas[Area(op.buffer, op.is_store)])
        if op.is_store:
            registers = [values[x] for x in op.operands if isinstance(x.type, ascv.RegisterType)]
            self._store(op, place, registers)
            self._close_loads(op, blocks)
            return []
        loaded = self._load(op, place, code.at(window.data, offset), within)
        if (table := self._areas.get(Area(op.buffer, False, op))) is not None:
            now = code.op("sub", code.increase(self.clock, 1), 1)
            self._track(blocks, table, now, False)
        if isinstance(op, ascv.LoadMaskOp):
            numbers = semantics.arranged(op.mode_name, numbered(8 * op.elements), REGISTER_BYTES)
            return [unpacked_mask(code, loaded, numbers)]
        numbers = numbered(op.elements)
        if isinstance(op, ascv.LoadDeinterleaveOp):
            return [moved(code, numbers[first::2], loaded) for first in (0, 1)]
        return [moved(code, semantics.arranged(op.mode_name, numbers, op.register.lanes), loaded)]

    def _load(
        self, op: ascv.AccessOperation, place: list[Value], start: Value, within: Value
    ) -> Register:
        code, fence = self._code, self._fence("store", "load")
        code.store(fence, self._fence_seen[op])
        if op.buffer in self._last_store:
            is_recent = code.op("icmp uge", code.load(self._last_store[op.buffer], "i32"), fence)
            fence = code.select(is_recent, fence, 0)
        else:
            fence = like(fence, 0)
        width = op.register.lane_bytes
        element, general, end = f"i{8 * width}", code.label(), code.label()
        results = [code.slot(f"<{op.elements} x {element}>") for _ in Register._fields]
        if op.governing_mask is None and op.alignment_bytes == BLOCK_BYTES:
            is_clean, clean = code.call("is_clean", _FLAG, *place, fence), code.label()
            code.line(f"br {is_clean}, label %{clean}, label %{general}\n{clean}:")
            bits = code.load(start, element, op.elements)
            for value, slot in zip(sound(bits), results, strict=True):
                code.store(value, slot)
            code.line(f"br label %{end}\n{general}:")
        code.guard(code.call("load", _FLAG, *place, fence, self._lanes, self._stains))
        copies = (code.at(each, within) for each in (self._lanes, self._stains))
        as_bytes = Register(*(code.load(each, "i8", op.elements * width) for each in copies))
        for value, slot in zip(viewed(code, as_bytes, element), results, strict=True):
            code.store(value, slot)
        code.line(f"br label %{end}\n{end}:")
        return Register(*(code.load(slot, element, op.elements) for slot in results))

    def _store(self, op: ascv.AccessOperation, place: list[Value], given: list[Register]) -> None:
        code, numbers = self._code, numbered(op.elements * op.spacing)[:: op.spacing]
        if len(given) == 2:
            numbers = numbers.reshape(2, -1).T.ravel()
        elif op.elements == 1:
            numbers = numbers.repeat(BLOCK_BYTES // op.register.lane_bytes)
        bits, poison = moved(code, numbers, *given)
        code.store(poison, self._stains)
        code.store(bits, self._lanes)
        fence, feeding = self._fence("store", "store"), feeding_loads(op)
        # A load that feeds this store has itself waited for the stores before its barrier.
        for seen in (slot for load, slot in self._fence_seen.items() if load in feeding):
            fence = code.intrinsic("umax", fence, code.load(seen, "i32"))
        number = code.op("add", code.load(self.stretch, "i32"), self.stores.index(op))
        code.store(number, self._last_store[op.buffer])
        arguments = (*place, fence, self._lanes, self._stains, number, self._base, self.log)
        code.guard(code.call("store", _FLAG, *arguments))

    def _close_loads(self, op: ascv.AccessOperation, blocks: list[Value]) -> None:
        feeding = feeding_loads(op)
        for (buffer, _, load), table in self._areas.items():
            if load is not None and buffer is op.buffer:
                starts = [at for loop, at in self.trip_starts.items() if loop.is_ancestor(load)]
                since = starts[-1] if starts else constant(0, "i32")
                self._track(blocks, table, since if load in feeding else like(since, -1), True)

    def _track(self, blocks: list[Value], table: Value, time: Value, is_store: bool) -> None:
        arguments = (*blocks, table, self._fence("load", "store"), time, constant(is_store, "i1"))
        self._code.guard(self._code.call("track", _FLAG, *arguments))

    def _count_conflicts(self, is_store: bool, stride: Value, touched: Value) -> None:
        """As `analysis.banks.conflict_cycles`, for distinct blocks."""
        code, banks = self._code, self._banks
        steps = code.splat(code.cast("trunc", stride, "i32"), REGISTER_BLOCKS)
        blocks = code.op("mul", steps, listed(range(REGISTER_BLOCKS), "i32"))

        def busiest(ports: int) -> Value:
            port, counts = code.op("urem", blocks, ports), like(blocks, 0)
            taken = code.select(touched, port, -1)
            for block in range(REGISTER_BLOCKS):
                same = code.op("icmp eq", port, code.shuffle(taken, [block] * REGISTER_BLOCKS))
                counts = code.op("sub", counts, code.cast("sext", same, "i32"))
            return code.intrinsic("umax", code.intrinsic("vector.reduce.umax", counts), 1)

        cycles = busiest(banks.groups)
        if not is_store:
            rounded_up = code.op("add", cycles, banks.reads_per_group - 1)
            by_group = code.op("udiv", rounded_up, banks.reads_per_group)
            cycles = code.intrinsic("umax", by_group, busiest(banks.banks))
        code.increase(self.conflicts, code.op("sub", cycles, 1))

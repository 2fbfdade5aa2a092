"""Routines for loads, stores and scratch. They give up before they touch what they must not."""

from collections.abc import Generator
from contextlib import contextmanager

from ...dialects import sve
from ...targets.a64fx import VECTOR_BYTES
from ...targets.chips import BLOCK_BYTES
from ..sve_accesses import FAR
from ..values import UNWRITTEN
from .arithmetic import resized
from .sve_frame import (
    HAS_POISON,
    STAIN_BYTES,
    STAINS_AT,
    Frame,
    Operands,
    Span,
    new_poison,
    worst_of,
    zeros,
)
from .terms import Cell, Code, Term, routine
from .work import Like


def _entries(buffer: Term, table: Span, start: Term) -> Term:
    return buffer[table] + start * STAIN_BYTES


@routine
def _stamp(code: Code, buffer: Term, start: Term, size_bytes: int, is_store: bool) -> None:
    """As `Threads.touch`."""
    first, trip = (code.state[x].spread("i32", size_bytes) for x in (Frame.FIRST_TRIP, Frame.TRIP))
    for table in (Span.READS, Span.WRITES) if is_store else (Span.WRITES,):
        trips = code.read(_entries(buffer, table, start), "i32", size_bytes)
        code.require(~((trips >= first) & (trips < trip)).any())
    own = _entries(buffer, Span.WRITES if is_store else Span.READS, start)
    trips = code.read(own, "i32", size_bytes)
    code.write(own, (trips < first).chooses(trip, trips))


def _share(buffer: Term, start: Term, size_bytes: int, is_store: bool) -> None:
    code = buffer.code
    with code.when(code.state[Frame.IS_SHARED].differs(0) & buffer[Span.READS].differs(0)):
        _stamp(code, buffer, start, size_bytes=size_bytes, is_store=is_store)


def _is_inside(buffer: Term, start: Term, size_bytes: int) -> Term:
    return start.is_within(0, buffer[Span.SIZE] - size_bytes)


def _read_stains(buffer: Term, start: Term, size_bytes: int, stamp: Cell) -> Term:
    """All unwritten bytes of one load get the same poison, which `stamp` keeps."""
    code = buffer.code
    stains = code.read(_entries(buffer, Span.POISON, start), "i32", size_bytes)
    with code.when((unwritten := stains.equals(UNWRITTEN)).any() & stamp.value.equals(0), False):
        stamp.value = new_poison(code)
    return unwritten.chooses(stamp.value.spread("i32", size_bytes), stains)


def _write(buffer: Term, start: Term, data: Term, stains: Term, writer: Term) -> None:
    code = buffer.code
    code.write(buffer[Span.DATA] + start, data)
    code.write(_entries(buffer, Span.POISON, start), stains)
    code.write(_entries(buffer, Span.WRITERS, start), writer.spread("i32", stains.value.lanes))


class _Access:
    def __init__(self, code: Code, record: Term, offset: Term, like: Like):
        assert isinstance(like.op, sve.AccessOperation)
        self.code, self.op, self.offset, self.slots = code, like.op, offset, Operands(code, record)
        self.width, self.lane_bytes = self.op.element_bytes, self.op.lane_bytes
        self.stored = f"i{8 * self.width}"
        self.buffer = self.slots[self.op.SIGNATURE.index("m")].address
        self.is_indexed = "s" in self.op.SIGNATURE
        self.slots.note()
        code.state[Frame.SCALARS] = offset
        code.state[Frame.SCALARS + 1] = 0

    def is_plain(self) -> Term:
        """Whether all lanes are active, and in the buffer."""
        predicate, size_bytes = self.slots[0], self.width * self.op.vector.lanes
        is_full = predicate.is_full(self.lane_bytes) & predicate.has_poison.equals(0)
        is_aligned = (self.offset % self.width).equals(0)
        return is_full & is_aligned & _is_inside(self.buffer, self.offset, size_bytes)

    @contextmanager
    def each_active(self) -> Generator[tuple[Term, Term]]:
        """Gives the lane's first byte in its register, and in the buffer."""
        code, predicate = self.code, self.slots[0]
        with code.loop(VECTOR_BYTES, step=self.lane_bytes) as byte:
            code.require(code.read(predicate.stains_address + STAIN_BYTES * byte, "i32").equals(0))
            with code.when((predicate.bits >> byte & 1).differs(0)):
                step = self._index(byte) if self.is_indexed else byte // self.lane_bytes
                start = self.offset + step * self.width
                code.require(self.offset.is_within(-FAR, FAR), (start % self.width).equals(0))
                code.require(_is_inside(self.buffer, start, self.width))
                _share(self.buffer, start, self.width, self.op.IS_STORE)
                yield byte, start

    def _index(self, byte: Term) -> Term:
        code, index = self.code, self.slots[2]
        stains = code.read(index.stains_address + STAIN_BYTES * byte, "i32", self.lane_bytes)
        lane = code.read(index.address + byte, f"i{8 * self.lane_bytes}")
        step = code.term(code.cast("sext", lane.value, "i64"))
        code.require(~stains.any(), step.is_within(-FAR, FAR))
        return step

    def loaded(self, start: Term, lanes: int = 0) -> Term:
        data = self.code.read(self.buffer[Span.DATA] + start, self.stored, lanes)
        bits = resized(self.code, data.value, self.op.vector.element, 8 * self.lane_bytes)
        return self.code.term(bits)

    def lane_stains(self, start: Term, stamp: Cell) -> Term:
        stains = _read_stains(self.buffer, start, self.width, stamp)
        is_extended = self.width < self.lane_bytes
        return worst_of(stains).spread("i32", self.lane_bytes) if is_extended else stains


@routine
def _load(code: Code, record: Term, offset: Term, like: Like) -> None:
    access = _Access(code, record, offset, like)
    result, lanes = access.slots.result, access.op.vector.lanes
    if not access.is_indexed:
        with code.when(access.is_plain(), likely=True):
            size_bytes = access.width * lanes
            _share(access.buffer, offset, size_bytes, False)
            result.fill(access.loaded(offset, lanes))
            stains = code.read(_entries(access.buffer, Span.POISON, offset), "i32", size_bytes)
            code.finish_if(worst_of(stains).equals(0))
    result.fill(zeros(code, "i8"))
    code.write(result.address + STAINS_AT, zeros(code))
    stamp = code.cell(0)
    with access.each_active() as (byte, start):
        code.write(result.address + byte, access.loaded(start))
        stains = access.lane_stains(start, stamp)
        with code.when(stains.any(), likely=False):
            code.write(result.address + STAINS_AT + STAIN_BYTES * byte, stains)
            result.address[HAS_POISON] = 1


@routine
def _broadcast(code: Code, record: Term, offset: Term, like: Like) -> None:
    access = _Access(code, record, offset, like)
    result, width, lane_bytes = access.slots.result, access.width, access.lane_bytes
    code.require(_is_inside(access.buffer, offset, width) & (offset % width).equals(0))
    _share(access.buffer, offset, width, False)
    result.fill(access.loaded(offset).spread(f"i{8 * lane_bytes}", access.op.vector.lanes))
    is_spoilt = code.read(_entries(access.buffer, Span.POISON, offset), "i32", width).any()
    with code.when(is_spoilt, likely=False):
        stains = access.lane_stains(offset, code.cell(0)).value
        result.stain(code.term(code.shuffle(stains, (x % lane_bytes for x in range(VECTOR_BYTES)))))


@routine
def _store(code: Code, record: Term, offset: Term, like: Like) -> None:
    access = _Access(code, record, offset, like)
    value, writer, buffer = access.slots[2 + access.is_indexed], access.slots.writer, access.buffer
    if not access.is_indexed:
        with code.when(access.is_plain() & value.has_poison.equals(0), likely=True):
            size_bytes = access.width * access.op.vector.lanes
            _share(buffer, offset, size_bytes, True)
            data = code.term(value.lanes(access.lane_bytes)).to(access.stored)
            _write(buffer, offset, data, zeros(code, lanes=size_bytes), writer)
            code.finish()
    with access.each_active():  # The reference engine must find memory as it was.
        pass
    with access.each_active() as (byte, start):
        stains = code.read(value.stains_address + STAIN_BYTES * byte, "i32", access.width)
        _write(buffer, start, code.read(value.address + byte, access.stored), stains, writer)


def access(code: Code, op: sve.AccessOperation, record: int, offset: Term) -> None:
    form = _broadcast if isinstance(op, sve.BroadcastOp) else _store if op.IS_STORE else _load
    form(code, record, offset, like=Like.of(op))


def _element_start(buffer: Term, index: tuple[Term, ...], width: int, is_store: bool) -> Term:
    code, start = buffer.code, buffer.code.term(0)
    for axis, position in enumerate(index):
        code.require(position.is_below(buffer[Span.AXES + 2 * axis]))
        start += buffer[Span.AXES + 2 * axis + 1][position]
    code.require(_is_inside(buffer, start, width))
    _share(buffer, start, width, is_store)
    return start


@routine
def load_scalar(code: Code, record: Term, *index: Term, width: int) -> None:
    slots = Operands(code, record)
    start = _element_start(buffer := slots[0].address, index, width, False)
    slots.result.address[0] = code.read(buffer[Span.DATA] + start, f"i{8 * width}")
    slots.result.address[HAS_POISON] = worst = worst_of(
        code.read(_entries(buffer, Span.POISON, start), "i32", width)
    )
    with code.when(worst.equals(UNWRITTEN), likely=False):
        slots.result.address[HAS_POISON] = new_poison(code)


@routine
def store_scalar(
    code: Code, record: Term, bits: Term, poison: Term, *index: Term, width: int
) -> None:
    slots = Operands(code, record)
    start = _element_start(buffer := slots[0].address, index, width, True)
    _write(buffer, start, bits.to(f"i{8 * width}"), poison.spread("i32", width), slots.writer)


@routine
def renew(code: Code, buffer: Term) -> None:
    """Scratch starts again. Its memory ends on a whole block."""
    code.fill(buffer[Span.DATA], 0, buffer[Span.SIZE])
    stains = (code.state[Frame.SANITIZES] * UNWRITTEN).spread("i32", BLOCK_BYTES)
    with code.loop(buffer[Span.SIZE], step=BLOCK_BYTES) as start:
        code.write(_entries(buffer, Span.POISON, start), stains)

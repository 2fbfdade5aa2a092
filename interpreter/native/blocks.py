"""The loads and stores of registers in full generality, a block or an element at a time.

They take a `Window`, a record of the `Order` that they must keep, and the bytes of a register.
"""

from enum import IntEnum

from ...targets.chips import BLOCK_BYTES, REGISTER_BYTES
from ..values import Mark
from .banks import SKIPPED, next_serial
from .moves import Bytes, bytes_at, carry, write_writer
from .records import State, Store, Window
from .stamps import WHOLE_BLOCK, bits_between, entry_of, later_bytes, raise_block
from .terms import Code, Int, Term, routine

STAGE_BYTES = 2 * REGISTER_BYTES + 2 * BLOCK_BYTES
"""Room for two registers, and for a block on either side."""
FARTHEST_OFFSET_BYTES = 2**31
"""Far outside UB, and too little for any sum of offsets to overflow."""
LAST_TIME = 2**31 - 1
_NO_FENCE = 2**31


class Order(IntEnum):
    FENCE = 0
    """Stores with this number or a later one may not have landed."""
    WRITER = 1
    """Of a store, or 0 if nobody will ask."""
    OPEN_COUNT, OPEN = 2, 3
    """Pairs of a table of open loads and a time: when a load reads, or from when a store waits."""


def load_time(code: Code) -> Term:
    code.state[State.LOAD_CLOCK] = (now := code.state[State.LOAD_CLOCK]) + 1
    code.require(now < LAST_TIME)
    return now


def track(code: Code, table: Term, time: Int, block: Term, taken: Term, is_store: bool) -> None:
    """The table tells when one load op first read each block, and which bytes a store could still
    overtake. `taken` has those of an access, as an i32 for each block from `block` on."""
    at, lanes = table + 4 * block, taken.value.lanes
    noted_at = at + code.state[State.OPEN_PITCH]
    since, noted = code.read(at, "i32", lanes), code.read(noted_at, "i32", lanes)
    noted = (since < code.state[State.LOAD_FENCE]).chooses(noted & 0, noted)
    if is_store:
        code.require(~((noted & taken).differs(0) & (since < time)).any())
        code.write(noted_at, noted & ~taken)
    else:
        code.write(at, noted.differs(0).chooses(since, time))
        code.write(noted_at, noted | taken)


def _track_all(code: Code, order: Term, block: Term, bits: Term, is_store: bool) -> None:
    with code.loop(Order.OPEN + 2 * order[Order.OPEN_COUNT], Order.OPEN, 2) as word:
        track(code, order[word], order[word + 1], block, bits.to("i32"), is_store)


def _unpacked(words: tuple[Term, ...]) -> tuple[Window, Term, Bytes, tuple[Term, ...]]:
    return Window(*words[:3]), words[3], Bytes(*words[4:6]), words[6:]


@routine
def _load_unit(code: Code, *words: Term, size: int) -> None:
    """Of an aligned part of a block. Past the buffer it is poison."""
    window, order, out, (offset,) = _unpacked(words)
    with code.when(offset.equals(SKIPPED)):
        code.fill(out.data, 0, size)
        code.fill(out.marks, Mark.CLEAN, size)
    code.finish_if(offset.equals(SKIPPED))
    memory, address = window.memory, window.start_bytes + offset
    code.require(address.is_within(0, memory[Store.SIZE] - size))
    source, block, within = bytes_at(memory, address), address // BLOCK_BYTES, address % BLOCK_BYTES
    code.write(out.data, code.read(source.data, "i8", size))
    code.fill(out.marks, Mark.UNTRACED, size)
    code.finish_if(~offset.is_below(window.size_bytes))
    raced = later_bytes(code, memory[Store.WRITES], block, order[Order.FENCE] - 1) >> within
    code.write(out.marks, code.read(source.marks, "i8", size) | raced.unpacked(size).ones("i8"))
    bits = bits_between(within, within + size)
    raise_block(code, memory[Store.READS], block, bits, code.state[State.NUMBER])
    _track_all(code, order, block, bits, is_store=False)


@routine
def load_spaced(code: Code, *words: Term, size: int) -> None:
    """`taken` has a bit for each unit."""
    window, order, out, (first, count, pitch, taken) = _unpacked(words)
    code.require(first.is_within(-FARTHEST_OFFSET_BYTES, FARTHEST_OFFSET_BYTES))
    with code.loop(count) as unit:
        offset = (taken >> unit & 1).differs(0).chooses(first + unit * pitch, SKIPPED)
        _load_unit(code, *window, order, *out.plus(unit * size), offset, size=size)


@routine
def load_listed(code: Code, *words: Term, size: int) -> None:
    window, order, out, (offsets, count) = _unpacked(words)
    with code.loop(count) as unit:
        _load_unit(code, *window, order, *out.plus(unit * size), offsets[unit], size=size)


def _store_block(
    code: Code, window: Window, order: Term, source: Bytes, offset: Term, bits: Term, fence: Int
) -> None:
    code.require(offset.is_below(window.size_bytes))
    memory, address = window.memory, window.start_bytes + offset
    target, block = bytes_at(memory, address), address // BLOCK_BYTES
    on = bits.unpacked(BLOCK_BYTES)
    raced = later_bytes(code, memory[Store.WRITES], block, code.term(fence) - 1)
    data, marks = (code.read(each, "i8", BLOCK_BYTES) for each in source)
    marks = (marks.differs(0) | raced.unpacked(BLOCK_BYTES)).ones("i8")
    for place, new in zip(target, (data, marks), strict=True):
        code.write(place, on.chooses(new, code.read(place, "i8", BLOCK_BYTES)))
    raise_block(code, memory[Store.WRITES], block, bits, code.state[State.NUMBER])
    writer, writers = order[Order.WRITER], memory[Store.WRITERS]
    with code.when(writer.differs(0) & writers.differs(0)):
        write_writer(code, memory, block, bits, writer)
    _track_all(code, order, block, bits, is_store=True)


@routine
def store_spaced(code: Code, *words: Term) -> None:
    """`taken` has an i32 for each block, with a bit for each byte."""
    window, order, source, (first, count, pitch, taken) = _unpacked(words)
    memory, fence = bytes_at(window.memory, window.start_bytes), order[Order.FENCE]
    entries = entry_of(window.memory[Store.WRITES], window.start_bytes // BLOCK_BYTES)
    is_plain = (order[Order.WRITER] | order[Order.OPEN_COUNT]).equals(0)
    stamp = (2 * code.state[State.NUMBER]).to("i32")
    with code.loop(count) as block:
        bits = code.read(taken + 4 * block, "i32").to("i64")
        piece, offset = source.plus(block * BLOCK_BYTES), first + block * pitch
        is_usual = is_plain & bits.equals(WHOLE_BLOCK) & offset.is_below(window.size_bytes)
        entry = entries + 4 * (is_usual.chooses(offset, 0) // BLOCK_BYTES)
        with code.either(is_usual & (code.read(entry, "i32") < 2 * fence), True) as otherwise:
            carry(code, piece, memory.plus(offset), BLOCK_BYTES)
            code.write(entry, stamp)
            otherwise()
            with code.when(bits.differs(0)):
                _store_block(code, window, order, piece, offset, bits, fence)


@routine
def store_run(code: Code, *words: Term) -> None:
    """Of any alignment."""
    window, order, source, (first, length, fence) = _unpacked(words)
    code.finish_if(length.equals(0))
    code.require(first.is_below(window.size_bytes))
    with code.loop(first + length, first & -BLOCK_BYTES, BLOCK_BYTES) as offset:
        stop = (first + length - offset).at_most(BLOCK_BYTES)
        bits = bits_between((first - offset).at_least(0), stop)
        _store_block(code, window, order, source.plus(offset - first), offset, bits, fence)


@routine
def store_listed(code: Code, *words: Term, size: int) -> None:
    """Lanes that share an element don't race, and make it poison unless they agree."""
    window, order, source, (offsets, count) = _unpacked(words)
    element, writes, seen = f"i{8 * size}", window.memory[Store.WRITES], code.state[State.SEEN]
    first_mark, disagrees = next_serial(code) * REGISTER_BYTES, code.scratch(REGISTER_BYTES)
    with code.loop(count) as lane, code.when((offset := offsets[lane]).differs(SKIPPED)):
        code.require(offset.is_below(window.size_bytes))
        address, own, is_bad = window.start_bytes + offset, source.plus(lane * size), code.cell(0)
        with code.when((rival := seen[address] - first_mark) >= 0):
            values = (code.read(each, element) for each in (own.data, source.data + rival * size))
            is_bad.value = code.read(disagrees + rival, "i8") | Term.differs(*values)
        seen[address] = first_mark + lane
        code.write(disagrees + lane, is_bad.value.to("i8"))
        raced = later_bytes(code, writes, address // BLOCK_BYTES, order[Order.FENCE] - 1)
        raced = (raced >> address % BLOCK_BYTES).unpacked(size).ones("i8")
        code.write(own.marks, code.read(own.marks, "i8", size) | raced | is_bad.value)
    with code.loop(count) as lane, code.when((offset := offsets[lane]).differs(SKIPPED)):
        store_run(code, *window, order, *source.plus(lane * size), offset, size, _NO_FENCE)

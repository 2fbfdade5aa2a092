"""Native forms of the unaligned loads and stores."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from xdsl.ir import SSAValue

from ...dialects import ascv
from ...targets.chips import BLOCK_BYTES, REGISTER_BLOCKS, REGISTER_BYTES
from ..values import Mark
from . import blocks
from .accesses import Accesses, packed_mask
from .assembly import Value, constant
from .moves import bytes_at
from .records import Window
from .registers import Register
from .terms import Code, Term


class Stream(NamedTuple):
    """A load's holds the block at `position`. A store's holds the last `length` bytes before it."""

    buffer: Value
    position: Value
    length: Value
    bits: Value
    poison: Value


def empty_stream() -> Stream:
    return Stream(*[constant(0, "i64")] * 3, *[constant(0, "i8", BLOCK_BYTES)] * 2)


def _identity(window: Window) -> Term:
    return bytes_at(window.memory, window.start_bytes).data


def _goes_on(code: Code, stream: Stream, window: Window, position: Term) -> Term:
    is_own = code.term(stream.buffer).equals(_identity(window))
    return is_own & code.term(stream.position).equals(position)


def _load(
    accesses: Accesses, op: ascv.StreamOperation, window: Window, offset: Term, stream: Any
) -> list[Any]:
    code, stage, position = accesses.code, accesses.stage, offset & -BLOCK_BYTES
    count, results = 1 if stream is None else REGISTER_BLOCKS, list[Any]()
    if stream is not None:
        code.require(_goes_on(code, stream, window, position))
        accesses.put(Register(*stream[3:]), stage.plus(-BLOCK_BYTES))
        position += BLOCK_BYTES
    order, place = accesses.order(op, accesses.fence(op)), (position, count, BLOCK_BYTES, -1)
    blocks.load_spaced(code, *window, order, *stage, *place, size=BLOCK_BYTES)
    if stream is not None:
        first = stage.plus(offset % BLOCK_BYTES - BLOCK_BYTES)
        results.append(accesses.take(first, op.register.lane_bytes, op.register.lanes))
    last = (count - 1) * BLOCK_BYTES
    held = accesses.take(stage.plus(last), 1, BLOCK_BYTES)
    return [*results, Stream(_identity(window).value, (position + last).value, offset.value, *held)]


def _store(
    accesses: Accesses, op: ascv.StreamOperation, window: Window, offset: Term, operands: list[Any]
) -> list[Any]:
    code, stage, stream, length = accesses.code, accesses.stage, operands[-1], 0
    if isinstance(op, ascv.StoreMaskUnalignOp):
        accesses.put(packed_mask(code, operands[1], op.lane_bytes))
        length = op.elements
    elif isinstance(op, ascv.StoreUnalignOp):
        code.require((count := code.term(operands[3])).is_within(0, op.elements))
        accesses.put(operands[1])
        length = count * (REGISTER_BYTES // op.elements)
    held = code.term(stream.length)
    code.require(held.equals(0) | _goes_on(code, stream, window, offset))
    accesses.put(Register(*stream[3:]), stage.plus(-BLOCK_BYTES))
    first, end = offset - held, offset + length
    stop = end if isinstance(op, ascv.StoreUnalignPostOp) else (end & -BLOCK_BYTES).at_least(first)
    order = accesses.order(op, fence := accesses.fence(op))
    blocks.store_run(code, *window, order, *stage.plus(-held), first, stop - first, fence)
    # Memory does not have the rest yet, and never will if the stream is dropped.
    spoilt, limit = stop.at_least(offset).at_least(0), end.at_most(window.size_bytes)
    with code.when(spoilt < limit):
        marks = bytes_at(window.memory, window.start_bytes + spoilt).marks
        code.fill(marks, Mark.UNTRACED, limit - spoilt)
    kept = accesses.take(stage.plus(length - BLOCK_BYTES), 1, BLOCK_BYTES)
    return [Stream(_identity(window).value, end.value, (end - stop).value, *kept)] * len(op.results)


def stream_access(
    accesses: Accesses, op: ascv.StreamOperation, values: Mapping[SSAValue, Any]
) -> list[Any]:
    code, window, operands = accesses.code, values[op.buffer], [values[x] for x in op.operands]
    offset = code.term(values[op.offset])
    code.require(offset.is_within(-blocks.FARTHEST_OFFSET_BYTES, blocks.FARTHEST_OFFSET_BYTES))
    if isinstance(op, ascv.LoadUnalignPreOp):
        return _load(accesses, op, window, offset, None)
    code.require((offset % op.alignment_bytes).equals(0))
    if op.is_store:
        return _store(accesses, op, window, offset, operands)
    return _load(accesses, op, window, offset, operands[-1])

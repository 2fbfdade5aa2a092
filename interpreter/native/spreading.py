"""Running the cores of a launch in several processes, and joining what they did."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...targets.chips import BLOCK_BYTES
from ..memory import NOT_WRITTEN, Memory
from ..numerics import Array
from ..plans import Spread
from .records import LAST_NUMBER, Key
from .stamps import WHOLE_BLOCK

if TYPE_CHECKING:
    from .session import Session


class _Change(NamedTuple):
    """Of one memory. The first two have a word for each block, with a bit for each byte."""

    read: Array
    written: Array
    contents: list[Array]
    """The data and the marks of each block that is written to."""
    block_writers: Array
    byte_writers: Array
    """Of those of the blocks that have no one writer."""


def _by_block(*arrays: Array) -> list[Array]:
    return [each.reshape(-1, BLOCK_BYTES) for each in arrays]


def _touched(session: "Session", memory: Memory, key: int) -> Array:
    """By any core but the first, which all the processes know of."""
    bits = np.zeros(len(memory.data) // BLOCK_BYTES, np.uint32)
    if (table := session.tables.get((memory, key | Key.OF_CORES))) is not None:
        blocks, by_byte = table[0][: len(bits)], table[1].reshape(-1, BLOCK_BYTES)[: len(bits)]
        bits[(blocks > 0) & (blocks >> 1 < LAST_NUMBER)] = WHOLE_BLOCK
        mixed = by_byte[is_mixed := blocks & 1 == 1]
        flags = np.packbits((mixed > 0) & (mixed < LAST_NUMBER), axis=1, bitorder="little")
        bits[is_mixed] = flags.view(np.uint32)[:, 0]
    return bits


def _are_independent(changes: Sequence[_Change]) -> bool:
    read, written = changes[0].read, changes[0].written
    for each in changes[1:]:
        if (each.written & (read | written) | each.read & written).any():
            return False
        read, written = read | each.read, written | each.written
    return True


def _change(session: "Session", memory: Memory) -> _Change:
    read, written = (_touched(session, memory, key) for key in (0, Key.WRITES))
    blocks, (by_byte, by_block) = np.flatnonzero(written), memory.block_writers()
    *contents, by_byte = _by_block(memory.data, memory.as_marks(), by_byte)
    mixed = blocks[by_block[blocks] == NOT_WRITTEN][: None if memory.KEEPS_WRITERS else 0]
    return _Change(read, written, [x[blocks] for x in contents], by_block[blocks], by_byte[mixed])


def _merge(rows: Array, blocks: Array, new: Array, written: Array) -> None:
    if (bits := written[blocks, None]).min(initial=WHOLE_BLOCK) != WHOLE_BLOCK:
        is_written = np.unpackbits(bits.view(np.uint8), axis=1, bitorder="little")
        new = np.where(is_written, new, rows[blocks])
    rows[blocks] = new


def _apply(memory: Memory, change: _Change) -> None:
    blocks, (by_byte, by_block) = np.flatnonzero(change.written), memory.block_writers()
    for rows, new in zip(_by_block(memory.data, memory.as_marks()), change.contents, strict=True):
        _merge(rows, blocks, new, change.written)
    if memory.KEEPS_WRITERS:
        memory.spell_out_writers(mixed := blocks[change.block_writers == NOT_WRITTEN])
        _merge(_by_block(by_byte)[0], mixed, change.byte_writers, change.written)
        by_block[blocks] = change.block_writers


def run_apart(session: "Session", spread: Spread, cores: range) -> bool:
    """Whether they ran. They have not if any gave up or if they meet, and nothing has changed."""
    memories = session.changing_memories

    def work(share: range) -> tuple[Array, list[_Change]] | None:
        session.take_counts()
        if not all(map(session.run, share)):
            return None
        return session.take_counts(), [_change(session, memory) for memory in memories]

    shares = [cores[first :: spread.jobs] for first in range(min(spread.jobs, len(cores)))]
    results = [each for each in spread.map(work, shares) if each is not None]
    by_memory = list(zip(*(changes for _, changes in results), strict=True))
    if len(results) < len(shares) or not all(map(_are_independent, by_memory)):
        return False
    for memory, changes in zip(memories, by_memory, strict=True):
        for change in changes:
            _apply(memory, change)
    for counts, _ in results:
        session.report(counts)
    return True

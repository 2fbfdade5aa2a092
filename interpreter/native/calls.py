"""Calling a compiled vector function, and telling the machine what it did."""

from collections.abc import Sequence
from ctypes import addressof, c_char
from struct import pack
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ...targets.chips import BLOCK_BYTES
from ..machine import Machine
from ..memory import Buffer, Memory, Touch
from ..numerics import Array
from ..values import PoisonScalar
from .jit import Processor, compiled
from .program import FIRST_BLOCK_WORD, Program

_SAVED_BLOCK_BYTES = 320
"""The longest entry of the log in `blocks.ll`."""
_PARTLY = 2
_LAST_BASE = 2**31 - 2**22


def _address(array: Array) -> int:
    return addressof(c_char.from_buffer(array.data))


_known: WeakKeyDictionary[Memory, tuple[int, int, int, int, object]] = WeakKeyDictionary()


def _arrays_of(memory: Memory) -> tuple[int, int, int, int, object]:
    """Their addresses, the bytes that all of them cover, and what keeps the addresses valid."""
    if (known := _known.get(memory)) is None:
        a, b, c = arrays = memory.data, memory.poison, memory.writer
        room = min(map(len, arrays)) & -BLOCK_BYTES
        known = _known[memory] = _address(a), _address(b), _address(c), room, arrays
    return known


class NativeFunction:
    def __init__(self, program: Program, processor: Processor | None):
        self._program, self._run = program, compiled(program.text, processor)
        self._places: list[tuple[int, int]] = []
        """The start and size of each buffer, for which the tables are laid out."""
        self._log, self._log_address = np.empty(0, np.uint8), 0
        self._lay_out([(0, 0)] * len(program.buffers))

    def _lay_out(self, places: list[tuple[int, int]]) -> None:
        program, self._places = self._program, places
        order = {buffer: at for at, buffer in enumerate(program.buffers)}
        word, starts, stored = FIRST_BLOCK_WORD + len(program.blocks), list[int](), 1
        self._touched: list[tuple[int, bool, int, slice, Array]] = []
        for buffer, is_store, load in program.areas:
            start, size = places[order[buffer]]
            blocks = -(-size // BLOCK_BYTES)
            starts.append(word)
            if load is None:
                units = np.arange(start // BLOCK_BYTES, start // BLOCK_BYTES + blocks)
                table = slice(word + 1, word + 1 + blocks)
                self._touched.append((order[buffer], is_store, word, table, units))
            word += 1 + blocks if load is None else 2 * blocks
            stored += blocks * is_store
        self._area_starts, self._word_count = pack(f"{len(starts)}q", *starts), word
        if len(self._log) < stored * _SAVED_BLOCK_BYTES:
            self._log = np.empty(stored * _SAVED_BLOCK_BYTES, np.uint8)
            self._log_address = _address(self._log)

    def __call__(self, machine: Machine, captured: Sequence[Any]) -> bool:
        """Whether it ran. If not, nothing has changed."""
        program, base = self._program, len(machine.accesses)
        buffers: list[Buffer] = [captured[at] for at in program.buffers.values()]
        if base > _LAST_BASE or len(set(buffers)) < len(buffers):
            return False
        windows, places = list[int](), list[tuple[int, int]]()
        for buffer in buffers:
            start, size = buffer.start_bytes, buffer.size_bytes
            data, poison, writer, room, _ = _arrays_of(buffer.memory)
            if start % BLOCK_BYTES or not 0 <= start <= start + size <= room:
                return False
            windows += data + start, poison + 4 * start, writer + 4 * start, size
            places.append((start, size))
        if places != self._places:
            self._lay_out(places)
        parameters = [pack(f"{len(windows)}Q", *windows), self._area_starts]
        for at, dtype in program.scalars:
            if type(captured[at]) is PoisonScalar:
                return False
            parameters.append(np.asarray(captured[at], dtype).tobytes().ljust(8, b"\0"))
        words = np.zeros(self._word_count, np.uint32)
        if not self._run(b"".join(parameters), _address(words), self._log_address, base):
            return False
        self._report(machine, buffers, words)
        return True

    def _report(self, machine: Machine, buffers: list[Buffer], words: Array) -> None:
        stores, blocks = self._program.stores, self._program.blocks
        numbers, conflicts, *runs = words[: FIRST_BLOCK_WORD + len(blocks)].tolist()
        machine.accesses.extend(stores * (numbers // max(len(stores), 1)))
        machine.bank_conflict_cycles += conflicts
        for block, count in zip(blocks, runs, strict=True):
            machine.block_runs[block] += count
        is_touched = words != 0
        for at, is_store, word, table, units in self._touched:
            flags, buffer = words.item(word), buffers[at]
            if flags & _PARTLY:
                bits = np.unpackbits(words[table].view(np.uint8), bitorder="little").view(bool)
                machine.touch(
                    Touch(buffer, is_store, bits.nonzero()[0] + buffer.start_bytes, 1, None)
                )
            elif flags:
                machine.touch(Touch(buffer, is_store, units, BLOCK_BYTES, is_touched[table]))

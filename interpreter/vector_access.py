"""Executable forms of the loads and stores: pairs, masks and streams, on top of the plain ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from xdsl.ir import Operation

from ..dialects import ascv
from ..targets.chips import BLOCK_BYTES, REGISTER_BLOCKS, REGISTER_BYTES
from .machine import Machine
from .memory import Buffer
from .numerics import Array
from .transfer import Access
from .values import BYTE, NO_BYTES, Mask, Register, StoreStream, shuffled
from .vector_masks import from_bytes, to_bytes
from .vector_semantics import arranged, interleave


def _part(register: Register, start: int, stop: int | None, step: int = 1) -> Register:
    return register.moved(itemgetter((..., slice(start, stop, step))))


def _followed_by(first: Register, second: Register) -> Register:
    def concatenate(a: Array, b: Array) -> tuple[Array]:
        return (np.concatenate((a, b), axis=-1),)

    return shuffled(concatenate, first, second)[0]


class _LoadPair(Access):
    def __call__(self, machine: Machine, buffer: Buffer, *operands: Any) -> Any:
        both = self.load(machine, buffer, self.locate(machine, buffer, *operands))
        return _part(both, 0, None, 2), _part(both, 1, None, 2)


class _StorePair(Access):
    def __call__(self, machine: Machine, buffer: Buffer, *operands: Any) -> Any:
        even, odd, offset, _ = operands
        both = _followed_by(*shuffled(interleave, even, odd))
        self.store(machine, buffer, self.locate(machine, buffer, offset), both, None)


class _LoadMask(Access):
    def __call__(self, machine: Machine, buffer: Buffer, *operands: Any) -> Any:
        bits = from_bytes(self.load(machine, buffer, self.locate(machine, buffer, *operands)))
        return Mask.of(bits.moved(partial(arranged, self.mode, lanes=REGISTER_BYTES)))


class _StoreMask(Access):
    def __call__(self, machine: Machine, buffer: Buffer, *operands: Any) -> Any:
        mask, offset = operands
        value = to_bytes(_part(mask.as_register(), 0, None, self.op.spacing))
        self.store(machine, buffer, self.locate(machine, buffer, offset), value, None)


@dataclass(frozen=True)
class _LoadStream:
    buffer: Buffer
    block: int
    held: Register


class _StreamAccess(Access):
    """Streams move bytes: whole blocks when they load, and single ones when they store.

    Loops that hold them run trip by trip.
    """

    def __init__(self, op: ascv.AccessOperation, later_store: bool):
        super().__init__(op, later_store)
        self.lane_dtype, self.dtype, self.width = self.dtype, BYTE, 1
        self.unit_bytes = self.per_unit = 1 if op.is_store else BLOCK_BYTES


class _Prime(_StreamAccess):
    def __call__(self, machine: Machine, buffer: Buffer, *operands: Any) -> Any:
        (offset,) = operands
        held = self.load(machine, buffer, self.window_at(buffer, offset, np.arange(1)))
        return _LoadStream(buffer, offset // BLOCK_BYTES, held)


class _LoadUnaligned(_StreamAccess):
    def __call__(self, machine: Machine, buffer: Buffer, *operands: Any) -> Any:
        offset, stream = operands
        self.check_alignment(machine, buffer, offset)
        block, first = divmod(offset, BLOCK_BYTES)
        if (stream.buffer, stream.block) != (buffer, block):
            message = (
                f"this load starts at byte {offset:,} of %{buffer.name}, but its stream holds the "
                f"block at byte {stream.block * BLOCK_BYTES:,} of %{stream.buffer.name}; "
                "prime it with ascv.load_unalign_pre"
            )
            machine.fault(self.op, "unprimed-stream", message)
        window = self.window_at(buffer, offset, 1 + np.arange(REGISTER_BLOCKS))
        read = _followed_by(stream.held, self.load(machine, buffer, window))
        advanced = _LoadStream(buffer, block + REGISTER_BLOCKS, _part(read, REGISTER_BYTES, None))
        return _part(read, first, first + REGISTER_BYTES).viewed(self.lane_dtype), advanced


class _StoreUnaligned(_StreamAccess):
    def __call__(self, machine: Machine, buffer: Buffer, *operands: Any) -> Any:
        op = self.op
        if isinstance(op, ascv.StoreUnalignPostOp):
            (offset, stream), new = operands, NO_BYTES
        elif isinstance(op, ascv.StoreMaskUnalignOp):
            mask, offset, stream = operands
            new = to_bytes(_part(mask.as_register(), 0, None, op.lane_bytes))
        else:
            value, offset, count, stream = operands
            if not 0 <= count <= op.elements:
                machine.fault(op, "field-range", f"a register has no {count} lanes to store")
            new = _part(value, 0, count).viewed(BYTE)
        self.check_alignment(machine, buffer, offset)
        if len(stream.held.lanes) and (stream.buffer is not buffer or stream.end_bytes != offset):
            message = (
                f"this store goes on from byte {offset:,} of %{buffer.name}, but its stream still "
                f"holds what ends at byte {stream.end_bytes:,}; flush it there with "
                "ascv.store_unalign_post"
            )
            machine.fault(op, "unflushed-stream", message)
        both, first = _followed_by(stream.held, new), offset - len(stream.held.lanes)
        end = offset + len(new.lanes)
        stop = end if isinstance(op, ascv.StoreUnalignPostOp) else max(end & -BLOCK_BYTES, first)
        if stop > first:
            window = self.window_at(buffer, first, np.arange(int(stop - first)))
            self.store(machine, buffer, window, _part(both, 0, stop - first), None)
        if machine.sanitize:
            self._spoil(machine, buffer, range(max(stop, offset, 0), min(end, buffer.size_bytes)))
        return StoreStream(buffer, end, _part(both, stop - first, None))

    def _spoil(self, machine: Machine, buffer: Buffer, held: range) -> None:
        """Memory does not have these bytes yet, and never will if the stream is dropped."""
        if held:
            cause = (
                f"this store leaves byte {held.start:,} of %{buffer.name} in its stream, with no "
                "ascv.store_unalign_post to write it"
            )
            stamp = machine.new_poison(
                self.op, "unflushed-stream", np.ones(1, bool), lambda _: cause
            )
            buffer.memory.poison[buffer.start_bytes :][held.start : held.stop] = stamp


_ACCESSES: dict[type[Operation], type[Access]] = {
    ascv.LoadDeinterleaveOp: _LoadPair,
    ascv.StoreInterleaveOp: _StorePair,
    ascv.LoadMaskOp: _LoadMask,
    ascv.StoreMaskOp: _StoreMask,
    ascv.LoadUnalignPreOp: _Prime,
    ascv.LoadUnalignOp: _LoadUnaligned,
    ascv.StoreUnalignOp: _StoreUnaligned,
    ascv.StoreMaskUnalignOp: _StoreUnaligned,
    ascv.StoreUnalignPostOp: _StoreUnaligned,
}


def access_instruction(op: ascv.AccessOperation, later_store: bool) -> Callable[..., Any]:
    return _ACCESSES.get(type(op), Access)(op, later_store)

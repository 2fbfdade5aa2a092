"""Executable forms of the loads and stores. Only active lanes are checked, or touch memory."""

from typing import Any, NoReturn

import numpy as np

from ..dialects import sve
from ..dialects.diagnostics import Position
from ..targets.a64fx import VECTOR_BYTES
from .machine import FaultError, Machine
from .memory import Buffer
from .numerics import Array
from .sve_registers import Vector, active_bytes, whole_lanes
from .sve_semantics import lane_dtype
from .values import POISON_DTYPE, UNWRITTEN, Mask
from .vector_compute import Instruction

FAR = 2**58
"""An index beyond this is outside every buffer, and one within it can't overflow."""


class _Access:
    def __init__(self, op: sve.AccessOperation):
        self._op, self._lane_bytes, self._width = op, op.lane_bytes, op.element_bytes
        self._dtype = lane_dtype(op)
        self._stored_dtype = np.dtype(f"{self._dtype.kind}{self._width}")
        self._lanes = np.arange(op.element_count)
        self._span_bytes = len(self._lanes) * self._width

    def _refuse_poison(self, machine: Machine, poison: Array, what: str) -> None:
        if worst := int(poison.max(initial=0)):
            effect = f"it is in {what} of {self._op.name} on line {Position.of(self._op).line}"
            raise FaultError(machine.poison_finding(worst, effect))

    def _leaves(self, machine: Machine, buffer: Buffer, lane: int, byte: int) -> NoReturn:
        who = f"lane {lane} of {self._op.name}" if len(self._lanes) > 1 else self._op.name
        verb = "writes" if self._op.IS_STORE else "reads"
        message = f"{who} {verb} byte {byte:,} of %{buffer.name}, which has {buffer.size_bytes:,} B"
        machine.fault(self._op, "out-of-bounds", message)

    def _reached(
        self,
        machine: Machine,
        predicate: Mask | None,
        buffer: Buffer,
        offset: int,
        index: Vector | None,
    ) -> tuple[Array | None, slice | Array]:
        """The active lanes, or None for all; and their bytes in memory."""
        width, active = self._width, predicate and predicate.active(self._lane_bytes)
        if predicate is not None and predicate.poison is not None:
            self._refuse_poison(machine, predicate.poison[:: self._lane_bytes], "the predicate")
        is_inside = 0 <= offset <= buffer.size_bytes - self._span_bytes and not offset % width
        if active is None and index is None and is_inside:
            start = buffer.start_bytes + offset
            return None, slice(start, start + self._span_bytes)
        lanes = self._lanes if active is None else self._lanes[active]
        if predicate is not None and index is not None and index.poison is not None:
            used = index.poison[active_bytes(predicate, self._lane_bytes)]
            self._refuse_poison(machine, used, "an index")
        if len(lanes) and offset % width:
            message = f"{self._op.name} starts at byte {offset:,} of %{buffer.name}"
            machine.fault(self._op, "misaligned", f"{message}, and its elements take {width} B")
        steps = lanes if index is None else index.lanes[lanes].astype(np.int64)
        starts = steps.clip(-FAR, FAR) * width + min(max(offset, -FAR), FAR)
        if (outside := (starts < 0) | (starts > buffer.size_bytes - width)).any():
            first = outside.argmax()
            self._leaves(machine, buffer, lanes[first], offset + int(steps[first]) * width)
        return active, (buffer.start_bytes + starts[:, None] + np.arange(width)).ravel()

    def _read_poison(self, machine: Machine, buffer: Buffer, place: slice | Array) -> Array:
        poison = buffer.memory.poison[place]
        if not (unwritten := poison == UNWRITTEN).any():
            return poison
        first = int(np.r_[place][unwritten.argmax()]) - buffer.start_bytes
        cause = f"this load reads byte {first:,} of %{buffer.name}, which nothing has written"
        stamp = machine.new_poison(self._op, "uninitialised", unwritten, lambda _: cause)
        return np.where(unwritten, stamp, poison)

    def load(
        self,
        machine: Machine,
        predicate: Mask | None,
        buffer: Buffer,
        offset: Any,
        index: Vector | None = None,
    ) -> Vector:
        active, place = self._reached(machine, predicate, buffer, int(offset), index)
        machine.share(self._op, buffer, place, is_store=False)
        memory, poison = buffer.memory, None
        lanes = memory.data[place].view(self._stored_dtype).astype(self._dtype)
        if np.count_nonzero(memory.poison[place]):
            poison = self._read_poison(machine, buffer, place).repeat(
                ratio := self._lane_bytes // self._width
            )
            poison = whole_lanes(poison, self._lane_bytes) if ratio > 1 else poison
        if active is None:
            return Vector(lanes, poison)
        result = Vector(np.zeros(len(active), self._dtype))
        result.lanes[active] = lanes
        if poison is not None:
            result.poison = np.zeros(result.lanes.nbytes, POISON_DTYPE)
            result.poison[active.repeat(self._lane_bytes)] = poison
        return result

    def broadcast(self, machine: Machine, buffer: Buffer, offset: Any) -> Vector:
        one = self.load(machine, None, buffer, offset)
        count = VECTOR_BYTES // self._lane_bytes
        poison = None if one.poison is None else np.tile(one.poison, count)
        return Vector(one.lanes.repeat(count), poison)

    def store(
        self, machine: Machine, predicate: Mask, buffer: Buffer, offset: Any, *vectors: Any
    ) -> None:
        *indices, value = vectors
        index = indices[0] if indices else None
        active, place = self._reached(machine, predicate, buffer, int(offset), index)
        machine.share(self._op, buffer, place, is_store=True)
        kept, memory = (
            (slice(None) if active is None else active, slice(self._width)),
            buffer.memory,
        )

        def stored(per_byte: Array) -> Array:
            return per_byte.reshape(-1, self._lane_bytes)[kept].ravel()

        memory.data[place] = stored(value.lanes.view(np.uint8))
        memory.poison[place] = 0 if value.poison is None else stored(value.poison)
        memory.writer[place] = machine.number_op(self._op)


def _same_buffer(_: Machine, buffer: Buffer) -> Buffer:
    return buffer


def _nothing(*_: Any) -> None:
    pass


def memory_instruction(op: sve.AddressOperation | sve.TagOp | sve.StrideOp) -> Instruction:
    if isinstance(op, sve.StrideOp):
        axis = op.axis.value.data

        def stride(_: Machine, buffer: Buffer) -> np.int64:
            return np.int64(buffer.stride(axis))

        return stride
    if not isinstance(op, sve.AccessOperation):
        return _same_buffer if isinstance(op, sve.TagOp) else _nothing
    access = _Access(op)
    if isinstance(op, sve.BroadcastOp):
        return access.broadcast
    return access.store if op.IS_STORE else access.load

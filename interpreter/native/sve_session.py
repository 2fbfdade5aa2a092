"""One call of an `sve` program. It can hand any op to the reference engine, as things stand."""

import ctypes
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects import memref, scf
from xdsl.ir import Operation, SSAValue

from ...analysis.structure import ancestors, counter_of
from ...dialects import sve
from ...dialects.memory import is_buffer
from ...targets.a64fx import VECTOR_BYTES
from ..machine import Machine, Origin, Trip
from ..memory import Buffer, sparse_zeros
from ..numerics import Array
from ..plans import Plan
from ..scalar_semantics import required_dtype
from ..source import definite, is_handle, passes_poison_on
from ..sve_registers import Vector
from ..values import POISON_DTYPE, UNTRACED, Mask, PoisonScalar, if_any
from ..vector_compute import Instruction
from .records import State
from .requests import serve
from .scalars import scalar_dtype
from .sve_frame import HAS_POISON, SLOT_WORDS, STAIN_BYTES, STAINS_AT, Frame, Record, Span
from .sve_program import Program, Slot, Step, operands_of, stays_put, threads_around
from .terms import WORD_BYTES

_RUN = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_int64)


class _OriginFoundError(Exception):
    def __init__(self, origin: Origin):
        super().__init__()
        self.origin = origin


def _origin_by_repeating(repeat: Callable[[Plan], object], plan: Plan, number: int) -> Origin:
    try:
        repeat(replace(plan, watched_origin=number))
    except _OriginFoundError as found:
        return found.origin
    raise AssertionError("a run that was repeated went otherwise")


class Session:
    def __init__(
        self, program: Program, machine: Machine, instruction: Callable[[Operation], Instruction]
    ):
        self._program, self._machine, self._instruction = program, machine, instruction
        self._frame = frame = sparse_zeros(program.frame_bytes // WORD_BYTES, np.int64)
        self._buffers: dict[int, tuple[Buffer, list[Array]]] = {}
        self._serials = 0
        self._block_runs = np.zeros(len(program.counted), np.int64)
        watched = machine.plan.watched_origin
        frame[State.BLOCK_RUNS] = self._block_runs.ctypes.data
        frame[Frame.SANITIZES], frame[Frame.WATCHED] = (
            machine.sanitize,
            -1 if watched is None else watched,
        )
        address = frame.ctypes.data
        for record, (op, operands, result) in program.steps.items():
            is_store = isinstance(op, sve.StoreOperation | memref.StoreOp)
            slots = (address + x.start_bytes if x else 0 for x in (result, *operands))
            words = [machine.number_op(op) if is_store else 0, *slots][: Record.END]
            frame[record // WORD_BYTES :][: len(words)] = words

    def _words(self, slot: Slot) -> Array:
        return self._frame[slot.start_bytes // WORD_BYTES :][:SLOT_WORDS]

    def _put_buffer(self, words: Array, value: SSAValue, buffer: Buffer) -> None:
        memory, start = buffer.memory, buffer.start_bytes
        tables = [memory.poison, memory.writer]
        maker = value.owner
        is_private = (
            isinstance(maker, memref.AllocOp) and threads_around(maker) and stays_put(value)
        )
        if self._program.has_threads and not is_private:
            tables += self._machine.threads.tables(memory)
        offsets = [np.ascontiguousarray(each, np.int64) for each in buffer.offsets]
        self._serials += 1
        self._buffers[self._serials] = buffer, offsets
        words[Span.DATA], words[Span.SERIAL] = memory.data.ctypes.data + start, self._serials
        in_use = self._frame[self._program.serial_words].tolist()
        self._buffers = {each: self._buffers[each] for each in in_use if each}
        for word, table in enumerate(tables, Span.POISON):
            words[word] = table.ctypes.data + start * STAIN_BYTES
        room = min(len(memory.data), memory.tracked_bytes) - start
        words[Span.SIZE] = max(min(buffer.size_bytes, room), 0) if start >= 0 else 0
        for axis, (extent, table) in enumerate(zip(buffer.shape, offsets, strict=True)):
            words[Span.AXES + 2 * axis :][:2] = min(extent, len(table)), table.ctypes.data

    def _put(self, slot: Slot, value: SSAValue, held: Any) -> None:
        words = self._words(slot)
        if isinstance(held, Buffer):
            self._put_buffer(words, value, held)
        elif isinstance(held, Vector):
            words[:HAS_POISON], words[HAS_POISON] = (
                held.lanes.view(np.int64),
                held.poison is not None,
            )
            if held.poison is not None:
                words[STAINS_AT // WORD_BYTES :].view(POISON_DTYPE)[:] = held.poison
        elif isinstance(held, PoisonScalar):
            words[HAS_POISON] = held.poison
        else:
            words[0] = words[HAS_POISON] = 0
            words[:1].view(scalar_dtype(value))[0] = held

    def _take(self, slot: Slot, value: SSAValue, op: Operation) -> Any:
        words = self._words(slot).copy()
        if is_buffer(value):
            return self._buffers[int(words[Span.SERIAL])][0]
        stains = words[STAINS_AT // WORD_BYTES :].view(POISON_DTYPE)
        poison, octets = if_any(stains) if words[HAS_POISON] else None, words.view(np.uint8)
        if isinstance(value.type, sve.VectorType):
            return Vector(
                octets[:VECTOR_BYTES].view(required_dtype(value.type.element, op)), poison
            )
        return Mask(np.unpackbits(octets[:WORD_BYTES], bitorder="little").view(bool), poison)

    def _scalar(self, word: int, value: SSAValue) -> Any:
        return self._frame[word : word + 1].view(scalar_dtype(value))[0]

    def _operands(self, step: Step) -> list[Any]:
        slots, word, operands = iter(step.operands), int(Frame.SCALARS), list[Any]()
        for value in operands_of(step.op):
            if is_handle(value):
                operands.append(self._take(next(slots), value, step.op))
            else:
                poison = self._frame.item(word + 1)
                operands.append(PoisonScalar(poison) if poison else self._scalar(word, value))
                word += 2
        return operands

    def _noted(self) -> tuple[Step, list[Any]]:
        """The op that was noted last, and its operands. The machine is brought up to it."""
        machine, frame, threads = self._machine, self._frame, self._machine.threads
        step = self._program.steps[frame.item(Frame.RECORD)]
        loops = [each for each in ancestors(step.op) if isinstance(each, scf.ForOp)][::-1]
        machine.trips = [
            Trip(loop, self._scalar(word, counter_of(loop)), 0)
            for word, loop in enumerate(loops, Frame.COUNTERS)
        ]
        threads.loop = threads_around(step.op) if machine.sanitize else None
        threads.first_trip, threads.trip, threads.step = frame[Frame.FIRST_TRIP :][:3].tolist()
        describe = partial(_origin_by_repeating, machine.repeat, machine.plan)
        machine.count_origins(frame.item(Frame.ORIGINS), describe)
        return step, self._operands(step)

    def _apply(self, op: Operation, operands: list[Any]) -> Any:
        machine, watched = self._machine, self._machine.plan.watched_origin
        result = self._instruction(op)(machine, *operands)
        if watched is not None and machine.origin_count > watched:
            raise _OriginFoundError(machine.origin(UNTRACED - 1 - watched))
        return result

    def run_in_reference(self) -> None:
        step, operands = self._noted()
        result = self._apply(step.op, operands)
        self._frame[Frame.ORIGINS] = self._machine.origin_count
        if step.result is not None:
            self._put(step.result, step.op.results[0], result)

    def _answer(self) -> None:
        self._frame[State.ANSWER] = serve(self, self._frame.item(State.REQUEST))

    def run(self, values: tuple[SSAValue, ...], arguments: tuple[Any, ...]) -> list[Any] | None:
        """The results. If native code gives up and the op is not at fault, None."""
        for slot, value, held in zip(self._program.arguments, values, arguments, strict=True):
            self._put(slot, value, held)
        self._frame[Frame.ORIGINS] = self._machine.origin_count
        answer = self._answer  # It must live as long as the call.
        self._frame[State.ASK] = id(answer)
        try:
            has_ended = _RUN(self._program.machine_code.address)(self._frame.ctypes.data) >= 0
        finally:
            counts = zip(self._program.counted, self._block_runs.tolist(), strict=True)
            self._machine.block_runs.update({block: count for block, count in counts if count})
        (op, _, _), operands = self._noted()
        if has_ended:
            return operands
        for position, operand in enumerate(operands):
            if not passes_poison_on(op, position):
                definite(op)(self._machine, operand)
        if not (op.regions or isinstance(op, scf.ConditionOp)):
            self._apply(op, operands)
        return None

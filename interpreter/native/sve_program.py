"""A function of `sve` ops as a module of LLVM IR, which calls a routine for each of them."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from xdsl.dialects import arith, func, memref, scf
from xdsl.ir import Block, Operation, SSAValue

from ...analysis.structure import terminator_of, threads_around
from ...dialects import asc, sve
from ...dialects.layout import align_up
from ...dialects.memory import element_bytes, is_buffer, memref_type
from ...dialects.stock import captured_by
from ...targets.a64fx import VECTOR_BYTES
from ..source import is_handle, passes_poison_on
from .assembly import NotCoveredError, Value
from .flow import Flow, Variables
from .jit import Processor
from .requests import ask, pace
from .scalars import element_for, scalar_dtype
from .sve_accesses import access, load_scalar, renew, store_scalar
from .sve_compute import compute, copy_register
from .sve_frame import (
    HAS_POISON,
    MOST_LOOPS,
    MOST_SCALARS,
    SLOT_BYTES,
    SLOT_WORDS,
    Frame,
    Record,
    Span,
)
from .sve_lanes import is_left_to_numpy
from .sve_scalars import NEVER_GIVE_UP, Scalar, scalar
from .terms import WORD_BYTES, Code, Int, Term

_MOST_AXES = (SLOT_WORDS - Span.AXES) // 2


class Slot(NamedTuple):
    """Where in the frame a value is."""

    start_bytes: int
    is_buffer: bool


class Step(NamedTuple):
    """An op that has a record."""

    op: Operation
    operands: list[Slot]
    result: Slot | None


def operands_of(op: Operation) -> list[SSAValue]:
    return [*op.operands, *(captured_by(op) if op.dialect_name() == "linalg" else ())]


def stays_put(buffer: SSAValue) -> bool:
    """Whether no other slot or buffer can come to stand for its memory."""
    users = sve.AddressOperation | memref.LoadOp | memref.StoreOp | memref.DimOp
    return all(
        stays_put(op.result) if isinstance(op, sve.TagOp) else isinstance(op, users)
        for op in (use.operation for use in buffer.uses)
    )


def _in_reference(session: Any) -> None:
    session.run_in_reference()


class _Carried(Variables):
    def __init__(self, program: "Program", initial: Sequence[Any]):
        self._program = program
        self._slots = [program.slot(x.is_buffer) if type(x) is Slot else None for x in initial]
        super().__init__(program.code, self._scalars(initial))
        self._copy(initial)

    @staticmethod
    def _scalars(values: Sequence[Any]) -> list[Scalar]:
        return [Scalar.of(each) for each in values if type(each) is not Slot]

    def _copy(self, values: Sequence[Any]) -> None:
        """All at once, as one may be the source of another."""
        program = self._program
        moves = [(x, y) for x, y in zip(self._slots, values, strict=True) if x and x != y]
        targets = {target for target, _ in moves}
        saved: dict[Any, Any] = {y: program.slot(y.is_buffer) for _, y in moves if y in targets}
        for source, spare in saved.items():
            program.copy(spare, source)
        for target, source in moves:
            program.copy(target, saved.get(source, source))

    def read(self) -> list[Any]:
        scalars = iter(super().read())
        return [each or next(scalars) for each in self._slots]

    def write(self, values: Sequence[Any]) -> None:
        super().write(self._scalars(values))
        self._copy(values)


class Program(Flow):
    def __init__(self, function: func.FuncOp, processor: Processor):
        self.counted: list[Block] = []
        super().__init__(code := Code({}, processor, 0), self.counted)
        self.frame_bytes = align_up(Frame.END * WORD_BYTES, VECTOR_BYTES)
        self.steps: dict[int, Step] = {}
        """By the place of their records."""
        self.serial_words: list[int] = []
        """Where the frame names the buffers that are still in use."""
        self.has_threads, self._depth = False, 0
        self.arguments = [self._slot_for(each) for each in function.args]
        for value, slot in zip(function.args, self.arguments, strict=True):
            self.values[value] = slot if is_handle(value) else self._scalar_in(slot, value).bits
        end = terminator_of(function.body.block)
        self.write(function.body.block.ops)
        self._note(self._record(end), end)
        self.machine_code = code.machine_code(is_optimised=False)

    def _room(self, size_bytes: int) -> int:
        self.frame_bytes += size_bytes
        return self.frame_bytes - size_bytes

    def slot(self, is_buffer: bool) -> Slot:
        slot = Slot(self._room(SLOT_BYTES), is_buffer)
        if is_buffer:
            self.serial_words.append(slot.start_bytes // WORD_BYTES + Span.SERIAL)
        return slot

    def _slot_for(self, value: SSAValue) -> Slot:
        if is_buffer(value) and memref_type(value).get_num_dims() > _MOST_AXES:
            raise NotCoveredError(f"a buffer of more than {_MOST_AXES} axes")
        return self.slot(is_buffer(value))

    def _address(self, slot: Slot) -> Term:
        return self.code.state + slot.start_bytes

    def copy(self, target: Slot, source: Slot) -> None:
        if target.is_buffer:
            self.code.copy(self._address(target), self._address(source), SLOT_BYTES)
        else:
            copy_register(self.code, target.start_bytes, source.start_bytes)

    def variables(self, initial: Sequence[Any]) -> Variables:
        return _Carried(self, initial)

    def _scalar_in(self, slot: Slot, value: SSAValue) -> Scalar:
        address = self._address(slot)
        return Scalar(address[0].to(element_for(value)).value, address[HAS_POISON].value)

    def _record(self, op: Operation, result: Slot | None = None) -> int:
        slots = [self.values[each] for each in operands_of(op) if is_handle(each)]
        self.steps[record := self._room(Record.END * WORD_BYTES)] = Step(op, slots, result)
        return record

    def _words(self, op: Operation) -> list[Term]:
        """The bits and the poison of each scalar operand."""
        scalars = (Scalar.of(self.values[x]) for x in operands_of(op) if not is_handle(x))
        return [self.code.term(part).to("i64") for each in scalars for part in each]

    def _note(self, record: int, op: Operation) -> None:
        """Leave what Python needs to run the op."""
        if len(words := self._words(op)) > 2 * MOST_SCALARS:
            raise NotCoveredError(f"an op with more than {MOST_SCALARS} scalars")
        for place, word in enumerate(words):
            self.code.state[Frame.SCALARS + place] = word
        self.code.state[Frame.RECORD] = record

    def _definite(self, op: Operation, operands: list[Any]) -> list[Any]:
        """Gives up on poison that would steer the op."""
        steering = [
            place
            for place, each in enumerate(operands)
            if type(each) is Scalar and op.dialect_name() != "linalg"
            if not passes_poison_on(op, place)
        ]
        if steering:
            poison = reduce(Term.__or__, (self.code.term(operands[x].poison) for x in steering))
            with self.code.when(poison.differs(0), likely=False):
                self._note(self._record(op), op)
                self.code.require(poison.equals(0))
        return [each.bits if place in steering else each for place, each in enumerate(operands)]

    def write(self, ops: Iterable[Operation]) -> list[Any]:
        results = super().write(listed := list(ops))
        return self._definite(listed[-1], results) if results else results

    def loop(self, op: Operation, start: Term, step: Int, trips: Term, initial: list[Any]) -> Any:
        code, state, block = self.code, self.code.state, op.regions[0].block
        if self._depth == MOST_LOOPS:
            raise NotCoveredError(f"a nest of more than {MOST_LOOPS} loops")
        if is_shared := sve.THREADS_ATTR in op.attributes and threads_around(op) is None:
            self.has_threads, state[Frame.IS_SHARED] = True, state[Frame.SANITIZES]
            state[Frame.FIRST_TRIP], state[Frame.STEP] = state[Frame.TRIP] + 1, step
        carried = self.variables(initial)
        with code.loop(trips) as trip:
            pace(code, len(block.ops))
            counter = (trip * step + start).to(start.value.element)
            state[Frame.COUNTERS + self._depth] = counter.to("i64")
            if is_shared:
                state[Frame.TRIP] += 1
            self.values.update(zip(block.args, (counter.value, *carried.read()), strict=True))
            self._depth += 1
            carried.write(self.trip(op))
            self._depth -= 1
        if is_shared:
            state[Frame.IS_SHARED] = 0
        self.count_runs(block, trips)  # Last, as the reference engine does, should a trip fault.
        return carried.read()

    def _op(self, op: Operation, operands: list[Any]) -> Any:
        operands = self._definite(op, operands)
        if isinstance(op, asc.AssumeOp) and scalar_dtype(op.value).kind != "i":
            return self.instruction(op, operands)
        is_scalar = op.dialect_name() in ("arith", "math") and len(op.results) == 1
        if op.dialect_name() not in ("sve", "memref", "linalg") and op.name not in NEVER_GIVE_UP:
            self._note(self._record(op), op)
        if is_scalar and not (isinstance(op, arith.SelectOp) and is_handle(op.result)):
            return scalar(self.code, op, *operands)
        return super()._op(op, operands)

    def _dim(self, op: memref.DimOp, buffer: Slot, axis: Term) -> Value:
        self._note(self._record(op), op)
        self.code.require(axis.is_below(memref_type(op.source).get_num_dims()))
        return self._address(buffer)[axis * 2 + Span.AXES].value

    def _allocate(self, op: memref.AllocOp, record: int, result: Slot, sizes: list[Value]) -> None:
        """Python makes it, unless it has the shape that it last had."""
        buffer, shape = self._address(result), memref_type(op.memref).get_shape()
        is_same = buffer[Span.DATA].differs(0)
        for axis, size in zip((x for x, n in enumerate(shape) if n < 0), sizes, strict=False):
            is_same &= buffer[Span.AXES + 2 * axis].equals(self.code.term(size))
        with self.code.either(is_same) as otherwise:
            renew(self.code, buffer)
            otherwise()
            self._note(record, op)
            ask(self.code, _in_reference)

    def _perform(self, op: Operation, record: int, result: Slot | None) -> None:
        code = self.code
        if isinstance(op, sve.AccessOperation):
            return access(code, op, record, self._words(op)[0])
        if isinstance(op, sve.Instruction) and not is_left_to_numpy(code, op):
            return compute(code, op, record, *self._words(op))
        if isinstance(op, memref.AllocOp) and result and stays_put(op.memref):
            sizes = [Scalar.of(self.values[each]).bits for each in op.operands]
            if len(sizes) == sum(extent < 0 for extent in memref_type(op.memref).get_shape()):
                return self._allocate(op, record, result, sizes)
        self._note(record, op)
        if isinstance(op, memref.LoadOp):
            load_scalar(code, record, *self._words(op)[::2], width=element_bytes(op.memref))
        elif isinstance(op, memref.StoreOp):
            bits, poison, *index = self._words(op)
            store_scalar(code, record, bits, poison, *index[::2], width=element_bytes(op.memref))
        else:
            ask(code, _in_reference)
        return None

    def instruction(self, op: Operation, operands: list[Any]) -> Any:
        if isinstance(op, sve.ReinterpretOp | sve.TagOp):
            return operands[0]
        if isinstance(op, sve.PrefetchOp):
            return None
        if isinstance(op, memref.DimOp):
            return self._dim(op, operands[0], self.code.term(operands[1]))
        if len(op.results) > 1 or isinstance(op, scf.IndexSwitchOp | scf.ExecuteRegionOp):
            raise NotCoveredError
        result = self._slot_for(op.results[0]) if op.results else None
        self._perform(op, self._record(op, result), result)
        if result is None or is_handle(op.results[0]):
            return result
        return self._scalar_in(result, op.results[0])

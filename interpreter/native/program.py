"""What one core runs, as a module of LLVM IR.

Its function takes the number of the core, and the address of its parameters: the memory of each
space, and then each captured value. A scalar is a word of bits. A buffer is a `Window`, and for
each axis its extent, its room and the address of its table of offsets.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations, count
from typing import Any

from xdsl.dialects import arith, func, memref
from xdsl.ir import Block, Operation, SSAValue

from ...analysis.buffers import Placement
from ...analysis.structure import accesses_in, instructions_in
from ...dialects import asc, ascv
from ...dialects.memory import element_bytes, function_of, is_buffer, space_of
from ...dialects.stock import captured_by
from ...targets.chips import BLOCK_BYTES, SCALAR_PIPE, VECTOR_CORES_PER_CUBE, VECTOR_PIPE
from ..hazards import overtakeable_loads
from ..machine import SECOND_UB
from .assembly import NotCoveredError, Value
from .axes import Axis, axes_from, kinds_of, tabled_axes, view, words_of
from .buffers import access_scalar, address_of, allocate
from .copies import COPIES
from .cube_loads import LOADS
from .fixpipe import fixpipe
from .flags import Signals, require_none_left_set
from .flow import Flow
from .jit import Processor
from .logical_copies import Side, logical_copy
from .mmad import mmad
from .pipes import begin_core, begin_work, check_vector_function, table_for
from .records import Key, State, Store, Window
from .scalars import element_for, scalar_result
from .terms import WORD_BYTES, Code, Int, Term, routine
from .vector_functions import VectorFlow
from .work import Form, Like, flattened, perform

_QUEUED: dict[type, Form] = {**COPIES, **LOADS, asc.MmadOp: mmad, asc.FixpipeOp: fixpipe}


@routine
def _enter(code: Code, stream: Term, memory: Term, start_bytes: Term, size_bytes: Term) -> None:
    """A vector function may now reach this buffer."""
    code.require(((start_bytes | size_bytes) % BLOCK_BYTES).equals(0))
    memory[Store.READS] = table_for(code, memory, stream)
    memory[Store.WRITES] = table_for(code, memory, stream | Key.WRITES)


class Program(Flow):
    def __init__(
        self,
        owner: asc.LaunchOp | func.FuncOp,
        ops: Sequence[Operation],
        captured: Sequence[SSAValue],
        placements: Mapping[SSAValue, Placement],
        processor: Processor,
    ):
        self.counted: list[Block] = []
        super().__init__(code := Code({}, processor, 2), self.counted)
        chip, launch = asc.chip_of(owner), owner if isinstance(owner, asc.LaunchOp) else None
        self.signals = Signals(chip, bool(launch and launch.cube))
        self.writers: dict[Operation, int] = {}
        """The ops that store, each with its place among the access numbers of a core."""
        self.open_loads: dict[Operation, int] = {}
        self.space_names, self.used_spaces = [*chip.spaces, SECOND_UB], set[str]()
        self._placements, self._is_mixed = placements, bool(launch and launch.is_mixed)
        self._axes: dict[SSAValue, list[Axis]] = {}
        self._half: Term | None = None
        core, self._parameters = code.arguments
        words = (self._parameters[word] for word in count(len(self.space_names)))
        for value in captured:
            if is_buffer(value):
                self.values[value] = Window(next(words), next(words), next(words))
                self._axes[value] = tabled_axes(value, words)
            else:
                self.values[value] = self._scalar(code, value, next(words))
        if launch is not None:
            self.values[launch.core] = core.value
        begin_core(code, core)
        self.write(ops)
        require_none_left_set(code, self.signals.flag_count)
        self.machine_code = code.machine_code()

    @staticmethod
    def _scalar(code: Code, value: SSAValue, word: Term) -> Value:
        if isinstance(value.owner, arith.ConstantOp):
            return scalar_result(code, value.owner)
        return word.to(element_for(value)).value

    def _memory(self, space: str) -> Term:
        self.used_spaces.add(space)
        return self._parameters[self.space_names.index(space)]

    def _own_ub(self, half: Term) -> Term:
        return half.equals(0).chooses(self._memory("ub"), self._memory(SECOND_UB))

    def _writer(self, code: Code, op: Operation, buffer: SSAValue) -> Int:
        """0 if no output can lie in the buffer."""
        is_returned = any(isinstance(use.operation, func.ReturnOp) for use in buffer.uses)
        if isinstance(buffer.owner, asc.AllocOp) and not is_returned:
            return 0
        return code.state[State.FIRST_WRITER] + self.writers.setdefault(op, len(self.writers))

    def _alloc(self, op: asc.AllocOp, operands: list[Any]) -> Window:
        if (placement := self._placements.get(op.buffer)) is None:
            raise NotCoveredError
        memories = [self._memory(placement.space)]
        if self._is_mixed and placement.space == "ub":
            memories.append(self._memory(SECOND_UB))
            memories = memories if self._half is None else [self._own_ub(self._half)]
        numbers = list(map(self.code.term, operands))
        window, self._axes[op.buffer] = allocate(op, placement, memories, numbers)
        return window

    def _vector_cores(self, op: asc.VectorCoresOp) -> None:
        outside = dict(self.values)
        with self.code.loop(VECTOR_CORES_PER_CUBE) as self._half:
            for each in captured_by(op):
                if is_buffer(each) and space_of(each) == "ub":
                    self.values[each] = outside[each]._replace(memory=self._own_ub(self._half))
            self.run_once(op.body, [self._half.value])
        self.values, self._half = outside, None

    def _are_apart(self, a: SSAValue, b: SSAValue) -> bool:
        if a in self._placements and b in self._placements:
            return not self._placements[a].overlaps(self._placements[b])
        return all(function_of(each) or each in self._placements for each in (a, b))

    def _require_no_aliases(self, vf: asc.VectorFunctionOp) -> None:
        """Barriers order the accesses of a buffer, which native code can't tell from its bytes."""
        stored = {op.buffer for op in accesses_in(vf) if op.is_store}
        for a, b in combinations(dict.fromkeys(op.buffer for op in accesses_in(vf)), 2):
            if {a, b} & stored and not self._are_apart(a, b):
                x, y = self.values[a], self.values[b]
                is_apart = (x.stop_bytes <= y.start_bytes) | (y.stop_bytes <= x.start_bytes)
                self.code.require(is_apart | x.memory.differs(y.memory))

    def _indexed_in(self, vf: asc.VectorFunctionOp) -> dict[SSAValue, list[Axis]]:
        """The buffers of its logical accesses, which barriers do not order."""
        logical = [x for x in accesses_in(vf) if isinstance(x, ascv.LogicalAccessOperation)]
        indexed = {op.buffer: self._axes_of(op.buffer) for op in logical}
        stored = {op.buffer for op in accesses_in(vf) if op.is_store and op.buffer in indexed}
        if any(op.buffer in stored for op in {*accesses_in(vf)} - {*logical}):
            raise NotCoveredError("a buffer that is written, and reached by index and by byte")
        return indexed

    def _vector_function(self, vf: asc.VectorFunctionOp) -> None:
        code, captured = self.code, captured_by(vf)
        buffers = {*(op.buffer for op in accesses_in(vf))}
        if (buffers and instructions_in(vf)) or not buffers <= {*captured}:
            raise NotCoveredError
        self._require_no_aliases(vf)
        for load in (op for op in accesses_in(vf) if op in overtakeable_loads(vf)):
            self.open_loads[load] = len(self.open_loads)
        variables = [each for each in captured if not isinstance(each.owner, arith.ConstantOp)]
        words = flattened(code, [self.values[each] for each in variables])
        indexed = self._indexed_in(vf)
        words += (word for axes in indexed.values() for word in words_of(axes))
        inner = Code(code.definitions, code.processor, len(words))
        flow = VectorFlow(inner, self.counted, vf, self.open_loads, self._writer)
        given = iter(inner.arguments)
        for each in captured:
            if is_buffer(each):
                flow.values[each] = Window(next(given), next(given), next(given))
            else:
                word = next(given) if each in variables else inner.state
                flow.values[each] = self._scalar(inner, each, word)
        flow.axes = {each: axes_from(kinds_of(axes), given) for each, axes in indexed.items()}
        name = f"vf{len(self.counted)}"
        flow.run_once(vf.body)
        code.definitions[name] = inner.definition(f"internal i64 @{name}")

        pipe = self.signals.pipe(VECTOR_PIPE, self._half)
        windows = [
            self.values[each] for each in captured if is_buffer(each) and space_of(each) == "ub"
        ]
        is_logical = all(isinstance(x, ascv.LogicalAccessOperation) for x in accesses_in(vf))
        stream = pipe | Key.LOGICAL * (is_logical and bool(indexed))
        before = code.state[State.NUMBER]
        begin_work(code, pipe)
        for window in windows:
            _enter(code, stream, *window)
        code.invoke(f"@{name}", *words)
        for window in windows:
            check_vector_function(code, stream, before, *window)

    def _axes_of(self, buffer: SSAValue) -> list[Axis]:
        if buffer not in self._axes:
            raise NotCoveredError
        return self._axes[buffer]

    def _dim(self, op: memref.DimOp, axis: Term) -> Value:
        axes, extent = self._axes_of(op.source), self.code.term(0)
        self.code.require(axis.is_below(len(axes)))
        for number, each in enumerate(axes):
            extent = axis.equals(number).chooses(self.code.term(each.extent), extent)
        return extent.value

    def _scalar_access(self, op: memref.LoadOp | memref.StoreOp, operands: list[Any]) -> Any:
        code, is_store, width = self.code, isinstance(op, memref.StoreOp), element_bytes(op.memref)
        window, *index = operands[is_store:]
        address = address_of(window, self._axes_of(op.memref), list(map(code.term, index)))
        pipe, place = self.signals.pipe(SCALAR_PIPE, self._half), code.scratch(WORD_BYTES)
        place[0] = code.term(operands[0]).to("i64") if is_store else 0
        words = pipe, self._writer(code, op, op.memref) if is_store else 0, window.memory, address
        access_scalar(code, *words, place, width=width, is_store=is_store)
        return [place[0].to(element_for(each)).value for each in op.results]

    def _queued(self, op: asc.QueuedOperation, operands: list[Any]) -> None:
        code, target = self.code, op.destination if isinstance(op, asc.CopyOperation) else None
        to_second = isinstance(op, asc.FixpipeOp) and (op.second or op.dual_axis is not None)
        if type(op) not in _QUEUED or (to_second and not self._is_mixed):
            raise NotCoveredError
        writer = 0 if target is None else self._writer(code, op, target)
        pipe = self.signals.pipe(op.pipe, self._half)
        words = pipe, writer, self._memory(SECOND_UB) if to_second else 0
        perform(code, *words, *flattened(code, operands), form=_QUEUED[type(op)], like=Like.of(op))

    def _logical_copy(self, op: asc.CopyOp) -> None:
        def terms(values: Sequence[SSAValue]) -> list[Term]:
            return [self.code.term(self.values[each]) for each in values]

        pairs = (op.source, op.source_start), (op.destination, op.destination_start)
        sides = [Side(self.values[x], self._axes_of(x), terms(start)) for x, start in pairs]
        pipe, writer = self.signals.pipe(op.pipe, self._half), self._writer(self.code, op, op.dst)
        logical_copy(self.code, op, pipe, writer, sides, terms(op.sizes))

    def instruction(self, op: Operation, operands: list[Any]) -> Any:
        match op:
            case asc.AllocOp():
                return self._alloc(op, operands)
            case asc.VectorCoresOp():
                return self._vector_cores(op)
            case asc.VectorFunctionOp():
                return self._vector_function(op)
            case asc.SignalOperation():
                return self.signals.signal(self.code, op, self.code.term(operands[0]), self._half)
            case asc.PipeBarrierOp():
                return self.signals.barrier(self.code, op, self._half)
            case asc.ViewOp():
                window, self._axes[op.buffer] = view(
                    op, operands[0], *map(self.code.term, operands[1:])
                )
                return window
            case asc.CopyOp():
                return self._logical_copy(op)
            case asc.QueuedOperation():
                return self._queued(op, operands)
            case memref.DimOp():
                return self._dim(op, self.code.term(operands[1]))
            case memref.LoadOp() | memref.StoreOp():
                return self._scalar_access(op, operands)
            case _:
                raise NotCoveredError

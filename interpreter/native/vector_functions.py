"""A vector function as a function of LLVM IR."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from xdsl.ir import Block, Operation, SSAValue

from ...dialects import asc, ascm, ascv
from .accesses import Accesses
from .assembly import NotCoveredError
from .axes import Axis
from .flow import Flow
from .forms import FORMS
from .logical_accesses import logical_access
from .pipes import next_number
from .records import State
from .repeats import run_repeats
from .streams import empty_stream, stream_access
from .terms import Code, Int, Term
from .work import Like, flattened


class VectorFlow(Flow):
    def __init__(
        self,
        code: Code,
        counted: list[Block],
        vf: asc.VectorFunctionOp,
        open_loads: Mapping[Operation, int],
        writer_of: Callable[[Code, Operation, SSAValue], Int],
    ):
        super().__init__(code, counted)
        self._accesses = Accesses(code, vf, open_loads, partial(writer_of, code))
        self._writer_of, self._fence = writer_of, code.cell(code.state[State.NUMBER])
        self.axes: dict[SSAValue, list[Axis]] = {}
        """Of the buffers that it indexes."""
        self._loop_starts: dict[Operation, Term] = {}

    def loop(self, op: Operation, start: Term, step: Int, trips: Term, initial: list[Any]) -> Any:
        self._loop_starts[op] = self.code.state[State.LOAD_CLOCK]
        return super().loop(op, start, step, trips, initial)

    def trip(self, loop: Operation) -> list[Any]:
        starts = self._accesses.trip_starts
        starts[loop] = self._loop_starts[loop], self.code.state[State.LOAD_CLOCK]
        results = super().trip(loop)
        del starts[loop]
        return results

    def instruction(self, op: Operation, operands: list[Any]) -> Any:
        code = self.code
        match op:
            case ascv.StreamOperation():
                return stream_access(self._accesses, op, self.values)
            case ascv.ByteAccessOperation():
                return self._accesses.access(op, self.values)
            case ascv.LogicalAccessOperation():
                writer = self._writer_of(code, op, op.buffer) if op.is_store else 0
                return logical_access(self._accesses, op, self.values, self.axes[op.buffer], writer)
            case ascv.EmptyStreamOp():
                return empty_stream()
            case asc.BarrierOp():
                return self._accesses.barrier(op.kind)
            case asc.PipeBarrierOp():
                self._fence.value = next_number(code)
                return None
            case ascm.Instruction():
                writer, words = self._writer_of(code, op, op.operands[0]), flattened(code, operands)
                return run_repeats(code, self._fence.value, writer, *words, like=Like.of(op))
            case _:
                for kind, form in FORMS.items():
                    if isinstance(op, kind):
                        return form(code, op, *operands)
                raise NotCoveredError

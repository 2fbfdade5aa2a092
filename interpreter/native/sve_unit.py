"""A function for the A64FX, which native code runs whole."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from xdsl.dialects import func, memref
from xdsl.ir import Operation

from ...dialects import asc, sve
from ...dialects.stock import is_tensor
from ..machine import Machine
from ..plans import EngineUse, ReplanError
from ..vector_compute import Instruction
from .assembly import NotCoveredError
from .jit import Processor, host

if TYPE_CHECKING:
    from .sve_program import Program

_SECONDS_TO_START_AGAIN = 0.05
_SECONDS_TO_COMPILE_AN_OP = 0.0002
_DIALECTS = ("sve", "arith", "math", "affine", "scf", "cf", "memref", "linalg")
_OTHERS = asc.AssumeOp | asc.BoundOp | asc.ViewOp | func.FuncOp | func.ReturnOp


def has_instructions(function: func.FuncOp) -> bool:
    return any(isinstance(op, sve.Instruction | memref.StoreOp) for op in function.walk())


def _is_covered(op: Operation) -> bool:
    is_ours = op.dialect_name() in _DIALECTS or isinstance(op, _OTHERS)
    return is_ours and not any(map(is_tensor, (*op.operands, *op.results)))


class SveUnit:
    start_seconds = 0.4
    """To load LLVM, and compile the routines that kernels share. A process pays most of it once."""

    def __init__(
        self,
        function: func.FuncOp,
        instruction: Callable[[Operation], Instruction],
        processor: Processor | None,
    ):
        """`instruction` gives the reference engine's form of an op."""
        self.owner, self._instruction, self._processor = function, cache(instruction), processor
        ops = list(function.walk())
        self.compile_seconds = _SECONDS_TO_COMPILE_AN_OP * len(ops)
        self.not_covered = next((op.name for op in ops if not _is_covered(op)), None)
        if any(map(is_tensor, function.args)):
            self.not_covered = self.not_covered or "a tensor"
        if sys.byteorder != "little":
            self.not_covered = "a big-endian host"
        self._program: Program | None = None

    def _compiled(self) -> "Program | None":
        if self._program is None and self.not_covered is None:
            from .sve_program import Program  # Slow to import, and small runs need none.

            SveUnit.start_seconds = _SECONDS_TO_START_AGAIN
            try:
                self._program = Program(self.owner, self._processor or host())
            except NotCoveredError as error:
                self.not_covered = str(error)
        return self._program

    def run(self, in_reference: Instruction, machine: Machine, *arguments: Any) -> Sequence[Any]:
        use, plan = machine.engine_uses.setdefault(self.owner, EngineUse()), machine.plan
        is_outermost = not machine.call_depth
        program = self._compiled() if plan.is_native and is_outermost else None
        use.not_covered = self.not_covered
        if program is None or self.owner in plan.declined:
            use.reference += program is None
            use.replayed += program is not None
            return in_reference(machine, *arguments)
        from .sve_session import Session

        use.native += 1
        results = Session(program, machine, self._instruction).run(self.owner.args, arguments)
        if results is None:
            raise ReplanError(replace(plan, declined=plan.declined | {self.owner}))
        return results

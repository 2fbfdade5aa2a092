"""Which engine runs each call of a vector function."""

import sys
from collections.abc import Callable, Collection, Sequence
from time import thread_time
from typing import Any, Literal

from xdsl.ir import Operation

from ...dialects import asc
from ..machine import EngineUse, Machine
from .assembly import NotCoveredError
from .jit import Processor, features_of

EngineName = Literal["auto", "reference", "native"]

_SECONDS_TO_LOAD = 0.1
_SECONDS_TO_COMPILE_AN_OP = 0.003


class Choice:
    """Runs one vector function. With `auto`, it compiles once it has spent what that would cost."""

    def __init__(
        self,
        vf: asc.VectorFunctionOp,
        overtakeable: Collection[Operation],
        engine: EngineName,
        processor: Processor | None,
    ):
        self._vf, self._overtakeable, self._processor = vf, overtakeable, processor
        cost = _SECONDS_TO_LOAD + _SECONDS_TO_COMPILE_AN_OP * sum(1 for _ in vf.walk())
        self._seconds_left = {"auto": cost, "native": 0, "reference": float("inf")}[engine]
        self._native: Callable[[Machine, Sequence[Any]], bool] | None = None
        self._not_covered = None if sys.byteorder == "little" else "a big-endian host"

    def _compile(self) -> None:
        from .calls import NativeFunction
        from .program import Program

        try:
            program = Program(self._vf, self._overtakeable, features_of(self._processor))
            self._native = NativeFunction(program, self._processor)
        except NotCoveredError as error:
            self._not_covered = str(error)

    def run(self, machine: Machine, captured: Sequence[Any], reference: Callable[[], Any]) -> None:
        use = machine.engine_uses.get(self._vf) or EngineUse()
        machine.engine_uses[self._vf] = use
        if self._seconds_left <= 0 and self._native is None and self._not_covered is None:
            self._compile()
        use.not_covered = self._not_covered
        if self._native is None or not machine.may_go_native:
            use.reference += 1
        elif self._native(machine, captured):
            use.native += 1
            machine.block_runs[self._vf.body.block] += 1
            return
        else:
            use.replayed += 1
        start = thread_time()
        reference()
        self._seconds_left -= thread_time() - start

"""The parts of a kernel that native code can take, and which engine runs each of their cores."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from xdsl.dialects import func, memref
from xdsl.ir import Operation, SSAValue

from ...analysis.buffers import Placement
from ...dialects import asc, ascv
from ...dialects.memory import is_buffer
from ...dialects.stock import is_on_tensors
from ..machine import FaultError, Machine
from ..plans import EngineUse, Place, ReplanError
from .assembly import NotCoveredError
from .jit import Processor, host

if TYPE_CHECKING:
    from .program import Program
    from .session import Session

_OF_OTHER_LEVELS = (
    asc.CopyOp | asc.MatmulOp | asc.ViewOp | ascv.LogicalAccessOperation | func.CallOp
)
_WORK = asc.QueuedOperation | asc.VectorFunctionOp | asc.SignalOperation


def _may_change(buffer: SSAValue, ops: set[Operation]) -> bool:
    readers = asc.CopyOperation | memref.LoadOp | memref.DimOp
    uses = (use for use in buffer.uses if use.operation in ops)
    return any(use.index > 0 or not isinstance(use.operation, readers) for use in uses)


def one_core_part(function: func.FuncOp) -> list[Operation]:
    """Of a function with no launch: the ops from the first that gives work to a pipe."""
    kinds, ops = set(map(type, function.walk())), list(function.body.block.ops)[:-1]
    if asc.LaunchOp in kinds or not any(issubclass(each, _WORK) for each in kinds):
        return []
    on_pipes = _WORK | memref.LoadOp | memref.StoreOp
    first = next(at for at, op in enumerate(ops) if any(isinstance(x, on_pipes) for x in op.walk()))
    return ops[first:]


class Unit:
    """A launch, or the part of a function that works on its one core."""

    def __init__(
        self,
        owner: asc.LaunchOp | func.FuncOp,
        ops: Sequence[Operation],
        placements: Mapping[SSAValue, Placement],
        processor: Processor | None,
    ):
        self.owner, self.ops, self._placements, self._processor = owner, ops, placements, processor
        inner = [each for op in ops for each in op.walk()]
        within = set(inner)

        def is_outside(value: SSAValue) -> bool:
            maker = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
            return maker not in within and (maker is not owner or isinstance(owner, func.FuncOp))

        self.captured = list({x: None for op in inner for x in op.operands if is_outside(x)})
        self._may_change = [is_buffer(x) and _may_change(x, within) for x in self.captured]
        self._adds = any("atomic" in op.properties for op in inner)
        self.op_count = len(inner)
        others = (x for x in inner if isinstance(x, _OF_OTHER_LEVELS) or is_on_tensors(x))
        self.not_covered = next((op.name for op in others), None)
        if any(use.operation not in within for op in ops for x in op.results for use in x.uses):
            self.not_covered = "returning what the core makes"
        if sys.byteorder != "little":
            self.not_covered = "a big-endian host"
        self._program: Program | None = None

    def _compiled(self) -> "Program | None":
        if self._program is None and self.not_covered is None:
            from .program import Program  # Slow to import, and small runs need none.

            try:
                processor = self._processor or host()
                self._program = Program(
                    self.owner, self.ops, self.captured, self._placements, processor
                )
            except NotCoveredError as error:
                self.not_covered = str(error)
        return self._program

    def run(
        self,
        machine: Machine,
        captured: Sequence[Any],
        cores: int = 1,
        in_reference: Callable[[int], None] | None = None,
    ) -> bool:
        """Whether it has run. If not, it is all left to the reference engine."""
        use, plan = machine.engine_uses.setdefault(self.owner, EngineUse()), machine.plan
        program = self._compiled() if plan.is_native else None
        use.not_covered, call = self.not_covered, machine.native_calls
        machine.native_calls += 1
        if program is not None and self.owner in plan.declined:
            use.replayed += 1
            return False
        if program is None:
            use.reference += 1
            return False
        from .session import Session

        given = list(zip(self.captured, captured, self._may_change, strict=True))
        try:
            session = Session(program, machine, given, in_reference is not None)
        except NotCoveredError:
            use.reference += 1
            return False
        session.first_writers = [
            machine.number_core(Place(call, x), program.writers) for x in range(cores)
        ]
        is_replayed = plan.suspect is not None and plan.suspect[0].call == call
        use.replayed, use.native = use.replayed + is_replayed, use.native + (not is_replayed)
        may_spread = machine.sanitize and not (self._adds or plan.traced or plan.suspect)
        for core in range(cores):
            if in_reference is not None and self._traces(
                machine, session, Place(call, core), in_reference
            ):
                continue
            if not session.run(core):
                # The cores before this one need no second look.
                suspect = Place(call, core), session.work_started
                raise (
                    ReplanError(replace(plan, suspect=suspect))
                    if core
                    else self._declining(machine)
                )
            if core == 0 and may_spread and plan.spread and session.spread(plan.spread, cores):
                break
        session.finish()
        return True

    def _declining(self, machine: Machine) -> ReplanError:
        declined = machine.plan.declined | {self.owner}
        return ReplanError(replace(machine.plan, declined=declined, suspect=None))

    def _traces(
        self, machine: Machine, session: "Session", place: Place, run: Callable[[int], None]
    ) -> bool:
        """Runs the core in the reference engine, if the plan says so."""
        suspect = (
            machine.plan.suspect
            if machine.plan.suspect and machine.plan.suspect[0] == place
            else None
        )
        if suspect is None and place != machine.plan.traced:
            return False
        session.finish()
        before = len(machine.work)
        try:
            run(place.core)
        except FaultError:
            # It does not know what the other cores touched, so it must not have gone further.
            started = sum(not isinstance(x.op, asc.SignalOperation) for x in machine.work[before:])
            if suspect is not None and started == suspect[1]:
                raise
            raise self._declining(machine) from None
        if suspect is not None:
            raise self._declining(machine)
        session.resume()
        return True

"""The parts of a kernel that native code can take, and which engine runs each of their cores."""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from xdsl.dialects import arith, func, memref
from xdsl.ir import Operation, SSAValue

from ...analysis.buffers import Placement
from ...dialects import asc
from ...dialects.layout import LayoutAttr
from ...dialects.memory import GLOBAL_MEMORY, is_buffer, memref_type
from ...dialects.stock import is_on_tensors
from ..machine import FaultError, Machine
from ..plans import EngineUse, Place, ReplanError
from .assembly import NotCoveredError
from .jit import Processor, host

if TYPE_CHECKING:
    from .program import Program
    from .session import Session

_SECONDS_TO_COMPILE_AN_OP = 0.002
_OF_OTHER_LEVELS = asc.MatmulOp | func.CallOp
_WORK = asc.QueuedOperation | asc.VectorFunctionOp | asc.SignalOperation


def _may_change(buffer: SSAValue, ops: set[Operation]) -> bool:
    readers = asc.CopyOperation | memref.LoadOp | memref.DimOp
    return any(
        _may_change(use.operation.buffer, ops)
        if isinstance(use.operation, asc.ViewOp)
        else use.index > 0 or not isinstance(use.operation, readers)
        for use in buffer.uses
        if use.operation in ops
    )


def _depends_on_order(op: Operation) -> bool:
    """Whether cores that don't race may yet leave GM otherwise if they run in another order."""
    if isinstance(op, asc.CopyOp) and op.path[1] == GLOBAL_MEMORY:
        may_have_padding = isinstance(memref_type(op.dst).layout, LayoutAttr)
        return bool(op.atomic) or (may_have_padding and not isinstance(op.dst.owner, asc.ViewOp))
    return "atomic" in op.properties


def _with_early_operands(op: Operation, later: Collection[Operation]) -> list[Operation]:
    """An allocation that only Python can make or return, with its constants, if it can go first."""
    is_returned = any(isinstance(x.operation, func.ReturnOp) for y in op.results for x in y.uses)
    has_own_room = isinstance(op, asc.AllocOp) and op.address is None
    makers = [x.owner for x in op.operands if isinstance(x.owner, Operation) and x.owner in later]
    is_ready = all(isinstance(each, arith.ConstantOp) for each in makers)
    is_wanted = isinstance(op, memref.AllocOp) or (has_own_room and is_returned)
    return [*makers, op] if is_ready and is_wanted else []


def one_core_part(function: func.FuncOp) -> list[Operation]:
    """Of a function with no launch: the ops from the first that gives work to a pipe.

    Those that are left out of that stretch run before it.
    """
    kinds, ops = set(map(type, function.walk())), list(function.body.block.ops)[:-1]
    if asc.LaunchOp in kinds or not any(issubclass(each, _WORK) for each in kinds):
        return []
    on_pipes = _WORK | memref.LoadOp | memref.StoreOp
    first = next(at for at, op in enumerate(ops) if any(isinstance(x, on_pipes) for x in op.walk()))
    later = set(ops[first:])
    early = {each for op in later for each in _with_early_operands(op, later)}
    return [op for op in ops[first:] if op not in early]


class Unit:
    """A launch, or the part of a function that works on its one core."""

    start_seconds = 0.5
    """To load LLVM, and compile the routines that kernels share."""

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
        self._is_ordered = any(map(_depends_on_order, inner))
        self.compile_seconds = _SECONDS_TO_COMPILE_AN_OP * len(inner)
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
        session = program and self._session(program, machine, captured, in_reference is not None)
        if program is None or session is None:
            use.reference += 1
            return False
        if plan.suspect is not None and plan.suspect[0].call == call:
            use.replayed += 1
        else:
            use.native += 1
        places = [Place(call, core) for core in range(cores)]
        session.first_writers = [machine.number_core(each, program.writers) for each in places]
        self._run_cores(machine, session, places, in_reference)
        session.finish()
        return True

    def _session(
        self, program: "Program", machine: Machine, captured: Sequence[Any], is_launch: bool
    ) -> "Session | None":
        from .session import Session

        given = list(zip(self.captured, captured, self._may_change, strict=True))
        try:
            return Session(program, machine, given, is_launch)
        except NotCoveredError:
            return None

    def _run_cores(
        self,
        machine: Machine,
        session: "Session",
        places: Sequence[Place],
        in_reference: Callable[[int], None] | None,
    ) -> None:
        plan = machine.plan
        is_replay = plan.traced is not None or plan.suspect is not None
        spread = plan.spread if machine.sanitize and not (self._is_ordered or is_replay) else None
        for place in places:
            if in_reference is not None and self._traces(machine, session, place, in_reference):
                continue
            if not session.run(place.core):
                if place.core == 0:
                    raise self._declining(machine)
                # The cores before this one and its rivals need no second look.
                suspect = place, session.work_started
                raise ReplanError(replace(plan, suspect=suspect, rival=session.rival))
            if place.core == 0 and spread and session.spread(spread, len(places)):
                return

    def _declining(self, machine: Machine) -> ReplanError:
        declined = machine.plan.declined | {self.owner}
        return ReplanError(replace(machine.plan, declined=declined, suspect=None, rival=None))

    def _traces(
        self, machine: Machine, session: "Session", place: Place, run: Callable[[int], None]
    ) -> bool:
        """Runs the core in the reference engine, if the plan says so."""
        suspect, work_started = machine.plan.suspect or (None, 0)
        if suspect and (place.call, place.core) == (suspect.call, machine.plan.rival):
            rivals, place = range(place.core, suspect.core), suspect
        elif place in (suspect, machine.plan.traced):
            rivals = range(0)
        else:
            return False
        session.finish()
        before = len(machine.work)
        try:
            for core in (*rivals, place.core):
                before = len(machine.work)
                run(core)
        except FaultError:
            # It does not know what the other cores touched, so it must not have gone further.
            started = sum(not isinstance(x.op, asc.SignalOperation) for x in machine.work[before:])
            if place == suspect and started == work_started:
                raise
            raise self._declining(machine) from None
        if place == suspect:
            raise self._declining(machine)
        session.resume()
        return True

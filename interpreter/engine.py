"""The engine: binds arguments, runs a function, and gathers what it left behind."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from time import thread_time
from typing import Any, get_args

import numpy as np
from xdsl.dialects import func, memref, scf
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import SymbolTable

from ..analysis.buffers import Placement, place_buffers, used_bytes
from ..analysis.memory_plan import fits_once_planned
from ..analysis.overflows import overflows
from ..analysis.structure import (
    ancestors,
    enclosing_vector_loops,
    terminator_of,
    vector_functions_in,
)
from ..dialects import asc, ascm, ascv, sve
from ..dialects.diagnostics import Diagnostic, InputError
from ..dialects.memory import SCRATCH_ATTR, argument_attr, is_buffer, name_of, space_of
from .arguments import BufferArgument, Signature
from .buffers import BufferMaker
from .flags import check_flags_at_end
from .hazards import Races
from .machine import FaultError, Machine, UntracedError
from .memory import NOT_WRITTEN, StagingMemory
from .native.jit import Processor
from .native.policy import Policy
from .numerics import Array
from .outputs import Output, buffer_output, returned_output
from .plans import EngineName, EngineUse, Place, Plan, ReplanError, Spread
from .translate import Translator, check_assumption
from .values import UNTRACED, UNWRITTEN


def _is_in_a_loop(op: Operation) -> bool:
    if isinstance(op, sve.Instruction):
        return any(isinstance(each, scf.ForOp) for each in ancestors(op))
    return bool(enclosing_vector_loops(op))


@dataclass(frozen=True)
class Statistics:
    block_runs: Mapping[Block, int]
    bank_conflict_cycles: int
    software_loops: int
    copy_calls: int
    """The `DataCopy` and `DataCopyPad` calls that moved anything."""
    copy_bursts: int
    engines: Mapping[Operation, EngineUse] = field(
        default_factory=dict[Operation, EngineUse], compare=False
    )
    """Which engine ran each launch, or the function if it has none."""

    @cached_property
    def executions(self) -> Counter[Operation]:
        """How often each op ran."""
        return Counter({op: count for block, count in self.block_runs.items() for op in block.ops})

    def _instructions(self) -> list[tuple[Operation, int]]:
        counted = ascv.AccessOperation | ascv.ComputeOperation | ascm.Instruction
        counted |= sve.AccessOperation | sve.ComputeOperation | sve.CompareOp
        return [
            (op, count)
            for op, count in self.executions.items()
            if isinstance(op, counted) and not isinstance(op, sve.ReinterpretOp)
        ]

    @property
    def vector_instructions(self) -> int:
        """Executed register loads, stores and compute ops, or `ascm` calls; not those of masks."""
        return sum(count for _, count in self._instructions())

    @property
    def loop_instructions(self) -> int:
        """Those of the vector instructions that stand within loops."""
        return sum(count for op, count in self._instructions() if _is_in_a_loop(op))


class Execution:
    def __init__(
        self,
        machine: Machine,
        outputs: dict[str, Output],
        faults: list[Diagnostic],
        software_loops: int,
    ):
        self._machine, self.outputs, self.faults = machine, outputs, faults
        self.retraced: Callable[[Place | None], Execution] | None = None
        """If native code ran: repeats the run with that core in the reference engine, or all."""
        self.statistics = Statistics(
            machine.block_runs,
            machine.bank_conflict_cycles,
            software_loops,
            machine.copy_calls,
            machine.copy_bursts,
            machine.engine_uses,
        )

    def has_written(self, name: str) -> bool:
        """Whether the kernel produced this output, and the caller may read it."""
        output = self.outputs[name]
        if (buffer := output.buffer) is None or output.is_scratch:
            return not output.is_scratch
        return buffer.memory.is_written(buffer.window)

    def _last_access(self, name: str, index: tuple[int, ...]) -> int:
        if (buffer := self.outputs[name].buffer) is None:
            return NOT_WRITTEN
        unit = buffer.elements([slice(each, each + 1) for each in index]).item()
        return buffer.memory.writer_at(unit * buffer.dtype.itemsize)

    def writer_of(self, name: str, index: tuple[int, ...]) -> Operation | None:
        return self._machine.accesses[self._last_access(name, index)]

    def _origin(self, name: str, index: tuple[int, ...]) -> tuple[Machine, int]:
        """The poison of an element, from a run that knows where it came from."""
        run, writer = self, self._machine.native_core_of(self._last_access(name, index))
        for place in dict.fromkeys((writer, None)):
            if run.outputs[name].poison[index] == UNTRACED and self.retraced:
                run = self.retraced(place)
                store = self.writer_of(name, index) if place else None
                for op, use in self.statistics.engines.items():
                    if store is None or op.is_ancestor(store):
                        use.traced = use.native if store is None else max(use.traced, 1)
        return run._machine, int(run.outputs[name].poison[index])

    def findings(self, ignored: Mapping[str, Array] | None = None) -> list[Diagnostic]:
        """The fault that stopped the run, or each read whose poison reached a result.

        `ignored` masks the elements of outputs that nobody looks at.
        """
        found: dict[tuple[Operation, str], Diagnostic] = {}
        for name, output in self.outputs.items():
            if output.is_scratch or not self._machine.sanitize or output.is_clean:
                continue
            tainted = output.undefined & (output.poison != UNWRITTEN)
            if ignored is not None and name in ignored:
                tainted &= ~ignored[name]
            if tainted.any():
                machine, poison = self._origin(name, index := first_index(tainted))
                if poison in (0, UNWRITTEN) and self.retraced:  # Native code was too cautious.
                    return self.retraced(None).findings(ignored)
                origin, effect = machine.origin(poison), f"that reaches {element_name(name, index)}"
                found.setdefault((origin.op, origin.rule), machine.poison_finding(poison, effect))
        return [*self.faults, *found.values()]


def first_index(flags: Array) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(flags.argmax(), flags.shape)))


def element_name(name: str, index: tuple[int, ...]) -> str:
    return f"{name}{list(index)}" if index else name


def _reachable(entry: func.FuncOp) -> list[func.FuncOp]:
    """The entry, and then every function that it may call."""
    functions = [entry]
    for function in functions:
        for call in (op for op in function.walk() if isinstance(op, func.CallOp)):
            callee = SymbolTable.lookup_symbol(call, call.callee)
            if isinstance(callee, func.FuncOp) and callee.body.blocks and callee not in functions:
                functions.append(callee)
    return functions


def _placements(functions: list[func.FuncOp]) -> dict[SSAValue, Placement]:
    """The entry's buffers, and after them those that its callees allocate."""
    placements = {placement.buffer: placement for placement in place_buffers(functions[0])}
    for local in (each for function in functions[1:] for each in place_buffers(function)):
        if isinstance(local.buffer.owner, asc.AllocOp):
            end = used_bytes(placements.values(), local.space)
            placements[local.buffer] = replace(local, address_bytes=end)
    return placements


class Engine:
    """A function, translated once and ready to run on any arguments."""

    def __init__(
        self,
        function: func.FuncOp,
        sanitize: bool = True,
        engine: EngineName = "auto",
        processor: Processor | None = None,
    ):
        """Native code is made for `processor`, by default the host's."""
        if engine not in get_args(EngineName):
            raise InputError(None, f"the engine is auto, reference or native, not {engine!r}")
        self.function, self.sanitize, self.chip = function, sanitize, asc.chip_of(function)
        self.batch_trips = True
        """Whether trips may run together. The results are the same either way."""
        self.expected_runs = 1
        """In all, which tells whether compiling will pay."""
        self.spread: Spread | None = None
        """Processes for the cores of a long launch."""
        functions = _reachable(function)
        placements = _placements(functions)
        self._overflows = overflows(function, list(placements.values()))
        if self._overflows and len(functions) == 1 and fits_once_planned(function):
            self._overflows = []  # The logical level runs in as much memory as it takes.
        self._used_bytes = {
            each.space: used_bytes(placements.values(), each.space) for each in placements.values()
        }
        on_bytes = memref.StoreOp | func.ReturnOp | ascv.AccessOperation
        users = (op for each in functions for op in each.walk() if isinstance(op, on_bytes))
        shown = filter(is_buffer, (*function.args, *(x for op in users for x in op.operands)))
        self._watched_spaces = {"ub", *map(space_of, shown)}
        """Those with an output, or that scalar or vector code may reach byte by byte."""
        concurrent = asc.BurstCopyOperation | asc.LaunchOp | ascv.ByteAccessOperation
        concurrent |= ascm.Instruction
        has_pipes = any(isinstance(op, concurrent) for each in functions for op in each.walk())
        translator = Translator(placements, sanitize and has_pipes, processor)
        self._callable = translator.callable_for(function)
        self._policy = Policy(engine, [*translator.units.values(), *translator.sve_units])
        self._makers = {
            name_of(argument): BufferMaker(argument, placements.get(argument), function)
            for argument in filter(is_buffer, function.args)
        }
        self.signature = Signature(function, self._makers)
        self._assumptions = [
            (name_of(op.value), op)
            for op in function.body.block.ops
            if isinstance(op, asc.AssumeOp)
        ]
        self._scratch = {
            name_of(each) for each in function.args if argument_attr(each, SCRATCH_ATTR) is not None
        }
        self._software_loops = sum(
            isinstance(op, scf.ForOp | scf.WhileOp)
            for each in functions
            for vf in vector_functions_in(each)
            for op in vf.walk()
            if self.chip.has_registers
        )

    def assumed_range(self, name: str) -> tuple[float, float]:
        limits = [op.limits for subject, op in self._assumptions if subject == name]
        least, greatest = zip((-np.inf, np.inf), *limits, strict=True)
        return max(least), min(greatest)

    def run(
        self, arguments: Mapping[str, Any], shapes: Mapping[str, Sequence[int]] | None = None
    ) -> Execution:
        """Arguments go by name or position. `shapes` sizes dynamic buffers with no array."""
        with np.errstate(all="ignore"):
            bound = self.signature.bind(arguments, shapes or {})
        arrays = (x.contents for x in bound.values() if isinstance(x, BufferArgument))
        input_bytes = sum(each.nbytes for each in arrays if each is not None)
        plan = replace(self._policy.plan(input_bytes, self.expected_runs), spread=self.spread)
        start_seconds = thread_time()
        execution, plan = self._following(bound, plan)
        self._policy.note(plan, thread_time() - start_seconds)
        if any(use.native for use in execution.statistics.engines.values()):
            execution.retraced = cache(partial(self._retraced, bound, plan))
        return execution

    def _retraced(self, bound: Mapping[str, Any], plan: Plan, place: Place | None) -> Execution:
        is_a_core = place is not None and self._policy.has_launches
        plan = replace(plan, traced=place) if is_a_core else Plan()
        return self._following(bound, plan)[0]

    def _following(self, bound: Mapping[str, Any], plan: Plan) -> tuple[Execution, Plan]:
        """And the plan that it came to."""
        while True:
            try:
                machine, execution = self._run_once(bound, plan, None)
                if races := machine.hazards.found_races:
                    execution = self._run_once(bound, replace(plan, deadline_seconds=None), races)[
                        1
                    ]
                return execution, plan
            except ReplanError as change:
                plan = change.plan
            except UntracedError:
                plan = Plan()

    @np.errstate(all="ignore")
    def _run_once(
        self, bound: Mapping[str, Any], plan: Plan, races: Races | None
    ) -> tuple[Machine, Execution]:
        machine = Machine(
            self.chip, {} if self._overflows else self._used_bytes, self.sanitize, races
        )
        machine.may_batch, machine.plan = self.batch_trips, plan
        machine.repeat = lambda other: self._run_once(bound, other, races)
        for space in machine.spaces.keys() - self._watched_spaces:
            machine.spaces[space] = StagingMemory(
                len(machine.spaces[space].data), self._used_bytes[space]
            )
        outputs: dict[str, Output] = {}
        faults = list(self._overflows)
        try:
            outputs = {} if faults else self._execute(machine, bound)
        except FaultError as fault:
            faults.append(fault.finding)
        except RecursionError:
            raise InputError(self.function, "loops and calls nest too deeply to run") from None
        return machine, Execution(machine, outputs, faults, self._software_loops)

    def _execute(self, machine: Machine, bound: Mapping[str, Any]) -> dict[str, Output]:
        for name, op in self._assumptions:  # Before a value that breaks one sizes a buffer.
            check_assumption(op, machine, bound[name])
        values = dict(bound)
        for name, maker in self._makers.items():
            values[name] = maker.make(machine, *bound[name].numbers, contents=bound[name].contents)
        results = self._callable(machine, *(values[name] for name in self.signature.names))
        check_flags_at_end(machine)

        end = terminator_of(self.function.body.block)
        outputs = {
            f"result{position}": returned_output(machine, end, position, result)
            for position, result in enumerate(results)
        }
        for name in self._makers:
            outputs[name] = buffer_output(values[name], name in self._scratch)
        return outputs

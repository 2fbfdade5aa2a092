"""From IR to Python source that calls the executable form of each op.

Each region becomes a nested function. The source holds only names that we make up; constants and
ops reach it through its namespace.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from xdsl.dialects import arith, func, memref, scf
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator, SymbolTable

from ..analysis.buffers import Placement
from ..analysis.structure import Loop, accesses_in
from ..dialects import asc, ascv
from ..dialects.diagnostics import InputError, Position
from ..dialects.memory import is_buffer, name_of
from .batching import batched_steps, reduction_step
from .buffers import buffer_instruction
from .copies import data_copy, logical_copy
from .loops import Body, LoopRunner
from .machine import FaultError, Machine
from .scalar_semantics import Function, UndefinedError, constant_value, scalar_function
from .values import PoisonScalar
from .vector_access import Access
from .vector_compute import Instruction, compute_instruction

MAX_CALL_DEPTH = 32

_NEVER_UNDEFINED = ("arith.addi", "arith.subi", "arith.muli", "arith.addf", "arith.mulf")


def _scalar_instruction(op: Operation, function: Function) -> Instruction:
    is_select = isinstance(op, arith.SelectOp)

    def compute(machine: Machine, *operands: Any) -> Any:
        if is_select and type(operands[0]) is not PoisonScalar and operands[0].ndim == 0:
            return operands[1] if operands[0] else operands[2]
        for operand in operands:
            if type(operand) is PoisonScalar:
                return operand
        try:
            return function(*operands)
        except UndefinedError as error:
            machine.fault(op, "undefined", f"{op.name} {error}")

    return compute


def _choose(_: Machine, condition: Any, a: Any, b: Any) -> Any:
    if condition.ndim:
        raise UndefinedError("each trip makes its own choice")
    return a if condition else b


def _definite(op: Operation) -> Instruction:
    def definite(machine: Machine, value: Any) -> Any:
        if type(value) is PoisonScalar:
            raise FaultError(
                machine.poison_finding(
                    value.poison, f"it steers {op.name} on line {Position.of(op).line}"
                )
            )
        return value

    return definite


def _if(op: scf.IfOp) -> Instruction:
    def branch(machine: Machine, *arguments: Any) -> Sequence[Any]:
        *arms, condition = arguments
        return _run_region(op.regions[not condition], machine, arms[not condition])

    return branch


def _switch(op: scf.IndexSwitchOp) -> Instruction:
    arm_of = {value: arm for arm, value in enumerate(op.cases.get_values(), start=1)}

    def switch(machine: Machine, *arguments: Any) -> Sequence[Any]:
        arm = arm_of.get(int(arguments[-1]), 0)
        return _run_region(op.regions[arm], machine, arguments[arm])

    return switch


def _while(op: scf.WhileOp) -> Instruction:
    def repeat(machine: Machine, before: Body, after: Body, *values: Any) -> Sequence[Any]:
        while True:
            condition, *results = _run_region(op.before_region, machine, before, *values)
            if not condition:
                return results
            values = tuple(_run_region(op.after_region, machine, after, *results))

    return repeat


def _vector_function(op: asc.VectorFunctionOp) -> Instruction:
    def call(machine: Machine, body: Body) -> Sequence[Any]:
        machine.hazards.drain()
        return _run_region(op.body, machine, body)

    return call


def _run_region(region: Region, machine: Machine, body: Body, *arguments: Any) -> Sequence[Any]:
    if (block := region.first_block) is not None:
        machine.block_runs[block] += 1
    return body(*arguments)


def _overtakeable_loads(vf: asc.VectorFunctionOp) -> set[Operation]:
    """The byte loads after which a byte store to the same buffer may run."""
    accesses = [op for op in accesses_in(vf) if isinstance(op, ascv.ByteAccessOperation)]

    def statement(op: Operation) -> Operation:
        while (parent := op.parent_op()) is not None and parent is not vf:
            op = parent
        return op

    order = {op: position for position, op in enumerate(vf.body.block.ops)}
    last_store = {op.buffer: order[statement(op)] for op in accesses if op.is_store}
    return {
        op
        for op in accesses
        if not op.is_store and order[statement(op)] <= last_store.get(op.buffer, -1)
    }


class Translator:
    """Translates a function and those that it calls. `callable_for` gives the result."""

    def __init__(self, placements: Mapping[SSAValue, Placement]):
        self._placements = placements
        self._functions: dict[func.FuncOp, Instruction] = {}
        self._overtakeable: set[Operation] = set()
        self._steps: set[Operation] = set()

    def callable_for(self, function: func.FuncOp) -> Instruction:
        """Takes the machine and the arguments, and returns a tuple."""
        if function not in self._functions:
            compiled: list[Instruction] = []

            def run(machine: Machine, *arguments: Any) -> Sequence[Any]:
                return _run_region(
                    function.body, machine, partial(compiled[0], machine), *arguments
                )

            self._functions[function] = run  # Before its body, which may call it.
            compiled.append(_Source(self.instruction).compile(function))
        return self._functions[function]

    def _call(self, op: func.CallOp) -> Instruction:
        callee = SymbolTable.lookup_symbol(op, op.callee)
        if not isinstance(callee, func.FuncOp) or not callee.body.blocks:
            raise InputError(op, f"{op.callee} has no body to run")
        target = self.callable_for(callee)

        def call(machine: Machine, *arguments: Any) -> Sequence[Any]:
            if machine.call_depth == MAX_CALL_DEPTH:
                raise InputError(op, f"calls nest deeper than the limit of {MAX_CALL_DEPTH}")
            machine.call_depth += 1
            results = target(machine, *arguments)
            machine.call_depth -= 1
            return results

        return call

    def instruction(self, op: Operation) -> Instruction:
        """The executable form of `op`. Ask for an op before those within it."""
        match op:
            case ascv.AccessOperation():
                found = Access(op, op in self._overtakeable)
            case ascv.VectorOperation():
                found = compute_instruction(op)
                if found and op in self._steps and isinstance(op, ascv.LanewiseOperation):
                    found = reduction_step(op, found)
            case scf.ForOp() | ascv.LoopOp():
                steps = batched_steps(op)
                self._steps.update(steps or ())
                found = LoopRunner(op, steps is not None)
            case asc.VectorFunctionOp():
                self._overtakeable |= _overtakeable_loads(op)
                found = _vector_function(op)
            case asc.BarrierOp():
                found = partial(_barrier, op.kind)
            case asc.AssumeOp():
                found = partial(check_assumption, op)
            case asc.CopyOp():
                found = logical_copy(op)
            case asc.DataCopyOp():
                found = data_copy(op)
            case scf.IfOp():
                found = _if(op)
            case scf.IndexSwitchOp():
                found = _switch(op)
            case scf.WhileOp():
                found = _while(op)
            case scf.ExecuteRegionOp():
                found = partial(_run_region, op.region)
            case func.CallOp():
                found = self._call(op)
            case arith.SelectOp() if _is_handle(op.result):
                found = _choose
            case _ if op.dialect_name() in ("arith", "math"):
                function = scalar_function(op)
                found = function and _scalar_instruction(op, function)
            case _:
                found = buffer_instruction(op, self._placements)
        if found is None:
            raise InputError(op, f"the interpreter can't run {op.name}")
        return found


def _barrier(kind: tuple[str, str], machine: Machine) -> None:
    machine.hazards.barrier(kind)


def check_assumption(op: asc.AssumeOp, machine: Machine, value: Any) -> None:
    least, greatest = op.limits
    if not least <= value.item() <= greatest:
        message = f"%{name_of(op.value)} is {value}, and the kernel assumes [{least}, {greatest}]"
        machine.fault(op, "assumption", message)


def _is_handle(value: SSAValue) -> bool:
    return is_buffer(value) or isinstance(value.type, ascv.RegisterType | ascv.MaskType)


def _passes_poison_on(op: Operation, position: int) -> bool:
    """Whether `op` can take a poisoned scalar as this operand. If not, poison there is a fault."""
    if isinstance(op, scf.ForOp | ascv.LoopOp):
        return position >= len(op.operands) - len(op.results)
    if isinstance(op, scf.ConditionOp):
        return position > 0
    if isinstance(op, memref.StoreOp):
        return position == 0
    if op.dialect_name() in ("arith", "math"):
        return not _is_handle(op.results[0])
    return isinstance(op, scf.WhileOp | func.CallOp) or op.has_trait(IsTerminator)


class _Source:
    def __init__(self, instruction: Callable[[Operation], Instruction]):
        self._instruction = instruction
        self._lines: list[str] = []
        self._namespace: dict[str, Any] = {}
        self._names: dict[SSAValue, str] = {}
        self._sound: set[SSAValue] = set()
        """The values that can't be a poisoned scalar."""

    def compile(self, function: func.FuncOp) -> Instruction:
        self._region("function", function.body, 0, "m, ")
        exec(compile("\n".join(self._lines), "<kernel>", "exec"), self._namespace)
        return self._namespace["function"]

    def _bind(self, value: Any) -> str:
        self._namespace[name := f"k{len(self._namespace)}"] = value
        return name

    def _define(self, values: Iterable[SSAValue]) -> str:
        return "".join(
            self._names.setdefault(value, f"v{len(self._names)}") + ", " for value in values
        )

    def _operands(self, op: Operation) -> str:
        def operand(position: int, value: SSAValue) -> str:
            if value in self._sound or _is_handle(value) or _passes_poison_on(op, position):
                return self._names[value]
            return f"{self._bind(_definite(op))}(m, {self._names[value]})"

        return "".join(
            f"{operand(position, value)}, " for position, value in enumerate(op.operands)
        )

    def _region(self, name: str, region: Region, depth: int, first_parameters: str = "") -> None:
        if len(region.blocks) > 1:
            raise InputError(
                region.parent,
                "the interpreter runs structured control flow, not branches between blocks",
            )
        block = region.first_block or Block()
        if isinstance(region.parent, Loop):
            self._sound.add(block.args[0])
        self._lines.append(
            f"{' ' * depth}def {name}({first_parameters}{self._define(block.args)}):"
        )
        returned = ""
        for op in block.ops:
            if op.has_trait(IsTerminator):
                returned = self._operands(op)
            else:
                self._op(op, depth + 1)
        self._lines.append(f"{' ' * (depth + 1)}return ({returned})")

    def _op(self, op: Operation, depth: int) -> None:
        if isinstance(op, arith.ConstantOp):
            self._names[op.result] = self._bind(constant_value(op))
            self._sound.add(op.result)
            return
        instruction, sound = self._instruction(op), self._sound.issuperset(op.operands)
        regions = ""
        for region in op.regions:
            self._region(name := f"r{len(self._lines)}", region, depth)
            regions += f"{name}, "
        if sound and op.name in _NEVER_UNDEFINED:
            call = f"{self._bind(scalar_function(op))}({self._operands(op)})"
        else:
            call = f"{self._bind(instruction)}(m, {regions}{self._operands(op)})"
        if sound and op.dialect_name() in ("arith", "math"):
            self._sound.update(op.results)
        targets = self._define(op.results)
        if len(op.results) == 1 and not op.regions and not isinstance(op, func.CallOp):
            targets = targets.removesuffix(", ")
        self._lines.append(" " * depth + (f"{targets} = {call}" if targets else call))

"""The executable form of each op, and of whole functions."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects import arith, cf, func, memref, scf
from xdsl.ir import Operation, Region, SSAValue
from xdsl.traits import SymbolTable

from ..analysis.buffers import Placement
from ..dialects import asc, ascm, ascv, sve
from ..dialects.diagnostics import InputError
from ..dialects.memory import name_of
from .batching import batched_steps, reduction_step
from .buffers import BufferMaker, view_instruction
from .copies import data_copy, data_copy_pad, logical_copy
from .cube import cube_instruction
from .flags import barrier_instruction, cross_flag_instruction, flag_instruction
from .hazards import overtakeable_loads
from .loops import Body, LoopRunner
from .machine import Machine
from .memrefs import stock_instruction
from .native.jit import Processor
from .native.sve_unit import SveUnit, has_instructions
from .native.units import Unit, one_core_part
from .packed_floats import run_short_floats
from .pipes import (
    launch_instruction,
    on_pipe,
    on_scalar_pipe,
    vector_cores_instruction,
)
from .repeats import RepeatedInstruction
from .scalar_semantics import Function, UndefinedError, scalar_function
from .source import Source, is_handle, whole_instruction
from .sve_accesses import memory_instruction
from .sve_compute import compute_instruction as sve_instruction
from .sve_loops import loop_instruction
from .values import PoisonScalar
from .vector_access import access_instruction
from .vector_compute import Instruction, compute_instruction

MAX_CALL_DEPTH = 32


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


def _complete_instructions(machine: Machine) -> None:
    machine.unfenced = {}


def _vector_function(op: asc.VectorFunctionOp) -> Instruction:
    def call(machine: Machine, body: Body) -> Sequence[Any]:
        machine.hazards.drain()
        _complete_instructions(machine)
        return _run_region(op.body, machine, body)

    return call


def _run_region(region: Region, machine: Machine, body: Body, *arguments: Any) -> Sequence[Any]:
    if (block := region.first_block) is not None:
        machine.block_runs[block] += 1
    return body(*arguments)


class Translator:
    """Translates a function and those that it calls. `callable_for` gives the result."""

    def __init__(
        self,
        placements: Mapping[SSAValue, Placement],
        has_pipes: bool = True,
        processor: Processor | None = None,
    ):
        """Without `has_pipes`, scalar accesses have nothing to race with, and are not tracked."""
        self._placements, self._has_pipes = placements, has_pipes
        self._processor = processor
        self.units: dict[Operation, Unit] = {}
        """What native code could take, by its launch or its function."""
        self.sve_units: list[SveUnit] = []
        self._is_for_a64fx = False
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

            if is_entry := not self._functions:
                self._is_for_a64fx = sve.is_for_a64fx(function)
            # A callee does not start with idle pipes.
            if is_entry and len(function.body.blocks) == 1 and (ops := one_core_part(function)):
                self._unit(function, ops)
            self._functions[function] = run  # Before its body, which may call it.
            compiled.append(Source(self.instruction, self.units).compile(function))
            if is_entry and self._is_for_a64fx and has_instructions(function):
                self.sve_units.append(unit := SveUnit(function, self._any_op, self._processor))
                compiled[0] = partial(unit.run, compiled[0])
        return self._functions[function]

    def _any_op(self, op: Operation) -> Instruction:
        return whole_instruction(op) if op.dialect_name() == "linalg" else self.instruction(op)

    def _unit(self, owner: asc.LaunchOp | func.FuncOp, ops: Sequence[Operation]) -> Unit:
        self.units[owner] = Unit(owner, ops, self._placements, self._processor)
        return self.units[owner]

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
                found = access_instruction(op, op in self._overtakeable)
            case ascv.VectorOperation():
                found = compute_instruction(op)
                if found and op in self._steps and isinstance(op, ascv.LanewiseOperation):
                    found = reduction_step(op, found)
            case sve.AddressOperation() | sve.TagOp() | sve.StrideOp():
                found = memory_instruction(op)
            case sve.Instruction():
                found = sve_instruction(op)
            case ascm.Instruction():
                found = RepeatedInstruction(op)
            case asc.PipeBarrierOp() if asc.enclosing_vector_function(op):
                found = _complete_instructions
            case scf.ForOp() if self._is_for_a64fx:
                found = loop_instruction(op)
            case scf.ForOp() | ascv.LoopOp():
                steps = batched_steps(op)
                self._steps.update(steps or ())
                found = LoopRunner(op, steps is not None)
            case asc.VectorFunctionOp():
                self._overtakeable |= overtakeable_loads(op)
                found = on_pipe(op, _vector_function(op))
            case asc.BarrierOp():
                found = partial(_barrier, op.kind)
            case asc.AssumeOp():
                found = partial(check_assumption, op)
            case cf.AssertOp():
                found = partial(_assert, op)
            case asc.BoundOp():
                found = partial(_bound, op)
            case asc.ShortFloatOperation():
                found = partial(run_short_floats, op)
            case asc.ScaledMatmulOp():
                from .linalg_products import scaled_matmul  # It brings in linalg, which is slow.

                found = partial(scaled_matmul, op)
            case asc.CubeCopyOperation() | asc.ProductOperation() | asc.FillOp():
                found = on_pipe(op, cube_instruction(op))
            case asc.CopyOp() if op.path[0] == "l0c" or op.zero_fill:
                found = on_pipe(op, cube_instruction(op))
            case asc.CopyOp():
                found = on_pipe(op, logical_copy(op))
            case asc.DataCopyOp():
                found = on_pipe(op, data_copy(op))
            case asc.DataCopyPadOp():
                found = on_pipe(op, data_copy_pad(op))
            case asc.ViewOp():
                found = view_instruction(op)
            case asc.LaunchOp():
                found = launch_instruction(op, self._unit(op, list(op.body.block.ops)).run)
            case asc.FlagOperation():
                found = flag_instruction(op)
            case asc.VectorCoresOp():
                found = vector_cores_instruction(op)
            case asc.CrossFlagOperation():
                found = cross_flag_instruction(op)
            case asc.PipeBarrierOp():
                found = barrier_instruction(op)
            case memref.LoadOp() | memref.StoreOp() if self._has_pipes:
                found = stock_instruction(op)
                found = found and on_scalar_pipe(op, found)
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
            case arith.SelectOp() if is_handle(op.result):
                found = _choose
            case _ if op.dialect_name() in ("arith", "math"):
                function = scalar_function(op)
                found = function and _scalar_instruction(op, function)
            case asc.AllocOp() | memref.AllocOp() | memref.AllocaOp():
                maker = BufferMaker(op.results[0], self._placements.get(op.results[0]), op)
                has_slots = isinstance(op, asc.AllocOp) and op.slot is not None
                found = maker.make_in_slot if has_slots else maker.make
            case _:
                found = stock_instruction(op)
        if found is None:
            raise InputError(op, f"the interpreter can't run {op.name}")
        return found


def _barrier(kind: tuple[str, str], machine: Machine) -> None:
    machine.hazards.barrier(kind)


def _assert(op: cf.AssertOp, machine: Machine, holds: Any) -> None:
    if not np.all(holds):
        machine.fault(op, "assumption", f"cf.assert fails: {op.msg.data!r}")


def _bound(op: asc.BoundOp, machine: Machine, value: Any) -> Any:
    check_assumption(op, machine, value)
    return value


def check_assumption(op: asc.AssumeOp | asc.BoundOp, machine: Machine, value: Any) -> None:
    least, greatest = op.limits
    if not least <= value.item() <= greatest:
        named = op.result if isinstance(op, asc.BoundOp) else op.value
        message = f"%{name_of(named)} is {value}, and the kernel assumes [{least}, {greatest}]"
        machine.fault(op, "assumption", message)

"""From IR to Python source that calls the executable form of each op.

Each region becomes a nested function. The source holds only names that we make up; constants and
ops reach it through its namespace.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from xdsl.dialects import arith, func, memref, scf, tensor
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from ..analysis.structure import Loop, terminator_of
from ..dialects import asc, ascv, sve
from ..dialects.diagnostics import InputError, Position
from ..dialects.memory import is_buffer, space_of
from ..dialects.stock import captured_by, is_on_tensors, is_tensor
from .machine import FaultError, Machine
from .native.units import Unit
from .scalar_semantics import constant_value, scalar_function
from .tensors import Tensor
from .values import PoisonScalar
from .vector_compute import Instruction

_REGISTER_TYPES = ascv.RegisterType | ascv.MaskType | sve.VectorType | sve.PredicateType
_NEVER_UNDEFINED = ("arith.addi", "arith.subi", "arith.muli", "arith.addf", "arith.mulf")


def definite(op: Operation) -> Instruction:
    def check(machine: Machine, value: Any) -> Any:
        if type(value) is PoisonScalar:
            raise FaultError(
                machine.poison_finding(
                    value.poison, f"it steers {op.name} on line {Position.of(op).line}"
                )
            )
        return value

    return check


def is_handle(value: SSAValue) -> bool:
    return is_buffer(value) or isinstance(value.type, _REGISTER_TYPES)


def passes_poison_on(op: Operation, position: int) -> bool:
    """Whether `op` can take a poisoned scalar as this operand. If not, poison there is a fault."""
    if isinstance(op, scf.ForOp | ascv.LoopOp):
        return position >= len(op.operands) - len(op.results)
    if isinstance(op, sve.DuplicateOp | sve.IndexOp):
        return True
    if isinstance(op, scf.ConditionOp):
        return position > 0
    if isinstance(op, memref.StoreOp | tensor.SplatOp | tensor.InsertOp):
        return position == 0
    if op.dialect_name() in ("arith", "math"):
        return not is_handle(op.results[0])
    return isinstance(op, scf.WhileOp | func.CallOp | tensor.FromElementsOp) or op.has_trait(
        IsTerminator
    )


def _own_copies(op: Operation | None) -> list[SSAValue]:
    """The buffers of which each run of the body gets its own, under the same name."""
    captured = captured_by(op) if isinstance(op, asc.VectorCoresOp) else ()
    return [each for each in captured if is_buffer(each) and space_of(each) == "ub"]


def whole_instruction(op: Operation) -> Instruction:
    """Of an op that runs its own body, on arrays. It takes what that captures too."""
    from .linalg_ops import linalg_instruction  # Slow to import, and many kernels need none.

    if (instruction := linalg_instruction(op)) is None:
        raise InputError(op, f"the interpreter can't run {op.name}")
    return instruction


class Source:
    def __init__(
        self, instruction: Callable[[Operation], Instruction], units: Mapping[Operation, Unit]
    ):
        self._instruction, self._units = instruction, units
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
            if value in self._sound or is_handle(value) or passes_poison_on(op, position):
                return self._names[value]
            return f"{self._bind(definite(op))}(m, {self._names[value]})"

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
        if isinstance(region.parent, Loop | asc.VectorCoresOp):
            self._sound.add(block.args[0])
        parameters = self._define((*block.args, *_own_copies(region.parent)))
        self._lines.append(f"{' ' * depth}def {name}({first_parameters}{parameters}):")
        returned = ""
        unit = self._units.get(region.parent) if isinstance(region.parent, func.FuncOp) else None
        last = {*unit.ops, block.last_op} if unit else ()
        for op in sorted(block.ops, key=last.__contains__):
            if unit is not None and op is unit.ops[0]:
                self._shortcut(unit, block, depth + 1)
            if op.has_trait(IsTerminator):
                returned = self._operands(op)
            else:
                self._op(op, depth + 1)
        self._lines.append(f"{' ' * (depth + 1)}return ({returned})")

    def _captured(self, unit: Unit) -> str:
        return "".join(f"{self._names[each]}, " for each in unit.captured)

    def _shortcut(self, unit: Unit, block: Block, depth: int) -> None:
        """Past the rest of a function, if native code runs that."""
        returned = self._define(terminator_of(block).operands)
        call = f"{self._bind(unit.run)}(m, ({self._captured(unit)}))"
        self._lines.append(f"{' ' * depth}if {call}: return ({returned})")

    def _whole_op(self, op: Operation, depth: int) -> None:
        instruction = whole_instruction(op)
        operands = "".join(f"{self._names[v]}, " for v in (*op.operands, *captured_by(op)))
        targets = self._define(op.results).removesuffix(", ") or "_"
        self._lines.append(f"{' ' * depth}{targets} = {self._bind(instruction)}(m, {operands})")

    def _op(self, op: Operation, depth: int) -> None:
        if isinstance(op, arith.ConstantOp):
            value = constant_value(op)
            self._names[op.result] = self._bind(Tensor(value) if is_tensor(op.result) else value)
            self._sound.add(op.result)
            return
        if op.dialect_name() == "linalg" or is_on_tensors(op):
            self._whole_op(op, depth)
            return
        instruction, sound = self._instruction(op), self._sound.issuperset(op.operands)
        regions = ""
        for region in op.regions:
            self._region(name := f"r{len(self._lines)}", region, depth)
            regions += f"{name}, {self._define(_own_copies(op))}"
        if isinstance(op, asc.LaunchOp):
            regions += self._captured(self._units[op])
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

"""What the writers of one function's C share: which buffers it has, and what it takes."""

from dataclasses import dataclass
from typing import Any, Literal, cast

from xdsl.dialects import cf, func, memref, scf
from xdsl.dialects.builtin import AnyFloat, DenseIntOrFPElementsAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.traits import Pure, SymbolTable

from ...analysis.expr import ZERO, call
from ...analysis.layouts import SymbolicLayout
from ...analysis.structure import all_ops, blocks_of, ops_in
from ...dialects import asc, sve
from ...dialects.diagnostics import InputError
from ...dialects.memory import GLOBAL_MEMORY, is_buffer, name_of, space_of
from ...dialects.stock import is_tensor
from ...passes.emitter import clone_before, insert_before, move_before, replace_op
from ..c_code import Variables, identifier, wrapped
from ..c_functions import LaidOutFunction
from .c_names import LINE_BYTES, function_name, variable_name
from .c_scalars import number, scalar_name

_WRITABLE = (
    sve.Instruction
    | sve.StrideOp
    | func.FuncOp
    | func.ReturnOp
    | scf.ForOp
    | scf.IfOp
    | scf.WhileOp
    | scf.YieldOp
    | scf.ConditionOp
    | cf.AssertOp
    | asc.AssumeOp
    | asc.BoundOp
    | memref.AllocOp
    | memref.AllocaOp
    | memref.DeallocOp
    | memref.DimOp
    | memref.GetGlobalOp
    | memref.LoadOp
    | memref.StoreOp
)


def refusal(op: Operation, cause: str) -> InputError:
    return InputError(op, f"can't write {op.name} as C for the A64FX: {cause}")


def _check(function: func.FuncOp) -> None:
    ops = all_ops(function)
    for op in ops:
        values = [*op.results, *(each for block in blocks_of(op) for each in block.args)]
        is_on_chip = any(is_buffer(each) and space_of(each) != GLOBAL_MEMORY for each in values)
        if is_on_chip or isinstance(op, asc.LaunchOp | asc.VectorFunctionOp):
            raise refusal(op, "it is for Ascend; use -t ascendc, or -p sve-compile on the source")
    for op in sorted(ops, key=lambda each: each.dialect_name() != "linalg"):
        is_known = isinstance(op, _WRITABLE) or op.dialect_name() in ("arith", "math")
        has_tensors = any(map(is_tensor, (*op.operands, *op.results)))
        if has_tensors or not is_known or isinstance(op, sve.FunctionOp):
            raise refusal(op, "it is no instruction yet; add -p sve-compile")
    for op in ops_in(function, memref.AllocOp, memref.AllocaOp):
        sve.check_layout(op.memref, op)


def check_strides_are_used(function: func.FuncOp) -> None:
    """Passes that were not told the chip take a `strided` argument to be dense, as for Ascend."""
    for op in ops_in(function, sve.AccessOperation):
        buffer = untagged(op.buffer)
        is_asked = any(isinstance(use.operation, sve.StrideOp) for use in buffer.uses)
        if sve.dynamic_strides(buffer) and not is_asked:
            cause = f"it ignores the strides of %{name_of(buffer)}"
            raise refusal(op, f"{cause}; use sve.stride, or start the pipeline with sve-set-chip")


def untagged(buffer: SSAValue) -> SSAValue:
    while isinstance(buffer.owner, sve.TagOp):
        buffer = buffer.owner.operands[0]
    return buffer


def is_register(value: SSAValue) -> bool:
    return isinstance(value.type, sve.VectorType | sve.PredicateType)


def is_threaded(op: Operation) -> bool:
    return isinstance(op, scf.ForOp) and sve.THREADS_ATTR in op.attributes


def registers_from_outside(loop: scf.ForOp) -> list[SSAValue]:
    used = dict.fromkeys(each for op in loop.body.walk() for each in op.operands)
    return [each for each in used if is_register(each) and not loop.is_ancestor(each.owner)]


def _recompute_in_threads(loop: scf.ForOp) -> None:
    """OpenMP can't share a register, so each trip makes those that follow from scalars."""
    while movable := [
        (each, each.owner)
        for each in registers_from_outside(loop)
        if isinstance(each.owner, sve.Instruction) and each.owner.has_trait(Pure)
    ]:
        for value, maker in reversed(movable):
            (twin,) = clone_before(next(iter(loop.body.block.ops)), maker, {}).results
            twin.name_hint = value.name_hint
            value.replace_uses_with_if(twin, lambda use: loop.is_ancestor(use.operation))


def _share_full_predicates(function: func.FuncOp) -> None:
    """One of each width, at the start."""
    ops, start = ops_in(function, sve.TrueOp), next(iter(function.body.block.ops))
    firsts = {op.lane_bytes: op for op in reversed(ops)}
    for width, first in sorted(firsts.items()):
        move_before(start, first)
        start = first.next_op or start
        first.result.name_hint = "all" if len(firsts) == 1 else f"all_b{8 * width}"
    for op in (op for op in ops if op is not firsts[op.lane_bytes]):
        replace_op(op, firsts[op.lane_bytes].results)


def _name_scratch(function: func.FuncOp) -> None:
    """Apart from the argument that it stands in for, and the vectors that are loaded from that."""
    taken = set(map(name_of, function.args))
    for op in ops_in(function, memref.AllocOp):
        if op.memref.name_hint in taken:
            op.memref.name_hint = f"{op.memref.name_hint}_scratch"


@dataclass(frozen=True)
class Parameter:
    kind: Literal["buffer", "scalar", "extent", "stride", "result"]
    value: SSAValue
    """The argument, or what is returned."""
    number: int = 0
    """The axis of an extent or a stride, or the position of a result."""

    @property
    def name(self) -> str:
        if self.kind == "result":
            return f"result{self.number}"
        word = "dim" if self.kind == "extent" else self.kind
        return name_of(self.value) + f"_{word}{self.number}" * self.is_of_axis

    @property
    def is_of_axis(self) -> bool:
        return self.kind in ("extent", "stride")


class CFile:
    def __init__(self) -> None:
        self.variables, self.tables = Variables(variable_name), dict[Operation, tuple[str, str]]()
        """The name and the definition of each global."""

    def table(self, op: memref.GetGlobalOp, element: str) -> str:
        symbol = SymbolTable.lookup_symbol(op, op.name_)
        if not isinstance(symbol, memref.GlobalOp) or not isinstance(
            value := symbol.initial_value, DenseIntOrFPElementsAttr
        ):
            raise refusal(op, f"{op.name_} must be a global with its elements")
        if symbol not in self.tables:
            name = self.variables.new_global(f"TABLE_{identifier(symbol.sym_name.data).upper()}")
            type_ = op.memref.type.element_type
            if scalar_name(type_) is None:
                raise refusal(op, f"a table of {type_} must be given as i8")
            numbers = ", ".join(number(x, type_).text for x in cast(Any, value).get_values())
            head = f"static {'const ' * ('constant' in symbol.properties)}_Alignas({LINE_BYTES})"
            lines = wrapped(f"{head} {element} {name}[] = {{{numbers or 0}}};")
            self.tables[symbol] = name, "\n".join(lines)
        return self.tables[symbol][0]


class Program(LaidOutFunction):
    LANGUAGE = "C for the A64FX"

    def __init__(self, function: func.FuncOp, file: CFile, name: str | None = None):
        _check(function)
        self.file = file
        self.name = file.variables.new_global(name or function_name(function.sym_name.data))
        for op in ops_in(function, memref.AllocaOp):
            twin = memref.AllocOp(op.dynamic_sizes, op.symbol_operands, op.memref.type)
            replace_op(op, insert_before(op, twin, op.memref.name_hint).results)
        for op in all_ops(function):
            if not isinstance(op, sve.AddressOperation):  # A scalar access can do without a hint.
                op.operands = list(map(untagged, op.operands))
        _share_full_predicates(function)
        _name_scratch(function)
        for loop in filter(is_threaded, loops := ops_in(function, scf.ForOp)):
            if loop.iter_args or any(map(is_threaded, loop.body.walk())):
                cause = f"with {sve.THREADS_ATTR} it must carry nothing, and hold no such loop"
                raise refusal(loop, cause)
            _recompute_in_threads(loop)
        self.has_threads = any(map(is_threaded, loops))
        super().__init__(function, file.variables)
        self.written = {untagged(op.buffer) for op in ops_in(function, sve.StoreOperation)}
        self.written |= {op.memref for op in ops_in(function, memref.StoreOp)}
        self.parameters = [
            *(Parameter("buffer" if is_buffer(x) else "scalar", x) for x in function.args),
            *(Parameter("extent", *each) for each in self.dynamic_axes()),
            *(Parameter("stride", x, n) for x in function.args for n in sve.dynamic_strides(x)),
            *self._results(),
        ]
        self.passed = {value: Parameter("extent", *each) for value, each in self.extents.items()}
        """The values that are an extent or a stride of an argument."""
        for op in ops_in(function, sve.StrideOp):
            self.passed[op.result] = Parameter("stride", op.buffer, op.axis.value.data)

    def _layout(self, buffer: SSAValue, op: Operation) -> SymbolicLayout:
        if sve.open_layout(buffer) is None:
            return super()._layout(buffer, op)
        return SymbolicLayout(self.indices, buffer)

    def _size(self, buffer: SSAValue, op: Operation) -> SSAValue:
        if sve.open_layout(buffer) is None:
            return super()._size(buffer, op)
        layout = SymbolicLayout(self.indices, buffer)
        size = sum((call("max", n - 1, ZERO) * x for ((n, x),) in layout.axes), layout.base_bytes)
        return self._emitter.index(size + layout.element_bytes, op, f"{name_of(buffer)}_bytes")

    def _results(self) -> list[Parameter]:
        """An argument that is returned needs no further pointer, nor does a repeated result."""
        results: list[Parameter] = []
        for position, value in enumerate(returned := list(self.end.operands)):
            if is_register(value):
                raise refusal(self.end, "store a register in a buffer to return it")
            is_new = isinstance(value.owner, memref.AllocOp)
            if not is_buffer(value) or (is_new and value not in returned[:position]):
                results.append(Parameter("result", value, position))
            elif not is_new and value not in self.function.args:
                raise refusal(self.end, f"%{name_of(value)} must be an argument or a memref.alloc")
        return results

    def element_name(self, element: Attribute, op: Operation) -> str:
        if isinstance(element, AnyFloat) and element.bitwidth == 8:
            return "uint8_t"  # Vectors convert its bits.
        if (name := scalar_name(element)) is None:
            raise refusal(op, f"the chip has no {element}")
        return name

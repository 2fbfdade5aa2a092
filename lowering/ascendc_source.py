"""What the parts of one `.asc` file share: its definitions so far, and facts about a function."""

from collections.abc import Iterator
from functools import cache

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, i1
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from ..analysis.buffers import place_buffers
from ..analysis.expr import ZERO, Expr
from ..analysis.indices import integer_constant
from ..analysis.layouts import SymbolicLayout
from ..analysis.structure import all_ops, ancestors, ops_in, terminator_of
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..dialects.memory import declared_layout, is_buffer, name_of
from ..dialects.stock import element_of, is_tensor, shape_of
from ..passes.emitter import Emitter, replace_op
from .c_blocks import BlockWriter, Scope, is_pure_scalar, refusal, stem_of
from .c_code import Text, Variables, identifier, wrapped
from .c_scalars import type_name


class SourceFile:
    def __init__(self) -> None:
        self.variables, self.functions = Variables(), list[str]()
        self.constants: list[str] = []
        self.needs: set[str] = set()
        """The headers, helpers and build flags that something has asked for."""
        self.constant, self.table = cache(self._constant), cache(self._table)

    def _constant(self, type_: str, name: str, value: str) -> str:
        name = self.variables.new_global(name)
        self.constants += wrapped(f"static constexpr {type_} {name} = {value};")
        return name

    def _table(self, wanted: str, data: bytes) -> str:
        name = self.variables.new_global(f"TABLE_{identifier(wanted).upper()}")
        self.constants += wrapped(
            f"static const uint8_t {name}[] = {{{', '.join(map(str, data))}}};"
        )
        return name


def element_name(element: Attribute, op: Operation) -> str:
    if (name := "uint8_t" if element == i1 else type_name(element)) is None:
        raise InputError(op, f"can't write a buffer of {element} as Ascend C")
    return name


class Program(Scope):
    """A function of our own copy of the module, with every size and scalar address as a value."""

    def __init__(self, function: func.FuncOp, file: SourceFile):
        super().__init__(function, file.variables)
        self.function, self.file = function, file
        self.name = file.variables.new_global(identifier(function.sym_name.data))
        self.end = terminator_of(function.body.block)
        for op in function.walk():
            if any(map(is_tensor, (*op.operands, *op.results))):
                raise refusal(op, "on tensors")
        self._emitter = Emitter(self.indices)
        self.placements = {each.buffer: each for each in place_buffers(function)}
        self.offsets_bytes = {
            op: self._offset(op)
            for op in all_ops(function)
            if isinstance(op, memref.LoadOp | memref.StoreOp)
        }
        made = ops_in(function, memref.AllocOp)
        self.sizes_bytes: dict[SSAValue, SSAValue] = {
            op.memref: self._size(op.memref, op) for op in made
        }
        self.sizes_bytes |= {
            each: self._size(each, self.end) for each in function.args if is_buffer(each)
        }
        self.extents: dict[SSAValue, tuple[SSAValue, int]] = {}
        """The argument and the axis of each `memref.dim` that is left."""
        for op in ops_in(function, memref.DimOp):
            self._resolve(op)

    def _layout(self, buffer: SSAValue, op: Operation) -> SymbolicLayout:
        try:
            asc.verify_whole_buffer(buffer)
        except VerifyException as error:
            raise InputError(op, f"can't write {op.name} as Ascend C: {error}") from None
        return SymbolicLayout(self.indices, buffer)

    def _offset(self, op: memref.LoadOp | memref.StoreOp) -> SSAValue:
        index = list(map(self.indices.expr, op.indices))
        return self._emitter.index(self._layout(op.memref, op).offset(index, op), op)

    def _size(self, buffer: SSAValue, op: Operation) -> SSAValue:
        if buffer in self.placements:
            return self._emitter.constant(self.placements[buffer].size_bytes)
        layout = SymbolicLayout(self.indices, buffer)
        modes = [mode for modes in layout.axes for mode in modes]
        size = sum(((extent - 1) * stride for extent, stride in modes), ZERO) + layout.element_bytes
        return self._emitter.index(size, op, f"{name_of(buffer)}_bytes")

    def _resolve(self, op: memref.DimOp) -> None:
        axis, source = integer_constant(op.index), op.source
        is_given = source in self.function.args and declared_layout(source) is None
        if axis is not None and is_given and shape_of(source)[axis] == DYNAMIC_INDEX:
            self.extents[op.result] = source, axis
        elif (extent := self.indices.expr(op.result)) == Expr.of(op.result) or any(
            call.kind == "dim" and not call.arguments[0].leaves <= {*self.function.args}
            for call in extent.calls()
        ):
            raise InputError(
                op, "can't write memref.dim as Ascend C: its axis or its buffer is unknown"
            )
        else:
            before = {*self.function.walk()}
            replace_op(op, [self._emitter.index(extent, op)])
            for new in [each for each in self.function.walk() if each not in before]:
                if isinstance(new, memref.DimOp):
                    self._resolve(new)

    def dynamic_axes(self) -> Iterator[tuple[SSAValue, int]]:
        """Those of the arguments, whose extents the caller passes."""
        for each in (
            each for each in self.function.args if is_buffer(each) and not declared_layout(each)
        ):
            yield from ((each, axis) for axis, n in enumerate(shape_of(each)) if n == DYNAMIC_INDEX)


class Parameters:
    """What one C++ function takes from its caller. Only those that it uses are kept."""

    def __init__(self, program: Program, writer: BlockWriter):
        self._program, self._writer = program, writer
        self.found: dict[SSAValue | tuple[SSAValue, int], tuple[str, str]] = {}
        """The type and the variable, by value or by extent."""

    def add(self, key: SSAValue | tuple[SSAValue, int], type_: str, name: str) -> str:
        if key not in self.found:
            self.found[key] = type_, self._writer.variables.new(name)
        return self.found[key][1]

    def add_signature(self, qualifier: str) -> None:
        """The arguments, and then their extents. `qualifier` goes before each pointer."""
        program = self._program
        for each in program.function.args:
            if is_buffer(each):
                element = element_name(element_of(each), program.function)
                self.add(each, f"{qualifier}{element}*", name_of(each))
            else:
                self._writer.texts[each] = self.scalar(each)
        for buffer, axis in program.dynamic_axes():
            self.add((buffer, axis), "int64_t", f"{name_of(buffer)}_dim{axis}")
        for value, extent in program.extents.items():
            self._writer.texts[value] = Text(self.found[extent][1])

    def scalar(self, value: SSAValue) -> Text:
        type_ = self._writer.speller.type_of(value.type, self._program.function)
        return Text(self.add(value, type_, stem_of(value)))

    def recompute_before(self, op: Operation) -> None:
        """Write the integer arithmetic that comes before `op`, so that few values are passed."""
        earlier: list[Operation] = []
        for inner in (
            each for each in (op, *ancestors(op)) if self._program.function.body.is_ancestor(each)
        ):
            while (inner := inner.prev_op) is not None:
                earlier.append(inner)
        for each in reversed(earlier):
            if is_pure_scalar(each) and all(
                "int" in (type_name(v.type) or "") for v in (*each.operands, *each.results)
            ):
                self._writer.write_scalar(each)

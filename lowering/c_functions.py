"""A function as C sees it: buffers are pointers, and extents are further parameters."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from ..analysis.buffers import place_buffers
from ..analysis.expr import ZERO, Expr
from ..analysis.indices import integer_constant
from ..analysis.layouts import SymbolicLayout
from ..analysis.structure import all_ops, ancestors, functions_in, ops_in, terminator_of
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..dialects.memory import declared_layout, is_buffer, name_of
from ..dialects.stock import element_of, shape_of
from ..passes.emitter import Emitter, replace_op
from .c_blocks import BlockWriter, Scope, is_pure_scalar, stem_of
from .c_code import Text, Variables
from .c_scalars import type_name


def chosen_functions(module: ModuleOp, entry: str | None) -> list[func.FuncOp]:
    """All of them, or only `entry`."""
    functions = functions_in(module)
    names = ", ".join(each.sym_name.data for each in functions) or "none"
    if not (chosen := [each for each in functions if entry in (None, each.sym_name.data)]):
        raise InputError(
            module, f"there is no function {entry or 'to write'}; the file has {names}"
        )
    return chosen


class LaidOutFunction(Scope, ABC):
    """A function of our own copy of the module, with every size and scalar address as a value."""

    LANGUAGE: ClassVar[str]

    def __init__(self, function: func.FuncOp, variables: Variables):
        super().__init__(function, variables)
        self.function, self.end = function, terminator_of(function.body.block)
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

    @abstractmethod
    def element_name(self, element: Attribute, op: Operation) -> str:
        """The type that a buffer of it points to."""

    def _layout(self, buffer: SSAValue, op: Operation) -> SymbolicLayout:
        try:
            asc.verify_whole_buffer(buffer)
        except VerifyException as error:
            raise InputError(op, f"can't write {op.name} as {self.LANGUAGE}: {error}") from None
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
                op, f"can't write memref.dim as {self.LANGUAGE}: its axis or its buffer is unknown"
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
    """What one function takes from its caller. Only those that it uses are kept."""

    def __init__(self, program: LaidOutFunction, writer: BlockWriter):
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
                element = program.element_name(element_of(each), program.function)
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

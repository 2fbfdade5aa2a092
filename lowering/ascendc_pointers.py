"""A function on `__ubuf__` pointers, as `xasc import` gives, as one `__simd_vf__` function again.

Nothing says how far its pointers reach, so it gets no kernel.
"""

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import IndexType, i1, i32
from xdsl.ir import Operation, SSAValue

from ..analysis.structure import terminator_of, vector_functions_in
from ..dialects import asc, ascv
from ..dialects.diagnostics import InputError
from ..dialects.memory import is_buffer, name_of
from ..dialects.stock import element_of
from .ascendc_source import SourceFile
from .ascendc_vector import INDEX_BITS, VectorWriter
from .c_blocks import Scope
from .c_code import Text, identifier
from .c_scalars import cast_to


def takes_pointers(function: func.FuncOp) -> bool:
    return any(map(ascv.is_pointer, function.args))


def _is_unsigned(argument: SSAValue) -> bool:
    return any(isinstance(use.operation, arith.ExtUIOp) for use in argument.uses)


def _zero_extended(op: Operation) -> SSAValue | None:
    """The narrow integer of which `op` makes an index, as C++ does of an unsigned one."""
    is_index = isinstance(op, arith.IndexCastOp) and op.result.type == IndexType()
    wide = op.operands[0].owner if is_index else None
    return wide.input if isinstance(wide, arith.ExtUIOp) and wide.input.type != i1 else None


def _wrapped(narrow: SSAValue | None) -> SSAValue | None:
    """The index of which it has the low bits."""
    return narrow.owner.input if narrow and isinstance(narrow.owner, arith.IndexCastOp) else None


def _index_bits(function: func.FuncOp, scope: Scope) -> int:
    """A `uint32_t` that may wrap round from below 0 does not fit an `int32_t`."""
    for op in function.walk():
        narrow = _zero_extended(op)
        index = _wrapped(narrow) if narrow and narrow.type == i32 else None
        if index and not scope.indices.at_most(0, scope.indices.expr(index), op):
            return 64
    return INDEX_BITS


class _PointerWriter(VectorWriter):
    KEEPS_UNUSED = True

    def __init__(self, function: func.FuncOp, file: SourceFile):
        scope = Scope(function, file.variables)
        self._bits = _index_bits(function, scope)
        super().__init__(scope, file.constant, function, self._bits)
        self._unsigned: dict[SSAValue, Text] = {}
        for each in function.args:
            if ascv.is_pointer(each):
                self.add_pointer(each, element_of(each))
            elif is_buffer(each):
                message = f"can't write %{name_of(each)} as Ascend C: beside a pointer"
                raise InputError(function, f"{message}, each buffer must be one")
            else:
                type_ = self.speller.type_of(each.type, function)
                is_unsigned = _is_unsigned(each) and type_.startswith("int")
                self.add_parameter(each, f"{'u' * is_unsigned}{type_}", name_of(each))
                if is_unsigned:
                    self._unsigned[each] = self.texts[each]
                    self.texts[each] = cast_to(type_, self.texts[each])

    def write_scalar(self, op: Operation) -> None:
        if (narrow := _zero_extended(op)) is None:
            super().write_scalar(op)
            return
        index = _wrapped(narrow) or narrow
        type_ = f"u{self.speller.type_of(narrow.type, op)}"
        text = self._unsigned.get(narrow) or cast_to(type_, self.value(index))
        if narrow.type == i32:
            is_same = self._bits == INDEX_BITS and index is not narrow
            text = self.value(index) if is_same else cast_to(f"int{self._bits}_t", text)
        self.define(op, text)

    def write_other(self, op: Operation) -> None:
        if isinstance(op, asc.VectorFunctionOp):
            self.write_block(op.body.block)
        elif not isinstance(op, asc.AssumeOp):
            super().write_other(op)


def write_pointer_function(function: func.FuncOp, file: SourceFile) -> None:
    if terminator_of(function.body.block).operands:
        raise InputError(
            function, "can't write this as Ascend C: a vector function returns nothing"
        )
    if len(vector_functions_in(function)) > 1:
        raise InputError(function, "can't write this as Ascend C: it must have one asc.vf")
    name = file.variables.new_global(identifier(function.sym_name.data, keeps_case=True))
    file.functions.append(_PointerWriter(function, file).write(name)[0])

"""A function on `__ubuf__` pointers, as `xasc import` gives, as one `__simd_vf__` function again.

Nothing says how far its pointers reach, so it gets no kernel.
"""

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import IndexType, i1, i32, i64
from xdsl.ir import Operation, SSAValue

from ..analysis.structure import carried_by, terminator_of, vector_functions_in
from ..dialects import asc, ascv
from ..dialects.diagnostics import InputError
from ..dialects.memory import is_buffer, name_of
from ..dialects.stock import element_of
from .ascendc_source import SourceFile
from .ascendc_vector import INDEX_BITS, VectorWriter
from .c_blocks import Scope
from .c_code import Text, identifier
from .c_scalars import cast_to

_MODULAR = arith.AddiOp | arith.SubiOp | arith.MuliOp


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


def _index_bits(function: func.FuncOp) -> int:
    """A `uint32_t` fits an `int32_t` only as long as nothing depends on more than its low bits."""
    sources = ((op, _zero_extended(op)) for op in function.walk())
    pending: list[SSAValue] = [op.results[0] for op, v in sources if v and v.type == i32]
    seen = set(pending)
    while pending:
        for use in (value := pending.pop()).uses:
            op, reached = use.operation, list[SSAValue]()
            if isinstance(op, _MODULAR):
                reached += op.results
            elif isinstance(op, ascv.LoopOp) and value in op.iter_args:
                pairs = zip(op.iter_args, carried_by(op), op.results, strict=True)
                reached += (each for init, *own in pairs if init is value for each in own)
            elif isinstance(op, arith.IndexCastOp):
                if op.result.type == i64:
                    return 64
            elif not isinstance(op, ascv.VectorOperation | ascv.LoopOp):
                return 64
            pending += (each for each in reached if each not in seen)
            seen.update(reached)
    return INDEX_BITS


class _PointerWriter(VectorWriter):
    KEEPS_UNUSED = True

    def __init__(self, function: func.FuncOp, file: SourceFile):
        scope = Scope(function, file.variables)
        self._bits = _index_bits(function)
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
        (result,), users = op.results, [use.operation for use in op.results[0].uses]
        is_count = all(isinstance(each, ascv.LoopOp) and each.trips is result for each in users)
        if is_count and type_ == "uint16_t" and index is not narrow:
            self.texts[result] = Text(self.declare(type_, "trips", self.value(index)))
        else:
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

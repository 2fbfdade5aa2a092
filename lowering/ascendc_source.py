"""What the parts of one `.asc` file share: its definitions so far, and facts about a function."""

from functools import cache

from xdsl.dialects import func
from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, Operation

from ..dialects.diagnostics import InputError
from ..dialects.stock import is_tensor
from .c_blocks import refusal
from .c_code import Variables, identifier, wrapped
from .c_functions import LaidOutFunction
from .c_functions import Parameters as Parameters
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


class Program(LaidOutFunction):
    LANGUAGE = "Ascend C"

    def __init__(self, function: func.FuncOp, file: SourceFile):
        self.file, self.name = file, file.variables.new_global(identifier(function.sym_name.data))
        for op in function.walk():
            if any(map(is_tensor, (*op.operands, *op.results))):
                raise refusal(op, "on tensors")
        super().__init__(function, file.variables)

    def element_name(self, element: Attribute, op: Operation) -> str:
        return element_name(element, op)

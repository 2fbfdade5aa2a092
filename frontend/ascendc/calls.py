"""One call of `AscendC::Reg`: its operands by name, and its modes."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import cast

from xdsl.ir import Attribute, Operation, SSAValue

from ...dialects import ascv
from ...dialects.diagnostics import InputError
from .scalars import Int, Number
from .syntax import Node
from .types import CType
from .variables import Cell, Value, Variables, register_of

OPS = {
    op.name.removeprefix("ascv."): op
    for op in ascv.ASCV.operations
    if issubclass(op, ascv.VectorOperation)
}


@cache
def _modes(type_name: str) -> Sequence[tuple[str, str]]:
    """The enum and the enumerator of each mode in `Modes<...>`. A number has no enum."""
    return re.findall(r"(?:(\w+)::)?(-?\w+)[,>]", type_name)


class Call:
    """`operands` holds a `Cell` for a reference parameter, and each one's type in C++."""

    def __init__(
        self,
        variables: Variables,
        callee: Node,
        operands: Mapping[str, tuple[Cell | Value, CType]],
    ):
        self.variables, self.builder, self.scalars = variables, variables.builder, variables.scalars
        self.name, self.mnemonic, self.operands = callee.name, callee.annotation or "", operands
        last = callee.last_template_argument
        self._modes = _modes(last) if last.startswith("xasc::Modes<") else ()

    def error(self, message: str) -> InputError:
        return self.builder.error(f"{self.name}: {message}")

    def modes(self, enum: str) -> list[str]:
        return [value for name, value in self._modes if name.endswith(enum)]

    def mode(self, enum: str) -> str | None:
        return next(iter(self.modes(enum)), None)

    @property
    def numbers(self) -> list[int]:
        return [int(value) for name, value in self._modes if not name]

    def type(self, name: str) -> CType:
        return self.operands[name][1]

    def cell(self, name: str) -> Cell:
        if not isinstance(cell := self.operands[name][0], Cell):
            raise self.error(f"its {name} must be a variable")
        return cell

    def value(self, name: str) -> Value:
        operand, type_ = self.operands[name]
        return self.variables.read(operand, type_) if isinstance(operand, Cell) else operand

    def register(self, name: str) -> SSAValue:
        """A register or a mask."""
        self.register_type(name)
        return cast(SSAValue, self.value(name))

    def register_type(self, name: str) -> Attribute:
        if (type_ := self.type(name)).kind not in ("register", "mask"):
            raise self.error(f"expected a register of 8-, 16- or 32-bit lanes, not {type_.name}")
        return register_of(type_) if type_.kind == "register" else ascv.MaskType()

    def number(self, name: str) -> Number:
        if not isinstance(value := self.value(name), Number):
            raise self.error(f"expected a number, not {self.type(name).name}")
        return value

    def integer(self, name: str) -> Int:
        return cast(Int, self.value(name))

    def write(self, name: str, value: Value) -> None:
        self.variables.write(self.cell(name), value, self.type(name))

    def emit(
        self,
        mnemonic: str,
        operands: Sequence[SSAValue],
        type_: Attribute | None = None,
        **keywords: str | int,
    ) -> Operation:
        return self.builder.add(OPS[mnemonic].of(operands, type_, **keywords))

    def width(self, lane_bytes: int) -> str:
        if lane_bytes > 4:
            raise self.error("64-bit lanes are not supported")
        return ascv.width_keyword(lane_bytes)

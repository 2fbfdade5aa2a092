"""`asc-set-chip`: record in the module the chip that every later command reads."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import VerifyException

from ..dialects.asc import CHIP_ATTR, chip_named, chip_of, verify_space
from ..dialects.diagnostics import InputError
from ..dialects.memory import is_buffer


def _verify_again(op: Operation) -> None:
    """It may need what only the other chip has."""
    for buffer in filter(
        is_buffer, op.args if isinstance(op, func.FuncOp) and op.body.blocks else ()
    ):
        verify_space(op, buffer)
    if op.dialect_name() == "asc":
        try:
            op.verify_()
        except VerifyException as error:
            raise InputError(op, f"{op.name}: {error}") from None


@dataclass(frozen=True)
class SetChipPass(ModulePass):
    name = "asc-set-chip"

    chip: str = ""
    """By default the one that the module records already, or else the 950."""

    def __post_init__(self) -> None:
        if self.chip:
            chip_named(self.chip)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        before = chip_of(op).name
        op.attributes[CHIP_ATTR] = StringAttr(self.chip or before)
        for each in op.walk() if chip_of(op).name != before else ():
            _verify_again(each)

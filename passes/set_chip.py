"""`asc-set-chip`: record in the module the chip that every later command reads."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass

from ..dialects.asc import CHIP_ATTR, VectorFunctionOp, chip_named, chip_of


@dataclass(frozen=True)
class SetChipPass(ModulePass):
    name = "asc-set-chip"

    chip: str = ""
    """By default the one that the module records already, or else the 950."""

    def __post_init__(self) -> None:
        if self.chip:
            chip_named(self.chip)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        op.attributes[CHIP_ATTR] = StringAttr(self.chip or chip_of(op).name)
        for each in op.walk():
            if isinstance(each, VectorFunctionOp):
                each.verify_()  # Its instructions may be those of another chip.

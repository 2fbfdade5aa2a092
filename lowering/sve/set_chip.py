"""`sve-set-chip`: record that the module is for the A64FX."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass

from ...dialects import asc, sve
from ...dialects.diagnostics import InputError
from ...dialects.memory import GLOBAL_MEMORY, is_buffer, name_of, space_of
from ...targets.a64fx import A64FX

_ADVICE = "sve-compile takes linalg, scf and sve ops on tensors and plain memrefs"
_ONLY_ON_ASCEND = asc.LaunchOp | asc.CopyOp | asc.VectorFunctionOp | asc.ScaledMatmulOp


@dataclass(frozen=True)
class SetChipPass(ModulePass):
    name = "sve-set-chip"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for each in op.walk():
            if isinstance(each, _ONLY_ON_ASCEND) or each.dialect_name() in ("ascv", "ascm"):
                raise InputError(each, f"{each.name} is for Ascend; {_ADVICE}")
            arguments = (x for region in each.regions for b in region.blocks for x in b.args)
            for buffer in filter(is_buffer, (*arguments, *each.results)):
                if (space := space_of(buffer)) != GLOBAL_MEMORY:
                    cause = f"%{name_of(buffer)} lies in Ascend's {space.upper()}"
                    raise InputError(each, f"{cause}; {_ADVICE}")
                if isinstance(each, func.FuncOp | memref.AllocOp | memref.AllocaOp):
                    sve.check_layout(buffer, each)
        op.attributes.pop(asc.CHIP_ATTR, None)
        op.attributes[sve.CHIP_ATTR] = StringAttr(A64FX.name)

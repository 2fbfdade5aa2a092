"""Instructions that fill registers, and those that keep what inactive lanes held."""

from typing import ClassVar

from xdsl.dialects.builtin import StringAttr
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, traits_def
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from ..keywords import Keyword
from .base import VectorOperation
from .shapes import FLOATS, ComputeOperation
from .types import LANE_TYPES, SIGNED, MaskType, RegisterType, Types


@irdl_op_definition
class UndefinedOp(VectorOperation):
    """The declaration of a `RegTensor` or a `MaskReg` that may be read before it is written.

    It is no instruction, and every lane is poison.
    """

    name = "ascv.undefined"
    result = result_def()
    traits = traits_def(Pure())

    def verify_(self) -> None:
        super().verify_()
        if not isinstance(self.result.type, RegisterType | MaskType):
            raise VerifyException(f"gives a register or a mask, not {self.result.type}")


@irdl_op_definition
class DuplicateOp(ComputeOperation):
    """`Duplicate`: s in every lane."""

    name = "ascv.duplicate"
    scalar = operand_def()
    result = result_def(RegisterType)

    ELEMENTS: ClassVar[Types] = LANE_TYPES


@irdl_op_definition
class DuplicateMaskedOp(ComputeOperation):
    """`Duplicate` with a mask: a scalar, or lane 0 of a register, in each active lane."""

    name = "ascv.duplicate_masked"
    source = operand_def()
    mask = operand_def(MaskType)
    result = result_def(RegisterType)

    ELEMENTS: ClassVar[Types] = LANE_TYPES


@irdl_op_definition
class DuplicateMergingOp(ComputeOperation):
    """`Duplicate` with `MERGING`: as `ascv.duplicate_masked`, and `old` in the inactive lanes."""

    name = "ascv.duplicate_merging"
    old = operand_def(RegisterType)
    source = operand_def()
    mask = operand_def(MaskType)
    result = result_def(RegisterType)

    ELEMENTS: ClassVar[Types] = LANE_TYPES


@irdl_op_definition
class ArangeOp(ComputeOperation):
    """`Arange`: s + i in lane i, or s + lanes - 1 - i if `decreasing`. Integers wrap."""

    name = "ascv.arange"
    scalar = operand_def()
    result = result_def(RegisterType)
    order = prop_def(StringAttr, default_value=StringAttr("increasing"))

    ELEMENTS: ClassVar[Types] = (*FLOATS, *SIGNED)
    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (
        Keyword("order", ("increasing", "decreasing"), "increasing"),
    )


@irdl_op_definition
class SelectOp(ComputeOperation):
    """`Select`: a in the active lanes and b in the others."""

    name = "ascv.select"
    lhs = operand_def(RegisterType)
    rhs = operand_def(RegisterType)
    mask = operand_def(MaskType)
    result = result_def(RegisterType)


@irdl_op_definition
class MoveOp(ComputeOperation):
    """`Move`: a copy of a."""

    name = "ascv.move"
    source = operand_def(RegisterType)
    result = result_def(RegisterType)


@irdl_op_definition
class MoveMergingOp(ComputeOperation):
    """`Move` with a mask: a in the active lanes and `old` in the others."""

    name = "ascv.move_merging"
    old = operand_def(RegisterType)
    source = operand_def(RegisterType)
    mask = operand_def(MaskType)
    result = result_def(RegisterType)


@irdl_op_definition
class MergingOp(ComputeOperation):
    """`Add`, `Max` or `Min` with `MERGING`: a + b and so on, and `old` in the inactive lanes.

    The vendor emulates it with the plain instruction and a masked `Move`.
    """

    name = "ascv.merging"
    old = operand_def(RegisterType)
    lhs = operand_def(RegisterType)
    rhs = operand_def(RegisterType)
    mask = operand_def(MaskType)
    result = result_def(RegisterType)
    kind = prop_def(StringAttr)

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (Keyword("kind", ("add", "max", "min")),)

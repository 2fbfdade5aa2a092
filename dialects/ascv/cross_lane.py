"""Instructions that move values between lanes, or combine lanes."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import IntegerAttr, StringAttr, bf16, i8, i16
from xdsl.ir import Attribute
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def, result_def
from xdsl.utils.exceptions import VerifyException

from ..keywords import Keyword
from .base import HALF
from .shapes import FLOATS, ComputeOperation
from .types import (
    LANE_TYPES,
    SIGNED,
    WIDE_INTEGERS,
    MaskType,
    RegisterType,
    Types,
    integer_register,
    ui8,
    ui16,
)


class ShuffleOperation(ComputeOperation, ABC):
    lhs = operand_def(RegisterType)
    rhs = operand_def(RegisterType)
    first = result_def(RegisterType)
    second = result_def(RegisterType)

    ELEMENTS: ClassVar[Types] = LANE_TYPES
    """The chip shuffles other bytes as `uint8_t`."""


@irdl_op_definition
class InterleaveOp(ShuffleOperation):
    """`Interleave`: the two halves of a0, b0, a1, b1, ..."""

    name = "ascv.interleave"


@irdl_op_definition
class DeinterleaveOp(ShuffleOperation):
    """`DeInterleave`: the even lanes of a then b, and the odd ones. Assumed: the inverse."""

    name = "ascv.deinterleave"


class HalfOperation(ComputeOperation, ABC):
    source = operand_def(RegisterType)
    result = result_def(RegisterType)
    half = prop_def(StringAttr)

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (HALF,)


@irdl_op_definition
class PackOp(HalfOperation):
    """`Pack`: the low half of each lane, side by side in one half. Assumed: the other is 0."""

    name = "ascv.pack"
    ELEMENTS: ClassVar[Types] = WIDE_INTEGERS

    def field_types(self) -> dict[str, Attribute]:
        return {"result": integer_register(self.register.lane_bytes // 2, signed=False)}


@irdl_op_definition
class UnpackOp(HalfOperation):
    """`UnPack`: the lanes of one half, each extended to twice its width."""

    name = "ascv.unpack"
    ELEMENTS: ClassVar[Types] = (i16, i8, ui16, ui8)

    def field_types(self) -> dict[str, Attribute]:
        register = self.register
        return {"result": integer_register(2 * register.lane_bytes, register.element in SIGNED)}


class ReduceOperation(ComputeOperation, ABC):
    """A sum is a balanced tree over adjacent lanes, assumed to round at each level; 16-bit integers
    sum into 32 bits. In a max or min NaN wins. Inactive lanes count as the identity."""

    source = operand_def(RegisterType)
    mask = operand_def(MaskType)
    result = result_def(RegisterType)
    kind = prop_def(StringAttr)

    ELEMENTS: ClassVar[Types] = (*FLOATS, *WIDE_INTEGERS)
    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (Keyword("kind", ("sum", "max", "min")),)

    def field_types(self) -> dict[str, Attribute]:
        element = self.register.element
        widens = self.kind.data == "sum" and element in (i16, ui16)
        return {"result": integer_register(4, element in SIGNED)} if widens else {}


@irdl_op_definition
class ReduceOp(ReduceOperation):
    """`Reduce`: the result in lane 0, and 0 in the others.

    After a max or min, the bits of lane 1 are the number of the first lane that held it.
    """

    name = "ascv.reduce"


@irdl_op_definition
class ReduceBlockOp(ReduceOperation):
    """`ReduceDataBlock`: the result for block j in lane j, and 0 from lane 8 on."""

    name = "ascv.reduce_block"


@irdl_op_definition
class ReducePairsOp(ComputeOperation):
    """`PairReduceElem`: a[2i] + a[2i + 1], and 0 in the upper half. Inactive lanes count as 0."""

    name = "ascv.reduce_pairs"
    source = operand_def(RegisterType)
    mask = operand_def(MaskType)
    result = result_def(RegisterType)

    ELEMENTS: ClassVar[Types] = FLOATS


@irdl_op_definition
class GatherLanesOp(ComputeOperation):
    """`Gather` within a register: a[index[i] mod lanes]."""

    name = "ascv.gather_lanes"
    source = operand_def(RegisterType)
    index = operand_def(RegisterType)
    result = result_def(RegisterType)

    ELEMENTS: ClassVar[Types] = LANE_TYPES

    def field_types(self) -> dict[str, Attribute]:
        return {"index": integer_register(self.register.lane_bytes, signed=False)}


@irdl_op_definition
class SqueezeOp(ComputeOperation):
    """`Squeeze`: the active lanes in order from lane 0, and then 0."""

    name = "ascv.squeeze"
    source = operand_def(RegisterType)
    mask = operand_def(MaskType)
    result = result_def(RegisterType)


@irdl_op_definition
class MaskFromBitsOp(ComputeOperation):
    """`MaskGenWithRegTensor`: lane i, with all its bits, is bit i + lanes * `part` of a."""

    name = "ascv.mask_from_bits"
    source = operand_def(RegisterType)
    result = result_def(MaskType)
    part = opt_prop_def(IntegerAttr)

    ELEMENTS: ClassVar[Types] = (*FLOATS, bf16, *WIDE_INTEGERS)
    COUNTS: ClassVar[tuple[str, ...]] = ("part",)
    FIXED_RESULTS: ClassVar[Types | None] = (MaskType(),)

    @property
    def first_bit(self) -> int:
        return self.register.lanes * (0 if self.part is None else self.part.value.data)

    def verify_types(self) -> None:
        super().verify_types()
        parts = 8 * self.register.lane_bytes
        if not 0 <= self.first_bit < parts * self.register.lanes:
            raise VerifyException(f"{self.register} has parts 0 to {parts - 1}")

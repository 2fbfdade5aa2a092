"""Instructions from registers to registers.

Each docstring names the Ascend C call and gives the result for an active lane. Unless it says
otherwise, an inactive lane becomes 0, in an accumulator too.
"""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import StringAttr, UnitAttr, bf16, f16, f32, i8, i16, i32
from xdsl.ir import Attribute
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from .base import Keyword, VectorOperation
from .types import LANE_TYPES, MaskType, RegisterType, register_type

Types = tuple[Attribute, ...]
_FLOATS: Types = (f32, f16)
_PREDICATE = Keyword("predicate", ("eq", "ne", "lt", "le", "gt", "ge"))


class ComputeOperation(VectorOperation, ABC):
    """All its registers have one type, and its scalars are of the lanes' type."""

    ELEMENTS: ClassVar[Types] = LANE_TYPES
    traits = traits_def(Pure())

    @property
    def register(self) -> RegisterType:
        """The type of the first register: the one whose lanes the mask governs."""
        types = (*self.operand_types, *self.result_types)
        return next(type_ for type_ in types if isinstance(type_, RegisterType))

    def verify_types(self) -> None:
        register = self.register
        if register.element not in self.ELEMENTS:
            choices = ", ".join(map(str, self.ELEMENTS))
            raise VerifyException(f"works on {choices}, not {register.element}")
        fields = (name for name, _ in self.get_irdl_definition().operands)
        for field, type_ in zip(fields, self.operand_types, strict=True):
            if field == "scalar" and type_ != register.element:
                raise VerifyException(f"its scalar must be {register.element}, not {type_}")
        for type_ in (*self.operand_types, *self.result_types):
            if isinstance(type_, RegisterType) and type_ != register:
                raise VerifyException(f"expected {register}, found {type_}")

    def verify_(self) -> None:
        super().verify_()
        self.verify_types()


class LanewiseOperation(ComputeOperation, ABC):
    """Lane i of the result depends on lane i of the operands. The mask comes last."""


class UnaryOperation(LanewiseOperation, ABC):
    source = operand_def(RegisterType)
    mask = operand_def(MaskType)
    result = result_def(RegisterType)


class BinaryOperation(LanewiseOperation, ABC):
    lhs = operand_def(RegisterType)
    rhs = operand_def(RegisterType)
    mask = operand_def(MaskType)
    result = result_def(RegisterType)


class ScalarOperation(LanewiseOperation, ABC):
    lhs = operand_def(RegisterType)
    scalar = operand_def()
    mask = operand_def(MaskType)
    result = result_def(RegisterType)


@irdl_op_definition
class AddOp(BinaryOperation):
    """`Add`: a + b. `reassoc` lets passes change the order of a float sum."""

    name = "ascv.add"
    reassoc = opt_prop_def(UnitAttr)
    FLAGS: ClassVar[tuple[str, ...]] = ("reassoc",)


@irdl_op_definition
class SubOp(BinaryOperation):
    """`Sub`: a - b."""

    name = "ascv.sub"


@irdl_op_definition
class MulOp(BinaryOperation):
    """`Mul`: a * b."""

    name = "ascv.mul"
    ELEMENTS: ClassVar[Types] = (f32, f16, bf16, i32, i16)


@irdl_op_definition
class DivOp(BinaryOperation):
    """`Div`: a / b, with subnormal operands and results flushed to zero."""

    name = "ascv.div"
    ELEMENTS: ClassVar[Types] = _FLOATS


@irdl_op_definition
class MaxOp(BinaryOperation):
    """`Max`: the greater. NaN wins, and +0 is above -0."""

    name = "ascv.max"


@irdl_op_definition
class MinOp(BinaryOperation):
    """`Min`: the lesser. NaN wins, and -0 is below +0."""

    name = "ascv.min"


@irdl_op_definition
class ExpSubOp(BinaryOperation):
    """`ExpSub`: `Exp` of the rounded a - b. That this holds for infinities too is assumed."""

    name = "ascv.exp_sub"
    ELEMENTS: ClassVar[Types] = (f32,)


@irdl_op_definition
class AddsOp(ScalarOperation):
    """`Adds`: a + s."""

    name = "ascv.adds"


@irdl_op_definition
class MulsOp(ScalarOperation):
    """`Muls`: a * s."""

    name = "ascv.muls"
    ELEMENTS: ClassVar[Types] = (f32, f16, i32, i16)


@irdl_op_definition
class MaxsOp(ScalarOperation):
    """`Maxs`: as `Max`, with a scalar."""

    name = "ascv.maxs"


@irdl_op_definition
class MinsOp(ScalarOperation):
    """`Mins`: as `Min`, with a scalar."""

    name = "ascv.mins"


@irdl_op_definition
class AbsOp(UnaryOperation):
    """`Abs`: |a|. The least integer wraps to itself."""

    name = "ascv.abs"
    ELEMENTS: ClassVar[Types] = (*_FLOATS, i32, i16, i8)


@irdl_op_definition
class NegOp(UnaryOperation):
    """`Neg`: -a."""

    name = "ascv.neg"
    ELEMENTS: ClassVar[Types] = (*_FLOATS, i32, i16, i8)


@irdl_op_definition
class ExpOp(UnaryOperation):
    """`Exp`: e to the a, flushing subnormals. The chip promises 1 ulp; we round correctly."""

    name = "ascv.exp"
    ELEMENTS: ClassVar[Types] = _FLOATS


@irdl_op_definition
class LnOp(UnaryOperation):
    """`Ln`: the natural logarithm, with the accuracy of `Exp`."""

    name = "ascv.ln"
    ELEMENTS: ClassVar[Types] = _FLOATS


@irdl_op_definition
class SqrtOp(UnaryOperation):
    """`Sqrt`: the square root, with the accuracy of `Exp`."""

    name = "ascv.sqrt"
    ELEMENTS: ClassVar[Types] = _FLOATS


@irdl_op_definition
class MulAddDstOp(LanewiseOperation):
    """`MulAddDst`: a * b + addend, rounded once. `reassoc` is as for `ascv.add`."""

    name = "ascv.mul_add_dst"
    addend = operand_def(RegisterType)
    lhs = operand_def(RegisterType)
    rhs = operand_def(RegisterType)
    mask = operand_def(MaskType)
    result = result_def(RegisterType)
    reassoc = opt_prop_def(UnitAttr)

    FLAGS: ClassVar[tuple[str, ...]] = ("reassoc",)
    ELEMENTS: ClassVar[Types] = (f32, f16, bf16, i32, i16)


class CompareOperation(LanewiseOperation, ABC):
    predicate = prop_def(StringAttr)
    result = result_def(MaskType)

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (_PREDICATE,)
    FIXED_RESULTS: ClassVar[Types | None] = (MaskType(),)


@irdl_op_definition
class CompareOp(CompareOperation):
    """`Compare`: a mask of the lanes where the predicate holds. With NaN only `ne` does."""

    name = "ascv.compare"
    lhs = operand_def(RegisterType)
    rhs = operand_def(RegisterType)
    mask = operand_def(MaskType)


@irdl_op_definition
class ComparesOp(CompareOperation):
    """`Compares`: as `Compare`, with a scalar."""

    name = "ascv.compares"
    lhs = operand_def(RegisterType)
    scalar = operand_def()
    mask = operand_def(MaskType)


@irdl_op_definition
class SelectOp(ComputeOperation):
    """`Select`: a in the active lanes and b in the others."""

    name = "ascv.select"
    lhs = operand_def(RegisterType)
    rhs = operand_def(RegisterType)
    mask = operand_def(MaskType)
    result = result_def(RegisterType)


@irdl_op_definition
class DuplicateOp(ComputeOperation):
    """`Duplicate`: s in every lane."""

    name = "ascv.duplicate"
    scalar = operand_def()
    result = result_def(RegisterType)


@irdl_op_definition
class ArangeOp(ComputeOperation):
    """`Arange`: s + i in lane i."""

    name = "ascv.arange"
    scalar = operand_def()
    result = result_def(RegisterType)
    ELEMENTS: ClassVar[Types] = (*_FLOATS, i32, i16, i8)


@irdl_op_definition
class CastOp(ComputeOperation):
    """`Cast` between f32 and a 16-bit float.

    Narrowing puts lane i in lane 2i and zeroes the others; widening reads lane 2i. With `odd` it
    is lane 2i + 1. The mask governs source lanes. `rint` rounds ties to even, and `round` away
    from zero. `sat` turns overflow and infinity into the greatest finite value, and NaN into 0.
    """

    name = "ascv.cast"
    source = operand_def(RegisterType)
    mask = operand_def(MaskType)
    result = result_def(RegisterType)
    rounding = prop_def(StringAttr)
    sat = opt_prop_def(UnitAttr)
    odd = opt_prop_def(UnitAttr)

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (
        Keyword("rounding", ("rint", "round", "floor", "ceil", "trunc"), "rint"),
    )
    FLAGS: ClassVar[tuple[str, ...]] = ("sat", "odd")

    @property
    def narrows(self) -> bool:
        return self.register.element == f32

    def verify_types(self) -> None:
        pair = self.register.element, register_type(self.result).element
        if set(pair) not in ({f32, f16}, {f32, bf16}):
            raise VerifyException(
                "converts between f32 and f16 or bf16, not {} to {}".format(*pair)
            )
        if not self.narrows and (self.sat or self.rounding.data != "rint"):
            raise VerifyException("widening is exact, so it takes no rounding mode and no sat")


class ShuffleOperation(ComputeOperation, ABC):
    lhs = operand_def(RegisterType)
    rhs = operand_def(RegisterType)
    first = result_def(RegisterType)
    second = result_def(RegisterType)


@irdl_op_definition
class InterleaveOp(ShuffleOperation):
    """`Interleave`: the two halves of a0, b0, a1, b1, ..."""

    name = "ascv.interleave"


@irdl_op_definition
class DeinterleaveOp(ShuffleOperation):
    """`DeInterleave`: the even lanes of a then b, and the odd ones. Assumed: the inverse."""

    name = "ascv.deinterleave"

"""Lane-wise arithmetic and comparisons."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import StringAttr, UnitAttr, bf16, f32, i32
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def, result_def
from xdsl.utils.exceptions import VerifyException

from ..keywords import Keyword
from .casts import ROUNDINGS
from .shapes import FLOATS, BinaryOperation, LanewiseOperation, ScalarOperation, UnaryOperation
from .types import SIGNED, WIDE_INTEGERS, MaskType, RegisterType, Types

_PREDICATE = Keyword("predicate", ("eq", "ne", "lt", "le", "gt", "ge"))


def _precision(*for_f32: str) -> tuple[Keyword, ...]:
    return (Keyword("precision", ("intrinsic", "subnormal", *for_f32), "intrinsic"),)


class ApproximateOperation(LanewiseOperation, ABC):
    """The chip promises 1 ulp and we round correctly. Subnormal operands and results become 0.

    The precisions after `intrinsic` are emulated: `subnormal` is `PRECISION_1ULP_FTZ_FALSE`,
    `exact` `PRECISION_0ULP_FTZ_TRUE`, `exact_subnormal` `PRECISION_0ULP_FTZ_FALSE`, `compensated`
    `DIFF_COMPENSATION` and `fast_inverse` `FAST_INVERSE`.
    """

    precision = prop_def(StringAttr, default_value=StringAttr("intrinsic"))

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = _precision()

    @property
    def keeps_subnormals(self) -> bool:
        return self.precision.data in ("subnormal", "exact_subnormal", "fast_inverse")

    def verify_types(self) -> None:
        super().verify_types()
        precision, element = self.precision.data, self.register.element
        allowed = {"intrinsic": self.ELEMENTS, "subnormal": FLOATS}.get(precision, (f32,))
        if element not in allowed:
            raise VerifyException(f"has no precision {precision} for {element}")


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
    ELEMENTS: ClassVar[Types] = (*FLOATS, bf16, *WIDE_INTEGERS)


@irdl_op_definition
class DivOp(BinaryOperation, ApproximateOperation):
    """`Div`: a / b. An integer quotient is truncated, and is poison where b is 0."""

    name = "ascv.div"
    ELEMENTS: ClassVar[Types] = (*FLOATS, *WIDE_INTEGERS)
    KEYWORDS: ClassVar[tuple[Keyword, ...]] = _precision("exact", "exact_subnormal", "compensated")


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
class AbsSubOp(BinaryOperation):
    """`AbsSub`: |a - b|."""

    name = "ascv.abs_sub"
    ELEMENTS: ClassVar[Types] = FLOATS


@irdl_op_definition
class AddsOp(ScalarOperation):
    """`Adds`: a + s."""

    name = "ascv.adds"


@irdl_op_definition
class MulsOp(ScalarOperation):
    """`Muls`: a * s."""

    name = "ascv.muls"
    ELEMENTS: ClassVar[Types] = (*FLOATS, *WIDE_INTEGERS)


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
    ELEMENTS: ClassVar[Types] = (*FLOATS, *SIGNED)


@irdl_op_definition
class NegOp(UnaryOperation):
    """`Neg`: -a."""

    name = "ascv.neg"
    ELEMENTS: ClassVar[Types] = (*FLOATS, *SIGNED)


@irdl_op_definition
class ReluOp(UnaryOperation):
    """`Relu`: max(a, 0). NaN stays, and -0 becomes +0."""

    name = "ascv.relu"
    ELEMENTS: ClassVar[Types] = (*FLOATS, i32)


@irdl_op_definition
class TruncateOp(UnaryOperation):
    """`Truncate`: a rounded to an integral value of its own type."""

    name = "ascv.truncate"
    rounding = prop_def(StringAttr)

    ELEMENTS: ClassVar[Types] = (*FLOATS, bf16)
    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (Keyword("rounding", ROUNDINGS, "rint"),)


@irdl_op_definition
class ExpOp(UnaryOperation, ApproximateOperation):
    """`Exp`: e to the a."""

    name = "ascv.exp"
    ELEMENTS: ClassVar[Types] = FLOATS


@irdl_op_definition
class LnOp(UnaryOperation, ApproximateOperation):
    """`Ln`: the natural logarithm."""

    name = "ascv.ln"
    ELEMENTS: ClassVar[Types] = FLOATS


@irdl_op_definition
class SqrtOp(UnaryOperation, ApproximateOperation):
    """`Sqrt`: the square root."""

    name = "ascv.sqrt"
    ELEMENTS: ClassVar[Types] = FLOATS
    KEYWORDS: ClassVar[tuple[Keyword, ...]] = _precision("exact_subnormal", "fast_inverse")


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
    ELEMENTS: ClassVar[Types] = (*FLOATS, bf16, *WIDE_INTEGERS)


@irdl_op_definition
class MulDstAddOp(LanewiseOperation):
    """`MulDstAdd`: d * a + b, rounded once. The chip writes it to the register of d."""

    name = "ascv.mul_dst_add"
    destination = operand_def(RegisterType)
    factor = operand_def(RegisterType)
    addend = operand_def(RegisterType)
    mask = operand_def(MaskType)
    result = result_def(RegisterType)

    ELEMENTS: ClassVar[Types] = (*FLOATS, bf16)


@irdl_op_definition
class AxpyOp(LanewiseOperation):
    """`Axpy`: s * a + addend, rounded once."""

    name = "ascv.axpy"
    addend = operand_def(RegisterType)
    lhs = operand_def(RegisterType)
    scalar = operand_def()
    mask = operand_def(MaskType)
    result = result_def(RegisterType)

    ELEMENTS: ClassVar[Types] = FLOATS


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

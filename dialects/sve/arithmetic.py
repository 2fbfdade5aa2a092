"""Instructions that compute each lane from the same lane of their operands."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import IntegerAttr, StringAttr
from xdsl.irdl import irdl_op_definition, prop_def
from xdsl.utils.exceptions import VerifyException

from ..keywords import Keyword
from .base import ComputeOperation, PredicatedOperation
from .types import FLOATS, INTEGERS, SIGNED, UNSIGNED

FUNCTIONS = ("exp", "exp2", "log", "sin", "cos", "reciprocal", "rsqrt", "sqrt")


class UnaryOperation(PredicatedOperation, ABC):
    """It has no `merge` form, which would take a further operand."""

    SIGNATURE: ClassVar = "pv"
    KEYWORDS: ClassVar = (Keyword("inactive", ("any", "zero"), "any"),)


class BinaryOperation(PredicatedOperation, ABC):
    SIGNATURE: ClassVar = "pvv"


class ShiftOperation(PredicatedOperation, ABC):
    """A count of the lane's width or more shifts all bits out."""

    SIGNATURE: ClassVar = "pvu"
    ELEMENTS: ClassVar = INTEGERS


class TernaryOperation(PredicatedOperation, ABC):
    SIGNATURE: ClassVar = "pvvv"


class EstimateOperation(ComputeOperation, ABC):
    """It takes no predicate."""

    ELEMENTS: ClassVar = FLOATS


@irdl_op_definition
class AddOp(BinaryOperation):
    """`svadd`: a + b."""

    name = "sve.add"


@irdl_op_definition
class SubOp(BinaryOperation):
    """`svsub`: a - b."""

    name = "sve.sub"


@irdl_op_definition
class MulOp(BinaryOperation):
    """`svmul`: a * b."""

    name = "sve.mul"


@irdl_op_definition
class DivOp(BinaryOperation):
    """`svdiv`: a / b. Integers truncate, and give 0 for a divisor of 0."""

    name = "sve.div"
    ELEMENTS: ClassVar = (*FLOATS, *(each for each in INTEGERS if each.bitwidth >= 32))


@irdl_op_definition
class MaxOp(BinaryOperation):
    """`svmax`: the greater. NaN wins, and +0 is above -0."""

    name = "sve.max"


@irdl_op_definition
class MinOp(BinaryOperation):
    """`svmin`: the lesser. NaN wins, and -0 is below +0."""

    name = "sve.min"


@irdl_op_definition
class MaxNumberOp(BinaryOperation):
    """`svmaxnm`: as `sve.max`, but a number wins over a quiet NaN."""

    name = "sve.maxnm"
    ELEMENTS: ClassVar = FLOATS


@irdl_op_definition
class MinNumberOp(BinaryOperation):
    """`svminnm`: as `sve.min`, but a number wins over a quiet NaN."""

    name = "sve.minnm"
    ELEMENTS: ClassVar = FLOATS


@irdl_op_definition
class AndOp(BinaryOperation):
    """`svand`: the bits in both."""

    name = "sve.and"
    ELEMENTS: ClassVar = INTEGERS


@irdl_op_definition
class OrOp(BinaryOperation):
    """`svorr`: the bits in either."""

    name = "sve.orr"
    ELEMENTS: ClassVar = INTEGERS


@irdl_op_definition
class XorOp(BinaryOperation):
    """`sveor`: the bits in just one."""

    name = "sve.eor"
    ELEMENTS: ClassVar = INTEGERS


@irdl_op_definition
class ShiftLeftOp(ShiftOperation):
    """`svlsl`: a shifted left by b."""

    name = "sve.lsl"


@irdl_op_definition
class ShiftRightOp(ShiftOperation):
    """`svlsr`: a shifted right by b."""

    name = "sve.lsr"
    ELEMENTS: ClassVar = UNSIGNED


@irdl_op_definition
class ShiftRightSignedOp(ShiftOperation):
    """`svasr`: a shifted right by b, keeping its sign."""

    name = "sve.asr"
    ELEMENTS: ClassVar = SIGNED


@irdl_op_definition
class ScaleOp(BinaryOperation):
    """`svscale`: a * 2^b, rounded once."""

    name = "sve.scale"
    SIGNATURE: ClassVar = "pvs"
    ELEMENTS: ClassVar = FLOATS


@irdl_op_definition
class MultiplyAddOp(TernaryOperation):
    """`svmla`: a + b * c, rounded once."""

    name = "sve.mla"


@irdl_op_definition
class MultiplySubtractOp(TernaryOperation):
    """`svmls`: a - b * c, rounded once."""

    name = "sve.mls"


@irdl_op_definition
class AbsOp(UnaryOperation):
    """`svabs`: |a|."""

    name = "sve.abs"
    ELEMENTS: ClassVar = (*FLOATS, *SIGNED)


@irdl_op_definition
class NegOp(UnaryOperation):
    """`svneg`: -a."""

    name = "sve.neg"
    ELEMENTS: ClassVar = (*FLOATS, *SIGNED)


@irdl_op_definition
class NotOp(UnaryOperation):
    """`svnot`: each bit, flipped."""

    name = "sve.not"
    ELEMENTS: ClassVar = INTEGERS


@irdl_op_definition
class SqrtOp(UnaryOperation):
    """`svsqrt`: the square root, correctly rounded."""

    name = "sve.sqrt"
    ELEMENTS: ClassVar = FLOATS


@irdl_op_definition
class RoundOp(UnaryOperation):
    """`svrintn`, `svrinta`, `svrintz`, `svrintm` or `svrintp`: a whole number."""

    name = "sve.rint"
    rounding = prop_def(StringAttr)
    ELEMENTS: ClassVar = FLOATS
    KEYWORDS: ClassVar = (Keyword("rounding", ("even", "away", "trunc", "floor", "ceil")),)


@irdl_op_definition
class FunctionOp(UnaryOperation):
    """A function of a, correctly rounded. No instruction: `sve-expand-math` replaces it."""

    name = "sve.function"
    function = prop_def(StringAttr)
    ELEMENTS: ClassVar = FLOATS
    KEYWORDS: ClassVar = (Keyword("function", FUNCTIONS),)


@irdl_op_definition
class ReciprocalEstimateOp(EstimateOperation):
    """`svrecpe`: 1 / a, to 8 bits."""

    name = "sve.recpe"
    SIGNATURE: ClassVar = "v"


@irdl_op_definition
class ReciprocalStepOp(EstimateOperation):
    """`svrecps`: 2 - a * b, rounded once; 2 for zero times infinity."""

    name = "sve.recps"
    SIGNATURE: ClassVar = "vv"


@irdl_op_definition
class RootEstimateOp(EstimateOperation):
    """`svrsqrte`: 1 / sqrt(a), to 8 bits."""

    name = "sve.rsqrte"
    SIGNATURE: ClassVar = "v"


@irdl_op_definition
class RootStepOp(EstimateOperation):
    """`svrsqrts`: (3 - a * b) / 2, rounded once; 1.5 for zero times infinity."""

    name = "sve.rsqrts"
    SIGNATURE: ClassVar = "vv"


@irdl_op_definition
class ExpTableOp(EstimateOperation):
    """`svexpa`: the low bits of a pick a fraction from a table of 2^(i/64), or in f16 of
    2^(i/32), and the next bits are the exponent field."""

    name = "sve.expa"
    SIGNATURE: ClassVar = "u"


@irdl_op_definition
class TrigSquareOp(EstimateOperation):
    """`svtsmul`: a * a, with bit 0 of b as its sign."""

    name = "sve.tsmul"
    SIGNATURE: ClassVar = "vu"


@irdl_op_definition
class TrigSelectOp(EstimateOperation):
    """`svtssel`: 1 if bit 0 of b is set and else a; negated if bit 1 is."""

    name = "sve.tssel"
    SIGNATURE: ClassVar = "vu"


@irdl_op_definition
class DotOp(ComputeOperation):
    """`svdot`: a plus the four products of the lanes of b and c that lie in its bytes."""

    name = "sve.dot"
    SIGNATURE: ClassVar = "vqq"
    ELEMENTS: ClassVar = tuple(each for each in INTEGERS if each.bitwidth >= 32)


@irdl_op_definition
class SelectOp(ComputeOperation):
    """`svsel`: a in the active lanes, and b in the others."""

    name = "sve.sel"
    SIGNATURE: ClassVar = "pvv"


@irdl_op_definition
class TrigStepOp(EstimateOperation):
    """`svtmad`: a * |b| + coefficient `term` of the sine series, or if b is negative the cosine."""

    name = "sve.tmad"
    term = prop_def(IntegerAttr)
    SIGNATURE: ClassVar = "vv"
    COUNTS: ClassVar = ("term",)

    def verify_(self) -> None:
        super().verify_()
        if not 0 <= self.term.value.data <= 7:
            raise VerifyException("term is from 0 to 7")

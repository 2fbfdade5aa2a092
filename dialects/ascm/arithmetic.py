"""The instructions that compute each lane from the same lane of their sources."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import bf16, f16, f32, i16, i32
from xdsl.irdl import irdl_op_definition

from ...targets.chips import MAX_BLOCK_STRIDE
from ..ascv.types import Types, ui16, ui32
from .base import Instruction, Port

FLOATS: Types = (f16, f32)
NUMBERS: Types = (*FLOATS, i16, i32)
WORDS: Types = (i16, ui16)
INTEGERS: Types = (*WORDS, i32, ui32)
MOVABLE: Types = (*FLOATS, bf16, *INTEGERS)

UNARY_PORT = Port(block_limit=MAX_BLOCK_STRIDE)
"""As in `UnaryRepeatParams`. The fields of `BinaryRepeatParams` all have 8 bits."""


class UnaryOperation(Instruction, ABC):
    PORTS: ClassVar[tuple[Port, ...]] = (UNARY_PORT, UNARY_PORT)
    ELEMENTS: ClassVar[Types] = FLOATS


class ScalarOperation(UnaryOperation, ABC):
    ELEMENTS: ClassVar[Types] = NUMBERS
    TAKES_SCALAR: ClassVar[bool] = True


class BinaryOperation(Instruction, ABC):
    PORTS: ClassVar[tuple[Port, ...]] = (Port(), Port(), Port())
    ELEMENTS: ClassVar[Types] = NUMBERS


class FoldingOperation(BinaryOperation, ABC):
    """With repeat strides of 0 the destination may be b too, and so takes in all repeats of a.
    That does not hold for i16."""


@irdl_op_definition
class AbsOp(UnaryOperation):
    """`Abs`: |a|."""

    name = "ascm.abs"
    CALL: ClassVar[str] = "Abs"


@irdl_op_definition
class ExpOp(UnaryOperation):
    """`Exp`: e to the power of a."""

    name = "ascm.exp"
    CALL: ClassVar[str] = "Exp"


@irdl_op_definition
class LnOp(UnaryOperation):
    """`Ln`: the natural logarithm of a."""

    name = "ascm.ln"
    CALL: ClassVar[str] = "Ln"


@irdl_op_definition
class SqrtOp(UnaryOperation):
    """`Sqrt`: the square root of a."""

    name = "ascm.sqrt"
    CALL: ClassVar[str] = "Sqrt"


@irdl_op_definition
class ReluOp(UnaryOperation):
    """`Relu`: max(a, 0)."""

    name = "ascm.relu"
    CALL: ClassVar[str] = "Relu"
    ELEMENTS: ClassVar[Types] = (*FLOATS, i32)


@irdl_op_definition
class NotOp(UnaryOperation):
    """`Not`: each bit of a, flipped."""

    name = "ascm.not"
    CALL: ClassVar[str] = "Not"
    ELEMENTS: ClassVar[Types] = WORDS


@irdl_op_definition
class AddOp(FoldingOperation):
    """`Add`: a + b."""

    name = "ascm.add"
    CALL: ClassVar[str] = "Add"


@irdl_op_definition
class SubOp(FoldingOperation):
    """`Sub`: a - b."""

    name = "ascm.sub"
    CALL: ClassVar[str] = "Sub"


@irdl_op_definition
class MulOp(FoldingOperation):
    """`Mul`: a * b."""

    name = "ascm.mul"
    CALL: ClassVar[str] = "Mul"


@irdl_op_definition
class MaxOp(FoldingOperation):
    """`Max`: the greater of a and b; that NaN wins is assumed."""

    name = "ascm.max"
    CALL: ClassVar[str] = "Max"


@irdl_op_definition
class MinOp(FoldingOperation):
    """`Min`: the lesser of a and b; that NaN wins is assumed."""

    name = "ascm.min"
    CALL: ClassVar[str] = "Min"


@irdl_op_definition
class DivOp(BinaryOperation):
    """`Div`: a / b."""

    name = "ascm.div"
    CALL: ClassVar[str] = "Div"
    ELEMENTS: ClassVar[Types] = FLOATS


@irdl_op_definition
class AndOp(BinaryOperation):
    """`And`: the bits in both a and b."""

    name = "ascm.and"
    CALL: ClassVar[str] = "And"
    ELEMENTS: ClassVar[Types] = WORDS


@irdl_op_definition
class OrOp(BinaryOperation):
    """`Or`: the bits in a or b."""

    name = "ascm.or"
    CALL: ClassVar[str] = "Or"
    ELEMENTS: ClassVar[Types] = WORDS


@irdl_op_definition
class MulAddDstOp(BinaryOperation):
    """`MulAddDst`: a * b + the destination; that it rounds once is assumed."""

    name = "ascm.mul_add_dst"
    CALL: ClassVar[str] = "MulAddDst"
    ELEMENTS: ClassVar[Types] = FLOATS
    READS_DESTINATION: ClassVar[bool] = True


@irdl_op_definition
class FusedMulAddOp(BinaryOperation):
    """`FusedMulAdd`: a * the destination + b; that it rounds once is assumed."""

    name = "ascm.fused_mul_add"
    CALL: ClassVar[str] = "FusedMulAdd"
    ELEMENTS: ClassVar[Types] = FLOATS
    READS_DESTINATION: ClassVar[bool] = True


@irdl_op_definition
class AddsOp(ScalarOperation):
    """`Adds`: a + s."""

    name = "ascm.adds"
    CALL: ClassVar[str] = "Adds"


@irdl_op_definition
class MulsOp(ScalarOperation):
    """`Muls`: a * s."""

    name = "ascm.muls"
    CALL: ClassVar[str] = "Muls"


@irdl_op_definition
class MaxsOp(ScalarOperation):
    """`Maxs`: max(a, s)."""

    name = "ascm.maxs"
    CALL: ClassVar[str] = "Maxs"


@irdl_op_definition
class MinsOp(ScalarOperation):
    """`Mins`: min(a, s)."""

    name = "ascm.mins"
    CALL: ClassVar[str] = "Mins"


@irdl_op_definition
class AxpyOp(ScalarOperation):
    """`Axpy`: a * s + the destination; that it rounds once is assumed."""

    name = "ascm.axpy"
    CALL: ClassVar[str] = "Axpy"
    ELEMENTS: ClassVar[Types] = FLOATS
    READS_DESTINATION: ClassVar[bool] = True


@irdl_op_definition
class ShiftLeftOp(ScalarOperation):
    """`ShiftLeft`: a shifted left by s bits."""

    name = "ascm.shift_left"
    CALL: ClassVar[str] = "ShiftLeft"
    ELEMENTS: ClassVar[Types] = INTEGERS


@irdl_op_definition
class ShiftRightOp(ScalarOperation):
    """`ShiftRight`: a shifted right by s bits, keeping the sign of a signed type."""

    name = "ascm.shift_right"
    CALL: ClassVar[str] = "ShiftRight"
    ELEMENTS: ClassVar[Types] = INTEGERS

"""Lane-wise logic and shifts on integers. Floats take a bitcast first."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import i16
from xdsl.ir import Attribute
from xdsl.irdl import irdl_op_definition

from .shapes import FLOATS, BinaryOperation, ScalarOperation, UnaryOperation
from .types import INTEGERS, Types, integer_register


@irdl_op_definition
class AndOp(BinaryOperation):
    """`And`: a & b."""

    name = "ascv.and"
    ELEMENTS: ClassVar[Types] = INTEGERS


@irdl_op_definition
class OrOp(BinaryOperation):
    """`Or`: a | b."""

    name = "ascv.or"
    ELEMENTS: ClassVar[Types] = INTEGERS


@irdl_op_definition
class XorOp(BinaryOperation):
    """`Xor`: a ^ b."""

    name = "ascv.xor"
    ELEMENTS: ClassVar[Types] = INTEGERS


@irdl_op_definition
class NotOp(UnaryOperation):
    """`Not`: every bit of a, inverted."""

    name = "ascv.not"
    ELEMENTS: ClassVar[Types] = (*FLOATS, *INTEGERS)


class ShiftOperation(BinaryOperation, ABC):
    """The counts are signed. A negative one gives poison; a great one shifts every bit out."""

    ELEMENTS: ClassVar[Types] = INTEGERS

    def field_types(self) -> dict[str, Attribute]:
        return {"rhs": integer_register(self.register.lane_bytes, signed=True)}


class ScalarShiftOperation(ScalarOperation, ABC):
    ELEMENTS: ClassVar[Types] = INTEGERS

    def field_types(self) -> dict[str, Attribute]:
        return {"scalar": i16}


@irdl_op_definition
class ShiftLeftOp(ShiftOperation):
    """`ShiftLeft`: a << b, as in C.

    Assumed for signed lanes: the vendor's manual keeps their sign bit, but its code needs C's.
    """

    name = "ascv.shift_left"


@irdl_op_definition
class ShiftRightOp(ShiftOperation):
    """`ShiftRight`: a >> b, which brings in the sign of a signed lane and 0 in an unsigned one."""

    name = "ascv.shift_right"


@irdl_op_definition
class ShiftLeftsOp(ScalarShiftOperation):
    """`ShiftLefts`: as `ShiftLeft`, by an i16 scalar."""

    name = "ascv.shift_lefts"


@irdl_op_definition
class ShiftRightsOp(ScalarShiftOperation):
    """`ShiftRights`: as `ShiftRight`, by an i16 scalar."""

    name = "ascv.shift_rights"

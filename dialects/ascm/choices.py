"""Conversions, comparisons and selections."""

from abc import ABC
from collections.abc import Mapping
from typing import ClassVar

from xdsl.dialects.builtin import StringAttr, bf16, f16, f32, i8, i16, i32
from xdsl.ir import Attribute
from xdsl.irdl import irdl_op_definition, prop_def
from xdsl.utils.exceptions import VerifyException

from ..ascv.casts import ROUNDINGS
from ..ascv.types import Types, ui8
from ..keywords import Keyword
from .arithmetic import FLOATS, UNARY_PORT, UnaryOperation
from .base import Instruction, Masking, Port

NO_ROUNDING = "none"

CASTS: Mapping[tuple[Attribute, Attribute], tuple[str, ...]] = {
    (f32, f16): (*ROUNDINGS, "to_odd"),
    **{(f32, target): ROUNDINGS for target in (f32, bf16, i32, i16)},
    **{(f16, target): ROUNDINGS for target in (i32, i16, i8, ui8)},
    **dict.fromkeys(((bf16, i32), (i32, f32), (i16, f16)), ROUNDINGS),
    **dict.fromkeys(
        ((f16, f32), (bf16, f32), (i16, f32), (i8, f16), (ui8, f16), (i32, i16)), (NO_ROUNDING,)
    ),
}
"""The roundings of each (source, target), from the vendor's `dav_c220` implementation."""

BITS_PORT = Port("bits", None, None, ui8)
"""Lane i has bit i mod 8 of byte i div 8, and the repeats follow each other without a gap."""


@irdl_op_definition
class CastOp(UnaryOperation):
    """`Cast`: a as another type. A repeat has as many lanes as fit of the wider type, so it takes
    only 4 blocks of the narrower. From f32 to f32 it rounds to a whole number.

    Integers saturate, and NaN becomes 0. That a float overflows to infinity is assumed.
    """

    name = "ascm.cast"
    target = prop_def(Attribute)
    rounding = prop_def(StringAttr)

    CALL: ClassVar[str] = "Cast"
    ELEMENTS: ClassVar[Types] = tuple(dict.fromkeys(source for source, _ in CASTS))
    KEYWORD: ClassVar[Keyword | None] = Keyword(
        "rounding", (NO_ROUNDING, *ROUNDINGS, "to_odd"), NO_ROUNDING
    )
    CONVERTS: ClassVar[bool] = True

    def verify_(self) -> None:
        if (roundings := CASTS.get((self.element, self.target))) is None:
            raise VerifyException(f"no Cast turns {self.element} into {self.target}")
        if self.keyword not in roundings:
            pair = f"from {self.element} to {self.target}"
            raise VerifyException(f"{pair}, its rounding is one of {', '.join(roundings)}")
        super().verify_()


class CompareOperation(Instruction, ABC):
    """A bit for every lane: the chip ignores the mask. Only `ne` holds for NaN."""

    predicate = prop_def(StringAttr)

    ELEMENTS: ClassVar[Types] = (*FLOATS, i32)
    MASKINGS: ClassVar[tuple[Masking, ...]] = ("none",)
    KEYWORD: ClassVar[Keyword | None] = Keyword("predicate", ("eq", "ne", "lt", "le", "gt", "ge"))

    def verify_(self) -> None:
        super().verify_()
        if self.element == i32 and self.keyword != "eq":
            raise VerifyException("compares i32 only by eq")


@irdl_op_definition
class CompareOp(CompareOperation):
    """`Compare`: a with b."""

    name = "ascm.compare"
    CALL: ClassVar[str] = "Compare"
    PORTS: ClassVar[tuple[Port, ...]] = (BITS_PORT, Port(), Port())


@irdl_op_definition
class CompareScalarOp(CompareOperation):
    """`Compares`, formerly `CompareScalar`: a with s."""

    name = "ascm.compare_scalar"
    CALL: ClassVar[str] = "Compares"
    PORTS: ClassVar[tuple[Port, ...]] = (BITS_PORT, UNARY_PORT)
    TAKES_SCALAR: ClassVar[bool] = True


class SelectOperation(Instruction, ABC):
    """The bits stand before a. Assumed: it moves any pattern of bits unchanged."""

    CALL: ClassVar[str] = "Select"
    ELEMENTS: ClassVar[Types] = FLOATS


@irdl_op_definition
class SelectOp(SelectOperation):
    """`Select` with `VSEL_TENSOR_TENSOR_MODE`: a where the lane's bit is 1, and b elsewhere."""

    name = "ascm.select"
    PORTS: ClassVar[tuple[Port, ...]] = (Port(), BITS_PORT, Port(), Port())


@irdl_op_definition
class SelectScalarOp(SelectOperation):
    """`Select` with `VSEL_TENSOR_SCALAR_MODE`: a where the lane's bit is 1, and s elsewhere."""

    name = "ascm.select_scalar"
    PORTS: ClassVar[tuple[Port, ...]] = (Port(), BITS_PORT, Port())
    TAKES_SCALAR: ClassVar[bool] = True

"""Conversions between lane types."""

from abc import ABC
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from xdsl.dialects.builtin import (
    StringAttr,
    UnitAttr,
    bf16,
    f8E4M3FN,
    f8E5M2,
    f8E8M0FNU,
    f16,
    f32,
    i8,
    i16,
    i32,
)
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

from ..keywords import Keyword
from ..memory import width_bytes
from .base import VectorOperation
from .shapes import ComputeOperation
from .types import (
    WIDE_INTEGERS,
    MaskType,
    RegisterType,
    Types,
    fp4x2_e1m2,
    fp4x2_e2m1,
    hifloat8,
    register_type,
    ui8,
    ui16,
    ui32,
)

ROUNDINGS = ("rint", "round", "floor", "ceil", "trunc")

_FP4: Types = (fp4x2_e2m1, fp4x2_e1m2)
_FP8: Types = (f8E4M3FN, f8E5M2)
_POSITIONS = ("odd", "lane2", "lane3")


@dataclass(frozen=True)
class Conversion:
    """What a `Cast` between two types may ask for."""

    roundings: tuple[str, ...]
    """Empty if nothing is rounded."""
    may_saturate: bool
    ratio: int
    """How many lanes of the narrower type lie in one of the wider: the number of `RegLayout`s."""


_TABLE: list[tuple[Types, Types, tuple[str, ...], bool]] = [
    ((f32,), (f16,), (*ROUNDINGS, "to_odd"), True),
    ((f32,), (bf16, i32, i16), ROUNDINGS, True),
    ((f32,), _FP8, ("rint",), True),
    ((f32, f16), (hifloat8,), ("round", "hybrid"), True),
    ((f16,), (i16, i8, ui8), ROUNDINGS, True),
    ((f16,), (bf16, i32), ROUNDINGS, False),
    ((bf16,), (f16, i32), ROUNDINGS, True),
    ((bf16,), _FP4, ROUNDINGS, False),
    ((bf16,), (f8E8M0FNU,), (), False),
    ((i32,), (f32,), ROUNDINGS, False),
    ((i16,), (f16,), ROUNDINGS, False),
    ((f16, bf16, i16, *_FP8, hifloat8), (f32,), (), False),
    ((i8, ui8, hifloat8), (f16,), (), False),
    ((f8E8M0FNU, *_FP4), (bf16,), (), False),
    ((i8,), (i16, i32), (), False),
    ((ui8,), (ui16, ui32), (), False),
    ((i16,), (i32, ui32), (), False),
    ((ui16,), (ui32,), (), False),
    (WIDE_INTEGERS, (ui8,), (), True),
    ((i32, ui32), (i16, ui16), (), True),
]


def _ratio(*types: Attribute) -> int:
    narrow, wide = sorted(4 if type_ in _FP4 else 8 * width_bytes(type_) for type_ in types)
    return wide // narrow


CASTS: Mapping[tuple[Attribute, Attribute], Conversion] = {
    (source, result): Conversion(roundings, may_saturate, _ratio(source, result))
    for sources, results, roundings, may_saturate in _TABLE
    for source in sources
    for result in results
}
"""Every (source, result) that one `Cast` converts."""


@irdl_op_definition
class BitcastOp(VectorOperation):
    """A reference cast such as `(RegTensor<uint16_t>&)a`: the same bytes, for no instruction.

    Assumed: lanes are little-endian.
    """

    name = "ascv.bitcast"
    source = operand_def(RegisterType)
    result = result_def(RegisterType)
    traits = traits_def(Pure())


class ConvertOperation(ComputeOperation, ABC):
    """With a ratio r of widths, lane i of the wider type goes with lane r*i + k of the narrower.

    k is the `RegLayout`: 0, or 1 to 3 for `odd`, `lane2` and `lane3`. Narrowing zeroes the other
    lanes. The mask governs source lanes.
    """

    result = result_def(RegisterType)
    odd = opt_prop_def(UnitAttr)

    FLAGS: ClassVar[tuple[str, ...]] = ("odd",)

    @property
    def pair(self) -> tuple[Attribute, Attribute]:
        return self.register.element, register_type(self.result).element

    @property
    def narrows(self) -> bool:
        return register_type(self.result).lane_bytes < self.register.lane_bytes

    @property
    def position(self) -> int:
        return next((k for k, flag in enumerate(_POSITIONS, 1) if flag in self.properties), 0)


@irdl_op_definition
class CastOp(ConvertOperation):
    """`Cast`: a as another type, for the pairs in `CASTS`.

    `rint` rounds ties to even and `round` away from zero; `to_odd` truncates, and sets the last bit
    if that lost anything. `sat` clamps, and turns NaN into 0; without it an integer keeps its low
    bits. Lanes 2j and 2j + 1 of bf16 go with byte 4j + k of fp4.
    """

    name = "ascv.cast"
    source = operand_def(RegisterType)
    mask = operand_def(MaskType)
    rounding = prop_def(StringAttr)
    sat = opt_prop_def(UnitAttr)
    lane2 = opt_prop_def(UnitAttr)
    lane3 = opt_prop_def(UnitAttr)

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (
        Keyword("rounding", (*ROUNDINGS, "to_odd", "hybrid"), "rint"),
    )
    FLAGS: ClassVar[tuple[str, ...]] = ("sat", *_POSITIONS)

    @property
    def conversion(self) -> Conversion:
        return CASTS[self.pair]

    def verify_types(self) -> None:
        source, result = self.pair
        if self.pair not in CASTS:
            choices = ", ".join(str(to) for from_, to in CASTS if from_ == source)
            raise VerifyException(f"converts {source} to {choices}, not to {result}")
        conversion, rounding, what = self.conversion, self.rounding.data, f"{source} to {result}"
        if rounding not in (conversion.roundings or ("rint",)):
            if not conversion.roundings:
                raise VerifyException(f"{what} takes no rounding mode")
            raise VerifyException(
                f"{what} rounds by {', '.join(conversion.roundings)}, not {rounding}"
            )
        if self.sat and not conversion.may_saturate:
            raise VerifyException(f"{what} takes no sat")
        flags = [flag for flag in _POSITIONS if flag in self.properties]
        if len(flags) > 1 or self.position >= conversion.ratio:
            raise VerifyException(f"{what} has no layout {' '.join(flags)}")


@irdl_op_definition
class MulsCastOp(ConvertOperation):
    """`MulsCast`: a * s as f16, ties away from zero. Assumed: it is rounded to f32 first."""

    name = "ascv.muls_cast"
    lhs = operand_def(RegisterType)
    scalar = operand_def()
    mask = operand_def(MaskType)

    ELEMENTS: ClassVar[Types] = (f32,)

    def field_types(self) -> dict[str, Attribute]:
        return {"result": RegisterType(f16)}


@irdl_op_definition
class ExpSubWidenOp(ConvertOperation):
    """`ExpSub` on f16: `ascv.exp_sub` of a and b, each widened to f32 first."""

    name = "ascv.exp_sub_widen"
    lhs = operand_def(RegisterType)
    rhs = operand_def(RegisterType)
    mask = operand_def(MaskType)

    ELEMENTS: ClassVar[Types] = (f16,)

    def field_types(self) -> dict[str, Attribute]:
        return {"result": RegisterType(f32)}

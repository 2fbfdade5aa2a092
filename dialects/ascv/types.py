"""Vector, mask and unaligned registers, and the types that lanes may have."""

from abc import ABC
from typing import cast

from xdsl.dialects.builtin import (
    FixedBitwidthType,
    IntegerType,
    Signedness,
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
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.utils.exceptions import VerifyException

from ...targets.chips import REGISTER_BYTES
from ..memory import width_bytes

Types = tuple[Attribute, ...]


class CodeType(ParametrizedAttribute, FixedBitwidthType, ABC):
    """A byte that only casts give a meaning to. MLIR has no such type, so memory holds `ui8`."""

    @property
    def bitwidth(self) -> int:
        return 8

    @property
    def compile_time_size(self) -> int:
        return 1


@irdl_attr_definition
class Fp4E2M1PairType(CodeType):
    """`fp4x2_e2m1_t`: two of 0, 0.5, 1, 1.5, 2, 3, 4, 6 with signs, the first in the low bits."""

    name = "ascv.fp4x2_e2m1"


@irdl_attr_definition
class Fp4E1M2PairType(CodeType):
    """`fp4x2_e1m2_t`: two multiples of 0.25 up to 1.75 with signs, the first in the low bits."""

    name = "ascv.fp4x2_e1m2"


@irdl_attr_definition
class HiFloat8Type(CodeType):
    """`hifloat8_t`: 3 fraction bits near 1, and fewer towards 2^-22 and 2^15."""

    name = "ascv.hifloat8"


ui8, ui16, ui32 = (IntegerType(bits, Signedness.UNSIGNED) for bits in (8, 16, 32))
fp4x2_e2m1, fp4x2_e1m2, hifloat8 = Fp4E2M1PairType(), Fp4E1M2PairType(), HiFloat8Type()

SIGNED: Types = (i32, i16, i8)
INTEGERS: Types = (*SIGNED, ui32, ui16, ui8)
WIDE_INTEGERS: Types = (i32, i16, ui32, ui16)
NUMBERS: Types = (f32, f16, bf16, *INTEGERS)
"""The types that have arithmetic."""
LANE_TYPES: Types = (*NUMBERS, f8E4M3FN, f8E5M2, f8E8M0FNU, hifloat8, fp4x2_e2m1, fp4x2_e1m2)


@irdl_attr_definition
class RegisterType(ParametrizedAttribute, TypeAttribute):
    """`!ascv.reg<f32>`: a `RegTensor`, 256 bytes of lanes. Signless integers are signed."""

    name = "ascv.reg"
    element: Attribute

    @property
    def lane_bytes(self) -> int:
        return width_bytes(self.element)

    @property
    def lanes(self) -> int:
        return REGISTER_BYTES // self.lane_bytes

    @property
    def scalar_type(self) -> Attribute:
        """The type of an `arith` value that fills a lane. For unsigned lanes it gives the bits."""
        is_bits = self.element in INTEGERS or isinstance(self.element, CodeType)
        return IntegerType(8 * self.lane_bytes) if is_bits else self.element

    def verify(self) -> None:
        if self.element not in LANE_TYPES:
            choices = ", ".join(map(str, LANE_TYPES))
            raise VerifyException(f"a register holds one of {choices}, not {self.element}")


@irdl_attr_definition
class MaskType(ParametrizedAttribute, TypeAttribute):
    """`!ascv.mask`: a `MaskReg`, one bit per byte. Lane i of a w-byte type obeys bit i*w."""

    name = "ascv.mask"


class StreamType(ParametrizedAttribute, TypeAttribute, ABC):
    """An unaligned register: the block in which a stream of unaligned accesses stands."""


@irdl_attr_definition
class LoadStreamType(StreamType):
    """`!ascv.load_stream`: an `UnalignRegForLoad`."""

    name = "ascv.load_stream"


@irdl_attr_definition
class StoreStreamType(StreamType):
    """`!ascv.store_stream`: an `UnalignRegForStore`."""

    name = "ascv.store_stream"


def register_type(value: SSAValue) -> RegisterType:
    return cast(RegisterType, value.type)


def integer_register(lane_bytes: int, signed: bool) -> RegisterType:
    signedness = Signedness.SIGNLESS if signed else Signedness.UNSIGNED
    return RegisterType(IntegerType(8 * lane_bytes, signedness))

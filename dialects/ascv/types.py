"""Vector and mask registers."""

from typing import cast

from xdsl.dialects.builtin import bf16, f16, f32, i8, i16, i32
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.utils.exceptions import VerifyException

from ...targets.chips import REGISTER_BYTES
from ..memory import width_bytes

LANE_TYPES: tuple[Attribute, ...] = (f32, f16, bf16, i32, i16, i8)


@irdl_attr_definition
class RegisterType(ParametrizedAttribute, TypeAttribute):
    """`!ascv.reg<f32>`: a `RegTensor`, 256 bytes of lanes."""

    name = "ascv.reg"
    element: Attribute

    @property
    def lane_bytes(self) -> int:
        return width_bytes(self.element)

    @property
    def lanes(self) -> int:
        return REGISTER_BYTES // self.lane_bytes

    def verify(self) -> None:
        if self.element not in LANE_TYPES:
            choices = ", ".join(map(str, LANE_TYPES))
            raise VerifyException(f"a register holds one of {choices}, not {self.element}")


@irdl_attr_definition
class MaskType(ParametrizedAttribute, TypeAttribute):
    """`!ascv.mask`: a `MaskReg`, one bit per byte. Lane i of a w-byte type obeys bit i*w."""

    name = "ascv.mask"


def register_type(value: SSAValue) -> RegisterType:
    return cast(RegisterType, value.type)

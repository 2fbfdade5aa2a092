"""Vector and predicate registers."""

from xdsl.dialects.builtin import IntegerType, Signedness, f16, f32, f64
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.utils.exceptions import VerifyException

from ...targets.a64fx import VECTOR_BYTES
from ..memory import width_bytes

FLOATS = (f16, f32, f64)
SIGNED = tuple(IntegerType(bits) for bits in (8, 16, 32, 64))
UNSIGNED = tuple(IntegerType(each.bitwidth, Signedness.UNSIGNED) for each in SIGNED)
INTEGERS = (*SIGNED, *UNSIGNED)
LANE_TYPES = (*FLOATS, *INTEGERS)


@irdl_attr_definition
class VectorType(ParametrizedAttribute, TypeAttribute):
    """`!sve.vec<f32>`, which is `svfloat32_t`: 512 bits. A signless integer counts as signed."""

    name = "sve.vec"
    element: Attribute

    @property
    def lane_bytes(self) -> int:
        return width_bytes(self.element)

    @property
    def lanes(self) -> int:
        return VECTOR_BYTES // self.lane_bytes

    @property
    def scalar(self) -> Attribute:
        """The type of one lane in `arith`, whose integers have no sign."""
        return self.element if self.element in FLOATS else IntegerType(8 * self.lane_bytes)

    def verify(self) -> None:
        if self.element not in LANE_TYPES:
            ours = ", ".join(map(str, LANE_TYPES))
            raise VerifyException(f"a lane is one of {ours}; not {self.element}")


@irdl_attr_definition
class PredicateType(ParametrizedAttribute, TypeAttribute):
    """`!sve.pred`, which is `svbool_t`: a bit for each byte, of which each lane's first counts."""

    name = "sve.pred"


def vector_type(value: SSAValue) -> VectorType:
    if not isinstance(value.type, VectorType):
        raise VerifyException(f"expected a !sve.vec, found {value.type}")
    return value.type


def integer_vector(lane_bytes: int, signed: bool) -> VectorType:
    signedness = Signedness.SIGNLESS if signed else Signedness.UNSIGNED
    return VectorType(IntegerType(8 * lane_bytes, signedness))

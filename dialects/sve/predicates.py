"""Instructions that make predicates."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import StringAttr
from xdsl.irdl import irdl_op_definition, prop_def
from xdsl.utils.exceptions import VerifyException

from ..keywords import Keyword
from .base import PredicateOperation
from .types import FLOATS, VectorType, vector_type


class LeadingOperation(PredicateOperation, ABC):
    """Only the first bit of each lane can be set."""

    width = prop_def(StringAttr)

    KEYWORDS: ClassVar = (Keyword("width", ("b8", "b16", "b32", "b64")),)

    @property
    def lane_bytes(self) -> int:
        return int(self.width.data[1:]) // 8


class LogicOperation(PredicateOperation, ABC):
    """Bit by bit. The result is 0 where the first operand is."""

    SIGNATURE: ClassVar = "ppp"


@irdl_op_definition
class TrueOp(LeadingOperation):
    """`svptrue`: all lanes."""

    name = "sve.ptrue"
    SIGNATURE: ClassVar = ""


@irdl_op_definition
class WhileOp(LeadingOperation):
    """`svwhilelt`: lane i if a + i < b."""

    name = "sve.whilelt"
    SIGNATURE: ClassVar = "ii"


@irdl_op_definition
class PredicateAndOp(LogicOperation):
    """`svand_b_z`: both."""

    name = "sve.pand"


@irdl_op_definition
class PredicateOrOp(LogicOperation):
    """`svorr_b_z`: either."""

    name = "sve.porr"


@irdl_op_definition
class PredicateXorOp(LogicOperation):
    """`sveor_b_z`: just one."""

    name = "sve.peor"


@irdl_op_definition
class PredicateNotOp(LogicOperation):
    """`svnot_b_z`: the opposite."""

    name = "sve.pnot"
    SIGNATURE: ClassVar = "pp"


@irdl_op_definition
class CompareOp(PredicateOperation):
    """`svcmpeq` and its kin, in the active lanes. For NaN only `ne` and `uo` (unordered) hold."""

    name = "sve.cmp"
    relation = prop_def(StringAttr)
    SIGNATURE: ClassVar = "pvv"
    KEYWORDS: ClassVar = (Keyword("relation", ("eq", "ne", "lt", "le", "gt", "ge", "uo")),)

    @property
    def vector(self) -> VectorType:
        return vector_type(self.operands[1])

    def verify_(self) -> None:
        super().verify_()
        if self.relation.data == "uo" and self.vector.element not in FLOATS:
            raise VerifyException("uo takes floats")

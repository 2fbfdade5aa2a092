"""Instructions that fill registers, convert lanes, or move values between lanes."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import StringAttr, f16
from xdsl.ir import Attribute
from xdsl.irdl import irdl_op_definition, prop_def
from xdsl.utils.exceptions import VerifyException

from ..keywords import Keyword
from .arithmetic import UnaryOperation
from .base import ComputeOperation
from .types import FLOATS, INTEGERS, VectorType, vector_type

_PART = Keyword("part", ("first", "second"))


class PairOperation(ComputeOperation, ABC):
    part = prop_def(StringAttr)

    SIGNATURE: ClassVar = "vv"
    KEYWORDS: ClassVar = (_PART,)


@irdl_op_definition
class DuplicateOp(ComputeOperation):
    """`svdup_n`: the scalar in every lane."""

    name = "sve.dup"
    SIGNATURE: ClassVar = "x"


@irdl_op_definition
class IndexOp(ComputeOperation):
    """`svindex`: a + i * b in lane i."""

    name = "sve.index"
    SIGNATURE: ClassVar = "xx"
    ELEMENTS: ClassVar = INTEGERS


@irdl_op_definition
class ReinterpretOp(ComputeOperation):
    """`svreinterpret`: the same bits as other lanes. It costs nothing."""

    name = "sve.reinterpret"
    SIGNATURE: ClassVar = "a"


@irdl_op_definition
class ZipOp(PairOperation):
    """`svzip1` or `svzip2`: the lanes of the first or second halves of a and b, in turn."""

    name = "sve.zip"


@irdl_op_definition
class UnzipOp(PairOperation):
    """`svuzp1` or `svuzp2`: the first or second of each pair of lanes, of a and then b."""

    name = "sve.uzp"


@irdl_op_definition
class TransposeOp(PairOperation):
    """`svtrn1` or `svtrn2`: the first or second of each pair of lanes, of a and b in turn."""

    name = "sve.trn"


@irdl_op_definition
class TableOp(ComputeOperation):
    """`svtbl`: lane b[i] of a, or 0 past the last."""

    name = "sve.tbl"
    SIGNATURE: ClassVar = "vu"


@irdl_op_definition
class UnpackOp(ComputeOperation):
    """`svunpklo` or `svunpkhi`: the first or second half of the lanes, extended."""

    name = "sve.unpk"
    part = prop_def(StringAttr)
    SIGNATURE: ClassVar = "h"
    KEYWORDS: ClassVar = (_PART,)
    ELEMENTS: ClassVar = tuple(each for each in INTEGERS if each.bitwidth > 8)


@irdl_op_definition
class ConvertOp(UnaryOperation):
    """`svcvt`: to nearest even, but to an integer it truncates and saturates, and NaN gives 0.

    It works in lanes of the wider type, and the narrower value lies in their low bits. The rest of
    a result's lane is zeros, or for a signed integer its sign.
    """

    name = "sve.cvt"
    SIGNATURE: ClassVar = "pa"

    @property
    def source_element(self) -> Attribute:
        return vector_type(self.operands[1]).element

    @property
    def lane_bytes(self) -> int:
        return max(vector_type(self.operands[1]).lane_bytes, self.vector.lane_bytes)

    def verify_(self) -> None:
        super().verify_()
        pair = self.source_element, self.vector.element
        whole = [VectorType(each).lane_bytes for each in pair if each not in FLOATS]
        if pair[0] == pair[1] or whole[1:] or whole == [1] or (whole == [2] and f16 not in pair):
            raise VerifyException("no instruction converts {} to {}".format(*pair))


@irdl_op_definition
class ReduceOp(ComputeOperation):
    """`svaddv`, `svmaxv`, `svminv`, `svandv`, `svorv` or `sveorv`: the active lanes as a scalar.

    The two halves of the lanes are each reduced likewise, and then combined. An inactive lane
    counts as the identity, which for a sum is +0. A sum of integers wraps.
    """

    name = "sve.reduce"
    kind = prop_def(StringAttr)
    SIGNATURE: ClassVar = "pv"
    KEYWORDS: ClassVar = (Keyword("kind", ("add", "max", "min", "and", "orr", "eor")),)

    @property
    def vector(self) -> VectorType:
        return vector_type(self.operands[-1])

    def verify_result(self) -> None:
        if self.result.type != self.vector.scalar:
            raise VerifyException(f"gives {self.vector.scalar}, not {self.result.type}")
        if self.vector.element in FLOATS and self.kind.data in ("and", "orr", "eor"):
            raise VerifyException(f"{self.kind.data} takes integers")

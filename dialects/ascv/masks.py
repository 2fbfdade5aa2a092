"""Instructions that make masks. They set the first bit of each active lane and no other."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import IndexType, StringAttr
from xdsl.ir import Attribute
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, traits_def
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from ...targets.chips import REGISTER_BYTES
from .base import Keyword, VectorOperation
from .types import MaskType

_WIDTH = Keyword("width", ("b8", "b16", "b32"))
_PREFIXES = tuple(f"vl{lanes}" for lanes in (1, 2, 3, 4, 8, 16, 32, 64, 128))


def width_keyword(lane_bytes: int) -> str:
    return f"b{8 * lane_bytes}"


class MaskOperation(VectorOperation, ABC):
    width = prop_def(StringAttr)
    traits = traits_def(Pure())

    @property
    def lane_bytes(self) -> int:
        return int(self.width.data[1:]) // 8

    @property
    def lanes(self) -> int:
        return REGISTER_BYTES // self.lane_bytes


@irdl_op_definition
class CreateMaskOp(MaskOperation):
    """`CreateMask`: all lanes, none, the lowest half or quarter, or the first n for `vl<n>`."""

    name = "ascv.create_mask"
    mask = result_def(MaskType)
    pattern = prop_def(StringAttr)

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (
        _WIDTH,
        Keyword("pattern", ("all", "none", "half", "quarter", *_PREFIXES)),
    )
    FIXED_RESULTS: ClassVar[tuple[Attribute, ...] | None] = (MaskType(),)

    @property
    def active_lanes(self) -> int:
        named = {"all": self.lanes, "none": 0, "half": self.lanes // 2, "quarter": self.lanes // 4}
        pattern = self.pattern.data
        return named[pattern] if pattern in named else int(pattern[2:])

    def verify_(self) -> None:
        super().verify_()
        if self.active_lanes > self.lanes:
            raise VerifyException(f"{self.width.data} has only {self.lanes} lanes")


@irdl_op_definition
class UpdateMaskOp(MaskOperation):
    """`UpdateMask`: lanes below `count` are active; `rest` is max(count - lanes, 0).

    The count is a `uint32_t`, so the sanitizer reports a negative one.
    """

    name = "ascv.update_mask"
    count = operand_def(IndexType)
    mask = result_def(MaskType)
    rest = result_def(IndexType)

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (_WIDTH,)
    FIXED_RESULTS: ClassVar[tuple[Attribute, ...] | None] = (MaskType(), IndexType())

"""Instructions that make masks from counts and from other masks."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import IndexType, StringAttr
from xdsl.ir import Attribute
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, traits_def
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from ...targets.chips import REGISTER_BYTES
from ..keywords import Keyword
from .base import HALF, WIDTH, VectorOperation, width_in_bytes
from .types import MaskType

_PREFIXES = tuple(f"vl{lanes}" for lanes in (1, 2, 3, 4, 8, 16, 32, 64, 128))


class MaskOperation(VectorOperation, ABC):
    """Sets the first bit of each active lane and, it is assumed, no other."""

    width = prop_def(StringAttr)
    traits = traits_def(Pure())

    @property
    def lane_bytes(self) -> int:
        return width_in_bytes(self.width)

    @property
    def lanes(self) -> int:
        return REGISTER_BYTES // self.lane_bytes


@irdl_op_definition
class CreateMaskOp(MaskOperation):
    """`CreateMask`: all lanes, none, the lowest half or quarter, the first n for `vl<n>`, or the
    multiples of 3 or 4 for `m3` and `m4`."""

    name = "ascv.create_mask"
    mask = result_def(MaskType)
    pattern = prop_def(StringAttr)

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (
        WIDTH,
        Keyword("pattern", ("all", "none", "half", "quarter", *_PREFIXES, "m3", "m4")),
    )
    FIXED_RESULTS: ClassVar[tuple[Attribute, ...] | None] = (MaskType(),)

    @property
    def spacing(self) -> int:
        """The distance from one active lane to the next."""
        return {"m3": 3, "m4": 4}.get(self.pattern.data, 1)

    @property
    def active_lanes(self) -> int:
        if self.spacing > 1:
            return -(-self.lanes // self.spacing)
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

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (WIDTH,)
    FIXED_RESULTS: ClassVar[tuple[Attribute, ...] | None] = (MaskType(), IndexType())


class MaskLogicOperation(VectorOperation, ABC):
    """Masks from masks. It works on all 256 bits, whatever the width of their lanes."""

    traits = traits_def(Pure())

    FIXED_RESULTS: ClassVar[tuple[Attribute, ...] | None] = (MaskType(),)


class MaskUnaryOperation(MaskLogicOperation, ABC):
    source = operand_def(MaskType)
    mask = operand_def(MaskType)
    result = result_def(MaskType)


class MaskBinaryOperation(MaskLogicOperation, ABC):
    lhs = operand_def(MaskType)
    rhs = operand_def(MaskType)
    mask = operand_def(MaskType)
    result = result_def(MaskType)


class MaskHalfOperation(MaskLogicOperation, ABC):
    source = operand_def(MaskType)
    result = result_def(MaskType)
    half = prop_def(StringAttr)

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (HALF,)


class MaskShuffleOperation(MaskLogicOperation, ABC):
    lhs = operand_def(MaskType)
    rhs = operand_def(MaskType)
    first = result_def(MaskType)
    second = result_def(MaskType)
    width = prop_def(StringAttr)

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (WIDTH,)
    FIXED_RESULTS: ClassVar[tuple[Attribute, ...] | None] = (MaskType(), MaskType())

    @property
    def lane_bytes(self) -> int:
        return width_in_bytes(self.width)


@irdl_op_definition
class MaskAndOp(MaskBinaryOperation):
    """`And` on masks: a & b & mask."""

    name = "ascv.mask_and"


@irdl_op_definition
class MaskOrOp(MaskBinaryOperation):
    """`Or` on masks: (a | b) & mask."""

    name = "ascv.mask_or"


@irdl_op_definition
class MaskXorOp(MaskBinaryOperation):
    """`Xor` on masks: (a ^ b) & mask."""

    name = "ascv.mask_xor"


@irdl_op_definition
class MaskNotOp(MaskUnaryOperation):
    """`Not` on masks: ~a & mask."""

    name = "ascv.mask_not"


@irdl_op_definition
class MaskMoveOp(MaskUnaryOperation):
    """`Move` on masks: a & mask."""

    name = "ascv.mask_move"


@irdl_op_definition
class MaskSelectOp(MaskBinaryOperation):
    """`Select` on masks: the bit of a where the mask is set, else that of b."""

    name = "ascv.mask_select"


@irdl_op_definition
class MaskPackOp(MaskHalfOperation):
    """`Pack` on masks: bit 2k goes to bit k of one half. Assumed: the other half is 0."""

    name = "ascv.mask_pack"


@irdl_op_definition
class MaskUnpackOp(MaskHalfOperation):
    """`UnPack` on masks: bit k of one half goes to bit 2k, and the odd bits are 0."""

    name = "ascv.mask_unpack"


@irdl_op_definition
class MaskInterleaveOp(MaskShuffleOperation):
    """`Interleave` on masks: as on registers, with the bits of a lane moving together."""

    name = "ascv.mask_interleave"


@irdl_op_definition
class MaskDeinterleaveOp(MaskShuffleOperation):
    """`DeInterleave` on masks: the even lanes of a then b, and the odd ones."""

    name = "ascv.mask_deinterleave"

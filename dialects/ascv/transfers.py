"""The loads and stores that are Ascend C calls, other than unaligned streams."""

from abc import ABC
from collections.abc import Mapping
from typing import ClassVar

from xdsl.dialects.builtin import IndexType, MemRefType, StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect
from xdsl.utils.exceptions import VerifyException

from ...targets.chips import REGISTER_BYTES
from ..keywords import Keyword
from ..syntax import parse_value, print_parts
from .access import LOAD_MODES, STORE_MODE, AccessOperation, Parsed
from .types import MaskType, RegisterType, Types, integer_register, ui8


class ByteAccessOperation(AccessOperation, ABC):
    """Its operands are in the order of its syntax, except that the buffer comes first."""

    SYNTAX: ClassVar[str]
    """Words and punctuation, with `$name` for each operand."""
    STRIDED: ClassVar[bool] = False
    MODE_BYTES: ClassVar[Mapping[str, tuple[int, ...]]] = {
        "unpack4": (1,),
        "pack4": (1,),
        "per_block": (2, 4),
        "upsample": (1, 2),
        "downsample": (1, 2),
    }

    @property
    def offset(self) -> SSAValue:
        return next(value for value in self.operands if isinstance(value.type, IndexType))

    @property
    def stride(self) -> SSAValue | None:
        return self.operands[-2] if self.STRIDED else None

    @classmethod
    def parse_operands(cls, parser: Parser) -> Parsed:
        found: dict[str, SSAValue] = {}
        for word in cls.SYNTAX.split():
            if word.startswith("$"):
                found[word[1:]] = parse_value(parser)
            else:
                parser.parse_characters(word)
        return [found[name] for name, _ in cls.get_irdl_definition().operands], {}

    def print_operands(self, printer: Printer) -> None:
        for word in self.SYNTAX.split():
            part = getattr(self, word[1:]) if word.startswith("$") else word
            print_parts(printer, "" if word == "," else " ", part)


class ByteLoadOperation(ByteAccessOperation, ABC):
    traits = traits_def(MemoryReadEffect())

    SYNTAX: ClassVar[str] = "$memory + $offset_bytes"


class ByteStoreOperation(ByteAccessOperation, ABC):
    traits = traits_def(MemoryWriteEffect())

    IS_STORE: ClassVar[bool] = True
    FIXED_RESULTS: ClassVar[Types | None] = ()


@irdl_op_definition
class LoadAlignOp(ByteLoadOperation):
    """`LoadAlign`, which takes no mask. Its modes are `DIST_NORM`, `DIST_BRC_*`, `DIST_UNPACK_*`,
    `DIST_UNPACK4_B8`, `DIST_E2B_*`, and three more:

    block (`DIST_BLK`): one block, 8 times
    upsample (`DIST_US_*`): r[i] = x[i div 2]
    downsample (`DIST_DS_*`): r[i] = x[2i]; that it keeps the even ones is assumed
    """

    name = "ascv.load_align"
    memory = operand_def(MemRefType)
    offset_bytes = operand_def(IndexType)
    result = result_def(RegisterType)
    mode = prop_def(StringAttr)

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (
        Keyword("mode", (*LOAD_MODES, "block", "upsample", "downsample"), "norm"),
    )


@irdl_op_definition
class StoreAlignOp(ByteStoreOperation):
    """`StoreAlign` with `DIST_NORM`, `DIST_PACK_*`, `DIST_PACK4_B32` or `DIST_FIRST_ELEMENT_*`.

    Inactive lanes leave memory alone.
    """

    name = "ascv.store_align"
    memory = operand_def(MemRefType)
    value = operand_def(RegisterType)
    offset_bytes = operand_def(IndexType)
    mask = operand_def(MaskType)
    mode = prop_def(StringAttr)

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (STORE_MODE,)
    SYNTAX: ClassVar[str] = "$value , $memory + $offset_bytes , $mask"


@irdl_op_definition
class LoadDeinterleaveOp(ByteLoadOperation):
    """`LoadAlign` with `DIST_DINTLV_*`: x[2i] in one register, and x[2i + 1] in the other."""

    name = "ascv.load_deinterleave"
    memory = operand_def(MemRefType)
    offset_bytes = operand_def(IndexType)
    even = result_def(RegisterType)
    odd = result_def(RegisterType)

    MODE: ClassVar[str] = "deinterleave"

    def verify_(self) -> None:
        super().verify_()
        if self.odd.type != self.even.type:
            raise VerifyException(f"expected {self.even.type}, found {self.odd.type}")


@irdl_op_definition
class StoreInterleaveOp(ByteStoreOperation):
    """`StoreAlign` with `DIST_INTLV_*`: x[2i] = a[i] and x[2i + 1] = b[i], whatever the mask."""

    name = "ascv.store_interleave"
    memory = operand_def(MemRefType)
    even = operand_def(RegisterType)
    odd = operand_def(RegisterType)
    offset_bytes = operand_def(IndexType)
    mask = operand_def(MaskType)

    MODE: ClassVar[str] = "interleave"
    SYNTAX: ClassVar[str] = "$even , $odd , $memory + $offset_bytes , $mask"

    def verify_(self) -> None:
        super().verify_()
        if self.odd.type != self.even.type:
            raise VerifyException(f"expected {self.even.type}, found {self.odd.type}")


@irdl_op_definition
class LoadBlocksOp(ByteLoadOperation):
    """`LoadAlign` with `DATA_BLOCK_COPY`: block j lies j * stride blocks past the offset.

    A block with any active lane is read whole, and the others become 0.
    """

    name = "ascv.load_blocks"
    memory = operand_def(MemRefType)
    offset_bytes = operand_def(IndexType)
    stride_blocks = operand_def(IndexType)
    mask = operand_def(MaskType)
    result = result_def(RegisterType)

    STRIDED: ClassVar[bool] = True
    SYNTAX: ClassVar[str] = "$memory + $offset_bytes stride $stride_blocks , $mask"


@irdl_op_definition
class StoreBlocksOp(ByteStoreOperation):
    """`StoreAlign` with `DATA_BLOCK_COPY`: block j goes j * stride blocks past the offset.

    Inactive lanes leave memory alone, within a block too.
    """

    name = "ascv.store_blocks"
    memory = operand_def(MemRefType)
    value = operand_def(RegisterType)
    offset_bytes = operand_def(IndexType)
    stride_blocks = operand_def(IndexType)
    mask = operand_def(MaskType)

    STRIDED: ClassVar[bool] = True
    SYNTAX: ClassVar[str] = "$value , $memory + $offset_bytes stride $stride_blocks , $mask"


class IndexedOperation(ByteAccessOperation, ABC):
    """An unsigned register says where each part goes. It stands just before the mask."""

    @property
    def index_register(self) -> SSAValue:
        return self.operands[-2]

    @property
    def index_bytes(self) -> int:
        return self.mask_lane_bytes

    @property
    def mode_name(self) -> str:
        """Bytes have an index for every second lane."""
        if self.register.lane_bytes > 1:
            return "norm"
        return "pack" if self.IS_STORE else "unpack"

    def verify_(self) -> None:
        super().verify_()
        expected, found = integer_register(self.index_bytes, signed=False), self.index_register.type
        if found != expected:
            raise VerifyException(f"its index must be {expected}, not {found}")


@irdl_op_definition
class GatherOp(IndexedOperation, ByteLoadOperation):
    """`Gather`: x[index[i]], and 0 in an inactive lane. Bytes land in lane 2i, next to a 0."""

    name = "ascv.gather"
    memory = operand_def(MemRefType)
    offset_bytes = operand_def(IndexType)
    index = operand_def(RegisterType)
    mask = operand_def(MaskType)
    result = result_def(RegisterType)

    SYNTAX: ClassVar[str] = "$memory + $offset_bytes index $index , $mask"


@irdl_op_definition
class ScatterOp(IndexedOperation, ByteStoreOperation):
    """`Scatter`: x[index[i]] = r[i] for each active lane, or r[2i] for bytes.

    Any of the lanes with one index may win, so the element is poison unless they agree.
    """

    name = "ascv.scatter"
    memory = operand_def(MemRefType)
    value = operand_def(RegisterType)
    offset_bytes = operand_def(IndexType)
    index = operand_def(RegisterType)
    mask = operand_def(MaskType)

    SYNTAX: ClassVar[str] = "$value , $memory + $offset_bytes index $index , $mask"


@irdl_op_definition
class GatherBlocksOp(IndexedOperation, ByteLoadOperation):
    """`GatherB`: block j lies index[j] bytes past the offset.

    Assumed: the mask enables blocks as it does for `ascv.load_blocks`.
    """

    name = "ascv.gather_blocks"
    memory = operand_def(MemRefType)
    offset_bytes = operand_def(IndexType)
    index = operand_def(RegisterType)
    mask = operand_def(MaskType)
    result = result_def(RegisterType)

    SYNTAX: ClassVar[str] = "$memory + $offset_bytes index $index , $mask"

    @property
    def index_bytes(self) -> int:
        return 4

    @property
    def mode_name(self) -> str:
        return "norm"


class MaskAccessOperation(ByteAccessOperation, ABC):
    """Moves the bits of a mask, 8 to a byte, the least significant first."""

    @property
    def register(self) -> RegisterType:
        return RegisterType(ui8)

    @property
    def governing_mask(self) -> SSAValue | None:
        return None

    @property
    def elements(self) -> int:
        whole = REGISTER_BYTES // 8
        return {"norm": whole, "downsample": 2 * whole}.get(self.mode_name, whole // 2)


@irdl_op_definition
class LoadMaskOp(MaskAccessOperation, ByteLoadOperation):
    """`LoadAlign` of a mask: bit k is bit k of memory, or k div 2 (`DIST_US`) or 2k (`DIST_DS`)."""

    name = "ascv.load_mask"
    memory = operand_def(MemRefType)
    offset_bytes = operand_def(IndexType)
    result = result_def(MaskType)
    mode = prop_def(StringAttr)

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (
        Keyword("mode", ("norm", "upsample", "downsample"), "norm"),
    )
    FIXED_RESULTS: ClassVar[Types | None] = (MaskType(),)


@irdl_op_definition
class StoreMaskOp(MaskAccessOperation, ByteStoreOperation):
    """`StoreAlign` of a mask: bit k of memory is its bit k, or its bit 2k (`DIST_PACK`)."""

    name = "ascv.store_mask"
    memory = operand_def(MemRefType)
    value = operand_def(MaskType)
    offset_bytes = operand_def(IndexType)
    mode = prop_def(StringAttr)

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (Keyword("mode", ("norm", "pack"), "norm"),)
    SYNTAX: ClassVar[str] = "$value , $memory + $offset_bytes"

"""Unaligned loads and stores. The unaligned register is a value that each step passes on."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import IndexType, MemRefType, StringAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, result_def, traits_def
from xdsl.traits import Pure

from ...targets.chips import REGISTER_BYTES
from ..keywords import Keyword
from .base import VectorOperation, width_in_bytes
from .transfers import ByteAccessOperation, ByteLoadOperation, ByteStoreOperation
from .types import LoadStreamType, MaskType, RegisterType, StoreStreamType, Types, ui8

MAX_LIVE_STREAMS = 4
"""Of each kind. Unaligned registers do not spill: the vendor's compiler stops with an error."""


class StreamOperation(ByteAccessOperation, ABC):
    """Its offset need only be a multiple of the element."""

    @property
    def register(self) -> RegisterType:
        types = (*self.operand_types, *self.result_types)
        return next((t for t in types if isinstance(t, RegisterType)), RegisterType(ui8))

    @property
    def governing_mask(self) -> SSAValue | None:
        return None

    @property
    def alignment_bytes(self) -> int:
        return self.register.lane_bytes


@irdl_op_definition
class LoadUnalignPreOp(StreamOperation, ByteLoadOperation):
    """`LoadUnAlignPre`: starts a stream by reading the block that holds the offset."""

    name = "ascv.load_unalign_pre"
    memory = operand_def(MemRefType)
    offset_bytes = operand_def(IndexType)
    primed = result_def(LoadStreamType)

    FIXED_RESULTS: ClassVar[Types | None] = (LoadStreamType(),)


@irdl_op_definition
class LoadUnalignOp(StreamOperation, ByteLoadOperation):
    """`LoadUnAlign`: r[i] = x[i]. The stream gives the first block, and takes the ninth.

    The sanitizer reports a stream that does not stand in the block of the offset.
    """

    name = "ascv.load_unalign"
    memory = operand_def(MemRefType)
    offset_bytes = operand_def(IndexType)
    stream = operand_def(LoadStreamType)
    result = result_def(RegisterType)
    advanced = result_def(LoadStreamType)

    SYNTAX: ClassVar[str] = "$memory + $offset_bytes , $stream"

    @classmethod
    def results_for(cls, type_: Attribute) -> Types:
        return type_, LoadStreamType()


@irdl_op_definition
class EmptyStreamOp(VectorOperation):
    """The declaration of an `UnalignRegForStore`: a stream that holds nothing yet."""

    name = "ascv.empty_stream"
    result = result_def(StoreStreamType)
    traits = traits_def(Pure())

    FIXED_RESULTS: ClassVar[Types | None] = (StoreStreamType(),)


@irdl_op_definition
class StoreUnalignOp(StreamOperation, ByteStoreOperation):
    """`StoreUnAlign`: x[i] = r[i] for i below the count, from where the stream stands.

    The bytes past the last whole block stay in the stream, and are poison in memory until a later
    step writes them.
    """

    name = "ascv.store_unalign"
    memory = operand_def(MemRefType)
    value = operand_def(RegisterType)
    offset_bytes = operand_def(IndexType)
    count = operand_def(IndexType)
    stream = operand_def(StoreStreamType)
    advanced = result_def(StoreStreamType)

    SYNTAX: ClassVar[str] = "$value , $memory + $offset_bytes count $count , $stream"
    FIXED_RESULTS: ClassVar[Types | None] = (StoreStreamType(),)


@irdl_op_definition
class StoreMaskUnalignOp(StreamOperation, ByteStoreOperation):
    """`StoreUnAlign` of a mask: appends one bit for each lane, so 16 B for b16 and 8 B for b32."""

    name = "ascv.store_mask_unalign"
    memory = operand_def(MemRefType)
    value = operand_def(MaskType)
    offset_bytes = operand_def(IndexType)
    stream = operand_def(StoreStreamType)
    advanced = result_def(StoreStreamType)
    width = prop_def(StringAttr)

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (Keyword("width", ("b16", "b32")),)
    SYNTAX: ClassVar[str] = "$value , $memory + $offset_bytes , $stream"
    FIXED_RESULTS: ClassVar[Types | None] = (StoreStreamType(),)

    @property
    def lane_bytes(self) -> int:
        return width_in_bytes(self.width)

    @property
    def elements(self) -> int:
        return REGISTER_BYTES // self.lane_bytes // 8

    @property
    def alignment_bytes(self) -> int:
        return self.elements


@irdl_op_definition
class StoreUnalignPostOp(StreamOperation, ByteStoreOperation):
    """`StoreUnAlignPost`: writes the bytes that the stream holds, which end at the offset."""

    name = "ascv.store_unalign_post"
    memory = operand_def(MemRefType)
    offset_bytes = operand_def(IndexType)
    stream = operand_def(StoreStreamType)

    SYNTAX: ClassVar[str] = "$memory + $offset_bytes , $stream"

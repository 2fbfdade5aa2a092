"""Loads, stores and hints. An address is a whole buffer and an offset in bytes.

They happen in program order, need no alignment beyond their element's, and touch nothing in
inactive lanes. The buffer's own element type does not matter.
"""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import IntegerAttr, MemRefType, StringAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def, result_def, traits_def
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect, Pure
from xdsl.utils.exceptions import VerifyException

from ..keywords import Keyword
from ..memory import GLOBAL_MEMORY, name_of, space_of
from ..syntax import print_parts
from .base import Instruction
from .types import FLOATS, LANE_TYPES, VectorType, vector_type

_WIDE = tuple(each for each in LANE_TYPES if VectorType(each).lane_bytes >= 4)


def _verify_whole(buffer: SSAValue) -> None:
    is_view = getattr(buffer.owner, "name", "").endswith(("view", "_shape", "cast"))
    if is_view or space_of(buffer) != GLOBAL_MEMORY:
        raise VerifyException(f"%{name_of(buffer)} must be a whole buffer in main memory")


class AddressOperation(Instruction, ABC):
    @property
    def buffer(self) -> SSAValue:
        return self.operands[self.SIGNATURE.index("m")]

    @property
    def offset_bytes(self) -> SSAValue:
        return self.operands[self.SIGNATURE.index("o")]

    def print_operands(self, printer: Printer) -> None:
        for position, (letter, value) in enumerate(zip(self.SIGNATURE, self.operands, strict=True)):
            print_parts(printer, " + " if letter == "o" else ", " if position else " ", value)

    def verify_(self) -> None:
        super().verify_()
        _verify_whole(self.buffer)


class AccessOperation(AddressOperation, ABC):
    """With `bytes 2` an element takes so many in memory; integer lanes extend or truncate it."""

    bytes = opt_prop_def(IntegerAttr)

    COUNTS: ClassVar[tuple[str, ...]] = ("bytes",)
    IS_STORE: ClassVar[bool] = False

    @property
    def element_bytes(self) -> int:
        return self.lane_bytes if self.bytes is None else self.bytes.value.data

    @property
    def element_count(self) -> int:
        """In memory, if all lanes are active."""
        return self.vector.lanes

    def verify_result(self) -> None:
        self.expected_type("v")
        if self.bytes is not None and (
            self.vector.element in FLOATS
            or self.element_bytes not in (1, 2, 4)
            or self.element_bytes >= self.lane_bytes
        ):
            raise VerifyException("bytes is 1, 2 or 4, and less than an integer lane has")


class LoadOperation(AccessOperation, ABC):
    """Inactive lanes become 0."""

    result = result_def(VectorType)
    traits = traits_def(MemoryReadEffect())


class StoreOperation(AccessOperation, ABC):
    traits = traits_def(MemoryWriteEffect())

    FIXED_RESULTS: ClassVar[tuple[Attribute, ...] | None] = ()
    IS_STORE: ClassVar[bool] = True

    @property
    def vector(self) -> VectorType:
        return vector_type(self.operands[-1])


@irdl_op_definition
class LoadOp(LoadOperation):
    """`svld1`: consecutive elements."""

    name = "sve.ld1"
    SIGNATURE: ClassVar = "pmo"


@irdl_op_definition
class BroadcastOp(LoadOperation):
    """`svdup_n` of an element in memory, which compilers make one LD1R."""

    name = "sve.ld1r"
    SIGNATURE: ClassVar = "mo"

    @property
    def element_count(self) -> int:
        return 1


@irdl_op_definition
class GatherOp(LoadOperation):
    """`svld1_gather_index`: lane i takes the element that lies index[i] past the address."""

    name = "sve.gather"
    SIGNATURE: ClassVar = "pmos"
    ELEMENTS: ClassVar = _WIDE


@irdl_op_definition
class StoreOp(StoreOperation):
    """`svst1`: consecutive elements."""

    name = "sve.st1"
    SIGNATURE: ClassVar = "pmov"


@irdl_op_definition
class ScatterOp(StoreOperation):
    """`svst1_scatter_index`, with the indices before the values. The last of equal ones wins."""

    name = "sve.scatter"
    SIGNATURE: ClassVar = "pmosv"
    ELEMENTS: ClassVar = _WIDE


@irdl_op_definition
class PrefetchOp(AddressOperation):
    """`__builtin_prefetch`, which is a PRFM. It changes no result, and may name any address."""

    name = "sve.prefetch"
    cache = prop_def(StringAttr)
    purpose = prop_def(StringAttr)
    traits = traits_def(MemoryWriteEffect())  # So that nothing drops it.

    SIGNATURE: ClassVar = "mo"
    KEYWORDS: ClassVar = (Keyword("cache", ("l1", "l2")), Keyword("purpose", ("load", "store")))
    FIXED_RESULTS: ClassVar[tuple[Attribute, ...] | None] = ()


@irdl_op_definition
class TagOp(Instruction):
    """The same buffer, through pointers with `tag` in their top byte. It changes no result.

    By Fujitsu's HPC extension (1.1.5, 1.3.2), bits 1:0 of the tag are the sector in L1, and bit 0
    that in L2. Bit 6 turns hardware prefetch off for L1 and bit 5 for L2, and bit 4 lets software
    prefetches be dropped. Bits 3:2 must be 0. Bit 7 picks system registers, which we never set.
    """

    name = "sve.tag"
    result = result_def(MemRefType)
    tag = prop_def(IntegerAttr)
    traits = traits_def(Pure())

    SIGNATURE: ClassVar = "m"
    COUNTS: ClassVar = ("tag",)

    def verify_result(self) -> None:
        _verify_whole(self.operands[0])
        if self.result.type != self.operands[0].type:
            raise VerifyException("gives the type of its operand")
        if self.tag.value.data & ~0b0111_0011:
            raise VerifyException("a tag may have only bits 0, 1, 4, 5 and 6")

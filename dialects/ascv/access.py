"""Loads and stores between registers and UB.

`ascv.load` and `ascv.store` take logical indices and happen in program order. The others are
Ascend C calls: they take byte offsets, and only barriers order them.
"""

from abc import ABC
from collections.abc import Mapping, Sequence
from typing import ClassVar

from xdsl.dialects.builtin import IndexType, IntegerAttr, MemRefType, StringAttr, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect
from xdsl.utils.exceptions import VerifyException

from ...targets.chips import BLOCK_BYTES
from ..asc import verify_whole_buffer
from ..memory import memref_type, name_of, space_of
from ..syntax import parse_value, parse_value_after, print_parts
from .base import Keyword, VectorOperation
from .types import MaskType, RegisterType, register_type

Parsed = tuple[list[SSAValue], Mapping[str, Attribute]]

_LOAD_MODE = Keyword("mode", ("norm", "broadcast", "unpack"), "norm")
_STORE_MODE = Keyword("mode", ("norm", "pack"), "norm")


class AccessOperation(VectorOperation, ABC):
    """The modes: `norm` moves every lane; `broadcast` loads one element into all of them;
    `unpack` loads into the even lanes and zeroes the odd ones; `pack` stores the even lanes."""

    @property
    def buffer(self) -> SSAValue:
        return self.operands[0]

    @property
    def is_store(self) -> bool:
        return not self.results

    @property
    def register(self) -> RegisterType:
        return register_type(self.operands[1] if self.is_store else self.results[0])

    @property
    def mode_name(self) -> str:
        mode = self.properties.get("mode")
        return mode.data if isinstance(mode, StringAttr) else "norm"

    @property
    def governing_mask(self) -> SSAValue | None:
        return next((value for value in self.operands if isinstance(value.type, MaskType)), None)

    @property
    def elements(self) -> int:
        """How many elements of memory the access covers."""
        lanes = self.register.lanes
        return {"norm": lanes, "broadcast": 1}.get(self.mode_name, lanes // 2)

    @property
    def mask_lane_bytes(self) -> int:
        """How many bits of the mask belong to each element in memory."""
        return self.register.lane_bytes * (2 if self.mode_name == "pack" else 1)

    @property
    def alignment_bytes(self) -> int:
        return self.register.lane_bytes if self.mode_name == "broadcast" else BLOCK_BYTES

    def verify_(self) -> None:
        super().verify_()
        if space_of(self.buffer) != "ub":
            raise VerifyException(
                f"registers reach only UB, and %{name_of(self.buffer)} is in "
                f"{space_of(self.buffer)}; copy it to a buffer in #asc.ub"
            )
        verify_whole_buffer(self.buffer)
        if self.mode_name in ("pack", "unpack") and self.register.lane_bytes > 2:
            raise VerifyException(f"{self.mode_name} moves 8- or 16-bit elements")


def _parse_start(parser: Parser) -> tuple[list[SSAValue], int]:
    """`[%r:, %c]`. The colon marks the axis that the lanes run along; the default is the last."""
    start = parser.pos
    entries = parser.parse_comma_separated_list(
        parser.Delimiter.SQUARE,
        lambda: (parse_value(parser), parser.parse_optional_punctuation(":")),
    )
    marked = [axis for axis, (_, colon) in enumerate(entries) if colon]
    if len(marked) > 1:
        parser.raise_error("lanes run along one axis, so only one index takes a colon", start)
    return [index for index, _ in entries], marked[0] if marked else len(entries) - 1


class LogicalAccessOperation(AccessOperation, ABC):
    lane_axis = prop_def(IntegerAttr)

    FIRST_INDEX: ClassVar[int]

    @property
    def axis(self) -> int:
        return self.lane_axis.value.data

    @property
    def starts(self) -> list[Sequence[SSAValue]]:
        """The indices of the first lane of each part of the register."""
        indices, rank = self.operands[self.FIRST_INDEX :], memref_type(self.buffer).get_num_dims()
        return [indices[first : first + rank] for first in range(0, len(indices), rank)]

    def print_starts(self, printer: Printer) -> None:
        for part, start in enumerate(self.starts):
            print_parts(printer, " and " if part else self.buffer, "[")
            for axis, index in enumerate(start):
                print_parts(printer, ", " if axis else "", index, ":" if axis == self.axis else "")
            printer.print_string("]")

    def verify_(self) -> None:
        super().verify_()
        type_, name = memref_type(self.buffer), name_of(self.buffer)
        rank, count = type_.get_num_dims(), len(self.operands) - self.FIRST_INDEX
        may_split = self.is_store and self.mode_name == "norm"
        if rank == 0 or (count != rank and not (may_split and count == 2 * rank)):
            raise VerifyException(f"has {count} indices for %{name}, which has {rank} axes")
        if not 0 <= self.axis < rank:
            raise VerifyException(f"%{name} has no axis {self.axis}")
        if type_.element_type != self.register.element:
            raise VerifyException(
                f"%{name} holds {type_.element_type}, but the register {self.register.element}"
            )


@irdl_op_definition
class LoadOp(LogicalAccessOperation):
    """`ascv.load %s[%r:, %c]`: consecutive elements along one axis.

    Lanes past the room that the layout has on that axis are poison.
    """

    name = "ascv.load"
    memory = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    result = result_def(RegisterType)
    mode = prop_def(StringAttr)
    traits = traits_def(MemoryReadEffect())

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (_LOAD_MODE,)
    FIRST_INDEX: ClassVar[int] = 1

    @classmethod
    def parse_operands(cls, parser: Parser) -> Parsed:
        buffer = parse_value(parser)
        indices, axis = _parse_start(parser)
        return [buffer, *indices], {"lane_axis": IntegerAttr(axis, i64)}

    def print_operands(self, printer: Printer) -> None:
        printer.print_string(" ")
        self.print_starts(printer)


@irdl_op_definition
class StoreOp(LogicalAccessOperation):
    """`ascv.store %x, %p[%r:, %c], %mask`: the active lanes, along one axis.

    `%p[%r:, %c] and [%r:, %d]` sends the two halves of the register to two places.
    """

    name = "ascv.store"
    memory = operand_def(MemRefType)
    value = operand_def(RegisterType)
    mask = operand_def(MaskType)
    indices = var_operand_def(IndexType)
    mode = prop_def(StringAttr)
    traits = traits_def(MemoryWriteEffect())

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (_STORE_MODE,)
    FIXED_RESULTS: ClassVar[tuple[Attribute, ...] | None] = ()
    FIRST_INDEX: ClassVar[int] = 3

    @classmethod
    def parse_operands(cls, parser: Parser) -> Parsed:
        value, buffer = parse_value(parser), parse_value_after(parser, ",")
        indices, axis = _parse_start(parser)
        if parser.parse_optional_keyword("and"):
            start = parser.pos
            second, second_axis = _parse_start(parser)
            if (len(second), second_axis) != (len(indices), axis):
                parser.raise_error("both halves need the same axes and the same colon", start)
            indices += second
        mask = parse_value_after(parser, ",")
        return [buffer, value, mask, *indices], {"lane_axis": IntegerAttr(axis, i64)}

    def print_operands(self, printer: Printer) -> None:
        print_parts(printer, " ", self.value, ", ")
        self.print_starts(printer)
        print_parts(printer, ", ", self.mask)


class ByteAccessOperation(AccessOperation, ABC):
    """`[%value,] %buffer + %offset [stride %blocks] [, %mask]`, with operands in that order
    except that the buffer comes first."""

    STRIDED: ClassVar[bool] = False

    @property
    def offset(self) -> SSAValue:
        return self.operands[2 if self.is_store else 1]

    @property
    def stride(self) -> SSAValue | None:
        return self.operands[-2] if self.STRIDED else None

    @classmethod
    def parse_operands(cls, parser: Parser) -> Parsed:
        is_store = cls.FIXED_RESULTS == ()
        operands = [parse_value(parser)]
        if is_store:
            operands.insert(0, parse_value_after(parser, ","))
        operands.append(parse_value_after(parser, "+"))
        if cls.STRIDED:
            operands.append(parse_value_after(parser, "stride"))
        if is_store or cls.STRIDED:
            operands.append(parse_value_after(parser, ","))
        return operands, {}

    def print_operands(self, printer: Printer) -> None:
        if self.is_store:
            print_parts(printer, " ", self.operands[1], ",")
        print_parts(printer, " ", self.buffer, " + ", self.offset)
        if self.stride is not None:
            print_parts(printer, " stride ", self.stride)
        if self.governing_mask is not None:
            print_parts(printer, ", ", self.governing_mask)


@irdl_op_definition
class LoadAlignOp(ByteAccessOperation):
    """`LoadAlign` with `DIST_NORM`, `DIST_BRC_*` or `DIST_UNPACK_*`. It takes no mask."""

    name = "ascv.load_align"
    memory = operand_def(MemRefType)
    offset_bytes = operand_def(IndexType)
    result = result_def(RegisterType)
    mode = prop_def(StringAttr)
    traits = traits_def(MemoryReadEffect())

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (_LOAD_MODE,)


@irdl_op_definition
class StoreAlignOp(ByteAccessOperation):
    """`StoreAlign` with `DIST_NORM` or `DIST_PACK_*`. Inactive lanes leave memory alone."""

    name = "ascv.store_align"
    memory = operand_def(MemRefType)
    value = operand_def(RegisterType)
    offset_bytes = operand_def(IndexType)
    mask = operand_def(MaskType)
    mode = prop_def(StringAttr)
    traits = traits_def(MemoryWriteEffect())

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (_STORE_MODE,)
    FIXED_RESULTS: ClassVar[tuple[Attribute, ...] | None] = ()


@irdl_op_definition
class LoadBlocksOp(ByteAccessOperation):
    """`LoadAlign` with `DATA_BLOCK_COPY`: block j lies j * stride blocks past the offset.

    A block with any active lane is read whole, and the others become 0.
    """

    name = "ascv.load_blocks"
    memory = operand_def(MemRefType)
    offset_bytes = operand_def(IndexType)
    stride_blocks = operand_def(IndexType)
    mask = operand_def(MaskType)
    result = result_def(RegisterType)
    traits = traits_def(MemoryReadEffect())

    STRIDED: ClassVar[bool] = True


@irdl_op_definition
class StoreBlocksOp(ByteAccessOperation):
    """`StoreAlign` with `DATA_BLOCK_COPY`: block j goes j * stride blocks past the offset.

    What a partly active block does is not documented, so the sanitizer reports one.
    """

    name = "ascv.store_blocks"
    memory = operand_def(MemRefType)
    value = operand_def(RegisterType)
    offset_bytes = operand_def(IndexType)
    stride_blocks = operand_def(IndexType)
    mask = operand_def(MaskType)
    traits = traits_def(MemoryWriteEffect())

    STRIDED: ClassVar[bool] = True
    FIXED_RESULTS: ClassVar[tuple[Attribute, ...] | None] = ()

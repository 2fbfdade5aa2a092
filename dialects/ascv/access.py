"""What loads and stores share, and the two that take logical indices.

`ascv.load` and `ascv.store` happen in program order. The others are Ascend C calls: they take byte
offsets, and only barriers order them.
"""

from abc import ABC
from collections.abc import Mapping, Sequence
from typing import ClassVar

from xdsl.dialects.builtin import IndexType, IntegerAttr, MemRefType, StringAttr, i1, i8, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect
from xdsl.utils.exceptions import VerifyException

from ...targets.chips import BLOCK_BYTES, REGISTER_BLOCKS
from ..asc import verify_whole_buffer
from ..keywords import Keyword
from ..memory import function_of, is_buffer, is_dynamic_row_major, memref_type, name_of, space_of
from ..syntax import parse_value, parse_value_after, print_parts
from .base import VectorOperation
from .types import MaskType, RegisterType

Parsed = tuple[list[SSAValue], Mapping[str, Attribute]]

LOAD_MODES = ("norm", "broadcast", "unpack", "unpack4", "per_block")
STORE_MODE = Keyword("mode", ("norm", "pack", "pack4", "first"), "norm")

_SPACING = {"unpack": 2, "pack": 2, "unpack4": 4, "pack4": 4}


def is_pointer(buffer: SSAValue) -> bool:
    """An argument such as `memref<?xf32, #asc.ub>`: a `__ubuf__` pointer, sized by its caller."""
    if not is_buffer(buffer) or function_of(buffer) is None or space_of(buffer) != "ub":
        return False
    return is_dynamic_row_major(buffer) and memref_type(buffer).get_num_dims() == 1


class AccessOperation(VectorOperation, ABC):
    """With x for memory and r for the register, the modes are:

    norm: r[i] is x[i]                        first: x[0] = r[0], whatever the mask
    unpack, pack: r[2i] is x[i]               broadcast: r[i] = x[0]
    unpack4, pack4: r[4i] is x[i]             per_block: all of block j is x[j]

    An unpacking load zeroes the other lanes.
    """

    IS_STORE: ClassVar[bool] = False
    MODE: ClassVar[str] = "norm"
    """The mode of an op that has no choice."""
    MODE_BYTES: ClassVar[Mapping[str, tuple[int, ...]]] = {}
    """The widths of element that a mode takes, unless it takes all."""

    @property
    def buffer(self) -> SSAValue:
        return self.operands[0]

    @property
    def is_store(self) -> bool:
        return self.IS_STORE

    @property
    def register(self) -> RegisterType:
        """The type of the lanes that move."""
        types = self.operand_types if self.IS_STORE else self.result_types
        return next(type_ for type_ in types if isinstance(type_, RegisterType))

    @property
    def mode_name(self) -> str:
        mode = self.properties.get("mode")
        return mode.data if isinstance(mode, StringAttr) else self.MODE

    @property
    def governing_mask(self) -> SSAValue | None:
        if self.mode_name in ("first", "interleave"):
            return None
        return next((value for value in self.operands if isinstance(value.type, MaskType)), None)

    @property
    def spacing(self) -> int:
        """The distance in lanes from one element of memory to the next."""
        return _SPACING.get(self.mode_name, 1)

    @property
    def elements(self) -> int:
        """How many elements of memory the access covers."""
        register, mode = self.register, self.mode_name
        if mode in ("downsample", "interleave", "deinterleave"):
            return 2 * register.lanes
        return {
            "broadcast": 1,
            "first": 1,
            "per_block": REGISTER_BLOCKS,
            "block": BLOCK_BYTES // register.lane_bytes,
            "upsample": register.lanes // 2,
        }.get(mode, register.lanes // self.spacing)

    @property
    def mask_lane_bytes(self) -> int:
        """How many bits of the mask belong to each element in memory."""
        return self.register.lane_bytes * self.spacing

    @property
    def alignment_bytes(self) -> int:
        return min(self.elements * self.register.lane_bytes, BLOCK_BYTES)

    def verify_(self) -> None:
        super().verify_()
        if space_of(self.buffer) != "ub":
            raise VerifyException(
                f"registers reach only UB, and %{name_of(self.buffer)} is in "
                f"{space_of(self.buffer)}; copy it to a buffer in #asc.ub"
            )
        if isinstance(self, LogicalAccessOperation) or not is_pointer(self.buffer):
            verify_whole_buffer(self.buffer)
        widths = self.MODE_BYTES.get(self.mode_name)
        if widths is not None and self.register.lane_bytes not in widths:
            bits = "- or ".join(str(8 * width) for width in widths)
            raise VerifyException(f"{self.mode_name} moves {bits}-bit elements")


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
    MODE_BYTES: ClassVar[Mapping[str, tuple[int, ...]]] = {
        "unpack": (1, 2),
        "pack": (1, 2),
        "unpack4": (1,),
        "pack4": (1,),
        "per_block": (2, 4),
    }

    def _count(self, word: str) -> int:
        count = self.properties.get(word)
        return count.value.data if isinstance(count, IntegerAttr) else 1

    @property
    def index_step(self) -> int:
        """The number after `every`."""
        return self._count("every")

    @property
    def repeats(self) -> int:
        """The number after `repeat`."""
        return self._count("repeat")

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
        held, element = type_.element_type, self.register.element
        if held != element and (held, element) != (i1, i8):  # A boolean is a byte, 0 or 1.
            raise VerifyException(f"%{name} holds {held}, but the register {element}")


@irdl_op_definition
class LoadOp(LogicalAccessOperation):
    """`ascv.load %s[%r:, %c]`: consecutive elements along one axis.

    With `every k` element i has index c + k*i, and with `repeat k` index (c + i) div k.
    Lanes past the room that the layout has on that axis are poison.
    """

    name = "ascv.load"
    memory = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    result = result_def(RegisterType)
    mode = prop_def(StringAttr)
    every = opt_prop_def(IntegerAttr)
    repeat = opt_prop_def(IntegerAttr)
    traits = traits_def(MemoryReadEffect())

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (Keyword("mode", LOAD_MODES, "norm"),)
    COUNTS: ClassVar[tuple[str, ...]] = ("every", "repeat")
    FIRST_INDEX: ClassVar[int] = 1

    @classmethod
    def parse_operands(cls, parser: Parser) -> Parsed:
        buffer = parse_value(parser)
        indices, axis = _parse_start(parser)
        return [buffer, *indices], {"lane_axis": IntegerAttr(axis, i64)}

    def print_operands(self, printer: Printer) -> None:
        printer.print_string(" ")
        self.print_starts(printer)

    def verify_(self) -> None:
        super().verify_()
        words = [word for word in self.COUNTS if word in self.properties]
        if len(words) > 1:
            raise VerifyException("takes every or repeat, not both")
        for word in words:
            if self.mode_name in ("broadcast", "per_block"):
                raise VerifyException(f"{self.mode_name} takes no {word}")
            if not 1 <= self._count(word) < 2**15:
                raise VerifyException(f"{word} must be from 1 to {2**15 - 1}")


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

    KEYWORDS: ClassVar[tuple[Keyword, ...]] = (STORE_MODE,)
    IS_STORE: ClassVar[bool] = True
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

"""What all memory-based instructions share: `op keyword places, scalar extent : type`.

    ascm.adds %y + %at [%block, %repeat], %x + %at [%block, %repeat], %s repeats %r mask %n : f32
    ascm.adds %y + %at, %x + %at, %s count %n : f32

The first is Ascend C's call with a mask, repeats and strides; `bits %low, %high` may stand for
`mask`. The second is its call with a count, which runs over adjacent elements in count mode.
"""

from abc import ABC
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Self, TypeAlias, cast

from xdsl.dialects.builtin import IndexType, IntegerType, StringAttr, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation, prop_def, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryReadEffect, MemoryWriteEffect
from xdsl.utils.exceptions import VerifyException

from ...targets.chips import BLOCK_BYTES, MAX_SHORT_STRIDE, REGISTER_BLOCKS, REGISTER_BYTES
from ..asc import verify_in_vector_function, verify_whole_buffer
from ..keywords import Keyword
from ..memory import is_buffer, name_of, space_of, width_bytes
from ..syntax import (
    parse_choice,
    parse_value,
    parse_value_after,
    print_parts,
)

Masking: TypeAlias = Literal["mask", "bits", "count", "none"]
Holding: TypeAlias = Literal["lanes", "bits", "per_block", "per_repeat", "table"]

_EXTENT_OPERANDS: Mapping[str, int] = {"mask": 2, "bits": 3, "count": 1, "none": 1}


@dataclass(frozen=True)
class Port:
    """What an instruction does with one of its buffers."""

    holds: Holding = "lanes"
    """In each repeat: an element for each lane, a bit for each lane, an element for each block, or
    a single one. A `table` may be read anywhere from its offset on."""
    block_limit: int | None = MAX_SHORT_STRIDE
    repeat_limit: int | None = MAX_SHORT_STRIDE
    """The greatest strides. None if the call has no such field, and the data lies end to end."""
    element: Attribute | None = None
    """If it is not the instruction's."""

    @property
    def stride_count(self) -> int:
        return (self.block_limit is not None) + (self.repeat_limit is not None)


class Place(NamedTuple):
    """A buffer as the syntax shows it, for building an instruction."""

    buffer: SSAValue
    offset_bytes: SSAValue
    strides: Sequence[SSAValue] = ()


@dataclass(frozen=True)
class Operand:
    """One buffer of one instruction. A stride that is None leaves no gaps."""

    port: Port
    buffer: SSAValue
    offset_bytes: SSAValue
    block_stride: SSAValue | None
    """From the start of one block of a repeat to the next, in blocks."""
    repeat_stride: SSAValue | None
    """From the start of one repeat to the next, in `repeat_unit_bytes`."""
    element: Attribute
    repeat_bytes: int
    """How much one repeat takes of it, with every lane active."""
    is_written: bool
    is_read: bool

    @property
    def repeat_unit_bytes(self) -> int:
        return BLOCK_BYTES if self.port.holds == "lanes" else self.repeat_bytes

    @property
    def alignment_bytes(self) -> int:
        is_total = self.is_written and self.port.holds in ("per_block", "per_repeat")
        return self.repeat_bytes if is_total else BLOCK_BYTES

    @property
    def blocks(self) -> int:
        """How many blocks one repeat takes of it."""
        return -(-self.repeat_bytes // BLOCK_BYTES)


class Instruction(IRDLOperation, ABC):
    """One Ascend C call. Its operands are in the order of its syntax, the destination first.

    Inactive lanes are neither read nor written. No repeats, or a count of 0, do nothing.
    """

    inputs = var_operand_def()
    element = prop_def(Attribute)
    """The type of its sources."""
    masking = prop_def(StringAttr)
    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())

    CALL: ClassVar[str]
    """Its name in the namespace `AscendC`."""
    PORTS: ClassVar[tuple[Port, ...]]
    ELEMENTS: ClassVar[tuple[Attribute, ...]]
    MASKINGS: ClassVar[tuple[Masking, ...]] = ("mask", "bits", "count")
    KEYWORD: ClassVar[Keyword | None] = None
    TAKES_SCALAR: ClassVar[bool] = False
    READS_DESTINATION: ClassVar[bool] = False
    CONVERTS: ClassVar[bool] = False
    """Whether the destination has a type of its own, the property `target`."""

    @classmethod
    def of(
        cls,
        places: Sequence[Place],
        scalar: SSAValue | None,
        masking: Masking,
        extent: Sequence[SSAValue],
        element: Attribute,
        target: Attribute | None = None,
        keyword: str | None = None,
    ) -> Self:
        """`extent` is the repeats and then the mask, or else the count."""
        operands = [value for each in places for value in (*each[:2], *each.strides)]
        properties = {"element": element, "masking": StringAttr(masking)}
        if target is not None:
            properties["target"] = target
        if cls.KEYWORD and keyword:
            properties[cls.KEYWORD.property] = StringAttr(keyword)
        return cls.create(
            operands=[*operands, *([scalar] if scalar else []), *extent], properties=properties
        )

    @property
    def keyword(self) -> str | None:
        """The rounding, predicate or kind of reduction."""
        return self.KEYWORD and cast(StringAttr, self.properties[self.KEYWORD.property]).data

    @property
    def target_element(self) -> Attribute:
        return self.properties.get("target", self.element)

    @property
    def lanes(self) -> int:
        """Of one repeat."""
        return REGISTER_BYTES // max(map(width_bytes, (self.element, self.target_element)))

    @property
    def _extent(self) -> Sequence[SSAValue]:
        return self.operands[-_EXTENT_OPERANDS[self.masking.data] :]

    @property
    def count(self) -> SSAValue | None:
        """How many elements it takes in all, in place of `repeats` and a mask."""
        return self._extent[0] if self.masking.data == "count" else None

    @property
    def repeats(self) -> SSAValue | None:
        return None if self.masking.data == "count" else self._extent[0]

    @property
    def mask(self) -> SSAValue | None:
        """How many leading lanes of each repeat are active."""
        return self._extent[1] if self.masking.data == "mask" else None

    @property
    def mask_bits(self) -> Sequence[SSAValue]:
        """Empty, or two i64 with a bit for each of lanes 0 to 63 and 64 to 127."""
        return self._extent[1:] if self.masking.data == "bits" else ()

    @property
    def scalar(self) -> SSAValue | None:
        return self.operands[-len(self._extent) - 1] if self.TAKES_SCALAR else None

    def _stride_count(self, port: Port) -> int:
        return 0 if self.masking.data == "count" else port.stride_count

    @property
    def places(self) -> list[Operand]:
        """The destination, and then the sources."""
        found: list[Operand] = []
        values, lanes = iter(self.operands), self.lanes
        for port in self.PORTS:
            buffer, offset, is_first = next(values), next(values), not found
            block, repeat = (
                next(values) if limit is not None and self._stride_count(port) else None
                for limit in (port.block_limit, port.repeat_limit)
            )
            element = port.element or (self.target_element if is_first else self.element)
            counts = {"lanes": lanes, "bits": lanes // 8, "per_block": REGISTER_BLOCKS}
            size = counts.get(port.holds, 1) * width_bytes(element)
            is_read = self.READS_DESTINATION or not is_first
            found.append(
                Operand(port, buffer, offset, block, repeat, element, size, is_first, is_read)
            )
        return found

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        word = cls.KEYWORD and parse_choice(parser, cls.KEYWORD.choices, cls.KEYWORD.default)
        places: list[Place] = []
        start = parser.pos
        for position in range(len(cls.PORTS)):
            buffer = parse_value_after(parser, ",") if position else parse_value(parser)
            offset = parse_value_after(parser, "+")
            square = parser.Delimiter.SQUARE
            strides = parser.parse_optional_comma_separated_list(
                square, lambda: parse_value(parser)
            )
            places.append(Place(buffer, offset, strides or ()))
        scalar = parse_value_after(parser, ",") if cls.TAKES_SCALAR else None
        masking, extent = _parse_extent(parser)
        wanted = [0 if masking == "count" else port.stride_count for port in cls.PORTS]
        if [len(each.strides) for each in places] != wanted:
            counts = ", ".join(map(str, wanted))
            parser.raise_error(f"the buffers of this {cls.name} take {counts} strides", start)
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":", " and the type of the elements")
        element, target = parser.parse_type(), None
        if cls.CONVERTS:
            parser.parse_keyword("to")
            target = parser.parse_type()
        op = cls.of(places, scalar, masking, extent, element, target, word)
        op.attributes = attributes
        return op

    def print(self, printer: Printer) -> None:
        if self.KEYWORD and self.keyword != self.KEYWORD.default:
            printer.print_string(f" {self.keyword}")
        for each in self.places:
            print_parts(printer, " " if each.is_written else ", ", each.buffer)
            print_parts(printer, " + ", each.offset_bytes)
            if strides := [value for value in (each.block_stride, each.repeat_stride) if value]:
                print_parts(printer, " [", strides, "]")
        if self.scalar:
            print_parts(printer, ", ", self.scalar)
        print_parts(printer, " count " if self.count else " repeats ", self._extent[0])
        if self._extent[1:]:
            print_parts(printer, f" {self.masking.data} ", self._extent[1:])
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.element}" + f" to {self.target_element}" * self.CONVERTS)

    def verify_(self) -> None:
        verify_in_vector_function(self)
        if self.masking.data not in self.MASKINGS:
            forms = {"none": "`repeats` alone", "count": "`count`"}
            allowed = " or ".join(forms.get(m, f"`repeats` with `{m}`") for m in self.MASKINGS)
            raise VerifyException(f"takes {allowed}")
        if self.KEYWORD and self.keyword not in self.KEYWORD.choices:
            raise VerifyException(f"takes one of {', '.join(self.KEYWORD.choices)}")
        if self.element not in self.ELEMENTS:
            raise VerifyException(f"takes {', '.join(map(str, self.ELEMENTS))}, not {self.element}")
        self._verify_operand_types()
        for each in self.places:
            if space_of(each.buffer) != "ub":
                raise VerifyException(f"%{name_of(each.buffer)} must lie in #asc.ub")
            verify_whole_buffer(each.buffer)

    def _verify_operand_types(self) -> None:
        index, element = IndexType(), self.element
        wanted: list[Attribute | None] = []
        for port in self.PORTS:
            wanted += [None, *[index] * (1 + self._stride_count(port))]
        if self.TAKES_SCALAR:
            wanted.append(
                IntegerType(element.bitwidth) if isinstance(element, IntegerType) else element
            )
        words = [i64 if self.masking.data == "bits" else index] * 2
        wanted += [index, *words][: _EXTENT_OPERANDS[self.masking.data]]
        if len(wanted) != len(self.operands):
            raise VerifyException(f"takes {len(wanted)} operands, not {len(self.operands)}")
        for value, type_ in zip(self.operands, wanted, strict=True):
            if not (is_buffer(value) if type_ is None else value.type == type_):
                raise VerifyException(
                    f"%{name_of(value)} must be {type_ or 'a buffer'}, not {value.type}"
                )


def _parse_extent(parser: Parser) -> tuple[Masking, list[SSAValue]]:
    if parse_choice(parser, ("repeats", "count")) == "count":
        return "count", [parse_value(parser)]
    repeats = parse_value(parser)
    if parser.parse_optional_keyword("mask"):
        return "mask", [repeats, parse_value(parser)]
    if parser.parse_optional_keyword("bits"):
        return "bits", [repeats, parse_value(parser), parse_value_after(parser, ",")]
    return "none", [repeats]

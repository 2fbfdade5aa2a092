"""The syntax of instructions on registers: `op keywords operands : type`."""

from abc import ABC
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from xdsl.dialects.builtin import IntegerAttr, StringAttr, UnitAttr, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from .syntax import parse_choice, parse_value, print_parts


@dataclass(frozen=True)
class Keyword:
    """A string property, written as a bare word after the op's name."""

    property: str
    choices: tuple[str, ...]
    default: str | None = None


def _property(word: str | int) -> Attribute:
    if isinstance(word, str):
        return StringAttr(word)
    return UnitAttr() if word is True else IntegerAttr(word, i64)


def _parse_count(parser: Parser) -> int:
    start, count = parser.pos, parser.parse_integer(allow_boolean=False, allow_negative=False)
    if count >= 2**31:
        parser.raise_error("expected a count below 2^31", start)
    return count


class KeywordOperation(IRDLOperation, ABC):
    KEYWORDS: ClassVar[tuple[Keyword, ...]] = ()
    FLAGS: ClassVar[tuple[str, ...]] = ()
    """Unit properties, written as bare words after the operands."""
    COUNTS: ClassVar[tuple[str, ...]] = ()
    """Optional integer properties, written as a word and a number after the operands."""
    FIXED_RESULTS: ClassVar[tuple[Attribute, ...] | None] = None
    """The result types, for an op whose syntax leaves them out."""

    @classmethod
    def of(
        cls, operands: Sequence[SSAValue], type_: Attribute | None = None, **keywords: str | int
    ) -> Self:
        """Build the op from what its syntax shows. A flag is set with True."""
        words = {k.property: k.default for k in cls.KEYWORDS if k.default} | keywords
        results = cls.FIXED_RESULTS
        if results is None:
            assert type_ is not None
            results = cls.results_for(type_)
        properties = {name: _property(word) for name, word in words.items() if word is not False}
        return cls.create(operands=operands, result_types=results, properties=properties)

    @classmethod
    def results_for(cls, type_: Attribute) -> tuple[Attribute, ...]:
        """The result types that the type after the colon stands for."""
        return (type_,) * len(cls.get_irdl_definition().results)

    @classmethod
    def parse_operands(cls, parser: Parser) -> tuple[list[SSAValue], Mapping[str, Attribute]]:
        """The operands, and any properties that are written among them."""
        count = len(cls.get_irdl_definition().operands)
        if count == 0:
            return [], {}
        start = parser.pos
        operands = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, lambda: parse_value(parser)
        )
        if len(operands) != count:
            names = ", ".join(name for name, _ in cls.get_irdl_definition().operands)
            parser.raise_error(f"{cls.name} takes {count} operands: {names}", start)
        return operands, {}

    def print_operands(self, printer: Printer) -> None:
        if self.operands:
            print_parts(printer, " ", self.operands)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        keywords = {k.property: parse_choice(parser, k.choices, k.default) for k in cls.KEYWORDS}
        operands, properties = cls.parse_operands(parser)
        flags = {flag: True for flag in cls.FLAGS if parser.parse_optional_keyword(flag)}
        counts = {
            word: _parse_count(parser) for word in cls.COUNTS if parser.parse_optional_keyword(word)
        }
        attributes = parser.parse_optional_attr_dict()
        type_ = None
        if cls.FIXED_RESULTS is None:
            parser.parse_punctuation(":", " and the result type")
            type_ = parser.parse_type()
        op = cls.of(operands, type_, **keywords, **flags, **counts)
        op.properties |= properties
        op.attributes = attributes
        return op

    def print(self, printer: Printer) -> None:
        for keyword in self.KEYWORDS:
            word = self.properties.get(keyword.property)
            if isinstance(word, StringAttr) and word.data != keyword.default:
                printer.print_string(f" {word.data}")
        self.print_operands(printer)
        for flag in self.FLAGS:
            if flag in self.properties:
                printer.print_string(f" {flag}")
        for word in self.COUNTS:
            if isinstance(count := self.properties.get(word), IntegerAttr):
                printer.print_string(f" {word} {count.value.data}")
        printer.print_op_attributes(self.attributes)
        if self.FIXED_RESULTS is None:
            printer.print_string(" : ")
            printer.print_attribute(self.result_types[0])

    def verify_(self) -> None:
        for keyword in self.KEYWORDS:
            word = self.properties[keyword.property]
            if not isinstance(word, StringAttr) or word.data not in keyword.choices:
                raise VerifyException(
                    f"{keyword.property} is one of {', '.join(keyword.choices)}, not {word}"
                )

"""The pieces of custom syntax that `linalg` ops share."""

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser
from xdsl.printer import Printer

from .syntax import print_parts


def parse_operands(parser: Parser, keyword: str) -> list[SSAValue]:
    """`ins(%a, %b : t, u)`, which may be empty or absent."""
    start = parser.pos
    if not parser.parse_optional_keyword(keyword):
        return []
    parser.parse_punctuation("(")
    if parser.parse_optional_punctuation(")"):
        return []
    names = parser.parse_comma_separated_list(
        parser.Delimiter.NONE, parser.parse_unresolved_operand
    )
    parser.parse_punctuation(":")
    types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
    parser.parse_punctuation(")")
    return list(parser.resolve_operands(names, types, start))


def parse_result_types(parser: Parser) -> list[Attribute]:
    if not parser.parse_optional_punctuation("->"):
        return []
    listed = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
    return [parser.parse_type()] if listed is None else list(listed)


def create(kind: type[Operation], named: Mapping[str, Attribute], **parts: Any) -> Operation:
    """Custom forms put properties and attributes in one dictionary."""
    known = kind.get_irdl_definition().properties if issubclass(kind, IRDLOperation) else {}
    return kind.create(
        properties={name: value for name, value in named.items() if name in known},
        attributes={name: value for name, value in named.items() if name not in known},
        **parts,
    )


def print_operands(printer: Printer, **lists: Sequence[SSAValue]) -> None:
    for keyword, values in lists.items():
        if values:
            print_parts(printer, f" {keyword}(", values, " : ")
            printer.print_list((value.type for value in values), printer.print_attribute)
            printer.print_string(")")


def print_result_type(printer: Printer, op: Operation) -> None:
    for type_ in op.result_types:
        printer.print_string(" -> ")
        printer.print_attribute(type_)

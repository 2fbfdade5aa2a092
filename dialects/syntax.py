"""Pieces of custom syntax that `asc` and `ascv` share.

Operands are written without types, since a buffer's type is longer than the op that uses it.
"""

from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer


def parse_value(parser: Parser) -> SSAValue:
    operand = parser.parse_unresolved_operand("expected an operand such as %x")
    defined = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(defined):
        parser.raise_error(f"%{operand.operand_name} is used before it is defined", operand.span)
    return defined[operand.index]


def parse_value_after(parser: Parser, word: str) -> SSAValue:
    parser.parse_characters(word)
    return parse_value(parser)


def parse_bracketed_values(parser: Parser) -> list[SSAValue]:
    return parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: parse_value(parser))


def parse_choice(parser: Parser, choices: Sequence[str], default: str | None = None) -> str:
    start = parser.pos
    word = parser.parse_optional_identifier() or default
    if word is None or word not in choices:
        parser.raise_error(f"expected one of {', '.join(choices)}", start)
    return word


def print_parts(printer: Printer, *parts: str | SSAValue | Iterable[SSAValue]) -> None:
    """Print text, values, and comma-separated lists of values, one after another."""
    for part in parts:
        if isinstance(part, str):
            printer.print_string(part)
        elif isinstance(part, SSAValue):
            printer.print_ssa_value(part)  # pyright: ignore[reportUnknownArgumentType]
        else:
            printer.print_list(part, printer.print_ssa_value)


def parse_flags(parser: Parser, flags: Sequence[str]) -> dict[str, Attribute]:
    """Optional keywords, in this order, as unit properties."""
    return {flag: UnitAttr() for flag in flags if parser.parse_optional_keyword(flag)}


def print_flags(printer: Printer, op: Operation, flags: Sequence[str]) -> None:
    printer.print_string("".join(f" {flag}" for flag in flags if flag in op.properties))

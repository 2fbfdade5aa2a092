"""The custom forms of stock ops that `mlir-opt` prints and xDSL reads only in generic form."""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.dialects import memref
from xdsl.dialects.builtin import AnyDenseElement, MemRefType, StringAttr, TensorType, UnitAttr
from xdsl.ir import Attribute, Operation
from xdsl.parser import Parser
from xdsl.utils.hints import isa


def _types(parser: Parser) -> tuple[Attribute, Attribute]:
    parser.parse_punctuation(":")
    source = parser.parse_type()
    parser.parse_keyword("to")
    return source, parser.parse_type()


def _copy(parser: Parser) -> Operation:
    operands = parser.parse_comma_separated_list(
        parser.Delimiter.NONE, parser.parse_unresolved_operand
    )
    start = parser.pos
    return memref.CopyOp.create(operands=parser.resolve_operands(operands, _types(parser), start))


def _cast(parser: Parser) -> Operation:
    operand, (source, result) = parser.parse_unresolved_operand(), _types(parser)
    return memref.CastOp.create(
        operands=[parser.resolve_operand(operand, source)], result_types=[result]
    )


def _global(parser: Parser) -> Operation:
    visibility = StringAttr(parser.parse_optional_str_literal() or "public")
    properties: dict[str, Attribute] = {"sym_visibility": visibility, "initial_value": UnitAttr()}
    if parser.parse_optional_keyword("constant"):
        properties["constant"] = UnitAttr()
    properties["sym_name"] = parser.parse_symbol_name()
    parser.parse_punctuation(":")
    type_ = properties["type"] = parser.parse_type()
    if not isa(type_, MemRefType[AnyDenseElement]):
        parser.raise_error("expected a memref of numbers")
    if parser.parse_optional_punctuation("=") and not parser.parse_optional_keyword(
        "uninitialized"
    ):
        parser.parse_keyword("dense")
        properties["initial_value"] = parser.parse_dense_int_or_fp_elements_attr(
            TensorType(type_.element_type, type_.shape)
        )
    return memref.GlobalOp.create(properties=properties | parser.parse_optional_attr_dict())


@dataclass(frozen=True)
class CustomForm:
    """Stands in for an op's class while the parser reads one op."""

    parse: Callable[[Parser], Operation]

    def dialect_name(self) -> str:
        return "memref"


CUSTOM_FORMS = {
    "memref.cast": CustomForm(_cast),
    "memref.copy": CustomForm(_copy),
    "memref.global": CustomForm(_global),
}

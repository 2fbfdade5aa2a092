"""The custom forms of stock ops that `mlir-opt` prints and xDSL can't read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from xdsl.dialects import arith, bufferization, memref
from xdsl.dialects.builtin import (
    AnyDenseElement,
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    IntegerAttr,
    MemRefType,
    StringAttr,
    TensorType,
    UnitAttr,
    i1,
    i32,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser
from xdsl.utils.hints import isa

from ..dialects.linalg_syntax import create, parse_operands, parse_result_types
from ..dialects.stock import TensorSelectOp, is_tensor
from ..dialects.syntax import parse_choice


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


def _generic(parser: Parser) -> Operation:
    """xDSL takes several results for the start of a function type."""
    from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
    from xdsl.dialects.linalg.ops import GenericOp

    start, named = parser.pos, parser.parse_optional_attr_dict()
    if not named and isinstance(alias := parser.parse_optional_attribute(), DictionaryAttr):
        named = dict(alias.data)
    if not isa(kinds := named.get("iterator_types"), ArrayAttr) or "indexing_maps" not in named:
        parser.raise_error("linalg.generic needs indexing_maps and iterator_types", start)
    spelt = {StringAttr(str(kind)): IteratorTypeAttr(kind) for kind in IteratorType}
    named["iterator_types"] = ArrayAttr(
        spelt.get(kind, kind) if isinstance(kind, StringAttr) else kind for kind in kinds
    )
    inputs, outputs = parse_operands(parser, "ins"), parse_operands(parser, "outs")
    named["operandSegmentSizes"] = DenseArrayBase.from_list(i32, [len(inputs), len(outputs)])
    if parser.parse_optional_keyword("attrs"):
        parser.parse_punctuation("=")
        named |= parser.parse_optional_attr_dict()
    body, types = parser.parse_region(), parse_result_types(parser)
    while parser.parse_optional_punctuation(","):
        types.append(parser.parse_type())
    operands = [*inputs, *outputs]
    return create(GenericOp, named, operands=operands, result_types=types, regions=[body])


def _to_tensor(parser: Parser) -> Operation:
    operand = parser.parse_unresolved_operand()
    named = _keywords(parser, "restrict", "writable") | parser.parse_optional_attr_dict()
    source, result = _types(parser)
    operands = [parser.resolve_operand(operand, source)]
    return create(bufferization.ToTensorOp, named, operands=operands, result_types=[result])


def _materialize(parser: Parser) -> Operation:
    start, source = parser.pos, parser.parse_unresolved_operand()
    parser.parse_keyword("in")
    named, destination = (
        _keywords(parser, "restrict", "writable"),
        parser.parse_unresolved_operand(),
    )
    named |= parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    type_ = parser.parse_function_type()
    operands = parser.resolve_operands([source, destination], type_.inputs.data, start)
    kind = bufferization.MaterializeInDestinationOp
    return create(kind, named, operands=operands, result_types=type_.outputs.data)


def _keywords(parser: Parser, *words: str) -> dict[str, Attribute]:
    return {word: UnitAttr() for word in words if parser.parse_optional_keyword(word)}


def select_op(operands: Sequence[SSAValue]) -> type[Operation]:
    return TensorSelectOp if any(map(is_tensor, operands[:1])) else arith.SelectOp


_ROUNDING_MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")
_PREDICATES = {
    "arith.cmpi": arith.CMPI_COMPARISON_OPERATIONS,
    "arith.cmpf": arith.CMPF_COMPARISON_OPERATIONS,
}


def _arith(name: str, parser: Parser) -> Operation:
    """xDSL reads comparisons and selects only on scalars, and casts only without flags."""
    start, named = parser.pos, dict[str, Attribute]()
    if predicates := _PREDICATES.get(name):
        named["predicate"] = IntegerAttr(predicates.index(parse_choice(parser, predicates)), 64)
        parser.parse_punctuation(",")
    names = parser.parse_comma_separated_list(
        parser.Delimiter.NONE, parser.parse_unresolved_operand
    )
    _keywords(parser, "exact", "nneg")
    for mode in _keywords(parser, *_ROUNDING_MODES):
        named["roundingmode"] = IntegerAttr(_ROUNDING_MODES.index(mode), 32)
    if parser.parse_optional_keyword("overflow"):
        arith.IntegerOverflowAttr.parse_parameter(parser)
    if parser.parse_optional_keyword("fastmath"):
        named["fastmath"] = arith.FastMathFlagsAttr(arith.FastMathFlagsAttr.parse_parameter(parser))
    named |= parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    result = first = parser.parse_type()
    types = [first] * len(names)
    if name == "arith.select":
        has_two = parser.parse_optional_punctuation(",")
        result = parser.parse_type() if has_two else first
        types = [first if has_two else i1, result, result]
    elif predicates:
        result = TensorType(i1, first.shape) if isa(first, TensorType) else i1
    elif len(names) == 1:
        parser.parse_keyword("to")
        result = parser.parse_type()
    operands = parser.resolve_operands(names, types, start)
    kind = select_op(operands) if name == "arith.select" else parser.ctx.get_op(name)
    return create(kind, named, operands=operands, result_types=[result])


def drop_flags(op: Operation) -> str | None:
    """Drop the flags that xDSL's op has no place for. They only permit, so none is missed.

    Returns what is wrong, if the op asks for a rounding that xasc does not have.
    """
    known = op.get_irdl_definition().properties if isinstance(op, IRDLOperation) else {}
    for named in (op.properties, op.attributes):
        for flag in {"fastmath", "overflowFlags", "isExact", "nonNeg"} - known.keys():
            named.pop(flag, None)
        if named.pop("roundingmode", None) not in (None, IntegerAttr(0, 32)):
            return f"xasc reads {op.name} only with the rounding mode to_nearest_even"
    return None


@dataclass(frozen=True)
class CustomForm:
    """Stands in for an op's class while the parser reads one op."""

    name: str
    parse: Callable[[Parser], Operation]

    def dialect_name(self) -> str:
        return self.name.partition(".")[0]


_ARITH_FORMS = (
    *("cmpi", "cmpf", "select", "divsi", "divui", "shrsi", "shrui", "index_cast", "index_castui"),
    *("truncf", "extf", "trunci", "extsi", "extui", "sitofp", "uitofp", "fptosi", "fptoui"),
)
_PARSERS: dict[str, Callable[[Parser], Operation]] = {
    "memref.cast": _cast,
    "memref.copy": _copy,
    "memref.global": _global,
    "linalg.generic": _generic,
    "bufferization.to_tensor": _to_tensor,
    "bufferization.materialize_in_destination": _materialize,
    **{f"arith.{mnemonic}": partial(_arith, f"arith.{mnemonic}") for mnemonic in _ARITH_FORMS},
}
CUSTOM_FORMS = {name: CustomForm(name, parse) for name, parse in _PARSERS.items()}

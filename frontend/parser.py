"""xDSL's parser, with source locations, limits, plainer errors, and more of what MLIR prints."""

# This file extends private parts of the parser, which is why xDSL's version is pinned.
# pyright: reportPrivateUsage=false

import difflib
import io
import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from math import prod
from typing import TypeVar, cast

from xdsl.context import Context
from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects import func
from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    AnyDenseElement,
    AnyFloat,
    ArrayAttr,
    ComplexType,
    DictionaryAttr,
    FileLineColLoc,
    IndexType,
    IntAttr,
    IntegerType,
    LocationAttr,
    ModuleOp,
    RankedStructure,
    StringAttr,
)
from xdsl.ir import AttributeInvT, Operation, SSAValue
from xdsl.parser import AttrParser, Parser, UnresolvedOperand
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Span

from ..dialects.diagnostics import InputError, Position, note_as_written
from ..dialects.memory import NAME_ATTR
from .resources import inline_resources
from .stock_syntax import CUSTOM_FORMS, drop_flags, select_op

T = TypeVar("T")

MAX_NESTING = 64
MAX_DENSE_ELEMENTS = 2**22
_INSTEAD = {
    "scf.forall": "; write the ops on whole tensors, and asc-compile shares them between cores"
}
_TOO_DEEP = f"nesting is deeper than the limit of {MAX_NESTING}"
_BRACKET = re.compile(r'//[^\n]*|"(?:[^"\\\n]|\\.)*"|([(\[{])|([)\]}])')


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].partition("; use sys.")[0]


class _HexElement(AttrParser._TensorLiteralElement):
    """xDSL reads `dense<0xFF800000>` as 4286578688.0, where MLIR means the bits of -inf."""

    def to_type(self, parser: AttrParser, type: AnyFloat | IntegerType | IndexType | ComplexType):
        if not isinstance(type, AnyFloat) or not isinstance(self.value, int):
            return super().to_type(parser, type)
        if self.value.bit_length() > type.bitwidth:
            parser.raise_error(f"{self.span.text} has too many bits for {type}", self.span)
        return next(type.iter_unpack(self.value.to_bytes(type.compile_time_size, "little")))


class _Source:
    def __init__(self, text: str, name: str, first_line: int):
        self._name, self._first_line = name, first_line
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def position(self, offset: int) -> Position:
        line = bisect_right(self._line_starts, offset) - 1
        return Position(self._name, self._first_line + line, offset - self._line_starts[line] + 1)

    def location(self, offset: int) -> FileLineColLoc:
        at = self.position(offset)
        return FileLineColLoc(StringAttr(at.file), IntAttr(at.line), IntAttr(at.column))


class _LocatingParser(Parser):
    def __init__(self, context: Context, text: str, source: _Source):
        super().__init__(context, text)
        self._source, self._op_start = source, 0
        self._early_uses: dict[str, Span[str]] = {}
        self._source_names: dict[SSAValue, str] = {}
        self._resource_keys: dict[tuple[str, str], str] = {}

    def parse_module(self, allow_implicit_module: bool = True) -> ModuleOp:
        if self.pos >= len(self.lexer.input):
            self.raise_error("the file holds no operations", 0)
        try:
            return super().parse_module(allow_implicit_module)
        except ParseError as error:
            if error.msg == " in block definition":  # xDSL takes what is no op for a label.
                found = error.span.text or "the end of the file"
                self.raise_error(f"expected an op or }}, and found {found}", error.span.start)
            if not error.msg.startswith("values used but not defined"):
                raise
            name, use = next(iter(self._early_uses.items()))
            self.raise_error(f"%{name} is not defined here", use)
        except RecursionError:
            self.raise_error(_TOO_DEEP)
        except Exception as error:  # The parsers of stock ops and attributes raise many kinds.
            self.raise_error(first_line(error))

    def parse_comma_separated_list(
        self, delimiter: Parser.Delimiter, parse: Callable[[], T], context_msg: str = ""
    ) -> list[T]:
        """After an arrow, MLIR lets a single result type go without brackets."""
        is_bare = delimiter is self.Delimiter.PAREN and self._current_token.text != "("
        if is_bare and self.lexer.input.content[self._op_start : self.pos].rstrip().endswith("->"):
            return [parse()]
        return super().parse_comma_separated_list(delimiter, parse, context_msg)

    def parse_operation(self) -> Operation:
        start = self._op_start = self.pos
        op = super().parse_operation()
        if not isinstance(op.location, FileLineColLoc):
            op.location = self._source.location(start)
            note_as_written(op)
        if op.dialect_name() == "arith" and (problem := drop_flags(op)):
            self.raise_error(problem, start)
        if isinstance(op, func.FuncOp) and op.body.blocks:
            self._record_argument_names(op)
        return op

    def _parse_generic_operation(self, op_type: type[Operation]) -> Operation:
        op = super()._parse_generic_operation(op_type)
        if op.name != "arith.select" or select_op(op.operands) is op_type:
            return op
        twin = select_op(op.operands).create(
            operands=op.operands, result_types=op.result_types, attributes=op.attributes
        )
        op.erase()
        return twin

    def _record_argument_names(self, function: func.FuncOp) -> None:
        """xDSL drops the suffix of `%x_1`, and `--arg x_1=...` must still find the argument."""
        arguments = function.body.blocks[0].args
        names = [self._source_names[argument] for argument in arguments]
        if any(a.name_hint not in (None, name) for a, name in zip(arguments, names, strict=True)):
            # All get one, since the printer may now hand the suffix to another argument.
            given = function.arg_attrs or [DictionaryAttr({})] * len(arguments)
            function.arg_attrs = ArrayAttr(
                DictionaryAttr({NAME_ATTR: StringAttr(name), **attrs.data})
                for name, attrs in zip(names, given, strict=True)
            )

    def resolve_operand(
        self, operand: UnresolvedOperand, type: AttributeInvT
    ) -> SSAValue[AttributeInvT]:
        if operand.operand_name not in self.ssa_values:
            self._early_uses.setdefault(operand.operand_name, operand.span)
        return super().resolve_operand(operand, type)

    def _register_ssa_definition(self, name: str, values: Sequence[SSAValue], span: Span) -> None:
        # Only a region with several blocks may use a value above its definition.
        if (use := self._early_uses.pop(name, None)) is not None and len(self.blocks) < 2:
            self.raise_error(f"%{name} is used before it is defined", use)
        super()._register_ssa_definition(name, values, span)
        for value in values:
            if value.name_hint == "":  # All that xDSL keeps of `%_0`, and then refuses to copy.
                value.name_hint = "_"
        self._source_names.update(dict.fromkeys(values, name))

    def _get_op_by_name(self, name: str) -> type[Operation]:
        if name in CUSTOM_FORMS and self._current_token.text != "(":
            return cast(type[Operation], CUSTOM_FORMS[name])
        known = self.ctx.get_optional_op(name, dialect_stack=self._parser_state.dialect_stack)
        if known is None and (dialect := self.ctx.get_optional_dialect(name.partition(".")[0])):
            close = difflib.get_close_matches(name, [op.name for op in dialect.operations], 1, 0.8)
            hint = _INSTEAD.get(name) or (f"; did you mean {close[0]}?" if close else "")
            message = f"the {dialect.name} dialect here has no op {name}{hint}"
            self.raise_error(message, self._op_start)
        return super()._get_op_by_name(name)

    def parse_optional_location(self) -> LocationAttr | None:
        """Skip the forms that xDSL can't read, such as ranges and aliases defined further down."""
        start = self.pos
        try:
            return super().parse_optional_location()
        except ParseError:
            self._resume_from(start)
        self.parse_keyword("loc")
        self.parse_punctuation("(")
        depth = 1
        while depth and self.pos < len(self.lexer.input):
            depth += {"(": 1, ")": -1}.get(self._consume_token().text, 0)
        return UNKNOWN_LOC

    def _parse_dialect_resource_handle(
        self, dialect_name: str, interface: OpAsmDialectInterface
    ) -> str:
        """xDSL keeps all files' blobs together, and loses track of a name that two files use."""
        key = dialect_name, self.parse_identifier(context_msg=" for a resource")
        if key not in self._resource_keys:
            self._resource_keys[key] = interface.declare_resource(key[1])
        return self._resource_keys[key]

    def _parse_dense_literal_type(self) -> RankedStructure[AnyDenseElement]:
        start, type_ = self.pos, super()._parse_dense_literal_type()
        if prod(type_.get_shape()) > MAX_DENSE_ELEMENTS:
            self.raise_error(f"a constant may have at most {MAX_DENSE_ELEMENTS:,} elements", start)
        return type_

    def _parse_tensor_literal_element(self) -> AttrParser._TensorLiteralElement:
        element = super()._parse_tensor_literal_element()
        if element.span.text[:2] in ("0x", "0X"):
            return _HexElement(element.is_negative, element.value, element.span)
        return element


def parse(
    context: Context, text: str, name: str, first_line: int = 1, implicit_module: bool = True
) -> ModuleOp:
    """Parse without verifying. Every op gets its file, line and column."""
    text = io.StringIO(text, newline=None).read()  # CR and CR LF become LF.
    source, depth = _Source(text, name, first_line), 0
    for match in _BRACKET.finditer(text):
        depth += bool(match[1]) - bool(match[2])
        if depth > MAX_NESTING:
            raise InputError(source.position(match.start()), _TOO_DEEP)
    try:
        module = _LocatingParser(context, text, source).parse_module(implicit_module)
    except ParseError as error:
        raise InputError(source.position(error.span.start), error.msg) from None
    if not isinstance(module.location, FileLineColLoc):
        module.location = source.location(0)
    inline_resources(context, module)
    return module

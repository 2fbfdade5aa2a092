"""libclang's syntax tree, with each question asked once: a call through ctypes is slow."""

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from importlib import import_module
from typing import Any

from xdsl.dialects.builtin import f8E4M3FN, f8E5M2, f8E8M0FNU
from xdsl.ir import Attribute

from ...dialects import ascv
from ...dialects.diagnostics import InputError, Position
from .types import BFLOAT16, BOOL, DOUBLE, FLOAT, HALF, CType, Kind, integer_type

cindex: Any = import_module("clang.cindex")

_UB_ADDRESS_SPACE = 6
_MAX_ARRAY_ELEMENTS = 256
_EXPRESSION_KINDS = {*range(100, 200), 280}  # The last is __builtin_bit_cast.
_BINARY = (
    "none .* ->* * / % + - << >> <=> < > <= >= == != & ^ | && || "
    "= *= /= %= += -= <<= >>= &= ^= |= ,"
)
_UNARY = "none x++ x-- ++ -- & * + - ~ ! __real __imag __extension__ co_await"
"""The operators, in the order of libclang's numbers."""
_SPECIAL_MEMBERS = ("C++ base class specifier", "CXXDestructor")
_UNSIGNED = {"Char_U", "UChar", "UShort", "UInt", "ULong", "ULongLong"}
_SIGNED = {"Char_S", "SChar", "Short", "Int", "Long", "LongLong"}
_PLAIN = {"bool": BOOL, "_Float16": HALF, "__bf16": BFLOAT16, "float": FLOAT, "double": DOUBLE}
_CODES: dict[str, Attribute] = {
    "xasc::fp8_e4m3fn_t": f8E4M3FN,
    "xasc::fp8_e5m2_t": f8E5M2,
    "xasc::fp8_e8m0_t": f8E8M0FNU,
    "xasc::hifloat8_t": ascv.hifloat8,
    "xasc::fp4x2_e2m1_t": ascv.fp4x2_e2m1,
    "xasc::fp4x2_e1m2_t": ascv.fp4x2_e1m2,
}
_REGISTERS: dict[str, Kind] = {"MaskReg": "mask", "UnalignReg": "stream", "AddrReg": "address"}


@cache
def _library() -> Any:
    """With the functions that the Python bindings leave out."""
    library, cursor, result = cindex.conf.lib, cindex.Cursor, ctypes.c_void_p
    for entry in (
        ("clang_Cursor_Evaluate", [cursor], result),
        ("clang_EvalResult_getKind", [result], ctypes.c_int),
        ("clang_EvalResult_getAsLongLong", [result], ctypes.c_longlong),
        ("clang_EvalResult_getAsDouble", [result], ctypes.c_double),
        ("clang_EvalResult_dispose", [result], None),
        ("clang_getCursorBinaryOperatorKind", [cursor], ctypes.c_int),
        ("clang_getCursorUnaryOperatorKind", [cursor], ctypes.c_int),
        ("clang_isInvalidDeclaration", [cursor], ctypes.c_uint),
        ("clang_Cursor_hasVarDeclGlobalStorage", [cursor], ctypes.c_int),
        ("clang_getAddressSpace", [cindex.Type], ctypes.c_uint),
        ("clang_getUnqualifiedType", [cindex.Type], cindex.Type, cindex.Type.from_result),
        ("clang_Cursor_getVarDeclInitializer", [cursor], cursor, cursor.from_result),
        ("clang_getCursorKindSpelling", [ctypes.c_int], cindex._CXString, _text),
    ):
        cindex.register_function(library, entry, False)
    return library


def _text(result: Any, *_: Any) -> str:
    return cindex._CXString.from_result(result)


@cache
def _kind_name(kind: int) -> str:
    return _library().clang_getCursorKindSpelling(kind)


def position_of(location: Any) -> Position:
    return Position(location.file.name if location.file else "", location.line, location.column)


class Tree:
    """One parse. A declaration has one `Node`, however it is reached."""

    def __init__(self, unit: Any):
        self.unit = unit
        self._declarations: dict[int, Node] = {}
        self._types: dict[int | None, CType] = {}
        self.root = Node(self, unit.cursor)

    def node(self, cursor: Any) -> "Node":
        node = Node(self, cursor)
        if node.kind.endswith(("Decl", "Method")):
            return self._declarations.setdefault(cursor.data[0], node)
        return node

    def optional(self, cursor: Any) -> "Node | None":
        return None if cursor is None else self.node(cursor)

    def type(self, type_: Any) -> CType:
        if (key := type_.data[0]) not in self._types:
            # A struct that points at its own kind finds this meanwhile.
            self._types[key] = CType("other", type_.spelling)
            if key is not None:
                self._types[key] = self._read_type(type_.get_canonical())
        return self._types[key]

    def _read_type(self, qualified: Any) -> CType:
        type_ = _library().clang_getUnqualifiedType(qualified)
        kind, name = _library().clang_getTypeKindSpelling(type_._kind_id), type_.spelling
        if name in _PLAIN:
            return _PLAIN[name]
        if name in _CODES:
            return CType("code", name.removeprefix("xasc::"), 8, lanes=_CODES[name])
        if kind in _UNSIGNED | _SIGNED:
            return integer_type(8 * type_.get_size(), kind in _SIGNED)
        if kind == "Enum":
            return self.type(type_.get_declaration().enum_type)
        if kind in ("Pointer", "LValueReference", "RValueReference"):
            target = self.type(pointee := type_.get_pointee())
            if kind != "Pointer":
                return CType("reference", f"{target.name}&", target=target)
            is_in_ub = _library().clang_getAddressSpace(pointee) == _UB_ADDRESS_SPACE
            name = f"{'__ubuf__ ' * is_in_ub}{target.name}*"
            return CType("pointer", name, 64, target=target, is_in_ub=is_in_ub)
        if kind == "ConstantArray" and type_.element_count <= _MAX_ARRAY_ELEMENTS:
            element = self.type(type_.element_type)
            fields = tuple((str(index), element) for index in range(type_.element_count))
            if len(fields) * len(element.fields) <= _MAX_ARRAY_ELEMENTS:
                return CType("array", name, target=element, fields=fields)
        return self._read_record(type_, name) if kind == "Record" else CType("other", name)

    def _read_record(self, type_: Any, name: str) -> CType:
        short = name.removeprefix("AscendC::Reg::")
        if short in _REGISTERS:
            return CType(_REGISTERS[short], short)
        if short.startswith("RegTensor<") and "RegTraitNumTwo" not in short:
            element = self.type(type_.get_template_argument_type(0))
            if element.lanes in ascv.LANE_TYPES:
                return CType("register", f"RegTensor<{element.name}>", target=element)
        declaration = self.node(type_.get_declaration())
        is_special = any(child.kind in _SPECIAL_MEMBERS for child in declaration.children)
        is_ours = name.startswith(("AscendC::", "xasc::")) and "Tensor<" in name
        if is_ours or is_special or declaration.kind == "UnionDecl" or type_.get_size() < 0:
            return CType("other", short)
        fields = tuple((field.spelling, self.type(field.type)) for field in type_.get_fields())
        if any(field.is_bitfield() for field in type_.get_fields()):
            return CType("other", short)
        return CType("struct", name, 8 * type_.get_size(), fields=fields)


class Node:
    def __init__(self, tree: Tree, cursor: Any):
        self.tree, self.cursor = tree, cursor
        self.kind = _kind_name(cursor._kind_id)
        self.is_expression = cursor._kind_id in _EXPRESSION_KINDS

    def error(self, message: str) -> InputError:
        return InputError(self.position, message)

    @cached_property
    def name(self) -> str:
        return self.cursor.spelling

    @cached_property
    def position(self) -> Position:
        return position_of(self.cursor.location)

    @cached_property
    def span(self) -> range:
        """The bytes of its file that it takes."""
        extent = self.cursor.extent
        return range(extent.start.offset, extent.end.offset + 1)

    @cached_property
    def type(self) -> CType:
        return self.tree.type(self.cursor.type)

    @cached_property
    def result_type(self) -> CType:
        return self.tree.type(self.cursor.result_type)

    @cached_property
    def is_const(self) -> bool:
        return self.cursor.type.get_canonical().is_const_qualified()

    @cached_property
    def is_static(self) -> bool:
        return _library().clang_Cursor_hasVarDeclGlobalStorage(self.cursor) == 1

    @property
    def is_invalid(self) -> bool:
        return bool(_library().clang_isInvalidDeclaration(self.cursor))

    @cached_property
    def children(self) -> Sequence["Node"]:
        cursors: list[Any] = []

        def visit(child: Any, *_: Any) -> int:
            cursors.append(child)
            return 1  # Go on with its sibling.

        _library().clang_visitChildren(self.cursor, cindex.callbacks["cursor_visit"](visit), None)
        for cursor in cursors:
            cursor._tu = self.tree.unit
        return list(map(self.tree.node, cursors))

    def walk(self) -> Iterator["Node"]:
        pending: list[Node] = [self]
        while pending:
            yield (node := pending.pop())
            pending += reversed(node.children)

    @cached_property
    def operands(self) -> Sequence["Node"]:
        return [child for child in self.children if child.is_expression]

    @cached_property
    def arguments(self) -> Sequence["Node"]:
        """Those of a call, or the parameters of a function."""
        return list(map(self.tree.node, self.cursor.get_arguments()))

    @cached_property
    def referenced(self) -> "Node | None":
        return self.tree.optional(self.cursor.referenced)

    @cached_property
    def definition(self) -> "Node | None":
        return self.tree.optional(self.cursor.get_definition())

    @cached_property
    def parent(self) -> "Node | None":
        """The namespace, class or function that a declaration belongs to."""
        return self.tree.optional(self.cursor.semantic_parent)

    @property
    def scopes(self) -> list["Node"]:
        """The namespaces and classes around it, outermost first."""
        parent = self.parent
        return (
            [] if parent is None or parent.kind == "TranslationUnit" else [*parent.scopes, parent]
        )

    @property
    def is_own_member(self) -> bool:
        """Whether it names a member of `this`."""
        kinds = (node.kind for operand in self.operands for node in operand.walk())
        return self.kind == "MemberRefExpr" and {*kinds} <= {"UnexposedExpr", "CXXThisExpr"}

    @cached_property
    def initializer(self) -> "Node | None":
        return self.tree.optional(_library().clang_Cursor_getVarDeclInitializer(self.cursor))

    @cached_property
    def body(self) -> "Node | None":
        return next((child for child in self.children if child.kind == "CompoundStmt"), None)

    @cached_property
    def is_implicit(self) -> bool:
        """Whether it is a constructor or an assignment that the compiler writes."""
        return self.kind != "FunctionDecl" and self.cursor.is_default_method()

    @cached_property
    def fields(self) -> Mapping[str, "Node"]:
        """Those of the struct that is its type."""
        fields = map(self.tree.node, self.cursor.type.get_canonical().get_fields())
        return {field.name: field for field in fields}

    @property
    def default(self) -> "Node | None":
        """The initializer of a field. The extent of an array is among its operands too."""
        given = [each for each in self.operands if each.span.start >= self.cursor.location.offset]
        is_extent = given and self.type.kind == "array" and given[-1].kind != "InitListExpr"
        return given[-1] if given and not is_extent else None

    @cached_property
    def last_template_argument(self) -> str:
        """The name of that type, for a function that is an instance of a template."""
        count = self.cursor.get_num_template_arguments()
        last = self.cursor.get_template_argument_type(count - 1) if count > 0 else None
        return last.get_canonical().spelling if last else ""

    @cached_property
    def callee(self) -> "Node | None":
        """What a call calls, which may be the argument of a template."""
        if self.referenced is not None or not self.operands:
            return self.referenced
        named = self.operands[0]
        while named.kind != "CallExpr" and named.operands and not named.name:
            named = named.operands[-1]
        return named.referenced

    @cached_property
    def annotation(self) -> str | None:
        return next((c.name for c in self.children if c.kind == "attribute(annotate)"), None)

    @cached_property
    def operator(self) -> str:
        if self.kind == "UnaryOperator":
            return _UNARY.split()[int(_library().clang_getCursorUnaryOperatorKind(self.cursor))]
        return _BINARY.split()[int(_library().clang_getCursorBinaryOperatorKind(self.cursor))]

    @cached_property
    def tokens(self) -> Sequence[tuple[str, int]]:
        """The text and the offset of each, comments aside."""
        tokens = (t for t in self.cursor.get_tokens() if t.kind != cindex.TokenKind.COMMENT)
        return [(token.spelling, token.location.offset) for token in tokens]

    @cached_property
    def _has_effects(self) -> bool:
        """Whether it may change a variable: clang would evaluate around that."""
        for node in self.walk():
            if node.kind == "DeclRefExpr" and (variable := node.referenced) is not None:
                if variable.kind in ("VarDecl", "ParmDecl") and not variable.is_const:
                    return True
            elif node.kind == "CallExpr" and not node.type.is_number:
                return True
        return False

    @cached_property
    def constant(self) -> int | float | None:
        """The value of an expression that is a number known at compile time."""
        library = _library()
        if not self.type.is_number or not (result := library.clang_Cursor_Evaluate(self.cursor)):
            return None
        kind, value = library.clang_EvalResult_getKind(result), None
        if kind == 1:
            value = self.type.wrapped(library.clang_EvalResult_getAsLongLong(result))
        elif kind == 2:
            value = library.clang_EvalResult_getAsDouble(result)
        library.clang_EvalResult_dispose(result)
        is_sizeof = self.kind == "UnaryExpr"
        return None if value is None or (not is_sizeof and self._has_effects) else value

"""From one vector function or `__VEC_SCOPE__` block to a `func.func`."""

from collections.abc import Iterator, Mapping

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DictionaryAttr,
    MemRefType,
    StringAttr,
    UnitAttr,
)
from xdsl.ir import Attribute, Block, Region

from ...analysis.expr import ZERO
from ...dialects import asc, ascv
from ...dialects.memory import NAME_ATTR, UNSIGNED_ATTR, UnifiedBufferAttr
from .builder import Builder, location_at, suggest_name
from .captures import Captures
from .expressions import CASTS
from .finishing import finish
from .parsing import Parse
from .scalars import Int, Number
from .statements import Statements
from .syntax import Node
from .types import CType
from .variables import Aggregate, Cell, Place, PlaceAddress, Pointer, cells_of


def _argument_type(type_: CType) -> Attribute | None:
    if type_.is_in_ub and type_.target is not None:
        lanes = type_.target.lanes
        element = ascv.ui8 if lanes is None or isinstance(lanes, ascv.CodeType) else lanes
        return MemRefType(element, [DYNAMIC_INDEX], memory_space=UnifiedBufferAttr())
    return type_.scalar_type if type_.is_number or type_.kind == "code" else None


def _addresses_in(function: Node) -> Iterator[tuple[Node, CType]]:
    """Each `uint64_t` that is cast to a pointer, as in `(__ubuf__ T*)(address + 32)`."""
    for cast in (node for node in function.walk() if node.kind in CASTS and node.type.is_in_ub):
        node = cast.operands[-1]
        while node.operands and node.kind in ("ParenExpr", "UnexposedExpr", "BinaryOperator"):
            node = node.operands[0]
        if node.kind == "DeclRefExpr" and node.referenced and node.type.name == "uint64_t":
            yield node.referenced, cast.type


class _Function:
    def __init__(self, parse: Parse, function: Node, constants: Mapping[str, float]):
        self._constants = constants
        self._addresses = dict(_addresses_in(function))
        self.entry, self.names = Block(), list[str]()
        self._unsigned = set[str]()
        self.builder = Builder(self.entry, function.position)
        self.reader = Statements(parse, self.builder)

    def _add_arguments(self, place: Place) -> None:
        variables = self.reader.variables
        for cell in cells_of(place):
            if (type_ := _argument_type(cell.type)) is None:
                if (
                    cell.type.kind == "pointer"
                    and cell.type.target
                    and cell.type.target.kind == "struct"
                ):
                    target = variables.declare(cell, cell.name, cell.type.target)
                    variables.state[cell] = PlaceAddress(target)
                    self._add_arguments(target)
                continue
            name = cell.name or f"arg{len(self.names)}"
            while name in self.names:
                name += "_"
            self.names.append(name)
            if cell.type.kind == "integer" and cell.type.bits > 1 and not cell.type.is_signed:
                self._unsigned.add(name)
            argument = self.entry.insert_arg(type_, len(self.entry.args))
            suggest_name(argument, name)
            is_pointer = cell.type.kind == "pointer"
            value = (
                Pointer(argument, ZERO)
                if is_pointer
                else variables.scalars.from_value(argument, cell.type)
            )
            variables.state[cell] = self._constant(cell, name) if name in self._constants else value
            if isinstance(value, Int):
                self.builder.names[value.expr] = name

    def _constant(self, cell: Cell, name: str) -> Number:
        number, type_ = self._constants[name], cell.type
        least, greatest = type_.limits
        fits = isinstance(number, int) and least <= number <= greatest
        if not (type_.kind == "float" or (type_.kind == "integer" and fits)):
            raise self.builder.error(f"{name} is {type_.name}, and can't be set to {number}")
        return self.reader.scalars.number(number, type_)

    def add_parameter(self, variable: Node) -> None:
        type_ = variable.type.target if variable.type.kind == "reference" else variable.type
        type_ = self._addresses.get(variable, type_)
        assert type_ is not None
        self.reader.frame.places[variable] = place = self.reader.declare(
            variable, variable.name, type_
        )
        self._add_arguments(place)

    def add_members(self, block: Node) -> None:
        """Those of `this` that the block names."""
        members: dict[str, Place] = {}
        for node in block.walk():
            field = node.referenced if node.is_own_member else None
            if field is not None and field.kind == "FieldDecl" and field.name not in members:
                members[field.name] = self.reader.declare(field, field.name, field.type)
                self._add_arguments(members[field.name])
        self.reader.frame.this = Aggregate(CType("struct", "this"), members)

    def build(self, name: str, prologue: list[Node], body: Node, keeps_unused: bool) -> func.FuncOp:
        builder, position = self.builder, self.builder.position
        self.reader.run(prologue)
        with builder.inside(block := Block()):
            self.reader.run([body])
        builder.position = position
        builder.add(asc.VectorFunctionOp.create(regions=[Region(block)]))
        builder.add(func.ReturnOp())
        function = func.FuncOp(name, (self.entry.arg_types, ()), Region(self.entry))
        function.location = location_at(position)
        finish(function, self.reader.loops.conforming)

        used = {operand for op in function.walk() for operand in op.operands}
        attributes: list[DictionaryAttr] = []
        for argument, source_name in list(zip(self.entry.args, self.names, strict=True)):
            if not (keeps_unused or argument in used or source_name in self._constants):
                self.entry.erase_arg(argument, safe_erase=False)
                continue
            own: dict[str, Attribute] = {}
            if argument.name_hint != source_name:
                own[NAME_ATTR] = StringAttr(source_name)
            if source_name in self._unsigned:
                own[UNSIGNED_ATTR] = UnitAttr()
            attributes.append(DictionaryAttr(own))
        function.update_function_type()
        if any(each.data for each in attributes):
            function.arg_attrs = ArrayAttr(attributes)
        return function


def import_vector_function(
    parse: Parse, node: Node, name: str, constants: Mapping[str, float]
) -> func.FuncOp:
    parse.check(node)
    if node.body is None or node.is_invalid:
        raise node.error(f"{name} uses a declaration that has an error")
    function = _Function(parse, node, constants)
    for parameter in node.arguments:
        if parameter.type.kind != "struct" and _argument_type(parameter.type) is None:
            raise parameter.error(
                f"{parameter.name} is {parameter.type.name}; a vector function takes numbers, "
                "__ubuf__ pointers and structs of them"
            )
        function.add_parameter(parameter)
    return function.build(name, [], node.body, keeps_unused=True)


def import_scope(
    parse: Parse, block: Node, captures: Captures, name: str, constants: Mapping[str, float]
) -> func.FuncOp:
    parse.check(block)
    function, derived = _Function(parse, block, constants), list[Node]()
    for variable in captures.variables():
        if captures.is_derived(variable):
            parse.check(variable)
            derived.append(variable)
        else:
            function.add_parameter(variable)
    function.add_members(block)
    return function.build(name, derived, block.children[1], keeps_unused=False)

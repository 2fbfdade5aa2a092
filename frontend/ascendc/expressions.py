"""Evaluating C++ expressions into IR."""

import re
from abc import abstractmethod
from collections.abc import Callable
from typing import cast

from ...analysis.expr import Expr
from .branches import branch
from .scalars import Int, Number, Real
from .storage import Result, Storage
from .syntax import Node
from .types import BOOL, INT32, INT64, CType
from .variables import (
    NULL,
    Aggregate,
    Cell,
    Place,
    PlaceAddress,
    Pointer,
    Value,
)

CASTS = (
    "CStyleCastExpr",
    "CXXFunctionalCastExpr",
    "CXXStaticCastExpr",
    "CXXReinterpretCastExpr",
    "CXXConstCastExpr",
)


def unsupported(node: Node) -> Exception:
    if "<dependent type>" in node.type.name:
        return node.error("this uses a declaration that has an error")
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", node.kind.removeprefix("CXX")).lower()
    words = words.replace("stmt", "statement").replace("expr", "expression")
    return node.error(
        f"this {words.replace('unexposed', 'kind of')} is not supported in a vector function"
    )


class Expressions(Storage):
    @abstractmethod
    def call(self, node: Node) -> Result: ...

    def evaluate(self, node: Node) -> Result:
        if (constant := node.constant) is not None:
            return self.scalars.number(constant, node.type)
        with self.visiting(node):
            match node.kind:
                case "DeclRefExpr":
                    return self._variable(node)
                case "ParenExpr":
                    return self.evaluate(node.operands[0])
                case "UnexposedExpr" if len(node.operands) == 1:
                    return self._implicit_cast(node, node.operands[0])
                case kind if kind in CASTS:
                    return self._cast(node, node.operands[-1])
                case "CallExpr":
                    return self.call(node)
                case "BinaryOperator" | "CompoundAssignOperator":
                    return self._binary(node, *node.operands)
                case "UnaryOperator":
                    return self._unary(node, node.operands[0])
                case "ConditionalOperator":
                    test, a, b = node.operands
                    return self._choose(
                        node, test, lambda: self.evaluate(a), lambda: self.evaluate(b)
                    )
                case "MemberRefExpr" | "ArraySubscriptExpr":
                    return self._member(node)
                case "InitListExpr":
                    return self._list(node)
                case "CXXNullPtrLiteralExpr":
                    return NULL
                case "CXXThisExpr" if self.frame.this is not None:
                    return PlaceAddress(self.frame.this)
                case _:
                    raise unsupported(node)

    def _variable(self, node: Node) -> Result:
        if node.operands and not node.name:  # A template's parameter, around its argument.
            return self.evaluate(node.operands[-1])
        if (variable := node.referenced) is None:
            raise unsupported(node)
        if variable in self.frame.places:
            return self.frame.places[variable]
        variable = variable.definition or variable
        self.parse.check(variable)
        if variable.kind != "VarDecl" or not variable.is_const or variable.initializer is None:
            raise node.error(
                f"{node.name} is neither a local variable nor a constant with a known value"
            )
        return self.bind(variable, self.evaluate(variable.initializer), variable.initializer)

    def _implicit_cast(self, node: Node, operand: Node) -> Result:
        result, type_ = self.evaluate(operand), node.type
        if isinstance(result, Aggregate) and type_.kind == "pointer":
            return PlaceAddress(result)
        keeps_place = node.is_const or type_.kind not in ("integer", "float", "pointer")
        if result is None or (keeps_place and type_ == operand.type):
            return result
        return self._converted(self.load(result, operand), node, operand)

    def _cast(self, node: Node, operand: Node) -> Result:
        """clang loads the operand of any cast other than one to a reference."""
        result = self.evaluate(operand)
        if node.type.name == "void":
            return None
        if result is None or isinstance(result, Place):
            return result
        return self._converted(result, node, operand)

    def _converted(self, value: Value, node: Node, operand: Node) -> Value:
        type_ = node.type
        if type_ == operand.type:
            return value
        self.point_at(node)
        if isinstance(value, Number) and type_.is_number:
            return self.scalars.convert(value, type_)
        if type_.kind == "pointer" and isinstance(value, Pointer | PlaceAddress):
            return value
        if type_.kind == "pointer" and isinstance(value, Int) and value.expr == 0:
            return NULL
        if "<dependent type>" in type_.name:
            raise unsupported(node)
        raise self.builder.error(
            f"a conversion from {operand.type.name} to {type_.name} is not supported"
        )

    def _member(self, node: Node) -> Result:
        member = node.referenced if node.kind == "MemberRefExpr" else None
        if member is not None and member.kind == "VarDecl":  # A static one.
            return self._variable(node)
        base = self.frame.this if node.is_own_member else self.evaluate(node.operands[0])
        if isinstance(base, Pointer):
            raise node.error("scalar loads and stores in UB are not supported; use a DIST_BRC load")
        base, key = base.place if isinstance(base, PlaceAddress) else base, node.name
        if node.kind == "ArraySubscriptExpr":
            index = self.number(node.operands[1])
            if not isinstance(index, Int) or index.expr.constant is None:
                raise node.error("the index of an array must be a constant")
            key = str(index.expr.constant)
        if not isinstance(base, Aggregate) or key not in base.members:
            raise node.error(f"can't tell what member or element {key} holds")
        return base.members[key]

    def _list(self, node: Node) -> Result:
        if node.type.kind not in ("struct", "array"):
            return (
                self.evaluate(node.operands[0]) if node.operands else self.made(node, zeroes=True)
            )
        place = cast(Aggregate, self.made(node, zeroes=True))
        names, position = list(place.members), 0
        for item in node.operands:
            if item.children and item.children[0].kind == "MemberRef":
                position, item = names.index(item.children[0].name), item.operands[-1]
            if position == len(names):
                raise item.error("write the braces of each member of this initializer")
            self.assign(place.members[names[position]], self.evaluate(item), item)
            position += 1
        return place

    def _choose(self, node: Node, condition: Node, *arms: Callable[[], Result]) -> Result:
        test = self.truth(condition)
        if test.expr.constant is not None:
            return arms[0]() if test.expr.constant else arms[1]()
        place = self.declare(node, "", node.type)

        def taking(arm: Callable[[], Result]) -> Callable[[], None]:
            return lambda: None if (result := arm()) is None else self.assign(place, result, node)

        self.point_at(node)
        branch(self.variables, test, list(map(taking, arms)))
        return None if node.type.name == "void" else self.load(place, node)

    def _cell(self, node: Node) -> Cell:
        if not isinstance(cell := self.evaluate(node), Cell):
            raise node.error("only a variable can be changed here")
        return cell

    def _binary(self, node: Node, left: Node, right: Node) -> Result:
        symbol = node.operator
        if symbol == ",":
            self.evaluate(left)
            return self.evaluate(right)
        if symbol in ("&&", "||"):
            arms = (lambda: self.truth(right), lambda: Int.of(symbol == "||", BOOL))
            return self._choose(node, left, *(arms if symbol == "&&" else arms[::-1]))
        if symbol == "=":
            source = self.value(right)
            self.assign(cell := self._cell(left), source, right, left.type)
            return cell
        if node.kind == "BinaryOperator":
            a, b = self.value(left), self.value(right)
            self.point_at(node)
            return self._arithmetic(
                symbol, a, b, left.type if isinstance(a, Pointer) else right.type
            )
        b, cell = self.value(right), self._cell(left)
        self._update(node, symbol[:-1], cell, left, b)
        return cell

    def _update(self, node: Node, symbol: str, cell: Cell, target: Node, b: Value) -> None:
        """clang has converted `b` to the type of the arithmetic, unless it is a shift's count."""
        a, type_ = self.load(cell, target), target.type
        self.point_at(node)
        if isinstance(a, Number) and isinstance(b, Number):
            is_shift = symbol in ("<<", ">>")
            a = self.scalars.convert(
                a, (INT32 if type_.bits < 32 else type_) if is_shift else b.type
            )
        self.assign(cell, self._arithmetic(symbol, a, b, type_), node, type_)

    def _arithmetic(self, symbol: str, a: Value, b: Value, pointer: CType) -> Value:
        if isinstance(a, Number) and isinstance(b, Number):
            return self.scalars.binary(symbol, a, b)
        if isinstance(b, Pointer) and isinstance(a, Int):
            a, b = b, a
        size_bytes = pointer.target.size_bytes if pointer.target else 1
        if isinstance(a, Pointer) and isinstance(b, Int) and size_bytes:
            distance = self.scalars.offset(b) * (size_bytes if symbol == "+" else -size_bytes)
            return Pointer(a.buffer, a.offset_bytes + distance)
        if (
            isinstance(a, Pointer)
            and isinstance(b, Pointer)
            and a.buffer is b.buffer
            and size_bytes
        ):
            result = self.scalars.binary(
                symbol, Int(a.offset_bytes, INT64), Int(b.offset_bytes, INT64)
            )
            return (
                self.scalars.binary("/", result, Int.of(size_bytes, INT64))
                if symbol == "-"
                else result
            )
        raise self.builder.error(f"can't tell the result of {symbol} on these pointers")

    def _unary(self, node: Node, operand: Node) -> Result:
        symbol = node.operator
        if symbol == "&":
            while operand.kind == "ParenExpr":
                operand = operand.operands[0]
            if operand.kind == "ArraySubscriptExpr" and (base := operand.operands[0]).type.is_in_ub:
                return self._arithmetic(
                    "+", self.value(base), self.value(operand.operands[1]), base.type
                )
            if isinstance(place := self.evaluate(operand), Place):
                return PlaceAddress(place)
            return PlaceAddress(self._temporary(operand, place))
        if symbol == "*":
            if not isinstance(address := self.value(operand), PlaceAddress):
                raise node.error(
                    "scalar loads and stores in UB are not supported; use a DIST_BRC load"
                )
            return address.place
        if symbol.lstrip("x") in ("++", "--"):
            cell, type_ = self._cell(operand), operand.type
            old = self.load(cell, operand)
            one = self.scalars.number(1, type_ if type_.is_number and type_.bits >= 32 else INT32)
            self._update(
                node,
                symbol[-1],
                cell,
                operand,
                self.scalars.number(1, type_) if isinstance(old, Real) else one,
            )
            return old if symbol.startswith("x") else cell
        number = self.number(operand)
        self.point_at(node)
        if symbol == "!":
            return self.scalars.invert(cast(Int, self.scalars.convert(number, BOOL)))
        if symbol == "~" and isinstance(number, Int):
            return Int.of(-number.expr - Expr.of(1), number.type)
        if symbol not in ("+", "-"):
            raise unsupported(node)
        return self.scalars.negate(number) if symbol == "-" else number

    def _temporary(self, node: Node, source: Result) -> Place:
        self.assign(place := self.declare(node, "", node.type), source, node)
        return place

"""Reading C++ statements and calls into IR."""

from collections.abc import Sequence
from functools import partial

from .branches import branch
from .builder import Builder
from .calls import Call
from .compute import COMPUTE, plain
from .expressions import Expressions, unsupported
from .loops import Loops, Source
from .parsing import Parse
from .scalars import Int
from .storage import Frame, Result
from .syntax import Node
from .transfers import TRANSFERS
from .types import BOOL, CType
from .variables import Aggregate, Cell, Place, PlaceAddress, Value

LOOPS = {"ForStmt": "for", "WhileStmt": "while", "DoStmt": "do"}


def _leaves_early(node: Node) -> bool:
    """Whether it holds a `return`, or a `continue` of the loop around it."""
    pending = [node]
    while pending:
        if (node := pending.pop()).kind in ("ReturnStmt", "ContinueStmt"):
            return True
        if node.kind in ("CompoundStmt", "IfStmt", "UnexposedStmt"):
            pending += node.children
    return False


def _header(node: Node, slots: int) -> list[Node | None]:
    """The parts of a `for` between its semicolons. libclang leaves out the empty ones."""
    *parts, body = node.children
    if len(parts) == slots:
        return list(parts)
    ends = [
        at for text, at in node.tokens if text == ";" and node.span.start <= at < body.span.start
    ]
    placed = {sum(at < part.span.start for at in ends): part for part in parts}
    if len(ends) != slots - 1 or len(placed) != len(parts):
        raise node.error("can't tell the parts of this loop's header; write out all three")
    return [placed.get(slot) for slot in range(slots)]


class Statements(Expressions):
    def __init__(self, parse: Parse, builder: Builder):
        super().__init__(parse, builder)
        self.loops = Loops(self.variables)

    def run(self, statements: Sequence[Node]) -> None:
        """After an `if` that may leave early, the rest is read as the end of each arm."""
        pending = list(reversed(statements))
        while pending:
            node = pending.pop()
            if node.kind in ("CompoundStmt", "UnexposedStmt", "DeclStmt"):
                pending += (child for child in reversed(node.children) if "Attr" not in child.kind)
            elif node.kind == "IfStmt":
                with self.visiting(node):
                    pending = self._if(node, pending)
            elif node.kind in ("ReturnStmt", "ContinueStmt"):
                if node.kind == "ReturnStmt":
                    self._return(node)
                return
            elif node.kind in LOOPS:
                with self.visiting(node):
                    self._loop(node)
            elif node.kind == "VarDecl":
                self.define(node)
            elif node.is_expression:
                self.evaluate(node)
            elif node.kind == "BreakStmt":
                raise node.error("a vector function can't have break; bound the loop instead")
            elif node.kind.endswith("Stmt") and node.kind != "NullStmt":
                raise unsupported(node)
            elif node.kind == "UnexposedDecl":
                raise node.error("this kind of declaration is not supported in a vector function")

    def define(self, node: Node) -> None:
        if node.is_invalid:
            raise node.error(f"the type of {node.name} comes from a declaration that has an error")
        if node.is_static and not node.is_const:
            raise node.error(f"{node.name} is static, and a vector function keeps no state")
        if node.is_const and node.type.kind in ("struct", "array") and node.is_static:
            return  # Read where it is used, which a cast's trait never is.
        if node.type.kind == "other":
            raise node.error(f"{node.name} is {node.type.name}, which is not supported")
        self.point_at(node)
        initializer = node.initializer
        source = None if initializer is None else self.evaluate(initializer)
        self.frame.places[node] = self.bind(node, source, initializer or node)

    def _if(self, node: Node, pending: list[Node]) -> list[Node]:
        """What is left to read."""
        parts = list(node.children)
        if parts[0].is_expression and len(parts) > 2 and parts[1].is_expression:
            texts = [text for text, at in node.tokens if at < parts[1].span.start]
            if texts[-1:] == [";"]:
                self.evaluate(parts.pop(0))
        while not parts[0].is_expression:
            self.run([parts.pop(0)])
        test, arms = self.truth(parts[0]), (parts[1:2], parts[2:])
        if test.expr.constant is not None:
            return [*pending, *arms[test.expr.constant == 0]]
        rest = pending[::-1] if _leaves_early(node) else []
        self.point_at(node)
        branch(self.variables, test, [partial(self.run, [*arm, *rest]) for arm in arms])
        return [] if rest else pending

    def _return(self, node: Node) -> None:
        if self.frame.open_loops:
            raise node.error("a return from within a loop is not supported; bound the loop instead")
        for operand in node.operands:
            result = self.evaluate(operand)
            if self.frame.result is not None:
                self.assign(self.frame.result, result, operand)

    def _loop(self, node: Node) -> None:
        first = step = None
        if node.kind == "ForStmt":
            (first, condition, step), body = _header(node, 3), node.children[-1]
        elif len(node.children) == 2:
            condition, body = node.children[:: -1 if node.kind == "DoStmt" else 1]
        else:
            raise node.error("a declaration in a loop's condition is not supported")

        def test() -> Int:
            return Int.of(1, BOOL) if condition is None else self.truth(condition)

        def trip() -> None:
            self.run([body])
            self.run([step] if step else [])

        self.run([first] if first else [])
        self.frame.open_loops += 1
        if node.kind == "DoStmt":
            trip()
        self.loops.read(
            Source((self.frame.calls, node), node.position, LOOPS[node.kind], test, trip)
        )
        self.frame.open_loops -= 1

    def call(self, node: Node) -> Result:
        callee = node.callee
        if callee is None or callee.kind not in ("FunctionDecl", "CXXMethod", "CXXConstructor"):
            if callee is None and not node.children:  # As in `T()`.
                return self.made(node, zeroes=True)
            raise unsupported(node)
        if callee.annotation == "vector function":
            raise node.error(f"a vector function can't call {callee.name}, which is one too")
        if callee.annotation is not None:
            return self._instruction(node, callee)
        if callee.is_implicit:
            return self._copy(node, callee)
        if callee.name == "__builtin_expect":
            return self.evaluate(node.arguments[0])
        return self._inline(node, callee)

    def _copy(self, node: Node, callee: Node) -> Result:
        """The constructors and the assignment that C++ gives a struct."""
        if callee.kind == "CXXMethod":
            target, operand = node.arguments
            source, place = self.evaluate(operand), self.evaluate(target)
            if not isinstance(place, Place):
                raise target.error("only a variable can be changed here")
            self.assign(place, source, operand, target.type)
            return place
        if node.arguments:
            source = self.evaluate(node.arguments[0])
            is_value = isinstance(source, Cell) and source.type.kind != "stream"
            return self.load(source, node.arguments[0]) if is_value else source
        return self.made(node, zeroes=False) if node.type.kind == "struct" else None

    def _argument(self, argument: Node, parameter: Node) -> tuple[Result, Node]:
        if argument.kind == "UnexposedExpr" and not argument.children and argument.constant is None:
            argument = parameter.initializer or argument
        result = self.evaluate(argument)
        is_read = isinstance(result, Cell) and parameter.type.kind != "reference"
        return self.load(
            result, argument
        ) if is_read and argument.type.kind != "stream" else result, argument

    def _instruction(self, node: Node, callee: Node) -> Result:
        operands: dict[str, tuple[Cell | Value, CType]] = {}
        for argument, parameter in zip(node.arguments, callee.arguments, strict=True):
            if parameter.name != "modes":
                result, argument = self._argument(argument, parameter)
                operand = result if isinstance(result, Cell) else self.load(result, argument)
                operands[parameter.name] = operand, argument.type
        self.point_at(node)
        call = Call(self.variables, callee, operands)
        return (TRANSFERS.get(call.mnemonic) or COMPUTE.get(call.mnemonic, plain))(call)

    def _object(self, node: Node, callee: Node) -> Aggregate | None:
        """The struct whose method is called."""
        if callee.kind != "CXXMethod" or callee.cursor.is_static_method():
            return None
        is_operator = len(node.arguments) > len(callee.arguments)
        bases = node.arguments if is_operator else node.operands[0].operands
        base = self.evaluate(bases[0]) if bases else self.frame.this
        base = base.place if isinstance(base, PlaceAddress) else base
        if not isinstance(base, Aggregate):
            raise node.error(f"can't tell the object whose method {callee.name} is called")
        return base

    def _inline(self, node: Node, callee: Node) -> Result:
        function = callee.definition or callee
        self.parse.check(function)
        if function.body is None or function.is_invalid:
            raise node.error(f"{callee.name} has no definition that xasc can read")
        if callee.kind == "CXXConstructor" or function.result_type.kind == "reference":
            raise node.error(
                f"{callee.name}: constructors and returned references are not supported"
            )
        if node in self.frame.calls:
            raise node.error(f"{callee.name} calls itself, which a vector function can't do")
        this, given = (
            self._object(node, callee),
            node.arguments[len(node.arguments) - len(callee.arguments) :],
        )
        sources = list(map(self._argument, given, callee.arguments))
        self.point_at(node)
        caller: Frame = self.frame
        self.frame = Frame((*caller.calls, node), this=this)
        for parameter, (source, argument) in zip(function.arguments, sources, strict=True):
            self.frame.places[parameter] = self.bind(parameter, source, argument)
        if function.result_type.name != "void":
            self.frame.result = self.declare(function, "", function.result_type)
        self.run([function.body])
        result, self.frame = self.frame.result, caller
        return self.load(result, node) if isinstance(result, Cell) else result

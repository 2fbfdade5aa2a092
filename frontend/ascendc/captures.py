"""What a `__VEC_SCOPE__` block takes from the function around it."""

import re
from collections.abc import Iterator

from .parsing import Parse
from .statements import LOOPS
from .syntax import Node

_NO_OPERAND = re.compile(rb"(?<![.\w])(?:(?<=\+\+|--)\w+|\w+\b(?!\s*[-+*/%]\s*[\w(]))")
"""A name, unless it is plainly the left operand of arithmetic."""


def _variables_in(node: Node) -> Iterator[Node]:
    """The parameters and local variables that it names."""
    for each in node.walk():
        variable = each.referenced if each.kind == "DeclRefExpr" else None
        if variable and variable.kind in ("VarDecl", "ParmDecl") and not variable.is_static:
            yield variable


def _reads_in(function: Node) -> Iterator[int]:
    """Where a variable's name stands for its value alone."""
    for node in function.walk():
        is_load = node.kind == "UnexposedExpr" and node.type.kind != "other"
        if is_load and [child.kind for child in node.children] == ["DeclRefExpr"]:
            yield node.span.start


class Captures:
    """`written` is the function as `parse` has it, and `instance` what is left around `block`."""

    def __init__(self, parse: Parse, written: Node, instance: Node, block: Node):
        self._block, self._start = block, (written.body or written).span.start
        start = block.span.start
        loops = [n for n in instance.walk() if n.kind in LOOPS and start in n.span]
        self._bodies = [c.span for n in loops for c in n.children if start in c.span]
        # The text has the statements that clang dropped, and the tree those that macros make.
        code = parse.code(written.position.file)
        words = _NO_OPERAND.finditer(code, written.span.start, written.span.stop)
        mentions = [(word.start(), word[0].decode()) for word in words]
        for node in (node for node in written.walk() if node.kind == "DeclRefExpr"):
            if not code.startswith(node.name.encode(), node.span.start):
                mentions.append((node.span.start, node.name))
        reads = {*_reads_in(written), *_reads_in(instance)}
        self._writes = [(at, name) for at, name in mentions if at not in reads]

    def _is_unchanged(self, variable: Node) -> bool:
        """When the block starts, each time that it does."""
        declared = self._start if variable.kind == "ParmDecl" else variable.cursor.location.offset
        repeated = [body.stop for body in self._bodies if declared not in body]
        stop = max([self._block.span.start, *repeated])
        writes = (at for at, name in self._writes if name == variable.name)
        return variable.is_const or not any(declared < at < stop for at in writes)

    def is_derived(self, variable: Node) -> bool:
        """Whether the block sees its initial value, and that follows from scalars and pointers."""
        initializer, type_ = variable.initializer, variable.type
        is_table = variable.is_const and type_.kind in ("struct", "array")
        if variable.kind != "VarDecl" or initializer is None:
            return False
        if not (type_.is_number or type_.is_in_ub or is_table):
            return False
        for node in initializer.walk():
            callee = node.referenced if node.kind == "CallExpr" else None
            if node.is_own_member or "<dependent" in node.type.name:
                return False
            if callee is not None and callee.definition is None and node.constant is None:
                return False
        return all(map(self._is_unchanged, (variable, *_variables_in(initializer))))

    def variables(self) -> list[Node]:
        """In the order of their declarations."""
        found: set[Node] = set()
        pending = [v for v in _variables_in(self._block) if v.span.start not in self._block.span]
        while pending:
            if (variable := pending.pop()) not in found:
                found.add(variable)
                if variable.initializer is not None and self.is_derived(variable):
                    pending += _variables_in(variable.initializer)
        return sorted(found, key=lambda variable: variable.cursor.location.offset)

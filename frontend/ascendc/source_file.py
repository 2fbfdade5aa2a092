"""Finding the vector functions of a file, and instantiating those that are templates."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr

from ...dialects.diagnostics import InputError, Position
from ...dialects.memory import name_of
from ..mlir import verify
from .builder import location_at
from .captures import Captures
from .functions import import_scope, import_vector_function
from .parsing import CLASSES, FUNCTIONS, Parse, read_source
from .slicing import Slice
from .syntax import Node

_PARAMETERS = ("TemplateTypeParameter", "NonTypeTemplateParameter", "TemplateTemplateParameter")
_PROBE = "xasc_instance"


def _blocks_in(function: Node) -> list[Node]:
    found: list[Node] = []
    pending = [function]
    while pending:
        node = pending.pop()
        if node.kind == "IfStmt" and node.children[0].name == "vector_scope":
            found.append(node)
        else:
            pending += (child for child in reversed(node.children) if child.kind.endswith("Stmt"))
    return found


@dataclass(frozen=True)
class VectorFunction:
    """A `__simd_vf__` function, or a `__VEC_SCOPE__` block under the name of its function."""

    name: str
    position: Position
    template_parameters: Sequence[str]
    """As the source spells them, those of the classes around it first."""
    is_block: bool
    node: Node = field(repr=False)

    @property
    def needs_arguments(self) -> bool:
        return any("=" not in each and "..." not in each for each in self.template_parameters)

    def __str__(self) -> str:
        parameters = ", ".join(self.template_parameters)
        return f"{self.name}<{parameters}>" if parameters else self.name


class SourceFile:
    """A C++ file, parsed once. Only a template or a block takes further parses.

    `includes` are read first, for a header that counts on its includer. A scalar parameter that is
    named in `constants` stays an argument, but the body has that value in its place.
    """

    def __init__(
        self,
        path: str | Path,
        defines: Sequence[str] = (),
        include_dirs: Sequence[str | Path] = (),
        includes: Sequence[str | Path] = (),
        constants: Mapping[str, float] | None = None,
    ):
        self.path, self._constants = str(path), constants or {}
        for define in defines:
            if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?(=.*)?", define):
                raise InputError(None, f"-D takes NAME or NAME=VALUE, not {define!r}")
        for folder in include_dirs:
            if not Path(folder).is_dir():
                raise InputError(Position(str(folder)), "-I takes a folder, and this is none")
        for include in includes:
            read_source(str(include))
        flags = [*(f"-D{each}" for each in defines), *(f"-I{each}" for each in include_dirs)]
        flags += (flag for each in includes for flag in ("-include", str(each)))
        self._parse = Parse(self.path, flags)

    def _parameters(self, node: Node) -> list[str]:
        texts = (self._parse.text_of(child) for child in node.children if child.kind in _PARAMETERS)
        return [" ".join(text.decode().split()) for text in texts]

    def _own_parameters(self, node: Node) -> list[str]:
        """A method that is defined outside its class repeats the parameters of the class."""
        if node.kind != "FunctionTemplate":
            return []
        first = node.tree.node(node.cursor.canonical)
        return self._parameters(first)

    @cached_property
    def _all_functions(self) -> Sequence[VectorFunction]:
        found: list[VectorFunction] = []
        for node in self._parse.declarations:
            if node.kind not in FUNCTIONS or node.body is None:
                continue
            is_whole = node.annotation == "vector function"
            if places := [node] if is_whole else _blocks_in(node):
                classes = [each for each in node.scopes if each.kind in CLASSES]
                parameters = [text for each in classes for text in self._parameters(each)]
                parameters += self._own_parameters(node)
                found += (
                    VectorFunction(node.name, p.position, parameters, not is_whole, node)
                    for p in places
                )
        return found

    @property
    def functions(self) -> list[VectorFunction]:
        """Those of the file itself, or else those of the files that it includes."""
        own = [each for each in self._all_functions if each.position.file == self.path]
        if self._all_functions:
            return own or list(self._all_functions)
        for complaint in self._parse.complaints:  # An error may have hidden them.
            if (
                "file not found" not in complaint.message
                and b"__simd_vf__" in self._parse.texts[self.path]
            ):
                raise self._parse.error(complaint.position, complaint.message)
        message = "found no __simd_vf__ function or __VEC_SCOPE__ block; if an #if hides it, use -D"
        raise InputError(Position(self.path), message)

    def entry_of(self, function: VectorFunction) -> str:
        """What names it: with its line, if its name is not enough."""
        is_unique = sum(each.name == function.name for each in self._all_functions) == 1
        return function.name if is_unique else f"{function.name}:{function.position.line}"

    def find(self, entry: str | None) -> VectorFunction:
        """By NAME or NAME:LINE. With no name, the only one."""
        found = self.functions
        if entry is not None:
            name, line = re.findall(r"(?s)^(?:\w*::)*(.*?)(?::(\d{1,9}))?$", entry)[0]
            found = [
                each
                for each in self._all_functions
                if each.name == name and line in ("", str(each.position.line))
            ]
        if len(found) == 1:
            return found[0]
        choices = ", ".join(map(self.entry_of, found or self.functions))
        if found:
            raise InputError(Position(self.path), f"choose a function with --entry: {choices}")
        raise InputError(Position(self.path), f"no vector function {entry}; the file has {choices}")

    def _probe(self, node: Node, arguments: Sequence[str], texts: dict[str, bytes]) -> None:
        """Add a line that takes the address of the instance, for clang to instantiate it."""
        name, left, path = node.name, list(arguments), ""
        namesakes = [
            d for d in self._parse.declarations if d.kind in FUNCTIONS and d.name == name and d.body
        ]
        if len(namesakes) > 1 and node.cursor.lexical_parent == node.cursor.semantic_parent:
            # An overload has no address of its own, so it gets another name of the same length.
            file, at, name = node.position.file, node.cursor.location.offset, "$" + name[1:]
            texts[file] = texts[file][:at] + b"$" + texts[file][at + 1 :]
        for scope in (scope for scope in node.scopes if scope.kind in CLASSES):
            count = len(self._parameters(scope))
            path += f"{scope.name}<{', '.join(left[:count])}>::" if count else f"{scope.name}::"
            left = left[count:]
        path += f"{name}<{', '.join(left)}>" if left or node.kind == "FunctionTemplate" else name
        namespaces = [scope.name for scope in node.scopes if scope.kind == "Namespace"]
        opening = "".join(f"namespace {each} {{ " for each in namespaces)
        line = f"{opening}auto {_PROBE} = &{path};{'}' * len(namespaces)}"
        # The file may include itself, by way of another.
        texts[self.path] += f"\n\n#if __INCLUDE_LEVEL__ == 0\n{line}\n#endif\n".encode()

    def _parse_again(
        self, function: VectorFunction, arguments: Sequence[str], texts: Mapping[str, bytes]
    ) -> Parse:
        texts = dict(texts)
        if function.template_parameters:
            self._probe(function.node, arguments, texts)
        return Parse(self.path, self._parse.flags, texts)

    def _instance(self, parse: Parse, function: VectorFunction, arguments: Sequence[str]) -> Node:
        node = function.node
        if not function.template_parameters:
            return next((d for d in parse.declarations if d.position == node.position), node)
        end = len(self._parse.texts[self.path])
        causes = [
            c.message
            for c in parse.complaints
            if c.places[0][0] == self.path and c.places[0][1] > end
        ]
        probe = next((each for each in parse.declarations if each.name == _PROBE), None)
        address = probe.initializer if probe and not causes else None
        instance = address.operands[0].referenced if address and address.operands else None
        instance = instance and (instance.definition or instance)
        if instance is None or instance.body is None:
            parse.check(node)
            cause = next((f": {each}" for each in causes if _PROBE not in each), "")
            raise parse.error(
                node.position, f"{function} does not take <{', '.join(arguments)}>{cause}"
            )
        return instance

    def _read_block(self, function: VectorFunction, arguments: Sequence[str]) -> func.FuncOp:
        def block_in(node: Node) -> Node | None:
            return next((b for b in _blocks_in(node) if b.position == function.position), None)

        written = block_in(function.node)
        assert written is not None
        cut = Slice(self._parse, function.node, written)
        parse = self._parse_again(function, arguments, cut.texts)
        while cut.mend(parse):
            parse = self._parse_again(function, arguments, cut.texts)
        if parse.complaint_in(written):  # The cause may be among what was cut.
            for node in function.node.walk():
                if (
                    node.kind == "VarDecl"
                    and node.is_invalid
                    and node.name in parse.names_in(written)
                ):
                    self._parse.check(node)
            self._parse.check(written)
        instance = self._instance(parse, function, arguments)
        if (block := block_in(instance)) is None:
            parse.check(function.node)
            raise InputError(function.position, "these template arguments leave out this block")
        captures = Captures(self._parse, function.node, instance, block)
        return import_scope(parse, block, captures, function.name, self._constants)

    def read(self, function: VectorFunction, template_args: Sequence[str] = ()) -> func.FuncOp:
        arguments = [each for text in template_args for each in _split(text)]
        if function.needs_arguments and not arguments:
            raise InputError(function.position, f"{function} needs --template-args")
        if arguments and not function.template_parameters:
            raise InputError(
                function.position, f"{function} is no template, and takes no --template-args"
            )
        if function.is_block:
            return self._read_block(function, arguments)
        parse, node = self._parse, function.node
        if function.template_parameters:
            parse = self._parse_again(function, arguments, parse.texts)
            node = self._instance(parse, function, arguments)
        return import_vector_function(parse, node, function.name, self._constants)

    def module_of(self, functions: Sequence[func.FuncOp]) -> ModuleOp:
        names = [name_of(argument) for function in functions for argument in function.args]
        for name in (name for name in self._constants if name not in names):
            listed = ", ".join(dict.fromkeys(names)) or "none"
            raise InputError(Position(self.path), f"no parameter {name} to set; there are {listed}")
        module = ModuleOp(list(functions))
        module.location = location_at(Position(self.path))
        verify(module)
        return module

    def import_all(self, template_args: Sequence[str] = ()) -> ModuleOp:
        """Each template gets the same arguments. Namesakes get their lines added to their names."""
        functions: list[func.FuncOp] = []
        takers = [each for each in self.functions if each.template_parameters] or self.functions
        for each in self.functions:
            functions.append(self.read(each, template_args if each in takers else ()))
            functions[-1].sym_name = StringAttr(self.entry_of(each).replace(":", "_"))
        return self.module_of(functions)

    def import_function(
        self, entry: str | None = None, template_args: Sequence[str] = ()
    ) -> ModuleOp:
        return self.module_of([self.read(self.find(entry), template_args)])


def _split(text: str) -> Iterator[str]:
    """At the commas outside brackets."""
    depth, start = 0, 0
    for index, character in enumerate(f"{text},"):
        depth += (character in "<([{") - (character in ">)]}")
        if character == "," and (depth == 0 or index == len(text)):
            if part := text[start:index].strip():
                yield part
            start = index + 1

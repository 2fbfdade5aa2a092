"""Cutting a `__VEC_SCOPE__` block free of the kernel around it.

That code uses much of Ascend C that we do not declare, and clang can't instantiate a template with
an error in it. So what the block does not need is overwritten with spaces, which moves nothing.
"""

import re
from collections.abc import Iterator, Sequence

from .parsing import CLASSES, Parse
from .syntax import Node

_CONTINUES = re.compile(rb"\s*(?:[;,.({]|else\b)")
_CONTROL = re.compile(rb"\s*(?:\{|(?:if|for|while|do|switch)\b)")
_INITIALIZED = re.compile(
    rb"[^=]*=\s*(?:\([^()]*\*\s*\)|(?P<named>\w+_cast\s*<)[^()]*(?P<end>>))?\s*(?P<value>\S.*);",
    re.DOTALL,
)
"""A leading cast is apart from the value, since it gives `auto` its type."""
_DECLARATIONS = ("VarDecl", "TypeAliasDecl", "TypedefDecl", "EnumConstantDecl", "StructDecl")


def _statements(code: bytes, start: int) -> Iterator[range]:
    """The statements or members within the brace at `start`."""
    depth, first = 0, start + 1
    for match in re.compile(rb"[(){};]").finditer(code, first):
        depth += (match[0] in b"({") - (match[0] in b")}")
        if depth < 0:
            return
        if depth == 0 and match[0] in b";}":
            follows = _CONTINUES.match(code, match.end())
            goes_on = follows and (match[0] == b"}" or follows[0].endswith(b"else"))
            if not (goes_on or (match[0] == b"}" and re.match(rb"\s*do\b", code[first:]))):
                yield range(first, first := match.end())


def _beside(code: bytes, start: int, target: int) -> Iterator[range]:
    """At each level of braces on the way to `target`, the statements that do not hold it."""
    for statement in _statements(code, start):
        if target not in statement:
            yield statement
            continue
        depth = 0
        for match in re.compile(rb"[{}]").finditer(code, statement.start, target):
            if match[0] == b"{" and depth == 0:
                yield from _beside(code, match.start(), target)
            depth += 1 if match[0] == b"{" else -1


def _words(text: bytes) -> set[str]:
    return set(map(bytes.decode, re.findall(rb"\w+", text)))


class Slice:
    def __init__(self, parse: Parse, function: Node, block: Node):
        self._parse, self._file = parse, block.position.file
        self._texts = {name: bytearray(text) for name, text in parse.texts.items()}
        self._kept = self._keep_declarations(function, block)
        self._members = list(self._members_around(function))

    @property
    def texts(self) -> dict[str, bytes]:
        return {name: bytes(text) for name, text in self._texts.items()}

    def _blank(self, file: str, span: range) -> None:
        """Directives stay, other than the pragmas of the statements that go."""
        window = slice(span.start, span.stop)
        pattern = rb"(?m)(^[ \t]*#(?!\s*pragma)(?:\\\r?\n|.)*)|[^\r\n]"
        text = self._texts[file]
        text[window] = re.sub(pattern, lambda match: match[1] or b" ", bytes(text[window]))

    def _keep_declarations(self, function: Node, block: Node) -> Sequence[range]:
        assert function.body is not None
        code, start = self._parse.code(self._file), function.body.span.start
        others = list(_beside(code, start, block.span.start))
        declared = [(n.span.start, n.name) for n in function.walk() if n.kind in _DECLARATIONS]
        rest = bytearray(code[start : function.span.stop])
        for span in others:
            rest[span.start - start : span.stop - start] = b" " * len(span)
        needed, kept = _words(bytes(rest)), list[range]()
        for span in reversed(others):
            text = code[span.start : span.stop]
            is_needed = any(at in span and name in needed for at, name in declared)
            if (is_needed and not _CONTROL.match(text)) or re.match(rb"\s*using\b[^=]*;", text):
                needed |= _words(text)
                kept.append(span)
            else:
                self._blank(self._file, span)
        return kept

    def _members_around(self, function: Node) -> Iterator[tuple[str, range]]:
        """Those of its classes and their bases, other than the function and what holds it."""
        names = {scope.name for scope in function.scopes if scope.kind in CLASSES}
        own = [function, function.tree.node(function.cursor.canonical)]
        for node in reversed(self._parse.declarations):
            if node.kind not in CLASSES or node.name not in names or node.definition is None:
                continue
            code = self._parse.code(file := node.position.file)
            if (brace := code.find(b"{", node.span.start, node.span.stop)) >= 0:
                names |= _words(code[node.span.start : brace])
                for span in _statements(code, brace):
                    if not any(n.position.file == file and n.span.start in span for n in own):
                        yield file, span

    def mend(self, parse: Parse) -> bool:
        """Take out what has an error in `parse`, and say whether anything had one."""
        errors = [place for complaint in parse.complaints for place in complaint.places]
        errors += ((n.position.file, n.span.start) for n in parse.declarations if n.is_invalid)
        before = self.texts
        for file, span in self._members:
            if any(name == file and at in span for name, at in errors):
                self._blank(file, span)
        for span in self._kept:
            if any(name == self._file and at in span for name, at in errors):
                self._forget_initializer(span)
        return self.texts != before

    def _forget_initializer(self, span: range) -> None:
        """The variable becomes an argument. If it has an error even so, it goes."""
        text, code = self._texts[self._file], self._parse.code(self._file)
        found = _INITIALIZED.fullmatch(code, span.start, span.stop)
        if found is None or text[found.start("value")] == ord("$"):
            self._blank(self._file, span)
            return
        self._blank(self._file, range(*found.span("value")))
        text[found.start("value")] = ord("$")
        if found["named"]:  # As a C cast, which converts anything.
            self._blank(self._file, range(*found.span("named")))
            text[found.end("named") - 1], text[found.start("end")] = b"()"
        for word in re.compile(rb"\b(?:constexpr|static)\b").finditer(code, span.start, span.stop):
            self._blank(self._file, range(*word.span()))

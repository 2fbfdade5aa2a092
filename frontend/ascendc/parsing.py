"""Running libclang on a file, and telling which of its errors concern a function."""

import codecs
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ...dialects.diagnostics import InputError, Position
from .syntax import Node, Tree, cindex, position_of

MAX_FILE_BYTES = 2**20
OUR_FOLDER = str(Path(__file__).parent)
FUNCTIONS = ("FunctionDecl", "FunctionTemplate", "CXXMethod")
CLASSES = ("StructDecl", "ClassDecl", "ClassTemplate", "ClassTemplatePartialSpecialization")

_SCOPES = ("Namespace", "LinkageSpec", "UnexposedDecl", *CLASSES)
_MAX_OPERATORS = 1000
_KEEP_GOING = 0x200
_FLAGS = (
    *("-xc++", "-std=c++17", "--target=aarch64-none-elf", "-nostdinc", "-w", "-ferror-limit=0"),
    *("-fno-spell-checking", "-fno-access-control", "-fbracket-depth=64"),
    *("-include", f"{OUR_FOLDER}/prelude.h"),
)
_REPLACED = ("kernel_operator.h", "kernel_tensor.h", "kernel_basic_intf.h")
"""Our declarations stand for these, even if the toolkit's are on the include path."""
_DIRECTIVE = re.compile(rb"(?m)^[ \t]*#(?:\\\r?\n|.)*")
_COMMENT_OR_STRING = re.compile(rb'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)


def _spaces(match: re.Match[bytes]) -> bytes:
    return re.sub(rb"[^\n]", b" ", match[0])


def _check_expressions(path: str, data: bytes) -> None:
    """libclang overflows its stack on a very long one."""
    code, line = _COMMENT_OR_STRING.sub(_spaces, data), 1
    for part in re.split(rb"[;,{}#]", code):
        line += part.count(b"\n")
        if (
            len(part) > _MAX_OPERATORS
            and len(re.findall(rb"[-+*/%&|^<>=!~?]", part)) > _MAX_OPERATORS
        ):
            message = f"this expression has more than the limit of {_MAX_OPERATORS:,} operators"
            raise InputError(Position(path, line, 1), message)


def read_source(path: str) -> bytes:
    """The file as UTF-8. In GBK a character may end in a backslash, which would join two lines."""
    try:
        with open(path, "rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(Position(path), f"can't read it: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(Position(path), f"larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    if b"\0" in data:
        raise InputError(Position(path), "this is UTF-16 or not text; save the file as UTF-8")
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        data.decode()
    except UnicodeDecodeError:
        data = data.decode("gb18030", "replace").encode()
    _check_expressions(path, data)
    return data


@dataclass(frozen=True)
class Complaint:
    """An error of clang's. `places` are the file and offset of it and of what led to it."""

    position: Position
    message: str
    places: Sequence[tuple[str, int]]


def _complaint(diagnostic: Any) -> Complaint:
    notes = [note for note in diagnostic.children if note.spelling.startswith("in instantiation")]
    places = [(position_of(d.location), d.location.offset) for d in (diagnostic, *notes)]
    outside = (position for position, _ in places if not position.file.startswith(OUR_FOLDER))
    offsets = [(position.file, offset) for position, offset in places]
    message = diagnostic.spelling
    reasons = (
        re.match(r"candidate [^:]*: (?!requires )(.*)", n.spelling) for n in diagnostic.children
    )
    if len(distinct := {reason[1] for reason in reasons if reason}) == 1:
        message += f": {distinct.pop()}"
    return Complaint(next(outside, places[0][0]), message, offsets)


class Parse:
    """`texts` take the place of the files that they name."""

    def __init__(
        self, path: str, flags: Sequence[str] = (), texts: Mapping[str, bytes] | None = None
    ):
        texts = texts or {path: read_source(path)}
        self.path, self.flags, self.texts = path, flags, dict(texts)
        unit = self._run()
        for name in {each.include.name for each in unit.get_includes()} - self.texts.keys():
            if not name.startswith(OUR_FOLDER):
                self.texts[name] = read_source(name)
        if any(self.texts[name] != Path(name).read_bytes() for name in self.texts.keys() - texts):
            unit = self._run()
        self.tree = Tree(unit)
        self.complaints = [_complaint(d) for d in unit.diagnostics if d.severity >= d.Error]
        self._code: dict[str, bytes] = {}
        self._checked: set[Node] = set()

    def _run(self) -> Any:
        files = {f"{OUR_FOLDER}/{name}": b"" for name in _REPLACED} | self.texts
        flags = [*_FLAGS, *self.flags]
        flags[:0] = ("-I", OUR_FOLDER)
        # libclang has its own idea of how a name is encoded.
        unsaved = [(os.fsencode(name), text) for name, text in files.items()]
        try:
            return cindex.Index.create().parse(
                os.fsencode(self.path), list(map(os.fsencode, flags)), unsaved, _KEEP_GOING
            )
        except cindex.TranslationUnitLoadError:
            raise InputError(Position(self.path), "libclang can't parse this file") from None

    def code(self, file: str) -> bytes:
        """The text with spaces for its comments, strings and directives."""
        if file not in self._code:
            self._code[file] = _DIRECTIVE.sub(
                _spaces, _COMMENT_OR_STRING.sub(_spaces, self.texts.get(file, b""))
            )
        return self._code[file]

    def text_of(self, node: Node) -> bytes:
        return self.code(node.position.file)[node.span.start : node.span.stop - 1]

    def names_in(self, node: Node) -> list[str]:
        words = re.findall(rb"[A-Za-z_]\w*", self.text_of(node))
        return [word.decode() for word in dict.fromkeys(words)]

    @cached_property
    def declarations(self) -> Sequence[Node]:
        """All of the user's, other than those within functions."""

        def within(scope: Node) -> Iterator[Node]:
            for node in scope.children:
                if node.position.file in self.texts:
                    yield node
                    yield from within(node) if node.kind in _SCOPES else ()

        return list(within(self.tree.root))

    @cached_property
    def _named(self) -> Mapping[str, Sequence[Node]]:
        """Constants and types. When one is broken, clang is silent about the code that uses it."""
        kinds = ("VarDecl", "TypedefDecl", "TypeAliasDecl", "TypeAliasTemplateDecl", "EnumDecl")
        named: dict[str, list[Node]] = defaultdict(list)
        for node in self.declarations:
            if node.kind in (*kinds, "UnexposedDecl", "FieldDecl"):
                named[node.name].append(node)
        return named

    def error(self, position: Position, message: str) -> InputError:
        """Names the includes that were not found, if they may be the cause."""
        found = (re.match(r"'(.*\.\w+)' file not found", c.message) for c in self.complaints)
        missing = list(dict.fromkeys(match[1] for match in found if match))
        if missing and re.search(
            "undeclared|unknown type|no (member|template|type) named", message
        ):
            message += f"; these includes were not found (see -I): {', '.join(missing[:3])}"
            message += f" and {len(missing) - 3} more" * (len(missing) > 3)
        return InputError(position, message)

    def complaint_in(self, node: Node) -> Complaint | None:
        file, span = node.position.file, node.span
        if node.kind == "VarDecl":  # Its span leaves out an initializer that has an error.
            span = range(span.start, max(self.code(file).find(b";", span.stop - 1) + 1, span.stop))
        inside = (c for c in self.complaints if any(f == file and at in span for f, at in c.places))
        return next(inside, None)

    def check(self, node: Node) -> None:
        """Refuse code with an error in it, or in a constant or type that it names."""
        if not self.complaints or node in self._checked:
            return
        self._checked.add(node)
        if complaint := self.complaint_in(node):
            raise self.error(complaint.position, complaint.message)
        for name in (name for name in self.names_in(node) if name in self._named):
            try:
                for declaration in self._named[name]:
                    self.check(declaration)
            except InputError as error:
                self._checked.difference_update(self._named[name])
                if not any(
                    each.kind.endswith("Decl") and each.name == name for each in node.walk()
                ):
                    self._checked.discard(node)
                    raise error from None

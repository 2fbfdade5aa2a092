"""C or C++ as a tree of statements, whose variables get their names once the dead ones are gone."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple, TypeAlias

_WIDTH, _INDENT = 110, "    "
_MOST_NAME_LENGTH = 60
_MARK = re.compile("\0(\\d+)\0")

_KEYWORDS = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char class
compl concept const consteval constexpr constinit const_cast continue co_await co_return co_yield
decltype default delete do double dynamic_cast else enum explicit export extern false float for
friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq
private protected public register reinterpret_cast requires restrict return short signed sizeof
static static_assert static_cast struct switch template this thread_local throw true try typedef
typeid typename typeof union unsigned using virtual void volatile while xor xor_eq"""
_TAKEN_BY_HEADERS = """half block_idx block_num main argc argv std errno stdin stdout stderr assert
linux unix printf offsetof I"""
_RESERVED = {*_KEYWORDS.split(), *_TAKEN_BY_HEADERS.split()}
_RESERVED_FORM = re.compile(r".*_t|(vector_|asc_|acl).*")


def identifier(wanted: str, keeps_case: bool = False) -> str:
    """The nearest name that is no keyword, and that no type, macro or function of a header has."""
    name = re.sub("[^A-Za-z0-9]+", "_", wanted).strip("_")[:_MOST_NAME_LENGTH] or "value"
    # Capitals are for the vendor's names and for macros.
    name = name.lower() if len(name) > 1 and (name if keeps_case else name[0]).isupper() else name
    if name[0].isdigit():
        return f"arg{name}"
    return f"{name}_" if name in _RESERVED or _RESERVED_FORM.fullmatch(name) else name


def plain(text: str) -> str:
    """Nothing in it can end a comment, splice the next line on to it, or pass for a variable."""
    return re.sub(r"[^ -\[\]-~]|\?\?", "_", text)


def comment(text: str) -> list[str]:
    lines = textwrap.wrap(plain(text), _WIDTH, initial_indent="// ", subsequent_indent="// ")
    return lines or ["//"]


class Binding(IntEnum):
    """How loosely an expression holds together."""

    ATOM, UNARY, PRODUCT, SUM, COMPARISON, BITS, CHOICE = range(7)


class Text(NamedTuple):
    text: str
    binding: Binding = Binding.ATOM

    def within(self, loosest: Binding) -> str:
        return self.text if self.binding <= loosest else f"({self.text})"

    def __str__(self) -> str:
        return self.text


@dataclass
class Line:
    text: str
    declares: str | None = None
    """The line goes if nothing uses this variable."""


@dataclass
class Declarations:
    """Variables that need no initial value, by type. Those that nothing uses go."""

    variables: list[tuple[str, str]] = field(default_factory=list[tuple[str, str]])


@dataclass
class Braces:
    """It goes if it ends up empty."""

    head: str
    body: list["Statement"]
    otherwise: list["Statement"] = field(default_factory=list["Statement"])
    above: list[str] = field(default_factory=list[str])
    """Pragmas."""


Statement: TypeAlias = Line | Declarations | Braces


def marks_in(text: str) -> set[str]:
    return {found[0] for found in _MARK.finditer(text)}


def pruned(body: Sequence[Statement], live: set[str]) -> list[Statement]:
    """The statements that matter. `live` gains the variables that they use."""
    kept: list[Statement] = []
    for each in reversed(body):
        if isinstance(each, Declarations):
            types = {
                type_: [v for t, v in each.variables if t == type_ and v in live]
                for type_, _ in each.variables
            }
            kept += reversed(
                [Line(f"{type_} {', '.join(own)};") for type_, own in types.items() if own]
            )
        elif isinstance(each, Braces):
            arms = pruned(each.body, live), pruned(each.otherwise, live)
            kept += [replace(each, body=arms[0], otherwise=arms[1])] * any(arms)
            live |= marks_in(each.head * any(arms))
        elif each.declares is None or each.declares in live:
            kept.append(each)
            live |= marks_in(each.text)
    return kept[::-1]


def wrapped(text: str, depth: int = 0) -> list[str]:
    if text.startswith(("//", "#")) or '"' in text:
        return [_INDENT * depth + text]
    # A line may break after a comma, and before an operator that has spaces around it.
    glued = re.sub(r"(?<!,) (?![-+?:] |&& |\|\| )", "\1", text)
    lines = textwrap.wrap(
        glued,
        _WIDTH,
        initial_indent=_INDENT * depth,
        subsequent_indent=_INDENT * (depth + 1),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace("\1", " ") for line in lines] or [""]


class Variables:
    """Until it is printed, a variable stands in text as a mark that no name can look like."""

    def __init__(self, naming: Callable[[str], str] = identifier) -> None:
        self._naming, self._wanted = naming, list[str]()
        self.globals: set[str] = set()

    def new(self, wanted: str) -> str:
        self._wanted.append(self._naming(wanted))
        return f"\0{len(self._wanted) - 1}\0"

    def new_global(self, wanted: str) -> str:
        self.globals.add(name := _unique(wanted, self.globals))
        return name

    def _named(self, text: str, scope: dict[str, str]) -> str:
        def name(found: re.Match[str]) -> str:
            if found[0] not in scope:
                taken = {*self.globals, *scope.values()}
                scope[found[0]] = _unique(self._wanted[int(found[1])], taken)
            return scope[found[0]]

        return _MARK.sub(name, text)

    def _lines(self, body: Iterable[Statement], scope: dict[str, str], depth: int) -> Iterator[str]:
        for each in body:
            if isinstance(each, Line):
                yield from wrapped(self._named(each.text, scope), depth)
            elif isinstance(each, Braces):
                inner = dict(scope)
                yield from (_INDENT * depth + self._named(line, scope) for line in each.above)
                yield from wrapped(f"{self._named(each.head, inner)} {{", depth)
                yield from self._lines(each.body, inner, depth + 1)
                if each.otherwise:
                    yield _INDENT * depth + "} else {"
                    yield from self._lines(each.otherwise, dict(scope), depth + 1)
                yield _INDENT * depth + "}"

    def function(self, head: str, body: Sequence[Statement], notes: Sequence[str] = ()) -> str:
        """`body` is pruned already. The notes go above, and may name the parameters."""
        scope: dict[str, str] = {}
        first = wrapped(self._named(head, scope), 0)
        above = [line for note in notes for line in comment(self._named(note, scope))]
        return "\n".join([*above, *first, "{", *self._lines(body, scope, 1), "}"])


def _unique(name: str, taken: set[str]) -> str:
    stem, number = name.rstrip("_"), 0
    while name in taken:
        name = f"{stem}_{(number := number + 1)}"
    return name

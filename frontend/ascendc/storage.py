"""Declaring, reading and assigning the variables of the functions that are being read."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeAlias, cast

from .builder import Builder
from .parsing import OUR_FOLDER, Parse
from .scalars import Int, Number
from .syntax import Node
from .types import BOOL, CType
from .variables import (
    Aggregate,
    Cell,
    Place,
    Value,
    Variables,
    cells_of,
)

Result: TypeAlias = Place | Value | None
"""An lvalue gives its place, and a `void` expression None."""

MAX_DEPTH = 128
MAX_STEPS = 150_000


@dataclass
class Frame:
    """One function that is being read. Callees are inlined."""

    calls: tuple[Node, ...]
    places: dict[Node, Place] = field(default_factory=dict[Node, Place])
    result: Place | None = None
    this: Aggregate | None = None
    open_loops: int = 0


class Storage(ABC):
    def __init__(self, parse: Parse, builder: Builder):
        self.parse, self.builder, self.variables = parse, builder, Variables(builder)
        self.scalars = self.variables.scalars
        self.frame: Frame = Frame(())
        self._depth = self._steps = 0

    @abstractmethod
    def evaluate(self, node: Node) -> Result: ...

    def point_at(self, node: Node) -> None:
        """What our own header expands to belongs to the line that calls it."""
        if not node.position.file.startswith(OUR_FOLDER):
            self.builder.position = node.position

    @contextmanager
    def visiting(self, node: Node) -> Generator[None]:
        self._depth, self._steps = self._depth + 1, self._steps + 1
        if self._depth > MAX_DEPTH:
            raise node.error(
                f"statements, expressions and calls nest deeper than the limit of {MAX_DEPTH}"
            )
        if self._steps > MAX_STEPS:
            raise node.error(
                f"with its callees, this function passes the limit of {MAX_STEPS:,} syntax nodes"
            )
        yield
        self._depth -= 1

    def declare(self, node: Node, name: str, type_: CType) -> Place:
        return self.variables.declare((self.frame.calls, node), name, type_)

    def load(self, result: Result, node: Node) -> Value:
        if isinstance(result, Cell):
            if self.variables.state[result] is None or result.type != node.type:
                self.point_at(node)
            return self.variables.read(result, node.type)
        if result is None or isinstance(result, Aggregate):
            raise node.error(f"can't use {node.type.name} as a value here")
        return result

    def value(self, node: Node) -> Value:
        return self.load(self.evaluate(node), node)

    def number(self, node: Node) -> Number:
        if not isinstance(value := self.value(node), Number):
            raise node.error(f"expected a number, not {node.type.name}")
        return value

    def truth(self, node: Node) -> Int:
        return cast(Int, self.scalars.convert(self.number(node), BOOL))

    def assign(self, place: Place, source: Result, node: Node, type_: CType | None = None) -> None:
        """`node` gave `source`, and `type_` is what a reference cast made of the place's type."""
        state = self.variables.state
        if isinstance(place, Aggregate):
            if not isinstance(source, Aggregate) or source.type.fields != place.type.fields:
                raise node.error(f"can't make {place.type.name} of {node.type.name}")
            state.update(zip(cells_of(place), [state[c] for c in cells_of(source)], strict=True))
        elif isinstance(source, Cell) and state[source] is None and source.type.kind == "stream":
            state[place] = None
        else:
            value, type_ = self.load(source, node), type_ or place.type
            if isinstance(value, Number) and type_.is_number:
                value = self.scalars.convert(value, type_)
            self.variables.write(place, value, type_)

    def bind(self, declaration: Node, source: Result, node: Node) -> Place:
        """The place of a variable or parameter that starts as `source`."""
        type_ = declaration.type
        if type_.kind == "reference" and type_.target is not None:
            if isinstance(source, Place):
                return source
            type_ = type_.target
        place = self.declare(declaration, declaration.name, type_)
        if source is not None:
            self.assign(place, source, node)
        return place

    def _fill(self, place: Place, typed: Node | None, zeroes: bool) -> None:
        """Give members the defaults of their struct, and with `zeroes` the others 0."""
        if isinstance(place, Cell):
            if zeroes and place.type.is_number:
                self.variables.state[place] = self.scalars.number(0, place.type)
            return
        fields: Mapping[str, Node] = typed.fields if typed and place.type.kind == "struct" else {}
        for name, member in place.members.items():
            if (default := fields[name].default if name in fields else None) is not None:
                self.assign(member, self.evaluate(default), default)
            elif fields or isinstance(member, Cell):
                self._fill(member, fields.get(name), zeroes)

    def made(self, node: Node, zeroes: bool) -> Place:
        """A temporary of the node's type, as its implicit constructor leaves it."""
        self._fill(place := self.declare(node, "", node.type), node, zeroes)
        return place

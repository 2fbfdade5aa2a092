"""C++ variables, and the SSA values that they hold at the current point."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

from xdsl.ir import Attribute, SSAValue

from ...analysis.expr import ZERO, Expr
from ...dialects import ascv
from .builder import INDEX, Builder, Range, suggest_name
from .scalars import Int, Real, Scalars
from .types import INT64, CType


@dataclass(frozen=True)
class Pointer:
    buffer: SSAValue | None
    """None for a null pointer."""
    offset_bytes: Expr


@dataclass(frozen=True, eq=False)
class Cell:
    """A variable, or a member of one, that holds a single value."""

    name: str
    type: CType


@dataclass(frozen=True, eq=False)
class Aggregate:
    """A struct or an array."""

    type: CType
    members: Mapping[str, "Place"]


Place: TypeAlias = Cell | Aggregate


@dataclass(frozen=True)
class PlaceAddress:
    """`&x` of a variable."""

    place: Place


Value: TypeAlias = Int | Real | Pointer | PlaceAddress | SSAValue
"""An `SSAValue` is a register, a mask or a stream. An `AddrReg` is an `Int` of bytes."""

State: TypeAlias = dict[Cell, Value | None]

NULL = Pointer(None, ZERO)


def cells_of(place: Place) -> Iterator[Cell]:
    if isinstance(place, Cell):
        yield place
    else:
        for member in place.members.values():
            yield from cells_of(member)


def register_of(type_: CType) -> ascv.RegisterType:
    assert type_.target is not None
    assert type_.target.lanes is not None
    return ascv.RegisterType(type_.target.lanes)


class Variables:
    def __init__(self, builder: Builder):
        self.builder, self.scalars = builder, Scalars(builder)
        self.state: State = {}
        self._places: dict[Hashable, Place] = {}

    def declare(self, key: Hashable, name: str, type_: CType) -> Place:
        """An unset variable. A loop's body is read several times, and `key` finds it again."""

        def make(name: str, type_: CType) -> Place:
            if type_.kind not in ("struct", "array"):
                return Cell(name, type_)
            joint = "_" if type_.kind == "struct" else ""
            return Aggregate(type_, {f: make(f"{name}{joint}{f}", t) for f, t in type_.fields})

        if key not in self._places:
            self._places[key] = make(name, type_)
        self.state.update(dict.fromkeys(cells_of(self._places[key])))
        return self._places[key]

    def bitcast(self, value: SSAValue, type_: Attribute) -> SSAValue:
        if value.type != type_ and isinstance(value.owner, ascv.BitcastOp):
            value = value.owner.source
        if value.type == type_:
            return value
        result = self.builder.add(ascv.BitcastOp.of([value], type_)).result
        suggest_name(result, value.name_hint)
        return result

    def _unset(self, cell: Cell, type_: Attribute) -> SSAValue:
        if isinstance(type_, ascv.StoreStreamType):
            value = self.builder.add(ascv.EmptyStreamOp.of([])).result
        else:
            value = self.builder.add(ascv.UndefinedOp.of([], type_)).result
        suggest_name(value, cell.name)
        return value

    def read(self, cell: Cell, type_: CType) -> Value:
        """What it holds, seen as `type_`: a reference cast may have changed that."""
        value, held = self.state[cell], cell.type
        if type_.kind == held.kind == "register":
            register = register_of(type_)
            return (
                self.bitcast(value, register)
                if isinstance(value, SSAValue)
                else self._unset(cell, register)
            )
        if value is None and type_.kind == held.kind == "mask":
            return self._unset(cell, ascv.MaskType())
        if value is None:
            raise self.builder.error(
                f"{cell.name} ({held.name}) has no value here that xasc can tell"
            )
        return self._viewed(value, held, type_)

    def _viewed(self, value: Value, held: CType, type_: CType) -> Value:
        if held == type_ or (held.kind == type_.kind and held.kind in ("pointer", "register")):
            return value
        if isinstance(value, Pointer) and type_.bits == 64 and type_.kind != "float":
            return value  # An address that is passed as an integer.
        if isinstance(value, Int | Real) and type_.kind in ("integer", "float", "code"):
            return self.scalars.reinterpret(value, type_)
        raise self.builder.error(
            f"a reference cast from {held.name} to {type_.name} is not supported"
        )

    def write(self, cell: Cell, value: Value, type_: CType) -> None:
        self.state[cell] = value = self._viewed(value, type_, cell.type)
        if isinstance(value, Int) and value.expr.constant is None and cell.name:
            self.builder.names.setdefault(value.expr, cell.name)
        elif isinstance(value, SSAValue | Real):
            suggest_name(value.value if isinstance(value, Real) else value, cell.name)

    def stream(self, cell: Cell, type_: Attribute) -> SSAValue:
        """One C++ type serves for loads and for stores."""
        value = self.state[cell]
        return (
            value
            if isinstance(value, SSAValue) and value.type == type_
            else self._unset(cell, type_)
        )

    def lowered_type(self, cell: Cell, sample: Value) -> Attribute:
        if cell.type.kind == "register":
            return register_of(cell.type)
        if isinstance(sample, SSAValue | Real):
            return sample.value.type if isinstance(sample, Real) else sample.type
        return INDEX

    def lowered(self, cell: Cell, sample: Value) -> SSAValue:
        """What it holds as one SSA value, to pass through a loop or a branch.

        `sample` is what it holds on another path. An unset scalar, which C++ forbids to read, is 0.
        """
        value = self.state[cell]
        match sample:
            case Int():
                return self.builder.index(
                    self.scalars.exact(value) if isinstance(value, Int) else ZERO
                )
            case Real():
                return (
                    value.value
                    if isinstance(value, Real)
                    else self.builder.constant(0, sample.value.type)
                )
            case Pointer() if isinstance(value := value or NULL, Pointer):
                if value.buffer in (None, sample.buffer):
                    return self.builder.index(value.offset_bytes)
            case SSAValue() if cell.type.kind == "stream":
                return self.stream(cell, sample.type)
            case SSAValue() if isinstance(register := self.read(cell, cell.type), SSAValue):
                return register
            case _:
                pass
        raise self.builder.error(
            f"which buffer {cell.name or 'this'} points into is decided at run time; "
            "a pointer must stay within one argument"
        )

    def lifted(
        self, cell: Cell, value: SSAValue, sample: Value, limits: Range | None = None
    ) -> Value:
        """The inverse of `lowered`."""
        suggest_name(value, cell.name)
        match sample:
            case Int(type=type_):
                whole = type_.limits if type_.bits < 64 else INT64.limits
                is_narrower = limits and whole[0] <= limits[0] and limits[1] <= whole[1]
                return Int(
                    self.builder.leaf(value, limits if limits and is_narrower else whole), type_
                )
            case Real():
                return Real(value, sample.type)
            case Pointer():
                return replace(sample, offset_bytes=self.builder.leaf(value, INT64.limits))
            case _:
                return value


def more_telling(a: Value | None, b: Value | None) -> Value | None:
    """The better sample of the two."""
    return b if a is None or (b is not None and a == NULL) else a

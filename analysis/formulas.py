"""The body of a `linalg.generic` as a graph of scalar formulas, which passes can recombine."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, FloatAttr, IndexType, IntegerAttr, i1, i64
from xdsl.ir import Attribute, Operation, SSAValue

from ..dialects.stock import element_of
from .subscripts import Index, Subscript, loops_of

READ = "read"
"""An element of an operand. The detail is an `Access`."""
PREVIOUS = "previous"
"""What an output held before this point of the loops. The detail tells which output."""
COUNTER = "counter"
"""The detail is the number of a loop."""
SCALAR = "scalar"
"""A value from outside the op, which is the detail."""
LOOKUP = "lookup"
"""An element of an array from outside the op, which is the detail. The operands are the indices."""
CONSTANT = "arith.constant"
TO_WHOLE_NUMBERS = (
    *(f"math.{each}" for each in ("floor", "ceil", "trunc", "round", "roundeven")),
    *("arith.fptosi", "arith.fptoui"),
)


@dataclass(frozen=True)
class Access:
    source: Any
    """An operand, or whatever stands for one."""
    index: Index


@dataclass(frozen=True, eq=False)
class Formula:
    """One of the leaves above, or an op by name, whose detail is then its properties."""

    name: str
    type: Attribute
    origin: Operation
    """The op in the source that this is, or that it comes from."""
    operands: tuple["Formula", ...] = ()
    detail: Hashable = ()
    loops: frozenset[int] = field(init=False)
    """The loops along which it varies, other than through an output."""
    is_uniform: bool = field(init=False)
    """Whether scalars alone decide it."""
    recurs: bool = field(init=False)
    """Whether it depends on what an output held."""

    def __post_init__(self) -> None:
        loops = frozenset[int]().union(*(operand.loops for operand in self.operands))
        if isinstance(self.detail, Access):
            loops |= loops_of(self.access.index)
        elif self.name == COUNTER:
            loops = frozenset((cast(int, self.detail),))
        is_data = self.name in (READ, PREVIOUS, COUNTER, LOOKUP)
        self.__dict__.update(
            loops=loops,
            is_uniform=not is_data and all(each.is_uniform for each in self.operands),
            recurs=self.name == PREVIOUS or any(each.recurs for each in self.operands),
        )

    @property
    def access(self) -> Access:
        return cast(Access, self.detail)

    @property
    def table(self) -> SSAValue:
        return cast(SSAValue, self.detail)

    @property
    def properties(self) -> dict[str, Attribute]:
        if self.name == LOOKUP:
            return {}
        return dict(cast(tuple[tuple[str, Attribute], ...], self.detail))

    @property
    def is_float(self) -> bool:
        return isinstance(self.type, AnyFloat)

    @property
    def number(self) -> float | None:
        """The value, if it is a constant."""
        value = self.properties["value"] if self.name == CONSTANT else None
        return value.value.data if isinstance(value, FloatAttr | IntegerAttr) else None

    @property
    def predicate(self) -> str:
        number = cast(IntegerAttr, self.properties["predicate"]).value.data
        return _predicates(self.name)[number]

    def constant(self, value: "Formula | float", type_: Attribute | None = None) -> "Formula":
        """A number as a formula, by default of this one's type."""
        if isinstance(value, Formula):
            return value
        kind: Any = type_ or self.type
        is_float = isinstance(kind, AnyFloat)
        number = FloatAttr(float(value), kind) if is_float else IntegerAttr(int(value), kind)
        return Formula(CONSTANT, kind, self.origin, detail=(("value", number),))

    def apply(self, name: str, *others: "Formula | float") -> "Formula":
        return Formula(name, self.type, self.origin, (self, *map(self.constant, others)))

    def convert(self, name: str, type_: Attribute) -> "Formula":
        return self if type_ == self.type else Formula(name, type_, self.origin, (self,))

    def compare(self, predicate: str, other: "Formula | float") -> "Formula":
        name = "arith.cmpf" if self.is_float else "arith.cmpi"
        detail = (("predicate", IntegerAttr(_predicates(name).index(predicate), i64)),)
        return Formula(name, i1, self.origin, (self, self.constant(other)), detail)

    def where(self, condition: "Formula", otherwise: "Formula | float") -> "Formula":
        operands = condition, self, self.constant(otherwise)
        return Formula("arith.select", self.type, self.origin, operands)

    def _arithmetic(self, stem: str, other: "Formula | float") -> "Formula":
        return self.apply(f"arith.{stem}{'f' if self.is_float else 'i'}", other)

    def __add__(self, other: "Formula | float") -> "Formula":
        return self._arithmetic("add", other)

    def __sub__(self, other: "Formula | float") -> "Formula":
        return self._arithmetic("sub", other)

    def __mul__(self, other: "Formula | float") -> "Formula":
        return self._arithmetic("mul", other)

    def __and__(self, other: "Formula | float") -> "Formula":
        return self._arithmetic("and", other)

    def __or__(self, other: "Formula | float") -> "Formula":
        return self._arithmetic("or", other)

    def __xor__(self, other: "Formula | float") -> "Formula":
        return self._arithmetic("xor", other)

    def __truediv__(self, other: "Formula | float") -> "Formula":
        return self.apply("arith.divf", other)


def _predicates(name: str) -> Sequence[str]:
    is_float = name == "arith.cmpf"
    return arith.CMPF_COMPARISON_OPERATIONS if is_float else arith.CMPI_COMPARISON_OPERATIONS


def element_read(source: SSAValue, index: Index, origin: Operation) -> Formula:
    return Formula(READ, element_of(source), origin, detail=Access(source, index))


def scalar(value: SSAValue, origin: Operation) -> Formula:
    if isinstance(op := value.owner, arith.ConstantOp):
        return Formula(CONSTANT, value.type, op, detail=tuple(op.properties.items()))
    return Formula(SCALAR, value.type, origin, detail=value)


def counter(loop: int, origin: Operation) -> Formula:
    return Formula(COUNTER, IndexType(), origin, detail=loop)


def in_order(
    roots: Iterable[Formula], is_done: Callable[[Formula], bool] = lambda _: False
) -> list[Formula]:
    """Every formula that `roots` need, after its operands, without looking into those done."""
    ordered: dict[Formula, None] = {}
    pending = [(root, False) for root in roots][::-1]  # A stack, since chains can be long.
    while pending:
        formula, is_ready = pending.pop()
        if is_ready:
            ordered[formula] = None
        elif formula not in ordered and not is_done(formula):
            pending += [(formula, True), *((each, False) for each in reversed(formula.operands))]
    return list(ordered)


def rewritten(
    roots: Sequence[Formula], rule: Callable[[Formula], Formula] = lambda same: same
) -> list[Formula]:
    """Apply `rule` from the leaves up, once to each distinct formula."""
    new: dict[Formula, Formula] = {}
    known: dict[Hashable, Formula] = {}
    for old in in_order(roots):
        operands = tuple(new[operand] for operand in old.operands)
        if (key := (old.name, old.type, old.detail, operands)) not in known:
            known[key] = rule(old if operands == old.operands else replace(old, operands=operands))
        new[old] = known[key]
    return [new[root] for root in roots]


def substituted(value: Formula, values: dict[Formula, Formula]) -> Formula:
    done = dict(values)
    for each in in_order([value], done.__contains__):
        operands = tuple(done[operand] for operand in each.operands)
        done[each] = each if operands == each.operands else replace(each, operands=operands)
    return done[value]


def _value_of(subscript: Subscript, origin: Operation) -> Formula:
    total = counter(0, origin).constant(subscript.offset)
    for digit, coefficient in subscript.terms:
        term = counter(digit.loop, origin)
        term = term.apply("arith.divui", digit.group) if digit.group > 1 else term
        term = term.apply("arith.remui", digit.modulus) if digit.modulus else term
        term = term * coefficient if coefficient != 1 else term
        total = term if total.number == 0 else term + total
    return total


def in_other_loops(roots: Sequence[Formula], loops: Mapping[int, Subscript]) -> list[Formula]:
    """The same formulas, with each loop's counter replaced."""

    def rule(formula: Formula) -> Formula:
        if formula.name == READ:
            moved = tuple(subscript.substitute(loops) for subscript in formula.access.index)
            return replace(formula, detail=Access(formula.access.source, moved))
        if formula.name == COUNTER:
            return _value_of(loops[cast(int, formula.detail)], formula.origin)
        return formula

    return rewritten(roots, rule)


def reads_in(roots: Iterable[Formula]) -> list[Access]:
    return list(dict.fromkeys(each.access for each in in_order(roots) if each.name == READ))

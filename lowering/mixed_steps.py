"""The steps of a mixed kernel, on arrays whose axes are numbered across the whole kernel."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from xdsl.dialects import scf
from xdsl.ir import Attribute, Operation

from ..analysis.expr import ONE, ZERO
from ..analysis.formulas import READ, Access, Formula, reads_in, rewritten
from ..analysis.subscripts import Subscript
from .contractions import FactorType
from .windows import Axis, Window


@dataclass(frozen=True, eq=False)
class Array:
    name: str
    element: Attribute
    axes: tuple[int, ...]
    """Without those of one element, unless the rows are such an axis."""
    window: Window | None = None
    """Where it lies, if that is in GM."""

    def read(self, origin: Operation) -> Formula:
        index = tuple(map(Subscript.of, self.axes))
        return Formula(READ, self.element, origin, detail=Access(self, index))

    def on_chip(self) -> "Array":
        return replace(self, window=None)

    def with_axes(self, units: tuple[int, ...]) -> "Array":
        """The same elements, behind further axes of extent 1."""
        if not units:
            return self
        window, added = self.window, (Axis(ONE, ZERO),) * len(units)
        window = window and replace(window, axes=(*added, *window.axes))
        return replace(self, axes=(*units, *self.axes), window=window)


@dataclass(frozen=True)
class Result:
    array: Array
    value: Formula
    key: Hashable = None
    """The detail of the formula that reads the previous value."""
    start: Formula | None = None
    """What a reduction starts from."""

    @property
    def starts_from(self) -> list[Array]:
        return [access.source for access in reads_in([self.start] if self.start else [])]


@dataclass(eq=False)
class Compute:
    op: Operation
    axes: tuple[int, ...]
    results: list[Result]
    is_ours: bool = False
    """Whether no op of the source stands for it."""

    @staticmethod
    def of(op: Operation, array: Array, value: Formula) -> "Compute":
        return Compute(op, array.axes, [Result(array, value)], is_ours=True)

    @property
    def operands(self) -> list[Array]:
        return [access.source for access in reads_in(each.value for each in self.results)]

    @property
    def reads(self) -> list[Array]:
        return [*self.operands, *(array for each in self.results for array in each.starts_from)]

    @property
    def writes(self) -> list[Array]:
        return [each.array for each in self.results]

    def reduces(self, result: Result) -> set[int]:
        return {*self.axes} - {*result.array.axes}

    def substitute(self, array: Array, value: Formula) -> None:
        def rule(formula: Formula) -> Formula:
            return value if formula.name == READ and formula.access.source is array else formula

        values = rewritten([each.value for each in self.results], rule)
        self.results = [
            replace(each, value=new, start=each.start and rewritten([each.start], rule)[0])
            for each, new in zip(self.results, values, strict=True)
        ]


@dataclass(eq=False)
class Product:
    op: Operation
    factors: list[Array]
    result: Array
    summed: int
    scales: Sequence[Array] = ()
    adds: bool = False
    """Whether it sums along an axis that is cut into tiles, so that each adds its part in GM."""

    @property
    def type(self) -> FactorType:
        return FactorType(self.factors[0].element, bool(self.scales))

    @property
    def reads(self) -> list[Array]:
        return [*self.factors, *self.scales]

    @property
    def writes(self) -> list[Array]:
        return [self.result]


@dataclass(eq=False)
class Move:
    """A copy on the vector cores: from GM, to GM, or else to the cube's L1."""

    op: Operation
    source: Array
    target: Array

    @property
    def reads(self) -> list[Array]:
        return [self.source]

    @property
    def writes(self) -> list[Array]:
        return [self.target]


@dataclass(eq=False)
class Repeat:
    op: scf.ForOp
    steps: list["Step"]
    carried: dict[Array, Array] = field(default_factory=dict[Array, Array])
    """For each array that the loop carries: its value in the next trip."""

    @property
    def reads(self) -> list[Array]:
        return [*self.carried, *(array for step in self.steps for array in step.reads)]

    @property
    def writes(self) -> list[Array]:
        return list(self.carried)


def vector_side(factors: Sequence[Array]) -> int | None:
    """The factor that has no axis of its own."""
    left, right = ({*each.axes} for each in factors)
    return 0 if left <= right else 1 if right <= left else None


Step: TypeAlias = Compute | Product | Move | Repeat


def all_steps(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        if isinstance(step, Repeat):
            yield from all_steps(step.steps)


def products_in(steps: Sequence[Step]) -> list[Product]:
    return [step for step in all_steps(steps) if isinstance(step, Product)]


def carried_arrays(steps: Sequence[Step]) -> dict[Array, Array]:
    loops = (step for step in all_steps(steps) if isinstance(step, Repeat))
    return {state: new for loop in loops for state, new in loop.carried.items()}

"""The steps of a mixed kernel, on arrays whose axes are numbered across the whole kernel."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias, cast

from xdsl.dialects import scf
from xdsl.ir import Attribute, Operation, SSAValue

from ..analysis.expr import ONE, ZERO
from ..analysis.formulas import COUNTER, READ, Access, Formula, counter, reads_in, rewritten, scalar
from ..analysis.nests import Output
from ..analysis.subscripts import Subscript
from ..passes.base import DeclinedError
from ..passes.generics import write_generic
from .matrices import FactorType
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


def _arrays_in(value: Formula | None) -> list[Array]:
    return [access.source for access in reads_in([value] if value else [])]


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
        return _arrays_in(self.start)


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

    def check_extents(self) -> None:
        if not {axis for a in (*self.operands, *self.writes) for axis in a.axes} >= {*self.axes}:
            raise DeclinedError(f"a loop of %{self.writes[0].name} runs over no tensor")

    def may_overwrite(self, old: Array, result: Result, later: Sequence["Step"]) -> bool:
        """Whether nothing reads `old` once `result` has begun to take its place."""
        is_in_step = old not in self.operands or (
            {*old.axes} == {*self.axes} and not self.reduces(result)
        )
        is_needed = any(old in each.starts_from for each in self.results if each is not result)
        return is_in_step and not is_needed and not any(old in each.reads for each in later)

    def write(
        self,
        loops: Sequence[int],
        parts: Mapping[Array, Access],
        first_index: Callable[[int], SSAValue],
        before: Operation,
    ) -> None:
        """A generic over the axes `loops` of a tile. `parts` are that tile's operands."""

        def rule(formula: Formula) -> Formula:
            if formula.name == READ:
                return replace(formula, detail=parts[formula.access.source])
            if formula.name != COUNTER:
                return formula
            axis, origin = cast(int, formula.detail), formula.origin
            first = scalar(first_index(axis), origin)
            if axis not in loops:
                return first
            own = counter(loops.index(axis), origin)
            return own if first.number == 0 else own + first

        values = rewritten([result.value for result in self.results], rule)
        outputs = [
            Output((own := parts[result.array]).source, own.index, value, result.key)
            for result, value in zip(self.results, values, strict=True)
        ]
        write_generic(len(loops), reads_in(values), outputs, before)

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
    start: Formula | None = None
    """What it adds to, on a chip that can."""

    @property
    def type(self) -> FactorType:
        return FactorType(self.factors[0].element, bool(self.scales))

    @property
    def starts_from(self) -> list[Array]:
        return _arrays_in(self.start)

    @property
    def reads(self) -> list[Array]:
        return [*self.factors, *self.scales, *self.starts_from]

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

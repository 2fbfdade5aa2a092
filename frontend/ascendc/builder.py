"""Writing the IR: where each op goes, and what range each integer has."""

from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import TypeAlias, TypeVar, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    AnyFloat,
    FileLineColLoc,
    FloatAttr,
    IndexType,
    IntAttr,
    IntegerAttr,
    IntegerType,
    StringAttr,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue

from ...analysis.expr import Expr, Monomial
from ...dialects.diagnostics import InputError, Position
from .types import INT64

OpT = TypeVar("OpT", bound=Operation)
Range: TypeAlias = tuple[int, int]

INDEX = IndexType()
MAX_NESTING = 16


def location_at(position: Position) -> FileLineColLoc:
    line, column = IntAttr(position.line), IntAttr(position.column)
    return FileLineColLoc(StringAttr(position.file), line, column)


def suggest_name(value: SSAValue, name: str | None) -> None:
    if name and value.name_hint is None and SSAValue.is_valid_name(name):
        value.name_hint = name


class Builder:
    """Integers are polynomials whose leaves are `index` values, and become ops only when used.

    A scalar op goes into the outermost open block that has its operands, and is made once. An op
    with a region joins its block only when it is complete, so that is always ahead of it.
    """

    def __init__(self, entry: Block, position: Position):
        self.position = position
        """Of the C++ that is being read."""
        self.names: dict[Expr, str] = {}
        self._open = [entry]
        self._levels = {entry: 0}
        self._shared: dict[Block, dict[Hashable, SSAValue]] = {entry: {}}
        self._ranges: dict[SSAValue, Range] = {}
        self._serials: dict[SSAValue, int] = {}
        self._counters: dict[SSAValue, tuple[Expr, Expr]] = {}

    def error(self, message: str) -> InputError:
        return InputError(self.position, message)

    @property
    def block(self) -> Block:
        return self._open[-1]

    @contextmanager
    def inside(self, block: Block) -> Generator[None]:
        if len(self._open) > MAX_NESTING + 1:
            raise self.error(f"loops and branches nest deeper than the limit of {MAX_NESTING}")
        self._levels[block] = len(self._open)
        self._shared.setdefault(block, {})
        self._open.append(block)
        yield
        self._open.pop()

    def _level(self, value: SSAValue) -> int:
        """How many blocks lie around its own. That of a discarded trial counts as innermost."""
        block = value.owner if isinstance(value.owner, Block) else value.owner.parent
        return len(self._open) if block is None else self._levels[block]

    def is_available(self, expr: Expr) -> bool:
        """Whether it uses nothing of a block that has just been left."""
        return all(self._level(cast(SSAValue, leaf)) < len(self._open) for leaf in expr.leaves)

    def add(self, op: OpT, block: Block | None = None) -> OpT:
        op.location = location_at(self.position)
        (self.block if block is None else block).add_op(op)
        return op

    def scalar(
        self,
        make: Callable[..., Operation],
        operands: Sequence[SSAValue],
        *details: Hashable,
        may_fault: bool = False,
    ) -> SSAValue:
        """The result of `make(*operands, *details)`. What may fault stays under its conditions."""
        key = (make, *operands, *details)
        for block in self._open:
            if key in self._shared[block]:
                return self._shared[block][key]
        block = self._open[-1 if may_fault else max(map(self._level, operands), default=0)]
        self._shared[block][key] = value = self.add(make(*operands, *details), block).results[0]
        return value

    def constant(self, number: float, type_: Attribute) -> SSAValue:
        key = (repr(number), type_)  # 0.0 equals -0.0.
        if key not in (shared := self._shared[self._open[0]]):
            if isinstance(type_, AnyFloat):
                op = arith.ConstantOp(FloatAttr(number, type_))
            else:
                number = INT64.wrapped(int(number))
                op = arith.ConstantOp(
                    IntegerAttr(number, cast(IntegerType, type_), truncate_bits=True)
                )
                suffix = "" if type_ == INDEX else f"_{type_}"
                op.result.name_hint = f"c{number}{suffix}".replace("-", "_minus")
            shared[key] = self.add(op, self._open[0]).result
        return shared[key]

    def leaf(self, value: SSAValue, limits: Range) -> Expr:
        self._serials.setdefault(value, len(self._serials))
        self._ranges[value] = limits if limits[0] <= limits[1] else (limits[0], limits[0])
        return Expr.of(value)

    def counter(self, value: SSAValue, first: Expr, last: Expr, limits: Range) -> Expr:
        self._counters[value] = first, last
        least, greatest = self.range_of(first)[0], self.range_of(last)[1]
        return self.leaf(value, (max(least, limits[0]), min(greatest, limits[1])))

    def range_of(self, expr: Expr) -> Range:
        least = greatest = 0
        for monomial, coefficient in expr.terms.items():
            ends = [coefficient]
            for leaf in monomial:
                ends = [end * limit for end in ends for limit in self._ranges[cast(SSAValue, leaf)]]
                ends = [min(ends), max(ends)]
            least, greatest = least + ends[0], greatest + ends[-1]
        return least, greatest

    def is_natural(self, expr: Expr) -> bool:
        """Whether it is surely not negative, as n - i is in a loop over i < n."""
        if self.range_of(expr)[0] >= 0:
            return True
        counters = [leaf for leaf in self._counters if leaf in expr.leaves]
        if not counters or (linear := expr.linear_in(counters[-1])) is None:
            return False
        slope, rest = linear
        return self.is_natural(rest + self._counters[counters[-1]][slope < 0] * slope)

    def lies_in(self, expr: Expr, limits: Range) -> bool:
        return self.is_natural(expr - limits[0]) and self.is_natural(-expr + limits[1])

    def index(self, expr: Expr, name: str | None = None) -> SSAValue:
        """Outer terms come first, so that partial sums leave the inner loops."""

        def factors(monomial: Monomial) -> list[SSAValue]:
            leaves = cast(tuple[SSAValue, ...], monomial)
            return sorted(leaves, key=lambda leaf: (self._level(leaf), self._serials[leaf]))

        def order(term: tuple[Monomial, int]) -> tuple[bool, int, bool, list[int]]:
            leaves = factors(term[0])
            level = self._level(leaves[-1]) if leaves else 0
            return not leaves, level, term[1] < 0, [self._serials[leaf] for leaf in leaves]

        def product(monomial: Monomial, coefficient: int) -> SSAValue:
            parts = factors(monomial)
            if coefficient != 1 or not parts:
                parts.insert(1, self.constant(coefficient, INDEX))
            return reduce(lambda a, b: self.scalar(arith.MuliOp, (a, b)), parts)

        first, *others = sorted(expr.terms.items(), key=order) or [((), 0)]
        total = product(*first)
        for monomial, coefficient in others:
            kind = arith.AddiOp if coefficient > 0 else arith.SubiOp
            total = self.scalar(kind, (total, product(monomial, abs(coefficient))))
        suggest_name(total, self.names.get(expr, name))
        return total

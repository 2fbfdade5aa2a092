"""A product as three matrices in global memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import f32, i8
from xdsl.ir import Attribute, Operation, SSAValue

from ..analysis.expr import ONE, ZERO, Expr, product
from ..dialects import asc
from ..dialects.memory import element_bytes
from ..dialects.stock import element_of
from .windows import Axis, Window

BATCH, M, N, K = "batch", "m", "n", "k"
"""There may be several loops over the batch, which are `batch0`, `batch1` and so on."""


@dataclass(frozen=True)
class Matrix:
    name: str
    window: Window
    loops: Sequence[str]
    """The loop of each of its axes."""
    multipliers: Sequence[SSAValue] = ()
    """Scalars that each element of a factor is multiplied by, in this order."""

    @property
    def element(self) -> Attribute:
        return element_of(self.window.root)

    def axis(self, loop: str) -> Axis:
        """A vector lacks an axis, and a matrix that all of a batch share lacks another."""
        return dict(zip(self.loops, self.window.axes, strict=True)).get(loop, Axis(ONE, ZERO))

    def adjacent(self, rows: str, columns: str) -> str | None:
        """The loop whose elements are neighbours in memory, if the copies can reach the matrix."""
        if any(axis.period for axis in self.window.axes):
            return None
        width, loops = (
            element_bytes(self.window.root),
            [x for x in (K, N, M) if x in (rows, columns)],
        )
        dense = [each for each in loops if self.axis(each).stride_bytes == width]
        return next(iter(dense + [each for each in loops if self.axis(each).extent == 1]), None)

    def renamed(self, names: dict[str, str]) -> "Matrix":
        return replace(self, loops=[names.get(loop, loop) for loop in self.loops])

    def at(self, batch: Mapping[str, Expr]) -> "Matrix":
        """The one that these loops choose."""
        past = sum((self.axis(loop).stride_bytes * index for loop, index in batch.items()), ZERO)
        window = replace(self.window, offset_bytes=self.window.offset_bytes + past)
        return replace(self, window=window)


@dataclass(frozen=True)
class FactorType:
    element: Attribute
    is_scaled: bool

    @property
    def elements_per_column(self) -> int:
        """Along k, where a byte of MXFP4 holds two."""
        return 2 if self.is_scaled and self.element == i8 else 1

    @property
    def accumulator(self) -> Attribute:
        return f32 if self.is_scaled else asc.ACCUMULATORS[self.element]


@dataclass(frozen=True)
class Factors:
    left: Matrix
    right: Matrix
    scales: Sequence[Matrix] = ()
    """Those of both factors, if these are MX elements."""

    @property
    def type(self) -> FactorType:
        return FactorType(self.left.element, bool(self.scales))


@dataclass(frozen=True)
class Contraction:
    """Its launch belongs before `anchor`."""

    left: Matrix
    right: Matrix
    product: Matrix
    output: SSAValue
    """The memref that the product fills."""
    anchor: Operation
    adds: bool
    """Whether the product is added to what its memory holds."""
    relu: bool
    scales: Sequence[Matrix] = ()

    @property
    def factors(self) -> Factors:
        return Factors(self.left, self.right, self.scales)

    @property
    def batch_loops(self) -> list[str]:
        return [loop for loop in self.product.loops if loop.startswith(BATCH)]

    def extent(self, loop: str) -> Expr:
        if loop == BATCH:
            return product(map(self.extent, self.batch_loops))
        owners = (self.product, self.left, self.right)
        given = [each.axis(loop).extent for each in owners if loop in each.loops]
        return min(given, key=lambda extent: extent.size, default=ONE)

    def transposed(self) -> "Contraction":
        left, right, result = (
            each.renamed({M: N, N: M}) for each in (self.right, self.left, self.product)
        )
        return replace(self, left=left, right=right, product=result)

"""What the cube of each kernel will move between GM and itself, estimated before tiling."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod

from xdsl.ir import Operation

from ..analysis.copy_costs import FROM_L0C, TO_L1, CopyCosts, Cost, Route, TiledRows
from ..analysis.expr import Expr
from ..analysis.indices import varies_in
from ..dialects import asc
from ..dialects.memory import width_bytes
from ..passes.base import DeclinedError
from ..targets.chips import FRACTAL_ROWS
from ..targets.rates import RATES
from .contractions import window_on
from .guesses import Guesses
from .matmul_sizes import BaseTiles, choose_tiles, filling_l0c
from .matrices import BATCH, K, M, N
from .mixed_axes import dense_axis
from .mixed_notes import BLOCK_ATTR, BLOCKS_ATTR, noted
from .mixed_plan import MixedPlan
from .mixed_reader import GroupReader
from .mixed_steps import Array, Product, Repeat, Step, products_in
from .tile_matmul import CubeTilingPass
from .windows import Axis, Window, Windows


@dataclass(frozen=True, eq=False)
class Stream:
    """All copies of one matrix of a product."""

    product: Product
    side: int | None
    """The position of a factor among the operands; None is for the result."""
    rows: TiledRows
    size_bytes: int
    passes: int
    """How often each of its bytes is moved."""
    sharers: int = 1
    """How many cores move the same bytes at the same time."""
    across: Axis | None = None
    """The axis from row to row, unless the matrix lies in a workspace."""

    @property
    def route(self) -> Route:
        return FROM_L0C if self.side is None else TO_L1

    def cost(self, costs: CopyCosts, rows: TiledRows) -> Cost:
        per_byte = costs.of_rows(self.route, rows, self.sharers)
        return Cost(*(each * self.size_bytes * self.passes for each in per_byte))


@dataclass(frozen=True)
class Traffic:
    ops: Sequence[Operation]
    streams: Sequence[Stream]
    cube_cycles: float
    assumes_extent: bool = False

    def cycles(self, costs: CopyCosts, changed: Mapping[Stream, TiledRows]) -> float:
        """Of the busiest of the cube, its two routes and L2, with other rows for some streams."""
        priced = {each: each.cost(costs, changed.get(each, each.rows)) for each in self.streams}
        pipes = (
            sum(max(cost) for each, cost in priced.items() if each.route == route)
            for route in (TO_L1, FROM_L0C)
        )
        # The vector cores move what lies in a workspace too.
        l2_cycles = sum(cost.l2_cycles * (1 if x.across else 2) for x, cost in priced.items())
        return max(self.cube_cycles, *pipes, l2_cycles)


def _with_loops(
    steps: Sequence[Step], loops: tuple[Repeat, ...] = ()
) -> Iterator[tuple[Product, tuple[Repeat, ...]]]:
    for step in steps:
        if isinstance(step, Product):
            yield step, loops
        elif isinstance(step, Repeat):
            yield from _with_loops(step.steps, (*loops, step))


class TrafficEstimator:
    def __init__(self, guesses: Guesses, windows: Windows):
        self._guesses, self._windows = guesses, windows
        self._chip = asc.chip_of(guesses.indices.function)

    def of_group(self, seed: Operation, plan: MixedPlan) -> Traffic:
        sizes = plan.sizes
        with suppress(DeclinedError):  # `asc-tile-mixed` reports notes that don't fit.
            block = noted(seed, BLOCK_ATTR, 0) or list(sizes.block.values())
            sizes = plan.sizer.resized(block, noted(seed, BLOCKS_ATTR, 1) or (1, 1))
        tile = {**sizes.steps, **dict.fromkeys(plan.roles.batch, 1)}
        pieces = {
            each: {
                plan.roles.free_axis(each, 0): tiles.m,
                plan.roles.free_axis(each, 1): tiles.n,
                each.summed: tiles.l1_k,
            }
            for each, tiles in sizes.products.items()
        }
        tiled = {axis: tile[axis] for axis in (*plan.roles.tiled, *plan.roles.batch)}
        return self._traffic(plan.ops, plan.steps, plan.extents, tiled, pieces)

    def of_product(self, op: Operation) -> Traffic:
        """Of one that has a launch to itself. Raises `DeclinedError`."""
        chip, reader = self._chip, GroupReader(self._guesses.indices, self._windows, [op])
        (product,) = products_in(reader.steps)
        left, right = (each.axes for each in product.factors)
        own = [
            [axis for axis in product.result.axes if axis in one and axis not in other]
            for one, other in ((left, right), (right, left))
        ]
        if not all(own):
            raise DeclinedError("a factor is a vector")
        axes = {M: own[0][-1], N: own[1][-1], K: product.summed}
        most = {BATCH: None} | {loop: reader.ranges[axis][1] for loop, axis in axes.items()}
        asked, depth = BaseTiles(0, 0, 0, 0), CubeTilingPass.depth
        tiles = choose_tiles(
            chip, asked, product.type, most, depth, chip.cube_cores, filling_l0c(chip)
        )
        sides = {axes[M]: tiles.m, axes[N]: tiles.n}
        tiled = sides | {axis: 1 for axis in product.result.axes if axis not in sides}
        pieces = sides | {axes[K]: tiles.l1_k}
        return self._traffic([op], [product], reader.extents, tiled, {product: pieces})

    def _factors(self, product: Product) -> Iterable[tuple[int, Array]]:
        """As the op has them, where the cube may compute the transposed product."""

        def matches(factors: Sequence[Array]) -> int:
            given = (window_on(self._windows, x, product.op) for x in product.op.operands)
            return sum(
                own.root is window.root and {*own.axes} <= {*window.axes}
                for factor, window in zip(factors, given, strict=False)
                if (own := factor.window)
            )

        return enumerate(max(product.factors, product.factors[::-1], key=matches))

    def _rows(
        self, array: Array, at: Operation, extents: Mapping[int, int], pieces: Mapping[int, int]
    ) -> tuple[TiledRows, Axis] | None:
        axes = dict(zip(array.axes, array.window.axes if array.window else (), strict=False))
        inner, width = dense_axis(array), width_bytes(array.element)
        others = [axis for axis in pieces if axis in axes and axis != inner]
        if inner is None or inner not in pieces or len(others) != 1:
            return None
        pitch_bytes = self._guesses.of((across := axes[others[0]]).stride_bytes, at)
        return TiledRows(extents[inner] * width, pitch_bytes, pieces[inner] * width), across

    def _traffic(
        self,
        ops: Sequence[Operation],
        steps: Sequence[Step],
        symbolic: Mapping[int, Expr],
        tiled: Mapping[int, int],
        pieces: Mapping[Product, Mapping[int, int]],
    ) -> Traffic:
        """`tiled` holds the size of a tile along each axis that is cut, and `pieces` of a copy.

        Cores that run side by side differ in the first axis of `tiled`.
        """
        guesses, chip, assumptions = self._guesses, self._chip, self._guesses.assumptions
        streams, cube_cycles, depths = list[Stream](), 0.0, RATES[chip.name].cube_depths
        for product, loops in _with_loops(steps):
            op, own = product.op, pieces[product]
            axes = (*product.result.axes, product.summed)
            extents = {axis: max(guesses.of(symbolic[axis], op), 1) for axis in axes}
            trips = {x.op: guesses.of(guesses.indices.trips(x.op), x.op) for x in loops}
            depth = depths.get(str(product.type.element), depths["i8"])
            work = prod(extents.values()) * prod(trips.values())
            cube_cycles += work / (FRACTAL_ROWS**2 * depth * chip.cube_cores)
            for side, array in (*self._factors(product), (None, product.result)):
                width = width_bytes(array.element)
                if side is None and array.window is None and (product.adds or len(steps) == 1):
                    array = self._dense_result(product)
                lacking = (axis for axis in axes if axis in tiled and axis not in array.axes)
                tiles = {axis: -(-extents[axis] // tiled[axis]) for axis in lacking}
                passes, sharers = (
                    prod(tiles.values()),
                    min(tiles.get(next(iter(tiled)), 1), chip.cube_cores),
                )
                size_bytes = prod(extents[axis] for axis in array.axes) * width
                for loop, count in trips.items():
                    is_new = array.window is None or varies_in(array.window.offset_bytes, loop)
                    size_bytes *= count if is_new else 1
                if found := self._rows(array, op, extents, own):
                    streams.append(
                        Stream(product, side, found[0], size_bytes, passes, sharers, found[1])
                    )
                elif array.window is None and not chip.meets_on_chip:
                    inner = [axis for axis in array.axes if axis in own][-1]
                    length_bytes = min(extents[inner], tiled.get(inner, extents[inner])) * width
                    rows = TiledRows(length_bytes, length_bytes, own[inner] * width)
                    streams.append(Stream(product, side, rows, size_bytes, passes))
        return Traffic(ops, streams, cube_cycles, guesses.assumptions > assumptions)

    def _dense_result(self, product: Product) -> Array:
        result = product.op.results[0]
        window = Window.dense(result, self._windows.shape(result))
        axes = tuple(axis for axis in window.axes if axis.extent != 1)
        is_matched = len(axes) == len(product.result.axes)
        return replace(product.result, window=replace(window, axes=axes) if is_matched else None)

"""The launch and the loops that share tiles out between cores."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.dialects.builtin import IndexType, UnitAttr
from xdsl.ir import Block, Operation, Region

from ..analysis.expr import ONE, ZERO, Expr, ExprLike, call, ceil_div, product
from ..analysis.structure import counter_of, terminator_of
from ..dialects import asc
from ..passes.emitter import Emitter, insert_before

MOST_TILES = 2**62
MOST_DEPTH = 4

Numbered = Generator[tuple[Expr, Operation]]
"""A counter, and the op before which the body goes."""


@dataclass(frozen=True)
class Span:
    """The part of a loop that a tile covers."""

    start: Expr
    size: Expr
    most: int


class Grid:
    def __init__(self, emitter: Emitter, cores: int, band: int = 1):
        self._emitter, self._cores, self._band = emitter, cores, band

    def pin(self, value: Expr, least: int, greatest: int, before: Operation, name: str) -> Expr:
        """Analyses need only the range of a size, and are much quicker without its formula."""
        if value.constant is not None or least == greatest:
            return value if value.constant is not None else Expr.of(least)
        bound = asc.BoundOp(self._emitter.index(value, before), least, greatest)
        return Expr.of(insert_before(before, bound, name).result)

    @contextmanager
    def loop(self, trips: Expr, before: Operation, name: str) -> Numbered:
        """No trip may touch what another writes in GM."""
        if trips == 1:
            yield ZERO, before
            return
        loop = self._emitter.loop(trips, [], before, name)
        loop.attributes[asc.INDEPENDENT_ATTR] = UnitAttr()
        yield Expr.of(counter_of(loop)), terminator_of(loop.body.block)

    @contextmanager
    def launch(self, tiles: Expr, before: Operation, on_cube: bool = False) -> Numbered:
        # The anchor gives the ops a place in a block that has no terminator.
        body = Block([end := scf.YieldOp()], arg_types=[IndexType()])
        count = self._emitter.index(call("min", tiles, Expr.of(self._cores)), before, "cores")
        core = insert_before(before, asc.LaunchOp(count, Region(body), on_cube)).core
        end.location, core.name_hint = before.location, "core"
        yield Expr.of(core), end
        body.erase_op(end)

    @contextmanager
    def tiles_of(self, core: Expr, tiles: Expr, before: Operation) -> Numbered:
        one_each = tiles.constant is not None and tiles.constant <= self._cores
        rounds = ONE if one_each else ceil_div(tiles - core, self._cores)
        with self.loop(rounds, before, "round") as (trip, inside):
            yield trip * self._cores + core, inside

    def span(
        self, number: Expr, step: ExprLike, extent: Expr, before: Operation, name: str
    ) -> Span:
        """A step that is no constant needs a bound."""
        step, most = Expr.of(step), self._emitter.indices.bounds(Expr.of(step), before)[1]
        assert most is not None
        is_even = step == most and extent.constant is not None and extent.constant % most == 0
        size = step if is_even else call("min", step, extent - number * step)
        return Span(number * step, self.pin(size, 1, most, before, name), most)

    def quickest(self, times: Mapping[tuple[int, int], Expr], before: Operation) -> list[Expr]:
        """The sides of the tile with the least time. A tie goes to the earlier."""
        (first, least), *others = times.items()
        sides = list(map(Expr.of, first))
        for (m, n), time in others:
            loss = Expr.of(self._emitter.index(time - least, before, f"loss_at_{m}x{n}"))
            sides = [
                old if old == new else call("select", loss, old, Expr.of(new))
                for old, new in zip(sides, (m, n), strict=True)
            ]
            least = call("min", least, time)
        pinned: list[Expr] = []
        for side, name, sizes in zip(
            sides, ("base_m", "base_n"), zip(*times, strict=True), strict=True
        ):
            if side.constant is None:
                side = Expr.of(self._emitter.index(side, before, name))
            pinned.append(self.pin(side, min(sizes), max(sizes), before, name))
        return pinned

    def _in_bands(self, number: Expr, rows: Expr, columns: Expr, at: Operation) -> Sequence[Expr]:
        """Tiles count down each band of rows, then across."""
        if rows == 1 or columns == 1:
            return (ZERO if rows == 1 else number), (ZERO if columns == 1 else number)
        band = self._band
        first = self.pin(number // (columns * band) * band, 0, MOST_TILES, at, "band")
        height = self.pin(call("min", Expr.of(band), rows - first), 1, band, at, "height")
        within = self.pin(number - first * columns, 0, MOST_TILES, at, "within")
        return first + within % height, within // height

    def _place(self, number: Expr, counts: Sequence[Expr], at: Operation) -> list[Expr]:
        *batch, rows, columns = counts
        indices: list[Expr] = []
        for position, count in enumerate(batch):
            indices.append(ZERO)
            if count != 1:
                inner = self.pin(product(counts[position + 1 :]), 1, MOST_TILES, at, "per_matrix")
                indices[-1] = number // inner
                number = self.pin(number % inner, 0, MOST_TILES, at, "tile")
        indices += self._in_bands(number, rows, columns, at)
        names = zip(indices, [*["batch"] * len(batch), "row", "column"], strict=True)
        return [self.pin(value, 0, MOST_TILES, at, name) for value, name in names]

    @contextmanager
    def matrix_tiles(
        self, batch: Sequence[Expr], sides: Sequence[tuple[Expr, ExprLike, str]], before: Operation
    ) -> Generator[tuple[list[Expr], list[Span], Operation]]:
        """A launch on the cube cores. Each of two sides is an extent, a tile size and a name.

        It gives the indices of a matrix, the spans of its tile, and where the body goes.
        """
        counts = [
            self.pin(ceil_div(extent, step), 0, MOST_TILES, before, name)
            for (extent, step, _), name in zip(sides, ("rows", "columns"), strict=True)
        ]
        count = self.pin(product([*batch, *counts]), 0, MOST_TILES, before, "tiles")
        with (
            self.launch(count, before, on_cube=True) as (core, in_core),
            self.tiles_of(core, count, in_core) as (number, end),
        ):
            *indices, row, column = self._place(number, [*batch, *counts], end)
            places = zip((row, column), sides, strict=True)
            yield indices, [self.span(i, step, n, end, name) for i, (n, step, name) in places], end

"""The launch and the loops that share tiles out between cores."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Literal

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation

from ..analysis.dealing import MOST_RUN, run_length
from ..analysis.expr import ONE, ZERO, Expr, ExprLike, call, ceil_div, product
from ..dialects import asc
from ..passes.emitter import MOST_COUNT, Emitter, Numbered, insert_before

MOST_TILES = MOST_COUNT
MOST_DEPTH = 4

Deal = Literal["auto", "rounds", "runs"]
_Body = AbstractContextManager[tuple[Expr, Operation]]


@dataclass(frozen=True)
class Span:
    """The part of a loop that a tile covers."""

    start: Expr
    size: Expr
    most: int


class Grid:
    """`sweep` counts the trips of a loop over data that all tiles of a matrix share."""

    def __init__(
        self,
        emitter: Emitter,
        cores: int,
        band: int = 1,
        deal: Deal = "auto",
        sweep: Expr | None = None,
    ):
        self._emitter, self._cores, self._band = emitter, cores, band
        self._deal, self._sweep = deal, sweep

    def pin(self, value: Expr, least: int, greatest: int, before: Operation, name: str) -> Expr:
        return self._emitter.pin(value, least, before, name, greatest)

    def loop(self, trips: Expr, before: Operation, name: str) -> _Body:
        return self._emitter.independent_loop(trips, before, name)

    def launch(self, tiles: Expr, before: Operation, on_cube: bool = False) -> _Body:
        count = self._emitter.index(call("min", tiles, Expr.of(self._cores)), before, "cores")
        return self._emitter.launch(count, before, on_cube)

    @contextmanager
    def tiles_of(self, core: Expr, tiles: Expr, before: Operation, run: Expr = ONE) -> Numbered:
        """A core takes up to `run` neighbouring tiles in a row."""
        one_each = tiles.constant is not None and tiles.constant <= self._cores
        rounds = ONE if one_each else ceil_div(tiles - core, self._cores)
        with self.loop(rounds, before, "round") as (trip, inside):
            if run == 1 or one_each:
                yield trip * self._cores + core, inside
            else:
                yield self._in_runs(core, trip, tiles, run, inside), inside

    def _run_length(self, per_matrix: Expr, before: Operation) -> Expr:
        if self._deal == "runs":
            return Expr.of(MOST_RUN)
        if self._deal == "rounds" or self._sweep is None:
            return ONE
        return self.pin(run_length(per_matrix, self._sweep), 1, MOST_RUN, before, "run")

    def _in_runs(self, core: Expr, trip: Expr, tiles: Expr, run: Expr, at: Operation) -> Expr:
        """Each core takes one run of each wave of tiles, and as many tiles as in rounds."""
        cores, within = self._cores, self.pin(trip % run, 0, MOST_RUN - 1, at, "in_run")
        done = (trip - within) * cores
        count = self.pin(call("min", tiles - done, run * cores), 1, MOST_RUN * cores, at, "wave")
        number = done + core * (count // cores) + call("min", core, count % cores) + within
        bound = asc.BoundOp(self._emitter.index(number, at), 0, (tiles.constant or MOST_TILES) - 1)
        bound.attributes[asc.TILE_ATTR] = UnitAttr()
        return Expr.of(insert_before(at, bound, "number").result)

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
        run = self._run_length(product(counts), before)
        with (
            self.launch(count, before, on_cube=True) as (core, in_core),
            self.tiles_of(core, count, in_core, run) as (number, end),
        ):
            *indices, row, column = self._place(number, [*batch, *counts], end)
            places = zip((row, column), sides, strict=True)
            yield indices, [self.span(i, step, n, end, name) for i, (n, step, name) in places], end

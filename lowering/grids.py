"""The launch and the loops that share tiles out between cores."""

from collections.abc import Generator
from contextlib import contextmanager

from xdsl.dialects import scf
from xdsl.dialects.builtin import IndexType, UnitAttr
from xdsl.ir import Block, Operation, Region

from ..analysis.expr import ONE, ZERO, Expr, call, ceil_div
from ..analysis.structure import counter_of, terminator_of
from ..dialects import asc
from ..passes.emitter import Emitter, insert_before

MOST_TILES = 2**62
MOST_DEPTH = 4

Numbered = Generator[tuple[Expr, Operation]]
"""A counter, and the op before which the body goes."""


class Grid:
    def __init__(self, emitter: Emitter, cores: int):
        self._emitter, self._cores = emitter, cores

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

"""One core's product of two tiles that may be larger than L0, as loops over base tiles."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from ..analysis.expr import ZERO, Expr, ceil_div
from ..dialects import asc
from ..dialects.memory import (
    L0AAttr,
    L0BAttr,
    L0CAttr,
    L1Attr,
    SpaceAttribute,
    element_bytes,
    space_of,
)
from ..dialects.stock import element_of
from ..passes.emitter import Emitter, insert_before
from .grids import Grid, Span
from .matmul_kernel import l0_granules
from .matmul_sizes import BaseTiles
from .matrices import K, M, N
from .matrix_buffers import MatrixBuffers

_KEPT_SHARE_OF_L1 = 4
"""A factor stays in L1 if it takes no more than this part, so that others can load beside it."""


@dataclass(frozen=True)
class Operand:
    name: str
    buffer: SSAValue
    origin: Mapping[str, Expr]
    """For the loop of each axis: the index that the first element of the tile has."""
    inner: str
    """The loop whose elements are neighbours."""


@contextmanager
def parts_of(
    grid: Grid, whole: Span, step: int, before: Operation, name: str
) -> Generator[tuple[Span, Operation]]:
    """A loop over the parts of a span, unless one holds it all."""
    if whole.most <= step:
        yield whole, before
        return
    with grid.loop(ceil_div(whole.size, step), before, name) as (number, end):
        part = grid.span(number, step, whole.size, end, name)
        yield replace(part, start=whole.start + part.start), end


class TiledProduct:
    """The `spans` of M, N and K start at 0, and none is empty."""

    def __init__(self, emitter: Emitter, grid: Grid, tiles: BaseTiles, spans: Mapping[str, Span]):
        self._emitter, self._grid, self._tiles, self._whole = emitter, grid, tiles, spans
        self._buffers = MatrixBuffers(emitter)

    def _loaded(
        self, source: Operand, space: SpaceAttribute, spans: Mapping[str, Span], end: Operation
    ) -> Operand:
        box, inner = {x: spans[x] for x in source.origin}, source.inner if space == L1Attr() else K
        element = element_of(source.buffer)
        buffer = self._buffers.allocate(source.name, element, space, box, inner, end)
        placed = {x: replace(span, start=source.origin[x] + span.start) for x, span in box.items()}
        self._buffers.copy(source.buffer, buffer, placed, end)
        return Operand(source.name, buffer, {x: -span.start for x, span in box.items()}, inner)

    def _in_l1(self, factor: Operand, spans: Mapping[str, Span], end: Operation) -> Operand:
        is_there = space_of(factor.buffer) == L1Attr.SPACE
        return factor if is_there else self._loaded(factor, L1Attr(), spans, end)

    def _size_bytes(self, factor: Operand, spans: Mapping[str, Span]) -> int:
        rows, columns = (spans[loop].most for loop in factor.origin)
        return rows * columns * element_bytes(factor.buffer)

    def _kept(self, factor: Operand, spans: Mapping[str, Span], end: Operation) -> Operand:
        """In L1 for all the base tiles of `spans`, if several need it and there is room."""
        (other,) = {M, N} - factor.origin.keys()
        is_shared = spans[other].most > (self._tiles.m if other == M else self._tiles.n)
        room_bytes = asc.chip_of(end).spaces[L1Attr.SPACE].usable_bytes // _KEPT_SHARE_OF_L1
        fits = self._size_bytes(factor, spans) <= room_bytes
        return self._in_l1(factor, spans, end) if is_shared and fits else factor

    def _base_tile(
        self, name: str, factors: Sequence[Operand], spans: Mapping[str, Span], before: Operation
    ) -> SSAValue:
        element = asc.ACCUMULATORS[element_of(factors[0].buffer)]
        sides = {M: spans[M], N: spans[N]}
        total = self._buffers.allocate(name, element, L0CAttr(), sides, N, before)
        with parts_of(self._grid, spans[K], self._tiles.l1_k, before, "chunk") as (chunk, in_chunk):
            staged = [self._in_l1(each, sides | {K: chunk}, in_chunk) for each in factors]
            with parts_of(self._grid, chunk, self._tiles.k, in_chunk, "step") as (k, end):
                left, right = (
                    self._loaded(each, space, sides | {K: k}, end).buffer
                    for each, space in zip(staged, (L0AAttr(), L0BAttr()), strict=True)
                )
                goes_on = self._buffers.goes_on(k.start, end)
                matmul = insert_before(end, asc.MatmulOp.of([left, right, total], [], goes_on))
                matmul.transposed = UnitAttr() if next(iter(factors[0].origin)) == K else None
        return total

    def write(self, factors: Sequence[Operand], result: Operand, before: Operation) -> asc.CopyOp:
        """The copy out of L0C. The smaller factor is loaded once, and the larger streams past."""
        spans, steps = dict(self._whole), {M: self._tiles.m, N: self._tiles.n}
        granules = l0_granules(element_of(factors[0].buffer), [each.inner for each in factors])
        self._buffers = MatrixBuffers(self._emitter, granules)
        small, large = sorted((0, 1), key=lambda side: self._size_bytes(factors[side], spans))
        factors, outer, inner = list(factors), (M, N)[large], (M, N)[small]
        factors[small] = self._kept(factors[small], spans, before)
        with parts_of(self._grid, spans[outer], steps[outer], before, outer) as (spans[outer], mid):
            factors[large] = self._kept(factors[large], spans, mid)
            with parts_of(self._grid, spans[inner], steps[inner], mid, inner) as (
                spans[inner],
                end,
            ):
                total = self._base_tile(result.name, factors, spans, end)
                start = [result.origin[x] + spans[x].start for x in (M, N)]
                boxes = [ZERO, ZERO], start, [spans[M].size, spans[N].size]
                read, written, sizes = (self._buffers.values(x, end, "start") for x in boxes)
                return insert_before(end, asc.CopyOp(total, read, result.buffer, written, sizes))

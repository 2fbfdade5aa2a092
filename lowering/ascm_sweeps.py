"""The `ascm` instructions that apply one operation to rows of elements, and their barriers."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.dialects import arith, scf
from xdsl.ir import Attribute, Operation, SSAValue

from ..analysis.expr import ONE, ZERO, Expr, call, ceil_div
from ..analysis.structure import counter_of, terminator_of
from ..dialects import asc, ascm
from ..passes.emitter import Emitter, insert_before
from ..targets.chips import BLOCK_BYTES, MAX_REPEATS, VECTOR_PIPE
from .ascm_steps import Kind

_MOST_UNROLLED = 2


@dataclass(frozen=True)
class Piece:
    """Rows that are worked on together. A *chunk* is as much of a row as one repeat takes."""

    rows: Expr
    columns: Expr
    lanes: int
    most_columns: int
    most_chunks: int
    """Of all rows together."""
    is_along: bool = True
    """Whether the repeats of an instruction run along a row, and not down the rows."""
    is_even: bool = False
    """Whether the last chunk of a row is known to be full."""

    @property
    def chunks(self) -> Expr:
        return ONE if self.most_columns <= self.lanes else ceil_div(self.columns, self.lanes)


@dataclass(frozen=True)
class View:
    """Where the chunks of a piece lie."""

    buffer: SSAValue
    offset_bytes: Expr
    row_pitch_bytes: Expr
    chunk_pitch_bytes: Expr
    block_stride: int = 1
    reserved: range | None = None
    """The bytes of a temporary, which has room for whole chunks."""

    def from_row(self, row: Expr) -> "View":
        return replace(self, offset_bytes=self.offset_bytes + self.row_pitch_bytes * row)

    def from_chunk(self, chunk: Expr) -> "View":
        return replace(self, offset_bytes=self.offset_bytes + self.chunk_pitch_bytes * chunk)


class Call(NamedTuple):
    """An instruction, without its places and extent."""

    kind: Kind
    element: Attribute
    scalar: SSAValue | None = None
    target: Attribute | None = None
    keyword: str | None = None
    parts: int = 1
    """How many of its lanes each element takes."""


class _Touch(NamedTuple):
    buffer: SSAValue
    reserved: range | None
    writes: bool

    def clashes(self, other: "_Touch") -> bool:
        a, b = self.reserved, other.reserved
        meets = a is None or b is None or max(a.start, b.start) < min(a.stop, b.stop)
        return self.buffer is other.buffer and meets and (self.writes or other.writes)


def _clash(earlier: set[_Touch], later: set[_Touch]) -> bool:
    return any(a.clashes(b) for a in earlier for b in later)


class Sweeper:
    """Writes a vector function before `here`, with a barrier wherever work depends on work."""

    def __init__(self, emitter: Emitter, here: Operation):
        self.emitter, self.here = emitter, here
        self._pending: set[_Touch] = set()
        self._exposed: list[set[_Touch]] = []
        """For the innermost loops with no barrier yet: what their trips touch first."""

    def _barrier(self) -> None:
        insert_before(self.here, asc.PipeBarrierOp(VECTOR_PIPE))
        self._pending, self._exposed = set(), []

    def _order(self, views: Sequence[View]) -> None:
        touches = {_Touch(each.buffer, each.reserved, not n) for n, each in enumerate(views)}
        if _clash(self._pending, touches):
            self._barrier()
        self._pending = self._pending | touches
        for exposed in self._exposed:
            exposed |= touches

    @contextmanager
    def _within(self, end: Operation) -> Generator[None]:
        outside, self.here, end.location = self.here, end, self.here.location
        yield
        self.here = outside

    @contextmanager
    def loop(self, trips: Expr, name: str) -> Generator[Expr]:
        """Trips may depend on each other, and there may be none."""
        if trips == 1:
            yield ZERO
            return
        loop = self.emitter.loop(trips, [], self.here, name)
        pending, exposed, first = self._pending, self._exposed, set[_Touch]()
        self._exposed = [*exposed, first]
        with self._within(terminator_of(loop.body.block)):
            yield Expr.of(counter_of(loop))
            if _clash(self._pending, first):
                self._barrier()
        self._pending, self._exposed = self._pending | pending, exposed

    def branches(self, excess: Expr, name: str) -> Iterator[bool]:
        """First where `excess` is at most 0, and then where it is not."""
        value, zero = self.emitter.index(excess, self.here), self.emitter.constant(0)
        test = insert_before(self.here, arith.CmpiOp(value, zero, "sle"), name)
        ends = scf.YieldOp(), scf.YieldOp()
        insert_before(self.here, scf.IfOp(test, [], [ends[0]], [ends[1]]))
        pending, exposed, after = self._pending, self._exposed, set[_Touch]()
        for end in ends:
            self._pending, self._exposed = pending, exposed
            with self._within(end):
                yield end is ends[0]
            after |= self._pending
        self._pending, self._exposed = after, exposed

    def _counted(self, trips: Expr, name: str) -> Iterator[Expr]:
        """Trips that touch different elements."""
        if trips.constant is not None and trips.constant <= _MOST_UNROLLED:
            yield from map(Expr.of, range(trips.constant))
            return
        loop = self.emitter.loop(trips, [], self.here, name)
        with self._within(terminator_of(loop.body.block)):
            yield Expr.of(counter_of(loop))

    def _write(
        self, what: Call, views: Sequence[View], is_along: bool, repeats: Expr, mask: Expr | None
    ) -> None:
        """With no mask, `repeats` is a count."""
        if repeats == 0:
            return
        kind, places = what.kind, list[ascm.Place]()
        for port, view in zip(kind.PORTS, views, strict=True):
            pitch = view.chunk_pitch_bytes if is_along else view.row_pitch_bytes
            strides = [view.block_stride] if port.block_limit else []
            strides = [*strides, ZERO if repeats == 1 else pitch // BLOCK_BYTES]
            count = 0 if mask is None else port.stride_count
            values = [self.emitter.index(each, self.here, "stride") for each in strides[:count]]
            offset = self.emitter.index(view.offset_bytes, self.here, "offset")
            places.append(ascm.Place(view.buffer, offset, values))
        extent = [self.emitter.index(repeats, self.here, "count" if mask is None else "repeats")]
        masking = "count" if mask is None else "mask" if "mask" in kind.MASKINGS else "none"
        if mask is not None and masking == "mask":
            extent.append(self.emitter.index(mask * what.parts, self.here, "mask"))
        op = kind.of(places, what.scalar, masking, extent, what.element, what.target, what.keyword)
        insert_before(self.here, op)

    def once(self, what: Call, views: Sequence[View], repeats: Expr, mask: Expr | None) -> None:
        self._order(views)
        self._write(what, views, True, repeats, mask)

    def each_row(
        self, what: Call, views: Sequence[View], rows: Expr, repeats: Expr, mask: Expr
    ) -> None:
        if repeats != 0:
            self._order(views)
            for row in self._counted(rows, "row"):
                self._write(what, [each.from_row(row) for each in views], True, repeats, mask)

    def sweep(self, what: Call, views: Sequence[View], piece: Piece) -> None:
        """The first view is the destination. Junk lanes are computed only into a temporary."""
        lanes, chunks, kind = Expr.of(piece.lanes), piece.chunks, what.kind
        may_spill = views[0].reserved and not issubclass(kind, ascm.ReduceOperation)
        is_full = piece.is_even or bool(may_spill and all(v.block_stride < 2 for v in views))
        has_bits = any(port.holds == "bits" for port in kind.PORTS)
        is_dense = all(each.row_pitch_bytes == each.chunk_pitch_bytes * chunks for each in views)
        if is_full and is_dense and not has_bits and piece.most_chunks <= MAX_REPEATS:
            self.once(what, views, piece.rows * chunks, lanes)
            return
        if piece.is_along and views[0].row_pitch_bytes == 0 and piece.rows != 1:
            with self.loop(piece.rows, "row") as row:
                self.sweep(what, [v.from_row(row) for v in views], replace(piece, rows=ONE))
            return
        self._order(views)
        if not piece.is_along:
            for chunk in self._counted(chunks, "chunk"):
                left = piece.columns - chunk * lanes
                mask = lanes if is_full else left if chunks == 1 else call("min", lanes, left)
                self._write(what, [v.from_chunk(chunk) for v in views], False, piece.rows, mask)
            return
        for row in self._counted(piece.rows, "row"):
            own = [each.from_row(row) for each in views]
            if is_full or chunks == 1:
                self._write(what, own, True, chunks, lanes if is_full else piece.columns)
                continue
            whole, rest = piece.columns // lanes, piece.columns % lanes
            self._write(what, own, True, whole, lanes)
            self._write(what, [v.from_chunk(whole) for v in own], True, chunks - whole, rest)

"""`asc-batch-copies`: one copy for several trips' worth of a small input.

    for t in 0..n:                        for b in 0..ceil(n / ratio):
      copy x[t*s .. +s] to small    ->      copy x[b*ratio*s .. +ratio*s] to large, clipped
      use small[i]                          for t in 0..min(ratio, n - b*ratio):
                                              use large[t*s + i]

A copy of a few KiB takes as long as one of 16 KiB. The new buffer has its own loop, so
`asc-multi-buffer` and `asc-insert-sync` give it slots and flags of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import gcd
from typing import Literal

from xdsl.dialects import func, memref, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Operation, SSAValue

from ..analysis.buffers import layout_of, place_buffers, users_of
from ..analysis.conflicts import Conflicts, Use, uses_of
from ..analysis.expr import Expr, call, ceil_div
from ..analysis.indices import Indices, varies_in
from ..analysis.lifetimes import loops_around
from ..analysis.structure import counter_of, is_defined_in, launch_around, terminator_of
from ..dialects import asc, ascv
from ..dialects.diagnostics import InputError, remark
from ..dialects.layout import Layout, LayoutAttr, Mode, Size
from ..dialects.memory import (
    GLOBAL_MEMORY,
    element_bytes,
    is_buffer,
    memref_type,
    name_of,
    space_of,
)
from ..dialects.stock import shape_of
from ..targets.chips import BLOCK_BYTES, DEFAULT_CHIP, MAX_NZ_ROWS
from .base import DeclinedError, FunctionPass, check_range, tunable
from .emitter import Emitter, ValueMap, clone_before, insert_before, move_before, replace_op
from .shapes import Cast, Slice

_SMALL_BYTES = 16 * 1024
"""From here on a copy reaches the peak bandwidth (the vendor's guide on transfer sizes)."""


@dataclass(frozen=True)
class _Repeated:
    """A copy whose box moves on by `step` along `axis` with each trip."""

    copy: asc.CopyOp
    alloc: asc.AllocOp
    layout: Layout
    axis: int
    step: int

    def grown(self, ratio: int, symbol: str) -> Layout:
        """With room for `ratio` steps, and `symbol` as the extent of the axis."""
        *inner, outer = self.layout.axes[self.axis]

        def moved(mode: Mode) -> Mode:
            is_outside = mode.stride_bytes.scale >= outer.stride_bytes.scale
            return replace(mode, stride_bytes=Size(mode.stride_bytes.scale * ratio**is_outside))

        axes = [tuple(map(moved, modes)) for modes in self.layout.axes]
        axes[self.axis] = (*inner, replace(outer, extent=Size(outer.extent.scale * ratio)))
        bounds, shape = list(self.layout.bounds), shape_of(self.alloc.buffer)
        bounds[self.own_symbols(shape)] = [(symbol, self.step * ratio)]
        return Layout(tuple(axes), tuple(bounds))

    def own_symbols(self, shape: Sequence[int]) -> slice:
        """Where the extent of the axis stands among the symbols, or would."""
        position = list(shape[: self.axis]).count(DYNAMIC_INDEX)
        return slice(position, position + (shape[self.axis] == DYNAMIC_INDEX))


def _index_position(user: Operation, axis: int) -> int | None:
    """Which operand of a reader is its index on `axis`."""
    if isinstance(user, asc.CopyOp):
        return 2 + axis
    return user.FIRST_INDEX + axis if isinstance(user, ascv.LoadOp) else None


def _slice_of(value: SSAValue, loop: scf.ForOp) -> list[Operation]:
    """The ops of the loop that compute `value`, in order."""
    needed, ops = {value}, list[Operation]()
    for op in reversed(list(loop.body.block.ops)):
        if needed.intersection(op.results):
            if op.dialect_name() != "arith" and not isinstance(op, asc.BoundOp | memref.DimOp):
                raise DeclinedError(f"its box depends on {op.name}")
            needed.update(op.operands)
            ops.insert(0, op)
    if needed.intersection(loop.body.block.args[1:]):
        raise DeclinedError("its box depends on a value that the loop carries")
    return ops


def _all_uses(op: Operation) -> list[Use]:
    """An op that is on no pipe, as those of `linalg` are, may write any of its buffers."""
    if isinstance(op, memref.DimOp | asc.ViewOp | ascv.AccessOperation | Slice | Cast):
        return []
    return uses_of(op) or [Use(op, each, True) for each in op.operands if is_buffer(each)]


def _repeated(indices: Indices, copy: asc.CopyOp, loop: scf.ForOp) -> _Repeated:
    alloc, buffer = copy.destination.owner, copy.destination
    if not isinstance(alloc, asc.AllocOp) or alloc.parent is not copy.parent:
        raise DeclinedError("its buffer is not allocated beside it in the loop")
    if (
        alloc.slots
        or alloc.address
        or any(isinstance(op, asc.SignalOperation) for op in loop.walk())
    ):
        raise DeclinedError("the loop has its slots, addresses or flags already")
    layout, counter = layout_of(buffer), counter_of(loop)
    if layout is None or any(m.extent.symbol or m.stride_bytes.symbol for m in layout.modes()):
        raise DeclinedError("the layout of its buffer changes at run time")
    starts, sizes = (list(map(indices.expr, each)) for each in (copy.source_start, copy.sizes))
    origin = list(map(indices.expr, copy.destination_start))
    if sizes != indices.shape(buffer) or any(each != 0 for each in origin):
        raise DeclinedError("it does not simply fill its buffer")
    moving = [axis for axis, start in enumerate(starts) if varies_in(start, loop)]
    if len(moving) != 1 or is_defined_in(copy.source, loop):
        raise DeclinedError("its box does not move along just one axis of one buffer")
    (axis,) = moving
    following = starts[axis].substitute({counter: Expr.of(counter) + indices.step(loop)})
    step = (following - starts[axis]).constant
    others = [size for other, size in enumerate(sizes) if other != axis]
    room, outer = layout.capacity({})[axis], layout.axes[axis][-1]
    if step != room:
        raise DeclinedError(
            f"its box does not move on by {room}, the room on axis {axis} of its buffer"
        )
    if outer.extent.scale * outer.stride_bytes.scale % BLOCK_BYTES:
        raise DeclinedError(f"each trip's part would not start a block of {BLOCK_BYTES} B")
    if any(varies_in(size, loop) for size in others) or not indices.at_most(1, sizes[axis], copy):
        raise DeclinedError("its box may be empty in some trips, or change on another axis")
    readers = [user for user in users_of(buffer) if user is not copy]
    if len(readers) + 1 < len(list(buffer.uses)) or any(
        _index_position(user, axis) is None or buffer in user.operands[1:] for user in readers
    ):
        raise DeclinedError("its buffer is written again, or not read by index")
    conflicts, source = Conflicts(indices), uses_of(copy)[:1]
    if any(any(conflicts.pairs(source, _all_uses(op))) for op in loop.walk()):
        raise DeclinedError("the loop may write what it reads")
    for value in (*copy.source_start, *copy.sizes, *alloc.symbols):
        _slice_of(value, loop)
    return _Repeated(copy, alloc, layout, axis, room)


def _free_bytes(function: func.FuncOp, loop: Operation, space: str, depth: int) -> int:
    """What is left once each buffer that a loop copies has its slots."""
    scope = launch_around(loop) or function
    taken_bytes = 0
    for each in place_buffers(function):
        if each.space == space and scope.is_ancestor(each.buffer.owner):
            copies = (op for op in users_of(each.buffer) if isinstance(op, asc.CopyOperation))
            taken_bytes += each.slot_bytes * max(each.slots, depth * any(map(loops_around, copies)))
    return asc.chip_of(function).spaces[space].usable_bytes - taken_bytes


class _Batcher:
    def __init__(self, indices: Indices, loop: scf.ForOp, ratio: int):
        self._emitter, self._loop, self._ratio = Emitter(indices), loop, ratio
        self._indices, trips = indices, indices.trips(loop)
        outer = self._emitter.loop(ceil_div(trips, ratio), [], loop, "batch")
        outer.attributes = dict(loop.attributes)
        self._end = terminator_of(outer.body.block)
        self._first = Expr.of(counter_of(outer)) * ratio
        count = self._emitter.index(call("min", Expr.of(ratio), trips - self._first), self._end)
        self._count = Expr.of(
            insert_before(self._end, asc.BoundOp(count, 1, ratio), "trips").result
        )

    def _in_trip(self, value: SSAValue, trip: Expr) -> SSAValue:
        loop = self._loop
        values: ValueMap = {counter_of(loop): self._emitter.counter_at(loop, trip, self._end)}
        for op in _slice_of(value, loop):
            clone_before(self._end, op, values)
        return values.get(value, value)

    def _copy(self, each: _Repeated) -> SSAValue:
        copy, old, end = each.copy, memref_type(each.alloc.buffer), self._end
        starts, sizes, symbols = (
            [self._in_trip(value, self._first) for value in values]
            for values in (copy.source_start, copy.sizes, each.alloc.symbols)
        )
        last = self._in_trip(copy.sizes[each.axis], self._first + self._count - 1)
        # A bound hides all else of its operand, and lowering may need to know it for a multiple.
        unit = gcd(each.step, *self._indices.expr(last).terms.values())
        length = ((self._count - 1) * each.step + self._indices.expr(last)) // unit
        bound = asc.BoundOp(self._emitter.index(length, end), 0, each.step * self._ratio // unit)
        units = Expr.of(insert_before(end, bound, "batched").result)
        sizes[each.axis] = self._emitter.index(units * unit, end, "size")
        shape = list(old.get_shape())
        symbols[each.own_symbols(shape)] = [sizes[each.axis]]
        shape[each.axis] = DYNAMIC_INDEX
        layout = LayoutAttr(each.grown(self._ratio, f"batched{len(each.layout.bounds)}"))
        alloc = asc.AllocOp(symbols, MemRefType(old.element_type, shape, layout, old.memory_space))
        insert_before(end, alloc, each.alloc.buffer.name_hint).location = each.alloc.location
        origin = [self._emitter.constant(0)] * len(shape)
        new = asc.CopyOp(copy.source, starts, alloc.buffer, origin, sizes)
        insert_before(end, new).location = copy.location
        return alloc.buffer

    def batch(self, copies: Sequence[_Repeated]) -> None:
        loop, emitter, buffers = self._loop, self._emitter, list(map(self._copy, copies))
        inner = emitter.loop(self._count, [], self._end, counter_of(loop).name_hint)
        inner.attributes, end = dict(loop.attributes), terminator_of(inner.body.block)
        trip = Expr.of(counter_of(inner))
        counter_of(loop).replace_all_uses_with(emitter.counter_at(loop, self._first + trip, end))
        for op in list(loop.body.block.ops)[:-1]:
            move_before(end, op)
        moved = Emitter(Indices(self._indices.function))
        for each, buffer in zip(copies, buffers, strict=True):
            replace_op(each.copy)
            for user in users_of(each.alloc.buffer):
                position = _index_position(user, each.axis) or 0
                index = moved.indices.expr(user.operands[position]) + trip * each.step
                user.operands[position] = moved.index(index, user, "start")
            replace_op(each.alloc, [buffer])
        replace_op(loop)


@dataclass(frozen=True)
class BatchCopiesPass(FunctionPass):
    name = "asc-batch-copies"

    ratio: int = tunable(0, (1, 2, 4, 8, 16))
    """How many trips' copies become one; 0 is the most that fit."""
    space: Literal["all", "l1", "ub"] = "all"
    depth: int = 2
    """The room to leave for `asc-multi-buffer`."""

    def __post_init__(self) -> None:
        check_range("ratio", self.ratio, 0, MAX_NZ_ROWS)
        check_range("depth", self.depth, 1, DEFAULT_CHIP.flag_ids)

    def _is_small(self, op: Operation) -> bool:
        if not isinstance(op, asc.CopyOp) or op.path[0] != GLOBAL_MEMORY or op.zero_fill:
            return False
        if self.space == "l1" and op.source.owner.parent is op.parent:
            return False  # Each trip has a view of its own, so this is no side input.
        layout = layout_of(op.destination) if self.space in ("all", op.path[1]) else None
        return layout is not None and layout.size_bytes(element_bytes(op.source)) < _SMALL_BYTES

    def _ratio(self, indices: Indices, loop: scf.ForOp, copies: Sequence[_Repeated]) -> int:
        limits = [MAX_NZ_ROWS // each.step for each in copies]
        limits += filter(None, [indices.bounds(indices.trips(loop), loop)[1]])
        for each in copies:
            most = indices.bounds(indices.shape(each.copy.source)[each.axis], loop)[1]
            limits += [-(-most // each.step)] if most else []
        ratio = min(self.ratio or MAX_NZ_ROWS, *limits)
        for space in sorted({space_of(each.alloc.buffer) for each in copies}):
            own = (each for each in copies if space_of(each.alloc.buffer) == space)
            step_bytes = sum(e.layout.size_bytes(element_bytes(e.alloc.buffer)) for e in own)
            free_bytes = _free_bytes(indices.function, loop, space, self.depth)
            fitting = max(1 + free_bytes // (step_bytes * self.depth), 1)
            if self.ratio and ratio > fitting:
                message = f"ratio is {self.ratio}, and {space.upper()} has room for {fitting}"
                raise InputError(copies[0].copy, f"can't batch this copy: {message}")
            ratio = min(ratio, fitting)
        return ratio

    def _batch(self, function: func.FuncOp, loop: scf.ForOp, small: Sequence[asc.CopyOp]) -> bool:
        indices, copies = Indices(function), list[_Repeated]()
        for copy in small:
            try:
                if loop.results:
                    raise DeclinedError("the loop carries values")
                copies.append(_repeated(indices, copy, loop))
            except DeclinedError as reason:
                remark(copy, self.name, f"the copy to %{name_of(copy.destination)} stays: {reason}")
        if not copies or (ratio := self._ratio(indices, loop, copies)) < 2:
            return False
        _Batcher(indices, loop, ratio).batch(copies)
        return True

    def rewrite(self, function: func.FuncOp) -> bool:
        by_loop: dict[scf.ForOp, list[asc.CopyOp]] = {}
        for op in filter(self._is_small, function.walk()) if self.ratio != 1 else ():
            if isinstance(loop := op.parent_op(), scf.ForOp) and isinstance(op, asc.CopyOp):
                by_loop.setdefault(loop, []).append(op)
        return sum(self._batch(function, loop, small) for loop, small in by_loop.items()) > 0

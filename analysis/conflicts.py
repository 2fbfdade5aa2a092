"""Which copies, vector functions and scalar accesses may touch the same bytes."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

from xdsl.dialects import func, memref, scf
from xdsl.ir import Operation, SSAValue

from ..dialects import asc, ascv
from ..dialects.memory import GLOBAL_MEMORY, function_of, is_dynamic_row_major, space_of
from ..targets.chips import BLOCK_BYTES, FRACTAL_BYTES, REGISTER_BLOCKS
from .addressing import Address, Box, Runs, address_of, reach_of
from .buffers import place_buffers
from .bursts import bursts_of
from .expr import ONE, ZERO, Expr, Symbol, round_up
from .footprints import Footprints, source_box
from .indices import Indices, varies_in
from .intervals import ANY, Interval
from .layouts import SymbolicLayout
from .phases import Phases
from .sets import Set, TooComplexError, operation_budget, union
from .structure import accesses_in, instructions_in, is_defined_in

_BUDGET = 300_000
"""In isl's operations, for one pair of accesses."""

_AXES = [Symbol(f"index{axis}") for axis in range(64)]
_ALIASES = memref.SubviewOp | memref.CastOp | memref.CollapseShapeOp | memref.ExpandShapeOp
_ALLOCATIONS = asc.AllocOp | memref.AllocOp | memref.AllocaOp

Moment: TypeAlias = tuple[tuple[Phases, int], ...]
"""The phase of each loop around an op, outermost first."""


def _fixed(expr: Expr, moment: Moment) -> Expr:
    for phases, phase in reversed(moment):
        expr = phases.fix(expr, phase)
    return expr


def value_at(expr: Expr, moment: Moment) -> int | None:
    return _fixed(expr, moment).constant


def root_behind(buffer: SSAValue) -> SSAValue | None:
    """None if it could be any buffer."""
    while isinstance(buffer.owner, _ALIASES | asc.ViewOp):
        buffer = buffer.owner.operands[0]
    is_known = isinstance(buffer.owner, _ALLOCATIONS | memref.GetGlobalOp) or function_of(buffer)
    return buffer if is_known else None


def identity_of(root: SSAValue) -> Hashable:
    return root.owner.name_ if isinstance(root.owner, memref.GetGlobalOp) else root


class Use(NamedTuple):
    op: Operation
    buffer: SSAValue | None
    """None stands for all memory."""
    writes: bool


def uses_of(op: Operation) -> list[Use]:
    if isinstance(op, asc.VectorFunctionOp):
        uses = [Use(each, each.buffer, each.is_store) for each in accesses_in(op)]
        # Their extents are not followed, so one use stands for all of a kind in a buffer.
        whole = {
            (place.buffer, writes): Use(each, place.buffer, writes)
            for each in instructions_in(op)
            for place in each.places
            for writes in (False, True)
            if (place.is_written if writes else place.is_read)
        }
        return [*uses, *whole.values()]
    if isinstance(op, asc.CopyOperation | memref.CopyOp):
        return [Use(op, op.operands[0], False), Use(op, op.operands[1], True)]
    if isinstance(op, asc.ProductOperation):
        return [Use(op, each, each is op.product) for each in op.buffers]
    if isinstance(op, asc.FillOp):
        return [Use(op, op.buffer, True)]
    if isinstance(op, func.CallOp):
        return [Use(op, None, True)]
    if isinstance(op, memref.LoadOp | memref.StoreOp):
        return [Use(op, op.memref, isinstance(op, memref.StoreOp))]
    return []


def _has_unit_flag(use: Use) -> bool:
    return (
        "unit_flag" in use.op.properties
        and use.buffer is not None
        and space_of(use.buffer) == "l0c"
    )


class Conflicts:
    def __init__(self, indices: Indices, on_chip_only: bool = False):
        self.indices, self._on_chip_only = indices, on_chip_only
        self._footprints, self._solver = Footprints(indices), indices.solver
        self._placements = {each.buffer: each for each in place_buffers(indices.function)}
        self._cells, self._cells_meet = cache(self._cells_of), cache(self._sets_meet)
        self._box, self._rotating = cache(self._box_of), cache(self._rotating_places)
        self._is_whole, self._span = cache(self._covers_buffer), cache(self._span_of)
        self.may_alias, self._hull = cache(self._may_alias), cache(self._hull_of)
        self._steering = cache(self._steering_of)

    def _may_alias(self, a: SSAValue | None, b: SSAValue | None) -> bool:
        if a is None or b is None:
            return not self._on_chip_only
        if space_of(a) != space_of(b) or (self._on_chip_only and space_of(a) == GLOBAL_MEMORY):
            return False
        if (a := root_behind(a)) is None or (b := root_behind(b)) is None:
            return True
        if a in self._placements and b in self._placements:
            return self._placements[a].overlaps(self._placements[b])
        return identity_of(a) == identity_of(b)

    def pairs(self, earlier: Sequence[Use], later: Sequence[Use]) -> Iterator[tuple[Use, Use]]:
        """The uses that could conflict, by their buffers alone."""
        for a in earlier:
            for b in later:
                is_ordered = a.writes != b.writes and _has_unit_flag(a) and _has_unit_flag(b)
                if (a.writes or b.writes) and not is_ordered and self.may_alias(a.buffer, b.buffer):
                    yield a, b

    def _span_of(self, root: SSAValue, moment: Moment) -> range:
        placement, slot = self._placements[root], None
        if isinstance(alloc := root.owner, asc.AllocOp) and alloc.slot is not None:
            slot = value_at(self.indices.expr(alloc.slot), moment)
        if slot is None:
            return range(placement.address_bytes, placement.end_bytes)
        return placement.span(slot)

    def part(self, use: Use, moment: Moment) -> Hashable:
        """All that the phases say of where the use lands."""
        if (
            use.buffer is None
            or (root := root_behind(use.buffer)) is None
            or root not in self._placements
        ):
            return None
        return self._span(root, moment), self._steering(use, moment)

    def meet(self, a: Use, then: Moment, b: Use, now: Moment, carrier: Operation | None) -> bool:
        """Whether `b` may touch a byte that `a` did, in an earlier trip of `carrier` if given."""
        first, second = (None if use.buffer is None else root_behind(use.buffer) for use in (a, b))
        if first is None or second is None:
            return True
        if first in self._placements:
            one, other = self._span(first, then), self._span(second, now)
            if max(one.start, other.start) >= min(one.stop, other.stop):
                return False
            if first is not second:
                return True
        elif carrier is not None:
            is_fresh = isinstance(first.owner, _ALLOCATIONS) and carrier.is_ancestor(first.owner)
            # Sums across tiles may come in any order, but two on one pipe may not overlap.
            are_sums = all("atomic" in x.op.properties for x in (a, b)) and asc.mixed_launch_of(
                a.op
            )
            if is_fresh or (asc.INDEPENDENT_ATTR in carrier.attributes and not are_sums):
                return False
        if self._is_whole(a) or self._is_whole(b):
            return True
        if not self._cells_meet(a, (), b, (), carrier):
            return False
        if first not in self._placements:
            return True
        return self._cells_meet(a, self._steering(a, then), b, self._steering(b, now), carrier)

    def _steering_of(self, use: Use, moment: Moment) -> Moment:
        """The phases that choose a part of the buffer, as in ping/pong between its halves."""
        return tuple(each for each in moment if any(map(each[0].steers, self._rotating(use))))

    def _rotating_places(self, use: Use) -> list[Expr]:
        operands = map(self.indices.expr, use.op.operands)
        return [Expr.of(call) for each in operands for call in each.calls() if call.kind == "mod"]

    def _sets_meet(
        self, a: Use, then: Moment, b: Use, now: Moment, carrier: Operation | None
    ) -> bool:
        by_index = a.buffer is b.buffer and all(self._box(each) is not None for each in (a, b))
        if by_index and carrier is not None and a.buffer is not None:
            by_index = not any(
                varies_in(part, carrier)
                for part in SymbolicLayout(self.indices, a.buffer).parameters
            )
        if by_index and then and now:  # Most slots of a ring lie apart on one axis.
            axes = zip(self._hull(a, then), self._hull(b, now), strict=True)
            if any(max(one[0], other[0]) >= min(one[1], other[1]) for one, other in axes):
                return False
        try:
            with operation_budget(_BUDGET):
                earlier = self._cells(a, by_index, then, carrier)
                later = self._cells(b, by_index, now, None)
                return earlier is None or later is None or not earlier.is_disjoint(later)
        except TooComplexError:
            return True

    def _hull_of(self, use: Use, moment: Moment) -> list[Interval]:
        """On each axis, the least start and the greatest stop of the box in these phases."""

        def extreme(end: Expr, side: int) -> float:
            fixed = _fixed(end, moment)
            bound = None if fixed == end else self.indices.bounds(fixed, use.op)[side]
            return ANY[side] if bound is None else bound

        return [(extreme(start, 0), extreme(stop, 1)) for start, stop in self._box(use) or ()]

    def _covers_buffer(self, use: Use) -> bool:
        """Most copies take all of a buffer, which spares the proofs."""
        if not isinstance(op := use.op, asc.CopyOp) or use.buffer not in self._placements:
            return False
        start = op.destination_start if use.writes else op.source_start
        shape = self.indices.shape(op.destination if use.writes else op.source)
        is_at_origin = all(self.indices.expr(each) == 0 for each in start)
        return is_at_origin and shape == list(map(self.indices.expr, op.sizes))

    def _box_of(self, use: Use) -> Box | None:
        """The elements of a logical access, and those that lowering may widen it to."""
        op, buffer, indices = use.op, use.buffer, self.indices
        if buffer is None or root_behind(buffer) is not asc.root_of(buffer):
            return None
        if isinstance(op, memref.LoadOp | memref.StoreOp):
            is_laid_out = indices.layout_of(buffer) is not None or is_dynamic_row_major(buffer)
            return [(i, i + 1) for i in map(indices.expr, op.indices)] if is_laid_out else None
        if not isinstance(op, asc.CopyOp) or (op.zero_fill and use.writes):
            return None
        if op.dual_axis is not None and not use.writes:
            return source_box(indices, op)
        target = SymbolicLayout(indices, op.destination)
        box: list[tuple[Expr, Expr]] = []
        for axis, size in enumerate(map(indices.expr, op.sizes)):
            start = indices.expr((op.destination_start if use.writes else op.source_start)[axis])
            stop = indices.expr(op.destination_start[axis]) + size
            is_exact = (
                target.capacity[axis] == target.shape[axis]
                or isinstance(op.source.owner, asc.ViewOp)
                or indices.at_most(stop + 1, target.shape[axis], op)
            )
            # The cube loads whole squares of fractals, and any other copy may fill the padding.
            is_load = op.path[0] == "l1"
            widest = round_up(size, BLOCK_BYTES) if is_load else target.capacity[axis] - stop + size
            box.append((start, start + (size if is_exact else widest)))
        return box

    def _runs(self, use: Use) -> Sequence[Runs] | None:
        """Bytes of the root that cover what the use touches once it is lowered."""
        op, indices = use.op, self.indices
        if isinstance(op, asc.BurstCopyOperation):
            return [bursts_of(indices, op)[use.writes]]
        if isinstance(op, asc.LoadDataOp) and not use.writes:
            offset, _, row, column, rows, columns, pitch, _ = map(indices.expr, op.operands[2:])
            first = offset + (column * pitch + row) * FRACTAL_BYTES
            return [Runs(first, columns, pitch * FRACTAL_BYTES, rows * FRACTAL_BYTES)]
        if isinstance(op, asc.LineLoadOperation) and not use.writes:
            offset, _, repeats, stride = map(indices.expr, op.operands[2:6])
            unit_bytes = op.unit_fractals * FRACTAL_BYTES
            return [Runs(offset, repeats, stride * unit_bytes, Expr.of(unit_bytes))]
        if isinstance(op, ascv.ByteAccessOperation):
            return [runs for runs in reach_of(indices, op, None)[0] if isinstance(runs, Runs)]
        if isinstance(op, ascv.LogicalAccessOperation):
            address = address_of(indices, op)
            if not isinstance(address, Address) or address.lanes is not None:
                return None
            first, stride = address.offset_bytes, address.stride_blocks
            if stride == 1:
                return [Runs(first, ONE, ZERO, Expr.of(op.elements * op.register.lane_bytes))]
            return [
                Runs(first, Expr.of(REGISTER_BLOCKS), stride * BLOCK_BYTES, Expr.of(BLOCK_BYTES))
            ]
        if (box := self._box(use)) is None or use.buffer is None:
            return None
        layout = SymbolicLayout(indices, use.buffer)
        if any(len(modes) > 1 for modes in layout.axes):
            return None
        first = layout.offset([start for start, _ in box], op)
        stop = layout.offset([stop - 1 for _, stop in box], op) + layout.element_bytes
        if isinstance(op, asc.CopyOp) and use.buffer in self._placements:
            stop = round_up(stop, BLOCK_BYTES)
        return [Runs(first, ONE, ZERO, stop - first)]

    def _cells_of(
        self, use: Use, by_index: bool, moment: Moment, carrier: Operation | None
    ) -> Set | None:
        """What the use touches in these phases, in all earlier trips of `carrier` if given."""
        if carrier is not None:
            if (points := self._cells(use, by_index, moment, None)) is None:
                return None
            if isinstance(carrier, scf.ForOp):
                return self._footprints.in_other_trips(points, carrier, later=False)
            return self._solver.forget(points, lambda leaf: is_defined_in(leaf, carrier))
        if moment:
            (phases, phase), points = moment[-1], self._cells(use, by_index, moment[:-1], None)
            return None if points is None else self._solver.equal(phases.zero_in(phase), 0, points)
        if by_index:
            points = self.indices.context(use.op)
            for axis, (start, stop) in zip(_AXES, self._box(use) or (), strict=False):
                points = self._solver.in_range(Expr.of(axis), start, stop, points)
            return points
        if (runs := self._runs(use)) is None:
            return None
        return union(self._footprints.of_runs(each, use.op)[0] for each in runs)

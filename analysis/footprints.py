"""Which cells of a buffer an op reads and writes.

A cell is a logical element if every user of the buffer indexes it logically, and a byte if not.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.ir import Block, Operation, SSAValue

from ..dialects import asc, ascv
from ..dialects.memory import GLOBAL_MEMORY, memref_type, space_of
from ..targets.chips import BLOCK_BYTES
from .addressing import Box, Runs, reach_of
from .buffers import layout_of, users_of
from .bursts import bursts_of
from .expr import Expr, Leaf, Symbol
from .indices import Indices, varies_in
from .layouts import SymbolicLayout
from .sets import EVERYTHING, NOTHING, Bounds, Set, difference, union
from .structure import Loop, accesses_in, ancestors, blocks_of, counter_of, is_defined_in

Cells = dict[SSAValue, Set]

_BYTE = Symbol("byte")
_COORDINATES = [Symbol(f"axis{axis}") for axis in range(64)]


def is_cell(leaf: Leaf) -> bool:
    return isinstance(leaf, Symbol)


def add_cells(total: Cells, more: Cells) -> None:
    for buffer, cells in more.items():
        total[buffer] = union((total[buffer], cells)) if buffer in total else cells


def _box_from(indices: Indices, start: Sequence[SSAValue], sizes: Sequence[SSAValue]) -> Box:
    pairs = zip(map(indices.expr, start), map(indices.expr, sizes), strict=True)
    return [(first, first + size) for first, size in pairs]


def source_box(indices: Indices, op: asc.CopyOp) -> Box:
    box = enumerate(_box_from(indices, op.source_start, op.sizes))
    return [(a, b * 2 - a if axis == op.dual_axis else b) for axis, (a, b) in box]


@dataclass(frozen=True)
class Effects:
    """What an op does to memory, all that it contains included."""

    reads: Cells
    """The cells whose earlier contents it may read."""
    writes: Cells
    """The cells that it may write."""
    overwrites: Cells
    """The cells that it is sure to write."""

    def carry_back(self, live: Cells) -> None:
        """Turn the cells that matter after the op into those that matter before it."""
        for buffer, cells in self.overwrites.items():
            if buffer in live:
                live[buffer] = difference(live[buffer], cells, otherwise=live[buffer])
        add_cells(live, self.reads)


class Footprints:
    def __init__(self, indices: Indices, opaque: Collection[Operation] = ()):
        """The `opaque` ops count as touching any cell of their buffers, which costs no analysis."""
        self.indices, self.solver, self.opaque = indices, indices.solver, opaque
        self._by_element: dict[SSAValue, bool] = {}
        self._tracked: dict[SSAValue, bool] = {}
        self._effects: dict[Operation, Effects] = {}

    def is_tracked(self, buffer: SSAValue) -> bool:
        """Whether footprints see every access to the buffer."""
        if buffer not in self._tracked:
            ours = ascv.AccessOperation | asc.CopyOp | asc.BurstCopyOperation
            users = users_of(buffer)
            is_view = isinstance(buffer.owner, asc.ViewOp)
            self._tracked[buffer] = (
                bool(users) and not is_view and all(isinstance(op, ours) for op in users)
            )
        return self._tracked[buffer]

    def _matters(self, buffer: SSAValue) -> bool:
        """Nothing follows from some of the accesses to a GM buffer, so they are left out."""
        return space_of(buffer) != GLOBAL_MEMORY or self.is_tracked(buffer)

    def _counts_elements(self, buffer: SSAValue) -> bool:
        if buffer not in self._by_element:
            by_byte = ascv.ByteAccessOperation | asc.BurstCopyOperation
            self._by_element[buffer] = not any(isinstance(op, by_byte) for op in users_of(buffer))
        return self._by_element[buffer]

    def _eliminate(self, points: Set, helpers: Iterable[Symbol]) -> tuple[Set, bool]:
        """Drop helper variables, and say whether that lost nothing."""
        gone = set(helpers)
        exact = all(u.size == 1 or gone.isdisjoint(u.leaves) for u in self.solver.unknowns(points))
        return self.solver.forget(points, gone.__contains__), exact

    def _box(self, buffer: SSAValue, box: Box, at: Operation) -> tuple[Set, bool]:
        points = self.indices.context(at)
        for coordinate, (start, stop) in zip(_COORDINATES, box, strict=False):
            points = self.solver.in_range(Expr.of(coordinate), start, stop, points)
        if self._counts_elements(buffer):
            return points, True
        layout, coordinates = SymbolicLayout(self.indices, buffer), _COORDINATES[: len(box)]
        first = layout.offset(list(map(Expr.of, coordinates)), at)
        points = self.solver.in_range(Expr.of(_BYTE), first, first + layout.element_bytes, points)
        return self._eliminate(points, coordinates)

    def of_runs(self, runs: Runs, at: Operation) -> tuple[Set, bool]:
        """The bytes of the runs, and whether the set holds no others."""
        run = Symbol("run")
        points = self.solver.in_range(Expr.of(run), 0, runs.count, self.indices.context(at))
        start = runs.first_bytes + (0 if runs.count == 1 else runs.pitch_bytes * Expr.of(run))
        return self._eliminate(
            self.solver.in_range(Expr.of(_BYTE), start, start + runs.length_bytes, points), [run]
        )

    def elements_of(self, buffer: SSAValue, at: Operation) -> Set:
        """The cells of the buffer's logical elements, without its padding."""
        if layout_of(buffer) is None:
            return EVERYTHING
        shape = SymbolicLayout(self.indices, buffer).shape
        return self._box(buffer, [(Expr(), extent) for extent in shape], at)[0]

    def hull(self, buffer: SSAValue, cells: Set) -> list[Bounds]:
        """The least and greatest value of each coordinate of the cells."""
        rank = memref_type(buffer).get_num_dims()
        coordinates = _COORDINATES[:rank] if self._counts_elements(buffer) else [_BYTE]
        return [self.solver.bounds(Expr.of(coordinate), cells) for coordinate in coordinates]

    def of_access(self, op: ascv.AccessOperation, mask: SSAValue | None = None) -> tuple[Set, bool]:
        """The cells that `op` may touch, and whether it is sure to touch them all.

        `mask` narrows a load to the lanes that matter to the caller.
        """
        shapes, exact = reach_of(self.indices, op, mask)
        parts = [
            self.of_runs(shape, op) if isinstance(shape, Runs) else self._box(op.buffer, shape, op)
            for shape in shapes
        ]
        points = parts[0][0] if len(parts) == 1 else union(points for points, _ in parts)
        return points, exact and all(sure for _, sure in parts)

    def _of_copy(self, op: asc.CopyOp) -> Effects:
        effects = Effects({}, {}, {})
        if self._matters(op.source):
            effects.reads[op.source] = self._box(op.source, source_box(self.indices, op), op)[0]
        if self._matters(op.destination):
            layout = SymbolicLayout(self.indices, op.destination)
            target = _box_from(self.indices, op.destination_start, op.sizes)
            with_padding = [
                (start, stop if self.indices.at_most(stop + 1, extent, op) else room)
                for (start, stop), extent, room in zip(
                    target, layout.shape, layout.capacity, strict=True
                )
            ]
            effects.writes[op.destination] = self._box(op.destination, with_padding, op)[0]
            written, exact = self._box(op.destination, target, op)
            # Of the two vector cores, one may get nothing.
            if exact and (op.path != ("l0c", "ub") or op.dual_axis is not None):
                effects.overwrites[op.destination] = written
        return effects

    def _of_bursts(self, op: asc.BurstCopyOperation) -> Effects:
        effects, (source, destination) = Effects({}, {}, {}), bursts_of(self.indices, op)
        if self._matters(op.source):
            effects.reads[op.source] = self.of_runs(source, op)[0]
        if self._matters(op.destination):
            effects.writes[op.destination], exact = self.of_runs(destination, op)
            # With a length of 0, the pads are not written either.
            if exact and not (isinstance(op, asc.DataCopyPadOp) and op.padding):
                effects.overwrites.update(effects.writes)
        return effects

    def sources_of(self, op: asc.DataCopyOp, wanted: Set) -> Set:
        """The bytes that `op` carries to the `wanted` bytes of its destination."""
        burst, within, target = Symbol("burst"), Symbol("within"), Symbol("target")
        length = self.indices.expr(op.length_blocks) * BLOCK_BYTES
        points = self.solver.rename(wanted, _BYTE, target).intersect(self.indices.context(op))
        points = self.solver.in_range(Expr.of(burst), 0, self.indices.expr(op.bursts), points)
        points = self.solver.in_range(Expr.of(within), 0, length, points)
        for byte, runs in zip((_BYTE, target), bursts_of(self.indices, op), strict=True):
            place = runs.first_bytes + runs.pitch_bytes * Expr.of(burst) + Expr.of(within)
            points = self.solver.equal(Expr.of(byte), place, points)
        return self._eliminate(points, (burst, within, target))[0]

    def _of_opaque(self, op: Operation) -> Effects:
        effects = Effects({}, {}, {})
        for access in accesses_in(op):
            (effects.writes if access.is_store else effects.reads)[access.buffer] = EVERYTHING
        return effects

    def of_block(self, block: Block) -> Effects:
        total = Effects({}, {}, {})
        for op in reversed(block.ops):
            effects = self.of(op)
            effects.carry_back(total.reads)
            add_cells(total.writes, effects.writes)
            add_cells(total.overwrites, effects.overwrites)
        return total

    def of(self, op: Operation) -> Effects:
        if op not in self._effects:
            self._effects[op] = self._compute(op)
        return self._effects[op]

    def _compute(self, op: Operation) -> Effects:
        if op in self.opaque:
            return self._of_opaque(op)
        if isinstance(op, ascv.AccessOperation):
            points, exact = self.of_access(op)
            cells = {op.buffer: points}
            return (
                Effects({}, cells, cells if exact else {})
                if op.is_store
                else Effects(cells, {}, {})
            )
        if isinstance(op, asc.CopyOp | asc.BurstCopyOperation):
            effects = self._of_copy(op) if isinstance(op, asc.CopyOp) else self._of_bursts(op)
            add_cells(effects.reads, effects.writes if op.atomic else {})
            return effects
        if isinstance(op, asc.AllocOp):
            return Effects({}, {}, {op.buffer: EVERYTHING})
        total = Effects({}, {}, {})
        for block in blocks_of(op):
            inner = self.of_block(block)
            add_cells(total.reads, self.over_all_runs(inner.reads, op))
            add_cells(total.writes, self.over_all_runs(inner.writes, op))
            sure = {b: cells for b, cells in inner.overwrites.items() if self.is_exact(cells, op)}
            add_cells(total.overwrites, self.over_all_runs(sure, op))
        return total

    def is_exact(self, cells: Set, op: Operation) -> bool:
        """Whether `op` surely runs its body for every point that `cells` stands for."""
        if isinstance(op, scf.ForOp) and self.indices.step(op).constant is None:
            return False
        counter = Expr.of(counter_of(op)) if isinstance(op, Loop) else None
        return isinstance(op, Loop | asc.VectorFunctionOp | asc.VectorCoresOp) and all(
            unknown == counter or not varies_in(unknown, op)
            for unknown in self.solver.unknowns(cells)
        )

    def over_all_runs(self, cells: Cells, op: Operation) -> Cells:
        """From one run of a region of `op` to all of them."""
        return {
            buffer: self.solver.forget(points, lambda leaf: is_defined_in(leaf, op))
            for buffer, points in cells.items()
        }

    def in_other_trips(self, points: Set, loop: Loop, later: bool) -> Set:
        """From the cells of one trip to those of all trips after it, or before it."""
        counter, other = counter_of(loop), Symbol("other trip")
        own = self.solver.rename(points, counter, other)
        own = self.solver.forget(own, lambda leaf: is_defined_in(leaf, loop))
        first, second = (counter, other) if later else (other, counter)
        apart = Expr.of(second) - Expr.of(first)
        ordered = self.solver.at_most(
            self.indices.step(loop), apart, self.solver.at_most(1, apart, own)
        )
        return self.solver.forget(ordered, lambda leaf: leaf is other)

    def trips_are_independent(self, loop: Loop) -> bool:
        """Whether no trip writes a cell that another reads or writes."""
        trip = self.of_block(loop.body.block)
        return all(
            self.in_other_trips(written, loop, later)
            .intersect(written.union(trip.reads.get(buffer, NOTHING)))
            .is_empty()
            for buffer, written in trip.writes.items()
            for later in (False, True)
        )

    def loop_changed(self, loop: Loop) -> None:
        self.indices.loop_changed(loop)
        for op in (*loop.walk(), *ancestors(loop)):
            self._effects.pop(op, None)

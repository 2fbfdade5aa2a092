"""All that is decided about a mixed kernel before any of it is written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects import bufferization
from xdsl.ir import Operation, SSAValue

from ..analysis.expr import Expr
from ..analysis.indices import Indices
from ..dialects import asc
from ..passes.base import DeclinedError
from ..passes.generics import is_tensor_value_op, touches_no_memory
from ..passes.shapes import Cast, Collapse, Expand
from .matmul_sizes import BaseTiles
from .mixed_axes import Roles, assign_roles
from .mixed_reader import GroupReader, in_global_memory
from .mixed_schedule import Scheduler
from .mixed_sizes import Sizer, Sizes
from .mixed_steps import Array, Move, Step, all_steps
from .mixed_tiles import Tile, TileAssigner
from .windows import Window, Windows

_Write = bufferization.MaterializeInDestinationOp
_Reshape = Collapse | Expand | Cast


@dataclass(frozen=True)
class MixedPlan:
    ops: Sequence[Operation]
    anchor: Operation
    """The launch goes before it."""
    results: Mapping[SSAValue, Operation | None]
    """The tensors that others need, each with any write to a memref that the launch stands for."""
    steps: Sequence[Step]
    extents: Mapping[int, Expr]
    ranges: Mapping[int, tuple[int, int | None]]
    roles: Roles
    tiles: Mapping[Array, Tile]
    sizes: Sizes


def _only_write(value: SSAValue) -> _Write | None:
    """The write to a memref that is all that happens to `value`, reshaped or not."""
    while (use := value.get_unique_use()) and isinstance(use.operation, _Reshape):
        value = use.operation.results[0]
    user = use and use.operation
    return user if isinstance(user, _Write) and not user.results else None


@dataclass(frozen=True)
class MixedPlanner:
    indices: Indices
    windows: Windows
    asked: BaseTiles
    depth: int
    cores: int

    def _destination(self, result: SSAValue, write: _Write, taken: set[SSAValue]) -> Window | None:
        window = self.windows.of_memref(write.dest, write)
        if window.root in taken or any(axis.period for axis in window.axes):
            return None
        if write.source is result:
            return window
        dense = Window.dense(window.root, self.windows.shape(result), window.offset_bytes)
        return dense if window.is_dense else None

    def _place(
        self, last: Operation, results: Sequence[SSAValue], taken: set[SSAValue]
    ) -> tuple[Operation, dict[SSAValue, tuple[_Write, Window]]]:
        """The launch waits for the writes that follow, so as to go straight to their memrefs."""
        writes = {write: each for each in results if (write := _only_write(each))}
        direct, anchor = dict[SSAValue, tuple[_Write, Window]](), last.next_op
        while anchor is not None:
            if isinstance(anchor, _Write) and (result := writes.get(anchor)):
                if (window := self._destination(result, anchor, taken)) is None:
                    break
                direct[result], taken = (anchor, window), taken | {window.root}
            elif (
                not touches_no_memory(anchor)
                or (direct and is_tensor_value_op(anchor))
                or any(each in results and each not in writes.values() for each in anchor.operands)
            ):
                break
            anchor = anchor.next_op
        assert anchor is not None
        # A reshape on the way to a write that stays needs its tensor.
        for result in (each for each in writes.values() if each not in direct):
            (use,) = result.uses
            if use.operation.parent is anchor.parent and use.operation.is_before_in_block(anchor):
                return last.next_op or anchor, {}
        return anchor, direct

    def plan(self, ops: Sequence[Operation]) -> MixedPlan:
        """`ops` stand in one block, in order. Raises `DeclinedError`, and changes nothing."""
        reader = GroupReader(self.indices, self.windows, ops)
        results: list[SSAValue] = [
            result
            for op in ops
            for result in op.results
            if not all(any(own.is_ancestor(use.operation) for own in ops) for use in result.uses)
        ]
        inputs = (array.window for step in all_steps(reader.steps) for array in step.reads)
        anchor, direct = self._place(ops[-1], results, {each.root for each in inputs if each})
        stores: list[Move] = []
        for result in results:
            own = (
                direct[result][1]
                if result in direct
                else Window.dense(result, self.windows.shape(result))
            )
            target = in_global_memory(result, own, reader.index_of(result))
            assert isinstance(result.owner, Operation)
            stores.append(Move(result.owner, reader.arrays[result], target))
        if not stores:
            raise DeclinedError("nothing needs its results")
        most = {axis: greatest for axis, (_, greatest) in reader.ranges.items()}
        roles = assign_roles(reader.steps, [store.target for store in stores], most)
        schedule = Scheduler(reader, stores, roles)
        tiles = TileAssigner(schedule.steps, roles, schedule.orders).tiles
        distinct, chip = list(dict.fromkeys(tiles.values())), asc.chip_of(anchor)
        sizer = Sizer(
            chip, schedule.steps, roles, distinct, most, self.asked, self.depth, self.cores
        )
        written = {each: direct[each][0] if each in direct else None for each in results}
        return MixedPlan(
            ops,
            anchor,
            written,
            schedule.steps,
            reader.extents,
            reader.ranges,
            roles,
            tiles,
            sizer.choose(),
        )

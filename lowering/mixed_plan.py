"""All that is decided about a mixed kernel for Ascend before any of it is written."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Operation

from ..analysis.indices import Indices
from ..dialects import asc
from ..passes.base import DeclinedError
from ..passes.shapes import Shapes
from .contractions import fixpipe_can_finish
from .matmul_sizes import BaseTiles
from .mixed_axes import Roles, assign_roles
from .mixed_outline import Outline, Planner
from .mixed_outline import is_final_write as is_final_write
from .mixed_reader import GroupReader
from .mixed_schedule import Scheduler
from .mixed_sizes import Sizer, Sizes
from .mixed_steps import Array, products_in
from .mixed_tiles import Tile, TileAssigner, lives_of
from .windows import Windows


@dataclass(frozen=True)
class MixedPlan(Outline):
    roles: Roles
    tiles: Mapping[Array, Tile]
    sizes: Sizes
    sizer: Sizer


@dataclass(frozen=True)
class MixedPlanner(Planner[MixedPlan]):
    asked: BaseTiles
    depth: int
    cores: int

    @staticmethod
    def of(
        function: func.FuncOp, shapes: Shapes, asked: BaseTiles, depth: int, cores: int
    ) -> "MixedPlanner":
        """With 0 `cores`, it takes all."""
        indices, most = Indices(function), asc.chip_of(function).cube_cores
        shapes.resolve_dims(function)
        return MixedPlanner(
            indices, Windows(indices, shapes), asked, depth, min(cores or most, most)
        )

    def is_better_alone(self, product: Operation) -> bool:
        return fixpipe_can_finish(product)

    def tiling_of(self, plan: MixedPlan) -> Hashable:
        roles = plan.roles
        return len(roles.batch), plan.sizes.steps[roles.rows], roles.columns is None

    def _plan(
        self, ops: Sequence[Operation], reader: GroupReader, sums: Sequence[Operation] = ()
    ) -> MixedPlan:
        anchor, written, stores = self._stores(ops, reader)
        most = {axis: greatest for axis, (_, greatest) in reader.ranges.items()}
        last = [x for x in products_in(reader.steps) if x.op in sums]
        if any(reader.arrays[each.op.results[0]] is not each.result for each in last):
            raise DeclinedError("a sum across tiles must start from zeros, in f32 or i32")
        roles = assign_roles(reader.steps, [store.target for store in stores], most, last)
        schedule = Scheduler(reader, stores, roles, chip := asc.chip_of(anchor))
        tiles = TileAssigner(schedule.steps, roles, schedule.orders, chip.has_registers).tiles
        lives = dict.fromkeys(tiles.values()) | lives_of(schedule.steps, tiles)
        sizer = Sizer(chip, schedule.steps, roles, lives, most, self.asked, self.depth, self.cores)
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
            sizer,
        )

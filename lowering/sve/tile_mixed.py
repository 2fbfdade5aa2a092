"""`sve-tile-mixed`: from products and the work around them to loops over tiles that stay in cache.

    for each key tile:                 for each head, and each 64 rows:
      %s = linalg.matmul %q, %k          copy Q, transposed
      %p = linalg.generic %s      ->     for each key tile:
      %o = linalg.matmul %p, %v            S^T = K Q^T;  S^T = generic(S^T);  O^T += V^T S^T
                                         copy O^T out

The groups and their axes are those of `asc-tile-mixed`. The rows lie along the lanes, so a
reduction along a row never crosses them.
"""

from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import Operation

from ...analysis.indices import Indices
from ...analysis.structure import threads_around
from ...dialects.diagnostics import remark
from ...passes.base import DeclinedError, FunctionPass, check_range, tunable
from ...passes.bufferize import BufferizePass
from ...passes.emitter import Emitter
from ...passes.generics import drop_dead_tensors
from ...passes.shapes import Shapes
from ..mixed_groups import Group, is_seed, prepared_seeds
from ..mixed_replacing import replacing
from ..windows import Windows
from .mixed_kernel import CacheKernel
from .mixed_plan import CachePlanner

MOST_SIDE = 1024


@dataclass(frozen=True)
class TileMixedPass(FunctionPass):
    name = "sve-tile-mixed"

    tile_rows: int = tunable(0, (16, 32, 48, 64, 96, 128))
    """0 is the microkernel's width. With 1 the lanes run along another axis, as decoding needs."""
    tile_columns: int = tunable(0, (48, 64, 96, 128, 192))
    """Of a kernel that has no loop of its own to cut them."""
    threads: bool = False
    """Whether OpenMP's threads share the tiles."""

    def __post_init__(self) -> None:
        check_range("tile_rows", self.tile_rows, 0, MOST_SIDE)
        check_range("tile_columns", self.tile_columns, 0, MOST_SIDE)

    def _lower_one(self, function: func.FuncOp, seed: Operation) -> bool:
        indices, shapes = Indices(function), Shapes()
        shapes.resolve_dims(function)
        threads = self.threads and threads_around(seed) is None
        windows = Windows(indices, shapes)
        planner = CachePlanner(indices, windows, self.tile_rows, self.tile_columns, threads)
        try:
            group = Group(planner, seed)
        except DeclinedError as reason:
            remark(seed, self.name, f"this loop goes through memory in each trip: {reason}")
            return False
        if (plan := group.plan) is not None and not plan.pays:
            return False
        group.remark_on_neighbours(self.name)
        if plan is None:
            return False
        if threads and not plan.is_threaded:
            message = "it sums along both the rows and the columns of its tiles, and has no batch"
            remark(seed, self.name, f"this runs on one thread: {message}")
        with replacing(plan, shapes, plan.stores) as roots:
            CacheKernel(Emitter(indices), plan, roots).write()
        return True

    def rewrite(self, function: func.FuncOp) -> bool:
        if any(map(is_seed, function.walk())):
            # A loop that only fills its tensors in parts, as over packed sequences, is no group.
            BufferizePass(carried=False).rewrite(function)
        for seed in (seeds := prepared_seeds(function)):
            if function.is_ancestor(seed) and self._lower_one(function, seed):
                drop_dead_tensors(function)
        return bool(seeds)

"""Sizes that a pass has chosen for a mixed kernel, noted on its first op for `asc-tile-mixed`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from xdsl.dialects import func
from xdsl.dialects.builtin import DenseArrayBase, IntegerType, i64
from xdsl.ir import Operation
from xdsl.utils.hints import isa

from ..dialects.diagnostics import InputError
from ..passes.base import DeclinedError
from ..passes.shapes import Shapes
from .matmul_sizes import BaseTiles
from .mixed_groups import Group, prepared_seeds
from .mixed_plan import MixedPlan, MixedPlanner
from .tile_matmul import CubeTilingPass

BLOCK_ATTR = "asc.block"
"""The rows and columns that the two vector cores hold at once. Each has half of the rows."""
BLOCKS_ATTR = "asc.blocks"
"""How many blocks the cube computes in one go, down and across."""
MOST_NOTED = 4096


def planned_groups(function: func.FuncOp) -> Iterator[tuple[Operation, MixedPlan]]:
    """The first op and the plan of each group that `asc-tile-mixed` would make by default."""
    seeds, taken = prepared_seeds(function), list[Operation]()
    if not seeds:
        return
    planner = MixedPlanner.of(function, Shapes(), BaseTiles(0, 0, 0, 0), CubeTilingPass.depth, 0)
    for seed in seeds:
        try:
            plan = None if any(op.is_ancestor(seed) for op in taken) else Group(planner, seed).plan
        except DeclinedError:
            continue
        if plan is not None:
            taken += plan.ops
            yield seed, plan


def note(seed: Operation, name: str, sizes: Sequence[int]) -> None:
    seed.attributes[name] = DenseArrayBase.from_list(i64, [*sizes, 0][:2])


def noted(seed: Operation, name: str, least: int) -> Sequence[int] | None:
    if (attribute := seed.attributes.get(name)) is None:
        return None
    sizes = attribute.get_values() if isa(attribute, DenseArrayBase[IntegerType]) else ()
    if len(sizes) != 2 or not all(least <= size <= MOST_NOTED for size in sizes):
        wanted = f"two numbers from {least} to {MOST_NOTED}, as in array<i64: 128, 128>"
        raise InputError(seed, f"{name} takes {wanted}")
    return sizes


def as_noted(plan: MixedPlan, seed: Operation) -> MixedPlan:
    """The options `base_m` and `base_n` come before a note."""
    block, blocks = noted(seed, BLOCK_ATTR, 0), noted(seed, BLOCKS_ATTR, 1)
    if block is None and blocks is None:
        return plan
    if block is None or plan.sizer.asked.m or plan.sizer.asked.n:
        block = list(plan.sizes.block.values())
    try:
        sizes = plan.sizer.resized(block, blocks or (1, 1))
    except DeclinedError as reason:
        raise InputError(seed, f"can't take the sizes that are noted here: {reason}") from None
    for name in (BLOCK_ATTR, BLOCKS_ATTR):
        seed.attributes.pop(name, None)
    return replace(plan, sizes=sizes)

"""A task of a tile plan as a `linalg.generic` on the buffers of one tile."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import cast

from xdsl.ir import Operation, SSAValue

from ..analysis.expr import Expr
from ..analysis.formulas import COUNTER, READ, Access, Formula, counter, reads_in, rewritten, scalar
from ..analysis.nests import Output
from ..analysis.subscripts import Index, Subscript
from ..passes.emitter import Emitter
from ..passes.generics import write_generic
from .tile_plan import Task, Tile, TilePlan


@dataclass
class Box:
    """Where the current tile lies, and its buffers."""

    starts: dict[int, Expr] = field(default_factory=dict[int, Expr])
    sizes: dict[int, Expr] = field(default_factory=dict[int, Expr])
    buffers: dict[Tile, SSAValue] = field(default_factory=dict[Tile, SSAValue])

    def copy(self) -> "Box":
        return Box(dict(self.starts), dict(self.sizes), dict(self.buffers))


def write_task(
    emitter: Emitter,
    plan: TilePlan,
    task: Task,
    box: Box,
    allocate: Callable[[Tile], SSAValue],
    before: Operation,
) -> None:
    """`allocate` makes a buffer for a loop whose extent no operand gives."""
    loops = sorted(task.loops, key=lambda digit: -plan.order.index(digit.loop))
    numbers = {digit.loop: number for number, digit in enumerate(loops)}

    def index_of(tile: Tile) -> Index:
        own = ((numbers[each.loop], each.group) for each in tile.coordinates)
        return tuple(Subscript.of(n, group // loops[n].group) for n, group in own) or (Subscript(),)

    def rule(formula: Formula) -> Formula:
        if formula.name == READ:
            tile = formula.access.source
            return replace(formula, detail=Access(box.buffers[tile], index_of(tile)))
        if formula.name != COUNTER:
            return formula
        digit = loops[numbers[cast(int, formula.detail)]]
        local, start = counter(numbers[digit.loop], formula.origin), box.starts[digit.loop]
        first = emitter.index(start // digit.group, before, "start")
        return local if start == 0 else local + scalar(first, formula.origin)

    values = rewritten([write.value for write in task.writes], rule)
    outputs = [
        Output(box.buffers[write.tile], index_of(write.tile), value, write.key)
        for write, value in zip(task.writes, values, strict=True)
    ]
    inputs = reads_in(values)
    for number, digit in enumerate(loops):
        if not any(Subscript.of(number) in each.index for each in (*inputs, *outputs)):
            inputs.append(Access(allocate(plan.ruler(digit)), (Subscript.of(number),)))
    write_generic(len(loops), inputs, outputs, before).location = task.op.location

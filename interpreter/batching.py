"""Which loops can run all their trips as one array axis, and how their reductions then fold."""

from typing import Any

import numpy as np
from xdsl.ir import Operation

from ..analysis.structure import Loop, accesses_in, body_ops, is_defined_in, loops_in, reductions_of
from ..dialects import asc, ascv
from .grids import table_of
from .machine import Batch, Machine
from .numerics import Array
from .values import Register, joined, masked
from .vector_compute import Instruction
from .vector_semantics import FOLDS


class Accumulator:
    """Stands for a carried register while trips run together, and notes what is folded into it."""

    def __init__(self) -> None:
        self.steps: list[tuple[ascv.LanewiseOperation, Instruction, tuple[Any, ...]]] = []

    def fold(self, machine: Machine, value: Register, trips: int) -> Register:
        op, _, operands = self.steps[0]
        if len(self.steps) == 1 and type(op) in FOLDS:
            rows: Register = next(x for x in operands if type(x) is Register)
            stacked = np.empty((trips + 1, value.lanes.shape[-1]), value.lanes.dtype)
            stacked[0], stacked[1:] = value.lanes, rows.lanes
            stain = (
                rows.poison
                if rows.poison is None or rows.poison.ndim == 1
                else rows.poison.max(axis=0)
            )
            lane_bytes = value.lanes.dtype.itemsize
            return masked(
                FOLDS[type(op)](stacked), joined((value.poison, stain)), operands[-1], lane_bytes
            )
        for trip in range(trips):
            for _, instruction, operands in self.steps:
                value = instruction(
                    machine, *(value if x is self else _row(x, trip) for x in operands)
                )
        return value


def _row(operand: Any, trip: int) -> Any:
    if type(operand) is not Register or operand.lanes.ndim == 1:
        return operand
    return Register(operand.lanes[trip], None if operand.poison is None else operand.poison[trip])


def reduction_step(op: ascv.LanewiseOperation, instruction: Instruction) -> Instruction:
    def step(machine: Machine, *operands: Any) -> Any:
        for operand in operands:
            if type(operand) is Accumulator:
                operand.steps.append((op, instruction, operands))
                return operand
        return instruction(machine, *operands)

    return step


def _may_run_again(op: Operation, outermost: Loop) -> bool:
    """Whether it can run once for each trip of the loop beside it, with the same effect."""
    if op.dialect_name() == "arith":
        return True
    if outermost.results or isinstance(op, ascv.StreamOperation):
        return False
    if isinstance(op, ascv.AccessOperation):
        return not any(
            each.is_store and each.buffer is op.buffer for each in accesses_in(outermost)
        )
    return isinstance(op, ascv.ComputeOperation | ascv.BitcastOp | ascv.CreateMaskOp)


def _is_plain(loop: Loop, outermost: Loop) -> bool:
    """Straight code that never loads what it has stored, or one such loop and what it needs."""
    ops = body_ops(loop)
    if inner := [op for op in ops if op.regions]:
        if not isinstance(only := inner[0], Loop):
            return False
        bounds = only.operands[: len(only.operands) - len(only.results)]
        return (
            all(op is only or _may_run_again(op, outermost) for op in ops)
            and not any(is_defined_in(bound, outermost) for bound in bounds)
            and _is_plain(only, outermost)
        )
    stored: set[object] = set()
    for op in ops:
        if isinstance(op, asc.BarrierOp | ascv.StreamOperation):
            return False
        if isinstance(op, ascv.AccessOperation):
            if op.is_store:
                stored.add(op.buffer)
            elif op.buffer in stored:
                return False
    return True


def batched_steps(loop: Loop) -> list[Operation] | None:
    """The ops that fold into the loop's accumulators, if its trips can run together."""
    in_registers = asc.enclosing_vector_function(loop) and asc.chip_of(loop).has_registers
    if not in_registers or not _is_plain(loop, loop):
        return None
    reductions = reductions_of(loop)
    steps = [step for reduction in reductions if reduction for step in reduction.steps]
    inner_carry_the_same = all(len(inner.results) == len(reductions) for inner in loops_in(loop))
    is_simple = all(reductions) and inner_carry_the_same and len(set(steps)) == len(steps)
    return list(steps) if is_simple else None


def trips_interfere(batch: Batch) -> bool:
    """Whether some trip stores to bytes that another touches."""
    for stored in {touch.buffer for touch in batch.touches if touch.is_store}:
        start = stored.start_bytes
        touches = [
            touch
            for touch in batch.touches
            if touch.buffer.memory is stored.memory and touch.buffer.start_bytes == start
        ]
        grain_bytes = min(touch.unit_bytes for touch in touches if touch.is_store)
        size_bytes = max(touch.buffer.size_bytes for touch in touches)
        owner = np.full(size_bytes // grain_bytes, -1, np.int16)
        claims: list[tuple[Array, Array]] = []
        for touch in touches:
            grains = (table_of(touch.units) * touch.unit_bytes - start) // grain_bytes
            trips = np.arange(batch.trips, dtype=np.int16)[:, None]
            if touch.active is not None or grains.ndim == 1:
                grains, trips, active = np.broadcast_arrays(
                    grains, trips, True if touch.active is None else touch.active
                )
                grains, trips = grains[active], trips[active]
            if touch.unit_bytes > grain_bytes:
                grains = grains[..., None] + np.arange(touch.unit_bytes // grain_bytes)
                trips = trips[..., None]
            if touch.is_store:
                owner[grains] = trips
            claims.append((grains, trips))
        for grains, trips in claims:
            owners = owner[grains]
            if ((owners != trips) & (owners >= 0)).any():
                return True
    return False

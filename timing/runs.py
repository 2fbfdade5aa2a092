"""The scalars of a program, for many runs of a block at once: one array entry to a run.

A value is computed only when it is asked for, so no data and no float that only feeds lanes is.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.dialects import arith, memref, scf, tensor
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

from ..analysis.buffers import Placement
from ..analysis.structure import carried_by, counter_of, defining_block, terminator_of
from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..dialects.memory import function_of, is_buffer, name_of
from ..dialects.stock import shape_of
from ..interpreter.buffers import merged
from ..interpreter.numerics import Array
from ..interpreter.scalar_semantics import (
    UndefinedError,
    affine_function,
    constant_value,
    required_dtype,
    scalar_function,
)

MAX_CARRYING_TRIPS = 2**16
"""Of a loop that carries a number on which the time depends, since its trips go one by one."""
_TRIPS_AT_ONCE = 2**16


class MissingArgumentError(InputError):
    """The time depends on an argument that was not given."""


class MissingShapeError(MissingArgumentError):
    def __init__(self, buffer: SSAValue, advice: str = ""):
        self.buffer, name = buffer, name_of(buffer)
        advice = advice or f"--shape {name}=..."
        message = f"the time depends on the shape of %{name}: give it as in {advice}"
        super().__init__(function_of(buffer), message)


@dataclass(frozen=True)
class Given:
    """What is known of a function's arguments, and where its buffers lie."""

    values: Mapping[SSAValue, Any]
    """Scalars, and the contents of buffers."""
    shapes: Mapping[SSAValue, tuple[int, ...]]
    placements: Mapping[SSAValue, Placement]


def sources_of(values: Iterable[SSAValue], within: Operation) -> list[SSAValue]:
    """The values from which these are computed, as far back as the first outside `within`."""
    seen, todo = dict[SSAValue, None](), list(values)
    while todo:
        if (value := todo.pop()) not in seen:
            seen[value] = None
            if within.is_ancestor(defining_block(value)):
                todo += _makers(value)
    return list(seen)


def _makers(value: SSAValue) -> list[SSAValue]:
    op = value.owner.parent_op() if isinstance(value.owner, Block) else value.owner
    if isinstance(op, scf.ForOp) and isinstance(value, BlockArgument | OpResult):
        position = value.index - isinstance(value, BlockArgument)
        if position < 0:
            return [op.lb, op.ub, op.step]
        yielded = terminator_of(op.body.block).operands[position]
        return [counter_of(op), op.iter_args[position], yielded]
    if op is None or not isinstance(value, OpResult):
        return []
    if isinstance(op, asc.AllocOp):
        return [] if op.slot is None else [op.slot]
    ends = (terminator_of(region.block) for region in op.regions if region.blocks)
    return [*op.operands, *(end.operands[value.index] for end in ends)]


def _writes(op: Operation, buffer: SSAValue) -> bool:
    is_copied_to = isinstance(op, asc.CopyOperation) and op.destination is buffer
    return is_copied_to or (isinstance(op, memref.StoreOp) and op.memref is buffer)


class Runs:
    """`count` runs of `block`. Run i takes place within run `rows[i]` of the block around it.

    `runs[value]` is an array, or one number if all runs agree. A buffer gives its address.
    """

    def __init__(
        self,
        given: Given,
        block: Block,
        outer: "Runs | None" = None,
        rows: Array | None = None,
        known: Mapping[SSAValue, Any] | None = None,
    ):
        self.given, self.block, self.outer = given, block, outer
        self.rows = np.zeros(1, np.intp) if rows is None else rows
        self.count = len(self.rows)
        self._values = dict(known or {})
        self._carries: dict[tuple[scf.ForOp, int], tuple[Array, Array]] = {}
        """Not a cached method: its cycle would keep every array until the next collection."""
        self._trips: tuple[scf.ForOp, Array] | None = None
        """The loop whose body this is, and the place of each run among all its trips."""

    def __getitem__(self, value: SSAValue) -> Any:
        if (found := self._values.get(value)) is None:
            found = self._values[value] = self._evaluate(value)
        return found

    def each(self, numbers: Any) -> Array:
        return np.broadcast_to(numbers, self.count)

    def inner(self, block: Block, rows: Array, *arguments: Any) -> "Runs":
        runs = Runs(self.given, block, self, rows)
        runs._values.update(zip(block.args, arguments, strict=False))
        return runs

    def cores(self, op: asc.LaunchOp | asc.VectorCoresOp, counts: Array) -> "Runs":
        rows = np.repeat(np.arange(self.count), counts)
        firsts = np.cumsum(counts) - counts
        return self.inner(op.body.block, rows, np.arange(len(rows)) - firsts[rows])

    def arms(self, op: scf.IfOp | scf.IndexSwitchOp) -> Iterator["Runs"]:
        """The runs of each arm that is taken."""
        chooser = self.each(self[op.operands[0]])
        if isinstance(op, scf.IfOp):
            taken = [chooser, ~chooser]
        else:
            cases = op.cases.get_values()
            taken = [~np.isin(chooser, cases), *(chooser == case for case in cases)]
        for region, is_taken in zip(op.regions, taken, strict=True):
            if region.blocks and is_taken.any():
                yield self.inner(region.block, np.flatnonzero(is_taken))

    def trip_counts(self, loop: scf.ForOp) -> Array:
        start, stop, step = (self[each].astype(np.int64) for each in loop.operands[:3])
        if np.any(step <= 0):
            raise InputError(loop, f"the step is {np.min(step)}, and must be positive")
        return self.each(np.maximum(-((start - stop) // step), 0))

    def trips(self, loop: scf.ForOp, counts: Array) -> Iterator[tuple["Runs", Array]]:
        """The first `counts[i]` trips in each run i, some at a time, with the number of each."""
        ends, all_counts = np.cumsum(counts), self.trip_counts(loop)
        firsts, all_firsts = ends - counts, np.cumsum(all_counts) - all_counts
        for first in range(0, int(ends[-1]), _TRIPS_AT_ONCE):
            places = np.arange(first, min(first + _TRIPS_AT_ONCE, int(ends[-1])))
            rows = np.searchsorted(ends, places, side="right")
            numbers = places - firsts[rows]
            runs = self._body(loop, rows, numbers)
            runs._trips = loop, all_firsts[rows] + numbers
            yield runs, numbers

    def _body(self, loop: scf.ForOp, rows: Array, numbers: Any) -> "Runs":
        runs = self.inner(loop.body.block, rows)
        counter = runs[loop.lb] + numbers * runs[loop.step]
        runs._values[counter_of(loop)] = counter.astype(runs[loop.lb].dtype)
        return runs

    def _carried(self, loop: scf.ForOp, position: int) -> tuple[Array, Array]:
        if (loop, position) not in self._carries:
            self._carries[loop, position] = self._carry(loop, position)
        return self._carries[loop, position]

    def _carry(self, loop: scf.ForOp, position: int) -> tuple[Array, Array]:
        """What the loop carries at `position`: into each of all its trips, and out of each run."""
        counts, carried = self.trip_counts(loop), carried_by(loop)
        if counts.max() > MAX_CARRYING_TRIPS:
            message = f"the timing model follows at most {MAX_CARRYING_TRIPS:,} trips of a loop"
            raise InputError(loop, f"{message} that carries a size or an address")
        sources = sources_of([carried[position]], loop)
        needed = [index for index, value in enumerate(carried) if value in sources]
        now = {index: self.each(self[loop.iter_args[index]]).copy() for index in needed}
        history, firsts = np.zeros(counts.sum(), now[position].dtype), np.cumsum(counts) - counts
        for number in range(counts.max()):
            runs = self._body(loop, rows := np.flatnonzero(counts > number), number)
            history[firsts[rows] + number] = now[position][rows]
            runs._values.update((carried[index], now[index][rows]) for index in needed)
            for index in needed:
                now[index][rows] = runs[terminator_of(runs.block).operands[index]]
        return history, now[position]

    def _evaluate(self, value: SSAValue) -> Any:
        if defining_block(value) is not self.block and self.outer is not None:
            found = self.outer[value]
            return found[self.rows] if found.ndim else found
        if is_buffer(value):
            return self._address(value)
        if isinstance(value, OpResult):
            return self._result(value.op, value.index)
        if self.outer is not None and self._trips is not None:
            loop, places = self._trips
            return self.outer._carried(loop, carried_by(loop).index(value))[0][places]
        return self._argument(value)

    def _argument(self, value: SSAValue) -> Any:
        if value not in self.given.values:
            name, form = name_of(value), "FILE.npy" if is_buffer(value) else "..."
            message = f"the time depends on %{name}: give it with --arg {name}={form}"
            raise MissingArgumentError(function_of(value), message)
        return self.given.values[value]

    def _address(self, buffer: SSAValue) -> Any:
        if (placement := self.given.placements.get(buffer)) is None:
            return np.int64(0)
        slot = buffer.owner.slot if isinstance(buffer.owner, asc.AllocOp) else None
        first, second = placement.span(0).start, placement.span(1).start
        return np.int64(first) if slot is None else first + (second - first) * self[slot]

    def _result(self, op: Operation, position: int) -> Any:
        match op:
            case arith.ConstantOp():
                return constant_value(op)
            case asc.BoundOp():
                check_limits(op, op.result, found := self[op.operands[0]])
                return found
            case memref.DimOp() | tensor.DimOp():
                return self._extent(op, op.source, int(np.max(self[op.index])))
            case memref.LoadOp():
                return self._element(op)
            case scf.ForOp():
                return self._carried(op, position)[1]
            case scf.IfOp() | scf.IndexSwitchOp():
                found = np.zeros(self.count, required_dtype(op.results[position].type, op))
                for arm in self.arms(op):
                    found[arm.rows] = arm[terminator_of(arm.block).operands[position]]
                return found
            case _:
                return self._computed(op)

    def _computed(self, op: Operation) -> Any:
        is_scalar = op.dialect_name() in ("arith", "math")
        if (function := scalar_function(op) if is_scalar else affine_function(op)) is None:
            raise InputError(op, f"the timing model can't follow {op.name}")
        try:
            return function(*(self[each] for each in op.operands))
        except UndefinedError as error:
            raise InputError(op, f"{op.name} {error}") from None

    def _extent(self, op: Operation, buffer: SSAValue, axis: int) -> Any:
        shape = self.given.shapes.get(buffer, shape_of(buffer))
        if not 0 <= axis < len(shape):
            raise InputError(op, f"%{name_of(buffer)} has no axis {axis}")
        if shape[axis] >= 0:
            return np.int64(shape[axis])
        if not isinstance(maker := buffer.owner, Operation):
            raise MissingShapeError(buffer)
        if not isinstance(maker, memref.AllocOp | memref.AllocaOp | asc.AllocOp | asc.ViewOp):
            raise InputError(op, f"the timing model can't follow {maker.name}")
        extents = maker.symbols if isinstance(maker, asc.ViewOp) else maker.operands
        return self[extents[merged(shape, range(len(shape)))[axis]]]

    def _element(self, op: memref.LoadOp) -> Any:
        buffer, name = op.memref, name_of(op.memref)
        if function_of(buffer) is None or any(
            _writes(use.operation, buffer) for use in buffer.uses
        ):
            message = f"the time depends on what the kernel puts in %{name}"
            raise InputError(op, f"{message}, and the timing model moves no data")
        contents, index = self._argument(buffer), tuple(self[each] for each in op.indices)
        if not contents.ndim:
            return contents
        if any(
            np.any((at < 0) | (at >= end)) for at, end in zip(index, contents.shape, strict=True)
        ):
            raise InputError(op, f"this load leaves %{name}, whose shape is {list(contents.shape)}")
        return contents[index]


def check_limits(op: asc.AssumeOp | asc.BoundOp, named: SSAValue, values: Any) -> None:
    least, greatest = op.limits
    for value in (np.min(values).item(), np.max(values).item()):
        if not least <= value <= greatest:
            message = f"%{name_of(named)} is {value}, and the kernel assumes [{least}, {greatest}]"
            raise InputError(op, message)

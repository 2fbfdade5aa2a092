"""Where in memory one load or store lands."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..dialects import ascv
from ..dialects.diagnostics import Position
from ..targets.chips import BLOCK_BYTES, MAX_BLOCK_STRIDE
from .machine import FaultError, Machine
from .memory import Buffer
from .numerics import Array
from .values import Mask, Register, if_any, worst_of_each


@dataclass(slots=True)
class Window:
    """The units that an access covers, on the last axis."""

    units: Array
    unit_bytes: int
    outside: Array | None
    """Which of them are out of the buffer's bounds, if any."""
    describe: Callable[[int], str]
    """Names a place from the flat index of a register element."""
    enabled: Array | None = None
    """Which of them a load's mask enables, unless all."""
    doubt: Array | None = None
    """The poison of that mask, for each of them."""


class Locator:
    """The fixed facts of an access, and its window for given operands."""

    def __init__(self, op: ascv.AccessOperation):
        self.op, self.verb = op, "store" if op.is_store else "load"
        self.width = op.register.lane_bytes
        self.by_byte = isinstance(op, ascv.ByteAccessOperation)
        self.strided = isinstance(op, ascv.ByteAccessOperation) and op.STRIDED
        self.indexed = isinstance(op, ascv.GatherOp | ascv.ScatterOp)
        self.alignment_bytes, self.mask_lane_bytes = op.alignment_bytes, op.mask_lane_bytes
        self.unit_bytes = op.alignment_bytes if self.by_byte and not self.indexed else self.width
        self.per_unit = self.unit_bytes // self.width
        self.ramp = np.arange(op.elements // self.per_unit)
        self.axis, self.repeats = 0, 1
        self.locate: Callable[..., Window] = self._by_offset
        """Takes the machine, the buffer, and the operands that say where."""
        if isinstance(op, ascv.LogicalAccessOperation):
            self.axis, self.repeats, self.locate = op.axis, op.repeats, self._by_index
            self.ramp = np.arange(op.elements // len(op.starts)) * op.index_step
        elif isinstance(op, ascv.IndexedOperation):
            self.locate = self._by_register
        elif self.strided:
            self.locate = self._by_stride

    def check_alignment(self, machine: Machine, buffer: Buffer, offset: Any) -> None:
        if np.count_nonzero(offset & (self.alignment_bytes - 1)):
            message = (
                f"this {self.verb} at byte {offset} of %{buffer.name} is not aligned to "
                f"{self.alignment_bytes} B"
            )
            machine.fault(self.op, "misaligned", message)

    def _by_offset(self, machine: Machine, buffer: Buffer, offset: Any, *_: Any) -> Window:
        self.check_alignment(machine, buffer, offset)
        return self.window_at(buffer, offset, self.ramp)

    def _by_stride(
        self, machine: Machine, buffer: Buffer, offset: Any, stride: Any, mask: Mask
    ) -> Window:
        self.check_alignment(machine, buffer, offset)
        if np.count_nonzero(stride & ~MAX_BLOCK_STRIDE):
            machine.fault(self.op, "field-range", f"block stride {stride} does not fit 16 bits")
        return self.window_at(buffer, offset, self.ramp * stride[..., None], *self._enabled(mask))

    def _by_register(
        self, machine: Machine, buffer: Buffer, offset: Any, index: Register, mask: Mask
    ) -> Window:
        self.check_alignment(machine, buffer, offset)
        (enabled, doubt), count = self._enabled(mask), len(self.ramp)
        counted = True if enabled is None else enabled
        steps = index.lanes[..., :count].astype(np.int64)
        if index.poison is not None and (poison := (index.poison[..., :count] * counted).max()):
            effect = f"it steers {self.op.name} on line {Position.of(self.op).line}"
            raise FaultError(machine.poison_finding(int(poison), effect))
        if not self.indexed:
            if (steps % BLOCK_BYTES * counted).any():
                message = f"an index of this gather is not a multiple of {BLOCK_BYTES} B"
                machine.fault(self.op, "misaligned", message)
            steps //= BLOCK_BYTES
        return self.window_at(buffer, offset, steps, enabled, doubt)

    def _enabled(self, mask: Mask) -> tuple[Array | None, Array | None]:
        """For each unit: whether the mask enables any of its lanes, and the poison of that."""
        active, doubt = mask.active(self.mask_lane_bytes), mask.lane_poison(self.mask_lane_bytes)
        if self.indexed:
            return active, doubt
        if active is not None:
            active = worst_of_each(active, self.per_unit)
        return active, None if doubt is None else worst_of_each(doubt, self.per_unit)

    def window_at(
        self,
        buffer: Buffer,
        offset: Any,
        steps: Array,
        enabled: Array | None = None,
        doubt: Array | None = None,
    ) -> Window:
        """The units that lie `steps` past the one that holds the offset."""
        start = buffer.start_bytes // self.unit_bytes
        units = (offset // self.unit_bytes + start)[..., None] + steps
        if enabled is not None:
            units, enabled = np.broadcast_arrays(units, enabled)
        stop = start + buffer.size_bytes // self.unit_bytes
        outside = None
        if (units - start).view(np.uint64).max() >= stop - start:  # Negative ones wrap.
            outside = (units < start) | (units >= stop)

        def describe(element: int) -> str:
            return buffer.name_byte(units, self.unit_bytes, element * self.width)

        return Window(units, self.unit_bytes, outside, describe, enabled, doubt)

    def _by_index(self, machine: Machine, buffer: Buffer, *starts: Any) -> Window:
        rank, grids = len(buffer.shape), list[Array]()
        for axis in range(rank):
            steps = self.ramp if axis == self.axis else self.ramp * 0
            parts = np.broadcast_arrays(*(start[..., None] + steps for start in starts[axis::rank]))
            grids.append(np.concatenate(parts, axis=-1))
        if self.repeats > 1:
            grids[self.axis] = grids[self.axis] // self.repeats
        grids = list(np.broadcast_arrays(*grids))
        address = np.full(grids[0].shape, buffer.start_bytes)
        outside = np.zeros(grids[0].shape, bool)
        for offsets, index in zip(buffer.offsets, grids, strict=True):
            outside |= (index < 0) | (index >= len(offsets))
            address += offsets.take(index, mode="clip") if len(offsets) else 0

        def describe(element: int) -> str:
            return f"%{buffer.name}{[int(grid.flat[element % grid.size]) for grid in grids]}"

        return Window(address // self.width, self.width, if_any(outside), describe)

    def _out_of_bounds(self, buffer: Buffer, window: Window, element: int) -> str:
        extents = "x".join(str(len(offsets)) for offsets in buffer.offsets)
        size = f"{buffer.size_bytes:,} B" if self.by_byte else f"room for {extents}"
        return f"this {self.verb} reaches {window.describe(element)}, and the buffer has {size}"

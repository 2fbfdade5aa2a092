"""Where in memory one load or store lands."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..dialects import ascv
from ..targets.chips import MAX_BLOCK_STRIDE, REGISTER_BLOCKS
from .machine import Machine
from .memory import Buffer
from .numerics import Array
from .values import if_any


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
    """Which of them a block load's mask enables, unless all."""


class Locator:
    """The fixed facts of an access, and its window for given operands."""

    def __init__(self, op: ascv.AccessOperation):
        self.op, self.verb = op, "store" if op.is_store else "load"
        self.width = op.register.lane_bytes
        self.by_byte = isinstance(op, ascv.ByteAccessOperation)
        self.strided = isinstance(op, ascv.ByteAccessOperation) and op.STRIDED
        self.unit_bytes = op.alignment_bytes if self.by_byte else self.width
        self.per_unit = self.unit_bytes // self.width
        self.axis = op.axis if isinstance(op, ascv.LogicalAccessOperation) else 0
        parts = len(op.starts) if isinstance(op, ascv.LogicalAccessOperation) else 1
        self.ramp = np.arange(op.elements // self.per_unit // parts)

    def _by_offset(self, machine: Machine, buffer: Buffer, offset: Any, *rest: Any) -> Window:
        if np.count_nonzero(offset & (self.unit_bytes - 1)):
            message = (
                f"this {self.verb} at byte {offset} of %{buffer.name} is not aligned to "
                f"{self.unit_bytes} B"
            )
            machine.fault(self.op, "misaligned", message)
        steps, enabled = self.ramp, None
        if self.strided:
            stride, mask = rest
            if np.count_nonzero(stride & ~MAX_BLOCK_STRIDE):
                machine.fault(self.op, "field-range", f"block stride {stride} does not fit 16 bits")
            steps = steps * stride[..., None]
            if (active := mask.active(self.width)) is not None:
                enabled = active.reshape(*active.shape[:-1], REGISTER_BLOCKS, -1).any(axis=-1)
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

        return Window(units, self.unit_bytes, outside, describe, enabled)

    def _by_index(self, machine: Machine, buffer: Buffer, *starts: Any) -> Window:
        rank, grids = len(buffer.shape), list[Array]()
        for axis in range(rank):
            steps = self.ramp if axis == self.axis else self.ramp * 0
            parts = np.broadcast_arrays(*(start[..., None] + steps for start in starts[axis::rank]))
            grids.append(np.concatenate(parts, axis=-1))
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

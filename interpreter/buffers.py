"""Making the run-time buffer of an argument or allocation."""

from collections.abc import Sequence
from copy import copy
from typing import Any

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation, SSAValue

from ..analysis.buffers import Placement, layout_of
from ..dialects.diagnostics import InputError
from ..dialects.layout import align_up
from ..dialects.memory import memref_type, name_of, row_major
from ..targets.chips import BLOCK_BYTES
from .machine import Machine
from .memory import MAX_BUFFER_BYTES, Buffer, Memory, axis_offsets
from .scalar_semantics import required_dtype


def merged(static: Sequence[int], dynamic: Sequence[Any]) -> list[int]:
    """MLIR's way to list numbers: each dynamic entry takes the next operand."""
    operands = iter(dynamic)
    return [int(next(operands)) if entry == DYNAMIC_INDEX else entry for entry in static]


class BufferMaker:
    """Makes the run-time buffer of one argument or allocation."""

    def __init__(self, value: SSAValue, placement: Placement | None, op: Operation):
        self.name, self.layout, self._placement, self._op = (
            name_of(value),
            layout_of(value),
            placement,
            op,
        )
        self.static_shape = memref_type(value).get_shape()
        self.dtype = required_dtype(value.type, op)
        self._last: tuple[tuple[int, ...], Buffer] | None = None
        if self.layout is not None:
            self._check_size(self.layout.size_bytes(self.dtype.itemsize))

    def _check_size(self, size_bytes: int) -> None:
        if size_bytes > MAX_BUFFER_BYTES:
            limit = f"the interpreter's limit is {MAX_BUFFER_BYTES >> 20} MiB"
            message = f"%{self.name} takes {size_bytes:,} B; {limit}"
            raise InputError(self._op, message)

    def shape(self, numbers: Sequence[Any]) -> tuple[int, ...]:
        return tuple(merged(self.static_shape, numbers))

    def make(self, machine: Machine, *numbers: Any) -> Buffer:
        """`numbers` are the layout's symbols or, if there is no layout, the dynamic extents."""
        shape, width = self.shape(numbers), self.dtype.itemsize
        if min(shape, default=0) < 0:
            machine.fault(
                self._op, "out-of-bounds", f"%{self.name} has the negative shape {list(shape)}"
            )
        layout = self.layout or row_major(shape, width)
        symbols = dict(zip(layout.symbols, map(int, numbers), strict=False))
        for name, bound in layout.bounds:
            if not 0 <= symbols[name] <= bound:
                message = (
                    f"{name} is {symbols[name]}, and the layout of %{self.name} allows 0..{bound}"
                )
                machine.fault(self._op, "out-of-bounds", message)
        if self._placement is None:
            size_bytes = layout.span_bytes(width)
            self._check_size(max(size_bytes, *shape, 0))
            memory, start_bytes = Memory(align_up(size_bytes + 1, BLOCK_BYTES)), 0
        else:
            memory = machine.spaces[self._placement.space]
            start_bytes, size_bytes = self._placement.address_bytes, self._placement.size_bytes
        if self._last is not None and self._last[0] == numbers:
            buffer = copy(self._last[1])  # The address tables are the costly part.
            buffer.memory = memory
        else:
            offsets = axis_offsets(layout, symbols)
            buffer = Buffer(self.name, memory, start_bytes, size_bytes, self.dtype, shape, offsets)
        self._last = numbers, buffer
        if machine.sanitize:
            buffer.clear()
        return buffer

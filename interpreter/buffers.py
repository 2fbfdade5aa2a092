"""Making the run-time buffer of an argument or allocation."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, StridedLayoutAttr
from xdsl.ir import Operation, SSAValue

from ..analysis.buffers import Placement, layout_of
from ..dialects import asc, ascv, sve
from ..dialects.diagnostics import InputError
from ..dialects.layout import UNBOUNDED, Layout, align_up
from ..dialects.memory import memref_type, name_of, row_major
from ..targets.chips import BLOCK_BYTES
from .copies import check_alignment
from .cores import VECTOR_UNITS
from .machine import Machine
from .memory import MAX_BUFFER_BYTES, Buffer, Memory, StagingMemory, axis_offsets
from .numerics import Array
from .scalar_semantics import required_dtype

_ADDRESS_SPACE_BYTES = 2**62
_MOST_KEPT_BYTES = 2**20
"""A larger buffer is not kept for its address tables, as its memory would stay too."""


def merged(static: Sequence[int], dynamic: Sequence[Any]) -> list[int]:
    """MLIR's way to list numbers: each dynamic entry takes the next operand."""
    operands = iter(dynamic)
    return [int(next(operands)) if entry == DYNAMIC_INDEX else entry for entry in static]


def _check_symbols(
    machine: Machine,
    op: Operation,
    name: str,
    layout: Layout,
    symbols: Mapping[str, int],
    width: int,
) -> None:
    for symbol, bound in layout.bounds:
        if not 0 <= symbols[symbol] <= bound:
            allowed = "no negative value" if bound == UNBOUNDED else f"0..{bound}"
            message = f"{symbol} is {symbols[symbol]}, and the layout of %{name} allows {allowed}"
            machine.fault(op, "out-of-bounds", message)
    if (room := layout.within_bytes) is None or 0 in layout.capacity(symbols):
        return
    if (needed := layout.covered_bytes(width, symbols)) > room:
        values = ", ".join(f"{symbol} = {value}" for symbol, value in symbols.items())
        message = (
            f"%{name} takes {needed:,} B{values and ' with '}{values}, and reserves {room:,} B"
        )
        machine.fault(op, "out-of-bounds", message)


def _with_gaps(strided: StridedLayoutAttr, shape: Sequence[int], width: int) -> Layout:
    """Each dynamic stride skips an element, so that code which takes it as dense goes wrong."""
    strides = [each or 0 for each in strided.get_strides()]
    for axis in reversed([axis for axis, each in enumerate(strides) if not each]):
        strides[axis] = 2 + sum(max(n - 1, 0) * x for n, x in zip(shape, strides, strict=True))
    return Layout.strided(shape, [each * width for each in strides])


class BufferMaker:
    """Makes the run-time buffer of one argument or allocation."""

    def __init__(self, value: SSAValue, placement: Placement | None, op: Operation):
        self.name, self.layout, self._placement, self._op = (
            name_of(value),
            layout_of(value),
            placement,
            op,
        )
        self.strided = sve.passed_layout(value)
        self.static_shape = memref_type(value).get_shape()
        self.dtype = required_dtype(value.type, op)
        self._is_pointer = ascv.is_pointer(value)
        in_bulk = asc.QueuedOperation | asc.ViewOp | memref.DimOp
        is_staging = isinstance(value.owner, memref.AllocOp) and all(
            isinstance(use.operation, in_bulk) for use in value.uses
        )
        self._new_memory = StagingMemory if is_staging else Memory
        self._last: tuple[tuple[Any, ...], Buffer] | None = None
        if self.layout is not None:
            self._check_size(self.layout.size_bytes(self.dtype.itemsize))

    def _check_size(self, size_bytes: int) -> None:
        if size_bytes > MAX_BUFFER_BYTES:
            limit = f"the interpreter's limit is {MAX_BUFFER_BYTES >> 20} MiB"
            message = f"%{self.name} takes {size_bytes:,} B; {limit}"
            raise InputError(self._op, message)

    def shape(self, numbers: Sequence[Any]) -> tuple[int, ...]:
        return tuple(merged(self.static_shape, numbers))

    def make(
        self, machine: Machine, *numbers: Any, slot: int = 0, contents: Array | None = None
    ) -> Buffer:
        """`numbers` are the layout's symbols or, if there is no layout, the dynamic extents."""
        shape, width = self.shape(numbers), self.dtype.itemsize
        if min(shape, default=0) < 0:
            machine.fault(
                self._op, "out-of-bounds", f"%{self.name} has the negative shape {list(shape)}"
            )
        layout, skipped_bytes = self.layout or row_major(shape, width), 0
        if self.strided is not None:
            layout = _with_gaps(self.strided, shape, width)
            skipped_bytes = (self.strided.get_offset() or 0) * width
        symbols = dict(zip(layout.symbols, map(int, numbers), strict=False))
        _check_symbols(machine, self._op, self.name, layout, symbols, width)
        if self._placement is None:
            size_bytes = skipped_bytes + layout.span_bytes(width)
            self._check_size(max(size_bytes, *shape, 0))
            memory, start_bytes = self._new_memory(align_up(size_bytes + 1, BLOCK_BYTES)), 0
            if self._is_pointer:  # It lies somewhere in UB, in whole blocks.
                size_bytes = align_up(size_bytes, BLOCK_BYTES)
                memory = Memory(machine.chip.spaces["ub"].size_bytes, size_bytes)
        else:
            memory, size_bytes = machine.spaces[self._placement.space], self._placement.slot_bytes
            start_bytes = self._placement.span(slot).start
        last = self._last[1] if self._last and self._last[0] == numbers else None
        if last is not None and last.start_bytes == start_bytes:
            buffer = copy(last)  # The address tables are the costly part.
            buffer.memory = memory
        else:
            offsets = axis_offsets(layout, symbols) if last is None else last.offsets
            if skipped_bytes and last is None:
                offsets[0] += skipped_bytes
            buffer = Buffer(self.name, memory, start_bytes, size_bytes, self.dtype, shape, offsets)
        self._last = (numbers, buffer) if size_bytes <= _MOST_KEPT_BYTES else None
        copies, core = [buffer], machine.core
        if core.is_mixed and self._placement and self._placement.space == "ub":
            both = zip(VECTOR_UNITS, (buffer, machine.on_second_core(buffer)), strict=True)
            copies = [each for unit, each in both if core.unit in ("", unit)]
        # Work that a flag holds up may yet read what an earlier buffer left in this place.
        for each in copies if machine.sanitize and not (core.held and self._placement) else ():
            if self._placement is not None or isinstance(memory, StagingMemory):
                each.clear()
            elif not each.is_filled_by(contents):  # The memory is fresh, and so has no writers.
                memory.make_unwritten(each.window)
        if contents is not None:
            buffer.assign(contents)
        return copies[0]

    def make_in_slot(self, machine: Machine, *numbers: Any) -> Buffer:
        """The last number chooses the slot."""
        slot, slots = int(numbers[-1]), self._placement.slots if self._placement else 1
        if not 0 <= slot < slots:
            message = f"the slot is {slot}, and %{self.name} has slots 0..{slots - 1}"
            machine.fault(self._op, "out-of-bounds", message)
        return self.make(machine, *numbers[:-1], slot=slot)


def view_instruction(op: asc.ViewOp) -> Callable[..., Buffer]:
    name, layout = name_of(op.buffer), layout_of(op.buffer)
    static_shape = memref_type(op.buffer).get_shape()
    assert layout is not None

    def view(machine: Machine, root: Buffer, offset: Any, *numbers: Any) -> Buffer:
        symbols = dict(zip(layout.symbols, map(int, numbers), strict=True))
        shape, width = tuple(merged(static_shape, numbers)), root.dtype.itemsize
        _check_symbols(machine, op, name, layout, symbols, width)
        check_alignment(machine, op, root, offset, width)
        room = layout.capacity(symbols)
        if any(extent > limit for extent, limit in zip(shape, room, strict=True)):
            message = f"%{name} has shape {list(shape)}, and its layout has room for {list(room)}"
            machine.fault(op, "out-of-bounds", message)
        strides = (mode.stride_bytes.value(symbols) for mode in layout.modes())
        reach_bytes = abs(int(offset)) + max([layout.covered_bytes(width, symbols), *strides])
        if max(shape, default=0) > MAX_BUFFER_BYTES or reach_bytes >= _ADDRESS_SPACE_BYTES:
            message = f"%{name} has shape {list(shape)} and reaches {reach_bytes:,} B"
            machine.fault(op, "out-of-bounds", f"{message}, more than any buffer has")
        offsets = axis_offsets(layout, symbols, shape)
        start_bytes, size_bytes = root.start_bytes + int(offset), root.size_bytes - int(offset)
        return Buffer(name, root.memory, start_bytes, size_bytes, root.dtype, shape, offsets, root)

    return view

"""The bytes that an `ascm` instruction touches in one buffer, and how to read and write them."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from ..analysis.banks import conflict_cycles
from ..targets.chips import BLOCK_BYTES, REGISTER_BLOCKS, Banks
from .grids import Grid, Units
from .machine import Machine
from .memory import Buffer, Touch, as_bytes, gather, per_element
from .numerics import Array, DType
from .values import BYTE, UNWRITTEN, Register, if_any


class Extent(NamedTuple):
    """A count is one long repeat."""

    repeats: int
    active: int | tuple[int, ...]
    """How many leading lanes, or which."""

    @property
    def lanes(self) -> Array:
        return np.arange(self.active) if isinstance(self.active, int) else np.array(self.active)


class Role(NamedTuple):
    """What of an operand decides which bytes it touches."""

    holds: str
    element_bytes: int
    is_written: bool


class Pattern(NamedTuple):
    """Where the active lanes lie, from the operand's offset."""

    units: Array
    """A row for each repeat."""
    unit_bytes: int
    stop_bytes: int
    lost_cycles: int
    """To bank conflicts among the blocks of single repeats."""
    steps: tuple[tuple[int, int], ...] | None
    """If the units make a grid from 0, and none is written twice."""


@lru_cache(maxsize=512)
def pattern_of(
    role: Role, extent: Extent, block_stride: int, repeat_bytes: int, banks: Banks
) -> Pattern:
    (holds, width, is_written), lanes = role, extent.lanes
    if holds == "bits":
        lanes = np.arange(int(lanes[-1]) // 8 + 1)
    elif holds == "per_block":
        block_lanes = BLOCK_BYTES // width
        lanes = np.unique(lanes // block_lanes) if is_written else lanes[:REGISTER_BLOCKS]
    elif holds == "per_repeat":
        lanes = np.arange(1)
    blocks, within = np.divmod(lanes * width, BLOCK_BYTES)
    offsets, touched = blocks * (block_stride * BLOCK_BYTES) + within, np.unique(blocks)
    is_whole = len(touched) * BLOCK_BYTES == len(lanes) * width and holds == "lanes"
    unit_bytes = BLOCK_BYTES if is_whole else width
    starts = np.arange(extent.repeats)[:, None] * repeat_bytes
    units = (starts + offsets[:: unit_bytes // width]) // unit_bytes
    lost = 0
    if block_stride > 1:
        lost = conflict_cycles(banks, (touched * block_stride).tolist(), is_written)
    stop_bytes = (int(units.max()) + 1) * unit_bytes
    return Pattern(units, unit_bytes, stop_bytes, lost * extent.repeats, _steps(units, is_written))


def _steps(units: Array, is_written: bool) -> tuple[tuple[int, int], ...] | None:
    rows, columns = units.shape
    steps = (rows, int(units[1 % rows, 0])), (columns, int(units[0, 1 % columns]))
    is_grid = np.array_equal(Grid(0, steps).table(), units)
    return steps if is_grid and not (is_written and np.unique(units).size < units.size) else None


@dataclass(slots=True)
class Span:
    """The units of a buffer that one run of `op` touches, a row for each repeat."""

    op: Operation
    buffer: Buffer
    units: Array
    unit_bytes: int
    start_bytes: int
    stop_bytes: int
    """With `start_bytes`, a range of UB around all of them."""
    grid: Grid | None = None
    """The same units, if they are evenly spaced and within the buffer."""

    @property
    def place(self) -> Units:
        return self.grid or self.units

    @property
    def outside(self) -> Array | None:
        end_bytes = self.buffer.start_bytes + self.buffer.size_bytes
        if self.buffer.start_bytes <= self.start_bytes and self.stop_bytes <= end_bytes:
            return None
        first = self.units * self.unit_bytes
        return (first < self.buffer.start_bytes) | (first >= end_bytes)

    def touch(self, is_store: bool) -> Touch:
        inside = None if (outside := self.outside) is None else ~outside
        return Touch(self.buffer, is_store, self.place, self.unit_bytes, inside)

    def name_byte(self, byte: int) -> str:
        return self.buffer.name_byte(self.units, self.unit_bytes, byte)

    def leaves_buffer(self, byte: int) -> str:
        size = f"{self.buffer.size_bytes:,} B"
        return f"this {self.op.name} reaches {self.name_byte(byte)}, which has {size}"

    def _rows(self, per_byte: Array) -> Array:
        return gather(per_byte, self.place, self.unit_bytes).reshape(len(self.units), -1)

    def read(self, machine: Machine, dtype: DType) -> Register:
        memory, width = self.buffer.memory, dtype.itemsize
        lanes = self._rows(memory.data).view(dtype)
        if not machine.sanitize:
            return Register(lanes)
        if (poison := memory.poison_of(self.place, self.unit_bytes)) is not None:
            poison = per_element(poison.reshape(len(self.units), -1), width)
            if (unwritten := poison == UNWRITTEN).any():
                cause = f"this {self.op.name} reads {{}}, which nothing has written"
                stamp = machine.new_poison(
                    self.op,
                    "uninitialised",
                    unwritten,
                    lambda lane: cause.format(self.name_byte(lane * width)),
                )
                poison = np.where(unwritten, stamp, poison)
        if (outside := self.outside) is not None:
            outside = outside.repeat(self.unit_bytes // width, axis=-1)
            stamp = machine.new_poison(
                self.op, "out-of-bounds", outside, lambda lane: self.leaves_buffer(lane * width)
            )
            poison = stamp if poison is None else np.where(outside, stamp, poison)
        return Register(lanes, poison)

    def read_bits(self, machine: Machine) -> Register:
        """With a lane for each bit, so that a junk lane does not spoil its neighbours."""
        packed, memory = self.read(machine, BYTE), self.buffer.memory
        bits = np.unpackbits(packed.lanes, axis=-1, bitorder="little").view(bool)
        if packed.poison is None:
            return Register(bits)
        poison = packed.poison.repeat(8, axis=-1)
        if memory in machine.sound_bits:
            sound, writer = map(self._rows, machine.sound_bits[memory])
            sound = sound * (writer == self._rows(memory.writer))
            poison = poison * (1 - np.unpackbits(sound, axis=-1, bitorder="little"))
        return Register(bits, if_any(poison))

    def write(self, value: Register, width: int, number: int) -> None:
        shape = len(self.units), self.units.shape[1] * self.unit_bytes // width
        by_unit = *self.units.shape, self.unit_bytes
        lanes = value.lanes if value.lanes.shape == shape else np.broadcast_to(value.lanes, shape)
        data, stain = as_bytes(lanes).reshape(by_unit), 0
        if value.poison is not None:
            stain = np.broadcast_to(value.poison, shape).repeat(width, axis=-1).reshape(by_unit)
        self.buffer.memory.write(self.place, self.unit_bytes, data, stain, number)

    def write_bits(self, machine: Machine, bits: Register, number: int) -> None:
        packed, memory = np.packbits(bits.lanes, axis=-1, bitorder="little"), self.buffer.memory
        if bits.poison is None:
            self.write(Register(packed), 1, number)
            return
        self.write(Register(packed, per_element(bits.poison, 8)), 1, number)
        if memory not in machine.sound_bits:
            machine.sound_bits[memory] = np.zeros_like(memory.data), np.zeros_like(memory.writer)
        sound, writer = (each.reshape(-1, self.unit_bytes) for each in machine.sound_bits[memory])
        flags = np.packbits(bits.poison == 0, axis=-1, bitorder="little")
        sound[self.units], writer[self.units] = flags.reshape(*self.units.shape, -1), number

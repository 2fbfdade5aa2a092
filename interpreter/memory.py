"""Memory as bytes, and buffers as windows on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from typing import NamedTuple

import numpy as np

from ..dialects.layout import Layout, Mode
from ..targets.chips import BLOCK_BYTES
from .numerics import Array, DType
from .values import POISON_DTYPE, UNWRITTEN

MAX_BUFFER_BYTES = 256 * 2**20
NOT_WRITTEN = 0
"""The writer of a byte that the kernel has not written. Accesses are numbered from 1."""


class Memory:
    """A space of the chip, or one buffer off it. Each byte has its poison and its last writer.

    Accesses name *units*: aligned groups of bytes, such as elements or blocks.
    """

    def __init__(self, size_bytes: int, used_bytes: int | None = None):
        self.data = np.zeros(size_bytes, np.uint8)
        # Bytes past the last buffer are never written, and a read of them is poison anyway.
        tracked_bytes = size_bytes if used_bytes is None else used_bytes + BLOCK_BYTES
        self.poison = np.zeros(tracked_bytes, POISON_DTYPE)
        self.writer = np.zeros(tracked_bytes, np.int32)

    def write(
        self, units: Array, unit_bytes: int, data: Array, poison: Array | int, writer: int
    ) -> None:
        """`data` and `poison` have a row of `unit_bytes` bytes for each of `units`."""
        for per_byte, rows in ((self.data, data), (self.poison, poison), (self.writer, writer)):
            if isinstance(rows, int):
                rows = np.full(unit_bytes, rows, per_byte.dtype)
            # NumPy scatters one opaque item much faster than a row of small ones.
            as_one = _opaque(unit_bytes * per_byte.itemsize)
            per_byte.view(as_one).put(
                units, np.ascontiguousarray(rows, per_byte.dtype).view(as_one)
            )


@cache
def _opaque(size_bytes: int) -> DType:
    return np.dtype(f"V{size_bytes}")


def gather(per_byte: Array, units: Array, unit_bytes: int) -> Array:
    """The bytes of each unit, on a new last axis. Units out of range give other bytes."""
    return per_byte.reshape(-1, unit_bytes).take(units, axis=0, mode="clip")


def as_bytes(values: Array) -> Array:
    """The bytes of each element, on a new last axis."""
    return np.ascontiguousarray(values[..., None]).view(np.uint8)


def axis_offsets(
    layout: Layout, symbols: Mapping[str, int], shape: Sequence[int] | None = None
) -> list[Array]:
    """For each axis, the offset in bytes of each index in `shape`, or that it has room for."""

    def offsets(modes: Sequence[Mode], count: int) -> Array:
        index, total = np.arange(count), 0
        for mode in modes[:-1]:
            index, digit = np.divmod(index, mode.extent.value(symbols) or 1)
            total += digit * mode.stride_bytes.value(symbols)
        return total + index * modes[-1].stride_bytes.value(symbols)

    return list(map(offsets, layout.axes, layout.capacity(symbols) if shape is None else shape))


@dataclass(eq=False)
class Buffer:
    name: str
    memory: Memory
    start_bytes: int
    size_bytes: int
    dtype: DType
    shape: tuple[int, ...]
    offsets: list[Array]
    """The byte offset of each index of each axis, padding included."""
    root: "Buffer | None" = None
    """The buffer that an `asc.view` is a window on."""

    def clear(self) -> None:
        window = slice(self.start_bytes, self.start_bytes + self.size_bytes)
        self.memory.poison[window] = UNWRITTEN
        self.memory.writer[window] = NOT_WRITTEN

    @cached_property
    def all_elements(self) -> Array:
        """The unit number of every element, without the padding."""
        return self.elements([slice(extent) for extent in self.shape])

    def elements(self, box: Sequence[slice]) -> Array:
        width = self.dtype.itemsize
        axes = (offsets[part] // width for offsets, part in zip(self.offsets, box, strict=True))
        return reduce(np.add.outer, axes, np.array(self.start_bytes // width))

    def name_byte(self, units: Array, unit_bytes: int, byte: int) -> str:
        """Words for one byte of `units`, counting through them in order."""
        unit, within = divmod(byte, unit_bytes)
        offset = units.flat[unit % units.size] * unit_bytes + within - self.start_bytes
        return f"byte {offset:,} of %{self.name}"

    def assign(self, values: Array) -> None:
        """Give the buffer its contents at the start. Masked elements stay unwritten."""
        units, data = self.all_elements, np.ma.getdata(values)
        if np.ma.is_masked(values):
            given = ~np.ma.getmaskarray(values)
            units, data = units[given], data[given]
        self.memory.data.view(self.dtype)[units] = data
        if units.size * self.dtype.itemsize == self.size_bytes:
            self.memory.poison[self.start_bytes : self.start_bytes + self.size_bytes] = 0
        else:
            as_one = _opaque(POISON_DTYPE.itemsize * self.dtype.itemsize)
            self.memory.poison.view(as_one)[units] = b""


class Touch(NamedTuple):
    buffer: Buffer
    is_store: bool
    units: Array
    unit_bytes: int
    active: Array | None


def per_element(per_byte: Array, width: int) -> Array:
    """The greatest entry of each `width` along the last axis."""
    return reduce(np.maximum, (per_byte[..., byte::width] for byte in range(width)))

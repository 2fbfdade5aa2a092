"""Memory as bytes, and buffers as windows on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ..dialects.layout import Layout
from .numerics import Array, DType
from .values import POISON_DTYPE, UNWRITTEN

MAX_BUFFER_BYTES = 256 * 2**20
NOT_WRITTEN = 0
"""The writer of a byte that the kernel has not written. Accesses are numbered from 1."""


class Memory:
    """A space of the chip, or one buffer off it. Each byte has its poison and its last writer.

    Accesses name *units*: aligned groups of bytes, such as elements or blocks.
    """

    def __init__(self, size_bytes: int):
        self.data = np.zeros(size_bytes, np.uint8)
        self.poison = np.zeros(size_bytes, POISON_DTYPE)
        self.writer = np.zeros(size_bytes, np.int32)

    def write(
        self, units: Array, unit_bytes: int, data: Array, poison: Array | int, writer: int
    ) -> None:
        """`data` and `poison` have a row of `unit_bytes` bytes for each of `units`."""
        as_one = f"V{unit_bytes}"
        self.data.view(as_one)[units] = np.ascontiguousarray(data).view(as_one)[..., 0]
        self.poison.reshape(-1, unit_bytes)[units] = poison
        self.writer.reshape(-1, unit_bytes)[units] = writer


def gather(per_byte: Array, units: Array, unit_bytes: int) -> Array:
    """The bytes of each unit, on a new last axis. Units out of range give other bytes."""
    return per_byte.reshape(-1, unit_bytes).take(units, axis=0, mode="clip")


def as_bytes(values: Array) -> Array:
    """The bytes of each element, on a new last axis."""
    return np.ascontiguousarray(values[..., None]).view(np.uint8)


def axis_offsets(layout: Layout, symbols: Mapping[str, int]) -> list[Array]:
    """For each axis, the offset in bytes of each index that it has room for."""

    def offsets(axis: int) -> Array:
        digits = (
            np.arange(mode.extent.value(symbols)) * mode.stride_bytes.value(symbols)
            for mode in reversed(layout.axes[axis])
        )
        return reduce(np.add.outer, digits).ravel()

    return [offsets(axis) for axis in range(len(layout.axes))]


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

    def clear(self) -> None:
        window = slice(self.start_bytes, self.start_bytes + self.size_bytes)
        self.memory.poison[window] = UNWRITTEN
        self.memory.writer[window] = NOT_WRITTEN

    def elements(self, box: Sequence[slice] | None = None) -> Array:
        """The unit numbers of a box of elements; by default, of all without the padding."""
        box = [slice(extent) for extent in self.shape] if box is None else box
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
        units, data = self.elements(), np.ma.getdata(values)
        if np.ma.is_masked(values):
            given = ~np.ma.getmaskarray(values)
            units, data = units[given], data[given]
        self.memory.data.view(self.dtype)[units] = data
        self.memory.poison.view(f"V{POISON_DTYPE.itemsize * self.dtype.itemsize}")[units] = b""


def per_element(per_byte: Array, width: int) -> Array:
    """The greatest entry of each `width` along the last axis."""
    return reduce(np.maximum, (per_byte[..., byte::width] for byte in range(width)))

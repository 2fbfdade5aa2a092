"""Memory as bytes, and buffers as windows on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod
from mmap import ACCESS_COPY, mmap
from typing import NamedTuple

import numpy as np

from ..dialects.layout import Layout, Mode
from ..targets.chips import BLOCK_BYTES
from .grids import Grid, Units, opaque, table_of
from .numerics import Array, DType
from .values import POISON_DTYPE, UNTRACED, UNWRITTEN, Mark, if_any

MAX_BUFFER_BYTES = 256 * 2**20
_PAGE_BYTES = 512
NOT_WRITTEN = 0
"""The writer of a byte that the kernel has not written. Accesses are numbered from 1."""


def sparse_zeros(count: int, dtype: type[np.generic]) -> Array:
    """Zeros that cost nothing until they are written, which `np.zeros` does not promise."""
    pages = mmap(-1, max(count, 1) * np.dtype(dtype).itemsize, access=ACCESS_COPY)
    return np.frombuffer(pages, dtype, count)


class Memory:
    """A space of the chip, or one buffer off it. Each byte has its poison and its last writer.

    Accesses name *units*: aligned groups of bytes, such as elements or blocks. Until `poison` is
    asked for, and again after `as_marks`, a mark of one byte stands for each poison.
    """

    KEEPS_WRITERS = True

    def __init__(self, size_bytes: int, used_bytes: int | None = None):
        self.data = np.zeros(size_bytes, np.uint8)
        # Bytes past the last buffer are never written, and a read of them is poison anyway.
        self.tracked_bytes = size_bytes if used_bytes is None else used_bytes + BLOCK_BYTES
        self._byte_writers = np.zeros(self.tracked_bytes, np.int32)
        self._block_writers = np.zeros(-(-self.tracked_bytes // BLOCK_BYTES), np.int32)
        self._marks = self._flags = np.zeros(self.tracked_bytes, np.uint8)
        """`_flags` is the marks or the poison, whichever counts. Both are 0 for a clean byte."""
        self._traced: Array | None = None

    @cached_property
    def poison(self) -> Array:
        marks = self._marks
        self._flags = poison = np.zeros(self.tracked_bytes, POISON_DTYPE)
        if (worst := marks.max(initial=0)) == Mark.UNWRITTEN:
            poison[:] = marks
            poison *= UNWRITTEN
        elif worst:
            np.multiply(marks != Mark.CLEAN, POISON_DTYPE.type(UNTRACED), out=poison)
            poison += marks == Mark.UNWRITTEN  # That is one more.
            if self._traced is not None:
                np.copyto(poison, self._traced, where=marks == Mark.TRACED)
        return poison

    def as_marks(self) -> Array:
        """Always the same array."""
        if self._flags is not self._marks:
            self._traced, self._flags = vars(self).pop("poison"), self._marks
            np.multiply(self._traced != 0, np.uint8(Mark.TRACED), out=self._marks)
            self._marks[self._traced == UNWRITTEN] = Mark.UNWRITTEN
        return self._marks

    @cached_property
    def doubts(self) -> Array:
        """For each byte whose mark is `IN_PART`: the bits that are poison."""
        return sparse_zeros(self.tracked_bytes, np.uint8)

    @cached_property
    def writer(self) -> Array:
        self.spell_out_writers(np.flatnonzero(self._block_writers))
        return self._byte_writers

    def spell_out_writers(self, blocks: Array) -> None:
        """Byte by byte."""
        if len(blocks := blocks[self._block_writers[blocks] != NOT_WRITTEN]):
            self._byte_writers.reshape(-1, BLOCK_BYTES)[blocks] = self._block_writers[blocks, None]
            self._block_writers[blocks] = NOT_WRITTEN

    def block_writers(self) -> tuple[Array, Array]:
        """The writers of the bytes, and those of the blocks, which overrule them unless 0."""
        vars(self).pop("writer", None)
        return self._byte_writers, self._block_writers

    def writer_at(self, byte: int) -> int:
        return int(self._block_writers[byte // BLOCK_BYTES] or self._byte_writers[byte])

    def is_written(self, window: slice) -> bool:
        blocks = slice(window.start // BLOCK_BYTES, -(-window.stop // BLOCK_BYTES))
        return bool(self._block_writers[blocks].any() or self._byte_writers[window].any())

    def has_poison(self, window: slice) -> bool:
        return bool(self._flags[window].max(initial=0))

    def make_unwritten(self, window: slice) -> None:
        self._flags[window] = Mark.UNWRITTEN if self._flags is self._marks else UNWRITTEN

    def make_clean(self, units: Units, unit_bytes: int) -> None:
        _scatter(self._flags, units, unit_bytes, 0)

    def clear(self, window: slice) -> None:
        self.make_unwritten(window)
        self.writer[window] = NOT_WRITTEN

    def stain(self, units: Array, unit_bytes: int, poison: int) -> None:
        """Give units one poison, and leave their data and writers."""
        _scatter(self.poison, units, unit_bytes, poison)

    def poison_of(self, units: Units, unit_bytes: int) -> Array | None:
        """As `gather` gives it, or None if all are clean."""
        if isinstance(units, Grid) and not units.window(self._flags, unit_bytes).max():
            return None
        return if_any(gather(self.poison, units, unit_bytes))

    def write(
        self, units: Units, unit_bytes: int, data: Array, poison: Array | int, writer: int
    ) -> None:
        """`data` and `poison` have a row of `unit_bytes` bytes for each of `units`."""
        _scatter(self.data, units, unit_bytes, data)
        _scatter(self.poison, units, unit_bytes, poison)
        _scatter(self.writer, units, unit_bytes, writer)


class StagingMemory(Memory):
    """Memory that only copies and the cube reach, and with no output, so it keeps no writers.

    It knows which of its pages may have poison, and spares the others a look at each byte.
    """

    KEEPS_WRITERS = False

    def __init__(self, size_bytes: int, used_bytes: int | None = None):
        super().__init__(size_bytes, used_bytes)
        self._suspect = np.zeros(self.tracked_bytes // _PAGE_BYTES + 1, bool)

    def as_marks(self) -> Array:
        self._suspect[:] = True
        return super().as_marks()

    def _pages(self, units: Units, unit_bytes: int) -> Array:
        """The flags of all from the first unit to the last."""
        if not isinstance(units, Grid):
            return self._suspect
        first, last = (each * unit_bytes // _PAGE_BYTES for each in (units.min(), units.max()))
        return self._suspect[first : last + 1]

    def clear(self, window: slice) -> None:
        self.make_unwritten(window)
        self._suspect[window.start // _PAGE_BYTES : window.stop // _PAGE_BYTES + 1] = True

    def stain(self, units: Array, unit_bytes: int, poison: int) -> None:
        super().stain(units, unit_bytes, poison)
        self._suspect[:] = True

    def poison_of(self, units: Units, unit_bytes: int) -> Array | None:
        if not np.count_nonzero(self._pages(units, unit_bytes)):
            return None
        return super().poison_of(units, unit_bytes)

    def write(
        self, units: Units, unit_bytes: int, data: Array, poison: Array | int, writer: int
    ) -> None:
        _scatter(self.data, units, unit_bytes, data)
        pages, is_clean = self._pages(units, unit_bytes), isinstance(poison, int) and not poison
        if is_clean and not np.count_nonzero(pages):
            return
        _scatter(self.poison, units, unit_bytes, poison)
        if not is_clean:
            pages[:] = True
        elif isinstance(units, Grid) and units.size == units.max() + 1 - units.min():
            # A grid that is written has no unit twice, so this one has no gap.
            start, stop = units.min() * unit_bytes, (units.max() + 1) * unit_bytes
            self._suspect[-(-start // _PAGE_BYTES) : stop // _PAGE_BYTES] = False


def _scatter(per_byte: Array, units: Units, unit_bytes: int, rows: Array | int) -> None:
    if isinstance(rows, int):
        if isinstance(units, Grid):
            units.window(per_byte, unit_bytes)[...] = rows
            return
        rows = np.full(unit_bytes, rows, per_byte.dtype)
    rows = np.ascontiguousarray(rows, per_byte.dtype)
    if isinstance(units, Grid):
        items = units.items(per_byte, unit_bytes)
        items[...] = rows.ravel().view(items.dtype).reshape(items.shape)
    else:
        as_one = opaque(unit_bytes * per_byte.itemsize)
        per_byte.view(as_one).put(units, rows.view(as_one))


def gather(per_byte: Array, units: Units, unit_bytes: int) -> Array:
    """The bytes of each unit, on a new last axis. Units out of range give other bytes."""
    if isinstance(units, Grid):
        items = units.items(per_byte, unit_bytes).flatten()
        return items.view(per_byte.dtype).reshape(*units.shape, unit_bytes)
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
        index *= modes[-1].stride_bytes.value(symbols)  # In place, as a workspace has millions.
        index += total
        return index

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

    @property
    def window(self) -> slice:
        return slice(self.start_bytes, self.start_bytes + self.size_bytes)

    def clear(self) -> None:
        self.memory.clear(self.window)

    def stride(self, axis: int) -> int:
        """In elements, of an evenly spaced axis. With no second index, any will do."""
        offsets = self.offsets[axis]
        return int(offsets[1] - offsets[0]) // self.dtype.itemsize if len(offsets) > 1 else 1

    @cached_property
    def whole(self) -> Units:
        """`all_elements`, as a grid if each axis is evenly spaced and no two elements meet."""
        width, steps = self.dtype.itemsize, list[tuple[int, int]]()
        for offsets, extent in zip(self.offsets, self.shape, strict=True):
            stride = int(offsets[1]) // width if 1 < extent <= len(offsets) else 0
            if not extent or not np.array_equal(
                offsets[:extent], np.arange(extent) * stride * width
            ):
                return self.all_elements
            steps.append((extent, stride))
        covered = 1
        for extent, stride in sorted(steps, key=lambda step: step[1]):
            if extent > 1 and stride < covered:
                return self.all_elements
            covered += (extent - 1) * stride
        is_inside = self.root is None and covered * width <= self.size_bytes
        return Grid(self.start_bytes // width, steps) if steps and is_inside else self.all_elements

    @cached_property
    def all_elements(self) -> Array:
        """The unit number of every element, without the padding."""
        return self.elements([slice(extent) for extent in self.shape])

    def elements(self, box: Sequence[slice]) -> Array:
        width = self.dtype.itemsize
        axes = (offsets[part] // width for offsets, part in zip(self.offsets, box, strict=True))
        return reduce(np.add.outer, axes, np.array(self.start_bytes // width))

    def name_byte(self, units: Units, unit_bytes: int, byte: int) -> str:
        """Words for one byte of `units`, counting through them in order."""
        unit, within = divmod(byte, unit_bytes)
        offset = table_of(units).flat[unit % units.size] * unit_bytes + within - self.start_bytes
        return f"byte {offset:,} of %{self.name}"

    def assign(self, values: Array) -> None:
        """Give the buffer its contents at the start. Masked elements stay unwritten."""
        units, data, width = self.whole, np.ma.getdata(values), self.dtype.itemsize
        if np.ma.is_masked(values):
            given = ~np.ma.getmaskarray(values)
            units, data = self.all_elements[given], data[given]
        elements = self.memory.data.view(self.dtype)
        if isinstance(units, Grid):
            units.window(elements, 1)[..., 0] = data
        else:
            elements[units] = data
        if self.memory.has_poison(self.window):  # Fresh zeros take no room until they are written.
            self.memory.make_clean(units, width)

    def is_filled_by(self, values: Array | None) -> bool:
        has_all = values is not None and not np.ma.is_masked(values)
        return has_all and prod(self.shape) * self.dtype.itemsize == self.size_bytes


class Touch(NamedTuple):
    buffer: Buffer
    is_store: bool
    units: Units
    unit_bytes: int
    active: Array | None
    active_elements: Array | None = None
    """Of a masked store: on a last axis, those of each unit."""


def per_element(per_byte: Array, width: int) -> Array:
    """The greatest entry of each `width` along the last axis."""
    return reduce(np.maximum, (per_byte[..., byte::width] for byte in range(width)))

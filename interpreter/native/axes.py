"""From the indices of a buffer to its bytes, in native code."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from operator import mul
from typing import NamedTuple

from xdsl.ir import SSAValue

from ...analysis.buffers import layout_of
from ...dialects import asc
from ...dialects.layout import Layout, Size
from ...dialects.memory import element_bytes, memref_type
from ..memory import MAX_BUFFER_BYTES
from .assembly import NotCoveredError
from .records import Window
from .terms import Code, Term

FARTHEST = 2**50
"""Of an index or an offset, so that no sum of them overflows."""
_GREATEST_FACTOR = 2**31

Kinds = tuple[tuple[int, int], ...]
"""What code must know of some axes beforehand: the count of `words` of each, and `adjacent`."""


class Axis(NamedTuple):
    extent: Term
    room: Term
    """For indices, with the padding."""
    words: tuple[Term, ...]
    """The address of a table of offsets, or else the extent and the stride of each mode."""
    adjacent: int
    """Each aligned group of so many indices has no gap."""

    def offset_bytes(self, index: Term) -> Term:
        """Of an index that it has room for."""
        if len(self.words) == 1:
            return self.words[0][index]
        total = index.code.term(0)
        for extent, stride in zip(self.words[:-2:2], self.words[1::2], strict=False):
            divisor = extent.at_least(1)
            total, index = total + index % divisor * stride, index // divisor
        return total + index * self.words[-1]


def words_of(axes: Sequence[Axis]) -> list[Term]:
    return [word for axis in axes for word in (axis.extent, axis.room, *axis.words)]


def kinds_of(axes: Sequence[Axis]) -> Kinds:
    return tuple((len(axis.words), axis.adjacent) for axis in axes)


def axes_from(kinds: Kinds, words: Iterator[Term]) -> list[Axis]:
    """The inverse of `words_of`."""
    return [
        Axis(next(words), next(words), tuple(next(words) for _ in range(count)), adjacent)
        for count, adjacent in kinds
    ]


def _adjacent(buffer: SSAValue, axis: int) -> int:
    if (layout := layout_of(buffer)) is None or axis >= len(layout.axes):
        return FARTHEST if axis == memref_type(buffer).get_num_dims() - 1 else 1
    first, *others = layout.axes[axis]
    if first.stride_bytes != Size(element_bytes(buffer)):
        return 1
    return min(first.extent.scale * first.extent.granule, FARTHEST) if others else FARTHEST


def tabled_axes(buffer: SSAValue, words: Iterator[Term]) -> list[Axis]:
    """Of a buffer that Python has made."""
    rank = memref_type(buffer).get_num_dims()
    return axes_from(tuple((1, _adjacent(buffer, axis)) for axis in range(rank)), words)


def size_value(code: Code, size: Size, symbols: Mapping[str, Term]) -> Term:
    if size.symbol is None:
        return code.term(size.scale)
    return symbols[size.symbol].aligned(size.granule) * size.scale


def laid_out_axes(
    code: Code, buffer: SSAValue, layout: Layout, numbers: Sequence[Term]
) -> list[Axis]:
    """`numbers` are the symbols of the layout, of which the first are the dynamic extents."""
    symbols, dynamic = dict(zip(layout.symbols, numbers, strict=False)), iter(numbers)
    shape, axes = memref_type(buffer).get_shape(), list[Axis]()
    for axis, (length, modes) in enumerate(zip(shape, layout.axes, strict=True)):
        words = [size_value(code, x, symbols) for m in modes for x in (m.extent, m.stride_bytes)]
        extent = next(dynamic) if length < 0 else code.term(length)
        axes.append(Axis(extent, reduce(mul, words[::2]), (*words,), _adjacent(buffer, axis)))
    return axes


def view(op: asc.ViewOp, root: Window, offset: Term, *numbers: Term) -> tuple[Window, list[Axis]]:
    """Its window ends where the root does. Each copy checks what it takes of it."""
    code, layout = offset.code, layout_of(op.buffer)
    assert layout is not None
    sizes = [x for mode in layout.modes() for x in (mode.extent, mode.stride_bytes)]
    if any(size.scale >= _GREATEST_FACTOR for size in sizes):
        raise NotCoveredError
    for number, (_, most) in zip(numbers, layout.bounds, strict=True):
        code.require(number.is_within(0, min(most, _GREATEST_FACTOR)))
    code.require(
        offset.is_within(-FARTHEST, FARTHEST), (offset % element_bytes(op.buffer)).equals(0)
    )
    axes = laid_out_axes(code, op.buffer, layout, numbers)
    for axis in axes:
        room = code.term(1)
        for extent, stride in zip(axis.words[::2], axis.words[1::2], strict=True):
            room *= extent
            code.require(*(each < _GREATEST_FACTOR for each in (extent, stride, room)))
            code.require(extent * stride < FARTHEST)
        code.require(axis.extent <= room.at_most(MAX_BUFFER_BYTES))
    window = Window(root.memory, root.start_bytes + offset, root.size_bytes - offset)
    return window, [axis._replace(room=axis.extent) for axis in axes]

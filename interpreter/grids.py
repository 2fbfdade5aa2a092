"""Evenly spaced units of memory, which NumPy reaches by strides and needs no table for."""

from collections.abc import Sequence
from functools import lru_cache
from math import gcd, prod
from typing import TypeAlias

import numpy as np

from .numerics import Array, DType


@lru_cache(maxsize=256)
def opaque(size_bytes: int) -> DType:
    """NumPy moves one such item much faster than a row of small ones."""
    return np.dtype(f"V{size_bytes}")


class Grid:
    """Stands for the array of its unit numbers. It is not empty, and lies within its memory."""

    __slots__ = ("_first", "_last", "_strides", "shape")

    def __init__(self, first: int, steps: Sequence[tuple[int, int]]):
        """Each step is a count, and a stride in units that is not negative."""
        self.shape: tuple[int, ...]
        self._strides: tuple[int, ...]
        self.shape, self._strides = zip(*steps, strict=True)
        self._first = self._last = first
        for count, stride in steps:
            self._last += (count - 1) * stride

    @property
    def size(self) -> int:
        return prod(self.shape)

    def min(self) -> int:
        return self._first

    def max(self) -> int:
        return self._last

    def table(self) -> Array:
        units = np.array(self._first)
        for count, stride in zip(self.shape, self._strides, strict=True):
            units = np.add.outer(units, np.arange(count) * stride)
        return units

    def coarser(self, most: int) -> tuple["Grid", int]:
        """The same bytes in order, by units of up to `most` of these; and of how many."""
        *outer, (length, stride) = zip(self.shape, self._strides, strict=True)
        factor = gcd(most, length, self._first, *self._strides[:-1]) if stride == 1 else 1
        if factor == 1:
            return self, 1
        steps = [(count, pitch // factor) for count, pitch in outer]
        return Grid(self._first // factor, [*steps, (length // factor, 1)]), factor

    def window(self, entries: Array, per_unit: int) -> Array:
        """A view with the `per_unit` entries of each unit on a new last axis."""
        step = per_unit * entries.itemsize
        strides = [*[each * step for each in self._strides], entries.itemsize]
        shape = (*self.shape, per_unit)
        return np.ndarray(shape, entries.dtype, entries, self._first * step, strides)

    def items(self, entries: Array, per_unit: int) -> Array:
        """A view with the entries of each unit, or each unbroken row of units, as one item."""
        shape, step = self.shape, per_unit * entries.itemsize
        strides, item_bytes = [each * step for each in self._strides], step
        if strides[-1] == step:
            shape, strides, item_bytes = shape[:-1], strides[:-1], step * shape[-1]
        return np.ndarray(shape, opaque(item_bytes), entries, self._first * step, strides)


Units: TypeAlias = Array | Grid


def table_of(units: Units) -> Array:
    return units.table() if isinstance(units, Grid) else units


def leading_rows(units: Units, rows: int, per_row: int) -> Units:
    """The first of the rows that `units` make, taken in order."""
    if units.size == rows * per_row:
        return units
    return table_of(units).reshape(-1, per_row)[:rows]

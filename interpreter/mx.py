"""The values of MX elements."""

from typing import Any

import numpy as np

from ..targets.chips import MX_GROUP_ELEMENTS
from .numerics import Array, packed_e2m1_values
from .values import Register, joined


def unpacked_columns(columns: int, dtype: np.dtype[Any]) -> int:
    return columns * 2 if dtype.kind == "i" else columns


def dequantized(data: Register, scales: Register) -> Register:
    """Rows of elements with their scales, in float64. Zeros complete the last groups."""
    values, poison = data.lanes, data.poison
    if values.dtype.kind == "i":
        values, poison = packed_e2m1_values(values), None if poison is None else poison.repeat(2, 1)
    spread = scales.moved(lambda each: each.repeat(MX_GROUP_ELEMENTS, 1))

    def whole(array: Array) -> Array:
        return np.pad(array, [(0, 0), (0, spread.lanes.shape[1] - array.shape[1])])

    product = whole(values.astype(np.float64)) * spread.lanes.astype(np.float64)
    return Register(product, joined((None if poison is None else whole(poison), spread.poison)))

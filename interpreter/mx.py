"""The values of MX elements."""

from typing import Any

import numpy as np

from ..dialects import asc
from ..targets.chips import MX_GROUP_ELEMENTS, MX_K_GRANULE
from .linalg_products import contract
from .machine import Machine
from .numerics import Array, packed_e2m1_values
from .tensors import Tensor, for_reading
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


def scaled_matmul(op: asc.ScaledMatmulOp, machine: Machine, *operands: Tensor) -> Tensor:
    a, _, b, _ = shapes = [list(each.shape) for each in operands]
    depth = unpacked_columns(a[1], operands[0].values.dtype)
    groups = -(-depth // MX_K_GRANULE) * (MX_K_GRANULE // MX_GROUP_ELEMENTS)
    if shapes != (wanted := [a, [a[0], groups], [b[0], a[1]], [b[0], groups]]):
        machine.fault(op, "shape-mismatch", f"the operands are {shapes}, and must be {wanted}")
    pairs = zip(op.operands, operands, strict=True)
    read = [for_reading(machine, op, value, tensor) for value, tensor in pairs]
    parts = [Register(x.values, None if x.poison is None else x.stains) for x in read]
    factors = [Tensor(x.lanes, x.poison) for x in map(dequantized, parts[::2], parts[1::2])]
    zeros = Tensor(np.zeros((a[0], b[0]), np.float32))
    return contract(["mk", "nk", "mn"], [*factors, zeros], depth) if depth else zeros

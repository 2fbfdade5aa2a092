"""Where the points of a `linalg` op land in an operand, and reductions by a plain combiner."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from xdsl.ir.affine import AffineMap

from ..dialects.linalg_structure import plain_loops
from .error_bounds import after_fold
from .numerics import Array, is_float, round_once
from .tensors import BOUNDING, Tensor

COMBINERS: dict[str, np.ufunc] = {
    "arith.addf": np.add,
    "arith.addi": np.add,
    "arith.mulf": np.multiply,
    "arith.muli": np.multiply,
    "arith.maximumf": np.maximum,
    "arith.maxsi": np.maximum,
    "arith.maxui": np.maximum,
    "arith.minimumf": np.minimum,
    "arith.minsi": np.minimum,
    "arith.minui": np.minimum,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
}


class Access:
    """An indexing map, applied to loops and an operand whose extents are known."""

    def __init__(self, map_: AffineMap, counters: Sequence[Array], shape: tuple[int, ...]):
        self.loops, self.shape = plain_loops(map_), shape
        self.domain = tuple(counter.size for counter in counters)
        untyped: Any = counters
        self.indices = tuple(np.asarray(expr.eval(untyped, ())) for expr in map_.results)

    @property
    def is_permutation(self) -> bool:
        return self.loops is not None and len(self.loops) == len(self.domain)

    @cached_property
    def places(self) -> Array:
        """The flat index that each point reaches."""
        flat = np.zeros((), np.int64)
        for index, extent in zip(self.indices, self.shape, strict=True):
            flat = flat * extent + index
        return np.broadcast_to(flat, self.domain)

    @cached_property
    def _hits(self) -> Array:
        return np.bincount(self.places.ravel(), minlength=prod(self.shape)).reshape(self.shape)

    @property
    def reached(self) -> Array | None:
        """Which elements some point reaches; None if all."""
        return None if self.loops is not None or self._hits.all() else self._hits > 0

    @property
    def is_injective(self) -> bool:
        if self.loops is not None:
            return prod(self.domain) == prod(self.shape)
        return bool(self._hits.max() <= 1)

    def read(self, operand: Tensor) -> Tensor:
        if self.loops is None:
            return operand.map(lambda array: array[self.indices])
        order = np.argsort(self.loops).tolist()
        missing = [loop for loop in range(len(self.domain)) if loop not in self.loops]
        return operand.map(lambda array: np.expand_dims(array.transpose(order), missing))

    def spread(self, value: Tensor) -> Tensor:
        """`value` at every point."""
        return value.map(lambda array: np.broadcast_to(array, self.domain))

    def write(self, initial: Tensor, value: Tensor) -> Tensor:
        """Of the points that reach one element, the last wins."""
        value = self.spread(value)
        if self.is_permutation:
            return value.map(lambda array: array.transpose(self.loops))
        flat = initial.map(np.ravel).updated(self.places.ravel(), value.map(np.ravel))
        return flat.map(lambda array: array.reshape(self.shape))

    def _fold(self, combine: np.ufunc, initial: Array, values: Array) -> Array:
        if self.loops is None:
            result = initial.flatten()
            combine.at(result, self.places.ravel(), values.ravel())
            return result.reshape(self.shape)
        folded = tuple(loop for loop in range(len(self.domain)) if loop not in self.loops)
        kept = np.argsort(np.argsort(self.loops)).tolist()
        # Without a start of its own, a sum of -0 stays -0.
        partial = np.asarray(combine.reduce(values, folded, values.dtype, initial=None))
        return np.asarray(combine(initial, partial.transpose(kept)))

    def fold(self, combiner: str, initial: Tensor, value: Tensor) -> Tensor:
        """Floats are folded in float64, and rounded once."""
        value, dtype, combine = self.spread(value), initial.values.dtype, COMBINERS[combiner]
        sign = "u" if combiner.endswith("ui") else dtype.kind
        working = np.dtype(np.float64 if is_float(dtype) else f"{sign}{dtype.itemsize}")
        start, terms = initial.values.astype(working), value.values.astype(working)
        result = self._fold(combine, start, terms)
        if combiner in ("arith.maximumf", "arith.minimumf") and not result.all():
            signs = self._fold(combine, np.copysign(1, start), np.copysign(1, terms))
            result = np.where(result == 0, np.copysign(0, signs), result)
        result = round_once(result, dtype) if is_float(dtype) else result.astype(dtype)
        poison, error = initial.poison, None
        if value.poison is not None:
            poison = self._fold(np.maximum, initial.stains, value.poison)
        if BOUNDING.get():
            error = after_fold(combiner, self._fold, combine, initial, value)
        return Tensor(result, poison, error)

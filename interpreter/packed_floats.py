"""Executable forms of `asc.round_tf32`, `asc.pack` and `asc.unpack`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..dialects import asc
from ..dialects.asc.packed_floats import TF32_BITS, WORD_BITS, Packing
from ..dialects.stock import shape_of
from .machine import Machine
from .numerics import Array
from .tensors import Tensor, for_reading, whole

_QUIET_BIT = np.uint32(1 << 22)


@dataclass(frozen=True, slots=True)
class _Words(Tensor):
    float_error: Array | None = None
    """By group and field. It serves an `asc.unpack` that reads these very words."""


def _rounded(values: Array, kept_bits: Any) -> Array:
    bits, dropped = values.view(np.uint32), np.asarray(WORD_BITS - kept_bits, np.uint32)
    one = np.uint32(1)
    with np.errstate(over="ignore"):  # Only NaNs wrap.
        nearest = bits + (one << dropped - one) - one + (bits >> dropped & one)
    kept = np.where(np.isnan(values), bits | _QUIET_BIT, nearest) >> dropped << dropped
    return np.asarray(kept).view(np.float32)


def _round(x: Tensor, kept_bits: Any) -> Tensor:
    """An error changes the result only if a tie lies within it."""
    values = _rounded(x.values, kept_bits)
    if x.error is None:
        return replace(x, values=values)
    with np.errstate(over="ignore", invalid="ignore"):
        ends = (np.asarray(x.values + side * x.errors, np.float32) for side in (-1, 1))
        low, high = (np.abs(_rounded(end, kept_bits) - values.astype(np.float64)) for end in ends)
    return Tensor(values, x.poison, np.fmax(np.fmax(low, high), 0))


def _pack(packing: Packing, x: Tensor) -> Tensor:
    shape = packing.packed_shape(x.shape)
    padding = [(0, 0)] * (len(x.shape) - 1) + [(0, -x.shape[-1] % packing.fields)]
    groups = x.map(lambda array: np.pad(array, padding).reshape(*shape[:-1], packing.fields))
    groups = _round(groups, np.array(packing.field_bits))
    bits = groups.values.view(np.uint32).astype(np.uint64)
    words = np.zeros((*shape[:-1], packing.words + 1), np.uint32)
    for field, (first, width) in enumerate(
        zip(packing.first_bits, packing.field_bits, strict=True)
    ):
        word, shift = divmod(first, WORD_BITS)
        pair = bits[..., field] >> WORD_BITS - width << shift
        words[..., word] |= pair.astype(np.uint32)
        words[..., word + 1] |= (pair >> WORD_BITS).astype(np.uint32)

    def worst(array: Array) -> Array:
        return np.broadcast_to(array.max(-1, keepdims=True), shape)

    return _Words(
        np.ascontiguousarray(words[..., :-1]).view(np.int32),
        None if groups.poison is None else worst(groups.stains),
        None if groups.error is None else np.where(worst(groups.errors) > 0, 2.0**WORD_BITS, 0),
        groups.error,
    )


def _unpack(packing: Packing, packed: Tensor, columns: int) -> Tensor:
    words = packed.values.view(np.uint32).astype(np.uint64)
    words[..., :-1] |= words[..., 1:] << WORD_BITS
    fields = [
        (words[..., first // WORD_BITS] >> first % WORD_BITS << WORD_BITS - width).astype(np.uint32)
        for first, width in zip(packing.first_bits, packing.field_bits, strict=True)
    ]

    def worst(array: Array) -> Array:
        return array.max(-1, keepdims=True).repeat(packing.fields, -1)

    error = packed.float_error if isinstance(packed, _Words) else None
    if error is None and packed.error is not None:
        error = np.where(worst(packed.errors) > 0, np.inf, 0)
    poison = None if packed.poison is None else worst(packed.stains)
    *rows, count, _ = packed.shape
    groups = Tensor(np.stack(fields, -1).view(np.float32), poison, error)
    return groups.map(lambda array: array.reshape(*rows, count * packing.fields)[..., :columns])


def run_short_floats(
    op: asc.ShortFloatOperation, machine: Machine, source: Any, columns: Any = None
) -> Tensor:
    x = for_reading(machine, op, op.source, whole(source))
    if isinstance(op, asc.PackOp):
        return _pack(op.packing, x)
    if not isinstance(op, asc.UnpackOp):
        return _round(x, TF32_BITS)
    count = shape_of(op.result)[-1] if columns is None else int(columns)
    if cause := op.misfit(count, x.shape[-2]):
        machine.fault(op, "shape-mismatch", cause)
    return _unpack(op.packing, x, count)

"""How close an output must be to its reference, and which elements are not."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from ..analysis.rounding import Rounding
from ..interpreter.numerics import Array, DType, float_info, is_float, round_once

UNBOUNDED = 1e300
"""Stands for infinity in a report, since JSON has none."""
_REFERENCE_ERROR = 2.0**-44
"""An oracle computes in float64, by another route."""
_MOST_SAMPLES = 2**16
_FEW_VALUES = 16
_FILL_GAP = 1000
"""Magnitudes this far above the rest are fills and masks, not the scale of the data."""


def chosen(values: Array, compared: Array) -> Array:
    return values.ravel() if compared.all() else values[compared]


def sample_of(values: Array) -> Array:
    return values.ravel()[:: values.size // _MOST_SAMPLES + 1].astype(np.float64)


def _magnitudes(values: Array) -> Array:
    """The distinct finite magnitudes but 0, in order. A fill counts once, however common."""
    sample = np.abs(sample_of(values))
    distinct = np.unique(sample.astype(np.float32) if sample.max(initial=0) < 1e38 else sample)
    return distinct[(distinct > 0) & (distinct < np.inf)].astype(np.float64)


def _typical(magnitudes: Array) -> float:
    # A gap low down lies above a value that has cancelled, and is no sign of a fill.
    skipped = min(len(magnitudes) // 4, 8)
    gaps = np.flatnonzero(magnitudes[skipped + 1 :] > _FILL_GAP * magnitudes[skipped:-1])
    count = skipped + int(gaps[0]) + 1 if len(gaps) else len(magnitudes)
    return float(magnitudes[(count - 1) // 2]) if count else 0


def typical_size(values: Array) -> tuple[float, bool]:
    """And whether there are enough distinct values to trust it."""
    magnitudes = _magnitudes(values)
    return _typical(magnitudes), len(magnitudes) >= _FEW_VALUES


@dataclass(frozen=True)
class Tolerance:
    """An element passes if |got - want| <= `absolute` + `relative` * |want|."""

    relative: float
    absolute: float
    is_per_element: bool = False
    """If so this is a summary: `relative` is that of a typical element, `absolute` the greatest."""

    @staticmethod
    def summary(bounds: Array, want: Array) -> "Tolerance":
        greatest = float(np.fmax.reduce(bounds, initial=0, where=np.isfinite(want)))
        size, bounds = np.abs(sample_of(want)), sample_of(bounds).clip(max=UNBOUNDED)
        usual = np.isfinite(size) & (size > 0) & ~np.isnan(bounds)
        relative = float(np.median(bounds[usual] / size[usual])) if usual.any() else 0
        return Tolerance(min(relative, UNBOUNDED), min(greatest, UNBOUNDED), True)

    @staticmethod
    def over(cases: Sequence["Tolerance"]) -> "Tolerance":
        """The widest that any case used, or the summary of all."""
        is_per_element = any(each.is_per_element for each in cases)
        relative = (median if is_per_element else max)(each.relative for each in cases)
        return Tolerance(relative, max(each.absolute for each in cases), is_per_element)

    def bounds(self, want: Array) -> Array:
        return self.absolute + self.relative * np.abs(want.astype(np.float64, copy=False))

    @staticmethod
    def derive(
        dtype: DType, rounding: Rounding, want: Array, inputs: Iterable[Array]
    ) -> "Tolerance":
        """Sums may cancel, so the error of arithmetic also counts against a typical magnitude."""
        if not is_float(dtype):
            return Tolerance(0, 0)
        inputs, magnitudes, info = list(inputs), _magnitudes(want), float_info(dtype)
        length = max((extent for each in inputs for extent in each.shape), default=1)
        # The errors of a long sum add up like a random walk.
        arithmetic = rounding.arithmetic + rounding.accumulation * math.sqrt(length)
        typical = _typical(magnitudes)
        if (
            rounding.accumulation and len(magnitudes) < _FEW_VALUES
        ):  # All of them may have cancelled.
            terms = (
                np.ma.compressed(each) for each in inputs if each.ndim and is_float(each.dtype)
            )
            typical = max([typical, *(_typical(_magnitudes(each)) for each in terms)])
        # Exp, Ln, Sqrt and Div flush subnormal results; a cast rounds to them.
        flushes = rounding.arithmetic >= float(info.eps)
        underflow = max(
            float(info.tiny if flushes else info.smallest_subnormal),
            0 if dtype.itemsize == 8 else 2.0**-126,
        )
        last = max(rounding.last_cast, float(info.eps) / 2)
        return Tolerance(arithmetic + last, arithmetic * typical + underflow)


def with_reference_error(bounds: Array, want: Array) -> Array:
    total = np.abs(want.astype(np.float64, copy=False))
    total += _typical(_magnitudes(want))
    total *= _REFERENCE_ERROR
    total += bounds
    return total


def compare(got: Array, want: Array, compared: Array, bounds: Array) -> tuple[Array, float]:
    """Which of the `compared` elements are wrong, and the greatest finite error among them."""
    if not is_float(got.dtype) and not is_float(want.dtype):
        differs = compared & (got != want)
        error = np.maximum(np.abs(got.astype(float) - want), 1)
        return differs & (error > bounds), float(error.max(initial=0, where=differs))
    error = np.array(got, np.float64)
    error -= want.astype(np.float64, copy=False)
    np.abs(error, out=error)
    finite = np.isfinite(error)
    right = finite & (error <= bounds)
    if not finite.all():  # A reference beyond the type's range is met by infinity, or else NaN.
        rounded = round_once(want, got.dtype) if is_float(got.dtype) else want
        got, rounded = got.astype(np.float64), rounded.astype(np.float64)
        right |= (got == rounded) | (np.isnan(got) & np.isnan(rounded))
    return compared & ~right, float(error.max(initial=0, where=compared & finite))

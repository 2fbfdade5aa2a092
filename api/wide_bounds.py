"""Derived bounds that are too wide to prove anything, as those of a long recurrence soon are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import AnyFloat
from xdsl.ir import Operation

from ..analysis.formulas import TO_WHOLE_NUMBERS
from ..dialects import asc
from ..dialects.stock import element_of
from ..interpreter.numerics import Array, dtype_of, float_info, is_float
from .comparing import chosen, sample_of, typical_size

WIDE = 0.05
_PACKED_EPSILON = 2.0**-9
_LOOPS = {"scf.for", "scf.while"}
_DECISIONS = {
    *TO_WHOLE_NUMBERS,
    *(f"math.{each}" for each in ("copysign", "tan", "atan2")),
    *(f"arith.{each}" for each in ("cmpf", "remf", "bitcast")),
}


def coarsest_epsilon(source: Operation) -> float:
    """Of all floats that it computes with."""
    ops = list(source.walk())
    elements = {element_of(each) for op in ops for each in (*op.operands, *op.results)}
    dtypes = (dtype_of(each) for each in elements if isinstance(each, AnyFloat))
    epsilons = [float(float_info(each).eps) for each in dtypes if each is not None]
    epsilons += (_PACKED_EPSILON for op in ops if isinstance(op, asc.ShortFloatOperation))
    return max(epsilons, default=0)


def only_recurs(source: Operation) -> bool:
    """Whether it has a loop and decides on no float, so that no wide bound is due to a tie."""
    names = {op.name for op in source.walk()}
    return bool(names & _LOOPS) and not names & _DECISIONS


@dataclass(frozen=True)
class Scale:
    """The size of an output's values, and with it how far off is far."""

    typical: float
    epsilon: float

    @staticmethod
    def of(want: Array, inputs: Sequence[Array], epsilon: float) -> "Scale":
        typical, is_telling = typical_size(want)
        if not is_telling:  # They may all have cancelled, so take a random sum of inputs.
            terms = (np.ma.compressed(x) for x in inputs if x.ndim and is_float(x.dtype))
            least = min(filter(None, (typical_size(each)[0] for each in terms)), default=0)
            length = max((extent for each in inputs for extent in each.shape), default=1)
            typical = max(typical, least * math.sqrt(length))
        return Scale(typical, epsilon)

    @property
    def _half_the_digits(self) -> float:
        return max(math.sqrt(self.epsilon), 2 * self.epsilon)

    def _sizes(self, want: Array) -> Array:
        return np.abs(want.astype(np.float64, copy=False)) + self.typical

    def _is_wide(self, bounds: Array, want: Array) -> Array:
        return bounds > min(WIDE, self.epsilon**0.25) * self._sizes(want)

    def wide_share(self, bounds: Array, want: Array, compared: Array) -> float:
        bounds, want = (sample_of(chosen(each, compared)) for each in (bounds, want))
        count = int(np.count_nonzero(self._is_wide(bounds, want)))
        return count / max(int(np.count_nonzero(np.isfinite(want))), 1) if self.typical else 0

    def narrowed(self, bounds: Array, want: Array) -> Array:
        near = np.minimum(bounds, self._half_the_digits * self._sizes(want))
        return np.where(self._is_wide(bounds, want), near, bounds)

    def may_be_far(self, error: float) -> bool:
        return error > self._half_the_digits * self.typical > 0

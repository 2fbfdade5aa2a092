"""How close an output must be to its reference, and the first element that is not."""

import math
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import AnyFloat

from ..dialects import ascv
from ..interpreter.numerics import Array, DType, dtype_of, float_info, is_float

_ROUNDINGS_PER_ELEMENT = 16
_SENTINEL_MAGNITUDE = 2.0**64
"""Values this large are fills and floors, and say nothing of the scale of the data."""

_CONVERSIONS = ("arith.constant", "arith.truncf", "arith.extf", "arith.select", "arith.bitcast")


def arithmetic_epsilon(function: func.FuncOp) -> float:
    """The epsilon of the narrowest float type in which the kernel does arithmetic."""
    epsilon = float(np.finfo(np.float64).eps)
    for op in (function.parent_op() or function).walk():
        if isinstance(op, ascv.LanewiseOperation):
            element = op.register.element
        elif op.dialect_name() in ("arith", "math") and op.name not in _CONVERSIONS:
            element = op.result_types[0]
        else:
            continue
        if isinstance(element, AnyFloat) and (dtype := dtype_of(element)) is not None:
            epsilon = max(epsilon, float(float_info(dtype).eps))
    return epsilon


@dataclass(frozen=True)
class Tolerance:
    """An element passes if |got - want| <= `absolute` + `relative` * |want|."""

    relative: float
    absolute: float

    @staticmethod
    def derive(dtype: DType, want: Array, epsilon: float, reduction_length: int) -> "Tolerance":
        """One rounding to `dtype`, plus arithmetic errors that add up like a random walk.

        Sums may cancel, so the arithmetic error also counts against a typical magnitude.
        """
        if not is_float(dtype):
            return Tolerance(0, 0)
        # A 16-bit type leaves no room for a generous allowance: 16 of its roundings are 12%.
        roundings = _ROUNDINGS_PER_ELEMENT if epsilon < 2**-20 else 1
        arithmetic = epsilon * roundings * (1 + math.sqrt(reduction_length) / 4)
        sample = np.abs(want.ravel()[:: want.size // 509 + 1])
        sample = np.sort(sample[(sample > 0) & (sample < _SENTINEL_MAGNITUDE)])
        typical = float(sample[len(sample) // 2]) if len(sample) else 0
        info = float_info(dtype)
        # The vector unit flushes subnormal results of Exp, Ln, Sqrt and Div.
        underflow = float(info.tiny if float(info.eps) <= epsilon else info.smallest_subnormal)
        return Tolerance(float(info.eps) + arithmetic, arithmetic * typical + underflow)

    def __or__(self, other: "Tolerance") -> "Tolerance":
        return Tolerance(max(self.relative, other.relative), max(self.absolute, other.absolute))


def compare(got: Array, want: Array, compared: Array, tolerance: Tolerance) -> tuple[Array, float]:
    """Which of the `compared` elements are wrong, and the greatest finite error among them."""
    if not is_float(got.dtype) and not is_float(want.dtype):
        wrong = compared & (got != want)
        return wrong, float(np.abs(got[wrong].astype(float) - want[wrong]).max(initial=0))
    got, want = got.astype(np.float64), want.astype(np.float64, copy=False)
    error = np.abs(got - want)
    finite = np.isfinite(error)
    right = finite & (error <= tolerance.absolute + tolerance.relative * np.abs(want))
    if not finite.all():
        right |= (got == want) | (np.isnan(got) & np.isnan(want))
    return compared & ~right, float(error.max(initial=0, where=compared & finite))

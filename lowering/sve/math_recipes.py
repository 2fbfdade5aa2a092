"""Elementary functions of f32 and f64 in the A64FX's instructions.

docs/a64fx-math.md states the error of each. The polynomials are our own minimax fits.
"""

import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from xdsl.dialects.builtin import f32
from xdsl.ir import SSAValue

from ...dialects import sve
from .math_terms import Terms

Accuracy = Literal["rough", "fast", "default", "exact"]

_LN2 = math.log(2)
_TABLE_BITS = 6
"""FEXPA's table has 2^(i/64)."""
_SUBNORMAL_SHIFT = 64
"""So many doublings make any subnormal a normal number."""


@dataclass(frozen=True)
class _Format:
    codes: str
    """For `struct`: the float, and an integer as wide."""
    fraction_bits: int
    bias: int
    ln2_rest: float
    """What rounding ln 2 to this format leaves out."""
    exp_series: Sequence[float]
    """(e^r - 1) / r, for r from -1/2 to 1 step of the table."""
    exp2_series: Sequence[float]
    """The same, but never so low at the end that 2^(bias + 1) stays finite."""
    half_pi: Sequence[str]
    """In parts that are all positive, which keeps the sign of -0."""
    trig_bits: int
    """The parts serve for angles below 2 to this power."""
    trig_terms: int
    reciprocal_steps: int
    root_steps: int
    """Before the last, which is of a higher order."""

    @property
    def least_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    def bits_of(self, number: float) -> int:
        return struct.unpack(self.codes[1], struct.pack(self.codes[0], number))[0]


_EXP_F64 = (1.0000000000000078, 0.500000000001114, 0.1666666657749401, 0.04166665728134059,
            0.00835533428258091)  # fmt: skip
_SINGLE = _Format(
    codes="fi",
    fraction_bits=23,
    bias=127,
    ln2_rest=-1.9046542121259336e-09,
    exp_series=(1.0000051, 0.50090254),
    exp2_series=(1.0000049, 0.5012094),
    half_pi=("0x1.921fb4p0", "0x1.4442dp-24", "0x1.84698ap-48"),
    trig_bits=20,
    trig_terms=5,
    reciprocal_steps=2,
    root_steps=0,
)
_DOUBLE = _Format(
    codes="dq",
    fraction_bits=52,
    bias=1023,
    ln2_rest=2.3190468138462996e-17,
    exp_series=_EXP_F64,
    exp2_series=_EXP_F64,
    half_pi=("0x1.921fb54442d18p0", "0x1.1a62633145c06p-54", "0x1.c1cd129024e09p-107"),
    trig_bits=40,
    trig_terms=8,
    reciprocal_steps=3,
    root_steps=1,
)

_LOG_SERIES: dict[Accuracy, Sequence[float]] = {
    "rough": (-0.5198476, 0.31848392),
    "fast": (-0.4999174, 0.33274016, -0.25388005, 0.21928349, -0.14216192),
    "default": (-0.4999999, 0.3333395, -0.25001755, 0.19962068, -0.16570495, 0.14918002,
                -0.14307645, 0.08734915),
    "exact": (-0.49999988, 0.33333325, -0.25001583, 0.20001975, -0.16609077, 0.14181805,
              -0.13243018, 0.1290458, -0.07621882),
}  # fmt: skip
"""(log(1 + r) - r) / r^2, for 1 + r from sqrt(1/2) to sqrt(2)."""
_ATANH_SERIES = (0.6666666666666734, 0.39999999999414626, 0.2857142874240078, 0.22222198571715562,
                 0.18183564408240577, 0.15314048311965073, 0.14795973429116574)  # fmt: skip
"""(2 atanh(s) / s - 2) / s^2, in powers of s^2."""
_ROOT_SERIES = (1 / 2, 3 / 8, 5 / 16)
"""(1 / sqrt(1 - e) - 1) / e."""


def _format(t: Terms) -> _Format:
    return _SINGLE if t.floats.element == f32 else _DOUBLE


def _operands_of(value: SSAValue, kind: type[sve.PredicatedOperation]) -> Sequence[SSAValue]:
    op = value.owner
    return op.operands[1:] if isinstance(op, kind) and op.inactive_lanes == "any" else ()


def _is_never_positive(x: SSAValue) -> bool:
    """-|a|, or a - max(a, b), as stable sigmoids and running maxima have them."""
    if difference := _operands_of(x, sve.SubOp):
        return difference[0] in _operands_of(difference[1], sve.MaxOp)
    return any(_operands_of(each, sve.AbsOp) for each in _operands_of(x, sve.NegOp))


def _exponential(t: Terms, x: SSAValue, accuracy: Accuracy, is_binary: bool) -> SSAValue:
    """x = n ln 2 + r, with n in 64ths, and FEXPA gives 2^n from the low bits of `biased`.

    x is clamped from below to where FEXPA gives 0. From above only n is, to the last finite entry:
    r then grows, and the result overflows just where it should.
    """
    form, step = _format(t), 2.0**-_TABLE_BITS
    doublings = 1 if is_binary else 1 / _LN2
    magic = 1.5 * 2.0 ** (form.fraction_bits - _TABLE_BITS) + form.bias
    if accuracy == "rough":
        biased = t.apply(sve.MaxOp, t.mla(magic, x, doublings), magic - form.bias)
        biased = t.apply(sve.MinOp, biased, magic + form.bias + 1)
        # FEXPA drops a NaN. This brings it back, as nothing else is above its own exponential.
        return t.apply(sve.MaxOp, t.emit(sve.ExpTableOp, [t.bits(biased)]), x)
    least = -form.bias - (_SUBNORMAL_SHIFT if accuracy == "exact" else 0)
    may_overflow, x = not _is_never_positive(x), t.apply(sve.MaxOp, x, least / doublings)
    biased = t.add(x, magic) if is_binary else t.mla(magic, x, doublings)
    if may_overflow:
        biased = t.apply(sve.MinOp, biased, magic + form.bias + 1 - step)
    n = t.sub(biased, magic)
    r = t.sub(x, n) if is_binary else t.mls(x, n, _LN2)
    if accuracy == "fast":
        rise = t.mul(r, _LN2) if is_binary else r
    elif is_binary:
        rise = t.mul(r, t.polynomial(r, [c * _LN2**k for k, c in enumerate(form.exp2_series, 1)]))
    else:
        r = t.mls(r, n, form.ln2_rest)
        rise = t.mul(r, t.polynomial(r, form.exp_series))
    is_small = t.compare(n, "lt", -_SUBNORMAL_SHIFT) if accuracy == "exact" else None
    if is_small is not None:
        biased = t.add(biased, _SUBNORMAL_SHIFT, only=is_small)
    power = t.emit(sve.ExpTableOp, [t.bits(biased)])
    t.name(clamped=x, biased=biased, doublings=n, rise=rise, reduced=r, power=power)
    result = t.mla(power, power, rise)
    return result if is_small is None else t.mul(result, 2.0**-_SUBNORMAL_SHIFT, only=is_small)


def _refined_reciprocal(t: Terms, x: SSAValue, steps: int, is_guarded: bool) -> SSAValue:
    """Where the estimate is 0 or infinite it is right, and its error is NaN or -inf."""
    y, is_ordinary = t.emit(sve.ReciprocalEstimateOp, [x]), None
    for _ in range(steps):
        error = t.mls(1, x, y)
        if is_guarded and is_ordinary is None:
            is_ordinary = t.compare(error, "gt", -1)
        y = t.mla(y, y, error, only=is_ordinary)
    return y


def reciprocal(t: Terms, x: SSAValue, accuracy: Accuracy) -> SSAValue:
    if accuracy == "exact":
        return t.apply(sve.DivOp, 1, x)
    steps = {"rough": 0, "fast": 1}.get(accuracy, _format(t).reciprocal_steps)
    return _refined_reciprocal(t, x, steps, is_guarded=True)


def scaled_reciprocal(t: Terms, x: SSAValue, accuracy: Accuracy) -> tuple[SSAValue, SSAValue]:
    """Two factors of 1 / x that neither overflow nor lose digits. The first is a power of two."""
    form, size = _format(t), t.apply(sve.AbsOp, x)
    scale = t.select(t.compare(size, "gt", 1 / form.least_normal), 1 / 4, 1)
    scale = t.select(t.compare(size, "lt", form.least_normal), 2.0**form.fraction_bits, scale)
    return scale, reciprocal(t, t.mul(x, scale), accuracy)


def _root(t: Terms, x: SSAValue, accuracy: Accuracy, is_inverse: bool) -> SSAValue:
    """y estimates 1 / sqrt(x), and x y the root. That product is NaN for 0 and infinity."""
    if accuracy == "exact":
        root = t.apply(sve.SqrtOp, x)
        return t.apply(sve.DivOp, 1, root) if is_inverse else root
    y = t.emit(sve.RootEstimateOp, [x])
    if is_inverse and accuracy == "rough":
        return y
    if is_inverse:
        root = t.mul(x, y)
        is_ordinary = t.compare(root, "eq", root)
    else:
        is_ordinary = t.compare(t.mul(x, x), "ne", x)  # What is its own square is its own root.
        root = t.mul(x, y, only=is_ordinary)
    if accuracy == "rough":
        return root
    if accuracy == "fast":
        factor = t.emit(sve.RootStepOp, [root, y])
        return t.mul(y if is_inverse else root, factor, only=is_ordinary)
    for _ in range(_format(t).root_steps):
        y = t.mul(y, t.emit(sve.RootStepOp, [root, y]), only=is_ordinary)
        root = t.mul(x, y, only=is_ordinary)
    error, result = t.mls(1, root, y), y if is_inverse else root
    return t.mla(result, t.mul(result, error), t.polynomial(error, _ROOT_SERIES), only=is_ordinary)


def _log_near_one(t: Terms, m: SSAValue, accuracy: Accuracy) -> SSAValue:
    r = t.sub(m, 1)
    if _format(t) is _SINGLE or accuracy in ("rough", "fast"):
        return t.mla(r, t.mul(r, r), t.polynomial(r, _LOG_SERIES[accuracy]))
    # log m = 2 atanh s. With r for 2 s + r s, the error of s enters only a small term.
    s = t.mul(r, _refined_reciprocal(t, t.add(m, 1), _DOUBLE.reciprocal_steps, is_guarded=False))
    square = t.mul(s, s)
    return t.mls(r, s, t.mls(r, square, t.polynomial(square, _ATANH_SERIES)))


def _log(t: Terms, x: SSAValue, accuracy: Accuracy) -> SSAValue:
    """x = 2^n m, with m near 1. The chip has no FLOGB, so n comes from the bits."""
    form = _format(t)
    is_subnormal = t.compare(x, "lt", form.least_normal)
    x = t.mul(x, 2.0**_SUBNORMAL_SHIFT, only=is_subnormal)
    bits = t.bits(x, signed=True)
    above_least = t.sub(bits, form.bits_of(math.sqrt(0.5)))
    exponent = t.shift(sve.ShiftRightSignedOp, above_least, form.fraction_bits)
    m = t.sub(bits, t.shift(sve.ShiftLeftOp, exponent, form.fraction_bits))
    n = t.sub(t.emit(sve.ConvertOp, [t.active, exponent]), _SUBNORMAL_SHIFT, only=is_subnormal)
    result = t.mla(_log_near_one(t, t.emit(sve.ReinterpretOp, [m]), accuracy), n, _LN2)
    # x - 1/x is the logarithm of zeros and of infinity, and by way of a root also of negatives.
    y = t.emit(sve.RootEstimateOp, [x])
    root = t.mul(x, y)
    return t.select(t.compare(root, "eq", root), result, t.mls(x, y, y))


def _sine(t: Terms, x: SSAValue, accuracy: Accuracy, quarter_turns: int) -> SSAValue:
    """x = n pi/2 + r. The low bits of `biased` are the quadrant, which picks FTMAD's series."""
    form = _format(t)
    magic = 1.5 * 2.0**form.fraction_bits + quarter_turns
    biased = t.mla(magic, x, 2 / math.pi)
    n, quadrant, r = t.sub(biased, magic), t.bits(biased), x
    for part in form.half_pi:
        r = t.mls(r, n, float.fromhex(part))
    # The series starts from 0, or from NaN if x is too great and so overflows here.
    scaled = t.mul(x, 2.0 ** (form.bias + 1 - form.trig_bits))
    total = t.sub(scaled, scaled)
    square = t.emit(sve.TrigSquareOp, [r, quadrant])
    for term in reversed(range({"rough": 3, "fast": 4}.get(accuracy, form.trig_terms))):
        total = t.emit(sve.TrigStepOp, [total, square], term=term)
    return t.mul(total, t.emit(sve.TrigSelectOp, [r, quadrant]))


RECIPES: dict[str, Callable[..., SSAValue]] = {
    "exp": partial(_exponential, is_binary=False),
    "exp2": partial(_exponential, is_binary=True),
    "log": _log,
    "sin": partial(_sine, quarter_turns=0),
    "cos": partial(_sine, quarter_turns=1),
    "reciprocal": reciprocal,
    "rsqrt": partial(_root, is_inverse=True),
    "sqrt": partial(_root, is_inverse=False),
}
"""Each takes the terms, x and the accuracy."""

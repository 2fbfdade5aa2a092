"""`exp` and `ln`, from polynomials in float64.

Two approximations round to the same f32 unless a tie lies between them, so only the lanes near a
tie need the reference engine's own. No f16 has a result near a tie.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from xdsl.dialects.builtin import f32
from xdsl.ir import Attribute, Operation

from ...dialects import ascv
from .. import vector_semantics as semantics
from ..numerics import Array, bits_of
from . import floats
from .assembly import Assembly, Value, like
from .requests import in_numpy
from .terms import Code

UNSURE = 0x7F80_0001
"""In place of an f32 that lies too near a tie. It is a signalling NaN, which no rounding gives."""

_TIE_MARGIN_ULPS = 256
"""Of float64, and a power of two. It exceeds our error and NumPy's together."""
_EXP_DEGREE, _LN_TERMS = 9, 9
_LEAST_NORMAL = 2.0**-126
_EXP_IS_NORMAL, _EXP_IS_ZERO, _EXP_IS_INFINITE = -87.33654022216797, -104.0, 89.0
"""In f32: from the first up, from the second down, and from the third up."""
_ROOT_HALF_BITS = 0x3FE6_A09E_667F_3BCD


def settled(code: Assembly, bits: Value, exact: Callable[..., Array], *operands: Value) -> Value:
    """`bits` with no lane `UNSURE`. `exact` gives them from the operands, all as unsigned bits."""
    assert isinstance(code, Code)
    result = code.cell(code.term(bits))
    with code.when(code.term(bits).equals(UNSURE).any(), likely=False):
        result.value = code.term(in_numpy(code, exact, bits, *operands))
    return result.value.value


@cache
def _exact(kind: type[Operation], keeps_subnormals: bool) -> Callable[[Array], Array]:
    function = (semantics.KEEPING_SUBNORMALS if keeps_subnormals else semantics.LANEWISE)[kind]

    @np.errstate(all="ignore")
    def exact(bits: Array) -> Array:
        return bits_of(function(bits.view(np.float32)))

    return exact


def _unless_near_tie(code: Assembly, bits: Value, wide: Value) -> Value:
    low = code.cast("trunc", floats.as_bits(code, wide), "i32")
    past = code.op("add", low, 2**28 + _TIE_MARGIN_ULPS)
    is_far = code.op("icmp ne", code.op("and", past, 2**29 - 2 * _TIE_MARGIN_ULPS), 0)
    return code.select(is_far, bits, UNSURE)


def _polynomial(code: Assembly, x: Value, coefficients: Sequence[float]) -> Value:
    total = like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = code.intrinsic("fmuladd", total, x, coefficient)
    return total


@cache
def _exp2_coefficients() -> list[float]:
    """For -0.5 to 0.5, where they are within 130 ulps."""
    series = np.polynomial.Chebyshev.interpolate(np.exp2, _EXP_DEGREE, (-0.5, 0.5))
    return series.convert(kind=np.polynomial.Polynomial).coef.tolist()


def _wide_exp(code: Assembly, single: Value) -> Value:
    x, shifter = code.cast("fpext", single, "double"), 1.5 * 2**52
    shifted = code.intrinsic("fmuladd", x, math.log2(math.e), shifter)
    rest = code.intrinsic(
        "fmuladd", x, math.log2(math.e), code.op("fsub", like(x, shifter), shifted)
    )
    power = floats.as_bits(code, _polynomial(code, rest, _exp2_coefficients()))
    exponent = code.op("shl", floats.as_bits(code, shifted), 52)
    return floats.as_float(code, code.op("add", power, exponent))


def _flushed_exp(code: Assembly, bits: Value) -> Value:
    """No f32 has an exp near the tie below the least normal, so subnormals are simply cut off."""
    x = floats.as_float(code, bits)
    is_live = code.op("fcmp uge", x, _EXP_IS_NORMAL)
    wide = _wide_exp(code, code.select(is_live, floats.at_most(code, x, _EXP_IS_INFINITE), 0))
    result = code.select(is_live, floats.narrowed(code, wide, f32), 0)
    return _unless_near_tie(code, result, wide)


def _exp(element: Attribute, code: Assembly, bits: Value) -> Value:
    x = floats.clamped(code, floats.widened(code, bits, element), _EXP_IS_ZERO, _EXP_IS_INFINITE)
    result = floats.narrowed(code, wide := _wide_exp(code, x), element)
    if element != f32:
        return result
    # Subnormals have the ties of the least normal binade.
    is_small = code.op("fcmp olt", wide, _LEAST_NORMAL)
    raised = code.select(is_small, code.op("fadd", wide, _LEAST_NORMAL), wide)
    return _unless_near_tie(code, result, raised)


def exp(code: Assembly, element: Attribute, bits: Value, keeps_subnormals: bool = False) -> Value:
    is_common = element == f32 and not keeps_subnormals
    result = code.shared(_flushed_exp if is_common else floats.specialised(_exp, element), bits)
    if element == f32:
        return settled(code, result, _exact(ascv.ExpOp, keeps_subnormals), bits)
    return result if keeps_subnormals else floats.flushed(code, result, element)


def _ln(element: Attribute, code: Assembly, bits: Value) -> Value:
    """With x = m * 2^n and m near 1, ln m is 2 artanh((m - 1) / (m + 1))."""
    x = floats.doubled(code, bits, element)
    whole = floats.as_bits(code, x)
    n = code.op("ashr", code.op("sub", whole, _ROOT_HALF_BITS), 52)
    m = floats.as_float(code, code.op("sub", whole, code.op("shl", n, 52)))
    ratio = code.op("fdiv", code.op("fsub", m, 1), code.op("fadd", m, 1))
    terms = [2 / (2 * each + 1) for each in range(_LN_TERMS)]
    ln_m = code.op("fmul", ratio, _polynomial(code, code.op("fmul", ratio, ratio), terms))
    power = code.cast("sitofp", code.cast("trunc", n, "i32"), "double")
    wide = code.intrinsic("fmuladd", power, math.log(2), ln_m)
    wide = code.select(code.op("fcmp olt", x, np.inf), wide, x)
    wide = code.select(code.op("fcmp une", x, 0), wide, -np.inf)
    wide = code.select(code.op("fcmp uge", x, 0), wide, -np.nan)
    result = floats.narrowed(code, wide, element)
    return _unless_near_tie(code, result, wide) if element == f32 else result


def ln(code: Assembly, element: Attribute, bits: Value, keeps_subnormals: bool = False) -> Value:
    """No result is subnormal."""
    given = bits if keeps_subnormals else floats.flushed(code, bits, element)
    result = code.shared(floats.specialised(_ln, element), given)
    if element == f32:
        return settled(code, result, _exact(ascv.LnOp, keeps_subnormals), bits)
    return result

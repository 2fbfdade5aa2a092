"""Functions of f32 and f64 for the A64FX alone. docs/a64fx-vectors.md states their errors."""

import math
from functools import partial

from xdsl.dialects.builtin import f32, f64
from xdsl.ir import Attribute

from ..analysis.formulas import Formula
from .expansions import Expansion, bits_of, horner, real_power

_ATAN_SERIES: dict[Attribute, tuple[float, ...]] = {
    f32: (-0.064503774, 0.10743263, -0.14263912, 0.1999954, -0.3333333),
    f64: (-0.019165906506284483, 0.03922268882346129, -0.05085139148706155, 0.05858089538610117,
          -0.06664504610032639, 0.0769218270524632, -0.09090904557214267, 0.11111111014741562,
          -0.1428571428466014, 0.1999999999999549, -0.3333333333333333),
}  # fmt: skip
"""Our own fits of (atan(t) - t) / t^3 up to tan(pi / 8), in powers of t^2 from the highest."""


def _exp_to_subnormals(x: Formula) -> Formula:
    """The chip's exp stops at the least normal number. The square of a root does not."""
    is_small = x.compare("olt", -64)
    root = (x * 0.5).where(is_small, x).apply("math.exp")
    return (root * root).where(is_small, root)


def _tan(x: Formula) -> Formula:
    return x.apply("math.sin") / x.apply("math.cos")


def _cbrt(x: Formula) -> Formula:
    """One Newton step from exp(ln x / 3). Small numbers are scaled, so that its error is normal."""
    size = x.apply("math.absf")
    is_small = size.compare("olt", 2.0**-32)
    scaled = (size * 2.0**96).where(is_small, size)
    inverse_square = (scaled.apply("math.log") * (-2 / 3)).apply("math.exp")
    root = scaled * inverse_square
    excess = (root * root).apply("math.fma", root, scaled.apply("arith.negf"))
    root = excess.apply("math.fma", inverse_square * (-1 / 3), root)
    root = (root * 2.0**-32).where(is_small, root).apply("math.copysign", x)
    return root.where(size.compare("ogt", 0) & size.compare("olt", math.inf), x)


def _angle(slope: Formula) -> Formula:
    """Of one that is not negative, from the nearest of 0, pi / 4 and pi / 2."""
    is_flat, is_steep = slope.compare("olt", 2**0.5 - 1), slope.compare("ogt", 2**0.5 + 1)
    above = slope.constant(-1).where(is_steep, slope - 1)
    # The maximum changes nothing, but shows that the divisor has a reciprocal.
    below = slope.where(is_steep, slope + 1).apply("arith.maximumf", 1)
    t, (first, *others) = slope.where(is_flat, above / below), _ATAN_SERIES[slope.type]
    square = t * t
    rest = (t * square).apply("math.fma", horner(t.constant(first), square, others), t)
    return rest.where(is_flat, rest + t.constant(math.pi / 2).where(is_steep, math.pi / 4))


def _atan(x: Formula) -> Formula:
    return _angle(x.apply("math.absf")).apply("math.copysign", x)


def _atan2(y: Formula, x: Formula) -> Formula:
    rise, run = y.apply("math.absf"), x.apply("math.absf")
    # Two zeros have the slope 0, and two infinities the slope 1.
    is_limit = rise.compare("oeq", run) & rise.compare("oeq", rise + rise)
    angle = _angle(rise.apply("arith.minimumf", 1).where(is_limit, rise / run))
    angle = (x.constant(math.pi) - angle).where(bits_of(x).compare("slt", 0), angle)
    return angle.apply("math.copysign", y)


IN_F32_AND_F64: dict[str, Expansion] = {
    "math.powf": partial(real_power, exp=_exp_to_subnormals),
    "math.tan": _tan,
    "math.cbrt": _cbrt,
    "math.atan": _atan,
    "math.atan2": _atan2,
}

"""Rounding, against exact rational arithmetic."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from support import bits
from xasc.interpreter.numerics import fused_multiply_add, narrow, round_once

HALVES = [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]


@pytest.mark.parametrize("dtype", HALVES, ids=str)
@pytest.mark.parametrize("rounding", ["rint", "round", "floor", "ceil", "trunc"])
@pytest.mark.parametrize("sign", [1, -1])
def test_narrowing_around_every_pair_of_neighbours(dtype, rounding, sign):
    codes = np.arange(bits(np.array([np.inf], dtype))[0] - 1, dtype=np.uint16)
    near, far = codes.view(dtype).astype(np.float32), (codes + 1).view(dtype).astype(np.float32)
    tie = (near.astype(float) / 2 + far.astype(float) / 2).astype(np.float32)
    outwards = rounding == ("ceil" if sign > 0 else "floor")
    directed = far if outwards else near
    at_tie = {"rint": np.where(codes % 2, far, near), "round": far}.get(rounding, directed)
    above = far if rounding in ("rint", "round") else directed
    for given, expected in (
        (near, near),
        (np.nextafter(tie, near), directed),
        (tie, at_tie),
        (np.nextafter(tie, far), above),
    ):
        with np.errstate(all="ignore"):
            got = narrow(sign * given, dtype, rounding, saturate=False)
        np.testing.assert_array_equal(bits(got), bits((sign * expected).astype(dtype)))


@pytest.mark.parametrize(
    ("rounding", "saturate", "expected"),
    [
        ("round", True, [65504, -65504, 65504, 0]),
        ("round", False, [np.inf, -np.inf, np.inf, np.nan]),
        ("trunc", False, [65504, -np.inf, np.inf, np.nan]),
    ],
)
def test_narrowing_overflow(rounding, saturate, expected):
    with np.errstate(all="ignore"):
        got = narrow(
            np.array([1e6, -np.inf, np.inf, np.nan], np.float32), HALVES[0], rounding, saturate
        )
    np.testing.assert_array_equal(got, expected)


def test_multiply_add_rounds_once():
    # The exact sum lies just off a float32 tie, where float64 alone would land on it.
    a, b = np.float32([1 + 2**-23]), np.float32([2**-24 - 2**-47])
    addend = np.float32([1 + 2**-23])
    exact = Fraction(float(a[0])) * Fraction(float(b[0])) + Fraction(float(addend[0]))
    assert exact < 1 + Fraction(3, 2**24)
    assert np.float32(float(a[0]) * float(b[0]) + float(addend[0])) == 1 + 2**-22
    assert fused_multiply_add(a, b, addend)[0] == 1 + 2**-23


def test_float64_to_bfloat16_rounds_once():
    assert round_once(np.array([1 + 2**-8 + 2**-40]), HALVES[1])[0] == 1 + 2**-7

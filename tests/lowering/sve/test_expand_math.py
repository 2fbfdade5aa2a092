"""The expansions of `sve.function`, run by the interpreter, against long double."""

import sys

import numpy as np
import pytest

from support import ROOT, ops_named
from xasc import api

sys.path.insert(0, str(ROOT / "benchmarks"))

from math_samples import DTYPES, LEVELS, REFERENCES, is_underflow, reference, sample, ulps

pytestmark = pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="no long double")

DEFAULT_ULPS = {"exp2": 1.52, "reciprocal": 0.51, "sin": 2.5, "cos": 2.5}


def kernel(instruction, element, accuracy="default", options="", before=""):
    """A loop that stores `instruction` of `%p`, `%a` and `%b`, with its functions expanded."""
    size, array = np.dtype(DTYPES[element]).itemsize, f"memref<?x{element}>"
    source = f"""!v = !sve.vec<{element}>
func.func @kernel(%x: {array}, %w: {array}, %y: {array}) {{
  %c0 = arith.constant 0 : index
  %lanes = arith.constant {64 // size} : index
  %size = arith.constant {size} : index
  %n = memref.dim %x, %c0 : {array}
  scf.for %i = %c0 to %n step %lanes {{
    %p = sve.whilelt b{8 * size} %i, %n
    %at = arith.muli %i, %size : index
    %a = sve.ld1 %p, %x + %at : !v
    %b = sve.ld1 %p, %w + %at : !v
    {before}
    %r = {instruction} : !v
    sve.st1 %p, %y + %at, %r
  }}
  return
}}"""
    pipeline = f"sve-expand-math{{accuracy={accuracy} {options}}}"
    return api.compile(api.parse_module(source), pipeline).module


def results(module, x, w=None):
    arguments = {"x": x, "w": x if w is None else w, "y": np.zeros_like(x)}
    run = api.run(module, "", arguments)
    assert run.ok, run.findings
    return run.outputs["y"]


def most_ulps(function, element, accuracy):
    digits = np.finfo(DTYPES[element]).nmant + 1
    if accuracy == "rough":
        return 2 ** (digits - 7)
    if element == "f16":
        return 0.63
    return 2 ** (digits - 14) if accuracy == "fast" else DEFAULT_ULPS.get(function, 1.5)


CASES = [
    (element, accuracy)
    for element in DTYPES
    for accuracy in LEVELS
    if element == "f32" or accuracy in ("default", "exact")
]


@pytest.mark.parametrize(("element", "accuracy"), CASES)
@pytest.mark.parametrize("function", REFERENCES)
def test_error_and_edges(function, element, accuracy):
    module = kernel(f"sve.function {function} %p, %a", element, accuracy)
    assert not ops_named(module, "sve.function")
    x = sample(function, element, 600 if accuracy == "default" else 100)
    y, exact = results(module, x), reference(function, element, x)
    small = is_underflow(function, element, accuracy, exact)
    assert ulps(y, exact)[~small].max() <= most_ulps(function, element, accuracy)
    assert ((y[small] >= 0) & (y[small] <= np.finfo(y.dtype).tiny * 1.01)).all()
    is_limit = (np.isinf(x) | (x == 0)) & ((exact == 0) | np.isinf(exact))
    np.testing.assert_array_equal(y[is_limit], exact[is_limit])


@pytest.mark.parametrize("element", DTYPES)
def test_exact_values_and_overflow(element):
    dtype, info = DTYPES[element], np.finfo(DTYPES[element])

    def computed(function, x):
        module = kernel(f"sve.function {function} %p, %a", element)
        return list(results(module, np.array(x, dtype)))

    powers = [info.minexp, -1, 0, 5, info.maxexp - 1]
    assert computed("exp2", [*powers, info.maxexp]) == [*(2.0**n for n in powers), np.inf]
    limit = np.log(np.longdouble(info.max))
    last = dtype(limit) if dtype(limit) < limit else np.nextafter(dtype(limit), dtype(0))
    one, greatest, beyond = computed("exp", [0, last, np.nextafter(last, dtype(np.inf))])
    assert (one, np.isfinite(greatest), beyond) == (1, True, np.inf)
    assert computed("log", [1]) == [0]
    assert computed("sqrt", np.arange(40) ** 2) == list(range(40))


@pytest.mark.parametrize("element", DTYPES)
def test_division_by_reciprocal(element):
    module = kernel("sve.div %p, %a, %b", element, options="divide-by-reciprocal=true")
    assert not ops_named(module, "sve.div")
    numbers = sample("reciprocal", element, 10)
    a, b = (each.ravel() for each in np.meshgrid(numbers[::3], numbers))
    with np.errstate(all="ignore"):
        exact = a.astype(np.longdouble) / b
    assert ulps(results(module, a, b), exact).max() <= 1.5


def test_exp_of_what_is_never_positive_needs_no_upper_clamp():
    before = "%most = sve.max %p, %b, %a : !v\n%d = sve.sub %p, %a, %most : !v"
    module = kernel("sve.function exp %p, %d", "f32", before=before)
    assert not ops_named(module, "sve.min")
    numbers = np.array([-np.inf, -3e38, -90, -1, 0, 2, 80, 3e38, np.inf, np.nan], np.float32)
    a, b = (each.ravel() for each in np.meshgrid(numbers, numbers))
    with np.errstate(all="ignore"):
        exact = reference("exp", "f32", a - np.maximum(a, b))
    y, small = results(module, a, b), is_underflow("exp", "f32", "default", exact)
    assert ulps(y, exact)[~small].max() <= 1.5
    assert not y[small].any()


def test_the_measure_sees_wrong_results():
    exact = np.array([1, 1, 0, np.inf, np.nan, 1], np.longdouble)
    found = np.array([1 + 2**-22, np.nan, -0.0, 3e38, 1, 1], np.float32)
    assert list(ulps(found, exact) > 1.5) == [True] * 5 + [False]

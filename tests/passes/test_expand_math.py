"""Each expansion, compiled and run, against float64: the errors that the manual states."""

import math
import re

import numpy as np
import pytest

from support import ROOT, assert_equivalent, lanewise
from xasc import api

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, 1e-30, -1e-30, 3e38, -3e38]
erf = np.vectorize(math.erf, otypes=[float])

FUNCTIONS = {
    "rsqrt": (lambda x: 1 / np.sqrt(x), 0, 1e30),
    "tanh": (np.tanh, -12, 12),
    "erf": (erf, -6, 6),
    "exp2": (np.exp2, -125, 127),
    "expm1": (np.expm1, -20, 80),
    "log2": (np.log2, 0, 1e30),
    "log10": (np.log10, 0, 1e30),
    "log1p": (np.log1p, -1, 1e30),
}


def stated_ulps(name):
    manual = (ROOT / "docs" / "linalg.md").read_text()
    return float(re.search(rf"^\|[^|]*`{name}`[^|]*\|[^|]*\| ([\d.]+)", manual, re.MULTILINE)[1])


def compiled(body, *arrays, result="f32", types=None):
    types = types or ["f32"] * len(arrays)
    run = api.run(lanewise(body, types, result), "asc-compile", dict(enumerate(arrays)))
    assert run.ok, run.findings
    return run.outputs["result0"]


def ulps(got, want):
    with np.errstate(all="ignore"):
        rounded = want.astype(np.float32)
        is_same = (got == rounded) | (np.isnan(got) & np.isnan(want))
        return np.where(
            is_same & ~np.isfinite(rounded), 0, abs(got - want) / np.spacing(abs(rounded))
        )


@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_expansion_is_as_accurate_as_stated(name):
    function, low, high = FUNCTIONS[name]
    rng = np.random.default_rng(0)
    sizes = np.exp(rng.uniform(np.log(1e-20), np.log(high), 20_000))
    spread = rng.uniform(max(low, -200), min(high, 200), 40_000)
    x = np.concatenate([sizes, -sizes[sizes < -low], spread, spread / 50 + 1, SPECIAL]).astype("f4")
    with np.errstate(all="ignore"):
        worst = ulps(compiled(f"%r = math.{name} %a : f32", x), function(x.astype(float))).max()
    assert stated_ulps(name) / 2 < worst <= stated_ulps(name)


def test_powers_of_two_are_exact():
    exponents = np.arange(-126, 128, dtype="f4")
    np.testing.assert_array_equal(compiled("%r = math.exp2 %a : f32", exponents), 2**exponents)
    np.testing.assert_array_equal(compiled("%r = math.log2 %a : f32", 2**exponents), exponents)


@pytest.mark.parametrize("name", ["tanh", "erf"])
def test_a_saturating_function_reaches_one_and_never_passes_it(name):
    x = np.concatenate([np.linspace(3, 10, 50_000), [1e4, np.inf]]).astype("f4")
    y = compiled(f"%r = math.{name} %a : f32", x)
    assert y.max() == 1
    assert list(y[-3:]) == [1, 1, 1]


def test_powers_with_any_sign_and_special_values():
    values = np.array([*SPECIAL[:7], 2, -2, 3, -3, 0.5, -0.5, 2.5, 7.25], "f4")
    x, y = (each.ravel() for each in np.meshgrid(values, values))
    with np.errstate(all="ignore"):
        want = x.astype(float) ** y
        allowed = stated_ulps("powf") * (1 + np.nan_to_num(abs(np.log(abs(want))), posinf=0))
    assert (ulps(compiled("%r = math.powf %a, %b : f32", x, y), want) <= allowed).all()


@pytest.mark.parametrize("type_", ["f32", "f16", "bf16"])
@pytest.mark.parametrize(
    "predicates", ["oeq one ord ogt oge olt ole true", "ueq une uno ugt uge ult ule false"]
)
def test_every_float_comparison(predicates, type_):
    lines, total = ["%t0 = arith.constant 0 : i32"], 0
    for total, predicate in enumerate(predicates.split(), start=1):
        lines += [
            f"%p{total} = arith.cmpf {predicate}, %a, %b : {type_}",
            f"%e{total} = arith.extui %p{total} : i1 to i32",
            f"%d{total} = arith.addi %t{total - 1}, %t{total - 1} : i32",
            f"%t{total} = arith.ori %d{total}, %e{total} : i32",
        ]
    module = lanewise(
        "\n".join([*lines, f"%r = arith.addi %t{total}, %t0 : i32"]), [type_] * 2, "i32"
    )
    x, y = (each.ravel() for each in np.meshgrid(SPECIAL[:7], SPECIAL[:7]))
    assert_equivalent(module, "asc-compile", arguments={"0": x, "1": y})


@pytest.mark.parametrize(
    ("body", "types", "result"),
    [
        ("%r = arith.maxnumf %a, %b : f16", ["f16"] * 2, "f16"),
        ("%r = math.copysign %a, %b : bf16", ["bf16"] * 2, "bf16"),
        ("%n = arith.negf %a : bf16\n%r = math.absf %n : bf16", ["bf16"], "bf16"),
        ("%r = arith.divf %a, %b : f16", ["f16"] * 2, "f16"),
        ("%r = math.roundeven %a : f32", ["f32"], "f32"),
        ("%r = math.floor %a : bf16", ["bf16"], "bf16"),
        ("%r = arith.truncf %a : f16 to f8E5M2", ["f16"], "f8E5M2"),
        ("%r = arith.extf %a : f8E4M3FN to bf16", ["f8E4M3FN"], "bf16"),
        ("%r = arith.select %a, %b, %c : f8E5M2", ["i1", "f8E5M2", "f8E5M2"], "f8E5M2"),
        ("%r = arith.select %a, %b, %c : i1", ["i1"] * 3, "i1"),
        ("%k = arith.constant -3 : i32\n%r = math.fpowi %a, %k : f32, i32", ["f32"], "f32"),
    ],
)
def test_ops_and_types_that_the_chip_lacks(body, types, result):
    values = np.array([*SPECIAL[:7], 2.5, -3.5, 0.25, 3e-5, 100])
    grids = np.meshgrid(*(np.array([0, 1]) if each == "i1" else values for each in types))
    arguments = {str(position): grid.ravel() for position, grid in enumerate(grids)}
    assert_equivalent(lanewise(body, types, result), "asc-compile", arguments=arguments)


def test_unsigned_conversions_and_scale_bytes():
    numbers = np.array([0, 1, 2**24 + 1, 2**31, 2**32 - 256], np.uint32)
    floats = compiled("%r = arith.uitofp %a : i32 to f32", numbers, types=["i32"])
    np.testing.assert_array_equal(floats, numbers.astype("f4"))
    back = compiled("%r = arith.fptoui %a : f32 to i32", floats, result="i32")
    np.testing.assert_array_equal(back.view(np.uint32), floats.astype(np.uint32))
    body = "%s = arith.bitcast %a : i8 to f8E8M0FNU\n%r = arith.extf %s : f8E8M0FNU to f32"
    scales = compiled(body, np.array([0, 1, 127, 254, 255]), types=["i8"])
    np.testing.assert_array_equal(scales, [2.0**-127, 2.0**-126, 1, 2.0**127, np.nan])

"""`sve-vectorize` changes no result, but for the roundings that the manual states."""

import math
import re

import ml_dtypes
import numpy as np
import pytest

from support import EXAMPLES, ROOT, alone, assert_equivalent, bits, failures, lanewise, ops_named
from xasc import api
from xasc.dialects.diagnostics import InputError
from xasc.frontend.mlir import defined_functions, load_module

PIPELINE = "sve-set-chip,asc-generalize,asc-expand-math,asc-fuse,sve-tile,sve-vectorize"
WIDTHS = [1, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129]
SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, 2.5, -3.5, 3e-5, 100]
SWEEPS = {
    "axpy": {"sweep": {"n": [0, 7, 8, 9, 63, 64, 65]}, "shapes": {"x": ["n"], "y": ["n"]}},
    "columns": {"sweep": {"rows": [0, 9], "n": [1, 16, 49, 64]}},
    "window": {"sweep": {"width": [-(2**63) + 99, -3, 5, 2**32, 2**63 - 1]}},
    "any_above": {"sweep": {"is_on": [0, 1]}},
}


def kernels(path):
    return [function.sym_name.data for function in defined_functions(load_module(path))]


def computed(module, *arrays, pipeline=PIPELINE):
    run = api.run(module, pipeline, dict(enumerate(arrays)))
    assert run.ok, run.findings
    return run.outputs["result0"]


@pytest.mark.parametrize("name", kernels(OURS := ROOT / "tests/lowering/sve/vectorize.mlir"))
def test_a_kernel_of_the_filecheck_test(name):
    assert_equivalent(alone(OURS, name), "sve-vectorize", **SWEEPS.get(name, {}))


def test_three_vectors_may_be_in_flight():
    source, pipeline = EXAMPLES / "row_softmax.mlir", f"{PIPELINE}{{interleave=3}}"
    loops = ops_named(api.compile(source, pipeline).module, "scf.for")
    assert max(len(loop.results) for loop in loops) == 3
    assert failures(api.check(source, pipeline, {"n": [47, 113]})) == []


@pytest.mark.parametrize("name", ["window", "slices", "scan", "in_a_loop", "swap", "conditions"])
def test_a_kernel_that_the_pass_was_not_written_for(name):
    assert_equivalent(alone(ROOT / "tests/lowering/other_kernels.mlir", name), PIPELINE)


@pytest.mark.parametrize(
    ("name", "widths"),
    [("log_softmax", WIDTHS), ("mxfp8_quantize", [1, 32, 33, 161]), ("nd_to_nz", [15, 16, 33])],
)
def test_an_example_around_each_boundary(name, widths):
    assert failures(api.check(EXAMPLES / f"{name}.mlir", PIPELINE, {"n": widths})) == []


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("bf16", ml_dtypes.bfloat16),
        ("f8E4M3FN", ml_dtypes.float8_e4m3fn),
        ("f8E5M2", ml_dtypes.float8_e5m2),
    ],
)
def test_a_stored_float_converts_exactly_at_every_value_and_tie(name, dtype):
    width = np.dtype(dtype).itemsize
    codes = np.arange(0, 256**width, 1 if width == 1 else 63).astype(f"u{width}")
    with np.errstate(all="ignore"):
        low, high = ((codes + step).view(dtype).astype("f4") for step in (0, 1))
        ties = low / 2 + high / 2
        odd_nans = np.uint32([0x7F800001, 0xFFFFFFFF]).view("f4")
        edges = np.float32([464, 464.01, 61439, 61440, 3.4e38, -3.4e38, 1e-45, *SPECIAL])
        near = [np.nextafter(ties, np.float32(each)) for each in (-np.inf, np.inf)]
        x = np.concatenate([low, ties, *near, odd_nans, edges])
        wanted = low, x.astype(dtype).astype("f4")
    widen = lanewise(f"%r = arith.extf %a : {name} to f32", [name], "f32")
    narrow = lanewise(f"%r = arith.truncf %a : f32 to {name}", ["f32"], name)
    results = computed(widen, codes.view(dtype)), computed(narrow, x).astype("f4")
    for got, want in zip(results, wanted, strict=True):
        np.testing.assert_array_equal(np.isnan(got), np.isnan(want))
        np.testing.assert_array_equal(bits(got[want == want]), bits(want[want == want]))


@pytest.mark.parametrize("type_", ["f64", "f16", "bf16"])
def test_every_float_comparison(type_):
    predicates = "oeq one ord ogt oge olt ole true ueq une uno ugt uge ult ule false"
    lines = ["%t0 = arith.constant 0 : i16"]
    for n, predicate in enumerate(predicates.split(), start=1):
        lines += [
            f"%p{n} = arith.cmpf {predicate}, %a, %b : {type_}",
            f"%e{n} = arith.extui %p{n} : i1 to i16",
            f"%d{n} = arith.addi %t{n - 1}, %t{n - 1} : i16",
            f"%t{n} = arith.ori %d{n}, %e{n} : i16",
        ]
    module = lanewise("\n".join(lines).replace("%t16", "%r"), [type_] * 2, "i16")
    x, y = (each.ravel() for each in np.meshgrid(SPECIAL[:7], SPECIAL[:7]))
    assert_equivalent(module, f"{PIPELINE}{{interleave=1}}", arguments={"0": x, "1": y})


@pytest.mark.parametrize(
    ("body", "types", "result"),
    [
        ("%s = math.sin %a : f64\n%r = math.cos %s : f64", ["f64"], "f64"),
        ("%r = arith.minnumf %a, %b : f16", ["f16"] * 2, "f16"),
        ("%r = arith.divf %a, %b : f16", ["f16"] * 2, "f16"),
        ("%r = math.copysign %a, %b : bf16", ["bf16"] * 2, "bf16"),
        ("%r = math.round %a : f64", ["f64"], "f64"),
        ("%r = arith.truncf %a : f64 to f16", ["f64"], "f16"),
        ("%r = arith.truncf %a : f64 to bf16", ["f64"], "bf16"),
        ("%r = arith.extf %a : f8E5M2 to f64", ["f8E5M2"], "f64"),
        ("%r = arith.extf %a : f8E4M3FN to bf16", ["f8E4M3FN"], "bf16"),
        ("%r = arith.select %a, %b, %c : f64", ["i1", "f64", "f64"], "f64"),
        ("%r = arith.floordivsi %a, %b : i64", ["i64"] * 2, "i64"),
        ("%r = arith.remui %a, %b : i8", ["i8"] * 2, "i8"),
        ("%r = arith.uitofp %a : i64 to f32", ["i64"], "f32"),
        ("%r = arith.sitofp %a : i8 to f64", ["i8"], "f64"),
        ("%p = arith.muli %a, %b : i8\n%r = arith.extsi %p : i8 to i64", ["i8"] * 2, "i64"),
        ("%p = arith.subi %a, %b : i32\n%r = arith.extui %p : i32 to i64", ["i32"] * 2, "i64"),
        ("%w = arith.extsi %a : i8 to i16\n%r = arith.extui %w : i16 to i32", ["i8"], "i32"),
    ],
)
def test_ops_of_each_width(body, types, result):
    values = {"i1": [0, 1]} | {f"i{n}": [1, -1, 3, -7, 100, -127] for n in (8, 32, 64)}
    grids = np.meshgrid(*(values.get(each, SPECIAL) for each in types))
    arguments = {str(position): grid.ravel() for position, grid in enumerate(grids)}
    module = lanewise(body, types, result)
    assert_equivalent(module, f"{PIPELINE}{{interleave=1}}", arguments=arguments)


@pytest.mark.parametrize(
    ("name", "type_", "function", "low", "high"),
    [
        ("tanh", "f32", np.tanh, -12, 12),
        ("erf", "f32", np.vectorize(math.erf), -6, 6),
        ("tanh", "f64", np.tanh, -22, 22),
        ("expm1", "f64", np.expm1, -3, 3),
        ("log2", "f64", np.log2, 0, 4),
        ("log10", "f64", np.log10, 0, 4),
        ("log1p", "f64", np.log1p, -1, 3),
        ("tan", "f32", np.tan, -9, 9),
        ("cbrt", "f64", np.cbrt, -9, 9),
        ("atan", "f32", np.arctan, -4, 4),
        ("atan", "f64", np.arctan, -4, 4),
    ],
)
def test_an_expansion_is_as_accurate_as_stated(name, type_, function, low, high):
    manual = (ROOT / "docs/a64fx-vectors.md").read_text()
    stated = float(
        re.search(rf"^\| `{name}` \|[^|]*{type_}[^|]*\|[^|]*\| ([\d.]+)", manual, re.M)[1]
    )
    x = np.random.default_rng(0).uniform(low, high, 1500).astype(f"f{int(type_[1:]) // 8}")
    x = np.concatenate([x, x[:200] / 1000, [high]], dtype=x.dtype)
    module = lanewise(f"%r = math.{name} %a : {type_}", [type_], type_)
    got = computed(module, x, pipeline=f"{PIPELINE}{{interleave=1}},sve-expand-math")
    want = function(x.astype(np.longdouble))
    assert stated / 4 < (abs(got - want) / np.spacing(abs(want.astype(x.dtype)))).max() <= stated
    if name in ("tanh", "erf"):
        assert got[-1] == abs(got).max() == 1


@pytest.mark.parametrize(
    ("name", "function", "type_", "rtol"),
    [
        ("atan2 %a, %b", np.arctan2, "f32", 4e-7),
        ("cbrt %a", lambda x, _: np.cbrt(x), "f32", 1e-7),
        ("powf %a, %b", np.power, "f64", 4e-13),
    ],
)
def test_an_expansion_at_the_edges(name, function, type_, rtol):
    limits = np.finfo(f"float{type_[1:]}")
    edges = np.array([*SPECIAL[:8], limits.tiny / 99, limits.max * 0.9], limits.dtype)
    x, y = (each.ravel() for each in np.meshgrid(edges, edges))
    module = lanewise(f"%r = math.{name} : {type_}", [type_] * 2, type_)
    got = computed(module, x, y, pipeline="sve-compile{interleave=1}")
    with np.errstate(all="ignore"):
        want = function(x.astype(np.longdouble), y).astype(x.dtype)
    np.testing.assert_allclose(got, want, rtol, limits.smallest_subnormal)
    np.testing.assert_array_equal(np.signbit(got[want == want]), np.signbit(want[want == want]))


def test_the_greatest_of_huge_scaled_scores_still_weighs_one():
    body = "%p = arith.mulf %a, %b : f32\n%d = arith.subf %p, %c : f32\n%r = math.exp %d : f32"
    x, scale = np.float32([3.3e11, 7.7e20]), np.float32([0.1, 0.3])
    assert list(computed(lanewise(body, ["f32"] * 3, "f32"), x, scale, x * scale)) == [1, 1]


@pytest.mark.parametrize(
    ("body", "source", "result", "message"),
    [
        ("%r = math.asin %a : f32", "f32", "f32", "math.asin on f32: .* xasc has no expansion"),
        ("%r = math.erf %a : f64", "f64", "f64", "math.erf on f64"),
        ("%r = arith.truncf %a : f32 to f8E8M0FNU", "f32", "f8E8M0FNU", "f32 to f8E8M0FNU"),
        ("%r = arith.truncf %a : f32 to f4E2M1FN", "f32", "f4E2M1FN", "has no such lanes"),
    ],
)
def test_a_refusal_names_the_line_of_the_op(body, source, result, message):
    with pytest.raises(InputError, match=f":10:5: .*{message}"):
        api.compile(lanewise(body, [source], result), PIPELINE)


def test_a_transpose_in_place_is_refused():
    module = api.parse_module(
        """func.func @flip(%x: memref<9x9xf32>) {
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (i, j)>],
                  iterator_types = ["parallel", "parallel"]}
      ins(%x : memref<9x9xf32>) outs(%x : memref<9x9xf32>) {
  ^bb0(%a: f32, %b: f32):
    linalg.yield %a : f32
  }
  return
}"""
    )
    with pytest.raises(InputError, match=r":2:3: .*writes %x while it reads other parts of it"):
        api.compile(module, "sve-vectorize")

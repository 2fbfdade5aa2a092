"""At the compute level each element has its own tolerance: honest rewrites pass, faults fail."""

import numpy as np
import pytest
from edited_examples import Become, edited

from support import EXAMPLES
from xasc import api
from xasc.interpreter.error_bounds import after_narrowing
from xasc.interpreter.numerics import round_once
from xasc.interpreter.tensors import Tensor


def passes(name, edits, oracle=None, **sweep):
    shapes = {} if oracle is None else {"x": ["rows", "n"]}
    report = api.check(
        EXAMPLES / f"{name}.mlir", edited(name, *edits), sweep, oracle=oracle, shapes=shapes
    )
    assert all(each.rule == "mismatch" for case in report.cases for each in case.findings)
    assert not report.remarks
    return [case.ok for case in report.cases]


def in_order(type_):
    """A sum that the interpreter does not know for one, and so adds up term by term."""
    narrow = f"%n_ = arith.truncf %s_ : f32 to {type_}\n%w_ = arith.extf %n_ : {type_} to f32"
    step = "%w_ = arith.maximumf %s_, %s_ : f32" if type_ == "f32" else narrow
    body = f"(%a_: f32, %b_: f32) {{\n%s_ = arith.addf %a_, %b_ : f32\n{step}\n"
    return body + "linalg.yield %w_ : f32 }\n"


def summing(type_, last_axis):
    axes = f"outs(%zeros : {'!rows' if last_axis == 2 else '!column'}) dimensions = [{last_axis}]"
    return [("{ arith.addf } ", ""), (axes, f"{axes} {in_order(type_)}")]


@pytest.mark.parametrize(("name", "axis"), [("layer_norm", 2), ("log_softmax", 1)])
def test_sums_may_run_in_any_order_but_not_in_f16(name, axis):
    assert all(passes(name, summing("f32", axis), n=[1, 2, 3, 65, 513], rows=[1, 2, 9]))
    assert not any(passes(name, summing("f16", axis), n=[3, 65, 513]))


def test_rows_that_cancel_pass():
    """Two near elements leave x - mean with few good digits, and 1 / sigma magnifies the rest."""
    by_reciprocal = (
        "%means = linalg.div ins(%sums, %count",
        "%one = arith.constant 1.0 : f32\n%share = arith.divf %one, %count : f32\n"
        "%means = linalg.mul ins(%sums, %share",
    )
    assert all(passes("layer_norm", [by_reciprocal], n=[1, 2, 3], rows=[1, 2, 3000]))


@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
def test_a_wrong_eps_fails(name):
    doubled = ("  %count =", "  %eps2 = arith.addf %eps, %eps : f32\n  %count =")
    used = ("%mean, %eps :", "%mean, %eps2 :")
    edit = used if name == "rms_norm" else ("%variances, %eps :", "%variances, %eps2 :")
    assert not any(passes(name, [doubled, edit], n=[7, 513]))


def test_a_dropped_last_element_fails():
    skip = """(%a: f32, %b: f32) {
      %j = linalg.index 1 : index
      %last = arith.subi %n, %c1 : index
      %inside = arith.cmpi slt, %j, %last : index
      %term = arith.select %inside, %a, %zero : f32
      %s = arith.addf %term, %b : f32
      linalg.yield %s : f32 }"""
    axes = "outs(%zeros : !column) dimensions = [1]"
    edits = [("{ arith.addf } ", ""), (axes, f"{axes} {skip}")]
    assert not any(passes("log_softmax", edits, n=[2, 65, 513]))


@pytest.mark.parametrize(("offset", "fine"), [(5e-7, True), (-5e-7, True), (4e-6, False)])
def test_erf_may_err_by_a_little_even_where_gelu_cancels(offset, fine):
    off = f"%e = math.erf %scaled : f32\n%d = arith.constant {offset:e} : f32\n"
    edit = ("%erf = math.erf %scaled : f32", off + "%erf = arith.addf %e, %d : f32")
    assert passes("gelu", [edit], n=[513]) == [fine]


@pytest.mark.parametrize("oracle", [None, False])
@pytest.mark.parametrize(
    ("factor", "fine"), [(1 + 2**-23, True), (1 - 2**-23, True), (1.01, False)]
)
def test_fp8_may_differ_by_a_tie_and_no_more(oracle, factor, fine):
    off = f"%f = arith.constant {factor:.9e} : f32\n%off = arith.mulf %scaled, %f : f32\n"
    edit = ("%capped = arith.minimumf %scaled", off + "%capped = arith.minimumf %off")
    assert passes("mxfp8_quantize", [edit], oracle, n=[513], rows=[5]) == [fine]


def test_a_near_tie_may_be_decided_either_way(tmp_path):
    text = """func.func @f(%x: tensor<4xf32>) -> tensor<4xi32> {
      %k = arith.constant dense<FACTOR> : tensor<4xf32>
      %y = arith.mulf %x, %k : tensor<4xf32>
      %i = arith.fptosi %y : tensor<4xf32> to tensor<4xi32>
      return %i : tensor<4xi32>
    }"""
    source, arguments = text.replace("FACTOR", "1.0"), {"x": np.array([1, 2.5, 7, -3.25])}

    def check(factor):
        rewrite = [Become(text.replace("FACTOR", factor))]
        return api.check(api.parse_module(source), rewrite, arguments=arguments).ok

    assert check("0.99999994")
    assert not check("1.25")


@pytest.mark.parametrize(("op", "factor"), [("mulf", 0.5), ("divf", 4.0), ("mulf", 0.75)])
def test_a_power_of_two_scales_f16_exactly_unless_it_underflows(op, factor, tmp_path):
    text = f"""func.func @f(%x: tensor<64xf16>) -> tensor<64xf16> {{
      %k = arith.constant dense<FACTOR> : tensor<64xf16>
      %y = arith.{op} %x, %k : tensor<64xf16>
      return %y : tensor<64xf16>
    }}"""
    source = api.parse_module(text.replace("FACTOR", str(factor)))
    oracle = tmp_path / "oracle.py"
    oracle.write_text(
        "import numpy as np\n"
        "def inputs(rng): return dict(x=rng.uniform(1, 2, 64) * 2 ** np.linspace(-24, 9, 64))\n"
        f"def reference(x): return dict(result0=x.astype(float) {'*/'[op == 'divf']} {factor})"
    )
    assert api.check(source, "asc-compile", oracle=oracle).ok
    an_ulp_off = [
        Become(text.replace("FACTOR", str(factor - 2**-11 * 2 ** np.ceil(np.log2(factor)))))
    ]
    ones = {"x": np.full(64, 1.5)}
    assert api.check(source, an_ulp_off, arguments=ones).ok == (factor == 0.75)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_narrowing_covers_every_value_in_range_and_does_not_double_a_wide_one(dtype):
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    ours = (rng.uniform(-2, 2, 20000) * 2.0 ** rng.integers(-26, 6, 20000)).astype(np.float32)
    errors = np.abs(ours) * 2.0 ** rng.uniform(-14, 0, ours.shape)
    result = ours.astype(dtype)
    bound = after_narrowing(Tensor(ours, None, errors), result) * (1 + 1e-9)
    shift = rng.uniform(0, 1, ours.shape)
    for sign in (-1, 1):
        exact, theirs = ours + sign * shift * errors, ours + sign * (shift - 1) * errors
        rounded = round_once(theirs, dtype).astype(float)
        for a, b in ((rounded, exact), (rounded, result), (exact, result)):
            assert (np.abs(a - b.astype(float)) <= bound).all()
    is_wide = (errors > 0.9 * np.abs(ours)) & (np.abs(ours) > 1)
    assert (bound[is_wide] < 1.6 * errors[is_wide]).all()


def test_bounds_pass_through_memory():
    text = """func.func @f(%x: memref<64xf32>, %y: memref<64xf32>) {
      %t = memref.alloc() : memref<64xf32>
      linalg.softmax dimension(0) ins(%x : memref<64xf32>) outs(%t : memref<64xf32>)
      memref.copy %t, %y : memref<64xf32> to memref<64xf32>
      return
    }"""
    report = api.check(api.parse_module(text), "asc-generalize")
    assert report.ok
    assert report.tolerances["y"].is_per_element
    assert 2**-23 < report.tolerances["y"].relative < 2e-5


@pytest.mark.parametrize(("output", "rules"), [("%y", []), ("%x", ["input-overwritten"])])
def test_a_buffer_stands_for_a_tensor_and_must_not_change(output, rules):
    source = """func.func @f(%x: tensor<8xf32>) -> tensor<8xf32> {
      %y = math.exp %x : tensor<8xf32>
      return %y : tensor<8xf32>
    }"""
    compiled = f"""func.func @f(%x: memref<8xf32>) -> memref<8xf32> {{
      %y = memref.alloc() : memref<8xf32>
      linalg.exp ins(%x : memref<8xf32>) outs({output} : memref<8xf32>)
      return {output} : memref<8xf32>
    }}"""
    (case,) = api.check(api.parse_module(source), [Become(compiled)]).cases
    assert [each.rule for each in case.findings] == rules

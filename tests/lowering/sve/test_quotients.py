"""Quotients that become products, and the options that keep each rounding of the source."""

import numpy as np
import pytest

from support import EXAMPLES, lanewise, ops_named
from xasc import api

BY_ROWS = """
func.func @f(%x: tensor<?x?xT>, %d: tensor<?xT>) -> tensor<?x?xT> {
  %all = linalg.broadcast ins(%d : tensor<?xT>) outs(%x : tensor<?x?xT>) dimensions = [1]
  %y = arith.divf %x, %all : tensor<?x?xT>
  return %y : tensor<?x?xT>
}"""
BY_SCALAR = """
func.func @f(%x: tensor<?xf64>, %d: f64) -> tensor<?xf64> {
  %all = linalg.fill ins(%d : f64) outs(%x : tensor<?xf64>) -> tensor<?xf64>
  %y = arith.divf %x, %all : tensor<?xf64>
  return %y : tensor<?xf64>
}"""


def computed(module, options, *arguments):
    run = api.run(module, f"sve-compile{{interleave=1 {options}}}", dict(enumerate(arguments)))
    assert run.ok, run.findings
    return run.outputs["result0"]


@pytest.mark.parametrize("bits", [32, 64])
def test_a_shared_divisor_may_be_any_number(bits):
    limits = np.finfo(f"float{bits}")
    ends = [
        limits.smallest_subnormal,
        limits.tiny / 7,
        limits.tiny,
        limits.max / 3,
        limits.max * 0.9,
    ]
    d = np.array([*ends, -ends[1], -ends[4], 0, np.inf, np.nan, 49], limits.dtype)
    x = np.tile(d, (len(d), 20))
    got = computed(api.parse_module(BY_ROWS.replace("T", f"f{bits}")), "", x, d)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(got, x / d[:, None], limits.eps, limits.smallest_subnormal)


@pytest.mark.parametrize(
    ("options", "is_exact"),
    [("", False), ("accuracy=exact", True), ("accuracy=exact divide=reciprocal", False)],
)
def test_exact_accuracy_divides_unless_told_otherwise(options, is_exact):
    module = api.parse_module(BY_SCALAR)
    assert (computed(module, options, np.array([49.0]), 49.0)[0] == 1) == is_exact
    got = computed(module, options, np.array([0, 1e-310, 2e-310]), 1e-310)
    np.testing.assert_allclose(got, [0, 1, 2], 1e-13)


@pytest.mark.parametrize(
    ("options", "is_fused"),
    [
        ("", True),
        ("contract=false", False),
        ("accuracy=exact", False),
        ("accuracy=exact contract=true", True),
    ],
)
def test_products_cancel_unless_one_is_fused(options, is_fused):
    body = (
        "%p = arith.mulf %a, %b : f64\n%q = arith.mulf %b, %a : f64\n%r = arith.subf %p, %q : f64"
    )
    got = computed(lanewise(body, ["f64"] * 2, "f64"), options, np.array([0.1]), np.array([0.3]))
    assert (got[0] != 0) == is_fused


@pytest.mark.parametrize(
    ("old", "new", "is_scaled"),
    [
        ("", "", False),
        ("arith.maximumf", "arith.minimumf", True),
        ("arith.subf", "arith.addf", True),
        ("0xff800000", "0.0", True),
    ],
)
def test_only_the_sum_of_a_true_softmax_needs_no_scale(old, new, is_scaled):
    text = str(api.compile(EXAMPLES / "row_softmax.mlir", "asc-generalize").module)
    assert old in text
    module = api.compile(
        api.parse_module(text.replace(old, new)), "sve-compile{interleave=1}"
    ).module
    assert bool(ops_named(module, "sve.abs")) == is_scaled


def test_a_quotient_that_another_op_rounds_is_exact():
    module = api.parse_module("""func.func @f(%x: tensor<2x3xf64>, %d: f64) -> tensor<6xf64> {
      %all = tensor.splat %d : tensor<2x3xf64>  %q = arith.divf %x, %all : tensor<2x3xf64>
      %flat = tensor.collapse_shape %q [[0, 1]] : tensor<2x3xf64> into tensor<6xf64>
      %y = math.floor %flat : tensor<6xf64>
      return %y : tensor<6xf64>
    }""")
    result = api.run(module, "sve-compile", {"x": np.full((2, 3), 49.0), "d": 49.0})
    assert list(result.outputs["result0"]) == [1] * 6

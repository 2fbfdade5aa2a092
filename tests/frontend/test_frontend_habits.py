"""What torch-mlir and MLIR's own transformations write, and a person would not."""

import numpy as np
import pytest

from support import assert_equivalent, failures, lanewise
from xasc import api
from xasc.dialects.diagnostics import InputError

WEIGHTED = """
func.func @weighted(%x: tensor<3xf32>) -> tensor<3xf32> {
  %w = arith.constant dense_resource<weights> : tensor<3xf32>
  %y = arith.mulf %x, %w : tensor<3xf32>
  return %y : tensor<3xf32>
}
"""

GUARDED = """
func.func @guarded(%x: tensor<?xf32>, %t: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %e = math.exp %x : tensor<?xf32>
  %m = tensor.dim %x, %c0 : tensor<?xf32>
  %n = tensor.dim %t, %c0 : tensor<?xf32>
  %same = arith.cmpi eq, %m, %n : index
  cf.assert %same, "mismatched size"
  %y = arith.addf %e, %t : tensor<?xf32>
  return %y : tensor<?xf32>
}
"""

ON_THE_STACK = """
func.func @total(%x: memref<300xf32>) -> f32 {
  %zero = arith.constant 0.0 : f32
  %sum = memref.alloca() : memref<f32>
  linalg.fill ins(%zero : f32) outs(%sum : memref<f32>)
  linalg.reduce { arith.addf } ins(%x : memref<300xf32>) outs(%sum : memref<f32>) dimensions = [0]
  %total = memref.load %sum[] : memref<f32>
  return %total : f32
}
"""


def with_weights(digits):
    return WEIGHTED + f'{{-# dialect_resources: {{ builtin: {{ weights: "0x{digits}" }} }} #-}}'


@pytest.mark.parametrize("pipeline", ["", "asc-compile"])
def test_weights_at_the_end_of_the_file(pipeline):
    module = api.parse_module(with_weights("04000000" + np.float32([1, 2, 4]).tobytes().hex()))
    assert api.run(module, pipeline, {"x": np.full(3, 3)}).outputs["result0"].tolist() == [3, 6, 12]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (with_weights("040000000000803F"), "has 4 B, and a tensor<3xf32> takes 12 B"),
        (with_weights("04000000xyz"), "not pairs of hex digits"),
        (WEIGHTED, "elements are not in the file"),
    ],
    ids=["short", "not-hex", "elided"],
)
def test_weights_that_are_not_all_there(text, cause):
    with pytest.raises(InputError, match=f":3:3: error: .*{cause}"):
        api.compile(api.parse_module(text))


def test_an_assert_is_checked_and_parts_no_launch():
    module = api.parse_module(GUARDED)
    assert str(api.compile(module)).count("asc.launch") == 1
    report = api.check(module, "asc-compile", {"n": [70, 71]}, shapes={"x": [70], "t": ["n"]})
    (failure,) = failures(report)
    assert "{'n': 71}: <text>:8:3: error: cf.assert fails: 'mismatched size'" in failure


def test_extents_that_disagree_are_not_blamed_on_the_compiled_kernel():
    module = lanewise("%r = arith.addf %a, %b : f32", ["f32", "f32"], "f32")
    report = api.check(module, "asc-compile", shapes={"x0": [70], "x1": [60]})
    assert [each.rule for each in report.cases[0].findings] == ["shape-mismatch"]


def test_a_result_on_the_stack():
    assert_equivalent(api.parse_module(ON_THE_STACK), "asc-compile")


@pytest.mark.parametrize(
    "expr", ["i + s", "(i - 40) mod 7", "(i - s) floordiv 3", "i ceildiv 5 * 2"]
)
def test_an_index_by_way_of_a_map(expr):
    body = f"""%i = linalg.index 0 : index
    %j = affine.apply affine_map<(i)[s] -> ({expr})>(%i)[%length]
    %r = arith.index_cast %j : index to i32"""
    assert_equivalent(lanewise(body, ["f32"], "i32"), "asc-compile", shapes={"x0": [130]})


def test_indices_in_64_bits():
    body = """%i = linalg.index 0 : index
    %wide = arith.index_cast %i : index to i64
    %k = arith.constant -9 : i64
    %moved = arith.addi %wide, %k : i64
    %limit = arith.extsi %a : i32 to i64
    %p = arith.cmpi slt, %moved, %limit : i64
    %low = arith.trunci %moved : i64 to i32
    %r = arith.select %p, %low, %a : i32"""
    limits = np.arange(130, dtype=np.int32)[::-1] - 50
    assert_equivalent(lanewise(body, ["i32"], "i32"), "asc-compile", arguments={"x0": limits})


def test_a_sum_that_needs_its_64_bits_is_refused():
    body = """%wide = arith.extsi %a : i32 to i64
    %twice = arith.addi %wide, %wide : i64
    %r = arith.sitofp %twice : i64 to f32"""
    with pytest.raises(InputError, match="on i64: the vector unit has no such lanes; use i32"):
        api.compile(lanewise(body, ["i32"], "f32"))


@pytest.mark.parametrize("operands", ["%wide, %limit", "%limit, %wide"])
@pytest.mark.parametrize("predicate", ["ogt", "oge", "ult", "ole"])
@pytest.mark.parametrize("limit", ["0.1", "0.7", "1.0e300"])
def test_a_comparison_with_a_64_bit_literal_is_exact(limit, predicate, operands):
    body = f"""%limit = arith.constant {limit} : f64
    %wide = arith.extf %a : f32 to f64
    %p = arith.cmpf {predicate}, {operands} : f64
    %r = arith.extui %p : i1 to i32"""
    near = np.float32([0.1, 0.7, np.inf, np.nan])
    x = np.concatenate([near, np.nextafter(near, 0), np.nextafter(near, 1)])
    module = lanewise(body, ["f32"], "i32")
    want, got = (
        api.run(module, each, {"x0": x}).outputs["result0"] for each in ("", "asc-compile")
    )
    np.testing.assert_array_equal(got, want)

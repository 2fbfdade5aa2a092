"""A `tensor.extract` or `memref.load` at computed indices, compiled for the A64FX."""

import numpy as np
import pytest

from support import alone, assert_equivalent
from xasc import api
from xasc.dialects.diagnostics import InputError

KERNELS = "lowering/sve/lookups.mlir"
PIPELINE = "sve-compile{interleave=2}"
PLACES = np.random.default_rng(0).integers(0, 9, 27)
LOGITS = """
#line = affine_map<(i) -> (i)>
func.func @f(%a: tensor<5x4xf32>, %b: tensor<4x9xf32>, %c: tensor<5x9xf32>, %at: tensor<5xi8>,
             %y: tensor<5xf32>) -> tensor<5xf32> {
  %p = linalg.matmul ins(%a, %b : tensor<5x4xf32>, tensor<4x9xf32>) outs(%c : tensor<5x9xf32>)
      -> tensor<5x9xf32>
  %e = math.exp %p : tensor<5x9xf32>
  %r = linalg.generic {indexing_maps = [#line, #line], iterator_types = ["parallel"]}
      ins(%at : tensor<5xi8>) outs(%y : tensor<5xf32>) {
  ^bb0(%label: i8, %old: f32):
    %i = linalg.index 0 : index
    %j = arith.index_cast %label : i8 to index
    %u = tensor.extract %p[%i, %j] : tensor<5x9xf32>
    %v = tensor.extract %e[%i, %j] : tensor<5x9xf32>
    %w = arith.subf %v, %u : f32
    linalg.yield %w : f32
  } -> tensor<5xf32>
  return %r : tensor<5xf32>
}"""
CHASE = """
func.func @f(%next: memref<9xi32>, %steps: memref<3xi8>, %at: memref<27xi32>) {
  linalg.generic {indexing_maps = [affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>],
                  iterator_types = ["parallel", "reduction"]}
      ins(%steps : memref<3xi8>) outs(%at : memref<27xi32>) {
  ^bb0(%step: i8, %here: i32):
    %i = arith.index_cast %here : i32 to index
    %there = memref.load %next[%i] : memref<9xi32>
    linalg.yield %there : i32
  }
  return
}"""


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("sparse", {"col": PLACES[None], "val": PLACES[None] / 7}),
        ("embed", {"ids": np.array([8, 0, 5])}),
        ("pick", {"label": np.where(PLACES > 6, -100_000, PLACES)[:19]}),
        ("reverse", {}),
    ],
)
def test_a_kernel_of_the_filecheck_test(name, arguments):
    assert_equivalent(alone(KERNELS, name), PIPELINE, arguments=arguments)


def test_where_a_row_starts_may_be_looked_up_too():
    twice = """%first = arith.index_cast %id : i64 to index
%next = memref.load %ids[%first] : memref<3xi64>
%at = arith.index_cast %next"""
    text = str(alone(KERNELS, "embed")).replace("%at = arith.index_cast %id", twice)
    assert "%next" in text
    assert_equivalent(api.parse_module(text), PIPELINE, arguments={"ids": np.array([2, 0, 1])})


def test_the_table_may_be_a_product_or_made_from_one():
    assert_equivalent(api.parse_module(LOGITS), PIPELINE, arguments={"at": PLACES[:5]})


def test_an_index_may_be_what_the_last_trip_read():
    assert_equivalent(
        api.parse_module(CHASE), PIPELINE, arguments={"at": PLACES, "next": PLACES[:9]}
    )


def test_a_lane_that_each_of_several_selects_discards_reads_nothing():
    module = api.parse_module("""
#line = affine_map<(i) -> (i)>
func.func @f(%table: memref<9xf32>, %at: memref<27xi32>, %y: memref<27xf32>, %z: memref<27xf32>) {
  %c0 = arith.constant 0 : i32  %c4 = arith.constant 4 : i32
  linalg.generic {indexing_maps = [#line, #line, #line], iterator_types = ["parallel"]}
      ins(%at : memref<27xi32>) outs(%y, %z : memref<27xf32>, memref<27xf32>) {
  ^bb0(%place: i32, %a: f32, %b: f32):
    %i = arith.index_cast %place : i32 to index
    %found = memref.load %table[%i] : memref<9xf32>
    %is_high = arith.cmpi sgt, %place, %c4 : i32  %is_ignored = arith.cmpi slt, %place, %c0 : i32
    %u = arith.select %is_high, %found, %a : f32  %v = arith.select %is_ignored, %b, %found : f32
    linalg.yield %u, %v : f32, f32
  }
  return
}""")
    assert_equivalent(module, PIPELINE, arguments={"at": np.where(PLACES == 7, -100, PLACES)})


@pytest.mark.parametrize("column", [9, -1])
def test_the_sanitizer_finds_an_index_out_of_bounds(column):
    arguments = {"col": np.array([[0, 8, column]]), "val": np.ones((1, 3))}
    (found,) = api.run(alone(KERNELS, "sparse"), PIPELINE, arguments).findings
    assert found.rule == "out-of-bounds"
    assert f"lane 2 of sve.gather reads byte {8 * column} of %x" in found.message
    assert found.position.line == 17


def test_a_table_that_is_written_meanwhile_is_refused():
    text = CHASE.replace("load %next[%i] : memref<9x", "load %at[%i] : memref<27x")
    with pytest.raises(InputError, match="writes %at while it gathers from it"):
        api.compile(api.parse_module(text), "sve-vectorize")

"""`asc-fold-repeats` changes no value, and leaves no repeated tensor where it applies."""

import pytest

from support import assert_equivalent, ops_named
from xasc import api

PIPELINE = "asc-generalize,asc-fold-repeats"
ALL = "affine_map<(b, h, i, j) -> (b, h, i, j)>"


def grouped(b="2", repeat_axis=2, after="return %y : !y", result="!y"):
    """Six heads on two, folded into the batch, with a slope for each head and a projection of Q."""
    folded, given = "?" if b == "?" else 6 * int(b), "%b" * (b == "?")
    extent, repeated = given or b, "2x3" if repeat_axis == 2 else "3x2"
    return api.parse_module(f"""
!y = tensor<{b}x6x4x5xf32>  !r = tensor<{b}x{repeated}x8x5xf32>  !s = tensor<{folded}x4x5xf32>
!q = tensor<{b}x6x4x8xf32>  !p = tensor<{b}x4x48xf32>  !x = tensor<{b}x4x3xf32>
func.func @kernel(%x: !x, %w: tensor<3x48xf32>, %k: tensor<{b}x2x8x5xf32>, %p0: !p) -> {result} {{
  %c0 = arith.constant 0 : index  %c6 = arith.constant 6 : index  %zero = arith.constant 0.0 : f32
  %b = tensor.dim %x, %c0 : !x  %n = arith.muli %b, %c6 : index
  %p = linalg.contract indexing_maps = [affine_map<(b, i, n, c) -> (b, i, c)>,
      affine_map<(b, i, n, c) -> (c, n)>, affine_map<(b, i, n, c) -> (b, i, n)>]
      ins(%x, %w : !x, tensor<3x48xf32>) outs(%p0 : !p) -> !p
  %heads = tensor.expand_shape %p [[0], [1], [2, 3]] output_shape [{extent}, 4, 6, 8]
      : !p into tensor<{b}x4x6x8xf32>
  %q0 = tensor.empty({given}) : !q
  %q = linalg.transpose ins(%heads : tensor<{b}x4x6x8xf32>) outs(%q0 : !q)
      permutation = [0, 2, 1, 3]
  %r0 = tensor.empty({given}) : !r
  %r = linalg.broadcast ins(%k : tensor<{b}x2x8x5xf32>) outs(%r0 : !r) dimensions = [{repeat_axis}]
  %all = tensor.collapse_shape %r [[0], [1, 2], [3], [4]] : !r into tensor<{b}x6x8x5xf32>
  %ks = tensor.collapse_shape %all [[0, 1], [2], [3]]
      : tensor<{b}x6x8x5xf32> into tensor<{folded}x8x5xf32>
  %qs = tensor.collapse_shape %q [[0, 1], [2], [3]] : !q into tensor<{folded}x4x8xf32>
  %s0 = tensor.splat %zero{"[%n]" * bool(given)} : !s
  %s = linalg.batch_matmul ins(%qs, %ks : tensor<{folded}x4x8xf32>, tensor<{folded}x8x5xf32>)
      outs(%s0 : !s) -> !s
  %t = tensor.expand_shape %s [[0, 1], [2], [3]] output_shape [{extent}, 6, 4, 5] : !s into !y
  %y = linalg.generic {{indexing_maps = [{ALL}],
      iterator_types = ["parallel", "parallel", "parallel", "parallel"]}} outs(%t : !y) {{
  ^bb0(%a: f32):
    %h = linalg.index 1 : index  %j = linalg.index 3 : index  %hj = arith.muli %h, %j : index
    %i = arith.index_cast %hj : index to i32  %slope = arith.sitofp %i : i32 to f32
    %sum = arith.addf %a, %slope : f32
    linalg.yield %sum : f32
  }} -> !y
  {after}
}}""")


def shapes(b):
    return {"x": (b, 4, 3), "k": (b, 2, 8, 5), "p0": (b, 4, 48)}


@pytest.mark.parametrize(("b", "repeat_axis"), [("1", 2), ("2", 2), ("2", 1), ("?", 2)])
def test_the_product_reads_the_heads_where_they_lie(b, repeat_axis):
    module = grouped(b, repeat_axis)
    compiled = api.compile(module, PIPELINE)
    projection, scores = ops_named(compiled.module, "linalg.contract")
    factor = scores.operands[1]
    assert (factor.owner.operands[0] if b == "1" else factor).name_hint == "k"
    assert len(projection.results[0].type.get_shape()) == 3
    assert compiled.remarks == []
    assert_equivalent(module, PIPELINE, shapes=shapes(3) if b == "?" else {})


def test_other_readers_still_get_the_repeats():
    whole = "tensor<2x6x8x5xf32>"
    after = f"%z = arith.negf %all : {whole}  return %y, %z, %all : !y, {whole}, {whole}"
    assert_equivalent(grouped(after=after, result=f"(!y, {whole}, {whole})"), PIPELINE)


def test_memory_that_is_overwritten_is_not_read_late():
    module = api.parse_module("""!a = tensor<2x3x3xf32>  !k = tensor<3x3xf32>
func.func @kernel(%a: !a, %memory: memref<3x3xf32>) -> !a {
  %c0 = arith.constant 0 : index  %seven = arith.constant 7.0 : f32
  %k = bufferization.to_tensor %memory restrict : memref<3x3xf32> to !k
  %all = linalg.broadcast ins(%k : !k) outs(%a : !a) dimensions = [0]
  memref.store %seven, %memory[%c0, %c0] : memref<3x3xf32>
  %y = linalg.batch_matmul ins(%a, %all : !a, !a) outs(%a : !a) -> !a
  return %y : !a
}""")
    assert ops_named(api.compile(module, PIPELINE).module, "linalg.batch_matmul")

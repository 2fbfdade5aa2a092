"""What MLIR rejects is rejected here too, with its line."""

import pytest

from xasc import api

HEAD = """!m = tensor<4x?xf32>
!v = tensor<4xf32>
func.func @f(%m: !m, %v: !v, %w: tensor<5xf32>, %i: tensor<4xi32>, %b: memref<4xf32>, %s: f32) {
"""
ROWS = "affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>"


def generic(maps=ROWS, out="%v : !v", body="linalg.yield %x : f32", result="!v", kind="reduction"):
    traits = f'{{indexing_maps = [{maps}], iterator_types = ["parallel", "{kind}"]}}'
    region = f"{{ ^bb0(%x: f32, %y: f32): {body} }}"
    return f"linalg.generic {traits} ins(%m : !m) outs({out}) {region} -> {result}"


CASES = [
    (generic(maps="affine_map<(i, j) -> (i, j)>"), "number of indexing_map"),
    (generic(out="%w : tensor<5xf32>", result="tensor<5xf32>"), "extents of axis 0 of"),
    (generic(result="!m"), "the results must be"),
    (generic(body="linalg.yield %x, %x : f32, f32"), r"must yield \(f32\)"),
    (generic(body="%k = linalg.index 2 : index linalg.yield %x : f32"), "loop 2 of 2"),
    (generic(kind="serial"), "serial"),
    ("linalg.index 0 : index", "belongs in the body"),
    ("linalg.add ins(%v : !v) outs(%v : !v) -> !v", "takes 2 inputs, not 1"),
    ("linalg.add ins(%v, %i : !v, tensor<4xi32>) outs(%v : !v) -> !v", "can't turn i32 into f32"),
    ("linalg.exp ins(%i : tensor<4xi32>) outs(%i : tensor<4xi32>)", "not defined on i32"),
    ("linalg.exp ins(%b : memref<4xf32>) outs(%v : !v) -> !v", "tensor or buffer"),
    ("linalg.exp ins(%v : !v) -> !v", "one output, not 0"),
    ("linalg.fill ins(%v : !v) outs(%v : !v) -> !v", "rank"),
    ("linalg.elementwise kind=#linalg.elementwise_kind<sin> ins(%v : !v)", "expected one of add"),
    ("linalg.reduce { arith.addf } ins(%m : !m) outs(%v : !v) dimensions = [2]", "from 0 to 1"),
    ("linalg.reduce { arith.plus } ins(%m : !m) outs(%v : !v) dimensions = [1]", "no op"),
    ("linalg.reduce { arith.addi } ins(%m : !m) outs(%v : !v) dimensions = [1]", "arith.addi"),
    ("linalg.broadcast ins(%v : !v) outs(%m : !m) dimensions = []", "rank 2"),
    ("linalg.transpose ins(%m : !m) outs(%m : !m) permutation = [1, 1]", "no permutation"),
    ("linalg.softmax dimension(1) ins(%v : !v) outs(%v : !v) -> !v", "has no axis 1"),
    ("linalg.softmax dimension(0) ins(%v : !v) outs(%m : !m) -> !m", "disagree"),
    ("tensor.empty() : !m", "needs 1 extents"),
    ("tensor.extract_slice %v[0] [2] [1] : !v to tensor<3xf32>", "is no tensor<3xf32>"),
    ("tensor.collapse_shape %m [[0, 1]] : !m into !v", "to be dynamic"),
    ("memref.cast %b : memref<4xf32> to memref<?x?xf32>", "disagree"),
    ("arith.truncf %v : !v to tensor<5xf16>", "tensors of one shape"),
    ("arith.truncf %s downward : f32 to f16", "only with the rounding mode"),
    ("bufferization.to_tensor %b : memref<4xf32> to tensor<5xf32>", "disagree"),
]


@pytest.mark.parametrize(("op", "cause"), CASES)
def test_a_malformed_op_is_one_error_at_its_line(op, cause):
    with pytest.raises(api.InputError, match=rf"^<text>:4:\d+: error: .*{cause}"):
        api.parse_module(f"{HEAD}{op}\nreturn\n}}")


@pytest.mark.parametrize("right", ["!z", "!x"])
def test_complex_elements_are_named_as_the_cause(right):
    text = f"""!z = tensor<2x2xcomplex<f64>> !x = tensor<2x2xf64>
func.func @f(%a: !z, %b: {right}) {{
  %c = linalg.matmul ins(%a, %b : !z, {right}) outs(%a : !z) -> !z
  return
}}"""
    with pytest.raises(
        api.InputError, match=r"^<text>:3:\d+: .*complex elements are not supported"
    ):
        api.parse_module(text)

"""`asc-align-workspaces` and `asc-choose-layouts` keep the results, and save modelled time."""

from functools import cache

import pytest

from support import EXAMPLES, failures, ops_named
from xasc import api

A2 = "chip=ascend910b"

TWO_LAYERS = """!m = tensor<?x?xf16>
func.func @two_layers(%x: !m, %w: !m, %v: !m) -> !m {
  %c0 = arith.constant 0 : index    %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f16
  %m = tensor.dim %x, %c0 : !m    %n = tensor.dim %w, %c1 : !m    %k = tensor.dim %v, %c1 : !m
  %no_h = tensor.splat %zero[%m, %n] : !m
  %no_y = tensor.splat %zero[%m, %k] : !m
  %h = linalg.matmul ins(%x, %w : !m, !m) outs(%no_h : !m) -> !m
  %y = linalg.matmul ins(%h, %v : !m, !m) outs(%no_y : !m) -> !m
  return %y : !m
}"""
LAYERS = {"x": ["m", "k"], "w": ["k", "n"], "v": ["n", "k"]}

SQUARED_FACTOR = """!a = tensor<70x1100xf16>
!b = tensor<1100x24xf16>
!y = tensor<70x24xf32>
func.func @squared_factor(%a: !a, %b: !b) -> !y {
  %zeros = arith.constant dense<0.0> : !y
  %squares = arith.mulf %a, %a : !a
  %y = linalg.matmul ins(%squares, %b : !a, !b) outs(%zeros : !y) -> !y
  return %y : !y
}"""

SQUARED_PRODUCT = """!a = tensor<70x64xf16>
!b = tensor<64x150xf16>
!y = tensor<70x150xf32>
func.func @squared_product(%a: !a, %b: !b) -> !y {
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero : !y
  %product = linalg.matmul ins(%a, %b : !a, !b) outs(%zeros : !y) -> !y
  %y = arith.mulf %product, %product : !y
  return %y : !y
}"""

# Two batch axes lie between the rows of %v and its columns, in the other order.
BATCH_IN_THE_MIDDLE = """!in = tensor<?x?x?x?xf16>
!v = tensor<?x?x?x40xf16>
!o = tensor<?x?x?x40xf32>
func.func @batch_in_the_middle(%p: !in, %v: !v) -> !o {
  %c0 = arith.constant 0 : index    %c1 = arith.constant 1 : index    %c2 = arith.constant 2 : index
  %a = tensor.dim %p, %c0 : !in     %b = tensor.dim %p, %c1 : !in     %m = tensor.dim %p, %c2 : !in
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero[%a, %b, %m] : !o
  %o = linalg.contract indexing_maps = [affine_map<(a, b, i, j, d) -> (a, b, i, j)>,
      affine_map<(a, b, i, j, d) -> (j, b, a, d)>, affine_map<(a, b, i, j, d) -> (a, b, i, d)>]
      ins(%p, %v : !in, !v) outs(%zeros : !o) -> !o
  return %o : !o
}"""
BATCHES = {"p": [2, 3, "m", "k"], "v": ["k", 3, 2, 40]}

# Attention's dV alone, on [S, N, D]: a sum across the tiles of the scores.
SUM_BY_TOKEN = """!in = tensor<?x3x32xf16>
!sum = tensor<?x3x32xf32>
!s = tensor<3x?x?xf32>
!p = tensor<3x?x?xf16>
#query = affine_map<(h, i, j, d) -> (i, h, d)>
#key = affine_map<(h, i, j, d) -> (j, h, d)>
#score = affine_map<(h, i, j, d) -> (h, i, j)>
func.func @sum_by_token(%q: !in, %k: !in) -> RESULT {
  %c0 = arith.constant 0 : index    %zero = arith.constant 0.0 : f32
  %m = tensor.dim %q, %c0 : !in     %n = tensor.dim %k, %c0 : !in
  %no_s = tensor.splat %zero[%m, %n] : !s
  %no_sum = tensor.splat %zero[%n] : !sum
  %s = linalg.contract indexing_maps = [#query, #key, #score]
      ins(%q, %k : !in, !in) outs(%no_s : !s) -> !s
  %p = arith.truncf %s : !s to !p
  %sum = linalg.contract indexing_maps = [#score, #query, #key]
      ins(%p, %q : !p, !in) outs(%no_sum : !sum) -> !sum
  %narrow = arith.truncf %sum : !sum to !in
  return RETURNED : RESULT
}"""
TOKENS = {"q": ["m", 3, 32], "k": ["n", 3, 32]}


def sum_by_token(returned, type_):
    return SUM_BY_TOKEN.replace("RETURNED", returned).replace("RESULT", type_)


def forward_by_token():
    """The forward example, with Q, K and V as [B, S, N, D]."""
    text = (EXAMPLES / "flash_attention.mlir").read_text()
    for old, new in (
        ("%q, %c1", "%q, %c_"),
        ("%q, %c2", "%q, %c1"),
        ("%q, %c_", "%q, %c2"),
        ("%k, %c2", "%k, %c1"),
        ("[0, 0, %first, 0] [%b, %h, %n, %d]", "[0, %first, 0, 0] [%b, %n, %h, %d]"),
        ("(b, h, j, d)>", "(b, j, h, d)>"),
        ("[#query, #key,", "[affine_map<(b, h, i, j, d) -> (b, i, h, d)>, #key,"),
    ):
        assert old in text
        text = text.replace(old, new)
    return text


@cache
def compiled(text, options):
    return api.compile(api.parse_module(text), f"asc-compile{{{options}}}").module


def time_us(text, options, shapes=None, **params):
    return api.profile(compiled(text, options), "", params, shapes=shapes).timing.time_us


def allocations(module):
    return {op.memref.name_hint: op.memref.type for op in ops_named(module, "memref.alloc")}


def assert_same_results(text, pipeline, shapes=None, **sweep):
    report = api.check(api.parse_module(text), pipeline, sweep, shapes=shapes)
    assert failures(report) == []
    assert report.reference == "uncompiled"


def test_rows_that_are_padded_at_run_time():
    assert_same_results(TWO_LAYERS, f"asc-compile{{{A2}}}", LAYERS, m=[37], k=[24], n=[0, 256, 257])
    sizes = {"shapes": LAYERS, "m": 8192, "k": 256}
    dense = f"{A2} align=false"
    assert time_us(TWO_LAYERS, A2, n=4100, **sizes) < 0.95 * time_us(
        TWO_LAYERS, dense, n=4100, **sizes
    )
    for n in (40, 4096):  # Short rows and aligned ones are left as they are.
        padded, plain = (time_us(TWO_LAYERS, each, n=n, **sizes) for each in (A2, dense))
        assert padded == pytest.approx(plain, rel=0.01)


def test_a_vector_kernel_writes_padded_rows():
    assert allocations(compiled(SQUARED_FACTOR, ""))["squares"].get_shape() == (70, 1152)
    assert_same_results(SQUARED_FACTOR, "asc-compile")


def test_alignment_absorbs_the_offset_of_workspaces():
    """The kernel is pipelined, which replaces the workspace that the vector cores write."""
    text = sum_by_token("%narrow", "!in")
    at_zero, aligned, plain = (
        time_us(text, f"{A2} relayout=false ahead=1 {options}", TOKENS, m=2048, n=2048)
        for options in ("align=false", "offset=32", "offset=32 align=false")
    )
    assert aligned == pytest.approx(at_zero, rel=0.01)
    assert aligned < 0.9 * plain


@pytest.mark.parametrize("align", ["true", "false"])
def test_workspaces_at_an_offset(align):
    assert_same_results(SQUARED_PRODUCT, f"asc-compile{{{A2} offset=32 align={align}}}")


def test_a_batch_in_the_middle_moves_outwards():
    assert "v_packed" in allocations(compiled(BATCH_IN_THE_MIDDLE, A2))
    assert_same_results(BATCH_IN_THE_MIDDLE, f"asc-compile{{{A2}}}", BATCHES, m=[19], k=[1, 270])
    turned, plain = (
        time_us(BATCH_IN_THE_MIDDLE, options, BATCHES, m=4096, k=2048)
        for options in (A2, f"{A2} relayout=false")
    )
    assert turned < 0.9 * plain


def test_short_extents_keep_the_layout():
    module = api.parse_module(BATCH_IN_THE_MIDDLE)
    result = api.compile(
        module, f"asc-set-chip{{{A2}}},asc-generalize,asc-choose-layouts{{extent=128}}"
    )
    assert "v_packed" not in allocations(result.module)
    assert not result.remarks


TO_LAUNCHES = f"asc-set-chip{{{A2}}},asc-generalize,asc-fuse,asc-choose-layouts,asc-tile-mixed"


@pytest.mark.parametrize(
    "result", [("%narrow", "!in"), ("%sum", "!sum")], ids=["swept", "returned"]
)
def test_a_sum_accumulates_in_a_contiguous_buffer(result):
    text = sum_by_token(*result)
    module = api.compile(api.parse_module(text), TO_LAUNCHES).module
    (atomic,) = (op for op in ops_named(module, "asc.copy") if op.atomic)
    assert atomic.destination.owner.root.type.get_shape()[0] == 3
    assert_same_results(text, f"{TO_LAUNCHES},asc-tile", TOKENS, m=[131], n=[1, 150])


def test_keys_that_a_loop_slices_are_transposed_before_it():
    module = api.compile(api.parse_module(text := forward_by_token()), TO_LAUNCHES).module
    assert {"k_packed", "v_packed"} <= allocations(module).keys()
    assert "q_packed" not in allocations(module)
    shapes = {"q": [2, 33, 3, 24], "k": [2, 150, 3, 24], "v": [2, 150, 3, 24]}
    report = api.check(api.parse_module(text), TO_LAUNCHES, shapes=shapes, arguments={"scale": 0.2})
    assert failures(report) == []

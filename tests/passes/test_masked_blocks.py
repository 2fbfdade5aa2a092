"""`asc-skip-masked`, `asc-share-blocks` and `deal`: the trips that run, and the results."""

from functools import cache

import numpy as np
import pytest
from xdsl.dialects import scf

from support import EXAMPLES, assert_equivalent, compiled_example, failures, ops_named
from xasc import api
from xasc.api.oracle import Oracle
from xasc.api.profiling import Profiler
from xasc.frontend.mlir import entry_function
from xasc.timing.runs import Given, Runs

FORWARD, BACKWARD = "flash_attention_causal", "flash_attention_backward_causal"
CAUSAL = "%is_seen = arith.cmpi sle, %j, %last_seen : index"
WINDOW = """%is_past = arith.cmpi sle, %j, %last_seen : index
      %span = arith.constant 100 : index
      %next = arith.addi %j, %span : index
      %is_near = arith.cmpi sgt, %next, %last_seen : index
      %is_seen = arith.andi %is_past, %is_near : i1"""
PREFIX = """%is_past = arith.cmpi sle, %j, %last_seen : index
      %span = arith.constant 150 : index
      %key = arith.addi %first, %j : index
      %is_prefix = arith.cmpi slt, %key, %span : index
      %is_seen = arith.ori %is_past, %is_prefix : i1"""

# (A B, above its diagonal) C, with no softmax and no loop.
CHAIN = """
!half = tensor<?x?xf16>
!wide = tensor<?x?xf32>
func.func @chain(%a: tensor<?x16xf16>, %b: tensor<16x?xf16>, %c: tensor<?x16xf16>)
    -> (tensor<?x16xf32>, tensor<?x16xf32>) {
  %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %zero = arith.constant 0.0 : f32
  %m = tensor.dim %a, %c0 : tensor<?x16xf16>  %n = tensor.dim %b, %c1 : tensor<16x?xf16>
  %none = tensor.splat %zero[%m, %n] : !wide
  %ab = linalg.matmul ins(%a, %b : tensor<?x16xf16>, tensor<16x?xf16>) outs(%none : !wide) -> !wide
  %upper = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>],
                           iterator_types = ["parallel", "parallel"]} outs(%ab : !wide) {
  ^bb0(%x: f32):
    %i = linalg.index 0 : index  %j = linalg.index 1 : index
    %is_below = arith.cmpi ugt, %i, %j : index
    %kept = arith.select %is_below, %zero, %x : f32
    linalg.yield %kept : f32
  } -> !wide
  %p = arith.truncf %upper : !wide to !half
  %rows = tensor.splat %zero[%m] : tensor<?x16xf32>
  %y = linalg.matmul ins(%p, %c : !half, tensor<?x16xf16>)
      outs(%rows : tensor<?x16xf32>) -> tensor<?x16xf32>
  %columns = tensor.splat %zero[%n] : tensor<?x16xf32>
  %z = linalg.contract indexing_maps = [affine_map<(i, j, d) -> (i, j)>,
      affine_map<(i, j, d) -> (i, d)>, affine_map<(i, j, d) -> (j, d)>]
      ins(%p, %a : !half, tensor<?x16xf16>) outs(%columns : tensor<?x16xf32>) -> tensor<?x16xf32>
  return %y, %z : tensor<?x16xf32>, tensor<?x16xf32>
}"""


def source(name, mask=CAUSAL):
    text = (EXAMPLES / f"{name}.mlir").read_text()
    assert CAUSAL in text
    return text.replace(CAUSAL, mask)


@cache
def tiled(text, passes, chip="ascend950", options="cores=9 base_m=32 base_n=32"):
    return api.compile(
        api.parse_module(text),
        f"asc-set-chip{{chip={chip}}},asc-generalize,asc-expand-math,asc-fuse,"
        f"asc-bufferize{{carried=false}},asc-tile-mixed{{{options}}}"
        + "".join(f",{each}" for each in passes),
    )


SKIP, SHARE = "asc-skip-masked", "asc-share-blocks{cores=9}"


def blocks_by_core(compiled, *shapes):
    """How often each core runs the region of the vector cores that holds the mask."""
    function = entry_function(compiled.module)
    mask = ops_named(function, "linalg.index")[0]
    given = Given({}, dict(zip(function.args, shapes, strict=False)), {})
    runs, (launch,) = Runs(given, function.body.block), ops_named(function, "asc.launch")
    count = runs.each(runs[launch.count])
    runs, cores = runs.cores(launch, count), np.arange(count[0])
    while isinstance(op := next(x for x in runs.block.ops if x.is_ancestor(mask)), scf.ForOp):
        ((runs, _),) = runs.trips(op, runs.trip_counts(op))
        cores = cores[runs.rows]
    return np.bincount(cores, minlength=count[0]).tolist()


def heads(s1, s2, n=1):
    q, k = (1, n, s1, 16), (1, n, s2, 16)
    return q, k, k, q, q, q[:3]


def assert_same_results(text, compiled, *cases):
    rng, module = np.random.default_rng(0), api.parse_module(text)
    names = [argument.name_hint for argument in entry_function(module).args]
    assert compiled.remarks == []
    for shapes in cases:
        pairs = zip([name for name in names if name != "scale"], shapes, strict=False)
        arguments = {name: rng.uniform(-1, 1, shape) for name, shape in pairs}
        arguments |= {"scale": 0.25} if "scale" in names else {}
        want, got = (api.run(each, "", arguments) for each in (module, compiled.module))
        assert got.ok
        for name in (name for name in want.outputs if name.startswith("result")):
            np.testing.assert_allclose(got.outputs[name], want.outputs[name], 4e-3, 4e-3)


@pytest.mark.parametrize("chip", ["ascend950", "ascend910b"])
def test_the_36_blocks_of_a_triangle_on_9_cores(chip):
    text, square = source(BACKWARD), heads(256, 256)
    assert blocks_by_core(tiled(text, (SKIP,), chip), *square) == [1, 2, 3, 4, 5, 6, 7, 8]
    shared = tiled(text, (SKIP, SHARE), chip)
    assert blocks_by_core(shared, *square) == [4] * 9
    assert_same_results(text, shared, heads(70, 100, n=2), heads(130, 33), heads(5, 0))


def test_runs_differ_by_one_block_at_most():
    counts = blocks_by_core(
        tiled(source(BACKWARD), (SKIP, SHARE), "ascend950"), *heads(200, 300, 5)
    )
    seen = np.tri(200, 300, 100)
    blocks = sum(
        seen[i : i + 32, j : j + 32].any() for i in range(0, 200, 32) for j in range(0, 300, 32)
    )
    assert (sum(counts), max(counts) - min(counts)) == (5 * blocks, 1)


def test_with_no_mask_the_launch_widens():
    assert blocks_by_core(tiled(source(BACKWARD), (SHARE,)), *heads(64, 288)) == [2] * 9


@pytest.mark.parametrize("deal", ["rounds", "runs"])
def test_rows_that_carry_state_stay_whole(deal):
    text, options = source(FORWARD), f"cores=4 deal={deal}"
    shared = tiled(text, (SKIP, "asc-share-blocks{cores=4}"), options=options)
    assert blocks_by_core(shared, *heads(1024, 1024)[:3]) == [9] * 4
    assert_same_results(text, shared, heads(390, 200, n=2))


@pytest.mark.parametrize(("deal", "counts"), [("rounds", [6, 8, 10, 12]), ("runs", [3, 7, 11, 15])])
def test_tiles_are_dealt_in_rounds_or_runs(deal, counts):
    compiled = tiled(source(FORWARD), (SKIP,), options=f"cores=4 deal={deal}")
    assert blocks_by_core(compiled, *heads(1024, 1024)[:3]) == counts


def test_runs_reach_each_tile_once_across_waves():
    report = api.check(
        EXAMPLES / "matmul.mlir",
        "asc-tile-matmul{cores=2 base_m=16 base_n=16 deal=runs}",
        {"m": [16, 100], "n": [80], "k": [16]},
    )
    assert failures(report) == []


@pytest.mark.parametrize(
    ("mask", "counts"),
    [(WINDOW, [1, 2, 3, 3, 3, 3]), (PREFIX, [2, 2, 3, 4, 5, 6])],
    ids=["window", "prefix"],
)
def test_other_masks_of_the_online_softmax(mask, counts):
    """A window's rows also run their first trip, which raises the maximum to its floor."""
    text = source(FORWARD, mask)
    assert blocks_by_core(tiled(text, (SKIP,), options=""), *heads(768, 768)[:3]) == counts
    assert_same_results(
        text, tiled(text, (SKIP, SHARE), options=""), heads(260, 520), heads(260, 40)
    )


def test_a_chain_of_products_above_its_diagonal():
    shapes = (128, 16), (16, 128), (128, 16)
    assert blocks_by_core(tiled(CHAIN, (SKIP,)), *shapes) == [4, 3, 2, 1]
    shared = tiled(CHAIN, (SKIP, SHARE))
    assert max(blocks_by_core(shared, *shapes)) == 2
    assert_same_results(CHAIN, shared, [(100, 16), (16, 70), (70, 16)])


@pytest.mark.parametrize(
    ("file", "entry", "name", "values"),
    [
        ("skip_masked", "running_max", "row", [-1, 7, 8, 70]),
        ("skip_masked", "floored_max", "row", [-1, 20]),
        ("share_blocks", "cut", "rows", [0, 1, 9]),
        ("share_blocks", "whole", "rows", [0, 1, 9, 40]),
    ],
)
def test_kernels_by_hand(file, entry, name, values):
    path = EXAMPLES.parent / "tests" / "passes" / f"{file}.mlir"
    assert_equivalent(path, f"{SKIP},asc-share-blocks{{cores=2}}", {name: values}, entry=entry)


def test_the_verdict_names_what_rounds_suffer_from():
    sizes = {"b": 1, "n": 8, "s1": 4096, "s2": 4096, "d": 128}
    compiled = compiled_example("flash_attention", "asc-compile{deal=rounds}")
    oracle = Oracle(EXAMPLES / "flash_attention.py")
    assert "all miss L2" in Profiler(entry_function(compiled.module), oracle).time(sizes).bound


def test_loops_over_the_blocks_of_one_tile_get_no_remark():
    text = CHAIN.replace("tensor<16x?xf16>", "tensor<16x256xf16>")
    text = text.replace("%n = tensor.dim %b, %c1 : tensor<16x256xf16>", "")
    text = text.replace("%m = tensor.dim %a, %c0 : tensor<?x16xf16>", "")
    text = text.replace("[%m, %n]", "").replace("[%m]", "").replace("[%n]", "").replace("?", "256")
    compiled = api.compile(
        api.parse_module(text),
        "asc-set-chip{chip=ascend910b},asc-generalize,asc-fuse,asc-bufferize{carried=false},"
        f"asc-batch-blocks{{blocks_m=2 blocks_n=2}},asc-tile-mixed,{SKIP},asc-multi-buffer",
    )
    assert not [each for each in compiled.remarks if "_workspace" in str(each)]

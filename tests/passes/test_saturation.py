"""Indices compared with scalars far past 32 bits."""

import numpy as np
import pytest

from support import EXAMPLES
from xasc import api
from xasc.frontend.mlir import entry_function

MOST = 2**63 - 1
CHIPS = ["ascend950", "ascend910b"]

# Each comparison sets one bit of the result.
BITS = """
func.func @bits(%x: tensor<20x70xi32>, %a: index, %b: index, %w: i64) -> tensor<20x70xi32> {
  %two = arith.constant 2 : index  %most = arith.constant 9223372036854775807 : index
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]} outs(%x : tensor<20x70xi32>) {
  ^bb0(%v0: i32):
    %i = linalg.index 0 : index  %j = linalg.index 1 : index  %gap = arith.subi %i, %j : index
    %wide = arith.index_cast %gap : index to i64  %pair = arith.divui %j, %two : index
    %ia = arith.subi %a, %i : index  %jb = arith.subi %b, %pair : index
    TESTS
  } -> tensor<20x70xi32>
  return %y : tensor<20x70xi32>
}"""
TESTS = [
    "slt, %gap, %a : index",
    "sge, %b, %gap : index",
    "ult, %gap, %a : index",
    "eq, %j, %b : index",
    "sle, %ia, %jb : index",
    "slt, %gap, %most : index",
    "sgt, %wide, %w : i64",
]


@pytest.mark.parametrize("chip", CHIPS)
def test_comparisons_keep_their_outcomes(chip):
    steps = [
        f"%t{n} = arith.cmpi {test}  %k{n} = arith.constant {2**n} : i32 "
        f"%u{n} = arith.addi %v{n}, %k{n} : i32 "
        f"%v{n + 1} = arith.select %t{n}, %u{n}, %v{n} : i32\n"
        for n, test in enumerate(TESTS)
    ]
    text = BITS.replace("TESTS", "".join(steps) + f"linalg.yield %v{len(TESTS)} : i32")
    compiled = api.compile(api.parse_module(text), f"asc-compile{{chip={chip} cores=2}}")
    i, j = np.indices((20, 70))
    pairs = [(5, 3), (2**31, 2**32 + 1), (MOST, MOST - 4), (MOST, 99 - MOST), (99 - MOST, MOST)]
    for a, b in pairs:
        gap = i - j
        bits = [gap < a, b >= gap, gap.view(np.uint64) < a % 2**64, j == b]
        bits += [a - i <= b - j // 2, gap < MOST, gap > b]
        got = api.run(compiled.module, "", {"x": 0 * i, "a": a, "b": b, "w": b})
        want = sum(bit << n for n, bit in enumerate(bits))
        np.testing.assert_array_equal(got.outputs["result0"], want)


def test_the_widest_window_skips_no_block():
    causal = (EXAMPLES / "flash_attention_backward_causal.mlir").read_text()
    window = """%is_past = arith.cmpi sle, %j, %last_seen : index
      %gap = arith.subi %last_seen, %j : index
      %is_near = arith.cmpi slt, %gap, %window : index
      %is_seen = arith.andi %is_past, %is_near : i1"""
    text = causal.replace("%is_seen = arith.cmpi sle, %j, %last_seen : index", window)
    text = text.replace("%scale: f32", "%scale: f32, %window: index")
    tiled = api.compile(
        api.parse_module(text),
        "asc-generalize,asc-expand-math,asc-fuse,asc-bufferize{carried=false},"
        "asc-tile-mixed{cores=2 base_m=32 base_n=32},asc-skip-masked",
    )
    assert tiled.remarks == []
    rng, source = np.random.default_rng(0), api.parse_module(causal)
    names = [each.name_hint for each in entry_function(source).args[:6]]
    shapes = [(1, 1, 70, 16)] * 5 + [(1, 1, 70)]
    given = {name: rng.uniform(-1, 1, shape) for name, shape in zip(names, shapes, strict=True)}
    given["scale"] = 0.25
    want, got = api.run(source, "", given), api.run(tiled.module, "", given | {"window": MOST})
    np.testing.assert_allclose(got.outputs["result0"], want.outputs["result0"], 4e-3, 4e-3)

"""What `sve-tile` allocates, and the pipeline around it."""

import numpy as np
from sve_harness import needs_qemu

from support import EXAMPLES, assert_equivalent, failures
from xasc import api


def test_scratch_stays_small_when_the_inner_axes_are_short():
    tensor = "tensor<?x?x?x?xf32>"
    module = api.parse_module(
        f"""func.func @kernel(%x: {tensor}) -> {tensor} {{
          %t = linalg.transpose ins(%x : {tensor}) outs(%x : {tensor}) permutation = [2, 1, 0, 3]
          %s = arith.addf %x, %t : {tensor}
          %y = linalg.softmax dimension(1) ins(%s : {tensor}) outs(%x : {tensor}) -> {tensor}
          return %y : {tensor}
        }}"""
    )
    assert_equivalent(module, "sve-compile", {"n": [1, 3]}, shapes={"x": ["n", 5, "n", 1]})


def test_a_result_that_replaces_its_own_input():
    source = (EXAMPLES.parent / "tests/lowering/sve/tile.mlir").read_text().split("// -----")[2]
    x, w = np.arange(256).reshape(8, 32), np.arange(8)
    run = api.run(api.parse_module(source), "sve-compile", {"x": x, "w": w})
    np.testing.assert_array_equal(run.outputs["w"], x.sum(axis=1) * w)


@needs_qemu
def test_bytes_of_fp8_reach_the_c():
    source = EXAMPLES / "mxfp8_quantize.mlir"
    oracle = source.with_suffix(".py")
    report = api.check(source, "sve-compile", {"n": [70]}, oracle=oracle, engine="qemu")
    assert failures(report) == []

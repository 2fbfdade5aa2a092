"""`tensor.concat`, in the interpreter and for both chips."""

import numpy as np
import pytest

from xasc import api

TEXT = """
func.func @f(%a: tensor<?x?xf32>, %b: tensor<?x3xf32>) -> tensor<?x?xf32> {
  %minus = arith.negf %a : tensor<?x?xf32>
  %all = tensor.concat dim(1) %b, %minus, %b
      : (tensor<?x3xf32>, tensor<?x?xf32>, tensor<?x3xf32>) -> tensor<?x?xf32>
  return %all : tensor<?x?xf32>
}"""
A, B = np.arange(10, dtype="f4").reshape(2, 5), np.arange(6, dtype="f4").reshape(2, 3)


@pytest.mark.parametrize("pipeline", ["", "asc-compile", "sve-compile{interleave=1}"])
def test_the_parts_follow_one_another(pipeline):
    run = api.run(api.parse_module(TEXT), pipeline, {"a": A, "b": B})
    assert run.findings == []
    np.testing.assert_array_equal(run.outputs["result0"], np.hstack([B, -A, B]))


def test_parts_must_agree_along_the_other_axes():
    (found,) = api.run(api.parse_module(TEXT), "", {"a": A[:1], "b": B}).findings
    assert (found.rule, found.position.line) == ("shape-mismatch", 4)

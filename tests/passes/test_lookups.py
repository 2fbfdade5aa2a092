"""A `tensor.extract` that the loops of a generic walk in step."""

import numpy as np
import pytest

from xasc import api
from xasc.dialects.diagnostics import InputError

TEXT = """
#all = affine_map<(i, j) -> (i, j)>
func.func @f(%x: tensor<?x5xf32>, %table: tensor<?x?xf32>, %at: index) -> tensor<?x5xf32> {
  %y = linalg.generic {indexing_maps = [#all], iterator_types = ["parallel", "parallel"]}
      outs(%x : tensor<?x5xf32>) {
  ^bb0(%own: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %two = arith.constant 2 : index
    %sum = arith.addi %i, %j : index
    %entry = tensor.extract %table[INDEX] : tensor<?x?xf32>
    %r = arith.addf %own, %entry : f32
    linalg.yield %r : f32
  } -> tensor<?x5xf32>
  return %y : tensor<?x5xf32>
}"""
X, TABLE = np.ones((3, 5), np.float32), np.arange(72, dtype=np.float32).reshape(8, 9)


@pytest.mark.parametrize(
    ("index", "entries"),
    [("%j, %i", TABLE[:5, :3].T), ("%i, %at", TABLE[:3, 4:5]), ("%two, %at", TABLE[2, 4])],
)
def test_it_becomes_an_operand(index, entries):
    module = api.parse_module(TEXT.replace("INDEX", index))
    run = api.run(module, "asc-compile", {"x": X, "table": TABLE, "at": 4})
    assert run.findings == []
    np.testing.assert_array_equal(run.outputs["result0"], X + entries)


@pytest.mark.parametrize("index", ["%sum, %j", "%i, %i"])
def test_any_other_is_refused(index):
    with pytest.raises(InputError, match=r"can't lower tensor\.extract within"):
        api.compile(api.parse_module(TEXT.replace("INDEX", index)), "asc-compile")

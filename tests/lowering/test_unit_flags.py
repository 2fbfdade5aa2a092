"""Unit flags change no result, and the interpreter notices when one is wrong."""

import numpy as np
import pytest

from support import EXAMPLES, ops_named
from xasc import api

MATMUL = EXAMPLES / "matmul.mlir"
ONE_SLOT = "asc-compile{base_m=32 base_n=32 base_k=16 l1_k=32 cores=1 depth=1}"

# Two products to a tile, drained to both vector cores, in a loop that starts at 3 and steps by 2.
BY_HAND = """
!half = memref<16x32xf32, #asc.layout<(16:128), (32:4)>, #asc.ub>
#nz = #asc.layout<(32:32), (16:2, 2:1024)>
func.func @by_hand(%a: memref<96x32xf16>, %b: memref<32x32xf16>, %y: memref<96x32xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c8 = arith.constant 8 : index
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  %c96 = arith.constant 96 : index
  %true = arith.constant true
  asc.launch cube %core to %c1 {
    scf.for %top = %c0 to %c96 step %c32 {
      %a1 = asc.alloc : memref<32x32xf16, #nz, #asc.l1>
      %b1 = asc.alloc : memref<32x32xf16, #nz, #asc.l1>
      %a0 = asc.alloc : memref<32x32xf16, #nz, #asc.l0a>
      %b0 = asc.alloc : memref<32x32xf16, #asc.layout<(16:2, 2:1024), (32:32)>, #asc.l0b>
      %c = asc.alloc : memref<32x32xf32, #asc.layout<(32:64), (16:4, 2:2048)>, #asc.l0c>
      %rows = asc.alloc : !half
      asc.copy %a[%top, %c0] to %a1[%c0, %c0] size [%c32, %c32]
      asc.copy %b[%c0, %c0] to %b1[%c0, %c0] size [%c32, %c32]
      asc.copy %a1[%c0, %c0] to %a0[%c0, %c0] size [%c32, %c32]
      asc.copy %b1[%c0, %c0] to %b0[%c0, %c0] size [%c32, %c32]
      asc.matmul %a0, %b0 to %c
      scf.for %again = %c3 to %c8 step %c2 {
        asc.matmul %a0, %b0 to %c accumulate %true
      }
      asc.copy %c[%c0, %c0] to %rows[%c0, %c0] size [%c16, %c32] dual_rows
      asc.vector_cores %half {
        %down = arith.muli %half, %c16 : index
        %first = arith.addi %top, %down : index
        asc.copy %rows[%c0, %c0] to %y[%first, %c0] size [%c16, %c32]
      }
    }
  }
  func.return
}
"""


def factors(m, n, k):
    rng = np.random.default_rng(0)
    return {"a": rng.integers(-3, 4, (m, k)), "b": rng.integers(-3, 4, (k, n))}


def pipes_of_flags(module):
    return {op.pipes for op in ops_named(module, "asc.set_flag")}


@pytest.fixture(scope="module")
def compiled():
    return api.compile(MATMUL, ONE_SLOT).module


@pytest.mark.parametrize("shape", [(70, 40, 90), (1, 65, 1), (33, 33, 32)])
def test_ragged_tiles_follow_each_other_with_no_flags(compiled, shape):
    assert pipes_of_flags(compiled).isdisjoint({("m", "fix"), ("fix", "m")})
    run = api.run(compiled, "", given := factors(*shape))
    assert run.findings == []
    np.testing.assert_array_equal(run.outputs["result0"], given["a"] @ given["b"])


def test_a_kernel_written_by_hand():
    module = api.compile(api.parse_module(BY_HAND), "asc-compile{depth=1}").module
    assert [op.is_last is not None for op in ops_named(module, "asc.mmad")] == [True, True]
    run = api.run(module, "", given := factors(96, 32, 32))
    assert run.findings == []
    np.testing.assert_array_equal(run.outputs["y"], 4 * given["a"] @ given["b"])


def test_marking_the_wrong_product_as_the_last_is_caught(compiled):
    (mmad,) = ops_named(mutant := compiled.clone(), "asc.mmad")
    mmad.operands = [*mmad.operands[:-1], mmad.accumulate]
    assert api.run(mutant, "", factors(70, 40, 90)).findings


def test_the_option_brings_back_the_flags():
    module = api.compile(MATMUL, ONE_SLOT.replace("}", " unit_flags=false}")).module
    assert pipes_of_flags(module) >= {("m", "fix"), ("fix", "m")}

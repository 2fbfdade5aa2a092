"""Derived tolerances must pass honest rounding and little else."""

import numpy as np
import pytest

from support import EXAMPLES
from xasc import api
from xasc.analysis.rounding import Rounding, output_roundings
from xasc.api.comparing import Tolerance
from xasc.frontend.mlir import entry_function

MIXED = """func.func @f(%x: memref<?xbf16>, %doubled: memref<?xbf16>, %largest: memref<1xbf16>,
             %in_memory: memref<1xbf16>, %wide_sum: memref<1xf32>) -> bf16 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : bf16
  %wide_zero = arith.constant 0.0 : f32
  %n = memref.dim %x, %c0 : memref<?xbf16>
  %r:3 = scf.for %i = %c0 to %n step %c1 iter_args(%m = %zero, %w = %wide_zero, %s = %zero)
      -> (bf16, f32, bf16) {
    %v = memref.load %x[%i] : memref<?xbf16>
    %old = memref.load %doubled[%i] : memref<?xbf16>
    %twice = arith.addf %v, %old : bf16
    memref.store %twice, %doubled[%i] : memref<?xbf16>
    %so_far = memref.load %in_memory[%c0] : memref<1xbf16>
    %more = arith.addf %so_far, %v : bf16
    memref.store %more, %in_memory[%c0] : memref<1xbf16>
    %m2 = arith.maximumf %m, %v : bf16
    %wide = arith.extf %v : bf16 to f32
    %w2 = arith.addf %w, %wide : f32
    %s2 = arith.addf %s, %v : bf16
    scf.yield %m2, %w2, %s2 : bf16, f32, bf16
  }
  memref.store %r#0, %largest[%c0] : memref<1xbf16>
  memref.store %r#1, %wide_sum[%c0] : memref<1xf32>
  func.return %r#2 : bf16
}"""


def test_each_output_is_judged_by_the_ops_that_feed_it():
    roundings = output_roundings(entry_function(api.parse_module(MIXED)))
    assert {name: (each.arithmetic, each.accumulation) for name, each in roundings.items()} == {
        "x": (0, 0),
        "largest": (0, 0),
        "doubled": (2**-7, 0),
        "in_memory": (2**-7, 2**-7),
        "result0": (2 * 2**-7, 2**-7),
        "wide_sum": (18 * 2**-23, 2**-23),
    }


def test_a_tolerance_too_wide_to_prove_much_is_pointed_out():
    shapes = {"x": [4096], "doubled": [4096]}
    report = api.check(api.parse_module(MIXED), "cse", shapes=shapes)
    warned = {each.message.split()[4] for each in report.remarks if each.rule == "wide-tolerance"}
    assert warned == {"in_memory", "result0"}


@pytest.mark.parametrize("masked_share", [0, 0.6, 0.99])
@pytest.mark.parametrize("mask", [-1e4, -1e9, -1e12, -3e38])
@pytest.mark.parametrize("added", [False, True])
def test_mask_values_do_not_set_the_scale(masked_share, mask, added):
    rng = np.random.default_rng(0)
    want = rng.standard_normal(4096)
    want = np.where(rng.random(4096) < masked_share, mask + added * want, want)
    assert Tolerance.derive(np.dtype("f4"), Rounding(arithmetic=1e-5), want, []).absolute < 2e-5


def test_a_sum_that_cancels_is_judged_by_its_terms():
    terms = np.array([100.0, -100.0, 50.0, -50.0])
    rounding = Rounding(arithmetic=1e-6, accumulation=1e-7)
    assert Tolerance.derive(np.dtype("f4"), rounding, np.array([1e-9]), [terms]).absolute > 1e-5


def test_a_wrong_rounding_mode_is_caught():
    text = (EXAMPLES / "softmax_tail.mlir").read_text().replace("cast round", "cast trunc")
    report = api.check(api.parse_module(text), oracle=EXAMPLES / "softmax_tail.py")
    assert [each.message[:2] for each in report.cases[0].findings] == ["p["]


@pytest.mark.parametrize(("kind", "roundings"), [("sum", 7), ("max", 0)])
def test_a_sum_across_lanes_rounds_at_each_level(kind, roundings):
    text = f"""func.func @f(%x: memref<128xf16, #asc.ub>) {{
      %c0 = arith.constant 0 : index
      asc.vf {{
        %all = ascv.create_mask b16 all
        %v = ascv.load %x[%c0:] : !ascv.reg<f16>
        %r = ascv.reduce {kind} %v, %all : !ascv.reg<f16>
        ascv.store %r, %x[%c0:], %all
      }}
      func.return
    }}"""
    rounding = output_roundings(entry_function(api.parse_module(text)))["x"]
    assert rounding.arithmetic == roundings * 2**-10


def test_a_source_too_large_for_bounds_gets_one_tolerance_for_each_output(monkeypatch):
    monkeypatch.setattr("xasc.interpreter.linalg_ops.MAX_POINTS", 16)
    report = api.check(EXAMPLES / "swiglu.mlir", "asc-compile")
    assert report.ok
    assert "coarse-tolerance" in {each.rule for each in report.remarks}
    (tolerance,) = report.tolerances.values()
    assert not tolerance.is_per_element
    assert 0 < tolerance.relative < 0.01

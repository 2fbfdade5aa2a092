"""A bound that is as wide as the data must not let a wrong kernel pass."""

import numpy as np
import pytest

from support import failures
from xasc import api

T = "tensor<32xf64>"
OSCILLATOR = f"""func.func @f(%x0: {T}, %v0: {T}) -> {T} {{
  %c0 = arith.constant 0 : index  %c1 = arith.constant 1 : index  %n = arith.constant 200 : index
  %dt = arith.constant dense<0.25> : {T}
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%x = %x0, %v = %v0) -> ({T}, {T}) {{
    %dv = arith.mulf %x, %dt : {T}   %v1 = arith.subf %v, %dv : {T}
    %dx = arith.mulf %v1, %dt : {T}  %x1 = arith.addf %x, %dx : {T}
    scf.yield %x1, %v1 : {T}, {T}
  }}
  return %r#0 : {T}
}}"""
STEPS = """import numpy as np
def inputs(rng):
    return dict(x0=rng.standard_normal(32), v0=rng.standard_normal(32))
def reference(x0, v0):
    for _ in range(200):
        v0 = v0 - 0.25 * x0
        x0 = x0 + 0.25 * v0
    return dict(result0={})
"""


def checked(tmp_path, source, oracle, **options):
    (path := tmp_path / "oracle.py").write_text(oracle)
    return api.check(api.parse_module(source), oracle=path, **options)


def test_a_right_recurrence_passes_and_is_held_to_half_its_digits(tmp_path):
    report = checked(tmp_path, OSCILLATOR, STEPS.format("x0"))
    assert (failures(report), report.remarks) == ([], [])
    assert report.tolerances["result0"].absolute < 1e-6


@pytest.mark.parametrize("wanted", ["x0 * 1.001", "0 * x0", "x0 + (x0 == x0[3])"])
def test_a_wrong_recurrence_fails(wanted, tmp_path):
    (finding,) = checked(tmp_path, OSCILLATOR, STEPS.format(wanted)).cases[0].findings
    assert finding.rule == "inconclusive"
    assert checked(tmp_path, OSCILLATOR, STEPS.format(wanted), atol=10).ok


def test_the_odd_element_that_cancels_passes_with_a_warning(tmp_path):
    t = "tensor<32xf32>"
    source = f"""func.func @f(%x: {t}, %mask: {t}) -> {t} {{
      %s = arith.addf %x, %mask : {t}  %y = arith.subf %s, %mask : {t}
      return %y : {t}
    }}"""
    oracle = "def inputs(rng): return dict(x=1 + rng.random(32))\n"
    oracle += "def reference(x, mask): return dict(result0=x)\n"
    report = checked(tmp_path, source, oracle, arguments={"mask": -1e9 * (np.arange(32) < 3)})
    (warning,) = report.remarks
    assert (report.ok, warning.rule) == (True, "excused-elements")
    assert "in 3 of 32 elements" in warning.message
    assert not checked(tmp_path, source, oracle, arguments={"mask": np.full(32, -1e9)}).ok


def test_a_recurrence_is_not_excused_for_being_a_small_part(tmp_path):
    whole = f"%all = tensor.concat dim(0) %x0, %v0, %r#0 : ({T}, {T}, {T}) -> tensor<96xf64>"
    source = OSCILLATOR.replace(f"-> {T} {{", "-> tensor<96xf64> {")
    source = source.replace(f"return %r#0 : {T}", f"{whole}  return %all : tensor<96xf64>")
    steps = STEPS.replace("    for _", "    given = x0, v0\n    for _")
    assert checked(tmp_path, source, steps.format("np.concatenate([*given, x0])")).ok
    assert not checked(tmp_path, source, steps.format("np.concatenate([*given, v0])")).ok


def test_a_pole_within_the_error_of_an_argument_is_excused(tmp_path):
    t = "tensor<32xf32>"
    source = f"""func.func @f(%x: {t}, %y: {t}) -> {t} {{
      %p = arith.mulf %x, %y : {t}  %z = math.tan %p : {t}
      return %z : {t}
    }}"""
    oracle = """import numpy as np
def inputs(rng):
    x = 1 + rng.random(32)
    return dict(x=x, y=np.where(np.arange(32) < 12, np.pi / 2 / x, 0.3))
def reference(x, y): return dict(result0=np.tan(x * y))"""
    report = checked(tmp_path, source, oracle)
    assert (failures(report), [each.rule for each in report.remarks]) == ([], ["excused-elements"])

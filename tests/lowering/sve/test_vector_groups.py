"""Short groups that share a vector, against NumPy."""

import numpy as np
import pytest
from sve_harness import assert_engines_agree, needs_qemu

from support import EXAMPLES, ops_named
from xasc import api


def kernel(size, body, *, element="f32", own="f32", record=1, read=(0,), output="i, j"):
    """`%x` is a float, and `%s0` and so on are elements of its group's record. It yields `%r`."""
    x, s = f"tensor<?x?x{element}>", f"tensor<?x{record}x{own}>"
    y = f"tensor<{'?x' * len(output.split(','))}{element}>"
    maps = ["i, j", *(f"j floordiv {size}, {each}" for each in read), output]
    kinds = ", ".join(f'"{"parallel" if each in output else "reduction"}"' for each in "ij")
    text = f"""func.func @f(%xs: {x}, %s: {s}, %y: {y}) -> {y} {{
  %z = linalg.generic {{iterator_types = [{kinds}],
      indexing_maps = [{", ".join(f"affine_map<(i, j) -> ({each})>" for each in maps)}]}}
      ins(%xs{", %s" * len(read)} : {x}{f", {s}" * len(read)}) outs(%y : {y}) {{
  ^bb0(%x: {element}, {"".join(f"%s{each}: {own}, " for each in read)}%o: {element}):
    {body}
    linalg.yield %r : {element}
  }} -> {y}
  return %z : {y}
}}"""
    return api.compile(api.parse_module(text), "sve-compile{interleave=2}").module


def assert_computes(module, size, record, expected):
    rng = np.random.default_rng(0)
    for n in (size - 1, 4 * size, 41 * size + 1):
        x, s = rng.integers(-9, 10, (2, n)), 2 ** rng.integers(0, 5, (-(-n // size), record))
        want = expected(x, s[np.arange(n) // size], np.arange(n))
        run = api.run(module, "", {"xs": x, "s": s, "y": np.ones(want.shape)}, engine="reference")
        assert run.findings == []
        np.testing.assert_array_equal(run.outputs["result0"], want)


def test_narrow_scales_and_offsets():
    body = """%a = arith.sitofp %s0 : i8 to f32  %b = arith.sitofp %s1 : i8 to f32
    %r = math.fma %x, %a, %b : f32"""
    module = kernel(4, body, own="i8", record=2, read=(1, 0))
    assert ops_named(module, "sve.tbl")
    assert_computes(module, 4, 2, lambda x, s, _: x * s[:, 0] + s[:, 1])


@pytest.mark.parametrize(("output", "axis"), [("i", 1), ("j", 0)])
def test_sums_along_the_groups_and_across_them(output, axis):
    body = "%p = arith.mulf %x, %s0 : f32  %r = arith.addf %o, %p : f32"
    module = kernel(5, body, output=output)
    assert ops_named(module, "sve.tbl")
    assert_computes(module, 5, 1, lambda x, s, _: 1 + (x * s[:, 0]).sum(axis))


def test_a_counter_and_its_place_in_the_group():
    body = """%j = linalg.index 1 : index  %three = arith.constant 3 : index
    %place = arith.remui %j, %three : index  %k = arith.muli %j, %place : index
    %n = arith.index_cast %k : index to i64  %p = arith.muli %n, %s0 : i64
    %r = arith.addi %p, %x : i64"""
    module = kernel(3, body, element="i64", own="i64")
    assert ops_named(module, "sve.tbl")
    assert not ops_named(module, "sve.div")
    assert_computes(module, 3, 1, lambda x, s, j: j * (j % 3) * s[:, 0] + x)


@pytest.mark.parametrize(
    ("op", "record", "function"), [("mulf", 2, np.multiply), ("divf", 1, np.divide)]
)
def test_a_record_with_a_gap_or_a_divisor_keeps_a_vector_to_itself(op, record, function):
    module = kernel(4, f"%r = arith.{op} %x, %s0 : f32", record=record)
    assert not ops_named(module, "sve.tbl")
    assert_computes(module, 4, record, lambda x, s, _: function(x, s[:, 0]))


@needs_qemu
def test_the_emitted_c_agrees():
    path, rng = EXAMPLES / "a64fx/packed_matvec.mlir", np.random.default_rng(0)
    words = rng.integers(0, 2**31, (2, 8, 4), np.int32) & 0x55555555  # No exponent is all ones.
    module = api.compile(path, "sve-compile{interleave=2}").module
    assert_engines_agree(module, {"w": words, "x": np.full(53, 2.0**-20, np.float32)})

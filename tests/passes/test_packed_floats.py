"""TF32 and the packed formats, against an oracle that rounds in f64 and packs Python integers."""

from functools import cache

import numpy as np
import pytest

from support import EXAMPLES, assert_equivalent, bits, failures, ops_named
from xasc import api

WIDTHS = {"f21x3": (21, 22, 21), "f18x7": (18,) * 7}
WORDS = {"f21x3": 2, "f18x7": 4}


@cache
def round_trip(format_, pipeline=""):
    floats, words = "tensor<?x?xf32>", f"tensor<?x?x{WORDS[format_]}xi32>"
    source = f"""func.func @round_trip(%x: {floats}) -> ({words}, {floats}, {floats}) {{
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c1 : {floats}
  %w = asc.pack {format_} %x : {words}
  %y = asc.unpack {format_} %w, %n : {floats}
  %t = asc.round_tf32 %x : {floats}
  return %w, %y, %t : {words}, {floats}, {floats}
}}"""
    return api.compile(api.parse_module(source), pipeline).module


@np.errstate(all="ignore")
def nearest(x, width):
    """A sign, 8 bits of exponent, and the rest for the fraction."""
    wide = x.astype(np.float64)
    step = 2.0 ** (np.maximum(np.frexp(wide)[1] - 1, -126) - (width - 9))
    rounded = (np.rint(wide / step) * step).astype(np.float32)
    quiet = (bits(x) | 1 << 22) // 2 ** (32 - width) * 2 ** (32 - width)
    return np.where(np.isnan(x), quiet, bits(rounded)).astype(np.uint32).view(np.float32)


def packed(row, format_):
    widths, groups = WIDTHS[format_], []
    for start in range(0, len(row), len(widths)):
        fields = zip(bits(row[start : start + len(widths)]), widths, strict=False)
        digits = "".join(f"{code:032b}"[:width] for code, width in reversed(list(fields)))
        groups.append(np.frombuffer(int(digits, 2).to_bytes(4 * WORDS[format_], "little"), "<i4"))
    return groups


def hard_numbers():
    """Zero, subnormals, ties, the greatest floats, infinity and NaNs, and their neighbours."""
    ties = [odd << 32 - width - 1 for width in (18, 19, 21, 22) for odd in (1, 3)]
    codes = [0, 0x7F800000, 0x7FC00000, 0x7FFFFFFE, 0x00800000]
    codes += [base + tie for base in (0, 0x3F800000) for tie in ties]
    codes += [0x7F800000 - tie for tie in ties]
    near = np.array([max(code + step, 0) for code in codes for step in (-1, 0, 1)], np.uint32)
    anything = np.random.default_rng(0).integers(0, 2**32, 47, np.uint32)
    return np.concatenate([near, near | 1 << 31, anything]).view(np.float32)


def assert_matches_the_oracle(module, format_, x):
    run = api.run(module, "", {"x": x})
    assert run.findings == []
    rounded = nearest(x, np.resize(WIDTHS[format_], x.shape[1]))
    np.testing.assert_array_equal(run.outputs["result0"], [packed(row, format_) for row in rounded])
    np.testing.assert_array_equal(bits(run.outputs["result1"]), bits(rounded))
    np.testing.assert_array_equal(bits(run.outputs["result2"]), bits(nearest(x, 19)))


@pytest.mark.parametrize("pipeline", ["", "sve-compile{interleave=1}"])
@pytest.mark.parametrize("format_", WIDTHS)
def test_every_edge_in_every_field_and_ragged_ends(format_, pipeline):
    module, numbers = round_trip(format_, pipeline), hard_numbers()
    shifted = np.stack([np.roll(numbers, by) for by in range(len(WIDTHS[format_]))])
    assert_matches_the_oracle(module, format_, shifted)
    for columns in (1, len(shifted) - 1, len(shifted)):
        assert_matches_the_oracle(module, format_, shifted[:1, -columns:].copy())


def test_on_ascend():
    x = np.stack([np.roll(hard_numbers(), by) for by in range(3)])
    assert_matches_the_oracle(round_trip("f21x3", "asc-compile"), "f21x3", x)


@pytest.mark.parametrize(
    ("format_", "output", "bound"),
    [("f21x3", "result1", 2**-13), ("f18x7", "result1", 2**-10), ("f18x7", "result2", 2**-11)],
)
def test_the_stated_bounds_hold_and_are_tight(format_, output, bound):
    rng = np.random.default_rng(1)
    x = (rng.uniform(1, 2, (4, 999)) * 2.0 ** rng.integers(-140, 127, (4, 999))).astype(np.float32)
    y = api.run(round_trip(format_), "", {"x": x}).outputs[output]
    error = np.abs(y.astype(np.float64) - x) / np.maximum(x, 2.0**-126)
    assert 0.9 * bound < error.max() <= bound


def test_check_allows_for_ties_that_rounding_errors_decide():
    """The last bit of an exp may change a packed value. A rougher exp changes more."""
    module = api.parse_module("""func.func @f(%x: tensor<3000xf32>) -> tensor<3000xf32> {
  %e = math.exp %x : tensor<3000xf32>
  %w = asc.pack f21x3 %e : tensor<1000x2xi32>
  %y = asc.unpack f21x3 %w : tensor<3000xf32>
  return %y : tensor<3000xf32>
}""")
    assert_equivalent(module, "sve-compile")
    assert failures(api.check(module, "sve-compile{accuracy=fast}"))


@pytest.mark.parametrize("columns", [-1, 3, 7])
def test_a_length_that_does_not_fit_the_groups(columns):
    module = api.parse_module("""func.func @f(%w: tensor<?x2xi32>, %n: index) -> tensor<?xf32> {
  %y = asc.unpack f21x3 %w, %n : tensor<?xf32>
  return %y : tensor<?xf32>
}""")
    (finding,) = api.run(module, "", {"w": np.zeros((2, 2), np.int32), "n": columns}).findings
    assert f"a row of {columns} floats is not 2 groups of 3" in finding.message


def test_the_example_never_stores_its_weights():
    path = EXAMPLES / "a64fx" / "packed_matvec.mlir"
    module = api.compile(path, "sve-compile").module
    assert len(ops_named(module, "memref.alloc")) == 1
    assert not ops_named(module, "memref.load")
    assert failures(api.check(path, "sve-compile", {"n": (1, 7, 50)})) == []

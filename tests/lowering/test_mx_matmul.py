"""MX products, and the caching of their scales."""

import ml_dtypes
import numpy as np
import pytest

from support import EXAMPLES, bits, failures, ops_named
from xasc import api
from xasc.dialects.diagnostics import InputError

EXAMPLE = EXAMPLES / "mx_matmul.mlir"
TILES = "base_m=128 base_n=128 l1_k=1024"


def fp8_kernel(left="f8E4M3FN", right="f8E5M2"):
    return api.parse_module(
        f"""!s = tensor<?x?xf8E8M0FNU>
func.func @kernel(%a: tensor<?x?x{left}>, %sa: !s, %b: tensor<?x?x{right}>, %sb: !s)
    -> tensor<?x?xf32> {{
  %c = asc.scaled_matmul %a by %sa, %b by %sb : tensor<?x?xf32>
  return %c : tensor<?x?xf32>
}}"""
    )


def fp8_arguments(m, n, k):
    """Small enough for every sum to be exact."""
    rng, groups = np.random.default_rng(0), -(-k // 64) * 2
    return {
        "a": rng.integers(-4, 5, (m, k)),
        "sa": 2.0 ** rng.integers(-1, 2, (m, groups)),
        "b": rng.integers(-4, 5, (n, k)),
        "sb": 2.0 ** rng.integers(-1, 2, (n, groups)),
    }


def fp4_arguments(m, n, k):
    rng, groups = np.random.default_rng(0), -(-k // 64) * 2
    return {
        **{x: rng.integers(-128, 128, (rows, k // 2), np.int8) for x, rows in (("a", m), ("b", n))},
        "a_scales": 2.0 ** rng.integers(-9, 9, (m, groups)),
        "b_scales": 2.0 ** rng.integers(-9, 9, (n, groups)),
    }


def test_the_example_across_every_tile_edge():
    sweep = {"m": [1, 129], "n": [1, 17, 257], "k": [0, 2, 64, 66, 258, 1026]}
    assert failures(api.check(EXAMPLE, "asc-compile", sweep)) == []
    assert api.lint(EXAMPLE, "asc-compile").findings == []


def test_the_example_is_right_after_each_pass():
    pipeline = "asc-compile{base_m=32 base_n=32 base_k=64 l1_k=128 ratio=3 cores=2}"
    assert api.check(EXAMPLE, pipeline, {"m": [40], "n": [70], "k": [900]}, each_pass=True).ok


@pytest.mark.parametrize(
    "pipeline", ["", "asc-compile{base_n=32 l1_k=128 ratio=2}", "asc-compile{l1_k=64}"]
)
def test_fp8_with_any_tail_of_k(pipeline):
    module = api.compile(fp8_kernel(), pipeline).module
    for k in (1, 32, 33, 64, 65, 97, 128, 129, 257, 300):
        a, sa, b, sb = (arguments := fp8_arguments(19, 40, k)).values()
        want = (a * sa.repeat(32, 1)[:, :k]) @ (b * sb.repeat(32, 1)[:, :k]).T
        run = api.run(module, "", arguments)
        assert run.findings == []
        np.testing.assert_array_equal(run.outputs["result0"], want)


def test_the_first_fp4_element_is_in_the_low_bits():
    low, high = np.array([1.5, -6], ml_dtypes.float4_e2m1fn).view(np.uint8)
    one = np.array(1, ml_dtypes.float4_e2m1fn).view(np.uint8)
    arguments = {
        "a": np.array([[low | high << 4]], np.uint8).view(np.int8),
        "b": np.array([[one], [one << 4]], np.uint8).view(np.int8),
        "a_scales": [[4.0, 1.0]],
        "b_scales": [[1.0, 1.0], [0.5, 1.0]],
    }
    assert api.run(EXAMPLE, "asc-compile", arguments).outputs["result0"].tolist() == [[6, -12]]


def scale_copies(run):
    counts = run.statistics.executions.items()
    return sum(n for op, n in counts if op.name == "asc.nd_to_nz" and op.transposed)


@pytest.mark.parametrize(("k", "ratio", "copies"), [(8192, 0, 2), (7300, 3, 6)])
def test_scales_come_in_batches_and_no_bit_changes(k, ratio, copies):
    arguments = fp4_arguments(128, 128, k)
    each_time, batched = (
        api.run(EXAMPLE, f"asc-compile{{{TILES} ratio={each}}}", arguments) for each in (1, ratio)
    )
    assert each_time.findings == batched.findings == []
    assert (scale_copies(each_time), scale_copies(batched)) == (16, copies)
    np.testing.assert_array_equal(*(bits(run.outputs["result0"]) for run in (each_time, batched)))


@pytest.mark.parametrize("banks", [True, False])
def test_ping_and_pong_lie_in_different_halves_of_l1(banks):
    pipeline = f"asc-compile{{{TILES} banks={str(banks).lower()}}}"
    allocs = ops_named(api.compile(EXAMPLE, pipeline).module, "asc.alloc")
    in_l1 = [op for op in allocs if op.buffer.name_hint.endswith("l1")]
    assert [op.apart and op.apart.value.data for op in in_l1] == [2**18 if banks else None] * 4
    assert api.check(EXAMPLE, pipeline, {"k": [2100]}).ok


def without(module, name, position=0):
    ops_named(mutant := module.clone(), name)[position].detach()
    return mutant


def test_planted_faults():
    module = api.compile(fp8_kernel(), "asc-compile{base_k=64 l1_k=128}").module
    misplaced = module.clone()
    ops_named(misplaced, "asc.mmad")[0].scales[0].owner.set_address(2048)
    for mutant, rule in [
        (without(module, "asc.fill"), "uninitialised"),
        (without(module, "asc.load_scales", 1), "uninitialised"),
        (misplaced, "out-of-bounds"),
    ]:
        assert [each.rule for each in api.run(mutant, "", fp8_arguments(9, 9, 70)).findings] == [
            rule
        ]


def test_a_ratio_that_does_not_fit_is_refused():
    with pytest.raises(InputError, match="ratio is 17, and L1 has room for 16"):
        api.compile(EXAMPLE, f"asc-compile{{{TILES} ratio=17}}")


def test_operands_that_disagree_are_named():
    arguments = fp8_arguments(9, 9, 70) | {"sa": np.ones((9, 3))}
    (finding,) = api.run(fp8_kernel(), "", arguments).findings
    assert "[9, 3], [9, 70], [9, 4]], and must be [[9, 70], [9, 4]," in finding.message
    with pytest.raises(InputError, match="MX factors are both"):
        fp8_kernel("i8")

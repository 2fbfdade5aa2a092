"""The attention examples against their float64 oracles, and what the compiler makes of them."""

import numpy as np
import pytest

from support import EXAMPLES, compiled_example, executions, failures, ops_named
from xasc import api
from xasc.dialects.diagnostics import InputError

PLAIN, CAUSAL = "flash_attention", "flash_attention_causal"
VARIANTS = [f"{PLAIN}_{name}" for name in ("bf16", "grouped", "tnd")]


def checked(name, pipeline="asc-compile", **sweep):
    compiled = compiled_example(name, pipeline)
    report = api.check(compiled.module, "", {"n": [1]} | sweep, oracle=EXAMPLES / f"{name}.py")
    assert (failures(report), compiled.remarks) == ([], [])
    assert {case.statistics.software_loops for case in report.cases} == {0}
    assert {case.statistics.bank_conflict_cycles for case in report.cases} == {0}
    return report.cases


@pytest.mark.parametrize("name", [PLAIN, CAUSAL, *VARIANTS])
def test_the_source_matches_its_oracle(name):
    report = api.check(EXAMPLES / f"{name}.mlir", "", {"s1": [3, 40], "s2": [0, 5, 130], "d": [64]})
    assert (failures(report), report.reference) == ([], "oracle")


@pytest.mark.parametrize("name", [PLAIN, CAUSAL])
def test_across_every_tile_edge(name):
    checked(name, s1=[1, 16, 17, 32, 33, 64, 65, 97, 128, 129], s2=[40], d=[64])
    checked(name, s1=[20], s2=[0, 1, 3, 4, 5, 16, 17, 64, 65, 127, 128, 129, 385, 513], d=[128])
    checked(name, b=[2], n=[3], s1=[5], s2=[7], d=[1, 72])


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_across_tile_edges(name):
    checked(name, n=[2], s1=[1, 129], s2=[1, 133], d=[64])
    checked(name, s1=[33], s2=[0, 390], d=[128])


@pytest.mark.parametrize("name", [PLAIN, CAUSAL, *VARIANTS])
def test_it_is_one_clean_launch_that_can_be_read_again(name):
    module = compiled_example(name, "asc-compile").module
    assert len(ops_named(module, "asc.launch")) == 1
    assert len(ops_named(module, "memref.alloc")) == 2  # Only the results are in GM.
    assert api.lint(module).findings == []
    assert api.parse_module(str(module)).is_structurally_equivalent(module)


def test_it_is_right_after_each_pass_within_the_tolerance_of_its_source():
    sweep = {"n": [1], "s1": [40], "s2": [135], "d": [64]}
    assert api.check(EXAMPLES / f"{CAUSAL}.mlir", "asc-compile", sweep, each_pass=True).ok


def test_a_row_that_sees_no_key_gives_zeros_and_infinity():
    q, k = np.ones((1, 1, 5, 64)), np.ones((1, 1, 2, 64))
    arguments = {"q": q, "k": k, "v": 3 * k, "scale": 0.125}
    outputs = api.run(compiled_example(CAUSAL, "asc-compile").module, "", arguments).outputs
    np.testing.assert_array_equal(outputs["result0"][0, 0, :, 0], [0, 0, 0, 3, 3])
    np.testing.assert_allclose(outputs["result1"][0, 0], [*[np.inf] * 3, 8, 8 + np.log(2)], 1e-6)


@pytest.mark.parametrize("scale", [1e-30, 1e4])
def test_the_padding_stays_inert_at_any_positive_scale(scale):
    k = np.arange(5 * 64).reshape(1, 1, 5, 64) % 3 - 1
    arguments = {"q": k, "k": k, "v": k, "scale": scale}
    got, want = (
        api.run(module, "", arguments).outputs
        for module in (compiled_example(PLAIN, "asc-compile").module, EXAMPLES / f"{PLAIN}.mlir")
    )
    np.testing.assert_allclose(got["result0"], want["result0"], atol=1e-3)
    np.testing.assert_allclose(got["result1"], want["result1"], 1e-6)


@pytest.mark.parametrize(
    ("options", "stride", "exps"),
    [
        ("{prune=false pack=strips}", 65, [128, 128, 128]),
        ("{pack=groups}", 17, [4, 52, 128]),
        ("", 65, [4, 40, 128]),
    ],
)
def test_each_packing_does_the_vendors_work_on_a_tail(options, stride, exps):
    cases = checked(PLAIN, f"asc-compile{options}", s1=[20], s2=[1, 37, 128], d=[64])
    # Each vector core also has one exp for alpha.
    assert [executions(case, "ascv.exp_sub") // 2 - 1 for case in cases] == exps
    stores = ops_named(compiled_example(PLAIN, f"asc-compile{options}").module, "ascv.store_blocks")
    assert {op.stride.owner.value.value.data for op in stores} == {stride}


def products_in_order(pipeline):
    """Which of the two products each Fixpipe drains, as the cube issues them for five key tiles."""
    from xasc.frontend.mlir import entry_function
    from xasc.interpreter.engine import Engine

    module, k = compiled_example(PLAIN, pipeline).module, np.ones((1, 1, 600, 64))
    run = Engine(entry_function(module)).run({"q": k[:, :, :9], "k": k, "v": k, "scale": 1})
    assert run.findings() == []
    drains = ops_named(module, "asc.fixpipe")
    return "".join("SO"[drains.index(w.op)] for w in run._machine.work if w.op in drains)


@pytest.mark.parametrize(
    ("options", "order"),
    [("{ahead=0}", "SOSOSOSOSO"), ("{ahead=1 cores=1}", "SSOSOSOSOO"), ("", "SSSSOSOOOO")],
)
def test_the_cube_runs_ahead(options, order):
    assert products_in_order(f"asc-compile{options}") == order


def test_on_the_a2_it_is_pipelined_too():
    compiled = compiled_example(CAUSAL, "asc-compile{chip=ascend910b}")
    sweep = {"n": [1], "s1": [130], "s2": [0, 650], "d": [24]}
    report = api.check(compiled.module, "", sweep, oracle=EXAMPLES / f"{CAUSAL}.py")
    assert (failures(report), compiled.remarks) == ([], [])
    assert "%turn" in str(compiled.module)


def test_slots_and_flags_carry_over_from_tile_to_tile():
    checked(PLAIN, "asc-compile{ahead=1 cores=1}", n=[3], s1=[130], s2=[0, 10, 260], d=[16])


def test_through_global_memory_it_gives_the_same():
    sweep = {"n": [1], "s1": [20], "s2": [0, 140], "d": [64]}
    assert api.check(EXAMPLES / f"{CAUSAL}.mlir", "asc-compile{mix=false}", sweep).ok


def test_deleting_any_flag_between_cores_is_caught():
    module = compiled_example(PLAIN, "asc-compile{ahead=1 cores=1}").module
    k = np.ones((1, 1, 390, 16))

    def flags(root):
        return [op for op in root.walk() if op.name.endswith("cross_flag")]

    assert len(flags(module)) > 20
    for position in range(len(flags(module))):
        flags(mutant := module.clone())[position].detach()
        assert api.run(mutant, "", {"q": k[:, :, :2], "k": k, "v": k, "scale": 1}).findings


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("base_m=256", "with 256 rows to a tile, UB needs 302,592 B and has 253,952 B"),
        ("base_m=48", "base_m is 48, and to be halved must be a multiple of 32"),
    ],
)
def test_a_tiling_that_the_chip_cannot_hold_is_refused(options, cause):
    with pytest.raises(
        InputError, match=f"attention.mlir:30:3: error: can't tile this loop: {cause}"
    ):
        api.compile(EXAMPLES / f"{PLAIN}.mlir", f"asc-compile{{{options}}}")


def test_a_head_that_is_too_large_is_refused():
    arguments = dict.fromkeys("qkv", np.ones((1, 1, 1, 256))) | {"scale": 1}
    (finding,) = api.run(compiled_example(PLAIN, "asc-compile").module, "", arguments).findings
    assert "%d is 256, and the kernel assumes [1, 128]" in finding.message

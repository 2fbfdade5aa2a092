"""The figures that the three strategies must reach, all derived from one source."""

from statistics import mean

import numpy as np
import pytest

from support import (
    EXAMPLES,
    checked_example,
    compiled_example,
    executions,
    failures,
    ops_named,
    telling_widths,
)
from xasc import api
from xasc.analysis.buffers import place_buffers, used_bytes
from xasc.analysis.indices import integer_constant
from xasc.frontend.mlir import entry_function
from xasc.interpreter.engine import Engine

OLD = "asc-compile{prune=false pack=strips}"
GROUPS = "asc-compile{pack=groups}"
SPLIT = "asc-compile"
STRATEGIES = [OLD, GROUPS, SPLIT]
WIDTHS = {
    "softmax_tail": 256,
    "softmax_tail_128": 128,
    "softmax_tail_224": 224,
    "softmax_tail_bf16": 256,
    "softmax_tail_rows": 256,
    "softmax_tail_causal": 256,
}


def widths(name):
    """The variants differ from the first example in their sizes and in a few ops."""
    return range(1, 257) if name == "softmax_tail" else telling_widths(WIDTHS.get(name, 256))


def cases(pipeline, name="softmax_tail"):
    return checked_example(name, pipeline, widths(name)).cases


def filled_columns(case):
    return sum(
        count
        for op, count in case.statistics.executions.items()
        if op.name == "ascv.store_align" and op.value.owner.name == "ascv.duplicate"
    )


def exp_trips(case):
    return executions(case, "ascv.store_blocks") / 2


def tail_mean(pipeline, name="softmax_tail"):
    return mean(case.statistics.loop_instructions for case in cases(pipeline, name)[:31])


@pytest.mark.parametrize("pipeline", STRATEGIES)
@pytest.mark.parametrize("name", WIDTHS)
def test_right_across_widths_with_no_conflict_and_only_hardware_loops(name, pipeline):
    report = checked_example(name, pipeline, widths(name))
    assert failures(report) == []
    assert len(report.cases) == len(widths(name))
    assert {case.statistics.bank_conflict_cycles for case in report.cases} == {0}
    assert {case.statistics.software_loops for case in report.cases} == {0}
    compiled = compiled_example(name, pipeline)
    assert compiled.remarks == []
    assert api.lint(compiled.module).findings == []


@pytest.mark.parametrize(
    ("name", "pipeline", "stride", "size_bytes"),
    [
        ("softmax_tail", OLD, 129, 33_024),
        ("softmax_tail", GROUPS, 17, 34_816),
        ("softmax_tail", SPLIT, 129, 33_024),
        ("softmax_tail_128", OLD, 65, 16_640),
        ("softmax_tail_128", GROUPS, 17, 17_408),
        ("softmax_tail_224", OLD, 113, 28_928),
        ("softmax_tail_224", GROUPS, 17, 30_464),
    ],
)
def test_block_stride_and_size_of_p(name, pipeline, stride, size_bytes):
    module = compiled_example(name, pipeline).module
    assert {integer_constant(op.stride) for op in ops_named(module, "ascv.store_blocks")} == {
        stride
    }
    sizes = {each.name: each.size_bytes for each in place_buffers(entry_function(module))}
    assert sizes["p_ub"] == size_bytes


def test_groups_runs_the_vendors_trips_and_fills_less():
    for case in cases(GROUPS):
        groups, tail = divmod(case.params["n"], 32)
        assert exp_trips(case) == 8 * groups + min(tail, 8)
        assert filled_columns(case) <= (27 if tail else 0)
        assert executions(case, "asc.data_copy") == 4
    assert tail_mean(GROUPS) == pytest.approx(220.5, abs=0.1)


def test_split_beats_both():
    for split, groups in zip(cases(SPLIT), cases(GROUPS), strict=True):
        assert filled_columns(split) == -split.params["n"] % 4
        assert split.statistics.vector_instructions <= groups.statistics.vector_instructions
    assert tail_mean(SPLIT) <= 142
    assert (
        cases(SPLIT)[-1].statistics.vector_instructions
        <= cases(OLD)[-1].statistics.vector_instructions
    )
    split_bytes, old_bytes = (
        used_bytes(place_buffers(entry_function(compiled_example("softmax_tail", p).module)), "ub")
        for p in (SPLIT, OLD)
    )
    assert split_bytes <= old_bytes


def test_causal_tail_mean():
    assert tail_mean(SPLIT, "softmax_tail_causal") <= 213


def test_the_hand_written_flat_loop_is_nested_and_pruned():
    assert api.check(EXAMPLES / "softmax_flat.mlir").cases[0].statistics.software_loops == 2
    for case in cases(SPLIT, "softmax_flat"):
        groups, tail = divmod(case.params["n"], 32)
        assert (case.findings, case.statistics.software_loops) == ([], 0)
        assert exp_trips(case) == 8 * groups + min(tail, 8)


@pytest.mark.parametrize("pipeline", STRATEGIES)
@pytest.mark.parametrize(
    ("name", "sweep"),
    [
        ("softmax_tail_rows", {"rows": [1, 15, 16, 17, 32, 50, 64], "n": [1, 31, 130, 256]}),
        ("softmax_tail_causal", {"line": [-300, -64, -1, 0, 30, 255], "n": [1, 31, 130, 256]}),
        ("softmax_tail", {"scale": [2.0**-27, 4.0], "n": [1, 31, 130], "stale": [False, True]}),
    ],
)
def test_other_parameters(name, sweep, pipeline):
    module = compiled_example(name, pipeline).module
    assert failures(api.check(module, sweep=sweep, oracle=EXAMPLES / f"{name}.py")) == []


@pytest.mark.parametrize("pipeline", [GROUPS, SPLIT])
def test_right_after_every_pass(pipeline):
    sweep = {"n": [1, 9, 32, 77, 256]}
    assert api.check(EXAMPLES / "softmax_tail_causal.mlir", pipeline, sweep, each_pass=True).ok


def test_pruning_declines_a_scale_that_may_be_negative():
    text = (EXAMPLES / "softmax_tail.mlir").read_text()
    source = api.parse_module(text.replace("[7.450580596923828e-9, inf]", "[-1.0, 1.0]"))
    report = api.check(source, SPLIT, {"n": [5], "scale": [-0.25, 0.25]})
    assert failures(report) == []
    assert {exp_trips(case) for case in report.cases} == {64}
    (remark,) = report.remarks
    assert "the trips over padding stay: there the sum on line" in remark.message
    assert "%tile_sum = scf.for" in text.splitlines()[remark.position.line - 1]


@pytest.mark.parametrize("pipeline", STRATEGIES)
@pytest.mark.parametrize("line", [None, 560, -20])
def test_a_chain_of_tiles_gives_attention(pipeline, line):
    """Three tiles, with P.V in NumPy. At line -20 the first 20 rows see no key at all."""
    keys, scale, rng = 256 + 256 + 77, 0.125, np.random.default_rng(1)
    q, k, v = (rng.standard_normal((rows, 64)).astype(np.float32) for rows in (64, keys, keys))
    name = "softmax_tail" if line is None else "softmax_tail_causal"
    engine = Engine(entry_function(compiled_example(name, pipeline).module))
    state, out = {"max": -np.inf, "sum": 0.0}, np.zeros((64, 64))
    for first in range(0, keys, 256):
        n = min(256, keys - first)
        scores = np.ma.masked_all((64, 256), np.float32)
        scores[:, :n] = q @ k[first : first + n].T
        mask = {} if line is None else {"line": line - first}
        run = engine.run({"s": scores, "n": n, "scale": scale, **state, **mask})
        assert run.findings() == []
        state = {key: run.outputs[key].values for key in state}
        out = (
            run.outputs["alpha"].values[:, None] * out
            + run.outputs["p"].values @ v[first : first + n]
        )

    visible = np.arange(keys) <= (keys if line is None else line) + np.arange(64)[:, None]
    seeing = visible.any(axis=1)
    logits = np.where(visible, scale * q.astype(float) @ k.T, -np.inf)[seeing]
    lse = np.logaddexp.reduce(logits, axis=1)
    np.testing.assert_array_equal(state["sum"] != 0, seeing)
    np.testing.assert_array_equal(out[~seeing], 0)
    total = state["sum"][seeing]
    np.testing.assert_allclose(state["max"][seeing] + np.log(total), lse, atol=1e-5)
    np.testing.assert_allclose(
        out[seeing] / total[:, None], np.exp(logits - lse[:, None]) @ v, atol=1e-3
    )

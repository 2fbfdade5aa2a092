"""Attention's backward pass against its float64 oracle, on both chips."""

import sys

import numpy as np
import pytest

from support import EXAMPLES, compiled_example, executions, failures, in_long_run, ops_named
from xasc import api

sys.path.insert(0, str(EXAMPLES))

from attention_oracle import attention, gradients

PLAIN = "flash_attention_backward"
NAMES = [PLAIN, *(f"{PLAIN}_{name}" for name in ("causal", "dropout", "bsh"))]
A2 = "asc-compile{chip=ascend910b}"
PIPELINES = ["asc-compile", A2]


def checked(name, pipeline, **sweep):
    module, oracle = compiled_example(name, pipeline).module, EXAMPLES / f"{name}.py"
    report = api.check(module, "", {"n": [1]} | sweep, oracle=oracle)
    assert failures(report) == []
    return report.cases


@pytest.mark.parametrize("variant", ["plain", "causal", "dropout"])
def test_the_oracle_agrees_with_finite_differences(variant):
    rng, step = np.random.default_rng(0), 1e-6
    given = [rng.standard_normal((2, rows, 3)) for rows in (5, 4, 4)]
    do, dropout = rng.standard_normal((2, 5, 3)), (rng.random((2, 5, 4)) < 0.7) / 0.7
    options = {"plain": {}, "causal": {"causal": True}, "dropout": {"dropout": dropout}}[variant]
    o, lse = attention(*given, 0.7, **options).values()

    def loss(position, index, change):
        moved = [each.copy() for each in given]
        moved[position][index] += change
        return (attention(*moved, 0.7, **options)["result0"] * do).sum()

    for position, slopes in enumerate(gradients(*given, o, do, lse, 0.7, **options).values()):
        for index in np.ndindex(slopes.shape):
            difference = (loss(position, index, step) - loss(position, index, -step)) / (2 * step)
            assert slopes[index] == pytest.approx(difference, abs=1e-7)


@pytest.mark.parametrize(
    ("name", "pipeline"),
    [
        *((name, "asc-compile") for name in NAMES),
        *((name, A2) for name in NAMES[:2]),
        *(in_long_run(name, A2) for name in NAMES[2:]),
    ],
)
def test_on_ragged_shapes(name, pipeline):
    checked(name, pipeline, b=[2], n=[2], s1=[5], s2=[0, 7], d=[128])
    checked(name, pipeline, s1=[257], s2=[131], d=[64])


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_across_several_tiles(pipeline):
    checked(f"{PLAIN}_causal", pipeline, s1=[530], s2=[1100], d=[8])


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_it_takes_five_products_and_never_stores_the_scores(pipeline):
    (case,) = checked(PLAIN, pipeline, s1=[40], s2=[40], d=[64])
    assert executions(case, "asc.mmad") == 5
    module = compiled_example(PLAIN, pipeline).module
    assert sum(bool(op.cube) for op in ops_named(module, "asc.launch")) == 1
    assert api.lint(module).findings == []


def test_the_vector_cores_of_the_a2_take_blocks_of_128_by_128():
    allocations = ops_named(compiled_example(PLAIN, A2).module, "asc.alloc")
    scores = next(op.buffer for op in allocations if op.buffer.name_hint == "s_ub")
    assert scores.type.get_shape() == (128 * 128 * 4,)  # By now, in bytes.


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_kernel_that_is_no_attention(pipeline):
    checked("hidden_layer", pipeline, m=[130], k=[0, 70], hidden=[0, 600], n=[40])


def test_on_the_a2_it_is_bound_by_l2():
    """The cube's writes must not wait for those that the vector cores make later."""
    module, heads = compiled_example(PLAIN, A2).module, (1, 4, 3072, 128)
    shapes = dict.fromkeys(("q", "k", "v", "o", "do"), heads) | {"lse": heads[:3]}
    limit = api.profile(module, shapes=shapes).timing.limits[0]
    assert (limit.name, limit.share > 0.5) == ("L2", True)

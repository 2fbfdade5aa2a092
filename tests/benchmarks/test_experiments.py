"""Small instances of the rebuilt experiments compute the right values, with no race or deadlock."""

import csv
import sys
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from support import ROOT
from xasc import api
from xasc.targets.chips import ASCEND_910B, ASCEND_950

sys.path.insert(0, str(ROOT / "benchmarks"))

from experiments import copies, elementwise, matmuls


def outputs(source, **arguments):
    result = api.run(api.parse_module(source), "", arguments)
    assert [*result.findings, *result.remarks] == []
    return result.outputs


def normal(shape, dtype, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


@pytest.mark.parametrize("space", ["ub", "l1"])
@pytest.mark.parametrize(
    ("write", "shape", "count"),
    [
        (lambda space: copies.own_rows(space, 16, 64, 64, 255, cores=2), (64, 255), 16),
        (lambda space: copies.own_rows(space, 16, 64, 64, 256, 3, 2, cores=2), (64, 256), 48),
        (lambda space: copies.all_rows(space, True, 64, 128, cores=4), (64, 128), 32),
    ],
)
def test_copies_stay_in_bounds_and_overwrite_each_other(space, write, shape, count):
    # The originals do not order their copies, so a barrier is added for the run.
    source = write(space)
    copy = "asc.data_copy_pad" if space == "ub" else "asc.nd_to_nz"
    arguments = {"x": normal(shape, np.float16)}
    assert [each.rule for each in api.run(api.parse_module(source), "", arguments).findings] == [
        "race"
    ]
    ordered = api.parse_module(source.replace(copy, f"asc.pipe_barrier mte2\n{copy}"))
    result = api.run(ordered, "", arguments)
    assert result.findings == []
    assert sum(n for op, n in result.statistics.executions.items() if op.name == copy) == count


@pytest.mark.parametrize(
    "options",
    [{"scalar": True}, {}, {"depth": 2, "bypass_l2": True}, {"chip": ASCEND_910B, "depth": 2}],
)
def test_add(options):
    x, y = normal(960, np.float16), normal(960, np.float16, 1)
    z = outputs(elementwise.add(2, 144, total=960, room=160, **options), x=x, y=y)["z"]
    np.testing.assert_array_equal(z, x + y)


@pytest.mark.parametrize(("fused", "unroll"), [(False, 1), (True, 1), (True, 3)])
def test_gelu(fused, unroll):
    x = normal((12, 256), np.float32)
    y = outputs(elementwise.gelu(fused, unroll, 12, 256, 6, 128), x=x)["y"]
    expected = x / (1 + np.exp(-1.595769 * (x + 0.044715 * x.astype(float) ** 3)))
    np.testing.assert_allclose(y, expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("padded", "chip"), [(False, ASCEND_950), (True, ASCEND_950), (True, ASCEND_910B)]
)
def test_nd_to_nz(padded, chip):
    x = normal((72, 512), np.float16)
    z = outputs(elementwise.nd_to_nz(padded, 72, 512, splits=2, tile_rows=16, chip=chip), x=x)["z"]
    np.testing.assert_array_equal(z, x.reshape(72, 32, 16).transpose(1, 0, 2))


def shrunk(name, **changes):
    """The schedule on four blocks of 64 by 64 tiles, with three loads of scales to a tile."""
    s = matmuls.SCHEDULES[name]
    base_k, period = 64 if s.is_scaled else 16, min(s.scale_k // s.l1_k, 2) or 1
    block = (min(s.block[0], 2), 1)
    sizes = {"m": 128 * block[0], "n": 128, "k": 6 * base_k * period, "base_m": 64, "base_n": 64}
    steps = {"base_k": base_k, "l1_k": 2 * base_k, "scale_k": 2 * base_k * period}
    steps |= {"a_k": 4 * base_k * bool(s.a_k), "block_n": 43 * bool(s.block_n)}
    sizes |= {"k": 12 * base_k} if s.a_k else {}
    order = {"cores": 3, "block": block, "band": min(s.band, 2)}
    return replace(s, **sizes | steps | order | changes)


def factors(s):
    """The arguments, and the exact product."""
    rng = np.random.default_rng(0)
    if not s.is_scaled:
        a, b = (rng.integers(-2, 3, (rows, s.k)).astype(float) for rows in (s.m, s.n))
        laid = {"nk": b, "kn": b.T, "nz": b.T.reshape(s.k, -1, 16).transpose(1, 0, 2)}
        return {"a": a, "b": laid[s.b_layout]}, a @ b.T
    codes = {"a": rng.integers(0, 16, (s.m, s.k)), "b": rng.integers(0, 16, (s.n, s.k))}
    if s.b_layout == "kn":
        codes["b"][:] = 3  # Its elements are not transposed faithfully.
    arguments, values = {}, []
    for name, each in codes.items():
        scales = 2.0 ** rng.integers(-1, 2, (len(each), s.k // 32))
        values.append(each.astype(np.uint8).view(ml_dtypes.float4_e2m1fn) * scales.repeat(32, 1))
        if name == "b" and s.b_layout == "kn":
            each, scales = each.T, scales.reshape(s.n, -1, 2).transpose(1, 0, 2)
        packed = (each[:, ::2] | each[:, 1::2] << 4).astype(np.int8)
        arguments |= {name: packed, f"{name}_scales": scales}
    return arguments, values[0] @ values[1].T


SAME_WHEN_SHRUNK = ["mm8k_a2.l2_split", *(f"mmlib_a2.case{number}" for number in (0, 1, 6, 7, 8))]


@pytest.mark.parametrize("name", [n for n in matmuls.SCHEDULES if n not in SAME_WHEN_SHRUNK])
def test_matmul(name):
    arguments, product = factors(s := shrunk(name))
    result = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32}[s.result]
    c = outputs(matmuls.matmul(s), **arguments)["c"]
    np.testing.assert_array_equal(c, product.astype(result).astype(np.float32))


def test_relu():
    c = normal(((s := shrunk("mm_relu.matmul")).m, s.n), np.float32)
    np.testing.assert_array_equal(outputs(matmuls.relu(s), c=c)["c"], np.maximum(c, 0))


@pytest.mark.parametrize("via_gm", [True, False])
def test_matmul_with_relu(via_gm):
    # By way of UB, a second tile races with the first, as in the sample.
    s = shrunk("mm_relu.matmul", **{} if via_gm else {"m": 128, "block": (1, 1), "cores": 4})
    arguments, product = factors(s)
    c = outputs(matmuls.matmul_relu(s, via_gm), **arguments)["c"]
    np.testing.assert_array_equal(c, np.maximum(product, 0))


def test_each_case_is_a_published_variant():
    with (ROOT / "benchmarks" / "measurements.csv").open() as table:
        published = {row["id"].rsplit(".", 1)[0] for row in csv.DictReader(table)}
    for case in (*copies.cases(), *elementwise.cases(), *matmuls.cases()):
        assert case.name in published

"""Small instances of the rebuilt experiments compute the right values, with no race or deadlock."""

import sys

import numpy as np
import pytest

from support import ROOT
from xasc import api

sys.path.insert(0, str(ROOT / "benchmarks"))

from experiments import copies, elementwise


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


@pytest.mark.parametrize("options", [{"scalar": True}, {}, {"depth": 2, "bypass_l2": True}])
def test_add(options):
    x, y = normal(1024, np.float16), normal(1024, np.float16, 1)
    z = outputs(elementwise.add(2, 144, total=1024, room=160, **options), x=x, y=y)["z"]
    np.testing.assert_array_equal(z, x + y)


@pytest.mark.parametrize(("fused", "unroll"), [(False, 1), (True, 1), (True, 3)])
def test_gelu(fused, unroll):
    x = normal((12, 256), np.float32)
    y = outputs(elementwise.gelu(fused, unroll, 12, 256, 6, 128), x=x)["y"]
    expected = x / (1 + np.exp(-1.595769 * (x + 0.044715 * x.astype(float) ** 3)))
    np.testing.assert_allclose(y, expected, rtol=1e-5)


@pytest.mark.parametrize("padded", [False, True])
def test_nd_to_nz(padded):
    x = normal((72, 512), np.float16)
    z = outputs(elementwise.nd_to_nz(padded, 72, 512, splits=2, tile_rows=16), x=x)["z"]
    np.testing.assert_array_equal(z, x.reshape(72, 32, 16).transpose(1, 0, 2))

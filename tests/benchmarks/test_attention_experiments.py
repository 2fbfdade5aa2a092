"""The rebuilt attention experiments compute attention, with no race."""

import csv
import sys

import numpy as np
import pytest
from ml_dtypes import bfloat16

from support import ROOT
from xasc import api

sys.path.insert(0, str(ROOT / "benchmarks"))

from experiments import fa_tail, falite


def run(text, queries, keys, dtype):
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal((n, 128)).astype(dtype) for n in (queries, keys, keys))
    result = api.run(api.parse_module(text), arguments={"q": q, "k": k, "v": v})
    weights = np.exp(q.astype(float) @ k.astype(float).T / np.sqrt(128))
    return result, weights @ v.astype(float) / weights.sum(1, keepdims=True)


@pytest.mark.parametrize(
    ("version", "fused"), [*((v, False) for v in range(6)), (8, False), (8, True)]
)
def test_falite(version, fused):
    # Enough tasks and tiles for each ring of slots to come round.
    queries, keys = (384 if version >= 5 else 256), (768 if version == 8 else 512)
    result, expected = run(falite.kernel(version, queries, keys, 1, fused), queries, keys, bfloat16)
    assert result.findings == []
    np.testing.assert_allclose(result.outputs["o"], expected, atol=3e-3)


@pytest.mark.parametrize(("layout", "keys"), [("old", 32), ("old", 224), ("new", 64), ("new", 256)])
def test_tail_study(layout, keys):
    result, expected = run(fa_tail.kernel(layout, keys, tiles=4, cores=1), 512, keys, np.float16)
    assert result.findings == []
    np.testing.assert_allclose(result.outputs["o"], expected, atol=2e-3)


def test_each_published_time_has_a_case():
    table = ROOT / "benchmarks" / "measurements.csv"
    ids = [row["id"] for row in csv.DictReader(table.read_text().splitlines())]
    timed = [i for i in ids if i.startswith(("falite.", "fa_tail.")) and i.endswith(".kernel_time")]
    cases = [*falite.cases(), *fa_tail.cases()]
    assert sorted(f"{case.name}.kernel_time" for case in cases) == sorted(timed)

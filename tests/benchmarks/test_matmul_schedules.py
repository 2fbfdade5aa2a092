"""By default the compiler's large matmuls keep up with the vendor's, in the model."""

import sys

import pytest

from support import ROOT

sys.path.insert(0, str(ROOT / "benchmarks"))

from matmul_schedules import beside


@pytest.mark.parametrize(
    ("example", "schedule"), [("matmul", "mm8k_950.one_round"), ("mx_matmul", "mx8k.basic_s2048")]
)
def test_at_most_one_percent_slower(example, schedule):
    assert beside("", example, schedule).ratio <= 1.01

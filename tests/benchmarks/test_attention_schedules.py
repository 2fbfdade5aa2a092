"""Compiled attention keeps up with the vendor's best schedule, in the timing model."""

import sys

from support import ROOT

sys.path.insert(0, str(ROOT / "benchmarks"))

from attention_schedules import our_timing, vendor_timing


def test_long_attention_is_within_one_percent_of_the_vendor():
    ours, theirs = our_timing(131_072, "flash_attention_bf16"), vendor_timing(131_072, version=8)
    assert ours.cycles <= 1.01 * theirs.cycles
    assert ours.limits[0].name == "cube"

"""Each planted fault is caught at the right widths and line, and is all that is wrong."""

import pytest

from support import EXAMPLES, failures, telling_widths
from xasc import api

FAULTS = EXAMPLES / "faults"
WIDTHS = telling_widths(256)


@pytest.mark.parametrize(
    ("name", "fails", "rule", "source", "words"),
    [
        (
            "short_fill",
            lambda n: n % 32 not in (0, 29, 30, 31),
            "uninitialised",
            "load_align %s",
            "reaches sum[0]",
        ),
        ("fill_overrun", lambda n: n == 256, "out-of-bounds", "store_align %fill", "byte 65,536"),
        ("old_copy", lambda n: True, "uninitialised", "asc.data_copy", "reaches p[16, 0]"),
        (
            "missing_barrier",
            lambda n: n % 32 != 0,
            "missing-barrier",
            "load_align %s",
            "store -> load",
        ),
    ],
)
def test_caught(name, fails, rule, source, words):
    path = FAULTS / f"{name}.mlir"
    failed = [case for case in api.check(path, sweep={"n": WIDTHS}).cases if not case.ok]
    assert [case.params["n"] for case in failed] == list(filter(fails, WIDTHS))
    finding = failed[0].findings[0]
    assert finding.rule == rule
    assert words in finding.message
    assert source in path.read_text().splitlines()[finding.position.line - 1]


def test_a_short_fill_over_stale_scores_spoils_only_the_sum():
    (case,) = api.check(FAULTS / "short_fill.mlir", sweep={"n": [40], "stale": [True]}).cases
    assert [(each.rule, each.message.split()[0]) for each in case.findings] == [
        ("mismatch", "sum[0]")
    ]


@pytest.mark.parametrize("name", ["short_fill", "fill_overrun", "missing_barrier"])
def test_compiling_keeps_the_fault_unless_it_is_a_missing_barrier(name):
    report = api.check(FAULTS / f"{name}.mlir", "asc-compile{prune=false}", {"n": [40, 256]})
    assert report.ok == (name == "missing_barrier")


def test_the_kernel_without_its_fault_is_right():
    text = (FAULTS / "missing_barrier.mlir").read_text().replace("// FAULT: asc.", "asc.")
    oracle = FAULTS / "missing_barrier.py"
    assert failures(api.check(api.parse_module(text), sweep={"n": WIDTHS}, oracle=oracle)) == []

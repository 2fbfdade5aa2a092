"""The rebuilt vector experiments compute what they should, and take about the published time."""

import csv
import sys
from statistics import mean

import numpy as np
import pytest

from support import EXAMPLES, ROOT
from xasc import api
from xasc.analysis.structure import vector_functions_in
from xasc.targets.vector_timing import VECTOR_TIMINGS
from xasc.timing.vector import VectorModel

sys.path.insert(0, str(ROOT / "benchmarks"))
from experiments import chip_in, vector_banks, vector_softmax, vector_story, vector_writer


def by_name(module):
    cases = [case for case in module.cases() if chip_in(case.name).has_registers]
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def random_ub():
    return np.random.default_rng(0).standard_normal(vector_writer.UB_ELEMENTS).astype(np.float32)


def run(source, ub, findings=()):
    result = api.run(api.parse_module(source), arguments={"ub": ub})
    assert {finding.rule for finding in result.findings} <= set(findings)
    return result.outputs["ub"]


def cycles(module):
    (vf,) = vector_functions_in(module)
    model = VectorModel(vf, VECTOR_TIMINGS["ascend950"])
    return model.time(tuple(0 if period else 256 for period in model.periods)).cycles


@by_name(vector_story)
def test_the_story_kernels_are_right(case):
    ub, (kernel, _, variant) = random_ub(), case.name.split(".")[1].rpartition("_")
    if kernel == "axpy":
        apart = 64 * vector_story.axpy_trips(variant)
        at, expected = 2 * apart, (2 * ub[:apart] + ub[apart : 2 * apart])[: 78 * 250]
    else:
        x, (axis, kind) = ub[: 78 * 256].reshape(78, 256)[:, :250], kernel.split("_")
        at, expected = vector_story.RESULT_AT // 4, getattr(x, kind)(int(axis == "row"))
    np.testing.assert_allclose(run(case.source(), ub)[at : at + expected.size], expected, atol=1e-4)


@by_name(vector_softmax)
def test_the_softmax_kernels_are_right(case):
    ub, source = random_ub(), case.source()
    if source.count("asc.barrier") == 1:
        source = source.replace("load -> store", "store -> load")
    e = np.exp(ub[: 128 * 128].reshape(128, 128))
    y = run(source, ub)[128 * 128 : 2 * 128 * 128].reshape(128, 128)
    np.testing.assert_allclose(y, e / e.sum(1, keepdims=True), rtol=1e-5)


@by_name(vector_banks)
def test_the_bank_probes_are_right(case):
    ub, number = random_ub(), int(case.name.removeprefix("bank_950.case"))
    source = case.source()
    if number in vector_banks.ADD_ADDRESSES:
        second, at = (address // 4 for address in vector_banks.ADD_ADDRESSES[number])
        source = source.replace("constant 1000 :", "constant 3 :")
        expected = ub[:4096] + ub[second : second + 4096] + 3 * (number == 8)
    elif number in (9, 10):
        ub[:256] = np.arange(256, dtype=np.uint32).view(np.float32)
        at, expected = 256, ub[256:512] + 1
    else:
        x, at = ub[:512].reshape(8, 8, 8), vector_banks.COPY_TO // 4
        expected = np.broadcast_to({13: x[:, :1], 14: x[:1]}.get(number, x), x.shape).ravel()
    # Analysis can't tell that the gather's loaded indices all differ.
    found = run(source, ub, ["missing-barrier"] * (number in (9, 10)))
    np.testing.assert_allclose(found[at : at + expected.size], expected, atol=1e-5)


def published():
    with (ROOT / "benchmarks" / "measurements.csv").open() as table:
        return {row["id"]: float(row["value"]) for row in csv.DictReader(table)}


def test_the_a2s_probes_stand_in_about_the_published_ratios():
    measured, ticks_per_cycle = published(), []
    for number, places in vector_banks.A2_ADDS.items():
        timing = api.profile(api.parse_module(vector_banks.add_repeats(*places))).timing
        ticks = measured[f"bank_a2.case{number}.time_1000_runs"]
        ticks_per_cycle.append(ticks / timing.vector_calls[0][1].cycles)
    assert ticks_per_cycle == pytest.approx([mean(ticks_per_cycle)] * 8, rel=0.12)


def test_the_story_is_modelled_within_five_percent():
    measured = published()
    errors = [
        abs(cycles(api.parse_module(case.source())) / measured[f"{case.name}.vec_cycles"] - 1)
        for case in vector_story.cases()
    ]
    assert len(errors) == 16
    assert mean(errors) <= 0.05


def test_the_flat_loop_is_much_slower_than_the_nest():
    flat, nest = (
        cycles(api.compile(EXAMPLES / "softmax_flat.mlir", passes).module)
        for passes in ("", "asc-nest-loops,asc-lower-loops")
    )
    assert flat >= 1.5 * nest

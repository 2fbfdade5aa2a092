"""The cycle model of vector functions against the published experiments on Ascend 950."""

import argparse
import csv
from dataclasses import replace
from functools import cache
from math import log, log1p
from pathlib import Path
from statistics import geometric_mean, mean

from experiments import elementwise, matmuls, vector_banks, vector_softmax, vector_story

from xasc import api
from xasc.frontend.mlir import entry_function
from xasc.targets.vector_timing import VECTOR_TIMINGS
from xasc.timing.kernel import KernelModel
from xasc.timing.vector import VectorModel

TIMING = VECTOR_TIMINGS["ascend950"]
CLOCK_MHZ = 1650
FITTED = {"release_cycles": 1, "call_cycles": 2, "loop_entry_cycles": 0.25, "barrier_cycles": 2}
"""Each constant, and the step in which the fit moves it."""
CORES = {"add_950.case1": 1, "add_950": 64, "gelu": 64, "nd2nz_950": 64, "mm_relu": 56}
"""Over which a `vec_time` is a mean."""
_TICKS = "time_1000_runs"
_ROBUST_ERROR = 0.08
"""A row that is further off than this counts less and less, so that a miss bends nothing."""


def family_of(row_id):
    """What is left out together: an experiment, or all forms of one kernel of `vf_story`."""
    experiment, variant, _ = row_id.split(".")
    return variant.rpartition("_")[0] if experiment == "vf_story" else experiment


@cache
def _measured():
    with Path(__file__).with_name("measurements.csv").open(newline="") as file:
        return {
            row["id"]: float(row["value"])
            for row in csv.DictReader(file)
            if row["id"].endswith((".vec_cycles", ".vec_time", _TICKS)) and not row["flag"]
        }


@cache
def _calls():
    """For each row, every call of a vector function in its kernel, and its share in the figure."""
    modules = vector_story, vector_softmax, vector_banks, elementwise, matmuls
    cases = {case.name: case for module in modules for case in module.cases()}
    found = {}
    for row_id in _measured():
        name, _, metric = row_id.rpartition(".")
        if name in cases:
            model = KernelModel(entry_function(api.parse_module(cases[name].source())))
            scale = 1
            if metric == "vec_time":
                scale = CLOCK_MHZ * (CORES.get(name) or CORES[family_of(row_id)])
            found[row_id] = [
                (node.op, node.numbers, count / scale)
                for node, count in model.workload({}, {}).counts.items()
                if node.op in model.vector_models
            ]
    return found


def _cycles(row_id, timing):
    calls = _calls()[row_id]
    models = {vf: VectorModel(vf, timing) for vf in {vf for vf, _, _ in calls}}
    return sum(share * models[vf].time(values).cycles for vf, values, share in calls)


def _in_ticks(figures):
    """The rate of the probes' counter is not stated, so only their ratios are compared."""
    probes = [row_id for row_id in figures if row_id.endswith(_TICKS)]
    if not probes:
        return figures
    rate = geometric_mean(_measured()[row_id] / figures[row_id] for row_id in probes)
    return figures | {row_id: figures[row_id] * rate for row_id in probes}


def rows(timing):
    figures = _in_ticks({row_id: _cycles(row_id, timing) for row_id in _calls()})
    return [{"id": i, "measured": _measured()[i], "modelled": x} for i, x in figures.items()]


@cache
def _figures(constants):
    timing = replace(TIMING, **dict(zip(FITTED, constants, strict=True)))
    return {row["id"]: row["modelled"] for row in rows(timing)}


def fit(without=None):
    """Steps one constant at a time while that helps the rows of all other families."""

    def loss(constants):
        return sum(
            log1p((log(figure / _measured()[row_id]) / _ROBUST_ERROR) ** 2)
            for row_id, figure in _figures(constants).items()
            if family_of(row_id) != without
        )

    best = tuple(getattr(TIMING, name) for name in FITTED)
    while True:
        near = [
            (*best[:position], best[position] + change, *best[position + 1 :])
            for position, step in enumerate(FITTED.values())
            for change in (step, -step, 2 * step, -2 * step)
            if best[position] + change >= 0
        ]
        if (better := min((best, *near), key=loss)) == best:
            return best
        best = better


def left_out():
    """Each row, as modelled with constants that are fitted without its family."""
    fits = {family: fit(family) for family in dict.fromkeys(map(family_of, _calls()))}
    return {row_id: _figures(fits[family_of(row_id)])[row_id] for row_id in _calls()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true", help="print the constants that fit best")
    parser.add_argument("--leave-out", action="store_true", help="refit without each family")
    options = parser.parse_args()
    if options.fit:
        print(dict(zip(FITTED, fit(), strict=True)))
        return
    unseen, errors = left_out() if options.leave_out else {}, {}
    for row in rows(TIMING):
        row_id, measured, modelled = row.values()
        errors.setdefault(row_id.split(".")[0], []).append(
            abs(unseen.get(row_id, modelled) / measured - 1)
        )
        last = f" {unseen[row_id] / measured - 1:+7.1%}" if unseen else ""
        print(f"{row_id:44} {measured:12,.6g} {modelled:12,.6g} {modelled / measured - 1:+7.1%}{last}")
    for experiment, each in errors.items():
        print(f"{experiment}: mean error {mean(each):.1%}{' if left out' * options.leave_out}")


if __name__ == "__main__":
    main()

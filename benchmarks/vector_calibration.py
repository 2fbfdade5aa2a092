"""The cycle model of vector functions against the published experiments.

Run alone it covers the Ascend 950. calibration.py prints the rows of the A2.
"""

import argparse
import csv
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import geometric_mean, mean

import numpy as np
from experiments import chip_in, elementwise, matmuls, vector_banks, vector_softmax, vector_story
from fitting import Constant, Fit

from xasc import api
from xasc.frontend.mlir import entry_function
from xasc.targets.chips import ASCEND_950
from xasc.targets.rates import RATES
from xasc.targets.vector_timing import VECTOR_TIMINGS
from xasc.timing.kernel import KernelModel
from xasc.timing.vector import VectorModel

TIMING = VECTOR_TIMINGS["ascend950"]
FITTED = (
    Constant("release_cycles", 10, 12),
    Constant("call_cycles", 35, 20),
    Constant("loop_entry_cycles", 2, 4),
    Constant("barrier_cycles", 10, 12),
)
CORES = {"add_950.case1": 1, "add_a2.case1": 1, "mm_relu": 56}
"""Over which a `vec_time` is a mean, if not over all."""
FLAT = Path(__file__).parent.parent / "examples" / "softmax_flat.mlir"
_TICKS = "time_1000_runs"
_UNITS = {"vec_cycles": "cycles", "vec_time": "µs", _TICKS: "ticks"}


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
            if row["id"].rpartition(".")[2] in _UNITS and not row["flag"]
        }


def _calls(chip_name=ASCEND_950.name):
    return _find_calls(chip_name)


@cache
def _find_calls(chip_name):
    """For each row, every call of a vector function in its kernel, and its share in the figure."""
    modules = vector_story, vector_softmax, vector_banks, elementwise, matmuls
    cases = {case.name: case for module in modules for case in module.cases()}
    found = {}
    for row_id in _measured():
        name, _, metric = row_id.rpartition(".")
        if name in cases and (chip := chip_in(name)).name == chip_name:
            model = KernelModel(entry_function(api.parse_module(cases[name].source())))
            scale = 1
            if metric == "vec_time":
                cores = CORES.get(name) or CORES.get(family_of(row_id), chip.vector_cores)
                scale = RATES[chip_name].clock_mhz * cores
            found[row_id] = [
                (node.op, model.vector_models[node.op], node.numbers, count / scale)
                for node, count in model.workload({}, {}).counts.items()
                if node.op in model.vector_models
            ]
    return found


def _cycles(row_id, timing):
    """With `timing` in place of the chip's own constants."""
    calls = _calls(chip_in(row_id).name)[row_id]
    models = {vf: model for vf, model, _, _ in calls}
    models |= {vf: VectorModel(vf, timing) for vf in models if timing}
    return sum(share * models[vf].time(values).cycles for vf, _, values, share in calls)


def _in_ticks(figures):
    """The rate of the probes' counter is not stated, so only their ratios are compared."""
    probes = [row_id for row_id in figures if row_id.endswith(_TICKS)]
    if not probes:
        return figures
    rate = geometric_mean(_measured()[row_id] / figures[row_id] for row_id in probes)
    return figures | {row_id: figures[row_id] * rate for row_id in probes}


def rows(timing=None, chip_name=ASCEND_950.name):
    figures = _in_ticks({row_id: _cycles(row_id, timing) for row_id in _calls(chip_name)})
    return [{"id": i, "measured": _measured()[i], "modelled": x} for i, x in figures.items()]


def _figures(constants):
    return [row["modelled"] for row in rows(replace(TIMING, **constants))]


def _weights(without=None):
    """Each family counts the same, however many rows it has."""
    families = list(map(family_of, _calls()))
    return np.array([(family != without) / families.count(family) for family in families])


def _fit():
    return Fit(FITTED, [_measured()[row_id] for row_id in _calls()], _figures)


def fitted():
    fit, constants = _fit(), {each.name: each.prior for each in FITTED}
    for _ in range(3):
        constants = fit.improve(constants, fit.slopes(constants), _weights(), 2)
    return constants


def left_out():
    """Each row, as modelled with constants that are fitted without its family."""
    fit, constants = _fit(), {each.name: getattr(TIMING, each.name) for each in FITTED}
    slopes, found = fit.slopes(constants), {}
    for family in dict.fromkeys(map(family_of, _calls())):
        figures = _figures(fit.improve(constants, slopes, _weights(family), 2))
        found |= {i: x for i, x in zip(_calls(), figures, strict=True) if family_of(i) == family}
    return found


def flat_and_nest():
    """A full tile of the softmax step whose loop takes `i >> 3`, as written and once nested."""
    for passes in ("", "asc-nest-loops,asc-lower-loops"):
        timing = api.profile(FLAT, passes, {"n": 256}).timing
        yield sum(time.cycles * count for _, time, count in timing.vector_calls)


def _error(figures, row_id):
    return figures[row_id] / _measured()[row_id] - 1


def _number(value):
    return f"{value:,.{0 if value >= 300 else 2}f}"


def print_rows(columns):
    print(f"| Row | Unit | Measured | Modelled | {' | '.join(columns)} |")
    print("|---|---|" + "--:|" * (2 + len(columns)))
    for row_id, modelled in columns["Error"].items():
        name, _, metric = row_id.rpartition(".")
        cells = [f"`{name}`", _UNITS[metric], _number(_measured()[row_id]), _number(modelled)]
        cells += (f"{_error(figures, row_id):+.1%}" for figures in columns.values())
        print(f"| {' | '.join(cells)} |")


def print_means(columns):
    experiments = {}
    for row_id in _calls():
        experiments.setdefault(f"`{row_id.split('.')[0]}`", []).append(row_id)
    for name, ids in (experiments | {"all": list(_calls())}).items():
        means = (
            f"mean {title.lower()} {mean(abs(_error(figures, i)) for i in ids):.1%}"
            for title, figures in columns.items()
        )
        print(f"- {name}, {len(ids)} rows: {', '.join(means)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fit", action="store_true", help="print the constants that fit best")
    parser.add_argument("--leave-out", action="store_true", help="refit without each family")
    options = parser.parse_args()
    if options.fit:
        print(*(f"{name} = {value:.3g}" for name, value in fitted().items()), sep="\n")
        return
    columns = {"Error": {row["id"]: row["modelled"] for row in rows(TIMING)}}
    if options.leave_out:
        columns["Error if left out"] = left_out()
    print_rows(columns)
    print()
    print_means(columns)
    flat, nest = flat_and_nest()
    print(f"- flat loop: {flat:,.0f} cycles; nest: {nest:,.0f}; ratio {flat / nest:.2f}")


if __name__ == "__main__":
    main()

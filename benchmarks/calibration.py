"""The timing model against the published experiments.

With no option it prints the tables of docs/calibration.md.
"""

import argparse
import csv
import json
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from statistics import mean, median

import numpy as np
import vector_calibration
from experiments import chip_in, copies, elementwise, experiment_of, fa_tail, falite, matmuls
from fitting import Constant, Fit

from xasc import api
from xasc.api.profiling import Profiler
from xasc.frontend.mlir import entry_function
from xasc.targets.chips import CHIPS
from xasc.targets.rates import RATES

FITTED = {
    "ascend950": (
        Constant("miss_cycles", 500, 100),
        Constant("write_back_cost", 1, 0.15),
        Constant("hbm_row_bytes", 0, 16),
        Constant("missed_row_cycles", 5, 2),
        Constant("contention_cycles", 0.25, 0.1),
        Constant("merge_cycles", 0.1, 0.1),
        Constant("mmad_call_cycles", 5, 2),
        Constant("flag_cycles", 10, 30),
        Constant("cross_flag_cycles", 100, 100),
        Constant("scalar_access_cycles", 4, 4),
    ),
    "ascend910b": (
        Constant("launch_cycles", 25_000, 8000),
        Constant("write_back_cost", 1, 0.15),
        Constant("hbm_row_bytes", 0, 16),
        Constant("split_cost", 0, 0.5),
        Constant("miss_slowdown", 2.2, 0.3),
        Constant("same_line_cycles", 0.25, 0.15),
        Constant("scalar_access_cycles", 8, 4),
    ),
}
PIPE_METRICS = {
    "m": "mac_time",
    "mte1": "mte1_time",
    "mte2": "mte2_time",
    "mte3": "mte3_time",
    "fix": "fixpipe_time",
    "s": "scalar_time",
}
BELOW_FLOOR = [f"fa_tail.{layout}{keys}" for layout in ("old", "new") for keys in (32, 64, 128)]
"""As rebuilt, these need more time in HBM than they took in all. So they are rebuilt wrongly."""


def measurements():
    with Path(__file__).with_name("measurements.csv").open(newline="") as file:
        return list(csv.DictReader(file))


class Kernels:
    """Every rebuilt kernel of one chip, traced once."""

    def __init__(self, chip="ascend950"):
        self.chip, rows = chip, measurements()
        self.values = {row["id"]: float(row["value"]) for row in rows}
        cases = [
            case for m in (copies, elementwise, matmuls, falite, fa_tail) for case in m.cases()
        ]
        flagged = {row["id"].removesuffix(".kernel_time") for row in rows if row["flag"]}
        self.left_out = dict.fromkeys(BELOW_FLOOR, "not scored: below HBM's floor")
        cases = [
            case for case in cases if case.name not in flagged and chip_in(case.name).name == chip
        ]
        self.workloads = {case.name: self._workload(case) for case in cases}
        self.scored = [name for name in self.workloads if name not in self.left_out]

    @staticmethod
    def _workload(case):
        module = api.compile(api.parse_module(case.source()), case.passes).module
        return Profiler(entry_function(module), None, case.arguments, case.shapes).workload({})

    def measured(self, name):
        return self.values[f"{name}.kernel_time"]

    def modelled(self, names, constants=None):
        rates = replace(RATES[self.chip], **(constants or {}))
        return [self.workloads[name].time(rates).time_us for name in names]

    def _fit(self):
        measured = list(map(self.measured, self.scored))
        return Fit(
            FITTED[self.chip], measured, lambda constants: self.modelled(self.scored, constants)
        )

    def fitted(self):
        fit, constants = self._fit(), {each.name: each.prior for each in FITTED[self.chip]}
        for _ in range(3):
            constants = fit.improve(constants, fit.slopes(constants), np.ones(len(self.scored)), 2)
        return constants

    def unseen(self):
        """Each row, as modelled with constants that are fitted without its experiment."""
        fit, constants = (
            self._fit(),
            {each.name: getattr(RATES[self.chip], each.name) for each in FITTED[self.chip]},
        )
        slopes, found = fit.slopes(constants), {}
        for experiment in dict.fromkeys(map(experiment_of, self.scored)):
            weights = np.array([experiment_of(name) != experiment for name in self.scored], float)
            names = [name for name in self.scored if experiment_of(name) == experiment]
            times = self.modelled(names, fit.improve(constants, slopes, weights, 2))
            found |= zip(names, times, strict=True)
        return found


def comparable_pairs(names):
    """Variants of one experiment that do the same work."""

    def task(name):
        experiment, variant = name.split(".")[:2]
        sizes = {"fa_tail": variant[3:], "falite": variant.endswith("_32k")}
        return experiment, sizes.get(experiment), name == "mm_relu.relu"

    return [(a, b) for a, b in combinations(names, 2) if task(a) == task(b)]


def order_line(measured, modelled):
    pairs = [
        (a, b)
        for a, b in comparable_pairs(measured)
        if max(measured[a], measured[b]) > 1.1 * min(measured[a], measured[b])
        and experiment_of(a) != "mm1k"
    ]
    wrong = [
        f"{a} and {b}"
        for a, b in pairs
        if (measured[a] - measured[b]) * (modelled[a] - modelled[b]) <= 0
    ]
    return f"{len(pairs) - len(wrong)} of {len(pairs)} pairs in the right order" + "".join(
        f"; not {pair}" for pair in wrong
    )


def summary(measured, modelled):
    errors = [abs(modelled[name] / measured[name] - 1) for name in modelled]
    close = sum(error <= 0.2 for error in errors)
    return (
        f"{len(errors)} rows, median error {median(errors):.1%}, mean {mean(errors):.1%}, "
        f"{close} within 20% ({close / len(errors):.0%})"
    )


def print_table(measured, modelled, unseen, notes):
    print("| Row | Measured, µs | Modelled, µs | Error | Error if unseen |")
    print("|---|--:|--:|--:|--:|")
    for name, value in measured.items():
        last = notes.get(name) or (f"{unseen[name] / value - 1:+.1%}" if name in unseen else "")
        error = modelled[name] / value - 1
        shown = f"**{error:+.1%}**" if abs(error) > 0.2 else f"{error:+.1%}"
        print(f"| {name} | {value:,.1f} | {modelled[name]:,.1f} | {shown} | {last} |")
    print()


def print_pipes(kernels):
    """Busy times are not fitted, so they test the mechanisms."""
    errors = {}
    for name in kernels.scored:
        timing = kernels.workloads[name].time()
        for pipe, metric in PIPE_METRICS.items():
            if (busy_us := kernels.values.get(f"{name}.{metric}")) and pipe in timing.busy_cycles:
                modelled_us = timing.busy_cycles[pipe] / timing.clock_mhz
                errors.setdefault(pipe, []).append(modelled_us / busy_us - 1)
    print("\n| Pipe | Rows | Median error | Least | Most |\n|---|--:|--:|--:|--:|")
    for pipe, each in errors.items():
        spread = f"{median(map(abs, each)):.0%} | {min(each):+.0%} | {max(each):+.0%}"
        print(f"| {pipe} | {len(each)} | {spread} |")


def json_rows(chip):
    kernels = Kernels(chip)
    rows = [
        {"id": f"{name}.kernel_time", "measured": kernels.measured(name), "modelled": time_us}
        for name, time_us in zip(kernels.scored, kernels.modelled(kernels.scored), strict=True)
    ]
    return [*rows, *vector_calibration.rows(chip_name=chip)]


def print_report(chip, leaves_out):
    kernels = Kernels(chip)
    names = list(kernels.workloads)
    measured = {name: kernels.measured(name) for name in names}
    modelled = dict(zip(names, kernels.modelled(names), strict=True))
    unseen = kernels.unseen() if leaves_out else {}
    print_table(measured, modelled, unseen, kernels.left_out)
    print("scored:", summary(measured, {name: modelled[name] for name in kernels.scored}))
    if len(kernels.scored) < len(names):
        print("with those that are left out:", summary(measured, modelled))
    if unseen:
        print("each experiment unseen:", summary(measured, unseen))
    print(order_line(measured, modelled))
    print_pipes(kernels)
    if not CHIPS[chip].has_registers:
        rows = vector_calibration.rows(chip_name=chip)
        print()
        vector_calibration.print_rows({"Error": {row["id"]: row["modelled"] for row in rows}})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chip", choices=FITTED, help="only this one (default: each in turn)")
    parser.add_argument("--json", action="store_true", help="print the scored rows")
    parser.add_argument("--fit", action="store_true", help="print the constants that fit best")
    parser.add_argument("--leave-out", action="store_true", help="refit without each experiment")
    options = parser.parse_args()
    chips = [options.chip] if options.chip else list(FITTED)
    if options.json:
        print(json.dumps([row for chip in chips for row in json_rows(chip)], indent=1))
        return
    for chip in chips:
        print(f"\n## {chip}\n")
        if options.fit:
            print(*(f"{name} = {x:.4g}" for name, x in Kernels(chip).fitted().items()), sep="\n")
        else:
            print_report(chip, options.leave_out)


if __name__ == "__main__":
    main()

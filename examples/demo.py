"""The three tail strategies side by side, from the one source softmax_tail.mlir."""

import sys
from pathlib import Path
from statistics import mean

from xasc import api
from xasc.analysis.buffers import place_buffers, used_bytes
from xasc.api.oracle import Oracle
from xasc.api.profiling import Profiler
from xasc.frontend.mlir import entry_function

SOURCE = Path(__file__).with_name("softmax_tail.mlir")
STRATEGIES = {
    "prune=false pack=strips": "vendor, old",
    "pack=groups": "vendor, new",
    "pack=split": "default",
}
WIDTHS = range(1, 257)
TAIL_WIDTHS = range(1, 32)
SHOWN_WIDTHS = (1, 9, 33, 100, 200, 256)


def column(options):
    compiled = api.compile(SOURCE, f"asc-compile{{{options}}}").module
    report = api.check(compiled, sweep={"n": WIDTHS}, oracle=SOURCE.with_suffix(".py"))
    counts = {case.params["n"]: case.statistics for case in report.cases}
    tail_mean = mean(counts[n].loop_instructions for n in TAIL_WIDTHS)
    buffers = place_buffers(entry_function(compiled))
    profiler = Profiler(entry_function(compiled), Oracle(report.oracle))
    cycles = {n: profiler.time({"n": n}).cycles for n in {*SHOWN_WIDTHS, *TAIL_WIDTHS}}
    return report.ok, {
        "": STRATEGIES[options],
        "asc-compile{...}": options,
        "correct for n = 1..256": "yes" if report.ok else "NO",
        **{f"modelled cycles, n = {n}": f"{cycles[n]:,.0f}" for n in SHOWN_WIDTHS},
        "modelled cycles, mean of n = 1..31": f"{mean(cycles[n] for n in TAIL_WIDTHS):,.1f}",
        **{
            f"vector instructions, n = {n}": f"{counts[n].vector_instructions:,}"
            for n in SHOWN_WIDTHS
        },
        "in loops, mean of n = 1..31": f"{tail_mean:,.1f}",
        "UB bytes for P": f"{next(b.size_bytes for b in buffers if b.name == 'p_ub'):,}",
        "UB bytes in all": f"{used_bytes(buffers, 'ub'):,}",
        "bank-conflict cycles (modelled)": str(
            sum(c.bank_conflict_cycles for c in counts.values())
        ),
        "Software Loops": str(counts[256].software_loops),
    }


def main():
    verdicts, columns = zip(*map(column, STRATEGIES), strict=True)
    for label in columns[0]:
        cells = (each[label].rjust(max(map(len, each.values())) + 3) for each in columns)
        print(label.ljust(max(map(len, columns[0]))) + "".join(cells))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())

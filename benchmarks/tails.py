"""Modelled cycles of the softmax step under each tail strategy, at every width.

Each figure is given for the vector function alone, and for the whole step with its copies.
"""

import argparse
from itertools import groupby
from pathlib import Path
from statistics import mean

from xasc import api
from xasc.api.profiling import Profiler
from xasc.frontend.mlir import entry_function

EXAMPLES = Path(__file__).parent.parent / "examples"
STRATEGIES = {
    "strips": "asc-compile{prune=false pack=strips}",
    "groups": "asc-compile{pack=groups}",
    "split": "asc-compile",
}
STEPS = {
    "softmax_tail": (256, {}),
    "softmax_tail_128": (128, {}),
    "softmax_tail_224": (224, {}),
    "softmax_tail_bf16": (256, {}),
    "softmax_tail_causal": (256, {"line": 0}),
    "softmax_tail_rows": (256, {"rows": 64}),
}
"""The width of each example's tile, and its other arguments."""
NARROW = 31


def timings(example, pipeline):
    width, arguments = STEPS[example]
    module = api.compile(EXAMPLES / f"{example}.mlir", pipeline).module
    profiler = Profiler(entry_function(module), arguments={"scale": 1.0})
    return [profiler.time({"n": n, **arguments}) for n in range(1, width + 1)]


def vector_cycles(timing):
    return sum(time.cycles * count for _, time, count in timing.vector_calls)


def as_ranges(numbers):
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda x: x[1] - x[0]))
    return ", ".join(f"{run[0]}..{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def print_table(title, cycles, every_width):
    widths = range(1, len(cycles["split"]) + 1)
    print(f"{title:38}" + "".join(f"{name:>10}" for name in cycles))
    for n in widths if every_width else [n for n in widths if n in (1, 9, 33, 100, widths[-1])]:
        print(f"{f'n = {n}':38}" + "".join(f"{each[n - 1]:10,.0f}" for each in cycles.values()))
    for last in (NARROW, widths[-1]):
        means = "".join(f"{mean(each[:last]):10,.1f}" for each in cycles.values())
        print(f"{f'mean of n = 1..{last}':38}{means}")
    for name in ("strips", "groups"):
        pairs = zip(widths, cycles["split"], cycles[name], strict=True)
        lost = {n: ours / theirs - 1 for n, ours, theirs in pairs if ours > theirs}
        where = f"n = {as_ranges(lost)}, by up to {max(lost.values()):.1%}" if lost else "no width"
        print(f"split is slower than {name} at {where}")
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--example", choices=STEPS, help="only this one")
    parser.add_argument("--all", action="store_true", help="print every width")
    options = parser.parse_args()
    for example in [options.example] if options.example else STEPS:
        found = {name: timings(example, pipeline) for name, pipeline in STRATEGIES.items()}
        for part, cycles_of in (
            ("vector function", vector_cycles),
            ("whole step", lambda t: t.cycles),
        ):
            cycles = {name: list(map(cycles_of, each)) for name, each in found.items()}
            print_table(f"{example}: {part}", cycles, options.all)


if __name__ == "__main__":
    main()

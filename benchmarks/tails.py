"""Modelled cycles of the softmax step's vector function under each tail strategy, at every width."""

import argparse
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


def vector_cycles(example, pipeline, widths, **arguments):
    module = api.compile(EXAMPLES / f"{example}.mlir", pipeline).module
    profiler = Profiler(entry_function(module), arguments={"scale": 1.0})
    times = [profiler.time({"n": n, **arguments}) for n in widths]
    return [sum(time.cycles * count for _, time, count in each.vector_calls) for each in times]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--example", default="softmax_tail")
    parser.add_argument("--width", type=int, default=256, help="of the example's tile")
    parser.add_argument("--all", action="store_true", help="print every width")
    options = parser.parse_args()
    widths = range(1, options.width + 1)
    cycles = {name: vector_cycles(options.example, p, widths) for name, p in STRATEGIES.items()}
    shown = widths if options.all else [n for n in (1, 9, 33, 100, 200, 256) if n in widths]
    print(f"{'':20}" + "".join(f"{name:>10}" for name in cycles))
    for n in shown:
        print(f"{f'n = {n}':20}" + "".join(f"{each[n - 1]:10,.0f}" for each in cycles.values()))
    for last in (31, options.width):
        means = "".join(f"{mean(each[:last]):10,.1f}" for each in cycles.values())
        print(f"{f'mean of n = 1..{last}':20}{means}")
    for name in ("strips", "groups"):
        pairs = zip(widths, cycles["split"], cycles[name], strict=True)
        slower = [n for n, ours, theirs in pairs if ours > theirs]
        print(f"split is slower than {name} at: {', '.join(map(str, slower)) or 'no width'}")


if __name__ == "__main__":
    main()

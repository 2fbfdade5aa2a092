"""Plots the modelled cycles of the three tail strategies at every width.

Usage: python docs/draw_tail_cycles.py [FOLDER [STEP]]
"""

import sys
from pathlib import Path

from xasc import api
from xasc.cli.pages import page
from xasc.cli.plots import Plot, Series

HERE = Path(__file__).parent
STRATEGIES = {
    "asc-compile{prune=false pack=strips}": "the vendor's old kernel",
    "asc-compile{pack=groups}": "the vendor's new kernel",
    "asc-compile{pack=split}": "the default",
}

if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else HERE
    widths = range(1, 257, int(sys.argv[2]) if len(sys.argv) > 2 else 1)
    source = HERE.parent / "examples/softmax_tail.mlir"
    report = api.compare(source, list(STRATEGIES), {"n": widths})
    if not report.ok:
        sys.exit("a strategy is wrong; xasc check says where")
    series = [
        Series(
            f"{each.pipeline}: {STRATEGIES[each.pipeline]}", at, [t.cycles for t in each.timings]
        )
        for at, each in enumerate(report.contenders)
    ]
    title = "Modelled cycles of one softmax step on the Ascend 950"
    plot = Plot(title, "n, the real columns among 256", widths, series, width=760)
    (folder / "tail-cycles.svg").write_bytes(page("plot.svg", plot=plot))

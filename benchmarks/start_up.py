"""`xasc-opt` beside stock `xdsl-opt`, as whole processes that read and print one small file."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from processes import COST_HEADINGS, XASC, cost_of, median_of

ROUNDS = 15
TARGET = 1.5
SOURCE = """
func.func @sum_of_squares(%x: memref<64xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %zero = arith.constant 0.0 : f32
  %total = scf.for %i = %c0 to %c64 step %c1 iter_args(%sum = %zero) -> (f32) {
    %value = memref.load %x[%i] : memref<64xf32>
    %square = arith.mulf %value, %value : f32
    %next = arith.addf %sum, %square : f32
    scf.yield %next : f32
  }
  func.return %total : f32
}
"""
STOCK = """
from importlib import metadata
found = metadata.entry_points
metadata.entry_points = lambda **by: [each for each in found(**by) if each.name != "xasc"]

import sys
from xdsl.tools.xdsl_opt import main
main()
assert "xasc" not in sys.modules
"""
"""`xdsl-opt` as it is where our plug-in is not installed."""


def main():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Installed packages have their bytecode.
    tools = {"xasc-opt": [XASC.with_name("xasc-opt")], "xdsl-opt": [sys.executable, "-c", STOCK]}
    with TemporaryDirectory() as folder:
        (file := Path(folder) / "small.mlir").write_text(SOURCE)
        rounds = [[cost_of([*tool, file]) for tool in tools.values()] for _ in range(1 + ROUNDS)]
    ours, stock = costs = list(map(median_of, zip(*rounds[1:], strict=True)))
    print(f"Start-up on a small file, median of {ROUNDS} interleaved rounds")
    print(f"{'':10}{COST_HEADINGS}")
    for name, cost in zip(tools, costs, strict=True):
        print(f"{name:10}{cost}")
    ratio = ours.cpu_seconds / stock.cpu_seconds
    verdict = "met" if ratio <= TARGET else "MISSED"
    print(f"{ratio:.2f} times the CPU time; target {TARGET}: {verdict}")


if __name__ == "__main__":
    main()

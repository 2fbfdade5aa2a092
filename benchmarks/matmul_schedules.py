"""Tables what `asc-compile` makes of matmuls by default, beside the vendor's schedules.

All times are modelled. Our kernels take their shapes at run time.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from experiments.matmuls import SCHEDULES, matmul
from experiments.schedule import Schedule

from xasc import api
from xasc.timing.results import Timing

EXAMPLES = Path(__file__).parent.parent / "examples"

AS_THE_VENDOR = """
!matrix = tensor<?x?xf16>
func.func @matmul(%a: !matrix, %b: !matrix) -> !matrix {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f16
  %m = tensor.dim %a, %c0 : !matrix
  %n = tensor.dim %b, %c0 : !matrix
  %empty = tensor.empty(%m, %n) : !matrix
  %zeros = linalg.fill ins(%zero : f16) outs(%empty : !matrix) -> !matrix
  %c = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
      affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : !matrix, !matrix) outs(%zeros : !matrix) -> !matrix
  return %c : !matrix
}
"""


class Row(NamedTuple):
    product: str
    ours: Timing
    schedule: str
    theirs: Timing

    @property
    def ratio(self) -> float:
        return self.ours.cycles / self.theirs.cycles


def _vendor(schedule: Schedule) -> Timing:
    return api.profile(api.parse_module(matmul(schedule))).timing


def _example(name: str, like: Schedule) -> Timing:
    sizes = {"m": like.m, "n": like.n, "k": like.k}
    return api.profile(EXAMPLES / f"{name}.mlir", "asc-compile", sizes).timing


def beside(product: str, example: str, schedule: str) -> Row:
    return Row(
        product, _example(example, SCHEDULES[schedule]), schedule, _vendor(SCHEDULES[schedule])
    )


def rows() -> Iterator[Row]:
    yield (f16 := beside("`matmul`, 8192³", "matmul", "mm8k_950.one_round"))
    best = SCHEDULES[f16.schedule]
    theirs = _vendor(replace(best, result="f32", b_layout="kn"))
    yield f16._replace(
        product="The same; theirs too gives f32 and takes B as [K, N]", theirs=theirs
    )
    shapes = {"a": (best.m, best.k), "b": (best.n, best.k)}
    ours = api.profile(api.parse_module(AS_THE_VENDOR), "asc-compile", shapes=shapes).timing
    yield f16._replace(product="Ours too gives f16 and takes B as [N, K]", ours=ours)
    yield beside("`mx_matmul`, 8192³", "mx_matmul", "mx8k.basic_s2048")
    yield beside("`mx_matmul`, 8448 x 12288 x 4096", "mx_matmul", "mx_pingpong.double")
    yield beside("`mx_matmul`, 128 x 4096 x 8192", "mx_matmul", "mx_scale.s8192")


def _cell(timing: Timing) -> str:
    share = next(limit.share for limit in timing.limits if limit.name == "cube")
    return f"{timing.time_us:,.1f} ({share:.1%})"


def main() -> None:
    print("| Product, M x N x K | Ours, µs (of cube peak) | The vendor's | Its schedule | Ratio |")
    print("|---|---|---|---|---|")
    for row in rows():
        cells = row.product, _cell(row.ours), _cell(row.theirs), f"`{row.schedule}`"
        print(f"| {' | '.join(cells)} | {row.ratio:.3f} |")


if __name__ == "__main__":
    main()

"""What the shape of its rows makes a copy to or from GM cost, before any address is known.

The figures are rough cycles for each byte, with all cores at work and the bytes in L2. They serve
to rank layouts; `timing/` models whole kernels.
"""

from dataclasses import dataclass
from math import gcd
from typing import NamedTuple

from ..dialects.layout import align_up
from ..dialects.memory import GLOBAL_MEMORY
from ..targets.chips import Chip
from ..targets.rates import RATES

Route = tuple[str, str]
TO_UB, FROM_UB = (GLOBAL_MEMORY, "ub"), ("ub", GLOBAL_MEMORY)
TO_L1, FROM_L0C = (GLOBAL_MEMORY, "l1"), ("l0c", GLOBAL_MEMORY)


@dataclass(frozen=True)
class TiledRows:
    """The rows of a matrix, which copies take in pieces of at most `piece_bytes`."""

    length_bytes: int
    pitch_bytes: int
    piece_bytes: int

    @property
    def run_bytes(self) -> int:
        return min(self.length_bytes, self.piece_bytes)

    @property
    def is_one_run(self) -> bool:
        return self.run_bytes == self.pitch_bytes


class Cost(NamedTuple):
    """A copy takes the greater of these. All copies of a core share its way to L2."""

    pipe_cycles: float
    l2_cycles: float


class CopyCosts:
    def __init__(self, chip: Chip):
        self._chip, self.rates = chip, RATES[chip.name]

    def _of_runs(self, route: Route, run_bytes: int, grain_bytes: int, sharers: int = 1) -> Cost:
        """Runs start at any multiple of `grain_bytes`, and `sharers` ask for each at once."""
        rates, chip = self.rates, self._chip
        size: int = rates.request_size_bytes(run_bytes)
        grain = gcd(grain_bytes, size)
        slowdown = 1 + (1 - grain / size) * (1 / rates.misaligned_share - 1)
        requests = max(align_up(run_bytes, grain) + size - grain, run_bytes * slowdown) / size
        cores = chip.vector_cores if "ub" in route else chip.cube_cores
        on_route = rates.request_bytes / (rates.routes[route].bytes_per_cycle * cores)
        in_l2 = size * (rates.l2_write_cost if route[1] == GLOBAL_MEMORY else 1)
        queued = (sharers - 1) * rates.same_line_cycles / cores
        per_byte = requests / run_bytes
        return Cost(on_route * per_byte, (in_l2 / rates.l2_bytes_per_cycle + queued) * per_byte)

    def of_rows(self, route: Route, rows: TiledRows, sharers: int = 1) -> Cost:
        if rows.is_one_run:
            return self._of_runs(route, self.rates.request_bytes, 0, sharers)
        step_bytes = rows.piece_bytes if rows.piece_bytes < rows.length_bytes else 0
        return self._of_runs(route, rows.run_bytes, gcd(rows.pitch_bytes, step_bytes), sharers)

    def of_sweep(self, run_bytes: int = 0, grain_bytes: int = 0) -> float:
        """For a vector kernel that reads a tensor from HBM and writes another, in such runs."""
        rates, run_bytes = self.rates, run_bytes or 2**20
        hbm_bytes = 1 + rates.write_back_cost + rates.hbm_row_bytes / run_bytes
        return max(
            hbm_bytes / rates.hbm_bytes_per_cycle,
            self._of_runs(TO_UB, run_bytes, grain_bytes).pipe_cycles * rates.miss_slowdown,
            *self._of_runs(FROM_UB, run_bytes, grain_bytes),
        )

"""Wall time, CPU time and peak memory of a whole process."""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

XASC = Path(sys.executable).with_name("xasc")
COST_HEADINGS = f"{'wall':>10}{'CPU':>10}{'peak':>10}"


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.wall_seconds:8.2f} s{self.cpu_seconds:8.2f} s{self.megabytes:7.0f} MB"


def cost_of(command):
    """On Linux a child's peak is at least the size of its parent."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{shlex.join(map(str, command))} failed")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6)


def median_of(costs):
    return Cost(*map(median, zip(*costs, strict=True)))


def median_cost(arguments, rounds):
    """Of `xasc` with these arguments."""
    return median_of(cost_of([XASC, *arguments]) for _ in range(rounds))

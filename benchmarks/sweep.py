"""Wall time and peak memory of the whole 256-width check, from the command line."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

SOURCE = Path(__file__).parent.parent / "examples" / "softmax_tail.mlir"
XASC = Path(sys.executable).with_name("xasc")
ROUNDS = 5


def measure(pipeline):
    command = [XASC, "check", SOURCE, "-p", pipeline, "--sweep", "n=1..256"]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"the check failed for {pipeline}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return time.perf_counter() - start, peak_bytes / 1e6


def main():
    print(f"xasc check --sweep n=1..256, median of {ROUNDS}; the aim is 3 s and 300 MB")
    for pipeline in ("asc-compile", "asc-compile{pack=groups}"):
        seconds, megabytes = zip(*(measure(pipeline) for _ in range(ROUNDS)), strict=True)
        print(f"{pipeline:26}{median(seconds):6.2f} s{median(megabytes):6.0f} MB")


if __name__ == "__main__":
    main()

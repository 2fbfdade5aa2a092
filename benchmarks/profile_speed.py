"""Time and peak memory of `xasc profile` at full size, and how much of it is the model."""

import time
from pathlib import Path
from statistics import median

from processes import COST_HEADINGS, median_cost

EXAMPLES = Path(__file__).parent.parent / "examples"
CASES = {
    EXAMPLES / "matmul.mlir": {"m": 8192, "n": 8192, "k": 8192},
    EXAMPLES / "mx_matmul.mlir": {"m": 8192, "n": 8192, "k": 8192},
    EXAMPLES / "flash_attention.mlir": {"b": 1, "n": 1, "s1": 131072, "s2": 131072, "d": 128},
}
ROUNDS = 3


def whole_process(source, params):
    settings = [f"--set={name}={value}" for name, value in params.items()]
    return median_cost(["profile", source, "-p", "asc-compile", *settings], ROUNDS)


def compile_and_model_seconds(source, params):
    # Imported late: the size of this process would count in the peaks of those that it starts.
    from xasc import api
    from xasc.analysis.answers import forget_answers
    from xasc.api.oracle import find_oracle
    from xasc.api.profiling import Profiler
    from xasc.frontend.mlir import entry_function

    forget_answers()
    start = time.process_time()
    function = entry_function(api.compile(source).module)
    compiled = time.process_time()
    Profiler(function, find_oracle(source, None)).time(params)
    return compiled - start, time.process_time() - compiled


def main():
    print(f"xasc profile -p asc-compile, median of {ROUNDS}; the aim is 5 s and 500 MB")
    wholes = {source: whole_process(source, params) for source, params in CASES.items()}
    print(f"{'':18}{COST_HEADINGS}{'compiling':>12}{'model':>10}")
    for source, cost in wholes.items():
        parts = [compile_and_model_seconds(source, CASES[source]) for _ in range(ROUNDS)]
        compiling, model = map(median, zip(*parts, strict=True))
        print(f"{source.stem:18}{cost}{compiling:10.2f} s{model:8.2f} s")


if __name__ == "__main__":
    main()

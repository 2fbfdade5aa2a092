"""Production sizes: the sanitized engine beside float32 NumPy, each on one thread."""

import argparse
import importlib
import os
import sys
import time
import tracemalloc
from functools import partial
from pathlib import Path

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")  # Read when NumPy loads.

import numpy as np
from processes import median_cost

from xasc import api
from xasc.frontend.mlir import entry_function
from xasc.interpreter.engine import Engine

EXAMPLES = Path(__file__).parent.parent / "examples"
LEAST_SECONDS = 2
sys.path.insert(0, str(EXAMPLES))


def seconds(run):
    start = time.process_time()
    run()
    return time.process_time() - start


def side_by_side(*runs):
    """The least CPU time of each, over interleaved rounds."""
    rounds = []
    while np.sum(rounds) < LEAST_SECONDS or (len(rounds) < 3 and np.sum(rounds) < 30):
        rounds.append([seconds(run) for run in runs])
    return np.min(rounds, axis=0)


def inputs(example, **sizes):
    return importlib.import_module(example).inputs(np.random.default_rng(0), **sizes)


def prepared(example):
    """A sanitized run, and the CPU time to compile and translate it and to try a small case."""
    start = time.process_time()
    engine = Engine(
        entry_function(api.compile(EXAMPLES / f"{example}.mlir").module), engine="native"
    )

    def run(arguments):
        execution = engine.run(arguments)
        if findings := execution.findings():
            sys.exit(str(findings[0]))
        return execution.outputs

    run(inputs(example))
    return run, time.process_time() - start


def beside_numpy(title, target, example, baseline, output, **sizes):
    (run, compiling), given = prepared(example), inputs(example, **sizes)
    singles, doubles = ({k: np.asarray(v, each) for k, v in given.items()} for each in "fd")
    last = {}
    ours, theirs, wide = side_by_side(
        lambda: last.update(ours=run(given)),
        lambda: last.update(theirs=baseline(**singles)),
        lambda: baseline(**doubles),
    )
    np.testing.assert_allclose(last["ours"][output].values, last["theirs"], rtol=0.01, atol=0.01)
    figures = f"xasc {ours:.3g} s, NumPy {theirs:.3g} s ({wide:.3g} s in float64)"
    figures += f", compiling {compiling:.1f} s"
    report(title, f"{figures}; {ours / theirs:.1f} times", target, ours / theirs <= target)


def report(title, figures, target, is_met):
    print(f"{title}: {figures}; target {target}: {'met' if is_met else 'MISSED'}", flush=True)


def numpy_attention(q, k, v, scale):
    o = np.empty_like(q)
    for head in np.ndindex(q.shape[:2]):
        weights = (q[head] * scale) @ k[head].T
        weights -= weights.max(1, keepdims=True)
        np.exp(weights, out=weights)
        o[head] = weights @ v[head] / weights.sum(1, keepdims=True)
    return o


def attention(shrink):
    s = 4096 // shrink
    title = f"Attention, 8 heads, S = {s}"
    beside_numpy(title, 2, "flash_attention", numpy_attention, "result0", n=8, s1=s, s2=s)


def triton(shrink):
    s1, s2 = 1024 // shrink, 1000 // shrink
    title = f"Attention, {s1} x {s2}, beside Triton's interpreter"
    try:
        from triton_attention import attention as baseline
    except ModuleNotFoundError as error:
        print(f"{title}: skipped without {error.name}; run pip install --editable '.[bench]'")
        return
    run, compiling = prepared("flash_attention")
    given, last = inputs("flash_attention", n=1, s1=s1, s2=s2), {}
    ours, theirs = side_by_side(
        lambda: last.update(ours=run(given)), lambda: last.update(theirs=baseline(**given))
    )
    np.testing.assert_allclose(last["ours"]["result0"].values, last["theirs"], rtol=0.01, atol=0.01)
    figures = f"xasc {ours:.3g} s, Triton {theirs:.3g} s, compiling {compiling:.1f} s"
    report(title, f"{figures}; {theirs / ours:.1f} times as fast", 5, theirs / ours >= 5)


def matmul(shrink):
    n = 2048 // shrink
    beside_numpy(f"Matmul, {n}^3", 2, "matmul", lambda a, b: a @ b, "result0", m=n, n=n, k=n)


def backward(chip, shrink):
    s, source = 6144 // shrink, EXAMPLES / "flash_attention_backward_causal.mlir"
    sizes = [f"--set={each}" for each in ("n=12", f"s1={s}", f"s2={s}")]
    cost = median_cost(["check", source, "-p", f"asc-compile{{chip={chip}}}", *sizes], 1)
    figures = f"whole check {cost.cpu_seconds:.0f} s, {cost.megabytes:.0f} MB"
    is_met = cost.cpu_seconds <= 60 and cost.megabytes < 2000
    report(f"Backward on {chip}, 12 heads, S = {s}", figures, "60 s and 2000 MB", is_met)


def growth(shrink):
    (run, _), s = prepared("flash_attention"), 1024 // shrink
    cases = [inputs("flash_attention", n=heads, s1=s, s2=s) for heads in (1, 10)]
    one, ten = side_by_side(*(partial(run, each) for each in cases))
    figures = f"{one:.3g} s and {ten:.3g} s; {ten / one:.1f} times"
    report(f"Attention, 1 and 10 heads, S = {s}", figures, 11, ten / one <= 11)
    # Three times the length is nine times the work, on arrays three times as large.
    peaks = []
    for length in (s, 3 * s):
        given = inputs("flash_attention", n=4, s1=length, s2=length)
        tracemalloc.start()
        run(given)
        peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    figures = f"{peaks[0]:.0f} MB and {peaks[1]:.0f} MB; {peaks[1] / peaks[0]:.1f} times"
    report(f"Its memory, 4 heads, S = {s} and {3 * s}", figures, 3, peaks[1] / peaks[0] <= 3)


def jobs(shrink):
    s, module = 4096 // shrink, api.compile(EXAMPLES / "flash_attention.mlir").module
    given, times, outputs = inputs("flash_attention", n=8, s1=s, s2=s), {}, {}
    for count in (1, 2, 1, 2):
        start = time.perf_counter()
        outputs[count] = api.run(module, arguments=given, jobs=count).outputs["result0"]
        times[count] = time.perf_counter() - start
    np.testing.assert_array_equal(outputs[1], outputs[2])
    print(f"Attention, 8 heads, S = {s}: {times[1]:.2f} s by the clock, {times[2]:.2f} s in 2 jobs")


# The whole processes come first, since a child's peak memory is at least its parent's size.
ROWS = {
    "backward": partial(backward, "ascend950"),
    "backward-a2": partial(backward, "ascend910b"),
    "matmul": matmul,
    "attention": attention,
    "triton": triton,
    "growth": growth,
    "jobs": jobs,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--shrink", type=int, choices=(1, 2, 4, 8), default=1, help="divides sizes")
    options = parser.parse_args()
    for name, row in ROWS.items():
        if name in options.only:
            row(options.shrink)


if __name__ == "__main__":
    main()

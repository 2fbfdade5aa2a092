"""Production sizes: the sanitized engine beside float32 NumPy, each on one thread."""

import argparse
import importlib
import os
import sys
import time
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
TOLERANCE = f"--rtol={2**-9}", f"--atol={2**-7}"
"""Stated, since the backward source is too large to be run for a bound on each element."""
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
    engine = Engine(entry_function(api.compile(EXAMPLES / f"{example}.mlir").module))

    def run(arguments):
        execution = engine.run(arguments)
        if findings := execution.findings():
            sys.exit(str(findings[0]))
        return execution.outputs

    run(inputs(example))
    return run, time.process_time() - start


def beside_numpy(title, target, example, baseline, output, **sizes):
    (run, compiling), given = prepared(example), inputs(example, **sizes)
    singles = {name: np.asarray(each, np.float32) for name, each in given.items()}
    last = {}
    ours, theirs = side_by_side(
        lambda: last.update(ours=run(given)), lambda: last.update(theirs=baseline(**singles))
    )
    np.testing.assert_allclose(last["ours"][output].values, last["theirs"], rtol=0.01, atol=0.01)
    figures = f"xasc {ours:.3g} s, NumPy {theirs:.3g} s, compiling {compiling:.1f} s"
    report(title, f"{figures}; {ours / theirs:.1f} times", target, ours / theirs <= target)


def report(title, figures, target, is_met):
    print(f"{title}: {figures}; target {target}: {'met' if is_met else 'MISSED'}", flush=True)


def numpy_step(s, max, sum, scale, **_):
    scaled = s * scale
    most = np.maximum(max, scaled.max(1))
    weights = np.exp(scaled - most[:, None])
    weights.astype(np.float16)  # The step stores them so.
    return sum * np.exp(max - most) + weights.sum(1)


def numpy_attention(q, k, v, scale):
    o = np.empty_like(q)
    for head in np.ndindex(q.shape[:2]):
        weights = (q[head] * scale) @ k[head].T
        weights -= weights.max(1, keepdims=True)
        np.exp(weights, out=weights)
        o[head] = weights @ v[head] / weights.sum(1, keepdims=True)
    return o


def softmax(_):
    beside_numpy("Softmax step, 64 x 256", 0.5, "softmax_tail", numpy_step, "sum", n=256)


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
    cost = median_cost(
        ["check", source, "-p", f"asc-compile{{chip={chip}}}", *sizes, *TOLERANCE], 1
    )
    figures = f"whole check {cost.cpu_seconds:.0f} s, {cost.megabytes:.0f} MB"
    is_met = cost.cpu_seconds <= 60 and cost.megabytes < 2000
    report(f"Backward on {chip}, 12 heads, S = {s}", figures, "60 s and 2000 MB", is_met)


def growth(shrink):
    (run, _), s = prepared("flash_attention"), 1024 // shrink
    cases = (inputs("flash_attention", n=heads, s1=s, s2=s) for heads in (1, 10))
    one, ten = side_by_side(*(partial(run, each) for each in cases))
    figures = f"{one:.3g} s and {ten:.3g} s; {ten / one:.1f} times"
    report(f"Attention, 1 and 10 heads, S = {s}", figures, 11, ten / one <= 11)


# The whole processes come first, since a child's peak memory is at least its parent's size.
ROWS = {
    "backward": partial(backward, "ascend950"),
    "backward-a2": partial(backward, "ascend910b"),
    "softmax": softmax,
    "matmul": matmul,
    "attention": attention,
    "triton": triton,
    "growth": growth,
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

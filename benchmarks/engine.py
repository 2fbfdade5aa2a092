"""One full 64 x 256 softmax tile: the sanitized engine beside xDSL's interpreter."""

import time
from pathlib import Path

import numpy as np
from xdsl_baseline import interpreter_for

from xasc import api
from xasc.frontend.mlir import entry_function
from xasc.interpreter.engine import Engine

SOURCE = Path(__file__).parent.parent / "examples" / "softmax_tail.mlir"
ROUNDS = 15
RUNS_IN_A_ROW = 5
TARGET = 8


def measure(pipeline):
    module = api.compile(SOURCE, pipeline).module
    function = entry_function(module)
    scores = np.random.default_rng(0).standard_normal((64, 256), dtype=np.float32)
    arguments = {"s": scores, "max": -np.inf, "sum": 0.0, "n": 256, "scale": 0.125}
    engine, one_by_one, baseline = Engine(function), Engine(function), interpreter_for(module)
    one_by_one.batch_trips = False

    def run_baseline():
        state = [np.full(64, value, np.float32) for value in (-np.inf, 0, 0)]
        buffers = [scores.T.copy().ravel(), *state, np.zeros(64 * 256, np.float16)]
        as_bytes = [buffer.view(np.uint8) for buffer in buffers]
        with np.errstate(all="ignore"):
            baseline.run_ssacfg_region(function.body, (*as_bytes, 256, np.float32(0.125)))
        return buffers

    outputs, (_, _, total, _, p) = engine.run(arguments).outputs, run_baseline()
    np.testing.assert_array_equal(outputs["sum"].values, total)
    logical = p.reshape(4, 256, 16).transpose(0, 2, 1).reshape(64, 256)
    np.testing.assert_array_equal(outputs["p"].values, logical)

    runs = [run_baseline, lambda: engine.run(arguments), lambda: one_by_one.run(arguments)]
    samples = [[] for _ in runs]
    for _ in range(ROUNDS):
        for run, rounds in zip(runs, samples, strict=True):
            rounds.append([milliseconds(run) for _ in range(RUNS_IN_A_ROW)])
    return np.array(samples)


def milliseconds(run):
    start = time.thread_time()
    run()
    return 1000 * (time.thread_time() - start)


def main():
    print(f"CPU ms per tile, medians of {ROUNDS} interleaved rounds; the target is {TARGET}x.")
    print(f"Each engine runs {RUNS_IN_A_ROW} times in a row, as in a sweep. The first run is cold.")
    print(
        f"{'':12}{'xdsl':>8}{'xasc':>8}{'ratio':>8}{'first run only':>17}{'xasc, trip by trip':>21}"
    )
    for pack in ("split", "groups", "strips"):
        samples = measure(f"asc-compile{{pack={pack}}}")
        theirs, ours, one_by_one = np.median(samples.mean(axis=2), axis=1)
        cold = np.median(samples[0, :, 0]) / np.median(samples[1, :, 0])
        cells = f"{theirs:8.1f}{ours:8.2f}{theirs / ours:7.1f}x{cold:16.1f}x{one_by_one:21.1f}"
        print(f"pack={pack:7}{cells}")


if __name__ == "__main__":
    main()

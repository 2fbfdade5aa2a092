"""One 64 x 256 softmax step: a sanitized call of the vector function, beside float32 NumPy."""

import time
from pathlib import Path

import numpy as np

from xasc import api
from xasc.frontend.mlir import entry_function
from xasc.interpreter.engine import Engine
from xasc.interpreter.native.choice import Choice

SOURCE = Path(__file__).parent.parent / "examples" / "softmax_tail.mlir"
ROUNDS, CALLS = 15, 20
TARGET = 0.5
SCALE = np.float32(0.125)


def numpy_step(scores, old_max, old_sum):
    scaled = scores * SCALE
    new_max = np.maximum(old_max, scaled.max(axis=1))
    e = np.exp(scaled - new_max[:, None])
    return e.astype(np.float16), old_sum * np.exp(old_max - new_max) + e.sum(axis=1)


def microseconds(call):
    start = time.thread_time()
    for _ in range(CALLS):
        call()
    return 1e6 * (time.thread_time() - start) / CALLS


def repeatable_call(engine, arguments):
    """Runs the kernel, and gives a way to call its vector function again, as a longer one would."""
    seen, run = [], Choice.run
    Choice.run = lambda *operands: (seen.append(operands), run(*operands))
    execution = engine.run(arguments)
    Choice.run = run
    ((choice, machine, *rest),) = seen

    def call():
        machine.hazards.drain()
        machine.touches = []
        choice.run(machine, *rest)

    return execution, call


def main():
    function = entry_function(api.compile(SOURCE, "asc-compile").module)
    scores = np.random.default_rng(0).standard_normal((64, 256), dtype=np.float32)
    state = np.full(64, -np.inf, np.float32), np.zeros(64, np.float32)
    arguments = {"s": scores, "max": state[0], "sum": state[1], "n": 256, "scale": SCALE}
    calls = {"NumPy": lambda: numpy_step(scores, *state)}
    for name in ("reference", "native"):
        start = time.thread_time()
        execution, calls[name] = repeatable_call(Engine(function, engine=name), arguments)
        print(
            f"{name}: the first run, with any compiling, takes {time.thread_time() - start:.2f} s"
        )
        np.testing.assert_allclose(execution.outputs["sum"].values, calls["NumPy"]()[1], rtol=1e-5)
    times = np.median([list(map(microseconds, calls.values())) for _ in range(ROUNDS)], axis=0)
    (use,) = execution.statistics.engines.values()
    assert use.native == 1 + ROUNDS * CALLS
    print(f"CPU time, medians of {ROUNDS} interleaved rounds; the target is {TARGET} of NumPy's.")
    for name, each in zip(calls, times, strict=True):
        print(f"{name:10}{each:8.1f} us{each / times[0]:8.2f}")


if __name__ == "__main__":
    main()

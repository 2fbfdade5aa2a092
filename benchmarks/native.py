"""One 64 x 256 softmax step: a sanitized call of its native code, beside float32 NumPy."""

import time
from pathlib import Path
from unittest.mock import patch

import numpy as np

from xasc import api
from xasc.frontend.mlir import entry_function
from xasc.interpreter.engine import Engine
from xasc.interpreter.native.session import Session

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


def main():
    function = entry_function(api.compile(SOURCE, "asc-compile").module)
    scores = np.random.default_rng(0).standard_normal((64, 256), dtype=np.float32)
    state = np.full(64, -np.inf, np.float32), np.zeros(64, np.float32)
    arguments = {"s": scores, "max": state[0], "sum": state[1], "n": 256, "scale": SCALE}
    native, reference = (Engine(function, engine=name) for name in ("native", "reference"))
    start = time.thread_time()
    with patch.object(Session, "finish", autospec=True, side_effect=Session.finish) as finish:
        total = native.run(arguments).outputs["sum"].values
    print(f"Loading llvmlite and compiling take {time.thread_time() - start:.2f} s.")
    np.testing.assert_allclose(total, numpy_step(scores, *state)[1], rtol=1e-5)
    (session,) = finish.call_args.args

    def step():
        """Again on the same memory, as in a longer kernel."""
        assert session.run(0)

    calls = {
        "NumPy": lambda: numpy_step(scores, *state),
        "native step": step,
        "native run": lambda: native.run(arguments),
        "reference run": lambda: reference.run(arguments),
    }
    times = np.median([list(map(microseconds, calls.values())) for _ in range(ROUNDS)], axis=0)
    print(f"CPU time, medians of {ROUNDS} interleaved rounds; the target is {TARGET} of NumPy's.")
    for name, each in zip(calls, times, strict=True):
        print(f"{name:14}{each:8.1f} us{each / times[0]:8.2f}")


if __name__ == "__main__":
    main()

import numpy as np


def inputs(rng, n=70, rows=5):
    # Far from 0, so that a kernel that skips the maximum overflows or underflows.
    return {"x": rng.normal(0, 3, (rows, n)) + rng.uniform(-120, 120, (rows, 1))}


def reference(x):
    return {"result0": x - np.logaddexp.reduce(x, axis=1, keepdims=True)}

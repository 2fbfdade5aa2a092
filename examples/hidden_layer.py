import numpy as np


def shapes(m=130, k=64, hidden=300, n=64):
    return {"x": (m, k), "w1": (k, hidden), "w2": (hidden, n)}


def inputs(rng, **sizes):
    arrays = {name: rng.uniform(-1, 1, shape) for name, shape in shapes(**sizes).items()}
    return {name: each.astype(np.float16) for name, each in arrays.items()}


def reference(x, w1, w2):
    h = x.astype(np.float64) @ w1
    return {"result0": h / (1 + np.exp(-1.702 * h)) @ w2}

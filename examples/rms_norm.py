import numpy as np


def inputs(rng, n=70, rows=5):
    # The first row is so small that eps matters.
    sizes = np.geomspace(3e-3, 30, rows)[:, None]
    return {"x": rng.normal(0, sizes, (rows, n)), "gamma": rng.normal(1, 0.5, n), "eps": 1e-5}


def reference(x, gamma, eps):
    return {"result0": x / np.sqrt((x**2).mean(axis=1, keepdims=True) + eps) * gamma}

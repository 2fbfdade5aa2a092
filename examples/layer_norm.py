import numpy as np


def inputs(rng, n=70, rows=5, batch=2):
    # The first row of each batch is so small that eps matters.
    sizes = np.geomspace(3e-3, 30, rows)[:, None]
    x = sizes * rng.normal(1, 1, (batch, rows, n))
    return {"x": x, "gamma": rng.normal(1, 0.5, n), "beta": rng.normal(0, 1, n), "eps": 1e-5}


def reference(x, gamma, beta, eps):
    mean, variance = x.mean(axis=2, keepdims=True), x.var(axis=2, keepdims=True)
    return {"result0": (x - mean) / np.sqrt(variance + eps) * gamma + beta}

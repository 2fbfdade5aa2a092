import numpy as np


def shapes(m=40, d=24, f=70):
    return {"x": (m, d), "gains": (d,), "w1": (d, f), "w2": (f, d)}


def inputs(rng, **sizes):
    given = {name: rng.standard_normal(shape) for name, shape in shapes(**sizes).items()}
    return given | {name: given[name] / np.sqrt(len(given[name])) for name in ("w1", "w2")}


def reference(x, gains, w1, w2):
    x = x.astype(np.float64)
    unit = x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6)
    normed = unit * gains
    h = normed @ w1
    gate = 1 / (1 + np.exp(-h))
    y = (h * gate) @ w2
    d_h = (y @ w2.T) * gate * (1 + h * (1 - gate))
    return {
        "result0": normed.T @ d_h,
        "result1": (h * gate).T @ y,
        "result2": ((d_h @ w1.T) * unit).sum(0),
    }

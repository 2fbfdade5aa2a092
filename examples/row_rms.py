import numpy as np


def inputs(rng, n=100, rows=5):
    x = np.ma.masked_all((rows, 256))
    x[:, :n] = rng.standard_normal((rows, n))
    return {"x": x, "rms": np.ma.masked_all(rows), "rows": rows, "n": n}


def reference(x, rms, rows, n):
    return {"rms": np.sqrt(np.mean(x[:, :n] ** 2, axis=1))}

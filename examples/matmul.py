import numpy as np


def inputs(rng, m=130, n=270, k=300):
    sizes = {"a": (m, k), "b": (k, n)}
    return {name: rng.normal(size=size).astype(np.float16) for name, size in sizes.items()}


def shapes(m=130, n=270, k=300):
    return {"a": (m, k), "b": (k, n)}


def reference(a, b):
    return {"result0": a.astype(np.float64) @ b.astype(np.float64)}

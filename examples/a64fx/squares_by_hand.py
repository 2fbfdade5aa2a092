import numpy as np


def inputs(rng, n=70):
    return {"x": rng.standard_normal(n)}


def reference(x):
    return {"result0": np.sum(x * x)}

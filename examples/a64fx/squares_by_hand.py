import numpy as np


def inputs(rng, n=70):
    return {"x": rng.integers(-9, 10, n)}  # Whole numbers, so that the sum is exact.


def reference(x):
    return {"result0": np.sum(x * x)}

import math

import numpy as np


def inputs(rng, n=70, rows=5):
    return {"x": rng.normal(0, 2.5, (rows, n))}


def reference(x):
    """x times the probability that a standard normal variable lies below it."""
    return {"result0": x * np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2)) / 2}

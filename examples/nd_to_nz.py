import numpy as np


def inputs(rng, n=70):
    return {"x": rng.normal(0, 1, (144, n))}


def reference(x):
    padded = np.pad(x, [(0, 0), (0, -x.shape[1] % 16)])
    return {"result0": padded.reshape(len(x), -1, 16).transpose(1, 0, 2)}

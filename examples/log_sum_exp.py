import numpy as np
from softmax_oracle import score_tile


def inputs(rng, n=70):
    return {"x": score_tile(rng, n, width=160, rows=128), "n": n}


def reference(x, n):
    return {"lse": np.logaddexp.reduce(x[:, :n].filled(), axis=1)}

import numpy as np


def inputs(rng, n=70, rows=5):
    return {"gate": rng.normal(0, 3, (rows, n)), "up": rng.normal(0, 2, (rows, n))}


def shapes(n=70, rows=5):
    return dict.fromkeys(("gate", "up", "y"), (rows, n))


def reference(gate, up):
    sigmoid = (1 + np.tanh(gate / 2)) / 2
    return {"y": gate * sigmoid * up}

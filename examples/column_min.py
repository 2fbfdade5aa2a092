from softmax_oracle import score_tile


def inputs(rng, n=50):
    return {"x": score_tile(rng, n, width=100, rows=128), "n": n}


def reference(x, n):
    return {"least": x[:, :n].min(axis=1)}

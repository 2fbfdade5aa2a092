from softmax_oracle import score_tile


def inputs(rng, n=100):
    return {"x": score_tile(rng, n, width=192), "n": n}


def reference(x, n):
    return {"squares": (x[:, :n].filled() ** 2).sum(axis=1)}

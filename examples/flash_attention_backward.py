from attention_oracle import after_forward, gradients


def shapes(b=1, n=2, s1=130, s2=150, d=128):
    queries, keys = (b, n, s1, d), (b, n, s2, d)
    return {"q": queries, "k": keys, "v": keys, "o": queries, "do": queries, "lse": (b, n, s1)}


def inputs(rng, **sizes):
    return after_forward(rng, shapes(**sizes))


def reference(q, k, v, o, do, lse, scale):
    return gradients(q, k, v, o, do, lse, scale)

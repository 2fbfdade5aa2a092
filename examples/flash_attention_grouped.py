from attention_oracle import attention, random_heads


def shapes(b=1, n=2, g=2, s1=130, s2=150, d=128):
    """There are `n` groups of `g` heads of queries."""
    return {"q": (b, n * g, s1, d), "k": (b, n, s2, d), "v": (b, n, s2, d)}


def inputs(rng, **sizes):
    return random_heads(rng, shapes(**sizes))


def reference(q, k, v, scale):
    group = q.shape[1] // k.shape[1]
    return attention(q, k.repeat(group, axis=1), v.repeat(group, axis=1), scale)

from attention_oracle import attention, random_heads


def shapes(b=1, n=2, s1=130, s2=150, d=128):
    return {"q": (b, n, s1, d), "k": (b, n, s2, d), "v": (b, n, s2, d)}


def inputs(rng, **sizes):
    return random_heads(rng, shapes(**sizes))


def reference(q, k, v, scale):
    return {"result0": attention(q, k, v, scale)["result0"]}

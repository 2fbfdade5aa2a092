from itertools import pairwise

import numpy as np
from attention_oracle import attention, random_heads


def lengths(s1, s2):
    """One sequence of the given size, among others that lack queries or keys, or are tiny."""
    return {"q_starts": [3, s1, 0, 20, 1], "k_starts": [40, s2, 5, 0, 1]}


def shapes(n=2, s1=130, s2=150, d=128):
    queries, keys = map(sum, lengths(s1, s2).values())
    starts = {name: (len(each) + 1,) for name, each in lengths(s1, s2).items()}
    return {"q": (queries, n, d), "k": (keys, n, d), "v": (keys, n, d)} | starts


def inputs(rng, n=2, s1=130, s2=150, d=128):
    sizes = {name: size for name, size in shapes(n, s1, s2, d).items() if name in "qkv"}
    starts = {name: np.cumsum([0, *each]) for name, each in lengths(s1, s2).items()}
    return random_heads(rng, sizes) | starts


def reference(q, k, v, q_starts, k_starts, scale):
    q, k, v = (each.swapaxes(0, 1) for each in (q, k, v))
    parts = [
        attention(q[:, slice(*queries)], k[:, slice(*keys)], v[:, slice(*keys)], scale, causal=True)
        for queries, keys in zip(pairwise(q_starts), pairwise(k_starts), strict=True)
    ]
    o, lse = (np.concatenate([part[name] for part in parts], axis=1) for name in parts[0])
    return {"result0": o.swapaxes(0, 1), "result1": lse}

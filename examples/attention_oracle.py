"""The mathematics of attention, in float64, for the attention examples' oracles."""

import numpy as np


def random_heads(rng, sizes, dtype=np.float16):
    """With a scale at which a few keys of each row stand out."""
    arrays = {name: rng.standard_normal(size, np.float32) for name, size in sizes.items()}
    scale = 2 / np.sqrt(sizes["q"][-1])
    return {name: each.astype(dtype) for name, each in arrays.items()} | {"scale": scale}


def attention(q, k, v, scale, causal=False):
    """O and LSE, over the last two axes. A row that sees no key gives zeros and +inf."""
    q, k, v = (np.asarray(each, np.float64) for each in (q, k, v))
    logits = scale * q @ k.swapaxes(-1, -2)
    if causal:  # The last query sees all keys.
        queries, keys = logits.shape[-2:]
        logits = np.where(np.tri(queries, keys, keys - queries, dtype=bool), logits, -np.inf)
    most = logits.max(-1, initial=-np.inf)
    sees = most > -np.inf
    weights = np.exp(logits - np.where(sees, most, 0)[..., None])
    total = np.where(sees, weights.sum(-1), 1)
    lse = np.where(sees, most + np.log(total), np.inf)
    return {"result0": weights @ v / total[..., None], "result1": lse}

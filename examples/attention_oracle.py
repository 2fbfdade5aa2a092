"""The mathematics of attention, in float64, for the attention examples' oracles."""

import numpy as np


def random_heads(rng, sizes, dtype=np.float16):
    """With a scale at which a few keys of each row stand out."""
    arrays = {name: rng.standard_normal(size, np.float32) for name, size in sizes.items()}
    scale = 2 / np.sqrt(sizes["q"][-1])
    return {name: each.astype(dtype) for name, each in arrays.items()} | {"scale": scale}


def _logits(q, k, scale, causal):
    logits = scale * q @ k.swapaxes(-1, -2)
    if causal:  # The last query sees all keys.
        queries, keys = logits.shape[-2:]
        logits = np.where(np.tri(queries, keys, keys - queries, dtype=bool), logits, -np.inf)
    return logits


def attention(q, k, v, scale, causal=False, dropout=1):
    """O and LSE, over the last two axes. A row that sees no key gives zeros and +inf.

    `dropout` multiplies the weights.
    """
    q, k, v = (np.asarray(each, np.float64) for each in (q, k, v))
    logits = _logits(q, k, scale, causal)
    most = logits.max(-1, initial=-np.inf)
    sees = most > -np.inf
    weights = np.exp(logits - np.where(sees, most, 0)[..., None])
    total = np.where(sees, weights.sum(-1), 1)
    lse = np.where(sees, most + np.log(total), np.inf)
    return {"result0": (weights * dropout) @ v / total[..., None], "result1": lse}


def after_forward(rng, sizes, **options):
    """The inputs of the backward pass, with the O and LSE that the forward pass leaves."""
    given = random_heads(rng, {name: sizes[name] for name in ("q", "k", "v", "do")})
    o, lse = attention(given["q"], given["k"], given["v"], given["scale"], **options).values()
    return given | {"o": o.astype(np.float16), "lse": lse.astype(np.float32)}


def gradients(q, k, v, o, do, lse, scale, causal=False, dropout=1):
    """dQ, dK and dV."""
    q, k, v, o, do, lse = (np.asarray(each, np.float64) for each in (q, k, v, o, do, lse))
    p = np.exp(_logits(q, k, scale, causal) - lse[..., None])
    ds = p * (do @ v.swapaxes(-1, -2) * dropout - (do * o).sum(-1, keepdims=True))
    return {
        "result0": scale * ds @ k,
        "result1": scale * ds.swapaxes(-1, -2) @ q,
        "result2": (p * dropout).swapaxes(-1, -2) @ do,
    }

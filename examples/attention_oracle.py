"""The mathematics of attention, in float64, for the attention examples' oracles."""

import numpy as np

STRIP_ROWS = 128
"""Queries taken at a time, so that no array holds all the logits of a head."""


def random_heads(rng, sizes, dtype=np.float16):
    """With a scale at which a few keys of each row stand out."""
    arrays = {name: rng.standard_normal(size, np.float32) for name, size in sizes.items()}
    scale = 2 / np.sqrt(sizes["q"][-1])
    return {name: each.astype(dtype) for name, each in arrays.items()} | {"scale": scale}


def _heads(*arrays):
    """The index of each head, with its part of each array. The leading axes broadcast."""
    shape = np.broadcast_shapes(*(np.shape(each)[:-2] for each in arrays))
    arrays = [np.broadcast_to(each, shape + np.shape(each)[-2:]) for each in arrays]
    for head in np.ndindex(shape):
        yield head, [each[head].astype(np.float64) for each in arrays]


def _strips(q, k, scale, causal):
    """Some rows of one head, the keys that any of them sees, and their logits."""
    for first in range(0, len(q), STRIP_ROWS):
        rows = slice(first, min(first + STRIP_ROWS, len(q)))
        ahead = len(k) - len(q)  # The last query sees all keys.
        keys = slice(max(rows.stop + ahead, 0) if causal else len(k))
        logits = scale * q[rows] @ k[keys].T
        if causal:
            logits[~np.tri(*logits.shape, first + ahead, dtype=bool)] = -np.inf
        yield rows, keys, logits


def attention(q, k, v, scale, causal=False, dropout=1):
    """O and LSE, over the last two axes. A row that sees no key gives zeros and +inf.

    `dropout` multiplies the weights.
    """
    shape = (*np.broadcast_shapes(q.shape[:-2], k.shape[:-2]), q.shape[-2])
    o, lse = np.zeros((*shape, v.shape[-1])), np.zeros(shape)
    dropout = np.broadcast_to(dropout, (*shape, k.shape[-2]))
    for head, (own_q, own_k, own_v) in _heads(q, k, v):
        for rows, keys, logits in _strips(own_q, own_k, scale, causal):
            most = logits.max(-1, initial=-np.inf)
            sees = most > -np.inf
            weights = np.exp(logits - np.where(sees, most, 0)[:, None])
            total = np.where(sees, weights.sum(-1), 1)
            lse[head][rows] = np.where(sees, most + np.log(total), np.inf)
            o[head][rows] = (weights * dropout[head][rows, keys]) @ own_v[keys] / total[:, None]
    return {"result0": o, "result1": lse}


def after_forward(rng, sizes, **options):
    """The inputs of the backward pass, with the O and LSE that the forward pass leaves."""
    given = random_heads(rng, {name: sizes[name] for name in ("q", "k", "v", "do")})
    o, lse = attention(given["q"], given["k"], given["v"], given["scale"], **options).values()
    return given | {"o": o.astype(np.float16), "lse": lse.astype(np.float32)}


def gradients(q, k, v, o, do, lse, scale, causal=False, dropout=1):
    """dQ, dK and dV."""
    dq, dk, dv = (np.zeros(each.shape) for each in (q, k, v))
    dropout = np.broadcast_to(dropout, (*lse.shape, k.shape[-2]))
    for head, (own_q, own_k, own_v, own_o, own_do) in _heads(q, k, v, o, do):
        delta = (own_do * own_o).sum(-1, keepdims=True)
        for rows, keys, logits in _strips(own_q, own_k, scale, causal):
            p, kept = np.exp(logits - lse[head][rows, None]), dropout[head][rows, keys]
            ds = p * (own_do[rows] @ own_v[keys].T * kept - delta[rows])
            dq[head][rows] = scale * (ds @ own_k[keys])
            dk[head][keys] += scale * (ds.T @ own_q[rows])
            dv[head][keys] += (p * kept).T @ own_do[rows]
    return {"result0": dq, "result1": dk, "result2": dv}

"""The mathematics of attention, in float64, for the attention examples' oracles."""

import numpy as np

BLOCK = 384
"""Queries or keys taken at a time, so that no array holds all the logits of a head."""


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
        yield head, [np.asarray(each[head], np.float64) for each in arrays]


def _blocks(count):
    return [slice(first, min(first + BLOCK, count)) for first in range(0, count, BLOCK)]


def _logits(q, k, rows, scale, causal):
    """Each block of keys that any of `rows` sees, with its logits."""
    ahead = len(k) - len(q) if causal else len(k)  # The last query sees all keys.
    scaled = scale * q[rows]
    for keys in _blocks(min(rows.stop + ahead, len(k))):
        logits = scaled @ k[keys].T
        if keys.stop - 1 > rows.start + ahead:
            logits[~np.tri(*logits.shape, rows.start + ahead - keys.start, dtype=bool)] = -np.inf
        yield keys, logits


def _dropped(weights, dropout, *where):
    return weights if dropout is None else weights * dropout[where]


def attention(q, k, v, scale, causal=False, dropout=None):
    """O and LSE, over the last two axes. A row that sees no key gives zeros and +inf.

    `dropout` multiplies the weights.
    """
    shape = (*np.broadcast_shapes(q.shape[:-2], k.shape[:-2]), q.shape[-2])
    o, lse = np.zeros((*shape, v.shape[-1])), np.full(shape, np.inf)
    for head, (own_q, own_k, own_v) in _heads(q, k, v):
        for rows in _blocks(len(own_q)):
            if not (blocks := list(_logits(own_q, own_k, rows, scale, causal))):
                continue
            most = np.max([logits.max(-1) for _, logits in blocks], axis=0)
            sees, total = most > -np.inf, 0
            for keys, logits in blocks:
                weights = np.exp(logits - np.where(sees, most, 0)[:, None])
                total += weights.sum(-1)
                o[head][rows] += _dropped(weights, dropout, *head, rows, keys) @ own_v[keys]
            total = np.where(sees, total, 1)
            o[head][rows] /= total[:, None]
            lse[head][rows] = np.where(sees, most + np.log(total), np.inf)
    return {"result0": o, "result1": lse}


def after_forward(rng, sizes, **options):
    """The inputs of the backward pass, with the O and LSE that the forward pass leaves."""
    given = random_heads(rng, {name: sizes[name] for name in ("q", "k", "v", "do")})
    o, lse = attention(given["q"], given["k"], given["v"], given["scale"], **options).values()
    return given | {"o": o.astype(np.float16), "lse": lse.astype(np.float32)}


def gradients(q, k, v, o, do, lse, scale, causal=False, dropout=None):
    """dQ, dK and dV."""
    dq, dk, dv = (np.zeros(each.shape) for each in (q, k, v))
    for head, (own_q, own_k, own_v, own_o, own_do) in _heads(q, k, v, o, do):
        delta = (own_do * own_o).sum(-1, keepdims=True)
        for rows in _blocks(len(own_q)):
            for keys, logits in _logits(own_q, own_k, rows, scale, causal):
                p = np.exp(logits - lse[head][rows, None])
                dp = _dropped(own_do[rows] @ own_v[keys].T, dropout, *head, rows, keys)
                ds = p * (dp - delta[rows])
                dq[head][rows] += ds @ own_k[keys]
                dk[head][keys] += ds.T @ own_q[rows]
                dv[head][keys] += _dropped(p, dropout, *head, rows, keys).T @ own_do[rows]
    dq *= scale
    dk *= scale
    return {"result0": dq, "result1": dk, "result2": dv}

import numpy as np

FIELDS, BITS = 7, 18


def inputs(rng, n=200, rows=5):
    weights = rng.normal(0, 1, (rows, -(-n // FIELDS), FIELDS)).astype(np.float32)
    fields = (weights.view(np.uint32) >> 32 - BITS).astype(object)
    groups = sum(fields[..., k] << BITS * k for k in range(FIELDS))
    words = np.stack([groups >> 32 * k & 0xFFFFFFFF for k in range(4)], -1)
    return {"w": words.astype(np.uint32).view(np.int32), "x": rng.normal(0, 1, n)}


def reference(w, x):
    words = w.astype(np.int64).astype(object) & 0xFFFFFFFF
    groups = sum(words[..., k] << 32 * k for k in range(4))
    fields = np.stack([groups >> BITS * k & 2**BITS - 1 for k in range(FIELDS)], -1)
    weights = (fields.astype(np.uint32) << 32 - BITS).view(np.float32)
    return {"result0": weights.reshape(len(w), -1)[:, : len(x)].astype(np.float64) @ x}

"""What the oracles of the matrix products share."""

import numpy as np


def inputs_of(dtype):
    def inputs(rng, m=19, n=110, k=70):
        sizes = shapes(m, n, k)
        if np.issubdtype(dtype, np.integer):
            least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
            return {
                name: rng.integers(least, most, size, dtype, endpoint=True)
                for name, size in sizes.items()
            }
        return {name: rng.normal(size=size).astype(dtype) for name, size in sizes.items()}

    return inputs


def shapes(m=19, n=110, k=70):
    return {"a": (m, k), "b": (k, n)}


def reference(a, b):
    wide = np.int64 if np.issubdtype(a.dtype, np.integer) else np.float64
    return {"result0": a.astype(wide) @ b.astype(wide)}

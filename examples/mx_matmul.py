import ml_dtypes
import numpy as np


def shapes(m=130, n=140, k=1100):
    """k counts elements, and is even. A row has two scales for each 64 of them."""
    columns, groups = k // 2, -(-k // 64) * 2
    return {"a": (m, columns), "a_scales": (m, groups), "b": (n, columns), "b_scales": (n, groups)}


def inputs(rng, **sizes):
    return {
        name: 2.0 ** rng.integers(-3, 4, shape)
        if name.endswith("scales")
        else rng.integers(-128, 128, shape, np.int8)
        for name, shape in shapes(**sizes).items()
    }


def values_of(packed, scales):
    octets = packed.astype(np.uint8)
    codes = np.dstack([octets % 16, octets // 16]).reshape(len(packed), 2 * packed.shape[1])
    elements = codes.view(ml_dtypes.float4_e2m1fn).astype(np.float64)
    return elements * scales.repeat(32, axis=1)[:, : elements.shape[1]]


def reference(a, a_scales, b, b_scales):
    return {"result0": values_of(a, a_scales) @ values_of(b, b_scales).T}

import numpy as np

GROUP = 32


def inputs(rng, n=70, rows=5):
    # Each group has a size of its own. Some are all 0, and some so small that the scale is clamped.
    groups = (rows, -(-n // GROUP))
    sizes = 2.0 ** rng.integers(-40, 40, groups)
    sizes = np.choose(rng.choice(3, groups, p=[0.8, 0.1, 0.1]), [sizes, 0, 2.0**-122])
    return {"x": rng.normal(0, 1, (rows, n)) * sizes.repeat(GROUP, axis=1)[:, :n]}


def reference(x):
    n = x.shape[1]
    amax = np.maximum.reduceat(np.abs(x), np.arange(0, n, GROUP), axis=1)
    exponent = np.maximum(np.floor(np.log2(amax)) - 8, -127)  # 2^8 is E4M3's greatest power of two.
    elements = np.clip(x / 2.0 ** exponent.repeat(GROUP, axis=1)[:, :n], -448, 448)
    # The elements are left unrounded: the check knows what rounding to 8 bits may do.
    return {"result0": elements, "result1": (exponent + 127).astype(np.uint8).view(np.int8)}

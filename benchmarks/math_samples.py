"""Arguments for the A64FX's functions, and their errors against long double. Tests share them."""

import numpy as np

DTYPES = {"f16": np.float16, "f32": np.float32, "f64": np.float64}
LEVELS = ("exact", "default", "fast", "rough")
REFERENCES = {
    "exp": np.exp,
    "exp2": np.exp2,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "reciprocal": np.reciprocal,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sqrt": np.sqrt,
}
ANGLE_LIMITS = {"f16": np.inf, "f32": 2.0**20, "f64": 2.0**40}


def _around(centres, dtype, reach):
    """The floats next to each centre."""
    codes = np.asarray(centres).astype(dtype).view(f"i{np.dtype(dtype).itemsize}")
    return (codes[:, None] + np.arange(-reach, reach + 1, dtype=codes.dtype)).view(dtype).ravel()


@np.errstate(all="ignore")
def sample(function, element, count):
    """The edges, then `count` numbers: half with random bits, half where the function is hard."""
    dtype, random = DTYPES[element], np.random.default_rng(0)
    info, half = np.finfo(dtype), count // 2
    if element == "f16" and count >= 2**16:
        return np.arange(2**16, dtype=np.uint16).view(dtype)
    tiny, least, most = (float(x) for x in (info.tiny, info.smallest_subnormal, info.max))
    edges = [0, 1, 2 * least, tiny, tiny / 4, 1 / tiny, most]
    if function.startswith("exp"):
        unit = np.log(2) if function == "exp" else 1
        edges += [unit * n for n in (info.maxexp, info.maxexp - 1 / 128, info.minexp)]
        edges += [unit * (info.minexp - 1), unit * (info.minexp - info.nmant - 1)]
        top = random.uniform(info.maxexp - 1 / 64, info.maxexp, half // 8)
        hard = unit * np.append(random.uniform(np.log2(least), info.maxexp, half - len(top)), top)
    elif function in ("sin", "cos"):
        limit = min(ANGLE_LIMITS[element], most)
        edges += [limit]
        turns = np.round(np.exp(random.uniform(0, np.log(limit / 2), half // 2)))
        hard = np.append(turns * np.pi / 2, random.uniform(-limit, limit, half // 2))
    else:
        hard = random.uniform(0.5, 2, half)
    near = _around(edges, dtype, 1)
    near = near[~np.isnan(near)]
    anything = np.frombuffer(random.bytes(half * info.bits // 8), dtype)
    return np.concatenate([near, -near, [np.nan], hard, anything], dtype=dtype)


@np.errstate(all="ignore")
def reference(function, element, x):
    """In long double, with NaN for the angles that are too great."""
    wide = x.astype(np.longdouble)
    if function in ("sin", "cos"):
        wide = np.where(np.abs(wide) < ANGLE_LIMITS[element], wide, np.nan)
    return REFERENCES[function](wide)


@np.errstate(all="ignore")
def ulps(found, exact):
    """Infinite for a wrong NaN or sign. Infinity counts as the power of two that overflows."""
    info = np.finfo(found.dtype)
    beyond = np.ldexp(np.longdouble(1), info.maxexp)
    ours, theirs = (np.clip(x.astype(np.longdouble), -beyond, beyond) for x in (found, exact))
    size = np.clip(np.abs(theirs), info.tiny, info.max)
    error = np.abs(ours - theirs) / np.ldexp(np.longdouble(info.eps), np.frexp(size)[1] - 1)
    error = np.where(np.isnan(found) | (np.signbit(found) != np.signbit(exact)), np.inf, error)
    return np.where(np.isnan(exact), np.where(np.isnan(found), 0, np.inf), error).astype(float)


def is_underflow(function, element, accuracy, exact):
    """Where an exponential is promised only to lie from 0 to the least normal number."""
    is_inexact = function.startswith("exp") and element != "f16" and accuracy != "exact"
    return is_inexact & (exact < np.finfo(DTYPES[element]).tiny)

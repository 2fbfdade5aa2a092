import runpy
from pathlib import Path

import numpy as np

SHARED = runpy.run_path(str(Path(__file__).parent.parent / "attention_oracle.py"))


def shapes(b=1, n=2, s1=70, s2=150, d=128):
    return {"q": (b, n, s1, d), "k": (b, n, s2, d), "v": (b, n, s2, d)}


def inputs(rng, **sizes):
    return SHARED["random_heads"](rng, shapes(**sizes), np.float32)


def reference(q, k, v, scale):
    return {"result0": SHARED["attention"](q, k, v, scale)["result0"]}

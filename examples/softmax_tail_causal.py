import numpy as np
from softmax_oracle import step, step_inputs


def inputs(rng, n=200, line=None, scale=128**-0.5):
    # By default the last row sees every key, so with n < 64 the first rows see none.
    return step_inputs(rng, n, scale) | {"line": n - 64 if line is None else line}


def reference(line, **tile):
    visible = np.arange(tile["n"]) <= line + np.arange(64)[:, None]
    return step(**tile, visible=visible)

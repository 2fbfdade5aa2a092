"""The mathematics of one online-softmax step, in float64, for the softmax examples' oracles."""

import numpy as np

MAX_FLOOR = -(2.0**100)


def score_tile(rng, n, width=256, rows=64):
    """Scores whose columns from n on are unwritten, as the cube leaves them."""
    scores = 8 * rng.standard_normal((width, rows), dtype=np.float32).T
    return np.ma.array(scores, mask=np.broadcast_to(np.arange(width) >= n, scores.shape))


def step_inputs(rng, n, scale, width=256, rows=64):
    # Every fourth row meets its first tile; the others have a history.
    fresh = np.arange(rows) % 4 == 0
    return {
        "s": score_tile(rng, n, width, rows),
        "max": np.where(fresh, -np.inf, rng.uniform(-2, 4, rows)),
        "sum": np.where(fresh, 0, rng.uniform(1, 50, rows)),
        "n": n,
        "scale": scale,
    }


def step(s, max, sum, n, scale, visible=True):
    logits = np.where(visible, scale * np.ma.getdata(s)[:, :n], -np.inf)
    new_max = np.maximum(np.maximum(max, logits.max(axis=1)), MAX_FLOOR)
    alpha = np.exp(max - new_max)
    p = np.exp(logits - new_max[:, None])
    return {"max": new_max, "sum": alpha * sum + p.sum(axis=1), "alpha": alpha, "p": p}

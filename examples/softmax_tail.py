from softmax_oracle import step, step_inputs


def inputs(rng, n=200, scale=128**-0.5, stale=False):
    """With `stale`, the columns from n on hold old scores in place of nothing, as on the chip."""
    tile = step_inputs(rng, n, scale)
    return tile | {"s": tile["s"].data} if stale else tile


reference = step

from softmax_oracle import step, step_inputs


def inputs(rng, n=200, scale=128**-0.5):
    return step_inputs(rng, n, scale)


reference = step

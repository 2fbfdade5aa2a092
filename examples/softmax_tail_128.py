from softmax_oracle import step, step_inputs


def inputs(rng, n=100, scale=128**-0.5):
    return step_inputs(rng, n, scale, width=128)


reference = step

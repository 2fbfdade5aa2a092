from softmax_oracle import step, step_inputs


def inputs(rng, n=200, rows=48, scale=128**-0.5):
    return step_inputs(rng, n, scale, rows=rows) | {"rows": rows}


def reference(rows, **tile):
    return step(**tile)

import flash_attention_backward as plain
from attention_oracle import after_forward, gradients

KEEP_RATE = 0.8


def shapes(**sizes):
    given = plain.shapes(**sizes)
    return given | {"keep": (*given["lse"], given["k"][2])}


def inputs(rng, **sizes):
    keep = rng.random(shapes(**sizes)["keep"]) < KEEP_RATE
    given = after_forward(rng, shapes(**sizes), dropout=keep / KEEP_RATE)
    return given | {"keep": keep, "keep_rate": KEEP_RATE}


def reference(q, k, v, o, do, lse, keep, scale, keep_rate):
    return gradients(q, k, v, o, do, lse, scale, dropout=keep / keep_rate)

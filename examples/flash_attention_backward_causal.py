from attention_oracle import after_forward, gradients
from flash_attention_backward import shapes


def inputs(rng, **sizes):
    return after_forward(rng, shapes(**sizes), causal=True)


def reference(q, k, v, o, do, lse, scale):
    return gradients(q, k, v, o, do, lse, scale, causal=True)

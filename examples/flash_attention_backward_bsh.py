import flash_attention_backward as plain
from attention_oracle import gradients

BY_TOKEN = ("q", "k", "v", "o", "do")


def _by_token(array):
    b, n, s, d = array.shape
    return array.swapaxes(1, 2).reshape(b, s, n * d)


def _by_head(array, n):
    b, s, hidden = array.shape
    return array.reshape(b, s, n, hidden // n).swapaxes(1, 2)


def shapes(**sizes):
    given = plain.shapes(**sizes)
    b, n, _, d = given["q"]
    return given | {name: (b, given[name][2], n * d) for name in BY_TOKEN}


def inputs(rng, **sizes):
    given = plain.inputs(rng, **sizes)
    return given | {name: _by_token(given[name]) for name in BY_TOKEN}


def reference(q, k, v, o, do, lse, scale):
    heads = (_by_head(each, lse.shape[1]) for each in (q, k, v, o, do))
    return {name: _by_token(each) for name, each in gradients(*heads, lse, scale).items()}

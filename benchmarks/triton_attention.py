"""Attention forward in Triton's interpreter, with the tiles that `asc-compile` chooses."""

import os

os.environ["TRITON_INTERPRET"] = "1"  # Read when Triton loads.

import torch
import triton
import triton.language as tl

TILE = 128
"""Queries, and keys, at a time."""
torch.set_num_threads(1)


@triton.jit
def _forward(q, k, v, o, lse, scale, s1, s2, D: tl.constexpr, TILE: tl.constexpr):
    head, features = tl.program_id(1), tl.arange(0, D)[None, :]
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    own = (head * s1 + rows)[:, None] * D + features
    queries = tl.load(q + own, mask=(rows < s1)[:, None], other=0.0)
    most = tl.full((TILE,), -float("inf"), tl.float32)
    total = tl.zeros((TILE,), tl.float32)
    acc = tl.zeros((TILE, D), tl.float32)
    for first in range(0, s2, TILE):
        columns = first + tl.arange(0, TILE)
        exists, seen = columns < s2, (head * s2 + columns)[:, None] * D + features
        keys = tl.load(k + seen, mask=exists[:, None], other=0.0)
        values = tl.load(v + seen, mask=exists[:, None], other=0.0)
        logits = tl.where(exists[None, :], tl.dot(queries, tl.trans(keys)) * scale, -float("inf"))
        new_most = tl.maximum(most, tl.max(logits, 1))
        alpha, weights = tl.exp(most - new_most), tl.exp(logits - new_most[:, None])
        total = alpha * total + tl.sum(weights, 1)
        acc = tl.dot(weights.to(tl.float16), values, alpha[:, None] * acc)
        most = new_most
    tl.store(o + own, (acc / total[:, None]).to(tl.float16), mask=(rows < s1)[:, None])
    tl.store(lse + head * s1 + rows, most + tl.log(total), mask=rows < s1)


def attention(q, k, v, scale):
    """O, of float16 arrays whose last axis is a power of two. LSE is made too."""
    q, k, v = (torch.from_numpy(each).contiguous() for each in (q, k, v))
    o, lse = torch.empty_like(q), torch.empty(q.shape[:-1])
    *_, s1, d = q.shape
    grid = triton.cdiv(s1, TILE), lse.numel() // s1
    _forward[grid](q, k, v, o, lse, float(scale), s1, k.shape[-2], d, TILE)
    return o.numpy()

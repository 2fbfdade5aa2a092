from attention_oracle import random_heads
from flash_attention import reference, shapes
from ml_dtypes import bfloat16

__all__ = ["inputs", "reference", "shapes"]


def inputs(rng, **sizes):
    return random_heads(rng, shapes(**sizes), bfloat16)

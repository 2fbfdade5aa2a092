from attention_oracle import attention
from flash_attention import inputs, shapes

__all__ = ["inputs", "reference", "shapes"]


def reference(q, k, v, scale):
    return attention(q, k, v, scale, causal=True)

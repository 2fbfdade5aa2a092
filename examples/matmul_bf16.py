from matmul import reference, shapes

__all__ = ["inputs", "reference", "shapes"]


def inputs(rng, **sizes):
    return {name: rng.normal(size=shape) for name, shape in shapes(**sizes).items()}

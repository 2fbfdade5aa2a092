"""The contractions by way of BLAS, so that no array has a point for each term."""

from collections.abc import Sequence
from functools import partial
from string import ascii_lowercase

import numpy as np
from xdsl.ir import Operation

from ..dialects import asc
from ..dialects.linalg_named import ContractionOperation
from ..dialects.linalg_structure import Structure, plain_loops
from ..targets.chips import MX_GROUP_ELEMENTS, MX_K_GRANULE
from .error_bounds import after_product
from .machine import Machine
from .mx import dequantized, unpacked_columns
from .numerics import Array, is_float, round_once
from .tensors import BOUNDING, Tensor, for_reading, whole
from .values import Register, joined

_EXACT_STEPS = ("arith.extf", "arith.extsi", "arith.mulf", "arith.addf", "arith.muli", "arith.addi")


def subscripts_of(op: Operation, structure: Structure) -> list[str] | None:
    """For `einsum`, if the op is a sum of products whose factors are at most widened."""
    loops = [plain_loops(each) for each in structure.maps]
    steps = list(structure.body.ops)[:-1]
    if not isinstance(op, ContractionOperation) or any(s.name not in _EXACT_STEPS for s in steps):
        return None
    words = ["".join(ascii_lowercase[loop] for loop in each or ()) for each in loops]
    return words if None not in loops and {*words[2]} <= {*words[0], *words[1]} else None


def _worst(poison: Array | None, word: str, output: str) -> Array | None:
    """For each element of the output: the poison of the elements that it takes."""
    if poison is None:
        return None
    kept = "".join(letter for letter in word if letter in output)
    reduced = poison.max(tuple(i for i, letter in enumerate(word) if letter not in output))
    ordered = np.einsum(f"{kept}->{''.join(each for each in output if each in kept)}", reduced)
    return np.expand_dims(ordered, [i for i, letter in enumerate(output) if letter not in kept])


def contract(words: Sequence[str], operands: Sequence[Tensor], terms: int) -> Tensor:
    """Floats are summed in float64, and rounded once."""
    left, right, initial = operands
    multiply = partial(np.einsum, "{},{}->{}".format(*words), optimize=True)
    dtype = initial.values.dtype
    is_exact_as_float = is_float(dtype) or max(left.values.itemsize, right.values.itemsize) == 1
    working = np.float64 if is_exact_as_float else np.int64
    total = np.asarray(multiply(left.values.astype(working), right.values.astype(working)))
    total = np.asarray(total + initial.values.astype(working))
    values = round_once(total, dtype) if is_float(dtype) else total.astype(np.int64).astype(dtype)
    poisons = (
        _worst(None if each.poison is None else each.stains, word, words[2])
        for each, word in zip(operands, words, strict=True)
    )
    error = after_product(multiply, left, right, initial, terms) if BOUNDING.get() else None
    return Tensor(values, joined(poisons), error)


def scaled_matmul(op: asc.ScaledMatmulOp, machine: Machine, *operands: Tensor) -> Tensor:
    operands = tuple(map(whole, operands))
    a, _, b, _ = shapes = [list(each.shape) for each in operands]
    depth = unpacked_columns(a[1], operands[0].values.dtype)
    groups = -(-depth // MX_K_GRANULE) * (MX_K_GRANULE // MX_GROUP_ELEMENTS)
    if shapes != (wanted := [a, [a[0], groups], [b[0], a[1]], [b[0], groups]]):
        machine.fault(op, "shape-mismatch", f"the operands are {shapes}, and must be {wanted}")
    pairs = zip(op.operands, operands, strict=True)
    read = [for_reading(machine, op, value, tensor) for value, tensor in pairs]
    parts = [Register(x.values, None if x.poison is None else x.stains) for x in read]
    factors = [Tensor(x.lanes, x.poison) for x in map(dequantized, parts[::2], parts[1::2])]
    zeros = Tensor(np.zeros((a[0], b[0]), np.float32))
    return contract(["mk", "nk", "mn"], [*factors, zeros], depth) if depth else zeros

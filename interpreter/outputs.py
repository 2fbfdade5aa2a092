"""What a run leaves behind, in logical order."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from xdsl.ir import Operation

from .machine import Machine
from .memory import Buffer
from .numerics import Array, is_float
from .scalar_semantics import required_dtype
from .tensors import Tensor, as_tensor, operand_name
from .values import UNWRITTEN


@dataclass(frozen=True)
class Output:
    """A result or a buffer argument after the run, in logical order."""

    values: Array
    poison: Array
    buffer: Buffer | None = None
    is_scratch: bool = False
    error: Array | None = None
    """A bound on the rounding error of each element, from a run that keeps them."""

    @property
    def is_clean(self) -> bool:
        is_uniform = not any(self.poison.strides)
        return not (self.poison.flat[:1] if is_uniform else self.poison).any()

    @property
    def undefined(self) -> Array:
        return np.zeros(self.poison.shape, bool) if self.is_clean else self.poison != 0


def _output(contents: Tensor, buffer: Buffer | None, is_scratch: bool = False) -> Output:
    values = contents.values
    if contents.poison is not None and is_float(values.dtype):
        values = np.where(contents.poison == UNWRITTEN, values.dtype.type(np.nan), values)
    return Output(values, contents.stains, buffer, is_scratch, contents.error)


def buffer_output(buffer: Buffer, is_scratch: bool = False) -> Output:
    return _output(as_tensor(buffer, buffer.dtype, may_share=True), buffer, is_scratch)


def returned_output(machine: Machine, end: Operation, position: int, result: Any) -> Output:
    """Returning a buffer or a tensor reads it, so what nothing has written becomes poison."""
    contents = as_tensor(result, required_dtype(end.operand_types[position], end))
    buffer = result if isinstance(result, Buffer) else None
    output = _output(contents if buffer else contents.map(np.array), buffer)
    if output.is_clean or not (unwritten := output.poison == UNWRITTEN).any():
        return output
    name = f"%{buffer.name}" if buffer else operand_name(end, end.operands[position])
    cause = f"this returns {name} with elements that nothing has written"
    stamp = machine.new_poison(end, "uninitialised", np.ones(1, bool), lambda _: cause)
    return replace(output, poison=np.where(unwritten, stamp[0], output.poison))

"""What a run leaves behind, in logical order."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from xdsl.ir import Operation

from .machine import Machine
from .memory import Buffer, gather, per_element
from .numerics import Array, is_float
from .scalar_semantics import required_dtype
from .values import POISON_DTYPE, UNWRITTEN, PoisonScalar


@dataclass(frozen=True)
class Output:
    """A result or a buffer argument after the run, in logical order."""

    values: Array
    poison: Array
    buffer: Buffer | None = None
    is_scratch: bool = False

    @property
    def undefined(self) -> Array:
        return self.poison != 0


def buffer_output(buffer: Buffer, is_scratch: bool = False) -> Output:
    units, width, memory = buffer.all_elements, buffer.dtype.itemsize, buffer.memory
    values = np.asarray(memory.data.view(buffer.dtype).take(units))
    window = memory.poison[buffer.start_bytes : buffer.start_bytes + buffer.size_bytes]
    if not window.max(initial=0):
        return Output(values, np.zeros(values.shape, POISON_DTYPE), buffer, is_scratch)
    poison = per_element(gather(memory.poison, units, width), width)[..., 0]
    if is_float(buffer.dtype):
        values = np.where(poison == UNWRITTEN, buffer.dtype.type(np.nan), values)
    return Output(values, poison, buffer, is_scratch)


def returned_output(machine: Machine, end: Operation, position: int, result: Any) -> Output:
    """Returning a buffer reads it, so what nothing has written becomes poison."""
    if not isinstance(result, Buffer):
        poison = result.poison if isinstance(result, PoisonScalar) else 0
        dtype = required_dtype(end.operand_types[position], end)
        array = np.zeros((), dtype) if poison else np.asarray(result)
        return Output(array, np.full(array.shape, poison))
    output = buffer_output(result)
    if not (unwritten := output.poison == UNWRITTEN).any():
        return output
    cause = f"this returns %{result.name} with elements that nothing has written"
    stamp = machine.new_poison(end, "uninitialised", np.ones(1, bool), lambda _: cause)
    return replace(output, poison=np.where(unwritten, stamp[0], output.poison))

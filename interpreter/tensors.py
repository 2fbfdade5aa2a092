"""Tensors at run time, and whole buffers read and written as tensors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue

from ..dialects.diagnostics import InputError
from ..dialects.memory import name_of
from .grids import Grid
from .machine import Machine
from .memory import MAX_BUFFER_BYTES, Buffer, Memory, as_bytes, gather, per_element
from .numerics import Array, DType
from .values import POISON_DTYPE, UNWRITTEN, PoisonScalar, if_any


@dataclass
class Bounding:
    """What a run keeps while it bounds rounding errors."""

    scalar_error: Callable[[SSAValue], float]
    """The relative error of a scalar from outside the `linalg` ops."""
    errors: dict[Memory, Array] = field(default_factory=dict[Memory, Array])
    """The bound of each byte that starts an element."""
    queue: list[Any] = field(default_factory=list[Any])
    """The deferred tensors that wait to be held."""


BOUNDING: ContextVar[Bounding | None] = ContextVar("bounding", default=None)


@dataclass(frozen=True, slots=True)
class Tensor:
    """Never changed in place. An element stays `UNWRITTEN` until something computes with it."""

    values: Array
    poison: Array | None = None
    error: Array | None = None
    """Bounds on rounding errors, in a run that keeps them."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def stains(self) -> Array:
        """The poison of each element, also if there is none."""
        poison = POISON_DTYPE.type(0) if self.poison is None else self.poison
        return np.broadcast_to(poison, self.shape)

    @property
    def errors(self) -> Array:
        return np.broadcast_to(0.0 if self.error is None else self.error, self.shape)

    def map(self, move: Callable[[Array], Any]) -> "Tensor":
        """Rearrange the elements, each with its poison and its error."""
        return Tensor(
            np.asarray(move(self.values)),
            None if self.poison is None else np.asarray(move(self.stains)),
            None if self.error is None else np.asarray(move(self.errors)),
        )

    def updated(self, where: Any, part: "Tensor") -> "Tensor":
        def merged(old: Array, new: Array) -> Array:
            copy = np.array(old, order="C")
            copy[where] = new
            return copy

        is_clean, is_exact = (
            (self.poison is part.poison is None),
            (self.error is part.error is None),
        )
        return Tensor(
            merged(self.values, part.values),
            None if is_clean else if_any(merged(self.stains, part.stains)),
            None if is_exact else merged(self.errors, part.errors),
        )

    def scalar(self) -> Any:
        poison = int(self.stains)
        return PoisonScalar(poison) if poison else self.values[()]


class Deferred(ABC):
    """Stands for a large tensor in a run that bounds errors, until an op needs all of it."""

    shape: tuple[int, ...]

    @abstractmethod
    def tensor(self, queue: list[Any]) -> Tensor: ...


def whole(value: Any) -> Any:
    """Any run-time value as it is, but a deferred tensor computed."""
    if isinstance(value, Deferred) and (bounding := BOUNDING.get()):
        return value.tensor(bounding.queue)
    return value


class TooLargeError(InputError):
    """A tensor, or the loops over one, are past the interpreter's limit."""


def check_size(op: Operation, name: str, shape: Sequence[int], dtype: DType) -> None:
    if max((size_bytes := prod(shape) * dtype.itemsize), *shape, 0) > MAX_BUFFER_BYTES:
        limit = f"the interpreter's limit is {MAX_BUFFER_BYTES >> 20} MiB"
        raise TooLargeError(op, f"%{name} takes {size_bytes:,} B; {limit}")


def unwritten(shape: Sequence[int], dtype: DType) -> Tensor:
    poison = np.broadcast_to(POISON_DTYPE.type(UNWRITTEN), shape)
    return Tensor(np.broadcast_to(np.zeros((), dtype), shape), poison)


def as_tensor(value: Any, dtype: DType, may_share: bool = False) -> Tensor:
    """A tensor, the contents of a buffer, or a scalar as a tensor with no axes.

    With `may_share`, it is valid only until the buffer changes.
    """
    if isinstance(value := whole(value), Tensor):
        return value
    if isinstance(value, PoisonScalar):
        return Tensor(np.zeros((), dtype), np.array(value.poison, POISON_DTYPE))
    if not isinstance(value, Buffer):
        return Tensor(np.asarray(value))
    units, width, memory = value.whole, dtype.itemsize, value.memory
    if may_share and isinstance(units, Grid):
        values = np.ascontiguousarray(units.window(memory.data.view(dtype), 1)[..., 0])
    else:
        values = gather(memory.data, units, width).view(dtype)[..., 0]
    poison = error = None
    if memory.has_poison(value.window):
        poison = if_any(per_element(gather(memory.poison, units, width), width)[..., 0])
    if (bounding := BOUNDING.get()) and memory in bounding.errors:
        error = np.asarray(bounding.errors[memory].take(value.all_elements * width), np.float64)
    return Tensor(values, poison, error)


def note_errors(buffer: Buffer, units: Array, errors: Array) -> None:
    if bounding := BOUNDING.get():
        if buffer.memory not in bounding.errors:
            bounding.errors[buffer.memory] = np.zeros(buffer.memory.tracked_bytes)
        bounding.errors[buffer.memory][units * buffer.dtype.itemsize] = errors


def store(
    machine: Machine, op: Operation, buffer: Buffer, tensor: Tensor, reached: Array | None = None
) -> None:
    """Write all of `buffer`, or the elements that `reached` marks."""
    units, width = np.asarray(buffer.all_elements), buffer.dtype.itemsize
    if reached is not None:
        units, tensor = units[reached], tensor.map(lambda array: array[reached])
    if units.size:
        poison = 0 if tensor.poison is None else tensor.stains[..., None].repeat(width, -1)
        buffer.memory.write(
            units, width, as_bytes(tensor.values), poison, machine.number_access(op)
        )
        note_errors(buffer, units, tensor.errors)


def stamped(
    machine: Machine, op: Operation, rule: str, bad: Array, cause: Callable[[list[int]], str]
) -> Array:
    """Poison for the `bad` elements. `cause` describes one, given its index."""
    places, poison = np.flatnonzero(bad), np.zeros(bad.shape, POISON_DTYPE)

    def describe(row: int) -> str:
        return cause(np.array(np.unravel_index(int(places[row]), bad.shape)).tolist())

    poison.flat[places] = machine.new_poison(op, rule, np.ones((len(places), 1), bool), describe)
    return poison


def operand_name(op: Operation, operand: SSAValue) -> str:
    """Words for a tensor or buffer that `op` uses. xDSL keeps no name for `%0`."""
    if operand.name_hint is None and operand in op.operands:
        return f"operand {op.operands.index(operand)}"
    return f"%{name_of(operand)}"


def for_reading(machine: Machine, op: Operation, operand: SSAValue, tensor: Tensor) -> Tensor:
    """`op` computes with `tensor`, so it is the origin of the poison of unwritten elements."""
    if tensor.poison is None or not (bad := tensor.stains == UNWRITTEN).any():
        return tensor

    def cause(index: list[int]) -> str:
        return f"{op.name} reads {operand_name(op, operand)}{index}, which nothing has written"

    stamps = stamped(machine, op, "uninitialised", np.asarray(bad), cause)
    return replace(tensor, poison=np.where(bad, stamps, tensor.poison))

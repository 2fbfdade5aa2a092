"""Executable forms of the stock `tensor` and `bufferization` ops."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects import bufferization, memref, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation

from ..dialects.memory import name_of
from ..dialects.stock import dropped_axes, is_tensor, shape_of
from .buffers import merged
from .machine import Machine
from .memory import Buffer
from .pieces import Given
from .scalar_semantics import required_dtype
from .tensors import (
    BOUNDING,
    Tensor,
    TooLargeError,
    as_tensor,
    check_size,
    for_reading,
    operand_name,
    store,
    unwritten,
    whole,
)
from .vector_compute import Instruction

_MOST_DEFERRED_ELEMENTS = 2**34
_Slice = tensor.ExtractSliceOp | tensor.InsertSliceOp


def slice_indices(
    machine: Machine, op: _Slice | memref.SubviewOp, name: str, shape: Sequence[int], dynamic: Any
) -> list[Any]:
    """For each axis, the indices that a slice or a view takes."""
    lists = (op.static_offsets, op.static_sizes, op.static_strides)
    numbers = merged([entry for each in lists for entry in each.get_values()], dynamic)
    indices: list[Any] = []
    for axis, extent in enumerate(shape):
        first, size, step = numbers[axis :: len(shape)]
        ends = (first, first + (size - 1) * step) if size else ()
        if size < 0 or not all(0 <= end < extent for end in ends):
            message = f"this view leaves axis {axis} of {name}, whose extent is {extent}"
            machine.fault(op, "out-of-bounds", message)
        indices.append(first + step * np.arange(size))
    return indices


def expanded_shape(
    machine: Machine,
    op: tensor.ExpandShapeOp | memref.ExpandShapeOp,
    shape: Sequence[int],
    dynamic: Sequence[Any],
) -> list[list[int]]:
    """For each axis of the source, the extents that it splits into."""
    extents = merged(op.static_output_shape.get_values(), dynamic)
    groups = [[extents[axis.value.data] for axis in group] for group in op.reassociation]
    if list(map(prod, groups)) != list(shape) or min(extents, default=0) < 0:
        machine.fault(op, "shape-mismatch", f"{op.name} can't turn {list(shape)} into {extents}")
    return groups


def _new_shape(op: Operation, machine: Machine, dynamic: Sequence[Any]) -> list[int]:
    if min(shape := merged(shape_of(op.results[0]), dynamic), default=0) < 0:
        machine.fault(op, "out-of-bounds", f"{op.name} has the negative shape {shape}")
    return shape


def _uniform(op: Operation, element: Tensor, shape: Sequence[int]) -> Tensor | Given:
    """It takes no room, so a run that bounds errors may have one of any size."""
    try:
        check_size(op, name_of(op.results[0]), shape, element.values.dtype)
    except TooLargeError:
        if BOUNDING.get() is None or prod(filter(None, shape)) > _MOST_DEFERRED_ELEMENTS:
            raise
        return Given(op, element.map(lambda array: np.broadcast_to(array, shape)))
    return element.map(lambda array: np.broadcast_to(array, shape))


def _element(op: Operation, value: Any) -> Tensor:
    return as_tensor(value, required_dtype(op.result_types[0], op))


def _empty(op: Operation, machine: Machine, *dynamic: Any) -> Tensor | Given:
    element = unwritten((), required_dtype(op.result_types[0], op))
    return _uniform(op, element, _new_shape(op, machine, dynamic))


def _splat(op: Operation, machine: Machine, value: Any, *dynamic: Any) -> Tensor | Given:
    return _uniform(op, _element(op, value), _new_shape(op, machine, dynamic))


def _from_elements(op: Operation, _: Machine, *values: Any) -> Tensor:
    parts = [_element(op, value) for value in values]
    whole = Tensor(np.array([p.values for p in parts]), np.array([p.stains for p in parts]))
    return whole.map(lambda array: array.reshape(shape_of(op.results[0])))


def _dim(op: Operation, machine: Machine, source: Tensor, axis: Any) -> Any:
    if not 0 <= int(axis) < len(source.shape):
        machine.fault(op, "out-of-bounds", f"{operand_name(op, op.operands[0])} has no axis {axis}")
    return np.int64(source.shape[int(axis)])


def _cast(op: Operation, machine: Machine, source: Tensor) -> Tensor:
    pairs = zip(shape_of(op.results[0]), source.shape, strict=True)
    if any(promised not in (DYNAMIC_INDEX, actual) for promised, actual in pairs):
        message = f"a tensor of shape {list(source.shape)} is no {op.result_types[0]}"
        machine.fault(op, "shape-mismatch", message)
    return source


def _checked(op: Operation, machine: Machine, source: Tensor, index: Sequence[Any]) -> Any:
    if not all(0 <= at < extent for at, extent in zip(index, source.shape, strict=True)):
        message = (
            f"{op.name} reaches {list(map(int, index))}, and the shape is {list(source.shape)}"
        )
        machine.fault(op, "out-of-bounds", message)
    return tuple(index)


def _extract(op: Operation, machine: Machine, source: Tensor, *index: Any) -> Any:
    where = _checked(op, machine, source, index)
    if source.stains[where]:
        source = for_reading(machine, op, op.operands[0], source)
    return source.map(lambda array: array[where]).scalar()


def _insert(op: Operation, machine: Machine, value: Any, into: Tensor, *index: Any) -> Tensor:
    return into.updated(_checked(op, machine, into, index), _element(op, value))


def _expand(op: tensor.ExpandShapeOp, machine: Machine, source: Tensor, *dynamic: Any) -> Tensor:
    groups = expanded_shape(machine, op, source.shape, dynamic)
    shape = [extent for group in groups for extent in group] or shape_of(op.result)
    return source.map(lambda array: array.reshape(shape))


def _collapse(op: tensor.CollapseShapeOp, _: Machine, source: Tensor) -> Tensor:
    shape = [prod(source.shape[axis.value.data] for axis in group) for group in op.reassociation]
    return source.map(lambda array: array.reshape(shape))


def _extract_slice(op: _Slice, machine: Machine, source: Tensor, *dynamic: Any) -> Tensor:
    where = np.ix_(*slice_indices(machine, op, operand_name(op, op.source), source.shape, dynamic))
    dropped = tuple(dropped_axes(op.static_sizes.get_values(), shape_of(op.result)))
    return source.map(lambda array: array[where].squeeze(dropped))


def _insert_slice(
    op: tensor.InsertSliceOp, machine: Machine, part: Tensor, into: Tensor, *dynamic: Any
) -> Tensor:
    indices = slice_indices(machine, op, operand_name(op, op.dest), into.shape, dynamic)
    dropped = dropped_axes(op.static_sizes.get_values(), shape_of(op.source))
    part = part.map(lambda array: np.expand_dims(array, dropped))
    _check_fit(op, machine, part.shape, tuple(map(len, indices)))
    return into.updated(np.ix_(*indices), part)


def _concat(op: tensor.ConcatOp, machine: Machine, *parts: Tensor) -> Tensor:
    along, start = op.dim.value.data, 0
    shape = list(parts[0].shape)
    shape[along] = sum(part.shape[along] for part in parts)
    dtype = required_dtype(op.result.type, op)
    check_size(op, name_of(op.result), shape, dtype)
    result = unwritten(shape, dtype)
    for part in parts:
        indices = [np.arange(extent) for extent in shape]
        indices[along], start = start + np.arange(part.shape[along]), start + part.shape[along]
        _check_fit(op, machine, part.shape, tuple(map(len, indices)))
        result = result.updated(np.ix_(*indices), part)
    return _cast(op, machine, result)


def _check_fit(op: Operation, machine: Machine, given: Sequence[int], room: Sequence[int]) -> None:
    if given != room:
        machine.fault(op, "shape-mismatch", f"{op.name} puts {list(given)} into {list(room)}")


def _to_tensor(_op: Operation, _machine: Machine, buffer: Buffer) -> Tensor:
    return as_tensor(buffer, buffer.dtype)


def _materialize(op: Operation, machine: Machine, source: Tensor, into: Tensor | Buffer) -> Tensor:
    _check_fit(op, machine, source.shape, into.shape)
    if isinstance(into, Buffer):
        store(machine, op, into, source)
    return source


_RUNNERS: dict[type[Operation], Instruction] = {
    tensor.EmptyOp: _empty,
    tensor.SplatOp: _splat,
    tensor.FromElementsOp: _from_elements,
    tensor.DimOp: _dim,
    tensor.CastOp: _cast,
    tensor.ConcatOp: _concat,
    tensor.ExtractOp: _extract,
    tensor.InsertOp: _insert,
    tensor.ExpandShapeOp: _expand,
    tensor.CollapseShapeOp: _collapse,
    tensor.ExtractSliceOp: _extract_slice,
    tensor.InsertSliceOp: _insert_slice,
    bufferization.ToTensorOp: _to_tensor,
    bufferization.MaterializeInDestinationOp: _materialize,
}


def _on_whole_tensors(runner: Instruction, op: Operation, machine: Machine, *operands: Any) -> Any:
    return runner(op, machine, *map(whole, operands))


def tensor_instruction(op: Operation) -> Instruction | None:
    if isinstance(op, bufferization.AllocTensorOp) and op.copy is None:
        return partial(_empty, op)
    if isinstance(op, tensor.CastOp) and not (is_tensor(op.source) and is_tensor(op.dest)):
        return None  # One side has no rank.
    runner = _RUNNERS.get(type(op))
    if isinstance(op, tensor.DimOp | tensor.CastOp):  # They need only the shape.
        return runner and partial(runner, op)
    return runner and partial(_on_whole_tensors, runner, op)

"""Executable forms of the stock `memref` ops."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseIntOrFPElementsAttr
from xdsl.ir import Operation
from xdsl.traits import SymbolTable

from ..dialects.diagnostics import InputError
from ..dialects.memory import is_buffer, memref_type
from ..dialects.stock import dropped_axes
from .buffers import BufferMaker
from .copies import copy_box
from .machine import Machine
from .memory import Buffer
from .scalar_semantics import Function, affine_function
from .tensor_ops import expanded_shape, slice_indices, tensor_instruction
from .tensors import BOUNDING, as_tensor, note_errors
from .values import UNWRITTEN, PoisonScalar
from .vector_compute import Instruction


def _element(buffer: Buffer, index: Sequence[Any]) -> str:
    return f"%{buffer.name}{list(map(int, index))}"


def _address(machine: Machine, op: Operation, buffer: Buffer, index: Sequence[Any]) -> int:
    address = buffer.start_bytes
    for position, extent, offsets in zip(index, buffer.shape, buffer.offsets, strict=True):
        if not 0 <= position < extent:
            place = _element(buffer, index)
            message = f"{op.name} reaches {place}, and its shape is {list(buffer.shape)}"
            machine.fault(op, "out-of-bounds", message)
        address += int(offsets[position])
    return address


def _load(op: memref.LoadOp) -> Instruction:
    def load(machine: Machine, buffer: Buffer, *index: Any) -> Any:
        address = _address(machine, op, buffer, index)
        element = slice(address, address + buffer.dtype.itemsize)
        machine.share(op, buffer, element, is_store=False)
        if (poison := max(buffer.memory.poison[element].tolist())) == UNWRITTEN:
            cause = f"this load reads {_element(buffer, index)}, which nothing has written"
            poison = int(
                machine.new_poison(op, "uninitialised", np.ones(1, bool), lambda _: cause)[0]
            )
        return PoisonScalar(poison) if poison else buffer.memory.data[element].view(buffer.dtype)[0]

    return load


def _store(op: memref.StoreOp) -> Instruction:
    def store(machine: Machine, value: Any, buffer: Buffer, *index: Any) -> None:
        address, memory = _address(machine, op, buffer, index), buffer.memory
        element = slice(address, address + buffer.dtype.itemsize)
        machine.share(op, buffer, element, is_store=True)
        if type(value) is PoisonScalar:
            memory.poison[element] = value.poison
        else:
            memory.poison[element] = 0
            memory.data[element].view(buffer.dtype)[0] = value
        memory.writer[element] = machine.number_access(op)

    return store


def _free(_: Machine, buffer: Buffer) -> None:
    buffer.clear()


def _dim(op: memref.DimOp) -> Instruction:
    def dim(machine: Machine, buffer: Buffer, axis: Any) -> Any:
        if axis.ndim or not 0 <= int(axis) < len(buffer.shape):
            machine.fault(op, "out-of-bounds", f"%{buffer.name} has no axis {axis}")
        return np.int64(buffer.shape[int(axis)])

    return dim


def _subview(op: memref.SubviewOp) -> Instruction:
    dropped = dropped_axes(op.static_sizes.get_values(), memref_type(op.result).get_shape())

    def subview(machine: Machine, buffer: Buffer, *operands: Any) -> Buffer:
        indices = slice_indices(machine, op, f"%{buffer.name}", buffer.shape, operands)
        start_bytes, offsets = buffer.start_bytes, list[Any]()
        for axis, index in enumerate(indices):
            chosen = buffer.offsets[axis][index]
            if axis in dropped:
                start_bytes += int(chosen[0])
            else:
                offsets.append(chosen)
        size_bytes = buffer.size_bytes - (start_bytes - buffer.start_bytes)
        shape = tuple(map(len, offsets))
        return replace(
            buffer, start_bytes=start_bytes, size_bytes=size_bytes, shape=shape, offsets=offsets
        )

    return subview


def _collapse(op: memref.CollapseShapeOp) -> Instruction:
    groups = [[axis.value.data for axis in group] for group in op.reassociation]

    def collapse(_: Machine, buffer: Buffer) -> Buffer:
        used = [
            offsets[:extent] for offsets, extent in zip(buffer.offsets, buffer.shape, strict=True)
        ]
        offsets = [reduce(np.add.outer, (used[axis] for axis in group)).ravel() for group in groups]
        return replace(buffer, shape=tuple(map(len, offsets)), offsets=offsets)

    return collapse


def _expand(op: memref.ExpandShapeOp) -> Instruction:
    def expand(machine: Machine, buffer: Buffer, *extents: Any) -> Buffer:
        offsets = list[Any]()
        groups = expanded_shape(machine, op, buffer.shape, extents)
        for whole, group in zip(buffer.offsets, groups, strict=True):
            table = whole[: prod(group)].reshape(group)
            parts = [
                np.moveaxis(table, axis, 0).reshape(extent, -1)[:, 0]
                - (table.flat[0] if axis else 0)
                if table.size
                else np.zeros(extent, np.int64)
                for axis, extent in enumerate(group)
            ]
            if not np.array_equal(reduce(np.add.outer, parts), table):
                machine.fault(op, "shape-mismatch", f"no strides split %{buffer.name} into {group}")
            offsets += parts
        offsets = offsets or [np.zeros(1, np.int64) for _ in memref_type(op.result).get_shape()]
        return replace(buffer, shape=tuple(map(len, offsets)), offsets=offsets)

    return expand


def _cast(op: memref.CastOp) -> Instruction:
    promised = memref_type(op.dest).get_shape()

    def cast(machine: Machine, buffer: Buffer) -> Buffer:
        if any(
            extent not in (DYNAMIC_INDEX, actual)
            for extent, actual in zip(promised, buffer.shape, strict=True)
        ):
            machine.fault(
                op,
                "out-of-bounds",
                f"%{buffer.name} has shape {list(buffer.shape)}, not {op.dest.type}",
            )
        return buffer

    return cast


def _copy(op: memref.CopyOp) -> Instruction:
    def run(machine: Machine, source: Buffer, destination: Buffer) -> None:
        if source.shape != destination.shape:
            machine.fault(
                op,
                "out-of-bounds",
                f"this copy is from shape {list(source.shape)} to {list(destination.shape)}",
            )
        # Bufferization leaves copies of a view onto itself behind.
        if source.memory is not destination.memory or not np.array_equal(
            source.all_elements, destination.all_elements
        ):
            starts = [[0] * len(source.shape)] * 2
            copy_box(machine, op, source, destination, starts, list(source.shape))
            if BOUNDING.get():
                errors = as_tensor(source, source.dtype).errors
                note_errors(destination, destination.all_elements, errors)

    return run


def _global(op: memref.GetGlobalOp) -> Instruction:
    symbol, maker = SymbolTable.lookup_symbol(op, op.name_), BufferMaker(op.memref, None, op)
    if not isinstance(symbol, memref.GlobalOp):
        raise InputError(op, f"{op.name_} is not a memref.global")
    if symbol.type != op.memref.type:
        raise InputError(op, f"{op.name_} is a {symbol.type}, not a {op.memref.type}")
    initial: Any = symbol.initial_value

    def get(machine: Machine) -> Buffer:
        if symbol not in machine.globals:
            buffer = machine.globals[symbol] = maker.make(machine)
            if isinstance(symbol.initial_value, DenseIntOrFPElementsAttr):
                buffer.assign(
                    np.array(initial.get_values()).astype(buffer.dtype).reshape(buffer.shape)
                )
        return machine.globals[symbol]

    return get


def _apply(function: Function, _: Machine, *operands: Any) -> Any:
    return function(*operands)


def stock_instruction(op: Operation) -> Instruction | None:
    match op:
        case memref.DeallocOp():
            return _free
        case memref.LoadOp():
            return _load(op)
        case memref.StoreOp():
            return _store(op)
        case memref.DimOp():
            return _dim(op)
        case memref.SubviewOp():
            return _subview(op)
        case memref.CollapseShapeOp():
            return _collapse(op)
        case memref.ExpandShapeOp():
            return _expand(op)
        case memref.CastOp() if is_buffer(op.source) and is_buffer(op.dest):
            return _cast(op)
        case memref.CopyOp():
            return _copy(op)
        case memref.GetGlobalOp():
            return _global(op)
        case _ if function := affine_function(op):
            return partial(_apply, function)
        case _:
            return tensor_instruction(op)

"""The body of a `linalg` op, evaluated at many points at once.

Each value is a tensor that broadcasts over the loops: an axis has extent 1 where it does not vary.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects import arith, memref, scf, tensor
from xdsl.dialects.linalg.ops import IndexOp
from xdsl.ir import Operation, SSAValue

from ..dialects.diagnostics import InputError
from ..dialects.stock import captured_by, is_shaped
from .error_bounds import after_op, after_select, of_number
from .machine import Machine
from .numerics import Array
from .scalar_semantics import (
    Function,
    UndefinedError,
    affine_function,
    constant_value,
    scalar_function,
)
from .tensors import BOUNDING, Tensor, for_reading, stamped
from .values import joined

Values: TypeAlias = dict[SSAValue, Tensor]
_Step: TypeAlias = Callable[..., Tensor]


def _spoilt(machine: Machine, op: Operation, rule: str, bad: Any, message: str) -> Array:
    """MLIR lets a select discard such a result, so it is poison and not a fault."""
    return stamped(machine, op, rule, np.asarray(bad), lambda _: f"{op.name} {message}")


def _compute(op: Operation, function: Function, machine: Machine, *operands: Tensor) -> Tensor:
    arrays, poison = [each.values for each in operands], joined(each.poison for each in operands)
    try:
        result = np.asarray(function(*arrays))
    except UndefinedError as error:
        arrays[-1] = np.where(error.where, np.ones((), arrays[-1].dtype), arrays[-1])
        poison = joined((poison, _spoilt(machine, op, "undefined", error.where, str(error))))
        result = np.asarray(function(*arrays))
    return Tensor(
        result, poison, after_op(op, function, operands, result) if BOUNDING.get() else None
    )


def _select(_: Machine, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    chosen = (
        None if a.poison is b.poison is None else np.where(condition.values, a.stains, b.stains)
    )
    error = after_select(condition, a, b) if BOUNDING.get() else None
    values = np.where(condition.values, a.values, b.values)
    return Tensor(values, joined((condition.poison, chosen)), error)


def _constant(value: Array, _: Machine) -> Tensor:
    return Tensor(value, None, of_number(value) if BOUNDING.get() else None)


def _gather(op: Operation, machine: Machine, source: Tensor, *index: Tensor) -> Tensor:
    outside = np.zeros((), bool)
    for at, extent in zip(index, source.shape, strict=True):
        outside = outside | (at.values < 0) | (at.values >= extent)
    poison = joined(at.poison for at in index)
    if outside.any():
        message = f"reaches outside the shape {list(source.shape)}"
        poison = joined((poison, _spoilt(machine, op, "out-of-bounds", outside, message)))
    if not source.values.size:
        return Tensor(np.zeros(outside.shape, source.values.dtype), poison)
    where = tuple(np.where(outside, 0, at.values) for at in index)
    picked = for_reading(machine, op, op.operands[0], source).map(lambda array: array[where])
    error = picked.error
    if BOUNDING.get():  # An index that is in doubt may pick any element.
        doubts = reduce(np.logical_or, (at.errors > 0 for at in index), np.False_)
        error = np.where(doubts, np.inf, picked.errors)
    return Tensor(picked.values, joined((picked.poison, poison)), error)


def _dim(op: Operation, machine: Machine, source: Tensor, axis: Tensor) -> Tensor:
    if not np.all((axis.values >= 0) & (axis.values < len(source.shape))):
        machine.fault(op, "out-of-bounds", f"{op.name} asks for an axis that is not there")
    return Tensor(np.asarray(np.array(source.shape, np.int64)[axis.values]), axis.poison)


def step_of(op: Operation) -> _Step:
    if isinstance(op, arith.ConstantOp):
        return partial(_constant, np.asarray(constant_value(op)))
    if isinstance(op, tensor.ExtractOp | memref.LoadOp):
        return partial(_gather, op)
    if isinstance(op, tensor.DimOp | memref.DimOp):
        return partial(_dim, op)
    function = (
        scalar_function(op) if op.dialect_name() in ("arith", "math") else affine_function(op)
    )
    if function is None or any(map(is_shaped, op.operands)):
        raise InputError(op, f"the interpreter can't run {op.name} within a linalg op")
    return _select if isinstance(op, arith.SelectOp) else partial(_compute, op, function)


def inputs_of(op: Operation) -> list[SSAValue]:
    return [*op.operands, *captured_by(op)]


class Steps:
    """Some ops of a body, ready to run."""

    def __init__(self, ops: Iterable[Operation]):
        self._steps: list[tuple[Operation, _Step | None]] = []
        for op in ops:
            if isinstance(op, scf.IfOp):  # Neither arm has an effect, so both may run.
                for block in (block for region in op.regions for block in region.blocks):
                    self._steps += Steps(list(block.ops)[:-1])._steps
            self._steps.append((op, None if isinstance(op, scf.IfOp | IndexOp) else step_of(op)))

    def run(self, machine: Machine, values: Values, counters: Sequence[Array]) -> None:
        """Add the result of each op to `values`."""
        for op, step in self._steps:
            if step is not None:
                values[op.results[0]] = step(machine, *(values[each] for each in op.operands))
            elif isinstance(op, IndexOp):
                values[op.result] = Tensor(counters[op.dim.value.data])
            elif op.results:
                arms = [region.block.ops.last for region in op.regions]
                for position, result in enumerate(op.results):
                    choices = (values[arm.operands[position]] for arm in arms if arm)
                    values[result] = _select(machine, values[op.operands[0]], *choices)

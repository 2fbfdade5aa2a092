"""What a source requires of its arguments' shapes, checked without data.

A compiled kernel takes this on trust. What can't be told from shapes and scalars is let pass.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from xdsl.dialects import arith, cf, func, memref, scf, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Block, Operation, SSAValue

from ..dialects import asc
from ..dialects.diagnostics import InputError
from ..dialects.linalg_axes import SoftmaxOp
from ..dialects.linalg_structure import Structure, structure_of
from ..dialects.memory import name_of
from ..dialects.stock import dropped_axes, is_shaped, shape_of
from ..interpreter.buffers import merged
from ..interpreter.scalar_semantics import (
    UndefinedError,
    affine_function,
    constant_value,
    scalar_function,
)
from ..interpreter.tensors import operand_name


class ArgumentError(InputError):
    """The arguments do not suit the source, whichever pipeline compiles it."""


class _Follower:
    """It takes one trip of each loop: the first, or the last."""

    def __init__(
        self,
        numbers: Mapping[SSAValue, Any],
        shapes: Mapping[SSAValue, Sequence[int]],
        at_last_trips: bool,
    ):
        self._numbers, self._shapes, self._at_last_trips = (
            dict(numbers),
            dict(shapes),
            at_last_trips,
        )

    def _shape(self, value: SSAValue) -> Sequence[int]:
        return self._shapes.get(value, shape_of(value))

    def _filled(self, static: Sequence[int], dynamic: Sequence[SSAValue]) -> list[int]:
        return merged(static, [self._numbers.get(each, DYNAMIC_INDEX) for each in dynamic])

    def _pass_on(self, sources: Sequence[SSAValue], targets: Sequence[SSAValue]) -> None:
        self._shapes.update(zip(targets, map(self._shape, sources), strict=False))

    def _agree(self, op: Operation, *axes: tuple[SSAValue, int]) -> int:
        """The extent that these axes share."""
        extents = {
            extent: f"axis {axis} of {operand_name(op, value)} has extent {extent}"
            for value, axis in axes
            if (extent := self._shape(value)[axis]) >= 0
        }
        if len(extents) > 1:
            raise ArgumentError(op, f"{', and '.join(extents.values())} [shape-mismatch]")
        return next(iter(extents), DYNAMIC_INDEX)

    def _structured(self, op: Operation, structure: Structure) -> None:
        for loop in range(len(structure.reduces)):
            axes = [(structure.operands[at], axis) for at, axis in structure.axes_of(loop)]
            extent = self._agree(op, *axes)
            for value, axis in axes:
                shape = self._shape(value)
                self._shapes[value] = [*shape[:axis], extent, *shape[axis + 1 :]]
        self._pass_on(structure.outputs, op.results)

    def _slice(self, op: tensor.ExtractSliceOp | memref.SubviewOp) -> None:
        sizes = self._filled(static := op.static_sizes.get_values(), op.sizes)
        dropped = dropped_axes(static, shape_of(op.result))
        self._shapes[op.result] = [size for axis, size in enumerate(sizes) if axis not in dropped]
        firsts = self._filled(op.static_offsets.get_values(), op.offsets)
        steps = self._filled(op.static_strides.get_values(), op.strides)
        axes = zip(firsts, sizes, steps, self._shape(op.source), strict=True)
        for axis, (first, size, step, extent) in enumerate(axes):
            if min(first, size - 1, step, extent) >= 0 and first + (size - 1) * step >= extent:
                name = operand_name(op, op.source)
                message = f"this view leaves axis {axis} of {name}, whose extent is {extent}"
                raise ArgumentError(op, f"{message} [out-of-bounds]")

    def _unpack(self, op: asc.UnpackOp) -> None:
        *rows, groups, _ = self._shape(op.source)
        (columns,) = self._filled(shape_of(op.result)[-1:], op.operands[1:])
        if DYNAMIC_INDEX not in (columns, groups) and (cause := op.misfit(columns, groups)):
            raise ArgumentError(op, f"{cause} [shape-mismatch]")
        self._shapes[op.result] = [*rows, columns]

    def follow(self, block: Block) -> None:
        for op in block.ops:
            with suppress(KeyError, UndefinedError):  # A number that is not known.
                self._step(op)

    def _step(self, op: Operation) -> None:
        numbers, shapes = self._numbers, self._shapes
        match op:
            case arith.ConstantOp() if not is_shaped(op.result):
                numbers[op.result] = constant_value(op)
            case tensor.DimOp() | memref.DimOp():
                known = {axis: n for axis, n in enumerate(self._shape(op.source)) if n >= 0}
                numbers[op.result] = np.int64(known[int(numbers[op.index])])
            case tensor.EmptyOp() | memref.AllocOp() | memref.AllocaOp():
                shapes[op.results[0]] = self._filled(shape_of(op.results[0]), op.operands)
            case tensor.ExtractSliceOp() | memref.SubviewOp():
                self._slice(op)
            case tensor.SplatOp():
                shapes[op.result] = self._filled(shape_of(op.result), op.operands[1:])
            case asc.BoundOp():
                numbers[op.result] = numbers[op.operands[0]]
            case SoftmaxOp():
                for axis in range(len(shape_of(op.input))):
                    self._agree(op, (op.input, axis), (op.output, axis))
                self._pass_on([op.input], op.results)
            case asc.RoundTF32Op():
                self._pass_on(op.operands, op.results)
            case asc.PackOp():
                shapes[op.result] = op.packing.packed_shape(tuple(self._shape(op.source)))
            case asc.UnpackOp():
                self._unpack(op)
            case asc.ScaledMatmulOp():
                self._agree(op, (op.left, 1), (op.right, 1))
                self._agree(op, (op.left_scales, 1), (op.right_scales, 1))
                pairs = (op.left, op.left_scales), (op.right, op.right_scales)
                shapes[op.result] = [self._agree(op, (a, 0), (b, 0)) for a, b in pairs]
            case scf.ForOp() if numbers[op.lb] < numbers[op.ub]:
                counter, *carried = op.body.block.args
                start, stop, step = (numbers[each] for each in op.operands[:3])
                numbers[counter] = start + (stop - 1 - start) // step * step * self._at_last_trips
                self._pass_on(() if self._at_last_trips else op.iter_args, carried)
                self.follow(op.body.block)
            case scf.IfOp():
                self.follow(op.regions[not numbers[op.cond]].first_block or Block())
            case cf.AssertOp() if not numbers[op.arg]:
                raise ArgumentError(op, f"cf.assert fails: {op.msg.data!r}")
            case _ if (structure := structure_of(op)) is not None:
                self._structured(op, structure)
            case _:
                operands = [numbers[each] for each in op.operands]
                is_scalar = op.dialect_name() in ("arith", "math")
                if function := scalar_function(op) if is_scalar else affine_function(op):
                    numbers[op.results[0]] = function(*operands)


def check_extents(
    source: func.FuncOp, scalars: Mapping[str, Any], shapes: Mapping[str, Sequence[int]]
) -> None:
    named: dict[str, SSAValue] = {name_of(argument): argument for argument in source.args}
    numbers = {named[name]: value for name, value in scalars.items() if name in named}
    known = {named[name]: shape for name, shape in shapes.items() if name in named}
    for at_last_trips in (False, True):
        _Follower(numbers, known, at_last_trips).follow(source.body.blocks[0])

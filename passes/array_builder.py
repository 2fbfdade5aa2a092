"""Making ops on tensors and memrefs in the place of another op, and with its location."""

from collections.abc import Sequence
from typing import Any, cast

from xdsl.dialects import arith, bufferization, memref, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    DenseIntOrFPElementsAttr,
    FileLineColLoc,
    IndexType,
    IntegerAttr,
    MemRefType,
    TensorType,
)
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Attribute, Operation, OpResult, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.rewriter import InsertPoint, Rewriter

from ..dialects import asc
from ..dialects.linalg_bodies import body_for
from ..dialects.memory import GLOBAL_MEMORY, is_buffer, memref_type, space_of
from ..dialects.stock import element_of, is_tensor, shape_of


def splat_element(value: Attribute | None) -> Any:
    """The scalar attribute that fills a dense constant, if one does."""
    if not isinstance(value, DenseIntOrFPElementsAttr):
        return None
    dense = cast(Any, value)
    if not len(dense):
        return None
    data = dense.data.data
    return (
        next(dense.iter_attrs()) if data == data[: len(data) // len(dense)] * len(dense) else None
    )


def shape_source(value: SSAValue) -> SSAValue:
    """The earliest value that surely has the shape of `value`."""
    while isinstance(value, OpResult):
        if isinstance(value.op, GenericOp):
            value = value.op.outputs[value.index]
        elif isinstance(value.op, bufferization.ToTensorOp):
            value = value.op.memref
        else:
            break
    return value  # pyright: ignore[reportUnknownVariableType]


class ArrayBuilder:
    def __init__(self, before: Operation, like: Operation | None = None):
        self._before, self._location = before, (like or before).location

    def insert(self, op: Operation) -> None:
        for each in op.walk():
            if not isinstance(each.location, FileLineColLoc):
                each.location = self._location
        Rewriter.insert_op(op, InsertPoint.before(self._before))

    def add(self, op: Operation) -> SSAValue:
        self.insert(op)
        return op.results[0]

    def index(self, number: int) -> SSAValue:
        return self.add(arith.ConstantOp(IntegerAttr(number, IndexType())))

    def extent(self, value: SSAValue, axis: int) -> SSAValue:
        """It does not depend on what computes the contents of `value`."""
        shape, value = shape_of(value), shape_source(value)
        if shape[axis] != DYNAMIC_INDEX:
            return self.index(shape[axis])
        if isinstance(value.owner, tensor.EmptyOp | memref.AllocOp | memref.AllocaOp):
            return value.owner.operands[shape[:axis].count(DYNAMIC_INDEX)]
        return self.add(
            (memref.DimOp if is_buffer(value) else tensor.DimOp)(value, self.index(axis))
        )

    def _extents(self, like: SSAValue, axes: Sequence[int]) -> list[SSAValue]:
        return [self.extent(like, axis) for axis in axes if shape_of(like)[axis] == DYNAMIC_INDEX]

    def empty_like(self, like: SSAValue, element: Attribute | None = None) -> SSAValue:
        """A tensor with the shape of a tensor or memref."""
        shape = shape_of(like)
        type_ = TensorType(element or element_of(like), shape)
        return self.add(tensor.EmptyOp(self._extents(like, range(len(shape))), type_))

    def allocate(self, like: SSAValue, axes: Sequence[int], element: Attribute) -> SSAValue:
        """A new array with some `axes` of `like`, of its kind and in its space."""
        shape, extents = [shape_of(like)[axis] for axis in axes], self._extents(like, axes)
        if is_tensor(like):
            return self.add(tensor.EmptyOp(extents, TensorType(element, shape)))
        type_ = MemRefType(element, shape, memory_space=memref_type(like).memory_space)
        if space_of(like) == GLOBAL_MEMORY:
            return self.add(memref.AllocOp(extents, [], type_))
        return self.add(asc.AllocOp.create(result_types=[type_]))

    def generic(
        self,
        inputs: Sequence[SSAValue],
        outputs: Sequence[SSAValue],
        maps: Sequence[AffineMap],
        reduces: Sequence[bool],
        body: Region,
    ) -> GenericOp:
        kinds = [
            IteratorTypeAttr.reduction() if r else IteratorTypeAttr.parallel() for r in reduces
        ]
        types = [output.type for output in outputs if is_tensor(output)]
        self.insert(
            op := GenericOp(inputs, outputs, body, list(map(AffineMapAttr, maps)), kinds, types)
        )
        return op

    def fill(self, scalar: SSAValue, output: SSAValue) -> SSAValue:
        """The filled tensor, or else the memref."""
        rank, body = len(shape_of(output)), body_for([output], lambda _: [scalar])
        op = self.generic([], [output], [AffineMap.identity(rank)], [False] * rank, body)
        return op.results[0] if op.results else output

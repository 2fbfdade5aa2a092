"""Stock dialects as MLIR defines them, where xDSL lacks an op or verifies it differently."""

from collections.abc import Callable, Mapping
from functools import cache
from math import prod
from typing import Any, cast

from xdsl.dialects import arith, bufferization, memref, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType
from xdsl.dialects.utils.reshape_ops_utils import verify_reshape_like_types
from xdsl.ir import Attribute, Dialect, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from ..analysis.structure import ancestors
from ..dialects.memory import is_buffer
from ..dialects.stock import (
    IndexCastUIOp,
    RemfOp,
    dropped_axes,
    element_of,
    is_on_tensors,
    is_shaped,
    is_tensor,
    shape_of,
    verify_same_shape,
)

Factories = Mapping[str, Callable[[], Dialect]]


def _extended(stock: Dialect, ops: list[type[Operation]], attrs: list[type[Attribute]]) -> Dialect:
    by_name = {op.name: op for op in (*stock.operations, *ops)}
    interfaces = stock._interfaces  # pyright: ignore[reportPrivateUsage]
    return Dialect(stock.name, list(by_name.values()), [*stock.attributes, *attrs], interfaces)


@cache
def _linalg() -> Dialect:
    from xdsl.dialects.linalg import Linalg

    from ..dialects.linalg_axes import AXES_OPS
    from ..dialects.linalg_named import NAMED_OPS, ElementwiseKindAttr, TypeFnAttr

    return _extended(Linalg, [*NAMED_OPS, *AXES_OPS], [ElementwiseKindAttr, TypeFnAttr])


def completed(dialects: Factories) -> Factories:
    return {
        **dialects,
        "arith": lambda: _extended(arith.Arith, [RemfOp, IndexCastUIOp], []),
        "linalg": _linalg,
    }


def _verify_same_element(first: SSAValue, second: SSAValue) -> None:
    if element_of(first) != element_of(second):
        raise VerifyException(f"the elements of {first.type} and {second.type} differ")


def _verify_reshape(collapsed: SSAValue, expanded: SSAValue, groups: Any) -> None:
    _verify_same_element(collapsed, expanded)
    if shape_of(collapsed) or set(shape_of(expanded)) - {1}:
        verify_reshape_like_types(cast(Any, collapsed.type), cast(Any, expanded.type), groups)


def _verify_same_contents(value: SSAValue, other: SSAValue) -> None:
    if not is_tensor(value) or element_of(value) != element_of(other):
        raise VerifyException(f"{value.type} is no tensor of {element_of(other)}")
    verify_same_shape(value, other)


def _verify_bufferization(op: Operation) -> None:
    """xDSL's verifiers reject a memref with a layout or a memory space."""
    if isinstance(op, bufferization.ToTensorOp):
        if len(op.operands) != 1 or len(op.results) != 1 or not is_buffer(op.operands[0]):
            raise VerifyException("expected one memref and one result")
        _verify_same_contents(op.results[0], op.operands[0])
        if shape_of(op.results[0]) != shape_of(op.operands[0]):
            raise VerifyException("the same extents must be dynamic in both types")
        return
    if len(op.operands) != 2:
        raise VerifyException("expected a tensor and its destination")
    source, destination = op.operands
    _verify_same_contents(source, destination)
    if list(op.result_types) != ([] if is_buffer(destination) else [destination.type]):
        raise VerifyException("the result is the destination if that is a tensor, and else absent")
    if is_buffer(destination) != ("writable" in op.properties):
        raise VerifyException("a destination is `writable` exactly if it is a memref")


def _verify_linalg(op: Operation) -> None:
    from ..dialects.linalg_structure import structure_of, verify_structure

    if is_on_tensors(op):  # xDSL knows many of these on scalars only.
        structure = structure_of(op)
        assert structure is not None
        structure.body.verify()
        shapes = {shape_of(each) for each in structure.operands if is_tensor(each)}
        values = structure.operands[op.name == "arith.select" :]
        if len(shapes) > 1 or not all(map(is_tensor, values)):
            raise VerifyException("the operands and the result must be tensors of one shape")
    elif op.name == "linalg.index":  # xDSL allows it only right within a generic.
        if not any(each.dialect_name() == "linalg" for each in ancestors(op)):
            raise VerifyException("this belongs in the body of a linalg op")
        if "dim" not in op.properties or op.result_types != (IndexType(),):
            raise VerifyException("expected the number of a loop, and an index as the result")
    else:
        op.verify(verify_nested_ops=False)
        verify_structure(op)


def _verify_slice(op: tensor.ExtractSliceOp | tensor.InsertSliceOp) -> None:
    is_insert = isinstance(op, tensor.InsertSliceOp)
    whole, part = (op.result, op.source) if is_insert else (op.source, op.result)
    lists, rank = (op.static_offsets, op.static_sizes, op.static_strides), len(shape_of(whole))
    if any(len(each) != rank for each in lists):
        raise VerifyException(f"{whole.type} needs {rank} offsets, sizes and strides")
    sizes = op.static_sizes.get_values()
    dropped = dropped_axes(sizes, shape_of(part))
    kept = tuple(size for axis, size in enumerate(sizes) if axis not in dropped)
    if kept != shape_of(part) or element_of(part) != element_of(whole):
        raise VerifyException(f"this slice of {whole.type} is no {part.type}")


def _verify_shapes(op: Operation) -> None:
    """What xDSL leaves unchecked, and the interpreter relies on."""
    match op:
        case tensor.EmptyOp():
            if len(op.operands) != (count := shape_of(op.tensor).count(DYNAMIC_INDEX)):
                raise VerifyException(f"{op.tensor.type} needs {count} extents")
        case tensor.ExtractOp() | tensor.InsertOp():
            whole = op.tensor if isinstance(op, tensor.ExtractOp) else op.dest
            if len(op.indices) != (rank := len(shape_of(whole))):
                raise VerifyException(f"{whole.type} needs {rank} indices")
        case tensor.FromElementsOp() if len(op.operands) != prod(shape_of(op.result)):
            raise VerifyException(f"{op.result.type} does not have {len(op.operands)} elements")
        case tensor.ExtractSliceOp() | tensor.InsertSliceOp():
            _verify_slice(op)
        case tensor.CastOp() | memref.CastOp() if is_shaped(op.source) and is_shaped(op.dest):
            verify_same_shape(op.source, op.dest)
            _verify_same_element(op.source, op.dest)
        case tensor.CollapseShapeOp() | memref.CollapseShapeOp():
            _verify_reshape(op.result, op.src, op.reassociation)
        case tensor.ExpandShapeOp() | memref.ExpandShapeOp():
            _verify_reshape(op.src, op.result, op.reassociation)
        case _:
            pass


def verify_op(op: Operation) -> None:
    """Verify `op`, but not the ops within it."""
    dialect = op.dialect_name()
    if type(op) in (bufferization.ToTensorOp, bufferization.MaterializeInDestinationOp):
        _verify_bufferization(op)
    elif dialect == "linalg" or is_on_tensors(op):
        _verify_linalg(op)
    elif type(op) is tensor.ExpandShapeOp and not op.reassociation.data:
        op.get_irdl_definition().verify(op)  # xDSL's own check rejects a source with no axes.
    else:
        op.verify(verify_nested_ops=False)
    if dialect in ("tensor", "memref"):
        _verify_shapes(op)

"""The `arith` ops that MLIR has and xDSL lacks, and helpers for values that may be shaped."""

from collections.abc import Sequence
from typing import ClassVar, TypeAlias, cast

from xdsl.dialects import arith
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, MemRefType, TensorType, i1
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    base,
    irdl_op_definition,
    operand_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

_Shaped: TypeAlias = "TensorType[Attribute] | MemRefType[Attribute]"


def is_tensor(value: SSAValue) -> bool:
    return isinstance(value.type, TensorType)


def is_shaped(value: SSAValue) -> bool:
    return isinstance(value.type, TensorType | MemRefType)


def shape_of(value: SSAValue) -> tuple[int, ...]:
    """The shape of a tensor or memref; anything else has no axes."""
    return cast(_Shaped, value.type).get_shape() if is_shaped(value) else ()


def element_of(value: SSAValue) -> Attribute:
    return cast(_Shaped, value.type).element_type if is_shaped(value) else value.type


def dropped_axes(sizes: Sequence[int], shape: Sequence[int]) -> list[int]:
    """The axes of size 1 that a slice of these `sizes` loses to have this `shape`."""
    kept, dropped = list(shape), list[int]()
    for axis, size in enumerate(sizes):
        if kept[:1] == [size] or size != 1:
            del kept[:1]
        else:
            dropped.append(axis)
    return dropped


def is_on_tensors(op: Operation) -> bool:
    """Whether `op` is an `arith` or `math` op that computes on whole tensors."""
    is_scalar_dialect = op.dialect_name() in ("arith", "math")
    return is_scalar_dialect and any(map(is_tensor, op.operands)) and len(op.results) == 1


def on_elements(op: Operation, operands: Sequence[SSAValue]) -> Operation:
    """What an op on whole tensors does to one element."""
    kind = arith.SelectOp if isinstance(op, TensorSelectOp) else type(op)
    return kind.create(
        operands=operands,
        result_types=[element_of(op.results[0])],
        properties=dict(op.properties),
        location=op.location,
    )


def captured_by(op: Operation) -> list[SSAValue]:
    """The values from outside that the regions of `op` use."""
    inside = [each for region in op.regions for each in region.walk()]
    defined = {
        *(result for each in inside for result in each.results),
        *(a for each in (op, *inside) for r in each.regions for b in r.blocks for a in b.args),
    }
    return list({v: None for each in inside for v in each.operands if v not in defined})


def verify_same_shape(first: SSAValue, second: SSAValue) -> None:
    a, b = shape_of(first), shape_of(second)
    if len(a) != len(b) or any(
        x != y and DYNAMIC_INDEX not in (x, y) for x, y in zip(a, b, strict=True)
    ):
        raise VerifyException(f"the shapes of {first.type} and {second.type} disagree")


@irdl_op_definition
class RemfOp(arith.FloatingPointLikeBinaryOperation):
    """The remainder of a division that truncates, with the sign of `lhs`."""

    name = "arith.remf"
    traits = traits_def(Pure())


@irdl_op_definition
class IndexCastUIOp(IRDLOperation):
    """`arith.index_cast` that extends with zeros."""

    name = "arith.index_castui"
    input = operand_def(arith.signlessIntegerLike)
    result = result_def(arith.signlessIntegerLike)
    traits = traits_def(Pure())
    assembly_format = "$input attr-dict `:` type($input) `to` type($result)"

    def verify_(self) -> None:
        if [element_of(self.input), element_of(self.result)].count(IndexType()) != 1:
            raise VerifyException("exactly one of the two types must be index")


@irdl_op_definition
class TensorSelectOp(IRDLOperation):
    """`arith.select` with a condition for each element, which xDSL's own can't print."""

    name = "arith.select"
    T: ClassVar = VarConstraint("T", base(TensorType))
    cond = operand_def(TensorType.constr(i1))
    lhs = operand_def(T)
    rhs = operand_def(T)
    result = result_def(T)
    traits = traits_def(Pure())
    assembly_format = "$cond `,` $lhs `,` $rhs attr-dict `:` type($cond) `,` type($result)"

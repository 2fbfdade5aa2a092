"""Products whose batch and heads are folded into one axis, as exporters write them.

    %s = expand_shape(batch_matmul(%q, %k))    ->    %s = contract(expand_shape %q, expand_shape %k)

The reshapes move from the scores to the operands and the result, which are in memory anyway.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count, islice

from xdsl.dialects import tensor
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    IntegerAttr,
    TensorType,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue

from ..analysis.nests import Output, splat_of
from ..analysis.subscripts import identity
from ..dialects.stock import element_of, shape_of
from .emitter import insert_before, replace_op
from .generics import erase_generic, write_generic
from .scores import Product, makers_of
from .shapes import Extent, Shapes, empty_tensor, reassociation_of, unmixed

Reshape = tensor.ExpandShapeOp | tensor.CollapseShapeOp


def finer(op: Reshape) -> SSAValue:
    return op.results[0] if isinstance(op, tensor.ExpandShapeOp) else op.operands[0]


def _folds_axes(op: Reshape) -> bool:
    shape = shape_of(finer(op))
    return any(sum(shape[axis] != 1 for axis in group) > 1 for group in reassociation_of(op))


def _reassociation(groups: Sequence[Sequence[object]]) -> Attribute:
    axes = count()
    return ArrayAttr(ArrayAttr(IntegerAttr(next(axes), i64) for _ in group) for group in groups)


def expanded(value: SSAValue, groups: Sequence[Sequence[Extent]], before: Operation) -> SSAValue:
    shape = [extent for group in groups for extent in group]
    if len(shape) == len(groups):
        return value
    if (splat := splat_of(value)) or isinstance(value.owner, tensor.EmptyOp):
        empty = empty_tensor(shape, element_of(value), before)
        filled = [Output(empty, identity(len(shape)), splat, None)] if splat else []
        return write_generic(len(shape), [], filled, before).results[0] if filled else empty
    static, dynamic = unmixed(shape)
    op = tensor.ExpandShapeOp.create(
        operands=[value, *dynamic],
        result_types=[TensorType(element_of(value), static)],
        properties={
            "reassociation": _reassociation(groups),
            "static_output_shape": DenseArrayBase.from_list(i64, static),
        },
    )
    return insert_before(before, op, value.name_hint).results[0]


def collapsed(
    value: SSAValue, sizes: Sequence[int], type_: Attribute, before: Operation
) -> SSAValue:
    """`sizes` tells how many axes each new one folds."""
    if sum(sizes) == len(sizes):
        return value
    groups = _reassociation([range(size) for size in sizes])
    op = tensor.CollapseShapeOp.create(
        operands=[value], result_types=[type_], properties={"reassociation": groups}
    )
    return insert_before(before, op).results[0]


def _unfolded(
    shapes: Shapes, product: Product, position: int, reshape: Reshape, before: Operation
) -> tuple[SSAValue, list[list[int]]]:
    """With the loops of one operand split as `reshape` has them. Also those of each result axis."""
    fine, fresh = shapes.shape(finer(reshape)), count()
    pairs = zip(product.loops[position], reassociation_of(reshape), strict=True)
    extents = {loop: [fine[axis] for axis in group] for loop, group in pairs if group[1:]}
    old = sorted({loop for each in product.loops for loop in each})
    new = {loop: list(islice(fresh, len(extents.get(loop, [loop])))) for loop in old}
    operands: list[SSAValue] = []
    for value, loops in zip(product.operands, product.loops, strict=True):
        groups = [extents.get(x, [n]) for x, n in zip(loops, shapes.shape(value), strict=True)]
        is_given = value is reshape.results[0]
        operands.append(reshape.operands[0] if is_given else expanded(value, groups, before))
    split = replace(
        product, loops=[[x for loop in own for x in new[loop]] for own in product.loops]
    )
    return split.write(operands, before), [new[loop] for loop in product.loops[2]]


def unfold_axes(shapes: Shapes, last: Product, side: int) -> Product:
    """In `last`, which this may replace, and in the products that its factor is made from."""
    for op in makers_of(last.operands[side]):
        if isinstance(op, tensor.ExpandShapeOp) and _folds_axes(op) and op.src.has_one_use():
            first = Product.of(op.src.owner)
            if first and first.op.parent is op.parent:
                result, _ = _unfolded(shapes, first, 2, op, op)
                replace_op(op, [result])
                erase_generic(first.op)
    last = Product.of(last.op) or last
    op = last.operands[side].owner
    if not (isinstance(op, tensor.CollapseShapeOp) and _folds_axes(op)):
        return last
    result, groups = _unfolded(shapes, last, side, op, last.op)
    axes = count()
    folded = [list(islice(axes, len(group))) for group in groups]
    whole = collapsed(result, list(map(len, groups)), last.op.result_types[0], last.op)
    replace_op(last.op, [whole])
    for user in [use.operation for use in whole.uses]:
        undoes = isinstance(user, tensor.ExpandShapeOp) and reassociation_of(user) == folded
        if undoes and user.results[0].type == result.type:
            replace_op(user, [result])
    return Product.of(result.owner) or last

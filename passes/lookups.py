"""A `tensor.extract` in a generic's body becomes an operand, if the loops walk it in step.

%h = linalg.index 1;  tensor.extract %slope[%h]    ->    ins(%slope[0:H]) with the map (h)
"""

from xdsl.dialects import tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, AffineMapAttr, TensorType
from xdsl.dialects.linalg.ops import GenericOp, IndexOp
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap
from xdsl.rewriter import Rewriter

from ..analysis.indices import integer_constant
from ..analysis.structure import is_defined_in
from ..dialects.stock import shape_of
from .array_builder import ArrayBuilder


def _giver(op: GenericOp, loop: int) -> tuple[SSAValue, int] | None:
    """An operand and an axis that have the loop's extent."""
    for operand, attribute in zip(op.operands, op.indexing_maps, strict=True):
        if AffineExpr.dimension(loop) in (index := attribute.data.results):
            return operand, index.index(AffineExpr.dimension(loop))
    return None


def _with_operand(op: GenericOp, lookup: tensor.ExtractOp) -> GenericOp:
    """`op` itself, unless each index is a loop of its own or is the same throughout."""
    loops = [
        x.owner.dim.value.data if isinstance(x.owner, IndexOp) else None for x in lookup.indices
    ]
    givers = {loop: giver for loop in loops if loop is not None and (giver := _giver(op, loop))}
    fixed = [
        x for x in lookup.indices if integer_constant(x) is not None or not is_defined_in(x, op)
    ]
    if len(givers) + len(fixed) < len(loops) or is_defined_in(lookup.tensor, op):
        return op
    build, starts, sizes = ArrayBuilder(op, lookup), list[SSAValue | int](), list[SSAValue | int]()
    for index, loop in zip(lookup.indices, loops, strict=True):
        if loop is None:
            starts.append(index if (number := integer_constant(index)) is None else number)
            sizes.append(1)
        else:
            operand, axis = givers[loop]
            extent = shape_of(operand)[axis]
            starts.append(0)
            sizes.append(build.extent(operand, axis) if extent == DYNAMIC_INDEX else extent)
    part = lookup.tensor
    if loops:
        type_ = TensorType(
            lookup.result.type, [n if isinstance(n, int) else DYNAMIC_INDEX for n in sizes]
        )
        part = build.add(tensor.ExtractSliceOp(part, starts, sizes, [1] * len(sizes), type_))
        part.name_hint = lookup.tensor.name_hint
    index = (AffineExpr.constant(0) if n is None else AffineExpr.dimension(n) for n in loops)
    maps, position = list(op.indexing_maps), len(op.inputs)
    maps.insert(position, AffineMapAttr(AffineMap(len(op.iterator_types), 0, tuple(index))))
    Rewriter.replace_op(lookup, [], [op.body.block.insert_arg(lookup.result.type, position)])
    body = Rewriter.move_region_contents_to_new_regions(op.body)
    new = GenericOp([*op.inputs, part], op.outputs, body, maps, op.iterator_types, op.result_types)
    new.attributes, new.location = op.attributes, op.location
    Rewriter.replace_op(op, new)
    return new


def lookups_to_operands(op: GenericOp) -> None:
    for lookup in [each for each in op.body.ops if isinstance(each, tensor.ExtractOp)]:
        op = _with_operand(op, lookup)

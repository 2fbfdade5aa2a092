"""`tensor.concat` as slices that are put into an empty tensor, one after another."""

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType
from xdsl.ir import SSAValue

from ..dialects.stock import element_of, shape_of
from .array_builder import ArrayBuilder
from .shapes import Extent, slice_lists


def as_insertions(op: tensor.ConcatOp) -> SSAValue:
    build, along = ArrayBuilder(op), op.dim.value.data

    def extents(part: SSAValue) -> list[Extent]:
        shape = enumerate(shape_of(part))
        return [build.extent(part, axis) if n == DYNAMIC_INDEX else n for axis, n in shape]

    def value_of(extent: Extent) -> SSAValue:
        return build.index(extent) if isinstance(extent, int) else extent

    def added(a: Extent, b: Extent) -> Extent:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return build.add(arith.AddiOp(value_of(a), value_of(b)))

    shapes, starts = list(map(extents, op.inputs)), list[Extent]([0])
    for shape in shapes:
        starts.append(shape[along] if starts[-1] == 0 else added(starts[-1], shape[along]))
    whole, static = [*shapes[0][:along], starts[-1], *shapes[0][along + 1 :]], shape_of(op.result)
    dynamic = [value_of(x) for x, n in zip(whole, static, strict=True) if n == DYNAMIC_INDEX]
    result = build.add(tensor.EmptyOp(dynamic, TensorType(element_of(op.result), static)))
    for part, shape, start in zip(op.inputs, shapes, starts, strict=False):
        offsets = [start if axis == along else 0 for axis in range(len(shape))]
        lists, properties = slice_lists(offsets, shape)
        result = build.add(
            tensor.InsertSliceOp.build(
                operands=[part, result, *lists], result_types=[result.type], properties=properties
            )
        )
    return result

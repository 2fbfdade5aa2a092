"""The extents of tensors and memrefs, traced back to where they were given."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias, cast

from xdsl.dialects import arith, bufferization, func, memref, scf, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    MemRefType,
    TensorType,
    UnitAttr,
    i64,
)
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, SSAValue
from xdsl.utils.disjoint_set import DisjointSet

from ..analysis.indices import integer_constant
from ..analysis.structure import ops_in, terminator_of
from ..dialects import asc
from ..dialects.linalg_named import ContractionOperation
from ..dialects.linalg_structure import structure_of
from ..dialects.stock import element_of, is_on_tensors, is_tensor, shape_of
from .emitter import insert_before, replace_op

Extent: TypeAlias = SSAValue | int

KEEPS_SHAPES_ATTR = "asc.keeps_shapes"
"""On an `scf.for`: it has been shown that nothing it carries changes its shape."""

Slice: TypeAlias = tensor.ExtractSliceOp | memref.SubviewOp
Collapse: TypeAlias = tensor.CollapseShapeOp | memref.CollapseShapeOp
Expand: TypeAlias = tensor.ExpandShapeOp | memref.ExpandShapeOp
Cast: TypeAlias = tensor.CastOp | memref.CastOp


def mixed(static: Sequence[int] | DenseArrayBase[Any], dynamic: Sequence[SSAValue]) -> list[Extent]:
    """MLIR's way to list numbers: each dynamic entry takes the next operand."""
    numbers = static if isinstance(static, Sequence) else cast(list[int], static.get_values())
    operands = iter(dynamic)
    return [next(operands) if entry == DYNAMIC_INDEX else entry for entry in numbers]


def unmixed(extents: Sequence[Extent]) -> tuple[list[int], list[SSAValue]]:
    """The reverse of `mixed`."""
    static = [each if isinstance(each, int) else DYNAMIC_INDEX for each in extents]
    return static, [each for each in extents if not isinstance(each, int)]


def slice_lists(
    offsets: Sequence[Extent], sizes: Sequence[Extent]
) -> tuple[list[list[SSAValue]], dict[str, Attribute]]:
    """The operands and properties that place a slice, whose strides are 1."""
    given = {"offsets": offsets, "sizes": sizes, "strides": [1] * len(sizes)}
    lists = {name: unmixed(each) for name, each in given.items()}
    return [dynamic for _, dynamic in lists.values()], {
        f"static_{name}": DenseArrayBase.from_list(i64, static)
        for name, (static, _) in lists.items()
    }


def kept_axes(op: Slice) -> list[int]:
    """The axes of the source that a slice keeps; it may drop those of size 1."""
    wanted, kept = list(shape_of(op.result)), list[int]()
    for axis, size in enumerate(op.static_sizes.get_values()):
        if wanted[len(kept) :][:1] == [size] or size != 1:
            kept.append(axis)
    return kept


def reassociation_of(op: Collapse | Expand) -> list[list[int]]:
    return [[axis.value.data for axis in group] for group in op.reassociation]


def as_value(extent: Extent, before: Operation) -> SSAValue:
    if not isinstance(extent, int):
        return extent
    constant = arith.ConstantOp(IntegerAttr(extent, IndexType()))
    return insert_before(before, constant, f"c{extent}").result


def empty_tensor(shape: Sequence[Extent], element: Attribute, before: Operation) -> SSAValue:
    static, dynamic = unmixed(shape)
    return insert_before(before, tensor.EmptyOp(dynamic, TensorType(element, static))).tensor


def carrier_of(value: SSAValue) -> tuple[scf.ForOp, int] | None:
    """The loop that carries or returns `value`, and its position among the results."""
    owner = value.owner.parent_op() if isinstance(value, BlockArgument) else value.owner
    if not isinstance(owner, scf.ForOp):
        return None
    own = owner.body.block.args[1:] if isinstance(value, BlockArgument) else owner.results
    return next(((owner, i) for i, each in enumerate(own) if each is value), None)


def _equal_extents(value: SSAValue, axis: int) -> Iterator[object]:
    """The values, and the axes of earlier arrays, that directly say what this extent is."""
    op = value.owner
    if (static := shape_of(value)[axis]) != DYNAMIC_INDEX:
        yield static
    elif isinstance(op, tensor.EmptyOp | memref.AllocOp):
        yield mixed(shape_of(value), op.dynamic_sizes)[axis]
    elif isinstance(op, Slice):
        yield mixed(op.static_sizes, op.sizes)[kept_axes(op)[axis]]
    elif isinstance(op, Cast | bufferization.ToTensorOp | tensor.InsertSliceOp):
        yield op.operands[isinstance(op, tensor.InsertSliceOp)], axis
    elif isinstance(value, OpResult) and (structure := structure_of(value.op)):
        own = structure.maps[len(structure.inputs) + value.index].results[axis]
        for operand, map_ in zip(structure.operands, structure.maps, strict=True):
            yield from ((operand, i) for i, each in enumerate(map_.results) if each == own)
    elif isinstance(value, OpResult) and is_on_tensors(value.op):
        yield from ((operand, axis) for operand in value.op.operands if is_tensor(operand))


class _LoopExtents:
    """Which carried extents never change, by induction.

    All are assumed to stay. One that does not then follow from what the ops require of their
    operands is withdrawn, until the rest bear each other out.
    """

    def __init__(self, loop: scf.ForOp):
        self._loops, self.changing = [loop], set[tuple[scf.ForOp, int, int]]()
        while (
            found := {each for own in self._loops for each in self._unproved(own)} - self.changing
        ):
            self.changing |= found

    def _neighbours(self, node: Any) -> Iterator[object]:
        if isinstance(node, tuple):
            value, axis = cast(tuple[SSAValue, int], node)
            yield from _equal_extents(value, axis)
            if (found := carrier_of(value)) and (*found, axis) not in self.changing:
                self._loops += [found[0]] * (found[0] not in self._loops)
                yield found[0].iter_args[found[1]], axis
        elif isinstance(node, OpResult) and isinstance(node.op, tensor.DimOp | memref.DimOp):
            own = integer_constant(node.op.index)
            if own in range(len(shape_of(node.op.source))):
                yield node.op.source, own

    def _unproved(self, loop: scf.ForOp) -> Iterator[tuple[scf.ForOp, int, int]]:
        if KEEPS_SHAPES_ATTR in loop.attributes:
            return iter(())
        ends = zip(loop.iter_args, terminator_of(loop.body.block).operands, strict=True)
        claims = {
            (loop, position, axis): ((first, axis), (last, axis))
            for position, (first, last) in enumerate(ends)
            for axis in range(len(shape_of(first)))
        }
        # Only ops that feed the yield are asked, so all of them have run by then.
        equal, seen = DisjointSet[object](), set[object]()
        pending: list[tuple[object, object]] = [(n, n) for pair in claims.values() for n in pair]
        while pending:
            known, node = pending.pop()
            if node not in seen:
                seen.add(node)
                equal.add(node)
                pending += ((node, each) for each in self._neighbours(node))
            equal.union(known, node)
        return (claim for claim, pair in claims.items() if not equal.connected(*pair))


def keeps_extent(loop: scf.ForOp, position: int, axis: int) -> bool:
    """Whether a carried array has the same extent in every trip."""
    is_static = shape_of(loop.results[position])[axis] != DYNAMIC_INDEX
    return is_static or (loop, position, axis) not in _LoopExtents(loop).changing


class Shapes:
    """Any op that an extent needs goes where it dominates every use of the shaped value."""

    def __init__(self) -> None:
        self._known: dict[tuple[SSAValue, int], Extent] = {}

    def shape(self, value: SSAValue) -> list[Extent]:
        return [self.extent(value, axis) for axis in range(len(shape_of(value)))]

    def extent(self, value: SSAValue, axis: int) -> Extent:
        while isinstance(value, OpResult) and isinstance(
            value.op, GenericOp | ContractionOperation
        ):
            value = value.op.outputs[value.index]
        if (static := shape_of(value)[axis]) != DYNAMIC_INDEX:
            return static
        if (value, axis) not in self._known:
            self._known[value, axis] = self._trace(value, axis)
        return self._known[value, axis]

    def _trace(self, value: SSAValue, axis: int) -> Extent:
        op = value.owner
        if isinstance(op, tensor.EmptyOp | memref.AllocOp | memref.AllocaOp):
            return mixed(shape_of(value), op.dynamic_sizes)[axis]
        if isinstance(op, asc.ViewOp):
            return mixed(shape_of(value), op.symbols)[axis]
        if isinstance(op, Cast | bufferization.ToTensorOp):
            return self.extent(op.operands[0], axis)
        if isinstance(op, tensor.InsertSliceOp):
            return self.extent(op.dest, axis)
        if (found := carrier_of(value)) and keeps_extent(*found, axis):
            return self.extent(found[0].iter_args[found[1]], axis)
        if isinstance(op, asc.ScaledMatmulOp):
            return self.extent((op.left, op.right)[axis], 0)
        if isinstance(op, Expand):
            return mixed(op.static_output_shape, op.operands[1:])[axis]
        if isinstance(op, Slice):
            return mixed(op.static_sizes, op.sizes)[kept_axes(op)[axis]]
        if isinstance(op, Collapse):
            factors = (self.extent(op.operands[0], each) for each in reassociation_of(op)[axis])
            total, *others = [as_value(each, op) for each in factors if each != 1] or [1]
            for factor in others:
                total = insert_before(
                    op, arith.MuliOp(as_value(total, op), as_value(factor, op))
                ).result
            return total
        after = op.first_op if isinstance(op, Block) else op.next_op
        assert after is not None
        kind = tensor.DimOp if is_tensor(value) else memref.DimOp
        dim = kind.create(operands=[value, as_value(axis, after)], result_types=[IndexType()])
        return insert_before(after, dim, f"{value.name_hint or 'arg'}_dim{axis}").result

    def resolve_dims(self, function: func.FuncOp) -> None:
        """Leave one `dim` op for each extent that only an argument can tell."""
        for op in ops_in(function, tensor.DimOp, memref.DimOp):
            axis = integer_constant(op.index)
            is_ranked = hasattr(op.source.type, "shape")
            if is_ranked and axis is not None and 0 <= axis < len(shape_of(op.source)):
                value = as_value(self.extent(op.source, axis), op)
                if isinstance(value.owner, type(op)) and op.result.name_hint:
                    value.name_hint = op.result.name_hint
                self._known = {k: value if v is op.result else v for k, v in self._known.items()}
                replace_op(op, [value])


def new_buffer(
    shapes: Shapes,
    like: SSAValue,
    before: Operation,
    name: str | None,
    element: Attribute | None = None,
) -> SSAValue:
    static = shape_of(like)
    extents = [shapes.extent(like, i) for i, each in enumerate(static) if each == DYNAMIC_INDEX]
    values = [as_value(extent, before) for extent in extents]
    return insert_before(
        before, memref.AllocOp(values, [], MemRefType(element or element_of(like), static)), name
    ).memref


def store_tensor(value: SSAValue, buffer: SSAValue, before: Operation) -> Operation:
    write = bufferization.MaterializeInDestinationOp.create(
        operands=[value, buffer], properties={"writable": UnitAttr()}
    )
    return insert_before(before, write)

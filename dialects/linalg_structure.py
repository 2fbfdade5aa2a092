"""Any structured `linalg` op, seen as a generic one: operands, maps, loops and a body."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.dialects.linalg.ops import IndexOp, YieldOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.utils.exceptions import VerifyException

from .linalg_axes import AxesOperation, ReduceOp, SoftmaxOp
from .linalg_bodies import append, body_for
from .stock import (
    element_of,
    is_on_tensors,
    is_shaped,
    is_tensor,
    on_elements,
    shape_of,
    verify_same_shape,
)


@dataclass(frozen=True)
class Structure:
    inputs: Sequence[SSAValue]
    outputs: Sequence[SSAValue]
    """For an `arith` or `math` op on whole tensors, which has none, its result."""
    maps: Sequence[AffineMap]
    reduces: Sequence[bool]
    """For each loop, whether it is a reduction."""
    body: Block

    @property
    def operands(self) -> list[SSAValue]:
        return [*self.inputs, *self.outputs]

    @property
    def yielded(self) -> Sequence[SSAValue]:
        assert self.body.last_op is not None
        return self.body.last_op.operands

    def axes_of(self, loop: int) -> list[tuple[int, int]]:
        """The operands, by position, and their axes that `loop` indexes by itself."""
        return [
            (position, axis)
            for position, map_ in enumerate(self.maps)
            for axis, expr in enumerate(map_.results)
            if expr == AffineDimExpr(loop)
        ]


def plain_loops(map_: AffineMap) -> list[int] | None:
    """The loop of each axis, if the map only picks distinct loops."""
    loops = [expr.position for expr in map_.results if isinstance(expr, AffineDimExpr)]
    return loops if len(set(loops)) == len(map_.results) else None


def is_permutation(map_: AffineMap) -> bool:
    return plain_loops(map_) is not None and len(map_.results) == map_.num_dims


def _on_tensors(op: Operation) -> Structure:
    operands, rank = [*op.operands, *op.results], len(shape_of(op.results[0]))
    body = body_for(operands, lambda block: [append(block, on_elements(op, block.args[:-1]))])
    identity, scalar = AffineMap.identity(rank), AffineMap(rank, 0, ())
    maps = [identity if is_shaped(operand) else scalar for operand in operands]
    return Structure(op.operands[:], op.results, maps, [False] * rank, body.block)


def structure_of(op: Operation) -> Structure | None:
    if isinstance(op, LinalgStructuredOperation):
        maps = [each.data for each in op.get_indexing_maps()]
        reduces = [each.data != IteratorType.PARALLEL for each in op.get_iterator_types()]
        return Structure(op.inputs, op.outputs, maps, reduces, op.body.block)
    if isinstance(op, AxesOperation):
        maps, count = op.maps(), op.output_count
        axes = op.axes if isinstance(op, ReduceOp) else ()
        reduces = [loop in axes for loop in range(maps[0].num_dims)]
        return Structure(op.shaped[:-count], op.shaped[-count:], maps, reduces, op.body.block)
    return _on_tensors(op) if is_on_tensors(op) else None


def _types(values: Sequence[SSAValue]) -> str:
    return "(" + ", ".join(str(value.type) for value in values) + ")"


def _verify_results(op: Operation, outputs: Sequence[SSAValue]) -> None:
    tensors = list(filter(is_tensor, outputs))
    if list(op.result_types) != [each.type for each in tensors]:
        raise VerifyException(f"the results must be {_types(tensors)}, not {_types(op.results)}")


def _verify_shapes(structure: Structure) -> None:
    operands = structure.operands
    if len(structure.maps) != len(operands):
        raise VerifyException(f"expected {len(structure.maps)} operands, not {len(operands)}")
    if len({is_tensor(each) for each in operands if is_shaped(each)}) > 1:
        raise VerifyException("expected only tensors or only memrefs")
    for operand, map_ in zip(operands, structure.maps, strict=True):
        if len(shape_of(operand)) != (rank := len(map_.results)):
            raise VerifyException(f"expected an operand of rank {rank}, not {operand.type}")
    for loop in range(len(structure.reduces)):
        known = {
            extent: f"axis {axis} of {operands[position].type}"
            for position, axis in structure.axes_of(loop)
            if (extent := shape_of(operands[position])[axis]) != DYNAMIC_INDEX
        }
        if len(known) > 1:
            raise VerifyException(f"the extents of {' and '.join(known.values())} disagree")


def _verify_body(structure: Structure) -> None:
    body = structure.body
    if not isinstance(body.last_op, YieldOp):
        raise VerifyException("the body must end with linalg.yield")
    for verb, values, operands in (
        ("take", body.args, structure.operands),
        ("yield", structure.yielded, structure.outputs),
    ):
        elements = list(map(element_of, operands))
        if [value.type for value in values] != elements:
            wanted = ", ".join(map(str, elements))
            raise VerifyException(f"the body must {verb} ({wanted}), not {_types(values)}")


def verify_structure(op: Operation) -> None:
    """What MLIR checks of every structured op. xDSL checks a part, and only of static shapes."""
    if isinstance(op, SoftmaxOp):
        verify_same_shape(op.input, op.output)
        _verify_results(op, [op.output])
    elif (structure := structure_of(op)) is not None:
        _verify_shapes(structure)
        _verify_body(structure)
        _verify_results(op, structure.outputs)
        loops = len(structure.reduces)
        for each in structure.body.walk():
            if isinstance(each, IndexOp) and not 0 <= each.dim.value.data < loops:
                raise VerifyException(
                    f"linalg.index asks for loop {each.dim.value.data} of {loops}"
                )

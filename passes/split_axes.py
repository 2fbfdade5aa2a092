"""Undoing a reshape that folds axes, by splitting the folded axis in all the ops that share it.

    %k = collapse_shape %x [[0, 1], [2]]      ->     %y = generic(%x, expand_shape %q)
    %y = generic(%k, %q)                             collapse_shape %y

The reshapes move outwards, to the arguments, the results and the ops that can't be split. A *cut*
is the stride at which an axis is split: 24 with the cuts 2 and 6 becomes 4 x 3 x 2.
"""

from collections.abc import Iterator, Sequence
from itertools import count, islice, pairwise
from math import prod
from typing import TypeAlias, cast

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, AffineMapAttr, TensorType
from xdsl.dialects.linalg.ops import GenericOp, IndexOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap

from ..analysis.nests import splat_of
from ..analysis.structure import ops_in
from ..dialects.diagnostics import described
from ..dialects.linalg_structure import Structure, plain_loops, structure_of
from ..dialects.stock import element_of, shape_of
from .base import DeclinedError
from .emitter import insert_before, replace_op
from .folded_axes import Reshape, collapsed, expanded, finer
from .scores import Product
from .shapes import Extent, Shapes, as_value, reassociation_of, unmixed

_Place: TypeAlias = tuple[SSAValue, int]
"""An axis of an operand or of a result."""
_Node: TypeAlias = tuple[Operation, int]
"""A loop of a generic or a product, or an axis of the coarser side of a reshape."""


def _coarser(op: Reshape) -> SSAValue:
    return op.operands[0] if isinstance(op, tensor.ExpandShapeOp) else op.results[0]


def wide_axes(op: Reshape, group: int) -> list[int]:
    return [axis for axis in reassociation_of(op)[group] if shape_of(finer(op))[axis] != 1]


def _strides(op: Reshape, group: int) -> dict[int, int] | None:
    """Of the axes within the folded one. None if some are known only at run time."""
    axes = wide_axes(op, group)
    inner = [shape_of(finer(op))[axis] for axis in axes[1:]]
    if DYNAMIC_INDEX in inner:
        return None
    return {axis: prod(inner[position:]) for position, axis in enumerate(axes)}


def _places(op: Operation, number: int) -> dict[_Place, int]:
    """The axes that a node runs along, each with its stride in it. Empty if it can't be split."""
    if isinstance(op, Reshape):
        strides = _strides(op, number) or {}
        fine = {(finer(op), axis): stride for axis, stride in strides.items()}
        return fine and fine | {(_coarser(op), number): 1}
    structure = structure_of(op)
    assert structure is not None
    axes, given = structure.axes_of(number), len(structure.inputs)
    uses = sum(number in x.used_dims() for each in structure.maps for x in each.results)
    # A product takes any number of batch loops, and only one of each other kind.
    if uses > len(axes) or (Product.of(op) and len(axes) < len(structure.operands)):
        return {}
    own = [(structure.operands[position], axis) for position, axis in axes]
    own += ((op.results[position - given], axis) for position, axis in axes if position >= given)
    return dict.fromkeys(own, 1)


def _nodes(op: Operation) -> Iterator[_Node]:
    if isinstance(op, Reshape):
        yield from ((op, group) for group in range(len(reassociation_of(op))))
    elif (isinstance(op, GenericOp) or Product.of(op)) and not all(map(splat_of, op.results)):
        yield from ((op, loop) for loop in range(len(cast(Structure, structure_of(op)).reduces)))


def _within(cuts: set[int], place: _Place, stride: int) -> set[int]:
    """Those that fall inside an axis of this stride, as cuts of that."""
    extent = shape_of(place[0])[place[1]]
    own = {cut // stride for cut in cuts if cut > stride}
    return {cut for cut in own if extent == DYNAMIC_INDEX or cut < extent}


class Splitter:
    """Of the ops of one block. Raises `DeclinedError`, before any change."""

    def __init__(self, block: Block, folded: Sequence[_Node]):
        self._block, self._shapes = block, Shapes()
        self._places = {node: _places(*node) for op in block.ops for node in _nodes(op)}
        self._nodes: dict[_Place, list[_Node]] = {}
        for node, places in self._places.items():
            for place in places:
                self._nodes.setdefault(place, []).append(node)
        self._cuts: dict[_Node, set[int]] = {}
        for node in folded:
            if not self._places[node]:
                raise DeclinedError(f"{described(node[0])} folds in an axis of no static extent")
        self._spread([(node, set[int]()) for node in folded])
        self._wholes = set[Operation]()
        """The reshapes that give a split result its old shape."""

    def _spread(self, pending: list[tuple[_Node, set[int]]]) -> None:
        while pending:
            node, arriving = pending.pop()
            places, before = self._places[node], self._cuts.get(node, set())
            cuts = before | arriving | ({*places.values()} - {1})
            if cuts == before:
                continue
            extents = {shape_of(v)[axis] * stride for (v, axis), stride in places.items()}
            steps = sorted({*cuts, *(each for each in extents if each > 0)})
            if any(coarse % fine for fine, coarse in pairwise(steps)):
                raise DeclinedError(f"{described(node[0])} would be split in two different ways")
            self._cuts[node] = cuts
            for place, stride in places.items():
                own, others = _within(cuts, place, stride), self._nodes[place]
                if own and any(op is place[0].owner for op, _ in others):
                    # Heads that are folded with their features are on their way to a projection.
                    pending += ((each, own) for each in others if self._places[each][place] == 1)

    def _cuts_of(self, op: Operation, value: SSAValue) -> list[set[int]]:
        """For each axis of a side of a reshape."""
        found = [set[int]() for _ in shape_of(value)]
        for node in _nodes(op):
            for place, stride in self._places[node].items():
                if place[0] is value:
                    found[place[1]] = _within(self._cuts.get(node, set()), place, stride)
        return found

    def _pieces(
        self, value: SSAValue, cuts: Sequence[set[int]], op: Operation
    ) -> list[list[Extent]]:
        groups: list[list[Extent]] = []
        for extent, own in zip(self._shapes.shape(value), cuts, strict=True):
            strides = sorted({1, *own}, reverse=True)
            if isinstance(extent, int):
                extent //= strides[0]
            elif own:
                extent = insert_before(op, arith.DivUIOp(extent, as_value(strides[0], op))).result
            groups.append([extent, *(coarse // fine for coarse, fine in pairwise(strides))])
        return groups

    def _split(self, value: SSAValue, cuts: Sequence[set[int]], op: Operation) -> SSAValue:
        if (whole := value.owner) in self._wholes and isinstance(whole, Reshape):
            groups = range(len(cuts))
            if [{*(_strides(whole, each) or {}).values()} - {1} for each in groups] == cuts:
                return whole.operands[0]
        return expanded(value, self._pieces(value, cuts, op), op) if any(cuts) else value

    def _replace(
        self, op: Operation, results: Sequence[SSAValue], cuts: Sequence[Sequence[set[int]]]
    ) -> None:
        wholes: list[SSAValue] = []
        for old, new, own in zip(op.results, results, cuts, strict=True):
            new.name_hint = new.name_hint or old.name_hint
            wholes.append(collapsed(new, [len(each) + 1 for each in own], old.type, op))
            self._wholes.update([cast(Operation, wholes[-1].owner)] * any(own))
        replace_op(op, wholes)

    def _rewrite_reshape(self, op: Reshape, cuts: Sequence[Sequence[set[int]]]) -> None:
        (before, after), is_expand = cuts, isinstance(op, tensor.ExpandShapeOp)
        source, pieces = (
            self._split(op.operands[0], before, op),
            self._pieces(op.results[0], after, op),
        )
        fine, shape = after if is_expand else before, shape_of(finer(op))
        sizes: list[int] = []
        for number, group in enumerate(reassociation_of(op)):
            is_wide = [shape[axis] != 1 for axis in group for _ in range(len(fine[axis]) + 1)]
            starts = [n for n, each in enumerate(is_wide) if each and (op, number) in self._cuts]
            sizes += (b - a for a, b in pairwise([0, *starts[1:], len(is_wide)]))
        extents = [extent for group in pieces for extent in group]
        if is_expand:
            rest = iter(extents)
            new = expanded(source, [list(islice(rest, size)) for size in sizes], op)
        else:
            static, _ = unmixed(extents)
            new = collapsed(source, sizes, TensorType(element_of(source), static), op)
        self._replace(op, [new], [after])

    def _rewrite_structured(self, op: Operation) -> None:
        structure, fresh = structure_of(op), count()
        assert structure is not None
        cuts = [self._cuts.get((op, loop), set[int]()) for loop in range(len(structure.reduces))]
        loops = [list(islice(fresh, len(each) + 1)) for each in cuts]
        moved = [AffineDimExpr(own[0]) for own in loops]

        def split(expr: AffineExpr) -> tuple[list[AffineExpr], set[int]]:
            if isinstance(expr, AffineDimExpr):
                return list(map(AffineDimExpr, loops[expr.position])), cuts[expr.position]
            return [expr.replace_dims_and_symbols(moved, ())], set()

        axes = [list(map(split, each.results)) for each in structure.maps]
        own = [[each for _, each in pairs] for pairs in axes]
        operands = [self._split(*pair, op) for pair in zip(structure.operands, own, strict=True)]
        exprs, rank = [tuple(x for some, _ in pairs for x in some) for pairs in axes], next(fresh)
        maps, given = [AffineMap(rank, 0, each) for each in exprs], len(structure.inputs)
        if isinstance(op, GenericOp):
            for index in ops_in(op, IndexOp):
                _recount(index, loops[index.dim.value.data], cuts[index.dim.value.data])
            kinds = [x for x, some in zip(op.iterator_types, loops, strict=True) for _ in some]
            new = GenericOp(
                operands[:given],
                operands[given:],
                op.detach_region(op.body),
                list(map(AffineMapAttr, maps)),
                kinds,
                [each.type for each in operands[given:]],
            )
            new.attributes.update(op.attributes)
            results = insert_before(op, new).results
        else:
            product = Product(op, operands, [plain_loops(each) or [] for each in maps])
            results = [product.write(operands, op)]
        self._replace(op, results, own[given:])

    def rewrite(self) -> None:
        split = {op for op, _ in self._cuts}
        ops = [op for op in self._block.ops if op in split]
        sides = {
            op: [self._cuts_of(op, each) for each in (op.operands[0], op.results[0])]
            for op in ops
            if isinstance(op, Reshape)
        }
        for op in ops:
            if isinstance(op, Reshape):
                self._rewrite_reshape(op, sides[op])
            else:
                self._rewrite_structured(op)


def _recount(index: IndexOp, loops: Sequence[int], cuts: set[int]) -> None:
    """The old counter, from those of its pieces."""
    total, *others = (insert_before(index, IndexOp(loop)).result for loop in loops)
    for piece, (coarse, fine) in zip(
        others, pairwise(sorted({1, *cuts}, reverse=True)), strict=True
    ):
        scaled = insert_before(index, arith.MuliOp(total, as_value(coarse // fine, index)))
        total = insert_before(index, arith.AddiOp(scaled, piece)).result
    replace_op(index, [total])

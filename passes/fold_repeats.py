"""`asc-fold-repeats`: a product reads a factor that is repeated along its batch where it lies.

    %all = collapse_shape(broadcast %k)     ->    %s = contract(expand_shape %q, %k)
    %s = batch_matmul(%q, %all)                          on (h, g, i, d) and (h, j, d)

That is how exporters write grouped heads. Run it after `asc-generalize`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from xdsl.dialects import func, tensor
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue

from ..analysis.formulas import READ, Access
from ..analysis.nests import Output, covers, try_read_nest
from ..analysis.structure import all_ops
from ..analysis.subscripts import Subscript, loops_of
from ..dialects.diagnostics import remark
from ..dialects.memory import name_of
from ..dialects.stock import element_of, shape_of
from .base import DeclinedError, FunctionPass
from .emitter import replace_op
from .folded_axes import Reshape, collapsed
from .fuse import through_views
from .generics import drop_dead_tensors
from .recompute_choices import element_at, overwriter
from .scores import Product
from .shapes import Shapes, reassociation_of
from .split_axes import Splitter, wide_axes
from .trials import Copy


def _copied(value: SSAValue) -> Output | None:
    """If a generic only transposes or repeats a whole tensor to make it."""
    nest = try_read_nest(value.owner)
    if not nest or len(nest.outputs) != 1 or (output := nest.outputs[0]).value.name != READ:
        return None
    access = output.value.access
    return output if nest.is_pointwise(output) and covers(access.source, access.index) else None


def _folds_after_repeat(factor: SSAValue) -> list[tuple[Operation, int]] | None:
    """The folded axes of the reshapes between a broadcast and this. None if there is no such."""
    value, passed, found = factor, list[tuple[Operation, int]](), None
    while True:
        if isinstance(op := value.owner, Reshape):
            groups = range(len(reassociation_of(op)))
            passed += ((op, group) for group in groups if wide_axes(op, group)[1:])
            value = op.operands[0]
        elif isinstance(op, tensor.CastOp) and isinstance(op.source.type, TensorType):
            value = op.operands[0]
        elif output := _copied(value):
            pairs = zip(output.index, shape_of(value), strict=True)
            if any(n != 1 and each not in output.value.access.index for each, n in pairs):
                found = list(passed)
            value = output.value.access.source
        else:
            return found


def _sources(access: Access) -> Iterator[Access]:
    """The same element in each tensor that it is copied from."""
    while output := _copied((access := through_views(access)).source):
        yield (access := element_at(output, output.value, access.index).access)


def _without_unit_axes(access: Access, before: Operation) -> tuple[SSAValue, list[int]]:
    """Of those that no loop runs along. Also the loop of each axis that is left."""
    source, loops = (
        access.source,
        {n: x.loop for n, x in enumerate(access.index) if x.loop is not None},
    )
    sizes = [b - a for a, b in pairwise([0, *list(loops)[1:], len(access.index)])]
    type_ = TensorType(element_of(source), [shape_of(source)[axis] for axis in loops])
    return collapsed(source, sizes, type_, before), list(loops.values())


def _fold(product: Product, side: int) -> Product | None:
    """The product that takes its place, if that reads a smaller factor."""
    factor, own = product.operands[side], product.loops[side]
    batch = {*product.loops[1 - side]} & {*product.loops[2]}
    wide = {loop for loop, extent in zip(own, shape_of(factor), strict=True) if extent != 1}
    sources = _sources(Access(factor, tuple(map(Subscript.of, own))))
    whole = [
        each
        for each in sources
        if {*own} - batch <= loops_of(each.index) and not overwriter(each.source, product.op)
    ]
    if not whole or wide <= loops_of(whole[-1].index) or not loops_of(whole[-1].index):
        return None
    operands, loops = list(product.operands), list(product.loops)
    operands[side], loops[side] = _without_unit_axes(whole[-1], product.op)
    result = replace(product, loops=loops).write(operands, product.op)
    replace_op(product.op, [result])
    return Product.of(result.owner)


def _products(function: func.FuncOp) -> list[Product]:
    return list(filter(None, map(Product.of, all_ops(function))))


def _fold_all(function: func.FuncOp) -> int:
    """Returns how many factors are no longer repeated."""
    count = 0
    for product in _products(function):
        for side in (0, 1):
            if smaller := _fold(product, side):
                product, count = smaller, count + 1
    if count:
        drop_dead_tensors(function)
    return count


def _split_and_fold(function: func.FuncOp, op: Operation, side: int) -> int:
    Shapes().resolve_dims(function)
    folds = _folds_after_repeat(op.operands[side]) or []
    if op.parent is None or any(each.parent is not op.parent for each, _ in folds):
        raise DeclinedError("it is reshaped outside the block of this product")
    Splitter(op.parent, folds).rewrite()
    drop_dead_tensors(function)
    return _fold_all(function)


@dataclass(frozen=True)
class FoldRepeatsPass(FunctionPass):
    name = "asc-fold-repeats"

    def _unfold(self, function: func.FuncOp, op: Operation, side: int) -> bool:
        copy = Copy(function)  # What is declined must stay just as it is.
        try:
            if not _split_and_fold(copy.function, copy.twins[op], side):
                raise DeclinedError("it is not repeated along the batch alone")
        except DeclinedError as reason:
            what = f"%{name_of(op.operands[side])} is stored with all of its repeats"
            remark(op, self.name, f"{what}: {reason}")
            return False
        return bool(_split_and_fold(function, op, side))

    def rewrite(self, function: func.FuncOp) -> bool:
        _fold_all(function)
        while any(
            _folds_after_repeat(product.operands[side]) and self._unfold(function, product.op, side)
            for product in _products(function)
            for side in (0, 1)
        ):
            pass
        return False

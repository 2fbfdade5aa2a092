"""`asc-online-softmax`: a product of a softmax of a product, without ever holding all its scores.

    S = Q K';  P = softmax(S)            for each tile of keys:
    O = P V                       ->       S = Q K';  m' = max(m, max S);  a = exp(m - m')
                                           E = exp(S - m');  z = a z + sum E;  acc = a acc + E V
                                         O = acc / z

The source's own lane-wise ops move into the loop, and those on whole rows follow it.
"""

from dataclasses import dataclass
from typing import cast

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import AnyFloat, UnitAttr
from xdsl.ir import BlockArgument, Operation, SSAValue

from ..analysis.indices import Indices
from ..analysis.nests import try_read_nest
from ..analysis.rounding import RESCALES_ATTR
from ..analysis.structure import all_ops
from ..dialects.diagnostics import InputError, Position, remark
from ..dialects.stock import element_of
from .base import DeclinedError, FunctionPass, check_range, tunable
from .expand_math import ExpandMathPass
from .folded_axes import unfold_axes
from .fuse import FusePass
from .generics import drop_dead_tensors, erase_generic
from .scores import EXPONENTIALS, MAXIMA, MOST_OPS, Product, Scores, makers_of
from .shapes import Shapes, carrier_of
from .softmax_loop import LoopWriter
from .trials import Copy, passes_named

_ON_TRIAL = "asc.on_trial"


def _has_exponential(value: SSAValue) -> bool:
    return any(each.name in EXPONENTIALS for op in makers_of(value) for each in op.walk())


def _is_softmax_of_product(value: SSAValue) -> bool:
    """Whether it is near enough to deserve a remark, if it is declined."""
    makers = makers_of(value)
    if not (any(map(Product.of, makers)) and _has_exponential(value)):
        return False
    given = (each for op in makers if not Product.of(op) for each in op.operands)
    if any(isinstance(each, BlockArgument) and carrier_of(each) for each in given):
        return False  # It is a step of an online softmax already.
    nests = filter(None, (try_read_nest(op) for op in makers if not Product.of(op)))
    return any(
        (output.fold and output.fold.name in MAXIMA) or _has_exponential(output.result)
        for nest in nests
        for output in nest.outputs
        if output.result and nest.reduced_by(output)
    )


def _weighted_side(last: Product) -> int | None:
    if not isinstance(element_of(last.operands[2]), AnyFloat):
        return None
    return next((side for side in (0, 1) if _is_softmax_of_product(last.operands[side])), None)


@dataclass(frozen=True)
class OnlineSoftmaxPass(FunctionPass):
    name = "asc-online-softmax"

    keys: int = tunable(128, (64, 128, 256))
    """In a tile."""
    tiler: str = ""
    """The pass that is to tile the loop, if the loop is wanted only where that pass takes it."""

    def __post_init__(self) -> None:
        check_range("keys", self.keys, 1, 2**20)
        passes_named(self.tiler)

    def _make_loop(self, function: func.FuncOp, op: Operation, side: int) -> scf.ForOp | None:
        """None if one tile holds all keys."""
        (shapes := Shapes()).resolve_dims(function)
        last = unfold_axes(shapes, cast(Product, Product.of(op)), side)
        if len(axes := last.summed_axes(side)) > 1:
            raise DeclinedError("it sums along several axes")
        keys = shapes.extent(last.operands[side], axes[0]) if axes else 1
        if not isinstance(keys, int):
            indices = Indices(function)
            keys = indices.bounds(indices.expr(keys), last.op)[1]
        if keys is not None and keys <= self.keys:
            return None
        if len(makers_of(last.operands[side])) > MOST_OPS:
            raise DeclinedError(f"more than {MOST_OPS} ops make its factor")
        scores = Scores(last, side, axes[0])
        if not scores.products:
            raise DeclinedError("a reshape or a reduction stands between it and the scores")
        loop = LoopWriter(scores, shapes).write(self.keys)
        for product in (last.op, *(each.op for each, _, _ in reversed(scores.products.values()))):
            if product.parent:  # A generic goes as soon as nothing reads it.
                erase_generic(product)
            drop_dead_tensors(function)
        return loop

    def _check_tiled(self, copy: Copy, loop: scf.ForOp) -> None:
        """A loop that goes through memory in each trip would be worse than none."""
        loop.attributes[_ON_TRIAL], position = UnitAttr(), Position.of(loop)
        try:
            remarks = copy.run([ExpandMathPass(), FusePass(), *passes_named(self.tiler)])
        except InputError as error:
            raise DeclinedError(f"{self.tiler} would refuse the loop: {error.message}") from None
        if any(_ON_TRIAL in op.attributes and op.results for op in copy.function.walk()):
            said = (each.message for each in remarks if each.position == position)
            cause = next(said, "").partition(": ")[2]
            raise DeclinedError(f"{self.tiler} would decline the loop{': ' * bool(cause)}{cause}")

    def rewrite(self, function: func.FuncOp) -> bool:
        for op in all_ops(function):
            last = Product.of(op) if op.parent else None
            if last is None or (side := _weighted_side(last)) is None:
                continue
            copy = Copy(function)  # What is declined must stay just as it is.
            try:
                loop = self._make_loop(copy.function, copy.twins[op], side)
                if loop and self.tiler:
                    self._check_tiled(copy, loop)
            except DeclinedError as reason:
                remark(op, self.name, f"the softmax before this product stays whole: {reason}")
                continue
            if loop:
                self._make_loop(function, op, side)
                function.attributes[RESCALES_ATTR] = UnitAttr()
        return False

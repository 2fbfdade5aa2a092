"""`asc-online-softmax`: a product of a softmax of a product, without ever holding all its scores.

    S = Q K';  P = softmax(S)            for each tile of keys:
    O = P V                       ->       S = Q K';  m' = max(m, max S);  a = exp(m - m')
                                           E = exp(S - m');  z = a z + sum E;  acc = a acc + E V
                                         O = acc / z

The source's own lane-wise ops move into the loop, and those on whole rows follow it.
"""

from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import AnyFloat, ModuleOp, UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.universe import Universe

from ..analysis.indices import Indices
from ..analysis.nests import try_read_nest
from ..analysis.structure import all_ops
from ..dialects.diagnostics import InputError, Position, collect_remarks, remark
from ..dialects.stock import element_of
from .base import DeclinedError, FunctionPass, check_range, tunable
from .expand_math import ExpandMathPass
from .fuse import FusePass
from .generics import drop_dead_tensors, erase_generic
from .scores import EXPONENTIALS, MAXIMA, MOST_OPS, Product, Scores, makers_of
from .shapes import Shapes
from .softmax_loop import LoopWriter

_ON_TRIAL = "asc.on_trial"


def _has_exponential(value: SSAValue) -> bool:
    return any(each.name in EXPONENTIALS for op in makers_of(value) for each in op.walk())


def _is_softmax_of_product(value: SSAValue) -> bool:
    """Whether it is near enough to deserve a remark, if it is declined."""
    makers = makers_of(value)
    if not (any(map(Product.of, makers)) and _has_exponential(value)):
        return False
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
        if self.tiler and self.tiler not in Universe.get_multiverse().all_passes:
            raise ValueError(f"tiler must name a pass, not {self.tiler}")

    def _writer(self, function: func.FuncOp, last: Product, side: int) -> LoopWriter | None:
        """None if one tile holds all keys."""
        (shapes := Shapes()).resolve_dims(function)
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
        return LoopWriter(scores, shapes)

    def _write(self, function: func.FuncOp, writer: LoopWriter) -> scf.ForOp:
        loop = writer.write(self.keys)
        for op in reversed(list(cast(Operation, loop.parent_op()).walk())):
            if op.parent is loop.parent and Product.of(op) and op.results[0].first_use is None:
                erase_generic(op)
                drop_dead_tensors(function)
        return loop

    def _try_tiler(self, function: func.FuncOp, last: Product, side: int) -> None:
        """On a copy. A loop that goes through memory in each trip would be worse than none."""
        copy = function.clone()
        module = ModuleOp([copy], dict(function.get_toplevel_object().attributes))
        own = cast(Product, Product.of(all_ops(copy)[all_ops(function).index(last.op)]))
        loop = self._write(copy, cast(LoopWriter, self._writer(copy, own, side)))
        loop.attributes[_ON_TRIAL] = UnitAttr()
        tiler = Universe.get_multiverse().all_passes[self.tiler]()
        with collect_remarks() as remarks:
            try:
                for each in (ExpandMathPass(), FusePass(), tiler()):
                    each.apply(Context(), module)
            except InputError as error:
                raise DeclinedError(
                    f"{self.tiler} would refuse the loop: {error.message}"
                ) from None
        if any(_ON_TRIAL in op.attributes and op.results for op in copy.walk()):
            said = (x.message for x in remarks if x.position == Position.of(last.op))
            cause = next(said, "").partition(": ")[2]
            raise DeclinedError(f"{self.tiler} would decline the loop{': ' * bool(cause)}{cause}")

    def rewrite(self, function: func.FuncOp) -> bool:
        for op in all_ops(function):
            last = Product.of(op) if op.parent else None
            if last is None or (side := _weighted_side(last)) is None:
                continue
            try:
                if writer := self._writer(function, last, side):
                    if self.tiler:
                        self._try_tiler(function, last, side)
                    self._write(function, writer)
            except DeclinedError as reason:
                remark(op, self.name, f"the softmax before this product stays whole: {reason}")
        return False

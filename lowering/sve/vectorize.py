"""`sve-vectorize`: from `linalg.generic` on memrefs to loops of SVE instructions.

    linalg.generic             for each row:
      ins(%x) outs(%max)   ->    for each 8 vectors:  m0 = max(m0, x0); ... m7 = max(m7, x7)
                                 for each vector left:  m = max(m, x), in the valid lanes
                                 store reduce(m)

A fill goes into the reduction that follows it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import i64
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue

from ...analysis.expr import Expr
from ...analysis.formulas import Access, in_order
from ...analysis.indices import Indices
from ...analysis.nests import Nest, read_nest
from ...analysis.subscripts import IrregularError
from ...dialects import asc, sve
from ...dialects.memory import GLOBAL_MEMORY, is_buffer, name_of, space_of
from ...dialects.stock import is_shaped
from ...passes.base import FunctionPass, check_range, tunable
from ...passes.emitter import Emitter
from ...passes.generics import drop_unused, erase_generic
from ...passes.shapes import Shapes
from ..nest_runs import RunLowering, Starts, refusal, runs_of
from ..windows import Strides, Window, Windows
from .vector_boxes import boxes_of
from .vector_divisors import Contents
from .vector_forms import (
    Divide,
    before_roundings,
    contracted,
    in_instructions,
    with_index_type,
    with_reciprocals,
)
from .vector_groups import with_groups_together
from .vector_lookups import in_lanes, with_extended_indices, with_flat_lookups
from .vector_loops import BoxWriter
from .vector_plan import choose_plan
from .vector_selection import register_of

_MOST_INTERLEAVED = 16
_VIEWS = asc.ViewOp, memref.SubviewOp, memref.CastOp, memref.ExpandShapeOp, memref.CollapseShapeOp
_QUIET = *_VIEWS, memref.AllocOp, memref.DimOp, sve.StrideOp, asc.BoundOp


def _is_ours(op: Operation) -> bool:
    shaped = filter(is_shaped, op.operands)
    return isinstance(op, GenericOp) and all(
        is_buffer(each) and space_of(each) == GLOBAL_MEMORY for each in shaped
    )


class _Vectorizer(RunLowering):
    def __init__(self, function: func.FuncOp, options: "VectorizePass"):
        self._indices, self._options = Indices(function), options
        self._emitter, self._windows = Emitter(self._indices), Windows(self._indices, Shapes())
        self._known: dict[SSAValue, Window] = {}
        self._rounded_later = before_roundings(function)
        self._moderate: set[Operation] = set()
        """The divisions whose divisors need no scale."""

    def _extent(self, buffer: SSAValue, axis: int) -> Expr:
        return self._known[buffer].shape[axis]

    def _root(self, operand: SSAValue) -> SSAValue:
        return self._known[operand].root

    def _is_same(self, a: SSAValue, b: SSAValue) -> bool:
        return self._known[a] == self._known[b]

    def _may_overlap(self, a: SSAValue, b: SSAValue) -> bool:
        """Tiling keeps different views of a buffer apart."""
        return self._is_same(a, b)

    def vectorize(self, run: Sequence[Operation]) -> None:
        nests = [read_nest(op, with_lookups=True) for op in run if isinstance(op, GenericOp)]
        contents = Contents(self._known.__getitem__)
        for nest in nests:
            tables = [each.source for each in nest.lookups]
            for operand in (*filter(is_shaped, nest.op.operands), *tables):
                self._known[operand] = self._windows.of_memref(operand, nest.op)
            self._check_outputs(nest)
            self._check_tables(nest, tables)
            self._moderate |= contents.with_moderate_divisors(nest)
            filled = [each for each in nest.outputs if self._fills(nest, each)]
            contents.note(nest, self._extents(nest), filled)
        for nest, starts in self._with_starts(nests):
            self._write(nest, starts)
        for op in run:
            erase_generic(op)

    def _check_tables(self, nest: Nest, tables: Sequence[SSAValue]) -> None:
        for root in map(self._root, tables):
            if any(self._root(each.init) is root for each in nest.outputs):
                raise refusal(nest, f"it writes %{name_of(root)} while it gathers from it")

    def _write(self, nest: Nest, starts: Starts) -> None:
        @cache
        def strides(access: Access) -> Strides:
            try:
                return self._known[access.source].strides(access.index)
            except IrregularError:
                cause = f"its map cuts across the blocks of %{name_of(self._root(access.source))}"
                raise refusal(nest, cause) from None

        op, options, indices = nest.op, self._options, self._indices
        value_of = partial(self._emitter.index, before=op)
        values = in_instructions(with_flat_lookups(nest.values, self._known.__getitem__, value_of))
        for each in in_order(values, lambda each: each.is_uniform):
            register_of(each, i64)
        values, index_type = with_index_type(values)
        nest = nest.with_values(with_extended_indices(values) if index_type == i64 else values)
        boxes = boxes_of(indices, nest, self._extents(nest), strides, starts, index_type)
        for box in (part for each in boxes for part in with_groups_together(indices, op, each)):
            bounds = {loop: indices.bounds(extent, op)[1] for loop, extent in box.extents.items()}
            plan = choose_plan(box, bounds)
            values = in_lanes(box.values, plan.lane_loop)
            if options.divide != "exact" and op not in self._rounded_later:
                values = with_reciprocals(values, plan.is_hoisted, self._moderate)
            if options.contract:
                values = contracted(values)
            interleave = 1 if box.firsts else options.interleave  # A last group is little work.
            BoxWriter(self._emitter, box.with_values(values), plan, bounds, interleave, op).write()


@dataclass(frozen=True)
class VectorizePass(FunctionPass):
    name = "sve-vectorize"

    interleave: int = tunable(0, (1, 2, 4, 8, 16))
    """The most vectors in flight in one trip; 0 is what the registers hold, up to 8."""
    divide: Divide = "auto"
    """With `exact`, no quotient becomes a product with a reciprocal."""
    contract: bool = True
    """Whether a product is fused into the sum that uses it. In a fold it always is."""

    def __post_init__(self) -> None:
        check_range("interleave", self.interleave, 0, _MOST_INTERLEAVED)

    def rewrite(self, function: func.FuncOp) -> bool:
        if not (runs := list(runs_of(function, _is_ours, _QUIET))):
            return False
        vectorizer = _Vectorizer(function, self)
        for run in runs:
            vectorizer.vectorize(run)
        drop_unused(function, _QUIET[:-1])
        return True

"""A `memref.alloc` with longer rows in place of a dense one, and its views to match."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from xdsl.dialects import bufferization, memref, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, StridedLayoutAttr
from xdsl.ir import Operation, SSAValue

from ..analysis.expr import ONE, ZERO, Expr, product
from ..analysis.indices import Indices
from ..analysis.layouts import SymbolicLayout
from ..analysis.structure import ancestors
from ..dialects import asc
from ..dialects.layout import UNBOUNDED, Layout, LayoutAttr, Mode, Size
from ..dialects.memory import element_bytes, memref_type, name_of
from ..dialects.stock import element_of, shape_of
from ..passes.base import DeclinedError
from ..passes.emitter import Emitter, insert_before, replace_op
from ..passes.shapes import Cast, Collapse, Expand, Slice, mixed
from .mixed_reader import where

_Write = bufferization.MaterializeInDestinationOp
_View = Slice | Collapse | Expand | Cast


def unbound(indices: Indices, expr: Expr) -> Expr:
    """With the operand of each `asc.bound` in place of its result."""
    results = (leaf for leaf in expr.leaves if isinstance(leaf, SSAValue))
    return expr.substitute(
        {
            leaf: unbound(indices, indices.expr(leaf.owner.value))
            for leaf in results
            if isinstance(leaf.owner, asc.BoundOp)
        }
    )


def exact_quotient(dividend: Expr, divisor: Expr) -> Expr | None:
    """Of polynomials, by long division. None if anything remains."""

    def leading(expr: Expr):
        return max(expr.terms.items(), key=lambda term: (len(term[0]), list(map(hash, term[0]))))

    quotient, (atoms, factor) = ZERO, leading(divisor)
    while dividend != 0:
        monomial, coefficient = leading(dividend)
        rest = list(monomial)
        for atom in atoms:
            if atom not in rest:
                return None
            rest.remove(atom)
        if coefficient % factor:
            return None
        term = Expr([(tuple(rest), coefficient // factor)])
        quotient, dividend = quotient + term, dividend - term * divisor
    return quotient


def _reshapers(value: SSAValue) -> Iterator[Operation]:
    """The ops that need a tensor to lie dense."""
    for user in (use.operation for use in value.uses):
        if isinstance(user, Collapse | tensor.ExtractOp):
            yield user
        elif isinstance(user, _View):
            yield from _reshapers(user.results[0])


@dataclass(frozen=True)
class _ViewInRows:
    op: asc.ViewOp
    first_row: Expr
    rows_apart: Sequence[Expr | None]
    """For each axis. None is for one that runs along a row."""


class PaddedRows:
    """Raises `DeclinedError` if something depends on the pitch of the buffer."""

    def __init__(self, indices: Indices, alloc: memref.AllocOp):
        self._indices, self._alloc, self._width = indices, alloc, element_bytes(alloc.memref)
        self._shape = indices.shape(alloc.memref)
        self._views: list[_ViewInRows] = []
        self.sweeps = 0
        """How many vector kernels, yet to be tiled, read or write it."""
        for user in (use.operation for use in alloc.memref.uses):
            if isinstance(user, asc.ViewOp):
                self._views.append(self._in_rows(user))
            elif not isinstance(user, asc.CopyOp | memref.DimOp):
                self._check_sweep(user)
                self.sweeps += 1

    def _check_sweep(self, user: Operation) -> None:
        if isinstance(user, bufferization.ToTensorOp):
            obstacle = next(_reshapers(user.tensor), None)
        elif isinstance(user, _Write):
            # It could no longer be computed in place. A slice never is.
            beside = (user.source.owner, *(use.operation for use in user.source.uses))
            views = (op for op in beside if isinstance(op, _View))
            obstacle = None if isinstance(user.source.owner, Slice) else next(views, None)
        else:
            obstacle = user
        if obstacle is not None:
            raise DeclinedError(f"{where(obstacle)} needs it as it is")

    def _in_rows(self, view: asc.ViewOp) -> _ViewInRows:
        indices, layout = self._indices, SymbolicLayout(self._indices, view.buffer)
        length = unbound(indices, self._shape[-1])

        def in_rows(distance_bytes: Expr) -> Expr:
            rows = exact_quotient(unbound(indices, distance_bytes), length * self._width)
            if rows is None or any(len(modes) > 1 for modes in layout.axes):
                raise DeclinedError(f"the view %{name_of(view.buffer)} does not keep to its rows")
            return rows

        strides = [modes[0][1] for modes in layout.axes]
        apart = [None if stride == self._width else in_rows(stride) for stride in strides]
        along = [n for n, rows in zip(layout.shape, apart, strict=True) if rows is None]
        reach = sum((extent - 1 for extent in along), ONE)
        # A product may take its extent from its other operand, and its rows don't overlap.
        is_matrix = len(along) == 1 and ONE in apart
        is_product = any(isinstance(op, asc.LaunchOp) and op.cube for op in ancestors(view))
        if not (
            (is_matrix and is_product)
            or indices.at_most(reach, self._shape[-1], view)
            or indices.at_most(unbound(indices, reach), length, view)
        ):
            raise DeclinedError(f"the view %{name_of(view.buffer)} may run from row to row")
        return _ViewInRows(view, in_rows(layout.base_bytes), apart)

    def _padded_view(
        self, emitter: Emitter, view: _ViewInRows, root: SSAValue, pitch: Expr
    ) -> None:
        op, old = view.op, view.op.buffer
        symbols: dict[str, Expr] = {}

        def size(name: str, value: Expr, scale: int, is_static: bool) -> Size:
            if is_static:
                return Size(scale * (value.constant or 0))
            symbols[name] = value
            return Size(scale, name)

        extents = [
            size(f"extent{axis}", extent, 1, shape_of(old)[axis] != DYNAMIC_INDEX)
            for axis, extent in enumerate(self._indices.shape(old))
        ]
        steps = [ONE if rows is None else rows * pitch for rows in view.rows_apart]
        strides = [
            size(f"pitch{axis}", step, self._width, bool(step.constant))
            for axis, step in enumerate(steps)
        ]
        axes = tuple((mode,) for mode in map(Mode, extents, strides))
        layout = LayoutAttr(Layout(axes, tuple((name, UNBOUNDED) for name in symbols)))
        new = asc.ViewOp(
            root,
            emitter.index(view.first_row * pitch * self._width, op, "offset"),
            [emitter.index(value, op, "extent") for value in symbols.values()],
            replace(memref_type(old), layout=layout),
        )
        replace_op(op, insert_before(op, new).results)

    def pad(self, emitter: Emitter, pitch: Expr) -> None:
        """To `pitch` elements. Tensors then see the buffer through a subview."""
        alloc, old, rank = self._alloc, self._alloc.memref, len(self._shape)
        if pitch.constant is None:  # Analyses need not know how it is chosen.
            bound = asc.BoundOp(emitter.index(pitch, alloc), 0, 2**62)
            pitch = Expr.of(insert_before(alloc, bound, "pitch").result)
        sizes = mixed(shape_of(old), alloc.dynamic_sizes)
        extents = [*sizes[:-1], pitch.constant or emitter.index(pitch, alloc)]
        static = [each if isinstance(each, int) else DYNAMIC_INDEX for each in extents]
        dynamic = [each for each in extents if not isinstance(each, int)]
        padded = memref.AllocOp(dynamic, [], MemRefType(element_of(old), static))
        root = insert_before(alloc, padded, old.name_hint).memref
        for view in self._views:
            self._padded_view(emitter, view, root, pitch)
        old.replace_uses_with_if(root, lambda use: isinstance(use.operation, asc.CopyOp))
        shape = self._indices.shape(root)
        strides = StridedLayoutAttr([product(shape[i + 1 :]).constant for i in range(rank)])
        seen = replace(memref_type(old), layout=strides)
        part = memref.SubviewOp.get(root, [0] * rank, sizes, [1] * rank, seen)
        replace_op(alloc, insert_before(alloc, part).results if old.first_use else [root])
        if part.parent is None:
            part.erase()

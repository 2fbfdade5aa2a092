"""Numbers for run-time extents, where a choice must be made at compile time."""

from math import prod

from xdsl.ir import Operation, SSAValue

from ..analysis.expr import OF_A_BUFFER, Atom, Call, Expr, call
from ..analysis.indices import Indices
from ..analysis.structure import Loop, all_ops, counter_of
from ..dialects import asc
from ..passes.shapes import Slice, mixed
from .windows import Windows


class Guesses:
    """An index is taken to lie in the middle of its bounds, and to be at most `extent`.

    A slice of run-time size from the start of an axis is taken to cover it.
    """

    def __init__(self, indices: Indices, windows: Windows, extent: int):
        self.indices, self._extent = indices, extent
        self.assumptions = 0
        """How often `extent` has stood in for an index."""
        self._narrower: dict[Expr, Expr] = {}
        """For an index: another that equals it, and may be better bounded."""
        for op in all_ops(indices.function):
            if isinstance(op, asc.BoundOp):
                self._narrower[indices.expr(op.value)] = Expr.of(op.result)
            elif isinstance(op, Slice):
                starts, sizes = (
                    mixed(op.static_offsets, op.offsets),
                    mixed(op.static_sizes, op.sizes),
                )
                for axis, (start, size) in enumerate(zip(starts, sizes, strict=True)):
                    if windows.expr(start) == 0 and windows.expr(size).constant is None:
                        self._narrower.setdefault(
                            windows.extent(op.source, axis), windows.expr(size)
                        )

    def _of_atom(self, atom: Atom, at: Operation) -> int:
        if isinstance(atom, Call) and atom.kind not in OF_A_BUFFER:
            return call(atom.kind, *(Expr.of(self.of(x, at)) for x in atom.arguments)).constant or 0
        loop = atom.owner.parent_op() if isinstance(atom, SSAValue) else None
        if isinstance(loop, Loop) and atom is counter_of(loop):
            return self.of(self.indices.start(loop), at)
        return self._within_bounds(Expr.of(atom), at)

    def _within_bounds(self, expr: Expr, at: Operation) -> int:
        least, most = self.indices.bounds(self._narrower.get(expr, expr), at)
        least = max(least or 0, 0)
        self.assumptions += most is None or (least + most) // 2 > self._extent
        return max(least, self._extent if most is None else min((least + most) // 2, self._extent))

    def of(self, expr: Expr, at: Operation) -> int:
        """In the first trip of any loop."""
        offset = expr.terms.get((), 0)
        terms = [
            factor * prod(self._of_atom(each, at) for each in atoms)
            for atoms, factor in (expr - offset).terms.items()
        ]
        # The distance between two unknowns is as unknown as they are.
        cancels = any(terms) and not sum(terms)
        return offset + (self._within_bounds(expr - offset, at) if cancels else sum(terms))

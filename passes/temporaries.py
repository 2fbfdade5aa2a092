"""How much memory a function's temporaries take, where those of one type and shape share it."""

from collections.abc import Hashable, Iterable
from math import prod
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from ..analysis.expr import OF_A_BUFFER, Atom, Call, Expr, call
from ..analysis.indices import Indices
from ..analysis.structure import ops_in
from ..dialects import asc
from .emitter import MOST_COUNT


class Life(NamedTuple):
    first: float
    last: float
    kind: Hashable
    size_bytes: int


def allocated_bytes(lives: Iterable[Life]) -> int:
    """For each kind, the most that is live at once."""
    kinds: dict[Hashable, list[Life]] = {}
    for life in lives:
        kinds.setdefault(life.kind, []).append(life)
    return sum(
        max(sum(x.size_bytes for x in own if x.first <= at.first <= x.last) for at in own)
        for own in kinds.values()
    )


class GreatestSizes:
    """A run-time extent is taken at its upper bound, and one that has none at `extent`."""

    def __init__(self, indices: Indices, extent: int):
        self._indices, self._extent = indices, extent
        self._limits = {
            indices.expr(op.value): op.limits[1]
            for op in ops_in(indices.function, asc.BoundOp, asc.AssumeOp)
            if op.limits[1] < MOST_COUNT and op.parent_op() is indices.function
        }
        self._has_assumed = False

    @property
    def assumption(self) -> str:
        """For the end of a message about the sizes that have been asked for."""
        return f", with unbounded extents taken as {self._extent}" * self._has_assumed

    def _of_atom(self, atom: Atom) -> int:
        if isinstance(atom, Call) and atom.kind not in OF_A_BUFFER:
            return call(atom.kind, *(Expr.of(self.of(x)) for x in atom.arguments)).constant or 0
        if (limit := self._limits.get(Expr.of(atom))) is not None:
            return int(limit)
        op: object = atom.owner if isinstance(atom, SSAValue) else None
        if isinstance(op, asc.BoundOp):
            least, most = op.limits
            return max(least, min(most, self.of(self._indices.expr(op.value))))
        parent: Operation | None = atom.owner.parent_op() if isinstance(atom, SSAValue) else None
        if not isinstance(op, Operation | None) and parent is not self._indices.function:
            return 0  # The first trip of a loop has a whole tile.
        self._has_assumed = True
        return self._extent

    def of(self, expr: Expr) -> int:
        return sum(k * prod(map(self._of_atom, atoms)) for atoms, k in expr.terms.items())

    def elements(self, shape: Iterable[Expr]) -> int:
        return prod(max(self.of(extent), 0) for extent in shape)

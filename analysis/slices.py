"""What a scalar is computed from, behind the `asc.bound`s that hide it from other analyses."""

from collections.abc import Container, Iterable

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from ..dialects import asc
from ..dialects.stock import captured_by
from .expr import Expr, Leaf
from .indices import Indices
from .structure import is_defined_in


def sources_within(
    values: Iterable[SSAValue], scope: Operation, given: Container[SSAValue] = ()
) -> set[SSAValue]:
    """These values and all that they need within `scope`, as far back as those `given`."""
    found, pending = set[SSAValue](), list(values)
    while pending:
        if (value := pending.pop()) not in found and is_defined_in(value, scope):
            found.add(value)
            if value not in given and isinstance(op := value.owner, Operation):
                pending += (*op.operands, *captured_by(op))
    return found


def unpinned(
    indices: Indices, expr: Expr, scope: Operation, given: Container[SSAValue] = ()
) -> Expr:
    """`expr` with the formula of each bound and each run-time division within `scope`."""

    def formula(leaf: Leaf) -> Expr:
        if not isinstance(leaf, SSAValue) or leaf in given or not is_defined_in(leaf, scope):
            return Expr.of(leaf)
        if not isinstance(op := leaf.owner, asc.BoundOp | arith.DivUIOp | arith.RemUIOp):
            return Expr.of(leaf)
        first, *other = (unpinned(indices, indices.expr(v), scope, given) for v in op.operands)
        if not other:
            return first
        return first // other[0] if isinstance(op, arith.DivUIOp) else first % other[0]

    return expr.substitute({leaf: formula(leaf) for leaf in expr.leaves})

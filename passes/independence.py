"""Whether the trips of a loop on tensors and memrefs keep to their own slices."""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects import bufferization, memref, scf, tensor
from xdsl.ir import Operation, SSAValue

from ..analysis.conflicts import root_behind
from ..analysis.expr import Expr, Symbol
from ..analysis.footprints import Footprints
from ..analysis.indices import Indices
from ..analysis.sets import Set, TooComplexError, operation_budget, union
from ..analysis.structure import is_defined_in
from ..dialects.memory import is_buffer
from ..dialects.stock import is_shaped, shape_of
from .shapes import Cast, Collapse, Expand, Slice, mixed

_BUDGET = 300_000
"""In isl's operations, for one loop."""

_VIEWS = Slice | Cast | Collapse | Expand | bufferization.ToTensorOp
_KNOWN_DIALECTS = ("affine", "arith", "bufferization", "linalg", "math", "memref", "scf", "tensor")


class _Access(NamedTuple):
    root: SSAValue | None
    """None if it could be any memref."""
    base: SSAValue
    """The view of the root that all trips share."""
    part: Slice | None
    """The slice of `base` within which it stays."""
    writes: bool


def _access(value: SSAValue, loop: scf.ForOp, writes: bool) -> _Access | None:
    """None for what no other trip can write: a tensor that is a value, or a trip's own memref."""
    part = None
    while isinstance(op := value.owner, _VIEWS) and loop.is_ancestor(op):
        if not isinstance(op, bufferization.ToTensorOp):
            part = op if isinstance(op, Slice) else None
        value = op.operands[0]
    source = value
    while isinstance(source.owner, _VIEWS):
        source = source.owner.operands[0]
    root = root_behind(source)
    if isinstance(source.owner, memref.GetGlobalOp) and writes:
        root = None  # Several ops may name one global.
    if not is_buffer(source) or (root is not None and is_defined_in(root, loop)):
        return None
    return _Access(root, value, part, writes)


def _accesses(op: Operation, loop: scf.ForOp) -> Iterator[_Access]:
    if isinstance(op, _VIEWS | tensor.DimOp | memref.DimOp):
        return
    for value in filter(is_shaped, op.operands):
        if access := _access(value, loop, is_buffer(value) and not isinstance(op, memref.LoadOp)):
            yield access


def _elements(indices: Indices, access: _Access, axes: list[Symbol], loop: scf.ForOp) -> Set:
    if (op := access.part) is None:
        return indices.block_context(loop.body.block)
    points = indices.context(op)
    starts, sizes = mixed(op.static_offsets, op.offsets), mixed(op.static_sizes, op.sizes)
    for axis, *numbers, step in zip(
        axes, starts, sizes, op.static_strides.get_values(), strict=True
    ):
        start, size = (Expr.of(n) if isinstance(n, int) else indices.expr(n) for n in numbers)
        if step > 0:
            stop = start + (size - 1) * step + 1
            points = indices.solver.in_range(Expr.of(axis), start, stop, points)
    return points


def _stay_apart(indices: Indices, write: _Access, rivals: list[_Access], loop: scf.ForOp) -> bool:
    if any(each.root is None or each.base is not write.base for each in rivals):
        return False
    axes = [Symbol(f"index{axis}") for axis in range(len(shape_of(write.base)))]
    written, footprints = _elements(indices, write, axes, loop), Footprints(indices)
    touched = union(_elements(indices, each, axes, loop) for each in rivals)
    return all(
        footprints.in_other_trips(written, loop, later).is_disjoint(touched)
        for later in (False, True)
    )


def trips_are_independent(indices: Indices, loop: scf.ForOp) -> bool:
    """Whether it can be shown that no trip touches an element that another writes."""
    ops = list(loop.body.walk())
    if loop.results or any(
        op.dialect_name() not in _KNOWN_DIALECTS and op.name != "asc.bound" for op in ops
    ):
        return False
    accesses = [access for op in ops for access in _accesses(op, loop)]
    try:
        with operation_budget(_BUDGET):
            return all(
                _stay_apart(
                    indices, write, [a for a in accesses if a.root in (write.root, None)], loop
                )
                for write in accesses
                if write.writes
            )
    except TooComplexError:
        return False

"""Lint rules on buffers and copies."""

from collections.abc import Container, Iterator, Sequence
from itertools import combinations

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from ..dialects import asc
from ..dialects.diagnostics import Diagnostic, Position
from ..dialects.memory import element_bytes, name_of, space_of
from ..targets.chips import L0C_ROW_BYTES
from .buffers import Placement, place_buffers
from .conflicts import Conflicts
from .expr import Expr
from .flag_lint import broken_flags
from .indices import Indices
from .lifetimes import lifetimes
from .overflows import overflows
from .pipe_order import PipeOrder
from .structure import (
    counter_of,
    enclosing_vector_loops,
    ops_in,
)
from .task_graph import TaskGraph, joins_cores, scopes_of


def alignment_rule(
    indices: Indices, op: Operation, buffer: SSAValue, offset: Expr, alignment_bytes: int
) -> Iterator[Diagnostic]:
    if indices.is_multiple(offset, alignment_bytes, op):
        return
    counters = {counter_of(loop) for loop in enclosing_vector_loops(op)}
    certain = offset.leaves <= counters or indices.at_most(1, offset % alignment_bytes, op)
    message = (
        f"the address in %{name_of(buffer)} {'is not always' if certain else 'may not be'} a "
        f"multiple of {alignment_bytes} B, and the chip faults on such an address; round the "
        "offset, or pad the pitch to whole blocks"
    )
    yield Diagnostic.at(op, "error" if certain else "warning", "misaligned", message)


def _overlaps(function: func.FuncOp, placements: Sequence[Placement]) -> Iterator[Diagnostic]:
    lives = lifetimes(function)
    for first, second in combinations(placements, 2):
        if not (isinstance(alloc := second.buffer.owner, asc.AllocOp) and first.overlaps(second)):
            continue
        if first.buffer not in lives or lives[first.buffer].meets(lives[second.buffer]):
            message = (
                f"%{second.name} at {second.address_bytes:,} overlaps %{first.name}, and both "
                "are in use at once; drop the address, and let asc-plan-memory choose one"
            )
            yield Diagnostic.at(alloc, "error", "buffer-overlap", message)


def _missing_flags(indices: Indices, broken: Container[Operation | None]) -> Iterator[Diagnostic]:
    """Only between pipes, and on the chip: other accesses are often apart beyond proof."""
    if not ops_in(indices.function, asc.CopyInstruction):
        return
    conflicts, reported = Conflicts(indices, on_chip_only=True), set[Operation]()
    for scope in scopes_of(indices.function):
        order = PipeOrder(conflicts, graph := TaskGraph(indices, scope))
        for earlier, later, _ in () if graph.early_wait(broken) else order.hazards([]):
            ops = [each.op for each in (earlier, later) if each.op is not None]
            is_logical = any(isinstance(op, asc.CopyOp | asc.MatmulOp) for op in ops)
            if earlier.pipe != later.pipe and not is_logical and ops[1] not in reported:
                reported.add(ops[1])
                kind = "cross-core flag" if joins_cores((earlier.pipe, later.pipe)) else "flag"
                message = (
                    f"this may race with line {Position.of(ops[0]).line}, with no {kind} "
                    f"{earlier.pipe} -> {later.pipe} between them; run asc-insert-sync"
                )
                yield Diagnostic.at(ops[1], "warning", "missing-flag", message)


def _places(op: Operation) -> Iterator[tuple[SSAValue, SSAValue]]:
    """Each buffer of an instruction, with its offset."""
    count = 3 if isinstance(op, asc.MmadOp) else 2 * isinstance(op, asc.CopyInstruction)
    return zip(op.operands[:count], op.operands[count:], strict=False)


def memory_rules(indices: Indices) -> Iterator[Diagnostic]:
    function = indices.function
    placements = place_buffers(function)
    yield from overflows(function, placements)
    yield from _overlaps(function, placements)
    broken: dict[Operation, Diagnostic] = {}
    for scope in scopes_of(function):
        broken |= broken_flags(indices, scope)
    yield from broken.values()
    yield from _missing_flags(indices, broken)
    for op in function.walk():
        for buffer, offset in _places(op):
            alignment = element_bytes(buffer)
            if space := asc.chip_of(op).spaces.get(space_of(buffer)):
                alignment = space.alignment_bytes
            if isinstance(op, asc.FixpipeOp) and space_of(buffer) == "l0c":
                alignment = L0C_ROW_BYTES
            yield from alignment_rule(indices, op, buffer, indices.expr(offset), alignment)

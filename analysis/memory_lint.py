"""Lint rules on buffers and copies."""

from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from ..dialects import asc
from ..dialects.diagnostics import Diagnostic
from ..dialects.memory import GLOBAL_MEMORY, element_bytes, name_of, space_of
from ..targets.chips import BLOCK_BYTES
from .buffers import overflows, place_buffers
from .expr import Expr
from .indices import Indices
from .structure import (
    counter_of,
    enclosing_vector_loops,
)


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


def memory_rules(indices: Indices) -> Iterator[Diagnostic]:
    function = indices.function
    yield from overflows(function, place_buffers(function))
    for op in function.walk():
        if isinstance(op, asc.BurstCopyOperation):
            for buffer, offset in zip(op.operands[:2], op.operands[2:4], strict=True):
                on_chip = space_of(buffer) != GLOBAL_MEMORY
                alignment = BLOCK_BYTES if on_chip else element_bytes(buffer)
                yield from alignment_rule(indices, op, buffer, indices.expr(offset), alignment)

"""How the contiguous accesses of each loop move through memory, and whether L1 can keep that."""

from collections import defaultdict
from dataclasses import dataclass

from xdsl.dialects import scf
from xdsl.ir import SSAValue

from ...analysis.expr import Expr, product
from ...analysis.indices import Indices, varies_in
from ...analysis.structure import ancestors, counter_of, is_defined_in
from ...dialects import sve
from ...dialects.memory import element_bytes
from ...targets.a64fx import A64FX

KEPT_BYTES = A64FX.l1.size_bytes * (A64FX.l1.ways - 1) // A64FX.l1.ways
"""One way is left for what streams past."""

Contiguous = sve.LoadOp | sve.BroadcastOp | sve.StoreOp


@dataclass(frozen=True)
class Stream:
    """Accesses of one loop that lie a constant apart, and move on together in each trip."""

    loop: scf.ForOp
    accesses: list[sve.AccessOperation]
    offset_bytes: Expr
    span_bytes: int
    stride_bytes: Expr

    @property
    def buffer(self) -> SSAValue:
        return self.accesses[0].buffer

    @property
    def is_written(self) -> bool:
        return any(each.IS_STORE for each in self.accesses)


def _size_bytes(access: sve.AccessOperation) -> int:
    return access.element_bytes * access.element_count


def _neighbours(
    accesses: list[tuple[int, sve.AccessOperation]],
) -> list[tuple[int, int, list[sve.AccessOperation]]]:
    """Runs with no gap as long as a line, each with its start and its end in bytes."""
    runs = list[tuple[int, int, list[sve.AccessOperation]]]()
    for start, access in sorted(accesses, key=lambda each: each[0]):
        end = start + _size_bytes(access)
        if runs and start - runs[-1][1] < A64FX.l1.line_bytes:
            runs[-1] = runs[-1][0], max(runs[-1][1], end), [*runs[-1][2], access]
        else:
            runs.append((start, end, [access]))
    return runs


def _stride(indices: Indices, offset: Expr, loop: scf.ForOp) -> Expr:
    counter = counter_of(loop)
    return offset.substitute({counter: Expr.of(counter) + indices.step(loop)}) - offset


def streams_of(indices: Indices, loop: scf.ForOp) -> list[Stream]:
    """Of the accesses directly in its body. Those that stay, or move unevenly, are left out."""
    groups = defaultdict[tuple[SSAValue, Expr], list[tuple[int, sve.AccessOperation]]](list)
    for op in loop.body.block.ops:
        if isinstance(op, Contiguous):
            offset = indices.expr(op.offset_bytes)
            groups[op.buffer, offset - (past := offset.terms.get((), 0))].append((past, op))
    counter, streams = counter_of(loop), list[Stream]()
    for (buffer, base), accesses in groups.items():
        stride = _stride(indices, base, loop)
        is_even = not varies_in(stride, loop) and not is_defined_in(buffer, loop)
        if (
            is_even
            and stride != 0
            and not any(is_defined_in(x, loop) for x in base.leaves - {counter})
        ):
            runs = _neighbours(accesses)
            streams += [
                Stream(loop, ops, base + start, end - start, stride) for start, end, ops in runs
            ]
    return streams


def most_trips(indices: Indices, stream: Stream) -> int | None:
    """Over all the loops that take it up where it ended."""
    count, step_bytes = 1, stream.stride_bytes.constant
    for loop in (stream.loop, *ancestors(stream.loop)):
        if not isinstance(loop, scf.ForOp):
            break
        if loop is not stream.loop:
            stride = _stride(indices, stream.offset_bytes, loop).constant
            if (
                not (stride and step_bytes)
                or abs(stride - count * step_bytes) > A64FX.l1.line_bytes
            ):
                break
        if (trips := indices.bounds(indices.trips(loop), loop)[1]) is None:
            return None
        count *= trips
    return count


def is_kept(indices: Indices, stream: Stream) -> bool:
    """Whether L1 holds its buffer, or all that it touches before a loop around it comes back."""
    whole = product(indices.shape(stream.buffer)) * element_bytes(stream.buffer)
    if indices.at_most(whole, KEPT_BYTES, stream.loop):
        return True
    touched_bytes, moves = stream.span_bytes, stream.offset_bytes.leaves
    for loop in (stream.loop, *ancestors(stream.loop)):
        if isinstance(loop, scf.ForOp):
            if not any(is_defined_in(leaf, loop) for leaf in moves):
                return True
            trips = indices.bounds(indices.trips(loop), loop)[1]
            if trips is None or (touched_bytes := touched_bytes * trips) > KEPT_BYTES:
                return False
            moves = (moves - {counter_of(loop)}) | indices.start(loop).leaves
    return False

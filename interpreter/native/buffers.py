"""Native allocations, and the scalar pipe's accesses."""

from collections.abc import Mapping, Sequence
from functools import reduce

from ...analysis.buffers import Placement, layout_of
from ...dialects import asc
from ...dialects.layout import Layout
from ...dialects.memory import element_bytes
from ..values import Mark
from .assembly import NotCoveredError
from .axes import Axis, laid_out_axes, size_value
from .moves import bytes_at, note_writer
from .pipes import Reach, begin_work, touch
from .records import Key, Store, Window
from .stamps import Runs
from .terms import Code, Term, routine

_GREATEST_SYMBOL = 2**24
"""Below this, no size overflows."""


def _check_room(code: Code, layout: Layout, symbols: Mapping[str, Term], width: int) -> None:
    """As `Layout.covered_bytes`."""
    pairs = [
        (size_value(code, mode.extent, symbols), size_value(code, mode.stride_bytes, symbols))
        for mode in layout.modes()
    ]
    span = sum(((extent - 1) * stride for extent, stride in pairs), code.term(width))
    covered = reduce(Term.at_least, (extent * stride for extent, stride in pairs), span)
    least = reduce(Term.at_most, (extent for extent, _ in pairs), code.term(1))
    code.require(least.equals(0) | (covered <= (layout.within_bytes or 0)))


def allocate(
    op: asc.AllocOp, placement: Placement, memories: Sequence[Term], numbers: Sequence[Term]
) -> tuple[Window, list[Axis]]:
    """It is cleared in each of the memories, and lies in the first."""
    code, layout = memories[0].code, layout_of(op.buffer)
    if layout is None:
        raise NotCoveredError
    symbols = dict(zip(layout.symbols, numbers, strict=False))
    code.require(
        *(symbols[x].is_within(0, min(most, _GREATEST_SYMBOL)) for x, most in layout.bounds)
    )
    if layout.within_bytes is not None:
        _check_room(code, layout, symbols, element_bytes(op.buffer))
    start_bytes = code.term(placement.address_bytes)
    if op.slot is not None:
        code.require(numbers[-1].is_below(placement.slots))
        start_bytes += numbers[-1] * (placement.apart_bytes or placement.slot_bytes)
    for memory in memories:
        code.fill(memory[Store.MARKS] + start_bytes, Mark.UNWRITTEN, placement.slot_bytes)
    axes = laid_out_axes(code, op.buffer, layout, numbers)
    return Window(memories[0], start_bytes, code.term(placement.slot_bytes)), axes


def address_of(window: Window, axes: Sequence[Axis], index: Sequence[Term]) -> Term:
    address = window.start_bytes
    for axis, position in zip(axes, index, strict=True):
        address.code.require(position.is_below(axis.extent))
        address += axis.offset_bytes(position)
    return address


@routine
def access_scalar(code: Code, *words: Term, width: int, is_store: bool) -> None:
    """The value is moved to or from `place`. A load of poison gives up."""
    pipe, writer, memory, address, place = words
    code.require(address.is_within(0, memory[Store.TRACKED].at_most(memory[Store.SIZE]) - width))
    begin_work(code, pipe)
    touch(code, pipe | Key.SCALAR, [Reach(memory, is_store, runs := Runs(address, width))])
    element = bytes_at(memory, address)
    if is_store:
        code.copy(element.data, place, width)
        code.fill(element.marks, Mark.CLEAN, width)
        note_writer(code, memory, writer, *runs)
    else:
        code.require(code.read(element.marks, f"i{8 * width}").equals(0))
        code.copy(place, element.data, width)

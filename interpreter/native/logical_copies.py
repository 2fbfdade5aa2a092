"""The native form of `asc.copy`, between any layouts. It races only with other cores."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from ...analysis.buffers import layout_of
from ...dialects import asc
from ...dialects.memory import GLOBAL_MEMORY, element_bytes
from ..values import Mark
from .assembly import NotCoveredError
from .axes import Axis, Kinds, axes_from, kinds_of, words_of
from .copies import deliver
from .moves import bytes_at, carry, note_writer
from .pipes import Reach, begin_work, table_for, touch
from .records import Key, State, Window
from .stamps import Runs, raise_runs, require_none_later
from .terms import Code, Int, Term, routine
from .work import Like


class Side(NamedTuple):
    """A buffer, and where the box starts in it."""

    window: Window
    axes: Sequence[Axis]
    start: Sequence[Term]


@contextmanager
def _pieces(
    code: Code, sides: Sequence[Side], sizes: Sequence[Term], width: int
) -> Generator[tuple[list[Term], Int]]:
    """The parts of a box that have no gap on any side: their addresses, and their bytes."""
    adjacent = [min(side.axes[axis].adjacent for side in sides) for axis in range(len(sizes))]
    *outer, inner = sorted(range(len(sizes)), key=adjacent.__getitem__)

    def along(axis: int, index: Term, addresses: list[Term]) -> list[Term]:
        pairs = zip(addresses, sides, strict=True)
        return [at + x.axes[axis].offset_bytes(x.start[axis] + index) for at, x in pairs]

    with ExitStack() as loops:
        addresses = [side.window.start_bytes for side in sides]
        for axis in outer:
            addresses = along(axis, loops.enter_context(code.loop(sizes[axis])), addresses)
        done = code.cell(0)
        loops.enter_context(code.repeating())((index := done.value) < sizes[inner])
        count = sizes[inner] - index
        for side in sides:
            group = side.axes[inner].adjacent
            count = count.at_most(group - (side.start[inner] + index) % group)
        addresses, done.value = along(inner, index, addresses), index + count
        length = count * width if adjacent[inner] > 1 else width
        for address, side in zip(addresses, sides, strict=True):
            code.require(address.is_within(0, side.window.stop_bytes - length))
        yield addresses, length


def _unwrite_padding(code: Code, target: Side, sizes: Sequence[Term], width: int) -> None:
    """Lowering may widen the copy into it."""
    ends = [first + size for first, size in zip(target.start, sizes, strict=True)]
    stops = [
        (x >= axis.extent).chooses(axis.room, x) for x, axis in zip(ends, target.axes, strict=True)
    ]
    with code.loop(len(sizes)) as padded:
        pairs = enumerate(zip(ends, target.start, strict=True))
        start = [padded.equals(axis).chooses(*pair) for axis, pair in pairs]
        box = [stop - first for first, stop in zip(start, stops, strict=True)]
        with _pieces(code, [target._replace(start=start)], box, width) as ((address,), length):
            code.fill(bytes_at(target.window.memory, address).marks, Mark.UNWRITTEN, length)


def _account(
    code: Code, op: asc.CopyOp, sides: Sequence[Side], sizes: Sequence[Term], *words: Term
) -> None:
    """No byte may be written twice, or both written and read. Other cores may race with it."""
    (writer, may_overlap), number = words, code.state[State.NUMBER]
    is_within_one = sides[0].window.memory.equals(sides[1].window.memory)
    stream = code.term(Key.OF_CORES | Key.ADDS * bool(op.atomic))
    for is_store in (True, False):
        side, is_global = sides[is_store], op.path[is_store] == GLOBAL_MEMORY
        memory, is_checked = side.window.memory, is_within_one | may_overlap.differs(0) & is_store
        with (
            code.when(is_checked | writer.differs(0) & is_store | is_global),
            _pieces(code, [side], sizes, element_bytes(op.source)) as ((address,), length),
        ):
            runs = Runs(address, length)
            with code.when(is_checked):
                table = table_for(code, memory, Key.SCRATCH)
                require_none_later(code, table, number - 1, *runs)
                if is_store:
                    raise_runs(code, table, number, *runs)
            if is_global:
                touch(code, stream, [Reach(memory, is_store, runs)])
            if is_store:
                note_writer(code, memory, writer, *runs)


@routine
def _copy(code: Code, pipe: Term, *words: Term, like: Like, kinds: tuple[Kinds, Kinds]) -> None:
    op, rest, width = like.op, iter(words[2:]), element_bytes(like.op.source)
    source, target = sides = [
        Side(
            Window(next(rest), next(rest), next(rest)), axes_from(x, rest), [next(rest) for _ in x]
        )
        for x in kinds
    ]
    sizes = list(rest)
    begin_work(code, pipe)
    code.require(*(size >= 0 for size in sizes))
    for size in sizes:
        code.finish_if(size.equals(0))
    for side in sides:
        for axis, first, size in zip(side.axes, side.start, sizes, strict=True):
            code.require(first.is_within(0, axis.room - size))
    _account(code, op, sides, sizes, *words[:2])
    with _pieces(code, sides, sizes, width) as (addresses, length):
        from_, to = map(bytes_at, (source.window.memory, target.window.memory), addresses)
        if isinstance(length, int) and not op.atomic:
            carry(code, from_, to, length)
        else:
            deliver(code, op, length, *from_, *to, 1, 0, 0)
    _unwrite_padding(code, target, sizes, width)


def logical_copy(
    code: Code, op: asc.CopyOp, pipe: Int, writer: Int, sides: Sequence[Side], sizes: Sequence[Term]
) -> None:
    if op.path[0] == "l0c" or op.zero_fill:
        raise NotCoveredError
    if not sizes:
        zero, one = code.term(0), code.term(1)
        sides, sizes = (
            [Side(x.window, [Axis(one, one, (one, one), 1)], [zero]) for x in sides],
            [one],
        )
    # The verifier has seen to the other layouts.
    layout, is_view = layout_of(op.destination), isinstance(op.destination.owner, asc.ViewOp)
    may_overlap = is_view or bool(layout and layout.symbols)
    words = (word for x in sides for word in (*x.window, *words_of(x.axes), *x.start))
    kinds = tuple(kinds_of(side.axes) for side in sides)
    _copy(code, pipe, writer, int(may_overlap), *words, *sizes, like=Like.of(op), kinds=kinds)

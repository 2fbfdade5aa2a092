"""Native flags, barriers and unit flags. A wait that comes before its set gives up."""

from collections.abc import Generator, Hashable
from contextlib import contextmanager
from enum import IntEnum

from ...dialects import asc
from ...targets.chips import (
    CROSS_FLAG_IDS,
    FRACTAL_ROWS,
    L0C_ROW_BYTES,
    MAX_CROSS_FLAG_COUNT,
    SCALAR_PIPE,
    SECOND_CORE_FLAG_OFFSET,
    UNIT_FLAG_BYTES,
    VECTOR_CORES_PER_CUBE,
    Chip,
)
from .assembly import NotCoveredError
from .pipes import after, known, learn, read_clock, start
from .records import CLOCK_BYTES, State
from .terms import WORD_BYTES, Code, Int, Term, routine

_RING_ENTRIES = 32
"""Room for the sets that a flag holds, and for as many that have been taken."""
ENTRY_BYTES = 2 * CLOCK_BYTES
RING_BYTES = _RING_ENTRIES * ENTRY_BYTES


class Entry(IntEnum):
    """One set of a flag, or the last flip of a unit flag. Its clock comes first."""

    SETTER, WAITER, WAIT_NUMBER, IS_FULL = range(CLOCK_BYTES // 8, CLOCK_BYTES // 8 + 4)


def _counts(code: Code, flag: Term) -> Term:
    """Two words: of its sets, and of its waits."""
    return code.state[State.FLAGS] + flag * 2 * WORD_BYTES


def _entry(code: Code, flag: Term, serial: Term) -> Term:
    return code.state[State.FLAG_RINGS] + flag * RING_BYTES + serial % _RING_ENTRIES * ENTRY_BYTES


def _may_be_running(code: Code, entry: Term, pipe: Term) -> Term:
    return entry[Entry.WAIT_NUMBER] > known(code, pipe, entry[Entry.WAITER])


@routine
def _set(code: Code, flag: Term, pipe: Term, capacity: Term) -> None:
    counts, pending = _counts(code, flag), code.cell(0)
    sets, waits = counts[0], counts[1]
    with code.loop(sets, (waits - capacity).at_least(0)) as serial:
        entry = _entry(code, flag, serial)
        with code.when((serial >= waits) | _may_be_running(code, entry, pipe)):
            code.require(entry[Entry.SETTER].equals(pipe))
            pending.value += 1
    code.require(pending.value < capacity)
    code.write(entry := _entry(code, flag, sets), after(code, pipe))
    entry[Entry.SETTER], counts[0] = pipe, sets + 1


@routine
def _wait(code: Code, first: Term, count: Term, apart: Term, pipe: Term) -> None:
    number = start(code, pipe)
    with code.loop(first + count * apart, first, apart) as flag:
        counts = _counts(code, flag)
        code.require((waits := counts[1]) < counts[0])
        with code.when(waits > 0):
            last = _entry(code, flag, waits - 1)
            code.require(last[Entry.WAITER].equals(pipe) | ~_may_be_running(code, last, pipe))
    with code.loop(first + count * apart, first, apart) as flag:
        counts = _counts(code, flag)
        entry = _entry(code, flag, waits := counts[1])
        entry[Entry.WAITER], entry[Entry.WAIT_NUMBER], counts[1] = pipe, number, waits + 1
        learn(code, pipe, read_clock(code, entry))


@routine
def _fence(code: Code, first_source: Term, sources: Term, first_pipe: Term, pipes: Term) -> None:
    arrived = code.cell(after(code, first_source))
    with code.loop(first_source + sources, first_source) as source:
        arrived.value = arrived.value.at_least(after(code, source))
    with code.loop(first_pipe + pipes, first_pipe) as pipe:
        learn(code, pipe, arrived.value)


@routine
def require_none_left_set(code: Code, flag_count: Term) -> None:
    with code.loop(flag_count) as flag:
        counts = _counts(code, flag)
        code.require(counts[0].equals(counts[1]))
        counts[0] = counts[1] = 0
    with code.loop(code.state[State.UNIT_FLAG_COUNT]) as stretch:
        code.require(
            (code.state[State.UNIT_FLAGS] + stretch * ENTRY_BYTES)[Entry.IS_FULL].equals(0)
        )


class Signals:
    """Numbers the pipes and the flags of a program. `half` is None outside `asc.vector_cores`."""

    def __init__(self, chip: Chip, on_cube: bool):
        self._chip, self._outer_pipes = chip, chip.cube_pipes if on_cube else chip.pipes
        self._first_flags: dict[Hashable, int] = {}
        self.flag_count = 0

    def _unit(self, half: Term | None) -> tuple[Int, tuple[str, ...]]:
        """The number of its first pipe, and the names of all."""
        if half is None:
            return 0, self._outer_pipes
        return len(self._outer_pipes) + half * len(self._chip.pipes), self._chip.pipes

    def pipe(self, name: str, half: Term | None) -> Int:
        first, names = self._unit(half)
        if name not in names:
            raise NotCoveredError
        return first + names.index(name)

    def _flags(self, name: Hashable, ids: int) -> int:
        """The first of that many for each vector core."""
        if name not in self._first_flags:
            self._first_flags[name] = self.flag_count
            self.flag_count += ids * VECTOR_CORES_PER_CUBE
        return self._first_flags[name]

    def barrier(self, code: Code, op: asc.PipeBarrierOp, half: Term | None) -> None:
        first, names = self._unit(half)
        held = (first, len(names))
        if op.pipe.data != asc.ALL_PIPES:
            held = (self.pipe(op.pipe.data, half), 1)
        _fence(code, *held, *held)

    def signal(self, code: Code, op: asc.SignalOperation, id_: Term, half: Term | None) -> None:
        own, count = 0 if half is None else half, 1
        if isinstance(op, asc.FlagOperation):
            ids, capacity, name = self._chip.flag_ids, 1, op.pipes[not op.IS_SET]
            first = self._flags((op.pipes, half is None), ids)
        else:
            assert isinstance(op, asc.CrossFlagOperation)
            ids, capacity, name = CROSS_FLAG_IDS, MAX_CROSS_FLAG_COUNT, op.acting_pipe
            first = self._flags((bool(op.single), (half is None) == op.IS_SET), ids)
            if half is None and op.single:
                own = (id_ >= SECOND_CORE_FLAG_OFFSET).to("i64")
                id_ -= own * SECOND_CORE_FLAG_OFFSET
            elif half is None:
                count = VECTOR_CORES_PER_CUBE
        code.require(id_.is_below(ids))
        flag, pipe = first + own * ids + id_, self.pipe(name, half)
        if op.IS_SET:
            for each in range(count):
                _set(code, flag + each * ids, pipe, capacity)
            return
        _wait(code, flag, count, ids, pipe)
        if name == SCALAR_PIPE:
            first_pipe, names = self._unit(half)
            _fence(code, pipe, 1, first_pipe, len(names))


@contextmanager
def _stretches(code: Code, first: Term, rows: Term, columns: Term, pitch: Term) -> Generator[Term]:
    with code.loop(columns.over(FRACTAL_ROWS)) as block:
        start_bytes = first + block * pitch * L0C_ROW_BYTES
        stop_bytes = start_bytes + rows.aligned(FRACTAL_ROWS) * L0C_ROW_BYTES
        with code.loop(stop_bytes // UNIT_FLAG_BYTES, start_bytes // UNIT_FLAG_BYTES) as stretch:
            code.require(stretch.is_below(code.state[State.UNIT_FLAG_COUNT]))
            yield code.state[State.UNIT_FLAGS] + stretch * ENTRY_BYTES


@routine
def await_unit_flags(code: Code, pipe: Term, full: Term, *place: Term) -> None:
    """`place` is the first byte, the rows, the columns and the pitch of a matrix within L0C."""
    with _stretches(code, *place) as entry:
        code.require(entry[Entry.IS_FULL].equals(full))
        learn(code, pipe, read_clock(code, entry))


@routine
def flip_unit_flags(code: Code, pipe: Term, full: Term, *place: Term) -> None:
    clock = after(code, pipe)
    with _stretches(code, *place) as entry:
        code.write(entry, clock)
        entry[Entry.IS_FULL] = full

"""Native code's vector clocks, and its search for races between pipes and between cores."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from ...targets.chips import BLOCK_BYTES
from .records import CLOCK_BYTES, LAST_NUMBER, MOST_PIPES, Key, State, Store, Table
from .requests import ask
from .stamps import Runs, entry_of, later_blocks, raise_runs, require_apart
from .terms import WORD_BYTES, Code, Int, Term, routine


def _clock_at(code: Code, pipe: Int) -> Term:
    return code.state + State.CLOCKS * WORD_BYTES + pipe * CLOCK_BYTES


def _started_at(code: Code, pipe: Int) -> Term:
    return code.state + State.STARTED * WORD_BYTES + 4 * pipe


def read_clock(code: Code, address: Term) -> Term:
    return code.read(address, "i32", MOST_PIPES)


def known(code: Code, pipe: Int, other: Int) -> Term:
    """The number of the last work on `other` that `pipe` knows to be complete."""
    return code.read(_clock_at(code, pipe) + 4 * other, "i32").to("i64")


def after(code: Code, pipe: Int) -> Term:
    """What is known once all work that the pipe has started is complete."""
    is_own = (1 << code.term(pipe)).unpacked(MOST_PIPES)
    started, clock = (read_clock(code, at) for at in (_started_at(code, 0), _clock_at(code, pipe)))
    return is_own.chooses(started, clock)


def learn(code: Code, pipe: Int, clock: Term) -> None:
    code.write(at := _clock_at(code, pipe), read_clock(code, at).at_least(clock))


def next_number(code: Code) -> Term:
    code.state[State.NUMBER] = number = code.state[State.NUMBER] + 1
    code.require(number < LAST_NUMBER)
    return number


def start(code: Code, pipe: Int) -> Term:
    code.write(_started_at(code, pipe), (number := next_number(code)).to("i32"))
    return number


def _new_table(session: Any, memory: int, key: int) -> int:
    return session.new_table(memory, key)


@contextmanager
def _tables(code: Code, memory: Term) -> Generator[Term]:
    with code.loop(memory[Store.TABLE_COUNT]) as place:
        yield memory + (Store.TABLES + place * Table.END) * WORD_BYTES


@routine
def table_for(code: Code, memory: Term, key: Term) -> Term:
    with _tables(code, memory) as table:
        code.finish_if(table[Table.KEY].equals(key), table)
    return ask(code, _new_table, memory, key)


def _has(key: Term, flags: Key) -> Term:
    return (key & flags).differs(0)


@contextmanager
def _rivals(code: Code, memory: Term, key: Term) -> Generator[tuple[Term, Term]]:
    """Each table that may hold work which this is not ordered after, and past what number."""
    with _tables(code, memory) as table:
        other = table[Table.KEY]
        pipe, other_pipe, of_cores = key & Key.PIPE, other & Key.PIPE, _has(other, Key.OF_CORES)
        is_own = pipe.equals(other_pipe) & ~of_cores
        is_ordered = is_own.chooses(~_has(other, Key.LINGERS), _has(key & other, Key.ADDS))
        is_ordered |= _has(key | other, Key.LOGICAL) & _has(key | other, Key.SCALAR)
        is_ordered |= _has(key, Key.OF_CORES) & ~of_cores
        settled = of_cores.chooses(code.state[State.SENIORITY], known(code, pipe, other_pipe))
        may_race = _has(key | other, Key.WRITES) & ~_has(other, Key.SCRATCH) & ~is_ordered
        with code.when(may_race & (table[Table.LAST] > settled)):
            yield table, settled


@routine
def _check(code: Code, memory: Term, key: Term, *runs: Term) -> None:
    code.require(memory[Store.MAY_CHANGE].differs(0) | ~_has(key, Key.WRITES))
    with _rivals(code, memory, key) as (table, settled):
        is_of_cores = _has(table[Table.KEY], Key.OF_CORES)
        with later_blocks(code, table, settled, Runs(*runs)) as block:
            code.require(is_of_cores)
            # A replay needs all cores that this work may race with.
            first = code.read(entry_of(table, block), "i32").to("i64") >> 1
            code.state[State.RIVAL] = code.state[State.RIVAL].at_least(first)


@routine
def _record(code: Code, memory: Term, key: Term, *runs: Term) -> None:
    code.require(code.state[State.RIVAL].equals(0))
    code.finish_if(memory[Store.MAY_CHANGE].equals(0))
    with code.when(~_has(key, Key.OF_CORES)):
        raise_runs(code, table_for(code, memory, key), code.state[State.NUMBER], *runs)
    with code.when(memory[Store.IS_SHARED].differs(0)):
        table = table_for(code, memory, key & (Key.ADDS | Key.WRITES) | Key.OF_CORES)
        raise_runs(code, table, code.state[State.SENIORITY], *runs)


class Reach(NamedTuple):
    """What a piece of work touches of one memory: `runs`, and that so many times, evenly apart."""

    memory: Term
    is_store: bool
    runs: Runs
    times: Int = 1
    apart: Int = 0


def touch(code: Code, stream: Term, reaches: Sequence[Reach]) -> None:
    """By the work that has just started. `stream` is the key of its reads."""
    for step in (_check, _record):
        for memory, is_store, (first, *rest), times, apart in reaches:
            with code.loop(times) as time:
                step(code, memory, stream | Key.WRITES * is_store, first + time * apart, *rest)


def begin_core(code: Code, core: Term) -> None:
    """All earlier work is complete, but for that of other cores, which has its own tables."""
    state = code.state
    state[State.SENIORITY], state[State.WORK] = LAST_NUMBER - core, 0
    with code.loop(_clock_at(code, MOST_PIPES), _started_at(code, 0), CLOCK_BYTES) as clock:
        code.write(clock, state[State.NUMBER].spread("i32", MOST_PIPES))


@routine
def begin_work(code: Code, pipe: Term) -> None:
    code.state[State.WORK] += 1
    start(code, pipe)


@routine
def check_vector_function(code: Code, stream: Term, before: Term, *window: Term) -> None:
    """What it has done to this buffer, with the numbers after `before`."""
    memory, start_bytes, size_bytes = window
    blocks = start_bytes // BLOCK_BYTES, (start_bytes + size_bytes).over(BLOCK_BYTES)
    number = start(code, stream & Key.PIPE)
    for field, flags in ((Store.READS, 0), (Store.WRITES, Key.WRITES)):
        (own := memory[field])[Table.LAST] = number
        with _rivals(code, memory, stream | flags) as (table, settled):
            require_apart(code, own, before, table, settled, *blocks)

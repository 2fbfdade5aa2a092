"""Tables with a number for each byte of a memory, kept by block as far as possible.

A block's entry is twice its greatest number, plus 1 if its bytes differ. Only then are the entries
of its bytes valid. Numbers only rise.
"""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import NamedTuple

from ...targets.chips import BLOCK_BYTES
from .records import Table
from .terms import Code, Int, Term, routine

WHOLE_BLOCK = 2**BLOCK_BYTES - 1
SPARE_BLOCKS = 16
"""Past the end of each table, so that a vector of entries may be read anywhere."""
_LANES = 8


class Runs(NamedTuple):
    """Evenly spaced runs of bytes in one memory."""

    first: Int
    length: Int
    count_: Int = 1
    pitch: Int = 0


def entry_of(table: Term, block: Int) -> Term:
    return table[Table.BLOCKS] + 4 * block


def _bytes_of(table: Term, block: Term) -> Term:
    return table[Table.BYTES] + 4 * BLOCK_BYTES * block


def bits_between(first: Term, stop: Int) -> Term:
    """For those bytes of a block."""
    return (1 << first.code.term(stop)) - (1 << first)


def later_bytes(code: Code, table: Term, block: Term, number: Term) -> Term:
    """A bit for each byte of the block whose number is greater."""
    entry, found = code.read(entry_of(table, block), "i32").to("i64"), code.cell(0)
    with code.when(entry >> 1 > number):
        found.value = WHOLE_BLOCK
        with code.when((entry & 1).differs(0)):
            found.value = (code.read(_bytes_of(table, block), "i32", BLOCK_BYTES) > number).packed()
    return found.value


@routine
def _raise_bytes(code: Code, table: Term, block: Term, bits: Term, number: Term) -> None:
    entry, place = code.read(entry_of(table, block), "i32").to("i64"), _bytes_of(table, block)
    is_mixed = (entry & 1).differs(0)
    code.finish_if(~is_mixed & (entry >> 1 >= number))
    old = is_mixed.chooses(code.read(place, "i32", BLOCK_BYTES), entry >> 1)
    code.write(place, bits.unpacked(BLOCK_BYTES).chooses(old.at_least(number), old))
    code.write(entry_of(table, block), (entry.at_least(2 * number) | 1).to("i32"))


def raise_block(code: Code, table: Term, block: Term, bits: Int, number: Term) -> None:
    at = entry_of(table, block)
    is_latest = code.read(at, "i32").to("i64") >> 1 <= number
    with code.either(is_latest & code.term(bits).equals(WHOLE_BLOCK), likely=True) as otherwise:
        code.write(at, (2 * number).to("i32"))
        otherwise()
        _raise_bytes(code, table, block, bits, number)


@contextmanager
def blocks_of(
    code: Code, runs: Runs, together: Callable[[Term, int], Term]
) -> Generator[list[Term]]:
    """Gives each block with its bits, but for the rows of whole ones that `together` settles."""
    first, length, count, pitch = map(code.term, runs)
    is_dense = pitch.equals(length)
    with code.loop(is_dense.chooses(count.at_most(1), count)) as run:
        start = first + run * pitch
        position, stop = code.cell(start), start + is_dense.chooses(count * length, length)
        with code.repeating() as go_on_if:
            with code.when((position.value % BLOCK_BYTES).equals(0)):
                for lanes in (4 * _LANES, _LANES):
                    with code.repeating() as goes_on:
                        goes_on((after := position.value + lanes * BLOCK_BYTES) <= stop)
                        goes_on(together(position.value // BLOCK_BYTES, lanes))
                        position.value = after
            go_on_if((here := position.value) < stop)
            block, within = here // BLOCK_BYTES, here % BLOCK_BYTES
            position.value = (block + 1) * BLOCK_BYTES
            yield [block, bits_between(within, (stop - here + within).at_most(BLOCK_BYTES))]


@contextmanager
def later_blocks(code: Code, table: Term, number: Term, runs: Runs) -> Generator[Term]:
    """Each block in which a byte of the runs has a greater number."""
    entries = entry_of(table, 0)

    def together(block: Term, lanes: int) -> Term:
        return ~(code.read(entries + 4 * block, "i32", lanes) > 2 * number + 1).any()

    with (
        blocks_of(code, runs, together) as (block, bits),
        code.when((later_bytes(code, table, block, number) & bits).differs(0), likely=False),
    ):
        yield block


@routine
def require_none_later(code: Code, table: Term, number: Term, *runs: Term) -> None:
    with later_blocks(code, table, number, Runs(*runs)) as block:
        code.require(block < 0)


@routine
def raise_runs(code: Code, table: Term, number: Term, *runs: Term) -> None:
    entries, is_latest = entry_of(table, 0), table[Table.LAST] <= number

    def together(block: Term, lanes: int) -> Term:
        at, is_done = entries + 4 * block, code.cell(is_latest)
        with code.either(is_latest, likely=True) as otherwise:
            code.write(at, (2 * number).spread("i32", lanes))
            otherwise()
            is_later = (old := code.read(at, "i32", lanes)) >> 1 > number
            code.write(at, is_later.chooses(old, 2 * number))
            is_done.value = ~(is_later.chooses(old, 0) & 1).any()
        return is_done.value

    table[Table.LAST] = table[Table.LAST].at_least(number)
    with blocks_of(code, Runs(*runs), together) as (block, bits):
        raise_block(code, table, block, bits, number)


@routine
def require_apart(code: Code, *words: Term) -> None:
    """No byte of these blocks may be later than a given number in both tables."""
    one, after_one, other, after_other, first_block, stop_block = words
    sides = (one, after_one), (other, after_other)
    with code.loop(stop_block, first_block, _LANES) as first:
        a, b = (code.read(entry_of(x, first), "i32", _LANES) >> 1 > after for x, after in sides)
        stop = (first + _LANES).at_most(stop_block)
        with code.when((a & b).any(), likely=False), code.loop(stop, first) as block:
            a, b = (later_bytes(code, table, block, after) for table, after in sides)
            code.require((a & b).equals(0))

"""The bytes that an `ascm` instruction touches of one operand, and the checks on them."""

from collections.abc import Generator
from contextlib import contextmanager
from enum import IntEnum

from ...targets.chips import BLOCK_BYTES, REGISTER_BYTES
from .moves import note_writer
from .pipes import next_number, table_for
from .records import Key, State, Store, Table
from .stamps import Runs, raise_runs, require_none_later
from .terms import WORD_BYTES, Code, Term, routine


class Footprint(IntEnum):
    MEMORY, FIRST, LIMIT, REPEATS, PITCH = range(5)
    """`LIMIT` is the end of the buffer."""
    REACH, PIECE_COUNT, PIECES = range(5, 8)
    """Of one repeat: where it ends, and the offset and length of each unbroken piece."""


FOOTPRINT_BYTES = (Footprint.PIECES + 2 * REGISTER_BYTES) * WORD_BYTES


def _trailing_zeros(code: Code, bits: Term) -> Term:
    return code.term(code.intrinsic("ctpop", ((bits & -bits) - 1).value))


def add_piece(code: Code, footprint: Term, offset: Term, length: Term) -> None:
    word = Footprint.PIECES + 2 * (count := footprint[Footprint.PIECE_COUNT])
    with code.either((count > 0) & footprint[Footprint.REACH].equals(offset)) as otherwise:
        footprint[word - 1] += length
        otherwise()
        footprint[word], footprint[word + 1] = offset, length
        footprint[Footprint.PIECE_COUNT] = count + 1
    footprint[Footprint.REACH] = offset + length


@routine
def add_pieces(code: Code, footprint: Term, taken: Term, blocks: Term, stride: Term) -> Term:
    """`taken` has an i32 for each block. Gives a bit for each block that has any."""
    touched, bits = code.cell(0), code.cell(0)
    with code.loop(blocks) as block:
        own = code.read(taken + 4 * block, "i32").to("i64")
        touched.value |= own.differs(0).to("i64") << block
        bits.value |= own
        # With a stride of 0, all blocks are one.
        with code.when((stride > 0) | block.equals(blocks - 1)), code.repeating() as go_on_if:
            go_on_if((left := bits.value).differs(0))
            first = _trailing_zeros(code, left)
            length = _trailing_zeros(code, ~(left >> first))
            add_piece(code, footprint, block * stride * BLOCK_BYTES + first, length)
            bits.value = left & -1 << first + length
    return touched.value


def stop_of(footprint: Term) -> Term:
    last = (footprint[Footprint.REPEATS] - 1) * footprint[Footprint.PITCH]
    return footprint[Footprint.FIRST] + last + footprint[Footprint.REACH]


@contextmanager
def _runs(code: Code, footprint: Term, first_repeat: Term, repeats: Term) -> Generator[Runs]:
    """Those within the buffer."""
    limit, pitch = footprint[Footprint.LIMIT], footprint[Footprint.PITCH]
    repeats, is_inside = pitch.equals(0).chooses(1, repeats), stop_of(footprint) <= limit
    words = Footprint.PIECES + 2 * footprint[Footprint.PIECE_COUNT]
    with (
        code.loop(words, Footprint.PIECES, 2) as word,
        code.loop(is_inside.chooses(1, repeats)) as repeat,
    ):
        first = footprint[Footprint.FIRST] + (first_repeat + repeat) * pitch + footprint[word]
        length = footprint[word + 1].at_most(limit - first).at_least(0)
        yield Runs(first, length, is_inside.chooses(repeats, 1), pitch)


@routine
def check_order(code: Code, footprint: Term, fence: Term, is_written: Term) -> None:
    memory = footprint[Footprint.MEMORY]
    limit = is_written.differs(0).chooses(footprint[Footprint.LIMIT], memory[Store.SIZE])
    code.require(stop_of(footprint) <= limit)
    with _runs(code, footprint, code.term(0), footprint[Footprint.REPEATS]) as runs:
        writes, reads = memory[Store.WRITES], memory[Store.READS]
        with code.when(writes[Table.LAST] >= fence):
            require_none_later(code, writes, fence - 1, *runs)
        with code.when(is_written.differs(0) & (reads[Table.LAST] >= fence)):
            require_none_later(code, reads, fence - 1, *runs)


@routine
def record(code: Code, footprint: Term, is_written: Term, writer: Term) -> None:
    memory = footprint[Footprint.MEMORY]
    with _runs(code, footprint, code.term(0), footprint[Footprint.REPEATS]) as runs:
        table = memory[is_written.differs(0).chooses(Store.WRITES, Store.READS)]
        raise_runs(code, table, code.state[State.NUMBER], *runs)
        with code.when(writer.differs(0)):
            note_writer(code, memory, writer, *runs)


@routine
def coincide(code: Code, a: Term, b: Term) -> Term:
    is_single = a[Footprint.REPEATS].equals(1)
    code.finish_if(~is_single & a[Footprint.PITCH].differs(b[Footprint.PITCH]))
    code.finish_if(a[Footprint.FIRST].differs(b[Footprint.FIRST]))
    with code.loop(Footprint.PIECES + 2 * a[Footprint.PIECE_COUNT], Footprint.REACH) as word:
        code.finish_if(a[word].differs(b[word]))
    return code.term(1)


def ranges_meet(target: Term, source: Term) -> Term:
    stop = stop_of(target).at_most(stop_of(source)).at_most(source[Footprint.LIMIT])
    return target[Footprint.FIRST].at_least(source[Footprint.FIRST]) < stop


@routine
def check_overlap(code: Code, target: Term, source: Term, may_share: Term) -> None:
    """No repeat may read what an earlier one wrote; nor what it writes, unless they may share."""
    table, number = table_for(code, target[Footprint.MEMORY], Key.SCRATCH), next_number(code)
    with code.loop(target[Footprint.REPEATS]) as repeat:
        with (
            code.when(repeat >= may_share),
            _runs(code, target, repeat - may_share, code.term(1)) as runs,
        ):
            raise_runs(code, table, number, *runs)
        with _runs(code, source, repeat, code.term(1)) as runs:
            require_none_later(code, table, number - 1, *runs)

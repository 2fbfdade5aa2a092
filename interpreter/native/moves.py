"""Moving bytes with their marks. The callers have checked the bounds."""

from collections.abc import Generator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from xdsl.ir import Attribute

from ...targets.chips import BLOCK_BYTES, FRACTAL_BYTES
from ..cube_loads import transposed_squares
from ..values import Mark
from .arithmetic import lanewise
from .records import Store, Window
from .stamps import WHOLE_BLOCK, Runs, blocks_of
from .terms import Code, Int, Term, routine


class Bytes(NamedTuple):
    """The addresses of some data and of its marks."""

    data: Term
    marks: Term

    def plus(self, offset: Int) -> "Bytes":
        return Bytes(self.data + offset, self.marks + offset)


def bytes_at(memory: Term, address: Int) -> Bytes:
    return Bytes(memory[Store.DATA], memory[Store.MARKS]).plus(address)


def scratch_bytes(code: Code, size_bytes: int) -> Bytes:
    return Bytes(code.scratch(size_bytes), code.scratch(size_bytes))


def placed(code: Code, window: Window, offset: Term, reach: Int, alignment: Int) -> Term:
    """The address of `offset` in its memory, if it is aligned and `reach` bytes lie there."""
    code.require(offset.is_within(0, window.size_bytes - reach), (offset % alignment).equals(0))
    return window.start_bytes + offset


def placed_runs(code: Code, window: Window, runs: Runs, alignment: Int) -> Runs:
    """As `placed`, for at least one run, with a pitch that is not negative."""
    reach = runs.pitch * (runs.count_ - 1) + runs.length
    return runs._replace(first=placed(code, window, code.term(runs.first), reach, alignment))


def carry(code: Code, source: Bytes, target: Bytes, size_bytes: int) -> None:
    code.write(target.data, code.read(source.data, "i8", size_bytes))
    code.write(target.marks, code.read(source.marks, "i8", size_bytes).ones("i8"))


@contextmanager
def _rows(code: Code, words: tuple[Term, ...]) -> Generator[tuple[Bytes, Bytes]]:
    """The words are the source, the target, a count of rows, and the two pitches."""
    source, target, (count, *pitches) = Bytes(*words[:2]), Bytes(*words[2:4]), words[4:]
    with code.loop(count) as row:
        yield source.plus(row * pitches[0]), target.plus(row * pitches[1])


@routine
def move_rows(code: Code, length: Term, *words: Term) -> None:
    with _rows(code, words) as (source, target):
        start = 0
        for step in (4 * BLOCK_BYTES, BLOCK_BYTES, 1):
            with code.loop(stop := length & -step, start, step) as at:
                carry(code, source.plus(at), target.plus(at), step)
            start = stop


@routine
def move_elements(code: Code, *words: Term, width: int) -> None:
    """Rows of one element."""
    with _rows(code, words) as (source, target):
        carry(code, source, target, width)


def _add(code: Code, source: Bytes, target: Bytes, element: Attribute, width: int) -> None:
    lanes = (f"i{8 * width}", BLOCK_BYTES // width)
    a, b = (code.read(each.data, *lanes).value for each in (source, target))
    marks = code.read(source.marks, *lanes) | code.read(target.marks, *lanes)
    code.write(target.data, lanewise(code, "add", element, a, b))
    code.write(target.marks, marks.ones(lanes[0]))


@routine
def add_rows(code: Code, length: Term, *words: Term, element: Attribute, width: int) -> None:
    whole, rest = length & -BLOCK_BYTES, length % BLOCK_BYTES
    copies = [scratch_bytes(code, BLOCK_BYTES) for _ in range(2)]
    with _rows(code, words) as (source, target):
        with code.loop(whole, step=BLOCK_BYTES) as at:
            _add(code, source.plus(at), target.plus(at), element, width)
        with code.when(rest > 0):
            for copy, side in zip(copies, (source, target), strict=True):
                for to, from_ in zip(copy, side.plus(whole), strict=True):
                    code.fill(to, 0, BLOCK_BYTES)
                    code.copy(to, from_, rest)
            _add(code, copies[0], copies[1], element, width)
            move_rows(code, rest, *copies[1], *target.plus(whole), 1, 0, 0)


@routine
def zero_rows(code: Code, data: Term, marks: Term, length: Term, count: Term, pitch: Term) -> None:
    with code.loop(count) as row:
        code.fill(data + row * pitch, 0, length)
        code.fill(marks + row * pitch, Mark.CLEAN, length)


@routine
def turn_square(code: Code, *words: Term, width: int) -> None:
    """Transposes one. Each side has its bytes, and the distance to its second fractal, if any."""
    fractals, lanes, element = 1 if width == 2 else 2, FRACTAL_BYTES // width, f"i{8 * width}"
    order = transposed_squares(width, np.arange(fractals * lanes)[None]).reshape(fractals, lanes)
    (*source, source_gap), (*target, target_gap) = words[:3], words[3:]

    def read(address: Term) -> list[Term]:
        return [code.read(address + part * source_gap, element, lanes) for part in range(fractals)]

    def write(address: Term, parts: list[Term]) -> None:
        for part, places in enumerate(order.tolist()):
            turned = code.shuffle(parts[0].value, places, parts[-1].value)
            code.write(address + part * target_gap, turned)

    # One copy of the long shuffle serves the data, and the marks if there are any.
    marks = read(source[1])
    for part in range(fractals):
        code.fill(target[1] + part * target_gap, Mark.CLEAN, FRACTAL_BYTES)
    with code.loop(1 + (marks[0] | marks[-1]).any().to("i64")) as turn:
        is_data = turn.equals(0)
        from_, to = (is_data.chooses(*side) for side in (source, target))
        write(to, [is_data.chooses(part, part.ones(element)) for part in read(from_)])


def write_writer(code: Code, memory: Term, block: Term, bits: Term, writer: Term) -> None:
    """For those bytes of a block. See `Memory.block_writers`."""
    at = memory[Store.BLOCK_WRITERS] + 4 * block
    with code.either(bits.equals(WHOLE_BLOCK)) as otherwise:
        code.write(at, writer.to("i32"))
        otherwise()
        place, shared = memory[Store.WRITERS] + 4 * BLOCK_BYTES * block, code.read(at, "i32")
        old = shared.equals(0).chooses(code.read(place, "i32", BLOCK_BYTES), shared)
        code.write(place, (~bits).unpacked(BLOCK_BYTES).chooses(old, writer))
        code.write(at, shared & 0)


@routine
def note_writer(code: Code, memory: Term, writer: Term, *runs: Term) -> None:
    code.finish_if(memory[Store.WRITERS].equals(0) | writer.equals(0))

    def together(block: Term, lanes: int) -> Term:
        code.write(memory[Store.BLOCK_WRITERS] + 4 * block, writer.spread("i32", lanes))
        return writer.differs(0)

    with blocks_of(code, Runs(*runs), together) as (block, bits):
        write_writer(code, memory, block, bits, writer)

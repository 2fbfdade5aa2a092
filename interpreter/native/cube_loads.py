"""Native forms of the instructions that fill L1 and the L0s."""

from ...dialects import asc
from ...dialects.memory import SCALE_TYPE, element_bytes
from ...dialects.stock import element_of
from ...targets.chips import BLOCK_BYTES, FRACTAL_BYTES, FRACTAL_ROWS, MAX_FILL_BLOCKS
from .moves import (
    bytes_at,
    move_elements,
    move_rows,
    placed,
    placed_runs,
    turn_square,
    zero_rows,
)
from .pipes import Reach
from .records import Window
from .stamps import Runs
from .terms import Code, Int, Term
from .work import Form, Work


def require_no_overlap(code: Code, runs: Runs) -> None:
    code.require((code.term(runs.count_) <= 1) | (code.term(runs.pitch) >= runs.length))


def _place(
    work: Work, source: Window, read: Runs, target: Window, written: Runs, *alignments: int
) -> tuple[Runs, Runs]:
    read = placed_runs(work.code, source, read, alignments[0])
    written = placed_runs(work.code, target, written, alignments[1])
    require_no_overlap(work.code, written)
    work.touch(Reach(source.memory, False, read), Reach(target.memory, True, written))
    return read, written


def _move(code: Code, source: Window, read: Runs, target: Window, written: Runs) -> None:
    ends = *bytes_at(source.memory, read.first), *bytes_at(target.memory, written.first)
    move_rows(code, read.length, *ends, read.count_, read.pitch, written.pitch)


def _nd_to_nz(work: Work, op: asc.NdToNzOp, source: Window, target: Window, *x: Term) -> None:
    code, (offset, start, rows, columns, source_pitch, pitch) = work.code, x
    width = 2 if element_of(op.source) == SCALE_TYPE else element_bytes(op.source)
    work.check_fields(op, x[2:])
    code.finish_if((rows * columns).equals(0))
    count, length = (columns, rows) if op.transposed else (rows, columns)
    blocks, rest = (columns * width).over(BLOCK_BYTES), columns * width % BLOCK_BYTES
    read = Runs(offset, length * width, count, source_pitch * width)
    written = Runs(start, rows * BLOCK_BYTES, blocks, pitch * BLOCK_BYTES)
    read, written = _place(work, source, read, target, written, width, BLOCK_BYTES)
    work.count_copy(count)
    from_, to = bytes_at(source.memory, read.first), bytes_at(target.memory, written.first)
    last = to.plus((blocks - 1) * written.pitch)
    with code.when(rest > 0):
        zero_rows(code, *last, written.length, 1, 0)
    if op.transposed:
        with code.loop(columns) as column:
            block, within = column * width // BLOCK_BYTES, column * width % BLOCK_BYTES
            ends = *from_.plus(column * read.pitch), *to.plus(block * written.pitch + within)
            move_elements(code, *ends, rows, width, BLOCK_BYTES, width=width)
        return
    whole = columns * width // BLOCK_BYTES
    # In bands of rows, so that each line of the source is read while it is in the cache.
    with code.loop(rows, step=FRACTAL_ROWS) as row, code.loop(blocks) as block:
        origin = from_.plus(row * read.pitch + block * BLOCK_BYTES)
        place = to.plus(row * BLOCK_BYTES + block * written.pitch)
        band = (rows - row).at_most(FRACTAL_ROWS)
        words = *origin, *place, band, read.pitch, BLOCK_BYTES
        with code.either(block < whole) as otherwise:
            move_elements(code, *words, width=BLOCK_BYTES)
            otherwise()
            move_rows(code, rest, *words)


def _load_data(work: Work, op: asc.LoadDataOp, source: Window, target: Window, *x: Term) -> None:
    code, width = work.code, element_bytes(op.source)
    offset, start, first_row, first_column, rows, columns, source_pitch, pitch = x
    work.check_fields(op, x[2:])
    tall, wide = (2 if op.transposed and width == each else 1 for each in (1, 4))
    code.require((rows % tall).equals(0), (columns % wide).equals(0))
    code.finish_if((rows * columns).equals(0))
    offset += (first_column * source_pitch + first_row) * FRACTAL_BYTES
    read = Runs(offset, rows * FRACTAL_BYTES, columns, source_pitch * FRACTAL_BYTES)
    down, across = rows // tall, columns // wide
    length, count = (across * tall, down * wide) if op.transposed else (rows, columns)
    written = Runs(start, length * FRACTAL_BYTES, count, pitch * FRACTAL_BYTES)
    read, written = _place(work, source, read, target, written, BLOCK_BYTES, FRACTAL_BYTES)
    if not op.transposed:
        _move(code, source, read, target, written)
        return

    def square(window: Window, runs: Runs, row: Term, column: Term) -> tuple[Int, ...]:
        first = runs.first + row * tall * FRACTAL_BYTES + column * wide * runs.pitch
        return *bytes_at(window.memory, first), runs.pitch if wide == 2 else FRACTAL_BYTES

    with code.loop(across) as column, code.loop(down) as row:
        ends = *square(source, read, row, column), *square(target, written, column, row)
        turn_square(code, *ends, width=width)


def _load_line(
    work: Work, op: asc.LineLoadOperation, source: Window, target: Window, *x: Term
) -> None:
    code, fractals = work.code, op.unit_fractals
    offset, start, repeats, stride, gap, inner_gap = [*x, code.term(0)][:6]
    work.check_fields(op, x[2:])
    code.finish_if(repeats.equals(0))
    unit = fractals * FRACTAL_BYTES
    pitch, apart = ((each + 1) * FRACTAL_BYTES for each in (gap, inner_gap))
    read = placed_runs(code, source, Runs(offset, unit, repeats, stride * unit), BLOCK_BYTES)
    reach = (repeats - 1) * pitch + (fractals - 1) * apart + FRACTAL_BYTES
    first = placed(code, target, start, reach, FRACTAL_BYTES)
    written = Runs(first, FRACTAL_BYTES, repeats, pitch)
    if fractals > 1:
        code.require((apart % pitch).differs(0) | (apart // pitch >= repeats))
    work.touch(
        Reach(source.memory, False, read), Reach(target.memory, True, written, fractals, apart)
    )
    if fractals == 1 and "transposed" not in op.properties:
        _move(code, source, read, target, written)
        return
    with code.loop(repeats) as repeat:
        from_ = bytes_at(source.memory, read.first + repeat * read.pitch)
        to = bytes_at(target.memory, first + repeat * pitch)
        turn_square(code, *from_, FRACTAL_BYTES, *to, apart, width=element_bytes(op.source))


def _load_scales(
    work: Work, op: asc.LoadScalesOp, source: Window, target: Window, *x: Term
) -> None:
    offset, start, first_row, first_column, rows, columns, source_pitch, pitch = x
    work.check_fields(op, x[2:])
    work.code.finish_if((rows * columns).equals(0))
    offset += (first_row * source_pitch + first_column) * BLOCK_BYTES
    read = Runs(offset, columns * BLOCK_BYTES, rows, source_pitch * BLOCK_BYTES)
    written = Runs(start, read.length, rows, pitch * BLOCK_BYTES)
    read, written = _place(work, source, read, target, written, BLOCK_BYTES, BLOCK_BYTES)
    _move(work.code, source, read, target, written)


def _fill(work: Work, _: asc.FillOp, target: Window, offset: Term, blocks: Term) -> None:
    code = work.code
    code.require(blocks.is_within(0, MAX_FILL_BLOCKS))
    code.finish_if(blocks.equals(0))
    written = placed_runs(code, target, Runs(offset, blocks * BLOCK_BYTES), BLOCK_BYTES)
    work.touch(Reach(target.memory, True, written))
    zero_rows(code, *bytes_at(target.memory, written.first), written.length, 1, 0)


LOADS: dict[type, Form] = {
    asc.NdToNzOp: _nd_to_nz,
    asc.LoadDataOp: _load_data,
    asc.LoadFractalsOp: _load_line,
    asc.LoadSquaresOp: _load_line,
    asc.LoadScalesOp: _load_scales,
    asc.FillOp: _fill,
}

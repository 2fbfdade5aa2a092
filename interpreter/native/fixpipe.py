"""The native Fixpipe."""

from ...dialects import asc
from ...dialects.memory import GLOBAL_MEMORY, element_bytes
from ...dialects.stock import element_of
from ...targets.chips import BLOCK_BYTES, FRACTAL_ROWS, L0C_ROW_BYTES, MAX_MMAD_EXTENT
from . import floats
from .arithmetic import lanewise
from .copies import deliver
from .cube_loads import require_no_overlap
from .flags import await_unit_flags, flip_unit_flags
from .moves import Bytes, bytes_at, placed_runs, scratch_bytes
from .pipes import Reach
from .records import Window
from .stamps import Runs
from .terms import Code, Term
from .work import Work

_LONGEST_ROW_BYTES = 4 * (MAX_MMAD_EXTENT + 1)


def _convert(code: Code, op: asc.FixpipeOp, source: Bytes, target: Bytes) -> None:
    """One row of a column block."""
    bits, marks = (code.read(each, "i32", FRACTAL_ROWS) for each in source)
    value, narrow = bits.value, f"i{8 * element_bytes(op.destination)}"
    if op.relu:
        value = lanewise(code, "relu", element_of(op.source), value)
    if narrow != "i32":
        value = floats.narrowed(code, floats.as_float(code, value), element_of(op.destination))
    code.write(target.data, code.term(value).to(narrow))
    code.write(target.marks, marks.ones(narrow))


def _drain(
    code: Code, op: asc.FixpipeOp, source: Bytes, read: Runs, target: Bytes, written: Runs
) -> None:
    piece_bytes = FRACTAL_ROWS * element_bytes(op.destination)
    staged = scratch_bytes(code, _LONGEST_ROW_BYTES)
    is_direct = (code.term(written.length) % piece_bytes).equals(0) & int(not op.atomic)
    with code.loop(written.count_) as row:
        final = target.plus(row * written.pitch)
        place = Bytes(*map(is_direct.chooses, final, staged))
        with code.loop(read.count_) as block:
            piece = source.plus(block * read.pitch + row * L0C_ROW_BYTES)
            _convert(code, op, piece, place.plus(block * piece_bytes))
        with code.when(~is_direct):
            deliver(code, op, written.length, *staged, *final, 1, 0, 0)


def _copy(work: Work, op: asc.FixpipeOp, source: Window, target: Window, *x: Term) -> None:
    code, (offset, start, *sizes, source_pitch, pitch) = work.code, x
    width, onward_bytes = element_bytes(op.destination), 0
    memories = [work.second_ub if op.second else target.memory]
    if (axis := op.dual_axis) is not None:
        code.require((sizes[axis] % (2, 2 * FRACTAL_ROWS)[axis]).equals(0))
        sizes[axis] >>= 1
        onward_bytes = (sizes[0], sizes[1] // FRACTAL_ROWS * source_pitch)[axis] * L0C_ROW_BYTES
        memories.append(work.second_ub)
    (rows, columns), is_global = sizes, op.route[1] == GLOBAL_MEMORY
    alignment_bytes = width if is_global else BLOCK_BYTES
    code.require((pitch * width % alignment_bytes).equals(0))
    written = Runs(start, columns * width, rows, pitch * width)
    require_no_overlap(code, written)
    written = placed_runs(code, target, written, alignment_bytes)
    shape = rows * L0C_ROW_BYTES, columns.over(FRACTAL_ROWS), source_pitch * L0C_ROW_BYTES
    reads = [
        placed_runs(code, source, Runs(offset + half * onward_bytes, *shape), L0C_ROW_BYTES)
        for half in range(len(memories))
    ]
    work.touch(
        *(Reach(source.memory, False, read) for read in reads),
        *(Reach(memory, True, written) for memory in memories),
    )
    for read, memory in zip(reads, memories, strict=True):
        from_, to = bytes_at(source.memory, read.first), bytes_at(memory, written.first)
        _drain(code, op, from_, read, to, written)


def fixpipe(work: Work, op: asc.FixpipeOp, source: Window, target: Window, *x: Term) -> None:
    code, (offset, _, rows, columns, source_pitch, _) = work.code, x
    work.check_fields(op, x[2:])
    place = source.start_bytes + offset, rows, columns, source_pitch
    if op.unit_flag:
        code.require(offset.is_within(0, source.size_bytes))
        await_unit_flags(code, work.pipe, 1, *place)
    with code.when(rows * columns > 0):
        _copy(work, op, source, target, *x)
    if op.unit_flag and not op.keep_full:
        flip_unit_flags(code, work.pipe, 0, *place)

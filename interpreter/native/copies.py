"""Native forms of `DataCopy` and `DataCopyPad`."""

from ...dialects import asc
from ...dialects.memory import GLOBAL_MEMORY, element_bytes
from ...dialects.stock import element_of
from ...targets.chips import BLOCK_BYTES
from ..values import Mark
from .moves import Bytes, add_rows, bytes_at, move_rows, placed_runs
from .pipes import Reach, table_for
from .records import Key, State, Window
from .stamps import Runs, raise_runs, require_none_later
from .terms import Code, Int, Term
from .work import Form, Work


def deliver(code: Code, op: asc.CopyOperation, length: Int, *rows: Int) -> None:
    """As `move_rows`, but an atomic copy adds."""
    if "atomic" in op.properties:
        element, width = element_of(op.destination), element_bytes(op.destination)
        add_rows(code, length, *rows, element=element, width=width)
    else:
        move_rows(code, length, *rows)


def _placed(code: Code, op: asc.CopyOperation, side: int, window: Window, runs: Runs) -> Runs:
    is_global = op.path[side] == GLOBAL_MEMORY
    alignment = element_bytes(op.operands[side]) if is_global else BLOCK_BYTES
    return placed_runs(code, window, runs, alignment)


def _move(
    work: Work, op: asc.CopyOperation, source: Term, read: Runs, target: Term, written: Runs
) -> None:
    ends = *bytes_at(source, read.first), *bytes_at(target, written.first)
    deliver(work.code, op, read.length, *ends, read.count_, read.pitch, written.pitch)
    work.count_copy(work.code.term(read.count_))


def _data_copy(work: Work, op: asc.DataCopyOp, source: Window, target: Window, *x: Term) -> None:
    code, (bursts, length, *gaps) = work.code, x[2:]
    work.check_fields(op, x[2:])
    code.finish_if((bursts * length).equals(0))
    read, written = (
        _placed(code, op, side, window, Runs(x[side], length * BLOCK_BYTES, bursts, pitch))
        for side, window in enumerate((source, target))
        for pitch in [(length + gaps[side]) * BLOCK_BYTES]
    )
    with code.when(source.memory.equals(target.memory)):
        table, number = table_for(code, source.memory, Key.SCRATCH), code.state[State.NUMBER]
        raise_runs(code, table, number, *written)
        require_none_later(code, table, number - 1, *read)
    work.touch(Reach(source.memory, False, read), Reach(target.memory, True, written))
    _move(work, op, source.memory, read, target.memory, written)


def _pad(
    code: Code, row: Bytes, data: Runs, room: Runs, width: int, has_pads: Term, fill: Term | None
) -> None:
    element, left = f"i{8 * width}", data.first - room.first
    first = Bytes(*(code.read(each, element) for each in row))
    for start, stop in ((0, left), (left + data.length, room.length)):
        with code.loop(stop, start, width) as at:
            pad = row.plus(at)
            if fill is None:
                value, mark = code.read(pad.data, element), Mark.UNWRITTEN * (256**width // 255)
            else:
                value, mark = fill.to(element), Mark.CLEAN
            code.write(pad.data, has_pads.chooses(value, first.data))
            code.write(pad.marks, has_pads.chooses(mark, first.marks))


def _data_copy_pad(
    work: Work, op: asc.DataCopyPadOp, source: Window, target: Window, *x: Term
) -> None:
    code, is_inward = work.code, op.path[0] == GLOBAL_MEMORY
    bursts, length, *gaps, left, right = [*x[2:8], code.term(0), code.term(0)][:6]
    fill, windows = x[8] if x[8:] else None, (source, target)
    gm, ub = (0, 1) if is_inward else (1, 0)
    width = element_bytes(op.operands[gm])
    work.check_fields(op, x[2:8])
    code.require((length % width).equals(0))
    if fill is not None and width == 8:
        code.require(fill.equals(0))
    code.finish_if((bursts * length).equals(0))
    whole = (length + (left + right) * width).aligned(BLOCK_BYTES)
    outside = _placed(code, op, gm, windows[gm], Runs(x[gm], length, bursts, length + gaps[gm]))
    if op.atomic:
        code.require(bursts.equals(1) | (gaps[gm] % width).equals(0))
    room = Runs(x[ub], whole, bursts, whole + gaps[ub] * BLOCK_BYTES)
    room = _placed(code, op, ub, windows[ub], room)
    data = room._replace(first=room.first + left * width, length=length)
    read, written = (outside, data) if is_inward else (data, outside)
    touched = room if is_inward else outside
    work.touch(Reach(source.memory, False, read), Reach(target.memory, True, touched))
    _move(work, op, source.memory, read, target.memory, written)
    if is_inward:
        with code.when(whole > length), code.loop(bursts) as burst:
            row = bytes_at(target.memory, room.first + burst * room.pitch)
            _pad(code, row, data, room, width, left + right > 0, fill)


COPIES: dict[type, Form] = {asc.DataCopyOp: _data_copy, asc.DataCopyPadOp: _data_copy_pad}

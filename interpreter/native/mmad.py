"""The native Mmad: it unpacks the factors into float64, and BLAS multiplies them."""

from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import f32, i8
from xdsl.ir import Attribute

from ...dialects import asc
from ...dialects.memory import SCALE_TYPE, element_bytes
from ...dialects.stock import element_of
from ...targets.chips import (
    BLOCK_BYTES,
    FRACTAL_BYTES,
    FRACTAL_ROWS,
    L0C_ROW_BYTES,
    LEAST_SELF_ORDERED_FRACTALS,
    MAX_MMAD_EXTENT,
    MX_ADDRESS_RATIO,
    MX_GROUP_ELEMENTS,
    MX_K_GRANULE,
)
from ..conversions import lane_dtype
from ..numerics import packed_e2m1_values
from ..values import Mark
from . import floats
from .assembly import Value, constant
from .flags import await_unit_flags, flip_unit_flags
from .moves import Bytes, bytes_at, placed, placed_runs
from .pipes import Reach
from .records import Key, State, Window
from .requests import ask
from .stamps import Runs
from .terms import Code, Int, Term, routine
from .work import Work

_DOUBLE_BYTES = 8
_FLAG_BYTES = MAX_MMAD_EXTENT + 1


class _Factor(NamedTuple):
    """Block b of row r is (r mod 16) blocks past r div 16 `down` and b `across`, in bytes."""

    data: Term
    marks: Term
    rows: Term
    blocks: Term
    down: Term
    across: Term


def _looked_up(code: Code, element: Attribute, address: Term) -> Value:
    """The values that one byte of MX elements, or of scales, stands for."""
    codes, name = np.arange(256, dtype=np.uint8)[:, None], f"values.{element}"
    table = packed_e2m1_values(codes) if element == i8 else codes.view(lane_dtype(element))
    rows, index = np.ascontiguousarray(table, np.float64), code.read(address, "i8")
    text = "".join(f"\\{byte:02x}" for byte in rows.tobytes())
    code.definitions[name] = f'@{name} = internal constant [{rows.nbytes} x i8] c"{text}"'
    place = code.at(Value(f"@{name}", "ptr"), (index.to("i64") * rows[0].nbytes).value)
    return code.load(place, "double", rows.shape[1])


def _unpack_block(code: Code, source: Term, target: Term, element: Attribute) -> None:
    width = lane_dtype(element).itemsize
    bits = code.read(source, f"i{8 * width}", BLOCK_BYTES // width).value
    if element == i8:
        code.write(target, code.cast("sitofp", bits, "double"))
    else:
        code.write(target, code.cast("fpext", floats.widened(code, bits, element), "double"))


@routine
def _unpack(
    code: Code, out: Term, flags: Term, used: Term, *words: Term, element: Attribute, is_mx: bool
) -> Term:
    """Sets a byte of `flags` for each row whose `used` bytes have poison. Tells whether any has."""
    factor, per_byte = _Factor(*words), 2 if is_mx and element == i8 else 1
    size = per_byte * BLOCK_BYTES // lane_dtype(element).itemsize * _DOUBLE_BYTES
    tail = ((1 << used - (factor.blocks - 1) * BLOCK_BYTES) - 1).unpacked(BLOCK_BYTES)
    found = code.cell(0)
    with code.loop(factor.rows) as row:
        first = row // FRACTAL_ROWS * factor.down + row % FRACTAL_ROWS * BLOCK_BYTES
        last = factor.marks + first + (factor.blocks - 1) * factor.across
        seen = code.cell(tail.chooses(code.read(last, "i8", BLOCK_BYTES), 0))
        with code.loop(factor.blocks - 1) as block:
            seen.value |= code.read(factor.marks + first + block * factor.across, "i8", BLOCK_BYTES)
        code.write(flags + row, (has_poison := seen.value.any()).to("i8"))
        found.value |= has_poison
        with code.loop(factor.blocks) as block:
            source = factor.data + first + block * factor.across
            target = out + (row * factor.blocks + block) * size
            if not is_mx:
                _unpack_block(code, source, target, element)
            else:
                with code.loop(BLOCK_BYTES) as at:
                    values = _looked_up(code, element, source + at)
                    code.write(target + at * per_byte * _DOUBLE_BYTES, values)
    return found.value


@routine
def _scale(
    code: Code, out: Term, flags: Term, data: Term, marks: Term, rows: Term, k: Term
) -> Term:
    """As `_unpack`, for the scales, by which it multiplies."""
    found, pairs = code.cell(0), k // MX_K_GRANULE
    with code.loop(rows) as row, code.loop(2 * pairs) as group:
        fractal = row // FRACTAL_ROWS * pairs + (group >> 1)
        at = fractal * BLOCK_BYTES + row % FRACTAL_ROWS * 2 + (group & 1)
        with code.when(code.read(marks + at, "i8").differs(0)):
            code.write(flags + row, constant(1, "i8"))
            found.value = 1
        scale = _looked_up(code, SCALE_TYPE, data + at)
        place = out + (row * k + group * MX_GROUP_ELEMENTS) * _DOUBLE_BYTES
        values = code.read(place, "double", MX_GROUP_ELEMENTS).value
        code.write(place, code.op("fmul", values, code.splat(scale, MX_GROUP_ELEMENTS)))
    return found.value


def _multiply(session: Any, m: int, n: int, k: int, left_pitch: int, right_pitch: int) -> None:
    left, right, product = session.matrices
    a = left[: m * left_pitch].reshape(m, left_pitch)[:, :k]
    b = right[: n * right_pitch].reshape(n, right_pitch)[:, :k]
    np.matmul(a, b.T, out=product[: m * n].reshape(m, n))


def _total(code: Code, exact: Value, old: Term, accumulates: Term, is_float: bool) -> Term:
    if is_float:
        wide = floats.doubled(code, old.value, f32)
    else:
        wide = code.cast("sitofp", old.value, "double")
    total = code.select(accumulates.value, code.op("fadd", exact, wide), exact)
    if is_float:
        return code.term(floats.as_bits(code, code.cast("fptrunc", total, "float")))
    return code.term(code.freeze(code.cast("fptosi", total, "i64"))).to("i32")


@routine
def _write_product(code: Code, *words: Term, is_float: bool) -> None:
    target, (m, n, adds, is_stained, row_flags, column_flags) = Bytes(*words[:2]), words[2:]
    rows, accumulates, lanes = m.aligned(FRACTAL_ROWS), adds.differs(0), ("i32", FRACTAL_ROWS)
    product, unwritten = code.state[State.PRODUCT], Mark.UNWRITTEN * 0x01010101
    is_plain = is_stained.equals(0) & (m.equals(rows)) & (n % FRACTAL_ROWS).equals(0)
    # A band of the product stays in the cache while its column blocks are dealt out.
    with (
        code.loop(rows, step=FRACTAL_ROWS) as band,
        code.loop(n, step=FRACTAL_ROWS) as column,
        code.loop(band + FRACTAL_ROWS, band) as row,
    ):
        place = target.plus(column * rows * 4 + row * L0C_ROW_BYTES)
        exact = code.read(product + (row * n + column) * _DOUBLE_BYTES, "double", FRACTAL_ROWS)
        total = _total(code, exact.value, code.read(place.data, *lanes), accumulates, is_float)
        stains = accumulates.chooses(code.read(place.marks, *lanes), 0)
        with code.either(is_plain, likely=True) as otherwise:
            code.write(place.data, total)
            code.write(place.marks, stains.ones("i32"))
            otherwise()
            width = (row < m).chooses((n - column).at_most(FRACTAL_ROWS), 0)
            is_inside = ((1 << width) - 1).unpacked(FRACTAL_ROWS)
            stains |= code.read(column_flags + column, "i8", FRACTAL_ROWS)
            stains |= code.read(row_flags + row, "i8")
            code.write(place.data, is_inside.chooses(total, 0))
            code.write(place.marks, is_inside.chooses(stains.ones("i32"), unwritten))


def _left_steps(op: asc.MmadOp, m: Term, blocks: Term) -> tuple[Term, Term]:
    """As `_Factor.down` and `_Factor.across`."""
    down, across = m.code.term(FRACTAL_BYTES), m.aligned(FRACTAL_ROWS) * BLOCK_BYTES
    if asc.chip_of(op).cube.left_is_zz:
        granule = 2 if op.k_align and element_bytes(op.left) == 4 else 1
        down, across = blocks.aligned(granule) * FRACTAL_BYTES, down
    return down, across if op.no_gemv else m.equals(1).chooses(BLOCK_BYTES, across)


def _read_factor(
    work: Work, op: asc.MmadOp, side: int, window: Window, offset: Term, rows: Term, k: Term
) -> tuple[_Factor, Term, list[Reach]]:
    """And how many bytes of a row count."""
    code, buffer = work.code, op.operands[side]
    used = k >> 1 if op.scales and element_of(buffer) == i8 else k * element_bytes(buffer)
    blocks = used.over(BLOCK_BYTES)
    down, across = code.term(FRACTAL_BYTES), rows.aligned(FRACTAL_ROWS) * BLOCK_BYTES
    is_zz, spanned = side == 0 and asc.chip_of(op).cube.left_is_zz, rows
    if side == 0:
        down, across = _left_steps(op, rows, blocks)
    if is_zz:
        spanned = rows.equals(1).chooses(1, rows.aligned(FRACTAL_ROWS))
    last_row = (spanned - 1) // FRACTAL_ROWS * down + (spanned - 1) % FRACTAL_ROWS * BLOCK_BYTES
    reach = last_row + (blocks - 1) * across + BLOCK_BYTES
    first = placed(code, window, offset, reach, FRACTAL_BYTES)
    reaches = [Reach(window.memory, False, Runs(first, rows * BLOCK_BYTES, blocks, across))]
    if is_zz:
        whole = Runs(first, blocks * FRACTAL_BYTES, rows // FRACTAL_ROWS, down)
        rest = Runs(first + whole.count_ * down, rows % FRACTAL_ROWS * BLOCK_BYTES, blocks, across)
        reaches = [Reach(window.memory, False, each) for each in (whole, rest)]
    return _Factor(*bytes_at(window.memory, first), rows, blocks, down, across), used, reaches


def _read_scales(
    code: Code, window: Window, factor_bytes: Term, rows: Term, k: Term
) -> tuple[Bytes, list[Reach]]:
    pairs, bands = k // MX_K_GRANULE, rows // FRACTAL_ROWS
    offset = factor_bytes // MX_ADDRESS_RATIO - window.start_bytes
    first = placed(code, window, offset, rows.over(FRACTAL_ROWS) * pairs * BLOCK_BYTES, 2)
    whole = Runs(first, bands * pairs * BLOCK_BYTES)
    rest = Runs(first + whole.length, rows % FRACTAL_ROWS * 2, pairs, BLOCK_BYTES)
    return bytes_at(window.memory, first), [Reach(window.memory, False, x) for x in (whole, rest)]


def _product(work: Work, op: asc.MmadOp, windows: list[Window], numbers: list[Term]) -> None:
    code, offsets, (m, n, k, *conditions) = work.code, numbers[:3], numbers[3:]
    if op.scales:
        code.require((k % MX_K_GRANULE).equals(0))
    flags, reaches = [code.scratch(_FLAG_BYTES) for _ in range(2)], list[Reach]()
    is_stained, pitches, room = code.term(0), list[Int](), code.state[State.MATRIX_ROOM]
    for side, (rows, field) in enumerate(((m, State.LEFT), (n, State.RIGHT))):
        factor, used, own = _read_factor(work, op, side, windows[side], offsets[side], rows, k)
        per_block = BLOCK_BYTES // element_bytes(op.operands[side])
        pitches.append(k if op.scales else factor.blocks * per_block)
        code.require(rows * pitches[-1] <= room)
        out, variant = code.state[field], {"element": element_of(op.operands[side])}
        is_stained |= _unpack(
            code, out, flags[side], used, *factor, **variant, is_mx=bool(op.scales)
        )
        reaches += own
        if op.scales:
            address = windows[side].start_bytes + offsets[side]
            scales, own = _read_scales(code, windows[3 + side], address, rows, k)
            is_stained |= _scale(code, out, flags[side], *scales, rows, k)
            reaches += own
    elements = m.aligned(FRACTAL_ROWS) * n.aligned(FRACTAL_ROWS)
    alignment_bytes = asc.chip_of(op).spaces["l0c"].alignment_bytes
    written = placed_runs(code, windows[2], Runs(offsets[2], 4 * elements), alignment_bytes)
    code.require(elements + FRACTAL_ROWS <= room)
    work.touch(*reaches, Reach(windows[2].memory, True, written))
    ask(code, _multiply, m, n, k, *pitches)
    target, adds = bytes_at(windows[2].memory, written.first), conditions[0] if op.accumulate else 0
    is_float = element_of(op.product) == f32
    _write_product(code, *target, m, n, adds, is_stained, *flags, is_float=is_float)


def mmad(work: Work, op: asc.MmadOp, *operands: Window | Term) -> None:
    code, windows = work.code, [each for each in operands if isinstance(each, Window)]
    numbers = [each for each in operands if isinstance(each, Term)]
    m, n, k = numbers[3:6]
    code.require(*(each.is_within(0, MAX_MMAD_EXTENT) for each in (m, n, k)))
    is_small = (m // FRACTAL_ROWS) * (n // FRACTAL_ROWS) < LEAST_SELF_ORDERED_FRACTALS
    work.flags = is_small.chooses(Key.LINGERS, 0)
    place = windows[2].start_bytes + numbers[2], m, n, m.aligned(FRACTAL_ROWS)
    if op.unit_flag:
        code.require(numbers[2].is_within(0, windows[2].size_bytes))
        await_unit_flags(code, work.pipe, 0, *place)
    with code.when(m * n * k > 0):
        _product(work, op, windows, numbers)
    if op.unit_flag:
        with code.when(numbers[-1].differs(0)):
            flip_unit_flags(code, work.pipe, 1, *place)

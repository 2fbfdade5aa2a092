"""Softmax along the rows of f32 [128, 128], on one core, in six forms. Only the vector work.

Source: hicann/asc-devkit 55215c1, 02_reg_compute/softmax_high_performance, and for case 0 the
library's own vector functions. Assumed: case 1's row loops, which count in 32 bits, are Hardware
Loops. Cases 2 to 5 have `load -> store` between their loops, as published; they need the opposite.
"""

from contextlib import contextmanager
from functools import partial

from . import Case
from .vector_writer import LANES, LOWEST, REGISTER_BYTES, VectorKernel

ROWS, COLUMNS, ROW_BYTES = 128, 128, 512
CHUNKS = COLUMNS // LANES
X, Y, EXP = (position * ROWS * ROW_BYTES for position in range(3))
SUM = Y
"""The original has a fourth buffer, in the same banks, which runs into the room for spills."""
_NEUTRAL = {"max": LOWEST, "sum": 0.0}


def _chunks(k, body, *carried, mask=None):
    """A loop over a row, under `mask` or else an updated one."""
    if mask:
        return k.repeat(CHUNKS, lambda j, *rest: body(j * REGISTER_BYTES, mask, *rest), *carried)

    def trip(j, left, *rest):
        updated, left = k.next_mask(left)
        return [left, *(body(j * REGISTER_BYTES, updated, *rest) or ())]

    return k.repeat(CHUNKS, trip, COLUMNS, *carried)[1:]


def _fold(k, kind, rows, every, merging=True, mask=None):
    """Each of `rows` to lane 0 of a register."""
    name = {"sum": "add"}.get(kind, kind)

    def chunk(at, active, *totals):
        pairs = list(zip(totals, [k.load(at + row) for row in rows], strict=True))
        if merging:
            return [k.compute(f"merging {name}", total, total, x, active) for total, x in pairs]
        return [k.compute(name, total, x, every) for total, x in pairs]

    totals = _chunks(k, chunk, *(k.filled(_NEUTRAL[kind]) for _ in rows), mask=mask)
    return [k.compute(f"reduce {kind}", total, every) for total in totals]


def _lanewise(k, name, target, *sources):
    def chunk(at, mask):
        k.store(k.compute(name, *(k.load(at + each) for each in sources), mask), at + target, mask)

    _chunks(k, chunk)


def _spread(k, row):
    lanes = k.compute("duplicate_masked", k.load(row), k.mask())
    _chunks(k, lambda at, mask: k.store(lanes, at + row, mask))


def _middle_steps(k, step, row):
    with step():
        _spread(k, row + EXP)
    with step():
        _lanewise(k, "sub", row + EXP, row + X, row + EXP)
    with step():
        _lanewise(k, "exp", row + EXP, row + EXP)


def _last_steps(k, step, row):
    with step():
        _spread(k, row + SUM)
    with step():
        _lanewise(k, "div", row + Y, row + EXP, row + SUM)


def library_calls():
    k = VectorKernel("softmax")
    with k.loop("row", ROWS) as index:
        row = index * ROW_BYTES
        with k.function():
            (greatest,) = _fold(k, "max", [row + X], k.mask())
            stream = k.append(greatest, row + EXP, k.value("ascv.empty_stream"))
            k.op("ascv.store_unalign_post %ub + {}, {}", row + EXP + 4, stream)
        _middle_steps(k, k.function, row)
        with k.function():
            every, (last, _), first = k.mask(), k.next_mask(COLUMNS - LANES), k.mask("vl1")
            low, high = k.load(row + EXP), k.load(row + EXP + REGISTER_BYTES)
            total = k.compute("merging add", low, low, high, last)
            k.store(k.compute("reduce sum", total, every), row + SUM, first)
        _last_steps(k, k.function, row)
    return str(k)


def step_by_step():
    k = VectorKernel("softmax")

    @contextmanager
    def step():
        yield
        for kind in ("store -> load", "store -> store", "load -> store"):  # `VEC_ALL` both ways.
            k.op(f"asc.barrier {kind}")

    def statistic(kind, source, target):
        with step():
            (total,) = _fold(k, kind, [source], k.mask(), merging=kind == "sum")
            k.store(total, target, k.mask("vl1"), "first")

    def middle(i):
        _middle_steps(k, step, row := i * ROW_BYTES)
        statistic("sum", row + EXP, row + SUM)

    with k.function():
        k.repeat(ROWS, lambda i: statistic("max", i * ROW_BYTES + X, i * ROW_BYTES + EXP))
        k.repeat(ROWS, middle)
        k.repeat(ROWS, lambda i: _last_steps(k, step, i * ROW_BYTES))
    return str(k)


def two_loops(ways, full_masks):
    k, trips = VectorKernel("softmax"), ROWS // ways

    def half(kind, name, source, target, i):
        rows = [(i + way * trips) * ROW_BYTES for way in range(ways)]
        mask = every if full_masks else None
        totals = _fold(k, kind, [row + source for row in rows], every, not full_masks, mask)
        spread = [k.compute("duplicate_masked", total, every) for total in totals]

        def chunk(at, active):
            loaded = [k.load(at + row + source) for row in rows]
            made = [k.compute(name, *pair, active) for pair in zip(loaded, spread, strict=True)]
            for value, row in zip(made, rows, strict=True):
                k.store(value, at + row + target, active)

        _chunks(k, chunk, mask=mask)

    with k.function():
        every = k.mask()
        k.repeat(trips, partial(half, "max", "exp_sub", X, EXP))
        k.op("asc.barrier load -> store")
        k.repeat(trips, partial(half, "sum", "div", EXP, Y))
    return str(k)


def cases() -> list[Case]:
    fused = (partial(two_loops, ways, full) for full in (False, True) for ways in (1, 2))
    sources = (library_calls, step_by_step, *fused)
    return [Case(f"softmax128.case{number}", source) for number, source in enumerate(sources)]

"""The vector functions of the `falite` series. A core has 64 query rows, one to a lane."""

from dataclasses import dataclass

from .falite_writer import BLOCK_BYTES, LOWEST, REGISTER_BYTES, Index, Place, Writer

ROWS, KEYS, HEAD = 64, 128, 128
ROW_BYTES = 4 * HEAD
STRIP_BLOCKS = KEYS + 1
"""P lies in four strips of 16 rows. The spare block spreads a store over the banks."""
SCALE = HEAD**-0.5


@dataclass(frozen=True)
class State:
    """What the online softmax keeps for each row."""

    top: Place
    total: Place
    alpha: Place


def _new_top(w: Writer, s: Place, state: State, first: bool, chains: int, mask: str):
    """The running maximum and, after the first tile, the factor for what came before."""

    def trip(i: Index, tops: list[str]) -> list[str]:
        scaled = _scaled(w, s, i, chains, mask)
        return [w.lanes("max", top, x, mask) for top, x in zip(tops, scaled, strict=True)]

    start = [w.lanes("duplicate", LOWEST) for _ in range(chains)]
    top, alpha = _joined(w, "max", w.carry(KEYS // chains, start, trip), mask), ""
    if not first:
        old = w.load(state.top)
        top = w.lanes("max", top, old, mask)
        alpha = w.lanes("exp", w.lanes("sub", old, top, mask), mask)
        w.store(alpha, state.alpha, mask)
    w.store(top, state.top, mask)
    return top, alpha


def _scaled(w: Writer, s: Place, trip: Index, chains: int, mask: str) -> list[str]:
    start = s + trip * (chains * REGISTER_BYTES)
    loaded = [w.load(start + chain * REGISTER_BYTES) for chain in range(chains)]
    return [w.lanes("muls", x, SCALE, mask) for x in loaded]


def _joined(w: Writer, name: str, values: list[str], mask: str) -> str:
    while len(values) > 1:
        values = [w.lanes(name, a, b, mask) for a, b in zip(values[::2], values[1::2], strict=True)]
    return values[0]


def _store_columns(w: Writer, columns: list[str], to: Place, mask: str, half: str) -> None:
    narrow = [w.lanes("cast round", x, mask, element="bf16", then="sat") for x in columns]
    words = [w.lanes("bitcast", x, element="ui32") for x in narrow]
    packed = [w.lanes("pack", x, element="ui16") for x in words]
    for column, x in enumerate(packed):
        value = w.lanes("bitcast", x, element="bf16")
        w.store_blocks(value, to + column * BLOCK_BYTES, STRIP_BLOCKS, half)


def softmax(w: Writer, s: Place, state: State, first: bool) -> None:
    """One chain of maxima and one of sums. The exps take the place of the scores."""

    def trip(i: Index, totals: list[str]) -> list[str]:
        at = s + i * REGISTER_BYTES
        weight = w.lanes("exp_sub", w.lanes("muls", w.load(at), SCALE, mask), top, mask)
        total = w.lanes("add", totals[0], weight, mask)
        w.store(weight, at, mask)
        return [total]

    with w.vf():
        mask = w.mask()
        top, alpha = _new_top(w, s, state, first, 1, mask)
        (total,) = w.carry(KEYS, [w.lanes("duplicate", 0.0)], trip)
        if first:
            w.store(w.lanes("duplicate", 1.0), state.alpha, mask)
        else:
            total = w.lanes("add", w.lanes("mul", w.load(state.total), alpha, mask), total, mask)
        w.store(total, state.total, mask)


def pack(w: Writer, s: Place, p: Place) -> None:
    with w.vf():
        mask, half = w.mask(), w.mask("b16 half")
        with w.hardware_loop(KEYS) as i:
            _store_columns(w, [w.load(s + i * REGISTER_BYTES)], p + i * BLOCK_BYTES, mask, half)


def fused_softmax(w: Writer, s: Place, p: Place, state: State, first: bool) -> None:
    """`softmax` and `pack` in one, with four chains."""

    def trip(i: Index, totals: list[str]) -> list[str]:
        weights = [w.lanes("exp_sub", x, top, mask) for x in _scaled(w, s, i, 4, mask)]
        totals = [w.lanes("add", z, x, mask) for z, x in zip(totals, weights, strict=True)]
        _store_columns(w, weights, p + i * (4 * BLOCK_BYTES), mask, half)
        return totals

    with w.vf():
        mask = w.mask()
        top, alpha = _new_top(w, s, state, first, 4, mask)
        half = w.mask("b16 half")
        start = [w.lanes("duplicate", 0.0) for _ in range(4)]
        total = _joined(w, "add", w.carry(KEYS // 4, start, trip), mask)
        if not first:
            total = w.lanes("mul_dst_add", w.load(state.total), alpha, total, mask)
        w.store(total, state.total, mask)


def reset(w: Writer, output: Place, state: State) -> None:
    w.fill(output, 0.0, ROWS * HEAD)
    w.fill(state.top, LOWEST, ROWS)
    w.fill(state.total, 0.0, ROWS)


def update(w: Writer, output: Place, part: Place, alpha: Place) -> None:
    with w.vf():
        mask = w.mask()
        with w.hardware_loop(ROWS) as row:
            factor = w.load(alpha + row * 4, "broadcast")
            with w.hardware_loop(ROW_BYTES // REGISTER_BYTES) as i:
                at = row * ROW_BYTES + i * REGISTER_BYTES
                old, new = w.load(output + at), w.load(part + at)
                kept = w.lanes("mul", factor, old, mask)
                w.store(w.lanes("add", kept, new, mask), output + at, mask)


def fused_update(w: Writer, output: Place, part: Place, alpha: Place, first: bool) -> None:
    """Two rows to a trip, with a fused multiply-add. The first tile's part is only copied."""
    with w.vf():
        mask = w.mask()
        with w.hardware_loop(ROWS // 2) as i:
            start = i * (2 * ROW_BYTES)
            offsets = [start + chain * REGISTER_BYTES for chain in range(4)]
            values = [w.load(part + at) for at in offsets]
            if not first:
                pair = alpha + i * 8
                factors = [w.load(pair + 4 * row, "broadcast") for row in range(2)]
                olds = [w.load(output + at) for at in offsets]
                values = [
                    w.lanes("mul_dst_add", olds[chain], factors[chain // 2], values[chain], mask)
                    for chain in range(4)
                ]
            for value, at in zip(values, offsets, strict=True):
                w.store(value, output + at, mask)


def finish(w: Writer, output: Place, total: Place, to: Place, pitch_bytes: int) -> None:
    """Divides each row by its sum, and narrows its even and odd elements into one register."""
    with w.vf():
        mask, narrow_mask = w.mask(), w.mask("b16 all")
        with w.hardware_loop(ROWS) as row:
            divisor = w.load(total + row * 4, "broadcast")
            halves = w.two("load_deinterleave", output + row * ROW_BYTES)
            quotients = [w.lanes("div", x, divisor, mask) for x in halves]
            narrow = [
                w.lanes("cast round", x, narrow_mask, element="bf16", then=lanes)
                for x, lanes in zip(quotients, ("sat", "sat odd"), strict=True)
            ]
            bits = [w.lanes("bitcast", x, element="ui16") for x in narrow]
            both = w.lanes("or", *bits, narrow_mask, element="ui16")
            value = w.lanes("bitcast", both, element="bf16")
            w.store(value, to + row * pitch_bytes, narrow_mask)

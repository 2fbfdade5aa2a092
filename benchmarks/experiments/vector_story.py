"""a·x + y, and reductions along each axis of f32 [78, 250], with their loops in several shapes.

Source: hicann/cann-samples a934ed9, Samples/2_Performance/simd_vf_story. Its cycles are from the
vendor's simulator. Rows are padded to 256 elements.
"""

from functools import partial

from . import Case
from .vector_writer import LANES, LOWEST, REGISTER_BYTES, VectorKernel

ROWS, COLUMNS, ROW_BYTES, WAYS = 78, 250, 1024, 4
CHUNKS = ROW_BYTES // REGISTER_BYTES
RESULT_AT = ROWS * ROW_BYTES + REGISTER_BYTES
_FOLDS = {"max": ("max", LOWEST), "sum": ("add", 0.0)}


def axpy_trips(variant):
    """The buffers hold whole trips, and lie end to end."""
    trips = -(-ROWS * COLUMNS // LANES)
    return -(-trips // WAYS) * WAYS if variant == "unrolled" else trips


def axpy(variant):
    k, trips = VectorKernel("axpy"), axpy_trips(variant)
    apart, ways = trips * REGISTER_BYTES, WAYS if variant == "unrolled" else 1

    def trip(i, left):
        parts, places = [], [(i * ways + way) * REGISTER_BYTES for way in range(ways)]
        for at in places:
            mask, left = k.next_mask(left)
            parts.append((k.load(at), k.load(at + apart), mask))
        sums = [k.compute("add", k.compute("muls", x, k.number(2), m), y, m) for x, y, m in parts]
        for total, at, (*_, mask) in zip(sums, places, parts, strict=True):
            k.store(total, at + 2 * apart, mask)
        return [left]

    with k.function():
        k.unrolled(trips // ways, WAYS if variant == "pragma" else 1, trip, ROWS * COLUMNS)
    return str(k)


def down_columns(kind, variant):
    k, (name, neutral) = VectorKernel("down_columns"), _FOLDS[kind]

    def chunk(c, left):
        mask, left = k.next_mask(left)
        first = c * REGISTER_BYTES

        def rows(r, *totals):
            loaded = [k.load((r + way) * ROW_BYTES + first) for way in range(len(totals))]
            return [k.compute(name, *pair, mask) for pair in zip(totals, loaded, strict=True)]

        if variant == "unrolled":
            empty = [k.filled(neutral) for _ in range(WAYS)]
            a, b, *others = k.repeat(ROWS // WAYS, lambda g, *t: rows(g * WAYS, *t), *empty)
            (a,) = k.repeat(ROWS % WAYS, lambda r, t: rows(r + ROWS // WAYS * WAYS, t), a)
            halves = k.compute(name, a, b, mask), k.compute(name, *others, mask)
            total = k.compute(name, *halves, mask)
        else:
            (total,) = k.unrolled(ROWS, WAYS if variant == "pragma" else 1, rows, k.filled(neutral))
        k.store(total, first + RESULT_AT, mask)
        return [left]

    with k.function():
        k.repeat(CHUNKS, chunk, COLUMNS)
    return str(k)


def along_rows(kind, variant):
    k, (name, neutral) = VectorKernel("along_rows"), _FOLDS[kind]

    def finish(r, total, stream):
        return k.append(k.compute(f"reduce {kind}", total, every), r * 4 + RESULT_AT, stream)

    def rows(r, stream, ways=1):
        def chunk(c, left, *totals):
            mask, left = k.next_mask(left)
            loaded = [k.load((r + way) * ROW_BYTES + c * REGISTER_BYTES) for way in range(ways)]
            pairs = zip(totals, loaded, strict=True)
            return [left, *(k.compute(f"merging {name}", t, t, x, mask) for t, x in pairs)]

        _, *totals = k.repeat(CHUNKS, chunk, COLUMNS, *(k.filled(neutral) for _ in range(ways)))
        for way, total in enumerate(totals):
            stream = finish(r + way, total, stream)
        return [stream]

    def tree(r, stream):
        a, b, c, d = (k.load(r * ROW_BYTES + part * REGISTER_BYTES) for part in range(CHUNKS))
        last, _ = k.next_mask(COLUMNS % LANES)
        halves = k.compute(name, a, c, every), k.compute(f"merging {name}", b, b, d, last)
        return [finish(r, k.compute(name, *halves, every), stream)]

    with k.function():
        every, stream = k.mask(), k.value("ascv.empty_stream")
        if variant == "unrolled":
            (stream,) = k.repeat(ROWS // WAYS, lambda g, s: rows(g * WAYS, s, WAYS), stream)
            (stream,) = k.repeat(ROWS % WAYS, lambda r, s: rows(r + ROWS // WAYS * WAYS, s), stream)
        else:
            ways = WAYS if variant == "pragma" else 1
            (stream,) = k.unrolled(ROWS, ways, tree if variant == "tree" else rows, stream)
        k.op("ascv.store_unalign_post %ub + {}, {}", RESULT_AT + 4 * ROWS, stream)
    return str(k)


def cases() -> list[Case]:
    kernels = {
        "axpy": axpy,
        **{f"column_{kind}": partial(down_columns, kind) for kind in _FOLDS},
        **{f"row_{kind}": partial(along_rows, kind) for kind in _FOLDS},
    }
    pairs = [(name, variant) for name in kernels for variant in ("plain", "pragma", "unrolled")]
    return [
        Case(f"vf_story.{name}_{variant}", partial(kernels[name], variant))
        for name, variant in (*pairs, ("row_sum", "tree"))
    ]

"""Where each load and store puts each element, and a planted fault for each of their checks."""

import numpy as np
import pytest

from support import kernel, run_both_ways, short
from xasc import api

MEMORY = np.random.default_rng(0).integers(1, 256, 2048).astype(np.uint8)
BITS = np.unpackbits(MEMORY, bitorder="little")
TRIP_BYTES = 640
CONSTANTS = (0, 1, 2, 3, 4, 16, 32, 40, 48, 64, 65, 256, 304, 560, 640, 1920, 2048)
BUFFERS = "%x: memref<2048xui8, #asc.ub>, %out: memref<2048xui8, #asc.ub>"


def module_of(body):
    return kernel(BUFFERS, body, "%zero = arith.constant 0 : i32", constants=CONSTANTS)


def each_trip(body, bits):
    """`%out`, at first all 0, after two trips. Each has its `%at`, and a mask and indices there."""
    module = module_of(
        f"""ascv.loop %trip to %c2 {{
          %at = arith.muli %trip, %c640 : index
          %m = ascv.load_mask %x + %at
          {body.replace("$", f"!ascv.reg<ui{bits}>")}
        }}"""
    )
    run = run_both_ways(module, {"x": MEMORY, "out": 0})
    assert run.findings() == []
    for at in (0, TRIP_BYTES):
        x, out = (each[at : at + TRIP_BYTES] for each in (MEMORY, run.outputs["out"].values))
        yield x.view(f"u{bits // 8}").tolist(), BITS[8 * at :], out.view(f"u{bits // 8}").tolist()


def scrambled(bits):
    """Index i is 5i mod lanes."""
    return f"""%first = arith.constant 0 : i{bits}
        %five = arith.constant 5 : i{bits}
        %last = arith.constant {2048 // bits - 1} : i{bits}
        %lane = ascv.arange %first : !ascv.reg<i{bits}>
        %far = ascv.muls %lane, %five, %all : !ascv.reg<i{bits}>
        %low = ascv.duplicate %last : !ascv.reg<i{bits}>
        %near = ascv.and %far, %low, %all : !ascv.reg<i{bits}>
        %index = ascv.bitcast %near : !ascv.reg<ui{bits}>\n"""


BLOCK_INDEX = (
    scrambled(32)
    + """%k = arith.constant 5 : i16
    %bytes = ascv.shift_lefts %index, %k, %all : !ascv.reg<ui32>
    %most = arith.constant 512 : i32
    %blocks = ascv.mins %bytes, %most, %all : !ascv.reg<ui32>
    %three = ascv.create_mask b8 vl128\n"""
)


LOADS = [
    ("%r = ascv.load_align broadcast %x + %at", 8, lambda x, i, _: x[0]),
    ("%r = ascv.load_align block %x + %at", 16, lambda x, i, _: x[i % 16]),
    ("%r = ascv.load_align per_block %x + %at", 16, lambda x, i, _: x[i // 16]),
    ("%r = ascv.load_align per_block %x + %at", 32, lambda x, i, _: x[i // 8]),
    ("%r = ascv.load_align upsample %x + %at", 8, lambda x, i, _: x[i // 2]),
    ("%r = ascv.load_align downsample %x + %at", 16, lambda x, i, _: x[2 * i]),
    ("%r = ascv.load_align unpack %x + %at", 32, lambda x, i, _: 0 if i % 2 else x[i // 2]),
    ("%r = ascv.load_align unpack4 %x + %at", 8, lambda x, i, _: 0 if i % 4 else x[i // 4]),
    ("%r, %_ = ascv.load_deinterleave %x + %at", 8, lambda x, i, _: x[2 * i]),
    ("%_, %r = ascv.load_deinterleave %x + %at", 32, lambda x, i, _: x[2 * i + 1]),
    (
        scrambled(32) + "%r = ascv.gather %x + %at index %index, %m",
        32,
        lambda x, i, m: x[5 * i % 64] * m[4 * i],
    ),
    (
        scrambled(16) + "%r = ascv.gather %x + %at index %index, %m",
        16,
        lambda x, i, m: x[5 * i % 128] * m[2 * i],
    ),
    (
        scrambled(16) + "%r = ascv.gather %x + %at index %index, %m",
        8,
        lambda x, i, m: 0 if i % 2 else x[5 * i // 2 % 128] * m[i],
    ),
    (
        BLOCK_INDEX + "%r = ascv.gather_blocks %x + %at index %blocks, %three",
        32,
        lambda x, i, _: x[40 * (i // 8) + i % 8] if i < 32 else 0,
    ),
    (
        "%p = arith.addi %at, %c40 : index\n"
        "%u = ascv.load_unalign_pre %x + %p\n"
        "%r, %_ = ascv.load_unalign %x + %p, %u",
        16,
        lambda x, i, _: x[20 + i],
    ),
]


@pytest.mark.parametrize(("load", "bits", "formula"), LOADS, ids=short)
def test_loads(load, bits, formula):
    lanes = 2048 // bits
    for x, mask, out in each_trip(f"{load} : $\nascv.store_align %r, %out + %at, %all", bits):
        assert out[:lanes] == [formula(x, lane, mask.tolist()) for lane in range(lanes)]


STORES = [
    ("ascv.store_align first %v, %out + %at, %none", 8, lambda x, _: {0: x[0]}),
    ("ascv.store_align first %v, %out + %at, %none", 32, lambda x, _: {0: x[0]}),
    (
        "ascv.store_align pack %v, %out + %at, %m",
        8,
        lambda x, m: {i: x[2 * i] for i in range(128) if m[2 * i]},
    ),
    (
        "ascv.store_align pack %v, %out + %at, %m",
        32,
        lambda x, m: {i: x[2 * i] for i in range(32) if m[8 * i]},
    ),
    (
        "ascv.store_align pack4 %v, %out + %at, %m",
        8,
        lambda x, m: {i: x[4 * i] for i in range(64) if m[4 * i]},
    ),
    (
        "%w = ascv.not %v, %all : $\nascv.store_interleave %v, %w, %out + %at, %none",
        16,
        lambda x, _: {i: x[i // 2] ^ (i % 2 * 0xFFFF) for i in range(256)},
    ),
    (
        scrambled(32) + "ascv.scatter %v, %out + %at index %index, %m",
        32,
        lambda x, m: {5 * i % 64: x[i] for i in range(64) if m[4 * i]},
    ),
    (
        scrambled(16) + "ascv.scatter %v, %out + %at index %index, %m",
        8,
        lambda x, m: {5 * i % 128: x[2 * i] for i in range(128) if m[2 * i]},
    ),
    ("ascv.store_mask %m, %out + %at", 8, lambda x, _: dict(enumerate(x[:32]))),
    (
        "ascv.store_mask pack %m, %out + %at",
        8,
        lambda _, m: dict(enumerate(np.packbits(m[:256:2], bitorder="little"))),
    ),
    (
        "%u = ascv.load_mask upsample %x + %at\nascv.store_mask %u, %out + %at",
        8,
        lambda _, m: dict(enumerate(np.packbits(m[:128].repeat(2), bitorder="little"))),
    ),
    (
        "%d = ascv.load_mask downsample %x + %at\nascv.store_mask %d, %out + %at",
        8,
        lambda _, m: dict(enumerate(np.packbits(m[:512:2], bitorder="little"))),
    ),
    (
        "%p = arith.addi %at, %c16 : index\n"
        "%end = arith.addi %p, %c16 : index\n"
        "%e = ascv.empty_stream\n"
        "%s = ascv.store_mask_unalign b16 %m, %out + %p, %e\n"
        "ascv.store_unalign_post %out + %end, %s",
        8,
        lambda _, m: dict(enumerate(np.packbits(m[:256:2], bitorder="little"), 16)),
    ),
]


@pytest.mark.parametrize(("store", "bits", "formula"), STORES, ids=short)
def test_stores(store, bits, formula):
    body = f"%v = ascv.load_align %x + %at : $\n%none = ascv.create_mask b8 none\n{store}"
    for x, mask, out in each_trip(body, bits):
        written = formula(x, mask)
        assert out == [written.get(index, 0) for index in range(len(out))]


STREAMS = """%primed = ascv.load_unalign_pre %x + %c48
    %empty = ascv.empty_stream
    %done, %open = ascv.loop %i to %c2 iter_args(%in = %primed, %stream = %empty) {{
      %step = arith.muli %i, %c256 : index
      %at = arith.addi %step, %c48 : index
      %v, %on = ascv.load_unalign %x + %at, %in : !ascv.reg<ui32>
      %w = ascv.not %v, %all : !ascv.reg<ui32>
      %next = ascv.store_unalign %w, {0} + %at count %c64, %stream
      ascv.yield %on, %next
    }}
    ascv.store_unalign_post {0} + %c560, %open"""


@pytest.mark.parametrize("target", ["out", "x"])
def test_streams_carry_their_blocks_from_trip_to_trip(target):
    run = api.run(module_of(STREAMS.format(f"%{target}")), arguments={"x": MEMORY, "out": MEMORY})
    expected = np.concatenate((MEMORY[:48], ~MEMORY[48:560], MEMORY[560:]))
    assert run.findings == []
    np.testing.assert_array_equal(run.outputs[target], expected)


PRELUDE = """%v = ascv.load_align %x + %c0 : !ascv.reg<ui32>
    %zeros = ascv.duplicate %zero : !ascv.reg<ui32>
    %signed = ascv.arange %zero : !ascv.reg<i32>
    %lane = ascv.bitcast %signed : !ascv.reg<ui32>
    %empty = ascv.empty_stream\n"""
COPY = " : !ascv.reg<ui32>\nascv.store_align %r, %out + %c256, %all"


@pytest.mark.parametrize(
    ("body", "rule", "words"),
    [
        (
            "%s = ascv.store_unalign %v, %out + %c4 count %c16, %empty",
            "unflushed-stream",
            "leaves byte 64 of %out",
        ),
        (
            "%s = ascv.store_unalign %v, %out + %c0 count %c1, %empty\n"
            "ascv.store_unalign_post %out + %c16, %s",
            "unflushed-stream",
            "ends at byte 4",
        ),
        ("%s = ascv.store_unalign %v, %out + %c0 count %c65, %empty", "field-range", "65 lanes"),
        ("%s = ascv.store_unalign %v, %out + %c2 count %c1, %empty", "misaligned", "to 4 B"),
        (
            "%s = ascv.store_unalign %v, %out + %c1920 count %c64, %empty",
            "out-of-bounds",
            "byte 2,048",
        ),
        (
            "%u = ascv.load_unalign_pre %x + %c0\n%r, %_ = ascv.load_unalign %x + %c40, %u" + COPY,
            "unprimed-stream",
            "holds the block at byte 0",
        ),
        (
            "%u = ascv.load_unalign_pre %out + %c0\n%r, %_ = ascv.load_unalign %x + %c0, %u" + COPY,
            "unprimed-stream",
            "of %out",
        ),
        (
            "ascv.store_align %v, %out + %c32, %all\n"
            "%u = ascv.load_unalign_pre %out + %c4\n"
            "%r, %_ = ascv.load_unalign %out + %c4, %u : !ascv.reg<ui32>\n"
            "ascv.store_align %r, %x + %c640, %all",
            "missing-barrier",
            "store -> load",
        ),
        ("%r = ascv.load_align per_block %x + %c16" + COPY, "misaligned", "to 32 B"),
        ("%m = ascv.load_mask upsample %x + %c4", "misaligned", "to 16 B"),
        ("ascv.store_align first %v, %out + %c2, %all", "misaligned", "to 4 B"),
        ("ascv.store_align first %v, %out + %c2048, %all", "out-of-bounds", "byte 2,048"),
        ("ascv.store_interleave %v, %v, %out + %c1920, %all", "out-of-bounds", "byte 2,048"),
        ("%r = ascv.gather %x + %c4 index %lane, %all" + COPY, "misaligned", "to 32 B"),
        ("%r = ascv.gather %x + %c0 index %v, %all" + COPY, "out-of-bounds", "outside UB"),
        (
            "%r = ascv.gather %x + %c1920 index %lane, %all" + COPY,
            "out-of-bounds",
            "byte 2,048 of %x",
        ),
        ("%r = ascv.gather_blocks %x + %c0 index %lane, %all" + COPY, "misaligned", "an index"),
        (
            "%junk = ascv.load_align %x + %c2048 : !ascv.reg<ui32>\n"
            "%r = ascv.gather %x + %c0 index %junk, %all" + COPY,
            "out-of-bounds",
            "steers ascv.gather",
        ),
        ("ascv.scatter %v, %out + %c1920 index %lane, %all", "out-of-bounds", "byte 2,048"),
        ("ascv.scatter %v, %out + %c0 index %zeros, %all", "undefined", "different values"),
        (
            "ascv.scatter %v, %out + %c0 index %lane, %all\n"
            "%r = ascv.gather %out + %c0 index %zeros, %all" + COPY,
            "missing-barrier",
            "store -> load",
        ),
        ("%r = ascv.div %v, %zeros, %all" + COPY, "undefined", "divides by zero in lane 0"),
    ],
)
def test_planted_faults(body, rule, words):
    (finding,) = run_both_ways(module_of(PRELUDE + body), {"x": MEMORY, "out": 0}).findings()
    assert finding.rule == rule
    assert words in finding.message


@pytest.mark.parametrize(
    "body",
    [
        "%s = ascv.store_unalign %v, %out + %c16 count %c4, %empty",
        "ascv.scatter %zeros, %out + %c0 index %zeros, %all",
        "%one = ascv.create_mask b32 vl1\nascv.scatter %v, %out + %c0 index %zeros, %one",
        "%none = ascv.create_mask b32 none\n%r = ascv.gather %x + %c0 index %v, %none" + COPY,
    ],
    ids=["ends-on-a-block", "equal-values", "one-active-lane", "inactive-wild-indices"],
)
def test_near_misses(body):
    assert run_both_ways(module_of(PRELUDE + body), {"x": MEMORY, "out": 0}).findings() == []


@pytest.mark.parametrize(
    ("first", "then", "barriers"),
    [
        ("ascv.scatter %v, %out + %c0 index %lane, %all", "%r = ascv.load_align %out + %c256", 0),
        ("ascv.scatter %v, %out + %c32 index %lane, %all", "%r = ascv.load_align %out + %c256", 1),
        ("ascv.scatter %v, %out + %c0 index %v, %all", "%r = ascv.load_align %out + %c640", 1),
        (
            "ascv.store_align %v, %out + %c256, %all",
            "%r, %_ = ascv.load_deinterleave %out + %c0",
            1,
        ),
        ("ascv.store_align %v, %out + %c32, %all", "%r = ascv.load_align block %out + %c0", 0),
        (
            "%none = ascv.create_mask b8 none\nascv.store_align first %v, %out + %c4, %none",
            "%r = ascv.load_align %out + %c0",
            1,
        ),
        ("ascv.store_mask %all, %out + %c0", "%r = ascv.load_align %out + %c32", 0),
        (
            "%s = ascv.store_unalign %v, %out + %c0 count %c1, %empty\n"
            "ascv.store_unalign_post %out + %c4, %s",
            "%r = ascv.load_align broadcast %out + %c0",
            1,
        ),
        (
            "ascv.store_align %v, %out + %c256, %all\n%u = ascv.load_unalign_pre %out + %c4",
            "%r, %_ = ascv.load_unalign %out + %c4, %u",
            1,
        ),
    ],
)
def test_barriers_follow_each_footprint(first, then, barriers):
    module = module_of(f"{PRELUDE}{first}\n{then} : !ascv.reg<ui32>")
    ordered = api.compile(module, "asc-insert-barriers").module
    assert sum(op.name == "asc.barrier" for op in ordered.walk()) == barriers

"""Accesses that need gathers and scatters agree with NumPy's indexing, at both levels."""

import numpy as np
import pytest

from support import failures, kernel, ops_named, run_both_ways
from xasc import api

PIPELINE = "asc-insert-barriers,asc-lower-layouts,asc-lower-loops"
SHAPES = [
    ("i32", 1),
    ("i16", 1),
    ("i16", 2),
    ("i8", 1),
    ("i8", 2),
    ("i8", 4),
]
"""An element type, and the distance between elements in the register."""
LOADS = {1: "", 2: "unpack", 4: "unpack4"}
STORES = {1: "", 2: "pack", 4: "pack4"}


def geometry(element, spacing):
    width = int(element[1:]) // 8
    return width, 256 // width // spacing, f"b{8 * width * spacing}"


def numbers(element, *shape):
    return np.random.default_rng(0).integers(1, 127, shape).astype(f"int{element[1:]}")


def both_levels(module, arguments):
    """The output at each level. The lowered loops are Hardware Loops, and lint finds no fault."""
    compiled = api.compile(module, PIPELINE)
    assert compiled.remarks == []
    for each in (module, compiled.module):
        rules = {finding.rule for finding in api.lint(each).findings}
        assert rules <= {"bank-conflict"}
        run = run_both_ways(each, arguments)
        assert run.findings() == []
        yield run.outputs["out"].values


def loops(body, outer, inner, step):
    return f"""%outer = arith.constant {outer} : index
        %inner = arith.constant {inner} : index
        %step = arith.constant {step} : index
        scf.for %a = %c0 to %outer step %c1 {{
          scf.for %i = %c0 to %inner step %c1 {{
            %b = arith.muli %i, %step : index
            {body}
          }}
        }}"""


def tail_mask(total, width):
    return f"""%total = arith.constant {total} : index
        %left = arith.subi %total, %b : index
        %tail, %_ = ascv.update_mask {width} %left"""


@pytest.mark.parametrize(("element", "spacing"), SHAPES)
@pytest.mark.parametrize("by", ["gather", "scatter"])
def test_transposition(element, spacing, by):
    _, lanes, width = geometry(element, spacing)
    long, short, register = lanes + 32, 32, f"!ascv.reg<{element}>"
    along, across = "[%a, %b:]", "[%b:, %a]"
    source, target = (across, along) if by == "gather" else (along, across)
    shape = (long, short) if by == "gather" else (short, long)
    module = kernel(
        f"%x: memref<{shape[0]}x{shape[1]}x{element}, #asc.ub>, "
        f"%out: memref<{shape[1]}x{shape[0]}x{element}, #asc.ub>",
        loops(
            f"""{tail_mask(long, width)}
            %v = ascv.load {LOADS[spacing]} %x{source} : {register}
            ascv.store {STORES[spacing]} %v, %out{target}, %tail""",
            short,
            2,
            lanes,
        ),
    )
    x = numbers(element, *shape)
    for out in both_levels(module, {"x": x}):
        np.testing.assert_array_equal(out, x.T)


@pytest.mark.parametrize(("element", "spacing"), SHAPES)
@pytest.mark.parametrize(
    ("word", "count", "first"),
    [("every", 2, 0), ("every", 3, 2), ("repeat", 2, 0), ("repeat", 3, 0), ("repeat", 16, 5)],
)
def test_every_and_repeat(element, spacing, word, count, first):
    _, lanes, width = geometry(element, spacing)
    total = lanes + 32
    positions = np.arange(total)
    wanted = first + count * positions if word == "every" else (first + positions) // count
    columns = (wanted[-1] + 32) // 32 * 32
    module = kernel(
        f"%x: memref<2x{columns}x{element}, #asc.ub>, %out: memref<2x{total}x{element}, #asc.ub>",
        loops(
            f"""{tail_mask(total, width)}
            %scaled = arith.muli %b, %c{count if word == "every" else 1} : index
            %c = arith.addi %scaled, %c{first} : index
            %v = ascv.load {LOADS[spacing]} %x[%a, %c:] {word} {count} : !ascv.reg<{element}>
            ascv.store {STORES[spacing]} %v, %out[%a, %b:], %tail""",
            2,
            2,
            lanes,
        ),
    )
    x = numbers(element, 2, columns)
    for out in both_levels(module, {"x": x}):
        np.testing.assert_array_equal(out, x[:, wanted])


@pytest.mark.parametrize(("element", "spacing"), [("i16", 2), ("i8", 2), ("i8", 4)])
def test_a_gather_zeroes_the_gaps_and_a_scatter_skips_them(element, spacing):
    width, lanes, _ = geometry(element, spacing)
    module = kernel(
        f"%x: memref<{lanes}x32x{element}, #asc.ub>, "
        f"%out: memref<{256 // width}x32x{element}, #asc.ub>",
        f"""%v = ascv.load {LOADS[spacing]} %x[%c0:, %c3] : !ascv.reg<{element}>
        ascv.store %v, %out[%c0:, %c0], %all
        ascv.store {STORES[spacing]} %v, %out[%c0:, %c1], %all""",
    )
    x, expected = numbers(element, lanes, 32), np.full((256 // width, 32), -1)
    expected[:, 0], expected[::spacing, 0], expected[:lanes, 1] = 0, x[:, 3], x[:, 3]
    for out in both_levels(module, {"x": x, "out": -1}):
        np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(("element", "start"), [("i32", 0), ("i32", 3), ("i16", 8), ("i16", 1)])
def test_one_element_to_each_block(element, start):
    _, lanes, _ = geometry(element, 1)
    module = kernel(
        f"%x: memref<32x{element}, #asc.ub>, %out: memref<{lanes}x{element}, #asc.ub>",
        f"%v = ascv.load per_block %x[%c{start}] : !ascv.reg<{element}>\n"
        "ascv.store %v, %out[%c0], %all",
    )
    x = numbers(element, 32)
    for out in both_levels(module, {"x": x}):
        np.testing.assert_array_equal(out, x[start : start + 8].repeat(lanes // 8))


def test_a_run_time_pitch_takes_two_instructions_an_access_and_stays_in_ub():
    # 64 lanes of the widest pitch would reach far past UB.
    module = kernel(
        "%x: memref<?x?xf32, #asc.layout<[m <= 8, n <= 2048] (m:4*align8(n)), (align8(n):4)>, "
        "#asc.ub>, %out: memref<?x?xf32, #asc.layout<[n <= 2048, m <= 8] (n:32), (8:4)>, #asc.ub>, "
        "%m: index, %n: index",
        """%tail, %_ = ascv.update_mask b32 %m
        scf.for %c = %c0 to %n step %c1 {
          %v = ascv.load %x[%c0:, %c] : !reg
          ascv.store %v, %out[%c, %c0:], %tail
        }""",
    )
    for m, n in ((3, 5), (8, 2048)):
        x = np.arange(m * n, dtype=np.float32).reshape(m, n)
        for out in both_levels(module, {"x": x, "m": m, "n": n}):
            np.testing.assert_array_equal(out, x.T)
    (loop,) = ops_named(api.compile(module, PIPELINE).module, "ascv.loop")
    names = [op.name for op in loop.body.walk() if op.dialect_name() == "ascv"]
    assert names == ["ascv.adds", "ascv.bitcast", "ascv.gather", "ascv.store_align", "ascv.yield"]


@pytest.mark.parametrize(("element", "spacing"), [("i16", 1), ("i16", 2), ("i8", 4)])
def test_block_strided_accesses_under_a_run_time_mask(element, spacing):
    width, lanes, mask = geometry(element, spacing)
    block = 32 // width
    blocked = f"#asc.layout<(2:32), ({block}:{width}, {256 // block}:96)>"
    module = kernel(
        f"%x: memref<2x256x{element}, {blocked}, #asc.ub>, "
        f"%out: memref<2x256x{element}, {blocked}, #asc.ub>, %blocks: index",
        f"""%block = arith.constant {block} : index
        %lanes = arith.constant {lanes} : index
        %n = arith.muli %blocks, %block : index
        %trips = arith.ceildivui %n, %lanes : index
        scf.for %i = %c0 to %trips step %c1 {{
          %b = arith.muli %i, %lanes : index
          %left = arith.subi %n, %b : index
          %tail, %_ = ascv.update_mask {mask} %left
          %v = ascv.load {LOADS[spacing]} %x[%c1, %b:] : !ascv.reg<{element}>
          ascv.store {STORES[spacing]} %v, %out[%c1, %b:], %tail
        }}""",
        before=f"asc.assume %blocks in [0, {256 // block}]",
    )
    x = numbers(element, 2, 256)
    for out in both_levels(module, {"x": x, "out": 0, "blocks": 160 // block}):
        np.testing.assert_array_equal(out[1], np.where(np.arange(256) < 160, x[1], 0))


def test_padding_lessens_the_conflicts_of_a_gather():
    module = kernel(
        "%x: memref<64x64xf32, #asc.ub>, %out: memref<64x64xf32, #asc.ub>",
        """%n = arith.constant 64 : index
        scf.for %r = %c0 to %n step %c1 {
          %v = ascv.load %x[%r, %c0:] : !reg
          ascv.store %v, %tile[%r, %c0:], %all
        }
        scf.for %c = %c0 to %n step %c1 {
          %v = ascv.load %tile[%c0:, %c] : !reg
          ascv.store %v, %out[%c, %c0:], %all
        }""",
        before="%tile = asc.alloc : memref<64x64xf32, #asc.layout<(64:256), (64:4)>, #asc.ub>",
    )
    lost = []
    for pipeline in (PIPELINE, f"asc-pad-layout,{PIPELINE}"):
        report = api.check(module, pipeline)
        assert failures(report) == []
        lost.append(report.cases[0].statistics.bank_conflict_cycles)
    # All 64 words in one sub-bank, and then 8 in each of 8; either way 2 cycles are the least.
    assert lost == [64 * 62, 64 * 6]
    assert [finding.rule for finding in api.lint(module, PIPELINE).findings] == ["bank-conflict"]
    assert api.lint(module, f"asc-pad-layout,{PIPELINE}").findings == []


def test_a_start_that_adds_a_negative_argument():
    module = kernel(
        "%x: memref<64x24xf32, #asc.ub>, %out: memref<64xf32, #asc.ub>, %shift: index",
        """%c = arith.addi %shift, %c8 : index
        %v = ascv.load %x[%c0:, %c] : !reg
        ascv.store %v, %out[%c0], %all""",
    )
    x = np.arange(64 * 24, dtype=np.float32).reshape(64, 24)
    for out in both_levels(module, {"x": x, "shift": -3}):
        np.testing.assert_array_equal(out, x[:, 5])


def test_hoisted_indices_do_not_make_a_loop_spill():
    loads = "".join(
        f"""%k{k} = arith.constant {k} : index
        %v{k} = ascv.load %x[%b:, %k{k}] : !reg
        ascv.store %v{k}, %out[%k{k}, %b:], %all\n"""
        for k in range(7)
    )
    held = "".join(f"%h{k} = ascv.load %x[%c{k % 8}, %c0:] : !reg\n" for k in range(27))
    used = "".join(f"ascv.store first %h{k}, %out[%c7, %c0:], %all\n" for k in range(27))
    module = kernel(
        "%x: memref<128x8xf32, #asc.ub>, %out: memref<8x128xf32, #asc.ub>",
        held + loops(loads, 1, 2, 64) + used,
    )
    lowered = api.compile(module, "asc-lower-layouts").module
    assert "register-pressure" not in {each.rule for each in api.lint(lowered).findings}
    assert failures(api.check(module, PIPELINE)) == []

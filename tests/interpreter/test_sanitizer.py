"""One planted fault for each check, and the near misses that must pass."""

import numpy as np
import pytest

from support import columns, kernel, run_both_ways
from xasc import api

ARGUMENTS = f"{columns('x', 2)}, {columns('out', 2)}, %one: f32"
PRELUDE = """%ones = ascv.duplicate %one : !reg
%half = ascv.create_mask b32 half
"""
CONSTANTS = (0, 1, 2, 8, 16, 128, 256, 384, 512, 5000, 65536, 300000)


def findings(body, after="", x=0.0):
    module = kernel(
        ARGUMENTS, PRELUDE + body, "%minus = arith.constant -1 : index", after, CONSTANTS
    )
    return run_both_ways(module, {"one": 1} if x is None else {"x": x, "one": 1}).findings()


def only(found):
    (finding,) = found
    return finding.rule, finding.message


@pytest.mark.parametrize(
    ("body", "rule", "words"),
    [
        (
            "%v = ascv.load_align %x + %c16 : !reg",
            "misaligned",
            "byte 16 of %x is not aligned to 32 B",
        ),
        ("%v = ascv.load_align broadcast %x + %c2 : !reg", "misaligned", "not aligned to 4 B"),
        ("%v = ascv.load_align %x + %c300000 : !reg", "out-of-bounds", "outside UB"),
        ("ascv.store_align %ones, %x + %c384, %all", "out-of-bounds", "byte 512 of %x"),
        ("ascv.store %ones, %x[%c0:, %c2], %all", "out-of-bounds", "%x[0, 2]"),
        ("ascv.store %ones, %x[%c8:, %c0], %all", "out-of-bounds", "%x[64, 0]"),
        ("ascv.store_blocks %ones, %x + %c0 stride %c65536, %all", "field-range", "16 bits"),
        ("ascv.store_blocks %ones, %x + %c0 stride %c0, %all", "field-range", "stride 0"),
        ("%m, %rest = ascv.update_mask b32 %minus", "field-range", "uint32_t"),
        ("scf.for %i = %c0 to %c2 step %c0 {\n}", "field-range", "the step is 0"),
        (
            "scf.for %i = %c0 to %c8 step %c1 {\nascv.store %ones, %x[%c0:, %i], %all\n}",
            "out-of-bounds",
            "(at %i = 2)",
        ),
    ],
)
def test_faults_stop_the_run(body, rule, words):
    found_rule, message = only(findings(body))
    assert found_rule == rule
    assert words in message


@pytest.mark.parametrize(
    ("copy", "rule"),
    [
        (
            "asc.data_copy %x + %c16 to %out + %c0 bursts %c1 length %c1 src_gap %c0 dst_gap %c0",
            "misaligned",
        ),
        (
            "asc.data_copy %x + %c0 to %out + %c0 bursts %c2 length %c8 src_gap %c0 dst_gap %c1",
            "out-of-bounds",
        ),
        (
            "asc.data_copy %x + %c0 to %out + %c0 bursts %c5000 length %c1 src_gap %c0 dst_gap %c0",
            "field-range",
        ),
        (
            "asc.data_copy %x + %c0 to %x + %c128 bursts %c1 length %c8 src_gap %c0 dst_gap %c0",
            "overlap",
        ),
        ("asc.copy %x[%c0, %c1] to %out[%c0, %c0] size [%c8, %c2]", "out-of-bounds"),
    ],
)
def test_faulty_copies(copy, rule):
    assert only(findings("", copy))[0] == rule


def test_poison_is_reported_at_the_read_that_let_it_in():
    body = (
        "%v = ascv.load %x[%c0:, %c1] : !reg\n%w = ascv.exp %v, %all : !reg\n"
        "ascv.store %w, %out[%c0:, %c0], %all"
    )
    x = np.ma.array(np.zeros((64, 2)), mask=np.arange(128).reshape(64, 2) == 11)
    assert only(findings(body, x=x)) == (
        "uninitialised",
        "this load reads %x[5, 1], which nothing has written, and that reaches out[5, 0]",
    )


@pytest.mark.parametrize(
    ("use", "is_clean"),
    [
        ("ascv.store_align %v, %out + %c0, %half", True),
        ("%w = ascv.abs %v, %half : !reg\nascv.store_align %w, %out + %c0, %all", True),
        ("%w = ascv.select %v, %ones, %half : !reg\nascv.store_align %w, %out + %c0, %all", True),
        ("ascv.store_align %v, %out + %c0, %all", False),
        (
            "%m = ascv.compares gt %v, %one, %all\n"
            "%w = ascv.load_blocks %x + %c0 stride %c1, %m : !reg\n"
            "ascv.store_align %w, %out + %c0, %all",
            False,
        ),
        ("%m = ascv.compares gt %v, %one, %all\nascv.store_align %ones, %out + %c0, %m", False),
        (
            "%m = ascv.compares gt %v, %one, %all\n%w = ascv.abs %ones, %m : !reg\n"
            "ascv.store_align %w, %out + %c0, %all",
            False,
        ),
        (
            "%a, %b = ascv.deinterleave %v, %ones : !reg\nascv.store_align %a, %out + %c0, %half",
            False,
        ),
    ],
)
def test_lanes_that_leave_their_buffer_may_be_masked_away(use, is_clean):
    found = findings(f"%v = ascv.load_align %x + %c384 : !reg\n{use}")
    assert [finding.rule for finding in found] == ([] if is_clean else ["out-of-bounds"])


LOAD = "%v = ascv.load_align %x + %c0 : !reg\n"
STORE = "ascv.store_align %ones, %x + %c0, %all\n"
USE = "ascv.store_align %v, %out + %c0, %all"


@pytest.mark.parametrize(
    ("earlier", "later", "rest", "kind"),
    [
        (STORE, LOAD, USE, "store -> load"),
        (LOAD, STORE, USE, "load -> store"),
        (STORE, STORE, "", "store -> store"),
    ],
)
@pytest.mark.parametrize("barrier", [None, "store -> load", "load -> store", "store -> store"])
def test_only_the_right_barrier_orders_a_pair(earlier, later, rest, kind, barrier):
    found = findings(earlier + (f"asc.barrier {barrier}\n" if barrier else "") + later + rest)
    if barrier == kind:
        assert found == []
    else:
        assert only(found)[0] == "missing-barrier"
        assert f"`asc.barrier {kind}`" in only(found)[1]


def test_racing_lanes_may_be_masked_away():
    overtaking = "ascv.store_align %ones, %x + %c128, %half\n"
    assert findings(LOAD + overtaking + USE.replace("%all", "%half")) == []
    assert "reaches out[32, 0]" in only(findings(LOAD + overtaking + USE))[1]


def test_a_store_waits_for_the_load_of_its_own_trip_only():
    body = """scf.for %i = %c0 to %c2 step %c1 {
      %v = ascv.load_align %x + %c256 : !reg
      %at = arith.muli %i, %c256 : index
      ascv.store_align %v, %x + %at, %all
    }"""
    assert "load -> store" in only(findings(body))[1]


def test_a_logical_copy_leaves_padding_undefined():
    module = kernel(
        "%x: memref<64xf32, #asc.ub>, %out: memref<64xf32, #asc.ub>, %one: f32",
        "%v = ascv.load %padded[%c0] : !reg\nascv.store %v, %out[%c0], %all",
        before="""%padded = asc.alloc : memref<5xf32, #asc.layout<(64:4)>, #asc.ub>
        asc.vf {
          %all = ascv.create_mask b32 all
          %ones = ascv.duplicate %one : !reg
          ascv.store %ones, %padded[%c0], %all
        }
        asc.copy %x[%c0] to %padded[%c0] size [%c5]""",
    )
    assert "reaches out[5]" in only(api.run(module, arguments={"x": 0, "one": 1}).findings)[1]


def test_assumptions_are_checked():
    module = kernel("%s: f32", "", before="asc.assume %s in [0.5, inf]")
    assert api.run(module, arguments={"s": 0.5}).ok
    for value in (0.25, np.nan):
        assert only(api.run(module, arguments={"s": value}).findings)[0] == "assumption"


def test_buffers_that_overflow_ub_do_not_run():
    assert only(api.run(kernel(columns("x", 993), "")).findings)[0] == "ub-overflow"
    assert api.run(kernel(columns("x", 992), "")).ok


def test_the_sanitizer_can_be_switched_off():
    module = kernel(ARGUMENTS, PRELUDE + STORE + LOAD + USE)
    run = api.run(module, arguments={"one": 1}, sanitize=False)
    assert run.ok
    assert set(run.outputs["out"][:, 0]) == {1}


@pytest.mark.parametrize(
    ("stride", "write_cycles", "read_cycles"),
    [(1, 1, 1), (17, 1, 1), (2, 2, 1), (4, 4, 2), (8, 8, 4), (16, 8, 8)],
)
def test_bank_conflict_cycles(stride, write_cycles, read_cycles):
    for access, cycles in (
        ("ascv.store_blocks %ones, %x + %c0 stride %n, %all", write_cycles),
        ("%v = ascv.load_blocks %x + %c0 stride %n, %all : !reg", read_cycles),
    ):
        body = f"{PRELUDE}ascv.loop %i to %c3 {{\n{access}\n}}"
        module = kernel(f"{columns('x', 16)}, %one: f32, %n: index", body)
        run = run_both_ways(module, {"one": 1, "n": stride})
        assert run.statistics.bank_conflict_cycles == 3 * (cycles - 1)

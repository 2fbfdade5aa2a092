"""One planted fault for each check on pipes, cores and windows, and the near misses."""

import numpy as np
import pytest

from xasc import api

X = np.arange(256, dtype=np.float32)
CONSTANTS = (0, 1, 2, 3, 4, 5, 6, 8, 9, 12, 64, 65, 128, 256, 1024, 4096)
HEAD = (
    "func.func @f(%x: memref<256xf32>, %y: memref<256xf32>) { %minus = arith.constant -12 : index "
    + " ".join(f"%c{value} = arith.constant {value} : index" for value in CONSTANTS)
)
ALLOC = "%a = asc.alloc : memref<64xf32, #asc.ub> %b = asc.alloc : memref<64xf32, #asc.ub>"


def copy(source, destination, blocks=8):
    fields = f"bursts %c1 length %c{blocks} src_gap %c0 dst_gap %c0"
    return f"asc.data_copy {source} to {destination} {fields}"


def flag(pipes, id_=0):
    return f"asc.set_flag {pipes} %c{id_} asc.wait_flag {pipes} %c{id_}"


IN, OUT = copy("%x + %c0", "%a + %c0"), copy("%b + %c0", "%y + %c0")
A_OUT = copy("%a + %c0", "%y + %c0")
NEGATE = (
    "asc.vf { %all = ascv.create_mask b32 all %v = ascv.load_align %a + %c0 : !ascv.reg<f32> "
    "%w = ascv.neg %v, %all : !ascv.reg<f32> ascv.store_align %w, %b + %c0, %all }"
)
LOAD = "%e = memref.load %a[%c3] : memref<64xf32, #asc.ub>"


def run(*lines, allocs=ALLOC, **options):
    """The lines are numbered from 2."""
    text = "\n".join([f"{HEAD} {allocs}", *lines, "func.return }"])
    return api.run(api.parse_module(text), arguments={"x": X, "y": 0}, **options)


@pytest.mark.parametrize(
    ("lines", "rule", "line", "words"),
    [
        (
            [IN, NEGATE],
            "race",
            3,
            "reads byte 0 of %a, which the copy on line 2 writes, with no flag mte2 -> v",
        ),
        ([IN, flag("mte2 -> v"), NEGATE, OUT], "race", 5, "vector function on line 4 writes"),
        ([IN, flag("mte2 -> v"), NEGATE, IN], "race", 5, "line 4 reads, with no flag v -> mte2"),
        (
            [IN, copy("%x + %c0", "%a + %c64", 1)],
            "race",
            3,
            "byte 64 of %a, which the copy on line 2 writes, with no `asc.pipe_barrier mte2`",
        ),
        ([IN, "asc.pipe_barrier mte2", NEGATE], "race", 4, "line 2"),
        (
            ["asc.set_flag mte2 -> v %c0", IN, "asc.wait_flag mte2 -> v %c0", NEGATE],
            "race",
            5,
            "line 3",
        ),
        (
            [IN, flag("mte2 -> mte3"), A_OUT, copy("%y + %c4", "%b + %c0")],
            "race",
            5,
            "byte 4 of %y",
        ),
        (
            [IN, flag("mte2 -> v"), copy("%a + %c0", "%b + %c0"), NEGATE],
            "race",
            5,
            "pipe_barrier v",
        ),
        ([IN, LOAD], "race", 3, "byte 12 of %a"),
        (
            [IN, "asc.wait_flag mte2 -> v %c3"],
            "deadlock",
            3,
            "pipe v waits for flag mte2 -> v, id 3",
        ),
        (
            [
                "asc.wait_flag v -> mte2 %c0",
                "asc.wait_flag mte2 -> v %c1",
                "asc.set_flag mte2 -> v %c1 asc.set_flag v -> mte2 %c0",
            ],
            "deadlock",
            2,
            "while pipe v waits for flag mte2 -> v, id 1 on line 3",
        ),
        (["asc.wait_flag v -> s %c0", "asc.set_flag v -> s %c0"], "deadlock", 2, "pipe s"),
        (
            ["asc.wait_flag v -> mte3 %c0", "asc.pipe_barrier all", "asc.set_flag v -> mte3 %c0"],
            "deadlock",
            2,
            "pipe mte3",
        ),
        (
            ["asc.set_flag v -> mte3 %c0"] * 2,
            "flag-set-twice",
            3,
            "on line 2, with no wait between",
        ),
        ([flag("v -> mte3")] * 2, "flag-set-twice", 3, "the wait for that may not have run yet"),
        (["asc.set_flag v -> mte3 %c5"], "flag-left-set", 2, "flag v -> mte3, id 5"),
        (
            ["asc.launch %core to %c2 {", "asc.set_flag v -> mte3 %core }"],
            "flag-left-set",
            3,
            "id 0",
        ),
        (["asc.set_flag v -> mte3 %c6"], "field-range", 2, "ids 0..5"),
        (["asc.launch %core to %minus {}"], "field-range", 2, "takes -12 cores"),
        (["asc.launch %core to %c65 {}"], "field-range", 2, "the chip has 64"),
        (["%n = asc.bound %c9 in [1, 8]"], "assumption", 2, "%n is 9"),
        (
            ["%s = asc.alloc slot %c2 of 2 : memref<8xf32, #asc.ub>"],
            "out-of-bounds",
            2,
            "slots 0..1",
        ),
        (
            [
                "%s = asc.alloc(%c9) :",
                "memref<?xf32, #asc.layout<[n <= 64] (n:4) within 32>, #asc.ub>",
            ],
            "out-of-bounds",
            2,
            "takes 36 B with n = 9, and reserves 32 B",
        ),
        (
            [
                "%v = asc.view %x + %c1024 : memref<64xf32>",
                "asc.copy %v[%c0] to %a[%c0] size [%c1]",
            ],
            "out-of-bounds",
            3,
            "bytes 1,024..1,028 of %x",
        ),
        (
            [
                "%v = asc.view %x + %c0 (%c5) : memref<?xf32, #asc.layout<[n] (align8(n):4)>>",
                "asc.copy %v[%c0] to %a[%c0] size [%c6]",
            ],
            "out-of-bounds",
            3,
            "room for [5]",
        ),
        (
            [
                "%v = asc.view %y + %c0 (%c0) : memref<8xf32, #asc.layout<[p] (8:4*p)>>",
                "asc.copy %a[%c0] to %v[%c0] size [%c2]",
            ],
            "overlap",
            3,
            "elements of %v",
        ),
    ],
)
def test_faults(lines, rule, line, words):
    (finding,) = run(*lines).findings
    assert (finding.rule, finding.position.line) == (rule, line)
    assert words in finding.message


@pytest.mark.parametrize(
    "lines",
    [
        [IN, flag("mte2 -> v"), NEGATE, flag("v -> mte3"), OUT],
        [IN, "asc.pipe_barrier all", NEGATE, "asc.launch %core to %c0 {}", OUT],
        [IN, flag("mte2 -> s"), LOAD, NEGATE, flag("v -> mte2"), flag("mte2 -> mte3"), OUT],
        [
            IN,
            "asc.pipe_barrier mte2",
            IN,
            flag("mte2 -> v"),
            NEGATE,
            NEGATE,
            flag("v -> mte3"),
            OUT,
        ],
        [
            "asc.copy %x[%c0] to %a[%c0] size [%c64]",
            NEGATE,
            "asc.copy %b[%c0] to %y[%c0] size [%c64]",
        ],
        # Backwards: each pipe waits for what comes later in the program.
        [
            "asc.wait_flag v -> mte3 %c0",
            OUT,
            "asc.wait_flag mte2 -> v %c0",
            NEGATE,
            "asc.set_flag v -> mte3 %c0",
            IN,
            "asc.set_flag mte2 -> v %c0",
        ],
    ],
)
def test_ordered_programs(lines):
    result = run(*lines)
    assert result.findings == []
    np.testing.assert_array_equal(result.outputs["y"][:64], -X[:64])


def test_a_race_through_reused_memory():
    allocs = ALLOC.replace("%a = asc.alloc", "%a = asc.alloc at 0").replace(
        "alloc :", "alloc at 128 :"
    )
    lines = IN, flag("mte2 -> mte3"), A_OUT, copy("%x + %c0", "%b + %c0")
    (finding,) = run(*lines, allocs=allocs).findings
    assert "writes byte 0 of %b, which the copy on line 4 reads" in finding.message


def test_junk_lanes_beyond_a_buffer_do_not_race():
    load = "asc.vf { %v = ascv.load_align %a + %c128 : !ascv.reg<f32> }"
    assert run(copy("%x + %c0", "%b + %c0"), load).findings == []


@pytest.mark.parametrize(("stride", "races"), [(4, False), (3, True)])
def test_cores_race_even_at_the_logical_level(stride, races):
    findings = run(
        f"asc.launch %core to %c3 {{ {ALLOC} %at = arith.muli %core, %c{stride} : index",
        "asc.copy %x[%c0] to %a[%c0] size [%c4]",
        "asc.copy %a[%c0] to %y[%at] size [%c4] }",
        allocs="",
    ).findings
    words = "(at %core = 1) writes byte 12 of %y, which the copy on line 4 (at %core = 0) writes"
    assert [words in finding.message for finding in findings] == [True] * races


def test_a_race_with_a_copy_long_ago():
    each = "asc.data_copy_pad %a + %c0 to %z + %at bursts %c1 length %c4 src_gap %c0 dst_gap %c0"
    (finding,) = run(
        f"{IN} {flag('mte2 -> mte3')} %z = memref.alloc() : memref<1024xf32>",
        f"scf.for %at = %c0 to %c4096 step %c4 {{ {each} }}",
        each.replace("%at", "%c8"),
    ).findings
    assert "which the copy on line 3 (at %at = 8) writes" in finding.message


def test_without_the_sanitizer_only_a_deadlock_counts():
    assert run(IN, NEGATE, OUT, "asc.set_flag v -> s %c0", sanitize=False).findings == []
    assert run("asc.wait_flag v -> s %c0", sanitize=False).findings[0].rule == "deadlock"


def padded(fields):
    return run(
        "%seven = arith.constant 7.0 : f32",
        f"asc.data_copy_pad %x + %c4 to %a + %c0 bursts %c2 {fields}",
        flag("mte2 -> mte3"),
        copy("%a + %c0", "%y + %c0", 2),
    )


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("length %c12 src_gap %c4 dst_gap %c0", [1, 2, 3, 1, 1, 1, 1, 1, 5, 6, 7, 5, 5, 5, 5, 5]),
        ("length %c12 src_gap %minus dst_gap %c0", [1, 2, 3, 1, 1, 1, 1, 1] * 2),
        (
            "length %c8 src_gap %c0 dst_gap %c0 left %c1 right %c2 fill %seven",
            [7, 1, 2, 7, 7, 7, 7, 7, 7, 3, 4, 7, 7, 7, 7, 7],
        ),
    ],
)
def test_what_data_copy_pad_leaves_in_a_block(fields, expected):
    result = padded(fields)
    assert result.findings == []
    assert result.outputs["y"][:16].tolist() == expected


@pytest.mark.parametrize(
    ("fields", "rule", "words"),
    [
        ("length %c8 src_gap %c0 dst_gap %c0 left %c0 right %c1", "uninitialised", "y[2]"),
        ("length %c6 src_gap %c0 dst_gap %c0", "field-range", "whole 4-byte elements"),
        ("length %c8 src_gap %minus dst_gap %c0", "field-range", "src_gap is -12"),
        ("length %c8 src_gap %c0 dst_gap %c0 left %c9 right %c0", "field-range", "takes 0..8"),
        ("length %c4 src_gap %c0 dst_gap %c8", "out-of-bounds", "bytes 0..320 of %a"),
    ],
)
def test_data_copy_pad_faults(fields, rule, words):
    (finding,) = padded(fields).findings
    assert finding.rule == rule
    assert words in finding.message


@pytest.mark.parametrize(
    ("allocs", "lines", "rules"),
    [
        (ALLOC, [IN, NEGATE], ["missing-flag"]),
        (ALLOC, [IN, flag("mte2 -> v"), NEGATE], []),
        (ALLOC.replace("asc.alloc", "asc.alloc at 0"), [NEGATE], ["buffer-overlap"]),
        (ALLOC.replace("asc.alloc", "asc.alloc at 0"), [IN, flag("mte2 -> mte3"), OUT], []),
    ],
)
def test_lint(allocs, lines, rules):
    module = api.parse_module("\n".join([f"{HEAD} {allocs}", *lines, "func.return }"]))
    assert [finding.rule for finding in api.lint(module).findings] == rules

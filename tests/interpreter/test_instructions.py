"""Lane, mask and edge behaviour of each instruction."""

import re

import numpy as np
import pytest

from support import ROOT, bits, kernel
from xasc import api
from xasc.dialects import ascv
from xasc.dialects.asc import ASC
from xasc.frontend.mlir import entry_function
from xasc.interpreter.engine import Engine

INF, NAN, TINY = np.inf, np.nan, 1e-40
DTYPES = {"f32": np.float32, "f16": np.float16, "i32": np.int32, "i16": np.int16, "i8": np.int8}


def evaluate(body, a=(), b=(), s=0, element="f32", result=None):
    """The lanes of `%r`, given registers `%a` and `%b` that start with these values, and `%s`."""
    result = result or element
    lanes, out_lanes = (256 // np.dtype(DTYPES[e]).itemsize for e in (element, result))
    module = kernel(
        f"%x: memref<2x{lanes}x{element}, #asc.ub>, %out: "
        f"memref<{out_lanes}x{result}, #asc.ub>, %s: {element}",
        f"%a = ascv.load %x[%c0, %c0] : !ascv.reg<{element}>\n"
        f"%b = ascv.load %x[%c1, %c0] : !ascv.reg<{element}>\n"
        f"{body} : !ascv.reg<{result}>\nascv.store %r, %out[%c0], %all",
    )
    x = np.ones((2, lanes), DTYPES[element])
    x[0, : len(a)], x[1, : len(b)] = a, b
    run = api.run(module, arguments={"x": x, "s": s})
    assert run.findings == []
    return run.outputs["out"]


def assert_lanes(got, expected):
    got, expected = got[: len(expected)], np.array(expected, got.dtype)
    np.testing.assert_array_equal(got, expected)
    np.testing.assert_array_equal(bits(got[got == 0]), bits(expected[got == 0]))


@pytest.mark.parametrize(
    ("op", "a", "b", "expected"),
    [
        (
            "add %a, %b",
            [1, TINY, INF, -0.0],
            [2, TINY, -INF, -0.0],
            [3, 2 * np.float32(TINY), NAN, -0.0],
        ),
        ("sub %a, %b", [1, 5], [2, 5], [-1, 0.0]),
        ("mul %a, %b", [3, 0, -1], [2, INF, 0], [6, NAN, -0.0]),
        (
            "div %a, %b",
            [1, 1, TINY, 1e-30, 0],
            [4, -TINY, TINY, 1e10, 0],
            [0.25, -INF, NAN, 0, NAN],
        ),
        ("max %a, %b", [1, NAN, 1, -0.0, 0.0], [2, 1, NAN, 0.0, -0.0], [2, NAN, NAN, 0.0, 0.0]),
        ("min %a, %b", [1, NAN, 1, -0.0, 0.0], [2, 1, NAN, 0.0, -0.0], [1, NAN, NAN, -0.0, -0.0]),
        ("adds %a, %s", [1], [], [3]),
        ("muls %a, %s", [3, -3e38], [], [6, -INF]),
        ("maxs %a, %s", [1, 3, NAN], [], [2, 3, NAN]),
        ("mins %a, %s", [1, 3, NAN], [], [1, 2, NAN]),
        ("abs %a", [-1, -0.0], [], [1, 0.0]),
        ("neg %a", [1, 0.0], [], [-1, -0.0]),
        ("exp %a", [0, 1, -INF, -90, 89, NAN], [], [1, np.e, 0, 0, INF, NAN]),
        ("exp_sub %a, %b", [3, -INF], [2, 0], [np.e, 0]),
        ("ln %a", [1, 0, -0.0, TINY, -1], [], [0, -INF, -INF, -INF, NAN]),
        ("sqrt %a", [4, -0.0, TINY, -1], [], [2, -0.0, 0, NAN]),
        ("mul_add_dst %a, %b, %b", [-1], [1 + 2**-12], [2**-11 + 2**-24]),
    ],
)
def test_float_lanes(op, a, b, expected):
    assert_lanes(evaluate(f"%r = ascv.{op}, %all", a, b, s=2), expected)
    zeroed = evaluate(f"%none = ascv.create_mask b32 none\n%r = ascv.{op}, %none", a, b, s=2)
    assert not bits(zeroed).any()


def test_integers_wrap():
    assert_lanes(evaluate("%r = ascv.add %a, %b, %all", [127], [1], element="i8"), [-128])
    assert_lanes(evaluate("%r = ascv.abs %a, %all", [-(2**15)], element="i16"), [-(2**15)])
    assert_lanes(evaluate("%r = ascv.arange %s", s=126, element="i8"), [126, 127, -128])


@pytest.mark.parametrize(
    ("predicate", "holds"),
    [
        ("eq", "01001"),
        ("ne", "10110"),
        ("lt", "10000"),
        ("le", "11001"),
        ("gt", "00100"),
        ("ge", "01101"),
    ],
)
def test_compare(predicate, holds):
    body = (
        f"%m = ascv.compare {predicate} %a, %b, %all\n%ones = ascv.duplicate %s : !reg\n"
        "%r = ascv.abs %ones, %m"
    )
    assert_lanes(
        evaluate(body, [1, 2, 3, NAN, -0.0], [2, 2, 2, NAN, 0.0], s=1), list(map(int, holds))
    )


def test_select_zeroes_nothing_and_compare_clears_inactive_lanes():
    body = (
        "%two = ascv.create_mask b32 vl2\n%m = ascv.compares gt %a, %s, %two\n"
        "%r = ascv.select %a, %b, %m"
    )
    assert_lanes(evaluate(body, [5, -5, 5], [7, 8, 9]), [5, 8, 9])


@pytest.mark.parametrize(
    ("mask", "active"),
    [
        ("%m = ascv.create_mask b32 all", range(0, 128, 2)),
        ("%m = ascv.create_mask b8 vl8", range(4)),
        ("%m = ascv.create_mask b16 quarter", range(32)),
        ("%m, %rest = ascv.update_mask b16 %c5", range(5)),
        (
            "%n = arith.constant 130 : index\n%first, %rest = ascv.update_mask b16 %n\n"
            "%m, %none = ascv.update_mask b16 %rest",
            range(2),
        ),
    ],
)
def test_one_mask_bit_governs_one_byte(mask, active):
    assert np.flatnonzero(
        evaluate(f"{mask}\n%r = ascv.abs %a, %m", element="f16")
    ).tolist() == list(active)


def test_cast_lanes():
    tie = 1 + 2**-11
    assert_lanes(evaluate("%r = ascv.cast %a, %all", [tie, 3], result="f16"), [1, 0, 3, 0])
    assert_lanes(
        evaluate("%r = ascv.cast round %a, %all odd", [tie, 3], result="f16"), [0, 1 + 2**-10, 0, 3]
    )
    assert_lanes(
        evaluate("%r = ascv.cast %a, %all odd", [1, 2, 3, 4], element="f16", result="f32"), [2, 4]
    )
    # The mask governs source lanes, so a b32 mask hides every odd one.
    body = "%m = ascv.create_mask b32 all\n%r = ascv.cast %a, %m odd"
    assert not evaluate(body, element="f16", result="f32").any()


@pytest.mark.parametrize(
    ("op", "results", "expected"),
    [
        ("deinterleave", "%r, %_", np.arange(0, 128, 2)),
        ("deinterleave", "%_, %r", np.arange(1, 128, 2)),
        ("interleave", "%r, %_", np.add.outer(np.arange(32), [0, 64]).ravel()),
        ("interleave", "%_, %r", np.add.outer(np.arange(32, 64), [0, 64]).ravel()),
    ],
)
def test_shuffles(op, results, expected):
    assert_lanes(evaluate(f"{results} = ascv.{op} %a, %b", range(64), range(64, 128)), expected)


def test_load_modes():
    a = np.arange(1, 129)
    assert_lanes(
        evaluate("%r = ascv.load_align unpack %x + %c0", a, element="f16"), [1, 0, 2, 0, 3]
    )
    assert set(evaluate("%r = ascv.load_align broadcast %x + %c6", a, element="f16")) == {4}
    # A block with one active lane is read whole, and the others are zeroed.
    body = (
        "%n = arith.constant 17 : index\n%m, %_ = ascv.update_mask b16 %n\n"
        "%r = ascv.load_blocks %x + %c0 stride %c3, %m"
    )
    assert_lanes(evaluate(body, a, element="f16"), [*range(1, 17), *range(49, 65), *[0] * 96])


def test_store_modes_leave_inactive_lanes_alone():
    module = kernel(
        "%x: memref<128xf16, #asc.ub>, %packed: memref<64xf16, #asc.ub>, %spaced: "
        "memref<4x16xf16, #asc.ub>",
        """%a = ascv.load_align %x + %c0 : !ascv.reg<f16>
        %three = ascv.create_mask b32 vl3
        ascv.store_align pack %a, %packed + %c0, %three
        // The other six blocks would lie outside the buffer, and are not touched.
        %two_blocks = ascv.create_mask b16 vl32
        ascv.store_blocks %a, %spaced + %c0 stride %c3, %two_blocks""",
    )
    run = api.run(module, arguments={"x": np.arange(128), "packed": -1, "spaced": -1})
    assert_lanes(run.outputs["packed"], [0, 2, 4, -1])
    assert run.outputs["spaced"][:, 0].tolist() == [0, -1, -1, 16]


def test_a_hardware_loop_counts_past_32767():
    module = kernel(
        "%out: memref<64xi32, #asc.ub>, %n: index, %zero: i32",
        """%zeros = ascv.duplicate %zero : !ascv.reg<i32>
        %most = ascv.loop %i to %n iter_args(%m = %zeros) {
          %word = arith.index_cast %i : index to i32
          %splat = ascv.duplicate %word : !ascv.reg<i32>
          %greater = ascv.max %m, %splat, %all : !ascv.reg<i32>
          ascv.yield %greater
        }
        ascv.store %most, %out[%c0], %all""",
    )
    assert set(api.run(module, arguments={"n": 65535, "zero": 0}).outputs["out"]) == {65534}
    (finding,) = api.run(module, arguments={"n": 65536, "zero": 0}).findings
    assert finding.rule == "field-range"


@pytest.mark.parametrize(("dialect", "files"), [(ascv.ASCV, "ascv_ops"), (ASC, "asc_*ops")])
def test_every_op_round_trips_has_semantics_and_is_documented(dialect, files):
    modules = [api.load(path) for path in (ROOT / "tests" / "dialects").glob(f"{files}.mlir")]
    for module in modules:
        Engine(entry_function(module))  # Refuses an op without semantics.
    names = {op.name for op in dialect.operations}
    assert names <= {op.name for module in modules for op in module.walk()}
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert names <= set(re.findall(r"\w+\.\w+", manual))
    assert [op.name for op in dialect.operations if not op.__doc__] == []

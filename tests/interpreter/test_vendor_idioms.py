"""Sequences and test vectors that the vendor publishes (docs/hardware.md names the sources)."""

import ml_dtypes
import numpy as np
import pytest
from vector_harness import assert_same_bits, execute, rows_of

from support import kernel, run_both_ways
from xasc import api

RNG = np.random.default_rng(0)
A, B = (RNG.normal(size=(1, 64)).astype(np.float32) for _ in range(2))
HALF, WORD = "!ascv.reg<f16>", "!ascv.reg<ui16>"


def outputs(module, **arguments):
    assert api.lint(module).findings == []
    run = run_both_ways(module, arguments)
    assert run.findings() == []
    return {name: output.values for name, output in run.outputs.items()}


def from_bits(*words):
    return "f32", rows_of(words, "ui32").view(np.float32)


@pytest.mark.parametrize(
    ("op", "a", "b", "expected"),
    [
        ("div %a, %b", 0x3F800000, 0x8036A794, 0xFF800000),
        ("div subnormal %a, %b", 0x3F800000, 0x8036A794, 0xFF15E301),
        ("div exact %a, %b", 0x3F800000, 0x8036A794, 0xFF800000),
        ("div %a, %b", 0x0014440B, 0x0053E3CF, 0x7FFFFFFF),
        ("div exact_subnormal %a, %b", 0x0014440B, 0x0053E3CF, 0x3E775FBC),
        ("sqrt %a", 0x00776672, 0, 0),
        ("sqrt exact_subnormal %a", 0x00776672, 0, 0x1FF7402B),
        ("sqrt fast_inverse %a", 0x00776672, 0, 0x1FF7402B),
    ],
)
def test_subnormal_vectors(op, a, b, expected):
    got = execute(f"%r = ascv.{op}, %all : $", "f32", a=from_bits(a), b=from_bits(b))
    assert_same_bits(got[0, :1], from_bits(expected)[1][0, :1])


@pytest.mark.parametrize(
    ("op", "a", "expected"), [("exp", -90, np.exp(-90)), ("ln", 2.0**-140, -140 * np.log(2))]
)
def test_exp_and_ln_can_keep_subnormals(op, a, expected):
    got = execute(f"%r = ascv.{op} subnormal %a, %all : $", "f32", a=("f32", rows_of([a], "f32")))
    assert_same_bits(got[0, :1], [expected])


def test_widening_from_memory_and_back():
    module = kernel(
        "%x: memref<64xf16, #asc.ub>, %out: memref<64xf16, #asc.ub>",
        f"""%h = ascv.load_align unpack %x + %c0 : {HALF}
        %wide = ascv.cast %h, %all : !reg
        %square = ascv.mul %wide, %wide, %all : !reg
        %narrow = ascv.cast %square, %all : {HALF}
        ascv.store_align pack %narrow, %out + %c0, %all""",
    )
    x = A[0].astype(np.float16)
    assert_same_bits(outputs(module, x=x)["out"], x.astype(np.float32) ** 2)


@pytest.mark.parametrize(
    ("results", "expected"), [("%r, %_", np.hstack((A, B))), ("%_, %r", np.zeros(128))]
)
def test_two_registers_side_by_side(results, expected):
    body = f"""%x = ascv.cast %a, %all : $
        %y = ascv.cast %b, %all : $
        {results} = ascv.deinterleave %x, %y : $"""
    assert_same_bits(execute(body, "f16", a=("f32", A), b=("f32", B)), expected)


def test_even_and_odd_halves_joined_by_or():
    body = f"""%x = ascv.cast %a, %all : $
        %y = ascv.cast %b, %all odd : $
        %p = ascv.bitcast %x : {WORD}
        %q = ascv.bitcast %y : {WORD}
        %m = ascv.create_mask b16 all
        %both = ascv.or %p, %q, %m : {WORD}
        %r = ascv.bitcast %both : $"""
    assert_same_bits(execute(body, "f16", a=("f32", A), b=("f32", B)), np.dstack((A, B)))


def test_a_row_statistic_through_a_store_stream():
    module = kernel(
        "%x: memref<11x64xf32, #asc.ub>, %peak: memref<11xf32, #asc.ub>, "
        "%out: memref<11x64xf32, #asc.ub>",
        """%empty = ascv.empty_stream
        %open = ascv.loop %r to %c11 iter_args(%stream = %empty) {
          %row = arith.muli %r, %c256 : index
          %at = arith.muli %r, %c4 : index
          %v = ascv.load_align %x + %row : !reg
          %most = ascv.reduce max %v, %all : !reg
          %next = ascv.store_unalign %most, %peak + %at count %c1, %stream
          ascv.yield %next
        }
        ascv.store_unalign_post %peak + %c44, %open
        asc.barrier store -> load
        ascv.loop %r to %c11 {
          %row = arith.muli %r, %c256 : index
          %at = arith.muli %r, %c4 : index
          %v = ascv.load_align %x + %row : !reg
          %most = ascv.load_align broadcast %peak + %at : !reg
          %d = ascv.sub %v, %most, %all : !reg
          ascv.store_align %d, %out + %row, %all
        }""",
        constants=(1, 4, 11, 44, 256),
    )
    x = RNG.normal(size=(11, 64)).astype(np.float32)
    assert_same_bits(outputs(module, x=x)["out"], x - x.max(axis=1, keepdims=True))


def test_scores_masked_by_boolean_bytes():
    module = kernel(
        "%x: memref<64xf32, #asc.ub>, %hide: memref<64xi1, #asc.ub>",
        """%lowest = arith.constant 0xFF7FFFFF : f32
        %fill = ascv.duplicate %lowest : !reg
        %m = ascv.load_mask downsample %hide + %c0
        %v = ascv.load_align %x + %c0 : !reg
        %r = ascv.select %fill, %v, %m : !reg
        ascv.store_align %r, %x + %c0, %all""",
    )
    expected = np.where(B[0] > 0, np.finfo(np.float32).min, A[0])
    assert_same_bits(outputs(module, x=A[0], hide=B[0] > 0)["x"], expected)


def test_mx_quantisation():
    constants = {"field": 0x7F80, "k": 0x0400, "top": 0x7F00, "seven": 7}
    halves = "".join(
        f"""%{half}_bf16 = ascv.bitcast %{half} : !ascv.reg<bf16>
        %{half}_scaled = ascv.mul %{half}_bf16, %factor, %all : !ascv.reg<bf16>\n"""
        for half in ("even", "odd")
    )
    quarters = "".join(
        f"""%wide{i} = ascv.cast %{source}, %all {flag} : !reg\n"""
        for i, (source, flag) in enumerate((s, f) for s in ("low", "high") for f in ("", "odd"))
    )
    stores = "".join(
        f"""%byte{i} = ascv.cast %part{i}, %all sat : !ascv.reg<f8E4M3FN>
        ascv.store_align pack4 %byte{i}, %out + %c{64 * i}, %all\n"""
        for i in range(4)
    )
    module = kernel(
        "%x: memref<256xbf16, #asc.ub>, %scales: memref<8xui8, #asc.ub>, "
        "%out: memref<256xui8, #asc.ub>",
        "".join(
            f"%{name}_s = arith.constant {value} : i16\n"
            f"%{name} = ascv.duplicate %{name}_s : {WORD}\n"
            for name, value in constants.items()
        )
        + f"""%eight = ascv.create_mask b16 vl8
        %even, %odd = ascv.load_deinterleave %x + %c0 : {WORD}
        %e0 = ascv.and %even, %field, %all : {WORD}
        %e1 = ascv.and %odd, %field, %all : {WORD}
        %e01 = ascv.max %e0, %e1, %all : {WORD}
        %e = ascv.reduce_block max %e01, %all : {WORD}
        %floor = ascv.max %e, %k, %all : {WORD}
        %s = ascv.sub %floor, %k, %all : {WORD}
        %code = ascv.shift_rights %s, %seven_s, %all : {WORD}
        %bytes = ascv.bitcast %code : !ascv.reg<ui8>
        ascv.store_align pack %bytes, %scales + %c0, %eight
        %inverse = ascv.sub %top, %s, %all : {WORD}
        ascv.store_align %inverse, %inverses + %c0, %eight
        asc.barrier store -> load
        %factor = ascv.load_align per_block %inverses + %c0 : !ascv.reg<bf16>
        {halves}
        %low, %high = ascv.interleave %even_scaled, %odd_scaled : !ascv.reg<bf16>
        {quarters}
        %part0, %part1 = ascv.interleave %wide0, %wide1 : !reg
        %part2, %part3 = ascv.interleave %wide2, %wide3 : !reg
        {stores}""",
        before="%inverses = asc.alloc : memref<8xui16, #asc.ub>",
        constants=(0, 64, 128, 192),
    )
    x = (RNG.normal(size=(8, 32)) * 10.0 ** np.arange(-4, 4)[:, None]).astype(ml_dtypes.bfloat16)
    exponent = np.floor(np.log2(np.abs(x.astype(float)).max(axis=1, keepdims=True))) - 8
    got = outputs(module, x=x.ravel())
    assert_same_bits(got["scales"], exponent + 127)
    expected = (x.astype(float) / 2**exponent).clip(-448, 448).astype(ml_dtypes.float8_e4m3fn)
    assert_same_bits(got["out"], expected.view(np.uint8))

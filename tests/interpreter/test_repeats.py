"""The `ascm` instructions against NumPy, and a planted fault for each of their checks."""

import numpy as np
import pytest
from ascm_harness import ascm_kernel, run_ascm

X, Y = (np.random.default_rng(seed).uniform(0.5, 4, 256).astype(np.float32) for seed in (0, 1))
SCALARS = """%s = arith.constant 2.0 : f32 %k = arith.constant 4 : i32
%odd = arith.constant 0xAAAAAAAAAAAAAAAA : i64 %none = arith.constant 0 : i64""".replace("\n", " ")
D, A, B, T = (f"%{name} + %c0" for name in ("out", "x", "y", "t"))
DENSE, FENCE = "[%c1, %c8]", "\nasc.pipe_barrier v\n"


def run(body, x=X):
    buffers = dict.fromkeys(("x", "y", "out"), "256xf32")
    module = ascm_kernel(body, f"{SCALARS} %t = asc.alloc : memref<256xf32, #asc.ub>", **buffers)
    return run_ascm(module, x=x, y=Y, out=np.ones(256))


def rows(values, length):
    return values.reshape(-1, length)


@pytest.mark.parametrize(
    ("name", "sources", "want"),
    [
        ("abs", A, X),
        ("relu", A, X),
        ("exp", A, np.exp(X)),
        ("ln", A, np.log(X)),
        ("sqrt", A, np.sqrt(X)),
        ("add", f"{A}, {B}", X + Y),
        ("sub", f"{A}, {B}", X - Y),
        ("mul", f"{A}, {B}", X * Y),
        ("div", f"{A}, {B}", X / Y),
        ("max", f"{A}, {B}", np.maximum(X, Y)),
        ("min", f"{A}, {B}", np.minimum(X, Y)),
        ("mul_add_dst", f"{A}, {B}", X * Y + 1),
        ("fused_mul_add", f"{A}, {B}", X + Y),
        ("adds", f"{A}, %s", X + 2),
        ("muls", f"{A}, %s", X * 2),
        ("maxs", f"{A}, %s", np.maximum(X, 2)),
        ("mins", f"{A}, %s", np.minimum(X, 2)),
        ("axpy", f"{A}, %s", X * 2 + 1),
        ("duplicate", "%s", np.full(256, 2)),
        ("ramp", "%s", np.arange(256) + 2),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_count_takes_that_many_elements(name, sources, want):
    result = run(f"ascm.{name} {D}, {sources} count %c203 : f32")
    assert result.findings() == []
    np.testing.assert_allclose(result.outputs["out"].values, [*want[:203], *[1] * 53], rtol=3e-7)


@pytest.mark.parametrize(
    ("body", "want"),
    [
        (
            f"ascm.brcb {T} {DENSE}, {B} repeats %c1 : f32{FENCE}"
            f"ascm.sub {D} {DENSE}, {A} {DENSE}, {T} [%c0, %c1] repeats %c4 mask %c64 : f32",
            rows(X, 64) - Y[:4, None],
        ),
        (
            f"ascm.copy {D} {DENSE}, {A} [%c2, %c1] repeats %c2 bits %odd, %none : f32",
            np.where(np.arange(8) % 2, X[:128].reshape(8, 2, 8).transpose(1, 0, 2), 1),
        ),
        (
            f"ascm.add {D} [%c1, %c0], {A} {DENSE}, {D} [%c1, %c0] repeats %c4 mask %c5 : f32",
            rows(X, 64).sum(axis=0)[:5] + 1,
        ),
        (
            f"ascm.reduce_repeat sum {D} [%c1], {A} {DENSE} repeats %c4 mask %c50 : f32",
            rows(X, 64)[:, :50].sum(axis=1),
        ),
        (
            f"ascm.reduce_block max {D} [%c1], {A} {DENSE} repeats %c1 mask %c10 : f32",
            [X[:8].max(), X[8:10].max()],
        ),
        (
            f"ascm.compare lt {T}, {A} {DENSE}, {B} {DENSE} repeats %c4 : f32{FENCE}"
            f"ascm.not {T}, {T} count %c16 : i16{FENCE}"
            f"ascm.select {D}, {T}, {A}, {B} count %c256 : f32",
            np.maximum(X, Y),
        ),
        (
            f"ascm.cast rint {T}, {A} count %c99 : f32 to f16{FENCE}"
            f"ascm.cast {D}, {T} count %c99 : f16 to f32",
            X[:99].astype(np.float16),
        ),
        (f"ascm.cast floor {D}, {A} count %c99 : f32 to f32", np.floor(X[:99])),
        (
            f"ascm.ramp {T}, %k count %c9 : i32{FENCE}"
            f"ascm.shift_left {T}, {T}, %k count %c9 : i32{FENCE}"
            f"ascm.gather {D}, {A}, {T} count %c9 : f32",
            X[16:52:4],
        ),
        (
            f"ascm.transpose {D}, {A} count %c256 : i16",
            rows(X[:128].view(np.int16), 16).T.copy().view(np.float32),
        ),
    ],
    ids=lambda each: "",
)
def test_strides_masks_and_moves(body, want):
    result, want = run(body), np.ravel(want)
    assert result.findings() == []
    got = result.outputs["out"].values
    np.testing.assert_allclose(got, [*want, *[1] * (256 - len(want))], rtol=3e-7)


@pytest.mark.parametrize(
    ("body", "rule", "words"),
    [
        (f"ascm.abs {D}, {T} count %c8 : f32", "uninitialised", "byte 0 of %t"),
        (f"ascm.abs {D}, %x + %c992 count %c9 : f32", "out-of-bounds", "byte 1,024 of %x"),
        (f"ascm.abs %out + %c992, {A} count %c9 : f32", "out-of-bounds", "byte 1,024 of %out"),
        (f"ascm.abs {T}, %x + %minus32 count %c9 : f32", "out-of-bounds", "byte -32 of %x"),
        (f"ascm.abs {D}, %x + %c16 count %c8 : f32", "misaligned", "not aligned to 32 B"),
        (f"ascm.abs {D} {DENSE}, {A} {DENSE} repeats %c256 mask %c1 : f32", "field-range", "256"),
        (f"ascm.abs {D} {DENSE}, {A} {DENSE} repeats %c1 mask %c65 : f32", "field-range", "mask"),
        (
            f"ascm.abs {D} {DENSE}, {A} {DENSE} repeats %c1 bits %odd, %odd : f32",
            "field-range",
            "last lane",
        ),
        (
            f"ascm.abs {D} [%c0, %c8], {A} {DENSE} repeats %c1 mask %c64 : f32",
            "field-range",
            "block stride",
        ),
        (
            f"ascm.abs {D} {DENSE}, {A} [%c1, %c256] repeats %c1 mask %c64 : f32",
            "field-range",
            "repeat stride",
        ),
        (f"ascm.abs %x + %c32, {A} count %c64 : f32", "overlap", "do not coincide"),
        (f"ascm.abs %x + %c256, {A} count %c128 : f32", "overlap", "an earlier repeat"),
        (
            f"ascm.add {D} [%c1, %c0], {D} [%c1, %c0], {A} {DENSE} repeats %c2 mask %c8 : f32",
            "overlap",
            "an earlier repeat",
        ),
        *(
            (f"ascm.abs {T}, {A} count %c8 : f32\n{second} count %c8 : f32", "missing-barrier", how)
            for second, how in (
                (
                    f"ascm.abs {D}, {T}",
                    "reads byte 0 of %t, which the instruction on line 1 writes",
                ),
                (
                    f"ascm.abs {A}, {B}",
                    "writes byte 0 of %x, which the instruction on line 1 reads",
                ),
                (f"ascm.abs {T}, {B}", "writes byte 0 of %t"),
            )
        ),
    ],
    ids=lambda each: each[:20],
)
def test_a_planted_fault_is_found(body, rule, words):
    (finding,) = run(body).findings()
    assert finding.rule == rule
    assert words in finding.message


@pytest.mark.parametrize(("count", "rules"), [(5, []), (6, ["uninitialised"])])
def test_a_junk_lane_spoils_only_its_own_bit(count, rules):
    body = (
        f"ascm.compare_scalar gt {T}, {A} {DENSE}, %s repeats %c1 : f32{FENCE}"
        f"ascm.and {T}, {T}, {T} count %c4 : i16{FENCE}"
        f"ascm.select_scalar {D}, {T}, {B}, %s count %c{count} : f32"
    )
    result = run(body, np.ma.masked_array(X, np.arange(256) >= 5))
    assert [each.rule for each in result.findings()] == rules


def test_instructions_and_bank_conflicts_are_counted():
    body = f"ascm.copy {D} {DENSE}, {A} [%c16, %c1] repeats %c3 mask %c16 : f32"
    statistics = run(body).statistics
    assert (statistics.vector_instructions, statistics.bank_conflict_cycles) == (1, 3)

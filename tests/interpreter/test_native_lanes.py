"""Each instruction that touches no memory, in both engines."""

import platform
import re
from itertools import product

import numpy as np
import pytest
from native_harness import calls, on_both
from vector_harness import dtype

from support import kernel


def edge_values(element):
    type_ = dtype(element)
    if type_.kind in "iu":
        limits = np.iinfo(type_)
        return np.array([0, 1, -1, 7, -100, limits.min, limits.max, 2**24 + 1]).astype(type_)
    sizes = [0, 1e-45, 1e-40, 2.0**-126, 3 / 2**25, 9 / 2**25, 6.1e-5, 0.3, 1, 1 + 2.0**-11]
    sizes += [1 + 2.0**-8, 3, 87.33654, 87.33655, 88.72283, 88.72284, 65504, 65520, 3.4e38, np.inf]
    with np.errstate(over="ignore"):
        return np.array([*sizes, *np.negative(sizes), np.nan]).astype(type_)


def each_of(names, operands):
    return [f"%r = ascv.{name} {operands}, %m : $" for name in names.split()]


ARITHMETIC = each_of("add mul max min sub", "%a, %b")
CASTS = [
    f"%h = ascv.cast {how} : !ascv.reg<{half}>\n%r = ascv.cast %h, %all{odd} : $"
    for half in ("f16", "bf16")
    for how, odd in (("rint %a, %m", ""), ("round %a, %m", ""), ("round %a, %m sat odd", " odd"))
]
MASKS = [
    f"%x = ascv.compare {relation} %sound, %b, %all\n%y = ascv.mask_{logic}, %m\n"
    "%r = ascv.select %a, %b, %y : $"
    for relation, logic in (("lt", "not %x"), ("ne", "and %x, %m"), ("ge", "xor %x, %m"))
]
ROUNDED = [*each_of("exp ln", "%a"), *each_of("mul_add_dst mul_dst_add", "%a, %b, %a"), *CASTS]
SHIFTS = [
    "%h = arith.constant 63 : i32\n%x = ascv.duplicate %h : $\n%y = ascv.and %b, %x, %all : $\n"
    f"%f = arith.constant {count} : i16\n%r = ascv.shift_{name} %a, {by}, %m : $"
    for name, by, count in (
        ("left", "%y", 0),
        ("right", "%y", 0),
        ("lefts", "%f", 32),
        ("rights", "%f", 5),
    )
]
TABLES = {
    "f32": [
        *ARITHMETIC,
        *ROUNDED,
        *MASKS,
        *each_of("div exp_sub", "%a, %b"),
        *each_of("sqrt neg abs relu not", "%a"),
        *each_of("adds muls maxs mins", "%a, %k"),
        *each_of("axpy", "%a, %b, %k"),
        *each_of("duplicate_masked", "%a"),
        *each_of("reduce reduce_block", "sum %a"),
        *each_of("reduce", "max %a"),
        "%r, %_ = ascv.interleave %a, %b : $",
        "%_, %r = ascv.deinterleave %a, %b : $",
        "%r = ascv.arange %k : $",
        "%x = ascv.load_mask upsample %p + %at\n%r = ascv.select %b, %sound, %x : $",
        "%x = ascv.compare eq %a, %b, %m\n%r = ascv.select %b, %sound, %x : $",
        "%x = ascv.compares gt %a, %k, %m\n%r = ascv.add %b, %b, %x : $",
    ],
    "f16": [*ARITHMETIC, *each_of("div", "%a, %b"), *each_of("reduce", "min %a"), MASKS[0]],
    "bf16": ARITHMETIC,
    "i32": [
        *ARITHMETIC,
        *each_of("and or xor", "%a, %b"),
        *each_of("neg abs", "%a"),
        "%f = ascv.cast rint %a, %m : !reg\n%r = ascv.bitcast %f : $",
        MASKS[2],
        *SHIFTS,
        "%x = ascv.mask_from_bits %a\n%r = ascv.select %b, %sound, %x : $",
        "%h = ascv.pack high %a : !ascv.reg<ui16>\n%f = ascv.unpack high %h : !ascv.reg<ui32>\n"
        "%r = ascv.bitcast %f : $",
    ],
    "ui16": [*each_of("max min", "%a, %b"), MASKS[0]],
}


def check_table(element, table, processor=None):
    """Each op meets every pair of edge values and random bits, under masks of all lengths."""
    type_, rng = dtype(element), np.random.default_rng(0)
    rows, lanes = 64, 256 // type_.itemsize
    inputs = rng.integers(256, size=(2, rows * 256), dtype=np.uint8).view(type_)
    pairs = np.array(list(product(edge_values(element), repeat=2))).T
    inputs[:, : pairs.shape[1]] = pairs
    inputs[:, -8 * lanes :] = (
        (10 * rng.standard_normal((2, 8 * lanes)))
        .astype(int if type_.kind in "iu" else float)
        .astype(type_)
    )
    body = ""
    for number, text in enumerate(table):
        text += f"\nascv.store_align %r, %out{number} + %at, %all\n"
        for name in ("r", "h", "x", "y", "f", "_"):
            text = re.sub(rf"%{name}\b", f"%{name}{number}", text)
        body += text
    names = ["p", "q", "twin", *(f"out{number}" for number in range(len(table)))]
    module = kernel(
        ", ".join(f"%{name}: memref<{8 * lanes}x{element}, #asc.ub>" for name in names)
        + ", %n: index, %k: f32",
        f"""%m, %left = ascv.update_mask b{8 * type_.itemsize} %n
        ascv.loop %trip to %c8 {{
          %at = arith.muli %trip, %c256 : index
          %a = ascv.load_align %p + %at : $
          %sound = ascv.load_align %twin + %at : $
          %b = ascv.load_align %q + %at : $
          {body}
        }}""".replace("$", f"!ascv.reg<{element}>"),
        constants=(8, 256),
    )
    parts = inputs.reshape(2, -1, 8 * lanes).swapaxes(0, 1)
    cases = [{"p": p, "q": q, "twin": p, "n": lanes, "k": 1.5} for p, q in parts]
    cases += [cases[0] | {"n": n, "k": -0.0} for n in (0, 13)]
    with_poison = np.ma.array(parts[-1, 0], mask=rng.random(8 * lanes) < 0.05)
    cases.append(cases[0] | {"p": with_poison, "n": 40})
    runs = on_both(module, *cases, processor=processor)
    return [calls(run, "native") for run in runs]


@pytest.mark.parametrize("element", TABLES)
def test_edge_cases_of_each_op(element):
    assert all(check_table(element, TABLES[element]))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86-64 processor")
def test_without_avx_fma_or_f16c():
    assert all(check_table("f32", ROUNDED[:3] + CASTS[2:4], ("x86-64", "")))

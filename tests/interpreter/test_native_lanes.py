"""Each instruction that touches no memory, in both engines.

With XASC_FUZZ set, each meets every type and variant that it has, on more values.
"""

import platform
import random
import re
from itertools import chain, product
from typing import NamedTuple

import numpy as np
import pytest
from native_harness import calls, on_both
from vector_harness import dtype

from support import LONG_RUN, kernel
from xasc.dialects import ascv
from xasc.dialects.ascv.types import LANE_TYPES, SIGNED

ROWS = 16
PLAIN_X86 = ("x86-64", "")

OPERANDS = {
    "add sub mul div max min exp_sub abs_sub and or xor select move_merging": ["%a, %b, %m"],
    "compare exp_sub_widen": ["%a, %b, %m"],
    "adds muls maxs mins compares muls_cast": ["%a, %k, %m"],
    "abs neg relu not truncate exp ln sqrt cast squeeze": ["%a, %m"],
    "reduce reduce_block reduce_pairs": ["%a, %m"],
    "mul_add_dst mul_dst_add merging": ["%c, %a, %b, %m"],
    "axpy": ["%a, %b, %k, %m"],
    "shift_left shift_right": ["%a, %counts, %m"],
    "shift_lefts shift_rights": ["%a, %count, %m"],
    "interleave deinterleave": ["%a, %b"],
    "pack unpack move bitcast": ["%a"],
    "mask_from_bits": ["%a", "%a part 13"],
    "gather_lanes": ["%a, %places"],
    "duplicate arange": ["%k"],
    "duplicate_masked": ["%a, %m", "%k, %m"],
    "duplicate_merging": ["%b, %a, %m", "%b, %k, %m"],
    "undefined create_mask": [""],
    "update_mask": ["%n"],
    "mask_and mask_or mask_xor mask_select": ["%x, %y, %m", "%x, %thirds, %all"],
    "mask_not mask_move": ["%x, %m", "%thirds, %all"],
    "mask_pack mask_unpack": ["%x"],
    "mask_interleave mask_deinterleave": ["%x, %y"],
}
TABLE = {f"ascv.{name}": each for names, each in OPERANDS.items() for name in names.split()}
OPS = {op.name: op for op in ascv.ASCV.operations}
TYPES = {str(each).removeprefix("!ascv."): each for each in LANE_TYPES}
NAMES = {type_: name for name, type_ in TYPES.items()}


class Case(NamedTuple):
    op: str
    words: str
    operands: str
    element: str
    result: str
    """The type of its lanes, or `mask`."""


def register(name):
    return "!ascv.mask" if name == "mask" else f"!ascv.reg<{TYPES[name]}>"


def results_of(op, element, words):
    """The result types, each with the flags that it may have. There are none for a wrong case."""
    name, type_, bits = op.name.removeprefix("ascv."), TYPES[element], 8 * dtype(element).itemsize
    word, sign = words[-1] if words else "", "i" if type_ in SIGNED else "ui"
    if name == "cast":
        return [
            (NAMES[result], sat + position)
            for (source, result), how in ascv.CASTS.items()
            if source == type_ and word in (how.roundings or ("rint",))
            for sat in ("", " sat")[: 1 + how.may_saturate]
            for position in ("", " odd", " lane2", " lane3")[: how.ratio]
        ]
    if name in ("muls_cast", "exp_sub_widen"):
        return [("f16" if element == "f32" else "f32", flag) for flag in ("", " odd")]
    if issubclass(op, ascv.ApproximateOperation) and word != "intrinsic":
        return [(element, "")] * (element == "f32" or (element, word) == ("f16", "subnormal"))
    if name == "create_mask" and word[:2] == "vl" and int(word[2:]) * int(words[0][1:]) > 2048:
        return []
    results = {
        "pack": [f"ui{bits // 2}"],
        "unpack": [f"{sign}{2 * bits}"],
        "bitcast": ["ui8", "i16", "i32"],
        "undefined": [element, "mask"],
    }.get(name, ["mask" if op.FIXED_RESULTS else element])
    if word == "sum" and element in ("i16", "ui16"):
        results = [f"{sign}32"]
    return [(each, "") for each in results]


def every_case(op):
    on_any_type = op in (ascv.CastOp, ascv.BitcastOp, ascv.UndefinedOp)
    elements = LANE_TYPES if on_any_type else getattr(op, "ELEMENTS", [ascv.ui8])
    choices = product(elements, product(*(each.choices for each in op.KEYWORDS)), TABLE[op.name])
    return [
        Case(op.name, " ".join(words), operands + flags, NAMES[element], result)
        for element, words, operands in choices
        for result, flags in results_of(op, NAMES[element], words)
    ]


def traits_of(case):
    """What a short run must meet at least once."""
    if case.op == "ascv.cast":
        kinds = dtype(case.element).kind in "iu", dtype(case.result).kind in "iu"
        return {(case.element, case.result, "sat" in case.operands), (*kinds, case.words)}
    if case.op == "ascv.create_mask":
        return {case.words.split()[0]}
    family = case.element if case.element in ("f32", "f16") else ""
    if case.op in (
        "ascv.div",
        "ascv.exp",
        "ascv.ln",
        "ascv.max",
        "ascv.mul_add_dst",
        "ascv.reduce",
    ):
        family = case.element, case.words == "subnormal"
    elif not issubclass(OPS[case.op], ascv.LanewiseOperation) or family == "f16":
        family = None
    return {(case.op, each) for each in (family, case.words, case.operands, case.result == "mask")}


def chosen_cases():
    cases = [case for name in TABLE for case in every_case(OPS[name])]
    if LONG_RUN:
        return cases
    random.Random(0).shuffle(cases)
    met, chosen = set(), []
    for case in cases:
        if not (traits := traits_of(case)) <= met:
            met |= traits
            chosen.append(case)
    return chosen


CASES = chosen_cases()


def edge_values(element):
    type_ = dtype(element)
    if type_.kind in "iu":
        limits = np.iinfo(type_)
        values = [0, 1, -1, 7, -100, 255, 256, 2049, 2**15, 2**16, 2**24 + 1, -(2**24) - 3]
        return np.array([*values, limits.min, limits.max]).astype(type_)
    sizes = [0, 1e-45, 1e-40, 2.0**-126, 35 / 2**25, 101 / 2**25, 6.1e-5, 0.3, 0.5, 1, 1 + 2.0**-11]
    sizes += [1 + 2.0**-8, 2.5, 87.33654, 87.33655, 88.72283, 88.72284, 103.9, 464, 65504, 65520]
    sizes += [2.0**31, 3.4e38, np.inf]
    return np.array([*sizes, *np.negative(sizes), np.nan]).astype(type_)


@np.errstate(all="ignore")
def operand_values(element, rng):
    """Three operands, in sets of `ROWS` registers: every pair of edge values, numbers short enough
    to be ties, and random bits. The first meets all the bits of a byte, or in a long run of two."""
    type_ = dtype(element)
    count = ROWS * 256 // type_.itemsize
    edges = edge_values(element)
    pairs = np.array(list(product(edges, repeat=2)), type_).T
    pairs = np.vstack((pairs, rng.choice(edges, (1, pairs.shape[1]))))
    shape = (3, count * (16 if LONG_RUN else 1))
    bits = rng.integers(1, 14, shape)
    short = np.rint(rng.uniform(-1, 1, shape) * 2.0**bits) * 2.0 ** (
        rng.integers(-18, 36, shape) - bits
    )
    parts = [pairs, short, 10 * rng.standard_normal(shape)]
    parts = [each.astype(int) if type_.kind in "iu" else each for each in parts]
    noise = rng.integers(256, size=(3, 2**17 if LONG_RUN else ROWS * 256), dtype=np.uint8)
    noise = noise.view(type_)
    if type_.itemsize <= (2 if LONG_RUN else 1):
        noise[0] = np.arange(noise.shape[1]).astype(f"u{type_.itemsize}").view(type_)
    values = np.hstack([*(each.astype(type_) for each in parts), noise])
    values = values[:, np.arange(-(-values.shape[1] // count) * count) % values.shape[1]]
    return values.reshape(3, -1, count).swapaxes(0, 1)


def text_of(case, number):
    """A mask is shown by a byte for each bit."""
    op, shown = OPS[case.op], []
    names = [f"%r{number}_{at}" for at in range(len(op.get_irdl_definition().results))]
    type_ = "" if op.FIXED_RESULTS else f" : {register(case.result)}"
    lines = [f"{', '.join(names)} = {case.op} {case.words} {case.operands}{type_}"]
    for name in names[: 1 if op is ascv.UpdateMaskOp else 2]:
        element = case.result if case.result in ("f32", "f16", "bf16") else "ui8"
        shown.append(
            f"{name}_out: memref<{ROWS * 256 // dtype(element).itemsize}x{element}, #asc.ub>"
        )
        value = name
        if case.result == "mask":
            lines.append(
                f"{(value := f'{name}_bits')} = ascv.select %ones, %zeros, {name} : !bytes"
            )
        lines.append(f"ascv.store_align {value}, {name}_out + %at, %all")
    return "\n".join(lines), shown


def module_of(element, cases):
    texts, outputs = zip(*map(text_of, cases, range(len(cases))), strict=True)
    bits, scalar = 8 * dtype(element).itemsize, ascv.RegisterType(TYPES[element]).scalar_type
    loaded = dict.fromkeys("abc", element) | {"counts": f"i{bits}", "places": f"ui{bits}"}
    lines = [f"%{x} = ascv.load_align %in_{x} + %at : {register(of)}" for x, of in loaded.items()]
    for name in "mxy":
        lines.append(f"%{name}_bytes = ascv.load_align %in_{name} + %at : !bytes")
        lines.append(f"%{name} = ascv.compare ne %{name}_bytes, %zeros, %all")
    used = set(re.findall(r"%(\w+)", " ".join(texts)))
    lines = [each for each in lines if re.match("%([a-z]+)", each)[1] in used]
    inputs = [f"%in_{name}: memref<{ROWS * 256}xui8, #asc.ub>" for name in (*loaded, *"mxy")]
    body = "\n".join((*lines, *texts))
    return kernel(
        ", ".join((*inputs, *chain(*outputs), f"%k: {scalar}, %count: i16, %n: index")),
        f"""%thirds = ascv.create_mask b8 m3
        %zeros = ascv.duplicate %zero : !bytes
        %ones = ascv.not %zeros, %all : !bytes
        ascv.loop %trip to %c{ROWS} {{
          %at = arith.muli %trip, %c256 : index
          {body}
        }}""".replace("!bytes", register("ui8")),
        before="%zero = arith.constant 0 : i8",
        constants=(ROWS, 256),
    )


def argument_sets(element):
    """All values with every lane active, and then some under masks from empty to full, without
    poison and with it."""
    rng, size, lane_bytes = np.random.default_rng(0), ROWS * 256, dtype(element).itemsize
    values, sets = operand_values(element, rng), []
    scalars = [1, 0, -3, 100] if dtype(element).kind in "iu" else [1.5, -0.0, np.inf, 0.3]
    if element == "f8E8M0FNU":
        scalars = [1, 2, 0.5, 4]
    for number, operands in enumerate([*values, values[0], values[-2], values[-1]]):
        counts = rng.integers(-2, 8 * lane_bytes + 3, size // lane_bytes).astype(f"i{lane_bytes}")
        inputs = dict(zip("abc", operands, strict=True))
        inputs |= {"counts": counts, "places": rng.integers(256, size=size, dtype=np.uint8)}
        density = np.linspace(0, 1, ROWS).repeat(256) if number >= len(values) else 1
        inputs |= {"m": rng.random(size) < density, "x": rng.random(size) < 0.5}
        inputs |= {"y": rng.random(size) < 0.5}
        arguments = {}
        for name, array in inputs.items():
            share = rng.choice([0, 0.002, 0.1], ROWS).repeat(256) * (number > len(values))
            octets = np.ascontiguousarray(array).view(np.uint8)
            arguments[f"in_{name}"] = np.ma.array(octets, mask=rng.random(size) < share)
        count, n = [5, 0, 8 * lane_bytes, 300, -256][number % 5], [0, 13, 64, 200, 999][number % 5]
        sets.append(arguments | {"k": scalars[number % 4], "count": count, "n": n})
    return sets


def check(element, cases, processor=None):
    assert cases
    sets = argument_sets(element)
    for first in range(0, len(cases), 40):
        module = module_of(element, cases[first : first + 40])
        runs = on_both(module, *sets, processor=processor)
        assert sum(calls(run, "native") for run in runs) == len(sets)


def test_every_op_that_touches_no_memory_is_met():
    others = (ascv.AccessOperation, ascv.LoopOp, ascv.YieldOp, ascv.EmptyStreamOp)
    free = {name for name, op in OPS.items() if not issubclass(op, others)}
    assert {case.op for case in CASES} == free
    pairs = {(TYPES[each.element], TYPES[each.result]) for each in CASES if each.op == "ascv.cast"}
    assert pairs == set(ascv.CASTS)


@pytest.mark.parametrize("element", TYPES)
def test_edge_cases_of_each_op(element):
    check(element, [case for case in CASES if case.element == element])


def test_casts_under_masks_that_are_known_when_compiling():
    check(
        "f16",
        [
            Case("ascv.cast", "", f"%a, {mask}{position}", "f16", result)
            for mask, position, result in (
                ("%all", " odd", "f32"),
                ("%thirds", " odd", "f32"),
                ("%thirds", "", "i8"),
            )
        ],
    )


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86-64 processor")
@pytest.mark.parametrize("element", TYPES if LONG_RUN else ["f32", "f16"])
def test_without_avx_fma_or_f16c(element):
    cases = [case for case in CASES if case.element == element]
    if not LONG_RUN:
        ops = (
            ("ascv.exp", "ascv.mul_add_dst", "ascv.muls_cast") if element == "f32" else ["ascv.max"]
        )
        cases = list({case.op: case for case in cases if case.op in ops}.values())
    check(element, cases, PLAIN_X86)

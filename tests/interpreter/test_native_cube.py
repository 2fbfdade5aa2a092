"""The cube's instructions in both engines, on any fields."""

from itertools import product

import ml_dtypes
import numpy as np
import pytest
from native_harness import CHIPS, fuzz, is_far, open_kernel, some
from vector_harness import DTYPES

from xasc.dialects import asc

NEW, OLD = CHIPS
SCALE = "f8E8M0FNU"
TYPES = {**DTYPES, SCALE: ml_dtypes.float8_e8m0fnu}
PLAIN, FP8 = ("f16", "i8", "f32", "bf16"), ("f8E4M3FN", "f8E5M2")
SIZE_BYTES = 16384
FENCE = "\nasc.pipe_barrier all\n"
WINDOW = (
    "first_row $first_row first_column $first_column rows $rows columns $columns "
    "src_pitch $src_pitch dst_pitch $dst_pitch"
)
MATRIX = "rows $rows columns $columns src_pitch $src_pitch dst_pitch $dst_pitch"
LINE = "repeats $repeats src_stride $stride dst_gap $gap"


def count_of(element):
    return SIZE_BYTES // np.dtype(TYPES[element]).itemsize


def type_of(element, space="", count=None):
    return f"memref<{count or count_of(element)}x{element}{space and ', #asc.'}{space}>"


def in_l1(name, element):
    """`%{name}1` gets all of `%{name}`."""
    return (
        f"%{name}1 = asc.alloc : {type_of(element, 'l1')}\n"
        f"asc.data_copy %{name} + #0 to %{name}1 + #0 bursts #1 length #512 src_gap #0 dst_gap #0"
        f"{FENCE}"
    )


def in_l0(chip, name, element, space):
    load, fields = "load_fractals", "repeats #32 src_stride #1 dst_gap #0"
    if chip == NEW:
        load = "load_scales" if element == SCALE else "load_data"
        fields = "first_row #0 first_column #0 rows #32 columns #1 src_pitch #1 dst_pitch #1"
    count = 1024 if element == SCALE else None
    return (
        f"{in_l1(name, element)}%{name}0 = asc.alloc : {type_of(element, space, count)}\n"
        f"asc.{load} %{name}1 + #0 to %{name}0 + #0 {fields}{FENCE}"
    )


def on_cube(chip, body, more="", **inputs):
    arguments = [f"%{name}: {type_of(element)}" for name, element in inputs.items()]
    return open_kernel(
        chip, ", ".join(arguments) + more, f"asc.launch cube %core to #1 {{\n{body}\n}}"
    )


def contents(dice, poison=0.3, **inputs):
    return {name: dice.noise(count_of(x), TYPES[x], poison) for name, x in inputs.items()}


LOADS = [
    *product([NEW], ["nd_to_nz"], (*PLAIN, FP8[0], SCALE), ("", "transposed")),
    *product([OLD], ["nd_to_nz"], PLAIN, [""]),
    *product([NEW], ["load_data"], (*PLAIN, FP8[1]), ("", "transposed")),
    *product([OLD], ["load_fractals"], PLAIN, [""]),
    *product([OLD], ["load_fractals"], ("f16", "bf16"), ["transposed"]),
    *product([OLD], ["load_squares"], ("i8", "f32"), ["fractal_gap $inner"]),
    (NEW, "load_scales", SCALE, ""),
    *product(CHIPS, ("fill", "data_copy"), ["f16"], [""]),
]


@pytest.mark.parametrize(("chip", "name", "element", "options"), some(LOADS, 3))
def test_loads(chip, name, element, options):
    width, is_load = np.dtype(TYPES[element]).itemsize, name.startswith("load")
    space = {"load_scales": "l0a_mx"}.get(name, "l0b" if is_load else "l1")
    fields = {
        "nd_to_nz": MATRIX,
        "load_fractals": LINE,
        "load_squares": LINE,
        "data_copy": "bursts $rows length $columns src_gap $stride dst_gap $gap",
    }.get(name, WINDOW)
    step = f"asc.{name} %x{'1' * is_load} + $from to %y + $to {fields} {options}"
    if name == "fill":
        step = "asc.fill %y + $to blocks $rows"
    target = type_of(element, space, 4096 if name == "load_scales" else None)
    body = f"%y = asc.alloc : {target}\n{in_l1('x', element) * is_load}{step}"

    def draw(dice):
        case = {"from": dice.below(40, 32), "to": dice.below(6, 512)}
        case |= {field: dice.below(3) for field in ("first_row", "first_column", "stride", "gap")}
        case |= {field: dice.pick(0, 1, 2, 2, 3, 4, 4) for field in ("rows", "columns", "repeats")}
        case |= {"src_pitch": dice.below(6), "dst_pitch": dice.randint(2, 8)}
        if name == "nd_to_nz":
            case |= {"from": dice.below(99, width), "to": dice.below(99, 32)}
            case |= {"rows": dice.below(40), "columns": dice.below(70)}
            case |= {"src_pitch": dice.randint(1, 80), "dst_pitch": dice.randint(30, 45)}
        return case | {"inner": dice.below(6)} | contents(dice, x=element)

    fuzz(on_cube(chip, body, x=element), draw, spaces={space: np.uint8})


def factors(chip, left, right, total):
    return (
        f"{in_l0(chip, 'a', left, 'l0a')}{in_l0(chip, 'b', right, 'l0b')}"
        f"%c0 = asc.alloc : {type_of(total, 'l0c')}\n"
    )


SCALED = "scales %s0, %t0"
PRODUCTS = [
    *((NEW, *pair, SCALED) for pair in (("i8", "i8"), *product(FP8, FP8))),
    *((NEW, x, x, flags) for x in PLAIN for flags in ("", "no_gemv")),
    *((OLD, x, x, flags) for x in PLAIN for flags in ("", "k_align")),
]


@pytest.mark.parametrize(("chip", "left", "right", "options"), some(PRODUCTS, 6))
def test_products(chip, left, right, options):
    inputs, is_mx = {"a": left, "b": right}, options == SCALED
    total = "i32" if left == "i8" and not is_mx else "f32"
    body = factors(chip, left, right, total)
    if is_mx:
        inputs |= {"s": SCALE, "t": SCALE}
        body += in_l0(chip, "s", SCALE, "l0a_mx") + in_l0(chip, "t", SCALE, "l0b_mx")
    scales, flags = (options, "") if is_mx else ("", options)
    body += (
        f"asc.mmad %a0 + #0, %b0 + #0 to %c0 + #0 m #48 n #48 k #64 {scales}{FENCE}"
        "asc.mmad %a0 + $left, %b0 + $right to %c0 + $to m $m n $n k $k "
        f"{scales} accumulate %adds {flags}"
    )

    def draw(dice):
        case = {side: dice.below(4, 512) for side in ("left", "right")}
        case |= {axis: dice.pick(1, 16, 32, dice.below(49), dice.below(49)) for axis in "mn"}
        case |= {"k": dice.below(3, 64) if is_mx else dice.below(70), "to": dice.below(4, 1024)}
        # Sums of these are exact, and so the same in any order.
        for name, data in contents(dice, 0.15, **inputs).items():
            case[name] = data
            if inputs[name] != "i8":
                values = (0.5, 1, 2) if inputs[name] == SCALE else (-3, -0.0, 0, 0.5, 1, 14)
                data.data[:] = np.random.default_rng(dice.getrandbits(9)).choice(values, data.size)
        return case | {"adds": dice.random() < 0.5}

    fuzz(on_cube(chip, body, ", %adds: i1", **inputs), draw, spaces={"l0c": TYPES[total]})


DRAINS = [
    *product(CHIPS, ("f32", "f16", "bf16", "i32"), ["gm"], ("", "relu", "atomic", "relu atomic")),
    *product([NEW], ("f32", "f16", "bf16", "i32"), ["ub"], ("", "relu second")),
    *product([NEW], ("f32", "i32"), ["ub"], ("dual_rows", "dual_columns")),
    *product(CHIPS, ["f32"], ["gm"], ("unit_flag", "unit_flag keep_full")),
]


@pytest.mark.parametrize(("chip", "element", "space", "flags"), some(DRAINS, 9))
def test_drains(chip, element, space, flags):
    factor, total = ("i8", "i32") if element == "i32" else ("f32", "f32")
    width, has_flags = np.dtype(TYPES[element]).itemsize, "unit_flag" in flags
    body = factors(chip, factor, factor, total)
    body += "asc.mmad %a0 + #0, %b0 + #0 to %c0 + #0 m #48 n #64 k #1"
    body += " unit_flag %yes\n" if has_flags else FENCE
    body += f"%u = asc.alloc : {type_of(element, 'ub')}\n" if space == "ub" else ""
    body += f"asc.fixpipe %c0 + $from to %{'u' if space == 'ub' else 'y'} + $to {MATRIX} {flags}"
    if "keep_full" in flags:
        body += (
            f"{FENCE}asc.fixpipe %c0 + #0 to %y + #0 rows #48 columns #64 src_pitch #48 "
            "dst_pitch #64 unit_flag"
        )
    body += "\nasc.vector_cores %half {}" * (space == "ub")
    inputs = {"a": factor, "b": factor, "y": element}
    module = on_cube(chip, "%yes = arith.constant true\n" + body, **inputs)

    def draw(dice):
        step = width if space == "gm" else 32
        case = {"from": dice.below(20, 64), "to": dice.below(40, step), "src_pitch": dice.below(60)}
        case |= {"rows": dice.below(20, 2), "columns": dice.pick(32, 64, dice.below(65))}
        case["dst_pitch"] = dice.pick(64, 80, dice.randint(30, 90))
        if has_flags and dice.random() < 0.8:
            case |= {"from": 0, "rows": dice.randint(33, 48), "src_pitch": 48}
            case["columns"] = dice.randint(49, 64)
        return case | contents(dice, **inputs)

    spaces = ("ub", "second ub")[: 1 + ("dual" in flags or "second" in flags)] * (space == "ub")
    fuzz(
        module,
        draw,
        may_give_up=lambda case: has_flags and is_far(case),
        spaces=dict.fromkeys(spaces, TYPES[element]),
    )


def test_every_queued_instruction_has_its_variants():
    met = {"mmad", "fixpipe", "data_copy_pad", *(each[1] for each in LOADS)}
    queued = {op.name for op in asc.ASC.operations if issubclass(op, asc.QueuedOperation)}
    assert queued - {"asc.copy", "asc.matmul"} == {f"asc.{name}" for name in met}

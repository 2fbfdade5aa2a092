"""Loads, stores and scalars in both engines, on any offsets and masks."""

from itertools import product

import numpy as np
import pytest
from native_harness import WILD, calls, fuzz, is_far, on_both, open_kernel, some
from vector_harness import dtype

from xasc.dialects import ascv

SIZE = 2048
BUFFERS = ", ".join(f"%{name}: memref<{SIZE}xui8, #asc.ub>" for name in ("x", "y", "out"))
BUFFERS += ", %bits: memref<32xui8, #asc.ub>, %places: memref<256xui8, #asc.ub>"
ANY = (8, 16, 32)
LOAD_MODES = {"norm": ANY, "broadcast": ANY, "unpack": ANY, "block": ANY, "unpack4": [8]}
LOAD_MODES |= {"per_block": (16, 32), "upsample": (8, 16), "downsample": (8, 16)}
STORE_MODES = {"norm": ANY, "pack": ANY, "first": ANY, "pack4": [8]}
SHOW = " : REG\nascv.store_align %r, %out + #0, %all"
STREAM = "%e = ascv.empty_stream\n"
ACCESSES = [
    *(
        (f"%r = ascv.load_align {mode} %x + $at{SHOW}", bits)
        for mode, widths in LOAD_MODES.items()
        for bits in widths
    ),
    *(
        (f"ascv.store_align {mode} %v, %x + $at, %m", bits)
        for mode, widths in STORE_MODES.items()
        for bits in widths
    ),
    *product(
        (
            "%r, %q = ascv.load_deinterleave %x + $at : REG\n"
            "ascv.store_interleave %q, %r, %out + #0, %m",
            "ascv.store_interleave %v, %v, %x + $at, %m",
            f"%r = ascv.load_blocks %x + $at stride $stride, %m{SHOW}",
            "ascv.store_blocks %v, %x + $at stride $stride, %m",
            f"%r = ascv.gather %x + $at index %index, %m{SHOW}",
            f"%r = ascv.gather_blocks %x + $at index %index, %m{SHOW}",
            "ascv.scatter %v, %x + $at index %index, %m",
            "%p = ascv.load_unalign_pre %x + $start\n"
            "%q, %on = ascv.load_unalign %x + $start, %p : REG\n"
            f"%r, %end = ascv.load_unalign %x + $onward, %on{SHOW}",
            f"{STREAM}%p = ascv.store_unalign %v, %x + $start count $count, %e\n"
            "%q = ascv.store_unalign %v, %x + $middle count $more, %p\n"
            "ascv.store_unalign_post %x + $stop, %q",
            f"{STREAM}%p = ascv.store_unalign %v, %x + $start count $count, %e",
        ),
        ANY,
    ),
    *(
        (f"%k = ascv.load_mask {mode} %x + $at\nascv.store_mask %k, %out + #0", 8)
        for mode in ("norm", "upsample", "downsample")
    ),
    *((f"ascv.store_mask {mode} %m, %x + $at", 8) for mode in ("norm", "pack")),
    *(
        (
            f"{STREAM}%p = ascv.store_mask_unalign b{bits} %m, %x + $at, %e\n"
            f"%end = arith.addi $at, #{256 // bits} : index\nascv.store_unalign_post %x + %end, %p",
            bits,
        )
        for bits in (16, 32)
    ),
]
EARLIER = "ascv.store_align %v, %x + $earlier, %m"


def index_bits(text, bits):
    return 32 if "gather_blocks" in text else max(bits, 16)


def module_of(text, bits):
    body = f"""asc.vf {{
    %all = ascv.create_mask b8 all
    %m = ascv.load_mask %bits + #0
    %v = ascv.load_align %y + #0 : REG
    %index = ascv.load_align %places + #0 : !ascv.reg<ui{index_bits(text, bits)}>
    {text}
    }}"""
    return open_kernel("ascend950", BUFFERS, body.replace("REG", f"!ascv.reg<ui{bits}>"))


def draw_access(dice, text, bits):
    width, index = bits // 8, dtype(f"ui{index_bits(text, bits)}")
    case = {name: dice.noise(SIZE, np.uint8) for name in "xy"} | {"out": np.uint8(0)}
    case["bits"] = dice.noise(32, np.uint8).data & dice.pick(255, 255, 17) | dice.pick(0, 0, 255)
    case["bits"][dice.pick(32, 32, dice.below(32)) :] = 0
    step, reach = (32, 40) if "gather_blocks" in text else (1, dice.pick(9, 200, 600))
    places = [dice.randrange(reach) * step for _ in range(256 // index.itemsize)]
    case["places"] = np.array(places, index).view(np.uint8)
    case["at"] = dice.pick(dice.below(66, 32), dice.below(20, 32), dice.below(40, 16))
    case["earlier"] = case["at"] // 32 * 32 + dice.randint(-9, 9) * 32
    case["stride"], case["start"] = dice.below(9), dice.below(SIZE // width, width)
    case["count"], case["more"] = (dice.pick(1, 3, dice.below(256 // width + 1)) for _ in range(2))
    case["middle"], case["onward"] = case["start"] + case["count"] * width, case["start"] + 256
    return case | {"stop": case["middle"] + case["more"] * width}


@pytest.mark.parametrize(
    ("access", "earlier"), some(product(ACCESSES, ("", EARLIER)), 11), ids=lambda x: str(x)[:50]
)
def test_any_place_and_mask(access, earlier):
    text, bits = access
    module = module_of(f"{earlier}\n{text}", bits)
    fuzz(module, lambda dice: draw_access(dice, text, bits), may_give_up=is_far)


def test_every_access_has_its_variants():
    text = " ".join(each for each, _ in ACCESSES).split()
    ops = [op for op in ascv.ASCV.operations if issubclass(op, ascv.ByteAccessOperation)]
    assert [op.name for op in ops if op.name not in text] == []


@pytest.mark.parametrize(
    "barrier", some(("", "store -> load", "load -> store", "store -> store"), 3)
)
def test_loads_and_stores_of_a_loop_meet(barrier):
    text = f"""ascv.loop %i to $trips {{
      %step = arith.muli %i, $pitch : index
      %from = arith.addi %step, $first : index
      %r = ascv.load_align %x + %from : REG
      %sum = ascv.add %r, %v, %all : REG
      {barrier and "asc.barrier "}{barrier}
      %to = arith.addi %step, $second : index
      ascv.store_align %sum, %x + %to, %m
    }}"""

    def draw(dice):
        case = {"trips": np.int64(dice.below(4)), "pitch": dice.pick(0, 32, 256, 256, 288)}
        case |= {"first": (first := dice.below(20, 32)), "second": dice.pick(first, 0, 256, 1024)}
        return draw_access(dice, text, 8) | case

    # A store may overtake a load only if the two move differently.
    def may_give_up(case):
        return is_far(case) or case["pitch"] < 256 or case["first"] != case["second"]

    module = module_of(text, 8)
    fuzz(module, draw, may_give_up=may_give_up)


@pytest.mark.parametrize(
    ("element", "space"), some(product(("f32", "i8", "f16", "i32"), ("", ", #asc.ub")), 3)
)
def test_scalar_accesses(element, space):
    type_ = f"memref<5x7x{element}, strided<[32, 1]>{space}>"
    module = open_kernel(
        "ascend950",
        f"%x: {type_}",
        f"""asc.vf {{}}
        %t = asc.alloc : {type_ if space else type_[:-1] + ", #asc.ub>"}
        %v = memref.load %x[$i, $j] : {type_}
        memref.store %v, %t[$k, $l] : {type_ if space else type_[:-1] + ", #asc.ub>"}
        %w = memref.load %t[$k, $l] : {type_ if space else type_[:-1] + ", #asc.ub>"}
        memref.store %w, %x[$k, $l] : {type_}""",
    )

    def draw(dice):
        index = {"i": dice.below(5), "j": dice.below(7), "k": dice.below(5), "l": dice.below(7)}
        return index | {"x": dice.noise(35, dtype(element)).reshape(5, 7)}

    fuzz(module, draw, may_give_up=lambda case: case["x"].mask[case["i"], case["j"]])


DIVISIONS = ("divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui")
TOTAL = ("addi", "subi", "muli", "andi", "ori", "xori", "minsi", "maxsi", "minui", "maxui")
RELATIONS = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
OF_FLOATS = ("addf", "subf", "mulf", "divf", "maximumf", "minnumf")


def results_of(element, *makers):
    """Each maker gives `%r` from `%a` and `%b`."""
    type_ = f"memref<{len(makers)}x{element}>"
    steps = (
        f"{maker} : {element}\nmemref.store %r, %out[#{at}] : {type_}".replace("%r", f"%r_{at}x")
        for at, maker in enumerate(makers)
    )
    body = "asc.launch %core to #1 {{\n{}\n}}".format("\n".join(steps))
    return open_kernel("ascend950", f"%a: {element}, %b: {element}, %out: {type_}", body)


def binary(names):
    return [f"%r = arith.{name} %a, %b" for name in names]


@pytest.mark.parametrize("bits", some((32, 8, 16, 64), 4))
def test_scalar_integers(bits):
    element, kind = f"i{bits}", np.dtype(f"i{bits // 8}")
    edges = np.array(
        [0, 1, -1, 3, -7, bits - 1, bits, 2 ** (bits - 1) - 1, -(2 ** (bits - 1))], kind
    )
    cases = [{"a": a, "b": b} for a, b in some(product(edges, edges), 5)]
    choices = [
        f"%r_if = arith.cmpi {each}, %a, %b : {element}\n%r = arith.select %r_if, %a, %b"
        for each in RELATIONS
    ]
    for makers, is_usual in (
        (binary(TOTAL) + choices, lambda _: True),
        (binary(DIVISIONS), lambda b: b > 0),
        (binary(("shli", "shrui", "shrsi")), lambda b: 0 <= b < bits),
    ):
        runs = on_both(results_of(element, *makers), *cases)
        assert [calls(run, "native") for run in runs] == [is_usual(each["b"]) for each in cases]


@pytest.mark.parametrize("element", some(("f16", "f32", "bf16"), 3))
def test_scalar_floats(element):
    edges = np.array([0, -0.0, 1.5, -3e4, np.inf, np.nan]).astype(dtype(element))
    cases = [{"a": a, "b": b} for a, b in some(product(edges, edges), 5)]
    module = results_of(element, *binary(OF_FLOATS), "%r = math.exp %a", "%r = arith.negf %b")
    assert all(calls(run, "native") for run in on_both(module, *cases))


def test_an_affine_map_of_many_operands():
    names = [f"s{each}" for each in range(40)]
    module = open_kernel(
        "ascend950",
        "%out: memref<1xi64>",
        f"""asc.launch %core to #1 {{
        %sum = affine.apply affine_map<()[{", ".join(names)}] -> ({" + ".join(names)})>
            ()[{", ".join(["$n"] * len(names))}]
        %word = arith.index_cast %sum : index to i64
        memref.store %word, %out[#0] : memref<1xi64>
        }}""",
    )
    run, *_ = on_both(module, {"n": 3}, {"n": WILD[1]})
    assert (calls(run, "native"), run.outputs["out"].values.tolist()) == (1, [120])

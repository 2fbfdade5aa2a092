"""Every `ascm` instruction in both engines, on any offsets, strides and masks."""

from itertools import product
from random import Random

import numpy as np
import pytest
from native_harness import fuzz, open_kernel
from vector_harness import dtype

from support import LONG_RUN, ops_named
from xasc.dialects import ascm
from xasc.dialects.ascm.choices import CASTS

SIZE_BYTES, ZONE_BYTES = 8192, 2048


def forms_of(kind):
    """Each keyword, with the types of the source and the destination."""
    if kind.CONVERTS:
        return [(word, str(a), str(b)) for (a, b), words in CASTS.items() for word in words]
    words = kind.KEYWORD.choices if kind.KEYWORD else [""]
    forms = [(word, str(each), str(each)) for word, each in product(words, kind.ELEMENTS)]
    is_compare = issubclass(kind, ascm.CompareOperation)
    return [each for each in forms if not is_compare or each[1] != "i32" or each[0] == "eq"]


def variants():
    """A short run has one form of each op, and takes the maskings in turn."""
    for place, kind in enumerate(ascm.ASCM.operations):
        forms, maskings = forms_of(kind), kind.MASKINGS
        if not LONG_RUN:
            forms, maskings = [Random(place).choice(forms)], [maskings[place % len(maskings)]]
        for form, masking in product(forms, maskings):
            yield pytest.param(kind, *form, masking, id="-".join((kind.name, *form, masking)))


def text_of(kind, word, element, target, masking):
    """All its operands lie in one buffer, so that they may overlap."""
    places = []
    for place, port in enumerate(kind.PORTS):
        limits = {"block": port.block_limit, "repeat": port.repeat_limit}
        strides = ", ".join(f"${name}_{place}x" for name, most in limits.items() if most)
        places.append(f"%x + $at_{place}x" + f" [{strides}]" * bool(strides and masking != "count"))
    extent = {
        "count": "count $count",
        "mask": "repeats $repeats mask $mask",
        "bits": "repeats $repeats bits %low, %high",
        "none": "repeats $repeats",
    }[masking]
    operands = ", ".join(places + ["%s"] * kind.TAKES_SCALAR)
    return f"{kind.name} {word} {operands} {extent} : {element}" + f" to {target}" * kind.CONVERTS


def draw_fields(dice, op):
    lanes, case = op.lanes, {"repeats": dice.pick(0, 1, 1, 2, 2, 3, 4)}
    case["count"] = 256 if isinstance(op, ascm.TransposeOp) else dice.below(3 * lanes + 1)
    case["mask"] = dice.pick(lanes, dice.below(lanes + 1))
    bits = dice.getrandbits(lanes) & dice.pick(-1, dice.getrandbits(lanes), 0xFF00FF, 0xFF << 56)
    case["low"], case["high"] = (np.uint64(x).view(np.int64) for x in divmod(bits, 2**64)[::-1])
    for place, operand in enumerate(op.places):
        case[f"at_{place}x"] = place * ZONE_BYTES + dice.below(9, operand.alignment_bytes)
        case[f"block_{place}x"] = dice.pick(1, 1, 1, 2, 3, int(operand.is_written))
        case[f"repeat_{place}x"] = dice.pick(8, 8, 4, 0, 1, dice.below(17))
        if place and dice.random() < 0.15:
            case |= {f"{name}_{place}x": case[f"{name}_0x"] for name in ("at", "block", "repeat")}
            case[f"at_{place}x"] += dice.pick(0, 0, 0, 32, 256)
        elif dice.random() < 0.07:
            case[f"at_{place}x"] = SIZE_BYTES - dice.below(20, 32)
    return case


def may_give_up(op, case):
    """Of those that `docs/native.md` lists."""
    target, *sources = (case[f"at_{place}x"] for place in range(len(op.places)))
    may_meet = any(0 < abs(each - target) < ZONE_BYTES - 256 for each in sources)
    is_uneven = op.CONVERTS or isinstance(op, ascm.SelectOperation)
    if isinstance(op, ascm.GatherOp):
        may_meet = may_meet or target == sources[0] or case.get("repeat_0x", 0) > 16
    is_before = min(sources, default=0) < 0
    return is_before or (may_meet and (isinstance(op, ascm.GatherOp) or (op.count and is_uneven)))


@pytest.mark.parametrize(("kind", "word", "element", "target", "masking"), [*variants()])
def test_any_fields(kind, word, element, target, masking):
    # Bytes show poison in a part of an element, but can't tell that two NaNs are alike.
    is_float = "f" in target and not issubclass(kind, ascm.CompareOperation)
    held = target if is_float else "ui8"
    count, scalar = SIZE_BYTES // dtype(held).itemsize, element.removeprefix("u")
    module = open_kernel(
        "ascend910b",
        f"%before: memref<256xi8, #asc.ub>, %x: memref<{count}x{held}, #asc.ub>, %s: {scalar}, "
        "%low: i64, %high: i64",
        f"asc.vf {{ {text_of(kind, word, element, target, masking)} }}",
    )
    (op,), width = ops_named(module, kind.name), dtype(element).itemsize

    def draw(dice):
        x = dice.noise(count, dtype(held))
        if dice.random() < 0.7:
            sources = dice.noise((SIZE_BYTES - ZONE_BYTES) // width, dtype(element)).data
            x.data.view(np.uint8)[ZONE_BYTES:] = sources.view(np.uint8)
        if kind is ascm.GatherOp:
            reach = dice.pick(64, 900, 900, 7000) // width
            offsets = [dice.randrange(reach) * width for _ in range(ZONE_BYTES // 2)]
            x.data.view(np.uint32)[ZONE_BYTES // 2 :] = offsets
        s = dice.noise(1, dtype(scalar)).data[0]
        s = s.dtype.type(dice.randint(-1, 8 * width + 1)) if "shift" in kind.name else s
        return draw_fields(dice, op) | {"x": x, "s": s}

    fuzz(module, draw, 8, lambda case: may_give_up(op, case))


@pytest.mark.parametrize("fence", ["", "asc.pipe_barrier v"])
def test_two_instructions_meet_byte_by_byte(fence):
    module = open_kernel(
        "ascend910b",
        "%x: memref<1024xi16, #asc.ub>, %low: i64, %high: i64",
        f"""asc.vf {{
        ascm.not %x + $a [#1, #8], %x + $b [#1, #8] repeats #1 bits %low, %low : i16
        {fence}
        ascm.not %x + $c [#1, #8], %x + $d [#1, #8] repeats #1 bits %high, %high : i16
        }}""",
    )

    def draw(dice):
        low = np.int64(dice.getrandbits(63))
        high = ~low | np.int64(dice.pick(0, 0, 1 << dice.randrange(63)))
        places = {name: dice.below(3, 256) for name in "abcd"}
        return places | {"x": dice.noise(1024, np.int16), "low": low, "high": high}

    fuzz(module, draw, may_give_up=lambda case: min(case["b"], case["d"]) < 0)


def test_a_junk_lane_spoils_only_its_own_bit():
    module = open_kernel(
        "ascend910b",
        "%x: memref<64xf32, #asc.ub>, %y: memref<64xf32, #asc.ub>, %s: f32",
        """%t = asc.alloc : memref<64xi16, #asc.ub>
        asc.vf {
        ascm.compare_scalar gt %t + #0, %x + #0 [#1, #8], %s repeats #1 : f32
        asc.pipe_barrier v
        ascm.or %t + #32, %t + #0, %t + #0 count $words : i16
        asc.pipe_barrier v
        ascm.select_scalar %y + #0, %t + #32, %y + #0, %s count $count : f32
        }""",
    )

    def draw(dice):
        x = np.ma.array(dice.noise(64, np.float32).data, mask=np.arange(64) >= dice.below(65))
        return {"x": x, "y": 1.0, "s": 0.5, "words": dice.below(5), "count": dice.below(65)}

    fuzz(module, draw)
